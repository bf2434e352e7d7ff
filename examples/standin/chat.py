"""OpenAI's Chat Completions."""

from standin import gpt
from standin.provider import Provider, Reply, fragments, new_id, streamed, whole
from standin.script import Json, Part, Request


def complete(provider: Provider, body: Json) -> Reply:
    model, parts = body["model"], list(map(gpt.definition, body.get("tools") or ()))
    for message in body["messages"]:
        if message["role"] == "tool":
            parts.append(gpt.result(body, message["tool_call_id"], message["content"]))
        else:
            parts += gpt.content_parts(body, message["role"], message.get("content"))
        for call in message.get("tool_calls") or ():
            parts.append(
                Part("assistant", "call", call["function"]["arguments"], call["function"]["name"], call["id"])
            )
    usage = gpt.bill(provider.cache, body, parts)
    said = provider.answer(Request("chat", model, body, parts), usage, "call_")
    text = "".join(part.text for part in said if part.kind == "text")
    calls = [
        {
            "index": at,
            "id": part.call_id,
            "type": "function",
            "function": {"name": part.tool, "arguments": part.text},
        }
        for at, part in enumerate(part for part in said if part.kind == "call")
    ]
    counts = {
        "prompt_tokens": usage.prompt,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens": usage.output,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.output,
    }
    head = {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(provider.clock()),
        "model": model,
    }
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not body.get("stream"):
        message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
        return whole(model, usage, head | {"choices": [{**ending, "message": message}], "usage": counts})
    deltas: list[Json] = [{"role": "assistant"}, *({"content": piece} for piece in fragments(text))]
    deltas += [{"tool_calls": [call]} for call in calls]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    chunks.append({"choices": [{**ending, "delta": {}}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": counts})
    reply = streamed(model, usage, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks])
    reply.chunks.append(b"data: [DONE]\n\n")
    return reply
