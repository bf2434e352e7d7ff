"""The profile: which content carried the cost, by kind, tool, target and so on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from heapq import nlargest
from typing import Any, Final, NamedTuple, Self

from msgspec import Struct, field

from turnmeter.engine.attribution import Attribution, attribute
from turnmeter.engine.samples import block_samples, sample_of_charges
from turnmeter.engine.stale import stale_reads
from turnmeter.model.cost import Money, dollars
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Kind, Thread
from turnmeter.query.aggregate import RunningAggregate, aggregate, costliest, in_order_of_time
from turnmeter.query.labels import Labeller
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill
from turnmeter.reports.results import Row

HEAVIEST: Final = 10


class ContentFigures(Struct):
    cost_usd: float | None
    share: float | None
    entry_usd: float
    carry_usd: float
    rebuild_usd: float
    blocks: int
    tokens: int
    unpriced_tokens: int

    @classmethod
    def of(cls, sample: Sample, whole: Money, **more: Any) -> Self:
        cost = sample.cost
        return cls(
            cost_usd=cost.usd,
            share=cost.amount / whole if whole else None,
            entry_usd=dollars(cost.entry),
            carry_usd=dollars(cost.carry),
            rebuild_usd=dollars(cost.rebuild),
            blocks=sample.usage.blocks,
            tokens=sample.usage.block_tokens,
            unpriced_tokens=cost.unpriced_tokens,
            **more,
        )


class ContentTotal(ContentFigures):
    unattributed_share: float | None
    rescaled_steps: int


class HeavyBlock(Struct):
    session: str
    kind: str
    tool: str
    target: str
    tokens: int
    calls: int
    cost_usd: float
    session_share: float | None = None


class UnusedTool(Struct):
    tool: str
    tokens: int
    cost_usd: float


class StaleRead(Struct):
    target: str
    cost_usd: float


class Profile(Struct):
    rows: list[Row[ContentFigures]]
    total: ContentTotal
    heaviest_blocks: list[HeavyBlock]
    unused_tools: list[UnusedTool]
    stale_reads: list[StaleRead]
    notes: list[str]
    rest: ContentFigures | None  # the rows beyond the top ones, added up


class _Heavy(NamedTuple):
    cost: Money
    session: str
    kind: str
    tool: str
    target: str
    tokens: int
    calls: int


class Content(Struct):
    """What a profile is made from, for some threads."""

    samples: list[Sample] = []
    definitions: list[Sample] = []  # of tools, labelled with the tool
    called: set[str] = set()
    stale: Counter[str] = field(default_factory=Counter)
    heaviest: list[_Heavy] = []
    unattributed: Money = 0
    rescaled_steps: int = 0

    def add_thread(self, thread: Thread, attribution: Attribution, scope: Scope, by: Sequence[str]) -> None:
        selection = scope.selection
        self.samples += block_samples(thread, scope, Labeller(by, selection.zone), attribution)
        self.called.update(thread.called_tools())
        self.rescaled_steps += attribution.layout.rescaled
        if selection.filtered.of_blocks:
            charges = [charge for charge in attribution.charges if selection.has_block(thread, charge.block)]
            attribution = attribution._replace(charges=charges)
        self._note_single_blocks(thread, attribution)
        for target, cost in stale_reads(attribution):
            self.stale[target] += cost

    def _note_single_blocks(self, thread: Thread, attribution: Attribution) -> None:
        least = self.heaviest[-1].cost if len(self.heaviest) == HEAVIEST else 1
        for charge in attribution.charges:
            block = charge.block
            if block.kind is Kind.TOOL_DEFINITION and block.size and block.tool:
                self.definitions.append(sample_of_charges([charge], {"tool": block.tool}))
            elif block.kind is Kind.UNATTRIBUTED:
                self.unattributed += charge.cost
            elif (block.size or block.image) and charge.cost >= least:
                names = thread.session, block.kind.value, block.tool, block.target
                self.heaviest.append(_Heavy(charge.cost, *names, charge.tokens, charge.calls))
        self.heaviest = nlargest(HEAVIEST, self.heaviest)


def profile(store: Store, scope: Scope, by: Sequence[str] = ("kind",), top: int | None = None) -> Profile:
    return profile_of(content(store, scope, by), by, bill(store, scope).notes, top)


def content(store: Store, scope: Scope, by: Sequence[str]) -> Content:
    whole, samples, definitions = Content(), RunningAggregate(by), RunningAggregate(["tool"])
    for part in store.analyse(partial(_content_of, tuple(by)), scope):
        samples.add(part.samples)
        definitions.add(part.definitions)
        whole.called |= part.called
        whole.stale.update(part.stale)
        whole.heaviest += part.heaviest
        whole.unattributed += part.unattributed
        whole.rescaled_steps += part.rescaled_steps
    whole.samples = samples.groups()
    whole.definitions = definitions.groups()
    return whole


def _content_of(by: tuple[str, ...], scope: Scope, threads: Iterable[Thread]) -> Content:
    part = Content()
    for thread in threads:
        if any(map(scope.selection.bills, thread.calls)):
            part.add_thread(thread, attribute(thread, scope), scope, by)
    part.samples = aggregate(part.samples, by)
    part.definitions = aggregate(part.definitions, ["tool"])
    return part


def profile_of(found: Content, by: Sequence[str], notes: list[str], top: int | None = None) -> Profile:
    total = Sample.sum(found.samples)
    whole = total.cost.amount
    groups, rest = costliest(aggregate(found.samples, by), top)
    return Profile(
        rows=[Row(group.labels, ContentFigures.of(group, whole)) for group in in_order_of_time(groups, by)],
        total=ContentTotal.of(
            total,
            whole,
            unattributed_share=found.unattributed / whole if whole else None,
            rescaled_steps=found.rescaled_steps,
        ),
        heaviest_blocks=[
            HeavyBlock(x.session, x.kind, x.tool, x.target, x.tokens, x.calls, dollars(x.cost))
            for x in nlargest(HEAVIEST, found.heaviest)
        ],
        unused_tools=[
            UnusedTool(x.labels["tool"], x.usage.block_tokens // x.usage.blocks, dollars(x.cost.amount))
            for x in aggregate(found.definitions, ["tool"])
            if x.usage.blocks and x.labels["tool"] not in found.called
        ],
        stale_reads=[
            StaleRead(target, dollars(cost))
            for target, cost in sorted(found.stale.items(), key=lambda item: (-item[1], item[0]))
        ],
        notes=notes,
        rest=ContentFigures.of(rest, whole) if rest else None,
    )
