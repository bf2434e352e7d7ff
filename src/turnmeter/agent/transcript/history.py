"""The history: what was said, how large it is, and the edits that shrink it."""

from collections.abc import Iterator
from typing import Final, Literal

from msgspec import Struct

from turnmeter.agent.tools import ToolCall
from turnmeter.model.thread import Block, Image, Kind
from turnmeter.policy import pruning
from turnmeter.policy.decision import Edit, Item
from turnmeter.providers.blocks import content_block
from turnmeter.providers.wire import Json
from turnmeter.rules.tokens import tokenizer_of

_LEAST_SAMPLE: Final = 200  # estimated tokens; less growth than this says little about the tokenizer
_LEAST_SCALE, _MOST_SCALE = 0.25, 4.0
_RESULT: Final = Block(Kind.TOOL_RESULT, 0)


class Part(Struct):
    """One content block, with its size."""

    block: Json  # as the API spells it
    estimate: float = 0  # of text, before it is scaled by what the provider counted
    image: Image | None = None
    image_tokens: int = 0
    image_bytes: int = 0  # in base64


class Entry(Struct):
    """A prompt, a reply, or the result of one call."""

    kind: Literal["prompt", "reply", "result"]
    parts: list[Part]
    call: ToolCall | None = None
    failed: bool = False
    cleared: bool = False

    @property
    def is_read(self) -> bool:
        """False for a result that goes to the model's program, and not to the model."""
        return not (self.call and self.call.by_program)

    @property
    def is_clearable(self) -> bool:
        return bool(self.call) and self.is_read and not self.cleared

    @property
    def has_image(self) -> bool:
        return any(part.image for part in self.parts)


class ContextSize(Struct):
    """The provider's last count of the context, and estimates of what was added since."""

    counted: int = 0  # the last count, or the size just after the last edit
    is_exact: bool = False  # whether `counted` is a count
    new_text: float = 0
    new_images: int = 0
    # Growth as the provider counted it and as it was estimated. Their ratio corrects later estimates.
    sampled_tokens: float = 0
    sampled_estimate: float = 0

    @property
    def tokens(self) -> int:
        return self.counted + round(self.scale * self.new_text) + self.new_images

    @property
    def scale(self) -> float:
        return self.sampled_tokens / self.sampled_estimate if self.sampled_estimate else 1

    def calibrate(self, prompt: int) -> None:
        if self.is_exact and self.new_text >= _LEAST_SAMPLE:
            growth = prompt - self.counted - self.new_images
            if _LEAST_SCALE < growth / self.new_text < _MOST_SCALE:
                self.sampled_tokens += growth
                self.sampled_estimate += self.new_text

    def reset(self, tokens: int, is_exact: bool = False) -> None:
        self.counted = tokens
        self.is_exact = is_exact
        self.new_text = self.new_images = 0


class History:
    """The entries of a conversation, and their size in tokens."""

    def __init__(self, model: str) -> None:
        self.entries: list[Entry] = []
        self.seen = 0  # entries that the model has read or written
        self._tokenizer = tokenizer_of(model)
        self.context = ContextSize()

    @property
    def size(self) -> int:
        return self.context.tokens

    def estimate(self, content: object) -> float:
        return self._tokenizer.estimate(content_block(Kind.TEXT, 0, content))

    def tokens_of(self, text: str) -> float:
        return self.context.scale * self.estimate(text)

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        if entry.is_read:
            self.context.new_text += sum(part.estimate for part in entry.parts)
            self.context.new_images += sum(part.image_tokens for part in entry.parts)

    def answered(self, reply: Entry, prompt: int | None, output: int) -> None:
        """`prompt` is None where the reply's usage does not show the size of one context."""
        if prompt:
            self.context.calibrate(prompt)
        self.append(reply)
        self.seen = len(self.entries)
        self.context.reset(prompt + output if prompt else self.size, is_exact=bool(prompt))

    def start_over(self, preamble: list[Block]) -> None:
        self.entries, self.seen = [], 0
        self.context.reset(round(self.context.scale * sum(map(self._tokenizer.estimate, preamble))))

    def withdraw_reply(self) -> None:
        """Removes the last entry, a reply, but for the server's summary of all that came before it."""
        parts = self.entries.pop().parts
        summaries = [part for part in parts if part.block.get("type") == "compaction"]
        if summaries:
            self.entries.append(Entry("reply", summaries))
        self.seen = len(self.entries)
        self.context.reset(self.size - round(self._tokens(parts) - self._tokens(summaries)))

    def parts(self) -> Iterator[Part]:
        return (part for entry in self.entries for part in entry.parts)

    def images(self) -> list[Part]:
        return [part for part in self.parts() if part.image]

    def results(self) -> list[Item]:
        """The results that may be cleared. An item's id is its place in `entries`."""
        return [
            Item(at, _RESULT, round(self._tokens(entry.parts)))
            for at, entry in enumerate(self.entries)
            if entry.is_clearable
        ]

    def unread_results(self) -> range:
        return range(self.seen, len(self.entries))

    def clear_results(self, edits: list[Edit], placeholder: Part) -> None:
        for edit in edits:
            entry = self.entries[edit.item.id]
            saved = self._tokens(entry.parts) - self._tokens([placeholder])
            entry.parts = [placeholder]
            entry.cleared = True
            self.context.reset(self.size - round(saved))

    def prune_images(self, keep: int, placeholder: Part) -> int:
        """Drops the images that the lever chooses, and returns their number."""
        places = [
            (number, at)
            for number, entry in enumerate(self.entries)
            for at, part in enumerate(entry.parts)
            if part.image
        ]
        items = [
            Item(index, Block(Kind.IMAGE, 0, image=part.image), part.image_tokens)
            for index, part in enumerate(self.images())
        ]
        unread = {index for index, (number, _) in enumerate(places) if number >= self.seen}
        edits = pruning.prune_images(items, keep, unread)
        for edit in edits:
            number, at = places[edit.item.id]
            self.entries[number].parts[at] = placeholder
            self.context.reset(self.size - edit.saved)
        return len(edits)

    def _tokens(self, parts: list[Part]) -> float:
        return sum(self.context.scale * part.estimate + part.image_tokens for part in parts)
