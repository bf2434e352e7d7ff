"""Providers' cache rules and context features, as dated rows. A change adds a row."""

import re
from calendar import timegm
from datetime import date
from functools import cache
from typing import Any, Final, NamedTuple

from msgspec import Struct

from turnmeter.model.thread import Setup
from turnmeter.rules.models import maker_of, plain_name

MINUTE: Final = 60
HOUR: Final = 3600


class CacheRules(Struct, frozen=True, kw_only=True):
    """The defaults describe the usual cache, for estimates from plain prices."""

    needs_markers: bool = True  # without one, nothing is cached
    reports_writes: bool = True  # otherwise a write is billed, and shown, as plain input
    promises_hits: bool = True
    minimum: int = 0  # tokens
    granularity: int = 1  # a read is rounded down to a multiple of this
    lifetime: int = 5 * MINUTE
    long_lifetime: int | None = HOUR
    lookback: int | None = 20  # positions that a marker searches, its own being the first
    most_markers: int = 4
    joins_tool_runs: bool = False  # adjacent tool calls, or results, are one position
    renews_without_output: bool = True  # so keep-alive calls are possible
    keeps_thinking: bool = True  # across user prompts
    refuses_edits: bool = False  # a history that the client edited before a thinking block may be an error
    compacts_on_server: bool = False
    defers_tools: bool = True
    calls_from_code: bool = True  # in Anthropic's way; how OpenAI bills its own is not published
    # Request parameters whose change loses the cache, with the first part that is lost.
    breakers: dict[str, str] = {}
    source: str = ""

    @property
    def lifetimes(self) -> tuple[int, ...]:
        return (self.lifetime, self.long_lifetime) if self.long_lifetime else (self.lifetime,)


class _Row(NamedTuple):
    """Every row that fits a call applies, in order."""

    maker: str
    models: str  # a pattern for the start of the plain name
    facts: dict[str, Any]
    platforms: tuple[str, ...] = ()
    since: date = date.min


_ANTHROPIC: Final = "https://platform.claude.com/docs/en/build-with-claude/prompt-caching"
_OPENAI: Final = "https://developers.openai.com/api/docs/guides/prompt-caching"
_GOOGLE: Final = "https://ai.google.dev/gemini-api/docs/caching"

_IMPLICIT: Final = {
    "needs_markers": False,
    "reports_writes": False,
    "promises_hits": False,
    "long_lifetime": None,
    "lookback": None,
    "renews_without_output": False,
    "defers_tools": False,
    "calls_from_code": False,
}
_BEFORE_4_5: Final = r"claude-(?:[a-z]+-3|(?:opus|sonnet)-4(?:-1)?$)"
_GPT_5_6_ON: Final = r"gpt-(?:5\.[6-9]|[6-9])"

_ROWS: Final = (
    _Row("", "", _IMPLICIT | {"granularity": 64}),
    _Row(
        "anthropic",
        "",
        {
            "minimum": 512,
            "compacts_on_server": True,
            "breakers": {"speed": "system"}
            | dict.fromkeys(("tool_choice", "thinking", "effort", "format"), "messages"),
            "source": _ANTHROPIC,
        },
    ),
    _Row("anthropic", r"claude-(?:opus-4-8|sonnet-(?:[34]|5$)|opus-[34](?:-1)?$)", {"minimum": 1024}),
    _Row("anthropic", r"claude-(?:opus-4-7|haiku-3)", {"minimum": 2048}),
    _Row("anthropic", r"claude-(?:opus-4-[56]|haiku-4)", {"minimum": 4096}),
    _Row("anthropic", rf"{_BEFORE_4_5}|claude-(?:sonnet|haiku)-4-5", {"keeps_thinking": False}),
    _Row("anthropic", rf"{_BEFORE_4_5}|claude-[a-z]+-4-5", {"compacts_on_server": False}),
    _Row("anthropic", rf"{_BEFORE_4_5}|claude-haiku-4", {"calls_from_code": False}),
    _Row("anthropic", _BEFORE_4_5, {"defers_tools": False}),
    _Row("anthropic", "", {"calls_from_code": False}, platforms=("bedrock", "vertex")),
    _Row("anthropic", r"claude-(?:(?:fable|mythos)-5-|[a-z]+-(?:5-[5-9]|[6-9]))", {"refuses_edits": True}),
    _Row("anthropic", "", {"joins_tool_runs": True}, platforms=("",), since=date(2026, 11, 9)),
    _Row(
        "openai",
        "",
        _IMPLICIT
        | {
            "minimum": 1024,
            "granularity": 128,
            "lifetime": 30 * MINUTE,
            "keeps_thinking": False,
            "compacts_on_server": True,
            "breakers": dict.fromkeys(
                ("parallel_tool_calls", "format", "effort", "verbosity", "service_tier", "prompt_cache_key"),
                "tools",
            ),
            "source": _OPENAI,
        },
    ),
    _Row("openai", rf"gpt-5\.[45]|{_GPT_5_6_ON}", {"defers_tools": True}),
    _Row(
        "openai",
        _GPT_5_6_ON,
        {"reports_writes": True, "granularity": 1, "keeps_thinking": True, "renews_without_output": True},
    ),
    _Row("openai", _GPT_5_6_ON, {"long_lifetime": 12 * HOUR}, since=date(2026, 11, 1)),
    _Row("google", "", _IMPLICIT | {"minimum": 4096, "source": _GOOGLE}),
    _Row("google", r"gemini-2", {"minimum": 2048}),
)
_DATES: Final = sorted({timegm(row.since.timetuple()) for row in _ROWS}, reverse=True)


def cache_rules(setup: Setup, time: float | None = None) -> CacheRules:
    """With no time, today's. A model of no known maker follows the API it was called through."""
    start = _DATES[0] if time is None else next(start for start in _DATES if start <= time)
    return _rules(setup.model, setup.provider, setup.platform, start)


@cache
def _rules(model: str, provider: str, platform: str, start: int) -> CacheRules:
    maker = maker_of(model) or (
        provider if provider in ("anthropic", "openai", "google") and not platform else ""
    )
    facts: dict[str, Any] = {}
    for row in _ROWS:
        fits = row.maker == maker and re.match(row.models, plain_name(model))
        if (
            fits
            and (not row.platforms or platform in row.platforms)
            and timegm(row.since.timetuple()) <= start
        ):
            facts |= row.facts
    return CacheRules(**facts)
