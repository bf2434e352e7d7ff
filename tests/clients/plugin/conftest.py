import random

import pytest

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
