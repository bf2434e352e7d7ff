import json
import time

import pytest
from pytest import approx
from transcripts import START, codex_log, counts, token_count


@pytest.fixture
def follow(home, turnmeter, monkeypatch):
    """Between ticks nothing happens, then Codex makes a second call, then the user interrupts."""
    first, both = counts(100_000, 0, 1000), counts(202_000, 100_000, 2000)
    lines = [token_count(5, first, first), token_count(60, counts(102_000, 100_000, 1000), both)]
    codex_log(home, "t1", lines[:1])
    ticks = []

    def sleep(_):
        ticks.append(None)
        if len(ticks) == 2:
            codex_log(home, "t1", lines)
        elif len(ticks) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: 100.0 * len(ticks))
    monkeypatch.setattr(time, "time", lambda: START.timestamp() + 60 + len(ticks))
    return lambda *flags: turnmeter("session", "--follow", *flags).stdout.splitlines()


def test_a_line_for_each_change(follow):
    first, second = map(json.loads, follow("--json"))
    assert (first["context"], second["context"]) == (101_000, 103_000)
    assert (first["session_usd"], second["session_usd"]) == approx((0.265, 0.31))
    # OpenAI reads in steps of 128 tokens, and bills no writes.
    assert second["warm_usd"] == approx(101_888 * 0.25e-6 + 1112 * 2.5e-6)
    assert second["cold_usd"] == approx(103_000 * 2.5e-6)


def test_as_text(follow):
    assert follow()[1] == "103k context · next $0.0283 warm, $0.26 cold · cache 29m · session $0.31"
