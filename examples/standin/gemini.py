"""Gemini's generateContent. Its implicit cache promises no hits; here it always hits, for five minutes."""

import json

from standin.cache import LIFETIMES, Prefixes
from standin.provider import Provider, Reply, new_id, streamed, whole
from standin.script import Json, Part, Request, as_text, digest
from standin.tokens import GEMINI_IMAGE_TOKENS


def generate(provider: Provider, body: Json, model: str, stream: bool) -> Reply:
    declared = (one for tool in body.get("tools", ()) for one in tool.get("functionDeclarations", ()))
    parts = [Part("tools", "definition", as_text(one), one["name"]) for one in declared]
    parts += [_part("system", one) for one in body.get("systemInstruction", {}).get("parts", ())]
    for content in body["contents"]:
        parts += [
            _part("assistant" if content.get("role") == "model" else "user", one) for one in content["parts"]
        ]
    least = 2048 if "2.5" in model else 4096
    usage = provider.cache.anywhere(Prefixes(parts, {"tools": model}), LIFETIMES["5m"], least)
    said = list(map(_spelled, provider.answer(Request("gemini", model, body, parts), usage, "")))
    counts = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output - usage.reasoning,
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.prompt + usage.output,
    }
    head = {"modelVersion": model, "responseId": new_id("")}

    def chunk(spoken: list[Json], counts: Json, **ending: str) -> Json:
        return head | {
            "candidates": [{"content": {"role": "model", "parts": spoken}, **ending}],
            "usageMetadata": counts,
        }

    if not stream:
        return whole(model, usage, chunk(said, counts, finishReason="STOP"))
    early = [chunk([one], {"promptTokenCount": usage.prompt}) for one in said]
    return streamed(model, usage, [*early, chunk([{"text": ""}], counts, finishReason="STOP")])


def _part(role: str, one: Json) -> Part:
    if call := one.get("functionCall"):
        return Part(role, "call", as_text(call.get("args", {})), call["name"])
    if result := one.get("functionResponse"):
        return Part(role, "result", as_text(result["response"]), result["name"])
    if data := one.get("inlineData"):
        return Part(role, "image", "", extra_tokens=GEMINI_IMAGE_TOKENS, unread=digest(data))
    return Part(role, "thinking" if one.get("thought") else "text", one.get("text", ""))


def _spelled(part: Part) -> Json:
    if part.kind == "call":
        return {"functionCall": {"name": part.tool, "args": json.loads(part.text)}}
    return {"text": part.text, "thought": True} if part.kind == "thinking" else {"text": part.text}
