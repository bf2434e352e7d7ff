"""Fits the size estimator to real logs, and scores it on sessions it was not fitted to.

A step that adds one tool result, after a call whose output count is final, measures that result exactly.
Files in which a publisher wrote REDACTED are left out, since their text is not what the model saw.
"""

import random
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from turnmeter.ingest.discovery import Search
from turnmeter.ingest.reading import read_file
from turnmeter.model.thread import Flag, Kind, Trait
from turnmeter.query.selection import Selection
from turnmeter.rules.tokens import Tokenizer, tokenizer_of

SMALLEST_RESULT = 200
SPLITS = 100


class Step(NamedTuple):
    session: str
    agent: str
    tokenizer: Tokenizer
    features: tuple
    tokens: int


def measured_steps(folder, agents=("claude-code", "codex")):
    steps = {}
    for found in sorted(Search().paths([str(folder)])):
        # Codex files are redacted in their encrypted reasoning, which leaves most results whole.
        if "rollout-" not in found.path and b"REDACTED" in Path(found.path).read_bytes():
            continue
        for thread in filter(Selection().where(agent=agents).has_thread, read_file(found).threads):
            added = defaultdict(list)
            for block in thread.blocks:
                if not block.traits & Trait.GENERATED:
                    added[block.enters].append(block)
            for index, (before, call) in enumerate(pairwise(thread.calls), 1):
                tokens = call.prompt - before.prompt - before.output
                is_exact = (
                    before.is_step and not before.flags & Flag.OUTPUT_AT_LEAST and before.setup == call.setup
                )
                if (
                    is_exact
                    and tokens >= SMALLEST_RESULT
                    and [x.kind for x in added[index]] == [Kind.TOOL_RESULT]
                ):
                    block = added[index][0]
                    features = (1, block.changes, block.weight)
                    step = Step(
                        thread.session, thread.agent, tokenizer_of(call.setup.model), features, tokens
                    )
                    steps.setdefault((block.fingerprint, call.prompt), step)
    return list(steps.values())


def fit(steps):
    """Least absolute relative error, by reweighting."""
    relative = np.array([step.features for step in steps]) / np.array([[step.tokens] for step in steps])
    weights = np.ones(len(steps))
    for _ in range(30):
        rates = np.linalg.lstsq(relative * weights[:, None], weights, rcond=None)[0]
        weights = np.maximum(abs(relative @ rates - 1), 0.01) ** -0.5
    return rates


def error(step, rates):
    return abs(np.dot(step.features, rates) / step.tokens - 1)


def held_out_error(steps):
    """The median, over seeded splits of the sessions in two, of the median error on the other half."""
    sessions, medians = sorted({step.session for step in steps}), []
    for seed in range(SPLITS):
        fitted = set(random.Random(seed).sample(sessions, len(sessions) // 2))
        errors = []
        for tokenizer in {step.tokenizer for step in steps}:
            own = [step for step in steps if step.tokenizer == tokenizer]
            if known := [step for step in own if step.session in fitted]:
                rates = fit(known)
                errors += [error(step, rates) for step in own if step.session not in fitted]
        medians.append(np.median(errors))
    return float(np.median(medians))
