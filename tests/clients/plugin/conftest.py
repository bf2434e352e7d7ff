import json
import random
import re
import time

import msgspec
import pytest

from turnmeter.clients.plugin.worker import answer

WORDS = [
    "order",
    "total",
    "price",
    "item",
    "cart",
    "user",
    "stock",
    "check",
    "build",
    "module",
    "value",
    "count",
    "return",
    "import",
    "class",
    "test",
]


def made_up_text(seed, lines):
    pick = random.Random(seed)
    return "".join(f"{' '.join(pick.choices(WORDS, k=8))} {seed}-{line}\n" for line in range(lines))


@pytest.fixture
def text():
    return made_up_text


@pytest.fixture
def project(tmp_path):
    """`sh run.sh NAME [STATUS]` prints the file NAME. Each line of the files ends in its own label."""
    (folder := tmp_path / "shop").mkdir()
    (folder / "run.sh").write_text('cat "$1"; exit "${2:-0}"\n')
    for name, lines in {"short": 5, "medium": 40, "long": 400, "source": 150}.items():
        for number in range(30):
            (folder / f"{name}{number}").write_text(made_up_text(f"{name}{number}", lines))
    return folder


@pytest.fixture
def install(turnmeter, tmp_path):
    def install(policy, holdout=0, agent="claude-code"):
        (path := tmp_path / "policy.toml").write_text(policy)
        return turnmeter(
            "plugin", "install", "--yes", "--policy", path, "--holdout", holdout, "--agent", agent
        )

    return install


class Worker:
    """Asks as the shim does, in this process."""

    def __init__(self, home):
        self.home = home

    def ask(self, type, session="s1", now=None, **fields):
        request = {"type": type, "session": session, "now": now or time.time()}
        request |= {re.sub("_(.)", lambda x: x[1].upper(), name): value for name, value in fields.items()}
        return msgspec.to_builtins(answer(json.dumps(request).encode()))

    def start(self, session="s1", **fields):
        usual = {"version": "2.1.358", "has_history": False, "tools": ["Read", "ToolSearch"]}
        transcript = str(self.home / ".claude" / "projects" / "shop" / f"{session}.jsonl")
        return self.ask("start", session, **usual | {"transcript_path": transcript} | fields)

    def shorten(self, command="make", content=None, tool="Bash", **fields):
        call = {"tool": tool, "input": {"command": command}, "model": "claude-opus-5"}
        return self.ask("shorten", content=content or made_up_text("long", 400), **call, **fields)


@pytest.fixture
def worker(home):
    return Worker(home)
