"""The ledger under refusals, time-outs, broken streams, load and death."""

import asyncio
import gc
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from meter_helpers import CLAUDE, GPT, MANUAL, MARK, ask, calls, files, run, start
from standin import Fault

from turnmeter import meter
from turnmeter.model.thread import Flag

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")

AGENT = f"""
import os, sys, httpx2, turnmeter
client = turnmeter.meter(httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"], timeout=60))
def ask(text):
    message = dict(role="user", content=text)
    client.post("/v1/messages", json=dict(model="{CLAUDE}", max_tokens=9, messages=[message]))
for step in range(int(sys.argv[1])):
    ask(f"step {{step}}")
"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_sdks_retries_are_rows_of_one_group(provider, turnmeter, sdk):
    client = meter(anthropic.Anthropic() if sdk == "anthropic" else openai.OpenAI())
    provider.fail(Fault(429), Fault(500), None, Fault(529))
    for _ in range(3):
        ask(client) if sdk == "anthropic" else client.responses.create(model=GPT, input="Hello")

    assert [call.error for call in calls()] == ["429", "500", "", "529", "", ""]
    first, _, _, second, _, _ = groups = [call.retry_group for call in calls()]
    assert groups == [first] * 3 + [second] * 2 + [""]
    assert "" != first != second != ""
    assert turnmeter.tokens() == provider.totals()
    assert not any(call.flags & Flag.NO_USAGE for call in calls())


def test_an_idempotency_key_ties_the_callers_own_retries(provider, claude):
    for text in ("Hello", "Hello again"):
        ask(meter(claude), text, extra_headers={"Idempotency-Key": "order-17"})

    assert calls()[0].retry_group == calls()[1].retry_group != ""
    assert "order-17" not in files()[0].read_text()


def test_boto3s_retries_are_rows_of_one_group(provider, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    provider.fail(Fault(500))
    client = meter(pytest.importorskip("boto3").Session().client("bedrock-runtime"))
    client.converse(modelId=f"anthropic.{CLAUDE}", messages=[{"role": "user", "content": [{"text": "Hi"}]}])

    failed, answered = calls()
    assert (failed.error, failed.retry_group) == ("500", answered.retry_group)


def test_a_call_that_timed_out_has_unknown_cost_not_none(provider, claude, turnmeter):
    provider.fail(Fault(stall_after=0))
    with pytest.raises(anthropic.APITimeoutError):
        ask(meter(claude).with_options(max_retries=0), timeout=0.2)
    ask(claude)

    lost, answered = calls()
    assert (lost.error, lost.flags & Flag.NO_USAGE) == ("ReadTimeout", Flag.NO_USAGE)
    assert (answered.input, answered.output) == (
        provider.served[1].usage.input,
        provider.served[1].usage.output,
    )
    assert turnmeter.json("report")["total"]["calls"] == len(provider.served)


def test_a_call_that_never_connected_costs_nothing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = anthropic.Anthropic(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}", max_retries=0)
        with pytest.raises(anthropic.APIConnectionError):
            ask(meter(client), timeout=1)

    assert [(call.error[:7], call.flags) for call in calls()] == [("Connect", 0)]


@pytest.mark.parametrize("ending", ["closed", "dropped", "cut"])
def test_a_stream_that_ends_early_has_its_exact_prompt_and_a_lower_bound(provider, claude, turnmeter, ending):
    provider.fail(Fault(cut_after=3) if ending == "cut" else Fault(stall_after=3))
    stream = ask(meter(claude), MANUAL, cache_control=MARK, stream=True)
    next(stream)
    if ending == "closed":
        stream.close()
    elif ending == "cut":
        with pytest.raises(Exception, match=r"(?i)connection"):
            list(stream)
    del stream
    gc.collect()

    (call,) = calls()
    assert call.flags & Flag.OUTPUT_AT_LEAST and call.error
    assert turnmeter.tokens()[:3] == provider.totals()[:3]
    assert call.output <= provider.totals()[3]


def test_a_cancelled_call_is_a_row(provider):
    provider.fail(Fault(stall_after=0))

    async def impatient():
        call = asyncio.create_task(ask(meter(anthropic.AsyncAnthropic())))
        await asyncio.to_thread(wait_until, lambda: provider.served)
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(impatient())
    assert [(call.error, bool(call.flags & Flag.NO_USAGE)) for call in calls()] == [("CancelledError", True)]


def test_a_call_in_flight_is_replaced_by_its_answer(provider, claude, turnmeter):
    stream = ask(meter(claude), stream=True)
    assert turnmeter.json("report")["total"]["calls"] == 1
    list(stream)

    assert turnmeter.json("report")["total"]["calls"] == 1
    assert turnmeter.tokens() == provider.totals()


@pytest.mark.parametrize("way", ["threads", "asyncio"])
def test_two_hundred_calls_at_once(provider, turnmeter, way):
    provider.fail(*[Fault(429), None, Fault(500), None] * 10)
    options = {"system": [{"type": "text", "text": MANUAL, "cache_control": MARK}]}
    texts = [f"Question {number % 50}" for number in range(200)]  # equal bodies are still separate calls
    if way == "threads":
        client = meter(anthropic.Anthropic(max_retries=20))
        with ThreadPoolExecutor(200) as pool:
            list(pool.map(lambda text: ask(client, text, **options), texts))
    else:

        async def together(client):
            await asyncio.gather(*(ask(client, text, **options) for text in texts))

        asyncio.run(together(meter(anthropic.AsyncAnthropic(max_retries=20))))

    assert turnmeter.tokens() == provider.totals()
    assert turnmeter.json("report")["total"]["calls"] == len(provider.served) == 220
    answered = [call.retry_group for call in calls() if not call.error]
    assert all(answered.count(call.retry_group) == 1 for call in calls() if call.error)


def test_several_processes_and_one_that_is_killed(provider, turnmeter):
    for agent in [start("-c", AGENT, 20) for _ in range(3)]:
        assert agent.communicate()[1] == ""
    provider.fail(None, None, Fault(stall_after=0))
    with start("-c", AGENT, 20) as doomed:
        wait_until(lambda: len(provider.served) == 63)
        doomed.kill()

    assert turnmeter.json("report")["total"]["calls"] == 63
    assert [call.error for call in calls() if call.flags & Flag.NO_USAGE] == ["unfinished"]
    provider.served.pop()
    assert turnmeter.tokens() == provider.totals()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_writes_its_own_file_for_the_same_attempt(provider, turnmeter):
    forking = """
with turnmeter.task("sweep") as attempt:
    if not os.fork():
        ask("from the child")
        os._exit(0)
    os.wait()
    attempt.outcome(success=True)
"""
    run("-c", AGENT + forking, 1)

    assert len(files()) == 2
    assert turnmeter.tokens() == provider.totals()
    total = turnmeter.json("tasks")["total"]
    assert (total["attempts"], total["successes"]) == (1, 1)
