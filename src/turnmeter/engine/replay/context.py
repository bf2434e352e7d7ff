"""The context of a thread while it is replayed, and the bill that it runs up."""

from typing import Final, Literal, NamedTuple

from msgspec import Struct

from turnmeter.engine.cache.compactions import CompactionStats
from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.model.cost import Money
from turnmeter.policy.settings import Policy
from turnmeter.rules.caching.model import Breakpoint, Cache
from turnmeter.rules.prices.lookup import Prices

_PREFIX: Final = -1  # the cache key of the tools and system prompt
_TOOL_CALL_TOKENS: Final = 100


class Assumptions(NamedTuple):
    """What a replay cannot know."""

    compaction: CompactionStats = CompactionStats()
    rereading: Literal["none", "typical", "heavy"] = "typical"
    summary_factor: float = 1  # on the typical summary and what is kept
    digest_share: float = 0.25  # of what a script or a subagent reads, the part that it hands back
    still_missed: float = 0.0  # of the returns that a longer lifetime rescues, the part that misses anyway
    blind: bool = False  # ignore what the provider's counts showed
    brief: int = 400  # the tokens of a subagent's task, or of a script


def heavy_rereading(typical: CompactionStats) -> tuple[int, int]:
    """Tokens and calls: twice the typical, and never little."""
    return max(30_000, 2 * typical.reread_tokens), max(8, 2 * typical.reread_calls)


class Stated(NamedTuple):
    """What the user knows of their agent, in place of what is assumed."""

    summary: int | None = None
    reread: int | None = None
    digest: float | None = None
    brief: int | None = None

    def over(self, assumed: Assumptions) -> Assumptions:
        typical = assumed.compaction
        if self.summary is not None:
            typical = typical._replace(summary=self.summary, kept=self.summary)
        elif not typical.measured_on:  # the user's own agent may be nothing like a coding agent
            factor = assumed.summary_factor
            typical = typical._replace(
                summary=round(typical.summary * factor), kept=round(typical.kept * factor)
            )
        if self.reread is not None:
            calls = min(self.reread, max(1, typical.reread_calls))
            typical = typical._replace(reread_tokens=self.reread, reread_calls=calls)
        elif assumed.rereading != "typical":
            tokens, calls = heavy_rereading(typical) if assumed.rereading == "heavy" else (0, 0)
            typical = typical._replace(reread_tokens=tokens, reread_calls=calls)
        return assumed._replace(
            compaction=typical,
            digest_share=assumed.digest_share if self.digest is None else self.digest,
            brief=assumed.brief if self.brief is None else self.brief,
        )


def extremes_for(policy: Policy) -> list[Assumptions]:
    """The kind and the harsh case, where they differ from the usual one for this policy."""
    kind = harsh = usual = Assumptions()
    if policy.compact_at or policy.restart_after or policy.restart_every:
        kind = kind._replace(rereading="none", summary_factor=0.1)
        harsh = harsh._replace(rereading="heavy", summary_factor=2)
    if policy.delegate_reading or policy.programmatic:
        kind, harsh = kind._replace(digest_share=0.1), harsh._replace(digest_share=0.5)
    if policy.ttl or policy.keep_alive:
        harsh = harsh._replace(still_missed=0.25)
    return [case for case in (kind, harsh) if case != usual]


class Bill(Struct, gc=False):
    cost: Money = 0
    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    output_cost: Money = 0
    unpriced_tokens: int = 0
    compactions: int = 0
    restarts: int = 0
    seconds_waited: float = 0
    tokens_lost: int = 0  # context that the model no longer sees
    keep_alive_calls: int = 0
    rejected_calls: int = 0  # they would break an image limit

    def add(self, other: "Bill", sign: int = 1) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + sign * getattr(other, name))


class Context:
    def __init__(
        self, script: Script, policy: Policy, prices: Prices, assumed: Assumptions, bill: Bill
    ) -> None:
        self.script, self.policy, self.prices, self.assumed, self.bill = script, policy, prices, assumed, bill
        self.size = 0
        self.pieces: dict[int, Piece] = {}
        self.intact: int | None = None  # where the policy has edited the last prompt, if it has
        self.shortened = False  # by the policy, since the client last compacted
        self.last: Step | None = None
        self._marks_prefix = bool(policy.cache or policy.stable_prefix)
        self._cache = Cache()
        self._key = 0  # of the prompt last sent
        self._rescued = 0.0
        self._offsets: dict[int, int] = {}  # of pieces, as if nothing had been removed
        self._removed = 0

    def track(self, pieces: tuple[Piece, ...]) -> None:
        """Notes blocks that have just entered, at the end of the context."""
        offset = self.size + self._removed - sum(piece.tokens for piece in pieces)
        for piece in pieces:
            self.pieces[piece.slot], self._offsets[piece.slot] = piece, offset
            offset += piece.tokens

    def removable(self, pieces: list[Piece], step: Step) -> list[Piece]:
        """A client spares what the model has yet to read. The server does not."""
        unread = set() if step.rules.refuses_edits else {piece.slot for piece in step.pieces}
        return [piece for piece in pieces if piece.slot not in unread]

    def remove(self, pieces: list[Piece], leaving: int = 0) -> int:
        """Takes blocks out of the history, each leaving a placeholder. Returns the tokens saved."""
        saved = sum(
            self.pieces.pop(piece.slot).tokens - leaving for piece in pieces if piece.slot in self.pieces
        )
        if pieces:
            first = max(0, self._offsets[pieces[0].slot] - self._removed)
            self.intact = first if self.intact is None else min(first, self.intact)
        self.size -= saved
        self._removed += saved
        return saved

    def start_over(self, step: Step, size: int) -> None:
        """The history is gone, and the agent reads again some of what it knew."""
        typical = self.assumed.compaction
        tokens, calls = typical.reread_tokens, typical.reread_calls
        self.bill.tokens_lost += step.billed * max(0, self.size - size)
        self.size, self.intact, self.shortened = size, 0, True
        self.pieces.clear()
        for _ in range(calls):
            self.send(step, output=_TOOL_CALL_TOKENS, as_observed=False)
            self.size += tokens // calls + _TOOL_CALL_TOKENS

    def lifetime(self, step: Step) -> int:
        ttl = self.policy.ttl
        return ttl if ttl and ttl in step.rules.lifetimes else step.lifetime

    def caching(self, step: Step) -> str:
        """Where the counts do not show the cache, no setting can be said to change them."""
        return "none" if step.caching == "unknown" else self.policy.cache or step.caching

    def send(self, step: Step, output: int, as_observed: bool = True, time: float | None = None) -> None:
        """Bills one call on the context as it stands."""
        rules, size, caching = step.rules, self.size, self.caching(step)
        time = step.time if time is None else time
        read = written = long = 0
        if caching != "none":
            lifetime = self.lifetime(step)
            if caching == "prefix":
                marked = min(self.script.prefix, size)
            else:
                marked = max(size - step.tail, 0) if caching == step.caching else size
            read = min(self._read(step, time, as_observed), marked)
            self._key += 1
            ends: tuple[Breakpoint, ...] = ((self._key, marked, lifetime),)
            # The prefix has an entry of its own only where a marker is known to stand on it.
            if self._marks_prefix or self._key == 1 or caching == "prefix" or not rules.reports_writes:
                ends = (_PREFIX, min(self.script.prefix, marked), lifetime), *ends
            written, long = self._cache.write(rules, time, read, ends)
        self.intact = None
        if step.billed:
            rates = (
                step.rates
                if size == step.prompt
                else self.prices.rates(step.setup, time if step.dated else None, size)
            )
            bill, fresh, output_cost = self.bill, size - read - written, output * rates.output
            bill.cost += (
                fresh * rates.input
                + (written - long) * rates.cache_write
                + long * rates.long_write
                + read * rates.cache_read
                + output_cost
            )
            bill.calls += 1
            bill.input += fresh
            bill.cache_write += written
            bill.cache_read += read
            bill.output += output
            bill.output_cost += output_cost
            if rates.missing:
                bill.unpriced_tokens += size + output

    def _read(self, step: Step, time: float, as_observed: bool) -> int:
        """What the cache model gives, held to what the provider's counts showed where they still apply."""
        if not self._key:
            return self._first_read(step)
        rules, cache, broke = step.rules, self._cache, step.broke if as_observed else ""
        is_mended = self.policy.stable_prefix and broke in ("tools", "system")
        is_lost = broke not in ("", "messages") and not is_mended
        prefix = 0 if is_lost else cache.read(rules, time, (_PREFIX,))
        whole = 0 if self.intact == 0 else cache.read(rules, time, (self._key,))
        if self.intact:  # a marker stands before the oldest block that may go
            whole = min(whole, self.intact - self.intact % rules.granularity)
            whole = whole if whole >= rules.minimum else 0
        if is_mended or not as_observed or self.assumed.blind:
            return whole or prefix
        if not step.observed or (broke and self.caching(step) != step.caching):
            return prefix if broke else whole or prefix
        if self.intact is not None and not step.compacted:
            kept = max(whole, step.warm, prefix)
            return kept if step.read_at_most is None else min(kept, step.read_at_most)
        if step.read_at_most is not None:
            return max(step.read_at_most, prefix if broke and self._marks_prefix else 0)
        if not whole or (step.expired and self._misses_anyway()):
            return step.warm
        return max(0, whole - step.read_short_by)

    def _first_read(self, step: Step) -> int:
        """What other threads left in the cache, for as long as the policy lets it live."""
        if self.assumed.blind:
            return 0
        same, but_for_a_clock, alike = self.script.neighbours
        ago, lifetime = but_for_a_clock if self.policy.stable_prefix else same, self.lifetime(step)
        is_shared = ago is not None and ago <= lifetime and self.script.prefix >= step.rules.minimum
        if is_shared and (self._marks_prefix or (step.caching == "prefix" and lifetime != step.lifetime)):
            return max(step.warm, self.script.prefix)
        since = alike if ago is None else ago
        return step.warm if lifetime >= step.lifetime or (since is not None and since <= lifetime) else 0

    def _misses_anyway(self) -> bool:
        self._rescued += self.assumed.still_missed
        missed, self._rescued = divmod(self._rescued, 1)
        return bool(missed)
