"""One of Claude Code's transcript files, read line by line into its threads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Final

from msgspec import json
from msgspec.structs import replace

from turnmeter.ingest.calls import whole_session_key
from turnmeter.ingest.formats.claude_code.conversation import Conversation
from turnmeter.ingest.formats.claude_code.lines import LINES, Line, Progress
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Depth, Flag, Thread

_AGENT_TYPE: Final = re.compile(rb'"agentType": ?"([^"\\]{1,100})"')
_UNNAMED: Final = "subagent"
_SIDE_CALLS: Final = "model-calls"  # the agent id of calls that the client makes for itself


class Transcript:
    """Hands each line to its conversation. Older files hold subagents beside the main one."""

    decoder: ClassVar[json.Decoder[Any]] = LINES

    def __init__(self) -> None:
        self._session = self._project = ""
        self._started: float | None = None
        self._main = Conversation(Thread("", "claude-code", "", Depth.LOG))
        self._subagents: dict[str, Conversation] = {}
        self._first_lines: dict[str | None, str] = {}  # of each sidechain line that names no agent

    def feed(self, lines: list[Line]) -> None:
        if not (self._project and self._session and self._started):
            self._read_header(lines)
        read_main = self._main.read
        for line in lines:
            if type(line.data) is Progress:
                self._read_progress(line, line.data)
            elif line.is_sidechain or line.agent_id:
                self._subagent(line.agent_id or self._chain_of(line), Depth.LOG).read(line)
            elif line.shape:  # names no agent, even in a subagent's file
                for conversation in (self._main, *self._subagents.values()):
                    conversation.read(line)
            else:
                read_main(line)

    def threads(self, log: Log) -> Iterator[Thread]:
        session = self._session or Path(log.path).stem
        for conversation in (self._main, *self._subagents.values()):
            thread = conversation.snapshot()
            thread.session = session
            thread.project = self._project
            thread.started = self._started
            if thread.subagent == _UNNAMED:
                thread.subagent = _stated_type(log.path) or _UNNAMED
            thread.parent = session if thread.subagent_id else ""
            thread.id = f"{session}/{thread.subagent_id}" if thread.subagent_id else session
            if thread.calls and not thread.parent:
                first = thread.calls[0]
                thread.calls[0] = replace(first, keys=(*first.keys, whole_session_key(self._session)))
            if thread.calls:
                yield thread

    def _read_header(self, lines: list[Line]) -> None:
        self._session = self._session or next((line.session_id for line in lines if line.session_id), "")
        self._project = self._project or next((line.cwd for line in lines if line.cwd), "")
        self._started = self._started or next((x.timestamp.timestamp() for x in lines if x.timestamp), None)

    def _read_progress(self, line: Line, progress: Progress) -> None:
        if type(progress.message) is Line and progress.agent_id:
            inner = progress.message
            inner.session_id = line.session_id
            inner.version = line.version
            inner.git_branch = line.git_branch
            inner.timestamp = inner.timestamp or line.timestamp
            name = self._main.builder.tool_call(line.parent_tool_use_id or "").target
            self._subagent(progress.agent_id, Depth.EXCERPT, name).read(inner)
        elif progress.hook_name == "SessionStart:resume":
            self._main.builder.next_flags |= Flag.RESUMED

    def _chain_of(self, line: Line) -> str:
        first = self._first_lines.get(line.parent_uuid) or line.uuid or ""
        if line.uuid:
            self._first_lines[line.uuid] = first
        return first if line.parent_uuid or line.type == "user" else next(reversed(self._subagents), first)

    def _subagent(self, agent_id: str, depth: Depth, name: str = "") -> Conversation:
        if agent_id not in self._subagents:
            name = name or ("compaction" if agent_id.startswith("acompact") else _UNNAMED)
            name = "" if agent_id == _SIDE_CALLS else name
            self._subagents[agent_id] = Conversation(
                Thread("", "claude-code", "", depth, subagent=name, subagent_id=agent_id)
            )
        return self._subagents[agent_id]


def _stated_type(path: str) -> str:
    """A subagent's type, from the file beside its transcript."""
    meta = Path(path).with_name(Path(path).name.partition(".")[0] + ".meta.json")
    found = meta.is_file() and _AGENT_TYPE.search(meta.read_bytes())
    return found[1].decode(errors="replace") if found else ""
