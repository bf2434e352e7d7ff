"""What every source becomes and every analysis reads: threads of calls over blocks.

These structs are also the ledger's stored form, by position. Add a field at the end, with a default;
any other change needs a new format version and a migration.
"""

from enum import IntEnum, StrEnum
from typing import Annotated, Final, TypeAlias

from msgspec import Meta, Struct

from turnmeter.model.cost import Money

Count: TypeAlias = Annotated[int, Meta(ge=0, le=10**12)]
"""A token count in a source. Decoding refuses one that no provider could have sent."""


class Record(Struct, array_like=True, gc=False):
    """Compact on disk, and free of reference cycles."""


class Value(Struct, array_like=True, gc=False, frozen=True):
    """A record that never changes, and so may be shared and hashed."""


class Kind(StrEnum):
    BASE = "base prompt"  # what the first call was billed for beyond all that its source shows
    SYSTEM = "system prompt"
    TOOL_DEFINITION = "tool definition"
    INSTRUCTIONS = "instructions"  # memory files, skills, MCP servers' notes
    PROMPT = "user prompt"
    TEXT = "assistant text"
    THINKING = "thinking"
    TOOL_CALL = "tool call"
    TOOL_RESULT = "tool result"
    IMAGE = "image"
    DOCUMENT = "document"
    REMINDER = "reminder"
    SUMMARY = "summary"
    HISTORY = "earlier history"  # inherited, kept through a compaction, or held by the server
    UNATTRIBUTED = "unattributed"  # measured growth that no logged block explains
    # The rest are costs that are not context.
    OUTPUT = "output"
    SIDE_CALL = "side call"
    FEE = "fee"


PREAMBLE: Final = (Kind.TOOL_DEFINITION, Kind.SYSTEM)  # what stands before the messages


class Trait:
    """Bits of `Block.traits`: what had to be noticed while the text was at hand."""

    ERROR: Final = 1
    CLOCK: Final = 2  # holds a date or a time of day
    BASE64: Final = 4  # binary data sent as text
    POLLING: Final = 8  # a tool call that only waits
    READS: Final = 16  # the call or result of a tool that reads its target
    EDITS: Final = 32  # the call or result of a tool that changes its target
    GENERATED: Final = 64  # part of the previous call's output, so that call's usage measures it
    BILLING_HEADER: Final = 128  # a system block that Anthropic strips before caching, and gateways do not
    RANGED: Final = 256  # a read that asks for certain lines
    COMMITS: Final = 512  # a command that stages, commits or pushes
    PLANS: Final = 1024  # an update of a to-do list
    LISTED: Final = 2048  # one entry in a listing of skills, agents or deferred tools
    CONTINUES: Final = 4096  # in the request, this and the block before it are one
    CALLED_BY_PROGRAM: Final = 8192  # a definition; such calls never enter the context, so have no blocks
    OF_TOOL: Final = POLLING | READS | EDITS | RANGED | COMMITS | PLANS  # what a result shares with its call


class Image(Value, frozen=True):
    """Pixels as sent. Zero means that the source does not show them."""

    width: int = 0
    height: int = 0
    detail: str = ""


class Block(Record):
    """One piece of context, without its text. It is in the prompts of `calls[enters:leaves]`."""

    kind: Kind
    enters: int
    # The estimator's inputs, over the content as JSON: see rules.tokens.
    size: int = 0
    changes: int = 0
    weight: int = 0
    fingerprint: int = 0
    traits: int = 0
    tool: str = ""  # MCP tools are spelled mcp__server__tool
    target: str = ""  # a path, a host, a program or a name; never free text
    tool_call_id: str = ""
    leaves: int | None = None
    image: Image | None = None
    via: str = ""  # what brought the target in: a program, a listing, a hook, a background task's report
    other_files: tuple[str, ...] = ()  # that a shell command also printed


class StatedRates(Value, frozen=True):
    """Rates per token that the source itself gives, as a sheet may. They beat every price list."""

    input: Money | None = None
    cache_write: Money | None = None
    long_write: Money | None = None
    cache_read: Money | None = None
    output: Money | None = None


class Setup(Value, frozen=True, cache_hash=True):
    """The circumstances of a call, which rarely change from one to the next. Empty means unknown."""

    model: str = ""  # as the provider named it, with any snapshot date or region prefix
    provider: str = ""  # whose model: anthropic, openai, google, …
    platform: str = ""  # who bills, if not the provider: bedrock, vertex, azure, openrouter, …
    version: str = ""  # of the client
    branch: str = ""
    effort: str = ""
    speed: str = ""  # fast
    tier: str = ""  # batch, flex, priority, …
    region: str = ""  # one that costs extra: us, eu, regional, …
    window: int = 0  # the context window that the client worked with
    rates: StatedRates | None = None
    span: str = ""  # the stage or agent that made the call; nested names are joined by a slash


class Flag:
    """Bits of `Call.flags`."""

    COPY: Final = 1  # billed in another thread; here it only shapes the context
    NEW_PROMPT: Final = 2  # the first call after a person's prompt
    OUTPUT_AT_LEAST: Final = 4  # `output` is a lower bound
    NO_USAGE: Final = 8  # the counts are unknown, not zero
    CACHE_UNKNOWN: Final = 16  # no cache counts were given, so `input` holds the whole prompt
    LIFETIME_UNKNOWN: Final = 32  # writes were not split by lifetime; the short one is assumed
    PART: Final = 64  # a pass, fee or noted retry of a neighbouring call: billed, but not counted as one
    SENT_TWICE: Final = 128  # the same body was already sent and billed
    RESUMED: Final = 256  # the first call after the client was started again
    SUMMED: Final = 512  # the counts add up several requests, so they show no prompt's size
    READING: Final = 1024  # no request at all: it only carries `quotas`, and is in no tally


class Meter(StrEnum):
    """What is billed, or counted, beside the four token counts."""

    WEB_SEARCH = "web search"
    FILE_SEARCH = "file search"
    CONTAINER_SECONDS = "container time"
    STATED_FEE = "tool fee"  # already in Money, as the user gave it
    # Parts of the token counts, which some models price apart.
    AUDIO_INPUT = "audio input"
    AUDIO_CACHE_READ = "cached audio"
    AUDIO_OUTPUT = "audio output"
    IMAGE_INPUT = "image input"
    IMAGE_OUTPUT = "image output"


class Quota(Value, frozen=True):
    """A plan's limit as the vendor reported it."""

    name: str
    minutes: int
    used_percent: float
    resets_at: float | None


class Marker(Value, frozen=True):
    """A cache breakpoint after the first `blocks` blocks of a prompt."""

    blocks: int
    lifetime: int  # seconds


class Request(Record):
    """Present when the request body was seen, so that the call's blocks are its exact prompt."""

    markers: tuple[Marker, ...] = ()
    # Fingerprints of the parameters that a cache depends on, by the provider's name for each.
    parameters: dict[str, int] = {}


class Call(Record):
    """One request. The four counts are disjoint. Times are seconds since the epoch."""

    time: float | None  # when the answer began; this dates and prices the call
    setup: Setup
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    long_write: int = 0  # the part of cache_write with the long lifetime: 1h at Anthropic, 12h at OpenAI
    flags: int = 0
    # A call is a copy if one of its `seeks` is among the `keys` of a call in a better thread.
    keys: tuple[int, ...] = ()
    seeks: tuple[int, ...] = ()
    id: str = ""  # the provider's response id
    request_id: str = ""
    start: float | None = None
    end: float | None = None
    reasoning: int | None = None  # the part of output
    # Empty for a step of the conversation. A side call (compaction, title, advisor, …) has its own prompt.
    purpose: str = ""
    skill: str = ""
    miss_reason: str = ""  # the server's own word
    missed_tokens: int | None = None
    quotas: tuple[Quota, ...] = ()
    request: Request | None = None
    meters: dict[Meter, int] | None = None
    error: str = ""  # a status or an error type, never a message
    retry_group: str = ""  # shared by the tries of one request
    first_token: float | None = None
    recorded_cost: Money | None = None  # what the source says was charged; only ever a cross-check

    @property
    def prompt(self) -> int:
        return self.input + self.cache_write + self.cache_read

    @property
    def rated_prompt(self) -> int:
        """The prompt size that picks a long-prompt price."""
        if self.flags & Flag.SUMMED:  # the model read at least this much after one of its searches
            searches = (self.meters or {}).get(Meter.WEB_SEARCH)
            return self.prompt // (searches + 1) if searches else 0
        return self.input + self.cache_write + self.cache_read

    @property
    def is_step(self) -> bool:
        """Whether this call's usage measures the thread's context."""
        return not self.purpose and self.input + self.cache_write + self.cache_read > 0


def share_setups(calls: list[Call]) -> list[Call]:
    """Gives each run of decoded calls with equal setups one object, whose hash is then worked out once."""
    shared = None
    for call in calls:
        if call.setup == shared and shared:
            call.setup = shared
        else:
            shared = call.setup
    return calls


TRIM: Final = "trim"  # the trigger of a compaction that only cut the history, with no call for a summary


class Compaction(Record):
    before_call: int  # index of the first call on the shortened context
    trigger: str = ""
    tokens_before: int | None = None
    seconds: float | None = None


class Attempt(Record):
    """One try at a task. Threads with the same task and id belong to the same try."""

    task: str
    id: str
    success: bool | None = None
    criterion: str = ""
    refused: bool = False
    tags: dict[str, str] = {}
    recorded_cost: Money | None = None
    parents: dict[str, str] = {}  # the tasks of the attempts that enclose it, by id, outermost first


class Depth(IntEnum):
    """How much a source shows. Of two sightings of a call, the deeper is billed."""

    COUNTS = 0  # usage alone: telemetry, sheets
    EXCERPT = 1  # some content: a trajectory, a subagent as its parent saw it
    BODIES = 2  # recorded requests
    LOG = 3  # the agent's own log


class Spawn(Value, frozen=True):
    """A subagent that a thread started. Its calls are in a log of its own, which may be gone."""

    id: str
    time: float | None


class Thread(Record):
    """The calls that share one growing context. `blocks` are in prompt order."""

    id: str  # unique within its file, and the same each time that file is read
    agent: str
    session: str
    depth: Depth
    started: float | None = None  # the first dated line; the earliest of a fork family owns shared calls
    project: str = ""
    subagent: str = ""  # its type or role; empty in a main thread
    parent: str = ""  # the thread that spawned it, or that it was forked from
    attempt: Attempt | None = None
    user: str = ""
    compactions: list[Compaction] = []
    calls: list[Call] = []
    blocks: list[Block] = []
    # Set on reading, from the user's marks, where only some of the calls were made on a marked branch.
    branch_attempts: dict[str, Attempt] | None = None
    spawns: tuple[Spawn, ...] = ()
    subagent_id: str = ""  # what its parent's `spawns` call it

    def called_tools(self) -> set[str]:
        """By the model, or by a program that the model wrote."""
        return {
            block.tool
            for block in self.blocks
            if block.tool_call_id or block.kind is Kind.TOOL_CALL or block.traits & Trait.CALLED_BY_PROGRAM
        }

    def attempt_of(self, call: Call) -> Attempt | None:
        return self.branch_attempts.get(call.setup.branch) if self.branch_attempts else self.attempt


class Problem(Value, frozen=True):
    """Input that could not be read. `line` counts from 1; 0 means the whole file."""

    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}" if self.line else f"{self.path}: {self.reason}"
