"""Each vendor's columns. A title is written here in lower case, with `_` between its words."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Final, NamedTuple

from turnmeter.ingest.formats.sheet.columns import Column, currency_in


class Vendor(NamedTuple):
    name: str  # as `Setup.provider` or `Setup.platform` has it
    signs: str  # the titles by which its exports are known
    # By field, the titles that hold it; the first one present is read. `prompt` includes the cached tokens.
    titles: dict[str, str]
    unneeded: str  # a pattern for titles that sound billed, and are parts or repeats of other columns


ANTHROPIC: Final = Vendor(
    "anthropic",
    "usage_date_utc starting_at",
    {
        "time": "starting_at usage_date_utc",
        "end": "ending_at",
        "model": "model_version model",
        "uncached": "usage_input_tokens_no_cache uncached_input_tokens",
        "cache_write": "usage_input_tokens_cache_write_5m cache_creation_ephemeral_5m_input_tokens"
        " usage_input_tokens_cache_write cache_creation_input_tokens",
        "long_write": "usage_input_tokens_cache_write_1h cache_creation_ephemeral_1h_input_tokens",
        "cache_read": "usage_input_tokens_cache_read cache_read_input_tokens",
        "output": "usage_output_tokens output_tokens",
        "searches": "web_search_count server_tool_use_web_search_requests",
        "requests": "requests",
        "cost": "cost_usd amount",
        "currency": "currency",
        "tier": "service_tier usage_type",
        "speed": "speed",
        "region": "inference_geo",
        "window": "context_window",
        "api_key": "api_key api_key_id",
        "project": "workspace workspace_id",
    },
    "token_type|cost_type|list_.*|total_tokens|.*(thinking|reasoning)_tokens",
)
OPENAI: Final = Vendor(
    "openai",
    "start_time start_time_iso",
    {
        "time": "start_time_iso start_time",
        "end": "end_time_iso end_time",
        "model": "model",
        "line_item": "line_item",
        "prompt": "input_tokens",
        "all_writes": "input_cache_write_tokens",
        "long_write": "input_cache_write_12h_tokens",
        "cache_read": "input_cached_tokens",
        "output": "output_tokens",
        "audio_input": "input_audio_tokens",
        "audio_output": "output_audio_tokens",
        "requests": "num_model_requests",
        "cost": "amount_value",
        "currency": "amount_currency",
        "batch": "batch",
        "tier": "service_tier",
        "api_key": "api_key_id",
        "user": "user_id",
        "project": "project_name project_id",
    },
    "(in|out)put_(cached_)?(text|audio|image|uncached|reasoning|cache_write_30m)_tokens|total_tokens",
)
CURSOR: Final = Vendor(
    "cursor",
    "input_w_o_cache_write",
    {
        "time": "date",
        "model": "model",
        "uncached": "input_w_o_cache_write",
        "cache_write": "input_w_cache_write",
        "cache_read": "cache_read",
        "output": "output_tokens output",
        "total": "total_tokens",
        "cost": "cost",
        "kind": "kind",
        "user": "user",
    },
    "cost_to_you",
)
OPENROUTER: Final = Vendor(
    "openrouter",
    "model_permaslug",
    {
        "time": "created_at date",
        "model": "model_permaslug",
        "variant": "variant",
        "id": "generation_id",
        "prompt": "tokens_prompt prompt_tokens",
        "cache_read": "tokens_cached",
        "output": "tokens_completion completion_tokens",
        "reasoning": "tokens_reasoning reasoning_tokens",
        "requests": "requests",
        "cost": "cost_total usage",
        "own_key_cost": "byok_usage_inference",
        "tool_fee": "cost_web_search",
        "project": "app_name",
    },
    "cost_.*|time_to_first_token_ms",
)
_VENDORS: Final = (ANTHROPIC, OPENAI, CURSOR, OPENROUTER)
# Other tables have a start time too; OpenAI's also have an end and one of these.
_OPENAI_FIGURES: Final = ("num_model_requests", "input_cached_tokens", "amount_value", "start_time_iso")
_SOUNDS_BILLED: Final = re.compile("token|cost|amount|usd")
_SCALES: Final = {"amount": Decimal("0.01")}  # Anthropic's API counts cents


def vendor_of(titles: Sequence[str]) -> Vendor | None:
    spelled = set(map(_spelled, titles))
    vendor = next((vendor for vendor in _VENDORS if spelled.intersection(vendor.signs.split())), None)
    return None if vendor is OPENAI and spelled.isdisjoint(_OPENAI_FIGURES) else vendor


def columns_of(titles: Sequence[str]) -> list[Column]:
    """Nothing if these are no vendor's titles."""
    vendor = vendor_of(titles) if len(titles) > 1 else None
    places = {_spelled(title): place for place, title in enumerate(titles)}
    columns = []
    for field, names in vendor.titles.items() if vendor else ():
        if name := next((name for name in names.split() if name in places), None):
            title = titles[places[name]]
            columns.append(
                Column(field, places[name], title, _SCALES.get(name, Decimal(1)), currency_in(title))
            )
    return columns


def unknown_titles(vendor: Vendor, titles: Sequence[str]) -> list[str]:
    """Those that seem to hold tokens or money, and that would be left out."""
    known = " ".join(vendor.titles.values()).split()
    return [
        title
        for title, name in zip(titles, map(_spelled, titles), strict=True)
        if _SOUNDS_BILLED.search(name) and name not in known and not re.fullmatch(vendor.unneeded, name)
    ]


def _spelled(title: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", title.lower()))
