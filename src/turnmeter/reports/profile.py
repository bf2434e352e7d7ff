"""Explains: which content carried the cost, by kind, tool, target and so on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import nlargest
from itertools import accumulate
from typing import Any, Final

from msgspec import Struct

from turnmeter.engine.attribution import Attribution, Charge, attribute
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Block, Kind, Thread, Trait
from turnmeter.providers.targets import server_of
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store

HEAVIEST: Final = 10


def _skill_of(thread: Thread, block: Block) -> str:
    """A skill's own text, and what entered while the client attributed the work to it."""
    if block.tool.lower() == "skill":
        return block.target
    return thread.calls[min(block.enters, len(thread.calls) - 1)].skill if block.kind is not Kind.BASE else ""


# A block with no name in a group stands under its kind, in brackets.
GROUPS: Final[dict[str, Callable[[Thread, Block], str]]] = {
    "kind": lambda _, block: block.kind.value,
    "tool": lambda _, block: block.tool,
    "target": lambda _, block: block.target,
    "server": lambda _, block: server_of(block.tool),
    "skill": _skill_of,
    "subagent": lambda thread, _: thread.subagent or "main",
    "session": lambda thread, _: thread.session,
    "project": lambda thread, _: thread.project or "unknown",
    "agent": lambda thread, _: thread.agent,
    "user": lambda thread, _: thread.user or "unknown",
}


class Share(Struct, gc=False):
    """Charges added up."""

    blocks: int = 0
    tokens: int = 0
    entry: Money = 0
    carry: Money = 0
    rebuild: Money = 0
    unpriced_tokens: int = 0

    @property
    def cost(self) -> Money:
        return self.entry + self.carry + self.rebuild

    @classmethod
    def of(cls, charges: Iterable[Charge]) -> "Share":
        blocks = tokens = entry = carry = rebuild = unpriced = 0
        for charge in charges:
            if charge.calls and (charge.tokens or charge.entry):
                blocks += 1
                tokens += charge.tokens
                entry += charge.entry
                carry += charge.carry
                rebuild += charge.rebuild
                unpriced += charge.unpriced_tokens
        return cls(blocks, tokens, entry, carry, rebuild, unpriced)

    def add(self, other: "Share") -> None:
        self.blocks += other.blocks
        self.tokens += other.tokens
        self.entry += other.entry
        self.carry += other.carry
        self.rebuild += other.rebuild
        self.unpriced_tokens += other.unpriced_tokens

    def figures(self, whole: Money) -> dict[str, Any]:
        return {
            "cost_usd": dollars(self.cost) if self.cost or not self.unpriced_tokens else None,
            "share": self.cost / whole if whole else None,
            "entry_usd": dollars(self.entry),
            "carry_usd": dollars(self.carry),
            "rebuild_usd": dollars(self.rebuild),
            "blocks": self.blocks,
            "tokens": self.tokens,
            "unpriced_tokens": self.unpriced_tokens,
        }


class Heavy(Struct):
    """One block that cost much."""

    session: str
    charge: Charge

    def figures(self) -> dict[str, Any]:
        block, charge = self.charge.block, self.charge
        names = {
            "session": self.session,
            "kind": block.kind.value,
            "tool": block.tool,
            "target": block.target,
        }
        return names | {"tokens": charge.tokens, "calls": charge.calls, "cost_usd": dollars(charge.cost)}


class Profile:
    """The profiles of any two sets of threads add up."""

    def __init__(self, by: tuple[str, ...]) -> None:
        self.by = by
        self.groups: defaultdict[tuple[str, ...], Share] = defaultdict(Share)
        self.definitions: defaultdict[str, Share] = defaultdict(Share)
        self.called: set[str] = set()
        self.stale: defaultdict[str, Money] = defaultdict(int)
        self.heaviest: list[Heavy] = []
        self._least_heavy: Money = 0  # what a block must cost to join them
        self.unattributed: Money = 0
        self.rescaled_steps = 0

    def add_thread(self, thread: Thread, attribution: Attribution) -> None:
        # Blocks that no group tells apart are added up first, since naming them is the slow part.
        alike: defaultdict[tuple[object, ...], list[Charge]] = defaultdict(list)
        by_call = "skill" in self.by
        for charge in attribution.charges:
            block = charge.block
            alike[block.kind, block.tool, block.target, not block.size, by_call and block.enters].append(
                charge
            )
        named: list[Charge] = []
        for charges in alike.values():
            block, share = charges[0].block, Share.of(charges)
            if block.kind is Kind.TOOL_CALL:
                self.called.add(block.tool)
            if not share.blocks:
                continue
            self.groups[tuple([GROUPS[name](thread, block) or f"({block.kind})" for name in self.by])].add(
                share
            )
            if block.kind is Kind.TOOL_DEFINITION and block.size and block.tool:
                self.definitions[block.tool].add(share)
            elif block.kind is Kind.UNATTRIBUTED:
                self.unattributed += share.cost
            elif (block.size or block.image) and share.cost > self._least_heavy:
                named += charges
        self._keep_heaviest(Heavy(thread.session, x) for x in named if x.cost > self._least_heavy)
        for target, cost in stale_reads(attribution):
            self.stale[target] += cost
        self.rescaled_steps += attribution.layout.rescaled

    def merge(self, other: "Profile") -> None:
        for key, share in other.groups.items():
            self.groups[key].add(share)
        for tool, share in other.definitions.items():
            self.definitions[tool].add(share)
        for target, cost in other.stale.items():
            self.stale[target] += cost
        self.called |= other.called
        self.unattributed += other.unattributed
        self.rescaled_steps += other.rescaled_steps
        self._keep_heaviest(other.heaviest)

    def _keep_heaviest(self, more: Iterable[Heavy]) -> None:
        self.heaviest = nlargest(HEAVIEST, [*self.heaviest, *more], key=lambda x: (x.charge.cost, x.session))
        if len(self.heaviest) == HEAVIEST:
            self._least_heavy = self.heaviest[-1].charge.cost - 1

    @property
    def total(self) -> Share:
        total = Share()
        for share in self.groups.values():
            total.add(share)
        return total

    def rows(self) -> list[dict[str, Any]]:
        whole = self.total.cost
        ranked = sorted(
            self.groups.items(), key=lambda item: (-item[1].cost, -item[1].unpriced_tokens, item[0])
        )
        return [dict(zip(self.by, key, strict=True)) | share.figures(whole) for key, share in ranked]

    def figures(self) -> dict[str, Any]:
        total = self.total
        unused = [(tool, share) for tool, share in self.definitions.items() if tool not in self.called]
        return {
            "rows": self.rows(),
            "total": total.figures(total.cost)
            | {
                "unattributed_share": self.unattributed / total.cost if total.cost else None,
                "rescaled_steps": self.rescaled_steps,
            },
            "heaviest_blocks": [heavy.figures() for heavy in self.heaviest],
            "unused_tools": [
                {"tool": tool, "tokens": share.tokens // share.blocks, "cost_usd": dollars(share.cost)}
                for tool, share in sorted(unused, key=lambda item: (-item[1].cost, item[0]))
            ],
            "stale_reads": [
                {"target": target, "cost_usd": dollars(cost)}
                for target, cost in sorted(self.stale.items(), key=lambda item: (-item[1], item[0]))
            ],
        }


def stale_reads(attribution: Attribution) -> Iterator[tuple[str, Money]]:
    """What each file read cost to carry after its file was edited, or read again in the same way."""
    read_rates: list[Money] = []
    arguments: dict[str, int] = {}
    current: defaultdict[str, list[Charge]] = defaultdict(list)
    for charge in attribution.charges:
        block = charge.block
        if not (block.traits & (Trait.READS | Trait.EDITS) and block.target):
            continue
        if block.kind is Kind.TOOL_CALL:
            arguments[block.tool_call_id] = block.fingerprint
        elif block.kind is Kind.TOOL_RESULT and not block.traits & Trait.ERROR:
            fresh = []
            for read in current[block.target]:
                again = arguments.get(read.block.tool_call_id) == arguments.get(block.tool_call_id)
                if not block.traits & Trait.EDITS and (not again or read.block.enters == block.enters):
                    fresh.append(read)
                    continue
                read_rates = read_rates or list(
                    accumulate((x.cache_read if x else 0 for x in attribution.rates), initial=0)
                )
                leaves = len(read_rates) - 1 if read.block.leaves is None else read.block.leaves
                if (
                    cost := min(read.tokens * (read_rates[leaves] - read_rates[block.enters]), read.cost)
                ) > 0:
                    yield block.target, cost
            current[block.target] = [*fresh, charge] if block.traits & Trait.READS else fresh


def profile_threads(scope: Scope, by: tuple[str, ...], threads: Iterable[Thread]) -> Profile:
    result = Profile(by)
    for thread in threads:
        if any(map(scope.selection.bills, thread.calls)):
            result.add_thread(thread, attribute(thread, scope))
    return result


def profile(store: Store, scope: Scope, by: tuple[str, ...]) -> Profile:
    result = Profile(by)
    for part in store.map(partial(profile_threads, scope, by), scope.selection):
        result.merge(part)
    return result
