"""Real records of every format, with one value made hostile. TURNMETER_FUZZ=100 tries 100 times as many."""

import copy
import json
import os
import random
import re

import pytest
from click.testing import CliRunner
from transcripts import claude_log, codex_log, counts, growing, token_count

from turnmeter.cli import turnmeter
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.reading import read_file
from turnmeter.store.ledger.packing import pack, unpack

EFFORT = int(os.environ.get("TURNMETER_FUZZ", 1))
GONE, DEEP = object(), "a deeply nested value"
ANY = [GONE, DEEP, None, True, 0, 1.5, "", "x", [], [None], [{}], {}, {"a": 1}]
NUMBERS = [
    -1,
    0,
    10**12,
    10**15,
    2**63,
    10**30,
    1e308,
    -1e308,
    1e-9,
    float("nan"),
    float("inf"),
    "12",
    "9" * 30,
]
DATES = ["0001-01-01T00:00:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "1969-01-01T00:00:00Z"]
TEXTS = ["", "\ud800", "a\0b", "\x1b[31m\n", "mcp__", "x" * 5000, "%s{}"]
COMMANDS = [
    "report --by call",
    "report --by week --timezone Asia/Tokyo",
    "report --by limit-window",
    "profile --by target",
    "cache",
    "screens",
    "tasks",
    "whatif --compact-at 30k",
    "advise --since 1990-01-01",
]
SAMPLES = {
    "claude code": ("current_clients", ".claude/projects/*/*.jsonl"),
    "codex": ("current_clients", ".codex/sessions/*/*/*/*.jsonl"),
    "telemetry": ("current_clients", "otel/*"),
    "gemini": ("agent_logs", ".gemini/tmp/*/chats/*.json*"),
    "copilot": ("agent_logs", ".copilot/session-state/*/events.jsonl"),
    "pi": ("agent_logs", ".pi/agent/sessions/*/*.jsonl"),
    "mini-swe-agent": ("agent_logs", "trajectories/mini-swe-agent/*/*.traj.json"),
    "harbor": ("agent_logs", "trajectories/**/trajectory.json"),
    "traffic": ("api_traffic", "tools.jsonl"),
    "traces": ("api_traffic", "otel/**/*.json*"),
}


def places_in(value, path=(), found=None):
    """Paths to values, by the shape of the path, so that a rare field is as likely as a common one."""
    found = {} if found is None else found
    children = value.items() if isinstance(value, dict) else enumerate(value) if type(value) is list else ()
    for key, child in children:
        shape = tuple(step if isinstance(step, str) else 0 for step in (*path, key))
        found.setdefault(shape, []).append((value, key))
        if key not in ("tools", "input_schema", "toolUseResult"):
            places_in(child, (*path, key), found)
    return found


def hostile_values_for(value):
    if re.fullmatch(r"[\d.]+", str(value)):
        return NUMBERS
    if isinstance(value, str):
        return DATES if re.match(r"20\d\d-", value) else TEXTS
    return ANY


def mutants(records, chance):
    places = [spots for shape, spots in places_in(records).items() if len(shape) > 1]
    weights = [1 if hostile_values_for(owner[key]) in (ANY, TEXTS) else 5 for (owner, key), *_ in places]
    while True:
        owner, key = chance.choice(chance.choices(places, weights)[0])
        saved = copy.copy(owner)
        owner[key] = value = chance.choice(hostile_values_for(owner[key]) if chance.random() < 0.7 else ANY)
        if value is GONE:
            del owner[key]
        text = "".join(json.dumps(record) + "\n" for record in records)
        owner.clear()
        (owner.update if isinstance(owner, dict) else owner.extend)(saved)
        yield text.replace(f'"{DEEP}"', "[" * 2000 + "]" * 2000), f"{key} = {value!r:.40}"


def records_in(path, chance):
    text = path.read_text()
    if "\n{" not in text:
        return [json.loads(text)]
    lines = [line for line in text.split("\n") if line]
    lines = [line for line in lines if len(line) < 20_000] or lines[:1]
    start = chance.randrange(2, max(3, len(lines) - 15))
    return list(map(json.loads, lines[:2] + lines[start : start + 15]))


def fuzz(samples, tmp_path):
    chance = random.Random(1)
    for sample in chance.choices(samples, k=EFFORT):
        records, path = records_in(sample, chance), tmp_path / sample.name
        sound = read_file(Found(str(sample), 0, ""))
        assert sound.source
        for number, (text, change) in zip(range(40), mutants(records, chance), strict=False):
            path.write_text(text)
            reading = read_file(Found(str(path), 0, "", sound.source))
            assert not any("Error)" in problem.reason for problem in reading.problems), change
            assert reading.problems or not reading.failed, change
            for thread in reading.threads:
                packed = pack(thread)
                assert unpack(packed.head, packed.calls, packed.blocks).id == thread.id, change
            if reading.threads and number % 4 == 0:  # a command may refuse, but not crash
                arguments = [*chance.choice(COMMANDS).split(), str(path)]
                result = CliRunner().invoke(turnmeter, arguments, catch_exceptions=False)
                assert result.exit_code < 2 and "scratch ledger" not in result.stderr, change


def test_made_up_logs(tmp_path):
    first, limits = (
        counts(1000, 0, 10),
        {"primary": {"used_percent": 5, "window_minutes": 300, "resets_at": 2e9}},
    )
    events = [token_count(5, first, first, rate_limits=limits), token_count(9, first, counts(2000, 0, 20))]
    for sample in claude_log(tmp_path, "s", growing(4, growth=50)), codex_log(tmp_path, "t", events):
        fuzz([sample], tmp_path)


@pytest.mark.parametrize("name", SAMPLES)
def test_recorded_logs(name, request, tmp_path):
    corpus, pattern = SAMPLES[name]
    samples = sorted(path for path in request.getfixturevalue(corpus).glob(pattern) if path.is_file())
    fuzz([path for path in samples if read_file(Found(str(path), 0, "")).threads], tmp_path)


def damage(sample, tmp_path):
    """For the formats that are not JSON: a few bytes changed, or the end cut off."""
    chance, sound, path = random.Random(1), sample.read_bytes(), tmp_path / f"damaged{sample.suffix}"
    for _ in range(15 * EFFORT):
        content = bytearray(sound[: chance.randrange(1, len(sound))] if chance.random() < 0.2 else sound)
        for _ in range(chance.choice((1, 3, 30))):
            content[chance.randrange(len(content))] = chance.choice(b'\0\n\xff",;.-9e')
        path.write_bytes(content)
        arguments = [*chance.choice(COMMANDS).split(), str(path)]
        result = CliRunner().invoke(turnmeter, arguments, catch_exceptions=False)
        assert result.exit_code == 0 or path.name in result.stderr, arguments


@pytest.mark.parametrize("name", ["calls.csv", "calls.xlsx"])
def test_damaged_sheets(name, tmp_path):
    log = claude_log(tmp_path, "s", growing(4))
    CliRunner().invoke(turnmeter, ["ledger", "export", str(log), "-o", str(tmp_path / name)])
    damage(tmp_path / name, tmp_path)


def test_damaged_databases_and_archives(current_clients, agent_logs, tmp_path):
    damage(next(current_clients.rglob("opencode.db")), tmp_path)
    damage(next(agent_logs.rglob("*websearch*.eval")), tmp_path)
