"""Prints the size estimator's error on real logs, as shipped and on held-out sessions.

python bench/estimator.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from estimator_helpers import error, fit, held_out_error, measured_steps


def main(folder):
    steps = measured_steps(folder)
    for tokenizer in sorted({step.tokenizer for step in steps}):
        own = [step for step in steps if step.tokenizer == tokenizer]
        shipped = np.median([error(step, tokenizer[2:]) for step in own])
        print(f"{tokenizer.name}: {len(own)} steps, {shipped:.1%} error as shipped; fit {fit(own).round(4)}")
    for agent in sorted({step.agent for step in steps}):
        own = [step for step in steps if step.agent == agent]
        print(f"{agent}: {len(own)} steps, {held_out_error(own):.1%} median error on held-out sessions")


if __name__ == "__main__":
    main(sys.argv[1])
