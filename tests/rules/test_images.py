"""The vendors' own examples, and figures worked by hand from their rules."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Image, Setup
from turnmeter.reports.images.cost import image_cost
from turnmeter.rules.images import details_of, image_tokens, look
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.table import RULES
from turnmeter.settings import private_folder

STANDARD, HIGH = "claude-haiku-4-5", "claude-opus-5"
SAME = None


def seen(model, size, detail=""):
    found = look(Image(*size, detail), Setup(model))
    return SAME if found[:2] == size else found[:2], found.tokens


def settings(text):
    (private_folder() / "settings.toml").write_text(text)


@pytest.mark.parametrize(
    ("size", "standard", "high"),
    [
        ((200, 200), (SAME, 64), (SAME, 64)),
        ((1000, 1000), (SAME, 1296), (SAME, 1296)),
        ((1092, 1092), (SAME, 1521), (SAME, 1521)),
        ((1920, 1080), ((1456, 819), 1560), (SAME, 2691)),
        ((2000, 1500), ((1270, 952), 1564), (SAME, 3888)),  # the guide's table has 1269, its code 1270
        ((3840, 2160), ((1456, 819), 1560), ((2576, 1449), 4784)),
        ((1075, 1520), ((924, 1307), 1551), (SAME, 2145)),
        ((4000, 3000), ((1270, 952), 1564), ((2212, 1659), 4740)),
        ((8000, 500), ((1568, 98), 224), ((2576, 161), 552)),
        ((1024, 768), (SAME, 1036), (SAME, 1036)),
        ((1280, 720), (SAME, 1196), (SAME, 1196)),
        ((1280, 800), (SAME, 1334), (SAME, 1334)),
        ((1366, 768), (SAME, 1372), (SAME, 1372)),
        ((2576, 1448), ((1456, 818), 1560), (SAME, 4784)),
        ((400, 300), (SAME, 165), (SAME, 165)),
    ],
)
def test_claude(size, standard, high):
    assert (seen(STANDARD, size), seen(HIGH, size)) == (standard, high)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("claude-3-5-sonnet-20241022", 1560),
        ("claude-sonnet-4-20250514", 1560),
        ("us.anthropic.claude-opus-4-6-v1:0", 1560),
        ("anthropic/claude-4.6-sonnet-20260217", 1560),
        ("claude-opus-4-7[1m]", 2691),
        ("claude-fable-5-2", 2691),
    ],
)
def test_the_high_tier_starts_at_claude_4_7(model, tokens):
    assert seen(model, (1920, 1080))[1] == tokens


@pytest.mark.parametrize(
    ("model", "size", "thousand"),
    [(STANDARD, "1000x1000", 1.30), (HIGH, "1000x1000", 6.48), (HIGH, "3840x2160", 23.92)],
)
def test_dollars_for_a_thousand_images(model, size, thousand):
    assert round(image_cost(size, model).cost_usd * 1000, 2) == thousand


@pytest.mark.parametrize(
    ("model", "detail", "size", "expected"),
    [
        ("gpt-6-astra", "high", (1024, 1024), (SAME, 1229)),
        ("gpt-6-astra", "high", (2048, 2048), ((1600, 1600), 3000)),
        ("gpt-6-astra", "high", (4096, 512), (SAME, 2458)),
        ("gpt-5-nano", "", (1024, 1024), (SAME, 1024 * 1.5)),
        ("gpt-5-nano", "", (1800, 2400), ((1056, 1408), 1452 * 1.5)),
        ("gpt-5.6-sol", "auto", (4000, 3000), (SAME, 14100)),
        ("gpt-5.5", "low", (2048, 1024), ((512, 256), 154)),
        ("gpt-5.4", "low", (2048, 2048), (SAME, 4916)),  # more than `high`
        ("gpt-5.4", "", (2048, 2048), ((1600, 1600), 3000)),
        ("gpt-4o", "high", (1024, 1024), ((768, 768), 765)),
        ("gpt-4o", "high", (2048, 4096), ((768, 1536), 1105)),
        ("gpt-4o", "low", (2048, 4096), ((256, 512), 85)),
        ("gpt-4o-mini-2024-07-18", "", (640, 480), (SAME, 2833 + 2 * 5667)),
        ("gemini-2.0-flash", "", (384, 200), (SAME, 258)),
        ("gemini-2.5-pro", "", (1024, 1024), (SAME, 258)),
        ("gemini-3.5-flash", "", (330, 291), (SAME, 35 * 31)),
        ("gemini-3.5-flash", "MEDIA_RESOLUTION_LOW", (500, 500), (SAME, 16 * 16)),
    ],
)
def test_openai_and_gemini(model, detail, size, expected):
    assert seen(model, size, detail) == expected


def test_geminis_published_figures_bound_the_interval():
    tiled = image_cost("960x540", "gemini-2.0-flash")
    assert (tiled.tokens_low, tiled.tokens) == (1548, 1548 + 258)
    for level, ceiling in {"low": 280, "medium": 560, "ultra_high": 2240}.items():
        assert image_cost("960x540", "gemini-3.5-flash", detail=level).tokens_high == ceiling
    assert image_cost("3500x3200", "gemini-3.5-flash").tokens == 1120


def test_a_call_is_sized_by_the_rule_of_its_day():
    august = datetime(2026, 8, 1, tzinfo=UTC).timestamp()
    image, setup = Image(1800, 2400), Setup("gpt-5.2-2025-12-11")
    assert image_tokens(image, setup, august) == 1743  # 1,452 patches
    assert image_tokens(image, setup, None) == 3687  # 48 × 64 patches


def test_unknown_is_not_zero():
    assert image_tokens(Image(), Setup(HIGH), None) is None
    assert image_tokens(Image(100, 100), Setup("llava"), None) is None
    assert image_tokens(Image(detail="low"), Setup("gpt-4o"), None) == 85


def test_an_unlisted_model_says_whose_rule_it_borrows():
    assert "gpt-6-astra is assumed" in image_cost("100x100", "gpt-6.3-astra").doubt


def test_details_and_limits():
    assert set(details_of(Setup("gpt-5.2"))) == {"low", "high", "auto"}
    assert "original" in details_of(Setup("gpt-5.5"))
    limits = limits_of(Setup(HIGH))
    assert (limits.most_images(2000), limits.most_images(2001)) == (600, 20)
    assert not list(limits.broken([(2576, 1448)] * 20, documents=1))
    assert list(limits.broken([(2576, 1448)] + [(10, 10)] * 20))
    assert list(limits_of(Setup(HIGH, platform="bedrock")).broken([(2576, 1448)] * 20, documents=1))
    assert limits_of(Setup(STANDARD)).images == 100


def test_every_row_has_a_source():
    assert all(rule.like or rule.source.startswith("https://") for rule in RULES)


@given(
    st.sampled_from([STANDARD, HIGH, "gpt-5.4", "gpt-6-astra", "gpt-5-mini", "gpt-4o", "gemini-2.0-flash"]),
    st.integers(1, 70_000) | st.integers(1, 3000),
    st.integers(1, 70_000) | st.integers(1, 3000),
)
def test_nothing_is_enlarged_and_the_smaller_size_saves(model, width, height):
    cost = image_cost((width, height), model, detail="high")
    assert 0 < cost.width <= width and 0 < cost.height <= height
    assert cost.tokens_low <= cost.tokens <= cost.tokens_high
    assert image_cost((height, width), model, detail="high").tokens == cost.tokens
    if smaller := cost.smaller:
        assert image_cost((smaller.width, smaller.height), model, detail="high").tokens < cost.tokens


def test_the_users_rows_and_aliases_come_first():
    settings("""
        aliases = { prod-eyes = "gpt-4o" }
        [[images]]
        model = "qwen*-vl-*"
        method = "patches"
        patch = 28
        base = 2
        [[images]]
        model = "gpt-5.5"
        detail = "low"
        method = "flat"
        base = 99
        [[images]]
        model = "claude-opus-5"
        since = 2999-01-01
        like = "gpt-4o"
    """)
    assert image_cost("280x280", "Qwen/Qwen2.5-VL-72B-Instruct").tokens == 102
    assert image_cost("1024x1024", "prod-eyes").tokens == 765
    assert image_cost("1024x1024", "gpt-5.5", detail="low").tokens == 99
    assert image_cost("1024x1024", "gpt-5.5").tokens == 1229
    assert image_cost("1000x1000", HIGH).tokens == 1296


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("", "either `like`"),
        ('method = "patches"', "needs patch"),
        ('method = "flat"\nbase = 1\npatch = 2', "takes no patch"),
        ('method = "flat"\nbsae = 1', "unknown field `bsae`"),
        ('method = "flat"\nbase = -1', ">= 0"),
    ],
)
def test_a_bad_row_is_named(row, complaint):
    settings(f'[[images]]\nmodel = "m"\n{row}')
    with pytest.raises(TurnmeterError, match=f"row 1: .*{complaint}"):
        image_cost("1x1", HIGH)
