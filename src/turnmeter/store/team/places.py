"""Sorts the paths of a command into pushed files and other files, fetching those that are on S3."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Selection
from turnmeter.store.batches import BatchedStore
from turnmeter.store.ledger.store import Ledger
from turnmeter.store.team import SUFFIX, objects, require
from turnmeter.store.team.objects import Entry


class Places(NamedTuple):
    name: str
    pushed: list[Entry]
    paths: list[str]  # local, and where the other files are
    origins: dict[str, str]  # the address of each fetched file


@contextmanager
def open_places(given: Iterable[str]) -> Iterator[Places]:
    addresses = sorted(set(map(objects.address_of, given)))
    listed: dict[Entry, None] = {}
    for address in addresses:
        entries = objects.files_under(address, "" if objects.is_remote(address) else SUFFIX)
        if not entries and objects.is_remote(address):
            raise TurnmeterError(f"there is nothing at {address}")
        listed |= dict.fromkeys(entries)
    pushed = sorted(entry for entry in listed if entry.address.endswith(SUFFIX))
    remote = [x for x in listed if not x.address.endswith(SUFFIX)]
    with TemporaryDirectory(prefix="turnmeter-") as folder:
        origins = objects.download(remote, folder)
        named = [path for path, address in origins.items() if address in addresses]
        paths = [*(x for x in addresses if not objects.is_remote(x)), folder, *named]
        yield Places(" ".join(addresses), pushed, paths, origins)


@contextmanager
def team_store(places: Places, others: Ledger) -> Iterator[BatchedStore]:
    """The pushed files, and the threads of `others` as if pushed too, so that no call counts twice."""
    require("team")
    from turnmeter.store.team.store import TeamStore

    if not any(others.tallies(Selection())):
        yield TeamStore(places.pushed, places.name)
        return
    from turnmeter.store.team.key import key_of_team
    from turnmeter.store.team.layout import opened
    from turnmeter.store.team.push import Push

    with opened(places.pushed[0].address) as (_, key_id):
        key = key_of_team(key_id, "reading logs together with pushed files")
    with TemporaryDirectory(prefix="turnmeter-") as folder:
        Push(others, objects.address_of(folder), key, user="").send(Selection())
        yield TeamStore(
            [*places.pushed, *objects.files_under(folder, SUFFIX)], places.name, keeps_results=False
        )


def spark_store(store: BatchedStore, master: str) -> AbstractContextManager[BatchedStore]:
    require("spark")
    from turnmeter.store.team.spark import on_spark

    return on_spark(store, master)
