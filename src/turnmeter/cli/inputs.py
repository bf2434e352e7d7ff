"""Opens the store that a command answers from, and tells the user what could not be read."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Final

import click
from msgspec import Struct

from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.discovery import Found, Search
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Problem
from turnmeter.query.store import Store
from turnmeter.render.terminal import text
from turnmeter.store.ledger.store import Ledger, open_ledger
from turnmeter.store.ledger.sync import FileResult, skipped_in, sync

if TYPE_CHECKING:
    from turnmeter.store.team.places import Places

_PROBLEMS_SHOWN: Final = 10
_PATIENCE_SECONDS: Final = 0.4
_DATA_SUFFIXES: Final = (".jsonl", ".ndjson", ".csv", ".xlsx", ".eval", ".gz", ".zst")


class Inputs(Struct, frozen=True):
    paths: tuple[str, ...] = ()
    demo: bool = False
    extra_folders: tuple[str, ...] = ()
    spark: str | None = None  # a master's address

    def __post_init__(self) -> None:
        if self.demo and self.paths:
            raise click.UsageError("Choose one of --demo and paths.")

    @contextmanager
    def store(self) -> Iterator[Store]:
        with ExitStack() as stack:
            store: Store
            if self.paths:
                store = ledger = stack.enter_context(open_ledger(scratch=True))
                _, places = _read_anywhere(ledger, self.paths)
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

                notice("These sessions are made up.")
                with demo_logs() as folder:
                    read_paths(ledger, [folder])
            elif self.paths:
                read_paths(ledger, self.paths)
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
        _read(ledger, search, [*search.usual_places(), *search.paths(present)], {})


def read_paths(ledger: Ledger, paths: Iterable[str]) -> list[FileResult]:
    results, places = _read_anywhere(ledger, tuple(paths))
    if places:
        raise TurnmeterError(f"{places.name} holds pushed files; give it to `report` or another analysis")
    return results


def _read_anywhere(ledger: Ledger, paths: tuple[str, ...]) -> tuple[list[FileResult], "Places | None"]:
    """Reads local and remote files into the ledger, and returns the places with pushed files unread."""
    from turnmeter.store.team import SUFFIX

    if not any("://" in path for path in paths):
        search = Search()
        files = list(search.paths(paths))
        if not any(found.path.endswith(SUFFIX) for found in files):
            return _read_given(ledger, search, files, {}), None
    from turnmeter.store.team.places import open_places

    with open_places(paths) as places:
        search = Search()
        files = [found for found in search.paths(places.paths) if SUFFIX not in os.path.basename(found.path)]
        results = _read_given(ledger, search, files, places.origins, may_lack=bool(places.pushed))
        return results, places if places.pushed else None


def _read_given(
    ledger: Ledger, search: Search, files: list[Found], origins: Mapping[str, str], may_lack: bool = False
) -> list[FileResult]:
    """A file that was named must be readable. In a folder, other files are passed over."""
    results = _read(ledger, search, files, origins)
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


def _read(ledger: Ledger, search: Search, files: list[Found], origins: Mapping[str, str]) -> list[FileResult]:
    with _Progress() as progress:
        results = sync(ledger, files, progress.show)
    problems = [*search.problems, *(problem for result in results for problem in result.problems)]
    problems += [
        Problem(result.found.path, 0, "in no known format")
        for result in results
        if not (result.source or result.failed or result.found.named)
        and result.found.path.endswith(_DATA_SUFFIXES)
    ]
    for problem in problems[:_PROBLEMS_SHOWN]:
        notice(f"Skipped {Problem(origins.get(problem.path, problem.path), problem.line, problem.reason)}")
    more = len(problems) - _PROBLEMS_SHOWN + sum(max(0, x.skipped - len(x.problems)) for x in results)
    if more > 0:
        notice(f"Skipped {more:,} more; `turnmeter ledger sources` lists them.")
    just_read = {result.found.path for result in results}
    if earlier := skipped_in(ledger, (found for found in files if found.path not in just_read)):
        notice(f"Still skipped: {text.counted(earlier, 'record')}; see `turnmeter ledger sources`.")
    return results


class _Progress:
    """A bar on stderr, once the work has taken long enough to need one."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE_SECONDS if sys.stderr.isatty() else float("inf")
        self._shown = ""

    def show(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            self._shown = f"Reading logs {text.bar(done / total, 24)} {done >> 20:,} of {total >> 20:,} MB"
            click.echo(f"\r{self._shown}", err=True, nl=False)

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            click.echo(f"\r{' ' * len(self._shown)}\r", err=True, nl=False)
