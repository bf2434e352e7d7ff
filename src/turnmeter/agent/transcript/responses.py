"""Requests for OpenAI's Responses API."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Final

from msgspec import DecodeError, convert, json

from turnmeter.agent.tools import Tool, ToolCall
from turnmeter.agent.transcript.api import Api, Reply
from turnmeter.agent.transcript.history import Entry
from turnmeter.errors import TurnmeterError
from turnmeter.providers import openai_responses
from turnmeter.providers.wire import Json
from turnmeter.rules.units import name_seconds

_CALLS: Final = ("function_call", "custom_tool_call", "computer_call")
_ONE_PASS: Final = (*_CALLS, "message", "reasoning")
_OTHER_CLIENT_TOOLS: Final = ("shell", "local_shell", "apply_patch")
_STOPS: Final = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
# A computer call can only be answered with an image, so one pixel stands for a screenshot that has gone.
_PIXEL: Final = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class Responses(Api):
    spelling = "responses"
    owned = ("input", "instructions", "previous_response_id", "conversation")
    read_request = openai_responses.request
    _marked: Sequence[int] = ()  # entries

    def create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.responses.create
        return create

    def preamble(self, system: list[Json], tools: Sequence[Tool], parameters: Json) -> Json:
        policy, definitions = self.policy, list(map(self._definition, tools))
        if any(x.get("defer_loading") for x in definitions) and "tool_search" not in (x.name for x in tools):
            definitions.append({"type": "tool_search"})
        request: Json = {"model": self.setup.model, **parameters} | (
            {"tools": definitions} if definitions else {}
        )
        if "max_tokens" in request:
            request["max_output_tokens"] = request.pop("max_tokens")
        if request.get("store") is False:  # then only the client holds the reasoning
            request["include"] = list({*request.get("include", ()), "reasoning.encrypted_content"})
        if self.compacts:
            request["context_management"] = [{"type": "compaction", "compact_threshold": policy.compact_at}]

        options = dict(request.get("prompt_cache_options", {}))
        if policy.cache in ("none", "prefix"):
            if not self.rules.reports_writes:
                raise TurnmeterError(
                    f"cache = '{policy.cache}' is impossible: {self.setup.model} caches by itself"
                )
            if policy.cache == "prefix" and not system:
                raise TurnmeterError("cache = 'prefix' needs a system prompt to carry its marker")
            options["mode"] = "explicit"
        if self.lifetime != self.rules.lifetime:
            options["ttl"] = name_seconds(self.lifetime)
        # `instructions` cannot carry a marker, and a developer message can.
        if system and self.rules.reports_writes and policy.cache != "none":
            system = _marked(system)
        request["input"] = [{"role": "developer", "content": system}] if system else []
        return request | ({"prompt_cache_options": options} if options else {})

    def request(self, preamble: Json, entries: list[Entry], has_notes: bool) -> Json:
        """The server marks the end by itself. Ours stand before what may be edited next, and was last."""
        oldest = self.removable(entries) if self.rules.reports_writes and self.caches_history else []
        before = entries[: oldest[0]] if oldest else []
        markable = [
            at for at, x in enumerate(before) if x.kind != "reply" and not (x.call and x.call.toolset)
        ]
        self._marked = [*(at for at in self._marked if at in markable[:-1]), *markable[-1:]][-2:]
        items = [item for at, entry in enumerate(entries) for item in _items(entry, at in self._marked)]
        return preamble | {"input": preamble["input"] + items}

    def messages(self, entries: list[Entry]) -> list[Json]:
        return [item for entry in entries for item in _items(entry, is_marked=False)]

    def saved(self) -> Json:
        return {"marked": self._marked}

    def restore(self, saved: Json) -> None:
        self._marked = convert(saved["marked"], list[int])

    def read(self, reply: Json) -> Reply:
        summaries = [at for at, item in enumerate(reply["output"]) if item["type"] == "compaction"]
        items = reply["output"][max(summaries, default=0) :]
        calls = [_call(item) for item in items if item["type"] in _CALLS]
        said = [part for item in items if item["type"] == "message" for part in item["content"]]
        stop = "tool_use" if calls else "end_turn" if said or not summaries else "compaction"
        if reply.get("status", "completed") != "completed":
            reason = (reply.get("incomplete_details") or {}).get("reason") or reply["status"]
            stop = _STOPS.get(reason, reason)
        elif any(part["type"] == "refusal" for part in said):
            stop = "refusal"
        usage = reply.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        return Reply(
            items,
            calls,
            "".join(part.get("text") or part.get("refusal") or "" for part in said),
            stop,
            usage.get("input_tokens") if all(item["type"] in _ONE_PASS for item in items) else None,
            usage.get("output_tokens") or 0,
            (details.get("cached_tokens") or 0) + (details.get("cache_write_tokens") or 0),
            bool(summaries),
        )

    def renewal(self, request: Json) -> Json | None:
        options = {**request.get("prompt_cache_options", {}), "prewarm": True}
        return {name: request[name] for name in request if name != "stream"} | {
            "prompt_cache_options": options
        }

    def _definition(self, tool: Tool) -> Json:
        definition = tool.definition
        if definition.get("type") in _OTHER_CLIENT_TOOLS:
            raise TurnmeterError(f"a transcript cannot answer calls of '{tool.name}'; offer it as a function")
        if tool.is_function:
            # Left unsaid, strict is on, and makes every optional argument required.
            definition = {"type": "function", "strict": False, **tool.function_fields("parameters")}
            if definition.get("allowed_callers") == ["direct"]:
                del definition["allowed_callers"]
        return definition | ({"defer_loading": True} if self.is_deferred(tool) else {})


def _call(item: Json) -> ToolCall:
    if item["type"] == "computer_call":
        actions = item.get("actions") or [item["action"]]
        checks = tuple(item.get("pending_safety_checks") or ())
        return ToolCall(
            item["call_id"], "computer", actions, "computer", type=item["type"], safety_checks=checks
        )
    given = item.get("input") or item.get("arguments") or "{}"
    if item["type"] == "function_call":
        with suppress(DecodeError):  # left as text, the call fails and the model is told
            given = json.decode(given)
    return ToolCall(item["call_id"], item["name"], given, type=item["type"])


def _marked(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"prompt_cache_breakpoint": {"mode": "explicit"}}]


def _items(entry: Entry, is_marked: bool) -> Iterator[Json]:
    blocks = [{"type": "input_text", "text": "Error:"}] * entry.failed + [part.block for part in entry.parts]
    blocks = _marked(blocks) if is_marked else blocks
    if entry.kind == "reply":
        yield from blocks
    elif not entry.call:
        yield {"role": "user", "content": blocks}
    else:
        image = next((part.block for part in entry.parts if part.image), {"image_url": _PIXEL})
        output = image | {"type": "computer_screenshot"} if entry.call.toolset else blocks
        item: Json = {"type": f"{entry.call.type}_output", "call_id": entry.call.id, "output": output}
        if entry.call.acknowledged:
            item["acknowledged_safety_checks"] = list(entry.call.safety_checks)
        yield item
        if entry.call.toolset and entry.failed:  # its output has no room for text
            yield {"role": "user", "content": blocks}
