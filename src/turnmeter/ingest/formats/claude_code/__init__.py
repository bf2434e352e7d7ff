"""Claude Code's transcripts: one JSON object a line, for a session or for one of its subagents."""

import re
from collections.abc import Iterable
from typing import Final

from turnmeter.ingest.formats.claude_code.transcript import Transcript
from turnmeter.ingest.log import LineReader, Log
from turnmeter.model.thread import Thread

_MARKS: Final = (
    rb'(?m)"(?:parentUuid|isSidechain|leafUuid|isSnapshotUpdate)": ?'
    rb'|"type": ?"(?:queue-operation|api-request-route|last-prompt|permission-mode|ai-title|custom-title|mode'
    rb'|file-history-snapshot|bridge-session)"'
    rb'|^(?=.*"type": ?"(?:assistant|user)")(?=.*"message": ?\{)'
    rb'.*"(?:sessionId|session_id|requestId|uuid|input_tokens)"'
)
_PRINT_MARKS: Final = rb'"(?:parent_tool_use_id|total_cost_usd)": ?|"subtype": ?"(?:init|hook_started)"'


def recognises(log: Log) -> bool:
    return _is_print_output(log) or (log.head.lstrip().startswith(b"{") and bool(re.search(_MARKS, log.head)))


def read(log: Log) -> Iterable[Thread]:
    if reader := line_reader(log):
        return log.read_with(reader)
    from turnmeter.ingest.formats.claude_code import print_output

    return print_output.read(log)


def line_reader(log: Log) -> LineReader | None:
    return None if _is_print_output(log) else Transcript()


def _is_print_output(log: Log) -> bool:
    head = log.head
    if b'"parentUuid"' in head or b'"session_id"' not in head:
        return False
    return head.lstrip().startswith((b"{", b"[")) and bool(re.search(_PRINT_MARKS, head))
