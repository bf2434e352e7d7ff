"""The formats that turnmeter reads.

A reader is a module here with `recognises(log)` and `read(log)`, and one entry in `SOURCES`.
One that also has `line_reader(log)` can go on from a checkpoint when its log grows.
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
    # Folders and files that are searched without being asked. In `{VARIABLE:~/.tool}/logs` the variable
    # replaces the default after the colon. ingest/places.py has the names that are not variables.
    places: tuple[str, ...] = ()
    names: tuple[str, ...] = ("*.jsonl",)  # patterns for the paths to open there; * also matches /
    ignored: tuple[str, ...] = ()  # patterns for those among them that are no logs
    # Files whose change also changes what is read: a suffix, or `./name` and `../name`,
    # or a place in which NAME stands for the file's own.
    companions: tuple[str, ...] = ()
    corrected_in_place: bool = False  # people edit it, so a row that changed may be a correction
    named_only: bool = False  # it repeats calls that logs show, so it is passed over in a folder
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
            "{XDG_CONFIG_HOME}/claude/projects",
            "{APP_DATA}/Claude*/local-agent-mode-sessions",
            "{LOCALAPPDATA}/Packages/Claude_*/LocalCache/Roaming/Claude*/local-agent-mode-sessions",
            "~/Library/Developer/Xcode/CodingAssistant/Claude*/projects",
        ),
        names=("*.jsonl", "*.jsonl.record"),
        version=2,
    ),
    Source(
        "codex",
        "Codex",
        "compaction calls and built-in tool definitions, in older versions",
        places=(
            "{CODEX_HOME:~/.codex}/sessions",
            "{CODEX_HOME:~/.codex}/archived_sessions",
            "~/Library/Developer/Xcode/CodingAssistant/codex*/sessions",
        ),
        version=2,
    ),
    Source(
        "gemini_cli",
        "Gemini CLI",
        "the system prompt, tools, and routing and summary calls",
        places=("{GEMINI_CLI_HOME:~}/.gemini/tmp", "{GEMINI_CLI_HOME:~}/.cache/.gemini/tmp"),
        names=("*/chats/*.json", "*/chats/*.jsonl"),
        version=2,
    ),
    Source(
        "opencode",
        "OpenCode",
        "the system prompt and tools; in version 1, title calls",
        places=("{XDG_DATA_HOME:~/.local/share}/opencode", "{OPENCODE_DB}"),
        names=("*/opencode*.db",),
        companions=("-wal",),
        version=2,
    ),
    Source(
        "pi",
        "pi",
        "the system prompt, tools and compaction calls, in older files",
        places=(
            "{PI_CODING_AGENT_DIR:~/.pi/agent}/sessions",
            "{PI_CODING_AGENT_SESSION_DIR}",
            "{sessionDir}",
        ),
        ignored=("*/subagent-artifacts/*",),  # an extension's copies of its subagents' sessions
        version=2,
    ),
    Source(
        "copilot",
        "Copilot CLI",
        "tool definitions; in older versions, input and cache counts come only as a session's totals",
        places=(
            "{COPILOT_HOME:~/.copilot}/session-state",
            "{COPILOT_HOME:~/.copilot}/session-store.db",
            "{XDG_STATE_HOME}/.copilot/session-state",
            "{XDG_CONFIG_HOME}/.copilot/session-state",
        ),
        names=("*/events.jsonl", "*/session-state/????????-????-????-????-????????????.jsonl"),
        companions=("-wal",),
        version=2,
    ),
    Source(
        "cline",
        "Cline and Roo",
        "tool definitions and summary calls; older tasks have no system prompt and name no model",
        places=(
            "{CLINE_SESSION_DATA_DIR}",
            "{CLINE_DATA_DIR}/sessions",
            "{CLINE_DATA_DIR}/tasks",
            "{CLINE_DIR:~/.cline}/data/sessions",
            "{CLINE_DIR:~/.cline}/data/tasks",
            "{EDITOR_DATA}/globalStorage/saoudrizwan.*/tasks",
            "{EDITOR_DATA}/globalStorage/rooveterinaryinc.*/tasks",
            "{customStoragePath}/tasks",
            "~/.vscode-mock/global-storage/tasks",
        ),
        names=("*/ui_messages.json", "*.messages.json"),
        companions=("./api_conversation_history.json", "./task_metadata.json"),
        version=2,
    ),
    Source(
        "harbor",
        "Harbor (ATIF)",
        "tool definitions",
        companions=("../result.json", "../../../result.json"),
        version=2,
    ),
    Source(
        "mini_swe_agent",
        "mini-swe-agent",
        "tool definitions",
        companions=("./report.json",),
        version=2,
    ),
    Source(
        "inspect_ai",
        "Inspect",
        "cache markers",
        companions=("{INSPECT_DATA}/samplebuffer/*/NAME.*.db-wal",),
        version=2,
    ),
    Source(
        "recordings",
        "turnmeter's own recordings",
        "text that the server holds",
        places=("{TURNMETER_HOME}/recordings",),
        version=2,
    ),
    Source("quotas", "The status line's quota readings", "usage", places=("{TURNMETER_HOME}/quotas",)),
    Source("batch_results", "Batch result files", "the requests, and the time of Anthropic's calls"),
    Source("traffic", "Recorded API traffic", "projects and sessions; text that the server holds", version=2),
    Source("bedrock_logs", "Bedrock invocation logs", "bodies that were too large to log inline", version=2),
    Source("otel", "OpenTelemetry", "content, unless the emitter records it", version=2),
    Source("usage_exports", "Cursor's and OpenRouter's usage exports", "content; Cursor's single calls"),
    Source(
        "statements", "Anthropic's and OpenAI's usage reports", "content and single calls", named_only=True
    ),
    Source("sheet", "CSV or XLSX sheet", "content", corrected_in_place=True, version=2),
)
