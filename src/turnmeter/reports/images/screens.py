"""Explains: what screenshots and other images cost an agent, for each step and each task."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from operator import mul
from typing import Any, Final, TypeAlias

from msgspec import Struct, field

from turnmeter.engine.attribution import segments
from turnmeter.engine.sizing import Layout, Stretch, lay_out
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Attempt, Call, Flag, Image, Kind, Thread
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.tasks.attempts import all_runs, attempt_or_session, select
from turnmeter.reports.tasks.report import per, percentiles
from turnmeter.reports.usage import LIST_PRICES, PERIODS, UNKNOWN, date_of
from turnmeter.rules.images import image_tokens
from turnmeter.rules.prices.rates import Rates

Key: TypeAlias = tuple[str, ...]

GROUPS: Final = ("model", "version", *PERIODS, "config", "task", "session", "project", "agent")
DEFAULT_GROUPS: Final = ("model", "version", "day")


class ImageStats(Struct):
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

    def add(self, other: "ImageStats") -> None:
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.frames.update(other.frames)


_Task: TypeAlias = tuple[Attempt, ImageStats]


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

    def charge(self, looks: ImageStats, call: Call, count: int, rates: Rates) -> None:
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


def _looks_of(thread: Thread, scope: Scope, key_of: Callable[[Call], Key]) -> dict[Key, ImageStats]:
    groups: defaultdict[Key, ImageStats] = defaultdict(ImageStats)
    for call in thread.calls:
        if call.is_step and scope.selection.bills(call):
            looks = groups[key_of(call)]
            looks.steps += 1
            looks.prompt += call.prompt
    if not any(block.kind is Kind.IMAGE for block in thread.blocks):
        return groups
    own = scope.prices.image_rules
    layout, previous = lay_out(thread, own), -1
    for stretch in layout.stretches:
        spans, known = _ImageSpans(layout, stretch), 0
        for index, count in stretch.steps:
            call = thread.calls[index]
            if scope.selection.bills(call):
                looks = groups[key_of(call)]
                spans.charge(looks, call, count, scope.prices.of(call))
                for at in range(known, count):
                    if spans.is_image[at] and spans.blocks[at].enters > previous:
                        image = spans.blocks[at].image or Image()
                        looks.images += 1
                        looks.new_tokens += stretch.tokens[at]
                        looks.estimated_images += not image_tokens(image, call.setup, call.time, own)
                        looks.frames[f"{image.width}×{image.height}" if image.width else UNKNOWN] += 1
            known, previous = count, index
    return groups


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


def _looks_by_attempt(
    scope: Scope, by: tuple[str, ...], threads: Iterable[Thread]
) -> list[tuple[Key, dict[Key, ImageStats]]]:
    parts = ((attempt_or_session(part), part) for thread in threads for part in by_attempt(thread))
    return [((one.task, one.id), _looks_of(part, scope, _namer(part, scope, by))) for one, part in parts]


def screens(store: Store, scope: Scope, by: tuple[str, ...] = DEFAULT_GROUPS) -> dict[str, Any]:
    """Rows, a total and notes, ready for JSON, over the attempts and sessions that sent an image.

    The filters choose whole attempts, as they do for `tasks`.
    """
    whole = Scope(Selection(zone=scope.selection.zone), scope.prices)
    by_run: defaultdict[Key, defaultdict[Key, ImageStats]] = defaultdict(lambda: defaultdict(ImageStats))
    for batch in store.map(partial(_looks_by_attempt, whole, by), Selection(since=scope.selection.since)):
        for key, groups in batch:
            for group, looks in groups.items():
                by_run[key][group].add(looks)
    keys = {key for key, groups in by_run.items() if any(looks.reads for looks in groups.values())}
    pictured = [run for run in all_runs(store, scope) if run.key in keys] if keys else []
    attempts, sessions, notes = select(pictured, scope.selection, nested_apart=True)
    sums: defaultdict[Key, ImageStats] = defaultdict(ImageStats)
    homes: defaultdict[Key, list[_Task]] = defaultdict(list)
    for run in (*attempts, *sessions):
        groups = by_run[run.key]
        for group, looks in groups.items():
            sums[group].add(looks)
        # A task is never split: it stands where most of its image tokens are.
        home = max((looks.tokens, looks.reads, group) for group, looks in groups.items())[-1]
        homes[home].append((run.attempt, _sum(groups.values())))
    total, tasks = _sum(sums.values()), [task for home in homes.values() for task in home]
    judged = any(attempt.success is not None for attempt, _ in tasks)
    return {
        "rows": [
            dict(zip(by, group, strict=True)) | _per_step(sums[group]) | _per_task(homes[group], judged)
            for group in sorted(sums)
            if sums[group].reads
        ],
        "total": _per_step(total) | _per_task(tasks, judged),
        "notes": [*_notes(total, [attempt for attempt, _ in tasks], judged), *notes, LIST_PRICES],
    }


def _sum(parts: Iterable[ImageStats]) -> ImageStats:
    total = ImageStats()
    for part in parts:
        total.add(part)
    return total


def _per_step(looks: ImageStats) -> dict[str, Any]:
    return {
        "frame": min(looks.frames, key=lambda size: (-looks.frames[size], size), default=None),
        "steps": looks.steps,
        "images": looks.images,
        "image_reads": looks.reads,
        "image_tokens": looks.tokens,
        "tokens_per_image": per(looks.new_tokens, looks.images),
        "visual_tokens_per_step": per(looks.tokens, looks.steps),
        "image_cache_hit_rate": per(looks.cached, looks.tokens - looks.cache_unknown),
        "image_share_of_input": per(looks.tokens, looks.prompt),
        "cost_usd": dollars(looks.cost) if looks.cost or not looks.unpriced_tokens else None,
        "unpriced_tokens": looks.unpriced_tokens,
    }


def _per_task(tasks: list[_Task], judged: bool) -> dict[str, Any]:
    """Every attempt's reads count against the completed tasks. With no outcome at all, each is one."""
    succeeded = [attempt.task for attempt, _ in tasks if attempt.success]
    reads = sum(looks.reads for attempt, looks in tasks if attempt.task or not judged)
    p50, p95 = percentiles([looks.tokens for _, looks in tasks])
    return {
        "attempts": len(tasks),
        "completed_tasks": len(set(succeeded)) if judged else None,
        "image_reads_per_completed_task": per(reads, len(set(succeeded)) if judged else len(tasks)),
        "image_reads_per_success": per(reads, len(succeeded)),
        "steps_per_task": per(sum(looks.steps for _, looks in tasks), len(tasks)),
        "p50_image_tokens_per_task": p50,
        "p95_image_tokens_per_task": p95,
    }


def _notes(total: ImageStats, attempts: list[Attempt], judged: bool) -> Iterator[str]:
    if sessions := sum(not attempt.task for attempt in attempts):
        but = ", except in the reads per completed task" if judged else ""
        yield f"{sessions:,} of {len(attempts):,} runs name no task, so a session stands for a task{but}."
    if attempts and not judged:
        yield "No outcome is recorded, so every task counts as completed."
    if total.estimated_images:
        yield f"Tokens are estimated for images with no known size or rule: {total.estimated_images:,}."
    if total.unpriced_tokens:
        yield f"{total.unpriced_tokens:,} image tokens are unpriced; add rates or aliases in the settings."
