"""Compares every command's JSON between two installations, and says which keys differ.

    python bench/golden.py OLD NEW [HOME]

OLD and NEW are `turnmeter` programs. They run on the demo, and on the logs under HOME if it is given.
Each has a ledger of its own, and HOME is not changed.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter

COMMANDS = (
    "overview",
    *(f"report --by {by}" for by in ("day", "session", "project,model", "version", "call", "limit-window")),
    *(f"profile --by {by}" for by in ("kind", "tool,target", "server", "skill", "subagent,agent")),
    "session",
    "cache",
    "screens",
    "tasks --by config",
    "compare --by agent",
    "whatif --ttl 1h --agent claude-code",
    "whatif --compact-at 150k",
    "advise",
)


def result(program, command, home, store):
    environment = {"PATH": os.environ["PATH"], "HOME": home or store, "TURNMETER_HOME": store, "TZ": "UTC"}
    arguments = [program, *command.split(), "--json", *([] if home else ["--demo"])]
    done = subprocess.run(arguments, env=environment, capture_output=True)
    return json.loads(done.stdout) if done.stdout else {"exit code": done.returncode}


def differences(old, new, path=""):
    """Each as a path, in which a list's items are not told apart."""
    if isinstance(old, dict) and isinstance(new, dict):
        yield from (f"{path}.{key} is gone" for key in old.keys() - new.keys())
        yield from (f"{path}.{key} is new" for key in new.keys() - old.keys())
        for key in old.keys() & new.keys():
            yield from differences(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{path} has {len(new)} items, not {len(old)}"
        else:
            for pair in zip(old, new, strict=True):
                yield from differences(*pair, f"{path}[]")
    elif old != new and not (type(old) is type(new) is float and math.isclose(old, new, rel_tol=1e-9)):
        yield f"{path} differs" if "[]" in path else f"{path} is {new}, not {old}"


def main(old, new, home=None):
    with tempfile.TemporaryDirectory() as old_store, tempfile.TemporaryDirectory() as new_store:
        for logs in [None, home] if home else [None]:
            for command in COMMANDS:
                pair = result(old, command, logs, old_store), result(new, command, logs, new_store)
                found = Counter(differences(*pair))
                print(f"{command} on {logs or 'the demo'}: {'differs' if found else 'equal'}")
                for difference, count in sorted(found.items()):
                    print(f"    {difference}" + f" ({count} times)" * (count > 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
