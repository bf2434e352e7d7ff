"""Opens any input as a store, and tells a listener what could not be read."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.errors import TurnmeterError, UsageError
from turnmeter.ingest.discovery import Found, Search
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Problem
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.store.batches import BatchedStore
from turnmeter.store.ledger.store import Ledger, open_ledger
from turnmeter.store.ledger.sync import FileResult, skipped_in, sync

if TYPE_CHECKING:
    from turnmeter.store.team.places import Places

_PROBLEMS_SHOWN: Final = 10
_DATA_SUFFIXES: Final = (".jsonl", ".ndjson", ".csv", ".xlsx", ".eval", ".gz", ".zst")


class Listener:
    """Hears how reading goes. This one says nothing."""

    def notice(self, message: str) -> None:
        """Of something that could not be read, or is not the user's own."""

    def skipped(self, records: int) -> None:
        """Of how many records, in files of a known format, could not be read."""

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None]]:
        """Gives a function that takes the bytes read so far and the bytes in all."""
        yield lambda done, total: None


class Inputs(Struct, frozen=True):
    """What to answer from: named files, folders or places; the demo; or else the user's ledger."""

    paths: tuple[str, ...] = ()
    demo: bool = False
    extra_folders: tuple[str, ...] = ()
    spark: str | None = None  # a master's address
    listener: Listener = Listener()
    follows: bool = False  # the paths are opened again and again, as they grow

    def __post_init__(self) -> None:
        if self.demo and self.paths:
            raise UsageError("Choose one of --demo and paths.")

    def scope(self, scope: Scope) -> Scope:
        """The scope, whose filters then also match the hashes that pushed files hold in place of names."""
        if not (self.paths and scope.selection.filters):
            return scope
        from turnmeter.store.team.key import load_key

        key = load_key()
        if not key:
            return scope
        hashed = {
            name: tuple(map(key.project if name == "project" else key.name, given))
            for name, given in scope.selection.filters.items()
        }
        return replace(scope, selection=replace(scope.selection, hashed=hashed))

    @contextmanager
    def store(self) -> Iterator[Store]:
        with ExitStack() as stack:
            store: BatchedStore
            if self.paths:
                store = ledger = stack.enter_context(open_ledger(scratch=True, follows=self.follows))
                _, places = _read_anywhere(ledger, self.paths, self.listener)
                if places:
                    from turnmeter.store.team.places import team_store

                    store = stack.enter_context(team_store(places, others=ledger))
            else:
                store = stack.enter_context(self.ledger())
            if self.spark:
                from turnmeter.store.team.places import spark_store

                store = stack.enter_context(spark_store(store, self.spark))
            yield store

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """The user's own, brought up to date; or a scratch one that holds only the paths or the demo."""
        with open_ledger(scratch=bool(self.paths or self.demo)) as ledger:
            if self.demo:
                from turnmeter.ingest.demo import demo_logs

                self.listener.notice("These sessions are made up.")
                with demo_logs() as folder:
                    read_paths(ledger, [folder], self.listener)
            elif self.paths:
                read_paths(ledger, self.paths, self.listener)
            else:
                self._read_usual_places(ledger)
            ledger.begin_snapshot()
            yield ledger

    def _read_usual_places(self, ledger: Ledger) -> None:
        search = Search()
        present = [folder for folder in self.extra_folders if os.path.exists(os.path.expanduser(folder))]
        search.problems += [
            Problem(x, 0, "named in the settings, but absent") for x in self.extra_folders if x not in present
        ]
        _read(ledger, search, [*search.usual_places(), *search.paths(present)], {}, self.listener)


def read_paths(
    ledger: Ledger, paths: Iterable[str], listener: Listener, replace_sheets: bool = False
) -> list[FileResult]:
    results, places = _read_anywhere(ledger, tuple(paths), listener, replace_sheets)
    if places:
        raise TurnmeterError(f"{places.name} holds pushed files; give it to `report` or another analysis")
    return results


def _read_anywhere(
    ledger: Ledger, paths: tuple[str, ...], listener: Listener, replace_sheets: bool = False
) -> tuple[list[FileResult], "Places | None"]:
    """Reads local and remote files into the ledger, and returns the places with pushed files unread."""
    from turnmeter.store.team import SUFFIX

    if not any("://" in path for path in paths):
        search = Search()
        files = list(search.paths(paths))
        if not any(found.path.endswith(SUFFIX) for found in files):
            return _read_given(ledger, search, files, {}, listener, replace_sheets), None
    from turnmeter.store.team.places import open_places

    with open_places(paths) as places:
        search = Search()
        files = [found for found in search.paths(places.paths) if SUFFIX not in os.path.basename(found.path)]
        results = _read_given(
            ledger, search, files, places.origins, listener, replace_sheets, may_lack=bool(places.pushed)
        )
        return results, places if places.pushed else None


def _read_given(
    ledger: Ledger,
    search: Search,
    files: list[Found],
    origins: Mapping[str, str],
    listener: Listener,
    replace_sheets: bool,
    may_lack: bool = False,
) -> list[FileResult]:
    """A file that was named must be readable. In a folder, other files are passed over."""
    results = _read(ledger, search, files, origins, listener, replace_sheets)
    formats = ", ".join(source.title for source in SOURCES)
    for result in results:
        path = origins.get(result.found.path, result.found.path)
        if result.found.named and result.failed:
            raise TurnmeterError(f"{path} could not be read")
        if result.found.named and not result.source and result.found.size:
            raise TurnmeterError(f"{path} is in no format that turnmeter reads: {formats}")
    is_found = len(results) < len(files) or any(result.source or result.found.named for result in results)
    if not (is_found or may_lack):
        raise TurnmeterError(f"found no file in a format that turnmeter reads: {formats}")
    return results


def _read(
    ledger: Ledger,
    search: Search,
    files: list[Found],
    origins: Mapping[str, str],
    listener: Listener,
    replace_sheets: bool = False,
) -> list[FileResult]:
    with listener.progress() as show:
        results = sync(ledger, files, show, replace_sheets)
    problems = [*search.problems, *(problem for result in results for problem in result.problems)]
    problems += [
        Problem(result.found.path, 0, "in no known format")
        for result in results
        if not (result.source or result.failed or result.found.named)
        and result.found.path.endswith(_DATA_SUFFIXES)
    ]
    listener.skipped(sum(result.skipped or result.failed for result in results if result.source))
    for problem in problems[:_PROBLEMS_SHOWN]:
        listener.notice(
            f"Skipped {Problem(origins.get(problem.path, problem.path), problem.line, problem.reason)}"
        )
    more = len(problems) - _PROBLEMS_SHOWN + sum(max(0, x.skipped - len(x.problems)) for x in results)
    if more > 0:
        listener.notice(f"Skipped {more:,} more; `turnmeter ledger sources` lists them.")
    for result in results:
        if result.kept_rows:
            listener.notice(
                f"{result.found.path} no longer shows {result.kept_rows:,} of its rows; they stay in the "
                "ledger. `turnmeter ledger import --replace` keeps only the rows that a sheet shows now."
            )
    just_read = {result.found.path for result in results}
    if earlier := skipped_in(ledger, (found for found in files if found.path not in just_read)):
        listener.notice(
            f"Still skipped: {earlier:,} record{'s' * (earlier > 1)}; see `turnmeter ledger sources`."
        )
    return results
