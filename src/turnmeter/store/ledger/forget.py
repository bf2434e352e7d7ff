"""Removes calls for good. Only their keys stay, which are hashes, so that no later read brings them back."""

from itertools import chain

from msgspec.structs import replace

from turnmeter.engine.duplicates import Sought, without
from turnmeter.model.thread import Flag
from turnmeter.query.selection import Selection
from turnmeter.store.ledger.packing import encode, pack, pack_keys, unpack_keys
from turnmeter.store.ledger.rows import read_rows, write_row
from turnmeter.store.ledger.store import Ledger


def forgotten_in(ledger: Ledger) -> Sought:
    gone = Sought(set(), set())
    for keys, seeks in read_rows(ledger.database, "forgotten"):
        gone.keys.update(unpack_keys(keys))
        gone.seeks.update(unpack_keys(seeks))
    return gone


def forget(ledger: Ledger, selection: Selection) -> int:
    """Returns the number of calls forgotten."""
    database = ledger.database
    gone = Sought(set(), set())
    calls = 0
    with ledger.transaction():
        readings = ledger.threads(replace(selection, readings=True), blocks=False)
        for thread in chain(ledger.threads(selection, blocks=False), readings):
            for call in filter(selection.bills, thread.calls):
                gone.keys.update(call.keys)
                gone.seeks.update(call.seeks[:1])  # the rest may be shared with a sibling fork
                calls += not call.flags & Flag.PART
        keys = gone.keys | gone.seeks
        for number, stored in read_rows(database, "keys"):
            if not keys.isdisjoint(unpack_keys(stored)):
                thread = without(ledger.thread(number), gone)
                if all(call.flags & Flag.COPY for call in thread.calls):
                    ledger.delete(number)
                else:
                    ledger.update(number, pack(thread), blocks=True)
        _drop_orphaned_marks(ledger)
        write_row(database, "forgotten", pack_keys(gone.keys), pack_keys(gone.seeks))
        _drop_orphaned_paths(ledger)
    database.execute("VACUUM")  # deleted rows stay in the file until it is rebuilt
    return calls


def _drop_orphaned_paths(ledger: Ledger) -> None:
    in_use = {file for _, file, *_ in read_rows(ledger.database, "threads")}
    for file, path, *facts, _ in read_rows(ledger.database, "files"):
        if path and file not in in_use:
            write_row(ledger.database, "files", file, b"", *facts, encode([]))


def _drop_orphaned_marks(ledger: Ledger) -> None:
    """A mark names sessions and projects, which must go with their calls."""
    from turnmeter.store.ledger.marks import load_marks, save_marks

    names = {name for thread, _ in ledger.tallies(Selection()) for name in (thread.session, thread.project)}
    marks = [
        replace(
            mark,
            **{
                kind: tuple(filter(names.__contains__, getattr(mark, kind)))
                for kind in ("sessions", "projects")
            },
        )
        for mark in load_marks(ledger.database)
    ]
    save_marks(ledger.database, [mark for mark in marks if mark.sessions or mark.projects])
