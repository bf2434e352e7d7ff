"""Each cause of a miss, and each blow-up, from the least input that shows it."""

import pytest
from transcripts import (
    at,
    claude_log,
    codex_log,
    counts,
    growing,
    reply,
    result,
    token_count,
    tool_use,
    usage,
    user,
    write,
)

from turnmeter.engine.cache.causes import REASONS, SERVER_REASONS
from turnmeter.engine.cache.misses import diagnose
from turnmeter.ingest.discovery import Search
from turnmeter.query.selection import Scope, Selection
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.store import open_ledger
from turnmeter.store.ledger.sync import sync

MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [
    {"name": name, "description": "Does things. " * 200, "input_schema": {"type": "object"}} for name in "ab"
]
RULES = "Follow the house rules. " * 300


def said(role, *blocks):
    return {
        "role": role,
        "content": [{"type": "text", "text": x} if isinstance(x, str) else x for x in blocks],
    }


def looked_up(name, content):
    asked = {"type": "tool_use", "id": name, "name": "a", "input": {}}
    return [
        said("assistant", asked),
        said("user", {"type": "tool_result", "tool_use_id": name, "content": content}),
    ]


OPENING = [said("user", "Find the total."), *looked_up("t1", "rows " * 400), *looked_up("t2", "more " * 400)]
GROWN = [*OPENING, *looked_up("t3", "last")]
ASKED = GROWN[-2]["content"]


def exchange(seconds, counts, messages=OPENING, host="api.anthropic.com", **changes):
    request = (
        {"model": "claude-opus-5", "tools": TOOLS, "system": RULES, "messages": messages} | MARK | changes
    )
    response = {
        "id": f"msg_{seconds}",
        "type": "message",
        "model": request["model"],
        "content": ASKED,
        "usage": counts,
    }
    return {
        "url": f"https://{host}/v1/messages",
        "time": at(seconds),
        "status": 200,
        "request": request,
        "response": response,
    }


@pytest.fixture
def misses(turnmeter, tmp_path):
    def of(*lines):
        found = turnmeter.json("cache", *([write(tmp_path / "traffic.jsonl", lines)] if lines else []))[
            "misses"
        ]
        return [(miss["cause"], miss["reason"], miss["evidence"]) for miss in found]

    return of


@pytest.mark.parametrize(
    ("first", "second", "cause", "reason"),
    [
        ({}, {"tools": TOOLS[:1]}, "tools_changed", "tools"),
        ({}, {"tools": TOOLS[::-1]}, "tools_changed", "tool_order"),
        ({}, {"system": RULES + "Be brief."}, "system_changed", "system"),
        ({"system": RULES + "10:00:00"}, {"system": RULES + "10:00:09"}, "system_changed", "clock"),
        ({}, {"model": "claude-sonnet-5"}, "model_changed", "model"),
        ({}, {"tool_choice": {"type": "any"}}, "settings_changed", "setting"),
        (
            {},
            {"messages": [OPENING[0], *looked_up("t1", "[cleared]"), *GROWN[3:]]},
            "messages_changed",
            "pruned",
        ),
        ({"messages": [*OPENING, said("user", "Hurry.")]}, {}, "messages_changed", "temporary_text"),
    ],
)
def test_a_difference_between_bodies_proves_the_cause(misses, first, second, cause, reason):
    lines = exchange(0, usage(0, 5000), **first), exchange(9, usage(0, 5100), **{"messages": GROWN} | second)
    assert misses(*lines) == [(cause, reason, "proven")]


def test_keep_last_n_images(misses):
    def shots(first):
        image = lambda n: [{"type": "image", "source": {"type": "url", "url": f"https://example.com/{n}"}}]  # noqa: E731
        return [
            OPENING[0],
            *(x for n in range(first + 3) for x in looked_up(f"t{n}", image(n) if n >= first else "gone")),
        ]

    lines = exchange(0, usage(0, 9000), shots(0)), exchange(9, usage(0, 9100), shots(1))
    assert misses(*lines) == [("messages_changed", "images_trimmed", "proven")]


def test_an_expired_entry_and_its_cost_over_a_hit(turnmeter, home):
    claude_log(home, "s", growing(2, gap=301))
    (miss,) = turnmeter.json("cache")["misses"]
    assert (miss["cause"], miss["evidence"], miss["tokens"]) == ("expired", "inferred", 20_000)
    assert miss["cost_usd"] == 20_000 * (6.25 - 0.5) / 1e6


def test_a_healthy_chain_has_no_miss_and_nobody_is_blamed_without_evidence(misses):
    assert misses(exchange(0, usage(0, 5000)), exchange(9, usage(0, 100, 5000), GROWN)) == []
    assert misses(exchange(0, usage(0, 5000)), exchange(9, usage(0, 5100), GROWN)) == [
        ("unexplained", "unexplained", "unknown")
    ]


def test_too_many_blocks_since_the_last_marker(misses):
    many = [*OPENING, *(message for number in range(10) for message in looked_up(f"p{number}", "ok"))]
    assert misses(exchange(0, usage(0, 5000)), exchange(9, usage(0, 6000), many)) == [
        ("beyond_lookback", "lookback", "inferred")
    ]


def test_caching_that_is_off_badly_placed_or_too_short(misses):
    off = {"cache_control": None}
    assert misses(exchange(0, usage(5000), **off), exchange(9, usage(5100), GROWN, **off)) == [
        ("not_cached", "no_marker", "proven")
    ]
    prefix = off | {"system": [{"type": "text", "text": RULES} | MARK]}
    lines = exchange(0, usage(1000, 4000), **prefix), exchange(9, usage(1100, 0, 4000), GROWN, **prefix)
    assert misses(*lines) == [("not_cached", "history_unmarked", "proven")]
    assert misses(exchange(0, usage(300))) == [("below_minimum", "below_minimum", "proven")]


def test_between_threads(misses):
    assert misses(exchange(0, usage(0, 5000))) == [("never_read", "never_read", "inferred")]
    siblings = [exchange(seconds, usage(0, 5000), [said("user", f"Part {seconds}.")]) for seconds in (0, 1)]
    assert ("parallel_start", "parallel_start", "proven") in misses(*siblings)


def test_a_changing_routing_key(misses):
    def call(seconds, key, items):
        request = {
            "model": "gpt-5.4",
            "prompt_cache_key": key,
            "input": [{"role": "user", "content": x} for x in items],
        }
        counts = {
            "input_tokens": 5000 + seconds,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 1,
        }
        response = {
            "id": f"resp_{key}",
            "object": "response",
            "model": "gpt-5.4",
            "output": [],
            "usage": counts,
        }
        return {
            "url": "https://api.openai.com/v1/responses",
            "time": at(seconds),
            "status": 200,
            "request": request,
            "response": response,
        }

    assert misses(call(0, "a", [RULES]), call(9, "b", [RULES, "Go on."])) == [
        ("settings_changed", "routing_key", "proven")
    ]


@pytest.mark.parametrize(
    ("between", "fields", "expected"),
    [
        (
            [],
            {"message": {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}},
            ("tools_changed", "tools", "reported"),
        ),
        ([{"type": "cost-state"}], {}, ("messages_changed", "resumed", "inferred")),
        (
            [
                {"type": "cost-state"},
                {"type": "attachment", "attachment": {"type": "instructions", "files": ["Rules."]}},
            ],
            {},
            ("messages_changed", "instructions", "inferred"),
        ),
        ([], {"effort": "max"}, ("settings_changed", "setting", "inferred")),
        ([user("Next.")], {}, ("messages_changed", "history_at_prompt", "inferred")),
    ],
)
def test_what_a_log_shows(misses, home, between, fields, expected):
    claude_log(
        home,
        "s",
        [
            reply("a", usage(0, 50_000), effort="low"),
            *between,
            reply("b", usage(0, 41_000, 10_000), 20, **fields),
        ],
    )
    assert misses() == [expected]


def test_a_lifetime_that_dropped(misses, home):
    lines = (
        reply("a", usage(0, 50_000, long=50_000)),
        reply("b", usage(0, 900, 50_000), 9),
        reply("c", usage(0, 51_000), 900),
    )
    claude_log(home, "s", lines)
    assert misses() == [("expired", "lifetime_dropped", "inferred")]


def steps_with(block_of, content, steps):
    for step in range(steps):
        yield reply(f"c{step}", usage(0, 1500, 9000 + 1500 * step, 50), step, block_of(f"t{step}"))
        yield result(f"t{step}", content(step))


def compacting(times):
    for step in range(times):
        yield {"type": "system", "subtype": "compact_boundary"}
        yield reply(f"c{step}", usage(0, 9000 + step), step)


IMAGE = [{"type": "image", "source": {"type": "url", "url": "https://example.com/shot"}}]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        ("small_steps", growing(25, prefix=800_000, growth=50)),
        ("polling", steps_with(lambda name: tool_use(name, "Bash", command="sleep 30"), lambda _: "", 5)),
        ("compaction_loop", compacting(3)),
        ("subagent_swarm", [reply(f"s{n}", usage(9), isSidechain=True, agentId=f"a{n}") for n in range(24)]),
        (
            "base64_as_text",
            steps_with(lambda name: tool_use(name, "shot"), lambda _: "iVBORw0KGgo/" * 900, 2),
        ),
        ("images_kept", steps_with(lambda name: tool_use(name, "shot"), lambda _: IMAGE, 12)),
        (
            "stale_output",
            steps_with(lambda name: tool_use(name, "Read"), lambda n: "ok " * (1 if n else 20_000), 105),
        ),
        ("late_keep_alive", [reply(f"k{n}", usage(0, 9000 + n, 0, 1), 310 * n) for n in range(3)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_blow_ups(turnmeter, home, pattern, lines):
    claude_log(home, "s", lines)
    assert [blowup["pattern"] for blowup in turnmeter.json("cache")["blowups"]] == [pattern]


def test_a_request_sent_twice(turnmeter, tmp_path):
    path = write(tmp_path / "traffic.jsonl", [exchange(0, usage(0, 5000)), exchange(3, usage(0, 0, 5000))])
    assert [blowup["pattern"] for blowup in turnmeter.json("cache", path)["blowups"]] == ["sent_twice"]


@pytest.mark.parametrize(
    ("lifetime", "gap", "helps"), [(300, 600, True), (300, 4000, False), (3600, 4000, False)]
)
def test_a_longer_lifetime_is_named_only_where_it_would_have_helped(turnmeter, home, lifetime, gap, helps):
    claude_log(home, "s", growing(3, gap=gap, lifetime=lifetime))
    report = turnmeter.json("cache")
    assert [("--ttl 1h" in row["fix"]) for row in report["misses"] + report["causes"]] == [helps] * 3
    assert (turnmeter.json("whatif", "--ttl", "1h")["saving_usd"] > 0) == helps


def test_each_fix_of_a_cause_has_its_own_cost(turnmeter, home):
    claude_log(home, "short", growing(2, gap=600, name="a"))
    claude_log(home, "long", growing(2, prefix=40_000, gap=4000, name="b"))
    (cause,) = turnmeter.json("cache")["causes"]
    assert [(row["cost_usd"], "--ttl" in row["fix"]) for row in cause["fixes"]] == [
        (40_000 * 5.75 / 1e6, False),
        (20_000 * 5.75 / 1e6, True),
    ]


@pytest.mark.parametrize("model", ["gpt-5.4", "gpt-5.6-sol"])
def test_codex_cannot_choose_a_lifetime(turnmeter, home, model):
    late = 150 * 86_400  # by then the newer model has a long lifetime
    lines = [token_count(late + 2400 * n, counts(50_000), counts(50_000 * (n + 1))) for n in range(2)]
    codex_log(home, "t", lines, late, model)
    (miss,) = turnmeter.json("cache")["misses"]
    assert miss["reason"] == "idle" and "--ttl" not in miss["fix"]


def test_a_coding_agents_user_is_not_told_to_change_requests(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(9000)), reply("b", usage(9500), 5)])
    (miss,) = turnmeter.json("cache")["misses"]
    assert miss["reason"] == "no_marker" and "DISABLE_PROMPT_CACHING" in miss["fix"]


def test_most_causes_that_the_server_names_are_inferred_without_it(agent_logs):
    scope, agreements = Scope(Selection(), Prices()), []
    with open_ledger(scratch=True) as ledger:
        sync(ledger, Search().paths([str(agent_logs / ".claude")]))
        for thread in ledger.threads(scope.selection):
            ours = {miss.call: miss.cause for miss in diagnose(thread, scope, ask_server=False)}
            agreements += [
                REASONS[SERVER_REASONS[call.miss_reason]].cause == ours.get(index)
                for index, call in enumerate(thread.calls)
                if call.miss_reason in SERVER_REASONS and scope.selection.bills(call)
            ]
    assert len(agreements) == 22 and sum(agreements) >= 16
