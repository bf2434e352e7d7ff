import random

import pytest

from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import Policy
from turnmeter.policy.shortening import shorten_results, shortened


def result(tokens, **fields):
    return Item(0, Block(Kind.TOOL_RESULT, 0, **fields), tokens)


def to_a_tenth(text):
    return shortened(text, Edit(result(10_000), 1000), "/aside/1.txt")


@pytest.mark.parametrize(
    ("item", "is_cut"),
    [
        (result(5000, tool="Bash", target="pytest"), True),
        (result(5000, tool="Bash", target="pytest", traits=Trait.ERROR), True),
        (result(1200, tool="Bash", target="pytest"), False),
        (result(5000, tool="Read", traits=Trait.READS), False),
        (result(5000, tool="Bash", target="cat"), False),
        (result(5000, tool="Agent"), False),
    ],
)
def test_what_the_model_asked_to_see_is_never_cut(item, is_cut):
    assert bool(shorten_results([item], Policy(shorten_results=1000))) == is_cut


def test_the_start_the_end_and_the_error_lines_stay():
    lines = [f"case {number} passed" for number in range(1, 1001)]
    lines[499] = "FAILED test_total: 3 != 4"
    kept = to_a_tenth("\n".join(lines)).split("\n")
    assert (kept[0], kept[-1]) == ("case 1 passed", "case 1000 passed")
    assert [line for line in kept if line not in lines] == [
        "[Shortened from 1,000 lines. The whole is in /aside/1.txt]",
        "500: FAILED test_total: 3 != 4",
        "[…]",
    ]


def test_any_text_comes_out_near_the_size_that_was_priced():
    chance = random.Random(1)
    for _ in range(100):
        words = chance.sample(["\n", "error ", "x" * 900, "é ", "ok\r\n", "7"], 3)
        text = "".join(chance.choices(words, k=8000))
        shorter = to_a_tenth(text)
        assert 0.05 * len(text) <= len(shorter) <= 0.1 * len(text) + 10
        assert "/aside/1.txt" in shorter
