"""A report with one row for each call."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

from turnmeter.engine.images import SentImages, images_by_call
from turnmeter.engine.samples import sample_of
from turnmeter.engine.tallies import tallies_of
from turnmeter.model.cost import dollars
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Call, Flag, Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.disk_rows import DiskRows
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill
from turnmeter.reports.results import Row, cells_of
from turnmeter.reports.usage import Figures, Report, total_of


class CallFigures(Figures):
    time: str | None
    purpose: str
    error: str
    retry_group: str
    sent_twice: bool
    recorded_cost_usd: float | None
    images: int  # in its prompt, new or carried
    image_sizes: str
    image_detail: str


_Listed: TypeAlias = tuple[Sample, Row[CallFigures]]


def list_calls(store: Store, scope: Scope) -> DiskRows:
    """The cells of each call's row, in order of time, with the undated ones last."""
    return DiskRows(chain.from_iterable(store.map(partial(_cells_of, scope), scope.selection)))


def costliest_calls(store: Store, scope: Scope, top: int) -> Report[CallFigures]:
    parts = list(store.map(partial(_costliest_of, scope, top), scope.selection))
    ranked = sorted((call for calls, _ in parts for call in calls), key=_rank)
    others = [*(sample for sample, _ in ranked[top:]), *(rest for _, rest in parts)]
    rest, billed = Sample.sum(others), bill(store, scope)
    rows = [row for _, row in ranked[:top]]
    return Report(rows, total_of(billed), billed.notes, Figures.of(rest) if rest.usage.calls else None)


def _rank(listed: _Listed) -> tuple[int, int, str]:
    sample, row = listed
    return -sample.cost.amount, -sample.cost.unpriced_tokens, row.labels["call"]


def _costliest_of(scope: Scope, top: int, threads: Iterable[Thread]) -> tuple[list[_Listed], Sample]:
    ranked = sorted(_listed(scope, threads), key=_rank)
    return ranked[:top], Sample.sum([sample for sample, _ in ranked[top:]])


def _cells_of(scope: Scope, threads: Iterable[Thread]) -> list[tuple[float, Mapping[str, Any]]]:
    return [(sample.usage.started, cells_of(row)) for sample, row in _listed(scope, threads)]


def _listed(scope: Scope, threads: Iterable[Thread]) -> Iterator[_Listed]:
    for thread in threads:
        for call, images in zip(thread.calls, images_by_call(thread), strict=True):
            if scope.selection.bills(call) and not call.flags & Flag.READING:
                sample = sample_of(tallies_of([call])[0], scope.prices.of(call))
                yield sample, _row_of(thread, call, sample, images, scope)


def _row_of(thread: Thread, call: Call, sample: Sample, images: SentImages, scope: Scope) -> Row[CallFigures]:
    labels = {
        "call": call.id or call.request_id or f"{thread.id}:{(call.seeks or (0,))[0]:x}",
        "agent": thread.agent,
        "session": thread.session,
        "thread": thread.id,
        "model": call.setup.model or UNKNOWN,
    }
    figures = CallFigures.of(
        sample,
        time=scope.selection.stamp(call.time),
        purpose=call.purpose,
        error=call.error,
        retry_group=call.retry_group,
        sent_twice=bool(call.flags & Flag.SENT_TWICE),
        recorded_cost_usd=None if call.recorded_cost is None else dollars(call.recorded_cost),
        images=images.number,
        image_sizes=images.sizes,
        image_detail=images.detail,
    )
    return Row(labels, figures)
