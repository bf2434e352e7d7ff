import pytest
from team_helpers import KEY


@pytest.fixture(autouse=True)
def team_key(home, monkeypatch):
    pytest.importorskip("pyarrow", reason="needs the extra `team`")
    monkeypatch.setenv("TURNMETER_TEAM_KEY", KEY)
    monkeypatch.setenv("TURNMETER_USER", "ann")


@pytest.fixture
def logs(home):
    """A folder that this machine's ledger follows."""
    return home / ".claude" / "projects" / "shop"


@pytest.fixture
def place(tmp_path):
    return tmp_path / "place"


@pytest.fixture
def push(turnmeter, place):
    return lambda *arguments: turnmeter.json("ledger", "push", place, *arguments)
