"""What the readers of many-provider agents share in making a call: its setup, its keys, its stated cost."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Final, TypeAlias

from msgspec import Meta

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers.blocks import call_key
from turnmeter.rules.models import maker_of

Dollars: TypeAlias = Annotated[float, Meta(ge=-1e6, le=1e6)]
Milliseconds: TypeAlias = float
Moment: TypeAlias = Annotated[datetime, Meta(tz=True)]  # for logs whose dates always name their zone

# Every platform can turn a time between these into a date, in any zone. Windows is the narrowest.
LONG_AGO: Final = 2 * 86_400
FAR_FUTURE: Final = 1e10

# The names that OpenCode, pi, Cline, Inspect and LiteLLM give to the same services.
_PROVIDERS: Final = {
    **dict.fromkeys(("anthropic", "claude-code"), "anthropic"),
    **dict.fromkeys(("openai", "openai-native", "openai-codex"), "openai"),
    **dict.fromkeys(("google", "gemini", "google-gemini-cli"), "google"),
}
_PLATFORMS: Final = {
    "openrouter": "openrouter",
    **dict.fromkeys(("bedrock", "amazon-bedrock", "bedrock_converse"), "bedrock"),
    **dict.fromkeys(("vertex", "vertex_ai", "google-vertex", "google-vertex-anthropic"), "vertex"),
    **dict.fromkeys(("azure", "azureai", "azure-openai-responses"), "azure"),
}
_ORDINARY_TIERS: Final = ("auto", "default", "standard", "standard_only", "on_demand")


@lru_cache(maxsize=256)
def setup_of(model: str, service: str = "", version: str = "", effort: str = "") -> Setup:
    """Without a `service`, the model's name may start with one, as in `openrouter/google/gemini-3-pro`."""
    prefix, slash, rest = model.partition("/")
    if not service and slash and (prefix in _PROVIDERS or prefix in _PLATFORMS):
        service, model = prefix, rest
    platform = "" if service in _PROVIDERS else _PLATFORMS.get(service, service)
    return Setup(model, maker_of(model) or _PROVIDERS.get(service, ""), platform, version, effort=effort)


def tier_of(name: object) -> str:
    """A provider's name for a service tier or a speed; empty for the ordinary one."""
    return name if isinstance(name, str) and name not in _ORDINARY_TIERS and name.isidentifier() else ""


def identify(call: Call, identity: str, session: str = "") -> Call:
    """`identity` must survive a copy or a fork. Shallower sources find the call by its id or its session."""
    prompt = call.prompt
    call.keys = call.seeks = (call_key(f"{identity}:{call.output}", prompt),)
    if call.id:
        call.keys += (call_key(call.id, prompt),)
    if session:
        call.keys += (session_key(session, call),)
    return call


def session_key(session: str, call: Call) -> int:
    return call_key(f"{session}:{call.cache_read}:{call.output}", call.prompt)


def claude_session_key(session: str | None, read: int, prompt: int) -> int:
    """Telemetry and trajectories may know a call of Claude Code's only by its session and counts."""
    return call_key(f"{session}:{read}", prompt)


def whole_session_key(session: str) -> int:
    """A key of a log's first call, sought by sources that know only the session's total."""
    return call_key(f"all of {session}", 0)


def uncached(prompt: int, cached: int) -> int:
    """More cached than prompt can only mean that the prompt's count leaves the cache out."""
    return prompt - cached if cached <= prompt else prompt


def version_numbers(version: str) -> tuple[int, ...]:
    """A client's version in a form that can be compared; empty if it is unknown."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)))


def flag_gaps(call: Call, lifetimes_given: bool = False) -> Call:
    """Says what a log's bare counts leave unknown."""
    if not call.prompt and not call.output:
        call.flags |= Flag.NO_USAGE
    elif call.error:
        call.flags |= Flag.OUTPUT_AT_LEAST
    if call.cache_write and not lifetimes_given:
        call.flags |= Flag.LIFETIME_UNKNOWN
    return call


def money(dollars: float | None) -> Money | None:
    """Agents write 0 when they know no price, so that is unknown too."""
    return round(dollars * DOLLAR) if dollars else None


def seconds(time: datetime | float | None) -> float | None:
    """From JavaScript's milliseconds, or from a date. One without a zone is a container's, on UTC."""
    if isinstance(time, datetime):
        return plausible((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())
    return plausible(time / 1000) if time else None


def plausible(time: float | None) -> float | None:
    return time if time and LONG_AGO < time < FAR_FUTURE else None
