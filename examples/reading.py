"""A long file-reading agent, before and after `turnmeter advise`."""

import argparse
import random
import re

from harness import print_gaps, started
from standin import Request, ToolUse

import turnmeter

MODEL = "claude-sonnet-5"
FILES = 60
SYSTEM = "You audit a code base. Read each file in turn, and say at once what you find in it."
TASK = f"Read job_1.py to job_{FILES}.py. Which of them call legacy_retry?"
CULPRITS = (7, 23, 52)


def read_file(path: str) -> str:
    """The text of one file."""
    if not (found := re.fullmatch(r"job_(\d+)\.py", path)) or not 1 <= int(found[1]) <= FILES:
        raise FileNotFoundError(path)
    chance, nouns = random.Random(path), ["order", "invoice", "customer", "shipment", "refund"]
    lines = []
    for number in range(chance.randint(60, 160)):
        noun = chance.choice(nouns)
        lines.append(
            f"def check_{noun}_{number}(store, key):\n    return store.load('{noun}', key).is_valid\n"
        )
    if int(found[1]) in CULPRITS:
        lines.insert(1, "legacy_retry(check_all)\n")
    return "\n".join(lines)


def audit(client, policy) -> bool:
    with turnmeter.Transcript(MODEL, system=SYSTEM, tools=[read_file], policy=policy) as transcript:
        answer = turnmeter.run_tools(client, transcript, TASK)
    return all(f"job_{number}.py" in answer.text for number in CULPRITS)


def scripted_model(request: Request):
    """It goes by its own remarks and summaries, so a history that lost them would give a wrong answer."""
    said = " ".join(part.text for part in request.parts if part.kind in ("text", "summary"))
    done = max(map(int, re.findall(r"Checked (\d+)", said)), default=0)
    found, remark = re.findall(r"Found in (job_\d+\.py)", said), "Starting."
    if results := request.results:
        done += 1
        is_culprit = "legacy_retry(" in results[-1].text
        found += [f"job_{done}.py"] * is_culprit
        remark = f"Checked {done}." + f" Found in job_{done}.py." * is_culprit
    if request.compacting or "replaced by a summary" in request.last.text:
        return f"{TASK} Checked {done}. " + " ".join(f"Found in {name}." for name in found)
    if done == FILES:
        return f"They are {', '.join(found)}."
    return [remark, ToolUse("read_file", {"path": f"job_{done + 1}.py"})]


def main() -> None:
    with started(argparse.ArgumentParser(description=__doc__)) as harness:

        def measured(config: str, policy) -> float:
            with harness.run("audit", config, scripted_model) as (client, attempt):
                attempt.outcome(audit(client, policy), "names every file")
            return attempt.cost_usd

        measured("before", {"cache": "none"})
        harness.show("advise before --save policy.toml")
        predicted = harness.predicted("before --policy policy.toml")
        after = measured("after", harness.folder / "policy.toml")
        harness.show("compare before after")
        print_gaps({"after": (predicted, after)})


if __name__ == "__main__":
    main()
