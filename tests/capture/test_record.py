"""`turnmeter record`, run as a user runs it, and the proxy behind it."""

import asyncio
import json
import os
import signal
import socket
import sys
import time

import httpx2
import pytest
from meter_helpers import CLAUDE, GPT, MANUAL, MARK, ask, calls, files, run, start, threads
from standin import Fault

from turnmeter import TurnmeterError
from turnmeter.capture.attempt import start_attempt
from turnmeter.capture.launch import Launch
from turnmeter.capture.origin import Origin
from turnmeter.capture.proxy import Proxy
from turnmeter.capture.recorder import Recorder
from turnmeter.model.thread import Flag

RECORD = ("-m", "turnmeter", "record")
BODY = {"model": CLAUDE, "max_tokens": 9, "messages": [{"role": "user", "content": MANUAL}]}
AGENT = f"""
import os, sys, urllib.request
for _ in range(3):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    print(urllib.request.urlopen(url, {json.dumps(BODY).encode()}).status)
sys.exit(int(sys.argv[1]))
"""


@pytest.fixture
def proxy():
    proxy = Proxy(Recorder(), None)
    with proxy.serving():
        yield proxy


class Names:
    """In place of the proxy, so that a test can read where each variable would lead."""

    def url_for(self, upstream, with_chatgpt=""):
        return f"via:{upstream}"


@pytest.mark.parametrize("code", [0, 3])
def test_a_run_is_an_attempt_and_ends_with_a_profile(provider, turnmeter, code):
    options = ("--task", "fix-login", "--tag", "config=v2")
    stdout, stderr = run(*RECORD, *options, "--", sys.executable, "-c", AGENT, code, exit_code=code)

    assert stdout.split() == ["200"] * 3
    assert "Recorded 3 calls" in stderr and "user prompt" in stderr
    assert turnmeter.tokens() == provider.totals()
    attempt = threads()[0].attempt
    assert (attempt.task, attempt.success, attempt.tags) == ("fix-login", code == 0, {"config": "v2"})


def test_a_budget_refuses_the_next_call(provider):
    _, stderr = run(*RECORD, "--budget", "0.03", sys.executable, "-c", AGENT, 0, exit_code=1)

    assert len(provider.served) == 2  # at 2.2 cents each
    assert "402" in stderr and "$0.03 budget" in stderr
    assert threads()[0].attempt.criterion == "over budget"


@pytest.mark.parametrize(
    ("path", "body", "last_words"),
    [
        ("/v1/messages", BODY, b'"usage"'),
        ("/v1/messages", BODY | {"stream": True}, b'"message_stop"'),
        ("/v1/responses", {"model": GPT, "input": MANUAL, "stream": True}, b'"response.completed"'),
        (
            "/v1/chat/completions",
            BODY | {"model": GPT, "stream": True, "stream_options": {"include_usage": True}},
            b"[DONE]",
        ),
        (
            "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
            {"contents": [{"role": "user", "parts": [{"text": MANUAL}]}]},
            b'"finishReason"',
        ),
    ],
    ids=["whole", "messages", "responses", "chat", "gemini"],
)
def test_a_budget_counts_an_answer_whose_connection_lingers(provider, monkeypatch, path, body, last_words):
    async def lingering(response, read=httpx2.Response.aiter_raw):
        async for chunk in read(response):
            yield chunk
        await asyncio.sleep(0.2)

    monkeypatch.setattr(httpx2.Response, "aiter_raw", lingering)
    proxy = Proxy(Recorder(), Origin((start_attempt("thrifty", {}, budget_usd=0.0001),)))
    url = proxy.url_for(provider.url) + path
    with proxy.serving(), httpx2.Client() as client, client.stream("POST", url, json=body) as first:
        chunks, answer = first.iter_bytes(), b""
        while last_words not in answer:
            answer += next(chunks)
        assert client.post(url, json=body).status_code == 402


def test_a_program_that_also_meters_itself_counts_once(provider, turnmeter):
    provider.fail(Fault(429))
    agent = f"""
import os, httpx2, turnmeter
client = turnmeter.meter(httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"]))
with turnmeter.task("inner"):
    [client.post("/v1/messages", json={BODY}) for _ in range(2)]
"""
    run(*RECORD, sys.executable, "-c", agent)

    assert turnmeter.tokens() == provider.totals()
    assert turnmeter.json("report")["total"]["calls"] == 2


def test_with_no_call_it_gives_the_likely_reason_and_keeps_no_file(provider, turnmeter):
    assert "base URL is set in its code" in turnmeter("record", sys.executable, "-c", "").stderr
    assert "no such program" in turnmeter("record", "no-such-agent", exit_code=127).stderr
    assert files() == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_reaches_the_program(provider, name):
    waiting = "import time; print(flush=True); time.sleep(30)"
    with start(*RECORD, sys.executable, "-c", waiting, start_new_session=True) as recording:
        recording.stdout.readline()
        time.sleep(0.05)
        recording.send_signal(number := signal.Signals[name])
        recording.communicate(timeout=20)

    assert recording.returncode == 128 + number


def test_requests_and_streams_pass_unchanged(provider, proxy, turnmeter):
    headers = {"x-api-key": "hunter2", "anthropic-beta": "a,b"}
    body = json.dumps(BODY | {"stream": True, "cache_control": MARK}, indent=3)
    for base in (provider.url, proxy.url_for(provider.url)):
        reply = httpx2.post(f"{base}/v1/messages?beta=true", content=body, headers=headers)

    direct, proxied = provider.served
    del direct.headers["connection"]
    assert (proxied.raw, proxied.headers, reply.content) == (direct.raw, direct.headers, proxied.sent)
    assert calls()[0].cache_read == proxied.usage.cache_read > 0
    assert "hunter2" not in files()[0].read_text()


def test_events_arrive_before_the_stream_ends_and_leaving_is_recorded(provider, claude):
    provider.fail(Fault(stall_after=3))
    proxy = Proxy(Recorder(), None)
    with (
        proxy.serving(),
        ask(claude.with_options(base_url=proxy.url_for(provider.url)), stream=True) as stream,
    ):
        assert next(stream).type == "message_start"

    (call,) = calls()
    assert (call.input, bool(call.flags & Flag.OUTPUT_AT_LEAST)) == (provider.served[0].usage.input, True)


def test_a_broken_upstream_is_not_passed_off_as_a_whole_answer(provider, proxy):
    provider.fail(Fault(cut_after=2))
    with pytest.raises(httpx2.TransportError):
        httpx2.post(f"{proxy.url_for(provider.url)}/v1/messages", json=BODY | {"stream": True})
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        base = proxy.url_for(f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert httpx2.post(f"{base}/v1/messages", json=BODY, timeout=30).status_code == 502

    assert [call.error for call in calls()] == ["RemoteProtocolError", "ConnectError"]


def test_it_forwards_only_below_a_configured_upstream(provider, proxy):
    base = proxy.url_for(f"{provider.url}/gateway/v1/")
    body = {"model": GPT, "input": "Hello"}

    assert httpx2.post(f"{base}responses", json=body).status_code == 200
    assert httpx2.post(httpx2.URL(base).join("/v1/responses"), json=body).status_code == 404
    assert [served.path for served in provider.served] == ["/gateway/v1/responses"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"ANTHROPIC_BASE_URL": "via:https://api.anthropic.com", "ENABLE_TOOL_SEARCH": "true"}),
        ({"ENABLE_TOOL_SEARCH": "auto"}, {"ENABLE_TOOL_SEARCH": "auto"}),
        (
            {"ANTHROPIC_BASE_URL": "https://gw.test"},
            {"ANTHROPIC_BASE_URL": "via:https://gw.test", "ENABLE_TOOL_SEARCH": None},
        ),
        (
            {"OPENAI_API_BASE": "https://gw.test"},
            {"OPENAI_API_BASE": "via:https://gw.test", "OPENAI_BASE_URL": None},
        ),
        ({"HTTPS_PROXY": "http://gw.test", "NO_PROXY": "intranet"}, {"no_proxy": "intranet,127.0.0.1"}),
    ],
)
def test_the_programs_variables_keep_the_users_choices(given, expected):
    environment = Launch(["agent"], given, Names()).environment
    assert {name: environment.get(name) for name in expected} == expected


def test_an_upstream_in_dotenv_is_not_overridden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("export OPENAI_BASE_URL=https://gw.test\n")
    launch = Launch(["agent"], {}, Names())

    assert "OPENAI_BASE_URL" not in launch.environment
    assert ".env" in launch.bypasses[0]


def test_a_variable_that_is_no_url_is_named_and_not_shown():
    with pytest.raises(TurnmeterError, match=r"^OPENAI_BASE_URL is not an http or https URL$"):
        Launch(["agent"], {"OPENAI_BASE_URL": "me:hunter2@gw.test"}, Names())


@pytest.mark.parametrize(
    ("settings", "arguments", "expected"),
    [
        ("", "exec hi", "-c openai_base_url=via:https://api.openai.com/v1 exec hi"),
        (
            'model_provider = "gw"\n[model_providers.gw]\nbase_url = "https://gw.test"',
            "exec hi",
            "-c model_providers.gw.base_url=via:https://gw.test exec hi",
        ),
        (
            "",
            'exec -c openai_base_url="https://gw.test" hi',
            'exec -c openai_base_url="https://gw.test" -c openai_base_url=via:https://gw.test hi',
        ),
        ("", "--profile work", "--profile work"),
    ],
)
def test_codex_is_redirected_by_an_argument(tmp_path, settings, arguments, expected):
    (tmp_path / "config.toml").write_text(settings)
    launch = Launch(["codex", *arguments.split()], {"CODEX_HOME": str(tmp_path)}, Names())

    assert launch.command[1:] == expected.split()


def test_codex_signed_in_with_chatgpt_has_its_own_upstream(provider, proxy):
    base = proxy.url_for(f"{provider.url}/api", with_chatgpt=f"{provider.url}/plan")
    for headers in ({}, {"ChatGPT-Account-Id": "dummy"}):
        httpx2.post(f"{base}/responses", json={"model": GPT, "input": "Hello"}, headers=headers)

    assert [served.path for served in provider.served] == ["/api/responses", "/plan/responses"]
