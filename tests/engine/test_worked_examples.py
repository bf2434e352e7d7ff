"""Published arithmetic on agent cost, out of the general engine."""

import pytest

SIX_CALLS = "--steps 6 --prefix 10000 --growth 1000 --output 500 --input-price 1 --output-price 5"
ONE_SCREENSHOT = 1036  # 1024×768 on Claude
SCREENSHOTS = "--model claude-opus-5 --image 1024x768"


@pytest.fixture
def estimate(turnmeter):
    return lambda arguments: turnmeter.json("estimate", *arguments.split())


@pytest.mark.parametrize(
    ("case", "cost"),
    [
        ("--cache none", 0.09),
        ("--cache prefix", 0.0475),
        ("--cache prefix --prefix-changes", 0.105),
        ("--cache prefix --gap 6m", 0.105),
        ("--cache prefix --gap 6m --ttl 1h", 0.055),
        ("--cache all", 0.03975),
        ("--cache prefix --prefix-changes --stable-prefix", 0.0475),
    ],
)
def test_six_calls(estimate, case, cost):
    result = estimate(f"{SIX_CALLS} {case}")
    assert (result["cost"], result["input_tokens"], result["output_tokens"]) == (cost, 75_000, 3000)
    assert (result["linear_tokens"], result["quadratic_tokens"]) == (60_000, 15_000)


def test_one_hit_repays_five_minutes_and_two_an_hour(estimate):
    assert [estimate(f"{SIX_CALLS} --ttl {ttl}")["break_even_hits"] for ttl in ("5m", "1h")] == [1, 2]


@pytest.mark.parametrize(
    ("growth", "millions", "all_read", "with_writes"), [(1000, 45, 22.5, 24.3), (3000, 135, 67.5, 72.9)]
)
def test_three_hundred_turns(estimate, growth, millions, all_read, with_writes):
    turns = f"--steps 300 --prefix {growth} --growth {growth}"
    cached = estimate(f"{turns} --input-price 5")
    assert round(cached["input_tokens"] / 1e6) == millions
    assert round(cached["cost"], 1) == with_writes
    assert estimate(f"{turns} --input-price 0.5 --cache none")["cost"] == pytest.approx(all_read, rel=0.004)


def test_tool_definitions(estimate):
    questions = "--steps 8 --separate --growth 158 --model claude-sonnet-5"  # 1,260 tokens between them
    costs = estimate(f"{questions} --prefix 3305")["cost_by_cache"]
    assert (round(costs["none"], 4), round(costs["prefix"], 4)) == (0.0554, 0.0154)
    short = estimate(f"{questions} --prefix 606 --cache prefix")
    assert (short["cache_write"], short["cache_read"], "minimum of 1,024" in short["notes"][0]) == (
        0,
        0,
        True,
    )


def test_programmatic_calls_against_both_loops(estimate):
    """Measured on the live API: 1,124,799 tokens and $2.29 as a loop, 28,486 and $0.0667 from a script."""
    lookups = "--steps 42 --prefix 606 --growth 1277 --output 95 --model claude-sonnet-5"
    loop, cached, script = (
        estimate(f"{lookups} {x}") for x in ("--cache none", "", "--cache none --programmatic")
    )
    assert (loop["input_tokens"], loop["cost"]) == pytest.approx((1_124_799, 2.29), rel=0.005)
    assert (script["input_tokens"], script["cost"]) == pytest.approx((28_486, 0.0667), rel=0.15)
    assert loop["cost"] / script["cost"] == pytest.approx(34, rel=0.15)
    assert cached["cost"] / script["cost"] == pytest.approx(6, rel=0.15)


@pytest.mark.parametrize(
    ("steps", "policy", "units"),
    [
        (40, "--cache none", 820),
        (40, "", 128),
        (80, "", 416),
        (160, "", 1472),
        (40, "--cache none --keep-images 3", 117),
        (100, "--cache none --keep-images 3", 297),
        (40, "--keep-images 3 --prune-every 10", 80.9),
        (100, "--keep-images 3 --prune-every 10", 208.7),
        (40, "--keep-images 3 --prune-every 25", 95.8),
        (100, "--keep-images 3 --prune-every 25", 266.9),
        (40, "--keep-images 3 --prefix-changes", 146.25),  # no call hits
        (40, "--keep-images 3", 146.25 - 3 * (1.25 - 0.1)),  # the second and third do, as nothing is cut yet
        (200, "--prefix 5150 --growth 150", 2666),
        (200, "--prefix 5150 --growth 150 --keep-images 3 --prune-every 25", 999),
        (200, "--prefix 5150 --growth 150 --keep-images 3 --prune-every 8", 880),
    ],
)
def test_screenshots_in_units_of_one_uncached(estimate, steps, policy, units):
    cost = estimate(f"{SCREENSHOTS} --steps {steps} {policy}")["cost"]
    assert cost / (ONE_SCREENSHOT * 5e-6) == pytest.approx(units, rel=0.001)


def test_a_frame_and_a_zoom(estimate):
    zoomed = estimate("--model claude-opus-5 --steps 1 --image 2576x1448 --frame 1024x768 --cache none")
    assert zoomed["input_tokens"] == 37 * 21
    both = estimate(f"{SCREENSHOTS} --steps 1 --zoom 400x300 --zoom-share 1 --cache none")
    assert both["input_tokens"] == ONE_SCREENSHOT + 1201 + 80  # the extra call, then frame, request and crop
