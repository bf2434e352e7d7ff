"""A store whose threads lose their names before any analysis sees them, so that no figure can leak one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import Final, TypeVar

from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Attempt, Block, Call, Setup, Thread
from turnmeter.query.dimensions import TAG, UNKNOWN
from turnmeter.query.labels import Labeller
from turnmeter.query.marks import head_for
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Grain, Store
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import Settings
from turnmeter.store.redaction import Redaction
from turnmeter.store.team.key import TeamKey

T = TypeVar("T")
V = TypeVar("V")

_PURPOSES: Final = (
    "advisor",
    "cache creation",
    "compaction",
    "server pass",
    "session total",
    "title",
    "tool",
)
_AGENTS: Final = """
    api claude-code cline codex copilot gemini-cli harbor inspect mini-swe-agent opencode otel pi roo sheet
"""
# Words that are not the user's.
_COMMON: Final = {
    "purpose": frozenset(_PURPOSES),
    "agent": frozenset(_AGENTS.split()),
    "key": frozenset(("config", "tool_version", "user")),
}
# These tools' targets must get the pseudonyms that the same names have in calls and threads.
_KINDS_OF_TARGET: Final = {"skill": "skill", "agent": "subagent", "task": "subagent"}
_NOBODY: Final = ("\0",)  # a filter that nothing passes; an empty one passes all


class _Key(TeamKey):
    def name(self, name: str) -> str:
        return super().name(name)[-10:]


class _Pseudonyms(Redaction):
    """Stricter than a team's redaction, since the readers are strangers. Fingerprints are never shown."""

    def __init__(self, secret: str) -> None:
        super().__init__(_Key(secret), shared=())

    def of(self, thread: Thread) -> Thread:
        hidden = self.thread(thread, self._name("user", thread.user))
        hidden.project = self._name("project", thread.project)
        hidden.agent = self._name("agent", thread.agent)
        return hidden

    def dimension(self, name: str) -> str:
        return TAG + self._name("key", name.removeprefix(TAG)) if name.startswith(TAG) else name

    def session(self, name: str) -> str:
        return self._id(name)

    def tally(self, tally: Tally) -> Tally:
        return replace(tally, setup=self._setup(tally.setup))

    def settings(self, settings: Settings) -> Settings:
        """The user's own prices follow their models and hosts to the new names."""

        def renamed(model: str, platform: str = "") -> dict[str, str]:
            setup = self._setup(Setup(model, platform=platform))
            return {"model": setup.model, "platform": setup.platform}

        return replace(
            settings,
            aliases={renamed(name)["model"]: renamed(x)["model"] for name, x in settings.aliases.items()},
            prices=tuple(replace(x, **renamed(x.model, x.platform)) for x in settings.prices),
            discounts=tuple(replace(x, **renamed(x.model, x.platform)) for x in settings.discounts),
        )

    def _hide(self, kind: str, name: str) -> str:
        if name in _COMMON.get(kind, ()):
            return name
        hidden = super()._hide(kind, name)
        return hidden if hidden == name or hidden.startswith("mcp__") else f"{kind}-{hidden}"

    def _id(self, name: str) -> str:
        return self._key.name(name)

    def _attempt(self, attempt: Attempt) -> Attempt:
        tags = {self._name("key", name): self._name("tag", value) for name, value in attempt.tags.items()}
        return replace(super()._attempt(attempt), tags=tags)

    def _call(self, call: Call) -> Call:
        hidden = super()._call(call)
        hidden.purpose = self._name("purpose", call.purpose)
        return hidden

    def _block(self, block: Block) -> Block:
        if not (block.tool or block.target):
            return block
        return replace(
            block,
            tool=self._name("tool", block.tool),
            target=self._name(_KINDS_OF_TARGET.get(block.tool.lower(), "target"), block.target),
            via=self._name("target", block.via),
            other_files=tuple(self._name("target", path) for path in block.other_files),
        )


# One for each process. Its caches refer back to it, and workers never collect such cycles.
_pseudonyms: Final = lru_cache(1)(_Pseudonyms)


class AnonymousStore:
    """Another store under pseudonyms. `scope` is the user's, with its filters translated into those."""

    def __init__(self, store: Store, secret: str, scope: Scope) -> None:
        self._store = store
        self._secret = secret
        self._real = scope
        self._names = _pseudonyms(secret)
        chosen = scope.selection
        if chosen.filtered.of_blocks:
            raise TurnmeterError(f"--{min(chosen.filtered.of_blocks)} does not combine with --anonymize")
        named = [*chosen.filtered.of_threads, *chosen.filtered.of_setups]
        translated = {self._names.dimension(name): {*self._passing(name)} or _NOBODY for name in named}
        selection = chosen.where(**dict.fromkeys(named, ())).where(**translated)
        self.scope = Scope(selection, Prices(self._names.settings(scope.prices.settings)))

    def _passing(self, name: str) -> Iterator[str]:
        """The pseudonyms of the labels that pass one of the user's filters."""
        chosen = self._real.selection.only([name])
        hidden = Labeller([self._names.dimension(name)])
        for thread, tallies in self._store.tallies(chosen, Grain((name,), self._real.prices)):
            for tally in chosen.tallies_in(thread, tallies):
                yield from hidden.thread(self._names.of(head_for(thread, tally.setup))).values()
                setup = self._names.tally(tally).setup
                yield from (entry.label(setup) or UNKNOWN for entry in hidden.of_setups.values())
            if not tallies:
                yield from hidden.thread(self._names.of(thread)).values()

    @cached_property
    def _real_sessions(self) -> dict[str, str]:
        sessions = {head.session for head, _ in self._store.tallies(Selection())}
        return {self._names.session(session) or UNKNOWN: session or UNKNOWN for session in sessions}

    def _widened(self, selection: Selection) -> Selection:
        """A selection of real names that takes in all that this one does, and perhaps more."""
        wider = replace(selection, filters={}, hashed={})
        if not selection.named("session"):
            return wider
        sessions = self._real_sessions.items()
        wanted = [real for hidden, real in sessions if selection.accepts("session", hidden)]
        return wider.where(session=wanted or _NOBODY)

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        if grain:  # the filters are applied below, so the sums must keep their labels apart
            by = (*grain.by, *selection.filters)
            grain = None if any(name.startswith(TAG) for name in by) else Grain(by, self._real.prices)
        for head, tallies in self._store.tallies(self._widened(selection), grain):
            if selection.has_thread(hidden := self._names.of(head)):
                shown = [self._names.tally(x) for x in tallies]
                if not selection.narrows_calls or selection.tallies_in(hidden, shown):
                    yield hidden, shown

    def lacking_subagents(self, selection: Selection) -> Iterable[Thread]:
        return _hidden(self._names, selection, self._store.lacking_subagents(self._widened(selection)))

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return _hidden(self._names, selection, self._store.threads(self._widened(selection), blocks))

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterable[T]:
        hiding = partial(_apply, function, self._secret, selection)
        return self._store.map(hiding, self._widened(selection), blocks)

    def analyse(
        self, function: Callable[[Scope, Iterable[Thread]], T], scope: Scope, blocks: bool = True
    ) -> Iterable[T]:
        """Nothing is kept, since the pseudonyms last for one run."""
        return self.map(partial(function, scope), scope.selection, blocks)

    def analyse_with(
        self,
        function: Callable[[Mapping[str, V], Scope, Iterable[Thread]], T],
        by_thread: Mapping[str, V],
        scope: Scope,
        blocks: bool = True,
    ) -> Iterable[T]:
        return self.analyse(partial(function, by_thread), scope, blocks)


def _hidden(names: _Pseudonyms, selection: Selection, threads: Iterable[Thread]) -> Iterator[Thread]:
    return map(selection.cut, filter(selection.has_thread, map(names.of, threads)))


def _apply(
    function: Callable[[Iterable[Thread]], T], secret: str, selection: Selection, threads: Iterable[Thread]
) -> T:
    return function(_hidden(_pseudonyms(secret), selection, threads))
