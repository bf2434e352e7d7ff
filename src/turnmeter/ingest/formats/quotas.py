"""Readings of a plan's limits, as Claude Code gave them to the status line. They are not usage."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Final, TypeAlias

from msgspec import Meta, Struct, json

from turnmeter.model.thread import Call, Depth, Flag, Quota, Setup, Thread

if TYPE_CHECKING:
    from turnmeter.ingest.log import Log

Time: TypeAlias = Annotated[float, Meta(ge=0, le=1e11)]

_MINUTES: Final = {"five_hour": 300, "seven_day": 10_080}  # other limits have no known length


class Window(Struct):
    used_percentage: Annotated[float, Meta(ge=0, le=1e6)]
    resets_at: Time | None = None


class QuotaReading(Struct, tag_field="turnmeter", tag="quota"):
    read_at: Time
    rate_limits: dict[str, Window]


def recognises(log: "Log") -> bool:
    return log.head.startswith(b'{"turnmeter":"quota"')


def read(log: "Log") -> Iterator[Thread]:
    from turnmeter.providers.blocks import call_key

    thread = Thread("quota readings", "claude-code", "", Depth.COUNTS)
    for reading in log.records(json.Decoder(QuotaReading)):
        quotas = tuple(
            Quota("claude", _MINUTES[name], window.used_percentage, window.resets_at)
            for name, window in reading.rate_limits.items()
            if name in _MINUTES
        )
        call = Call(reading.read_at, Setup(), flags=Flag.PART | Flag.READING, purpose="quota", quotas=quotas)
        call.keys = call.seeks = (call_key(f"quota {reading.read_at}", 0),)
        thread.calls.append(call)
    if thread.calls:
        yield thread
