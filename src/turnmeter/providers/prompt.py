"""What the dialects share in turning a request body into blocks."""

from collections.abc import Callable, Iterable
from typing import Any, Final, NamedTuple, TypeAlias

from msgspec import Raw, Struct, json
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.model.thread import Block, Kind, Marker, Trait
from turnmeter.providers.blocks import content_block, image_block
from turnmeter.providers.tool_calls import action_of, name_call
from turnmeter.providers.wire import MALFORMED, Json, name_of

LIFETIMES: Final = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200, "24h": 86400}
DEFAULT_LIFETIME: Final = -1  # whatever the request's options say
_REMEMBERED_ITEMS: Final = 1 << 15
_FEWEST_REMEMBERED_ITEMS: Final = 1 << 11
_REMEMBERED_CONVERSATIONS: Final = 512

_Items: TypeAlias = list[Raw] | str | Json | None


class Body(Struct, gc=False):
    """A request in any dialect. Items of a list stay undecoded, since most were seen in the last request."""

    model: Any = None
    tools: _Items = None
    functions: _Items = None
    toolConfig: Any = None
    tool_config: Any = None
    system: _Items = None
    instructions: Any = None
    systemInstruction: Any = None
    system_instruction: Any = None
    messages: _Items = None
    contents: _Items = None
    input: _Items = None
    prompt: Any = None
    inputText: Any = None
    # History that the server holds.
    previous_response_id: Any = None
    previous_interaction_id: Any = None
    conversation: Any = None
    thread: Any = None
    cachedContent: Any = None
    cached_content: Any = None
    # Parameters.
    anthropic_version: Any = None
    cache_control: Any = None
    context_management: Any = None
    tool_choice: Any = None
    parallel_tool_calls: Any = None
    thinking: Any = None
    reasoning: Any = None
    reasoning_effort: Any = None
    output_config: Any = None
    output_format: Any = None
    response_format: Any = None
    text: Any = None
    verbosity: Any = None
    speed: Any = None
    service_tier: Any = None
    background_options: Any = None
    prompt_cache_key: Any = None
    prompt_cache_options: Any = None
    prompt_cache_retention: Any = None
    additionalModelRequestFields: Any = None
    generationConfig: Any = None
    generation_config: Any = None


class Piece(Struct, gc=False):
    """A block as sent, with what decides whether the model reads it. Pieces are shared: never change one."""

    block: Block | None
    marker: int = 0  # the lifetime of a cache breakpoint after it
    hidden: bool = False  # a deferred definition, or a call that a program made
    reveals: tuple[str, ...] = ()  # deferred tools that are loaded here
    for_api: bool = False  # a note to Anthropic, which only other hosts pass on to the model
    item: str = ""  # the id by which a later request may refer to this part of an answer


class Prompt(NamedTuple):
    preamble: list[Piece]  # tools and system prompt, which are sent even when the server holds the history
    messages: list[Piece]
    parameters: dict[str, int] = {}
    previous: str = ""

    def as_read(self) -> tuple[list[Block], int, tuple[Marker, ...]]:
        """The blocks that reach the model, how many of them are the preamble, and the markers."""
        blocks: list[Block] = []
        markers: dict[int, int] = {}
        deferred: dict[str, Block] = {}
        programmatic: set[str] = set()
        for pieces in (self.preamble, self.messages):
            preamble = len(blocks)
            for piece in pieces:
                if (block := piece.block) is None:
                    pass
                elif piece.hidden and block.kind is Kind.TOOL_DEFINITION:
                    deferred[block.tool] = block
                elif piece.hidden:
                    programmatic.add(block.tool_call_id or "?")
                elif block.tool_call_id not in programmatic:
                    if block.kind is Kind.SUMMARY:  # the server ignores the messages before it
                        del blocks[preamble:]
                        markers = {at: lifetime for at, lifetime in markers.items() if at <= preamble}
                    blocks.append(block)
                if piece.reveals:
                    blocks += [deferred.pop(tool) for tool in piece.reveals if tool in deferred]
                if piece.marker and blocks:
                    markers.setdefault(len(blocks), piece.marker)
        default = self.parameters.get("ttl", LIFETIMES["30m"])
        found = (Marker(at, default if life == DEFAULT_LIFETIME else life) for at, life in markers.items())
        return blocks, preamble, tuple(found)


def each(convert: Callable[[Any], Iterable[Piece]], kind: Kind) -> Callable[[_Items], list[Piece]]:
    """Applies `convert` to a list's items, remembering the results, as every request repeats the last one.

    An item of an unknown shape becomes one block of `kind`.
    """
    known: dict[int, list[Piece]] = {}
    room = _FEWEST_REMEMBERED_ITEMS  # it grows with the histories, so that one-off prompts take little memory

    def convert_all(items: _Items) -> list[Piece]:
        if not isinstance(items, list):
            return list(convert(items)) if items else []
        nonlocal room
        room = max(room, min(_REMEMBERED_CONVERSATIONS * len(items), _REMEMBERED_ITEMS))
        pieces: list[Piece] = []
        for item in items:
            key = fingerprint(memoryview(item))
            if (found := known.get(key)) is None:
                try:
                    found = list(convert(json.decode(item)))
                except MALFORMED:
                    found = [Piece(content_block(kind, 0, item))]
                if len(known) >= room:
                    known.clear()
                known[key] = found
            pieces += found
        return pieces

    return convert_all


def kind_of(role: object) -> Kind:
    if role in ("assistant", "model"):
        return Kind.TEXT
    return Kind.SYSTEM if role in ("system", "developer") else Kind.PROMPT


def listed(content: Any) -> list[Any]:
    """Content as a list of parts: a string is another spelling of one text part."""
    if not content:
        return []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) else [content]


def text(kind: Kind, content: object, call_id: object = "", failed: object = False) -> Piece:
    if kind is Kind.PROMPT and isinstance(content, str) and content.startswith("<system-reminder>"):
        kind = Kind.REMINDER
    return Piece(content_block(kind, 0, content, Trait.ERROR if failed else 0, tool_call_id=_id(call_id)))


def sealed(kind: Kind, content: object, call_id: object = "", identity: str = "") -> Piece:
    """Content that the provider may have encrypted, which is not binary data sent as text."""
    block = content_block(kind, 0, content, tool_call_id=_id(call_id))
    block.traits &= ~Trait.BASE64
    if identity:
        block.fingerprint = fingerprint(identity.encode())
    return Piece(block)


def unsized(kind: Kind, content: object, call_id: object = "") -> Piece:
    """A document, a recording or server-held history: its bytes say nothing about its tokens."""
    return Piece(Block(kind, 0, fingerprint=fingerprint(json.encode(content)), tool_call_id=_id(call_id)))


def image(data: object, detail: object = "", call_id: object = "") -> Piece:
    return Piece(image_block(0, str(data), name_of(detail), tool_call_id=_id(call_id)))


def tool_call(name: object, arguments: object, call_id: object) -> Piece:
    """`arguments` is a JSON value, or a string that holds one."""
    tool = name_of(name)
    given = arguments.encode() if isinstance(arguments, str) else json.encode(arguments or {})
    block = content_block(Kind.TOOL_CALL, 0, Raw(tool.encode() + given), tool_call_id=_id(call_id))
    return Piece(name_call(block, tool, action_of(tool, given)))


def definition(name: object, tool: Json) -> Piece:
    content = {field: value for field, value in tool.items() if field != "cache_control"}
    kind = name_of(tool.get("type"))
    version = kind if kind.startswith(("computer", "browser")) else ""  # such as computer_20251124
    return Piece(content_block(Kind.TOOL_DEFINITION, 0, content, tool=name_of(name), target=version))


def marker(holder: Json) -> list[Piece]:
    """The cache breakpoint that a part, message or tool carries, in any provider's spelling."""
    if (control := holder.get("cache_control") or holder.get("cachePoint")) is not None:
        return [Piece(None, LIFETIMES.get(control.get("ttl"), LIFETIMES["5m"]))]
    if control := holder.get("prompt_cache_breakpoint"):
        return [Piece(None, LIFETIMES.get(control.get("ttl"), DEFAULT_LIFETIME))]
    return []


def fingerprints(**parameters: object) -> dict[str, int]:
    """Of the parameters that were given. Key order does not matter in these."""
    return {
        name: fingerprint(json.encode(value, order="sorted"))
        for name, value in parameters.items()
        if value is not None
    }


def _id(value: object) -> str:
    """Some gateways append a long signature to a call's id."""
    return str(value or "")[:100]
