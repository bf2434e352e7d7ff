"""The bill as a tree, for a flame graph: who spent it, then on which kind of content, tool and target."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Final

from turnmeter.engine.attribution import Charge
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Block, Kind, Record, Thread
from turnmeter.reports.profile import GROUPS

OWNERS: Final = ("project", "session", "subagent")
LEVELS: Final = (*OWNERS, "kind", "tool", "target")
_FOLDED: Final = "folded"
_ANY_BLOCK: Final = Block(Kind.BASE, 0)


class Frame(Record):
    """Its figures include its children's. What has no tool or target is left in the frame above."""

    level: str
    name: str
    entry: Money = 0
    carry: Money = 0
    rebuild: Money = 0
    tokens: int = 0
    unpriced_tokens: int = 0
    children: list["Frame"] = []

    @property
    def cost(self) -> Money:
        return self.entry + self.carry + self.rebuild


def _sum(level: str, name: str, parts: Iterable[Frame | Charge], children: list[Frame]) -> Frame:
    entry = carry = rebuild = tokens = unpriced = 0
    for part in parts:
        entry += part.entry
        carry += part.carry
        rebuild += part.rebuild
        tokens += part.tokens
        unpriced += part.unpriced_tokens
    return Frame(level, name, entry, carry, rebuild, tokens, unpriced, children)


def content_frames(charges: Iterable[Charge]) -> list[Frame]:
    """A frame for each kind, over its tools, over their targets."""
    alike: defaultdict[tuple[Kind, str, str], list[Charge]] = defaultdict(list)
    for charge in charges:
        if charge.calls and (charge.tokens or charge.entry):
            block = charge.block
            alike[block.kind, block.tool, block.target].append(charge)
    targets: defaultdict[tuple[Kind, str], list[Frame]] = defaultdict(list)
    for (kind, tool, target), group in alike.items():
        targets[kind, tool].append(_sum("target", target, group, []))
    tools: defaultdict[Kind, list[Frame]] = defaultdict(list)
    for (kind, tool), frames in targets.items():
        tools[kind] += [_over("tool", tool, frames)] if tool else frames
    return [_over("kind", kind.value, frames) for kind, frames in tools.items()]


def _over(level: str, name: str, frames: list[Frame]) -> Frame:
    return _sum(level, name, frames, [frame for frame in frames if frame.name])


def owned(thread: Thread, content: list[Frame]) -> Frame:
    """The thread's project, over its session, over its subagent, over its content."""
    frames = content
    for level in reversed(OWNERS):
        frames = [_sum(level, GROUPS[level](thread, _ANY_BLOCK), frames, frames)]
    return frames[0]


def merged(frames: Iterable[Frame], floor: Money = 0) -> list[Frame]:
    """Namesakes added up, costliest first. Those that then cost less than `floor` are folded into one."""
    alike: defaultdict[tuple[str, str], list[Frame]] = defaultdict(list)
    for frame in frames:
        alike[frame.level, frame.name].append(frame)
    kept, small = [], []
    for (level, name), group in alike.items():
        frame = _sum(level, name, group, [])
        if frame.cost < floor:
            small.append(frame)
        else:
            children = [child for each in group for child in each.children]
            frame.children = merged(children, floor) if children else []
            kept.append(frame)
    kept.sort(key=lambda frame: (-frame.cost, -frame.unpriced_tokens, frame.name))
    return kept + ([_sum(_FOLDED, f"{len(small):,} smaller", small, [])] if len(small) > 1 else small)


def tree(frames: Sequence[Frame], floor: Money) -> list[Any]:
    """As nested lists, which are a third the size of objects: web/src/figures.ts names the places."""
    return _listed(_sum("all", "all", frames, merged(frames, floor)))


def _listed(frame: Frame) -> list[Any]:
    costs = frame.cost, frame.entry, frame.carry, frame.rebuild
    counts = frame.tokens, frame.unpriced_tokens
    return [frame.level, frame.name, *map(dollars, costs), *counts, [*map(_listed, frame.children)]]
