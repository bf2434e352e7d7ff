"""Rewrites the recordings in turnmeter's own folder, to take secrets or forgotten calls out of them."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from msgspec import DecodeError, json
from msgspec.structs import replace

from turnmeter.engine.duplicates import CallSet
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.formats import SOURCES
from turnmeter.ingest.formats.recording_lines import (
    FORMAT,
    Answered,
    Fee,
    Header,
    Line,
    Packer,
    Sent,
    Tried,
    unpacked,
)
from turnmeter.ingest.log import Log
from turnmeter.ingest.reading import read_file
from turnmeter.model.thread import Block, Call
from turnmeter.settings import home, write_atomically
from turnmeter.store.scrubbing import censor_calls, scrub_blocks

_LINE: Final = json.Decoder(Line)
_encode_lines: Final = json.Encoder().encode_lines


class _Trace(NamedTuple):
    """What a call in a thread has in common with its line, which holds no keys."""

    attempt: str
    time: float | None
    model: str
    prompt: int
    output: int


def own_recordings() -> list[str]:
    return [str(path) for path in (home() / "recordings").rglob("*.jsonl*") if path.is_file()]


def is_own_recording(path: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(home() / "recordings"))


def may_hold_secrets(path: str) -> bool:
    """Whether a recording may be of format 1, which kept tools' arguments as they came."""
    try:
        return json.decode(Log(path).head.partition(b"\n")[0], type=Header).format == 1
    except (DecodeError, UnicodeError):
        return True


def scrub_recording(path: str) -> None:
    """Rewrites the file only if that removes something. Damaged lines go, since they cannot be checked."""
    log = Log(path)
    lines = list(log.records(_LINE))
    if not lines or any(isinstance(line, Header) and line.format > FORMAT for line in lines):
        return
    before = _encode_lines(lines)
    for line in lines:
        censor_calls(_calls_in(line))
        if isinstance(line, Answered):
            for blocks in (line.exchange.output, *(run.new for run in line.prompt)):
                scrub_blocks(blocks)
    if log.skipped or _encode_lines(lines) != before:
        _write(path, [_as_current(line) for line in lines])


def forget_in_recordings(gone: CallSet, attempts: Collection[str] = ()) -> None:
    """Removes these calls, and these attempts that made no call. A file with nothing left is deleted."""
    source = next(source for source in SOURCES if source.module == "recordings")
    for path in own_recordings():
        threads = read_file(Found(path, 0, "", source)).threads
        traces = {
            _trace(thread.attempt.id if thread.attempt else "", call)
            for thread in threads
            for call in filter(gone.matches, thread.calls)
        }
        emptied = {thread.attempt.id for thread in threads if thread.attempt}.intersection(attempts)
        if traces or emptied:
            _remove(path, traces, emptied | {trace.attempt for trace in traces})


def _remove(path: str, traces: set[_Trace], attempts: set[str]) -> None:
    lines = [line for part in _parts(Log(path).records(_LINE)) for line in _without(part, traces)]
    emptied = attempts - {line.attempt for line in lines if isinstance(line, Sent | Answered | Fee)}
    lines = [line for line in lines if not (isinstance(line, Tried) and line.attempt.id in emptied)]
    if all(isinstance(line, Header) for line in lines):
        os.unlink(os.path.realpath(path))
    else:
        _write(path, lines)


def _parts(lines: Iterable[Line]) -> list[list[Line]]:
    """Recordings may have been joined into one file, and each numbers its requests from 1."""
    parts: list[list[Line]] = [[]]
    for line in lines:
        if isinstance(line, Header):
            parts.append([])
        parts[-1].append(line)
    return parts


def _without(lines: list[Line], traces: set[_Trace]) -> Iterator[Line]:
    """Prompts are packed anew, since they copy from those that go."""
    requests = {line.number: line for line in lines if isinstance(line, Sent | Answered)}
    gone = {number for number, line in requests.items() if _is_among(line, traces)}
    going_on = {line.attempt for number, line in requests.items() if number not in gone}
    packer = Packer()
    prompts: dict[int, list[Block]] = {}
    for line in lines:
        is_gone = isinstance(line, Sent | Answered) and line.number in gone
        if isinstance(line, Answered):
            if is_gone and line.attempt in going_on:
                _drop_targets(line)
            prompts[line.number] = _prompt_of(line, prompts)
            line.prompt = [] if is_gone else packer.pack(line.number, prompts[line.number])
        if not (is_gone or (isinstance(line, Fee) and _is_among(line, traces))):
            yield line


def _drop_targets(line: Answered) -> None:
    """As in the ledger, the blocks that a forgotten call brought in lose their names in later prompts."""
    for run in line.prompt:
        run.new = [replace(block, target="", via="", other_files=()) for block in run.new]


def _prompt_of(line: Answered, prompts: dict[int, list[Block]]) -> list[Block]:
    try:
        return unpacked(line.prompt, prompts)
    except KeyError:  # it builds on a damaged line
        line.exchange.calls[-1].request = None
        return []


def _is_among(line: Sent | Answered | Fee, traces: set[_Trace]) -> bool:
    return any(_trace(line.attempt, call) in traces for call in _calls_in(line)[-1:])


def _trace(attempt: str, call: Call) -> _Trace:
    return _Trace(attempt, call.time, call.setup.model, call.prompt, call.output)


def _calls_in(line: Line) -> list[Call]:
    if isinstance(line, Answered):
        return line.exchange.calls
    return [line.call] if isinstance(line, Sent | Fee) else []


def _as_current(line: Line) -> Line:
    return replace(line, format=FORMAT) if isinstance(line, Header) else line


def _write(path: str, lines: list[Line]) -> None:
    content = _encode_lines(lines)
    if path.endswith(".gz"):
        import gzip

        content = gzip.compress(content)
    write_atomically(Path(os.path.realpath(path)), content)
