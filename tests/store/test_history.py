"""Whatever happens to a log once it was read, the totals stay what they were.

TURNMETER_FUZZ=20 tries 20 times as many sequences.
"""

import gzip
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from transcripts import at, claude_log, codex_log, counts, growing, token_count
from wire_helpers import answer, user

from turnmeter.engine.tallies import tallies_of
from turnmeter.ingest.discovery import Search
from turnmeter.model.thread import Flag
from turnmeter.query.selection import Selection
from turnmeter.store.ledger.store import open_ledger
from turnmeter.store.ledger.sync import sync

SEQUENCES = 4 * int(os.environ.get("TURNMETER_FUZZ", 1))
STEPS = 6
LINES_USED = 160
CORPUS_LOGS = {
    "claude code": ("current_clients", ".claude/projects/*/1111*.jsonl"),
    "claude code, a subagent": ("current_clients", ".claude/projects/*/*/subagents/agent-*.jsonl"),
    "claude code, older": ("agent_logs", ".claude/projects/*/*.jsonl"),
    "codex": ("current_clients", ".codex/sessions/*/*/*/*.jsonl"),
    "codex, older": ("agent_logs", ".codex/sessions/*/*/*/*.jsonl"),
    "gemini": ("current_clients", ".gemini/tmp/*/chats/*.jsonl"),
    "gemini, older": ("agent_logs", ".gemini/tmp/*/chats/*.jsonl"),
    "pi": ("agent_logs", ".pi/agent/sessions/*/*.jsonl"),
    "copilot": ("agent_logs", ".copilot/session-state/*/events.jsonl"),
    "telemetry": ("current_clients", "otel/*.logs.jsonl"),
    "traffic": ("api_traffic", "cache.jsonl"),
    "traffic, responses only": ("api_traffic", "responses-only.jsonl"),
}


class History:
    """One log in a folder, and the things that people and programs do to it."""

    def __init__(self, folder, name, content, chance):
        self.path, self.whole, self.chance = folder / name, content.splitlines(keepends=True), chance
        self.lines, self.is_compressed = self.whole, False
        self.steps = [f"{name}: {len(self.whole)} lines"]
        self.save()

    def save(self):
        content = b"".join(self.lines)
        self.path.write_bytes(gzip.compress(content) if self.is_compressed else content)

    def place(self):
        return self.chance.randint(0, len(self.lines))

    def cut_start(self):
        self.lines = self.lines[self.chance.choice([1, self.place()]) :]

    def cut_start_within_a_line(self):
        self.cut_start()
        self.lines = [line[len(line) // 2 :] for line in self.lines[:1]] + self.lines[1:]

    def keep_first_line_and_end(self):
        self.lines = self.lines[:1] + self.lines[max(1, self.place()) :]

    def cut_end(self):
        self.lines = self.lines[: self.place()]

    def cut_end_within_a_line(self):
        self.cut_end()
        self.lines = self.lines[:-1] + [line[: len(line) // 2] for line in self.lines[-1:]]

    def restore(self):
        self.lines = self.whole

    def rename(self):
        self.path.unlink(missing_ok=True)
        self.path = self.path.with_name(f"renamed-{self.chance.randrange(99)}.jsonl")
        self.is_compressed = False

    def compress(self):
        self.path.unlink(missing_ok=True)
        self.path = self.path.with_name(f"{self.path.name}.gz")
        self.is_compressed = True

    def delete(self):
        self.lines = []

    def step(self):
        cuts = [self.cut_start, self.cut_start_within_a_line, self.keep_first_line_and_end, self.cut_end]
        others = [self.cut_end_within_a_line, self.restore, self.restore, self.rename, self.compress]
        action = self.chance.choice([*cuts, *others, self.delete])
        action()
        self.save() if self.lines else self.path.unlink(missing_ok=True)
        self.steps.append(f"{action.__name__}: {len(self.lines)} lines")

    def totals_in(self, ledger, source):
        sync(ledger, [found._replace(source=source) for found in Search().paths([str(self.path.parent)])])
        return totals(ledger)


def totals(ledger):
    """Calls and tokens by model, and the bytes of the blocks that billed calls carried."""
    sums = Counter()
    for thread in ledger.threads(Selection()):
        for tally in tallies_of(thread.calls):
            for name in ("calls", "input", "cache_write", "long_write", "cache_read", "output"):
                sums[tally.setup.model, name] += getattr(tally, name)
        billed = [place for place, call in enumerate(thread.calls) if not call.flags & Flag.COPY]
        sums["", "blocks"] += sum(block.size for block in thread.blocks if block.enters in billed)
    return +sums


def tokens_in(sums):
    return sum(count for (_, name), count in sums.items() if name not in ("calls", "blocks"))


def assert_history_holds(tmp_path, name, content):
    for seed in range(SEQUENCES):
        folder = tmp_path / f"{name}-{len(content)}-{seed}"
        folder.mkdir()
        history = History(folder, name, content, random.Random(f"{name}{seed}"))
        with open_ledger(scratch=True) as ledger:
            (first,) = sync(ledger, Search().paths([str(folder)]))
            expected = totals(ledger)
            # In an agent's own folder the place tells the format, and elsewhere the content must.
            source = first.source if seed % 2 else None
            for _ in range(STEPS):
                history.step()
                assert history.totals_in(ledger, source) == expected, history.steps
        assert_growth_from_a_part(history, source, expected)
    return expected


def assert_growth_from_a_part(history, source, expected):
    """A ledger that first meets only a part of the log reaches the same totals once it is whole."""
    history.steps.append("a new ledger")
    with open_ledger(scratch=True) as ledger:
        seen = 0
        for _ in range(STEPS // 2):
            history.step()
            before, seen = seen, tokens_in(history.totals_in(ledger, source))
            assert before <= seen <= tokens_in(expected), history.steps
        history.restore()
        history.save()
        assert history.totals_in(ledger, source) == expected, history.steps


@pytest.mark.parametrize(("corpus", "pattern"), CORPUS_LOGS.values(), ids=CORPUS_LOGS)
def test_real_logs(request, tmp_path, corpus, pattern):
    paths = sorted(request.getfixturevalue(corpus).glob(pattern))
    found = Counter()
    for path in paths[:: -(-len(paths) // 3)]:
        content = b"".join(path.read_bytes().splitlines(keepends=True)[:LINES_USED])
        found += assert_history_holds(tmp_path, path.name, content)
    assert found


def claude_code(home):
    return claude_log(home, "s", growing(12, growth=50)).read_bytes()


def codex(home):
    events = [token_count(n, counts(1000, 0, 10), counts(1000 * n, 0, 10 * n)) for n in range(1, 13)]
    return codex_log(home, "01a2d775-bda7-7560-a3ce-25d0ef94ac0d", events).read_bytes()


def copilot(home):
    """A session that was resumed once, with a record of each call's usage and running totals."""
    events = [("session.start", {"sessionId": "s"})]
    for number in range(1, 9):
        usage = {"model": "gpt-5.5", "apiCallId": f"r{number}", "inputTokens": 900, "outputTokens": 10}
        events.append(("session.usage_record", {"usage": usage}))
        events.append(
            ("assistant.message", {"apiCallId": f"r{number}", "content": "Yes", "model": "gpt-5.5"})
        )
        if number % 4 == 0:
            totals = {"inputTokens": 900 * number, "outputTokens": 10 * number}
            metrics = {"gpt-5.5": {"requests": {"count": number}, "usage": totals}}
            events += [("session.shutdown", {"modelMetrics": metrics}), ("session.resume", {})]
    lines = (
        {
            "type": kind,
            "data": data,
            "id": f"e{n}",
            "timestamp": at(n),
            "parentId": f"e{n - 1}" if n else None,
        }
        for n, (kind, data) in enumerate(events)
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def bedrock_logs(home):
    def entry(number):
        body = {"anthropic_version": "bedrock-2023-05-31", "messages": [user(f"Question {number % 3}")]}
        return {
            "schemaType": "ModelInvocationLog",
            "timestamp": at(number),
            "requestId": f"request-{number}",
            "operation": "InvokeModel",
            "modelId": "us.anthropic.claude-opus-5-v1:0",
            "input": {"inputBodyJson": body},
            "output": {"outputBodyJson": answer("Hi", tokens=900)},
        }

    return "".join(json.dumps(entry(number)) + "\n" for number in range(12)).encode()


def traces(home):
    def span(number):
        given = {"operation.name": "chat", "request.model": "gpt-5.4", "usage.input_tokens": 900}
        values = {name: {"stringValue" if isinstance(x, str) else "intValue": x} for name, x in given.items()}
        return {
            "traceId": "ab" * 16,
            "spanId": f"{number:016x}",
            "startTimeUnixNano": str((1_784_000_000 + number) * 10**9),
            "attributes": [{"key": f"gen_ai.{name}", "value": value} for name, value in values.items()],
        }

    batches = ({"resourceSpans": [{"scopeSpans": [{"spans": [span(number)]}]}]} for number in range(1, 13))
    return "".join(json.dumps(batch) + "\n" for batch in batches).encode()


def recordings(home):
    """Written by the release, in format 1."""
    return next((Path(__file__).parents[1] / "fixtures/secrets-v1/recordings").iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("content_of", "calls"),
    [(claude_code, 12), (codex, 12), (copilot, 8), (bedrock_logs, 12), (traces, 12), (recordings, 20)],
)
def test_made_up_logs(tmp_path, home, content_of, calls):
    found = assert_history_holds(tmp_path, "log.jsonl", content_of(home))
    assert sum(count for (_, name), count in found.items() if name == "calls") == calls
