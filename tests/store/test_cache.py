"""A kept result is the one that would be computed now, whatever has changed since."""

import random
import shutil

import pytest
from transcripts import claude_log, growing

from turnmeter.reports import profile
from turnmeter.store import cache
from turnmeter.store.ledger import reading

COMMANDS = (
    "overview",
    "profile --by tool,target",
    "profile --by day,task --since 2026-07-15",
    "profile --branch fix --timezone Asia/Tokyo --by day",
    "cache",
    "screens",
    "tasks",
    "whatif --compact-at 25k",
    "advise",
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(reading, "_CALLS_A_BATCH", 10)


class World:
    """Logs, marks, settings and a cache that change at random."""

    def __init__(self, home, turnmeter, monkeypatch, seed):
        self.home = home
        self.turnmeter = turnmeter
        self.monkeypatch = monkeypatch
        self.chance = random.Random(seed)
        self.folder = home / "turnmeter" / cache.FOLDER
        self.sessions = {}
        for _ in range(4):
            self.add_a_session()

    def write(self, name, steps):
        gap, branch = self.sessions[name][1:]
        self.sessions[name] = steps, gap, branch
        lines = growing(steps, gap=gap, name=f"{name}-")
        claude_log(self.home, name, [line | {"gitBranch": branch} for line in lines])

    def add_a_session(self):
        name = f"s{len(self.sessions):02}"
        self.sessions[name] = 0, self.chance.choice([10, 400, 20_000]), self.chance.choice(["main", "fix"])
        self.write(name, self.chance.randint(2, 8))

    def grow_a_session(self):
        name = self.chance.choice(list(self.sessions))
        self.write(name, self.sessions[name][0] + 1)

    def mark_a_session(self):
        outcome = self.chance.choice(["--success", "--failure"])
        self.turnmeter(
            "tasks", "mark", "carts", "--session", self.chance.choice(list(self.sessions)), outcome
        )

    def change_a_price(self):
        row = f'[[prices]]\nmodel = "claude-opus-5"\ninput = {self.chance.randint(1, 50)}\noutput = 7\n'
        (self.home / "turnmeter" / "settings.toml").write_text(row)

    def change_the_settings(self):
        zone = self.chance.choice(["Pacific/Auckland", "America/Denver"])
        text = f'timezone = "{zone}"\n[[discounts]]\npercent = {self.chance.randint(1, 50)}\n'
        (self.home / "turnmeter" / "settings.toml").write_text(text)

    def change_the_code(self):
        number = self.chance.randint(1, 9)
        self.monkeypatch.setattr(profile, "HEAVIEST", number)
        self.monkeypatch.setattr(cache, "code_stamp", lambda: f"version {number}")

    def damage_the_cache(self):
        files = sorted(self.folder.glob("[0-9a-f]*"))
        for path in self.chance.sample(files, len(files) // 2):
            content = bytearray(path.read_bytes()) or bytearray(1)
            content[self.chance.randrange(len(content))] ^= 1
            path.write_bytes(self.chance.choice([content, content[:5], b"", files[0].read_bytes()]))

    def results(self):
        return {command: self.turnmeter.json(*command.split()) for command in COMMANDS}

    def uncached_results(self):
        aside = self.folder.rename(self.folder.with_name("aside"))
        results = self.results()
        shutil.rmtree(self.folder)
        aside.rename(self.folder)
        return results


@pytest.mark.parametrize("seed", range(3))
def test_every_cached_result_equals_the_uncached_one(home, turnmeter, monkeypatch, seed):
    world = World(home, turnmeter, monkeypatch, seed)
    world.results()
    changes = [
        world.add_a_session,
        world.grow_a_session,
        world.mark_a_session,
        world.change_a_price,
        world.change_the_settings,
        world.change_the_code,
        world.damage_the_cache,
    ]
    world.chance.shuffle(changes)
    for change in changes:
        change()
        assert world.results() == world.uncached_results(), change.__name__


@pytest.fixture
def attributed(home, monkeypatch):
    """The sessions that profiles have worked through."""
    for number in range(30):
        claude_log(home, f"s{number:02}", growing(5, name=f"{number}-"))
    sessions, attribute = [], profile.attribute
    monkeypatch.setattr(
        profile, "attribute", lambda x, scope: sessions.append(x.session) or attribute(x, scope)
    )
    return sessions


def test_only_the_batch_of_a_grown_session_is_worked_out_again(home, turnmeter, attributed):
    turnmeter("profile")
    assert len(attributed) == 30
    attributed.clear()
    turnmeter("profile", "--since", "2026-01")
    assert attributed == []
    claude_log(home, "s07", growing(6, name="7-"))
    turnmeter("profile")
    assert "s07" in attributed and len(attributed) <= 8


def test_named_files_and_anonymous_results_are_not_kept(home, turnmeter, attributed):
    turnmeter("profile", home / ".claude")
    turnmeter("profile", "--anonymize")
    assert not (home / "turnmeter" / cache.FOLDER).exists()


def test_forget_reaches_the_cache(home, turnmeter):
    claude_log(home, "s1", growing(3), project="/code/zebra")
    turnmeter("profile", "--by", "project")

    def holders():
        return [x for x in (home / "turnmeter").rglob("*") if x.is_file() and b"zebra" in x.read_bytes()]

    assert any(cache.FOLDER in path.parts for path in holders())
    turnmeter("ledger", "forget", "--project", "zebra", "--yes")
    assert holders() == []


def test_a_cache_that_cannot_be_written_costs_only_time(home, turnmeter, attributed):
    turnmeter("report")
    (home / "turnmeter" / cache.FOLDER).write_text("a file stands in the folder's place")
    assert turnmeter.json("profile")["total"]["cost_usd"] == turnmeter.json("report")["total"]["cost_usd"]


def test_the_cache_keeps_to_its_size(home, turnmeter, attributed, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 5000)
    turnmeter("profile", "--by", "target")
    assert 0 < sum(x.stat().st_size for x in (home / "turnmeter" / cache.FOLDER).iterdir()) <= 5000
