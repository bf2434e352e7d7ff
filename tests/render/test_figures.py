"""The figures that a written page holds."""

import pytest
from page_helpers import named_log, sections_in
from transcripts import claude_log, growing

from turnmeter.reports import recent
from turnmeter.reports.page import file as page_file
from turnmeter.reports.page import sections as page


@pytest.fixture
def written(turnmeter, tmp_path):
    def write(*arguments):
        turnmeter("view", "-o", tmp_path / "page.html", *arguments)
        return sections_in(tmp_path / "page.html")

    return write


def frames(frame):
    yield frame
    for child in frame[-1]:
        yield from frames(child)


def test_a_small_session_by_hand(home, written):
    named_log(home, "/code/shop", "Read", "/code/shop/cart.py")
    sections = written()
    # 60,200 tokens written at $6.25, 20,000 read at $0.50 and 300 out at $25 a million.
    assert sections["profile"]["by_session"][2] == pytest.approx(0.37625 + 0.01 + 0.0075)
    stack = [frame[:2] for frame in frames(sections["profile"]["by_session"])]
    assert stack[:4] == [["all", "all"], ["project", "/code/shop"], ["session", "s1"], ["subagent", "main"]]
    assert stack[stack.index(["kind", "tool result"]) :][1:3] == [
        ["tool", "Read"],
        ["target", "/code/shop/cart.py"],
    ]
    (thread,) = sections["session/s1"]["threads"]
    assert [step[2] for step in thread["steps"]] == [20_000, 30_000, 30_200]
    assert sum(thread["stretches"][-1]["tokens"]) == 30_200
    assert [(mark["step"], mark["mark"]) for mark in thread["marks"]] == [(2, "gap"), (2, "miss")]


def test_the_sections_agree_with_the_commands_on_real_logs(turnmeter, written, current_clients):
    sections, profile = written(current_clients), turnmeter.json("profile", current_clients)
    assert sections["overview"]["total"] == turnmeter.json("report", current_clients)["total"]
    assert {frame[1]: frame[2] for frame in sections["profile"]["by_content"][-1]} == {
        row["kind"]: row["cost_usd"] or 0 for row in profile["rows"]
    }
    assert sections["cache"]["causes"] == turnmeter.json("cache", current_clients)["causes"]
    assert sections["screens"]["rows"] == turnmeter.json("screens", current_clients)["rows"]


def test_a_long_history_is_thinned_says_so_and_keeps_its_totals(home, turnmeter, written, monkeypatch):
    for number in range(5):
        claude_log(home, f"s{number}", growing(20 + number, name=f"n{number}-"))
    monkeypatch.setattr(page, "CALLS_NEVER_FOLDED", 10)
    monkeypatch.setattr(page, "FINEST_SHARE", 0.02)
    monkeypatch.setattr(recent, "LONG_HISTORY_CALLS", 50)
    for name in ("CALLS_DRAWN", "CALLS_REPLAYED"):
        monkeypatch.setattr(page_file, name, 50)
    sections = written()
    root = sections["profile"]["by_session"]
    assert root[2] == turnmeter.json("report")["total"]["cost_usd"]
    assert any(frame[0] == "folded" for frame in frames(root))
    for frame in frames(root):
        if frame[0] in ("all", "project", "session", "subagent"):
            assert sum(child[2] for child in frame[-1]) == pytest.approx(frame[2])
    assert "folded" in sections["profile"]["thinned"][0]
    assert "draws 2 of 5 sessions" in sections["sessions"]["thinned"][0]
    assert "session/s4" in sections
    for name in ("advice", "curves"):
        assert "sample of 2 recent sessions, of 5" in sections[name]["thinned"][0]
    assert written("--since", "2026-01")["advice"]["billed_usd"] == root[2]


def test_a_cheap_session_is_folded_whole_and_a_dear_one_keeps_its_content(home, written, monkeypatch):
    for name, steps in (("dear", 30), ("cheap", 1)):
        claude_log(home, name, growing(steps, name=name))
    whole = {x[1]: x for x in frames(written()["profile"]["by_session"]) if x[0] == "session"}
    monkeypatch.setattr(page, "CALLS_NEVER_FOLDED", 0)
    monkeypatch.setattr(page, "FINEST_SHARE", 0.3)
    folded = {x[1]: x for x in frames(written()["profile"]["by_session"]) if x[0] == "session"}
    assert folded["cheap"] == [*whole["cheap"][:-1], []]
    assert folded["dear"][:-1] == whole["dear"][:-1] and folded["dear"][-1]


def test_advice_that_is_applied_is_not_given_again_for_one_s_own_history(home, turnmeter, written):
    def changes(report):
        return [advice["change"] for advice in report["advice"]]

    for number in range(3):
        claude_log(home, f"s{number}", growing(150, name=f"n{number}-"))
    before = changes(written()["advice"])
    turnmeter("plugin", "install", "--yes")
    assert changes(written()["advice"]) == changes(turnmeter.json("advise")) != before
    assert changes(written(home / ".claude")["advice"]) == before


def test_a_page_never_replaces_its_input(home, turnmeter):
    log = named_log(home, "/code/shop", "Read", "a.py")
    before = log.read_bytes()
    turnmeter("view", log, "-o", log, exit_code=2)
    turnmeter("profile", log, "--speedscope", log, exit_code=2)
    assert log.read_bytes() == before
