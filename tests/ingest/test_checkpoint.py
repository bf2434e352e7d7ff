import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from transcripts import (
    claude_log,
    codex_log,
    counts,
    event,
    growing,
    reply,
    result,
    token_count,
    tool_use,
    usage,
    user,
)

from turnmeter.ingest import checkpoint, log, reading
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.formats import SOURCES
from turnmeter.ingest.formats.claude_code.transcript import Transcript

SOURCE = {source.module: source for source in SOURCES}


@pytest.fixture(autouse=True)
def small_logs_have_checkpoints(monkeypatch):
    monkeypatch.setattr(reading, "_BYTES_WORTH_A_CHECKPOINT", 0)


def read(path, source="claude_code", with_checkpoints=True):
    return reading.read_file(Found(str(path), 1, "", SOURCE[source]), with_checkpoints)


def saved(home):
    return list((home / "turnmeter").glob("checkpoints/*"))


def claude(home):
    unfinished = reply("a", usage(3, 9000, 0, 1), 1, tool_use("t", "Agent"), message={"stop_reason": None})
    lines = [
        user("SECRET", parentUuid="p"),
        unfinished,
        reply("a", usage(3, 9000, 0, 200), 2, {"type": "text", "text": "SECRET"}),
        {"type": "progress", "data": {"agentId": "x", "message": reply("sub", usage(0, 4000, 0, 2), 3)}},
        result("t", "SECRET", 4, toolUseResult={"agentId": "x"}),
        {"type": "user", "message": 7},
        user("SECRET, put better", parentUuid="p"),
        *growing(3, growth=50),
        {"type": "system", "subtype": "compact_boundary"},
        *growing(2, growth=50, name="later"),
        unfinished,
    ]
    return claude_log(home, "s", lines)


def codex(home):
    first, second = counts(1000, 0, 10), counts(1500, 1000, 20)
    lines = [
        event("response_item", 1, type="message", role="user", content="SECRET"),
        event("response_item", 2, type="function_call", name="shell", call_id="c", arguments="SECRET"),
        event("token_usage_record", 3, response_id="r1", usage=first),
        event("response_item", 4, type="function_call_output", call_id="c", output="SECRET"),
        token_count(5, first, first),
        event("compacted", 6, message="SECRET"),
        token_count(9, second, counts(2500, 1000, 30)),
    ]
    return codex_log(home, "t", lines, base_instructions={"text": "SECRET"})


@pytest.mark.parametrize(("source", "write_log"), [("claude_code", claude), ("codex", codex)])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    changes=st.lists(
        st.tuples(st.sampled_from(["cut", "cut", "cut", "edit", "behead", "damage"]), st.floats(0, 1))
    )
)
def test_a_resumed_log_equals_one_read_whole(home, monkeypatch, source, write_log, changes):
    monkeypatch.setattr(log, "CHUNK_BYTES", 700)
    path = write_log(home)
    whole = content = path.read_bytes()
    for change, share in [*changes, ("cut", 1)]:
        at = int(share * len(whole))
        if change == "damage":
            for file in saved(home):
                state = bytearray(file.read_bytes())
                state[int(share * (len(state) - 1))] ^= 1
                file.write_bytes(state)
        elif change == "edit":
            content = whole[:at] + whole[at:].replace(b"000", b"999", 1)
        else:
            content = whole[:at] if change == "cut" else whole[at:]
        path.write_bytes(content)
        assert read(path, source) == read(path, source, with_checkpoints=False)
    assert saved(home) and not any(b"SECRET" in file.read_bytes() for file in saved(home))


@pytest.fixture
def lines_read(monkeypatch):
    lines, feed = [], Transcript.feed
    monkeypatch.setattr(Transcript, "feed", lambda self, new: lines.extend(new) or feed(self, new))
    return lines


@pytest.mark.parametrize(
    ("code", "expected"), [(checkpoint.code_stamp(), 1), ("other", 8)], ids=["same", "other"]
)
def test_only_new_lines_are_read_unless_the_code_has_changed(home, lines_read, monkeypatch, code, expected):
    path = claude_log(home, "s", growing(3))
    read(path)
    with path.open("a") as file:
        print(json.dumps(reply("new", usage(10))), file=file)
    lines_read.clear()
    monkeypatch.setattr(checkpoint, "code_stamp", lambda: code)
    assert (len(read(path).threads[0].calls), len(lines_read)) == (4, expected)


def test_an_idle_log_gets_no_checkpoint(home):
    os.utime(path := claude_log(home, "s", growing(3)), (1, 1))
    assert read(path).threads and not saved(home)


def test_real_logs_resume_at_each_third(agent_logs, current_clients, tmp_path):
    for source, folder in {"claude_code": ".claude", "codex": ".codex"}.items():
        logs = [
            *sorted(agent_logs.rglob(f"{folder}/**/*.jsonl"))[::4],
            *current_clients.rglob(f"{folder}/**/*.jsonl"),
        ]
        assert logs
        for original in logs:
            content, path = original.read_bytes(), tmp_path / original.name
            for third in (1, 2, 3):
                path.write_bytes(content[: len(content) * third // 3])
                resumed = read(path, source)
            assert resumed == read(path, source, with_checkpoints=False)
