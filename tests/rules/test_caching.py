"""The cache model, against the examples in Anthropic's documentation."""

import pytest

from turnmeter.model.thread import Block, Kind, Setup
from turnmeter.rules.caching.model import Cache, positions_of, within_reach
from turnmeter.rules.caching.table import cache_rules

RULES = cache_rules(Setup("claude-opus-5"))


@pytest.mark.parametrize(("markers", "is_found"), [([35], False), ([15, 35], True), ([34], True)])
def test_a_marker_looks_back_twenty_positions(markers, is_found):
    positions = positions_of(RULES, [Block(Kind.PROMPT, 0)] * 35)
    assert (15 in within_reach(RULES, positions, markers)) == is_found


def test_a_read_renews_an_entry_and_lifetimes_mix():
    cache = Cache()
    assert cache.write(RULES, 0, 0, [("system", 2000, 3600), ("all", 5000, 300)]) == (5000, 2000)
    assert [cache.read(RULES, time, ["all", "system"]) for time in (290, 580, 890)] == [5000, 5000, 2000]
