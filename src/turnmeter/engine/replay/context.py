"""The context of a thread while it is replayed, and the bill that it runs up."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Final, TypeAlias

from msgspec import Struct

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.caching import ReplayedCache
from turnmeter.engine.replay.fetching import Cut, Fetcher, TypicalFetcher
from turnmeter.engine.replay.script import Script, Step
from turnmeter.model.thread import Block, Meter
from turnmeter.policy.decision import Edit, Item, tokens_saved
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates

StepHook: TypeAlias = Callable[[Step], None]
"""Acts on the context just before a call."""

TOOL_CALL_TOKENS: Final = 100


class _Usage(Struct, gc=False):
    input: int
    cache_write: int
    long_write: int
    cache_read: int
    output: int
    meters: dict[Meter, int] | None = None


class Context:
    def __init__(self, script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> None:
        self.script = script
        self.policy = policy
        self.prices = prices
        self.assumed = assumed
        self.bill = Bill()
        self.cache = ReplayedCache(script, policy, assumed)
        self.fetcher: Fetcher = TypicalFetcher(assumed.fetch_factor)
        self.size = 0
        self.items: dict[int, Item] = {}  # kept only where the policy edits them
        self.last: Step | None = None
        self.calls = 0
        self.was_restarted = False  # by the policy, since the client last compacted
        self.has_set_aside = False
        self._offsets: dict[int, int] = {}  # of items, as if nothing had been removed
        self._removed = 0
        self._keeps_offsets = bool(policy.clear_at) or policy.keep_images is not None
        self._views: list[tuple[Callable[[Block], object], list[int]]] = []

    def add(self, items: Sequence[Item]) -> None:
        """Notes items that have just entered, and that `size` already counts."""
        for item in items:
            self.items[item.id] = item
            for is_wanted, ids in self._views:
                if is_wanted(item.block):
                    ids.append(item.id)
        if self._keeps_offsets:
            offset = self.size + self._removed - sum([item.tokens for item in items])
            for item in items:
                self._offsets[item.id] = offset
                offset += item.tokens

    def view(self, is_wanted: Callable[[Block], object]) -> Callable[[], Iterator[Item]]:
        """A function that lists the items of one sort, in time that does not grow with the others."""
        ids: list[int] = []
        self._views.append((is_wanted, ids))

        def wanted_items() -> Iterator[Item]:
            ids[:] = filter(self.items.__contains__, ids)
            yield from map(self.items.__getitem__, ids)

        return wanted_items

    def unread(self, step: Step) -> Container[int]:
        """A client spares what the model has yet to read. The server does not."""
        return () if step.caching.rules.refuses_edits else {item.id for item in step.entering}

    def give_up(self, edits: Sequence[Edit], step: Step) -> None:
        """Takes items out of the history for good."""
        if edits:
            self.cache.note_edit(max(0, self._offsets[edits[0].item.id] - self._removed))
            self.bill.tokens_lost += step.pricing.is_billed * tokens_saved(edits)
            self._shrink(edits)
            for edit in edits:
                self.items.pop(edit.item.id, None)

    def set_aside(self, edits: Sequence[Edit], cut: Cut, step: Step) -> None:
        """Makes items smaller, in a way that lets the model fetch them back."""
        if edits:
            self.has_set_aside = True
            self.bill.tokens_set_aside += step.pricing.is_billed * tokens_saved(edits)
            self.fetcher.set_aside(edits, cut)
            self._shrink(edits)

    def _shrink(self, edits: Sequence[Edit]) -> None:
        saved = tokens_saved(edits)
        self.size = max(1, self.size - saved)
        self._removed += saved
        for edit in edits:
            item = edit.item
            if edit.tokens:
                self.items[item.id] = Item(item.id, item.block, edit.tokens)
            else:
                del self.items[item.id]

    def replace_history(self, size: int) -> None:
        self.size = max(1, size)
        self.cache.intact = 0
        self.items.clear()

    def start_over(self, step: Step, size: int) -> None:
        """The history is gone, and the agent reads again some of what it knew."""
        typical = self.assumed.compaction
        self.bill.tokens_lost += step.pricing.is_billed * max(0, self.size - size)
        self.replace_history(size)
        self.was_restarted = True
        for _ in range(typical.reread_calls):
            self.send(step, TOOL_CALL_TOKENS, as_observed=False)
            self.size += typical.reread_tokens // typical.reread_calls + TOOL_CALL_TOKENS

    def answer(self, step: Step) -> None:
        """Bills a step, and before it any call that fetches back what the step needs."""
        fetched = self.fetcher.fetch_before(step) if self.has_set_aside else ()
        if fetched:
            self.send(step, TOOL_CALL_TOKENS * len(fetched))
            self._add_fetched(fetched, step)
        self.send(step, step.output, as_observed=not fetched)
        self.bill.cost += step.fee * step.pricing.is_billed
        self.last = step

    def _add_fetched(self, results: Sequence[Item], step: Step) -> None:
        tokens = sum(result.tokens for result in results)
        self.size += tokens + TOOL_CALL_TOKENS * len(results)
        self.add(results)
        if step.pricing.is_billed:
            self.bill.fetches += 1
            self.bill.tokens_fetched += tokens

    def rates(self, step: Step) -> Rates:
        pricing = step.pricing
        if self.size == pricing.rated_size:
            return pricing.rates
        return self.prices.rates(pricing.setup, step.date, self.size)

    def send(self, step: Step, output: int, as_observed: bool = True, time: float | None = None) -> None:
        """Bills one call on the context as it stands."""
        read, written, long = self.cache.send(
            step, self.size, step.time if time is None else time, as_observed
        )
        self.calls += 1
        if not step.pricing.is_billed:
            return
        rates, bill = self.rates(step), self.bill
        usage = _Usage(self.size - read - written, written, long, read, output)
        bill.cost += rates.cost(usage)
        bill.calls += 1
        bill.input += usage.input
        bill.cache_write += written
        bill.cache_read += read
        bill.output += output
        bill.output_cost += output * rates.output
        if rates.missing:
            bill.unpriced_tokens += self.size + output
