"""Reads what `turnmeter.meter` and `turnmeter record` wrote: the calls and attempts of one process."""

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
    Header,
    Line,
    Sent,
    Tried,
    request_key,
    unpacked,
)
from turnmeter.ingest.log import Log
from turnmeter.ingest.threader import threads_of
from turnmeter.model.thread import Block, Call, Depth, Thread
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange

_LINE: Final = json.Decoder(Line)
_OWN_LINE: Final = re.compile(
    rb'(?m)^[ \t]*\{[^\n{]*"turnmeter"\s*:\s*"(?:recording|tried|fee|sent|answered)"'
)


def recognises(log: Log) -> bool:
    return b'"turnmeter"' in log.head and bool(_OWN_LINE.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    _check_format(log)
    recording = _Recording(log)
    for place, line in log.numbered(_LINE):
        if _is_sound(line):
            recording.add(place, line)
        else:
            log.report(place, "it holds a number out of range")
    return recording.threads()


class _Recording:
    """The lines of a file so far. Several recordings may have been joined into it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._header = Header(FORMAT, "", "api")
        self._prompts: dict[int, list[Block]] = {}
        self._requests: dict[tuple[str, int], Answered] = {}
        # The rest are by the id of an attempt.
        self._attempts: dict[str, Tried] = {}
        self._fees: dict[str, list[Call]] = defaultdict(list)
        self._headers: dict[str, Header] = {}

    def add(self, place: int, line: Line) -> None:
        match line:
            case Header():
                self._header = line
                self._prompts = {}
            case Tried():
                self._attempts[line.attempt.id] = line
                self._headers[line.attempt.id] = self._header
            case Fee():
                self._fees[line.attempt].append(line.call)
            case Sent():
                unanswered = Answered(line.number, Exchange([line.call]), [], line.attempt, line.retry_group)
                self._requests[self._header.id, line.number] = unanswered
            case Answered() if line.exchange.calls:
                self._requests[self._header.id, line.number] = line
                self._unpack_prompt(place, line)

    def _unpack_prompt(self, place: int, line: Answered) -> None:
        exchange = line.exchange
        try:
            exchange.prompt = self._prompts[line.number] = unpacked(line.prompt, self._prompts)
        except KeyError:
            exchange.calls[-1].request = None
            exchange.previous = ""
            self._log.report(place, "it builds on a damaged line, so only its usage is counted")
        if exchange.problem:
            self._log.report(place, exchange.problem)

    def threads(self) -> Iterator[Thread]:
        by_attempt = _exchanges_by_attempt(self._requests)
        subagents = {
            x.exchange.calls[-1].setup.span: x.subagent for x in self._requests.values() if x.subagent
        }
        for name in dict.fromkeys([*by_attempt, *self._attempts, *self._fees]):
            header, tried = self._headers.get(name, self._header), self._attempts.get(name)
            threads = list(threads_of(by_attempt.get(name, ()), header.agent))
            for thread in threads:
                thread.subagent = subagents.get(thread.calls[-1].setup.span, "")
            if name in self._fees or (tried and not threads):
                # Fees are no steps of a conversation, and an attempt counts even if it made no call.
                extras = Thread(f"{header.id}/{name}", header.agent, name, Depth.BODIES)
                extras.calls = self._fees.get(name, [])
                extras.started = tried.started if tried else None
                threads.append(extras)
            for thread in threads:
                thread.project = header.project
                thread.session = name or thread.session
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
        written = json.decode(log.head.partition(b"\n")[0], type=Header).format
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
            _add_key(call, call_key(f"{call.request_id} {call.error}", 0))
        if line.retry_group:
            for place, part in enumerate(reversed(exchange.calls)):
                _add_key(part, request_key(line, place))
        found[line.attempt].append(exchange)
    return found


def _add_key(call: Call, key: int) -> None:
    call.keys += (key,)
    call.seeks += (key,)
