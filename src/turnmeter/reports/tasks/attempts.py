"""Adds up what each attempt used, over all its threads.

An attempt is never cut in two, since part of its cost over all of its success would be too low. It counts in
the period in which it began, and any other filter takes it whole if one of its calls passes.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

from msgspec import Struct, field, json
from msgspec.structs import astuple, replace

from turnmeter.engine.samples import sample_of_calls
from turnmeter.model.cost import Money
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Attempt, Call, Depth, Flag, Record, Setup, Thread
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates

Key: TypeAlias = tuple[str, str]


class Effort(Record):
    """What an attempt adds up beside its usage and cost."""

    steps: int = 0
    retries: Money = 0  # the cost of calls that failed, or repeated one already billed
    recorded: Money = 0  # the cost that the source states
    unrecorded: int = 0  # calls for which it states none
    summed: int = 0  # calls that stand for several requests

    @classmethod
    def sum(cls, parts: Iterable["Effort"]) -> "Effort":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    def add(self, call: Call, rates: Rates) -> None:
        flags = call.flags
        self.steps += _does_work(call)
        self.summed += bool(flags & Flag.SUMMED)
        if call.recorded_cost is not None:
            self.recorded += call.recorded_cost
        elif not call.error and not flags & Flag.PART:
            self.unrecorded += 1
        # The try that ends a retry group did the work, though its body had been sent before.
        if call.error or (flags & Flag.SENT_TWICE and not call.retry_group):
            self.retries += rates.cost(call)


def _does_work(call: Call) -> bool:
    return not (call.flags & Flag.PART or call.purpose or call.error)


class Run(Struct, array_like=True, gc=False):
    """An attempt as it ran. Times are in seconds."""

    attempt: Attempt
    agent: str
    project: str
    session: str
    user: str
    spent: Sample
    effort: Effort = field(default_factory=Effort)
    setup: Setup = Setup()  # of its last step, in the thread with the most calls
    started: float | None = None
    ended: float | None = None
    peak: int = 0
    models: dict[str, int] = {}  # tokens of the main conversation
    remarks: tuple[str, ...] = ()  # what its prices leave out or assume
    gaps: list[float] = []
    latencies: list[float] = []
    first_tokens: list[float] = []
    passes_filters: bool = False
    has_calls: bool = False
    has_copies: bool = False
    has_content: bool = False
    nested: "list[Run]" = []  # the attempts made inside it, at any depth
    included: list[Key] = []  # those of them that are part of its figures

    @property
    def key(self) -> Key:
        return self.attempt.task, self.attempt.id

    @property
    def model(self) -> str:
        """The one that did most of the work."""
        return max(self.models, key=self.models.__getitem__, default="")

    def head(self) -> Thread:
        """What a dimension reads of a thread, for the attempt as a whole."""
        return Thread(
            "",
            self.agent,
            self.session,
            Depth.COUNTS,
            project=self.project,
            attempt=self.attempt,
            user=self.user,
        )

    def leading_call(self) -> Call:
        """What a dimension reads of a call, for the attempt as a whole."""
        return Call(self.started, replace(self.setup, model=self.model))

    @property
    def is_echo(self) -> bool:
        """The same work as another attempt's, seen again under a second name."""
        return self.has_copies and not self.has_calls

    @property
    def recorded_cost(self) -> Money | None:
        if self.attempt.recorded_cost is not None:
            return self.attempt.recorded_cost
        return self.effort.recorded if self.has_calls and not self.effort.unrecorded else None

    def merge(self, other: "Run") -> None:
        if other.attempt != self.attempt:
            self.attempt = _merged(self.attempt, other.attempt)
        self._add(other)

    def with_nested(self) -> "Run":
        """A copy whose figures include those of the attempts made inside it."""
        if not self.nested:
            return self
        whole = replace(
            self,
            nested=[],
            included=[run.key for run in self.nested],
            models=dict(self.models),
            gaps=list(self.gaps),
            latencies=list(self.latencies),
            first_tokens=list(self.first_tokens),
        )
        for run in self.nested:
            whole._add(run)
        return whole

    def _add(self, other: "Run") -> None:
        if other.spent.usage.calls > self.spent.usage.calls:
            self.agent = other.agent
            self.project = other.project or self.project
            self.session = other.session
            self.setup = other.setup
        self.spent = Sample.sum([self.spent, other.spent])
        self.effort = Effort.sum([self.effort, other.effort])
        self.note_times([time for time in (other.started, other.ended) if time is not None])
        self.peak = max(self.peak, other.peak)
        for model, tokens in other.models.items():
            self.models[model] = self.models.get(model, 0) + tokens
        self.remarks = tuple({*self.remarks, *other.remarks})
        self.gaps += other.gaps
        self.latencies += other.latencies
        self.first_tokens += other.first_tokens
        self.passes_filters |= other.passes_filters
        self.has_calls |= other.has_calls
        self.has_copies |= other.has_copies
        self.has_content |= other.has_content

    def note_times(self, times: list[float]) -> None:
        if times:
            self.started = min(*times, self.started or times[0])
            self.ended = max(*times, self.ended or times[0])


def _merged(one: Attempt, other: Attempt) -> Attempt:
    """Threads that were read before the attempt ended know less of it."""
    if one.success is None and other.success is not None:
        one, other = other, one
    return replace(
        one,
        criterion=one.criterion or other.criterion,
        refused=one.refused or other.refused,
        tags=other.tags | one.tags,
        recorded_cost=other.recorded_cost if one.recorded_cost is None else one.recorded_cost,
    )


def attempt_or_session(thread: Thread) -> Attempt:
    """Work that nobody named stands as an attempt with no task and no outcome."""
    return thread.attempt or Attempt("", f"{thread.agent}/{thread.session}")


def _run_of(thread: Thread, filters: Selection, prices: Prices) -> Run:
    calls = [call for call in thread.calls if not call.flags & Flag.COPY]
    spent = sample_of_calls(calls, prices)
    spent.usage.started = 0  # JSON has no infinity, and the run has its own times
    run = Run(attempt_or_session(thread), thread.agent, thread.project, thread.session, thread.user, spent)
    run.has_calls = bool(calls)
    run.has_copies = len(calls) < len(thread.calls)
    run.has_content = thread.depth > Depth.COUNTS and bool(calls)
    run.passes_filters = filters.has_thread(thread) and (
        not filters.narrows_calls or any(map(filters.bills, calls))
    )
    run.note_times([call.time for call in calls if call.time is not None] if calls else _birth(thread))
    for call in calls:
        rates, model = prices.of(call), call.setup.model
        run.effort.add(call, rates)
        if rates.missing or rates.assumptions:
            run.remarks = tuple({*run.remarks, *_remarks(call, rates)})
        leads = not (thread.subagent or call.purpose)
        run.models[model] = run.models.get(model, 0) + (call.prompt + call.output if leads else 0)
    _note_steps(run, filter(_does_work, calls))
    return run


def _note_steps(run: Run, steps: Iterable[Call]) -> None:
    idle_since = None
    for call in steps:
        run.setup = call.setup
        run.peak = max(run.peak, call.rated_prompt)
        if idle_since and (began := call.start or call.time) and began > idle_since:
            run.gaps.append(began - idle_since)
        idle_since = call.end or call.time
        if call.start and call.end:
            run.latencies.append(call.end - call.start)
        if call.start and call.first_token:
            run.first_tokens.append(call.first_token - call.start)


def _birth(thread: Thread) -> list[float]:
    return [thread.started] if thread.started else []


def _remarks(call: Call, rates: Rates) -> Iterable[str]:
    yield from rates.assumptions
    if rates.unpriced_tokens(call):
        yield f"{call.setup.model or 'An unnamed model'} lacks a price; add its rates in the settings."


def _runs_of(filters: Selection, scope: Scope, threads: Iterable[Thread]) -> bytes:
    """Packed, since pickling the runs would take longer than making them."""
    parts = (part for thread in threads for part in by_attempt(thread))
    return json.encode([_run_of(part, filters, scope.prices) for part in parts])


class Runs(NamedTuple):
    """Selected attempts, and the selected sessions that serve none."""

    attempts: list[Run]
    sessions: list[Run]
    notes: list[str]


def all_runs(store: Store, scope: Scope) -> list[Run]:
    """Of every period, and with those that fail the other filters: `select` chooses among them."""
    timeless = replace(scope.selection, since=None, until=None)
    runs: dict[Key, Run] = {}
    for batch in store.analyse(partial(_runs_of, timeless), Scope(Selection(), scope.prices), blocks=False):
        for run in json.decode(batch, type=list[Run]):
            if (known := runs.setdefault(run.key, run)) is not run:
                known.merge(run)
    for run in runs.values():
        for id, task in run.attempt.parents.items():
            if parent := runs.get((task, id)):
                parent.nested.append(run)
    return list(runs.values())


def outermost(runs: list[Run]) -> list[Run]:
    """The attempts with their nested ones included, so that each call is in exactly one.

    A parent with no outcome only groups other attempts, as a suite does. Where those are among the runs, they
    count by themselves, and the parent keeps only its own calls.
    """
    judged = {run.attempt.id for run in runs if run.attempt.success is not None}
    groups = {id for run in runs for id in run.attempt.parents} - judged
    return [
        run if run.attempt.id in groups else run.with_nested()
        for run in runs
        if judged.isdisjoint(run.attempt.parents) and (run.has_calls or run.attempt.id not in groups)
    ]


def select(runs: list[Run], selection: Selection, nested_apart: bool = False) -> Runs:
    """With `nested_apart`, every attempt stands by itself, with only its own calls."""
    notes = []
    echoes = sum(run.is_echo for run in runs if run.passes_filters and run.attempt.task)
    runs = [run for run in runs if run.passes_filters and not run.is_echo]
    if echoes:
        notes.append(f"{echoes:,} attempts only repeat calls that another is billed for, and are left out.")
    if selection.since is not None or selection.until is not None:
        since, until = selection.since or 0, selection.until or float("inf")
        spans = [(run, run.started, run.ended) for run in runs if run.started and run.ended]
        undated = len(runs) - len(spans)
        early = sum(start < since <= end for _, start, end in spans)
        late = sum(since <= start < until <= end for _, start, end in spans)
        runs = [run for run, start, _ in spans if since <= start < until]
        if early or late:
            notes.append(
                f"Attempts and sessions count whole, in the period in which they began: {late:,} ran past its"
                f" end and are included, and {early:,} began before it and are left out."
            )
        if undated:
            notes.append(f"{undated:,} attempts or sessions have no time, and belong to no period.")
    if selection.named("model") and any(len(run.models) > 1 for run in runs):
        notes.append("An attempt that used the chosen model counts whole, with its calls to other models.")
    elif selection.filtered.of_setups.keys() - {"model"} and any(run.attempt.task for run in runs):
        notes.append("An attempt counts whole if one of its calls passes the filters.")
    attempts, sessions = [x for x in runs if x.attempt.task], [x for x in runs if not x.attempt.task]
    if attempts and (outside := sum(run.spent.usage.calls for run in sessions)):
        notes.append(f"{outside:,} other calls belong to no task, and are no part of any task's cost.")
    return Runs(attempts if nested_apart else outermost(attempts), sessions, notes)


def runs_in(store: Store, scope: Scope) -> Runs:
    return select(all_runs(store, scope), scope.selection)
