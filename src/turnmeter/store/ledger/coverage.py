"""Tells whether some threads show all that a stored one does, so that they may replace it."""

from collections import defaultdict
from collections.abc import Iterable

from turnmeter.model.thread import Call, Flag, Thread


class Coverage:
    def __init__(self, threads: Iterable[Thread]) -> None:
        self._by_id: dict[str, Thread] = {}
        self._by_key: defaultdict[int, list[tuple[Thread, Call]]] = defaultdict(list)
        self._by_start: defaultdict[float, list[tuple[Thread, Call]]] = defaultdict(list)
        for thread in threads:
            self._by_id[thread.id] = thread
            for call in thread.calls:
                for key in call.keys:
                    self._by_key[key].append((thread, call))
                if call.start:
                    self._by_start[call.start].append((thread, call))

    def includes(self, stored: Thread, blocks: bool = True) -> bool:
        """Without `blocks`, their number is not compared, since two versions of a reader count them apart."""
        holders = self._holders_of(stored)
        if not holders:
            return False
        has_blocks = not blocks or sum(len(thread.blocks) for thread in holders) >= len(stored.blocks)
        return has_blocks and _has_facts_of(holders[0], stored)

    def _holders_of(self, stored: Thread) -> list[Thread]:
        """The threads that show its calls; none if any call is missing or poorer."""
        if not stored.calls:
            return [self._by_id[stored.id]] if stored.id in self._by_id else []
        holders: dict[int, Thread] = {}
        taken: set[int] = set()  # within a thread, equal keys are different calls
        for call in stored.calls:
            candidates = [pair for key in call.seeks for pair in self._by_key.get(key, ())]
            if call.flags & Flag.NO_USAGE and call.start:  # its answer may have come since, under other keys
                candidates += self._by_start.get(call.start, ())
            for thread, other in candidates:
                if id(other) not in taken and _has_figures_of(other, call):
                    taken.add(id(other))
                    holders[id(thread)] = thread
                    break
            else:
                return []
        return list(holders.values())


def _has_figures_of(call: Call, stored: Call) -> bool:
    lacks_usage = call.flags & Flag.NO_USAGE and not stored.flags & Flag.NO_USAGE
    lacks_model = stored.setup.model and not call.setup.model
    lacks_time = stored.time and not call.time
    return not (lacks_usage or lacks_model or lacks_time or call.output < stored.output)


def _has_facts_of(thread: Thread, stored: Thread) -> bool:
    starts_later = thread.started and stored.started and thread.started > stored.started
    lacks_name = any(getattr(stored, name) and not getattr(thread, name) for name in ("project", "parent"))
    return not (starts_later or lacks_name or _known_of_attempt(thread) < _known_of_attempt(stored))


def _known_of_attempt(thread: Thread) -> int:
    """0 for no attempt, 1 for one with no outcome, and 2 for one with its outcome."""
    return 1 + (thread.attempt.success is not None) if thread.attempt else 0
