"""What a transcript needs of a provider's API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Final, NamedTuple

from msgspec import json

from turnmeter.agent import frames
from turnmeter.agent.tools import Tool, ToolCall
from turnmeter.agent.transcript.history import Entry
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.policy.lean_start import is_named
from turnmeter.policy.settings import Policy
from turnmeter.providers.prompt import Body, Prompt
from turnmeter.providers.wire import Json
from turnmeter.rules.caching.table import CacheRules

_PLATFORMS: Final = ("bedrock", "vertex")  # those whose rules differ, as in their clients' names


class Reply(NamedTuple):
    """A model's reply, in the same shape for both APIs."""

    blocks: list[Json]  # from the server's summary on, if it made one
    calls: list[ToolCall]
    text: str
    stop: str  # in Anthropic's words
    prompt: int | None  # None where usage adds up several passes, or none was made
    output: int
    cached: int
    compacted: bool


class Api(ABC):
    """Builds one provider's requests and reads its replies."""

    spelling: ClassVar[frames.Api]
    owned: ClassVar[tuple[str, ...]]  # parameters that only the transcript may set
    read_request: ClassVar[Callable[[Body, Json], Prompt]]

    def __init__(self, setup: Setup, rules: CacheRules, policy: Policy) -> None:
        self.setup, self.rules, self.policy = setup, rules, policy
        self.lifetime = policy.ttl or rules.lifetime
        self.caches_history = policy.cache in (None, "all")
        self.compacts = bool(policy.compact_at) and rules.compacts_on_server
        self.clears = False  # whether the server clears results and images, in place of the client

    @abstractmethod
    def preamble(self, system: list[Json], tools: Sequence[Tool], parameters: Json) -> Json:
        """A request with no history. Refuses what the API would."""

    @abstractmethod
    def request(self, preamble: Json, entries: list[Entry], has_notes: bool) -> Json:
        """Keyword arguments for the SDK."""

    @abstractmethod
    def messages(self, entries: list[Entry]) -> list[Json]:
        """The history as the API spells it, without cache markers."""

    @abstractmethod
    def saved(self) -> Json:
        """What the next request depends on, beside the history."""

    @abstractmethod
    def restore(self, saved: Json) -> None: ...

    @abstractmethod
    def read(self, reply: Json) -> Reply: ...

    @abstractmethod
    def renewal(self, request: Json) -> Json | None:
        """The request as one that only renews its cache entry, if it can be sent again."""

    @abstractmethod
    def create(self, client: Any) -> Callable[..., Any]: ...

    def check_client(self, client: Any) -> None:
        name = type(client).__name__
        try:
            self.create(client)
        except AttributeError:
            raise TurnmeterError(f"{self.setup.model} cannot be called through a {name}") from None
        platform = next((platform for platform in _PLATFORMS if platform in name.lower()), None)
        if platform and platform != self.setup.platform:
            raise TurnmeterError(f"rules differ on {name}: give the transcript platform='{platform}'")

    def prompt_of(self, preamble: Json) -> Prompt:
        return type(self).read_request(json.decode(json.encode(preamble, enc_hook=repr), type=Body), {})

    def removable(self, entries: list[Entry]) -> list[int]:
        """The entries that the policy may yet edit. A marker before the first keeps all up to it cached."""
        clears, prunes = self.policy.clear_at, self.policy.keep_images is not None
        return [
            at
            for at, entry in enumerate(entries)
            if (clears and entry.is_clearable) or (prunes and entry.has_image)
        ]

    def is_deferred(self, tool: Tool) -> bool:
        return (tool.is_function or tool.is_mcp) and is_named(tool.name, self.policy.defer_tools)


def is_async(client: object) -> bool:
    return hasattr(client, "__aenter__")
