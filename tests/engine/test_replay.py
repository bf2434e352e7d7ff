import pytest
from transcripts import at, claude_log, codex_log, counts, growing, reply, token_count, usage, user, write
from wire_helpers import MARK, answer, assistant, line, text
from wire_helpers import user as wire_user

from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import Policy


def test_a_longer_lifetime_saves_across_gaps_and_loses_without(turnmeter, home):
    claude_log(home, "slow", growing(3, gap=600, name="a"))
    claude_log(home, "quick", growing(3, name="b"))
    slow, quick = (turnmeter.json("whatif", "--ttl", "1h", "--session", name) for name in ("slow", "quick"))
    hourly = (24_000 * 10 + 42_000 * 0.5 + 300 * 25) / 1e6
    assert slow["billed_usd"] == slow["baseline_usd"] == (66_000 * 6.25 + 300 * 25) / 1e6
    assert slow["replayed_usd"] == quick["replayed_usd"] == hourly > quick["baseline_usd"]


def test_keep_alive_calls_bridge_a_gap(turnmeter, home):
    claude_log(home, "s", growing(2, gap=500))
    replayed = turnmeter.json("whatif", "--keep-alive", "9m")["replayed"]
    assert (replayed["keep_alive_calls"], replayed["cache_write"]) == (2, 22_000)
    assert replayed["cache_read"] == 20_000 + 20_000 + 22_000


def test_a_miss_that_the_policy_does_not_explain_is_kept(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(0, 50_000)), reply("b", usage(0, 41_000, 10_000), 20)])
    assert turnmeter.json("whatif", "--ttl", "1h")["replayed"]["cache_read"] == 10_000
    assert turnmeter.json("whatif")["blind_usd"] == (51_000 * 6.25 + 50_000 * 0.5) / 1e6


def test_a_compaction_is_charged_for_its_summary_its_rewrite_and_its_rereading(turnmeter, home):
    claude_log(home, "s", growing(12, growth=10_000))
    result = turnmeter.json("whatif", "--compact-at", "125k")
    assert (result["compactions"], result["sessions_compacted_share"], result["seconds_waited"]) == (
        1,
        1,
        165,
    )
    assert result["replayed"]["calls"] > result["baseline"]["calls"] + 1
    assert result["replayed"]["output"] > result["baseline"]["output"] + 4000
    assert result["saving_usd"] < 0  # it came on the last step, and nothing repaid it
    assert result["range_usd"][0] < result["replayed_usd"] < result["range_usd"][1]


@pytest.mark.parametrize(
    ("policy", "sent"),
    [
        ("--cap-results 400", 20_000 + 20_500 + 21_000 + 21_500),
        ("--clear-at 23k --clear-keep 1", 20_000 + 22_000 + 22_112 + 22_224),
        ("--clear-at 23k --clear-keep 1 --clear-at-least 3k", 20_000 + 22_000 + 24_000 + 22_224),
        ("--delegate-reading 5k", 20_000 + (20_400 + 22_400 + 24_400 + 26_400) + 21_900),
        ("--switch-to claude-opus-4-6", round(92_000 * 1.13 / 1.47)),
    ],
)
def test_what_each_policy_sends(turnmeter, home, policy, sent):
    claude_log(home, "s", growing(4))
    replayed = turnmeter.json("whatif", "--cache", "none", *policy.split())["replayed"]
    assert replayed["input"] == pytest.approx(sent, abs=3)


def test_starting_afresh_after_a_gap(turnmeter, home):
    lines = [user("One."), reply("a", usage(0, 20_000)), reply("b", usage(0, 200_000, 20_000), 9)]
    claude_log(home, "s", [*lines, user("Two.", 9000), reply("c", usage(0, 220_100), 9001)])
    replayed = turnmeter.json("whatif", "--restart-after", "1h")["replayed"]
    assert (replayed["restarts"], replayed["tokens_lost"]) == (1, 200_100)


def test_only_servers_that_are_not_called_are_removed(turnmeter):
    unused, used = (
        turnmeter.json("whatif", "--demo", "--remove-tools", name) for name in ("database", "Read")
    )
    assert unused["saving_usd"] > 1 > 0.001 > used["saving_usd"]


@pytest.mark.parametrize(
    ("policy", "reason", "code"),
    [
        ("--cache none --ttl 1h", "no cache", 2),
        ("--prune-every 8", "needs --keep-images", 2),
        ("--clear-at 200k --compact-at 100k", "nothing would ever be cleared", 2),
        ("--compact-at 150", "at least 5k", 2),
        ("--compact-at 1.500", "not a number of tokens", 2),
        ("--ttl 10m", "5m and 1h", 1),
        ("--compact-at 2m", "beyond the context window", 1),
        ("--switch-to claude-haiku-4-5 --programmatic", "cannot call tools from code", 1),
        ("--switch-to house-model", "unpriced", 1),
    ],
)
def test_an_impossible_policy_is_refused_with_the_reason(turnmeter, home, policy, reason, code):
    claude_log(home, "s", growing(2))
    assert reason in turnmeter("whatif", *policy.split(), exit_code=code).stderr


def test_a_policy_is_saved_and_read_back(turnmeter, home):
    path = home / "policy.toml"
    turnmeter(
        "whatif", "--demo", "--ttl", "1h", "--frame", "1280x800", "--defer-tools", "a,b", "--save", path
    )
    assert Policy.load(path) == Policy(ttl=3600, frame=(1280, 800), defer_tools=("a", "b"))
    path.write_text("compact_when = 5")
    with pytest.raises(TurnmeterError, match="compact_when"):
        Policy.load(path)


def test_with_little_history_there_is_only_a_rule_of_thumb(turnmeter, home):
    codex_log(home, "t", [token_count(5, counts(1000), counts(1000))])
    result = turnmeter.json("advise")
    assert (result["advice"], result["saving_usd"]) == ([], 0)
    assert "a third of the window, 350k" in result["rules_of_thumb"][0]


def test_a_longer_lifetime_does_not_rescue_a_switch_of_model(turnmeter, home):
    claude_log(
        home, "s", [reply("a", usage(0, 50_000)), reply("b", usage(0, 51_000), 900, model="claude-opus-4-8")]
    )
    assert turnmeter.json("whatif", "--ttl", "1h")["replayed"]["cache_read"] == 0
    assert (
        turnmeter.json("whatif", "--ttl", "1h", "--switch-to", "claude-opus-5")["replayed"]["cache_read"]
        == 50_000
    )


def test_a_shorter_lifetime_loses_what_other_sessions_kept_warm(turnmeter, home):
    for number in range(4):
        written = 500 if number else 20_000
        counts = usage(0, written, 20_000 - written, long=written)
        claude_log(home, f"s{number}", [reply(f"a{number}", counts, 600 * number)])
    assert turnmeter.json("whatif", "--ttl", "5m")["replayed"]["cache_write"] == 80_000
    assert turnmeter.json("advise")["advice"] == []


def questions(path, gap, counts, clock=False, marked=False, separate=True):
    """Eight calls with one system prompt: each a conversation of its own, or all one."""
    lines, messages = [], []
    for number in range(8):
        system = text(
            "Follow the rules. " * 2000 + f"It is 10:0{number}:00." * clock, **MARK if marked else {}
        )
        messages = [*([] if separate else messages), wire_user(f"Question {number}?")]
        response = answer(f"Answer {number}.", id=f"msg_{number}", usage=counts(number))
        lines.append(line(messages, response, system=[system]) | {"time": at(gap * number)})
        messages.append(assistant(f"Answer {number}."))
    return write(path / "traffic.jsonl", lines)


@pytest.mark.parametrize(("gap", "reads"), [(0, 0), (100, 7), (600, 0)])
def test_calls_share_a_prefix_unless_they_start_together_or_too_late(turnmeter, home, gap, reads):
    path = questions(home, gap, lambda _: usage(10_000))
    assert round(turnmeter.json("whatif", path, "--cache", "all")["replayed"]["cache_read"] / 10_000) == reads


def test_changes_that_only_pay_together_are_advised_as_one(turnmeter, home):
    (advice,) = turnmeter.json("advise", questions(home, 600, lambda _: usage(10_000)))["advice"]
    assert advice["policy"] == {"cache": "all", "ttl": "1h"}


@pytest.mark.parametrize("separate", [True, False])
def test_no_lifetime_rescues_a_clock_in_the_prefix(turnmeter, home, separate):
    path = questions(
        home, 600, lambda n: usage(9 + 20 * n, 10_000), clock=True, marked=True, separate=separate
    )
    assert turnmeter.json("whatif", path, "--ttl", "1h")["replayed"]["cache_read"] == 0
    assert (
        turnmeter.json("whatif", path, "--ttl", "1h", "--stable-prefix")["replayed"]["cache_read"] == 70_000
    )
    assert (
        turnmeter.json("whatif", path)["baseline_usd"] == turnmeter.json("report", path)["total"]["cost_usd"]
    )


@pytest.mark.parametrize("command", ["whatif", "advise"])
def test_there_is_no_saving_to_show_on_unpriced_calls(turnmeter, home, command):
    claude_log(home, "s", [reply("a", usage(9000), model="house-model")])
    assert "unpriced" in turnmeter(command, exit_code=1).stderr


def test_the_public_logs_replay_within_one_percent(turnmeter, agent_logs):
    turnmeter("ledger", "import", agent_logs)
    agents = [row["agent"] for row in turnmeter.json("report", "--by", "agent")["rows"] if row["cost_usd"]]
    assert len(agents) >= 6
    for agent in agents:
        result = turnmeter.json("whatif", "--agent", agent)
        assert result["baseline_usd"] == pytest.approx(result["billed_usd"], rel=0.01)
