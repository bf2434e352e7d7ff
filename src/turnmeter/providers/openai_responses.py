"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any, Final

from msgspec import convert

from turnmeter.model.thread import Call, Count, Kind, Meter, Setup
from turnmeter.providers import openai_chat, openai_usage, prompt
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, name_of

_BOOKKEEPING: Final = ("id", "type", "status", "call_id", "caller")


def summary(events: list[Json]) -> Json:
    """The events that open and close a stream each hold the whole response so far."""
    last = next((event for event in reversed(events) if "response" in event), None)
    if last is None:
        return events[-1]
    return {**last["response"], "cut": last["response"].get("status") in ("queued", "in_progress")}


def calls(answer: Json, setup: Setup) -> list[Call]:
    if not (billed := openai_usage.calls_of(answer.get("usage") or {}, setup)):
        return []
    call = billed[-1]
    items = [item for item in answer.get("output") or () if item.get("status") != "failed"]
    # Opening a page or finding text in it is a web_search_call too, but has no fee.
    searches = sum(
        item.get("type") == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search"
        for item in items
    )
    counted = ((answer.get("tool_usage") or {}).get("web_search") or {}).get("num_requests")
    openai_usage.add_meters(
        call,
        {
            Meter.WEB_SEARCH: searches if counted is None else counted,
            Meter.FILE_SEARCH: sum(item.get("type") == "file_search_call" for item in items),
        },
    )
    if diagnostics := answer.get("prompt_cache_diagnostics"):
        call.miss_reason = name_of(diagnostics.get("reason"))
        call.missed_tokens = convert(diagnostics.get("cache_missed_tokens"), Count | None)
    return billed


def output(events: list[Json]) -> list[Piece]:
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    pieces: list[Piece] = []
    for item in summary(events).get("output") or done:
        made = list(_item(item))
        if made and item.get("id"):
            made[0].item = name_of(item["id"])
        pieces += made
    return pieces


def request(body: Body, answer: Json) -> Prompt:
    preamble = openai_chat.tools(body.tools)
    if body.instructions:
        preamble.append(prompt.text(Kind.SYSTEM, body.instructions))
    stored = [prompt.unsized(Kind.HISTORY, body.prompt)] if body.prompt else []  # a template kept by OpenAI
    return Prompt(
        preamble + stored,
        _items(body.input) + prompt.marker({"cache_control": body.cache_control}),
        openai_usage.parameters(body),
        name_of(body.previous_response_id) or conversation_of(body),
    )


def conversation_of(body: Body) -> str:
    return name_of(body.conversation.get("id") if isinstance(body.conversation, dict) else body.conversation)


def _item(item: Any) -> Iterator[Piece]:
    if isinstance(item, str):
        yield prompt.text(Kind.PROMPT, item)
        return
    by_program = (item.get("caller") or {}).get("type", "direct") != "direct"
    for piece in _pieces(item):
        piece.hidden = by_program
        yield piece


def _pieces(item: Json) -> Iterator[Piece]:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        yield from openai_chat.message_pieces(item)
    elif kind == "reasoning":
        words = [part["text"] for part in item.get("content") or item.get("summary") or ()]
        yield prompt.sealed(
            Kind.THINKING, item.get("encrypted_content") or words, identity=item.get("id") or ""
        )
    elif kind in ("compaction", "compaction_summary"):
        yield prompt.sealed(Kind.SUMMARY, item.get("encrypted_content"), identity=item.get("id") or "")
    elif kind == "item_reference":
        yield prompt.unsized(Kind.HISTORY, item["id"])
    else:
        yield from _tool_pieces(item, kind)


def _tool_pieces(item: Json, kind: str) -> Iterator[Piece]:
    """A tool's call, result or definition. An item of any other kind counts as a reminder."""
    call_id = item.get("call_id") or item.get("id")
    rest = {name: value for name, value in item.items() if name not in _BOOKKEEPING and value is not None}
    if kind in ("tool_search_output", "additional_tools", "mcp_list_tools"):
        yield from (prompt.definition(tool.get("name"), tool) for tool in item.get("tools") or ())
    elif kind in ("function_call", "custom_tool_call", "mcp_call"):
        name = f"mcp__{item['server_label']}__{item['name']}" if kind == "mcp_call" else item["name"]
        yield prompt.tool_call(name, item.get("arguments") or item.get("input"), call_id)
        if item.get("output"):
            yield prompt.text(Kind.TOOL_RESULT, item["output"], call_id)
    elif kind == "image_generation_call":
        yield prompt.unsized(Kind.DOCUMENT, call_id)
    elif kind.endswith("_output"):
        yield from openai_chat.content_pieces(
            item.get("output") or [{"text": rest}], Kind.TOOL_RESULT, call_id
        )
        yield from prompt.marker(item)
    elif kind.endswith("_call") or kind == "program":
        results = rest.pop("results", None) or rest.pop("outputs", None)
        yield prompt.tool_call(kind.removesuffix("_call"), item.get("action") or rest, call_id)
        if results:
            yield prompt.text(Kind.TOOL_RESULT, results, call_id)
    else:
        yield prompt.text(Kind.REMINDER, rest)


_items: Final = prompt.each(_item, Kind.PROMPT)
