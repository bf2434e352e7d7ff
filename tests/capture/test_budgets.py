"""A budget holds: the stand-in's own bill is at most the budget and one call, and at least 60% of it."""

import asyncio
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import httpx2
import pytest
from meter_helpers import CLAUDE, GPT, ask, calls, run, threads
from standin import Fault

from turnmeter import BudgetExceeded, meter, task
from turnmeter.model.thread import Flag
from turnmeter.settings import private_folder

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")

# Dollars a million tokens of input, cache write, cache read and output, from the vendors' price pages.
RATES = {CLAUDE: (4, 5, 0.2, 20), GPT: (2, 2.5, 0.1, 10)}
LONG_ANSWER = "word " * 2000


def question(number):
    """About 10,000 tokens, of which no cache holds any."""
    return f"{number}: " + "Is this long enough? " * 1900


def assert_held(provider, budget=1, served=None):
    costs = [
        sum(rate * count for rate, count in zip(RATES[x.model], counts, strict=True)) / 1e6
        for x in served or provider.served
        for counts in [(x.usage.input, x.usage.cache_write, x.usage.cache_read, x.usage.output)]
    ]
    print(f"bill ${sum(costs):.3f} in {len(costs)} calls of at most ${max(costs):.3f}")
    assert 0.6 * budget <= sum(costs) <= budget + max(costs)


async def stream(client, number, max_tokens=3000):
    return [event async for event in await ask(client, question(number), stream=True, max_tokens=max_tokens)]


@pytest.mark.parametrize("max_tokens", [3000, 64_000])
def test_two_hundred_streams_at_once(provider, max_tokens):
    provider.provider.model, provider.pace = lambda request: LONG_ANSWER, 0.002
    client = meter(anthropic.AsyncAnthropic())

    async def main():
        async with task("burst", budget_usd=1):
            streams = (stream(client, number, max_tokens) for number in range(200))
            return await asyncio.gather(*streams, return_exceptions=True)

    refusals = [result for result in asyncio.run(main()) if isinstance(result, Exception)]
    assert {type(refusal).__name__ for refusal in refusals} == {"BudgetExceeded"}
    assert len(refusals) + len(provider.served) == 200
    assert_held(provider)


def test_calls_wait_for_reservations_and_are_not_refused(provider):
    client = meter(anthropic.AsyncAnthropic())

    async def main():
        async with task("cheap", budget_usd=1):
            await asyncio.gather(*(ask(client, max_tokens=20_000) for _ in range(40)))  # each reserves $0.40

    asyncio.run(main())
    assert len(provider.served) == 40


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ThreadPool])
def test_a_pool_of_threads_that_was_made_earlier(provider, claude, pool):
    def work(number):
        with suppress(BudgetExceeded):
            list(ask(claude, question(number), stream=True))

    with pool(50) as workers:
        list(workers.map(abs, range(50)))
        meter(claude)
        with task("threads", budget_usd=1):
            list(workers.map(work, range(200)))
    assert_held(provider)


@pytest.mark.parametrize("way", ["sync", "async", "boto3"])
def test_streams_that_are_all_opened_before_any_is_read(provider, claude, way):
    def by_sync():
        streams = [ask(meter(claude), stream=True, max_tokens=20_000) for _ in range(6)]
        return [[event.type for event in one][-1] for one in streams]

    async def by_async():
        client = meter(anthropic.AsyncAnthropic())
        streams = await asyncio.gather(*(ask(client, stream=True, max_tokens=20_000) for _ in range(6)))
        return [[event.type async for event in one][-1] for one in streams]

    def by_boto3():
        client = meter(pytest.importorskip("boto3").Session().client("bedrock-runtime"))
        body = b'{"anthropic_version":"b","max_tokens":20000,"messages":[{"role":"user","content":"Hi"}]}'
        answers = [client.invoke_model(modelId=f"anthropic.{CLAUDE}", body=body) for _ in range(6)]
        return ["message_stop" for answer in answers if b"end_turn" in answer["body"].read()]

    with task("patient", budget_usd=1):
        endings = {"sync": by_sync, "async": lambda: asyncio.run(by_async()), "boto3": by_boto3}[way]()
    assert endings == ["message_stop"] * 6


@pytest.mark.parametrize("answer", ["Done.", LONG_ANSWER], ids=["short", "long"])
@pytest.mark.parametrize("ending", ["timed out", "cancelled", "abandoned"])
def test_calls_that_end_early_count_by_their_estimate(provider, turnmeter, ending, answer):
    provider.provider.model = lambda request: answer
    provider.fail(*[Fault(stall_after=2 * (ending == "abandoned"))] * 200)
    client = meter(anthropic.AsyncAnthropic(max_retries=0))
    max_tokens = len(answer) // 4 + 200

    async def impatient(number):
        options = {"max_tokens": max_tokens, "stream": ending == "abandoned"}
        if ending == "timed out":
            options["timeout"] = anthropic.Timeout(30, read=0.02)
        call = asyncio.create_task(ask(client, question(number), **options))
        while len(provider.served) <= number and not call.done():
            await asyncio.sleep(0.002)
        if ending == "cancelled":
            call.cancel()
        with suppress(anthropic.APITimeoutError, asyncio.CancelledError):
            async with await call as events:
                await anext(events)

    async def main():
        for number in range(200):
            await impatient(number)

    with pytest.raises(BudgetExceeded, match="estimated"), task("impatient", budget_usd=1) as attempt:
        asyncio.run(main())

    assert_held(provider)
    assert attempt.cost_usd + attempt.estimated_usd >= 1 > attempt.cost_usd
    assert (turnmeter.json("report")["total"]["cost_usd"] or 0) == pytest.approx(attempt.cost_usd)


@pytest.mark.parametrize("answer", ["Done.", LONG_ANSWER], ids=["short", "long"])
def test_chat_streams_without_usage(provider, answer):
    provider.provider.model = lambda request: answer
    client = meter(openai.OpenAI())
    with pytest.raises(BudgetExceeded), task("chat", budget_usd=1) as attempt:
        for number in range(200):
            messages = [{"role": "user", "content": question(number)}]
            list(client.chat.completions.create(model=GPT, messages=messages, stream=True))

    assert_held(provider)
    assert "stream_options" not in provider.served[0].body
    assert attempt.cost_usd == 0 and all(call.flags & Flag.NO_USAGE for call in calls())


def test_an_unpriced_model_is_refused_with_the_way_to_price_it(provider, claude):
    with pytest.raises(BudgetExceeded, match=r"\[\[prices\]\]") as stop, task("new model", budget_usd=1):
        ask(meter(claude), model="claude-ballad-9")
    assert not provider.served and "settings.toml" in str(stop.value)

    (private_folder() / "settings.toml").write_text('[[prices]]\nmodel="claude-ballad-9"\ninput=2\noutput=0')
    with task("new model", budget_usd=1) as attempt:
        ask(claude, model="claude-ballad-9")
    assert attempt.cost_usd == pytest.approx(provider.served[0].usage.input * 2e-6)


def test_a_request_that_is_refused_by_the_provider_gives_its_reservation_back(provider, claude):
    provider.fail(*[Fault(429)] * 5)
    with task("busy", budget_usd=0.5) as attempt:
        ask(meter(claude).with_options(max_retries=5), max_tokens=20_000)

    assert (len(provider.served), attempt.estimated_usd) == (6, 0)


WORKERS = f"""
import multiprocessing, os, subprocess, sys, httpx2, turnmeter
from concurrent.futures import ProcessPoolExecutor

def work(number, count=40):
    with httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"], timeout=60) as client:
        for step in range(count):
            message = dict(role="user", content=f"{{number}} {{step}}: " + "Is this long enough? " * 1900)
            try:
                with turnmeter.span("working"):
                    client.post("/v1/messages", json=dict(model="{CLAUDE}", max_tokens=9, messages=[message]))
            except turnmeter.BudgetExceeded:
                return

if __name__ == "__main__":
    turnmeter.meter()
    way, method = sys.argv[1:]
    if way == "work":
        sys.exit(work(method))
    context = multiprocessing.get_context(method)
    if way == "pool":
        pool = context.Pool(3)
    elif way == "executor":
        with turnmeter.task("earlier"):
            pool = ProcessPoolExecutor(3, context)
            list(pool.map(abs, range(9)))
    with turnmeter.task("sweep", budget_usd=1) as attempt:
        if way == "process":
            workers = [context.Process(target=work, args=(n,)) for n in range(3)]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
        elif way == "subprocess":
            workers = [subprocess.Popen([sys.executable, __file__, "work", str(n)]) for n in range(3)]
            [worker.wait() for worker in workers]
        else:
            list(pool.map(work, range(3)))
    print(attempt.cost_usd)
"""


@pytest.mark.parametrize(
    "method", [x for x in ("fork", "spawn") if x in multiprocessing.get_all_start_methods()]
)
@pytest.mark.parametrize("way", ["process", "pool", "executor"])
def test_processes_share_one_budget(provider, turnmeter, tmp_path, monkeypatch, way, method):
    (tmp_path / "agent.py").write_text(WORKERS)
    (scratch := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    stdout, _ = run(tmp_path / "agent.py", way, method)

    assert_held(provider)
    places = {(thread.attempt.task, call.setup.span) for thread in threads() for call in thread.calls}
    assert places == {("sweep", "working")} and len(calls()) == len(provider.served)
    assert float(stdout) == pytest.approx(turnmeter.json("report")["total"]["cost_usd"])
    assert not list(scratch.glob("turnmeter*"))


def test_subprocesses_share_it_too(provider, turnmeter, tmp_path):
    test_processes = test_processes_share_one_budget
    with pytest.MonkeyPatch.context() as monkeypatch:
        test_processes(provider, turnmeter, tmp_path, monkeypatch, "subprocess", "spawn")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_killed_worker_does_not_hold_up_the_others(provider):
    provider.fail(Fault(stall_after=0))
    agent = f"""
import os, signal, sys, httpx2, turnmeter
client = turnmeter.meter(httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"], timeout=60))
body = dict(model="{CLAUDE}", max_tokens=64000, messages=[dict(role="user", content="Hi")])
with turnmeter.task("sweep", budget_usd=1) as attempt:
    if not (worker := os.fork()):
        client.post("/v1/messages", json=body)
    while not attempt.account.balance().holds:
        pass
    os.kill(worker, {signal.SIGKILL:d})
    client.post("/v1/messages", json=body)
"""
    assert "an estimated $1.2" in run("-c", agent, exit_code=1)[1]


def test_the_coroutines_that_a_stopped_task_leaves_behind_stop_too(provider):
    client = meter(anthropic.AsyncAnthropic())

    async def main():
        turns = asyncio.Semaphore(3)

        async def one(number):
            async with turns:
                await ask(client, question(number))

        with suppress(BudgetExceeded), task("sweep", budget_usd=1):
            coroutines = [asyncio.create_task(one(number)) for number in range(100)]
            await asyncio.gather(*coroutines)
        await asyncio.gather(*coroutines, return_exceptions=True)

    asyncio.run(main())
    assert_held(provider)


RECORDED = f"""
import asyncio, os, sys, httpx2
async def call(client, number):
    body = dict(messages=[dict(role="user", content=f"{{number}}: " + "Is this long enough? " * 1900)])
    if sys.argv[1] == "chat":
        url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", body | dict(model="{GPT}")
    else:
        model = "claude-ballad-9" if sys.argv[1] == "unpriced" else "{CLAUDE}"
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        body |= dict(model=model, max_tokens=2600)
    async with client.stream("POST", url, json=body | dict(stream=True)) as answer:
        if answer.status_code != 200 or sys.argv[1] != "cancelled":
            await answer.aread()
        return answer.text if answer.status_code == 402 else ""
async def main():
    async with httpx2.AsyncClient(timeout=100, limits=httpx2.Limits(max_connections=None)) as client:
        print(max(await asyncio.gather(*(call(client, number) for number in range(200)))))
asyncio.run(main())
"""


@pytest.mark.parametrize("way", ["streams", "cancelled", "chat", "unpriced"])
def test_record_holds_two_hundred_calls_at_once(provider, way):
    provider.provider.model = lambda request: LONG_ANSWER
    if way == "cancelled":
        provider.fail(*[Fault(stall_after=1)] * 200)
    stdout, stderr = run("-m", "turnmeter", "record", "--budget", 1, sys.executable, "-c", RECORDED, way)

    if way == "unpriced":
        assert not provider.served and "[[prices]]" in stdout and "[[prices]]" in stderr
    else:
        assert_held(provider)
        assert "$1 budget" in stdout


def test_an_azure_deployment_is_priced_by_the_model_that_answers():
    answer = {"model": GPT, "choices": [], "usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}
    sent = []
    client = meter(
        httpx2.Client(
            transport=httpx2.MockTransport(lambda x: sent.append(x) or httpx2.Response(200, json=answer))
        )
    )
    with pytest.raises(BudgetExceeded, match="has cost"), task("azure", budget_usd=0.5):
        for _ in range(9):
            client.post(
                "https://shop.openai.azure.com/openai/deployments/ours/chat/completions",
                json={"messages": []},
            )

    assert len(sent) == 3  # at about $0.20 each


def test_record_inside_a_task_spends_that_tasks_budget(provider):
    provider.provider.model = lambda request: LONG_ANSWER
    with task("outer", budget_usd=1) as attempt:
        run("-m", "turnmeter", "record", sys.executable, "-c", RECORDED, "streams")

    assert_held(provider)
    assert attempt.cost_usd >= 1 and {thread.attempt.task for thread in threads()} == {"outer"}
