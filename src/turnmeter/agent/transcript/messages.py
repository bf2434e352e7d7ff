"""Requests for Anthropic's Messages API: markers, the server's edits, and calls from code."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate, groupby
from typing import Any, Final, NamedTuple

from msgspec import convert

from turnmeter.agent.tools import Tool, ToolCall, is_recursive
from turnmeter.agent.transcript.api import Api, Reply
from turnmeter.agent.transcript.history import Entry
from turnmeter.capture import recorder
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Kind, Setup
from turnmeter.policy.settings import Policy
from turnmeter.providers import anthropic
from turnmeter.providers.wire import Json
from turnmeter.rules.caching.model import positions_of, within_reach
from turnmeter.rules.caching.table import CacheRules
from turnmeter.rules.units import name_seconds

_MAX_TOKENS: Final = 8192
_CODE: Final = "code_execution_20260120"
_CODE_TOOL: Final = {"type": _CODE, "name": "code_execution"}
_SEARCH_TOOL: Final = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
_CLEAR, _COMPACT = "clear_tool_uses_20250919", "compact_20260112"
_BETAS: Final = {
    _CLEAR: "context-management-2025-06-27",
    _COMPACT: "compact-2026-01-12",
    "computer_20251124": "computer-use-2025-11-24",
    "computer_20250124": "computer-use-2025-01-24",
}
_LEAST_COMPACTION: Final = 50_000  # the lowest trigger that the server takes
_KINDS: Final = {"tool_use": Kind.TOOL_CALL, "tool_result": Kind.TOOL_RESULT}
THINKING: Final = ("thinking", "redacted_thinking")
_DECLINED: Final = (*THINKING, "connector_text", "tool_use")
_UNMARKABLE: Final = (*THINKING, "fallback")


class _Marks(NamedTuple):
    """Where a request's cache markers stand, as counts of blocks."""

    stable: int = 0  # before the oldest that the policy may edit
    end: int = 0


class Messages(Api):
    spelling = "anthropic"
    owned = ("messages", "cache_control", "thread", "compaction")
    read_request = anthropic.request

    def __init__(self, setup: Setup, rules: CacheRules, policy: Policy) -> None:
        super().__init__(setup, rules, policy)
        self.compacts = self.compacts and (policy.compact_at or 0) >= _LEAST_COMPACTION
        self.clears = rules.refuses_edits
        if self.clears and policy.clear_at and policy.keep_images is not None:
            raise TurnmeterError(
                f"{setup.model} refuses an edited history, and its server clears by one rule: "
                "keep either clear_at or keep_images"
            )
        long = {"ttl": name_seconds(self.lifetime)} if self.lifetime != rules.lifetime else {}
        self._marker = {"type": "ephemeral", **long}
        self._container: Json = {}
        self._marks = self._last_marks = _Marks()  # as last built, and as last answered
        self._cleared_uses = 0

    def create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.beta.messages.create
        return create

    def preamble(self, system: list[Json], tools: Sequence[Tool], parameters: Json) -> Json:
        definitions = list(map(self._definition, tools))
        types = [str(tool.get("type")) for tool in definitions]
        if self.policy.programmatic:
            _check_programmatic(tools, definitions, parameters)
            definitions += [_CODE_TOOL] * (not any(kind.startswith("code_execution") for kind in types))
        if any(map(_is_deferred, definitions)) and not any(kind.startswith("tool_search") for kind in types):
            definitions.append(_SEARCH_TOOL)
        if self.policy.keep_alive and (
            (parameters.get("thinking") or {}).get("type") == "enabled"
            or (parameters.get("output_config") or {}).get("format")
            or (parameters.get("tool_choice") or {}).get("type") in ("any", "tool")
        ):
            raise TurnmeterError("keep_alive cannot go with a thinking budget, a format or a forced tool")
        request = {"model": self.setup.model, "max_tokens": _MAX_TOKENS, **parameters}
        return request | {
            name: value for name, value in (("system", system), ("tools", definitions)) if value
        }

    def request(self, preamble: Json, entries: list[Entry], has_notes: bool) -> Json:
        messages = self.messages(entries)
        request: Json = preamble | {"messages": messages}
        if self.policy.cache != "none":
            self._mark_preamble(request)
        if self.caches_history:
            self._mark_history(messages, entries)
        expires = self._container and datetime.fromisoformat(self._container["expires_at"]).timestamp()
        if expires and (not entries[-1].is_read or recorder.now() < expires):
            request["container"] = self._container["id"]
        edits = [*self._clearing(entries), *self._compaction(has_notes)]
        # As extras, these suit `messages.create` as well as `beta.messages.create`.
        if edits:
            request["extra_body"] = {**request.get("extra_body", {}), "context_management": {"edits": edits}}
        headers = {name.lower(): value for name, value in request.get("extra_headers", {}).items()}
        betas = [*request.pop("betas", ()), *headers.get("anthropic-beta", "").split(",")]
        betas += [_BETAS.get(one.get("type", ""), "") for one in (*edits, *request.get("tools", ()))]
        if named := ",".join(dict.fromkeys(filter(None, betas))):
            request["extra_headers"] = headers | {"anthropic-beta": named}
        return request

    def messages(self, entries: list[Entry]) -> list[Json]:
        return [
            {"role": role, "content": [block for entry in run for block in _blocks(entry)]}
            for role, run in groupby(filter(lambda entry: entry.parts, entries), _role)
        ]

    def saved(self) -> Json:
        return {"container": self._container, "marks": self._last_marks, "cleared_uses": self._cleared_uses}

    def restore(self, saved: Json) -> None:
        self._container = convert(saved["container"], Json)
        self._last_marks = convert(saved["marks"], _Marks)
        self._cleared_uses = convert(saved["cleared_uses"], int)

    def read(self, reply: Json) -> Reply:
        blocks = [x for x in _without_declined(reply["content"]) if x["type"] != "text" or x["text"].strip()]
        summaries = [at for at, x in enumerate(blocks) if x["type"] == "compaction" and x.get("content")]
        blocks = blocks[max(summaries, default=0) :]
        calls = [
            ToolCall(x["id"], x["name"], x["input"], x.get("toolset_name") or "", _is_by_program(x))
            for x in blocks
            if x["type"] == "tool_use"
        ]
        stop, usage = reply["stop_reason"], reply["usage"]
        passes = [
            one for one in usage.get("iterations") or () if one["type"] in ("message", "fallback_message")
        ]
        usage = passes[-1] if passes else usage
        cached = (usage.get("cache_creation_input_tokens") or 0) + (usage.get("cache_read_input_tokens") or 0)
        after_tools = max(
            (at for at, x in enumerate(blocks) if x["type"].endswith("_tool_result")), default=-1
        )
        prompt = (usage.get("input_tokens") or 0) + cached if passes or after_tools < 0 else 0
        text = "".join(x["text"] for x in blocks[after_tools + 1 :] if x["type"] == "text")
        self._container = reply.get("container") or self._container
        self._last_marks = _Marks() if summaries else self._marks
        applied = () if summaries else (reply.get("context_management") or {}).get("applied_edits") or ()
        self._cleared_uses = sum(edit.get("cleared_tool_uses") or 0 for edit in applied)
        output = usage.get("output_tokens") or 0
        return Reply(blocks, calls, text, stop, prompt or None, output, cached, bool(summaries))

    def renewal(self, request: Json) -> Json | None:
        before = [block for message in request["messages"][-2:] for block in message["content"]]
        if any(map(_is_by_program, before)):
            return None
        return {name: request[name] for name in request if name != "stream"} | {"max_tokens": 0}

    def _definition(self, tool: Tool) -> Json:
        definition = tool.function_fields("input_schema") if tool.is_function else dict(tool.definition)
        if tool.is_function and self.policy.programmatic and definition.get("allowed_callers") != ["direct"]:
            definition.setdefault("allowed_callers", [_CODE])
            definition["description"] = f"{definition.get('description', '')}\n\n{tool.result_shape}".strip()
        if tool.is_function and definition.get("allowed_callers") == ["direct"]:
            del definition["allowed_callers"]  # the default, which older models do not know
        if self.is_deferred(tool) and tool.is_mcp:
            definition["default_config"] = {**definition.get("default_config", {}), "defer_loading": True}
        elif self.is_deferred(tool):
            definition["defer_loading"] = True
        return definition

    def _mark_preamble(self, request: Json) -> None:
        """This entry outlives every edit of the history, and other conversations share it."""
        section = "system" if "system" in request else "tools"
        blocks = list(request.get(section, ()))
        if loaded := [at for at, block in enumerate(blocks) if not _is_deferred(block)]:
            blocks[loaded[-1]] = blocks[loaded[-1]] | {"cache_control": self._marker}
            request[section] = blocks

    def _mark_history(self, messages: list[Any], entries: list[Entry]) -> None:
        """At the end, before what may be edited next, and on the last entry if those cannot reach it."""
        unread = {entry.call.id for entry in entries if entry.call and not entry.is_read}
        blocks = [block for message in messages for block in message["content"]]
        markable = [
            count
            for count, block in enumerate(blocks, 1)
            if block["type"] not in _UNMARKABLE
            and (block.get("id") or block.get("tool_use_id")) not in unread
        ]
        starts = list(accumulate((1 if x.call else len(x.parts) for x in entries), initial=0))
        stable, next_stable = (
            max((count for count in markable if count <= starts[at]), default=0) if at else 0
            for at in self._oldest_removable(entries)
        )
        self._marks = _Marks(stable, markable[-1])
        last = self._last_marks
        was_edited = not self.clears and 0 < last.stable < stable
        positions = positions_of(self.rules, (Block(_KINDS.get(x["type"], Kind.TEXT), 0) for x in blocks))
        earlier = {last.stable if was_edited else last.end} - {
            *within_reach(self.rules, positions, self._marks)
        }
        wanted = [x for x in dict.fromkeys((*self._marks, *earlier, next_stable)) if x in markable]
        for count in wanted[: self.rules.most_markers - 1]:
            blocks[count - 1]["cache_control"] = self._marker

    def _oldest_removable(self, entries: list[Entry]) -> tuple[int, int]:
        """Now, and after the server has cleared, which it may do in any request. Zero stands for none."""
        if not self.clears:
            return next(iter(self.removable(entries)), 0), 0
        edit = next(self._clearing(entries), None)
        if edit is None:
            return 0, 0
        held = [
            at
            for at, entry in enumerate(entries)
            if entry.call and entry.is_read and entry.call.name not in edit.get("exclude_tools", ())
        ][self._cleared_uses :]
        return (held[0], held[-max(1, edit["keep"]["value"]) :][0]) if held else (0, 0)

    def _clearing(self, entries: list[Entry]) -> Iterator[Json]:
        policy = self.policy
        if self.clears and policy.clear_at:
            least = {"clear_at_least": _tokens(policy.clear_at_least)} if policy.clear_at_least else {}
            yield {
                "type": _CLEAR,
                "trigger": _tokens(policy.clear_at),
                "keep": _uses(policy.clear_keep),
                **least,
            }
        elif self.clears and policy.keep_images is not None:
            results = [(x.call.name, x.has_image) for x in entries if x.call]
            textual = {name for name, _ in results} - {name for name, has_image in results if has_image}
            keep = max(1, policy.keep_images)
            yield {"type": _CLEAR, "trigger": _uses(keep + policy.prune_every - 1), "keep": _uses(keep)} | (
                {"exclude_tools": sorted(textual)} if textual else {}
            )

    def _compaction(self, has_notes: bool) -> Iterator[Json]:
        if self.compacts:
            pause = {"pause_after_compaction": True} if has_notes else {}  # to put them after the summary
            yield {"type": _COMPACT, "trigger": _tokens(self.policy.compact_at or 0), **pause}


def _check_programmatic(tools: Sequence[Tool], definitions: list[Json], parameters: Json) -> None:
    choice = parameters.get("tool_choice") or {}
    scripted = [
        x for x in definitions if "input_schema" in x and "code_execution" in str(x.get("allowed_callers"))
    ]
    conflicts = [
        *(f"the strict tool '{x['name']}'" for x in scripted if x.get("strict")),
        *(f"the recursive schema of '{x['name']}'" for x in scripted if is_recursive(x["input_schema"])),
        *(f"a tool_choice that forces '{x['name']}'" for x in scripted if x["name"] == choice.get("name")),
        *(f"the toolset '{tool.name}'" for tool in tools if tool.uses_coordinates or tool.is_mcp),
        *(["disable_parallel_tool_use"] if choice.get("disable_parallel_tool_use") else []),
    ]
    if conflicts:
        raise TurnmeterError(f"programmatic tool calling cannot go with {', or with '.join(conflicts)}")


def _without_declined(blocks: list[Json]) -> list[Json]:
    """Of an attempt that was declined before a fallback, only text and finished server tools may go back."""
    last_fallback = max((at for at, block in enumerate(blocks) if block["type"] == "fallback"), default=0)
    answered = {block.get("tool_use_id") for block in blocks}
    kept = [
        block
        for block in blocks[:last_fallback]
        if block["type"] not in _DECLINED
        and (not block["type"].endswith("_tool_use") or block["id"] in answered)
    ]
    return kept + blocks[last_fallback:]


def _role(entry: Entry) -> str:
    return "assistant" if entry.kind == "reply" else "user"


def _blocks(entry: Entry) -> list[Json]:
    blocks = [dict(part.block) for part in entry.parts]
    if not entry.call:
        return blocks
    result = {"type": "tool_result", "tool_use_id": entry.call.id, "content": blocks}
    if entry.call.by_program:
        result["content"] = "".join(block["text"] for block in blocks)
    extras = {"is_error": entry.failed, "toolset_name": entry.call.toolset}
    return [result | {name: value for name, value in extras.items() if value}]


def _is_by_program(block: Json) -> bool:
    return bool((block.get("caller") or {}).get("type", "direct") != "direct")


def _is_deferred(definition: Json) -> bool:
    return bool((definition.get("default_config") or definition).get("defer_loading"))


def _tokens(value: int) -> Json:
    return {"type": "input_tokens", "value": value}


def _uses(value: int) -> Json:
    return {"type": "tool_uses", "value": value}
