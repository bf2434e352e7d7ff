from datetime import UTC, datetime

import pytest
from transcripts import claude_log, reply, usage

from turnmeter.model.cost import dollars
from turnmeter.model.thread import Call, Setup
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import Discount, Settings


def cost(model, day="2027-01-02", input=0, write=0, read=0, output=0, long=0, **setup):
    time = datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
    call = Call(time, Setup(model, **setup), input, write, read, output, long)
    rates = Prices().of(call)
    return None if rates.unpriced_tokens(call) else dollars(rates.cost(call))


def settings(home, text):
    (home / "turnmeter").mkdir(exist_ok=True)
    (home / "turnmeter" / "settings.toml").write_text(text)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [({}, 0.252), ({"speed": "fast"}, 0.504), ({"tier": "batch"}, 0.126), ({"region": "us"}, 0.2772)],
)
def test_both_write_lifetimes_and_the_modifiers(setup, expected):
    counts = {"input": 10_000, "read": 60_000, "write": 30_000, "long": 10_000, "output": 1000}
    assert cost("claude-opus-5-5", **counts, **setup) == expected


def test_a_long_prompt_moves_the_whole_request():
    assert cost("claude-haiku-5-5", input=1000, read=99_000, output=1000) == 0.00159
    assert cost("claude-haiku-5-5", input=1001, read=99_000, output=1000) == 0.0079505
    assert cost("claude-opus-4-6", "2026-03-12", input=300_000) == 3
    assert cost("claude-opus-4-6", "2026-03-13", input=300_000) == 1.5


def test_a_call_is_priced_by_its_own_day():
    assert [
        cost("gpt-5.6-sol", day, input=100_000) for day in ("2026-08-20", "2026-08-21", "2026-12-01")
    ] == [0.5, 0.4, 0.5]


def test_openai_s_twelve_hour_write():
    assert cost("gpt-6.2-sol", write=100_000, long=100_000) == 0.5


@pytest.mark.parametrize(
    ("model", "platform", "expected"),
    [
        ("claude-opus-4.7", "", 0.5),
        ("claude-opus-5-5[1m]", "", 0.4),
        ("claude-mythos-5-1", "", 1),
        ("gpt-5.4-mini", "", 0.075),
        ("claude-3-5-haiku-20241022", "", 0.08),
        ("global.anthropic.claude-opus-4-6-v1", "bedrock", 0.5),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock", 0.33),
        ("claude-sonnet-4@20250514", "vertex", 0.3),
        ("claude-opus-4-60", "", None),
        ("claude-opus-4-6-turbo", "", None),
        ("claude-sonnet-5-9", "", None),
        ("gpt-5.9", "", None),
    ],
)
def test_spellings_match_and_siblings_do_not(model, platform, expected):
    assert cost(model, input=100_000, platform=platform) == expected


def test_modifiers_that_depend_on_the_model():
    assert [cost(model, input=100_000, region="eu") for model in ("gpt-4o", "gpt-5.4")] == [0.25, 0.275]
    assert cost("gpt-5.4", input=300_000, tier="priority") == 3
    assert cost("gpt-6-astra", input=100_000, tier="ultrafast") == 6


def test_a_tier_with_no_published_price_is_not_guessed():
    assert cost("claude-haiku-4-5", input=1000, speed="fast") is None


def test_an_unknown_model_is_unpriced_in_every_format(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(100, output=5), model="house-model"), reply("b", usage(1000))])
    report = turnmeter.json("report", "--by", "model")
    assert [(row["cost_usd"], row["unpriced_tokens"]) for row in report["rows"]] == [(0.005, 0), (None, 105)]
    assert turnmeter.json("profile")["total"]["unpriced_tokens"] == 105
    assert "unpriced" in turnmeter("report", "--by", "model").stdout.splitlines()[2]
    assert "house-model,1,100,0,0,5,,105" in turnmeter("report", "--by", "model", "--csv").stdout
    assert "unpriced" in turnmeter("prices", "house-model", exit_code=1).stderr


def test_own_rates_aliases_and_discounts(turnmeter, home):
    models = ("house-model", "proxy", "claude-haiku-4-5")
    claude_log(home, "s", [reply(model, usage(100_000, read=1000), model=model) for model in models])
    settings(
        home,
        """
        aliases = { proxy = "claude-opus-5" }
        prices = [{ model = "house-model", input = 2, output = 8 }]
        discounts = [{ percent = 10, model = "claude-haiku-*" }, { percent = 50, until = 2026-07-13 }]
        """,
    )
    rows = turnmeter.json("report", "--by", "model")["rows"]
    assert [(row["cost_usd"], row["unpriced_tokens"]) for row in rows] == [
        (0.5005, 0),
        (0.2, 1000),
        (0.09009, 0),
    ]


def test_a_step_in_own_rates_is_applied_call_by_call(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(4000), model="m"), reply("b", usage(6000), model="m")])
    rows = '{ model = "m", input = 1, output = 1 }, { model = "m", input = 10, output = 1, above = 5000 }'
    settings(home, f"prices = [{rows}]")
    assert turnmeter.json("report")["total"]["cost_usd"] == 0.064


def test_a_misspelt_setting_is_refused(turnmeter, home):
    settings(home, "[[discounts]]\npercnt = 10")
    assert "percnt" in turnmeter("report", exit_code=1).stderr


def test_prices_shows_the_row_and_its_source(turnmeter):
    prices = turnmeter.json("prices", "gpt-5.6-sol", "--date", "2026-09-01")
    assert [(row["prompt_above"], row["input"]) for row in prices["rows"]] == [(0, 4), (272_000, 8)]
    assert (prices["since"], "openai.com" in prices["source"]) == ("2026-08-21", True)


def test_naming_a_rows_source_changes_no_rate(turnmeter, home):
    settings(home, '[[prices]]\nmodel = "claude-opus-5"\ninput = 2\noutput = 10\nsource = "our contract"\n')
    (row,) = turnmeter.json("prices", "claude-opus-5")["rows"]
    assert (row["cache_read"], row["cache_write"]) == (0.2, 2.5)


def test_the_stamp_changes_with_the_settings_and_with_nothing_else():
    discounted = Settings(discounts=(Discount(percent=5),))
    assert Prices().stamp == Prices().stamp != Prices(discounted).stamp
