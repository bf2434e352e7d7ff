"""Explains: what screenshots and other images cost an agent, for each step and each task."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from math import ceil
from operator import mul
from typing import Any, Final, TypeAlias

from msgspec import Struct, field

from turnmeter.analysis.attribution import _segments as segments
from turnmeter.analysis.books import Books
from turnmeter.analysis.report import LIST_PRICES, PERIODS, UNKNOWN, date_of
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.sizing import Layout, Stretch, lay_out
from turnmeter.model import Attempt, Call, Flag, Image, Kind, Money, Thread, dollars
from turnmeter.rules.images import image_tokens, own_rules
from turnmeter.rules.rates import Rates

Key: TypeAlias = tuple[str, ...]

GROUPS: Final = ("model", "version", *PERIODS, "config", "task", "session", "project", "agent")
DEFAULT_GROUPS: Final = ("model", "version", "day")


class Looks(Struct):
    """Sums over steps. An image is counted once in `images`, and in `reads` for each step that sends it."""

    steps: int = 0
    prompt: int = 0
    images: int = 0
    new_tokens: int = 0
    reads: int = 0
    tokens: int = 0
    cached: int = 0
    cache_unknown: int = 0
    cost: Money = 0
    unpriced_tokens: int = 0
    estimated_images: int = 0
    frames: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Looks") -> None:
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.frames.update(other.frames)


class _Run(Struct):
    """An attempt, or a session that stands for one."""

    attempt: Attempt | None = None
    groups: defaultdict[Key, Looks] = field(default_factory=lambda: defaultdict(Looks))

    def total(self) -> Looks:
        return _sum(self.groups.values())


class _ImageSpans:
    """Where the images lie in the prompts of one stretch."""

    def __init__(self, layout: Layout, stretch: Stretch) -> None:
        self.blocks = [layout.blocks[slot] for slot in stretch.slots]
        self.is_image = [block.kind is Kind.IMAGE for block in self.blocks]
        self.offsets = list(accumulate(stretch.tokens, initial=0))
        self.counts = list(accumulate(self.is_image, initial=0))
        self.sums = list(accumulate(map(mul, stretch.tokens, self.is_image), initial=0))

    def tokens_before(self, offset: int) -> int:
        at = bisect_right(self.offsets, offset) - 1
        inside = at < len(self.is_image) and self.is_image[at]
        return self.sums[at] + (offset - self.offsets[at] if inside else 0)

    def charge(self, looks: Looks, call: Call, count: int, rates: Rates) -> None:
        looks.reads += self.counts[count]
        looks.tokens += self.sums[count]
        looks.cached += self.tokens_before(call.cache_read)
        if call.flags & Flag.CACHE_UNKNOWN:
            looks.cache_unknown += self.sums[count]
        start = 0
        for name, length, rate in segments(call, rates):
            tokens = self.tokens_before(start + length) - self.tokens_before(start)
            looks.cost += tokens * rate
            looks.unpriced_tokens += tokens * (name in rates.missing)
            start += length


def _add_thread(run: _Run, thread: Thread, scope: Scope, key_of: Callable[[Call], Key]) -> None:
    for call in thread.calls:
        if call.is_step and scope.selection.bills(call):
            looks = run.groups[key_of(call)]
            looks.steps += 1
            looks.prompt += call.prompt
    if not any(block.kind is Kind.IMAGE for block in thread.blocks):
        return
    own = own_rules(scope.prices.settings)
    layout, previous = lay_out(thread), -1
    for stretch in layout.stretches:
        spans, known = _ImageSpans(layout, stretch), 0
        for index, count in stretch.steps:
            call = thread.calls[index]
            if scope.selection.bills(call):
                looks = run.groups[key_of(call)]
                spans.charge(looks, call, count, scope.prices.of(call))
                for at in range(known, count):
                    if spans.is_image[at] and spans.blocks[at].enters > previous:
                        image = spans.blocks[at].image or Image()
                        looks.images += 1
                        looks.new_tokens += stretch.tokens[at]
                        looks.estimated_images += not image_tokens(image, call.setup, call.time, own)
                        looks.frames[f"{image.width}×{image.height}" if image.width else UNKNOWN] += 1
            known, previous = count, index


def _namer(thread: Thread, scope: Scope, by: tuple[str, ...]) -> Callable[[Call], Key]:
    tags = thread.attempt.tags if thread.attempt else {}
    # A vendor's computer or browser tool has its dated type as its target.
    tool = next(
        (x.target for x in thread.blocks if x.kind is Kind.TOOL_DEFINITION and _is_screen_tool(x.target)), ""
    )
    fixed = {
        "config": tags.get("config", ""),
        "task": thread.attempt.task if thread.attempt else "",
        "session": thread.session,
        "project": thread.project,
        "agent": thread.agent,
    }

    def name(group: str, call: Call) -> str:
        if group in PERIODS:
            return "" if call.time is None else PERIODS[group](date_of(call.time, scope.selection))
        if group == "version":
            return tags.get("tool_version") or tool or f"{thread.agent} {call.setup.version}".strip()
        return call.setup.model if group == "model" else fixed[group]

    return lambda call: tuple([name(group, call) or UNKNOWN for group in by])


def _is_screen_tool(name: str) -> bool:
    return name.startswith(("computer", "browser"))


def _runs_of(scope: Scope, by: tuple[str, ...], threads: Iterable[Thread]) -> list[tuple[Key, _Run]]:
    found: list[tuple[Key, _Run]] = []
    for thread in threads:
        run = _Run(attempt := thread.attempt)
        _add_thread(run, thread, scope, _namer(thread, scope, by))
        key = ("task", attempt.task, attempt.id) if attempt else ("session", thread.agent, thread.session)
        found.append((key, run))
    return found


def screens(books: Books, scope: Scope, by: tuple[str, ...] = DEFAULT_GROUPS) -> dict[str, Any]:
    """Rows, a total and notes, ready for JSON. Only attempts and sessions that sent an image count."""
    runs: defaultdict[Key, _Run] = defaultdict(_Run)
    for part in books.map(partial(_runs_of, scope, by), scope.selection):
        for key, more in part:
            run = runs[key]
            if run.attempt is None or run.attempt.success is None:
                run.attempt = more.attempt
            for group, looks in more.groups.items():
                run.groups[group].add(looks)
    pictured = [run for run in runs.values() if any(looks.reads for looks in run.groups.values())]
    sums: defaultdict[Key, Looks] = defaultdict(Looks)
    homes: defaultdict[Key, list[_Run]] = defaultdict(list)
    for run in pictured:
        for group, looks in run.groups.items():
            sums[group].add(looks)
        # A task is never split: it stands where most of its image tokens are.
        homes[max(sorted(run.groups), key=lambda group: run.groups[group].tokens)].append(run)
    total = _sum(sums.values())
    return {
        "rows": [
            dict(zip(by, group, strict=True)) | _per_step(sums[group]) | _per_task(homes[group])
            for group in sorted(sums)
            if sums[group].reads
        ],
        "total": _per_step(total) | _per_task(pictured),
        "notes": list(_notes(total, pictured)),
    }


def _sum(parts: Iterable[Looks]) -> Looks:
    total = Looks()
    for part in parts:
        total.add(part)
    return total


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _per_step(looks: Looks) -> dict[str, Any]:
    return {
        "frame": min(looks.frames, key=lambda size: (-looks.frames[size], size), default=None),
        "steps": looks.steps,
        "images": looks.images,
        "image_reads": looks.reads,
        "image_tokens": looks.tokens,
        "tokens_per_image": _ratio(looks.new_tokens, looks.images),
        "visual_tokens_per_step": _ratio(looks.tokens, looks.steps),
        "image_cache_hit_rate": _ratio(looks.cached, looks.tokens - looks.cache_unknown),
        "image_share_of_input": _ratio(looks.tokens, looks.prompt),
        "cost_usd": dollars(looks.cost) if looks.cost or not looks.unpriced_tokens else None,
        "unpriced_tokens": looks.unpriced_tokens,
    }


def _per_task(runs: list[_Run]) -> dict[str, Any]:
    """Failed attempts' reads count against the completed tasks. With no outcome at all, each run is one."""
    totals = [run.total() for run in runs]
    judged = [
        (run.attempt, total)
        for run, total in zip(runs, totals, strict=True)
        if run.attempt and run.attempt.success is not None
    ]
    succeeded = [attempt.task for attempt, _ in judged if attempt.success]
    reads = sum(total.reads for total in ([total for _, total in judged] or totals))
    tokens = sorted(total.tokens for total in totals)
    return {
        "attempts": len(runs),
        "completed_tasks": len(set(succeeded)) if judged else None,
        "image_reads_per_completed_task": _ratio(reads, len(set(succeeded)) if judged else len(runs)),
        "image_reads_per_success": _ratio(reads, len(succeeded)),
        "steps_per_task": _ratio(sum(total.steps for total in totals), len(runs)),
        # By nearest rank, so that each is the figure of a real task.
        "p50_image_tokens_per_task": tokens[ceil(len(tokens) * 50 / 100) - 1] if tokens else None,
        "p95_image_tokens_per_task": tokens[ceil(len(tokens) * 95 / 100) - 1] if tokens else None,
    }


def _notes(total: Looks, runs: list[_Run]) -> Iterator[str]:
    if sessions := sum(run.attempt is None for run in runs):
        yield f"{sessions:,} of {len(runs):,} runs name no task, so a session stands for a task."
    unjudged = sum(run.attempt is None or run.attempt.success is None for run in runs)
    if unjudged == len(runs) > 0:
        yield "No outcome is recorded, so every task counts as completed."
    elif unjudged:
        yield f"{unjudged:,} runs have no outcome and are left out of the reads per completed task."
    if total.estimated_images:
        yield f"Tokens are estimated for images with no known size or rule: {total.estimated_images:,}."
    if total.unpriced_tokens:
        yield f"{total.unpriced_tokens:,} image tokens are unpriced; add rates or aliases in the settings."
    yield LIST_PRICES
