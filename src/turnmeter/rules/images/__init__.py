"""How many tokens an image takes. They follow from its pixels, never from its bytes.

Each function takes `own`, the user's rows from `own_rules`, which beat the built-in ones.
"""

import time as clock
from datetime import date, timedelta
from functools import lru_cache
from typing import Final

from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Image, Setup
from turnmeter.rules.images.methods import Look, Size, apply
from turnmeter.rules.images.rule import DEFAULT_DETAIL, Rule, own_rules
from turnmeter.rules.images.table import RULES
from turnmeter.settings import settings_path

__all__ = [
    "Look",
    "Rule",
    "Size",
    "checked_rule",
    "details_of",
    "image_tokens",
    "look",
    "own_rules",
    "rule_of",
    "seen_size",
]

_EPOCH: Final = date(1970, 1, 1)


def image_tokens(image: Image, setup: Setup, time: float | None, own: tuple[Rule, ...] = ()) -> int | None:
    """None where the pixels or the model's rule are unknown. With no time, by today's rule."""
    seen = look(image, setup, time, own)
    return seen.tokens if seen else None


def seen_size(image: Image, setup: Setup, time: float | None = None, own: tuple[Rule, ...] = ()) -> Size:
    """The size to which the server shrinks an image, or its own if no rule says so."""
    seen = look(image, setup, time, own) or image
    return seen.width, seen.height


def look(image: Image, setup: Setup, time: float | None = None, own: tuple[Rule, ...] = ()) -> Look | None:
    return _look(image, setup.model, setup.platform, _day_of(time), own)


def rule_of(
    setup: Setup, detail: str = "", time: float | None = None, own: tuple[Rule, ...] = ()
) -> Rule | None:
    """A detail that the model does not take gets the default one."""
    return _rule(setup.model, setup.platform, detail, _day_of(time), own)


def checked_rule(setup: Setup, detail: str = "", own: tuple[Rule, ...] = ()) -> Rule:
    """Today's rule for a model and a detail that the user named."""
    rule, details = rule_of(setup, detail, None, own), details_of(setup, own)
    if rule is None:
        raise TurnmeterError(
            f"no image rule is known for '{setup.model}'; name a model such as claude-opus-5, gpt-5.5 or "
            f"gemini-3.5-flash, or add an [[images]] row to {settings_path()}"
        )
    if detail and details and detail.lower() not in details:
        raise TurnmeterError(f"{setup.model} takes no detail '{detail}', only {', '.join(details)}")
    return rule


def details_of(setup: Setup, own: tuple[Rule, ...] = ()) -> tuple[str, ...]:
    """The `detail` values that a model takes (Gemini's media resolutions); none for Claude."""
    rows = _rows(setup.model, setup.platform, _day_of(None), own)
    return tuple(dict.fromkeys(detail for row in rows for detail in row.details))


def _day_of(time: float | None) -> int:
    return int(clock.time() if time is None else time) // 86400


@lru_cache(1 << 14)
def _look(image: Image, model: str, platform: str, day: int, own: tuple[Rule, ...]) -> Look | None:
    rule = _rule(model, platform, image.detail, day, own)
    if rule and (rule.method == "flat" or (image.width > 0 and image.height > 0)):
        return apply(rule, image.width, image.height)
    return None


@lru_cache(1 << 12)
def _rule(model: str, platform: str, detail: str, day: int, own: tuple[Rule, ...]) -> Rule | None:
    rows = _rows(model, platform, day, own)
    detail = detail.lower().removeprefix("media_resolution_")
    wanted = detail if any(detail in row.details for row in rows) else DEFAULT_DETAIL
    return next((row for row in rows if not row.details or wanted in row.details), None)


def _rows(model: str, platform: str, day: int, own: tuple[Rule, ...]) -> list[Rule]:
    """The rows in force for a model, best first: the user's, then one for the platform, then the newest."""
    today = _EPOCH + timedelta(min(max(day, 0), 10**6))
    claim = next((row.model for row in RULES if row.covers(model)), None)
    found = []
    for rows in ([row for row in own if row.covers(model)], [row for row in RULES if row.model == claim]):
        rows = [row for row in rows if row.platform in ("", platform) and (row.since or _EPOCH) <= today]
        for row in sorted(rows, key=lambda row: (row.platform, row.since or _EPOCH), reverse=True):
            if row.like:
                others = tuple(other for other in own if not other.like)  # so that no alias can loop
                borrowed = _rows(row.like, platform, day, others)
                found += [replace(x, doubt=f"{row.doubt} {x.doubt}".strip()) for x in borrowed]
            else:
                found.append(row)
    return found
