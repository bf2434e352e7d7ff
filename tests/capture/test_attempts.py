"""`task`: outcomes, fees, budgets, and whose a call is."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from meter_helpers import CLAUDE, GEMINI, GPT, ask, threads

from turnmeter import BudgetExceeded, TurnmeterError, meter, task

CENT = "word" * 2497  # with its framing, 2,500 tokens at $4 a million
CALL_USD = 0.01 + 5 * 20e-6


def calls_by_task():
    counts = {}
    for thread in threads():
        name = thread.attempt and thread.attempt.task
        counts[name] = counts.get(name, 0) + len(thread.calls)
    return counts


def test_an_attempt_has_its_calls_fees_tags_and_outcome(claude, turnmeter):
    with task("fix-login", config="v2") as attempt:
        ask(meter(claude), CENT)
        ask(claude, CENT.upper())
        attempt.fee("web search", usd=0.25)
        assert attempt.cost_usd == pytest.approx(2 * CALL_USD + 0.25)
    attempt.outcome(success=True, criterion="tests pass")  # a grader may come later
    with task("fix-login") as declined:
        declined.outcome(refused=True)

    *first, second = threads()
    assert {thread.session for thread in first} == {attempt.id}
    assert (first[0].attempt.criterion, first[0].attempt.tags) == ("tests pass", {"config": "v2"})
    assert (second.attempt.success, second.attempt.refused) == (False, True)
    total = turnmeter.json("tasks")["total"]
    assert (total["attempts"], total["successes"]) == (2, 1)
    assert total["cost_usd"] == pytest.approx(attempt.cost_usd)
    assert turnmeter.json("report")["total"]["calls"] == 2


def test_an_exception_fails_the_attempt_and_silence_leaves_it_unknown():
    with pytest.raises(KeyError), task("crashes"):
        raise KeyError("a secret")
    with task("unjudged"):
        pass

    outcomes = [(thread.attempt.success, thread.attempt.criterion) for thread in threads()]
    assert outcomes == [(False, "raised KeyError"), (None, "")]


@pytest.mark.parametrize("sdk", ["anthropic", "openai", "google.genai", "boto3"])
def test_a_budget_stops_the_next_call_with_our_exception(provider, sdk):
    module = pytest.importorskip(sdk)
    converse = {"modelId": f"anthropic.{CLAUDE}", "messages": [{"role": "user", "content": [{"text": CENT}]}]}
    make, call = {
        "anthropic": (lambda: module.Anthropic(), lambda c: ask(c, CENT)),
        "openai": (lambda: module.OpenAI(), lambda c: c.responses.create(model=GPT, input=CENT)),
        "google.genai": (
            lambda: module.Client(),
            lambda c: c.models.generate_content(model=GEMINI, contents=CENT),
        ),
        "boto3": (lambda: module.Session().client("bedrock-runtime"), lambda c: c.converse(**converse)),
    }[sdk]
    client = meter(make())
    with task("thrifty", budget_usd=0.001):
        call(client)
        with pytest.raises(BudgetExceeded, match=r"of its \$0.001 budget") as stop:
            call(client)

    assert len(provider.served) == 1
    assert str(pickle.loads(pickle.dumps(stop.value))) == str(stop.value)


def test_a_budget_covers_inner_tasks_and_survives_being_wrapped(provider, claude):
    with pytest.raises(BudgetExceeded), task("outer", budget_usd=2.5 * CALL_USD):
        try:
            while True:
                with task("inner"):
                    ask(meter(claude), CENT)
        except BudgetExceeded as stop:
            raise RuntimeError("as a framework would") from stop

    assert len(provider.served) == 3
    assert {thread.attempt.criterion for thread in threads() if thread.attempt.task == "outer"} == {
        "over budget"
    }


def test_an_attempt_says_what_it_cannot_price(claude):
    with task("new model") as attempt:
        for _ in range(2):
            ask(meter(claude), CENT, model="claude-ballad-9")

    assert (attempt.cost_usd, attempt.unpriced_tokens) == (0, 2 * 2505)


def test_threads_and_pools_charge_the_task_that_gave_them_the_work(claude):
    meter(claude)
    together = threading.Barrier(3)

    def work(count):
        with task(f"{count} calls"):
            together.wait()
            helper = threading.Thread(target=ask, args=(claude,))
            helper.start()
            list(shared.map(lambda _: ask(claude), range(count - 1)))
            helper.join()

    with ThreadPoolExecutor(2) as shared, ThreadPoolExecutor(3) as own:
        list(own.map(work, (2, 3, 4)))
        shared.submit(ask, claude).result()

    assert calls_by_task() == {"2 calls": 2, "3 calls": 3, "4 calls": 4, None: 1}


def test_asyncio_tasks_keep_their_own_attempts(provider):
    client = meter(pytest.importorskip("anthropic").AsyncAnthropic())

    async def work(count):
        with task(f"{count} calls"):
            await asyncio.gather(*(ask(client) for _ in range(count)))

    async def main():
        await asyncio.gather(work(1), work(2), ask(client), work(3))

    asyncio.run(main())
    assert calls_by_task() == {"1 calls": 1, "2 calls": 2, "3 calls": 3, None: 1}


@pytest.mark.parametrize("usd", [-1, float("nan"), "5"])
def test_money_that_makes_no_sense_is_refused(usd):
    with pytest.raises(TurnmeterError, match="number of dollars"), task("odd", budget_usd=usd):
        pass


def test_a_parent_task_includes_its_nested_ones(claude, turnmeter):
    with task("report", config="v2") as report:
        ask(meter(claude), CENT)
        for number in range(2):
            with task("research") as research:
                ask(claude, CENT[:-1] + str(number))
                research.outcome(success=True)
        report.outcome(success=True)

    result = turnmeter.json("tasks", "--by", "task,config")
    rows = {(row["task"], row["config"]): (row["attempts"], row["cost_usd"]) for row in result["rows"]}
    assert rows == {
        ("report", "v2"): (1, pytest.approx(3 * CALL_USD)),
        ("research", "v2"): (2, pytest.approx(2 * CALL_USD)),
    }
    assert result["total"]["cost_per_success_usd"] == pytest.approx(3 * CALL_USD)


def test_a_parent_with_no_outcome_only_groups_its_nested_tasks(claude, turnmeter):
    with task("suite"):
        for number in range(2):
            with task(f"case {number}") as case:
                ask(meter(claude), CENT[:-1] + str(number))
                case.outcome(success=bool(number))

    result = turnmeter.json("tasks", "--by", "task")
    assert (result["rows"][0]["task"], result["rows"][0]["cost_usd"]) == (
        "suite",
        pytest.approx(2 * CALL_USD),
    )
    assert (result["total"]["attempts"], result["total"]["success_rate"]) == (2, 0.5)


def test_check_limits_the_latency_of_metered_calls(provider, claude, turnmeter):
    provider.pace = 0.05
    ask(meter(claude))

    turnmeter("check", "--max-p95-latency", 600)
    turnmeter("check", "--max-p95-latency", 0.04, exit_code=1)
