"""In traffic, telemetry and Bedrock's logs, a call is the same call whichever lines are left around it."""

import json

import pytest
from wire_helpers import answer, assistant, line, user

STEPS = 6


def traffic(step):
    history = [
        message for turn in range(step) for message in (user(f"Ask {turn}"), assistant(f"Reply {turn}"))
    ]
    return line([*history, user(f"Ask {step}")], answer(f"Reply {step}", id="REDACTED", tokens=100))


def bedrock(step):
    return {
        "timestamp": f"2026-07-14T10:00:0{step}Z",
        "requestId": f"request-{step}",
        "modelId": "us.anthropic.claude-opus-5",
        "input": {"inputTokenCount": 100},
        "output": {"outputTokenCount": 7},
        "schemaType": "ModelInvocationLog",
    }


def attributes(**given):
    return [{"key": name.replace("__", "."), "value": {"stringValue": str(x)}} for name, x in given.items()]


def span(step):
    given = attributes(
        gen_ai__request__model="gpt-5.4", gen_ai__usage__input_tokens=100, gen_ai__usage__output_tokens=7
    )
    item = {"traceId": "ab", "spanId": f"{step}", "attributes": given}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [item]}]}]}


def event(step, **given):
    record = {"timeUnixNano": str((1_784_000_000 + step) * 10**9), "attributes": attributes(**given)}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def claude_event(step):
    return event(
        step, event__name="claude_code.api_request", session__id="s", input_tokens=100, output_tokens=7
    )


def codex_event(step):
    return event(step, event__name="codex.sse_event", input_token_count=100, output_token_count=7)


@pytest.mark.parametrize("record", [traffic, bedrock, span, claude_event, codex_event])
def test_overlapping_parts_under_any_names_add_up_to_the_whole(turnmeter, tmp_path, record):
    lines = [json.dumps(record(step)) + "\n" for step in range(STEPS)]
    parts = {
        "first.jsonl": lines[:4],
        "cut-in-a-line.jsonl": [lines[1][-20:], *lines[2:]],
        "middle.jsonl": lines[1:3],
    }
    for name, part in parts.items():
        (tmp_path / name).write_text("".join(part))
        turnmeter("ledger", "import", tmp_path / name)
    assert turnmeter.tokens() == (STEPS * 100, 0, 0, STEPS * 7)
    (tmp_path / "first.jsonl").write_text("".join(lines[3:]))
    turnmeter("ledger", "import", tmp_path / "first.jsonl")
    assert turnmeter.tokens() == (STEPS * 100, 0, 0, STEPS * 7)
