"""Turns exchanges, which know nothing of each other, into threads."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.ingest.threader.duplicates import distinct, mark_repeats
from turnmeter.ingest.threader.history import BlockSequence
from turnmeter.ingest.threader.lineage import SPOKEN, Lineage, Node, answer_key
from turnmeter.model.thread import Block, Compaction, Depth, Flag, Kind, Marker, Thread, Trait
from turnmeter.providers.exchange import Exchange
from turnmeter.providers.tool_calls import name_result


def threads_of(exchanges: Iterable[Exchange], agent: str = "api") -> Iterator[Thread]:
    """Takes time linear in the blocks sent, and leaves the exchanges as they are."""
    by_source: dict[str, list[Exchange]] = defaultdict(list)
    for exchange in distinct(exchanges):
        by_source[exchange.source].append(exchange)
    for group in by_source.values():
        if all(exchange.calls[-1].time for exchange in group):
            group.sort(key=lambda exchange: exchange.calls[-1].start or exchange.calls[-1].time or 0)
        mark_repeats(group)
        _resolve_references(group)
        # All nodes come first, since a branch is an edit if the other one ends, and a fork if it goes on.
        nodes = list(map(Lineage().add, group))
        builders: list[_Builder] = []
        builder_of: dict[Node | None, _Builder] = {}
        for node in nodes:
            builder = builder_of.get(node.parent)
            if not builder or not builder.takes(node):
                first = node.exchange.calls[-1]
                name = f"{first.keys[-1]:016x}"
                thread = Thread(name, agent, name, Depth.BODIES, first.start or first.time)
                if builder and not node.opens:
                    thread.session, thread.parent = builder.thread.session, builder.thread.id
                builders.append(builder := _Builder(thread))
            builder.add(node)
            builder_of[node] = builder
        yield from (builder.finish() for builder in builders)


def _resolve_references(exchanges: list[Exchange]) -> None:
    """Puts the part of an earlier answer in place of a reference to it."""
    stored: dict[int, Block] = {}
    for exchange in exchanges:
        if stored:
            exchange.prompt = [
                stored.get(block.fingerprint, block) if block.kind is Kind.HISTORY else block
                for block in exchange.prompt
            ]
        stored |= {reference: exchange.output[place] for reference, place in exchange.items.items()}


class _Builder:
    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self._preamble, self._messages = BlockSequence(), BlockSequence()
        self._latest: Node | None = None
        self._tip: Node | None = None  # the latest exchange that the model read
        self._answer: list[Block] = []  # the tip's
        self._unanswered: dict[str, deque[Block]] = defaultdict(deque)
        self._tool_calls: dict[str, Block] = {}
        self._called_by_programs: set[str] = set()

    def takes(self, node: Node) -> bool:
        """Whether the node goes on in this thread, which holds its parent, or needs one of its own."""
        tip = self._tip or self._latest
        if tip is None or not _was_read(node.exchange):
            return True
        if node.exchange.previous:
            return node.parent in (tip, self._latest)
        if node.parent is tip and not node.repeats:
            return True
        if node.opens and node.keys != tip.keys:
            return False  # another try at the same task
        return tip.last_heir < node.number or (node.repeats and node.last_heir < 0)

    def add(self, node: Node) -> None:
        exchange, calls = node.exchange, self.thread.calls
        calls += exchange.calls
        self._latest = node
        if _was_read(exchange):
            self._read(node, len(calls) - 1)
        else:
            calls[-1].request = None

    def finish(self) -> Thread:
        self.thread.blocks = self._preamble.blocks() + self._messages.blocks()
        for block in self.thread.blocks if self._called_by_programs else ():
            if block.kind is Kind.TOOL_DEFINITION and block.tool in self._called_by_programs:
                block.traits |= Trait.CALLED_BY_PROGRAM
        return self.thread

    def _read(self, node: Node, index: int) -> None:
        exchange, call = node.exchange, node.exchange.calls[-1]
        messages, answer = exchange.prompt[exchange.preamble :], exchange.output
        # Anthropic's threads keep their tools and system prompt; other servers hold only messages.
        if exchange.preamble or not (exchange.previous and call.setup.provider == "anthropic"):
            self._preamble.become(exchange.prompt[: exchange.preamble], index)
        compacted = next((part for part in exchange.calls[:-1] if part.purpose == "compaction"), None)
        if compacted and answer and answer[0].kind is Kind.SUMMARY:
            # The server summarised the messages, and the call's usage is that of the summary alone.
            entered, answer = self._messages.become(answer[:1], index), answer[1:]
            self._move_markers(exchange, None)
        elif exchange.previous:
            unseen = Block(Kind.HISTORY, 0, fingerprint=fingerprint(exchange.previous.encode()))
            held = self._answer if self._tip and node.parent is self._tip else [unseen]
            if summaries := [at for at, block in enumerate(held) if block.kind is Kind.SUMMARY]:
                entered = self._messages.become(held[summaries[-1] :] + messages, index)
            else:
                entered = self._messages.extend(held + messages, index)
            self._move_markers(exchange, len(self._preamble) + len(self._messages) - len(exchange.prompt))
        else:
            entered = self._messages.become(messages, index)

        if self._tip and entered and entered[0].kind is Kind.SUMMARY:
            before = compacted or self._tip.exchange.calls[-1]
            self.thread.compactions.append(Compaction(index, "server", before.prompt or None))
        self._describe(entered)
        self._called_by_programs.update(x.tool for x in exchange.prompt if x.traits & Trait.CALLED_BY_PROGRAM)
        said = {block.kind for block in takewhile(lambda block: block.kind not in SPOKEN, reversed(messages))}
        if Kind.PROMPT in said and Kind.TOOL_RESULT not in said and not (self._tip and node.repeats):
            call.flags |= Flag.NEW_PROMPT
        self._tip, self._answer = node, answer

    def _move_markers(self, exchange: Exchange, held: int | None) -> None:
        """Markers among the messages move past those that the server holds, or go with those it dropped."""
        call = exchange.calls[-1]
        if call.request:
            moved = (
                marker
                if marker.blocks <= exchange.preamble
                else Marker(
                    len(self._preamble) + 1 if held is None else marker.blocks + held, marker.lifetime
                )
                for marker in call.request.markers
            )
            call.request = replace(call.request, markers=tuple(dict.fromkeys(moved)))

    def _describe(self, entered: list[Block]) -> None:
        """Marks what repeats the last answer, and gives each result its call's tool, target and traits."""
        measured = self._tip and not self._tip.exchange.calls[-1].flags & (
            Flag.NO_USAGE | Flag.OUTPUT_AT_LEAST
        )
        answer = self._answer if measured else []
        ids, contents = set(map(answer_key, answer)), {block.fingerprint for block in answer}
        for spoken, run in groupby(entered, lambda block: block.kind in SPOKEN):
            blocks = list(run)
            # Clients trim and rejoin an answer's parts, so one part that is recognised vouches for the rest.
            generated = spoken and any(
                one.fingerprint in contents or answer_key(one) in ids for one in blocks
            )
            for block in blocks:
                if generated and block.kind is not Kind.SUMMARY:
                    block.traits |= Trait.GENERATED
                if block.kind is Kind.TOOL_CALL:
                    self._unanswered[block.tool_call_id].append(block)
                    self._tool_calls[block.tool_call_id] = block
                elif block.tool_call_id in self._tool_calls:
                    self._name_result(block)

    def _name_result(self, result: Block) -> None:
        # Where calls have no ids, those of one tool are answered in order.
        if result.kind is Kind.TOOL_RESULT and (waiting := self._unanswered[result.tool_call_id]):
            self._tool_calls[result.tool_call_id] = waiting.popleft()
        name_result(result, self._tool_calls[result.tool_call_id])


def _was_read(exchange: Exchange) -> bool:
    """A refused request and a side call are rows of the thread, but no part of its context."""
    call = exchange.calls[-1]
    failed = call.error and not call.prompt
    return bool(exchange.prompt or exchange.previous) and not failed and not call.purpose
