"""Backtests trimming and shortening on the text of real logs.

    python bench/cuts.py LOGS [--search]

Each policy is replayed, and whenever the real model went on to quote a path, a name or a line that stood
only in what was removed, the item is fetched back by one more call. Sessions are dealt into two halves in
the order of their cost. Defaults and fetch rates come from the first half, and the second one tests them.
"""

import sys
from collections import Counter, defaultdict
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace
from quotes import QuotingFetcher, Texts, texts_read

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.fetching import FetchRate, rate_name
from turnmeter.engine.replay.loop import play, rewritten, run
from turnmeter.engine.replay.scripting import ScriptedThread
from turnmeter.ingest.discovery import Search
from turnmeter.ingest.reading import read_file
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Kind, Thread
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.query.selection import Scope, Selection
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.store import open_ledger
from turnmeter.store.ledger.sync import sync

SCOPE = Scope(Selection(), Prices())
REPORTED = {
    "claude-code": [
        Policy(shorten_results=2000),
        Policy(trim=True, trim_repay=0),
        Policy(trim=True, trim_fold=0),
        Policy(trim=True),
        Policy(trim=True, ttl=300),
        Policy(trim=True, ttl=300, shorten_results=2000),
        Policy(trim=True, ttl=300, shorten_results=2000, shorten_listings=20),
    ],
    "codex": [Policy(tool_output_limit=limit) for limit in (1000, 2000, 4000)],
}
SEARCHED = {
    "claude-code": [
        *(Policy(trim=True, ttl=300, trim_keep=keep) for keep in (2, 4, 8, 16)),
        *(Policy(trim=True, ttl=300, trim_repay=calls) for calls in (5, 10, 20, 40)),
        *(Policy(trim=True, ttl=300, trim_fold=steps) for steps in (0, 25, 50, 100)),
        *(Policy(trim=True, ttl=300, shorten_results=size) for size in (500, 1000, 2000, 4000)),
    ],
    "codex": [Policy(tool_output_limit=limit) for limit in (500, 1000, 2000, 4000, 8000)],
}
# The policies on which the fetch rates are measured.
MEASURED = {
    "claude-code": Policy(trim=True, ttl=300, shorten_results=1000),
    "codex": Policy(tool_output_limit=1000),
}


class Work(NamedTuple):
    thread: Thread
    scripted: ScriptedThread


def load(*paths):
    """The threads in some logs, and their text."""
    found = list(Search().paths(map(str, paths)))
    with texts_read() as contents:
        for file in found:
            read_file(file)
    with open_ledger(scratch=True) as ledger:
        sync(ledger, found)
        threads = list(ledger.threads(SCOPE.selection))
    return [Work(thread, ScriptedThread(thread, SCOPE, sized=True)) for thread in threads], Texts(contents)


def halves_of(works):
    costs = Counter()
    for thread, scripted in works:
        costs[thread.session] += scripted.billed
    first = {session for session, _ in costs.most_common()[::2]}
    return [[work for work in works if (work.thread.session in first) == wanted] for wanted in (True, False)]


def backtest(work, policy, texts):
    """The bill with the fetches that the text calls for, and the record of those."""
    script = rewritten(work.scripted.script, policy, SCOPE.prices, Assumptions())
    context = Context(script, policy, SCOPE.prices, Assumptions())
    context.fetcher = fetcher = QuotingFetcher(context, work.thread, texts)
    return play(context, fetcher.observe), fetcher


def replayed(works, policy, fetch_factor=1):
    assumed = Assumptions(fetch_factor=fetch_factor)
    return sum(run(work.scripted.script, policy, SCOPE.prices, assumed).cost for work in works)


def used_names(works):
    calls = (block for work in works for block in work.thread.blocks if block.kind is Kind.TOOL_CALL)
    return tuple(sorted({call.target for call in calls if call.tool in ("Skill", "Agent", "Task")}))


def report(works, policy, texts, keep_listed=()):
    name = policy.flags()
    if policy.shorten_listings:
        policy = replace(policy, keep_listed=keep_listed)
    total = Bill()
    for work in works:
        total.add(backtest(work, policy, texts)[0])
    billed, baseline = sum(work.scripted.billed for work in works), replayed(works, AS_RAN)
    costs = total.cost, replayed(works, policy), replayed(works, policy, fetch_factor=0)
    by_text, by_rates, unfetched = ((baseline - cost) / billed for cost in costs)
    print(
        f"  {name:58} {by_text:6.1%} by the text, {by_rates:6.1%} by the rates, {unfetched:6.1%} "
        f"with no fetch; {total.tokens_fetched / max(1, total.tokens_set_aside):.0%} came back "
        f"in {total.fetches} calls"
    )


def fetch_rates(works, policy, texts):
    """By name. A cut near a thread's end has had little time to be needed, and so counts for less."""
    cuts, fetches = defaultdict(list), defaultdict(list)
    for work in works:
        _, fetcher = backtest(work, policy, texts)
        for edit, cut, call in fetcher.cuts:
            cuts[rate_name(edit, cut)].append((edit.saved, len(work.thread.calls) - call))
        in_one_call = Counter(fetch.call for fetch in fetcher.fetches)
        for fetch in fetcher.fetches:
            fetches[rate_name(fetch.edit, fetch.cut)].append((fetch, 1 / in_one_call[fetch.call]))
    rates = {}
    for name, own in fetches.items():
        pace = 1 - 0.5 ** (1 / (1 + median(fetch.waited for fetch, _ in own)))
        exposed = [(tokens, 1 - (1 - pace) ** calls_left) for tokens, calls_left in cuts[name]]
        tokens = sum(fetch.tokens for fetch, _ in own) / sum(tokens * share for tokens, share in exposed)
        calls = sum(share for _, share in own) / sum(share for _, share in exposed)
        rates[name] = FetchRate(round(tokens, 2), round(calls, 3), round(pace, 2))
    return rates


def main(logs, *options):
    works, texts = load(logs)
    for agent in REPORTED:
        own = [work for work in works if work.thread.agent == agent]
        first, second = halves_of(own)
        if "--search" in options:
            parts = {"first half": first}
        else:
            parts = {"first half": first, "second half": second, "all": own}
        for name, part in parts.items():
            print(f"{agent}, {name}, ${dollars(sum(work.scripted.billed for work in part)):.0f}, saves:")
            for policy in (SEARCHED if "--search" in options else REPORTED)[agent]:
                report(part, policy, texts, used_names(own))
        print(f"{agent}, fetch rates on the first half:")
        for name, rate in sorted(fetch_rates(first, MEASURED[agent], texts).items()):
            print(f"  {name}: {rate}")


if __name__ == "__main__":
    main(*sys.argv[1:])
