"""With the index of keys, a sync finds the same copies as without it."""

import sqlite3
from contextlib import closing

import pytest
from transcripts import claude_log, growing

from turnmeter.store.ledger import key_index
from turnmeter.store.ledger.store import ledger_path


def execute(statement):
    with closing(sqlite3.connect(ledger_path(), isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("damage", ["", "WHERE bucket = 0", "WHERE bucket > 0"])
def test_copies_of_indexed_and_of_later_threads_count_once(turnmeter, home, monkeypatch, damage):
    def calls_after(session, steps, name):
        claude_log(home, session, growing(steps, name=name))
        return turnmeter.json("report")["total"]["calls"]

    monkeypatch.setattr(key_index, "MOST_UNINDEXED_KEYS", 100)
    assert calls_after("first", 40, "a") == 40
    assert execute("SELECT DISTINCT last_thread FROM key_index") == [(1,)]
    if damage:
        execute(f"UPDATE key_index SET entries = x'00' {damage}")
    assert calls_after("fork", 3, "a") == 40
    assert calls_after("second", 2, "b") == 42
    assert calls_after("fork-of-second", 4, "b") == 44
    assert calls_after("first", 41, "a") == 45


def test_the_number_of_a_forgotten_thread_is_not_used_again(turnmeter, home, monkeypatch):
    monkeypatch.setattr(key_index, "MOST_UNINDEXED_KEYS", 100)
    claude_log(home, "first", growing(40, name="a"))
    turnmeter("ledger", "forget", "--session", "first", "--yes")
    for session in ("second", "fork"):
        claude_log(home, session, growing(2, name="b"))
        assert turnmeter.json("report")["total"]["calls"] == 2
