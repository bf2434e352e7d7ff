"""What the shim asks the worker, and the answers that are more than a string. Each is one line of JSON."""

from typing import Any, TypeAlias

from msgspec import Struct


class _Message(Struct, rename="camel", kw_only=True):
    """Its fields have JavaScript's spelling on the wire."""


class ThreadState(_Message):
    """A thread just after its latest call."""

    model: str
    size: int  # of that call's prompt
    floor: int  # the smallest prompt so far
    lifetime: int  # of the cache
    called_at: float


class Request(_Message, kw_only=True, tag=str.lower):
    session: str
    now: float
    agent_id: str = ""  # empty in the main thread


class Start(Request, kw_only=True):
    version: str
    transcript_path: str
    has_history: bool
    tools: list[str]


class Plan(_Message):
    """The answer to `Start`: which events the worker wants to hear of."""

    defers_tools: bool
    shortens_listings: bool
    long_result: int  # no result of fewer characters is shortened; 0 means that none is
    folder_mark: str  # a tool call that has this in its input fetches text back
    state: ThreadState | None


class Defer(Request, kw_only=True):
    tool: str
    description: str


class Listing(Request, kw_only=True):
    kind: str
    text: str


class Source(Struct):
    media_type: str = ""
    data: str = ""


class Part(Struct):
    """A content block of the Messages API."""

    type: str
    text: str = ""
    thinking: str = ""
    signature: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: "str | list[Part]" = ""
    is_error: bool = False
    source: Source | str | None = None


class Shorten(Request, kw_only=True):
    tool: str
    input: dict[str, Any]
    content: str | list[dict[str, Any]]
    model: str
    scale: float = 1


class Fetch(Request, kw_only=True):
    tool: str
    input: dict[str, Any]
    response: Any = None


class ApiMessage(Struct):
    role: str
    content: list[Part]


class Row(_Message):
    """A message as the client stores it. One API message is several rows, and reminders are in none."""

    role: str
    text: str
    tool_uses: list[str]  # their ids
    tool_results: dict[str, str]  # the text for each id


class HistoryRequest(Request, kw_only=True):
    messages: list[ApiMessage]
    rows: list[Row]
    state: ThreadState
    calls_since_trim: int | None = None  # None if this process has not trimmed the thread
    auto_compact_threshold: int | None = None  # None if auto-compaction is off


class Check(HistoryRequest, kw_only=True):
    """Is a trim due before the next call?"""


class Verdict(_Message):
    """The answer to `Check`."""

    is_due: bool
    ask_at: int  # while the cache is warm, there is no need to ask again below this size
    scale: float  # measured tokens for each estimated one


class Trim(HistoryRequest, kw_only=True):
    """Answered with the new rows: the index of each that stays, or a message to put in its place."""


class Warn(HistoryRequest, kw_only=True):
    """Answered with what to tell the person about the cold cache."""


AnyRequest: TypeAlias = Start | Defer | Listing | Shorten | Fetch | Check | Trim | Warn
