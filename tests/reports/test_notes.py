"""A note is shown where it changes a figure noticeably, and is folded away where it does not."""

from transcripts import claude_log, reply, usage, user


def sheet(folder, *rows):
    path = folder / "calls.csv"
    path.write_text("\n".join(["model,time,input,output,cost", *rows]))
    return path


def test_a_caveat_about_little_is_folded_into_one_line(turnmeter, tmp_path):
    dated = [f"claude-opus-5,2026-07-14 10:00,{1000 + n},0," for n in range(200)]
    undated = "claude-opus-5,,1000,0,"
    printed = turnmeter("report", sheet(tmp_path, undated, *dated)).stdout
    assert "no time" not in printed and "Dollars are list prices. --notes shows" in printed
    assert "no time" in turnmeter("report", tmp_path / "calls.csv", "--notes").stdout
    assert any("no time" in note for note in turnmeter.json("report", tmp_path / "calls.csv")["notes"])
    assert "no time" in turnmeter("report", sheet(tmp_path, undated, *dated[:20])).stdout


def test_unpriced_tokens_are_always_named(turnmeter, home):
    claude_log(home, "s1", [user("Hi."), reply("a", usage(900_000)), reply("b", usage(1), model="acme-1")])
    assert "unpriced (acme-1). `turnmeter prices --update`" in " ".join(turnmeter("report").stdout.split())


def test_a_stated_cost_that_is_over_two_percent_off_is_named(turnmeter, tmp_path):
    def notes(*stated):
        models = "claude-opus-5", "claude-opus-4-8"
        rows = [f"{model},2026-07-14 10:00,100000,0,{usd}" for model, usd in zip(models, stated, strict=True)]
        return [
            note for note in turnmeter.json("report", sheet(tmp_path, *rows))["notes"] if "states" in note
        ]

    assert notes(0.505, 0.495) == []  # ours is $0.50 for each
    assert notes(0.4, 0.6) == [
        "The source states $0.6000 for calls to claude-opus-4-8. Our rates give $0.5000, 16.7% less.",
        "The source states $0.4000 for calls to claude-opus-5. Our rates give $0.5000, 25.0% more.",
    ]


def test_a_total_that_lacks_subagents_is_a_lower_bound(turnmeter, agent_logs):
    arguments = "report", agent_logs / ".claude", "--session", "ff472454"
    total = turnmeter.json(*arguments)["total"]
    assert (total["subagents_without_log"], total["cost_is_lower_bound"]) == (25, True)
    assert "25 spawned subagents left no log" in turnmeter(*arguments).stdout
