"""Times `tasks` and `compare` on a made-up sheet, and measures how often the intervals hold the truth.

python bench/tasks.py [ATTEMPTS]
python bench/tasks.py --coverage
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from math import exp
from pathlib import Path

from turnmeter.model.cost import DOLLAR, Cost
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Attempt
from turnmeter.model.usage import Usage
from turnmeter.query.selection import Scope, Selection
from turnmeter.reports.tasks.attempts import Run
from turnmeter.reports.tasks.comparison import Side, compare
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.store import open_ledger

TRIALS = 1000
# Tasks, attempts at each, success rate, and the standard deviation of a cost's logarithm.
WORLDS = (
    (10, 1, 0.7, 0.7),
    (20, 1, 0.5, 0.7),
    (20, 1, 0.85, 1.0),
    (40, 1, 0.85, 1.0),
    (30, 5, 0.6, 0.7),
    (100, 1, 0.2, 0.3),
    (100, 1, 0.6, 1.2),
)


def write_sheet(path, attempts):
    """Two configurations try every task once."""
    chance = random.Random(0)
    with path.open("w") as file:
        file.write("task,config,model,time,input,cache read,output,outcome\n")
        for number in range(attempts):
            config, model = (("a", "claude-sonnet-4-5"), ("b", "claude-haiku-4-5"))[number % 2]
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_780_000_000 + 20 * number))
            tokens = ",".join(str(chance.randrange(most)) for most in (9000, 90_000, 2000))
            outcome = "pass" if chance.random() < 0.7 else "fail"
            file.write(f"t{number // 2},{config},{model},{stamp},{tokens},{outcome}\n")


def timings(attempts):
    with tempfile.TemporaryDirectory() as folder:
        write_sheet(Path(folder, "runs.csv"), attempts)
        home = dict.fromkeys(("HOME", "USERPROFILE", "TURNMETER_HOME"), folder)
        environment = home | {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        for command in (
            "tasks runs.csv",
            "compare runs.csv --by config",
            "ledger import runs.csv",
            "tasks",
            "tasks --by task",
            "compare config=a config=b",
        ):
            began, used = time.perf_counter(), sum(os.times()[2:4])
            arguments = [sys.executable, "-m", "turnmeter", *command.split()]
            subprocess.run(arguments, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
            took, used = time.perf_counter() - began, sum(os.times()[2:4]) - used
            print(f"{took:5.1f} s ({used:4.1f} s of processor)  turnmeter {command}")


def simulated(chance, tasks, tries, rate, spread):
    """Two sides on the same tasks. The second costs 0.7 of the first, and succeeds 0.8 as often."""
    sides = [], []
    for task in range(tasks):
        size, ease = chance.gauss(0, spread * 0.8), chance.betavariate(2 * rate, 2 * (1 - rate))
        for runs, price, skill in zip(sides, (1, 0.7), (1, 0.8), strict=True):
            for number in range(tries):
                attempt = Attempt(f"t{task}", f"{price}-{number}", chance.random() < ease * skill)
                cost = round(DOLLAR * price * exp(size + chance.gauss(0, spread * 0.6)))
                spent = Sample({}, Usage(), Cost(cost))
                runs.append(Run(attempt, "", "", "", "", spent, has_calls=True))
    return sides


def holds(interval, truth):
    return not interval or (interval[0] <= truth and (interval[1] is None or truth <= interval[1]))


def coverage():
    scope = Scope(Selection(), Prices())
    print("tasks tries  rate spread  one side  ratio")
    with open_ledger(scratch=True) as store:
        for tasks, tries, rate, spread in WORLDS:
            chance, own, ratio = random.Random(0), 0, 0
            for seed in range(TRIALS):
                a, b = simulated(chance, tasks, tries, rate, spread)
                result = compare([Side("a", a, store), Side("b", b, store)], scope, seed=seed)
                own += holds(result.sides[0].cost_per_success_interval_usd, exp(spread**2 / 2) / rate)
                ratio += holds(result.comparisons[0].ratio_interval, 0.7 / 0.8)
            print(f"{tasks:5} {tries:5} {rate:5.0%} {spread:6} {own / TRIALS:9.1%} {ratio / TRIALS:6.1%}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--coverage"]:
        coverage()
    else:
        timings(int(sys.argv[1]) if sys.argv[1:] else 100_000)
