"""Picks, for one agent, the stack of options that is worth advising."""

from collections import defaultdict
from itertools import pairwise, product
from typing import Final, NamedTuple, TypeAlias

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.reports.advice.options import Option, as_one
from turnmeter.reports.advice.savings import Pricer, Saving, Stack

_Trial: TypeAlias = tuple[Option, Saving]

LEAST_SHARES: Final = {"nothing": 0.005, "recoverable": 0.01, "context": 0.03}  # of the agent's bill
LEAST_LOSSY_SAVING: Final = DOLLAR // 20
NEARLY_AS_GOOD: Final = 0.8  # of the best threshold's saving; the one that loses least among these wins
_INTERDEPENDENT: Final = ("cache", "prefix", "ttl")  # each may pay only once the others are in place
_THRESHOLDS: Final = ("compaction", "tool_output_token_limit")


class Priced(NamedTuple):
    option: Option
    saving: Saving
    middle: Money  # what it adds to the middle of the whole stack's range, so that these add up


class Search(NamedTuple):
    pricer: Pricer
    bill: Money

    def is_worthwhile(self, option: Option, saving: Saving) -> bool:
        least = max(
            LEAST_SHARES[option.loses] * self.bill, 0 if option.loses == "nothing" else LEAST_LOSSY_SAVING
        )
        return saving.middle > least and saving.usual.rejected_calls >= 0

    def best_of_families(self, base: Stack, options: list[Option]) -> Stack:
        """The worthwhile options on top of the base: one of each family, the largest saving first."""
        return self.best_of(options, self.pricer.savings([(*base, option) for option in options]))

    def best_of(self, options: list[Option], savings: list[Saving]) -> Stack:
        families = defaultdict[str, list[_Trial]](list)
        for option, saving in zip(options, savings, strict=True):
            if self.is_worthwhile(option, saving):
                families[option.family].append((option, saving))
        winners = sorted(map(_best, families.values()), key=lambda winner: -winner[1].middle)
        return tuple(option for option, _ in winners)

    def lossless(self, base: Stack, options: list[Option]) -> Stack:
        """Caching changes what all else is worth, so it is decided first."""
        caching = self._caching([option for option in options if option.family in _INTERDEPENDENT])
        others = [option for option in options if option.family not in _INTERDEPENDENT]
        return caching + self.best_of_families(base + caching, others)

    def _caching(self, options: list[Option]) -> Stack:
        """Tries every combination. Changes that do not pay one by one are advised as one."""
        choices = ([None, *(x for x in options if x.family == family)] for family in _INTERDEPENDENT)
        combinations = [taken for picks in product(*choices) if (taken := tuple(filter(None, picks)))]
        if not combinations:
            return ()
        savings = [x.middle for x in self.pricer.savings([(as_one(taken),) for taken in combinations])]
        least = LEAST_SHARES["nothing"] * self.bill
        best, saved = max(zip(combinations, savings, strict=True), key=lambda x: x[1] - least * len(x[0]))
        if saved <= least:
            return ()
        steps = [0, *(savings[combinations.index(best[: end + 1])] for end in range(len(best)))]
        each_pays = all(after - before > least for before, after in pairwise(steps))
        return best if each_pays else (as_one(best),)

    def priced(self, base: Stack, chosen: Stack) -> list[Priced]:
        """Each on top of the base and of those before it, less any that turns out not to be worth it."""
        # Trims are slow to replay, so what stands before the first is made final on its own.
        split = next((at for at, option in enumerate(chosen) if option.kind == "plugin"), 0)
        early = self._priced(base, chosen[:split])
        late = self._priced(base + tuple(option for option, _ in early), chosen[split:])
        entries = []
        stacked = Saving()
        for option, saving in early + late:
            before = stacked.middle
            stacked.add(saving)
            entries.append(Priced(option, saving, stacked.middle - before))
        return entries

    def _priced(self, base: Stack, chosen: Stack) -> list[_Trial]:
        savings = self.pricer.savings([base + chosen[: end + 1] for end in range(len(chosen))], ranged=True)
        entries = list(zip(chosen, savings, strict=True))
        is_kept = [self.is_worthwhile(*entry) for entry in entries]
        weak = is_kept.index(False) if False in is_kept else len(entries)
        if not any(is_kept[weak:]):  # nothing was priced on top of what goes
            return entries[:weak]
        return entries[:weak] + self._priced(base + chosen[:weak], chosen[weak + 1 :])


def _best(family: list[_Trial]) -> _Trial:
    best = max(family, key=lambda entry: entry[1].middle)
    if best[0].family not in _THRESHOLDS:
        return best
    near = (entry for entry in family if entry[1].middle >= NEARLY_AS_GOOD * best[1].middle)
    # A saving's tokens are negative where the change takes more away.
    return max(near, key=lambda entry: entry[1].usual.tokens_lost + entry[1].usual.tokens_set_aside)
