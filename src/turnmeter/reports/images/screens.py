"""What screenshots and other images cost an agent, for each step and each task."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from operator import mul
from typing import Final, TypeAlias

from msgspec import Struct, field, json

from turnmeter.engine.attribution import segments
from turnmeter.engine.sizing import Layout, Stretch, lay_out
from turnmeter.model.cost import Cost
from turnmeter.model.thread import Attempt, Call, Flag, Image, Kind, Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.labels import Labeller
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.results import LIST_PRICES, Row
from turnmeter.reports.tasks.attempts import all_runs, attempt_or_session, select
from turnmeter.reports.tasks.figures import per, percentiles
from turnmeter.rules.images import image_tokens
from turnmeter.rules.prices.rates import Rates

Key: TypeAlias = tuple[str, ...]

DEFAULT_GROUPS: Final = ("model", "version", "day")


class ImageStats(Struct, array_like=True):
    """Sums over steps. An image is counted once in `images`, and in `reads` for each step that sends it."""

    steps: int = 0
    prompt: int = 0
    images: int = 0
    new_tokens: int = 0
    reads: int = 0
    tokens: int = 0
    cached: int = 0
    cache_unknown: int = 0
    estimated_images: int = 0
    cost: Cost = field(default_factory=Cost)
    frames: list[str] = []  # the size of each image

    @classmethod
    def sum(cls, parts: Collection["ImageStats"]) -> "ImageStats":
        counts = [name for name in cls.__struct_fields__ if name not in ("cost", "frames")]
        return cls(
            **{name: sum(getattr(part, name) for part in parts) for name in counts},
            cost=Cost.sum([part.cost for part in parts]),
            frames=[frame for part in parts for frame in part.frames],
        )


class ScreenFigures(Struct):
    # Of the steps.
    frame: str | None
    steps: int
    images: int
    image_reads: int
    image_tokens: int
    tokens_per_image: float | None
    visual_tokens_per_step: float | None
    image_cache_hit_rate: float | None
    image_share_of_input: float | None
    cost_usd: float | None
    unpriced_tokens: int
    # Of the tasks.
    attempts: int
    completed_tasks: int | None
    image_reads_per_completed_task: float | None
    image_reads_per_success: float | None
    steps_per_task: float | None
    p50_image_tokens_per_task: float | None
    p95_image_tokens_per_task: float | None


class Screens(Struct):
    rows: list[Row[ScreenFigures]]
    total: ScreenFigures
    notes: list[str]


_Task: TypeAlias = tuple[Attempt, ImageStats]
_Found: TypeAlias = list[tuple[Key, Key, ImageStats]]  # an attempt, a group, and what it has of that group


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

    def charge(self, stats: ImageStats, call: Call, count: int, rates: Rates) -> None:
        stats.reads += self.counts[count]
        stats.tokens += self.sums[count]
        stats.cached += self.tokens_before(call.cache_read)
        if call.flags & Flag.CACHE_UNKNOWN:
            stats.cache_unknown += self.sums[count]
        start = 0
        for name, length, rate in segments(call, rates):
            tokens = self.tokens_before(start + length) - self.tokens_before(start)
            stats.cost.amount += tokens * rate
            stats.cost.unpriced_tokens += tokens * (name in rates.missing)
            start += length


def _stats_of(thread: Thread, scope: Scope, key_of: Callable[[Call], Key]) -> dict[Key, ImageStats]:
    groups: defaultdict[Key, ImageStats] = defaultdict(ImageStats)
    for call in thread.calls:
        if call.is_step and scope.selection.bills(call):
            stats = groups[key_of(call)]
            stats.steps += 1
            stats.prompt += call.prompt
    if not any(block.kind is Kind.IMAGE for block in thread.blocks):
        return groups
    own = scope.prices.image_rules
    layout, previous = lay_out(thread, own), -1
    for stretch in layout.stretches:
        spans, known = _ImageSpans(layout, stretch), 0
        for index, count in stretch.steps:
            call = thread.calls[index]
            if scope.selection.bills(call):
                stats = groups[key_of(call)]
                spans.charge(stats, call, count, scope.prices.of(call))
                for at in range(known, count):
                    if spans.is_image[at] and spans.blocks[at].enters > previous:
                        image = spans.blocks[at].image or Image()
                        stats.images += 1
                        stats.new_tokens += stretch.tokens[at]
                        stats.estimated_images += not image_tokens(image, call.setup, call.time, own)
                        stats.frames.append(f"{image.width}×{image.height}" if image.width else UNKNOWN)
            known, previous = count, index
    return groups


def _namer(thread: Thread, labeller: Labeller, by: Sequence[str]) -> Callable[[Call], Key]:
    """Here a `version` is that of the screen tool, where there is one, since it decides the images' size."""
    definitions = (block.target for block in thread.blocks if block.kind is Kind.TOOL_DEFINITION)
    # A vendor's computer or browser tool has its dated type as its target.
    tool = next((name for name in definitions if name.startswith(("computer", "browser"))), "")
    version = (thread.attempt.tags.get("tool_version") if thread.attempt else "") or tool
    of_thread = labeller.thread(thread)

    def key_of(call: Call) -> Key:
        labels = of_thread | labeller.call(thread, call)
        labels["version"] = version or f"{thread.agent} {call.setup.version}".strip()
        return tuple([labels[name] for name in by])

    return key_of


def _stats_by_attempt(by: tuple[str, ...], scope: Scope, threads: Iterable[Thread]) -> bytes:
    """Packed, since pickling so many small records is slow."""
    labeller, found = Labeller(by, scope.selection.zone), _Found()
    for part in chain.from_iterable(map(by_attempt, threads)):
        attempt = attempt_or_session(part)
        groups = _stats_of(part, scope, _namer(part, labeller, by))
        found += [((attempt.task, attempt.id), group, stats) for group, stats in groups.items()]
    return json.encode(found)


def _pictured(store: Store, scope: Scope, by: Sequence[str]) -> dict[Key, dict[Key, ImageStats]]:
    """The groups of each attempt or session that sent an image."""
    whole = Scope(Selection(zone=scope.selection.zone), scope.prices)
    parts = store.analyse(partial(_stats_by_attempt, tuple(by)), whole)
    found = [entry for part in parts for entry in json.decode(part, type=_Found)]
    by_run = {run: defaultdict[Key, list[ImageStats]](list) for run, _, stats in found if stats.reads}
    for run, group, stats in found:
        if run in by_run:
            by_run[run][group].append(stats)
    return {run: {key: ImageStats.sum(own) for key, own in groups.items()} for run, groups in by_run.items()}


def screens(store: Store, scope: Scope, by: Sequence[str] = DEFAULT_GROUPS) -> Screens:
    """Over the attempts and sessions that sent an image. The filters choose whole ones, as in `tasks`."""
    by_run = _pictured(store, scope, by)
    runs = [run for run in all_runs(store, scope) if run.key in by_run] if by_run else []
    attempts, sessions, notes = select(runs, scope.selection, nested_apart=True)
    steps: defaultdict[Key, list[ImageStats]] = defaultdict(list)
    homes: defaultdict[Key, list[_Task]] = defaultdict(list)
    for run in (*attempts, *sessions):
        groups = by_run[run.key]
        for group, stats in groups.items():
            steps[group].append(stats)
        # A task is never split: it stands where most of its image tokens are.
        *_, home = max((stats.tokens, stats.reads, group) for group, stats in groups.items())
        homes[home].append((run.attempt, ImageStats.sum(groups.values())))
    sums = {group: ImageStats.sum(steps[group]) for group in sorted(steps)}
    total = ImageStats.sum(sums.values())
    tasks = [task for home in homes.values() for task in home]
    judged = any(attempt.success is not None for attempt, _ in tasks)
    return Screens(
        [
            Row(dict(zip(by, group, strict=True)), _figures(stats, homes[group], judged))
            for group, stats in sums.items()
            if stats.reads
        ],
        _figures(total, tasks, judged),
        [*_notes(total, [attempt for attempt, _ in tasks], judged), *notes, LIST_PRICES],
    )


def _figures(stats: ImageStats, tasks: list[_Task], judged: bool) -> ScreenFigures:
    """Every attempt's reads count against the completed tasks. With no outcome at all, each is one."""
    frames = Counter(stats.frames)
    succeeded = [attempt.task for attempt, _ in tasks if attempt.success]
    reads = sum(own.reads for attempt, own in tasks if attempt.task or not judged)
    p50, p95 = percentiles([own.tokens for _, own in tasks])
    return ScreenFigures(
        frame=min(frames, key=lambda size: (-frames[size], size), default=None),
        steps=stats.steps,
        images=stats.images,
        image_reads=stats.reads,
        image_tokens=stats.tokens,
        tokens_per_image=per(stats.new_tokens, stats.images),
        visual_tokens_per_step=per(stats.tokens, stats.steps),
        image_cache_hit_rate=per(stats.cached, stats.tokens - stats.cache_unknown),
        image_share_of_input=per(stats.tokens, stats.prompt),
        cost_usd=stats.cost.usd,
        unpriced_tokens=stats.cost.unpriced_tokens,
        attempts=len(tasks),
        completed_tasks=len(set(succeeded)) if judged else None,
        image_reads_per_completed_task=per(reads, len(set(succeeded)) if judged else len(tasks)),
        image_reads_per_success=per(reads, len(succeeded)),
        steps_per_task=per(sum(own.steps for _, own in tasks), len(tasks)),
        p50_image_tokens_per_task=p50,
        p95_image_tokens_per_task=p95,
    )


def _notes(total: ImageStats, attempts: list[Attempt], judged: bool) -> Iterator[str]:
    if sessions := sum(not attempt.task for attempt in attempts):
        but = ", except in the reads per completed task" if judged else ""
        yield f"{sessions:,} of {len(attempts):,} runs name no task, so a session stands for a task{but}."
    if attempts and not judged:
        yield "No outcome is recorded, so every task counts as completed."
    if total.estimated_images:
        yield f"Tokens are estimated for images with no known size or rule: {total.estimated_images:,}."
    if total.cost.unpriced_tokens:
        unpriced = total.cost.unpriced_tokens
        yield f"{unpriced:,} image tokens are unpriced; add rates or aliases in the settings."
