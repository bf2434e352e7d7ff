"""Inspect's logs: an `.eval` archive with a file for each sample, or one JSON document."""

import os
import re
from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.documents import parse, parse_record, parse_records
from turnmeter.ingest.formats.inspect_ai.buffer import buffered_samples
from turnmeter.ingest.formats.inspect_ai.records import Evaluation, Header, Sample
from turnmeter.ingest.formats.inspect_ai.sample import threads_of
from turnmeter.ingest.log import MAX_DOCUMENT_BYTES, Log
from turnmeter.ingest.unpacking import MAX_EXPANSION
from turnmeter.model.thread import Thread

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

_ZIP: Final = b"PK\x03\x04"
_FIRST_MEMBER: Final = (b"_journal/", b"samples/", b"header.json", b"summaries.json", b"reductions.json")
_NAME_AT: Final = 30  # in a zip's first header
_DOCUMENT: Final = re.compile(rb'\s*\{[^{]{0,200}"eval":\s*\{.*?"task_id"', re.DOTALL)
_ZSTANDARD: Final = 93  # a method that zipfile knows only from Python 3.14


def recognises(log: Log) -> bool:
    if log.head.startswith(_ZIP):
        return log.head.startswith(_FIRST_MEMBER, _NAME_AT)
    return bool(_DOCUMENT.match(log.head[:8000]))


def read(log: Log) -> Iterator[Thread]:
    if log.head.startswith(_ZIP):
        yield from _read_archive(log)
        return
    header = parse(log.content(), Header)
    written = set()
    for sample in parse_records(log, header.samples or (), Sample, "sample"):
        written.add((str(sample.id), sample.epoch))
        yield from threads_of(log, header.evaluation, sample)
    if header.status == "started":
        yield from _unfinished_threads(log, header.evaluation, written)


def _read_archive(log: Log) -> Iterator[Thread]:
    import zlib
    from zipfile import BadZipFile, ZipFile

    from zstandard import ZstdError

    damage = (BadZipFile, EOFError, NotImplementedError, ZstdError, zlib.error)
    try:
        with log.open() as file, ZipFile(file) as archive:
            members = {member.filename: member for member in archive.infolist()}  # the last of a name counts
            _check_size(log, [member.file_size for member in members.values()])
            opening = members.get("header.json") or members.get("_journal/start.json")
            if not opening:
                raise TurnmeterError("the archive has no header.json")
            evaluation = parse(_content(archive, opening), Header).evaluation
            written = set()
            for sample in _samples_in(log, archive, members, damage):
                written.add((str(sample.id), sample.epoch))
                yield from threads_of(log, evaluation, sample)
    except damage as error:
        raise TurnmeterError(f"the archive is cut short or damaged: {error}") from None
    if "header.json" not in members:  # which is written last
        yield from _unfinished_threads(log, evaluation, written)


def _samples_in(
    log: Log, archive: "ZipFile", members: "dict[str, ZipInfo]", damage: tuple[type[Exception], ...]
) -> Iterator[Sample]:
    for name, member in members.items():
        if name.startswith("samples/") and name.endswith(".json"):
            try:
                if sample := parse_record(log, _content(archive, member), Sample, name):
                    yield sample
            except damage:
                log.report(0, f"{name}: it is damaged")


def _unfinished_threads(log: Log, evaluation: Evaluation, written: set[tuple[str, int]]) -> Iterator[Thread]:
    for sample in buffered_samples(log):
        if (str(sample.id), sample.epoch) not in written:
            yield from threads_of(log, evaluation, sample)


def _check_size(log: Log, sizes: list[int]) -> None:
    if max(sizes, default=0) > MAX_DOCUMENT_BYTES:
        raise TurnmeterError(f"a sample may have at most {MAX_DOCUMENT_BYTES >> 20} MB")
    if sum(sizes) > max(os.path.getsize(log.path) * MAX_EXPANSION, MAX_DOCUMENT_BYTES):
        raise TurnmeterError(f"it expands more than {MAX_EXPANSION} times")


def _content(archive: "ZipFile", member: "ZipInfo") -> bytes:
    """Never more than the member says it holds."""
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as file:
            return file.read(member.file_size)
    from zstandard import ZstdDecompressor

    stored = copy(member)
    stored.compress_type, stored.file_size = 0, member.compress_size
    del stored.CRC  # it is of the decompressed bytes
    with archive.open(stored) as file:
        return ZstdDecompressor().stream_reader(file, read_across_frames=True).read(member.file_size)
