"""Reads messages that a program stored, and the SDKs' objects, as plain data."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

from msgspec import to_builtins

from turnmeter.errors import TurnmeterError
from turnmeter.providers.wire import Json


class StoredEntry(NamedTuple):
    """A system prompt, a prompt, a result, or a reply in the shape that its API returns."""

    kind: Literal["system", "prompt", "reply", "result"]
    content: Any
    call_id: str = ""
    failed: bool = False
    acknowledged: bool = False


def stored_entries(messages: Iterable[Any], spelling: str) -> list[StoredEntry]:
    plain = to_builtins(list(messages), enc_hook=_fields_of)
    return list(_from_anthropic(plain) if spelling == "anthropic" else _from_openai(plain))


def plain_reply(response: Any) -> Any:
    """A reply as plain data, whether it is the SDK's object or a dictionary."""
    if not hasattr(response, "model_dump"):
        return to_builtins(response)
    fields = _fields_of(response)
    name = "output" if "output" in fields else "content"
    return fields | {name: list(map(_fields_of, getattr(response, name)))}


def _fields_of(value: Any) -> Json:
    """An SDK object without the fields that its parsing helpers add, and the API refuses."""
    added = getattr(value, "__api_exclude__", None)
    fields: Json = value.model_dump(
        mode="json", by_alias=True, exclude_unset=True, warnings=False, exclude=added
    )
    return fields


def _from_anthropic(messages: list[Json]) -> Iterator[StoredEntry]:
    for message in messages:
        if message.get("tool_calls"):
            raise TurnmeterError("these messages are for Chat Completions, which a transcript does not use")
        blocks = _unmarked(message["content"], "text")
        if message["role"] == "assistant":
            stop = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
            yield StoredEntry("reply", {"content": blocks, "stop_reason": stop, "usage": {}})
            continue
        for block in blocks:
            if block["type"] == "tool_result":
                content = _unmarked(block.get("content") or [], "text")
                yield StoredEntry("result", content, block["tool_use_id"], bool(block.get("is_error")))
        if others := [block for block in blocks if block["type"] != "tool_result"]:
            yield _instruction(message["role"], others)


def _from_openai(items: list[Json]) -> Iterator[StoredEntry]:
    for is_reply, run in groupby(items, _is_from_model):
        if is_reply:
            yield StoredEntry("reply", {"output": list(map(_output_item, run))})
        else:
            yield from map(_input_entry, run)


def _is_from_model(item: Json) -> bool:
    if "role" in item:
        return bool(item["role"] == "assistant")
    return not item["type"].endswith("_call_output")


def _output_item(item: Json) -> Json:
    if item.get("tool_calls"):
        raise TurnmeterError("these messages are for Chat Completions, which a transcript does not use")
    if "role" not in item:
        return item
    return item | {"type": "message", "content": _unmarked(item["content"], "output_text")}


def _input_entry(item: Json) -> StoredEntry:
    if "role" in item:
        return _instruction(item["role"], _unmarked(item["content"], "input_text"))
    if item["type"] != "computer_call_output":
        return StoredEntry("result", _unmarked(item["output"], "input_text"), item["call_id"])
    screenshot = item["output"] | {"type": "input_image"}
    acknowledged = bool(item.get("acknowledged_safety_checks"))
    return StoredEntry("result", [screenshot], item["call_id"], acknowledged=acknowledged)


def _instruction(role: str, blocks: list[Json]) -> StoredEntry:
    if role not in ("user", "system", "developer"):
        raise TurnmeterError(f"a stored message cannot have the role '{role}'")
    return StoredEntry("prompt" if role == "user" else "system", blocks)


def _unmarked(content: str | list[Json], text_type: str) -> list[Json]:
    """Content as a list of blocks, without cache markers."""
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    markers = ("cache_control", "prompt_cache_breakpoint")
    return [{name: value for name, value in block.items() if name not in markers} for block in content]
