"""Files the stored threads of a repository's worktrees under that repository, also once they are gone."""

from sqlite3 import Connection

from msgspec.structs import replace

from turnmeter.ingest.projects import is_local_folder, merged_projects
from turnmeter.store.ledger.marks import load_marks, save_marks
from turnmeter.store.ledger.packing import Packed, decode_head, encode
from turnmeter.store.ledger.rows import write_row
from turnmeter.store.ledger.thread_rows import all_thread_rows, rows_of_file


def has_unplaced_worktrees(database: Connection) -> bool:
    """Whether any project has the `*` of a worktree whose checkout is not known yet."""
    query = "SELECT 1 FROM threads WHERE instr(head, ?) OR instr(head, ?) LIMIT 1"
    return bool(database.execute(query, (b"worktrees/*/", b"worktrees\\*\\")).fetchall())


def merge_worktrees(database: Connection) -> None:
    """Within the caller's transaction."""
    heads = [(row, decode_head(row.head)) for row in all_thread_rows(database)]
    projects = merged_projects({head.project for _, head in heads})
    if not projects:
        return
    for row, head in heads:
        if head.project in projects:
            write_row(
                database, "threads", *row._replace(head=encode(replace(head, project=projects[head.project])))
            )
    marks = load_marks(database)
    for mark in marks:
        mark.projects = tuple(dict.fromkeys(projects.get(name, name) for name in mark.projects))
    save_marks(database, marks)


def with_known_projects(database: Connection, file: int, threads: list[Packed]) -> list[Packed]:
    """A log that is read again after its worktree was removed keeps the project that was found before."""
    known = {
        head.id: head.project for head in (decode_head(row.head) for row in rows_of_file(database, file))
    }
    kept = []
    for packed in threads:
        head = decode_head(packed.head)
        earlier = known.get(head.id, head.project)
        if earlier != head.project and is_local_folder(earlier) and not is_local_folder(head.project):
            kept.append(packed._replace(head=encode(replace(head, project=earlier))))
        else:
            kept.append(packed)
    return kept
