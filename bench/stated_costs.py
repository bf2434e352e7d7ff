"""Compares turnmeter's cost with the one that a source states, for every call and attempt that has one.

python bench/stated_costs.py FOLDER...
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from turnmeter.ingest.discovery import Found
from turnmeter.ingest.reading import read_file
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Flag
from turnmeter.rules.prices.lookup import Prices

TOLERANCE = 0.02


def requests(thread):
    """Each request with the passes that come before it."""
    passes = []
    for call in thread.calls:
        passes.append(call)
        if not call.flags & Flag.PART or call.recorded_cost:
            yield passes
            passes = []


def stated_costs(threads):
    """The unit, its calls and its stated cost."""
    attempts = defaultdict(list)
    for thread in threads:
        yield from (("calls", calls, calls[-1].recorded_cost) for calls in requests(thread))
        if thread.attempt:
            attempts[thread.attempt.id, thread.attempt.recorded_cost] += thread.calls
    yield from (("attempts", calls, stated) for (_, stated), calls in attempts.items())


def main(folders):
    prices, seen = Prices(), set()
    sources, differing = defaultdict(Counter), defaultdict(Counter)
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        contents = read_file(Found(str(path), path.stat().st_size, ""))
        for unit, calls, stated in stated_costs(contents.threads):
            identity = unit, *(call.keys for call in calls)
            if not stated or identity in seen or any(prices.of(call).unpriced_tokens(call) for call in calls):
                continue
            seen.add(identity)
            ours = sum(prices.of(call).cost(call) for call in calls)
            differs = abs(ours - stated) > TOLERANCE * stated
            figures = Counter(count=1, differ=int(differs), ours=ours, stated=stated)
            sources[contents.source.title, unit].update(figures)
            if differs:
                setup = calls[-1].setup
                differing[contents.source.title, unit, setup.platform, setup.model].update(figures)
    for name, sums in (*sorted(sources.items()), *sorted(differing.items())):
        amounts = f"ours ${dollars(sums['ours']):.4f}, stated ${dollars(sums['stated']):.4f}"
        gap = sums["ours"] / sums["stated"] - 1
        print(f"{' '.join(name)}: {sums['differ']} of {sums['count']} differ; {amounts} ({gap:+.1%})")


if __name__ == "__main__":
    main(sys.argv[1:])
