"""A conversation that the shim sent, as the items and the moment that the trimming decision takes."""

from collections.abc import Callable, Iterator
from typing import Any, Final, NamedTuple

from msgspec import json

from turnmeter.clients.plugin.protocol import ApiMessage, HistoryRequest, Part, Source
from turnmeter.clients.plugin.results import result_block
from turnmeter.model.thread import Block, Kind
from turnmeter.policy.decision import Item, Moment
from turnmeter.providers.blocks import content_block
from turnmeter.providers.targets import describe_call
from turnmeter.rules.tokens import tokenizer_of

THINKING: Final = ("thinking", "redacted_thinking")
_WRITE_RATES: Final = {300: 1.25, 3600: 2.0}  # for each lifetime, as multiples of the input price
_READ_RATE: Final = 0.1
_SIGNATURE_CHARACTERS_PER_TOKEN: Final = 3.7  # thinking is hidden, but its signature grows with it
_IMAGE_TOKENS: Final = 1500
_LONG_ARGUMENT: Final = 200  # characters
_LEAST_TO_CALIBRATE: Final = 2000  # tokens
_SCALE_RANGE: Final = (0.5, 1.5)
# A row that is built anew holds only text, so these results would lose what they bring.
_LOADING_TOOLS: Final = ("Skill", "ToolSearch")


class _Sized(NamedTuple):
    part: Part
    block: Block
    estimate: float
    is_editable: bool


class Conversation:
    """`items` has only what the client lets a plugin replace. An item's id is its index in `parts`."""

    def __init__(self, request: HistoryRequest) -> None:
        self.request = request
        self.calls = {
            x.id: x for message in request.messages for x in message.content if x.type == "tool_use"
        }
        # Without the reminders that the API message has joined to them.
        self.results = {call: text for row in request.rows for call, text in row.tool_results.items()}
        self._estimate = tokenizer_of(request.state.model).estimate
        self._steps = 0
        sized = [list(self._sized(message)) for message in request.messages]
        self._calibrate([sum(x.estimate for x in message) for message in sized])
        every = [x for message in sized for x in message]
        self.parts = [x.part for x in every]
        self.items = [
            Item(number, x.block, round(x.estimate * self.scale))
            for number, x in enumerate(every)
            if x.is_editable
        ]

    def _calibrate(self, estimates: list[float]) -> None:
        """The provider measured the first prompt, and everything up to the latest answer."""
        state = self.request.state
        roles = [message.role for message in self.request.messages]
        answered = len(roles) - roles[::-1].index("assistant")
        grown = sum(estimates[1:answered])
        scale = (state.size - state.floor) / grown if grown >= _LEAST_TO_CALIBRATE else 1
        self.scale = min(max(scale, _SCALE_RANGE[0]), _SCALE_RANGE[1])
        self.size = state.size + round(self.scale * sum(estimates[answered:]))
        self._prefix = max(0, state.floor - round(self.scale * estimates[0]))

    @property
    def moment(self) -> Moment:
        state, since_trim = self.request.state, self.request.calls_since_trim
        return Moment(
            size=self.size,
            prefix=self._prefix,
            is_cold=self.request.now - state.called_at >= state.lifetime,
            read_rate=_READ_RATE,
            write_rate=_WRITE_RATES[state.lifetime],
            calls_since_trim=self._steps if since_trim is None else since_trim,
        )

    @property
    def can_be_rebuilt(self) -> bool:
        """The rows show neither thinking nor a server's own tools, so they could not be told apart."""
        answers = (message for message in self.request.messages if message.role == "assistant")
        is_plain = all(
            x.type in ("text", "tool_use", *THINKING) for answer in answers for x in answer.content
        )
        return is_plain and self.request.auto_compact_threshold is not None

    def _sized(self, message: ApiMessage) -> Iterator[_Sized]:
        self._steps += message.role == "assistant"
        reminders = self.reminders_in(message)
        for part in message.content:
            block = self._block(part)
            estimate = self._estimate(block) + _IMAGE_TOKENS * len(images_in(part))
            if part.type in THINKING:
                estimate = max(estimate, len(part.signature) / _SIGNATURE_CHARACTERS_PER_TOKEN)
            if part.type == "tool_result":
                is_editable = reminders is not None and self._is_plain(part)
            else:
                is_editable = (
                    part.type != "tool_use" or with_long_strings(part.input, lambda _: "") != part.input
                )
            yield _Sized(part, block, estimate, is_editable)
            if joined := self._joined_to(part):
                reminder = content_block(Kind.REMINDER, self._steps, joined)
                yield _Sized(part, reminder, self._estimate(reminder), False)

    def _block(self, part: Part) -> Block:
        if part.type == "tool_use":
            target, traits = describe_call(part.name, json.encode(part.input))
            return content_block(Kind.TOOL_CALL, self._steps, part.input, traits, part.name, target, part.id)
        if part.type == "tool_result":
            call = self.calls.get(part.tool_use_id, part)
            text = self.results.get(part.tool_use_id, text_of(part))
            return result_block(call.name, call.input, text, part.tool_use_id, self._steps)
        kind = Kind.THINKING if part.type in THINKING else Kind.TEXT
        return content_block(kind, self._steps, part.thinking or part.text)

    def _is_plain(self, result: Part) -> bool:
        """Whether a file can hold all of the result."""
        own = self.results.get(result.tool_use_id)
        parts = result.content if isinstance(result.content, list) else []
        has_other = len([x for x in parts if x.type != "text"]) > len(images_in(result))
        return own is not None and text_of(result).lstrip().startswith(own.strip()) and not has_other

    def _joined_to(self, part: Part) -> str:
        if part.type != "tool_result" or not self._is_plain(part):
            return ""
        return text_of(part).lstrip().removeprefix(self.results[part.tool_use_id].strip()).strip()

    def reminders_in(self, message: ApiMessage) -> str | None:
        """What the client added to a message of results: memory files, notices, a prompt typed meanwhile.

        These hang on the results' rows and would go with them, so all of the rows are built anew and the
        last carries this text. None means that they cannot be, and the message must stay as it is.
        """
        results = [part for part in message.content if part.type == "tool_result"]
        others = [part for part in message.content if part.type != "tool_result"]
        texts = [*map(self._joined_to, results), *(part.text for part in others)]
        if not (others or any(texts)):
            return ""
        tools = (self.calls.get(result.tool_use_id, result).name for result in results)
        is_all_text = all(part.type == "text" for part in others) and all(map(self._is_plain, results))
        if not is_all_text or any(tool in _LOADING_TOOLS for tool in tools):
            return None
        return "\n\n".join(filter(None, texts))


def with_long_strings(arguments: Any, replacement: Callable[[str], str]) -> Any:
    """A tool's input with each long string replaced. Paths stay, to show what the call acted on."""
    if isinstance(arguments, dict):
        return {
            name: value if name.endswith("path") else with_long_strings(value, replacement)
            for name, value in arguments.items()
        }
    if isinstance(arguments, list):
        return [with_long_strings(value, replacement) for value in arguments]
    return (
        replacement(arguments)
        if isinstance(arguments, str) and len(arguments) > _LONG_ARGUMENT
        else arguments
    )


def text_of(result: Part) -> str:
    if isinstance(result.content, str):
        return result.content
    return "\n".join(part.text for part in result.content if part.type == "text")


def images_in(part: Part) -> list[Source]:
    parts = part.content if isinstance(part.content, list) else [part]
    return [x.source for x in parts if x.type == "image" and isinstance(x.source, Source) and x.source.data]
