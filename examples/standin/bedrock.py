"""Bedrock's Converse API, as another spelling of Messages, and AWS's binary event stream."""

import base64
import json
import struct
import zlib

from standin.cache import Usage
from standin.messages import Turn
from standin.provider import Provider, Reply, fragments, whole
from standin.script import Json, as_text


def converse(provider: Provider, body: Json, model: str, stream: bool) -> Reply:
    request = {
        "max_tokens": body.get("inferenceConfig", {}).get("maxTokens", 4096),
        "tools": _blocks(body.get("toolConfig", {}).get("tools", [])),
        "system": _blocks(body.get("system", [])),
        "messages": [{**message, "content": _blocks(message["content"])} for message in body["messages"]],
    }
    message, usage = Turn(provider, request, model, "", "Bedrock").answer()
    content, stop = list(map(_spelled, message["content"])), {"stopReason": message["stop_reason"]}
    writes = {"1h": usage.long_write, "5m": usage.cache_write - usage.long_write}
    counts = {
        "inputTokens": usage.input,
        "outputTokens": usage.output,
        "totalTokens": usage.prompt + usage.output,
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.cache_write,
        "cacheDetails": [{"ttl": ttl, "inputTokens": tokens} for ttl, tokens in writes.items() if tokens],
    }
    metadata = {"usage": counts, "metrics": {"latencyMs": 1}}
    if not stream:
        return whole(
            model, usage, {"output": {"message": {"role": "assistant", "content": content}}} | stop | metadata
        )
    events: list[tuple[str, Json]] = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(content):
        place = {"contentBlockIndex": index}
        deltas: list[Json] = [{"text": piece} for piece in fragments(block.get("text", ""))]
        if use := block.get("toolUse"):
            deltas = [{"toolUse": {"input": json.dumps(use.pop("input"))}}]
            events.append(("contentBlockStart", {"start": block} | place))
        elif reasoning := block.get("reasoningContent"):
            deltas = [
                {"reasoningContent": {name: value}} for name, value in reasoning["reasoningText"].items()
            ]
        events += [
            *(("contentBlockDelta", {"delta": delta} | place) for delta in deltas),
            ("contentBlockStop", place),
        ]
    return framed(model, usage, [*events, ("messageStop", stop), ("metadata", metadata)])


def _blocks(given: list[Json]) -> list[Json]:
    blocks: list[Json] = []
    for one in given:
        ((kind, value),) = one.items()
        match kind:
            case "cachePoint":
                blocks[-1]["cache_control"] = value
            case "toolSpec":
                blocks.append(value)
            case "toolUse":
                blocks.append({**value, "type": "tool_use", "id": value["toolUseId"]})
            case "toolResult":
                content = _blocks(value["content"])
                blocks.append({"type": "tool_result", "tool_use_id": value["toolUseId"], "content": content})
            case "image":
                blocks.append({"type": "image", "source": {"data": value["source"]["bytes"]}})
            case "reasoningContent":
                blocks.append(
                    {"type": "thinking", "thinking": value["reasoningText"]["text"], **value["reasoningText"]}
                )
            case _:
                blocks.append({"type": "text", "text": as_text(value)})
    return blocks


def _spelled(block: Json) -> Json:
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    if block["type"] == "thinking":
        return {
            "reasoningContent": {
                "reasoningText": {"text": block["thinking"], "signature": block["signature"]}
            }
        }
    return {"text": block["text"]}


def wrapped(event: Json) -> tuple[str, Json]:
    """One of the model's own events, as InvokeModel streams it."""
    return "chunk", {"bytes": base64.b64encode(json.dumps(event, separators=(",", ":")).encode()).decode()}


def framed(model: str, usage: Usage, events: list[tuple[str, Json]]) -> Reply:
    return Reply(model, usage, [_frame(*event) for event in events], "application/vnd.amazon.eventstream")


def _frame(kind: str, event: Json) -> bytes:
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
