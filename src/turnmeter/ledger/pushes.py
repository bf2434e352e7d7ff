"""Remembers which threads this ledger has pushed to each place, so that it withdraws only its own."""

from msgspec import msgpack

from turnmeter.ledger.store import Ledger


def load_pushed(ledger: Ledger, place: str) -> dict[int, int]:
    """For the digest of each thread's content, a hash of its name."""
    row = ledger.database.execute("SELECT body FROM pushes WHERE place = ?", (place,)).fetchone()
    return msgpack.decode(row[0], type=dict[int, int]) if row else {}


def save_pushed(ledger: Ledger, place: str, pushed: dict[int, int]) -> None:
    with ledger.transaction():
        ledger.database.execute("REPLACE INTO pushes VALUES (?, ?)", (place, msgpack.encode(pushed)))
