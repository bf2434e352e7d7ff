"""Some threads of some pushed files, as a small value that any process or machine can read for itself."""

from collections.abc import Iterator
from typing import Final, NamedTuple

from turnmeter.model.thread import Thread
from turnmeter.store.ledger.packing import decode_head
from turnmeter.store.scrubbing import scrub
from turnmeter.store.team.columns import from_arrow
from turnmeter.store.team.layout import may_hold_secrets, opened

_THREADS_AT_A_TIME: Final = 64


class Part(NamedTuple):
    address: str
    rows: list[int]  # ascending
    calls: int
    is_whole: bool  # all their calls are selected
    has_undated_calls: bool
    deduplicated: dict[int, bytes]  # for rows that share calls, the thread as it is billed, less blocks


def threads_of(part: Part, blocks: bool) -> Iterator[Thread]:
    """In the order of `rows`."""
    names = [name for name in Thread.__struct_fields__ if blocks or name != "blocks"]
    wanted, start = set(part.rows), 0
    with opened(part.address) as (file, _):
        is_old = may_hold_secrets(file)
        for batch in file.iter_batches(_THREADS_AT_A_TIME, columns=names, use_threads=False):
            rows = [row for row in range(start, start + len(batch)) if row in wanted]
            chosen = batch.take([row - start for row in rows]) if 0 < len(rows) < len(batch) else batch
            start += len(batch)
            for row, thread in zip(
                rows, from_arrow(chosen[: len(rows)].to_struct_array(), Thread), strict=True
            ):
                if row in part.deduplicated:
                    thread, stored = decode_head(part.deduplicated[row]), thread
                    thread.blocks = stored.blocks
                if is_old:
                    scrub(thread)
                yield thread


class PushedThreads:
    """The threads of several parts."""

    def __init__(self, parts: list[Part], blocks: bool) -> None:
        self.parts = parts
        self.blocks = blocks

    def __iter__(self) -> Iterator[Thread]:
        return (thread for part in self.parts for thread in threads_of(part, self.blocks))
