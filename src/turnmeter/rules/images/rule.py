"""One row of the image table. The built-in rows and the user's have the same shape."""

from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Final, Literal, TypeAlias

from msgspec import Meta, ValidationError, convert

from turnmeter.errors import TurnmeterError
from turnmeter.rules.models import plain_name
from turnmeter.settings import Section, Settings, settings_path

Method: TypeAlias = Literal["claude", "patches", "tiles", "grid", "crops", "flat"]
_Whole: TypeAlias = Annotated[int, Meta(ge=0, le=10**6)]
DEFAULT_DETAIL: Final = "auto"

# The keys that each method must have, and those that it may have.
_KEYS: Final[dict[Method, tuple[set[str], set[str]]]] = {
    "claude": ({"patch", "max_side", "budget"}, set()),
    "patches": ({"patch"}, {"max_side", "budget", "multiplier", "base"}),
    "tiles": ({"per_tile"}, {"base", "max_side"}),
    "grid": ({"budget"}, set()),
    "crops": ({"per_tile"}, {"base"}),
    "flat": ({"base"}, {"max_side"}),
}
_NUMBERS: Final = {key for keys in _KEYS.values() for group in keys for key in group}


class Rule(Section, frozen=True, kw_only=True, cache_hash=True):
    model: str | tuple[str, ...]  # plain names or patterns
    detail: str | tuple[str, ...] = ()  # none means any; the row with "auto" is the default
    platform: str = ""
    since: date | None = None
    like: str = ""  # a model whose rows apply instead
    method: Method | None = None
    patch: _Whole = 0  # pixels a side
    max_side: _Whole = 0  # 0 is no limit
    budget: _Whole = 0  # patches; 0 is no limit
    multiplier: Annotated[float, Meta(gt=0, le=1000)] = 1
    base: _Whole = 0
    per_tile: _Whole = 0
    source: str = "your settings"
    doubt: str = ""  # why the figure may be off
    rival: "Rule | None" = None  # another reading of the sources, which bounds the interval

    @property
    def details(self) -> tuple[str, ...]:
        return _several(self.detail)

    def covers(self, model: str) -> bool:
        plain = plain_name(model)
        return any(
            fnmatchcase(plain, name.lower())
            or fnmatchcase(model.lower(), name.lower())
            or plain_name(name) == plain
            for name in _several(self.model)
        )


def own_rules(settings: Settings) -> tuple[Rule, ...]:
    """The user's `[[images]]` rows, checked, and then their aliases."""
    rows = []
    for number, table in enumerate(settings.images, 1):
        try:
            rows.append(convert(table, Rule, strict=False))
            _check(rows[-1], set(table))
        except (ValidationError, ValueError) as error:
            raise TurnmeterError(f"{settings_path()}: [[images]] row {number}: {error}") from None
    return (*rows, *(Rule(model=alias, like=model) for alias, model in settings.aliases.items()))


def _check(rule: Rule, given: set[str]) -> None:
    if "rival" in given:
        raise ValueError("Object contains unknown field `rival`")
    if bool(rule.like) == bool(rule.method):
        raise ValueError(f"give either `like`, a model, or `method`, one of {', '.join(_KEYS)}")
    needed, optional = _KEYS[rule.method] if rule.method else (set(), set())
    name = f"method '{rule.method}'" if rule.method else "`like`"
    if missing := sorted(key for key in needed if not getattr(rule, key)):
        raise ValueError(f"{name} needs {', '.join(missing)}")
    if unused := sorted(given & _NUMBERS - needed - optional):
        raise ValueError(f"{name} takes no {', '.join(unused)}")
    if 0 < rule.max_side < rule.patch:
        raise ValueError("max_side is less than one patch")


def _several(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
