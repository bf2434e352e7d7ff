"""Makes a place show what a ledger shows, by adding one file: new threads, and the rows that they replace."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Final

import pyarrow as pa
from msgspec import Struct

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Depth, Thread
from turnmeter.query.selection import Selection
from turnmeter.store.ledger.packing import encode
from turnmeter.store.ledger.pool import batched
from turnmeter.store.ledger.pushes import load_pushed, save_pushed
from turnmeter.store.ledger.store import Ledger
from turnmeter.store.redaction import Redaction
from turnmeter.store.team import SUFFIX, objects
from turnmeter.store.team.index import read_index, standing_rows
from turnmeter.store.team.key import TeamKey, key_of_team, key_path, load_key
from turnmeter.store.team.layout import Summary, batch_of, file_of, keys_folder, pusher_folder, summary_of

_CALLS_A_ROW_GROUP: Final = 20_000


def key_for(place: str) -> TeamKey | None:
    """The key to push with. None if neither the user nor the place has one yet."""
    if not objects.is_remote(place) and key_path().resolve().is_relative_to(Path(place).resolve()):
        raise TurnmeterError(
            f"{place} holds turnmeter's own folder, where the team key is kept; choose another"
        )
    key = load_key()
    used = sorted(
        x.removeprefix("key=") for x in objects.folders_in(keys_folder(place)) if x.startswith("key=")
    )
    return key_of_team(used[0], f"pushing to {place}") if used and not (key and key.id in used) else key


class Pushed(Struct):
    """What a push sent, or would send."""

    threads: int = 0
    calls: int = 0
    blocks: int = 0
    withdrawn: int = 0
    bytes: int = 0


class Push:
    """Run `batches` for what would be sent, or `send`. Either leaves its figures in `counts`."""

    def __init__(
        self, ledger: Ledger, place: str, key: TeamKey, user: str, shared: Collection[str] = ()
    ) -> None:
        self._ledger, self._key, self._user, self._shared = ledger, key, user, sorted(shared)
        self._folder = pusher_folder(place, key.id, user)
        self._before = load_pushed(ledger, self._folder)
        self._after: dict[int, int] = {}
        self.counts = Pushed()

    def batches(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        files = objects.files_under(self._folder, SUFFIX)
        with read_index(files, self._folder) as index:
            there = index.select(["row_id", "digest"]).filter(standing_rows(index)).to_pydict()
        rows = chain(
            self._new(selection, set(there["digest"])), self._withdrawn(zip(*there.values(), strict=True))
        )
        return map(batch_of, batched(rows, lambda row: len(row[1].calls) + 1, _CALLS_A_ROW_GROUP))

    def send(self, selection: Selection) -> None:
        name, content = file_of(self.batches(selection), self._key.id)
        if self.counts.threads or self.counts.withdrawn:
            # Noted first, so that rows which arrive just before a crash can still be withdrawn later.
            save_pushed(self._ledger, self._folder, self._before | self._after)
            objects.write(f"{self._folder}/{name}", content)
            self.counts.bytes = len(content)
        save_pushed(self._ledger, self._folder, self._after)

    def _new(self, selection: Selection, there: set[int]) -> Iterator[tuple[Summary, Thread]]:
        redaction = Redaction(self._key, self._shared)
        passed_over = set()
        for thread in self._ledger.threads(Selection()):
            name = self._key.digest(encode((thread.agent, thread.session, thread.id)))
            if not selection.has_thread(thread):
                passed_over.add(name)
                continue
            digest = self._key.digest(encode((self._shared, thread)))
            self._after[digest] = name
            if digest not in there:
                there.add(digest)
                redacted = redaction.thread(thread, self._user)
                summary = summary_of(redacted, digest)
                self.counts.threads += 1
                self.counts.calls += sum(tally.calls for tally in summary.tallies)
                self.counts.blocks += len(thread.blocks)
                yield summary, redacted
        self._after |= {digest: name for digest, name in self._before.items() if name in passed_over}

    def _withdrawn(self, there: Iterable[tuple[int, int]]) -> Iterator[tuple[Summary, Thread]]:
        """What this ledger once pushed and no longer holds: it has grown, or was corrected or forgotten."""
        for row_id, digest in there:
            if digest in self._before and digest not in self._after:
                self.counts.withdrawn += 1
                yield Summary(row_id, True, digest), Thread("", "", "", Depth.COUNTS, user=self._user)
