"""What a request may cost before it is answered, and what a budget counts when its usage never comes."""

import re
from collections import OrderedDict
from functools import lru_cache
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Call, Kind, Setup
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import name_of
from turnmeter.rules.caching.table import HOUR
from turnmeter.rules.images import image_tokens
from turnmeter.rules.prices.catalog import file_stamp
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates
from turnmeter.rules.tokens import measure, tokenizer_of
from turnmeter.settings import load_settings, settings_path

_BYTES_A_TOKEN: Final = 4  # at most
_MARGIN: Final = 1.25  # on the prompt of a reservation
_UNLIMITED_OUTPUT: Final = 32_768  # reserved where a request sets no limit
_USUAL_OUTPUT: Final = 4096  # counted for a lost answer that had none
_UNSEEN_TOKENS: Final = 50_000  # for a document, a search, or history that the server holds
_UNSEEN_IMAGE_TOKENS: Final = 5000
_SAMPLED_PAIRS: Final = 128
_REMEMBERED_ANSWERS: Final = 1024
_EMPTY: Final = Block(Kind.PROMPT, 0)
_SCANNED_BYTES: Final = 1 << 14
# Signs that a request's size in bytes says little of its tokens.
_NOT_TEXT: Final = re.compile(
    rb'"(?:image|image_url|input_image|document|file|input_file|file_?[dD]ata|inline_?[dD]ata|web_(?:search|fetch)\w*)"'
)
_BASE64: Final = re.compile(rb"[A-Za-z0-9+/]{200}")

_context_after: Final[OrderedDict[str, int]] = OrderedDict()  # tokens, by the id of an answer


class Parameters(Struct, gc=False):
    """What a request in any dialect says of its price, beside its prompt."""

    model: str | None = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    n: Any = None
    inferenceConfig: Any = None
    generationConfig: Any = None
    generation_config: Any = None
    speed: Any = None
    service_tier: Any = None
    inference_geo: Any = None
    previous_response_id: Any = None
    previous_interaction_id: Any = None
    conversation: Any = None
    cachedContent: Any = None
    background: Any = None

    def output_limit(self) -> int | None:
        """Of one answer."""
        limit = self.max_completion_tokens or self.max_output_tokens or self.max_tokens
        if limit is None:
            config = self._config
            limit = (
                config.get("maxTokens") or config.get("maxOutputTokens") or config.get("max_output_tokens")
            )
        return limit if isinstance(limit, int) and limit >= 0 else None

    def answers(self) -> int:
        wanted = self.n or self._config.get("candidateCount")
        return wanted if isinstance(wanted, int) and wanted > 1 else 1

    def priced(self, setup: Setup) -> Setup:
        """The setup with those options of the request that may cost extra."""
        if not (self.speed or self.service_tier or self.inference_geo):
            return setup
        return replace(
            setup,
            speed=name_of(self.speed),
            tier=setup.tier or ("priority" if self.service_tier == "priority" else ""),
            region="us" if self.inference_geo == "us" else setup.region,
        )

    @property
    def has_stored_history(self) -> bool:
        earlier = self.previous_response_id or self.previous_interaction_id
        return bool(earlier or self.conversation or self.cachedContent)

    @property
    def _config(self) -> dict[str, Any]:
        config = self.inferenceConfig or self.generationConfig or self.generation_config
        return config if isinstance(config, dict) else {}


def current_prices() -> Prices:
    """By the settings as they stand. Raises TurnmeterError if those are faulty."""
    path = settings_path()
    return _prices_of(str(path), file_stamp(path))


@lru_cache(1)
def _prices_of(path: str, stamp: str) -> Prices:
    return Prices(load_settings())


def most_tokens(url: str, body: bytes, parameters: Parameters, setup: Setup) -> int:
    """A generous count of a request's prompt. Plain text is sized from a sample, without being parsed."""
    is_plain = not (
        parameters.has_stored_history
        or _NOT_TEXT.search(body, 0, _SCANNED_BYTES)
        or (len(body) > _SCANNED_BYTES and _NOT_TEXT.search(body, len(body) - _SCANNED_BYTES))
        or _BASE64.match(body, len(body) // 2)
    )
    exchange = None if is_plain else exchange_of(url, 200, body, None)
    if exchange and (exchange.prompt or exchange.previous):
        searches = any(block.tool.startswith(("web_search", "web_fetch")) for block in exchange.prompt)
        return round(_MARGIN * prompt_tokens(exchange)) + searches * _UNSEEN_TOKENS
    return round(_MARGIN * text_tokens(body, setup)) if body else _UNSEEN_TOKENS


def most_cost(rates: Rates, prompt: int, parameters: Parameters) -> Money:
    """If nothing is cached and the answer is as long as the request allows."""
    limit = parameters.output_limit()
    output = (_UNLIMITED_OUTPUT if limit is None else limit) * parameters.answers()
    return prompt * max(rates.input, rates.cache_write, rates.long_write) + output * rates.output


def lost_output(parameters: Parameters, longest_answer: int, was_streaming: bool) -> int:
    """The tokens of an answer that did not arrive whole. A server stops a stream that nobody reads."""
    limit = parameters.output_limit()
    if limit is None:
        limit = max(_USUAL_OUTPUT, longest_answer)
    elif was_streaming and longest_answer:
        limit = min(limit, longest_answer)
    return limit * parameters.answers()


def uncached_rate(call: Call, rates: Rates) -> Money:
    """What a token of this request's prompt costs if the cache holds none of it."""
    if markers := call.request.markers if call.request else ():
        return rates.long_write if max(x.lifetime for x in markers) >= HOUR else rates.cache_write
    return rates.input if call.setup.provider == "anthropic" else max(rates.input, rates.cache_write)


def prompt_tokens(exchange: Exchange) -> int:
    held = _context_after.get(exchange.previous, _UNSEEN_TOKENS) if exchange.previous else 0
    return held + block_tokens(exchange.prompt, exchange.calls[-1].setup)


def note_answer(call: Call) -> None:
    """Remembers the size of a context that the server holds, for a request that goes on from it."""
    _context_after[call.id] = call.prompt + call.output
    if len(_context_after) > _REMEMBERED_ANSWERS:
        _context_after.popitem(last=False)


def text_tokens(text: bytes, setup: Setup) -> int:
    return block_tokens([Block(Kind.PROMPT, 0, *measure(text, _SAMPLED_PAIRS))], setup)


def block_tokens(blocks: list[Block], setup: Setup) -> int:
    tokenizer = tokenizer_of(setup.model)
    tokens, framing = 0.0, tokenizer.estimate(_EMPTY)
    for block in blocks:
        if block.image:
            tokens += image_tokens(block.image, setup, None) or _UNSEEN_IMAGE_TOKENS
        elif not block.size and block.kind in (Kind.DOCUMENT, Kind.HISTORY):
            tokens += _UNSEEN_TOKENS
        else:
            tokens += max(tokenizer.estimate(block), framing + block.size / _BYTES_A_TOKEN)
    return round(tokens)
