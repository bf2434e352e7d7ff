"""Anthropic's Messages API, on its own endpoint and through Bedrock and Vertex."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final

from msgspec import convert
from msgspec.structs import replace

from turnmeter.model.thread import Call, Count, Kind, Setup
from turnmeter.providers import converse, prompt
from turnmeter.providers.anthropic_usage import Usage, calls_of, waive_refusal, with_modifiers
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, name_of

_CLEARED: Final = "[cleared]"  # stands for the server's placeholder, whose wording is not published
_PROMPT_COUNTS: Final = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_DELTA_FIELDS: Final = ("text", "thinking", "partial_json", "content")


def summary(events: list[Json]) -> Json:
    if "message" not in events[0] and "delta" not in events[-1] and len(events) == 1:
        return events[0]
    answer: Json = {"cut": True}
    usage: Json = {}
    for event in events:
        fields = event["message"] if event.get("type") == "message_start" else event
        if "usage" in fields or converse.METRICS in fields:
            answer |= _without_nulls(fields) | _without_nulls(fields.get("delta") or {})
            usage |= _latest_counts(fields.get("usage") or {}, usage)
            if fields is event or fields.get("stop_reason"):
                answer["cut"] = False
    opened = [event["content_block"] for event in events if "content_block" in event]
    return {**answer, "usage": usage, "content": [*(answer.get("content") or ()), *opened]}


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _latest_counts(usage: Json, earlier: Json) -> Json:
    """Counts are running totals, so the latest wins. Some gateways write zeros where they mean null."""
    is_blank = earlier and not usage.get("iterations") and not any(map(usage.get, _PROMPT_COUNTS))
    return {name: count for name, count in _without_nulls(usage).items() if count or not is_blank}


def calls(answer: Json, setup: Setup) -> list[Call]:
    if not answer.get("usage"):
        return converse.calls(answer, setup)
    usage = convert(answer["usage"], Usage, strict=False)
    categories = _fallback_categories(answer) if usage.iterations else ()
    billed = calls_of(usage, answer.get("time"), with_modifiers(setup, usage), categories)
    if reason := (answer.get("diagnostics") or {}).get("cache_miss_reason"):
        billed[-1].miss_reason = name_of(reason.get("type"))
        billed[-1].missed_tokens = convert(reason.get("cache_missed_input_tokens"), Count | None)
    return billed


def _fallback_categories(answer: Json) -> list[str | None]:
    blocks = [block for block in prompt.listed(answer.get("content")) if block.get("type") == "fallback"]
    return [(block.get("trigger") or {}).get("category") for block in blocks]


def waive(answer: Json, call: Call) -> None:
    """Takes the tokens off the call if the answer is a refusal that is not billed."""
    is_refusal = answer.get("stop_reason") == "refusal"
    if is_refusal and convert(answer.get("usage") or {}, Usage, strict=False).is_empty:
        waive_refusal(call, (answer.get("stop_details") or {}).get("category"))


def output(events: list[Json]) -> list[Piece]:
    parts: list[Json] = list(events[0].get("message", events[0]).get("content") or ())
    places: dict[int, int] = {}
    fragments: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        if "content_block" in event:
            places[event["index"]] = len(parts)
            parts.append({**event["content_block"]})
        elif event.get("type") == "content_block_delta":
            for name in _DELTA_FIELDS:
                if fragment := event["delta"].get(name):
                    fragments[places[event["index"]], name].append(fragment)
    for (place, name), words in fragments.items():
        parts[place]["input" if name == "partial_json" else name] = "".join(words)
    return list(_message({"role": "assistant", "content": parts}))


def request(body: Body, answer: Json) -> Prompt:
    messages = [prompt.text(Kind.PROMPT, body.prompt)] if body.prompt else _messages(body.messages)
    for applied in (answer.get("context_management") or {}).get("applied_edits") or ():
        edits = (body.context_management or {}).get("edits") or ()
        settings: Json = next((edit for edit in edits if edit["type"] == applied["type"]), {})
        messages = _clear_tools(messages, applied.get("cleared_tool_uses") or 0, settings)
        messages = _clear_thinking(messages, applied.get("cleared_thinking_turns") or 0)
    config = body.output_config or {}
    system = _system(body.system)
    if "claude" in answer.get("model", "claude"):
        system = [piece for piece in system if not piece.for_api]
    return Prompt(
        _tools(body.tools) + system,
        messages + prompt.marker({"cache_control": body.cache_control}),
        prompt.fingerprints(
            tool_choice=None if body.tool_choice == {"type": "auto"} else body.tool_choice,
            thinking=None if body.thinking == {"type": "disabled"} else body.thinking,
            effort=config.get("effort"),
            format=config.get("format") or body.output_format,
            speed=None if body.speed == "standard" else body.speed,
        ),
        name_of((body.thread or {}).get("previous_message_id")),
    )


def _clear_tools(pieces: list[Piece], count: int, settings: Json) -> list[Piece]:
    """The server says how many results it cleared. It takes the oldest."""
    spared, inputs = settings.get("exclude_tools") or (), settings.get("clear_tool_inputs") or ()
    cleared: dict[str, bool] = {}  # by call id: whether its placeholder is in place
    kept = []
    for piece in pieces:
        if (block := piece.block) and block.kind is Kind.TOOL_CALL:
            if len(cleared) < count and block.tool not in spared:
                cleared[block.tool_call_id] = False
                if inputs is True or block.tool in inputs:
                    piece = prompt.tool_call(block.tool, {}, block.tool_call_id)
        elif block and block.tool_call_id in cleared:
            if cleared[block.tool_call_id]:
                continue
            cleared[block.tool_call_id] = True
            piece = prompt.text(Kind.TOOL_RESULT, _CLEARED, block.tool_call_id)
        kept.append(piece)
    return kept


def _clear_thinking(pieces: list[Piece], turns: int) -> list[Piece]:
    """Drops the thinking of the oldest turns. A turn runs from one user prompt to the next."""
    kept, thought = [], False
    for piece in pieces:
        kind = piece.block.kind if piece.block else None
        if kind is Kind.PROMPT and thought:
            turns, thought = turns - 1, False
        if kind is Kind.THINKING and turns > 0:
            thought = True
        else:
            kept.append(piece)
    return kept


def _tool(tool: Json) -> Iterator[Piece]:
    piece = prompt.definition(tool.get("name") or tool.get("mcp_server_name") or tool.get("type"), tool)
    yield replace(piece, hidden=bool(tool.get("defer_loading")))
    yield from prompt.marker(tool)


def _message(message: Json) -> Iterator[Piece]:
    yield from _parts(message["content"], prompt.kind_of(message["role"]))


def _parts(content: Any, kind: Kind, call_id: str = "", failed: object = False) -> Iterator[Piece]:
    for part in prompt.listed(content):
        by_program = (part.get("caller") or {}).get("type", "direct") != "direct"
        for piece in _part(part, kind, call_id, failed):
            piece.hidden = by_program
            yield piece
        yield from prompt.marker(part)


def _part(part: Json, kind: Kind, call_id: str, failed: object) -> Iterator[Piece]:
    source = part.get("source")
    match part.get("type", "text"):
        case "text" if kind is Kind.SYSTEM and part["text"].startswith("x-anthropic-billing-header:"):
            yield replace(prompt.text(kind, part["text"]), for_api=True)
        case "text":
            yield prompt.text(kind, part["text"], call_id, failed)
        case "thinking" | "redacted_thinking":
            thought = part.get("thinking") or part.get("signature") or part.get("data")
            yield prompt.sealed(Kind.THINKING, thought)
        case "image" if source:
            yield prompt.image(source.get("data") or source, call_id=call_id)
        case "document" if source and source["type"] in ("text", "content"):
            yield prompt.text(Kind.DOCUMENT, source.get("data") or source.get("content"), call_id)
        case "document":
            yield prompt.unsized(Kind.DOCUMENT, source, call_id)
        case "compaction":
            if part.get("content"):  # an empty one failed, and hides nothing
                yield prompt.sealed(Kind.SUMMARY, part["content"])
        case _:
            yield from _tool_part(part, kind, call_id)


def _tool_part(part: Json, kind: Kind, call_id: str) -> Iterator[Piece]:
    """A tool's call, result or definition. A part of any other type counts as text."""
    match part["type"]:
        case "tool_use" | "server_tool_use":
            yield prompt.tool_call(part["name"], part.get("input"), part["id"])
        case "mcp_tool_use":
            yield prompt.tool_call(f"mcp__{part['server_name']}__{part['name']}", part["input"], part["id"])
        case "tool_result" | "mcp_tool_result":
            content = part.get("content") or [{"text": ""}]
            yield from _parts(content, Kind.TOOL_RESULT, part["tool_use_id"], part.get("is_error"))
        case "tool_reference":
            yield replace(prompt.text(kind, part["tool_name"], call_id), reveals=(part["tool_name"],))
        case "tool_addition" if part["tool"].get("type") == "tool_reference":
            yield Piece(None, reveals=(part["tool"].get("name") or part["tool"]["tool_name"],))
        case "tool_addition":
            tool = part["tool"].get("definition", part["tool"])
            yield prompt.definition(tool.get("name"), tool)
        case name if name.endswith("_tool_result"):
            result = part["content"]
            found = result.get("tool_references", ()) if isinstance(result, dict) else ()
            piece = prompt.sealed(Kind.TOOL_RESULT, result, part["tool_use_id"])
            yield replace(piece, reveals=tuple(reference["tool_name"] for reference in found))
        case _:
            yield prompt.text(kind, {name: part[name] for name in part if name != "cache_control"}, call_id)


_tools: Final = prompt.each(_tool, Kind.TOOL_DEFINITION)
_system: Final = prompt.each(lambda part: _parts(part, Kind.SYSTEM), Kind.SYSTEM)
_messages: Final = prompt.each(_message, Kind.PROMPT)
