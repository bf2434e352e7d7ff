"""Removes calls from the ledger and from the recordings, with the names that only they used."""

import re
from sqlite3 import Connection
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.engine.duplicates import CallSet, without
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Flag, Setup, Thread
from turnmeter.query.selection import Selection
from turnmeter.store.ledger.caches import delete_caches
from turnmeter.store.ledger.database import Database
from turnmeter.store.ledger.file_rows import file_rows, save_file_row
from turnmeter.store.ledger.forgotten import add_forget
from turnmeter.store.ledger.marks import load_marks, save_marks
from turnmeter.store.ledger.packing import decode_head, encode, unpack_keys
from turnmeter.store.ledger.recordings import forget_in_recordings
from turnmeter.store.ledger.rows import read_rows
from turnmeter.store.ledger.store import Ledger
from turnmeter.store.ledger.thread_rows import (
    all_thread_rows,
    delete_thread,
    load_keys,
    load_thread,
    thread_row,
    update_thread,
)

_NAMES_SHOWN: Final = 20


class Choice(NamedTuple):
    """What a selection would have forgotten."""

    calls: CallSet
    billed: int  # how many calls
    sessions: set[str]
    idle_attempts: set[str]  # the ids of those that made no call
    has_recordings: bool


def choose(ledger: Ledger, selection: Selection) -> Choice:
    """Refuses a project or a session that is named in a way that fits several."""
    threads = [
        *ledger.threads(selection, blocks=False),
        *ledger.threads(replace(selection, readings=True), blocks=False),
    ]
    threads = _unambiguous(_unambiguous(threads, selection, "project"), selection, "session")
    calls, count = CallSet(set(), set()), 0
    sessions, idle_attempts = set(), set()
    for thread in threads:
        for call in selection.calls_of(thread):
            calls.keys.update(call.keys)
            # A call's further seeks may be shared with a sibling fork. A sheet's row has no such kin.
            calls.seeks.update(call.keys if thread.agent == "sheet" else call.seeks[:1])
            count += not call.flags & Flag.PART
            sessions.add(thread.session)
        if thread.attempt and not thread.calls and selection.has(thread.started, Setup()):
            idle_attempts.add(thread.attempt.id)
            sessions.add(thread.session)
    return Choice(calls, count, sessions, idle_attempts, _reaches_recordings(ledger.database, calls))


def _unambiguous(threads: list[Thread], selection: Selection, field: str) -> list[Thread]:
    """A full name means only itself, a pattern all that fit it, and part of a name the only one that fits."""
    if not selection.named(field):
        return threads
    labels = {getattr(thread, field) for thread in threads}
    meant: set[str] = set()
    for name in selection.named(field):
        alone = Selection().where(**{field: name})
        fitting = {label for label in labels if alone.accepts(field, label)}
        fitting = {name, name.rstrip("/\\")} & fitting or fitting
        if len(fitting) > 1 and not (field == "project" and re.search(r"[*?]", name)):
            listed = "".join(f"\n  {label}" for label in sorted(fitting)[:_NAMES_SHOWN])
            raise TurnmeterError(
                f"'{name}' fits {len(fitting)} {field}s, so nothing was forgotten. "
                f"Give --{field} each one that you mean, in full:{listed}"
            )
        meant |= fitting
    return [thread for thread in threads if getattr(thread, field) in meant]


def _reaches_recordings(database: Connection, calls: CallSet) -> bool:
    query = "SELECT threads.id FROM threads JOIN files ON files.id = file WHERE source = 'recordings'"
    numbers = [number for (number,) in database.execute(query).fetchall()]
    return any(not calls.keys.isdisjoint(load_keys(database, number)) for number in numbers)


def forget(ledger: Ledger, choice: Choice) -> None:
    database = ledger.database
    with ledger.transaction():
        # Recordings go first: if the process dies, the ledger still has the calls to choose again.
        if choice.has_recordings or choice.idle_attempts:
            forget_in_recordings(choice.calls, choice.idle_attempts)
        remove_calls(database, choice.calls)
        _remove_idle_attempts(database, choice.idle_attempts)
        add_forget(database, choice.calls)
    erase_traces(database)


def remove_calls(database: Connection, calls: CallSet) -> int:
    """Removes them from every thread that shows them. Returns how many of those were billed."""
    keys = calls.keys | calls.seeks
    count = 0
    for number, stored in read_rows(database, "keys"):
        if keys.isdisjoint(unpack_keys(stored)):
            continue
        row = thread_row(database, number)
        whole = load_thread(database, row)
        count += sum(not call.flags & (Flag.COPY | Flag.PART) for call in filter(calls.matches, whole.calls))
        rest = without(whole, calls)
        if all(call.flags & Flag.COPY for call in rest.calls):
            delete_thread(database, number)
        else:
            update_thread(database, row, rest)
    return count


def _remove_idle_attempts(database: Connection, ids: set[str]) -> None:
    for row in all_thread_rows(database) if ids else ():
        attempt = decode_head(row.head).attempt
        if attempt and attempt.id in ids and not load_keys(database, row.number):
            delete_thread(database, row.number)


def erase_traces(database: Database) -> None:
    """Removes the paths and marks that no thread needs any more, and every copy of deleted rows."""
    with database.transaction():
        rows = all_thread_rows(database)
        _drop_paths(database, in_use={row.file for row in rows})
        heads = [decode_head(row.head) for row in rows]
        _drop_marks(database, in_use={name for head in heads for name in (head.session, head.project)})
    delete_caches()
    database.execute("VACUUM")


def _drop_paths(database: Connection, in_use: set[int]) -> None:
    for file in file_rows(database):
        if file.path and file.id not in in_use:
            save_file_row(database, file._replace(path=b"", problems=encode([])))


def _drop_marks(database: Connection, in_use: set[str]) -> None:
    marks = []
    for mark in load_marks(database):
        sessions = tuple(name for name in mark.sessions if name in in_use)
        projects = tuple(name for name in mark.projects if name in in_use)
        if sessions or projects:
            marks.append(replace(mark, sessions=sessions, projects=projects))
    save_marks(database, marks)
