"""Writing an agent's log in a test, and looking at what is read from it."""

import json

from turnmeter.ingest.formats import SOURCES
from turnmeter.ingest.log import Log


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = map(json.dumps, value) if path.suffix == ".jsonl" else [json.dumps(value, indent=2)]
    path.write_text("\n".join(lines) + "\n")
    return path


def read(path, problems=0):
    """The threads, from the reader that the file's content selects."""
    log = Log(str(path))
    threads = list(next(source for source in SOURCES if source.reader.recognises(log)).reader.read(log))
    assert log.skipped == problems, log.problems
    return threads


def counts(thread):
    return [(call.input, call.cache_write, call.cache_read, call.output) for call in thread.calls]


def context(thread, call):
    """What a call's prompt holds, in order: each block's kind, and its target if it has one."""
    return [
        f"{block.kind} {block.target}".strip()
        for block in thread.blocks
        if block.enters <= call and (block.leaves is None or call < block.leaves)
    ]
