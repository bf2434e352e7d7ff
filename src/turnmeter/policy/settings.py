"""A policy: how to run an agent. `whatif` prices one, and the runtime enforces the same value."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple, Self

from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict, replace

from turnmeter.errors import TurnmeterError
from turnmeter.rules import units
from turnmeter.settings import read_toml, write_atomically

EVERY_TOOL: Final = "all"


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

    def __post_init__(self) -> None:
        for reason in self._contradictions():
            raise TurnmeterError(f"This policy is impossible: {reason}.")

    def _contradictions(self) -> Iterator[str]:
        for name, value in asdict(self).items():
            least = 0 if name in ("clear_keep", "clear_at_least", "keep_images") else 1
            if type(value) is int and value < least:
                yield f"{flag_of(name)} must be at least {least}"
        if self.cache == "none" and (self.ttl or self.keep_alive or self.stable_prefix):
            yield "with --cache none there is no cache to prolong or to keep stable"
        if self.clear_at is None and (self.clear_keep != 3 or self.clear_at_least):
            yield "--clear-keep and --clear-at-least need --clear-at"
        if self.clear_at and self.compact_at and self.clear_at >= self.compact_at:
            yield "--clear-at is not below --compact-at, so nothing would ever be cleared"
        if self.keep_images is None and self.prune_every != 1:
            yield "--prune-every needs --keep-images"
        if both := set(self.defer_tools) & set(self.remove_tools):
            yield f"'{min(both)}' cannot be both deferred and removed"
        if self.keep_alive and self.restart_after and self.keep_alive > self.restart_after:
            yield "--keep-alive would warm a context that --restart-after discards"
        if not 0 <= self.zoom_share <= 1:
            yield "--zoom-share must be between 0 and 1"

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

    def written(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as `of` reads them."""
        changed = {name: value for name, value in asdict(self).items() if value != getattr(AS_RAN, name)}
        return {name: OPTIONS[name].show(value) for name, value in changed.items()}

    def shown(self, name: str) -> Any:
        return OPTIONS[name].show(getattr(self, name))

    def without(self, *names: str) -> Self:
        return replace(self, **{name: getattr(AS_RAN, name) for name in names})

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


AS_RAN: Final = Policy()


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
    "remove_tools": Option(*SERVERS, "Leave these MCP servers or tools out where they are not called."),
    "programmatic": Option(*SWITCH, "Make runs of independent tool calls from one script."),
    "switch_to": Option(*Unit("MODEL"), "Use this model, with its tokenizer, window and cache."),
    "frame": Option(*FRAME, "Shrink images to fit this size."),
    "detail": Option(*Unit("LEVEL", str.lower), "The detail or media resolution of images."),
    "zoom": Option(*FRAME, "Follow some images with a crop of this size."),
    "zoom_share": Option(*Unit("SHARE"), "The share of images that need a zoom.  [default: 0.25]"),
    "keep_images": Option(*NUMBER, "Keep only the last so many images."),
    "prune_every": Option(*NUMBER, "Drop the older images only once in so many.  [default: 1]"),
}
