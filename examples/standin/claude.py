"""What differs between Claude models, and how their prompts are billed."""

import re
from dataclasses import dataclass

from standin.cache import Cache, Prefixes, Usage
from standin.script import Part, Rejected, require
from standin.tokens import claude_image_tokens, pixel_size

_MOST_MARKERS = 4
_FEW_IMAGES = 20


@dataclass(frozen=True)
class Claude:
    name: str
    family: str
    version: float

    @classmethod
    def named(cls, name: str) -> "Claude":
        if not (found := re.search(r"claude-([a-z]+)-(\d)(?:-(\d)(?!\d))?", name)):
            raise Rejected(f"model: {name}", 404)
        return cls(name, found[1], float(f"{found[2]}.{found[3] or 0}"))

    @property
    def least_cached(self) -> int:
        if self.version >= 5:
            return 1024 if (self.family, self.version) == ("sonnet", 5) else 512
        if self.family == "sonnet":
            return 1024
        return {4.5: 4096, 4.6: 4096, 4.7: 2048}.get(self.version, 1024)

    @property
    def tool_overhead(self) -> int:
        if (self.family, self.version) == ("sonnet", 5):
            return 354
        return 286 if self.version >= 5 else {4.5: 496, 4.6: 497, 4.7: 675, 4.8: 290}.get(self.version, 313)

    @property
    def keeps_thinking(self) -> bool:
        return self.version >= (4.5 if self.family == "opus" else 4.6)

    @property
    def checks_history(self) -> bool:
        return self.version > 5

    @property
    def runs_programs(self) -> bool:
        return self.version >= (5 if self.family == "haiku" else 4.5)

    @property
    def window(self) -> int:
        return 1_000_000 if self.version >= 4.6 else 200_000

    def image_tokens(self, data: str) -> int:
        edge, budget = (2576, 4784) if self.version >= 4.7 else (1568, 1568)
        return claude_image_tokens(*pixel_size(data), edge, budget)

    def check_images(self, images: list[str]) -> None:
        most = 600 if self.window > 200_000 else 100
        require(len(images) <= most, f"too much media: {len(images)} images > {most}")
        side, kind = (8000, "requests") if len(images) <= _FEW_IMAGES else (2000, "many-image requests")
        for data in images:
            require(len(data) <= 10 << 20, "image exceeds 10 MB maximum")
            require(
                max(pixel_size(data)) <= side, f"image dimensions exceed max size for {kind}: {side} pixels"
            )

    def bill(self, cache: Cache, parts: list[Part], settings: dict[str, object]) -> Usage:
        has_tools = any(part.kind == "definition" for part in parts)
        prompt = Prefixes(parts, {**settings, "tools": self.name}, self.tool_overhead * has_tools)
        require(
            prompt.total <= self.window, f"prompt is too long: {prompt.total} tokens > {self.window} maximum"
        )
        markers = {at: part.marker for at, part in enumerate(parts) if part.marker}
        reach = (at for marker in markers for at in prompt.looking_back(marker))
        return cache.at_markers(prompt, markers, reach, self.least_cached)


def check_markers(parts: list[Part]) -> None:
    lifetimes = [part.marker for part in parts if part.marker]
    too_many = (
        f"A maximum of {_MOST_MARKERS} blocks with cache_control may be provided. Found {len(lifetimes)}."
    )
    require(len(lifetimes) <= _MOST_MARKERS, too_many)
    out_of_order = "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    require(lifetimes == sorted(lifetimes, reverse=True), out_of_order)
