"""Sorts the paths of a command into pushed files and other files, fetching those that are on S3."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

from turnmeter.analysis.books import Books
from turnmeter.analysis.selection import Selection
from turnmeter.errors import TurnmeterError
from turnmeter.ledger.store import Ledger
from turnmeter.team import SUFFIX, require, stores
from turnmeter.team.stores import Entry


class Places(NamedTuple):
    name: str
    pushed: list[Entry]
    paths: list[str]  # local, and where the other files are
    origins: dict[str, str]  # the address of each fetched file


@contextmanager
def open_places(given: Iterable[str]) -> Iterator[Places]:
    addresses = sorted(set(map(stores.address_of, given)))
    listed: dict[Entry, None] = {}
    for address in addresses:
        entries = stores.files_under(address, "" if stores.is_remote(address) else SUFFIX)
        if not entries and stores.is_remote(address):
            raise TurnmeterError(f"there is nothing at {address}")
        listed |= dict.fromkeys(entries)
    pushed = sorted(entry for entry in listed if entry.address.endswith(SUFFIX))
    remote = [x for x in listed if not x.address.endswith(SUFFIX)]
    with TemporaryDirectory(prefix="turnmeter-") as folder:
        origins = stores.download(remote, folder)
        named = [path for path, address in origins.items() if address in addresses]
        paths = [*(x for x in addresses if not stores.is_remote(x)), folder, *named]
        yield Places(" ".join(addresses), pushed, paths, origins)


@contextmanager
def team_books(places: Places, others: Ledger) -> Iterator[Books]:
    """The pushed files, and the threads of `others` as if pushed too, so that no call counts twice."""
    require("team")
    from turnmeter.team.books import TeamBooks

    if not any(others.tallies(Selection())):
        yield TeamBooks(places.pushed, places.name)
        return
    from turnmeter.team.key import key_of_team
    from turnmeter.team.layout import opened
    from turnmeter.team.push import Push

    with opened(places.pushed[0].address) as (_, key_id):
        key = key_of_team(key_id, "reading logs together with pushed files")
    with TemporaryDirectory(prefix="turnmeter-") as folder:
        Push(others, stores.address_of(folder), key, user="").send(Selection())
        yield TeamBooks([*places.pushed, *stores.files_under(folder, SUFFIX)], places.name)


def spark_books(books: Books, master: str) -> AbstractContextManager[Books]:
    require("spark")
    from turnmeter.team.spark import on_spark

    return on_spark(books, master)
