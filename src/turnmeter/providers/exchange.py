"""The one door into the dialects: a request and its response become an `Exchange`, which holds no text."""

from contextlib import suppress
from typing import Final, Protocol

from msgspec import Raw, ValidationError, json
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.model.thread import Block, Call, Flag, Kind, Record, Request, Setup, Trait
from turnmeter.providers import (
    anthropic,
    converse,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
    openai_usage,
)
from turnmeter.providers.endpoints import Api, Endpoint, endpoint_of, model_of
from turnmeter.providers.prompt import Body, Piece, Prompt
from turnmeter.providers.wire import MALFORMED, Json, events_of, name_of
from turnmeter.rules.caching.table import HOUR
from turnmeter.rules.models import maker_of


class Exchange(Record):
    """Its blocks are shared with other exchanges: copy one before changing it. Add fields at the end."""

    calls: list[Call]  # any parts first; the last stands for the request
    prompt: list[Block] = []  # as the model read it, in the provider's cache order
    output: list[Block] = []
    preamble: int = 0  # how many blocks of `prompt` are tools and system prompt
    previous: str = ""  # the response or conversation whose history the server puts before the messages
    conversation: str = ""  # the server's conversation that this exchange adds to
    items: dict[int, int] = {}  # places in `output`, by the fingerprint that a reference to one has
    digest: int = 0  # of the endpoint and the request body; 0 if the body is unknown
    fetches: bool = False  # it collects the answer to a background request
    source: str = ""  # exchanges are threaded only with those of the same source
    identity: str = ""  # unique to this exchange wherever it is recorded, if the recorder knows one
    problem: str = ""  # what could not be read
    # The prompt and output that a refusal reported, if they were not billed. Its keys are made of them.
    unbilled: tuple[int, int] | None = None


class Dialect(Protocol):
    def summary(self, events: list[Json]) -> Json:
        """A response's own fields, such as id, model and usage; `cut` if a stream ended early."""

    def calls(self, answer: Json, setup: Setup) -> list[Call]:
        """What the summary, with the request's `time` added, says was billed; nothing without usage."""

    def output(self, events: list[Json]) -> list[Piece]: ...

    def request(self, body: Body, answer: Json) -> Prompt: ...


_DIALECTS: Final[dict[Api, Dialect]] = {
    Api.ANTHROPIC: anthropic,
    Api.CONVERSE: converse,
    Api.CHAT: openai_chat,
    Api.RESPONSES: openai_responses,
    Api.GEMINI: gemini,
    Api.INTERACTIONS: gemini_interactions,
}
_FIRST_PARTIES: Final = ("anthropic", "openai", "google")
_ORDINARY_TIERS: Final = ("", "auto", "default", "standard", "on_demand")
_decode_body: Final = json.Decoder(Body).decode


def exchange_of(
    url: str,
    status: int,
    request: object,
    response: object,
    *,
    time: float | None = None,
    start: float | None = None,
    end: float | None = None,
    first_token: float | None = None,
    request_id: str = "",
    error: str = "",
) -> Exchange | None:
    """None if this was no billed model call. A malformed body never raises: see `Exchange.problem`.

    `request` is JSON as bytes, text or parsed. So is `response`, which may also be server-sent events,
    AWS's binary event stream or a list of parsed events. Either may be None. `error` names a failure that
    has no status, such as a timeout.
    """
    endpoint = endpoint_of(url)
    if endpoint.api is Api.FREE:
        return None
    exchange = Exchange([], fetches=endpoint.fetches)
    body = _body_of(request, url, exchange)
    events = events_of(response) or [{}]
    dialect = _DIALECTS.get(endpoint.api) or _dialect_by_shape(endpoint, body or Body(), events)
    if dialect is None:
        return None

    answer = _read_usage(exchange, dialect, endpoint, body or Body(), events, time)
    if status >= 400:  # a request that the server rejected is known to cost nothing
        exchange.calls[-1].flags &= ~Flag.NO_USAGE
    call = exchange.calls[-1]
    call.id, call.request_id = name_of(answer.get("id")), request_id or name_of(answer.get("request_id"))
    call.start, call.end, call.first_token = start, end, first_token
    call.purpose = call.purpose or endpoint.purpose
    _mark_failure(call, str(status) if status >= 400 else error, answer, events)
    if body:
        _read_request(exchange, dialect, body, answer)
    with suppress(*MALFORMED):  # the next request shows the answer again
        _read_output(exchange, dialect.output(events))
    return exchange


def _read_usage(
    exchange: Exchange,
    dialect: Dialect,
    endpoint: Endpoint,
    body: Body,
    events: list[Json],
    time: float | None,
) -> Json:
    """Gives the exchange its calls, and returns the response's summary."""
    answer: Json = {}
    setup = _setup_of(endpoint, body, answer)
    try:
        answer = {**dialect.summary(events), "time": time}
        setup = _setup_of(endpoint, body, answer)
        metrics = {converse.METRICS: events[-1].get(converse.METRICS)}
        if calls := dialect.calls(answer, setup) or converse.calls(metrics, setup):
            exchange.calls = calls
            calls[-1].recorded_cost = openai_usage.stated_cost(answer.get("usage") or {})
            if dialect is anthropic:
                reported = calls[-1].prompt, calls[-1].output
                anthropic.waive(answer, calls[-1])
                exchange.unbilled = None if calls[-1].prompt else reported
    except MALFORMED as fault:
        exchange.problem = f"its usage cannot be read{_where(fault)}"
    exchange.calls = exchange.calls or [Call(None, setup, flags=Flag.NO_USAGE)]
    for call in exchange.calls:
        call.time = time
    return answer


def _mark_failure(call: Call, failure: str, answer: Json, events: list[Json]) -> None:
    """`failure` is the status or the client's error, if there was one."""
    failures = (failure, *map(_error_of, (answer, *events[-2:])), call.error)
    call.error = next(filter(None, failures), "")
    if answer.get("cut") and (call.prompt or call.output):
        call.flags |= Flag.OUTPUT_AT_LEAST
    if answer.get("cut") and not call.error and not answer.get("background"):
        call.error = "cut stream"


def _body_of(request: object, url: str, exchange: Exchange) -> Body | None:
    try:
        if isinstance(request, str):
            request = request.encode()
        data = request if isinstance(request, bytes | bytearray | memoryview | Raw) else json.encode(request)
        if bytes(memoryview(data)[:4]) in (b"", b"null"):
            return None
        exchange.digest = fingerprint(memoryview(data), fingerprint(url.encode()))
        return _decode_body(data)
    except MALFORMED as fault:
        exchange.problem = f"its request cannot be read{_where(fault)}"
        return None


def _read_request(exchange: Exchange, dialect: Dialect, body: Body, answer: Json) -> None:
    try:
        sent = dialect.request(body, answer)
        exchange.prompt, exchange.preamble, markers = sent.as_read()
    except MALFORMED:
        exchange.problem = exchange.problem or "its request has an unknown shape"
        return
    _mark_program_calls(exchange, sent.messages)
    exchange.previous, exchange.conversation = sent.previous, openai_responses.conversation_of(body)
    if exchange.prompt or sent.previous:
        call = exchange.calls[-1]
        call.request = Request(markers, sent.parameters)
        # Where usage does not split the writes, a request that names only one lifetime decides it.
        lifetimes = {marker.lifetime for marker in markers} or {sent.parameters.get("ttl", 0)}
        if call.flags & Flag.LIFETIME_UNKNOWN and len(lifetimes) == 1:
            call.long_write = call.cache_write if lifetimes.pop() >= HOUR else 0
            call.flags &= ~Flag.LIFETIME_UNKNOWN


def _mark_program_calls(exchange: Exchange, pieces: list[Piece]) -> None:
    """Marks the definitions of the tools that a program called."""
    called = {x.block.tool for x in pieces if x.hidden and x.block and x.block.kind is Kind.TOOL_CALL}
    for place, block in enumerate(exchange.prompt if called else ()):
        if block.kind is Kind.TOOL_DEFINITION and block.tool in called:
            exchange.prompt[place] = replace(block, traits=block.traits | Trait.CALLED_BY_PROGRAM)


def _read_output(exchange: Exchange, pieces: list[Piece]) -> None:
    _mark_program_calls(exchange, pieces)
    if exchange.calls[-1].purpose:  # a compaction's output repeats the user's messages
        pieces = [piece for piece in pieces if piece.block and piece.block.kind is Kind.SUMMARY]
    for piece in pieces:
        if piece.block and not piece.hidden:
            if piece.item:
                exchange.items[fingerprint(json.encode(piece.item))] = len(exchange.output)
            exchange.output.append(piece.block)


def _dialect_by_shape(endpoint: Endpoint, body: Body, events: list[Json]) -> Dialect | None:
    first = events[0]
    if "choices" in first or "prompt_eval_count" in events[-1]:
        return openai_chat
    if body.anthropic_version or first.get("type") in ("message", "message_start"):
        return anthropic
    if first.get("object") == "response" or first.get("type") == "response.created":
        return openai_responses
    if "candidates" in first or "usageMetadata" in first:
        return gemini
    if endpoint.model or "stopReason" in first:
        return converse
    # Images, speech and reranking report usage in OpenAI's manner.
    return (
        openai_chat if any("usage" in event for event in events) or (body.model and body.messages) else None
    )


def _setup_of(endpoint: Endpoint, body: Body, answer: Json) -> Setup:
    model = model_of(endpoint, name_of(body.model), name_of(answer.get("model")))
    model = name_of(answer.get("routed_to")).rpartition("/")[2] or model
    own = endpoint.platform in _FIRST_PARTIES
    provider = maker_of(model) or (endpoint.platform if own else "")
    setup = Setup(name_of(model), provider, "" if own else endpoint.platform, region=endpoint.region)
    efforts = [one.get("effort") for one in (body.reasoning, body.output_config) if isinstance(one, dict)]
    tier = name_of(answer.get("service_tier"))
    if isinstance(body.background_options, dict):
        tier = name_of(body.background_options.get("completion_window")) or tier
    if tier == "provisioned" and endpoint.platform == "openrouter":
        tier = ""  # the contract is OpenRouter's; its customer pays the list price
    return replace(
        setup,
        effort=name_of(next(filter(None, efforts), body.reasoning_effort)),
        tier="" if tier in _ORDINARY_TIERS else tier,
    )


def _error_of(event: Json) -> str:
    """The type or code of an error inside a response that began well. Its message may quote the prompt."""
    error = event.get("error")
    if isinstance(error, dict):
        return name_of(error.get("type")) or name_of(str(error.get("code") or "")) or "error"
    if error or event.get("type") == "error":
        return name_of(event.get("code")) or "error"
    return next((name for name in event if name.endswith("Exception")), "")


def _where(fault: Exception) -> str:
    """Only the path: the rest of the message may quote content."""
    _, found, path = str(fault).rpartition(" - at ")
    return f" at {path}" if found and isinstance(fault, ValidationError) else ""
