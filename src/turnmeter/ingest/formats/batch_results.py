"""Reads the result file of a batch: Anthropic's, OpenAI's, Gemini's, Vertex's or Bedrock's."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import json
from xxhash import xxh3_64_hexdigest

from turnmeter.ingest.log import Log
from turnmeter.ingest.threader import threads_of
from turnmeter.model.thread import Thread
from turnmeter.providers.batches import Results
from turnmeter.providers.exchange import Exchange
from turnmeter.providers.wire import MALFORMED, Json

_LINE: Final = json.Decoder(Json)
_SIGNS: Final = (
    (rb'"custom_id"', rb'"result"\s*:\s*\{'),
    (rb'"custom_id"', rb'"status_code"|"response"\s*:\s*null'),
    (rb'"modelInput"', rb'"modelOutput"|"recordId"'),
    (rb'"key"|"processed_time"', rb'"usageMetadata"'),
)
_BATCH_ID: Final = re.compile(r"(?:msgbatch|batch)_[A-Za-z0-9]{12,}")  # as the consoles name their downloads


def recognises(log: Log) -> bool:
    if not log.head.lstrip().startswith(b"{") or not re.search(
        rb'"(custom_id|modelInput|usageMetadata)"', log.head
    ):
        return False
    return any(all(re.search(sign, log.head) for sign in signs) for signs in _SIGNS)


def read(log: Log) -> Iterable[Thread]:
    return threads_of(_exchanges(log))


def _exchanges(log: Log) -> Iterator[Exchange]:
    named = _BATCH_ID.search(os.path.basename(log.path))
    results = Results(named[0] if named else "")
    for number, record in log.numbered(_LINE):
        try:
            exchange = results.read(record)
        except MALFORMED:
            exchange = None
        if exchange is None or exchange.problem:
            log.report(number, exchange.problem if exchange else "it is not the result of a request")
        if exchange:
            exchange.identity = xxh3_64_hexdigest(json.encode(record, order="sorted"))
            yield exchange
