"""The content that a span records, as blocks. Emitters record it as JSON or as numbered attributes."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import json

from turnmeter.ingest.formats.otel.otlp import Attributes
from turnmeter.model.thread import PREAMBLE, Block, Kind, Trait
from turnmeter.providers import openai_chat, prompt
from turnmeter.providers.prompt import Piece
from turnmeter.providers.tool_calls import name_result
from turnmeter.providers.wire import MALFORMED, Json

_NUMBERED: Final = re.compile(
    r"(gen_ai\.prompt|llm\.input_messages|llm\.tools|llm\.request\.functions)\.(\d+)\.(.+)"
)
_INNER: Final = re.compile(r"(contents|tool_calls)\.(\d+)\..*?(\w+)$")
_RESPONSE_ID: Final = re.compile(r'\{\s*"id":\s*"((?:chatcmpl-|resp_|msg_|gen-)[\w-]{1,100})"')


def response_id(given: Attributes) -> str | None:
    """OpenInference has no attribute for it, but records the answer, which opens with it."""
    found = _RESPONSE_ID.match(str(given.get("output.value")))
    return found[1] if found else None


def prompt_blocks(given: Attributes) -> list[Block]:
    """In prompt order; none unless the messages are recorded whole."""
    try:
        pieces = _structured(given) if "gen_ai.input.messages" in given else _numbered(given)
        blocks = [piece.block for piece in pieces if piece.block]
    except MALFORMED:  # a length limit on attributes cuts JSON short
        return []
    calls = {block.tool_call_id: block for block in blocks if block.kind is Kind.TOOL_CALL}
    for block in blocks:
        if block.kind is Kind.TOOL_RESULT and (asked := calls.get(block.tool_call_id)):
            name_result(block, asked)
    return blocks if any(block.kind not in PREAMBLE for block in blocks) else []


def tool_blocks(given: Attributes) -> list[Block]:
    """A tool's call and result. A result that is not recorded has no size."""
    call_id = given.get("gen_ai.tool.call.id")
    arguments = given.get("gen_ai.tool.call.arguments") or given.get("input.value")
    result = given.get("gen_ai.tool.call.result") or given.get("output.value")
    asked = prompt.tool_call(
        given.get("gen_ai.tool.name") or given.get("tool.name"), arguments, call_id
    ).block
    answer = prompt.text(Kind.TOOL_RESULT, result, call_id).block if result else Block(Kind.TOOL_RESULT, 0)
    if not asked or not answer:
        return []
    name_result(answer, asked)
    asked.traits |= Trait.GENERATED
    return [asked, answer]


def _decoded(value: Any) -> list[Any]:
    """A list, which an emitter without structured attributes gives as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = json.decode(value)
    return prompt.listed(value)


def _structured(given: Attributes) -> Iterator[Piece]:
    """The current GenAI convention: messages made of typed parts."""
    for tool in _decoded(given.get("gen_ai.tool.definitions")):
        yield _definition(tool)
    for part in _decoded(given.get("gen_ai.system_instructions")):
        yield _part(part, Kind.SYSTEM)
    for message in _decoded(given["gen_ai.input.messages"]):
        if "parts" in message:
            yield from (_part(part, prompt.kind_of(message.get("role"))) for part in message["parts"])
        else:
            yield from openai_chat.message_pieces(message)


def _definition(tool: Any) -> Piece:
    tool = json.decode(tool) if isinstance(tool, str) else tool
    return prompt.definition((tool.get("function") or tool).get("name"), tool)


def _part(part: Json, kind: Kind) -> Piece:
    match part.get("type"):
        case "tool_call":
            return prompt.tool_call(part.get("name"), part.get("arguments"), part.get("id"))
        case "tool_call_response":
            return prompt.text(Kind.TOOL_RESULT, part.get("response", part.get("result")), part.get("id"))
        case "reasoning" | "thinking":
            return prompt.sealed(Kind.THINKING, part.get("content"))
        case "blob" | "uri" | "file" if part.get("modality") == "image":
            return prompt.image(part.get("content") or part.get("uri") or part.get("file_id"))
        case "blob" | "uri" | "file":
            return prompt.unsized(Kind.DOCUMENT, part)
    return prompt.text(kind, part.get("content", part.get("text", part)))


def _numbered(given: Attributes) -> Iterator[Piece]:
    """OpenInference and OpenLLMetry: `llm.input_messages.0.message.role`, `gen_ai.prompt.0.role`."""
    tools: dict[int, Json] = {}
    messages: dict[int, Json] = {}
    for name, value in given.items():
        if found := _NUMBERED.match(name):
            items = tools if found[1].endswith(("tools", "functions")) else messages
            items.setdefault(int(found[2]), {})[found[3].removeprefix("message.")] = value
    for _, tool in sorted(tools.items()):
        yield _definition(tool.get("tool.json_schema", tool))
    for _, fields in sorted(messages.items()):
        yield from openai_chat.message_pieces(_chat_message(fields))


def _chat_message(fields: Json) -> Json:
    lists: dict[str, dict[int, Json]] = {"contents": {}, "tool_calls": {}}
    for name, value in fields.items():
        if found := _INNER.match(name):
            lists[found[1]].setdefault(int(found[2]), {})[found[3]] = value
    parts = [
        {"type": "image_url", "image_url": part["url"]} if "url" in part else part
        for _, part in sorted(lists["contents"].items())
    ]
    uses = [{"id": use.get("id"), "function": use} for _, use in sorted(lists["tool_calls"].items())]
    return {**fields, "content": parts or fields.get("content"), "tool_calls": uses}
