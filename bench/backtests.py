"""Checks the cache model, the diagnosis, the replay and the advice against recorded data.

    python bench/backtests.py LOGS [TRAFFIC]

LOGS is a folder of agents' logs. TRAFFIC is a file of recorded exchanges that use prompt caching.
"""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

from turnmeter.engine.cache.causes import REASONS, SERVER_REASONS
from turnmeter.engine.cache.compactions import compactions_of, typical_of
from turnmeter.engine.cache.misses import diagnose
from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.loop import play
from turnmeter.engine.replay.scripting import ScriptedThread
from turnmeter.ingest.discovery import Search
from turnmeter.ingest.threader import threads_of
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.providers.exchange import exchange_of
from turnmeter.query.selection import Scope, Selection
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.cache import cache_report
from turnmeter.reports.whatif import whatif
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.store import open_ledger
from turnmeter.store.ledger.sync import sync

TOLERANCE = 0.02  # of the prompt
SERVER_TOOLS = r'"type\\?": ?\\?"(server_tool_use|mcp_tool_use|web_search_call)'


@contextmanager
def store_of(*paths):
    with open_ledger(scratch=True) as ledger:
        sync(ledger, Search().paths(map(str, paths)))
        yield ledger


def scope_of(**filters):
    return Scope(Selection().where(**filters), Prices())


def replay_errors(store):
    """By agent: the error of the replay as it ran, and with no observed misses kept."""
    errors = {}
    for agent in sorted({thread.agent for thread, _ in store.tallies(Selection())}):
        result = whatif(store, scope_of(agent=(agent,)), AS_RAN, blind=True)
        if result.billed_usd:
            errors[agent] = [cost / result.billed_usd - 1 for cost in (result.baseline_usd, result.blind_usd)]
    return errors


def inferred_causes(store):
    """For each miss whose cause the server named: that cause, and ours with the server's word hidden."""
    scope, pairs = scope_of(), []
    for thread in store.threads(scope.selection):
        ours = {miss.call: miss.cause for miss in diagnose(thread, scope, ask_server=False)}
        for index, call in enumerate(thread.calls):
            if call.miss_reason in SERVER_REASONS and scope.selection.bills(call):
                pairs.append((REASONS[SERVER_REASONS[call.miss_reason]].cause, ours.get(index, "no miss")))
    return pairs


def compaction_errors(store):
    """Each real compaction against one simulated from the others of its agent."""
    scope, events = scope_of(), defaultdict(list)
    for thread in store.threads(scope.selection):
        events[thread.agent] += compactions_of(thread, scope)
    for agent, own in events.items():
        sizes, seconds = [], []
        for event in own:
            typical = typical_of([other for other in own if other is not event])
            if event.kept is not None:
                sizes.append(abs((event.after - event.kept + typical.kept) / event.after - 1))
            if event.seconds:
                seconds.append(abs(typical.seconds / event.seconds - 1))
        if sizes:
            yield agent, len(sizes), median(sizes), median(seconds) if seconds else None, typical_of(own)


def advice_on_the_other_half(store, agent, splits=10):
    """The share saved on the half that chose the advice, and on the other."""
    sessions = sorted({thread.session for thread, _ in store.tallies(Selection().where(agent=(agent,)))})
    for seed in range(splits):
        chosen = tuple(random.Random(seed).sample(sessions, len(sessions) // 2))
        policy = Policy.of(advise(store, scope_of(agent=(agent,), session=chosen)).policies.get(agent, {}))
        halves = chosen, tuple(set(sessions) - set(chosen))
        yield [whatif(store, scope_of(agent=(agent,), session=half), policy).saving_share for half in halves]


def recorded_threads(path):
    """The threads of each recording in which no server tool ran, with the recording's name."""
    recordings = defaultdict(list)
    for line in map(json.loads, Path(path).read_text().splitlines()):
        recordings[line.get("source")].append(line)
    for source, lines in recordings.items():
        if not any(re.search(SERVER_TOOLS, json.dumps(line["response"])) for line in lines):
            exchanges = (exchange_of(x["url"], x["status"], x["request"], x["response"]) for x in lines)
            yield from ((source, thread) for thread in threads_of(list(filter(None, exchanges))))


def blind_reads(scripted, scope):
    """What each call reads in the replay that `whatif` calls blind."""
    context, sums = Context(scripted.script, AS_RAN, scope.prices, Assumptions(blind=True)), []
    bill = play(context, lambda step: sums.append(context.bill.cache_read))
    return [after - before for before, after in pairwise([*sums, bill.cache_read])]


def cache_predictions(path):
    """By maker: how often the replay, and "it reads the previous prompt", get a call's read right."""
    scope, scores, wrong = scope_of(), defaultdict(Counter), []
    for source, thread in recorded_threads(path):
        scripted = ScriptedThread(thread, scope, sized=True)
        reads = blind_reads(scripted, scope)[1:]
        for (before, link), read in zip(pairwise(scripted.links), reads, strict=True):
            call, maker = link.call, maker_of(link.call.setup.model)
            is_unmarked = link.rules.needs_markers and not call.request.markers
            if not maker or not link.shows_cache or is_unmarked or call.prompt < link.rules.minimum:
                continue
            scores[maker]["calls"] += 1
            for method, guess in (("model", read), ("naive", min(before.prompt, call.prompt))):
                is_right = abs(guess - call.cache_read) <= TOLERANCE * call.prompt
                scores[maker][method] += is_right
                if method == "model" and not is_right:
                    wrong.append(
                        (maker, source, link.index, guess, call.cache_read, before.cached, call.prompt)
                    )
    return scores, wrong


def main(logs, traffic=None):
    with store_of(logs) as store:
        for agent, (kept, blind) in replay_errors(store).items():
            print(f"Replay of {agent}: {kept:+.2%} as it ran, {blind:+.1%} blind")
        pairs = inferred_causes(store)
        print(f"Causes: {sum(said == ours for said, ours in pairs)} of {len(pairs)} as the server said")
        for (said, ours), times in Counter(pair for pair in pairs if pair[0] != pair[1]).items():
            print(f"  {times} × {said} inferred as {ours}")
        for agents in (("claude-code",), ("codex",), ()):
            share = cache_report(store, scope_of(agent=agents)).total.unexplained_share
            print(f"Unexplained miss cost of {', '.join(agents) or 'all agents'}: {share or 0:.1%}")
        for agent, count, size, seconds, typical in compaction_errors(store):
            waiting = "" if seconds is None else f", {seconds:.0%} in duration"
            print(
                f"Compactions of {agent}: {count}, median error {size:.0%} in size after{waiting}; {typical}"
            )
        for agent in ("claude-code", "codex"):
            own, other = zip(*advice_on_the_other_half(store, agent), strict=True)
            print(
                f"Advice for {agent}: {median(own):.1%} where chosen, {median(other):.1%} on the other half",
                end="",
            )
            print(f" (from {min(other):.1%} to {max(other):.1%})")
    if traffic:
        scores, wrong = cache_predictions(traffic)
        for maker, score in sorted(scores.items()):
            model, naive = (score[method] / score["calls"] for method in ("model", "naive"))
            print(f"Cache counts, {maker}: {score['calls']} calls, model {model:.1%}, naive {naive:.1%}")
        print("Wrong:", *(entry for entry in wrong if entry[0] == "anthropic"), sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
