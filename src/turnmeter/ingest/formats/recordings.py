"""What `turnmeter.meter` and `turnmeter record` wrote: the calls and attempts of one process."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec import DecodeError, json, msgpack

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.recording_lines import (
    FORMAT,
    Answered,
    Fee,
    Line,
    Recording,
    Sent,
    Tried,
    unpacked,
)
from turnmeter.ingest.log import Log
from turnmeter.ingest.threader import threads_of
from turnmeter.model.thread import Block, Call, Depth, Thread
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange

_LINE: Final = json.Decoder(Line)


def recognises(log: Log) -> bool:
    return bool(re.match(rb'\s*\{[^\n{]*"turnmeter"\s*:\s*"recording"', log.head))


def read(log: Log) -> Iterator[Thread]:
    _check_format(log)
    head = Recording(FORMAT, "", "api")
    requests: dict[tuple[str, int], Answered] = {}
    prompts: dict[int, list[Block]] = {}
    attempts: dict[str, Tried] = {}
    fees: dict[str, list[Call]] = defaultdict(list)
    heads: dict[str, Recording] = {}  # by attempt, as recordings may have been joined into one file
    for place, line in log.numbered(_LINE):
        if not _is_sound(line):
            log.report(place, "it holds a number out of range")
            continue
        match line:
            case Recording():
                head, prompts = line, {}
            case Tried():
                attempts[line.attempt.id], heads[line.attempt.id] = line, head
            case Fee():
                fees[line.attempt].append(line.call)
            case Sent():
                unanswered = Answered(line.number, Exchange([line.call]), [], line.attempt, line.retry_group)
                requests[head.id, line.number] = unanswered
            case Answered() if line.exchange.calls:
                requests[head.id, line.number] = line
                try:
                    line.exchange.prompt = prompts[line.number] = unpacked(line.prompt, prompts)
                except KeyError:
                    line.exchange.calls[-1].request, line.exchange.previous = None, ""
                    log.report(place, "it builds on a damaged line, so only its usage is counted")
                if line.exchange.problem:
                    log.report(place, line.exchange.problem)

    by_attempt = _exchanges_by_attempt(requests)
    for name in dict.fromkeys([*by_attempt, *attempts, *fees]):
        own = heads.get(name, head)
        threads = list(threads_of(by_attempt.get(name, ()), own.agent))
        tried = attempts.get(name)
        if name in fees or (tried and not threads):
            # Fees are no steps of a conversation, and an attempt counts even if it made no call.
            extras = Thread(f"{own.id}/{name}", own.agent, name, Depth.BODIES)
            extras.calls, extras.started = fees.get(name, []), tried.started if tried else None
            threads.append(extras)
        for thread in threads:
            thread.project, thread.session = own.project, name or thread.session
            thread.attempt = tried.attempt if tried else None
        yield from threads


def _is_sound(line: Line) -> bool:
    try:
        msgpack.encode(line)  # as the ledger will have to
    except OverflowError:
        return False
    exchange = line.exchange if isinstance(line, Answered) else Exchange([])
    return all(0 <= place < len(exchange.output) for place in exchange.items.values())


def _check_format(log: Log) -> None:
    try:
        written = json.decode(log.head.partition(b"\n")[0], type=Recording).format
    except DecodeError:
        return
    if written > FORMAT:
        raise TurnmeterError(f"it is a recording of format {written}; upgrade turnmeter to read it")


def _exchanges_by_attempt(requests: dict[tuple[str, int], Answered]) -> dict[str, list[Exchange]]:
    tries = Counter(line.retry_group for line in requests.values())
    ids = Counter(line.exchange.calls[-1].id for line in requests.values() if not line.exchange.fetches)
    found: dict[str, list[Exchange]] = defaultdict(list)
    for (recording, number), line in requests.items():
        exchange, call = line.exchange, line.exchange.calls[-1]
        exchange.identity = f"{recording}#{number}"
        if tries[line.retry_group] > 1:
            call.retry_group = line.retry_group
        if ids[call.id] > 1:  # a server that repeats an id still answered each request
            call.id = call.request_id = ""
        if call.request_id and not call.prompt:  # `record` and `meter` may both have seen it fail
            call.keys = call.seeks = (call_key(f"{call.request_id} {call.error}", 0),)
        found[line.attempt].append(exchange)
    return found
