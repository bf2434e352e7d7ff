"""Makes threads of a vendor's export. Its rows are side calls, since they share no context."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.grid import tables
from turnmeter.ingest.formats.usage_exports.entries import read_export
from turnmeter.ingest.formats.usage_exports.vendors import Vendor, columns_of, vendor_of
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Depth, Flag, Meter, Thread
from turnmeter.providers.blocks import call_key


def is_export_of(log: Log, vendors: tuple[Vendor, ...]) -> bool:
    return any(vendor_of(table.titles) in vendors for table in tables(log, True, columns_of))


def threads_of(log: Log) -> Iterator[Thread]:
    """One thread for each UTC day, project and user."""
    export = read_export(log)
    vendor = export.vendor.name
    if export.entries and not export.has_tokens:
        raise TurnmeterError("it has costs but no tokens; `turnmeter ledger reconcile` reads it")
    if export.has_more:
        log.report(0, "the report has further pages; add them to the file")
    threads: dict[str, Thread] = {}
    alike: Counter[str] = Counter()
    for entry in sorted(export.entries, key=lambda entry: entry.start):
        call = entry.call
        session = f"{datetime.fromtimestamp(entry.start, UTC):%Y%m%d}-{vendor}"
        name = f"{session}/{entry.project}/{entry.user}"
        if name not in threads:
            threads[name] = Thread(name, vendor, session, Depth.COUNTS, call.time, entry.project)
            threads[name].user = entry.user
        # Not by its counts: a later export has the same row with what was used since.
        identity = call.id or f"{name} {int(entry.start)} {entry.group}"
        alike[identity] += 1
        if call.id and alike[identity] > 1:
            continue
        identity += f" {alike[identity]}"
        call.purpose = "exported usage"
        call.keys = call.seeks = (call_key(identity, 0),)
        if call.id:  # recorded traffic and telemetry know it by this
            call.seeks += (call_key(call.id, call.prompt),)
        threads[name].calls.append(call)
        if entry.fee:
            call.meters = {**(call.meters or {}), Meter.STATED_FEE: entry.fee}
        if entry.searches:
            threads[name].calls.append(_searches(call, entry.searches, call_key(identity, 1)))
    yield from threads.values()


def _searches(call: Call, count: int, key: int) -> Call:
    """They stand apart, because a summed call's own searches are taken to show its prompt's size."""
    fee = Call(call.time, call.setup, flags=Flag.PART, purpose=call.purpose, meters={Meter.WEB_SEARCH: count})
    fee.keys = fee.seeks = (key,)
    return fee
