"""Reads a Messages request as the API does: checks it, and finds what reaches the model."""

from dataclasses import replace
from itertools import groupby

from standin.cache import LIFETIMES
from standin.claude import Claude, check_markers
from standin.script import Json, Part, as_text, digest, listed, require, tokens_of

CLEARED = "[cleared]"
_COMPUTER_TOKENS = 4520  # with the tool prompt
_CODE_EXECUTION_TOKENS = 2500  # what a recorded call was billed beyond its request and the tool prompt


class Prompt:
    def __init__(self, body: Json, model: Claude) -> None:
        self.model = model
        self.parts: list[Part] = []
        self.history = ""  # a digest of all that was sent, to which thinking is bound
        self.deferred: dict[str, Part] = {}
        self._by_program: set[str] = set()
        self._images: list[str] = []
        for tool in body.get("tools") or ():
            self._add_tool(tool)
        require(self.parts or not self.deferred, "At least one tool must have defer_loading=false.")
        kinds = str([(tool.get("type"), tool.get("allowed_callers")) for tool in body.get("tools") or ()])
        if "code_execution" in kinds:
            self.parts[0].extra_tokens += _CODE_EXECUTION_TOKENS
        if "computer_toolset" in kinds:
            self.parts[0].extra_tokens += _COMPUTER_TOKENS - model.tool_overhead
        for block in listed(body.get("system")):
            if not block["text"].startswith("x-anthropic-billing-header:"):
                self.add("system", block)
        self.preamble, self._preamble_history = len(self.parts), self.history
        _check_turns(body["messages"])
        for message in body["messages"]:
            blocks = listed(message["content"])
            if not model.keeps_thinking and message["role"] == "user" and blocks[-1]["type"] != "tool_result":
                self.parts = [part for part in self.parts if part.kind != "thinking"]
            for block in blocks:
                self.add(message["role"], block)
        if automatic := _lifetime(body):
            last = next(part for part in reversed(self.parts) if part.kind != "thinking")
            require(last.marker in (0, automatic), "cache_control differs from the last block's ttl")
            last.marker = automatic
        check_markers(self.parts)
        model.check_images(self._images)

    def add(self, role: str, block: Json) -> Part:
        part = self._part(role, block)
        part.marker = max(map(_lifetime, (block, *_inner(block))))
        if part.kind == "thinking":
            require(not part.marker, "cache_control cannot be set for thinking blocks")
            bound = not self.model.checks_history or block.get("signature") == self.history
            require(bound, "Invalid `signature` in `thinking` block: the conversation before it was changed.")
        if part.kind == "summary":
            self.parts[self.preamble :], self.history = [], self._preamble_history
        if (block.get("caller") or {}).get("type", "direct") != "direct":
            self._by_program.add(part.call_id)
        if part.call_id not in self._by_program:
            self.parts.append(part)
        elif part.marker:
            self.parts[-1].marker = part.marker
        self.history = digest(self.history, part.key)
        return part

    def clear_tool_uses(self, edit: Json) -> Json | None:
        """Goes through the history turn by turn, so what was cleared stays so until the trigger is met again.

        The documentation implies that, in saying that later requests reuse the new prefix.
        """
        trigger = edit.get("trigger") or {"type": "input_tokens", "value": 100_000}
        keep = (edit.get("keep") or {"value": 3})["value"]
        least = (edit.get("clear_at_least") or {"value": 0})["value"]
        spared, inputs = edit.get("exclude_tools") or (), edit.get("clear_tool_inputs") or ()
        calls: dict[str, Part] = {}
        held: list[tuple[Part, Part]] = []
        size, uses, freed = self.model.tool_overhead, 0, 0
        for role, run in groupby(self.parts, lambda part: part.role):
            for part in run:
                size += part.tokens
                if part.kind == "call":
                    calls[part.call_id] = part
                elif part.kind == "result" and calls[part.call_id].tool not in spared:
                    held.append((calls[part.call_id], part))
            if role != "user" or (len(held) if trigger["type"] == "tool_uses" else size) <= trigger["value"]:
                continue
            old = held[: max(0, len(held) - keep)]
            edits = [(result, CLEARED) for _, result in old]
            edits += [(call, "{}") for call, _ in old if inputs is True or call.tool in inputs]
            gain = sum(part.tokens - replace(part, text=text, extra_tokens=0).tokens for part, text in edits)
            if gain >= least:
                for part, text in edits:
                    part.text, part.extra_tokens, part.unread = text, 0, ""
                size, uses, freed, held = size - gain, uses + len(old), freed + gain, held[len(old) :]
        return (
            {"type": edit["type"], "cleared_tool_uses": uses, "cleared_input_tokens": freed} if uses else None
        )

    def _add_tool(self, tool: Json) -> None:
        definition = {name: value for name, value in tool.items() if name != "cache_control"}
        part = Part("tools", "definition", as_text(definition), tool.get("name") or tool["type"])
        part.marker = _lifetime(tool)
        known = [*self.deferred, *(other.tool for other in self.parts)]
        require(part.tool not in known, "tools: Tool names must be unique.")
        if tool.get("defer_loading"):
            require(
                not part.marker, f"Tool '{part.tool}' cannot have both defer_loading and cache_control set."
            )
            self.deferred[part.tool] = part
        else:
            self.parts.append(part)
            self.history = digest(self.history, part.key)

    def _part(self, role: str, block: Json) -> Part:
        match block["type"]:
            case "text":
                require(block["text"], "messages: text content blocks must be non-empty")
                return Part(role, "text", block["text"])
            case "image":
                self._images.append(data := block["source"].get("data", ""))
                return Part(
                    role, "image", "", extra_tokens=self.model.image_tokens(data), unread=digest(data)
                )
            case "thinking":
                return Part(role, "thinking", block["thinking"])
            case "compaction":
                return Part(role, "summary", block["content"])
            case "tool_use" | "server_tool_use" as kind:
                arguments = as_text(block["input"])
                return Part(role, "call", arguments, block["name"], block["id"], by_server=kind != "tool_use")
            case "tool_reference":
                loaded = [part for name, part in self.deferred.items() if name == block["tool_name"]]
                return Part(role, "text", block["tool_name"], extra_tokens=tokens_of(loaded))
            case kind if kind.endswith("tool_result"):
                inner = [self._part(role, one) for one in _inner(block)]
                result = Part(
                    role, "result", "\n".join(part.text for part in inner), "", block["tool_use_id"]
                )
                result.extra_tokens = sum(part.extra_tokens for part in inner)
                result.unread = "".join(part.unread for part in inner) + "error" * bool(block.get("is_error"))
                result.by_server = kind != "tool_result"
                return result
            case "code_execution_result":
                return Part(role, "text", block["stdout"] + block["stderr"])
        return Part(role, "text", as_text({name: block[name] for name in block if name != "cache_control"}))


def _inner(block: Json) -> list[Json]:
    """The blocks inside a tool's result."""
    content = block.get("content") if block["type"].endswith("tool_result") else None
    return content.get("tool_references", [content]) if isinstance(content, dict) else listed(content or ())


def _lifetime(holder: Json) -> int:
    control = holder.get("cache_control")
    require(not control or control.get("ttl", "5m") in ("5m", "1h"), "ttl: Input should be '5m' or '1h'")
    return LIFETIMES[control.get("ttl", "5m")] if control else 0


def _check_turns(messages: list[Json]) -> None:
    require(messages, "messages: at least one message is required")
    waiting: set[str] = set()
    toolsets: dict[str, str | None] = {}
    for role, run in groupby(messages, lambda message: message["role"]):
        blocks = [block for message in run for block in listed(message["content"])]
        require(blocks or role == "system", "messages: all messages must have non-empty content")
        results = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        require(results <= waiting, f"unexpected `tool_use_id` in `tool_result` blocks: {results - waiting}")
        first = {block.get("tool_use_id") for block in blocks[: len(waiting)]}
        require(first == waiting, f"`tool_use` ids without `tool_result` blocks immediately after: {waiting}")
        for block in blocks[: len(waiting)]:
            same = block.get("toolset_name") == toolsets[block["tool_use_id"]]
            require(same, "a `tool_result` must repeat the `toolset_name` of its `tool_use`")
        toolsets = {one["id"]: one.get("toolset_name") for one in blocks if one["type"] == "tool_use"}
        waiting = set(toolsets)
    require(not waiting, f"`tool_use` ids without `tool_result` blocks immediately after: {waiting}")
