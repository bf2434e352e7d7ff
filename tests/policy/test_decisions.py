import pytest

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.policy.compacting import is_compaction_due
from turnmeter.policy.decision import Item, Moment
from turnmeter.policy.keep_alive import next_renewal
from turnmeter.policy.lean_start import shorten_listings, shortened_entry
from turnmeter.policy.settings import Policy
from turnmeter.policy.trimming import is_folded, least_growth, trim

TRIM = Policy(trim=True)


def history(steps, result=5000, tool="Bash"):
    """A prompt, and then in each step 300 tokens of thinking, 50 of text, a call of 80 and its result."""
    blocks = [(Block(Kind.PROMPT, 0), 500)]
    for step in range(1, steps + 1):
        blocks += [
            (Block(Kind.THINKING, step), 300),
            (Block(Kind.TEXT, step), 50),
            (Block(Kind.TOOL_CALL, step, tool=tool, tool_call_id=f"t{step}"), 80),
            (Block(Kind.TOOL_RESULT, step, tool=tool, tool_call_id=f"t{step}"), result),
        ]
    return [Item(number, block, tokens) for number, (block, tokens) in enumerate(blocks)]


def moment_of(items, is_cold=False, write_rate=1.25, calls_since_trim=99):
    size = 20_000 + sum(item.tokens for item in items)
    return Moment(size, 20_000, is_cold, 0.1, write_rate, calls_since_trim)


def steps_of(edits, kind):
    return [edit.item.block.enters for edit in edits if edit.item.block.kind is kind]


def test_a_trim_takes_old_results_and_all_thinking_and_nothing_that_was_said():
    items = history(30)
    edits = trim(items, moment_of(items), TRIM)
    assert steps_of(edits, Kind.TOOL_RESULT) == list(range(1, 23))
    assert steps_of(edits, Kind.THINKING) == list(range(1, 31))
    assert {edit.item.block.kind for edit in edits} == {Kind.TOOL_RESULT, Kind.THINKING}


def test_a_warm_context_is_trimmed_only_when_ten_calls_repay_the_rewrite():
    """Of 109k, 66k would go and 43k be written again: at 1.15 more a token that is 50k, at 1.9 it is 83k."""
    items = history(20)
    assert trim(items, moment_of(items, write_rate=1.25), TRIM)
    assert not trim(items, moment_of(items, write_rate=2), TRIM)
    assert not trim(items, moment_of(items, calls_since_trim=3), TRIM)


def test_a_cold_context_is_trimmed_at_once_and_keeps_two_steps():
    items = history(6)
    assert not trim(items, moment_of(items), TRIM)
    assert steps_of(trim(items, moment_of(items, is_cold=True), TRIM), Kind.TOOL_RESULT) == [1, 2, 3, 4]


def test_the_oldest_calls_are_folded_with_their_results():
    items = history(53)
    folded = list(filter(is_folded, trim(items, moment_of(items), TRIM)))
    assert steps_of(folded, Kind.TOOL_CALL) == steps_of(folded, Kind.TOOL_RESULT) == [1, 2, 3]
    assert not any(map(is_folded, trim(items, moment_of(items), Policy(trim=True, trim_fold=0))))


def test_what_instructs_the_model_is_never_trimmed():
    items = history(60, tool="Skill")
    edits = trim(items, moment_of(items, is_cold=True), TRIM)
    assert {edit.item.block.kind for edit in edits} == {Kind.THINKING}


@pytest.mark.parametrize("result", [40, 700, 9000])
def test_waiting_for_the_least_growth_delays_a_trim_by_5k_at_most(result):
    first = next(steps for steps in range(1, 999) if trim(x := history(steps, result), moment_of(x), TRIM))
    size_then = moment_of(history(first, result)).size
    for items in (history(steps, result) for steps in range(1, first)):
        moment = moment_of(items)
        assert moment.size + least_growth(items, moment, TRIM) <= size_then + 5000


def test_only_long_entries_that_are_not_kept_are_shortened():
    entries = [
        Item(0, Block(Kind.INSTRUCTIONS, 0, traits=Trait.LISTED, tool="Skill", target=name), tokens)
        for name, tokens in (("pdf", 200), ("deploy", 200), ("tiny", 12))
    ]
    edits = shorten_listings(entries, Policy(shorten_listings=20, keep_listed=("deploy",)))
    assert [(edit.item.block.target, edit.tokens) for edit in edits] == [("pdf", 20)]
    assert (
        shortened_entry("- pdf: Reads forms and fills them in for you.", 10)
        == "- pdf: Reads forms and fills…"
    )


def test_a_context_that_stays_large_must_grow_before_it_is_compacted_again():
    policy = Policy(compact_at=20_000)
    assert [is_compaction_due(size, 0, policy) for size in (20_000, 20_001)] == [False, True]
    assert [is_compaction_due(size, 30_000, policy) for size in (32_000, 34_000)] == [False, True]


def test_a_cache_is_renewed_until_it_would_outlast_the_policy():
    policy = Policy(keep_alive=600)
    assert [next_renewal(0, renewed, 300, policy) for renewed in (0, 270, 540)] == [270, 540, None]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"keep_alive": "9999d"}, "at most 24h"),
        ({"compact_at": 150}, "at least 5k"),
        ({"cap_results": 2}, "at least 100"),
        ({"zoom_share": float("nan")}, "at most 1"),
        ({"trim_keep": 4}, "needs --trim"),
        ({"trim": True, "trim_fold": 3}, "below --trim-keep"),
    ],
)
def test_absurd_settings_are_refused(settings, reason):
    with pytest.raises(TurnmeterError, match=reason):
        Policy.of(settings)
