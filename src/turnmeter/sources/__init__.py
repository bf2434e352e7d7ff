"""The formats that turnmeter reads.

A reader is a module here with `recognises(log)` and `read(log)`, and one entry in `SOURCES`.
It is imported only when a file needs reading, so an agent that is not installed costs one `stat`.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Final, NamedTuple, Protocol, cast

from turnmeter.model import Thread

if TYPE_CHECKING:
    from turnmeter.sources.log import Log


class Reader(Protocol):
    def recognises(self, log: "Log") -> bool:
        """Decides by content, from `log.head` where it can."""

    def read(self, log: "Log") -> Iterable[Thread]:
        """Reports bad records to the log and goes on. Raises only if the whole file is unusable."""


class Source(NamedTuple):
    module: str
    title: str
    cannot_show: str
    # Folders that are searched without being asked: `~/…`, or `$VARIABLE|fallback/…` where a variable
    # moves the root. `$APP_DATA` is the platform's folder for applications' settings.
    places: tuple[str, ...] = ()
    names: tuple[str, ...] = ("*.jsonl",)  # the files to open there
    # Files whose change also changes what is read: a suffix, or `./name` and `../name`.
    companions: tuple[str, ...] = ()
    version: int = 1  # raise it when the reader learns more, so that surviving logs are read again

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"{__name__}.{self.module}"))


SOURCES: Final = (
    Source(
        "claude_code",
        "Claude Code",
        "title and web-search calls; before 2.1.300 also the system prompt, tools and compaction calls",
        places=(
            "$CLAUDE_CONFIG_DIR|~/.claude/projects",
            "~/.config/claude/projects",
            "$APP_DATA/Claude/local-agent-mode-sessions",
        ),
        names=("*.jsonl", "*.jsonl.record"),
    ),
    Source(
        "codex",
        "Codex",
        "before 0.154, compaction calls and built-in tool definitions",
        places=("$CODEX_HOME|~/.codex/sessions", "$CODEX_HOME|~/.codex/archived_sessions"),
        names=("*.jsonl", "*.jsonl.zst"),
    ),
)
