"""One input file, as a reader sees it: plain or compressed, read in bounded memory, with its problems."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, Any, ClassVar, Final, NamedTuple, Protocol, TypeVar

from msgspec import DecodeError, Raw, json

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.lenient_json import decode_or_mend
from turnmeter.ingest.unpacking import codec_of, unpacked
from turnmeter.model.thread import Problem, Thread

T = TypeVar("T")

HEAD_BYTES: Final = 1 << 16
CHUNK_BYTES: Final = 1 << 19  # stays in the processor's cache between reading and decoding
MAX_LINE_BYTES: Final = 128 << 20
MAX_DOCUMENT_BYTES: Final = 512 << 20
MAX_PROBLEMS: Final = 100

_OPENING_BYTES: Final = 8  # enough for any signature
_BAD_OPENING_LINES: Final = 10
_ANY_VALUE: Final = json.Decoder(Raw)
_BOM: Final = b"\xef\xbb\xbf"
_HOPELESS_LINES: Final = 20_000  # bad ones in a single chunk; no log's lines are so short
_CUT_SHORT: Final = "its compressed data is cut short or damaged; only what comes before that is read"
_GIVEN_UP: Final = "it is no log from here on, so the rest is not read"
_UNDECODABLE: Final = (DecodeError, UnicodeError, RecursionError)


class Log:
    """An input file. It collects the problems that its reader reports."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self.skipped = 0  # counts on past the problems that are kept
        self.was_given_up = False
        with open(path, "rb", buffering=0) as file:
            opening = file.read(_OPENING_BYTES)
        self._codec = codec_of(opening)
        if self._codec:
            with self.open() as file:
                opening = file.read(_OPENING_BYTES)
        self._start = len(_BOM) if opening.startswith(_BOM) else 0

    @property
    def is_plain(self) -> bool:
        return not self._codec

    @cached_property
    def head(self) -> bytes:
        """The start of the content, after any bad lines. Readers know their formats by it."""
        with self.open() as file:
            head = file.read(HEAD_BYTES)[self._start :]
        first, newline, _ = head.partition(b"\n")
        is_sound = _is_object(first) if newline else first.lstrip().startswith((b"{", b"["))
        return head if is_sound else self._head_after_bad_lines() or head

    def _head_after_bad_lines(self) -> bytes:
        """Empty unless JSON lines follow. In one JSON document, no two whole lines in a row are objects."""
        with self.open() as file:
            file.readline(MAX_LINE_BYTES)
            for _ in range(_BAD_OPENING_LINES):
                if _is_object(line := file.readline(MAX_LINE_BYTES)):
                    following = file.readline(MAX_LINE_BYTES)
                    if not following or following.startswith(b"{"):
                        return (line + following + file.read(HEAD_BYTES))[:HEAD_BYTES]
        return b""

    def open(self) -> IO[bytes]:
        """The file's bytes, decompressed."""
        if not self._codec:
            return open(self.path, "rb")
        return unpacked(self.path, self._codec, self._report_damage)

    def _report_damage(self) -> None:
        if not any(problem.reason == _CUT_SHORT for problem in self.problems):  # it may be opened often
            self.skipped += 1
            self.problems.insert(0, Problem(self.path, 0, _CUT_SHORT))

    def report(self, line: int, reason: object) -> None:
        """Notes input that was left out. The reason must not quote content."""
        self.skipped += 1
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(self.path, line, str(reason).encode(errors="replace").decode()))

    def content(self) -> bytes:
        """The whole file, for formats that are one document."""
        with self.open() as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise TurnmeterError(f"a single document may have at most {MAX_DOCUMENT_BYTES >> 20} MB")
        return content[self._start :]

    def records(self, decoder: json.Decoder[T]) -> Iterator[T]:
        """Each JSON line. A bad line is reported and costs nothing else."""
        for batch in self.batches(decoder):
            yield from batch

    def batches(self, decoder: json.Decoder[T]) -> Iterator[list[T]]:
        """The same records in lists, which spares a hot loop one generator step a line."""
        return (self.decode(decoder, chunk) for chunk in self.chunks())

    def numbered(self, decoder: json.Decoder[T]) -> Iterator[tuple[int, T]]:
        """Each JSON line with its number, for readers that find faults of their own."""
        for chunk in self.chunks():
            yield from self._decode_each(decoder, chunk)

    def read_with(self, reader: "LineReader") -> Iterable[Thread]:
        for batch in self.batches(reader.decoder):
            reader.feed(batch)
        return reader.threads(self)

    def decode(self, decoder: json.Decoder[T], chunk: "Chunk") -> list[T]:
        try:
            return decoder.decode_lines(chunk.lines)
        except _UNDECODABLE:
            return [record for _, record in self._decode_each(decoder, chunk)]

    def _decode_each(self, decoder: json.Decoder[T], chunk: "Chunk") -> Iterator[tuple[int, T]]:
        first = chunk.counter.number_at(chunk.offset)
        for number, line in enumerate(bytes(chunk.lines).split(b"\n"), first):
            if line and not line.isspace():
                try:
                    record = decode_or_mend(decoder, line)
                except _UNDECODABLE as error:
                    self.report(number, error)
                else:
                    yield number, record

    def chunks(self, offset: int = 0) -> Iterator["Chunk"]:
        """The content from the start of a line on. Only the last chunk may end without a line break."""
        counter = _LineCounter(self)
        with self.open() as file:
            offset = file.seek(offset) if offset else len(file.read(self._start))
            while data := file.read(CHUNK_BYTES):
                whole, skipped = data.rfind(b"\n") + 1, self.skipped
                if whole:
                    yield Chunk(offset, memoryview(data)[:whole], counter)
                rest = file.readline(MAX_LINE_BYTES) if whole < len(data) else b""
                length = len(data) + len(rest)
                if len(rest) == MAX_LINE_BYTES:
                    number = counter.number_at(offset + whole)
                    self.report(number, f"the line is longer than {MAX_LINE_BYTES >> 20} MB")
                    while rest and not rest.endswith(b"\n"):
                        rest = file.readline(CHUNK_BYTES)
                        length += len(rest)
                elif whole < len(data):
                    yield Chunk(offset + whole, data[whole:] + rest, counter)
                offset += length
                if self.skipped - skipped > _HOPELESS_LINES:
                    self.problems.insert(0, Problem(self.path, counter.number_at(offset), _GIVEN_UP))
                    self.was_given_up = True
                    return


class Chunk(NamedTuple):
    """A run of lines, small enough to decode at once."""

    offset: int
    lines: bytes | memoryview
    counter: "_LineCounter"


class LineReader(Protocol):
    """A reader that can stop after any line and go on later. Its state can be pickled, and holds no text."""

    decoder: ClassVar[json.Decoder[Any]]

    def feed(self, lines: list[Any]) -> None: ...

    def threads(self, log: Log) -> Iterable[Thread]:
        """What it has read so far. This changes nothing in its state."""


def _is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(decode_or_mend(_ANY_VALUE, line))
    except _UNDECODABLE:
        return False


class _LineCounter:
    """Counts lines only when a number is needed, and never the same bytes twice."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._offset = 0
        self._number = 1
        self._file: IO[bytes] | None = None

    def number_at(self, offset: int) -> int:
        while self._offset < offset:
            self._file = self._file or self._log.open()
            data = self._file.read(min(CHUNK_BYTES, offset - self._offset))
            self._number += data.count(b"\n")
            self._offset += len(data) or offset
        return self._number

    def __del__(self) -> None:
        if self._file:
            self._file.close()
