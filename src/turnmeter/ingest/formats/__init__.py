"""The formats that turnmeter reads.

A reader is a module here with `recognises(log)` and `read(log)`, and one entry in `SOURCES`.
It is imported only when a file needs reading, so an agent that is not installed costs one `stat`.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Final, NamedTuple, Protocol, cast

from turnmeter.model.thread import Thread

if TYPE_CHECKING:
    from turnmeter.ingest.log import Log


class Reader(Protocol):
    def recognises(self, log: "Log") -> bool:
        """Decides by content, from `log.head` where it can."""

    def read(self, log: "Log") -> Iterable[Thread]:
        """Reports bad records to the log and goes on. Raises only if the whole file is unusable."""


class Source(NamedTuple):
    module: str
    title: str
    cannot_show: str
    # Folders that are searched without being asked. In `{VARIABLE:~/.tool}/logs` the variable replaces
    # the default after the colon. `{APP_DATA}` is the platform's folder for applications' settings.
    places: tuple[str, ...] = ()
    names: tuple[str, ...] = ("*.jsonl",)  # patterns for the paths to open there; * also matches /
    # Files whose change also changes what is read: a suffix, or `./name` and `../name`.
    companions: tuple[str, ...] = ()
    corrected_in_place: bool = False  # what the file no longer shows was a mistake, not lost history
    version: int = 1  # raise it when the reader learns more, so that surviving logs are read again

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"{__name__}.{self.module}"))


SOURCES: Final = (
    Source(
        "claude_code",
        "Claude Code",
        "title and web-search calls, nor, before 2.1.300, the system prompt, tools and compaction calls",
        places=(
            "{CLAUDE_CONFIG_DIR:~/.claude}/projects",
            "~/.config/claude/projects",
            "{APP_DATA}/Claude/local-agent-mode-sessions",
        ),
        names=("*.jsonl", "*.jsonl.record"),
        version=2,
    ),
    Source(
        "codex",
        "Codex",
        "compaction calls and built-in tool definitions, in older versions",
        places=("{CODEX_HOME:~/.codex}/sessions", "{CODEX_HOME:~/.codex}/archived_sessions"),
        names=("*.jsonl", "*.jsonl.zst"),
        version=2,
    ),
    Source(
        "gemini_cli",
        "Gemini CLI",
        "the system prompt, tools, and routing and summary calls",
        places=("{GEMINI_CLI_HOME:~}/.gemini/tmp",),
        names=("*/chats/*.json", "*/chats/*.jsonl"),
    ),
    Source(
        "opencode",
        "OpenCode",
        "the system prompt, tools and title calls",
        places=("{XDG_DATA_HOME:~/.local/share}/opencode",),
        names=("*/opencode*.db",),
        companions=("-wal",),
    ),
    Source(
        "pi",
        "pi",
        "the system prompt, tools and compaction calls, in older files",
        places=("{PI_CODING_AGENT_DIR:~/.pi/agent}/sessions", "{PI_CODING_AGENT_SESSION_DIR}"),
    ),
    Source(
        "copilot",
        "Copilot CLI",
        "input and cache counts for each call; they come as totals when a session ends",
        places=("{COPILOT_HOME:~/.copilot}/session-state",),
        names=("*/events.jsonl",),
    ),
    Source(
        "cline",
        "Cline and Roo",
        "the system prompt and tools; older tasks name no model",
        places=(
            "{APP_DATA}/Code/User/globalStorage/saoudrizwan.claude-dev/tasks",
            "{APP_DATA}/Code/User/globalStorage/rooveterinaryinc.roo-cline/tasks",
        ),
        names=("*/ui_messages.json",),
        companions=("./api_conversation_history.json", "./task_metadata.json"),
    ),
    Source(
        "harbor", "Harbor (ATIF)", "tool definitions", companions=("../result.json", "../../../result.json")
    ),
    Source(
        "mini_swe_agent",
        "mini-swe-agent",
        "tool definitions and cache lifetimes",
        companions=("./report.json",),
    ),
    Source("inspect_ai", "Inspect", "cache markers"),
    Source(
        "recordings",
        "turnmeter's own recordings",
        "text that the server holds",
        places=("{TURNMETER_HOME}/recordings",),
        version=2,
        corrected_in_place=True,
    ),
    Source("quotas", "The status line's quota readings", "usage", places=("{TURNMETER_HOME}/quotas",)),
    Source("traffic", "Recorded API traffic", "projects and sessions; text that the server holds"),
    Source("bedrock_logs", "Bedrock invocation logs", "bodies that were too large to log inline"),
    Source("otel", "OpenTelemetry", "content, unless the emitter records it"),
    Source("sheet", "CSV or XLSX sheet", "content", corrected_in_place=True),
)
