"""The prompt cache during a replay: the cache model, held to what the provider's counts showed."""

from typing import Final

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.script import Script, Step
from turnmeter.policy.settings import Policy
from turnmeter.rules.caching.model import Breakpoint, Cache

_PREFIX: Final = -1  # the cache key of the tools and system prompt; a prompt's key is its number


class ReplayedCache:
    def __init__(self, script: Script, policy: Policy, assumed: Assumptions) -> None:
        self.intact: int | None = None  # the tokens before the policy's first edit, if it has made one
        self._script = script
        self._policy = policy
        self._assumed = assumed
        self._marks_prefix = bool(policy.cache or policy.stable_prefix)
        self._cache = Cache()
        self._prompts = 0
        self._last_size = 0
        self._is_trimmed = False
        self._misses_owed = 0.0

    def lifetime(self, step: Step) -> int:
        ttl = self._policy.ttl
        return ttl if ttl and ttl in step.caching.rules.lifetimes else step.caching.lifetime

    def mode(self, step: Step) -> str:
        """Where the counts do not show the cache, no setting can be said to change them."""
        mode = step.caching.mode
        return "none" if mode == "unknown" else self._policy.cache or mode

    @property
    def marked_prefix(self) -> int:
        return max(0, self._script.prefix - self._script.unmarked_prefix)

    def note_edit(self, offset: int) -> None:
        self.intact = offset if self.intact is None else min(offset, self.intact)

    def note_trim(self) -> None:
        """A coding agent has markers only on its system prompt and its latest messages."""
        self.intact = 0
        self._is_trimmed = True

    def send(self, step: Step, size: int, time: float, as_observed: bool) -> tuple[int, int, int]:
        """The tokens read, written, and written to last long."""
        mode, caching = self.mode(step), step.caching
        read = written = long = 0
        if mode != "none":
            if mode == "prefix":
                marked = min(self._script.prefix, size)
            else:
                marked = max(size - caching.tail, 0) if mode == caching.mode else size
            read = min(self._read(step, time, as_observed), marked)
            self._prompts += 1
            lifetime = self.lifetime(step)
            ends: tuple[Breakpoint, ...] = ((self._prompts, marked, lifetime),)
            # The prefix has an entry of its own only where a marker is known to stand on it.
            if (
                self._marks_prefix
                or self._prompts == 1
                or mode == "prefix"
                or not caching.rules.reports_writes
            ):
                ends = (_PREFIX, min(self._script.prefix, marked), lifetime), *ends
            written, long = self._cache.write(caching.rules, time, read, ends)
        self.intact = None
        self._is_trimmed = False
        self._last_size = size
        return read, written, long

    def _read(self, step: Step, time: float, as_observed: bool) -> int:
        if not self._prompts:
            return self._first_read(step)
        rules, evidence = step.caching.rules, step.evidence
        changed = evidence.changed if as_observed else ""
        is_mended = self._policy.stable_prefix and changed in ("tools", "system")
        keeps_prefix = is_mended or changed in ("", "messages")
        prefix = self._cache.read(rules, time, (_PREFIX,)) if keeps_prefix else 0
        if self._is_trimmed:
            return self._read_after_trim(step, time)
        whole = self._read_history(step, time)
        if is_mended or not as_observed or self._assumed.blind:
            return whole or prefix
        if not evidence.is_shown or (changed and self.mode(step) != step.caching.mode):
            return prefix if changed else whole or prefix
        return self._held_to_evidence(step, whole, prefix)

    def _read_history(self, step: Step, time: float) -> int:
        """After an edit, a marker is taken to stand before the oldest block that may go."""
        rules, intact = step.caching.rules, self.intact
        whole = 0 if intact == 0 else self._cache.read(rules, time, (self._prompts,))
        if not intact:
            return whole
        whole = min(whole, intact - intact % rules.granularity)
        return whole if whole >= rules.minimum else 0

    def _read_after_trim(self, step: Step, time: float) -> int:
        is_warm = self._cache.read(step.caching.rules, time, (self._prompts,))
        if is_warm and step.evidence.read_at_most is None:
            return self.marked_prefix
        return min(step.evidence.warm, self.marked_prefix)

    def _held_to_evidence(self, step: Step, whole: int, prefix: int) -> int:
        evidence = step.evidence
        at_most = evidence.read_at_most and self._in_this_history(evidence.read_at_most, step)
        if self.intact is not None and not step.compaction:
            kept = max(whole, evidence.warm, prefix)
            return kept if at_most is None else min(kept, at_most)
        if at_most is not None:
            return max(at_most, prefix if evidence.changed and self._marks_prefix else 0)
        if not whole or (evidence.expired and self._misses_anyway()):
            return self._in_this_history(evidence.warm, step)
        return max(0, whole - evidence.read_short_by)

    def _in_this_history(self, read: int, step: Step) -> int:
        """A read that reached into the history as it ran reaches the same share of a shorter one."""
        prefix, as_ran = self._script.prefix, step.evidence.previous_size
        if read <= prefix or as_ran <= max(prefix, self._last_size) or step.compaction:
            return read
        return prefix + (read - prefix) * max(0, self._last_size - prefix) // (as_ran - prefix)

    def _first_read(self, step: Step) -> int:
        """What other threads left in the cache, for as long as the policy lets it live."""
        if self._assumed.blind:
            return 0
        caching, warm, prefix = step.caching, step.evidence.warm, self._script.prefix
        same, but_for_a_clock, alike = self._script.neighbours
        ago = but_for_a_clock if self._policy.stable_prefix else same
        lifetime = self.lifetime(step)
        is_shared = ago is not None and ago <= lifetime and prefix >= caching.rules.minimum
        if is_shared and (self._marks_prefix or (caching.mode == "prefix" and lifetime != caching.lifetime)):
            return max(warm, prefix)
        since = alike if ago is None else ago
        return warm if lifetime >= caching.lifetime or (since is not None and since <= lifetime) else 0

    def _misses_anyway(self) -> bool:
        missed, self._misses_owed = divmod(self._misses_owed + self._assumed.still_missed, 1)
        return bool(missed)
