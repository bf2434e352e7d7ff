"""Model ids. Platforms and snapshots spell one model in many ways; rules are keyed by its plain name."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Final

_GEOGRAPHIES: Final = "us|eu|apac|au|jp|ca|in|us-gov"
_BEDROCK_REGION: Final = re.compile(rf"(?:^|/)({_GEOGRAPHIES})\.(?=[a-z]+\.)")
_PREFIX: Final = re.compile(
    rf".*/|(?:global|regional|{_GEOGRAPHIES})\.(?=[a-z]+\.)"
    r"|(?:anthropic|amazon|meta|openai|mistral|cohere|xai|zai|moonshot(?:ai)?|minimax)\."
)
_SNAPSHOT: Final = re.compile(
    r"(?:\[\w+\]|-latest|-v\d(?::\w+)+|(?<=\d)-v\d|[-@]20\d{6}|-20\d\d-\d\d-\d\d|-00\d|@\w+"
    r"|(?<=-preview)-\d\d-(?:\d\d|20\d\d))+$"
)
_VERSION_FIRST: Final = re.compile(r"^claude-(\d(?:-\d)?)-([a-z]+)")
_CLAUDE_VERSION: Final = re.compile(r"claude-[a-z]+-(\d)(?:-(\d\d?))?(?!\d)")
_MAKERS: Final = {
    "anthropic": re.compile("claude-"),
    "openai": re.compile(r"gpt-\d|chatgpt-|o\d(?:-|$)|codex-|computer-use-preview|text-embedding-(?:3|ada)"),
    "google": re.compile("gemini-"),
}
# Clients and gateways end an id with how the model is run. These words change the price...
_TIER_MODES: Final = ("fast", "ultrafast", "priority", "flex", "batch", "free")
# ...and these do not: effort, thinking, the window, and OpenRouter's routing.
_OTHER_MODES: Final = (
    "none|minimal|low|medium|extra-high|x?high|(?<!codex-)max|(?:non?-?)?think(?:ing)?(?:[-:]\\d+k?)?|adaptive"
    "|customtools|1m|nitro|floor|exacto|online|beta"
)
_MODE: Final = re.compile(rf"[-:(\[](?:({'|'.join(_TIER_MODES)})|{_OTHER_MODES})[)\]]?$")
_RESELLER: Final = re.compile(r"^(?:cursor|antigravity|openai)-(?=claude-|gpt-|gemini-|grok-)")


def without_snapshot(model: str) -> str:
    return _SNAPSHOT.sub("", model.strip().lower())


@cache
def plain_name(model: str) -> str:
    """`us.anthropic.claude-opus-4-6-v1:0` and `anthropic/claude-4.6-opus` are both `claude-opus-4-6`."""
    name = "-".join(without_snapshot(model).split())
    while prefix := _PREFIX.match(name):
        name = name[prefix.end() :]
    if name.startswith("claude"):
        name = _VERSION_FIRST.sub(r"claude-\2-\1", name.replace(".", "-")).removesuffix("-0")
    return name


def without_modes(model: str) -> Iterator[tuple[str, str]]:
    """The ids that may stand behind one that ends in modes, nearest first, each with the tier it implies.

    For `gpt-5.4-high-fast` they are `gpt-5.4-high`, `gpt-5.4-fast` and `gpt-5.4`. A word such as `fast` is
    part of some models' names, so only a price list can say which id is meant.
    """
    name = _RESELLER.sub("", re.sub(r"\s+\(", "(", model.strip().lower()).replace(" ", "-"))
    tier = ""
    yield name, tier
    while mode := _MODE.search(name):
        name = name[: mode.start()]
        if tier:
            yield f"{name}-{tier}", ""
        tier = tier or mode[1] or ""
        yield name, tier


@cache
def maker_of(model: str) -> str:
    """anthropic, openai or google; empty for any other."""
    return next((maker for maker, names in _MAKERS.items() if names.match(plain_name(model))), "")


def claude_version(model: str) -> tuple[int, int] | None:
    found = _CLAUDE_VERSION.match(plain_name(model))
    return (int(found[1]), int(found[2] or 0)) if found else None


def bedrock_region(model: str) -> str:
    """The region in an id such as `us.anthropic.claude-…`; empty for a global one."""
    found = _BEDROCK_REGION.search(model)
    return found[1] if found else ""
