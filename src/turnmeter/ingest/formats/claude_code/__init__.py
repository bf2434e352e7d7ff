"""Claude Code's transcripts: one JSON object a line, for a session or for one of its subagents."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from turnmeter.ingest.calls import whole_session_key
from turnmeter.ingest.formats.claude_code import print_output
from turnmeter.ingest.formats.claude_code.conversation import Conversation
from turnmeter.ingest.formats.claude_code.lines import LINES, Line, Progress
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Depth, Flag, Thread

_MARKS: Final = re.compile(
    rb'"(?:parentUuid|isSidechain|leafUuid|isSnapshotUpdate)": ?'
    rb'|"type": ?"(?:queue-operation|api-request-route|last-prompt|permission-mode|ai-title|custom-title|mode'
    rb'|file-history-snapshot|bridge-session)"'
    rb'|^(?=.*"type": ?"(?:assistant|user)")(?=.*"message": ?\{)'
    rb'.*"(?:sessionId|session_id|requestId|uuid|input_tokens)"',
    re.MULTILINE,
)
_AGENT_TYPE: Final = re.compile(rb'"agentType": ?"([^"\\]{1,100})"')
_UNNAMED_SUBAGENT: Final = "subagent"


def recognises(log: Log) -> bool:
    opening = log.head.lstrip()
    if opening.startswith((b"{", b"[")) and print_output.recognises(log):
        return True
    return opening.startswith(b"{") and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    if print_output.recognises(log):
        return print_output.read(log)
    transcript = _Transcript(Path(log.path))
    for batch in log.batches(LINES):
        transcript.read(batch)
    return transcript.threads()


class _Transcript:
    """Hands each line to its conversation. Older files hold subagents beside the main one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._session = self._project = ""
        self._started: float | None = None
        self._main = Conversation(Thread("", "claude-code", "", Depth.LOG))
        self._subagents: dict[str, Conversation] = {}
        self._first_lines: dict[str | None, str] = {}  # of each sidechain line that names no agent

    def read(self, lines: list[Line]) -> None:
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

    def threads(self) -> Iterator[Thread]:
        session = self._session or self._path.stem
        for conversation in (self._main, *self._subagents.values()):
            thread = conversation.snapshot()
            thread.session, thread.project, thread.started = session, self._project, self._started
            thread.parent = session if thread.subagent_id else ""
            thread.id = f"{session}/{thread.subagent_id}" if thread.subagent_id else session
            if thread.calls:
                first = thread.calls[0]
                thread.calls[0] = replace(first, keys=(*first.keys, whole_session_key(self._session)))
                yield thread

    def _read_header(self, lines: list[Line]) -> None:
        self._session = self._session or next((line.session_id for line in lines if line.session_id), "")
        self._project = self._project or next((line.cwd for line in lines if line.cwd), "")
        self._started = self._started or next((x.timestamp.timestamp() for x in lines if x.timestamp), None)

    def _read_progress(self, line: Line, progress: Progress) -> None:
        if type(progress.message) is Line and progress.agent_id:
            inner = progress.message
            inner.session_id, inner.version, inner.git_branch = line.session_id, line.version, line.git_branch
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
            name = "" if agent_id == "model-calls" else name or self._type_of(agent_id)
            self._subagents[agent_id] = Conversation(
                Thread("", "claude-code", "", depth, subagent=name, subagent_id=agent_id)
            )
        return self._subagents[agent_id]

    def _type_of(self, agent_id: str) -> str:
        if agent_id.startswith("acompact"):
            return "compaction"
        meta = self._path.with_name(self._path.name.partition(".")[0] + ".meta.json")
        found = meta.is_file() and _AGENT_TYPE.search(meta.read_bytes())
        return found[1].decode(errors="replace") if found else _UNNAMED_SUBAGENT
