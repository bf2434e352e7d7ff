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


@pytest.mark.parametrize(
    ("model", "setup", "expected"),
    [
        ("gemini-3.1-pro-preview-customtools", {}, 0.2),
        ("claude-opus-5-5-fast", {}, 0.8),
        ("claude-opus-5-5-fast", {"speed": "fast"}, 0.8),
        ("anthropic/claude-opus-5-fast", {"platform": "openrouter", "speed": "fast"}, 1),
        ("anthropic/claude-opus-5.5", {"platform": "openrouter", "speed": "fast"}, 0.8),
        ("claude-opus-5-5-fast[1m]", {}, 0.8),
        ("claude-sonnet-4-5-20250929-thinking-32k", {}, 0.3),
        ("claude-4.5-sonnet-thinking", {"platform": "cursor"}, 0.3),
        ("claude-4.6-opus-high-thinking-fast", {"platform": "cursor"}, 3),
        ("claude-opus-4-7-thinking-max", {"platform": "cursor"}, 0.5),
        ("gemini-3.1-pro", {"platform": "cursor"}, 0.2),
        ("cursor-grok-4.5-high-fast", {"platform": "cursor"}, 0.4),
        ("gpt-5.4-high-fast", {"platform": "cursor"}, 0.5),
        ("gpt-5.4-fast", {"tier": "priority"}, 0.5),
        ("gpt-5.4-flex", {}, 0.125),
        ("gpt-5.4:xhigh", {}, 0.25),
        ("gpt-5.4 (high)", {}, 0.25),
        ("openai/gpt-5.4:nitro", {"platform": "openrouter"}, 0.25),
        ("house/new-model:free", {"platform": "openrouter"}, 0),
        ("claude-haiku-4-5-fast", {}, None),
        ("gpt-5.3-codex-max", {}, None),
        ("gpt-5.9-high", {}, None),
    ],
)
def test_ids_that_carry_a_mode(model, setup, expected):
    assert cost(model, input=100_000, **setup) == expected


@pytest.mark.parametrize(
    ("model", "platform", "expected", "is_borrowed"),
    [
        ("glm-5.2", "zai-coding-plan", 0.14, False),
        ("glm-5.2", "zhipuai-coding-plan", 0.1103, False),
        ("k2p5", "kimi-for-coding", 0.06, False),
        ("kimi-k2.5", "opencode", 0.06, True),
        ("moonshotai/Kimi-K2.5", "llm.example.com", 0.06, True),
        ("grok-4-1-fast-non-reasoning", "azure", 0.02, True),
        ("openai.gpt-oss-120b", "bedrock", 0.015, False),
        ("text-embedding-3-large", "", 0.013, False),
        ("text-embedding-3-large", "azure", 0.013, False),
        ("kimi-k2.5", "ollama", None, False),
        ("kimi-k2.5", "localhost", None, False),
    ],
)
def test_open_models_and_embeddings_on_other_hosts(model, platform, expected, is_borrowed):
    assert cost(model, input=100_000, platform=platform) == expected
    assert any("may differ" in x for x in Prices().rates(Setup(model, platform=platform)).assumptions) == (
        is_borrowed
    )


@pytest.mark.parametrize(
    ("model", "time", "expected"),
    [
        ("deepseek-v4-pro", "2026-08-14T07:00", 0.435),  # before there were peaks
        ("deepseek-v4-pro", "2026-08-22T07:00", 1.32),  # the last Saturday with them
        ("deepseek-v4-pro", "2026-08-23T07:00", 0.66),
        ("deepseek-v4-pro", "2026-11-03T09:59", 1.32),
        ("deepseek-v4-pro", "2026-11-03T10:00", 0.66),
        ("deepseek-v4-pro", "2026-11-03T05:00", 0.66),
        ("deepseek-v4-pro", "2026-10-06T07:00", 0.66),  # a holiday
        ("deepseek-v4-flash", "2026-09-01T01:00", 0.44),
        ("deepseek-v4-flash", "2026-09-15T01:00", 0.3),
        ("deepseek-flash", "2026-11-07T01:00", 0.15),
        ("deepseek-chat", "2025-06-07T12:00", 0.27),
        ("deepseek-chat", "2025-06-07T17:00", 0.135),
    ],
)
def test_rates_by_hour_and_day(model, time, expected):
    assert cost(model, time, input=10**6, platform="deepseek") == expected


def test_prices_names_the_peak_hours(turnmeter):
    notes = turnmeter.json("prices", "deepseek-v4-pro", "--date", "2026-11-03")["notes"]
    assert notes[0] == "From 01:00 to 04:00 UTC on this day, rates are ×2."


@pytest.mark.parametrize(
    ("model", "setup", "expected"),
    [
        ("us-gov.anthropic.claude-opus-5-5", {"platform": "bedrock"}, 0.48),
        ("in.anthropic.claude-opus-5", {"platform": "bedrock"}, 0.55),
        ("in.openai.gpt-5.6-terra", {"platform": "bedrock"}, 0.22),
        ("anthropic.claude-opus-5-5", {"platform": "bedrock"}, 0.44),
        ("us.deepseek.r1-v1:0", {"platform": "bedrock"}, 0.135),
        ("us-gov.openai.gpt-5.6-terra", {"platform": "bedrock"}, None),
        ("gemini-4-carbon", {"platform": "vertex", "region": "regional"}, 0.44),
        ("gemini-3.5-flash", {"platform": "vertex", "region": "regional", "day": "2026-06-30"}, 0.15),
        ("gemini-2.0-flash", {"platform": "vertex", "region": "regional"}, 0.01),
    ],
)
def test_regional_rates(model, setup, expected):
    assert cost(model, input=100_000, **setup) == expected


def test_a_discount_may_name_the_maker_and_a_row_only_a_tier(turnmeter, home):
    own = '{ model = "claude-opus-5", tier = "Fast", input = 20, output = 100 }'
    settings(home, f'prices = [{own}]\ndiscounts = [{{ percent = 50, platform = "Anthropic" }}]')
    result = turnmeter("prices", "claude-opus-5", "--tier", "fast", "--csv")
    assert (result.stdout.splitlines()[1], result.stderr) == ("0,10.0,12.5,20.0,1.0,50.0", "")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('discounts = [{ percent = 5, model = "opus" }]', "called 'opus'; write '*opus*'"),
        ('discounts = [{ percent = 5, model = "cluade-*" }]', "called 'cluade-*'"),
        ("discounts = [{ percent = 5, since = 2026-08-01, until = 2026-07-31 }]", "`since` is after `until`"),
        ('discounts = [{ percent = 5, platform = "aws" }]', "as 'bedrock'"),
        ('discounts = [{ percent = 5, platform = "bedrok" }]', "as 'bedrock'"),
        ('aliases = { proxy = "claude-opus-55" }', "no price list has 'claude-opus-55'"),
        ('aliases = { a = "b", b = "claude-opus-5" }', "'b' is itself an alias"),
        ('aliases = { "house-*" = "claude-opus-5" }', "not a pattern"),
        ('prices = [{ model = "claude-*", input = 1, output = 1 }]', "not a pattern"),
        ('prices = [{ model = "m", tier = "batch", input = 1, output = 1 }]', "a row without `tier`"),
        (
            'prices = [{ model = "m", input = 1, output = 1 }, { model = "m", input = 2, output = 2 }]',
            "later",
        ),
    ],
)
def test_a_row_that_can_match_nothing_is_reported(turnmeter, home, row, message):
    claude_log(home, "s", [reply("a", usage(100))])
    settings(home, row)
    assert message in turnmeter("report").stderr


def test_rows_that_can_match_are_not_reported(turnmeter, home):
    settings(
        home,
        """
        aliases = { proxy = "house-model", open = "llama-3.3-70b-versatile" }
        prices = [{ model = "house-model", input = 2, output = 8 }]
        discounts = [
            { percent = 5, model = "house-*", platform = "llm.example.com" },
            { percent = 5, model = "claude-opus-4.*", since = 2026-08-01, until = 2026-08-01 },
            { percent = 5, model = "*opus*", platform = "vertex" },
        ]
        """,
    )
    assert turnmeter("prices", "proxy").stderr == ""
