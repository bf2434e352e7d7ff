"""A conversation that the shim sent, sized and put to the trimming decision."""

from functools import cache
from typing import Final

from turnmeter.clients.plugin.content import THINKING, Content, messages_of
from turnmeter.clients.plugin.protocol import Check, HistoryRequest, Verdict
from turnmeter.clients.plugin.records import SessionRecord
from turnmeter.model.thread import Setup
from turnmeter.policy.decision import Edit, Item, Moment
from turnmeter.policy.settings import Policy
from turnmeter.policy.trimming import least_growth, trim
from turnmeter.rules.tokens import Tokenizer, tokenizer_of

_SIGNATURE_CHARACTERS_PER_TOKEN: Final = 3.7  # thinking is hidden, but its signature grows with it
_IMAGE_TOKENS: Final = 1500
_LEAST_TO_CALIBRATE: Final = 2000  # tokens
_LEAST_SCALE: Final = 0.5
_MOST_SCALE: Final = 1.5
_SHORT_LIFETIME: Final = 300


class Conversation:
    """`items` has only what the client lets a plugin change. An item's id is its index in `contents`."""

    def __init__(self, request: HistoryRequest) -> None:
        self.request = request
        self.messages = messages_of(request)
        self.contents = [content for message in self.messages for content in message.contents]
        tokenizer = tokenizer_of(request.state.model)
        estimates = {content: _estimate(content, tokenizer) for content in self.contents}
        self._calibrate([sum(estimates[x] for x in message.contents) for message in self.messages])
        self.items = [
            Item(number, content.block, round(estimates[content] * self.scale))
            for number, content in enumerate(self.contents)
            if content.is_editable
        ]

    def _calibrate(self, estimates: list[float]) -> None:
        """The provider measured the first prompt, and everything before the latest answer."""
        state = self.request.state
        answers = [number for number, message in enumerate(self.messages) if message.role == "assistant"]
        measured = answers[-1]
        grown = sum(estimates[1:measured])
        scale = (state.size - state.floor) / grown if grown >= _LEAST_TO_CALIBRATE else 1
        self.scale = min(max(scale, _LEAST_SCALE), _MOST_SCALE)
        self.size = state.size + round(self.scale * sum(estimates[measured:]))
        self._prefix = max(0, state.floor - round(self.scale * estimates[0]))
        self._steps = len(answers)

    @property
    def moment(self) -> Moment:
        state, since_trim = self.request.state, self.request.calls_since_trim
        read_rate, write_rate = _cache_rates(state.model, state.lifetime > _SHORT_LIFETIME)
        return Moment(
            size=self.size,
            prefix=self._prefix,
            is_cold=self.request.now - state.called_at > state.lifetime,
            read_rate=read_rate,
            write_rate=write_rate,
            calls_since_trim=self._steps if since_trim is None else since_trim,
        )

    def can_be_trimmed(self, policy: Policy) -> bool:
        """The rows show neither thinking nor a server's own tools, so those could not be told apart."""
        answers = (message for message in self.messages if message.role == "assistant")
        types = {content.part.type for answer in answers for content in answer.contents}
        can_compact = self.request.auto_compact_threshold is not None
        return policy.trim and can_compact and types.issubset(("text", "tool_use", *THINKING))

    def due_edits(self, policy: Policy) -> list[Edit]:
        return trim(self.items, self.moment, policy) if self.can_be_trimmed(policy) else []


def check(request: Check, record: SessionRecord) -> Verdict:
    conversation, policy = Conversation(request), record.opening.policy
    growth = request.state.size // 2  # often enough to keep the scale right
    if conversation.can_be_trimmed(policy):
        growth = min(growth, least_growth(conversation.items, conversation.moment, policy))
    return Verdict(bool(conversation.due_edits(policy)), request.state.size + growth, conversation.scale)


def _estimate(content: Content, tokenizer: Tokenizer) -> float:
    hidden = len(content.part.signature) / _SIGNATURE_CHARACTERS_PER_TOKEN
    return max(tokenizer.estimate(content.block), hidden) + _IMAGE_TOKENS * len(content.images)


@cache
def _cache_rates(model: str, is_long: bool) -> tuple[float, float]:
    """For reading and writing. A model with no price gets Anthropic's usual multiples of the input price."""
    from turnmeter.rules.prices.lookup import Prices  # slow to import
    from turnmeter.settings import load_settings

    prices = Prices(load_settings())
    rates = prices.rates(Setup(model, "anthropic"), None, 0)
    prices.catalog.save()
    write_rate = rates.long_write if is_long else rates.cache_write
    return (
        (rates.cache_read, write_rate) if rates.cache_read and write_rate else (0.1, 2 if is_long else 1.25)
    )
