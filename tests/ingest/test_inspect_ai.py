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


CLAUDE = "anthropic/claude-sonnet-4-5"
WRITES = {"input_tokens": 0, "input_tokens_cache_write": 1000, "output_tokens": 10, "total_tokens": 1010}


def calls_with(folder, *events, **evaluation):
    header = {"version": 2, "eval": HEADER["eval"] | evaluation}
    [thread] = read(write(folder / "log.json", header | {"samples": [sample(*events)]}))
    return thread.calls


def write_at(minute, **fields):
    return call(
        f"c{minute}", usage=WRITES, model=CLAUDE, timestamp=f"2026-05-01T10:{minute:02}:00Z", **fields
    )


def test_the_tier_comes_from_the_models_arguments_unless_the_response_names_another(tmp_path):
    served_as_usual = call("b", call={"request": {}, "response": {"service_tier": "default"}})
    events = call("a"), served_as_usual, call("c")
    calls = calls_with(tmp_path, *events, model="openai/gpt-5", model_args={"service_tier": "flex"})
    assert [one.setup.tier for one in calls] == ["flex", "", "flex"]


def test_the_first_requests_speak_for_a_model_whose_arguments_are_not_logged(tmp_path):
    calls = calls_with(tmp_path, call("a", call={"request": {"service_tier": "priority"}}), call("b"))
    assert [one.setup.tier for one in calls] == ["priority", "priority"]


@pytest.mark.parametrize(
    ("version", "arguments", "long_writes"),
    [
        ("0.3.299", {"cache_ttl": "1h"}, [1000, 1000, 1000, 1000]),
        ("0.3.299", {"cache_ttl": "5m"}, [0, 0, 0, 0]),
        ("0.3.299", {}, [0, 0, 1000, 1000]),
        ("0.3.263", {}, [0, 0, 0, 0]),
    ],
    ids=["1h", "5m", "auto", "before auto"],
)
def test_the_lifetime_of_writes(tmp_path, version, arguments, long_writes):
    events = map(write_at, (0, 4, 10, 11))
    calls = calls_with(
        tmp_path, *events, model=CLAUDE, model_args=arguments, packages={"inspect_ai": version}
    )
    assert [one.long_write for one in calls] == long_writes


def test_the_response_gives_the_lifetime_and_the_fees(tmp_path):
    usage = {
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
        "output_tokens": 10,
        "server_tool_use": {"web_search_requests": 2},
    }
    first, second = calls_with(tmp_path, write_at(0, call={"response": {"usage": usage}}), write_at(1))
    assert (first.long_write, second.long_write, first.meters) == (1000, 1000, {"web search": 2})


def test_an_attempt_that_was_declined_partway_is_billed(tmp_path):
    passes = [
        {"type": "message", "model": "claude-opus-4-5", "input_tokens": 100, "output_tokens": 7},
        {"type": "fallback_message", "model": "claude-sonnet-4-5", "input_tokens": 100, "output_tokens": 10},
    ]
    event = call("a", model=CLAUDE)
    event["output"]["fallback"] = {"metadata": {"iterations": passes}}
    calls = calls_with(tmp_path, event)
    assert [(one.setup.model, one.output) for one in calls] == [
        ("claude-opus-4-5", 7),
        ("claude-sonnet-4-5", 10),
    ]
