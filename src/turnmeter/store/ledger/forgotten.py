"""The keys of forgotten calls. They are hashes, and they stay so that no later read brings the calls back."""

from sqlite3 import Connection

from turnmeter.engine.duplicates import CallSet
from turnmeter.store.ledger.file_rows import file_rows, save_file_row
from turnmeter.store.ledger.packing import pack_keys, unpack_keys
from turnmeter.store.ledger.rows import read_rows, write_row


def forgets_in(database: Connection) -> list[CallSet]:
    """One set for each `ledger forget`, the oldest first."""
    rows = read_rows(database, "forgotten")
    return [CallSet(set(unpack_keys(keys)), set(unpack_keys(seeks))) for keys, seeks in rows]


def forgotten_in(database: Connection) -> CallSet:
    gone = CallSet(set(), set())
    for calls in forgets_in(database):
        gone.keys.update(calls.keys)
        gone.seeks.update(calls.seeks)
    return gone


def add_forget(database: Connection, calls: CallSet) -> None:
    write_row(database, "forgotten", pack_keys(calls.keys), pack_keys(calls.seeks))


def undo_last_forget(database: Connection) -> bool:
    """Has every file read again, with those calls allowed back. False if nothing is forgotten."""
    if not database.execute(
        "DELETE FROM forgotten WHERE rowid = (SELECT max(rowid) FROM forgotten)"
    ).rowcount:
        return False
    for row in file_rows(database):
        save_file_row(database, row.stale())
    return True
