"""Removes calls for good. Only their keys stay, which are hashes, so that no later read brings them back."""

from turnmeter.analysis.selection import Selection
from turnmeter.analysis.sightings import without
from turnmeter.ledger.packing import pack, pack_keys, unpack_keys
from turnmeter.ledger.store import Ledger
from turnmeter.model import Flag


def forget(ledger: Ledger, selection: Selection) -> int:
    """Returns the number of calls forgotten."""
    execute = ledger.database.execute
    keys: set[int] = set()
    calls = 0
    with ledger.transaction():
        for thread in ledger.threads(selection, blocks=False):
            for call in filter(selection.bills, thread.calls):
                keys.update(call.keys or call.seeks)
                calls += not call.flags & Flag.PART
        for number, stored in execute("SELECT thread, body FROM keys").fetchall():
            if not keys.isdisjoint(unpack_keys(stored)):
                thread = without(ledger.thread(number), keys)
                if all(call.flags & Flag.COPY for call in thread.calls):
                    ledger.delete(number)
                else:
                    ledger.update(number, pack(thread), blocks=True)
        execute("INSERT INTO forgotten VALUES (?)", (pack_keys(keys),))
        execute("UPDATE files SET path = x'', problems = x'90' WHERE id NOT IN (SELECT file FROM threads)")
    execute("VACUUM")  # deleted rows stay in the file until it is rebuilt
    return calls
