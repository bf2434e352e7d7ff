"""Store whose threads have lost their names before any analysis sees them, so that no figure can leak one."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from sys import intern
from typing import Final, NamedTuple, TypeVar

from msgspec.structs import replace

from turnmeter.engine.tallies import Tally
from turnmeter.model.thread import Attempt, Block, Call, Depth, Setup, Thread
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Grain, Store
from turnmeter.reports.advice.options import CODING_AGENTS
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import Settings
from turnmeter.store.redaction import Redaction
from turnmeter.store.team.key import TeamKey

T = TypeVar("T")

_PURPOSES: Final = (
    "advisor",
    "cache creation",
    "compaction",
    "server pass",
    "session total",
    "title",
    "tool",
)
# Words that are not the user's.
_COMMON: Final = {
    "purpose": frozenset(_PURPOSES),
    "agent": CODING_AGENTS | {"api", "harbor", "inspect", "otel", "sheet"},
    "key": frozenset(("config", "tool_version")),
}
_NOBODY: Final = ("\0",)  # a filter that nothing passes; an empty one passes all


class _Key(TeamKey):
    def name(self, name: str) -> str:
        return super().name(name)[-10:]


class _Pseudonyms(Redaction):
    """Stricter than a team's disguise, since the readers are strangers. Fingerprints are never shown."""

    def __init__(self, secret: str) -> None:
        super().__init__(_Key(secret), shared=())

    def of(self, thread: Thread) -> Thread:
        hidden = self.thread(thread, self._name("user", thread.user))
        hidden.project = self._name("project", thread.project)
        hidden.agent = self._name("agent", thread.agent)
        return hidden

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
            target=self._name("target", block.target),
            via=self._name("target", block.via),
            other_files=tuple(self._name("target", path) for path in block.other_files),
        )


# One for each process. Its caches refer back to it, and workers never collect such cycles.
_pseudonyms: Final = lru_cache(1)(_Pseudonyms)


class _Session(NamedTuple):
    """All that filters read of a thread, in a fraction of its memory."""

    agent: str
    session: str
    project: str

    @classmethod
    def of(cls, thread: Thread) -> "_Session":
        return cls(intern(thread.agent), thread.session, intern(thread.project))

    def head(self) -> Thread:
        return Thread("", self.agent, self.session, Depth.COUNTS, project=self.project)


class AnonymousStore:
    """Its selections speak of pseudonyms: `scope` translates the user's."""

    def __init__(self, store: Store, secret: str, prices: Prices) -> None:
        self._store, self._secret, self._names = store, secret, _pseudonyms(secret)
        self._real_prices = prices
        sessions = {_Session.of(head) for head, _ in store.tallies(Selection())}
        self._sessions = {real: _Session.of(self._names.of(real.head())) for real in sessions}

    def scope(self, scope: Scope) -> Scope:
        translated = {}
        for field in ("agent", "project", "session"):
            if given := getattr(scope.selection, f"{field}s"):
                passes = Selection(**{f"{field}s": given}).has_thread
                names = {
                    getattr(hidden, field) for real, hidden in self._sessions.items() if passes(real.head())
                }
                translated[f"{field}s"] = tuple(sorted(names - {""})) or _NOBODY
        return Scope(
            replace(scope.selection, **translated), Prices(self._names.settings(scope.prices.settings))
        )

    def _real(self, selection: Selection) -> Selection:
        """It may take in more threads than were asked for, and never fewer."""
        if not selection.narrows_threads:
            return selection
        sessions = {
            real.session for real, hidden in self._sessions.items() if selection.has_thread(hidden.head())
        }
        return replace(selection, agents=(), projects=(), sessions=tuple(sessions) or _NOBODY)

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        if grain:  # threads are chosen below, so their sums must keep sessions apart
            grain = Grain(
                (*grain.by, "session") if selection.narrows_threads else grain.by, self._real_prices
            )
        for head, tallies in self._store.tallies(self._real(selection), grain):
            if selection.has_thread(hidden := self._names.of(head)):
                yield hidden, list(map(self._names.tally, tallies))

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return _hidden(self._names, selection, self._store.threads(self._real(selection), blocks))

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterable[T]:
        return self._store.map(
            partial(_apply, function, self._secret, selection), self._real(selection), blocks
        )


def _hidden(names: _Pseudonyms, selection: Selection, threads: Iterable[Thread]) -> Iterator[Thread]:
    return filter(selection.has_thread, map(names.of, threads))


def _apply(
    function: Callable[[Iterable[Thread]], T], secret: str, selection: Selection, threads: Iterable[Thread]
) -> T:
    return function(_hidden(_pseudonyms(secret), selection, threads))
