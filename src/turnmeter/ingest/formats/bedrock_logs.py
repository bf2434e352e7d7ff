"""Amazon Bedrock's model invocation logs, as delivered to S3 or exported from CloudWatch Logs.

The format: https://docs.aws.amazon.com/bedrock/latest/userguide/model-invocation-logging.html
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final, cast

from msgspec import Raw, Struct, ValidationError, json
from msgspec.structs import asdict, replace

from turnmeter.ingest.formats.traffic import body_of, seconds_of
from turnmeter.ingest.lenient_json import decode_or_mend
from turnmeter.ingest.log import Log
from turnmeter.ingest.threader import threads_of
from turnmeter.model.thread import Count, Depth, Flag, Thread
from turnmeter.providers import converse
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import MALFORMED, name_of

_VERBS: Final = {"Converse": "converse", "ConverseStream": "converse", "CountTokens": "count-tokens"}
_LARGEST_ENTRY: Final = 1 << 20  # each body is logged inline only up to 100 kB
_SCHEMA: Final = re.compile(rb'"schemaType\\?"\s*:\s*\\?"ModelInvocationLog')
_ENTRY_KEY: Final = re.compile(rb'"(schemaType|modelId)\\?"\s*:')
_DOCUMENT: Final = re.compile(rb'\s*(\[|\{\s*(\n|"(events|logEvents|messageType)"))')


class _Side(Struct, gc=False):
    """An entry's `input` or `output`. A body is absent if it was large, or if text is not logged."""

    inputBodyJson: Raw = Raw()
    outputBodyJson: Raw = Raw()
    inputTokenCount: Count | None = None
    cacheReadInputTokenCount: Count | None = None
    cacheWriteInputTokenCount: Count | None = None
    outputTokenCount: Count | None = None


class _Identity(Struct, gc=False):
    arn: str = ""


class _Entry(Struct, gc=False):
    """An entry, or one of the envelopes that CloudWatch puts around entries."""

    modelId: str = ""
    timestamp: str | float | None = None
    requestId: str = ""
    operation: str = ""
    errorCode: str | None = None
    identity: _Identity | None = None
    input: _Side | None = None
    output: _Side | None = None
    message: str = ""
    events: "list[_Entry]" = []
    logEvents: "list[_Entry]" = []


_ENTRIES: Final = json.Decoder(_Entry | list[_Entry])


def recognises(log: Log) -> bool:
    if not _ENTRY_KEY.search(log.head):
        return False
    # Bedrock writes the schema's name last, after bodies that can be longer than the head.
    with log.open() as file:
        return bool(_SCHEMA.search(file.read(_LARGEST_ENTRY)))


def read(log: Log) -> Iterator[Thread]:
    by_user: dict[str, list[Exchange]] = defaultdict(list)
    for number, text in _texts(log):
        try:
            for entry in _entries(text):
                if exchange := _exchange_of(entry):
                    by_user[entry.identity.arn if entry.identity else ""].append(exchange)
                    if exchange.problem:
                        log.report(number, exchange.problem)
        except MALFORMED as error:
            log.report(number, error if isinstance(error, ValidationError) else "not an invocation log entry")
    for arn, exchanges in by_user.items():
        for thread in threads_of(exchanges):
            thread.user = arn.rpartition("/")[2]
            thread.depth = Depth.BODIES if thread.blocks else Depth.COUNTS
            yield thread


def _texts(log: Log) -> Iterable[tuple[int, bytes]]:
    if _DOCUMENT.match(log.head) and not re.search(rb"\}\s*\n\{", log.head):
        return [(0, log.content())]
    return log.numbered(cast("json.Decoder[bytes]", _Undated))


class _Undated:
    """An export from CloudWatch to S3 puts a time before each entry."""

    @staticmethod
    def decode(line: bytes) -> bytes:
        return line[max(line.find(b"{"), 0) :]


def _entries(text: bytes | str) -> Iterator[_Entry]:
    found = decode_or_mend(_ENTRIES, text)
    for envelope in found if isinstance(found, list) else [found]:
        for entry in envelope.events or envelope.logEvents or [envelope]:
            if entry.modelId:
                yield entry
            elif entry.message.startswith("{"):  # Bedrock also logs a sentence, to check its permissions
                yield from _entries(entry.message)


def _exchange_of(entry: _Entry) -> Exchange | None:
    sent, answered = entry.input or _Side(), entry.output or _Side()
    verb = _VERBS.get(entry.operation, "invoke")
    exchange = exchange_of(
        f"https://bedrock-runtime/model/{entry.modelId}/{verb}",
        200,
        body_of(sent.inputBodyJson),
        body_of(answered.outputBodyJson),
        time=seconds_of(entry.timestamp),
        request_id=name_of(entry.requestId),
        error=name_of(entry.errorCode),
    )
    if not exchange:
        return None
    exchange.identity = entry.requestId
    call = exchange.calls[-1]
    # Some bodies have no usage, and some leave out the cache counts that the entry has.
    lacks_cache = not call.cache_read + call.cache_write and len(exchange.calls) == 1 and not call.error
    has_cache = sent.cacheReadInputTokenCount or sent.cacheWriteInputTokenCount
    if sent.inputTokenCount is not None and (call.flags & Flag.NO_USAGE or (lacks_cache and has_cache)):
        counts = {name: count for name, count in asdict(sent).items() if isinstance(count, int)}
        output = answered.outputTokenCount or call.output
        usage = converse.call_of(counts | {"outputTokenCount": output}, call.setup)
        exchange.calls[-1] = replace(
            call,
            input=usage.input,
            cache_write=usage.cache_write,
            cache_read=usage.cache_read,
            output=usage.output,
            flags=usage.flags,
        )
    elif entry.errorCode and not answered.outputBodyJson:
        call.flags &= ~Flag.NO_USAGE  # refused, so not billed
    return exchange
