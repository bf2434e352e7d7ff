"""Gemini's generateContent API, on Google's own endpoint and on Vertex. It takes camelCase and snake_case."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any, Final

from msgspec import Struct, convert
from msgspec.structs import replace

from turnmeter.model.thread import Call, Count, Flag, Kind, Meter, Setup
from turnmeter.providers import prompt
from turnmeter.providers.openai_usage import add_meters
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, merged, merged_usage

_TIERS: Final = {
    "ON_DEMAND_FLEX": "flex",
    "ON_DEMAND_PRIORITY": "priority",
    "ON_DEMAND_OFFPEAK": "offpeak",
    "PROVISIONED_THROUGHPUT": "provisioned",
}


class _Usage(Struct, rename="camel"):
    """The prompt includes cached tokens. Thoughts and tools' prompts are extra."""

    prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None


@cache
def _camel_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _camel(fields: Json) -> Json:
    return {_camel_name(name): value for name, value in fields.items() if value is not None}


def _unwrapped(events: list[Json]) -> list[Json]:
    """Code Assist, which Gemini CLI uses with a Google account, puts each event under `response`."""
    return [event.get("response", event) for event in events]


def summary(events: list[Json]) -> Json:
    events = _unwrapped(events)
    answer = _camel(merged(events))
    usage = _camel(
        merged_usage(event.get("usageMetadata") or event.get("usage_metadata") for event in events)
    )
    if embedded := answer.get("predictions"):  # Vertex counts each text that it embeds
        usage = {"promptTokenCount": sum(one["embeddings"]["statistics"]["token_count"] for one in embedded)}
    candidates = [_camel(candidate) for event in events for candidate in event.get("candidates") or ()]
    return {
        "id": answer.get("responseId"),
        "model": answer.get("modelVersion") or answer.get("model"),
        "usage": usage,
        "service_tier": usage.get("serviceTier") or _TIERS.get(usage.get("trafficType", "")),
        "grounding": merged([_camel(candidate.get("groundingMetadata", {})) for candidate in candidates]),
        "creates_cache": "expireTime" in answer,
        "cut": bool(candidates) and len(events) > 1 and not any("finishReason" in one for one in candidates),
    }


def calls(answer: Json, setup: Setup) -> list[Call]:
    if answer["creates_cache"]:
        stored = convert(answer["usage"], _Usage, strict=False).total_token_count or 0
        return [Call(None, setup, input=stored, purpose="cache creation")]
    queries = set(filter(None, answer["grounding"].get("webSearchQueries", ())))
    return [call_of(answer["usage"], len(queries), setup)] if answer["usage"] else []


def call_of(usage: Json, queries: int, setup: Setup) -> Call:
    counts = convert(usage, _Usage, strict=False)
    output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    tools, whole_prompt = counts.tool_use_prompt_token_count or 0, counts.prompt_token_count
    if whole_prompt is None:  # every field is optional
        if not counts.total_token_count:
            return Call(None, setup, output=output, flags=Flag.NO_USAGE)
        whole_prompt = max(counts.total_token_count - output - tools, 0)
    read = counts.cached_content_token_count or 0
    fresh = whole_prompt - read if read <= whole_prompt else whole_prompt
    call = Call(None, setup, fresh + tools, 0, read, output, reasoning=counts.thoughts_token_count)

    def tokens(details: str, modality: str) -> int:
        rows = map(_camel, usage.get(details + "TokensDetails", ()))
        return sum(row.get("tokenCount", 0) for row in rows if row.get("modality") == modality)

    # Gemini 3 and later charge for each query; earlier models for each grounded prompt.
    add_meters(
        call,
        {
            Meter.AUDIO_INPUT: max(tokens("prompt", "AUDIO") - tokens("cache", "AUDIO"), 0),
            Meter.AUDIO_CACHE_READ: tokens("cache", "AUDIO"),
            Meter.AUDIO_OUTPUT: tokens("candidates", "AUDIO"),
            Meter.IMAGE_INPUT: max(tokens("prompt", "IMAGE") - tokens("cache", "IMAGE"), 0),
            Meter.IMAGE_OUTPUT: tokens("candidates", "IMAGE"),
            Meter.WEB_SEARCH: min(queries, 1)
            if setup.model.startswith(("gemini-1", "gemini-2"))
            else queries,
        },
    )
    return call


def output(events: list[Json]) -> list[Piece]:
    parts = [
        part
        for event in _unwrapped(events)
        for candidate in event.get("candidates") or ()
        if not candidate.get("index")
        for part in (candidate.get("content") or {}).get("parts") or ()
    ]
    return list(_content({"role": "model", "parts": parts}))


def request(body: Body, answer: Json) -> Prompt:
    system = body.systemInstruction or body.system_instruction
    cached = body.cachedContent or body.cached_content
    return Prompt(
        [
            *([prompt.unsized(Kind.HISTORY, cached)] if cached else ()),
            *_tools(body.tools),
            *(_content(system, Kind.SYSTEM) if system else ()),
        ],
        with_levels(_contents(body.contents), body, answer),
        prompt.fingerprints(tool_choice=body.toolConfig or body.tool_config),
    )


def with_levels(pieces: list[Piece], body: Body, answer: Json) -> list[Piece]:
    """Gives each image the media resolution that is billed: from Gemini 3 its own, or else the request's."""
    config = _camel(body.generationConfig or body.generation_config or {})
    level, heeds_own = str(config.get("mediaResolution", "")), "gemini-2" not in str(answer.get("model"))

    def levelled(piece: Piece) -> Piece:
        block = piece.block
        if not (block and block.image) or block.image.detail == level or (block.image.detail and heeds_own):
            return piece
        return replace(piece, block=replace(block, image=replace(block.image, detail=level)))

    return list(map(levelled, pieces))


def _tool(tool: Json) -> Iterator[Piece]:
    for name, value in _camel(tool).items():
        if name == "functionDeclarations":
            yield from (prompt.definition(function["name"], function) for function in prompt.listed(value))
        else:
            yield prompt.definition(name, {name: value})


def _content(content: Any, kind: Kind | None = None) -> Iterator[Piece]:
    if isinstance(content, str):
        content = {"parts": content}
    kind = kind or prompt.kind_of(content.get("role"))
    parts = map(_camel, prompt.listed(content.get("parts")))
    # A stream splits an answer into many parts, which clients send back as they came or joined.
    for (is_answer, is_thought), run in groupby(
        parts, lambda part: (kind is Kind.TEXT and "text" in part, bool(part.get("thought")))
    ):
        if not is_answer:
            yield from (piece for part in run for piece in _part(part, kind))
        elif words := "".join(part["text"] for part in run):
            yield prompt.text(Kind.THINKING if is_thought else kind, words)


def _part(part: Json, kind: Kind, call_id: object = "") -> Iterator[Piece]:
    if "text" in part:
        yield prompt.text(kind, part["text"])
    elif use := part.get("functionCall"):
        # Ids are optional, and clients invent them when they send a call back. Names and order are reliable.
        yield prompt.tool_call(use["name"], use.get("args"), use["name"])
    elif result := part.get("functionResponse"):
        response = result.get("response")
        failed = isinstance(response, dict) and response.get("error")
        yield prompt.text(Kind.TOOL_RESULT, response, result["name"], failed)
        for inner in result.get("parts") or ():
            yield from _part(_camel(inner), kind, result["name"])
    elif media := _camel(part.get("inlineData") or part.get("fileData") or {}):
        if media.get("mimeType", "").startswith("image/"):
            data = media["data"].replace("-", "+").replace("_", "/") if "data" in media else media["fileUri"]
            yield prompt.image(data, (part.get("mediaResolution") or {}).get("level"), call_id)
        else:
            yield prompt.unsized(Kind.DOCUMENT, media, call_id)
    elif "executableCode" in part:
        yield prompt.tool_call("code_execution", part["executableCode"], "code_execution")
    elif "codeExecutionResult" in part:
        yield prompt.text(Kind.TOOL_RESULT, part["codeExecutionResult"], "code_execution")
    elif rest := {name: value for name, value in part.items() if not name.startswith("thought")}:
        yield prompt.sealed(kind, rest)


_tools: Final = prompt.each(_tool, Kind.TOOL_DEFINITION)
_contents: Final = prompt.each(_content, Kind.PROMPT)
