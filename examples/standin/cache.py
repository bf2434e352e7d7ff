"""The providers' prompt caches: entries for whole prefixes, which live for a while and are renewed by use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate

from standin.script import Part, digest, tokens_of

LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
_LONG_LIFETIME = 3600
_LOOKBACK = 20


class Clock:
    """Stands still until it is told to move. Call it for the time."""

    def __init__(self, now: float = 1_799_064_000.0) -> None:  # noon on 4 January 2027, UTC
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds


@dataclass
class Usage:
    """The first four counts are disjoint."""

    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    long_write: int = 0  # of cache_write
    reasoning: int = 0  # of output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_write + self.cache_read


class Prefixes:
    """The name and size of a prompt up to each of its parts."""

    def __init__(self, parts: Sequence[Part], settings: Mapping[str, object], hidden_tokens: int = 0) -> None:
        """`settings` holds, for `tools`, `system` and `messages`, what else that section depends on."""
        self.parts = parts
        self.tokens = [hidden_tokens + size for size in accumulate(part.tokens for part in parts)]
        self.total = hidden_tokens + tokens_of(parts)
        self.names: list[str] = []
        name, sections = "", ["tools", "system", "messages"]
        for part in parts:
            section = part.role if part.role in ("tools", "system") else "messages"
            while section in sections:
                name = digest(name, settings.get(sections.pop(0)))
            self.names.append(name := digest(name, part.key))

    def looking_back(self, marker: int) -> list[int]:
        """The 20 positions that a marker reaches. A run of tool calls, or of results, is one position."""
        reached, positions = [marker], 1
        for at in range(marker - 1, -1, -1):
            kind = self.parts[at].kind
            positions += kind not in ("call", "result") or kind != self.parts[at + 1].kind
            if positions > _LOOKBACK:
                break
            reached.append(at)
        return reached


class Cache:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: dict[str, tuple[float, int]] = {}  # when it was last used, and its lifetime

    def at_markers(
        self, prompt: Prefixes, markers: Mapping[int, int], reach: Iterable[int], least: int
    ) -> Usage:
        """Reads the longest entry within `reach`, and writes one at each marker after it."""
        markers = {at: lifetime for at, lifetime in markers.items() if prompt.tokens[at] >= least}
        hits = [at for at in sorted(set(reach)) if self._lifetime(prompt.names[at])]
        last_long = max((at for at, life in markers.items() if life >= _LONG_LIFETIME), default=-1)
        if not hits or hits[-1] < last_long:  # a short-lived entry cannot be the base of a long-lived one
            hits = [at for at in hits if self._lifetime(prompt.names[at]) >= _LONG_LIFETIME]
        for at in hits:
            self._keep(prompt.names[at], self._lifetime(prompt.names[at]))
        for at, lifetime in markers.items():
            if at not in hits:
                self._keep(prompt.names[at], lifetime)
        read = prompt.tokens[hits[-1]] if hits else 0
        long_end = max(read, prompt.tokens[last_long] if last_long >= 0 else 0)
        end = max([read, *(prompt.tokens[at] for at in markers)])
        return Usage(prompt.total - end, end - read, read, long_write=long_end - read)

    def anywhere(self, prompt: Prefixes, lifetime: int, least: int, step: int = 1) -> Usage:
        """A cache with no markers and no charge for writing, which reads in multiples of `step`."""
        sizes = zip(prompt.names, prompt.tokens, strict=True)
        read = max((size for name, size in sizes if size >= least and self._lifetime(name)), default=0)
        for name in prompt.names:
            self._keep(name, lifetime)
        read -= read % step
        return Usage(prompt.total - read, cache_read=read)

    def _lifetime(self, name: str) -> int:
        used, lifetime = self._entries.get(name, (0, 0))
        return lifetime if self._clock() < used + lifetime else 0

    def _keep(self, name: str, lifetime: int) -> None:
        self._entries[name] = self._clock(), lifetime
