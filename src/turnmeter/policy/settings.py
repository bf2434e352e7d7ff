"""A policy: how to run an agent. `whatif` prices one, and the runtime enforces the same value."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple, Self, TypeAlias

from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict, fields, replace

from turnmeter.errors import TurnmeterError
from turnmeter.rules import units
from turnmeter.settings import read_toml, write_atomically

Written: TypeAlias = dict[str, str | int | float | bool]
"""Settings as people write them."""

EVERY_TOOL: Final = "all"

# Settings that can be priced but not enforced, since the model decides, with what an agent can do instead.
MODEL_CHOICES: Final = {
    "delegate_reading": "offer it a turnmeter.subagent(...) tool",
    "zoom": "answer its zoom calls with Screen.zoom",
    "zoom_share": "answer its zoom calls with Screen.zoom",
}

_DAY: Final = 86_400
_MOST_TOKENS: Final = 10_000_000
# The least and the most that a setting may be. Anything else is a slip, such as 150 for 150k.
_RANGES: Final[dict[str, tuple[int, int]]] = {
    "ttl": (60, _DAY),
    "keep_alive": (60, _DAY),
    "compact_at": (5000, _MOST_TOKENS),
    "restart_after": (60, 30 * _DAY),
    "restart_every": (1, 10_000),
    "clear_at": (1000, _MOST_TOKENS),
    "clear_keep": (0, 10_000),
    "clear_at_least": (0, _MOST_TOKENS),
    "cap_results": (100, _MOST_TOKENS),
    "delegate_reading": (1000, _MOST_TOKENS),
    "zoom_share": (0, 1),
    "keep_images": (0, 10_000),
    "prune_every": (1, 10_000),
    "shorten_listings": (10, 10_000),
    "shorten_results": (200, _MOST_TOKENS),
    "tool_output_limit": (200, _MOST_TOKENS),
    "trim_keep": (1, 10_000),
    "trim_repay": (0, 10_000),
    "trim_fold": (0, 10_000),
}
# Settings that only refine another one.
_REFINES: Final = {
    "clear_keep": "clear_at",
    "clear_at_least": "clear_at",
    "prune_every": "keep_images",
    "keep_listed": "shorten_listings",
    "trim_keep": "trim",
    "trim_repay": "trim",
    "trim_fold": "trim",
}


class Policy(
    Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, cache_hash=True
):
    """What is left out stays as the agent ran. Sizes are in tokens and durations in seconds."""

    cache: Literal["none", "prefix", "all"] | None = None
    ttl: int | None = None
    keep_alive: int | None = None
    stable_prefix: bool = False
    compact_at: int | None = None
    restart_after: int | None = None
    restart_every: int | None = None
    clear_at: int | None = None
    clear_keep: int = 3
    clear_at_least: int = 0
    cap_results: int | None = None
    delegate_reading: int | None = None
    defer_tools: tuple[str, ...] = ()
    remove_tools: tuple[str, ...] = ()
    programmatic: bool = False
    switch_to: str | None = None
    frame: tuple[int, int] | None = None
    detail: str | None = None
    zoom: tuple[int, int] | None = None
    zoom_share: float = 0.25
    keep_images: int | None = None
    prune_every: int = 1
    shorten_listings: int | None = None
    keep_listed: tuple[str, ...] = ()
    shorten_results: int | None = None
    tool_output_limit: int | None = None
    trim: bool = False
    trim_keep: int = 8
    trim_repay: int = 10
    trim_fold: int = 50

    def __post_init__(self) -> None:
        for reason in chain(self._out_of_range(), self._unsupported(), self._contradictions()):
            raise TurnmeterError(f"This policy is impossible: {reason}.")

    def _out_of_range(self) -> Iterator[str]:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                show = OPTIONS[name].show
                yield f"{flag_of(name)} must be at least {show(least)} and at most {show(most)}"

    def _unsupported(self) -> Iterator[str]:
        for name, needed in _REFINES.items():
            if getattr(self, name) != _DEFAULTS[name] and getattr(self, needed) == _DEFAULTS[needed]:
                yield f"{flag_of(name)} needs {flag_of(needed)}"

    def _contradictions(self) -> Iterator[str]:
        if self.cache == "none" and (self.ttl or self.keep_alive or self.stable_prefix):
            yield "with --cache none there is no cache to prolong or to keep stable"
        if self.clear_at and self.compact_at and self.clear_at >= self.compact_at:
            yield "--clear-at is not below --compact-at, so nothing would ever be cleared"
        if 0 < self.trim_fold < self.trim_keep:
            yield "--trim-fold is below --trim-keep, so it would take steps that are to be kept"
        if both := set(self.defer_tools) & set(self.remove_tools):
            yield f"'{min(both)}' cannot be both deferred and removed"
        if self.keep_alive and self.restart_after and self.keep_alive > self.restart_after:
            yield "--keep-alive would warm a context that --restart-after discards"

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From settings as people write them, such as `{"ttl": "1h", "compact-at": "350k"}`."""
        values = {}
        for key, value in given.items():
            name = key.lower().replace("-", "_")
            parse = OPTIONS[name].parse if name in OPTIONS else None
            values[name] = parse(value) if parse and isinstance(value, str) else value
        try:
            return convert(values, cls, strict=False)
        except ValidationError as error:
            raise TurnmeterError(f"This is not a policy: {error}") from None

    def written(self) -> Written:
        """The settings that differ from the defaults, as `of` reads them."""
        return {name: self.shown(name) for name in self.changed()}

    def changed(self) -> tuple[str, ...]:
        """The names of the settings that differ from the defaults."""
        return _changed(self)

    def shown(self, name: str) -> Any:
        return OPTIONS[name].show(getattr(self, name))

    def without(self, *names: str) -> Self:
        """Also without the settings that only refine these."""
        refining = [name for name, refined in _REFINES.items() if refined in names]
        return replace(self, **{name: _DEFAULTS[name] for name in (*names, *refining)})

    def flags(self) -> str:
        """As arguments of `turnmeter whatif`."""
        return " ".join(
            flag_of(x) + ("" if value is True else f" {value}") for x, value in self.written().items()
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.of(read_toml(Path(path)))

    def save(self, path: str | PathLike[str]) -> None:
        import tomlkit

        write_atomically(Path(path), tomlkit.dumps(self.written()).encode(), mode=0o666)


_DEFAULTS: Final = {field.name: field.default for field in fields(Policy)}
AS_RAN: Final = Policy()


@lru_cache(maxsize=1024)
def _changed(policy: Policy) -> tuple[str, ...]:
    return tuple(name for name, value in asdict(policy).items() if value != _DEFAULTS[name])


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Unit(NamedTuple):
    metavar: str  # empty for a switch
    parse: Callable[[str], Any] | None = None
    show: Callable[[Any], Any] = lambda value: value


TOKENS: Final = Unit("TOKENS", units.tokens_named, units.name_tokens)
DURATION: Final = Unit("TIME", units.seconds_named, units.name_seconds)
FRAME: Final = Unit("WxH", units.frame_named, units.name_frame)
SERVERS: Final = Unit("SERVERS", lambda text: [name.strip() for name in text.split(",")], ",".join)
NAMES: Final = SERVERS._replace(metavar="NAMES")
NUMBER: Final = Unit("N")
SWITCH: Final = Unit("")


class Option(NamedTuple):
    metavar: str
    parse: Callable[[str], Any] | None
    show: Callable[[Any], Any]
    help: str


OPTIONS: Final = {
    "cache": Option(*Unit("none|prefix|all", str.lower), "Cache nothing, tools and system, or history too."),
    "ttl": Option(*DURATION, "The cache's lifetime: 5m or 1h; 30m or 12h at OpenAI."),
    "keep_alive": Option(*DURATION, "Keep an idle cache warm for this long, with empty calls."),
    "stable_prefix": Option(*SWITCH, "Never change the tools or the system prompt."),
    "compact_at": Option(*TOKENS, "Summarise the history when the context passes this size."),
    "restart_after": Option(*DURATION, "Start afresh at a prompt after this long a gap."),
    "restart_every": Option(*NUMBER, "Start afresh every so many prompts."),
    "clear_at": Option(*TOKENS, "Clear old tool results when the context passes this size."),
    "clear_keep": Option(*NUMBER, "Results that clearing keeps.  [default: 3]"),
    "clear_at_least": Option(*TOKENS, "Clear only when this much would go."),
    "cap_results": Option(*TOKENS, "Cut each tool result to this size."),
    "delegate_reading": Option(*TOKENS, "Give runs of reading of this size to a subagent."),
    "defer_tools": Option(*SERVERS, "Load these MCP servers' or tools' definitions on demand; or `all`."),
    "remove_tools": Option(
        *SERVERS, "Leave out these unused MCP servers, tools, Skill(NAME) or Agent(NAME)."
    ),
    "programmatic": Option(*SWITCH, "Make runs of independent tool calls from one script."),
    "switch_to": Option(*Unit("MODEL"), "Use this model, with its tokenizer, window and cache."),
    "frame": Option(*FRAME, "Shrink images to fit this size."),
    "detail": Option(*Unit("LEVEL", str.lower), "The detail or media resolution of images."),
    "zoom": Option(*FRAME, "Follow some images with a crop of this size."),
    "zoom_share": Option(*Unit("SHARE"), "The share of images that need a zoom.  [default: 0.25]"),
    "keep_images": Option(*NUMBER, "Keep only the last so many images."),
    "prune_every": Option(*NUMBER, "Drop the older images only once in so many.  [default: 1]"),
    "shorten_listings": Option(*TOKENS, "Cut each listed skill's or agent's entry to this size."),
    "keep_listed": Option(*NAMES, "Skills and agents whose entries stay whole."),
    "shorten_results": Option(*TOKENS, "Shorten long results to this size, with a pointer to the whole."),
    "tool_output_limit": Option(*TOKENS, "Cut the middle out of longer results, as Codex does."),
    "trim": Option(*SWITCH, "Replace spent results, inputs and thinking by pointers, when that pays."),
    "trim_keep": Option(*NUMBER, "Recent steps that a trim leaves whole.  [default: 8]"),
    "trim_repay": Option(*NUMBER, "Trim a warm context if so many calls repay the rewrite.  [default: 10]"),
    "trim_fold": Option(
        *NUMBER, "Set tool calls this many steps old aside whole; 0 for never.  [default: 50]"
    ),
}
