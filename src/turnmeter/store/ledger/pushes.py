"""Remembers which threads this ledger has pushed to each place, so that it withdraws only its own."""

from msgspec import msgpack

from turnmeter.store.ledger.rows import read_rows, write_row
from turnmeter.store.ledger.store import Ledger


def load_pushed(ledger: Ledger, place: str) -> dict[int, int]:
    """For the digest of each thread's content, a hash of its name."""
    body = next((body for name, body in read_rows(ledger.database, "pushes") if name == place), None)
    return msgpack.decode(body, type=dict[int, int]) if body else {}


def save_pushed(ledger: Ledger, place: str, pushed: dict[int, int]) -> None:
    with ledger.transaction():
        write_row(ledger.database, "pushes", place, msgpack.encode(pushed))
