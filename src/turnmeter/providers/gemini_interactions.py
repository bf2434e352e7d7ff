"""Gemini's Interactions API."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.model.thread import Call, Kind, Setup
from turnmeter.providers import gemini, openai_chat, prompt
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, merged, name_of

_COUNTS: Final = {
    "total_input_tokens": "promptTokenCount",
    "total_cached_tokens": "cachedContentTokenCount",
    "total_tool_use_tokens": "toolUsePromptTokenCount",
    "total_output_tokens": "candidatesTokenCount",
    "total_thought_tokens": "thoughtsTokenCount",
}
_MODALITIES: Final = {"input": "prompt", "cached": "cache", "output": "candidates"}


def summary(events: list[Json]) -> Json:
    answer = merged([event.get("interaction", event) for event in events])
    return {**answer, "cut": len(events) > 1 and "usage" not in answer}


def calls(answer: Json, setup: Setup) -> list[Call]:
    """The counts are those of generateContent under other names."""
    given = answer.get("usage") or {}
    usage = {theirs: given.get(name) for name, theirs in _COUNTS.items()}
    for name, theirs in _MODALITIES.items():
        usage[theirs + "TokensDetails"] = [
            {"modality": row.get("modality", "").upper(), "tokenCount": row.get("tokens")}
            for row in given.get(name + "_tokens_by_modality") or ()
        ]
    grounding = given.get("grounding_tool_count") or ()
    searches = sum(row.get("count") or 0 for row in grounding if row.get("type") == "google_search")
    return [gemini.call_of(usage, searches, setup)] if given else []


def output(events: list[Json]) -> list[Piece]:
    steps = events[0].get("steps") or events[0].get("outputs") or []
    fragments: dict[int, list[str]] = {}
    for event in events:
        if "step" in event:
            steps.append({**event["step"]})
        elif steps and (delta := event.get("delta")):
            fragments.setdefault(len(steps) - 1, []).append(delta.get("text") or delta.get("arguments") or "")
    for index, parts in fragments.items():
        steps[index]["arguments" if "name" in steps[index] else "content"] = "".join(parts)
    return [piece for step in steps for piece in _step(step, Kind.TEXT)]


def request(body: Body, answer: Json) -> Prompt:
    system = [prompt.text(Kind.SYSTEM, body.system_instruction)] if body.system_instruction else []
    return Prompt(
        openai_chat.tools(body.tools) + system,
        gemini.with_levels(_steps(body.input), body, answer),
        previous=name_of(body.previous_interaction_id),
    )


def _step(step: Any, kind: Kind = Kind.PROMPT) -> Iterator[Piece]:
    step = prompt.listed(step)[0]
    match step.get("type") or step["role"]:
        case "user_input" | "user" | "model_output" | "model" as speaker:
            for part in prompt.listed(step.get("content")):
                yield from _step(part, Kind.TEXT if speaker.startswith("model") else Kind.PROMPT)
        case "thought":
            yield prompt.sealed(Kind.THINKING, step.get("summary") or step.get("signature"))
        case "image":
            yield prompt.image(step.get("data") or step.get("uri"), step.get("resolution"))
        case "audio" | "video" | "document":
            yield prompt.unsized(Kind.DOCUMENT, step)
        case name if name.endswith("_call"):
            yield prompt.tool_call(step.get("name", name), step.get("arguments"), step.get("id"))
        case name if name.endswith("_result"):
            yield prompt.text(Kind.TOOL_RESULT, step.get("result"), step.get("call_id"), step.get("is_error"))
        case _:
            yield prompt.text(kind, step.get("text", step))


_steps: Final = prompt.each(_step, Kind.PROMPT)
