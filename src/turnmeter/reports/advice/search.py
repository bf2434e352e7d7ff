"""Prices stacks of options, and picks the stack that is worth advising."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Final, NamedTuple, TypeAlias

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.loop import needs_blocks
from turnmeter.engine.replay.trials import Replayer, Surroundings
from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Thread
from turnmeter.policy.settings import Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import Option

Stack: TypeAlias = tuple[Option, ...]

LEAST_LOSSLESS_SHARE: Final = 0.005  # of the agent's bill
LEAST_LOSSY_SHARE: Final = 0.03
LEAST_LOSSY_SAVING: Final = DOLLAR // 20
NEARLY_AS_GOOD: Final = 0.8  # of the best threshold's saving; the one that loses least among these wins
_INTERDEPENDENT: Final = ("cache", "prefix", "ttl")  # each may pay only once the others are in place


def policy_of(options: Iterable[Option]) -> Policy:
    return Policy(**{name: value for option in options for name, value in option.settings.items()})


class Search(NamedTuple):
    store: Store
    scope: Scope
    around: Surroundings
    bills: Counter[str]  # by agent

    def savings(self, stacks: Sequence[Stack]) -> list[Bill]:
        """What the last option of each stack saves on top of the others."""
        totals = [Bill() for _ in stacks]
        sized = any(needs_blocks(policy_of(stack)) for stack in stacks)
        replay = partial(_replay_stacks, self.scope, self.around, stacks, sized)
        for part in (
            self.store.map(replay, self.scope.selection, sized or self.around.has_bodies) if stacks else ()
        ):
            for total, saving in zip(totals, part, strict=True):
                total.add(saving)
        return totals

    def is_worthwhile(self, option: Option, saving: Bill) -> bool:
        bill = self.bills[option.agent]
        least = (
            max(LEAST_LOSSY_SHARE * bill, LEAST_LOSSY_SAVING) if option.lossy else LEAST_LOSSLESS_SHARE * bill
        )
        return saving.cost > least and saving.rejected_calls >= 0

    def choose(self, candidates: list[Option]) -> Stack:
        """Caching changes what all else is worth, so it is settled first; then what loses nothing."""
        chosen = self._choose_caching([option for option in candidates if option.family in _INTERDEPENDENT])
        for lossy in (False, True):
            options = [x for x in candidates if x.lossy == lossy and x.family not in _INTERDEPENDENT]
            families = defaultdict[tuple[str, str], list[tuple[Option, Bill]]](list)
            for option, saving in zip(options, self.savings([(*chosen, x) for x in options]), strict=True):
                if self.is_worthwhile(option, saving):
                    families[option.agent, option.family].append((option, saving))
            winners = [_gentlest(family) for family in families.values()]
            winners.sort(key=lambda x: (x[0].family == "model", x[0].kind == "habit", -x[1].cost))
            chosen += tuple(option for option, _ in winners)
        return chosen

    def _choose_caching(self, options: list[Option]) -> Stack:
        """Tries every combination. Changes that do not pay one by one are advised as one."""
        combinations = [
            combination
            for agent in sorted({option.agent for option in options})
            for picks in product(
                *(
                    [None, *(x for x in options if (x.agent, x.family) == (agent, family))]
                    for family in _INTERDEPENDENT
                )
            )
            if (combination := tuple(filter(None, picks)))
        ]
        savings = self.savings([(_as_one(combination),) for combination in combinations])
        chosen: Stack = ()
        for agent in sorted({option.agent for option in options}):
            least = LEAST_LOSSLESS_SHARE * self.bills[agent]
            own = [
                (x, saving.cost)
                for x, saving in zip(combinations, savings, strict=True)
                if x[0].agent == agent
            ]
            best, saved = max(own, key=lambda entry: entry[1] - least * len(entry[0]))
            steps = [0, *(cost for end in range(len(best)) for x, cost in own if x == best[: end + 1])]
            if saved > least:
                chosen += (
                    best
                    if all(after - before > least for before, after in pairwise(steps))
                    else (_as_one(best),)
                )
        return chosen

    def priced(self, chosen: Stack) -> list[tuple[Option, Bill]]:
        """Each on top of those before it, less any that turns out not to be worth it."""
        savings = self.savings([chosen[: end + 1] for end in range(len(chosen))])
        entries = list(zip(chosen, savings, strict=True))
        weak = next((at for at, entry in enumerate(entries) if not self.is_worthwhile(*entry)), None)
        if weak is None:
            return entries
        rest = [entry for entry in entries[weak + 1 :] if self.is_worthwhile(*entry)]
        if all(
            x.agent != weaker.agent
            for x, _ in rest
            for weaker, bill in entries
            if not self.is_worthwhile(weaker, bill)
        ):
            return entries[:weak] + rest  # nothing was priced on top of what goes
        return self.priced(chosen[:weak] + chosen[weak + 1 :])


def _as_one(options: Stack) -> Option:
    first, *others = options
    return first._replace(
        change=", and ".join(
            [first.change, *(option.change[0].lower() + option.change[1:] for option in others)]
        ),
        settings={name: value for option in options for name, value in option.settings.items()},
        how=tuple(line for option in options for line in option.how),
    )


def _gentlest(family: list[tuple[Option, Bill]]) -> tuple[Option, Bill]:
    best = max(family, key=lambda entry: entry[1].cost)
    if best[0].family != "compaction":
        return best
    return max(
        (x for x in family if x[1].cost >= NEARLY_AS_GOOD * best[1].cost), key=lambda x: x[1].tokens_lost
    )


def _replay_stacks(
    scope: Scope, around: Surroundings, stacks: Sequence[Stack], sized: bool, threads: Iterable[Thread]
) -> list[Bill]:
    """A saving is a bill too: the one without a stack's last option, less the one with it."""
    savings, assumed = [Bill() for _ in stacks], Assumptions()
    trials: dict[tuple[str, bool], list[tuple[Bill, Policy, Policy]]] = {}
    for thread in threads:
        kind = thread.agent, bool(thread.subagent)
        if kind not in trials:
            trials[kind] = [
                (
                    saving,
                    policy_of(x for x in stack[:-1] if x.covers(thread)),
                    policy_of(x for x in stack if x.covers(thread)),
                )
                for saving, stack in zip(savings, stacks, strict=True)
                if stack[-1].covers(thread)
            ]
        if trials[kind]:
            replayer = Replayer(thread, scope, around, sized)
            for saving, without, with_it in trials[kind]:
                if replayer.differ(without, with_it):
                    saving.add(replayer.bill(without, assumed))
                    saving.add(replayer.bill(with_it, assumed), sign=-1)
    return savings
