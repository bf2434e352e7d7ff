"""Picks each model call once from a tree of spans, and chains the calls that share a context."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.otel.otlp import Signal
from turnmeter.ingest.formats.otel.spans import Role, Span, span_of
from turnmeter.model.thread import PREAMBLE, Block, Call, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers.blocks import call_key

_MAX_DEPTH: Final = 100  # also ends a loop of parents
_OPEN_CHAINS: Final = 16  # how many of an agent's latest threads a call may continue
_CLOCK_SLACK: Final = 0.05
_GENERATED: Final = (Kind.TEXT, Kind.THINKING, Kind.TOOL_CALL)


class Traces:
    def __init__(self) -> None:
        self._spans: dict[tuple[str, str], Span] = {}  # a batch that was sent again replaces itself
        self._known: dict[tuple[Kind, int], Block] = {}

    def add(self, signal: Signal) -> None:
        span = span_of(signal)
        if span.role is Role.MODEL:  # each prompt repeats the last, so its blocks are kept once
            span.blocks = [
                self._known.setdefault((block.kind, block.fingerprint), block) for block in span.blocks
            ]
        if signal.is_span or span.facts.has_usage:
            self._spans[span.trace, span.id] = span

    def threads(self) -> Iterator[Thread]:
        calls = self._model_calls()
        exclusive = {span.emitter for span in calls if span.facts.proves_exclusive}
        tools = [span for span in self._spans.values() if span.role is Role.TOOL and not span.facts.has_usage]
        within = self._within([span for span in calls if span.role is not Role.MODEL])
        agents: dict[tuple[str, str, str], list[_Chain]] = defaultdict(list)
        for span in sorted(calls + tools, key=lambda span: span.start):
            session, agent, spawner = owner = self._owner(span)
            chains = agents[owner]
            if span.role is Role.TOOL and not span.facts.has_usage:
                if chains:
                    chains[-1].add_tool(span)
                continue
            call = _keyed(span.call(span.emitter in exclusive), span, within.get(id(span), []))
            if span.role is not Role.MODEL:
                # It sums calls that were not recorded, so it shows no context and no prompt's size.
                call.purpose = "agent total"
                call.flags |= Flag.SUMMED
            recent = range(len(chains))[-_OPEN_CHAINS:]
            fit, best = max(((chains[at].fit(span, call), at) for at in recent), default=(0, 0))
            if fit:
                chain = chains.pop(best)
            else:
                # Dated by its end: a parent ends after its child, so the child wins if they are in two files.
                thread = Thread(f"{span.trace}/{span.id}", "otel", session, Depth.COUNTS, span.end or None)
                thread.project, thread.subagent = span.service, (agent or "subagent") if spawner else ""
                chain = _Chain(thread)
            chains.append(chain)
            chain.add_span(span, call)
        for chains in agents.values():
            yield from (chain.finish() for chain in chains)

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_MAX_DEPTH):
            parent = self._spans.get((span.trace, span.parent))
            if parent is None or parent is span:
                return
            yield (span := parent)

    def _model_calls(self) -> list[Span]:
        """An agent's span repeats the sum of its calls, and instrumentations wrap one another."""
        spans = [span for span in self._spans.values() if span.role is Role.MODEL or span.facts.has_usage]
        repeats: set[int] = set()
        for span in spans:
            in_tool = False  # a call that a tool makes is not the call that asked for the tool
            for above in self._ancestors(span):
                in_tool |= above.role is Role.TOOL
                if in_tool and above.role is Role.MODEL:
                    continue
                if span.facts.has_usage or not above.facts.has_usage:
                    repeats.add(id(above))
                    _borrow(span, above)
                elif not span.failed:
                    repeats.add(id(span))
                    if above.role is Role.MODEL:
                        above.blocks = above.blocks or span.blocks
        answers: dict[tuple[object, ...], Span] = {}
        for span in spans:
            if id(span) not in repeats:
                identity = (span.trace, span.facts.response or span.id, span.facts.input, span.facts.output)
                _borrow(answers.setdefault(identity, span), span)
        return list(answers.values())

    def _within(self, totals: list[Span]) -> dict[int, list[str]]:
        """The ids of the spans under each of these."""
        within: dict[int, list[str]] = {id(span): [] for span in totals}
        for span in self._spans.values() if totals else ():
            for above in self._ancestors(span):
                within.get(id(above), []).append(span.id)
        return within

    def _owner(self, span: Span) -> tuple[str, str, str]:
        """The session, the agent's name, and the span that started the agent if it is a subagent."""
        line = [span, *self._ancestors(span)]
        session = next((str(above.facts.session) for above in line if above.facts.session), span.trace)
        agent = next((above.facts.agent for above in line if above.facts.agent), "")
        agents = [above for above in line[1:] if above.role is Role.AGENT]
        spawners = [above for above in line[1:] if above.role is Role.TOOL] + agents[:-1]
        return session, agent, spawners[0].id if spawners else ""


def _borrow(span: Span, other: Span) -> None:
    """Takes what only another span of the same call records."""
    same = (span.facts.input, span.facts.output) == (other.facts.input, other.facts.output)
    if same and other.role is Role.MODEL and other is not span:
        span.facts = span.facts.completed_by(other.facts)
        span.blocks = span.blocks or other.blocks


def _keyed(call: Call, span: Span, within: list[str]) -> Call:
    own = (call_key(f"{span.trace}/{span.id}", 0), *([call_key(call.id, call.prompt)] if call.id else []))
    # When a collector starts a new file between a span and its parent, the parent must not count again.
    below = (
        (call_key(f"{span.trace}/{span.parent}/below", 0),) if span.parent and span.facts.has_usage else ()
    )
    call.keys = own + below
    call.seeks = (*own, *(call_key(f"{span.trace}/{name}/below", 0) for name in (span.id, *within)))
    return call


class _Chain(ThreadBuilder):
    """A thread that further calls may continue."""

    def __init__(self, thread: Thread) -> None:
        super().__init__(thread)
        self._last: Call | None = None
        self._shown: list[Block] = []  # the latest prompt's messages

    def fit(self, span: Span, call: Call) -> int:
        """How well a call continues this thread; zero if it does not."""
        last = self._last
        if not last or not call.is_step:
            return int(not span.blocks or not last)
        if span.blocks or self._shown:
            return 2 * len(
                {block.fingerprint for block in span.blocks} & {b.fingerprint for b in self._shown}
            )
        # Without content: a context only grows, and has one call under way at a time.
        follows = (last.end or 0) <= (call.start or 0) + _CLOCK_SLACK
        return (
            last.prompt
            if follows and last.prompt <= call.prompt and last.setup.model == call.setup.model
            else 0
        )

    def add_tool(self, span: Span) -> None:
        if not self._shown:
            for block in span.blocks:
                block.enters = len(self.calls)
                block.traits |= Trait.ERROR if span.failed and block.kind is Kind.TOOL_RESULT else 0
                self.history.append(block)

    def add_span(self, span: Span, call: Call) -> None:
        if span.blocks and not call.purpose:
            self._show(span.blocks)
        if call.is_step:
            self._last = call
        self.add_call(call)

    def _show(self, blocks: list[Block]) -> None:
        """Makes the context equal to a recorded prompt."""
        preamble = next(at for at, block in enumerate(blocks) if block.kind not in PREAMBLE)
        self.set_prefix(blocks[:preamble])
        messages = blocks[preamble:]
        pairs = enumerate(zip(self._shown, messages, strict=False))
        kept = next((at for at, (old, new) in pairs if old.fingerprint != new.fingerprint), None)
        kept = min(len(self._shown), len(messages)) if kept is None else kept
        for block in self._shown[kept:]:
            block.leaves = len(self.calls)
        answer = bool(self._shown) and kept == len(self._shown)
        del self._shown[kept:]
        for block in messages[kept:]:
            answer = answer and block.kind in _GENERATED
            self._shown.append(
                replace(block, enters=len(self.calls), traits=block.traits | Trait.GENERATED * answer)
            )
            self.history.append(self._shown[-1])
