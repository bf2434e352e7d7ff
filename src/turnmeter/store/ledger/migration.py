"""Brings a ledger from format 1 to format 2. It needs no logs, and it removes stored secrets."""

from contextlib import suppress

from msgspec import msgpack

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.codex.identity import add_keys_to_format_1
from turnmeter.store.ledger.caches import delete_caches
from turnmeter.store.ledger.database import UNFINISHED_MIGRATION, Database
from turnmeter.store.ledger.file_rows import FileRow, save_file_row
from turnmeter.store.ledger.forgotten import forgotten_in
from turnmeter.store.ledger.packing import encode, pack, unpack
from turnmeter.store.ledger.recordings import (
    forget_in_recordings,
    may_hold_secrets,
    own_recordings,
    scrub_recording,
)
from turnmeter.store.ledger.rows import read_row, read_rows
from turnmeter.store.ledger.schema import FORMAT_VERSION, create_tables, version_of
from turnmeter.store.ledger.worktrees import merge_worktrees
from turnmeter.store.ledger.writer import Writer
from turnmeter.store.scrubbing import censored_reason, scrub


def migrate(database: Database) -> None:
    """For the user's own ledger. If the process dies on the way, the next command goes on from there."""
    with database.transaction():
        if version_of(database, database.path) < FORMAT_VERSION:  # another process may have held the lock
            convert(database)
            database.execute(f"CREATE TABLE {UNFINISHED_MIGRATION} (unused)")
    scrub_home(database)
    database.execute("VACUUM")  # free pages hold rows that were deleted long ago
    with database.transaction():
        database.execute(f"DROP TABLE IF EXISTS {UNFINISHED_MIGRATION}")


def convert(database: Database) -> None:
    """Rewrites the rows, within the caller's transaction."""
    files, threads = read_rows(database, "files"), read_rows(database, "threads")
    database.execute("DROP TABLE files")
    database.execute("DROP TABLE threads")
    create_tables(database)
    for row in files:
        save_file_row(database, scrubbed_file(FileRow(*row)))
    writer = Writer(database)
    for number, file, retired, head, _ in threads:
        thread = unpack(head, read_row(database, "calls", number)[1], read_row(database, "blocks", number)[1])
        scrub(thread)
        if thread.agent == "codex":
            add_keys_to_format_1(thread)
        writer.write(number, file, retired, pack(thread))
    writer.finish()  # format 1 could bill the poorer of two readings
    merge_worktrees(database)


def scrubbed_file(row: FileRow) -> FileRow:
    problems = [(line, censored_reason(reason)) for line, reason in msgpack.decode(row.problems)]
    return row._replace(problems=encode(problems))


def scrub_home(database: Database) -> None:
    """Removes the secrets and forgotten calls that format 1 could leave beside the ledger."""
    delete_caches()
    for path in own_recordings():
        with suppress(OSError, TurnmeterError):  # the next sync reports a recording that cannot be read
            if may_hold_secrets(path):
                scrub_recording(path)
    forgotten = forgotten_in(database)
    if forgotten.keys:
        forget_in_recordings(forgotten)
