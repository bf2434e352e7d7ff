"""Bedrock's Converse API, and the models that InvokeModel reaches in shapes of their own."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct, convert

from turnmeter.model.thread import Call, Count, Flag, Kind, Setup
from turnmeter.providers import prompt
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, merged, name_of

METRICS: Final = "amazon-bedrock-invocationMetrics"  # InvokeModel adds it to the last event of any stream


class _Write(Struct, rename="camel"):
    ttl: str
    input_tokens: Count


class _Usage(Struct, rename="camel"):
    """The counts are disjoint. Converse ends their names in Tokens; Nova, metrics and logs in TokenCount."""

    input_tokens: Count = 0
    input_token_count: Count = 0
    output_tokens: Count = 0
    output_token_count: Count = 0
    cache_read_input_tokens: Count | None = None
    cache_read_input_token_count: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_write_input_token_count: Count | None = None
    cache_details: list[_Write] | None = None


def call_of(usage: Json, setup: Setup) -> Call:
    counts = convert(usage, _Usage, strict=False)
    written = counts.cache_write_input_tokens or counts.cache_write_input_token_count or 0
    return Call(
        None,
        setup,
        input=counts.input_tokens or counts.input_token_count,
        cache_write=written,
        cache_read=counts.cache_read_input_tokens or counts.cache_read_input_token_count or 0,
        output=counts.output_tokens or counts.output_token_count,
        long_write=sum(write.input_tokens for write in counts.cache_details or () if write.ttl == "1h"),
        flags=Flag.LIFETIME_UNKNOWN if written and not counts.cache_details else 0,
    )


def summary(events: list[Json]) -> Json:
    answer = merged([_inner(event) for event in events])
    answer["service_tier"] = name_of((answer.get("serviceTier") or {}).get("type"))
    answer["routed_to"] = ((answer.get("trace") or {}).get("promptRouter") or {}).get("invokedModelId")
    return answer


def _inner(event: Json) -> Json:
    """boto3 and Nova wrap each event of a stream in its name."""
    for name in ("contentBlockStart", "contentBlockDelta", "metadata"):
        if name in event:
            return {**event, **event[name]}
    return event


def calls(answer: Json, setup: Setup) -> list[Call]:
    usage = answer.get("usage") or answer.get(METRICS)
    if not usage and "prompt_token_count" in answer:  # Llama
        usage = {
            "inputTokens": answer["prompt_token_count"],
            "outputTokens": answer["generation_token_count"],
        }
    if not usage and "inputTextTokenCount" in answer:  # Titan
        output = sum(result["tokenCount"] for result in answer.get("results", ()))
        usage = {"inputTokens": answer["inputTextTokenCount"], "outputTokens": output}
    return [call_of(usage, setup)] if usage else []


def output(events: list[Json]) -> list[Piece]:
    if "output" in events[0]:
        return list(_message(events[0]["output"]["message"]))
    tools: dict[int, Json] = {}
    thoughts: set[int] = set()
    fragments: dict[int, list[str]] = defaultdict(list)
    for event in map(_inner, events):
        index = event.get("contentBlockIndex", 0)
        if tool := event.get("start", {}).get("toolUse"):
            tools[index] = tool
            fragments[index] = []
        elif delta := event.get("delta"):
            if "reasoningContent" in delta:
                thoughts.add(index)
            delta = delta.get("reasoningContent") or delta.get("toolUse") or delta
            fragments[index].append(delta.get("text") or delta.get("input") or "")
    return [
        prompt.tool_call(tools[index]["name"], "".join(parts), tools[index]["toolUseId"])
        if index in tools
        else prompt.text(Kind.THINKING if index in thoughts else Kind.TEXT, "".join(parts))
        for index, parts in fragments.items()
    ]


def request(body: Body, answer: Json) -> Prompt:
    config, extra = body.toolConfig or {}, body.additionalModelRequestFields or {}
    tools = [piece for tool in config.get("tools") or () for piece in _tool(tool)]
    completion = body.prompt or body.inputText
    return Prompt(
        tools + _system(body.system),
        [prompt.text(Kind.PROMPT, completion)] if completion else _messages(body.messages),
        prompt.fingerprints(
            tool_choice=config.get("toolChoice"),
            thinking=extra.get("thinking") or extra.get("reasoning_config"),
            effort=(extra.get("output_config") or {}).get("effort"),
        ),
    )


def _tool(tool: Json) -> list[Piece]:
    return prompt.marker(tool) or [prompt.definition(next(iter(tool.values())).get("name"), tool)]


def _part(part: Json, kind: Kind, call_id: str = "", failed: bool = False) -> Iterator[Piece]:
    if "cachePoint" in part:
        yield from prompt.marker(part)
    elif use := part.get("toolUse"):
        yield prompt.tool_call(use["name"], use.get("input"), use["toolUseId"])
    elif result := part.get("toolResult"):
        for inner in result.get("content") or [{"text": ""}]:
            yield from _part(inner, Kind.TOOL_RESULT, result["toolUseId"], result.get("status") == "error")
    elif picture := part.get("image"):
        yield prompt.image(picture["source"].get("bytes") or picture["source"], call_id=call_id)
    elif media := part.get("document") or part.get("video") or part.get("audio"):
        yield prompt.unsized(Kind.DOCUMENT, media, call_id)
    elif thought := part.get("reasoningContent"):
        yield prompt.sealed(Kind.THINKING, thought.get("reasoningText", {}).get("text") or thought)
    else:
        yield prompt.text(kind, part.get("text", part.get("json", part)), call_id, failed)


def _message(message: Any) -> Iterator[Piece]:
    for part in prompt.listed(message["content"]):
        yield from _part(part, prompt.kind_of(message["role"]))


_system: Final = prompt.each(lambda part: _part(prompt.listed(part)[0], Kind.SYSTEM), Kind.SYSTEM)
_messages: Final = prompt.each(_message, Kind.PROMPT)
