"""OpenAI's Responses API, with stored history, tool search and compaction."""

import base64
import re

from standin import gpt
from standin.cache import Usage
from standin.provider import Provider, Reply, count_output, fragments, new_id, spoken, streamed, whole
from standin.script import Json, Part, Request, ToolSearch, as_text, require, tokens_of


def respond(provider: Provider, body: Json, compact: bool = False) -> Reply:
    model, previous, given = body["model"], body.get("previous_response_id"), body.get("input") or []
    require(not previous or previous in provider.held, f"Previous response with id '{previous}' not found.")
    items = [
        *provider.held.get(previous or "", ()),
        *([{"role": "user", "content": given}] if isinstance(given, str) else given),
    ]
    usage, output = Usage(), []

    request = _request(body, items)
    thresholds = [edit["compact_threshold"] for edit in body.get("context_management") or ()]
    if compact or any(tokens_of(request.parts) > threshold for threshold in thresholds):
        # How a compaction in passing shows in `usage` is not documented. Here its pass is added.
        usage = gpt.bill(provider.cache, body, request.parts)
        count_output(usage, [summary := provider.summary(request)])
        output.append(_item(summary))
    while not compact:
        request = _request(body, items + output)
        usage += gpt.bill(provider.cache, body, request.parts)
        blocks = [] if (body.get("prompt_cache_options") or {}).get("prewarm") else provider.ask(request)
        for block in blocks:
            found = _search(body, block.pattern) if isinstance(block, ToolSearch) else []
            output += found or [_item(spoken(block, "call_"))]
            count_output(usage, _parts(body, (found or output[-1:])[0]))
        if not any(isinstance(block, ToolSearch) for block in blocks):
            break

    response = {
        "id": new_id("resp_"),
        "object": "response.compaction" if compact else "response",
        "created_at": int(provider.clock()),
        "model": model,
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage_json(usage),
    }
    if body.get("store") is not False:
        provider.held[str(response["id"])] = items + output
    return streamed(model, usage, _events(response)) if body.get("stream") else whole(model, usage, response)


def _request(body: Json, items: list[Json]) -> Request:
    parts = [gpt.definition(tool) for tool in body.get("tools") or () if not tool.get("defer_loading")]
    parts += gpt.content_parts(body, "system", body.get("instructions"))
    start = max((at for at, item in enumerate(items) if item.get("type") == "compaction"), default=0)
    parts += [part for item in items[start:] for part in _parts(body, item)]
    return Request("responses", body["model"], body, parts)


def _parts(body: Json, item: Json) -> list[Part]:
    match kind := item.get("type", "message"):
        case "message":
            return gpt.content_parts(body, item["role"], item["content"])
        case "function_call" | "custom_tool_call":
            return [
                Part(
                    "assistant", "call", item.get("arguments") or item["input"], item["name"], item["call_id"]
                )
            ]
        case "function_call_output" | "custom_tool_call_output":
            return [gpt.result(body, item["call_id"], item["output"])]
        case "reasoning" | "compaction":
            text = base64.b64decode(item.get("encrypted_content") or "").decode()
            return [Part("assistant", "thinking" if kind == "reasoning" else "summary", text)]
        case "additional_tools":
            return list(map(gpt.definition, item["tools"]))
        case "tool_search_call":
            return [Part("assistant", "call", as_text(item["arguments"]), "tool_search", by_server=True)]
        case "tool_search_output":
            return [Part("user", "result", as_text(item["tools"]), by_server=True)]
    return [Part("user", "text", as_text(item))]


def _item(part: Part) -> Json:
    sealed = base64.b64encode(part.text.encode()).decode()
    if part.kind == "summary":
        return {"type": "compaction", "id": new_id("cmp_"), "encrypted_content": sealed}
    if part.kind == "thinking":
        return {"type": "reasoning", "id": new_id("rs_"), "summary": [], "encrypted_content": sealed}
    if part.kind == "call":
        call = {"call_id": part.call_id, "name": part.tool, "arguments": part.text}
        return {"type": "function_call", "id": new_id("fc_"), "status": "completed", **call}
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return {
        "type": "message",
        "id": new_id("msg_"),
        "status": "completed",
        "role": "assistant",
        "content": content,
    }


def _search(body: Json, pattern: str) -> list[Json]:
    found = [
        tool for tool in body["tools"] if tool.get("defer_loading") and re.search(pattern, as_text(tool))
    ]
    shared = {"execution": "server", "call_id": None, "status": "completed"}
    return [
        {"type": "tool_search_call", "id": new_id("tsc_"), "arguments": {"query": pattern}, **shared},
        {"type": "tool_search_output", "id": new_id("tso_"), "tools": found, **shared},
    ]


def _usage_json(usage: Usage) -> Json:
    lifetimes = {"ttl_30m_tokens": usage.cache_write - usage.long_write, "ttl_12h_tokens": usage.long_write}
    writes = {"cache_write_tokens": usage.cache_write, "cache_write_tokens_details": lifetimes}
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read, **writes},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.output,
    }


def _events(response: Json) -> list[Json]:
    opened: Json = response | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Json]] = [("created", {"response": opened})]
    for index, item in enumerate(response["output"]):
        empty = {name: type(item[name])() for name in ("content", "arguments") if name in item}
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "function_call":
            events.append(("function_call_arguments.delta", {**place, "delta": item["arguments"]}))
        for content in item.get("content", ()):
            place |= {"content_index": 0, "logprobs": []}
            events.append(("content_part.added", {**place, "part": content | {"text": ""}}))
            events += [
                ("output_text.delta", {**place, "delta": piece}) for piece in fragments(content["text"])
            ]
            events.append(("output_text.done", {**place, "text": content["text"]}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": response}))
    return [
        {"type": f"response.{kind}", "sequence_number": at, **event}
        for at, (kind, event) in enumerate(events)
    ]
