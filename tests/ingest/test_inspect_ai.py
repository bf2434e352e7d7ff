import json
import struct
import zipfile

import pytest
import zstandard
from agent_helpers import context, counts, read, write

from turnmeter.errors import TurnmeterError

HEADER = {"version": 2, "eval": {"task": "quiz", "task_id": "t", "created": "2026-05-01T10:00:00Z"}}
ASK, REPLY = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because"}


def call(name, sent=(ASK,), usage=None, **fields):
    usage = usage or {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    event = {"event": "model", "uuid": name, "model": "openai/gpt-5", "input": sent}
    return event | {"output": {"choices": [{"message": REPLY}], "usage": usage}} | fields


def sample(*events, **fields):
    return {"id": 7, "epoch": 1, "uuid": "u1", "events": events} | fields


def document(folder, *samples):
    return write(folder / "log.json", HEADER | {"samples": samples})


@pytest.mark.parametrize(
    ("total", "expected"),
    [(1650, (1000, 0, 600, 50)), (1050, (400, 0, 600, 50)), (1070, (400, 0, 600, 70))],
    ids=["disjoint", "older OpenAI", "older Gemini"],
)
def test_the_total_shows_what_the_counts_include(tmp_path, total, expected):
    usage = {
        "input_tokens": 1000,
        "input_tokens_cache_read": 600,
        "output_tokens": 50,
        "reasoning_tokens": 20,
    }
    [thread] = read(document(tmp_path, sample(call("a", usage=usage | {"total_tokens": total}))))
    assert counts(thread) == [expected]


@pytest.mark.parametrize(
    ("value", "success"),
    [("C", True), ("P", False), (1.0, True), (False, False), (7, None), (float("nan"), None)],
)
def test_the_first_score_is_the_outcome(tmp_path, value, success):
    scores = {"match": {"value": value}, "other": {"value": "C"}}
    attempt = read(document(tmp_path, sample(call("a"), scores=scores)))[0].attempt
    assert (attempt.task, attempt.criterion, attempt.success) == ("quiz/7", "match", success)


def test_grading_is_a_subagent_and_a_cached_answer_is_free(tmp_path):
    scorer = {"event": "span_begin", "id": "s", "type": "scorer", "name": "judge"}
    solver, grader = read(
        document(tmp_path, sample(call("a"), call("b", cache="read"), scorer, call("c", span_id="s")))
    )
    assert (len(solver.calls), solver.attempt.id) == (1, "u1")
    assert (len(grader.calls), grader.subagent, grader.attempt.id) == (1, "scorer", "u1")


def test_pooled_messages_attachments_and_a_trimmed_history(tmp_path):
    pool = {"messages": [{"role": "system", "content": "attachment://x"}, ASK, REPLY]}
    refs = [[[0, 2]], [[0, 3], [1, 2]], [[0, 1], [2, 3]]]
    events = [call(f"e{number}", [], input_refs=ranges) for number, ranges in enumerate(refs)]
    [thread] = read(document(tmp_path, sample(*events, events_data=pool, attachments={"x": "Rule. " * 100})))
    assert context(thread, 1) == ["system prompt", "user prompt", "assistant text", "user prompt"]
    assert context(thread, 2) == ["system prompt", "assistant text"]
    assert thread.blocks[0].size == 602


def test_a_zstandard_archive_of_a_retry_repeats_no_call(tmp_path, turnmeter):
    document(tmp_path, sample(call("a")))
    members = {"_journal/start.json": HEADER, "samples/7_epoch_1.json": sample(call("a"))}
    members["samples/7_epoch_2.json"] = sample(call("b"), uuid="u2", epoch=2)
    path = tmp_path / "retry.eval"
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in members.items():
            archive.writestr(name, zstandard.compress(json.dumps(value).encode()))
    # zipfile cannot write the method, so set it, and the true size, in the directory's entries.
    body, *entries = map(bytearray, path.read_bytes().split(b"PK\1\2"))
    for entry, value in zip(entries, members.values(), strict=True):
        struct.pack_into("<H", entry, 6, 93)
        struct.pack_into("<I", entry, 20, len(json.dumps(value)))
    path.write_bytes(b"PK\1\2".join([body, *entries]))
    assert turnmeter.tokens(tmp_path) == (200, 0, 0, 20)
    path.write_bytes(body)
    with pytest.raises(TurnmeterError, match="cut short"):
        read(path)
