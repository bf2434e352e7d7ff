"""The last look at a reader's threads, so that no analysis meets a time or a count that cannot be."""

from typing import Final

from msgspec.structs import replace

from turnmeter.ingest.calls import FAR_FUTURE, LONG_AGO, plausible
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Flag, Thread

_MOST_TOKENS: Final = 10**13  # above any sum of a call's counts that decoding lets through


def validate(thread: Thread, log: Log) -> Thread:
    """What is out of range becomes unknown. The rest of its call is kept."""
    thread.started = plausible(thread.started)
    thread.spawns = tuple(replace(spawn, time=plausible(spawn.time)) for spawn in thread.spawns)
    for call in thread.calls:
        for time in call.time, call.start, call.end:
            if time is not None and not LONG_AGO < time < FAR_FUTURE:
                _validate_times(call, log)
        # A negative count makes the union of their bits negative.
        counts = call.input | call.cache_write | call.cache_read | call.output | call.long_write
        if not 0 <= counts < _MOST_TOKENS or call.long_write > call.cache_write:
            log.report(0, "a call's counts are impossible, so it is counted without them")
            call.input = call.cache_write = call.cache_read = call.output = call.long_write = 0
            call.flags |= Flag.NO_USAGE
        if call.quotas or call.first_token:
            _validate_times(call, log)
    # Some formats take these from the file's name, which need not be Unicode.
    names = thread.id, thread.session, thread.parent
    thread.id, thread.session, thread.parent = (name.encode(errors="replace").decode() for name in names)
    return thread


def _validate_times(call: Call, log: Log) -> None:
    if call.time is not None and not plausible(call.time):
        log.report(0, "a call's time is out of range, so it is counted without one")
    times = call.time, call.start, call.end, call.first_token
    call.time, call.start, call.end, call.first_token = map(plausible, times)
    call.quotas = tuple(replace(quota, resets_at=plausible(quota.resets_at)) for quota in call.quotas)
