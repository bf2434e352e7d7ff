"""The context of a thread while it is replayed, and the bill that it runs up."""

from typing import Final, NamedTuple

from msgspec import Struct

from turnmeter.analysis.compactions import Typical
from turnmeter.analysis.replay.script import Piece, Script, Step
from turnmeter.model import Money
from turnmeter.rules.cache_model import Cache
from turnmeter.rules.policy import Policy
from turnmeter.rules.prices import Prices

_PREFIX: Final = -1  # the cache key of the tools and system prompt
_TOOL_CALL_TOKENS: Final = 100


class Assumptions(NamedTuple):
    """What a replay cannot know."""

    compaction: Typical = Typical()
    rereading: tuple[int, int] | None = None  # tokens and calls after a compaction, in place of the typical
    digest_share: float = 0.25  # of what a script or a subagent reads, the part that it hands back
    still_missed: float = 0.0  # of the returns that a longer lifetime rescues, the part that misses anyway
    blind: bool = False  # ignore what the provider's counts showed
    brief: int = 400  # the tokens of a subagent's task, or of a script


HEAVY_REREADING: Final = 30_000, 8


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
        if self.reread is not None:
            calls = min(self.reread, max(1, typical.reread_calls))
            typical = typical._replace(reread_tokens=self.reread, reread_calls=calls)
        return assumed._replace(
            compaction=typical,
            rereading=assumed.rereading if self.reread is None else None,
            digest_share=assumed.digest_share if self.digest is None else self.digest,
            brief=assumed.brief if self.brief is None else self.brief,
        )


def extremes_for(policy: Policy) -> list[Assumptions]:
    """The kind and the harsh case, where they differ from the usual one for this policy."""
    kind = harsh = usual = Assumptions()
    if policy.compact_at or policy.restart_after or policy.restart_every:
        kind, harsh = kind._replace(rereading=(0, 0)), harsh._replace(rereading=HEAVY_REREADING)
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
        tokens, calls = self.assumed.rereading or (typical.reread_tokens, typical.reread_calls)
        self.bill.tokens_lost += step.billed * max(0, self.size - size)
        self.size, self.intact, self.shortened = size, 0, True
        self.pieces.clear()
        for _ in range(calls):
            self.send(step, output=_TOOL_CALL_TOKENS, as_observed=False)
            self.size += tokens // calls + _TOOL_CALL_TOKENS

    def lifetime(self, step: Step) -> int:
        ttl = self.policy.ttl
        return ttl if ttl and ttl in step.rules.lifetimes else step.lifetime

    def is_cached(self, step: Step) -> bool:
        return (self.policy.cache or step.caching) != "none"

    def send(self, step: Step, output: int, as_observed: bool = True, time: float | None = None) -> None:
        """Bills one call on the context as it stands."""
        policy, rules, size = self.policy, step.rules, self.size
        time = step.time if time is None else time
        caching = policy.cache or step.caching
        read = written = long = 0
        if caching != "none":
            lifetime, prefix = self.lifetime(step), min(self.script.prefix, size)
            tail = step.tail if caching == step.caching else 0
            marked = prefix if caching == "prefix" else max(size - tail, 0)
            read = min(self._read(step, time, caching, as_observed), marked)
            self._key += 1
            ends = ((_PREFIX, prefix, lifetime), (self._key, marked, lifetime))
            # The prefix has an entry of its own only where a marker is known to stand on it.
            has_own = policy.cache or caching == "prefix" or not rules.reports_writes or self._key == 1
            written, long = self._cache.write(rules, time, read, ends if has_own else ends[1:])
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

    def _read(self, step: Step, time: float, caching: str, as_observed: bool) -> int:
        rules, cache = step.rules, self._cache
        broke = step.broke if as_observed else ""
        is_mended = broke in ("tools", "system") and self.policy.stable_prefix
        if self._key == 0 and (ago := self.script.prefix_sent_ago) is not None and self.policy.cache:
            cache.write(rules, time - ago, 0, ((_PREFIX, self.script.prefix, self.lifetime(step)),))
        whole = 0
        if self.intact != 0 and not (broke and not is_mended and step.caching != caching):
            whole = cache.read(rules, time, (self._key,))
        if self.intact is not None:  # a marker stands before the oldest block that may go
            whole = min(whole, self.intact - self.intact % rules.granularity)
            whole = whole if whole >= rules.minimum else 0
        lost_prefix = broke in ("tools", "system") and not is_mended
        prefix = 0 if lost_prefix else cache.read(rules, time, (_PREFIX,))
        if self.assumed.blind:
            return whole or prefix
        if step.caching == "none" or not as_observed or is_mended:
            return whole or prefix
        if self.intact is not None and not step.compacted:
            kept = max(whole, step.warm, prefix)
            return kept if step.read_at_most is None else min(kept, step.read_at_most)
        if step.read_at_most is not None:
            return step.read_at_most
        if not whole:
            return step.warm
        if step.expired and self.assumed.still_missed:
            self._rescued += self.assumed.still_missed
            if self._rescued >= 1:
                self._rescued -= 1
                return step.warm
        return max(0, whole - step.read_short_by)
