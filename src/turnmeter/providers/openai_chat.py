"""OpenAI's Chat Completions API, as OpenAI, OpenRouter and compatible gateways speak it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final

from msgspec.structs import replace

from turnmeter.model.thread import Call, Flag, Kind, Setup
from turnmeter.providers import openai_usage, prompt
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import Json, merged, merged_usage, name_of


def summary(events: list[Json]) -> Json:
    answer = merged(events)
    answer["usage"] = merged_usage(usage for event in events for usage in _usages(event))
    answer["usage_breakdown"] = answer.get("usage_breakdown") or answer.get("x_groq", {}).get(
        "usage_breakdown"
    )
    choices = [] if "done" in answer else [one for event in events for one in event.get("choices") or ()]
    answer["cut"] = bool(choices) and all("delta" in one and not one.get("finish_reason") for one in choices)
    return answer


def _usages(event: Json) -> Iterator[object]:
    """Every place in which a host has put usage, the least official first."""
    if "timings" in event and "cache_n" in (event["timings"] or ()):  # llama.cpp
        yield {"cached_tokens": event["timings"]["cache_n"]}
    if "prompt_eval_count" in event:  # Ollama
        yield {"prompt_tokens": event["prompt_eval_count"], "completion_tokens": event.get("eval_count")}
    if "x_groq" in event:
        yield (event["x_groq"] or {}).get("usage")
    for choice in event.get("choices") or ():  # Moonshot
        if "usage" in choice:
            yield choice["usage"]
    if usage := event.get("usage"):
        yield usage.get("billed_units")  # Cohere
        yield usage


def calls(answer: Json, setup: Setup) -> list[Call]:
    # Groq's compound systems bill each model that they ran.
    if runs := (answer["usage_breakdown"] or {}).get("models"):
        passes = [
            call
            for run in runs
            for call in openai_usage.calls_of(run["usage"], replace(setup, model=name_of(run["model"])))
        ]
        for call in passes[:-1]:
            call.flags |= Flag.PART
            call.purpose = "server pass"
        return passes
    return openai_usage.calls_of(answer["usage"], setup)


def output(events: list[Json]) -> list[Piece]:
    """Of the first choice, which is the one that clients go on with."""
    fragments: dict[str, list[str]] = defaultdict(list)
    functions: dict[object, tuple[Json, list[str]]] = {}
    for event in events:
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if len(events) == 1 and choice.get("message"):
                return list(message_pieces({**choice["message"], "role": "assistant"}))
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", "reasoning", "reasoning_content"):
                if isinstance(fragment := delta.get(name), str):
                    fragments[name].append(fragment)
            for use in delta.get("tool_calls") or ():
                arguments = functions.setdefault(use.get("index", use.get("id")), (use, []))[1]
                arguments.append((use.get("function") or {}).get("arguments") or "")
    whole = {name: "".join(parts) for name, parts in fragments.items()}
    return [
        *message_pieces({**whole, "role": "assistant"}),
        *(
            prompt.tool_call(use["function"].get("name"), "".join(arguments), use.get("id"))
            for use, arguments in functions.values()
        ),
    ]


def request(body: Body, answer: Json) -> Prompt:
    messages = [prompt.text(Kind.PROMPT, body.prompt)] if body.prompt else _messages(body.messages)
    automatic = prompt.marker({"cache_control": body.cache_control})
    return Prompt(tools(body.tools or body.functions), messages + automatic, openai_usage.parameters(body))


def _tool(tool: Json) -> Iterator[Piece]:
    """In the nested shape of Chat Completions or the flat one of Responses."""
    inner = tool.get("function") or tool.get("custom") or tool
    # Until a search loads a deferred tool, the model sees at most its name and description.
    if tool.get("defer_loading"):
        tool = {field: tool.get(field) for field in ("name", "server_label", "description")}
    elif tool.get("type") == "namespace":
        tool = {**tool, "tools": [member for member in tool["tools"] if not member.get("defer_loading")]}
    yield prompt.definition(inner.get("name") or inner.get("server_label") or inner.get("type"), tool)
    yield from prompt.marker(tool)


def content_pieces(content: Any, kind: Kind, call_id: object = "") -> Iterator[Piece]:
    """The parts of a message or of a tool's result, in either API."""
    for part in prompt.listed(content):
        match part.get("type"):
            case "image_url" | "input_image" | "computer_screenshot":
                link = part.get("image_url") or part.get("file_id")
                source = link if isinstance(link, dict) else {"url": link, "detail": part.get("detail")}
                yield prompt.image(source["url"], source.get("detail"), call_id)
            case "file" | "input_file" | "input_audio" | "video_url" | "document_url":
                data = {name: value for name, value in part.items() if "cache" not in name}
                yield prompt.unsized(Kind.DOCUMENT, data, call_id)
            case "thinking":
                yield prompt.sealed(Kind.THINKING, part.get("thinking"))
            case _:
                yield prompt.text(kind, part.get("text", part), call_id)
        yield from prompt.marker(part)


def message_pieces(message: Json) -> Iterator[Piece]:
    role, content = message.get("role"), message.get("content")
    thought = message.get("reasoning_content") or message.get("reasoning") or message.get("reasoning_details")
    if thought:
        yield prompt.sealed(Kind.THINKING, thought)
    if role in ("tool", "function"):
        call_id = message.get("tool_call_id") or message.get("name")
        yield from content_pieces(content or [{"text": ""}], Kind.TOOL_RESULT, call_id)
    else:
        yield from content_pieces(content or message.get("refusal"), prompt.kind_of(role))
    if old_style := message.get("function_call"):
        yield prompt.tool_call(old_style["name"], old_style.get("arguments"), old_style["name"])
    for use in message.get("tool_calls") or ():
        function = use.get("function") or use["custom"]
        yield prompt.tool_call(
            function["name"], function.get("arguments") or function.get("input"), use.get("id")
        )
        yield from prompt.marker(use)
    yield from prompt.marker(message)


tools: Final = prompt.each(_tool, Kind.TOOL_DEFINITION)
_messages: Final = prompt.each(message_pieces, Kind.PROMPT)
