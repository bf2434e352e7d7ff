"""Anthropic's Messages API, with its server tools, context editing and compaction."""

import json
import re
from datetime import UTC, datetime

from standin.cache import LIFETIMES, Usage
from standin.claude import Claude
from standin.container import IDLE_SECONDS, Container
from standin.messages_prompt import Prompt
from standin.provider import Provider, count_output, fragments, new_id
from standin.script import (
    Block,
    Json,
    Pause,
    Program,
    Refusal,
    Request,
    Text,
    Thinking,
    ToolSearch,
    ToolUse,
    as_text,
    listed,
    require,
    tokens_of,
)

_BETAS = {"clear": "context-management-2025-06-27", "compact": "compact-2026-01-12"}
_MOST_PASSES = 10
_FOUND_TOOLS = 5


class Turn:
    """One request. The model is sampled again after each server tool, and every pass is billed."""

    def __init__(self, provider: Provider, body: Json, model: str, betas: str, platform: str = "") -> None:
        require("max_tokens" in body, "max_tokens: Field required")
        self._provider, self._body, self._model = provider, body, Claude.named(model)
        self._prompt = Prompt(body, self._model)
        self._tools: list[Json] = body.get("tools") or []
        self._callable = [
            tool for tool in self._tools if "code_execution" in str(tool.get("allowed_callers"))
        ]
        self._edits: list[Json] = (body.get("context_management") or {}).get("edits") or []
        self._check(betas, platform)
        self._container = self._named_container()
        self._content: list[Json] = []
        self._passes: list[tuple[str, Usage]] = []

    def answer(self) -> tuple[Json, Usage]:
        clearing = (edit for edit in self._edits if edit["type"].startswith("clear_tool_uses"))
        applied = list(filter(None, map(self._prompt.clear_tool_uses, clearing)))
        stop = self._resume() if self._container and self._container.program_id else self._compact()
        while not stop:
            stop = self._sample() if len(self._passes) < _MOST_PASSES else "pause_turn"
        usage = _usage_json(sum((usage for kind, usage in self._passes if kind == "message"), Usage()))
        if any(kind == "compaction" for kind, _ in self._passes):
            usage["iterations"] = [{"type": kind, **_usage_json(one)} for kind, one in self._passes]
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": self._model.name}
        ending: Json = {"content": self._content, "stop_reason": stop, "stop_sequence": None, "usage": usage}
        if self._edits:
            ending["context_management"] = {"applied_edits": applied}
        if self._container:
            self._container.expires = self._provider.clock() + IDLE_SECONDS
            expires = datetime.fromtimestamp(self._container.expires, UTC).isoformat()
            ending["container"] = {"id": self._container.id, "expires_at": expires}
        return message | ending, sum((usage for _, usage in self._passes), Usage())

    def _check(self, betas: str, platform: str) -> None:
        for edit in self._edits:
            beta = _BETAS[edit["type"].partition("_")[0]]
            require(beta in betas, f"context_management: {edit['type']} needs the beta {beta}")
        require(self._body["max_tokens"] or not self._body.get("stream"), "max_tokens: 0 cannot be streamed")
        if self._callable:
            choice = self._body.get("tool_choice") or {}
            require(
                self._model.runs_programs, f"{self._model.name} does not support programmatic tool calling"
            )
            require(not platform, f"programmatic tool calling is not available on {platform}")
            require(
                not any(tool.get("strict") for tool in self._callable),
                "strict tools cannot be called by code",
            )
            require(not choice.get("disable_parallel_tool_use"), "code needs parallel tool use")
            forced = (tool for tool in self._callable if tool["name"] == choice.get("name"))
            require(
                all("direct" in tool["allowed_callers"] for tool in forced), "tool_choice cannot force code"
            )

    def _server_tool(self, kind: str) -> str:
        return next((tool["name"] for tool in self._tools if str(tool.get("type")).startswith(kind)), "")

    def _named_container(self) -> Container | None:
        named = self._body.get("container")
        if not named:
            answered = listed(self._body["messages"][-2]["content"]) if self._body["messages"][1:] else []
            pending = any("tool_id" in (block.get("caller") or {}) for block in answered)
            require(
                not pending, "container_id is required when there are pending tool uses from code execution"
            )
            return None
        container: Container = self._provider.held[named if isinstance(named, str) else named["id"]]
        require(self._provider.clock() < container.expires, "container_expired")
        return container

    def _resume(self) -> str:
        assert self._container
        blocks = listed(self._body["messages"][-1]["content"])
        answered = {block.get("tool_use_id") for block in blocks}
        require(
            answered == set(self._container.waiting), "a waiting program takes only its tool_result blocks"
        )
        contents = {block["tool_use_id"]: listed(block.get("content")) for block in blocks}
        require(all("text" in one for each in contents.values() for one in each), "a program takes only text")
        return self._run({call: "".join(one["text"] for one in each) for call, each in contents.items()})

    def _run(self, results: dict[str, str]) -> str:
        assert self._container
        for block in self._container.run(results):
            self._emit(block)
        return "tool_use" if self._container.program_id else ""

    def _compact(self) -> str:
        for edit in (edit for edit in self._edits if edit["type"].startswith("compact")):
            trigger = (edit.get("trigger") or {"value": 150_000})["value"]
            require(trigger >= 50_000, "context_management: trigger.value must be at least 50000")
            require(self._model.version >= 4.6, f"{self._model.name} does not support compaction")
            if tokens_of(self._prompt.parts) + self._model.tool_overhead * bool(self._tools) > trigger:
                usage, marker = self._bill("compaction"), self._prompt.parts[-1].marker
                summary = self._provider.summary(self._request())
                self._emit({"type": "compaction", "content": summary.text})
                self._prompt.parts[-1].marker = marker
                count_output(usage, [summary])
                return "compaction" if edit.get("pause_after_compaction") else ""
        return ""

    def _request(self) -> Request:
        return Request("messages", self._model.name, self._body, list(self._prompt.parts))

    def _bill(self, kind: str) -> Usage:
        body = self._body
        choice, effort = (
            body.get("tool_choice") or {"type": "auto"},
            (body.get("output_config") or {}).get("effort"),
        )
        messages = as_text([choice, body.get("thinking") or {"type": "disabled"}, effort])
        settings: dict[str, object] = {"system": body.get("speed") or "standard", "messages": messages}
        self._passes.append((kind, self._model.bill(self._provider.cache, self._prompt.parts, settings)))
        return self._passes[-1][1]

    def _sample(self) -> str:
        """One pass. Returns why the answer stops, or nothing if a server tool has answered."""
        usage = self._bill("message")
        if not self._body["max_tokens"]:
            return "max_tokens"
        stop = "end_turn"
        for block in self._provider.ask(self._request()):
            if isinstance(block, Pause):
                return "pause_turn"
            self._emit(use := self._spelled(block))
            count_output(usage, self._prompt.parts[-1:])
            if isinstance(block, ToolSearch):
                return self._search(use["id"], block.pattern)
            if isinstance(block, Program):
                self._container = self._container or Container()
                self._provider.held[self._container.id] = self._container
                self._container.start(use["id"], block.code, [tool["name"] for tool in self._callable])
                return self._run({})
            stop = {ToolUse: "tool_use", Refusal: "refusal"}.get(type(block), stop)
        return stop

    def _spelled(self, block: Block) -> Json:
        if isinstance(block, Thinking):
            return {"type": "thinking", "thinking": block.text, "signature": self._prompt.history}
        if isinstance(block, Text):
            return {"type": "text", "text": block.text}
        if isinstance(block, ToolUse):
            use = {"type": "tool_use", "id": new_id("toolu_"), "name": block.name, "input": block.input}
            return use | {"toolset_name": block.toolset} if block.toolset else use
        kind = "code_execution" if isinstance(block, Program) else "tool_search_tool"
        # A recorded exchange shows that allowed_callers alone brings the code execution tool.
        name = kind if isinstance(block, Program) and self._callable else self._server_tool(kind)
        if not name:
            raise NotImplementedError(f"the script uses {kind}, which the request does not offer")
        return {"type": "server_tool_use", "id": new_id("srvtoolu_"), "name": name, "input": vars(block)}

    def _search(self, call_id: str, pattern: str) -> str:
        names = [name for name, part in self._prompt.deferred.items() if re.search(pattern, part.text)]
        found = [{"type": "tool_reference", "tool_name": name} for name in names[:_FOUND_TOOLS]]
        content = {"type": "tool_search_tool_search_result", "tool_references": found}
        self._emit({"type": "tool_search_tool_result", "tool_use_id": call_id, "content": content})
        return ""

    def _emit(self, block: Json) -> None:
        self._content.append(block)
        part = self._prompt.add("assistant", block)
        if part.kind == "result" and any(part.marker for part in self._prompt.parts):
            part.marker = LIFETIMES["5m"]  # the API's own breakpoint


def _usage_json(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write - usage.long_write,
            "ephemeral_1h_input_tokens": usage.long_write,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }


def events_of(message: Json) -> list[Json]:
    usage, late = message["usage"], ("stop_reason", "stop_sequence", "container", "context_management")
    opening = {
        name: value for name, value in usage.items() if name not in ("iterations", "output_tokens_details")
    }
    start = message | dict.fromkeys(late) | {"content": [], "usage": opening | {"output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": start}]
    for index, block in enumerate(message["content"]):
        empty, deltas = _deltas(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {
        "type": "message_delta",
        "delta": {name: message.get(name) for name in late[:3]},
        "usage": {name: value for name, value in usage.items() if name != "cache_creation"},
        "context_management": message.get("context_management"),
    }
    return [*events, ending, {"type": "message_stop"}]


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block opens without, and the deltas that fill them."""
    match kind := block["type"]:
        case "text" | "thinking":
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in fragments(block[kind])]
            if kind == "text":
                return {kind: ""}, deltas
            return {kind: "", "signature": ""}, [
                *deltas,
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        case "tool_use" | "server_tool_use":
            pieces = fragments(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        case "compaction":
            return {"content": ""}, [{"type": "compaction_delta", "content": block["content"]}]
    return {}, []
