"""The figures of Claude Code's status line, from what it sends on standard input and from its transcript."""

import os
from contextlib import suppress
from time import gmtime, strftime
from typing import Annotated, Any, Final, NamedTuple, TypeVar

from msgspec import Meta, Struct, ValidationError, convert, json
from msgspec.structs import asdict, replace

from turnmeter.clients.session_memo import load_memo
from turnmeter.engine.cache.outlook import CacheState, Outlook, outlook
from turnmeter.ingest.formats.quotas import QuotaReading, Window
from turnmeter.model.thread import Count, Setup
from turnmeter.rules.caching.table import HOUR, MINUTE
from turnmeter.rules.models import plain_name
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import private_folder

T = TypeVar("T")

READING_SECONDS: Final = 0.12  # Claude Code refreshes at most every 0.3 s, and ends a run that is still going
_LIFETIMES: Final = {"5m": 5 * MINUTE, "1h": HOUR}


class SessionStatus(Outlook, kw_only=True):
    session_usd: float | None
    has_unpriced_tokens: bool


class StatusLine(SessionStatus, kw_only=True):
    unread_share: float  # of the session's logs
    quotas: dict[str, float]  # the percentage used, by the limit's name


class _Choice(NamedTuple):
    model: str
    is_fast: bool


class _Model(Struct):
    id: str


class _LastUsage(Struct):
    input_tokens: Count
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0


class _ContextWindow(Struct):
    current_usage: _LastUsage | None = None


class _PromptCache(Struct):
    warm: bool
    ttl: str | None = None
    expires_at: Annotated[float, Meta(ge=0)] | None = None


def status_of(sent: dict[str, Any], prices: Prices, now: float) -> StatusLine:
    memo = load_memo(os.path.expanduser(_field(sent, "transcript_path", str) or ""), prices)
    if memo.transcript:
        memo.catch_up(prices, READING_SECONDS)
    limits = _field(sent, "rate_limits", dict[str, Any]) or {}
    windows = {name: window for name in limits if (window := _field(limits, name, Window))}
    # An idle session repeats its last reading, which says nothing of the present.
    if windows and (quotas := json.encode(windows)) != memo.quotas:
        memo.quotas = quotas
        _keep(QuotaReading(now, windows))
    model = _field(sent, "model", _Model)
    choice = _Choice(model.id if model else "", bool(_field(sent, "fast_mode", bool)))
    state = _as_sent(memo.cache_state, sent, choice)
    if state and memo.cache_state:
        if memo.call_id != state.call_id:
            memo.call_id = state.call_id
            memo.choice = choice
        state = _switched(state, _Choice(*memo.choice), choice)
    memo.save(prices)
    is_partial = memo.has_unpriced or memo.unread_share
    return StatusLine(
        **asdict(outlook(state, prices, now)),
        session_usd=None if is_partial and not memo.usd else memo.usd,
        has_unpriced_tokens=memo.has_unpriced,
        unread_share=memo.unread_share,
        quotas={name: x.used_percentage for name, x in windows.items() if (x.resets_at or now) >= now},
    )


def _field(sent: dict[str, Any], name: str, shape: type[T]) -> T | None:
    """A field that has changed its shape costs only its own part of the line."""
    try:
        return convert(sent.get(name), shape)
    except ValidationError:
        return None


def _as_sent(state: CacheState | None, sent: dict[str, Any], choice: _Choice) -> CacheState | None:
    """What the client says beats the transcript, which is written a little later and may not be read yet."""
    window = _field(sent, "context_window", _ContextWindow)
    if usage := window and window.current_usage:
        cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        context = cached + usage.input_tokens + usage.output_tokens
        if state is None:
            setup = Setup(choice.model, "anthropic", speed="fast" * choice.is_fast)
            state = CacheState(setup, context, cached, 5 * MINUTE, None, None)
        elif context and state.context:
            state = replace(state, context=context, cached=cached)
    if state and (cache := _field(sent, "prompt_cache", _PromptCache)):
        expires_at = (cache.expires_at or state.expires_at) if cache.warm else 0
        lifetime = _LIFETIMES.get(cache.ttl or "", state.lifetime)
        state = replace(state, expires_at=expires_at, lifetime=lifetime)
    return state


def _switched(state: CacheState, before: _Choice, choice: _Choice) -> CacheState:
    """Another model or speed has a cache of its own. The log cannot tell: a gateway may rename a model."""
    if (plain_name(before.model), before.is_fast) == (plain_name(choice.model), choice.is_fast):
        return state
    setup = replace(state.setup, model=choice.model or state.setup.model, speed="fast" * choice.is_fast)
    return replace(state, setup=setup, expires_at=0)


def _keep(reading: QuotaReading) -> None:
    """One short append, which others' appends cannot split."""
    with suppress(OSError):
        path = private_folder("quotas") / strftime("%Y-%m.jsonl", gmtime(reading.read_at))
        with open(path, "ab", buffering=0) as file:
            file.write(json.encode(reading) + b"\n")
