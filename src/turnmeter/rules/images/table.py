"""The built-in image rules. A change adds a row with `since`. The first pattern to name a model claims it."""

from collections.abc import Iterator
from datetime import date
from typing import Final

from msgspec.structs import replace

from turnmeter.rules.images.rule import Rule

ANTHROPIC: Final = "https://platform.claude.com/docs/en/build-with-claude/vision"
OPENAI: Final = "https://developers.openai.com/api/docs/guides/images-vision"
GEMINI_TILES: Final = "https://ai.google.dev/gemini-api/docs/image-understanding"
GEMINI_LEVELS: Final = "https://ai.google.dev/gemini-api/docs/media-resolution"

_BUDGETS_RAISED: Final = date(2026, 10, 23)  # the earliest date of a guide that has the larger budgets
_UNLIMITED_SIDE: Final = 65535


def _anthropic() -> Iterator[Rule]:
    high = Rule(model="claude-*", method="claude", patch=28, max_side=2576, budget=4784, source=ANTHROPIC)
    before_4_7 = ("claude-*-3", "claude-*-3-?", "claude-*-4", "claude-*-4-[0-6]")
    yield replace(high, model=before_4_7, max_side=1568, budget=1568)
    yield high


def _patches(
    model: str | tuple[str, ...], detail: str, max_side: int, budget: int = 0, multiplier: float = 1.2
) -> Rule:
    return Rule(
        model=model,
        detail=tuple(detail.split()),
        method="patches",
        patch=32,
        max_side=max_side,
        budget=budget,
        multiplier=multiplier,
        source=OPENAI,
    )


def _raised(rule: Rule) -> Iterator[Rule]:
    """The August 2026 guide gave this model 1,536 patches."""
    doubt = "OpenAI's guide later raised this model's patch budget, and does not say when billing changed."
    yield replace(rule, budget=1536, doubt=doubt, rival=rule)
    yield replace(rule, since=_BUDGETS_RAISED)


def _openai_patches() -> Iterator[Rule]:
    gpt_5_6 = ("gpt-5.6", "gpt-5.6-sol", "gpt-5.6-terra", "gpt-5.6-luna")
    for model, high_side, original in (
        ("gpt-6-astra", _UNLIMITED_SIDE, (_UNLIMITED_SIDE, 0)),
        (gpt_5_6, 2048, (_UNLIMITED_SIDE, 0)),
        ("gpt-5.5", 2048, (6000, 10_000)),
    ):
        yield _patches(model, "low", 512)
        yield _patches(model, "high", high_side, 2500)
        yield _patches(model, "original auto", *original)
    small_5_4 = ("gpt-5.4-mini", "gpt-5.4-nano")
    for detail, budget in (("low", 6144), ("high auto", 2500)):
        yield _patches("gpt-5.4", detail, 2048, budget)
        yield from _raised(_patches(small_5_4, detail, 2048, budget))
    yield _patches("gpt-5.4", "original", 6000, 10_000)
    yield _patches(small_5_4, "original", 6000, 10_000)
    yield from _raised(_patches("gpt-5.2", "low high auto", 2048, 6144))
    yield from _raised(_patches("gpt-4.1-mini", "low high auto", 2048, 6144, 1.62))
    # That guide also had higher multipliers for the gpt-5 minis and nanos. Bills of its time show these.
    for name, multiplier in {
        "gpt-5-mini": 1.2,
        "gpt-5-nano": 1.5,
        "gpt-4.1-nano": 2.46,
        "o4-mini": 1.72,
    }.items():
        yield _patches(name, "low high auto", 2048, 1536, multiplier)


def _openai_tiles() -> Iterator[Rule]:
    for model, base, per_tile in (
        (("gpt-5", "gpt-5-chat", "gpt-5.1", "gpt-5.1-chat"), 70, 140),
        (("gpt-4o", "chatgpt-4o", "gpt-4.1"), 85, 170),
        ("gpt-4o-mini", 2833, 5667),
        (("o1", "o1-pro", "o3"), 75, 150),
        ("computer-use-preview", 65, 129),
    ):
        low = Rule(model=model, detail="low", method="flat", base=base, max_side=512, source=OPENAI)
        yield low
        yield replace(low, detail=("high", "auto"), method="tiles", per_tile=per_tile, max_side=2048)


def _gemini() -> Iterator[Rule]:
    crops = Rule(model="gemini-2.0-*", method="crops", base=258, per_tile=258, source=GEMINI_TILES)
    doubt = "Recorded bills show one tile more than Google's guide, for the whole image."
    yield replace(crops, doubt=doubt, rival=replace(crops, base=0))

    flat = Rule(model="gemini-2.5-*", detail="medium", method="flat", base=258, source=GEMINI_LEVELS)
    doubt = "This holds for a level set on the request. One set on the image is ignored."
    yield replace(flat, detail="low", base=64, doubt=doubt, rival=flat)
    yield flat
    doubt = "Google's guide adds tiles for a large image; nearly all recorded bills show none."
    yield replace(flat, detail=("high", "auto"), doubt=doubt, rival=crops)

    grid = Rule(model="gemini-3*", detail=("high", "auto"), method="grid", budget=1120, source=GEMINI_LEVELS)
    doubt = "Google gives only a ceiling. The grid is inferred from bills at the default level."
    for detail, budget in (("low", 280), ("medium", 560), ("high", 0), ("ultra_high", 2240)):
        ceiling = replace(flat, base=budget)
        yield replace(grid, detail=detail, budget=budget, doubt=doubt, rival=ceiling) if budget else grid


def _assumed() -> Iterator[Rule]:
    """Models that the guides do not list take the rule of their nearest relative."""
    for model, like in (
        (("gpt-6", "gpt-6-*", "gpt-6.*"), "gpt-6-astra"),
        ("gpt-5.6-*", "gpt-5.6-sol"),
        ("gpt-5.5-*", "gpt-5.5"),
        ("gpt-5.4-*", "gpt-5.4"),
        (("gpt-5.2-*", "gpt-5.3*"), "gpt-5.2"),
        (("gpt-5-codex-mini", "gpt-5.1-codex-mini"), "gpt-5-mini"),
        (("gpt-5-*", "gpt-5.1-*"), "gpt-5"),
        (("gpt-4-turbo", "gpt-4.5*"), "gpt-4o"),
        ("o3-pro", "o3"),
        (("gemini-4*", "gemini-flash", "gemini-flash-lite", "gemini-pro"), "gemini-3"),
    ):
        yield Rule(
            model=model, like=like, doubt=f"No rule is published for this model; that of {like} is assumed."
        )


RULES: Final = (*_anthropic(), *_openai_patches(), *_openai_tiles(), *_gemini(), *_assumed())
