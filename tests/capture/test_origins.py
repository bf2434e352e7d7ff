"""Whose call is it? Generators, decorators, spans, and workers that outlive their task."""

import asyncio
import queue
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest
from meter_helpers import CLAUDE, ask, looks_up_the_weather, threads
from standin import ToolUse

from turnmeter import BudgetExceeded, Transcript, TurnmeterError, meter, run_tools, span, subagent, task

anthropic = pytest.importorskip("anthropic")


@pytest.fixture
def client(claude):
    return meter(claude)


@pytest.fixture
def async_client(provider):
    return meter(anthropic.AsyncAnthropic())


def places():
    """How many calls each task and span has, as `task` or `task:span`."""
    return Counter(
        f"{thread.attempt.task if thread.attempt else ''}:{call.setup.span}".removesuffix(":")
        for thread in threads()
        for call in thread.calls
    )


def test_interleaved_generators_and_their_consumer_keep_their_own_calls(client):
    def steps(name):
        with task(name):
            for _ in range(5):
                yield ask(client)

    with task("consumer"):
        for _ in zip(steps("one"), steps("two"), strict=True):
            ask(client)
    ask(client)

    assert places() == {"one": 5, "two": 5, "consumer": 5, "": 1}


def test_an_async_generator_whose_every_step_runs_in_a_new_asyncio_task(async_client):
    async def steps():
        with task("steps"):
            for _ in range(3):
                yield await ask(async_client)
                with span("fan out"):
                    yield await asyncio.gather(ask(async_client), ask(async_client))

    async def main():
        generator = steps()
        while await asyncio.wait_for(anext(generator, None), 30):
            await asyncio.create_task(ask(async_client))

    asyncio.run(main())
    assert places() == {"steps": 3, "steps:fan out": 6, "": 6}


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_streaming_response_of_starlette(client, kind):
    from starlette.concurrency import run_in_threadpool
    from starlette.responses import StreamingResponse

    def sync_steps():
        with task("request"):
            for _ in range(10):
                yield ask(client).id

    async def async_steps():
        with task("request"):
            for _ in range(5):
                yield (await run_in_threadpool(ask, client)).id
                yield (await asyncio.to_thread(ask, client)).id

    async def send(message):
        pass

    response = StreamingResponse(sync_steps() if kind == "sync" else async_steps())
    asyncio.run(response({"type": "http"}, asyncio.Event().wait, send))
    assert places() == {"request": 10}


def test_a_generator_that_is_a_context_manager_covers_its_callers_block(client):
    @contextmanager
    def judged(name):
        with task(name):
            yield

    @asynccontextmanager
    async def judged_async(name):
        async with task(name):
            yield

    def steps():
        with ExitStack() as stack:
            stack.enter_context(judged("in a generator"))
            yield ask(client)
            yield ask(client)

    async def main():
        async with judged_async("async"):
            ask(client)

    with judged("plain"):
        ask(client)
    asyncio.run(main())
    for _ in steps():
        ask(client)

    assert places() == {"plain": 1, "async": 1, "in a generator": 2, "": 2}


@pytest.fixture
def fixtures_task():
    with task("fixture") as attempt:
        yield attempt


def test_a_task_in_a_fixture_covers_the_test(client, fixtures_task):
    ask(client)
    assert places() == {"fixture": 1}


def test_every_kind_of_function_can_be_decorated(client, async_client):
    @task
    def plain():
        return ask(client)

    @task("coroutine", config="v2")
    @span("stage")
    async def coroutine():
        return await ask(async_client)

    @task
    def generator():
        ask(client, (yield))

    @task
    async def async_generator():
        with pytest.raises(KeyError):
            await ask(async_client, (yield))
            yield
        yield await ask(async_client)

    async def main():
        await asyncio.gather(coroutine(), coroutine())
        steps = async_generator()
        await steps.asend(None), await steps.asend("Hello"), await steps.athrow(KeyError())
        await steps.aclose()

    plain()
    asyncio.run(main())
    next(steps := generator())
    ask(client)
    with pytest.raises(StopIteration):
        steps.send("Hello")

    assert places() == {"plain": 1, "coroutine:stage": 2, "generator": 1, "async_generator": 2, "": 1}
    assert len({thread.attempt.id for thread in threads() if thread.attempt}) == 5


@pytest.mark.parametrize("was_stopped", [False, True])
@pytest.mark.parametrize("kind", ["thread", "asyncio"])
def test_an_ended_task_takes_no_calls(client, caplog, kind, was_stopped):
    jobs, results = queue.Queue(), queue.Queue()

    def serve():
        jobs.get()
        try:
            results.put(ask(client))
        except BudgetExceeded as stop:
            results.put(stop)

    async def main():
        orders = asyncio.Queue()

        async def serve_async():
            while await orders.get():
                serve()
                orders.task_done()

        async def order():
            jobs.put(True)
            if kind == "asyncio":
                await orders.put(True), await orders.join()
            return results.get(timeout=60)

        with task("first", budget_usd=1e-6):
            if kind == "thread":
                threading.Thread(target=lambda: [serve() for _ in range(3 + was_stopped)]).start()
            worker = asyncio.create_task(serve_async())
            await order()
            assert not was_stopped or isinstance(await order(), BudgetExceeded)
        with task("second"):
            assert (await order()).id and (await order()).id
        worker.cancel()

    asyncio.run(main())
    assert places() == {"first": 1, "": 2}


def test_two_hundred_streams_and_threads_are_each_in_their_own_task_and_span(client, async_client):
    async def work(number):
        async with task(f"task {number}"), span("outer"):
            async with span(f"stream {number}"):
                async for _ in await ask(async_client, f"{number}", stream=True):
                    await asyncio.sleep(0)
            await asyncio.wrap_future(pool.submit(span(f"thread {number}")(ask), client))

    async def main():
        await asyncio.gather(*map(work, range(200)))

    with ThreadPoolExecutor(20) as pool:
        asyncio.run(main())

    assert places() == {f"task {n}:outer/{way} {n}": 1 for n in range(200) for way in ("stream", "thread")}


def test_a_subagent_stands_under_its_name(provider, client, turnmeter):
    def weather(city: str) -> str:
        """The weather in a city."""
        return "sunny"

    def model(request):
        if request.tools == ["weather"]:
            return looks_up_the_weather(request)
        return "Done." if request.results else ToolUse("forecaster", {"errand": "Oslo?"})

    provider.provider.model = model
    with task("trip"), span("planner"):
        helper = subagent(client, CLAUDE, [weather], name="forecaster")
        run_tools(client, Transcript(CLAUDE, tools=[helper]), "Plan a trip.")

    assert places() == {"trip:planner": 2, "trip:planner/forecaster": 2}
    rows = turnmeter.json("report", "--by", "subagent")["rows"]
    assert {row["subagent"]: row["calls"] for row in rows} == {"main": 2, "forecaster": 2}


def test_a_span_needs_a_name():
    with pytest.raises(TurnmeterError, match="needs a name"):
        span(" ")
