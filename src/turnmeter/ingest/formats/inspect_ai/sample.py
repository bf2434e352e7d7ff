"""One Inspect sample as an attempt. Each model event shows its whole input; each agent gets a thread."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Raw, json
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.calls import identify, seconds, setup_of
from turnmeter.ingest.documents import parse
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.formats.inspect_ai.billing import Billing, call_of
from turnmeter.ingest.formats.inspect_ai.records import (
    Evaluation,
    Event,
    Message,
    Output,
    Part,
    Sample,
)
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Attempt, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers.blocks import content_block

_SCORER: Final = "scorer"
_OWN_CONTEXT: Final = ("agent", "handoff", "tool", "subtask")  # kinds of span
_ATTACHMENT: Final = "attachment://"
# Inspect's own readings of a score: correct, incorrect, partial, no answer, and yes or no.
_VERDICTS: Final = {"c": True, "yes": True, "true": True} | dict.fromkeys(
    ("i", "p", "n", "no", "false"), False
)


def threads_of(log: Log, evaluation: Evaluation, sample: Sample) -> Iterator[Thread]:
    name = sample.uuid or f"{evaluation.eval_id or evaluation.run_id}/{sample.id}/{sample.epoch}"
    main = Thread(name, "inspect", name, Depth.LOG, seconds(evaluation.created), evaluation.task)
    main.attempt = _attempt_of(evaluation, sample, name)
    messages, billing = _Messages(sample), Billing(evaluation)
    agents: dict[tuple[object, ...], _Agent] = {}
    has_main = False
    retried = [event for retry in sample.error_retries or () for event in retry.events or ()]
    for span, role, event in _model_events([*retried, *sample.events], {None: ("", "")}):
        role = role or _role_of(event)
        if (key := (span, role, str(event.model))) not in agents:
            thread = replace(main, id=f"{name}/{len(agents)}", parent=name, calls=[], compactions=[])
            thread.subagent = role or "agent"
            if role != _SCORER and not has_main:
                thread = main
                has_main = True
            agents[key] = _Agent(thread, messages, billing)
        try:
            agents[key].read(event)
        except TurnmeterError as error:
            log.report(0, f"a model event of sample {sample.id}: {error}")
    if not agents:
        for model, usage in sample.model_usage.items():
            call = call_of(usage, main.started, setup_of(model), Flag.SUMMED)
            call.purpose = "several steps"
            main.calls.append(identify(call, f"inspect:{name}:{model}"))
    yield from (agent.finish() for agent in agents.values() if agent.calls or agent.thread is main)
    if not has_main:
        yield main


def _role_of(event: Event) -> str:
    """Empty for a call of the solver itself."""
    if event.role:
        return str(event.role)
    return "" if event.origin in (None, "agent") else str(event.origin)


def _attempt_of(evaluation: Evaluation, sample: Sample, name: str) -> Attempt:
    """The first scorer decides, as it gives Inspect's headline figure."""
    attempt = Attempt(f"{evaluation.task}/{sample.id}", name)
    attempt.tags = {"eval": evaluation.task, "epoch": str(sample.epoch)}
    if sample.scores:
        attempt.criterion, score = next(iter(sample.scores.items()))
        value = score.value
        attempt.success = _VERDICTS.get(value.lower()) if isinstance(value, str) else None
        if isinstance(value, int | float) and 0 <= value <= 1:  # other scales have no known pass mark
            attempt.success = value == 1
    return attempt


def _model_events(
    events: list[Event], owners: dict[str | None, tuple[str, str]]
) -> Iterator[tuple[str, str, Event]]:
    """Each with the id and the name of the nearest span that has a context of its own."""
    for event in events:
        if event.event == "model":
            yield *owners.get(event.span_id, owners[None]), event
        elif event.event == "span_begin":
            owner = owners.get(event.parent_id, owners[None])
            if event.type in (_SCORER, "scorers"):
                owner = str(event.id), _SCORER
            elif event.type in _OWN_CONTEXT and owner[1] != _SCORER:
                owner = str(event.id), str(event.name)
            owners[str(event.id)] = owner
        elif event.event == "step" and event.type == _SCORER:
            owners[None] = "", _SCORER
        elif event.events:
            yield from _model_events(event.events, {None: (str(event.id), owners[None][1] or event.event)})


class _Messages:
    """A sample's messages by fingerprint, each decoded once however often it is sent."""

    def __init__(self, sample: Sample) -> None:
        self.by_name: dict[int, Message] = {}
        self._sample = sample
        self._names: dict[int, int] = {}  # by the fingerprint of a message as it is written
        self._pool: list[int] | None = None

    def sent_by(self, event: Event) -> list[int]:
        if not (event.input_refs and self._sample.events_data):
            return [self._name_of(raw) for raw in parse(event.input or b"[]", list[Raw])]
        self._pool = self._pool or [self._name_of(raw) for raw in self._sample.events_data.messages]
        names: list[int] = []
        for start, end in event.input_refs:
            names += self._pool[start:end]
        return names

    def add(self, message: Message) -> int:
        name = fingerprint(json.encode(replace(message, content=self._texts_of(message))))
        self.by_name[name] = message
        return name

    def text(self, value: Any) -> Any:
        """Long texts are stored apart."""
        is_stored = isinstance(value, str) and value.startswith(_ATTACHMENT)
        return self._sample.attachments.get(value.removeprefix(_ATTACHMENT), value) if is_stored else value

    def _texts_of(self, message: Message) -> str:
        return "\n".join(part.text or part.image or part.reasoning for part in _parts(message))

    def _name_of(self, raw: Raw) -> int:
        written = fingerprint(memoryview(raw))
        if written not in self._names:
            self._names[written] = self.add(parse(raw, Message))
        return self._names[written]


class _Agent(EditableThread):
    def __init__(self, thread: Thread, messages: _Messages, billing: Billing) -> None:
        super().__init__(thread)
        self._messages = messages
        self._billing = billing
        self._last_input: list[int] = []  # the last input, and its answer
        self._repeats: Counter[int] = Counter()
        self._tools = Raw()

    def read(self, event: Event) -> None:
        output = parse(event.output or b"{}", Output)
        # Inspect's own cache costs nothing. An answer without usage is a call of unknown cost.
        if event.cache == "read" or event.pending or not (output.usage or output.choices or event.error):
            return
        try:
            self._read_input(event)
        finally:  # the call was billed, whatever its input looks like
            for call in self._billing.calls_of(event, output, self.thread.id):
                self.add_call(call)
        if output.choices and not event.error:
            self._append([self._messages.add(output.choices[0].message)])

    def _read_input(self, event: Event) -> None:
        if event.tools != self._tools:
            self._tools = event.tools
            tools = parse(event.tools or b"[]", list[dict[str, Any]])
            self.set_prefix(
                [content_block(Kind.TOOL_DEFINITION, 0, x, tool=str(x.get("name"))) for x in tools]
            )
        names = self._messages.sent_by(event)
        if names[: len(self._last_input)] == self._last_input:
            self._append(names[len(self._last_input) :])
        else:
            self._last_input = []
            self._repeats = Counter()
            self.restate(self._append(names))

    def _append(self, names: list[int]) -> list[tuple[int, int]]:
        """Equal messages are told apart by how many came before."""
        turns = []
        for name in names:
            self._repeats[name] += 1
            turns.append(turn := (name, self._repeats[name]))
            if turn not in self.context:
                self.begin(turn)
                self._add_message(self._messages.by_name[name])
        self._last_input += names
        return turns

    def _add_message(self, message: Message) -> None:
        text_of = self._messages.text
        answers = message.tool_call_id if isinstance(message.tool_call_id, str) else ""
        for part in _parts(message):
            if part.type == "image":
                self.add_image(text_of(part.image), part.detail, answers)
            elif part.type == "reasoning":
                self.add(Kind.THINKING, text_of(part.reasoning), Trait.GENERATED)
            elif part.type == "tool_use":
                self.add(Kind.TOOL_RESULT, part.result, tool=part.name)
            elif part.type != "text":
                self.add_unseen(Kind.DOCUMENT)
            elif message.role == "tool":
                self.add_tool_result(answers, text_of(part.text), failed=bool(message.error))
            elif message.role == "user":
                self.add_prompt(text_of(part.text))
            elif message.role == "system":
                self.add(Kind.SYSTEM, text_of(part.text))
            else:
                self.add(Kind.TEXT, text_of(part.text), Trait.GENERATED)
        for asked in message.tool_calls or ():
            arguments = {name: text_of(value) for name, value in asked.arguments.items()}
            self.add_tool_call(asked.function, asked.id, json.encode(arguments))


def _parts(message: Message) -> list[Part]:
    return [Part(text=message.content)] if isinstance(message.content, str) else message.content
