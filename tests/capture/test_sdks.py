"""One line meters each real SDK: the ledger equals the stand-in's own count."""

import asyncio
import inspect
import json
import os
import stat

import httpx2
import pytest
from meter_helpers import (
    CLAUDE,
    GEMINI,
    GPT,
    MANUAL,
    MARK,
    ask,
    calls,
    files,
    looks_up_the_weather,
    run,
    threads,
)

from turnmeter import TurnmeterError, meter
from turnmeter.model.thread import Kind

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")
genai, boto3 = pytest.importorskip("google.genai"), pytest.importorskip("boto3")

QUESTION = [{"role": "user", "content": MANUAL}]
MESSAGES = {"model": CLAUDE, "max_tokens": 9, "messages": QUESTION, "cache_control": MARK}
CHAT = {"model": GPT, "messages": QUESTION}
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
CONVERSE = {
    "modelId": f"us.anthropic.{CLAUDE}",
    "messages": [{"role": "user", "content": [{"text": MANUAL}, {"cachePoint": {"type": "default"}}]}],
}
INVOKE = {
    "modelId": CONVERSE["modelId"],
    "body": json.dumps(MESSAGES | {"anthropic_version": "bedrock-2023-05-31"}),
}

CLIENTS = {
    "anthropic": lambda url: anthropic.Anthropic(),
    "anthropic async": lambda url: anthropic.AsyncAnthropic(),
    "bedrock": lambda url: anthropic.AnthropicBedrock(base_url=url),
    "bedrock async": lambda url: anthropic.AsyncAnthropicBedrock(base_url=url),
    "vertex": lambda url: anthropic.AnthropicVertex(
        base_url=url, region="global", project_id="p", access_token="x"
    ),
    "openai": lambda url: openai.OpenAI(),
    "openai async": lambda url: openai.AsyncOpenAI(),
    "azure": lambda url: openai.AzureOpenAI(base_url=url + "/openai", api_key="x", api_version="2026-01-01"),
    "google": lambda url: genai.Client(),
    "boto3": lambda url: boto3.Session().client("bedrock-runtime"),
}
WHOLE = [
    *((name, lambda c: c.messages.create(**MESSAGES)) for name in list(CLIENTS)[:5]),
    *((name, lambda c: c.responses.create(model=GPT, input=MANUAL)) for name in ("openai", "openai async")),
    *((name, lambda c: c.chat.completions.create(**CHAT)) for name in ("openai", "openai async", "azure")),
    ("google", lambda c: c.models.generate_content(model=GEMINI, contents=MANUAL)),
    ("google", lambda c: c.aio.models.generate_content(model=GEMINI, contents=MANUAL)),
    ("boto3", lambda c: c.converse(**CONVERSE)),
    ("boto3", lambda c: json.load(c.invoke_model(**INVOKE)["body"])),
]
STREAMED = [
    *((name, lambda c: c.messages.create(**MESSAGES, stream=True)) for name in list(CLIENTS)[:5]),
    *(
        (name, lambda c: c.responses.create(model=GPT, input=MANUAL, stream=True))
        for name in ("openai", "openai async")
    ),
    *(
        (name, lambda c: c.chat.completions.create(**CHAT, **WITH_USAGE))
        for name in ("openai", "openai async")
    ),
    ("google", lambda c: c.models.generate_content_stream(model=GEMINI, contents=MANUAL)),
    ("google", lambda c: c.aio.models.generate_content_stream(model=GEMINI, contents=MANUAL)),
    ("boto3", lambda c: c.converse_stream(**CONVERSE)["stream"]),
    ("boto3", lambda c: c.invoke_model_with_response_stream(**INVOKE)["body"]),
]


@pytest.mark.parametrize(
    ("name", "call", "streamed"),
    [pytest.param(*case, case in STREAMED, id=case[0]) for case in WHOLE + STREAMED],
)
def test_the_ledger_equals_the_providers_count(provider, turnmeter, name, call, streamed):
    client = CLIENTS[name](provider.url)
    assert meter(client) is client

    async def twice():
        for _ in range(2):
            answer = call(client)
            answer = await answer if inspect.isawaitable(answer) else answer
            if streamed:
                assert [event async for event in answer] if hasattr(answer, "__aiter__") else list(answer)

    asyncio.run(twice())

    assert turnmeter.tokens() == provider.totals()
    assert provider.served[1].usage.cache_read > 5000
    for recorded in calls():
        assert not recorded.error
        assert recorded.start <= recorded.time <= (recorded.first_token or recorded.end) <= recorded.end
        assert bool(recorded.first_token) == streamed


def test_a_conversation_is_one_thread_of_blocks_with_no_text_or_key(provider, turnmeter):
    provider.provider.model = looks_up_the_weather
    client = meter(anthropic.Anthropic(api_key="sk-ant-hunter2", default_query={"key": "hunter2"}))
    options = {"system": MANUAL, "tools": [{"name": "weather", "input_schema": {}}], "cache_control": MARK}
    history = [{"role": "user", "content": "Is it warm in Oslo?"}]
    answer = ask(client, messages=history, **options)
    result = {"type": "tool_result", "tool_use_id": answer.content[0].id, "content": "21 degrees"}
    history += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": [result]}]
    ask(client.with_options(timeout=5), messages=history, **options)

    (thread,), (path,) = threads(), files()
    assert [(block.kind, block.enters) for block in thread.blocks] == [
        (Kind.TOOL_DEFINITION, 0),
        (Kind.SYSTEM, 0),
        (Kind.PROMPT, 0),
        (Kind.TOOL_CALL, 1),
        (Kind.TOOL_RESULT, 1),
    ]
    assert not [word for word in ("hunter2", "Oslo", "degrees", "brief", "sunny") if word in path.read_text()]
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
    fresh, written, read, output = provider.totals()
    listed = (fresh * 4 + written * 5 + read * 0.2 + output * 20) / 1e6
    assert turnmeter.json("profile")["total"]["cost_usd"] == pytest.approx(listed)


def test_requests_and_replies_are_unchanged(provider, claude):
    ask(claude)
    reply = ask(meter(claude).with_raw_response, stream=True)
    ask(anthropic.Anthropic(), stream=True).close()

    _, metered, plain = provider.served
    assert (metered.raw, metered.headers.items() >= plain.headers.items()) == (plain.raw, True)
    assert reply.http_response.read() == metered.sent
    assert reply.http_response.elapsed
    assert len(calls()) == 1  # the other clients were not asked for


def test_the_whole_process_is_metered_once_and_other_traffic_never(provider, claude, turnmeter):
    requests = pytest.importorskip("requests")
    meter(), meter(), meter(claude)
    ask(claude)
    requests.post(f"{provider.url}/v1/chat/completions", json=CHAT)
    claude.messages.count_tokens(model=CLAUDE, messages=QUESTION)
    httpx2.post(f"{provider.url}/channels/1/messages", json={"content": "Lunch?"})
    httpx2.post(f"{provider.url}/cars", json={"model": "estate"})

    assert len(calls()) == 2
    assert turnmeter.tokens() == provider.totals()


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_a_compressed_answer_is_read(encoding, turnmeter):
    compress = pytest.importorskip({"br": "brotli", "zstd": "zstandard"}.get(encoding, encoding)).compress
    data = compress(
        json.dumps({"model": GPT, "usage": {"prompt_tokens": 70, "completion_tokens": 8}}).encode()
    )
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(
            200, headers={"content-encoding": encoding}, content=iter([data[:9], data[9:]])
        )
    )
    meter(openai.OpenAI(http_client=httpx2.Client(transport=transport))).chat.completions.create(**CHAT)

    assert turnmeter.tokens() == (70, 0, 0, 8)


def test_the_first_token_is_timed_apart_from_the_headers(provider, claude):
    provider.pace = 0.02
    list(ask(meter(claude), stream=True))

    (call,) = calls()
    assert call.first_token - call.start >= 3 * provider.pace  # it is in the third event
    assert call.first_token < call.end


def test_a_home_that_cannot_be_written_does_not_break_the_agent(claude, home, caplog):
    (home / "turnmeter").write_text("a file, not a folder")

    assert ask(meter(claude)).content[0].text == "Done."
    assert "the recording cannot be written" in caplog.text


def test_what_is_no_client_is_refused():
    with pytest.raises(TurnmeterError, match="with no argument"):
        meter("claude")


def test_importing_turnmeter_imports_nothing_else():
    stdout, _ = run("-c", "import sys, turnmeter; print(*[x for x in sys.modules if 'turnmeter.' in x])")
    assert stdout.split() == []


def test_every_lazy_name_exists():
    import turnmeter

    assert [getattr(turnmeter, name).__name__ for name in turnmeter.__all__] == turnmeter.__all__
