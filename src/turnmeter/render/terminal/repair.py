"""Draws what a repair of the ledger saved and what it lost."""

from collections.abc import Iterator
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.store.ledger.repair import Repair

_SESSIONS_SHOWN: Final = 20
_IF_UNREADABLE: Final = {
    "marks": "Marks of tasks may be missing; `turnmeter tasks` shows those that are left.",
    "forgotten": "Forgotten calls may have come back from their logs.",
    "pushes": "A push may no longer withdraw all that this ledger pushed before.",
}


def draw_repair(repair: Repair, calls: int) -> str:
    """`calls` is how many the ledger holds now that the logs were read again."""
    saved = f"Saved {text.counted(repair.saved, 'thread')}. "
    saved += f"With the logs that still exist, the ledger now holds {text.counted(calls, 'call')}."
    kept = (
        f"The damaged file is kept as {text.safe(repair.damaged_copy)}; delete it when you no longer need it."
    )
    return "\n".join([saved, *(list(_losses(repair)) or ["No call was lost."]), kept])


def _losses(repair: Repair) -> Iterator[str]:
    if repair.without_calls:
        yield f"Lost {text.counted(sum(calls for _, calls in repair.without_calls), 'call')}:"
        for thread, calls in repair.without_calls[:_SESSIONS_SHOWN]:
            yield text.safe(
                f"  {calls:,} of {thread.agent} session {thread.session} {thread.project}".rstrip()
            )
        if len(repair.without_calls) > _SESSIONS_SHOWN:
            yield f"  and those of {text.counted(len(repair.without_calls) - _SESSIONS_SHOWN, 'more thread')}"
    if repair.unknown:
        yield f"Lost {text.counted(repair.unknown, 'thread')} of unknown size, unless their logs still exist."
    elif {"threads", "calls"} <= set(repair.unreadable_tables):
        yield "Calls that left no trace in the file are lost, unless their logs still exist."
    if repair.without_names:
        threads = text.counted(len(repair.without_names), "thread")
        yield f"Lost the agent, session and project of {threads}. Their calls count, under `--agent unknown`."
    if repair.without_blocks:
        threads = text.counted(len(repair.without_blocks), "thread")
        yield f"Lost the blocks of {threads}. Their calls count, but only their logs can explain them."
    yield from (loss for table, loss in _IF_UNREADABLE.items() if table in repair.unreadable_tables)
