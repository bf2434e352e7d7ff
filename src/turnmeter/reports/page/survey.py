"""The page's one pass over the threads: each is decoded and attributed once, whatever is drawn from it."""

from collections import defaultdict
from collections.abc import Iterable, Set
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec import Raw, json

from turnmeter.engine.attribution import attribute
from turnmeter.engine.cache.findings import Findings, examine
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.page.flame import Frame, content_frames, merged, owned
from turnmeter.reports.page.layers import layers_of
from turnmeter.reports.usage import UNKNOWN


class Drawn(NamedTuple):
    """Sorts a session's threads: the main ones first, then by time."""

    is_subagent: bool
    started: float
    layers: bytes  # as JSON


class _Part(NamedTuple):
    frames: bytes  # as JSON, since pickling so many would take longer than making them
    drawn: list[tuple[str, Drawn]]
    findings: Findings
    has_tasks: bool


def _survey(scope: Scope, sessions: Set[str], threads: Iterable[Thread]) -> _Part:
    owners, content, drawn, findings, has_tasks = [], [], [], Findings(), False
    for thread in threads:
        has_tasks |= bool(thread.attempt or thread.branch_attempts)
        findings.merge(found := examine(scope, [thread]))
        if any(map(scope.selection.bills, thread.calls)):
            attribution = attribute(thread, scope)
            content += (frames := content_frames(attribution.charges))
            owners.append(owned(thread, frames))
            if (session := thread.session or UNKNOWN) in sessions:
                layers = json.encode(layers_of(thread, attribution, found.misses, scope))
                drawn.append((session, Drawn(bool(thread.subagent), thread.started or 0, layers)))
    return _Part(json.encode((owners, merged(content))), drawn, findings, has_tasks)


class Survey:
    """Its workers start at once, so the caller can do other work before it calls `finish`."""

    def __init__(self, store: Store, scope: Scope, sessions_to_draw: Set[str], unfolded: Set[str]) -> None:
        """Of sessions that are not `unfolded`, only the totals are kept."""
        self._unfolded = unfolded
        parts = iter(store.map(partial(_survey, scope, sessions_to_draw), scope.selection))
        self._parts = chain(list(islice(parts, 1)), parts)
        self.owned: list[Frame] = []
        self.content: list[Frame] = []
        self.drawn: defaultdict[str, list[Drawn]] = defaultdict(list)
        self.findings = Findings()
        self.has_tasks = False

    def finish(self) -> "Survey":
        for part in self._parts:
            owners, content = json.decode(part.frames, type=tuple[list[Frame], list[Frame]])
            for session_frame in (frame for project in owners for frame in project.children):
                if (session_frame.name or UNKNOWN) not in self._unfolded:
                    session_frame.children = []
            self.owned += owners
            self.content += content
            for session, thread in part.drawn:
                self.drawn[session].append(thread)
            self.findings.merge(part.findings)
            self.has_tasks |= part.has_tasks
        return self

    def layers(self, session: str) -> dict[str, Any]:
        return {"threads": [Raw(thread.layers) for thread in sorted(self.drawn[session])]}
