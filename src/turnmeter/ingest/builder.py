"""Builds a thread from a transcript, in which content and calls come in the order they happened."""

from collections.abc import Iterable
from typing import Any, Final

from msgspec import Raw, msgpack
from msgspec.structs import replace

from turnmeter.model.thread import Block, Call, Compaction, Flag, Kind, Spawn, Thread, Trait, share_setups
from turnmeter.providers.blocks import content_block, image_block
from turnmeter.providers.tool_calls import action_of, name_call, name_result

_UNKNOWN_TOOL_CALL: Final = Block(Kind.TOOL_CALL, 0)


class ThreadBuilder:
    """Whatever is added enters the context at the next call. So add a call first, then its answer."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.calls = thread.calls
        self.history: list[Block] = []
        self.next_flags = 0  # for the next step
        self.folder = ""  # where relative paths start, for agents that otherwise name files in full
        self._prefix: list[Block] = []
        self._sent: list[Block] = []  # the part of the prefix that has not left
        self._tool_calls: dict[str, Block] = {}
        self._spawns: dict[str, Spawn] = {}
        self._compacted = 0  # all history before this index has left

    def __getstate__(self) -> dict[str, Any]:
        """For a checkpoint. MessagePack stores calls and blocks many times faster than pickle does."""
        places = {id(block): place for place, block in enumerate(self.history)}
        return vars(self) | {
            "thread": replace(self.thread, calls=[]),
            "calls": msgpack.encode(self.calls),
            "history": msgpack.encode(self.history),
            "_tool_calls": {name: places.get(id(block), block) for name, block in self._tool_calls.items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.calls = self.thread.calls = share_setups(msgpack.decode(state["calls"], type=list[Call]))
        self.history = msgpack.decode(state["history"], type=list[Block])
        self._tool_calls = {
            name: self.history[place] if type(place) is int else place
            for name, place in state["_tool_calls"].items()
        }

    def finish(self) -> Thread:
        self.thread.blocks = self._blocks()
        self.thread.spawns = tuple(self._spawns.values())
        return self.thread

    def snapshot(self) -> Thread:
        """The thread so far. It shares its calls and blocks with the builder, which can go on."""
        spawns = tuple(self._spawns.values())
        return replace(self.thread, calls=self.calls.copy(), blocks=self._blocks(), spawns=spawns)

    def _blocks(self) -> list[Block]:
        return sorted(self._prefix, key=lambda block: block.kind is not Kind.TOOL_DEFINITION) + self.history

    def add_spawn(self, subagent_id: str, time: float | None) -> None:
        self._spawns.setdefault(subagent_id, Spawn(subagent_id, time))

    def add_call(self, call: Call, answer_from: int | None = None) -> None:
        """`answer_from` is where in `history` the answer starts, for logs that put usage after it."""
        if not call.purpose:
            call.flags |= self.next_flags
            self.next_flags = 0
        self.calls.append(call)
        if answer_from is not None:
            for block in self.history[answer_from:]:
                block.enters = len(self.calls)

    def add(self, kind: Kind, content: object, traits: int = 0, tool: str = "", target: str = "") -> Block:
        block = content_block(kind, len(self.calls), content, traits, tool, target)
        self.history.append(block)
        return block

    def add_copies(self, blocks: Iterable[Block]) -> None:
        now = len(self.calls)
        self.history += [replace(block, enters=now) for block in blocks]

    def add_prompt(self, content: object) -> None:
        if not self.thread.subagent:
            self.next_flags |= Flag.NEW_PROMPT
        self.add(Kind.PROMPT, content)

    def add_tool_call(self, tool: str, tool_call_id: str, arguments: Raw | bytes | str) -> Block:
        """`arguments` is JSON text, or the plain text of a free-form tool."""
        content = Raw(arguments) if type(arguments) is bytes else arguments
        block = content_block(Kind.TOOL_CALL, len(self.calls), content, Trait.GENERATED, "", "", tool_call_id)
        name_call(block, tool, action_of(tool, arguments, self.folder))
        self._tool_calls[tool_call_id] = block
        self.history.append(block)
        return block

    def tool_call(self, tool_call_id: str) -> Block:
        """The call that a result answers; a blank one if the log lacks it."""
        return self._tool_calls.get(tool_call_id, _UNKNOWN_TOOL_CALL)

    def answer_under(self, name: str, call: Block) -> None:
        """What comes back under this name, such as a background task's id, answers that call."""
        self._tool_calls[name] = call

    def add_tool_result(self, tool_call_id: str, content: object, failed: bool = False) -> Block:
        traits = Trait.ERROR if failed else 0
        result = content_block(Kind.TOOL_RESULT, len(self.calls), content, traits, "", "", tool_call_id)
        self.history.append(name_result(result, self._tool_calls.get(tool_call_id, _UNKNOWN_TOOL_CALL)))
        return result

    def add_image(self, data: str, detail: str = "", tool_call_id: str = "") -> None:
        asked = self.tool_call(tool_call_id) if tool_call_id else _UNKNOWN_TOOL_CALL
        self.history.append(
            image_block(len(self.calls), data, detail, asked.tool, asked.target, tool_call_id)
        )

    def add_unseen(self, kind: Kind, tool: str = "") -> None:
        """Content that was sent but that the log cannot size. It gets the growth nothing else explains."""
        self.history.append(Block(kind, len(self.calls), tool=tool))

    def set_prefix(self, blocks: list[Block]) -> None:
        """The tools and system prompt from now on. The first ones seen count from the thread's start."""
        now = len(self.calls) if self._prefix else 0
        current = {block.fingerprint: block for block in self._sent}
        new = [replace(block, enters=now) for block in blocks if current.pop(block.fingerprint, None) is None]
        for block in current.values():
            block.leaves = now
        self._prefix += new
        self._sent = [block for block in self._sent if block.leaves is None] + new

    def rewind(self, start: int, end: int | None = None) -> None:
        """This slice of `history` leaves the context."""
        for block in self.history[max(start, self._compacted) : end]:
            if block.leaves is None:
                block.leaves = len(self.calls)

    def compact(
        self, trigger: str = "", tokens_before: int | None = None, seconds: float | None = None
    ) -> None:
        """All history leaves. Add the summary next."""
        self.rewind(0)
        self._compacted = len(self.history)
        self.thread.compactions.append(Compaction(len(self.calls), trigger, tokens_before, seconds))
