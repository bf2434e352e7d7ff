"""Tells one exchange seen twice from one request sent twice, within a file and between files."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from turnmeter.model.thread import Block, Flag
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange

# Providers' ids end in a long random run. Recorders put REDACTED_1, zeros or a short word in its place.
_REAL_ID: Final = re.compile(r"(?!.*(?:REDACTED|redacted|(\w)\1{7})).*[A-Za-z0-9]{12}")


def distinct(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """Each exchange once, with its calls' keys."""
    found: dict[str, Exchange] = {}
    alike: Counter[str] = Counter()
    latest: dict[tuple[str, str], Exchange] = {}
    shared: dict[tuple[object, ...], Block] = {}  # a history is sent many times, and held here once
    for given in exchanges:
        prompt = [
            shared.setdefault(
                (block.kind, block.fingerprint, block.tool_call_id, block.traits, block.image), block
            )
            for block in given.prompt
        ]
        exchange = replace(given, calls=[replace(call) for call in given.calls], prompt=prompt)
        call = exchange.calls[-1]
        if exchange.fetches and _completes(exchange, latest.get((exchange.source, call.id))):
            continue
        tokens, output = exchange.unbilled or (call.prompt, call.output)
        identity = f"{exchange.identity} {exchange.digest} {call.id} {call.time} {tokens} {output}"
        if not exchange.identity and not _REAL_ID.match(call.id):
            alike[identity] += 1
            identity += f" {alike[identity]}"
        latest[exchange.source, call.id] = found.setdefault(identity, exchange)

    uses = Counter((exchange.source, exchange.calls[-1].id) for exchange in found.values())
    for identity, exchange in found.items():
        _add_keys(exchange, identity, uses[exchange.source, exchange.calls[-1].id] == 1)
    return list(found.values())


def _add_keys(exchange: Exchange, identity: str, id_is_unique: bool) -> None:
    request = exchange.calls[-1]
    ids = (request.id if id_is_unique else "", request.request_id)
    reported = exchange.unbilled[0] if exchange.unbilled else request.prompt
    names = [name for name in ids if reported and _REAL_ID.match(name)]
    for place, call in enumerate(exchange.calls):
        own = call_key(identity, place)
        if call is request:
            given = [call_key(name, reported) for name in names]
        else:
            given = [call_key(f"{name}/{place}", call.prompt) for name in names]
        call.seeks += (own, *given)
        # Recordings that name their source are told apart by it alone.
        call.keys += (own,) if exchange.source else (own, *given)


def _completes(fetch: Exchange, ordered: Exchange | None) -> bool:
    """Gives a background request the answer that was fetched later. False if the fetch is a call itself."""
    if not fetch.calls[-1].prompt:
        return True
    if ordered and ordered.calls[-1].flags & Flag.NO_USAGE:
        asked = ordered.calls[-1]
        ordered.calls = [replace(fetch.calls[-1], time=asked.time, start=asked.start, request=asked.request)]
        ordered.output, ordered.items = fetch.output, fetch.items
    return ordered is not None


def mark_repeats(exchanges: list[Exchange]) -> None:
    """Groups the tries of a request that failed, and flags a body that had been billed already."""
    billed: set[int] = set()
    failing: dict[int, str] = {}
    for exchange in exchanges:
        call, digest = exchange.calls[-1], exchange.digest
        if not digest:
            continue
        if call.error:
            failing.setdefault(digest, f"{call.keys[0]:016x}")
        group = failing.get(digest, "") if call.error else failing.pop(digest, "")
        call.retry_group = call.retry_group or group
        if call.prompt:
            if digest in billed:
                call.flags |= Flag.SENT_TWICE
            billed.add(digest)
