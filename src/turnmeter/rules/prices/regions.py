"""What it costs extra to keep a call in one region."""

import re
from calendar import timegm
from typing import Final

from turnmeter.model.thread import Setup
from turnmeter.rules.models import bedrock_region, claude_version, maker_of, plain_name

GEMINI_PREMIUM_SINCE: Final = timegm((2026, 7, 1, 0, 0, 0))

_PREMIUM: Final = 1.1
_GOVCLOUD_PREMIUM: Final = 1.2
_FIRST_CLAUDE_WITH_PREMIUM: Final = (4, 5)
_GPT_WITH_PREMIUM: Final = re.compile(r"gpt-(?:5\.[4-9]|[6-9])")
_GEMINI_WITH_PREMIUM: Final = re.compile(r"gemini-[3-9](?!.*preview)")
# Bedrock's Mantle serves a model in its own region, under an id with neither a geography nor a version.
_MANTLE_ID: Final = re.compile(r"(?:^|/)anthropic\.claude-(?!.*-v\d)")


def region_of(setup: Setup, model: str) -> str:
    """The region that the call was kept in; empty for a global one. `model` is the id after aliases."""
    region = setup.region or bedrock_region(setup.model) or bedrock_region(model)
    if not region and _MANTLE_ID.search(setup.model):
        return "regional"
    return "" if region == "global" else region


def region_factor(region: str, platform: str, model: str, time: float) -> float | None:
    """The region's multiple of the listed price. None if no list has the region's price."""
    version = claude_version(model)
    if region == "us-gov":
        return _GOVCLOUD_PREMIUM if version else None
    if version:
        costs_more = version >= _FIRST_CLAUDE_WITH_PREMIUM
    elif platform == "bedrock":
        costs_more = False  # Bedrock's list has an entry of its own for each regional id
    elif maker_of(model) == "openai":
        costs_more = bool(_GPT_WITH_PREMIUM.match(plain_name(model)))
    elif maker_of(model) == "google":
        costs_more = time >= GEMINI_PREMIUM_SINCE and bool(_GEMINI_WITH_PREMIUM.match(plain_name(model)))
    else:
        costs_more = platform != "vertex"
    return _PREMIUM if costs_more else 1
