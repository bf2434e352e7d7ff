import pytest
from transcripts import START, at, codex_log, counts, event, threads_in, token_count, write

from turnmeter.ingest.formats.codex.identity import add_keys_to_format_1

FIRST, SECOND, BOTH = counts(1000, 0, 10), counts(1500, 1000, 20), counts(2500, 1000, 30)


def test_a_repeated_counter_is_no_call_and_subsets_are_not_added_on(turnmeter, home):
    second = SECOND | {"reasoning_output_tokens": 15}
    codex_log(
        home, "t", [token_count(5, FIRST, FIRST), token_count(6, FIRST, FIRST), token_count(9, second, BOTH)]
    )
    total = turnmeter.json("report")["total"]
    assert turnmeter.tokens() == (1500, 0, 1000, 30)
    assert (total["calls"], total["reasoning"]) == (2, 15)
    assert total["cost_usd"] == pytest.approx((1500 * 2.5 + 1000 * 0.25 + 30 * 15) / 1e6)


@pytest.mark.parametrize("has_parent", [True, False])
def test_replayed_history_counts_once_and_equal_siblings_twice(turnmeter, home, has_parent):
    if has_parent:
        codex_log(home, "parent", [token_count(5, FIRST, FIRST)])
    for child in ("left", "right"):
        lines = [
            event("session_meta", 90_000, id="parent"),
            token_count(90_000, FIRST, FIRST),
            token_count(90_020, SECOND, BOTH),
        ]
        codex_log(home, child, lines, seconds=90_000, forked_from_id="parent")
    days = {row["day"]: row["calls"] for row in turnmeter.json("report")["rows"]}
    assert days == ({"2026-07-14": 1, "2026-07-15": 2} if has_parent else {"2026-07-15": 3})


@pytest.mark.parametrize("total", [SECOND, BOTH])
def test_a_fork_that_replays_nothing(turnmeter, home, total):
    codex_log(home, "parent", [token_count(5, FIRST, FIRST)])
    codex_log(home, "child", [token_count(70, SECOND, total)], seconds=60, forked_from_id="parent")
    assert turnmeter.tokens() == (1500, 0, 1000, 30)


def test_records_and_counters_tell_of_the_same_calls_but_for_compaction(turnmeter, home):
    lines = [
        event("token_usage_record", 5, response_id="r1", usage=FIRST),
        token_count(6, FIRST, FIRST),
        event("token_usage_record", 9, response_id="r2", usage=SECOND),
        event("compacted", 10, message="Summary", compaction_response_id="r2"),
        token_count(11, FIRST, FIRST),
    ]
    codex_log(home, "t", lines)
    assert [row["purpose"] for row in turnmeter.json("report", "--by", "call")["rows"]] == ["", "compaction"]
    assert turnmeter.tokens() == (1500, 0, 1000, 30)


@pytest.mark.parametrize(
    "lines",
    [
        [token_count(5, FIRST, None), token_count(6, FIRST, None), token_count(9, SECOND, None)],
        [
            token_count(5, None, FIRST),
            token_count(6, None, None),
            token_count(7, None, FIRST),
            token_count(9, None, BOTH),
        ],
        [token_count(5, None, SECOND), token_count(9, None, FIRST)],
        [
            token_count(5, FIRST, FIRST),
            event("token_usage_record", 6, response_id="r", usage=FIRST),
            token_count(9, SECOND, BOTH),
        ],
        [
            event("token_usage_record", seconds, response_id="r", usage=x)
            for seconds, x in enumerate((FIRST, SECOND))
        ],
    ],
    ids=["no totals", "only totals", "a restarted total", "the event first", "one id twice"],
)
def test_two_calls_however_they_are_told(turnmeter, home, lines):
    codex_log(home, "t", lines)
    assert turnmeter.tokens() == (1500, 0, 1000, 30)


def test_the_tier_is_taken_call_by_call(turnmeter, home):
    fast = event("event_msg", 6, type="thread_settings_applied", thread_settings={"service_tier": "priority"})
    codex_log(home, "t", [token_count(5, FIRST, FIRST), fast, token_count(9, FIRST, counts(2000, 0, 20))])
    assert [row["cost_usd"] for row in turnmeter.json("report", "--by", "call")["rows"]] == [0.00265, 0.0053]


def test_a_huge_first_line_and_a_bad_one_cost_nothing_else(turnmeter, home):
    bad = event("turn_context", 3, model={"not": "a string"})
    path = codex_log(
        home, "t", [bad, token_count(5, FIRST, FIRST)], base_instructions={"text": "x" * 200_000}
    )
    assert f"{path}:3" in turnmeter("report", path).stderr
    assert turnmeter.tokens() == (1000, 0, 0, 10)


def test_limit_windows_show_only_what_the_vendor_said(turnmeter, home):
    def reading(used, resets_in):
        return {
            "primary": {
                "used_percent": used,
                "window_minutes": 300,
                "resets_at": START.timestamp() + resets_in,
            }
        }

    lines = [
        token_count(5, FIRST, FIRST, rate_limits=reading(3, 9000)),
        token_count(9, SECOND, BOTH, rate_limits=reading(7, 9002)),
    ]
    codex_log(home, "t", lines)
    codex_log(home, "later", [token_count(99_000, FIRST, FIRST)], seconds=98_000)
    window, rest = turnmeter.json("report", "--by", "limit-window")["rows"]
    assert (window["used_percent"], window["calls"], window["resets_at"]) == (
        7,
        2,
        "2026-07-14T12:30:00+00:00",
    )
    assert (rest["limit-window"], rest["calls"], "used_percent" in rest) == ("no reading", 1, False)


def test_answers_without_counts_are_named_on_every_run(turnmeter, home):
    turn = [
        event("response_item", 1, type="message", role=role, content="Hi") for role in ("user", "assistant")
    ]
    path = codex_log(home, "t", turn)
    assert turnmeter("report").stderr == ""
    codex_log(home, "t", 2 * turn)
    assert "rollout-t.jsonl: it holds answers but no token counts" in turnmeter("report").stderr
    assert "Still skipped: 1 record;" in turnmeter("report").stderr
    path.unlink()
    assert turnmeter("report").stderr == ""


THREAD = "019d7d08-46c9-7f73-affe-4e6ca9852d56"


def steps(count, start=0):
    """Each call's event comes again before the next, as Codex writes it."""
    lines = []
    for step in range(count):
        last, total = counts(1000 + step, 0, 10), counts(sum(range(1000, 1001 + step)), 0, 10 * (step + 1))
        lines += [token_count(start + 10 * step + delay, last, total) for delay in (5, 9)]
    return lines


@pytest.mark.parametrize("name", [f"rollout-{THREAD}.jsonl", "renamed.jsonl"])
@pytest.mark.parametrize("lines_cut", range(1, 7))
def test_a_log_that_lost_its_start_holds_the_same_calls(turnmeter, home, name, lines_cut):
    path = codex_log(home, THREAD, steps(3))
    assert turnmeter.tokens() == (3003, 0, 0, 30)
    kept = path.read_text().splitlines(keepends=True)[lines_cut:]
    path.unlink()
    path.with_name(name).write_text("".join(kept))
    assert [row["model"] for row in turnmeter.json("report", "--by", "model")["rows"]] == ["gpt-5.4"]
    assert turnmeter.tokens() == (3003, 0, 0, 30)


@pytest.mark.parametrize("lines_cut", [1, 2, 3, 4])
def test_a_fork_that_lost_its_start_does_not_bill_its_parents_calls(turnmeter, home, lines_cut):
    codex_log(home, "parent", steps(2))
    replayed = [line | {"timestamp": at(900)} for line in steps(2)[::2]]
    lines = [event("session_meta", 900, id="parent", timestamp=at(0)), *replayed, steps(3, 900)[-1]]
    fork = codex_log(home, "fork", lines, seconds=900, forked_from_id="parent")
    cut = fork.read_text().splitlines(keepends=True)[lines_cut:]
    fork.with_name("cut.jsonl").write_text("".join(cut))
    assert turnmeter.tokens() == (3003, 0, 0, 30)


@pytest.mark.parametrize(
    ("version", "model", "configured", "fetched", "sent"),
    [
        ("0.177.4", "gpt-6.3-astra", "ultrafast", [], ""),
        ("0.177.4", "gpt-6.3-astra", "ultrafast", ["ultrafast"], "ultrafast"),
        ("0.177.4", "gpt-6.3-astra", "priority", [], "priority"),
        ("0.177.4", "gpt-6.3-astra", "flex", [], "flex"),
        ("0.177.4", "gpt-5.4", "priority", [], ""),
        ("0.130.0", "gpt-5.4", "priority", [], "priority"),
    ],
)
def test_a_tier_counts_only_where_codex_sends_it(home, version, model, configured, fetched, sent):
    applied = {"service_tier": configured}
    lines = [event("event_msg", 1, type="thread_settings_applied", thread_settings=applied), *steps(1)]
    path = codex_log(home, "t", lines, model=model, cli_version=version)
    catalogue = {"models": [{"slug": model, "service_tiers": [{"id": tier} for tier in fetched]}]}
    write(home / ".codex" / "models_cache.json", [catalogue])
    assert [call.setup.tier for call in threads_in(path)[0].calls] == [sent]


def test_the_bedrock_provider_is_a_platform(home):
    path = codex_log(home, "t", steps(1), model="openai.gpt-5.5", model_provider="amazon-bedrock")
    assert threads_in(path)[0].calls[0].setup.platform == "bedrock"


def test_the_output_of_exec_holds_running_totals_and_yields_to_the_rollout(turnmeter, home, tmp_path):
    turns = [{"type": "turn.completed", "usage": total} for total in (FIRST, BOTH)]
    output = write(tmp_path / "run.jsonl", [{"type": "thread.started", "thread_id": "t"}, *turns])
    assert turnmeter.tokens(output) == (1500, 0, 1000, 30)
    assert turnmeter.json("report", output)["total"]["cost_usd"] is None  # it names no model
    rollout = codex_log(home, "t", [token_count(5, FIRST, FIRST), token_count(9, SECOND, BOTH)])
    assert turnmeter.tokens(output, rollout) == (1500, 0, 1000, 30)


def test_calls_of_format_1_get_the_keys_that_a_cut_and_renamed_log_seeks(home):
    path = codex_log(home, THREAD, steps(3))
    (stored,) = threads_in(path)
    for call in stored.calls:
        call.keys = call.seeks  # its thread's id and running total, as format 1 had it
    add_keys_to_format_1(stored)
    (renamed := path.with_name("cut.jsonl")).write_text("".join(path.read_text().splitlines(True)[3:]))
    pairs = zip(stored.calls, threads_in(renamed)[0].calls, strict=True)
    assert all(set(call.keys) & set(copy.seeks) for call, copy in pairs)
