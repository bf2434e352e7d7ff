"""Finds, for each request, the earlier one that it carries on from.

Every lookup is by hash and compares a bounded number of candidates, so the work is linear in the blocks sent.
"""

from collections import defaultdict
from itertools import accumulate, groupby
from typing import Final

from msgspec import Struct

from turnmeter.model.thread import PREAMBLE, Block, Kind
from turnmeter.providers.exchange import Exchange

SPOKEN: Final = frozenset({Kind.TEXT, Kind.THINKING, Kind.TOOL_CALL, Kind.SUMMARY})  # by the model
_CANDIDATES: Final = 12
_DISTINCTIVE_BYTES: Final = 100  # a longer answer does not come up in two conversations by chance


def key_of(block: Block) -> int:
    return hash((block.kind, block.fingerprint, block.tool_call_id))


def answer_key(block: Block) -> int:
    """Clients reformat the arguments of a tool call when they send it back, but keep its id."""
    if block.kind is Kind.TOOL_CALL and block.tool_call_id not in ("", block.tool):
        return hash((block.tool, block.tool_call_id))
    return key_of(block)


class Node(Struct, eq=False, gc=False):
    """An exchange's place in its conversation."""

    exchange: Exchange
    number: int
    keys: list[int] = []  # of its messages
    parent: "Node | None" = None
    opens: bool = False  # the model has not spoken yet
    repeats: bool = False  # it has its parent's messages: a retry, a second try, or other settings
    last_heir: int = -1  # the number of the last exchange that carries on from it


class Lineage:
    """The tree of a source's exchanges, in which each one's parent is the one that it continues."""

    def __init__(self) -> None:
        self._nodes = 0
        self._by_handle: dict[str, Node] = {}
        self._by_messages: dict[int, list[Node]] = defaultdict(list)
        self._by_messages_and_answer: dict[tuple[int, int], list[Node]] = defaultdict(list)
        self._by_ending: dict[int, list[Node]] = defaultdict(list)  # its last message, and its answer

    def add(self, exchange: Exchange) -> Node:
        blocks = [block for block in exchange.prompt if block.kind not in PREAMBLE]
        node = Node(exchange, self._nodes, list(map(answer_key, blocks)))
        self._nodes += 1
        prefixes = list(accumulate(node.keys, lambda before, key: hash((before, key))))
        if exchange.previous:
            node.parent = self._by_handle.get(exchange.previous)
        elif blocks:
            node.opens = not any(block.kind in SPOKEN for block in blocks)
            node.parent = self._parent_of(node.keys, blocks, prefixes)
            node.repeats = node.parent is not None and node.parent.keys == node.keys
        if node.parent and not node.repeats:
            node.parent.last_heir = node.number

        if not exchange.calls[-1].error.isdigit():
            self._by_handle[exchange.calls[-1].id] = self._by_handle[exchange.conversation] = node
        answer = set(map(answer_key, exchange.output))
        if blocks and not exchange.previous:
            self._by_messages[prefixes[-1]].append(node)
            for key in answer:
                self._by_messages_and_answer[prefixes[-1], key].append(node)
        # An answer that was in the prompt already, as among examples, proves nothing.
        for key in answer.difference(node.keys).union(node.keys[-1:]):
            self._by_ending[key].append(node)
        return node

    def _parent_of(self, keys: list[int], blocks: list[Block], prefixes: list[int]) -> Node | None:
        lengths = (at for at in range(len(keys), 0, -1) if prefixes[at - 1] in self._by_messages)
        length = next(lengths, 0)
        extended = self._extended(keys, prefixes, length) if length else None
        if length == len(keys):
            # Two tries at one task can run alike for a while. Then each still has its own earlier step.
            shorter = next(lengths, 0)
            other = self._extended(keys, prefixes, shorter) if shorter else None
            return other if other and other.last_heir < 0 and other.exchange.output else extended
        turns = sum(spoken for spoken, _ in groupby(block.kind in SPOKEN for block in blocks[length:]))
        if not turns or (extended and turns == 1):
            return extended
        return self._edited(keys, blocks, length) or extended

    def _extended(self, keys: list[int], prefixes: list[int], length: int) -> Node:
        """Of the requests with exactly the first `length` messages, the one whose answer comes next."""
        prefix = prefixes[length - 1]
        answered = (self._by_messages_and_answer.get((prefix, key)) for key in keys[length : length + 4])
        nodes = min(filter(None, answered), key=len, default=self._by_messages[prefix])
        while len(nodes) > 1 and nodes[-1].last_heir >= 0:
            nodes.pop()
        return nodes[-1]

    def _edited(self, keys: list[int], blocks: list[Block], intact: int) -> Node | None:
        """The request whose ending is among these messages, though what came before it has changed."""
        last_spoken = max(at for at, block in enumerate(blocks) if block.kind in SPOKEN)
        candidates: dict[Node, bool] = {}
        for at in range(last_spoken, intact - 1, -1):
            block = blocks[at]
            distinctive = block.kind is Kind.SUMMARY or (
                block.kind in SPOKEN
                and (block.size > _DISTINCTIVE_BYTES or block.tool_call_id not in ("", block.tool))
            )
            for node in self._by_ending.get(keys[at], [])[-_CANDIDATES:]:
                candidates[node] = distinctive or candidates.get(node, False)
            if len(candidates) >= _CANDIDATES:
                break
        sent = set(keys)
        best, best_rank = None, (False, intact, -1)
        for node, distinctive in candidates.items():
            theirs = {*node.keys[-len(keys) :], *map(answer_key, node.exchange.output)}
            shared = len(theirs & sent)
            rank = (distinctive and node.last_heir < 0, shared, node.number)
            if (distinctive or 2 * shared >= min(len(theirs), len(sent))) and rank > best_rank:
                best, best_rank = node, rank
        return best
