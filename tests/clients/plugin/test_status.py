"""Opus 5 costs $0.50 a million tokens to read from the cache, and $6.25 to write."""

import pytest
from pytest import approx
from transcripts import START, claude_log, reply, usage, user

from turnmeter.clients.plugin.records import Action, Event, Group, Opening, SessionRecord
from turnmeter.policy.settings import Policy

READ, WRITE = 0.5e-6, 6.25e-6


@pytest.fixture
def session(install, home):
    install("trim = true", holdout=0.1)

    def session(name, calls, events=(), group=Group.TREATED):
        """Each call is its tokens read and written, and they are ten seconds apart."""
        replies = [
            reply(f"{name}-{n}", usage(input=0, read=read, write=write, output=0), 10 * n + 10)
            for n, (read, write) in enumerate(calls)
        ]
        claude_log(home, name, [user("Go", 1), *replies])
        record = SessionRecord.create(name, Opening(START.timestamp(), group, Policy(), 0.1, "2.1.358", ""))
        for after_call, action, tokens, *more in events:
            record.add(Event(START.timestamp() + 10 * after_call + 5, action, tokens, "", "", *more))

    return session


def results(turnmeter):
    return turnmeter.json("plugin", "status")["agents"][0]["results"]


def test_a_shortened_result_saves_a_write_and_then_reads(turnmeter, session):
    session("s", [(0, 20_000), (20_000, 1000), (21_000, 100), (0, 21_200)], [(1, Action.SHORTENED, 9000)])
    assert results(turnmeter)["direct_saving_usd"] == approx(9000 * (WRITE + READ + WRITE))


def test_a_warm_trim_pays_for_its_rewrite_and_says_so_first(turnmeter, session):
    session("s", [(0, 100_000), (10_000, 50_000)], [(1, Action.TRIMMED, 40_000, 101_000, False)])
    untouched, billed = 100_000 * READ + 1000 * WRITE, 10_000 * READ + 50_000 * WRITE
    assert results(turnmeter)["direct_saving_usd"] == approx(untouched - billed)
    assert turnmeter("plugin", "status").stdout.startswith("The plugin costs you more")


def test_a_fetch_is_charged_its_call_and_its_text(turnmeter, session):
    events = [(1, Action.SHORTENED, 9000), (2, Action.FETCHED, 10_000)]
    session("s", [(0, 20_000), (20_000, 1000), (21_000, 10_000)], events)
    untouched = 20_000 * READ + 10_000 * WRITE  # one call, with the whole result
    billed = 41_000 * READ + 11_000 * WRITE
    assert results(turnmeter)["direct_saving_usd"] == approx(untouched - billed)


def test_a_cold_trim_saves_a_write(turnmeter, session):
    session("s", [(0, 100_000), (0, 60_000)], [(1, Action.TRIMMED, 38_000, 100_000, True)])
    assert results(turnmeter)["direct_saving_usd"] == approx(40_000 * WRITE)


def test_no_saving_is_claimed_on_a_context_that_the_client_would_have_summarised(turnmeter, session):
    calls = [(0, 20_000), (20_000, 140_000), (0, 60_000), *[(60_000, 0)] * 200]
    session("s", calls, [(2, Action.TRIMMED, 110_000, 170_000, True, 167_000)])
    assert results(turnmeter)["direct_saving_usd"] < 0.1 * 200 * 110_000 * READ


def test_nothing_is_saved_after_the_client_summarised(turnmeter, session):
    session("s", [(0, 50_000), (50_000, 1000), (0, 20_000), (20_000, 100)], [(1, Action.SHORTENED, 9000)])
    assert results(turnmeter)["direct_saving_usd"] == approx(9000 * WRITE)


@pytest.mark.parametrize(("treated_size", "change"), [(60_000, -0.4), (150_000, 0.5)])
def test_the_comparison_with_untouched_sessions(turnmeter, session, treated_size, change):
    session("joined", [(0, 900_000)], group=Group.JOINED)
    for n, spread in enumerate((-4000, -2000, 0, 2000, 4000)):
        assert n != 4 or "too few sessions" in " ".join(turnmeter("plugin", "status").stdout.split())
        session(f"t{n}", [(0, treated_size + spread)])
        session(f"u{n}", [(0, 100_000 + spread)], group=Group.UNTOUCHED)
    found = results(turnmeter)
    low, high = found["cost_per_prompt"]["interval"]
    assert found["cost_per_prompt"]["change"] == approx(change) and change - 0.15 < low < high < change + 0.15
    assert found["untouched"]["cost_per_prompt_usd"] == approx(100_000 * WRITE)
    assert found["calls_per_prompt"]["change"] == 0
    assert turnmeter("plugin", "status").stdout.startswith("The plugin costs you more") == (change > 0)
