"""Which service tier Codex really asked for. It logs the configured one even where it does not send it."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

from msgspec import DecodeError, Struct, json

# From `codex debug models --bundled` of this version. Its models offer no tier but priority.
_CATALOGUE_VERSION: Final = (0, 177)
_OFFER_PRIORITY: Final = re.compile(r"(?:[\w-]+/)?(?:gpt-(?:5\.[5-9]|[6-9])|codex-auto-review)")


class _Tier(Struct):
    id: str


class _Model(Struct):
    slug: str
    service_tiers: list[_Tier] = []


class _Catalogue(Struct):
    models: list[_Model]


def tier_sent(configured: str, model: str, version: str, log_path: str) -> str:
    """Flex is always sent, and any other tier only if the model's entry in the catalogue offers it."""
    if configured in ("", "flex") or configured in _fetched_tiers(log_path).get(model, ()):
        return configured
    if configured not in ("priority", "fast"):
        return ""
    is_older = tuple(map(int, re.findall(r"\d{1,9}", version))) < _CATALOGUE_VERSION
    return configured if is_older or _OFFER_PRIORITY.match(model) else ""


def _fetched_tiers(log_path: str) -> dict[str, list[str]]:
    """By model. A signed-in Codex keeps its account's catalogue beside its sessions."""
    homes = (x.parent for x in Path(log_path).parents if x.name in ("sessions", "archived_sessions"))
    return _tiers_in(home / "models_cache.json") if (home := next(homes, None)) else {}


@cache
def _tiers_in(path: Path) -> dict[str, list[str]]:
    with suppress(OSError, DecodeError, UnicodeError):
        models = json.decode(path.read_bytes(), type=_Catalogue).models
        return {model.slug: [tier.id for tier in model.service_tiers] for model in models}
    return {}
