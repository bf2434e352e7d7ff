"""One cut of each of the four largest Claude Code logs, by turnmeter's trim and by cozempic.

    python bench/cozempic_cuts.py HOME [COZEMPIC]

Each log is cut two thirds of the way through its longest stretch without a compaction, and the rest of that
stretch shows what was needed later. cozempic works on a copy, in a home of its own since it installs hooks.
It is installed into bench/.peers unless its program is given.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from cuts import SCOPE, load, replayed
from quotes import QuotingFetcher

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.loop import play
from turnmeter.model.cost import dollars
from turnmeter.policy.decision import Edit, tokens_saved
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.policy.trimming import spent

COZEMPIC = "1.8.39"
QUIET = dict.fromkeys(
    (f"COZEMPIC_NO_{x}" for x in ("AUTO_INIT", "GLOBAL_INIT", "AUTO_UPDATE", "TELEMETRY")), "1"
)
TRACKING = Policy(shorten_results=10_000_000)  # changes nothing, but has the replay follow every block


def install_cozempic():
    program = Path(__file__).parent / ".peers" / "cozempic" / "bin" / "cozempic"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", program.parents[1]], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", f"cozempic=={COZEMPIC}"], check=True)
    return program


def cutting_step(steps):
    starts = [0, *(number for number, step in enumerate(steps) if step.compaction), len(steps)]
    start, end = max(pairwise(starts), key=lambda stretch: stretch[1] - stretch[0])
    return start + (end - start) * 2 // 3


def treated(program, prescription, log, call):
    """The context's blocks and their text, once cozempic has treated the log as it stood before a call."""
    content = log.read_bytes()
    end = content.rfind(b"\n", 0, content.index(call.id.encode())) + 1
    with tempfile.TemporaryDirectory() as home:
        copy = Path(home, ".claude", "projects", "project", log.name)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(content[:end])
        command = [program, "treat", copy, "-rx", prescription, "--execute"]
        environment = {"HOME": home, "PATH": os.environ["PATH"], **QUIET}
        subprocess.run(command, env=environment, cwd=home, check=True, capture_output=True)
        copy.write_text("\n".join(map(with_usage, copy.read_bytes().splitlines())))
        works, texts = load(copy)
    return [block for block in main_thread(works).thread.blocks if block.leaves is None], texts


def with_usage(line):
    """cozempic strips the counts, and without any a log has no calls to read."""
    record = json.loads(line)
    if record.get("type") == "assistant":
        record["message"]["usage"] = {"input_tokens": 1, "output_tokens": 1}
    return json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def main_thread(works):
    return max(works, key=lambda work: len(work.thread.calls))


def edits_between(items, blocks, new_texts, terms_left):
    """What became of each item. Notes in `terms_left` what can still be read of those that shrank."""
    unchanged = Counter((block.kind, block.fingerprint) for block in blocks)
    by_call = {(block.kind, block.tool_call_id): block for block in blocks if block.tool_call_id}
    for item in items:
        block = item.block
        if unchanged[block.kind, block.fingerprint] > 0:
            unchanged[block.kind, block.fingerprint] -= 1
        elif block.size:
            now = by_call.get((block.kind, block.tool_call_id))
            terms_left[item.id] = new_texts.terms(now) if now else frozenset()
            yield Edit(item, min(item.tokens, item.tokens * now.size // block.size) if now else 0)


def cut_once(work, texts, step_number, choose_edits):
    """The share of the context removed, the share of that needed later, the extra calls, and the saving."""
    script = work.scripted.script
    context = Context(script, TRACKING, SCOPE.prices, Assumptions())
    context.fetcher = fetcher = QuotingFetcher(context, work.thread, texts)
    removed = size = 0

    def cut(step):
        nonlocal removed, size
        if step is script.steps[step_number]:
            size = context.size
            edits = list(choose_edits(list(context.items.values()), fetcher.terms_left))
            removed = tokens_saved(edits)
            context.set_aside(edits, "trimmed", step)
            context.cache.note_trim()

    bill = play(context, cut, fetcher.observe)
    needed = sum(fetch.edit.saved for fetch in fetcher.fetches)
    saving = dollars(replayed([work], AS_RAN) - bill.cost)
    return (
        f"removes {removed / size:4.0%} of {size // 1000}k; {needed / max(1, removed):4.0%} of that "
        f"is needed in {bill.fetches:2} later calls; saves ${saving:.2f}"
    )


def compare(log, program):
    works, texts = load(log)
    work = main_thread(works)
    number = cutting_step(work.scripted.script.steps)
    print(f"{log.stem[:8]}, before call {number + 1}:")
    policy = Policy(trim=True)
    ours = cut_once(work, texts, number, lambda items, _: spent(items, policy.trim_keep, policy))
    print(f"  {'turnmeter':20} {ours}")
    for prescription in ("standard", "aggressive"):
        after = treated(program, prescription, log, work.scripted.links[number].call)
        theirs = cut_once(work, texts, number, lambda items, left, x=after: edits_between(items, *x, left))
        print(f"  {'cozempic ' + prescription:20} {theirs}")


def main(home, program=None):
    logs = sorted(Path(home, ".claude", "projects").rglob("*.jsonl"), key=lambda log: -log.stat().st_size)
    for log in logs[:4]:
        compare(log, program or install_cozempic())


if __name__ == "__main__":
    main(*sys.argv[1:])
