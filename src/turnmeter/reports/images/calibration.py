"""Tests the image rules against recorded usage, and says which have drifted.

A call measures its images if the provider counts image tokens apart, or if the same request was also
sent without them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from statistics import median
from typing import Final, Literal, NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.engine.sizing import lay_out
from turnmeter.model.thread import Call, Image, Kind, Meter, Setup, Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.rules.images import Rule, rule_of
from turnmeter.rules.images.methods import apply, interval

FRAMING_TOKENS: Final = 8  # that may wrap an image; a difference between two calls includes them


class Check(NamedTuple):
    """What a call's images were billed, beside what the rules say. `predicted` is None with no rule."""

    model: str
    platform: str
    method: Literal["modality", "pair"]
    images: tuple[Image, ...]
    time: float | None
    recorded: int
    predicted: int | None
    agrees: bool | None


class RuleVerdict(Struct, frozen=True):
    """How one model's rule fared by one method. Errors are billed less predicted tokens."""

    model: str
    platform: str
    method: Literal["modality", "pair"]
    verdict: Literal["agrees", "drifted", "no rule"]
    checks: int
    disagreeing: int
    median_error: float | None
    largest_error: int | None
    drifted_since: str | None
    example_sizes: str
    example_recorded: int
    example_predicted: int | None


class CalibrationTotal(Struct, frozen=True):
    checks: int
    drifted: int
    untested_calls: int


class Calibration(Struct, frozen=True):
    rows: list[RuleVerdict]
    total: CalibrationTotal
    notes: list[str]


def check(
    setup: Setup,
    time: float | None,
    images: tuple[Image, ...],
    recorded: int,
    method: Literal["modality", "pair"],
    own: tuple[Rule, ...],
) -> Check:
    facts = setup.model, setup.platform, method, images, time, recorded
    predicted = low = high = 0
    for image in images:
        rule = rule_of(setup, image.detail, time, own)
        if rule is None:
            return Check(*facts, None, None)
        least, most = interval(rule, image.width, image.height)
        predicted += apply(rule, image.width, image.height).tokens
        low += least
        high += most
    slack = FRAMING_TOKENS * len(images) if method == "pair" else 0
    return Check(*facts, predicted, low - slack <= recorded <= high + slack)


class _Evidence:
    def __init__(self) -> None:
        self.checks: list[Check] = []
        self.calls = 0  # with images
        self.plain: dict[int, int] = {}  # prompt sizes of requests with no image, by their content
        self.with_images: list[tuple[int, Call, tuple[Image, ...]]] = []


def _prompts(thread: Thread) -> Iterator[tuple[Call, int, tuple[Image, ...], bool]]:
    """Each step, a hash of all but its images, those images, and whether it holds other media."""
    layout = lay_out(thread)
    for stretch in layout.stretches:
        content = known = 0
        opaque = False
        images: tuple[Image, ...] = ()
        for index, count in stretch.steps:
            for slot in stretch.slots[known:count]:
                block = layout.blocks[slot]
                opaque |= block.kind in (Kind.DOCUMENT, Kind.HISTORY)
                if block.image:
                    images += (block.image,)
                    opaque |= not block.image.width
                elif block.fingerprint:
                    content = hash((content, block.fingerprint))
            known = count
            yield thread.calls[index], content, images, opaque


def _gather(scope: Scope, threads: Iterable[Thread]) -> _Evidence:
    found = _Evidence()
    for thread in threads:
        if not (any(call.request for call in thread.calls) or any(block.image for block in thread.blocks)):
            continue
        for call, content, images, opaque in _prompts(thread):
            if not scope.selection.bills(call):
                continue
            found.calls += bool(images)
            if opaque:
                continue
            counted = (call.meters or {}).get(Meter.IMAGE_INPUT)
            if images and counted and call.input == call.prompt:  # the count leaves out cached images
                own = scope.prices.image_rules
                found.checks.append(check(call.setup, call.time, images, counted, "modality", own))
            elif call.request:
                names = repr((call.setup.model, call.setup.platform, sorted(call.request.parameters.items())))
                key = fingerprint(f"{content} {names}".encode())
                if images:
                    found.with_images.append((key, call, images))
                else:
                    found.plain[key] = call.prompt
    return found


def calibrate(store: Store, scope: Scope) -> Calibration:
    parts = list(store.map(partial(_gather, scope), scope.selection))
    plain = {key: prompt for part in parts for key, prompt in part.plain.items()}
    checks = [one for part in parts for one in part.checks] + [
        check(call.setup, call.time, images, call.prompt - plain[key], "pair", scope.prices.image_rules)
        for part in parts
        for key, call, images in part.with_images
        if key in plain
    ]
    groups: defaultdict[tuple[str, str, str], list[Check]] = defaultdict(list)
    for one in sorted(checks, key=lambda one: one.time or 0):
        groups[one.model, one.platform, one.method].append(one)
    rows = [_verdict(groups[key], scope) for key in sorted(groups)]
    untested = sum(part.calls for part in parts) - len(checks)
    notes = []
    if untested:
        notes.append(
            f"{untested:,} calls with images measure nothing: they have no count of image tokens, and no "
            "twin without the images. turnmeter.calibrate_images makes such a pair."
        )
    drifted = sum(row.verdict == "drifted" for row in rows)
    return Calibration(rows, CalibrationTotal(len(checks), drifted, untested), notes)


def _verdict(checks: list[Check], scope: Scope) -> RuleVerdict:
    errors = [one.recorded - one.predicted for one in checks if one.predicted is not None]
    off = [one for one in checks if one.agrees is False]
    shown = (off or checks)[-1]
    return RuleVerdict(
        model=shown.model,
        platform=shown.platform,
        method=shown.method,
        verdict="drifted" if off else "agrees" if errors else "no rule",
        checks=len(checks),
        disagreeing=len(off),
        median_error=median(errors) if errors else None,
        largest_error=max(errors, key=abs, default=None),
        drifted_since=scope.selection.stamp(next((one.time for one in off if one.time), None)),
        example_sizes=", ".join(dict.fromkeys(f"{x.width}×{x.height}" for x in shown.images)),
        example_recorded=shown.recorded,
        example_predicted=shown.predicted,
    )
