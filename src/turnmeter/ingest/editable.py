"""Builds a thread from a transcript whose messages can later be dropped, reordered or brought back."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.model.thread import Block, Compaction, Thread, Trait


class EditableThread(ThreadBuilder):
    """Blocks belong to the message that was last begun. `context` lists the messages that are being sent."""

    def __init__(self, thread: Thread) -> None:
        super().__init__(thread)
        self.context: dict[Hashable, None] = {}
        self._turn_of: dict[Hashable, int] = {}
        self._starts: list[int] = []  # where in `history` each turn's blocks start

    def knows(self, message: Hashable) -> bool:
        return message in self._turn_of

    def begin(self, message: Hashable) -> None:
        """A message that is begun again replaces its earlier content."""
        if message in self.context:
            self.drop((message,))
        self.context[message] = None
        self._turn_of[message] = len(self._starts)
        self._starts.append(len(self.history))

    def drop(self, messages: Iterable[Hashable]) -> None:
        for message in messages:
            if message in self.context:
                del self.context[message]
                for block in self._blocks_of(message):
                    block.leaves = len(self.calls) if block.leaves is None else block.leaves

    def restate(self, messages: Iterable[Hashable]) -> None:
        """From now on the context is these messages. Those that have to move enter anew."""
        wanted = dict.fromkeys(filter(self.knows, messages))
        self.drop([message for message in self.context if message not in wanted])
        latest = -1
        for message in wanted:
            if message not in self.context or self._turn_of[message] < latest:
                self._reenter(message)
            latest = self._turn_of[message]

    def since(self, message: Hashable) -> list[Hashable]:
        """That message and all after it in the context."""
        messages = list(self.context)
        return messages[messages.index(message) :] if message in self.context else []

    def note_compaction(self, trigger: str = "", tokens_before: int | None = None) -> None:
        """Unlike `compact`, it leaves it to the caller to say what stays."""
        self.thread.compactions.append(Compaction(len(self.calls), trigger, tokens_before))

    def _reenter(self, message: Hashable) -> None:
        blocks, now = self._blocks_of(message), len(self.calls)
        self.begin(message)
        for block in blocks:
            traits = block.traits if block.enters == now else block.traits & ~Trait.GENERATED
            self.history.append(replace(block, enters=now, leaves=None, traits=traits))

    def _blocks_of(self, message: Hashable) -> list[Block]:
        turn = self._turn_of[message]
        end = self._starts[turn + 1] if turn + 1 < len(self._starts) else None
        return self.history[self._starts[turn] : end]
