import pytest
from estimator_helpers import held_out_error, measured_steps
from hypothesis import given
from hypothesis import strategies as st
from transcripts import claude_log, growing, reply, result, tool_use, usage, user

from turnmeter.engine.attribution import attribute
from turnmeter.ingest.discovery import Search
from turnmeter.model.thread import Block, Call, Compaction, Depth, Flag, Image, Kind, Setup, Thread, Trait
from turnmeter.providers.targets import program_of
from turnmeter.query.selection import Scope, Selection
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.store import open_ledger
from turnmeter.store.ledger.sync import sync


def assert_balanced(thread, scope):
    charges = attribute(thread, scope).charges
    billed = [(call, scope.prices.of(call)) for call in thread.calls if scope.selection.bills(call)]
    assert sum(charge.cost for charge in charges) == sum(rates.cost(call) for call, rates in billed)
    assert sum(x.unpriced_tokens for x in charges) == sum(
        rates.unpriced_tokens(call) for call, rates in billed
    )
    assert all(min(x.entry, x.carry, x.rebuild, x.tokens, x.unpriced_tokens) >= 0 for x in charges)


def test_a_file_read_pays_entry_carry_and_rebuild(turnmeter, home):
    lines = [
        user("Look."),
        reply("a", usage(0, 10_000, 0, 50), 1, tool_use("t", "Read", file_path="/big.py")),
        result("t", "total = price * 2\n" * 500, 2),
        reply("b", usage(0, 4050, 10_000, 10), 3),
        reply("c", usage(0, 10, 14_050, 10), 4),
        reply("d", usage(0, 14_070, 0, 10), 4000),
    ]
    claude_log(home, "s", lines)
    rows = turnmeter.json("profile", "--by", "kind,target")["rows"]
    read = next(row for row in rows if row["kind"] == "tool result")
    assert (read["target"], read["tokens"]) == ("/big.py", 4000)
    assert (read["entry_usd"], read["carry_usd"], read["rebuild_usd"]) == (0.025, 0.002, 0.025)


@st.composite
def threads(draw):
    tokens = st.sampled_from([0, 0, 1, 7, 900, 30_000])
    setups = st.sampled_from([Setup("claude-opus-5"), Setup("gpt-5.4"), Setup("unlisted")])
    flags = st.sampled_from([0, 0, Flag.COPY, Flag.NEW_PROMPT, Flag.OUTPUT_AT_LEAST])
    calls = []
    for _ in range(draw(st.integers(1, 8))):
        call = Call(1.78e9, draw(setups), *(draw(tokens) for _ in range(4)), flags=draw(flags))
        call.long_write, call.reasoning = min(call.cache_write, draw(tokens)), draw(st.none() | tokens)
        call.purpose = draw(st.sampled_from(["", "", "", "title"]))
        calls.append(call)
    moments, blocks = st.integers(0, len(calls)), []
    for _ in range(draw(st.integers(0, 14))):
        size, kind = draw(tokens), draw(st.sampled_from(list(Kind)[1:13]))
        block = Block(
            kind, draw(moments), size, size, size, traits=draw(st.sampled_from([0, Trait.GENERATED]))
        )
        block.leaves, block.image = draw(st.none() | moments), Image(800, 600) if kind is Kind.IMAGE else None
        blocks.append(block)
    compactions = [Compaction(moment) for moment in sorted(draw(st.lists(moments, max_size=2)))]
    return Thread("t", "agent", "s", Depth.LOG, compactions=compactions, calls=calls, blocks=blocks)


@given(st.lists(threads(), min_size=3, max_size=6))
def test_any_thread_balances_exactly(several):
    scope = Scope(Selection(), Prices())
    for thread in several:
        assert_balanced(thread, scope)
    scope.prices.catalog.save()


def test_every_public_thread_balances_exactly(agent_logs, current_clients, api_traffic):
    scope = Scope(Selection(), Prices())
    with open_ledger(scratch=True) as ledger:
        sync(ledger, Search().paths(map(str, (agent_logs, current_clients, api_traffic))))
        agents = set()
        for thread in ledger.threads(Selection()):
            assert_balanced(thread, scope)
            agents.add(thread.agent)
    assert len(agents) >= 10


def test_little_of_the_public_logs_is_unattributed(turnmeter, agent_logs):
    assert (
        turnmeter.json("profile", agent_logs / ".claude", agent_logs / ".codex")["total"][
            "unattributed_share"
        ]
        < 0.03
    )


def test_the_estimator_on_sessions_it_was_not_fitted_to(agent_logs):
    steps = measured_steps(agent_logs / ".claude")
    assert len(steps) > 200
    assert held_out_error(steps) <= 0.10


def test_a_filter_selects_calls_after_the_whole_thread_is_attributed(turnmeter, home):
    claude_log(home, "s", growing(3, gap=86_400))
    last_day = turnmeter.json("profile", "--since", "2026-07-16", "--by", "kind,target")["rows"]
    first_read = next(row for row in last_day if (row["kind"], row["target"]) == ("tool result", "/f0.py"))
    assert (first_read["entry_usd"], first_read["rebuild_usd"]) == (0, 1900 * 6.25e-6)


def test_unused_tools_and_stale_reads(turnmeter, home):
    tools = [
        {"name": name, "description": "Does things. " * 100} for name in ("Read", "Edit", "mcp__db__query")
    ]
    lines = [
        {"type": "api-request-shape", "shapeHash": "h", "shape": {"tools": tools}},
        {"type": "api-request", "shapeHash": "h"},
        reply("a", usage(0, 5000, 0, 40), 1, tool_use("r", "Read", file_path="/a.py")),
        result("r", "total = 1\n" * 200),
        reply("b", usage(0, 1040, 5000, 40), 2, tool_use("e", "Edit", file_path="/a.py")),
        result("e", "ok"),
        reply("c", usage(0, 60, 6040, 5), 3),
        reply("d", usage(0, 5, 6100, 5), 4),
    ]
    claude_log(home, "s", lines)
    profile = turnmeter.json("profile")
    assert [row["tool"] for row in profile["unused_tools"]] == ["mcp__db__query"]
    assert profile["stale_reads"] == [{"target": "/a.py", "cost_usd": 2 * 1000 * 0.5e-6}]


def test_a_rewound_prompt_leaves_the_context(turnmeter, home):
    lines = [
        user("word " * 3000, parentUuid="p"),
        reply("a", usage(9000)),
        user("Never mind.", parentUuid="p"),
        reply("b", usage(5000)),
    ]
    claude_log(home, "s", lines)
    sql = "SELECT calls FROM blocks WHERE kind = 'user prompt' ORDER BY bytes DESC"
    assert turnmeter.json("ledger", "sql", sql)["rows"] == [{"calls": 1}, {"calls": 1}]


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ('KEY="a b" OTHER=$(cat key) cd /x && /usr/bin/git status', "git"),
        ("export TOKEN=secret; sudo make", "make"),
        ("# note\n(cd web; npm test)", "npm"),
        ('TOKEN="secret words', ""),
        ("TOKEN=secret", ""),
    ],
)
def test_a_target_is_the_program_and_never_a_value(command, program):
    assert program_of(command) == program
