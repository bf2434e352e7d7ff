"""Searches the policies for a short list of changes, each priced on top of those above it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Final, TypeAlias

from msgspec.structs import replace

from turnmeter.analysis.books import Books
from turnmeter.analysis.replay.context import Assumptions, Bill
from turnmeter.analysis.replay.engine import needs_blocks
from turnmeter.analysis.replay.options import CODING_AGENTS, Option, Traits, options_for
from turnmeter.analysis.replay.whatif import CAVEAT, Replayer, Surroundings, surroundings_of
from turnmeter.analysis.report import GrandTotal, priced_tallies
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.tallies import Tally
from turnmeter.dialects.targets import server_of
from turnmeter.model import Kind, Money, Setup, Thread, dollars
from turnmeter.rules.caching import cache_rules
from turnmeter.rules.images.limits import advised_frames
from turnmeter.rules.models import claude_version, plain_name
from turnmeter.rules.policy import AS_RAN, Policy
from turnmeter.rules.rates import Rates
from turnmeter.rules.units import name_tokens

Stack: TypeAlias = tuple[Option, ...]
Priced: TypeAlias = list[tuple[Thread, Tally, Rates]]

LEAST_LOSSLESS_SHARE: Final = 0.005  # of the agent's bill
LEAST_LOSSY_SHARE: Final = 0.03
NEARLY_AS_GOOD: Final = 0.8  # of a family's best saving; the option that loses least among these wins
LITTLE_HISTORY_CALLS: Final = 200
_SEARCHED_CALLS: Final = 6000  # options are chosen on a sample of this size, then priced on everything
_QUOTA: Final = "Savings are simulated at list prices, and are no promise about a plan's quota."
# The next size down among each maker's current models.
_CHEAPER: Final = {
    "claude-fable": "claude-opus-5-5",
    "claude-opus": "claude-sonnet-5-5",
    "claude-sonnet": "claude-haiku-5-5",
}


def policy_of(options: Iterable[Option]) -> Policy:
    return Policy(**{name: value for option in options for name, value in option.settings.items()})


def _replay_stacks(
    scope: Scope, around: Surroundings, stacks: Sequence[Stack], threads: Iterable[Thread]
) -> list[Bill]:
    """What each stack saves, as a bill: the one without its last option, less the one with it."""
    savings, assumed = [Bill() for _ in stacks], Assumptions()
    pairs: dict[tuple[str, bool], list[tuple[Policy, Policy] | None]] = {}
    for thread in threads:
        kind = thread.agent, bool(thread.subagent)
        if kind not in pairs:
            covering = [[option for option in stack if option.covers(thread)] for stack in stacks]
            pairs[kind] = [
                (policy_of(own[:-1]), policy_of(own)) if stack[-1].covers(thread) else None
                for stack, own in zip(stacks, covering, strict=True)
            ]
        if any(pairs[kind]):
            replayer = Replayer(thread, scope, around)
            for saving, pair in zip(savings, pairs[kind], strict=True):
                if pair and (before := replayer.bill(pair[0], assumed)) is not (
                    after := replayer.bill(pair[1], assumed)
                ):
                    saving.add(before)
                    saving.add(after, sign=-1)
    return savings


def savings_of(books: Books, scope: Scope, around: Surroundings, stacks: Sequence[Stack]) -> list[Bill]:
    totals = [Bill() for _ in stacks]
    blocks = any(needs_blocks(policy_of(stack[-1:])) for stack in stacks)
    for part in (
        books.map(partial(_replay_stacks, scope, around, stacks), scope.selection, blocks) if stacks else ()
    ):
        for total, saving in zip(totals, part, strict=True):
            total.add(saving)
    return totals


def _survey(threads: Iterable[Thread]) -> list[tuple[str, set[str], set[str], bool]]:
    """Each thread's agent, the servers that it defines and that it calls, and whether it holds images."""
    return [
        (
            thread.agent,
            {server_of(x.tool) for x in thread.blocks if x.kind is Kind.TOOL_DEFINITION and x.size},
            {server_of(x.tool) for x in thread.blocks if x.kind is Kind.TOOL_CALL},
            any(block.image for block in thread.blocks),
        )
        for thread in threads
    ]


def _candidates(books: Books, scope: Scope, priced: Priced) -> Iterator[Option]:
    defined, called, seeing = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set), set()
    for agent, definitions, calls, has_images in (
        row for part in books.map(_survey, scope.selection) for row in part
    ):
        defined[agent] |= definitions
        called[agent] |= calls
        seeing |= {agent} if has_images else set()
    for agent in sorted(defined):
        own = [(tally, rates) for thread, tally, rates in priced if thread.agent == agent]
        costs: Counter[Setup] = Counter()
        for tally, rates in own:
            costs[scope.prices.aliased(tally.setup)] += rates.cost(tally)
        if own:
            main = costs.most_common(1)[0][0]
            lifetimes = cache_rules(main).lifetimes
            family = plain_name(main.model).rsplit("-", 1 + bool((claude_version(main.model) or (0, 0))[1]))[
                0
            ]
            traits = Traits(
                frozenset(lifetimes if len(lifetimes) > 1 else ()),
                max(tally.peak for tally, _ in own),
                tuple(sorted(defined[agent] - called[agent] - {""})),
                advised_frames(main.model) if agent in seeing else (),
                _CHEAPER.get(family, "") if agent in seeing else "",
            )
            yield from (x for x in options_for(agent, traits) if _is_allowed(x, main, agent in seeing))


def _is_allowed(option: Option, setup: Setup, has_images: bool) -> bool:
    rules = cache_rules(setup)
    if "clear_at" in option.settings and has_images and rules.refuses_edits:
        return False  # the server clears by one rule, which pruning the images needs
    return (
        rules.needs_markers
        if option.family == "cache"
        else "defer_tools" not in option.settings or rules.defers_tools
    )


def _sampled(scope: Scope, priced: Priced) -> Scope:
    """Of each agent that has many calls, a fixed share of the sessions."""
    calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for thread, tally, _ in priced:
        calls[thread.agent][thread.session] += tally.calls
    if all(sessions.total() <= _SEARCHED_CALLS for sessions in calls.values()):
        return scope
    chosen = []
    for sessions in calls.values():
        # Every n-th by size, so that the few long sessions that decide the result are represented.
        ranked = sorted(sessions, key=lambda name: (-sessions[name], name))
        stride = -(-sessions.total() // _SEARCHED_CALLS)
        chosen += ranked[min(stride // 2, len(ranked) - 1) :: stride]
    return replace(scope, selection=replace(scope.selection, sessions=tuple(chosen)))


def _bills_by_agent(scope: Scope, priced: Priced) -> Counter[str]:
    bills: Counter[str] = Counter()
    for thread, tally, rates in priced:
        if scope.selection.has_thread(thread):
            bills[thread.agent] += rates.cost(tally)
    return bills


def _is_worthwhile(option: Option, saving: Bill, bills: Counter[str]) -> bool:
    least = LEAST_LOSSY_SHARE if option.lossy else LEAST_LOSSLESS_SHARE
    return saving.cost > least * bills[option.agent] and saving.rejected_calls >= 0


def choose(
    books: Books, scope: Scope, around: Surroundings, candidates: list[Option], bills: Counter[str]
) -> Stack:
    """Turning caching on changes what all else is worth, so it is settled first; then the lossless rest."""
    chosen: Stack = ()
    rounds = defaultdict[int, list[Option]](list)
    for option in candidates:
        rounds[2 if option.lossy else option.family not in ("cache", "prefix")].append(option)
    for number, options in sorted(rounds.items()):
        # Caching pays only once the prefix is stable, and the reverse.
        helpers = [tuple(x for x in options if x is not option and not number) for option in options]
        stacks = [(*chosen, *helper, option) for helper, option in zip(helpers, options, strict=True)]
        families = defaultdict[tuple[str, str], list[tuple[Option, Bill]]](list)
        for option, saving in zip(options, savings_of(books, scope, around, stacks), strict=True):
            if _is_worthwhile(option, saving, bills):
                families[option.agent, option.family].append((option, saving))
        winners = [_gentlest(family) for family in families.values()]
        winners.sort(
            key=lambda winner: (winner[0].family == "model", winner[0].kind == "habit", -winner[1].cost)
        )
        chosen += tuple(option for option, _ in winners)
    return chosen


def _gentlest(family: list[tuple[Option, Bill]]) -> tuple[Option, Bill]:
    best = max(family, key=lambda entry: entry[1].cost)
    if best[0].family != "compaction":
        return best
    return max(
        (x for x in family if x[1].cost >= NEARLY_AS_GOOD * best[1].cost), key=lambda x: x[1].tokens_lost
    )


def advise(books: Books, scope: Scope) -> dict[str, Any]:
    priced, total = list(priced_tallies(books, scope)), GrandTotal()
    for _, tally, rates in priced:
        total.add(tally, rates)
    candidates, sample = list(_candidates(books, scope, priced)), _sampled(scope, priced)
    around = surroundings_of(books, scope, [policy_of([option]) for option in candidates])
    chosen = choose(books, sample, around, candidates, _bills_by_agent(sample, priced))
    bills = _bills_by_agent(scope, priced)
    while True:
        savings = savings_of(books, scope, around, [chosen[: end + 1] for end in range(len(chosen))])
        weak = [
            at
            for at, x in enumerate(chosen)
            if not _is_worthwhile(x, savings[at], bills) and x.family not in ("cache", "prefix")
        ]
        if not weak:
            break
        is_last = all(option.agent != chosen[at].agent for at in weak for option in chosen[at + 1 :])
        kept = [at for at in range(len(chosen)) if at not in weak]
        chosen, savings = tuple(chosen[at] for at in kept), [savings[at] for at in kept]
        if is_last:  # nothing was priced on top of what goes
            break
    calls = Counter[str]()
    for thread, tally, _ in priced:
        calls[thread.agent] += tally.calls
    step_costs = {
        agent: bills[agent] - sum(s.cost for x, s in zip(chosen, savings, strict=True) if x.agent == agent)
        for agent in calls
    }
    advice = [
        _advice(option, saving, total.totals.cost, step_costs[option.agent] / max(1, calls[option.agent]))
        for option, saving in zip(chosen, savings, strict=True)
    ]
    return {
        "billed_usd": dollars(total.totals.cost),
        "saving_usd": dollars(sum(saving.cost for saving in savings)),
        "unpriced_tokens": total.totals.unpriced_tokens,
        "advice": advice,
        "rules_of_thumb": list(_rules_of_thumb(priced, calls, chosen)),
        "policies": {
            agent: policy.written() for agent in calls if (policy := _shared_policy(chosen, agent)) != AS_RAN
        },
        "notes": [_QUOTA, CAVEAT, *total.notes()],
    }


def _shared_policy(chosen: Stack, agent: str) -> Policy:
    """A change of model needs a trial of its own, so it is never part of the saved policy."""
    return policy_of(
        x for x in chosen if x.agent == agent and x.threads != "subagents" and x.family != "model"
    )


def _advice(option: Option, saving: Bill, billed: Money, cost_per_step: float) -> dict[str, Any]:
    return {
        "change": option.change,
        "agent": option.agent,
        "kind": option.kind,
        "lossless": not option.lossy,
        "saving_usd": dollars(saving.cost),
        "saving_share": saving.cost / billed if billed else None,
        "compactions": -saving.compactions,
        "restarts": -saving.restarts,
        "seconds_waited": -saving.seconds_waited or 0,
        "tokens_lost": -saving.tokens_lost,
        "extra_steps_to_erase": round(saving.cost / cost_per_step)
        if option.lossy and cost_per_step > 0
        else None,
        "policy": policy_of([option]).written(),
        "threads": option.threads,
        "how": option.how,
        "setting": option.setting and {"key": option.setting[0], "value": option.setting[1]},
    }


def _rules_of_thumb(priced: Priced, calls: Counter[str], chosen: Stack) -> Iterator[str]:
    for agent in sorted(CODING_AGENTS & calls.keys() - {x.agent for x in chosen if x.family == "compaction"}):
        window = max(
            tally.setup.window or rates.window for thread, tally, rates in priced if thread.agent == agent
        )
        if calls.total() < LITTLE_HISTORY_CALLS and window:
            third = name_tokens(round(window // 3, -4))
            yield f"Rule of thumb, as {agent} has too little history here: compact at a third of the window, {third}."
