"""Draws a session: its context as columns, one for each call or run of calls."""

from collections.abc import Iterator, Sequence
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.profile import heaviest_table, profile_table
from turnmeter.render.terminal.table import Column, Row, table, time_column
from turnmeter.reports.results import cells_of
from turnmeter.reports.timeline import IDLE_SECONDS, Step, ThreadSteps, Timeline

_HEIGHT: Final = 10
_AXIS: Final = 6
_LEGEND: Final = "█ read from the cache  ▒ written or uncached  C compaction  z idle  ▸ prompt"
_EVENTS_SHOWN: Final = 8


def draw_session(session: Timeline) -> str:
    parts = [draw_context(session)]
    if threads := _main_first(session):
        parts += [_events(threads[0].calls), _subagents(threads[1:])]
    parts.append(profile_table(session, ("kind",), 6))
    heaviest = heaviest_table(session.heaviest_blocks, names_sessions=False)
    return "\n\n".join(filter(None, [*parts, heaviest, text.notes(session.notes)]))


def draw_context(session: Timeline) -> str:
    """The title and the chart alone, which fit one screen."""
    title = text.headline(f"{session.agent} session {session.session}")
    heading = f"{title}\n{text.safe(text.shorten(session.project, text.screen_width()))}".rstrip()
    return "\n\n".join([heading, *("\n".join(_chart(main.calls)) for main in _main_first(session)[:1])])


def _main_first(session: Timeline) -> list[ThreadSteps]:
    threads = (thread for thread in session.threads if thread.calls)
    return sorted(threads, key=lambda thread: (bool(thread.subagent), -len(thread.calls)))


def _chart(calls: Sequence[Step]) -> Iterator[str]:
    room = min(text.screen_width(), 120) - _AXIS
    run = -(-len(calls) // room)
    thickness = max(1, min(3, room // len(calls)))
    groups = [calls[start : start + run] for start in range(0, len(calls), run)]
    peak = max(call.context for call in calls)
    # Of a run of calls, the one that missed the cache most is drawn.
    shown = [max(group, key=lambda call: call.context - call.cache_read) for group in groups]
    for level in range(_HEIGHT, 0, -1):
        floor = peak * (level - 0.5) / _HEIGHT if level > 1 else 0
        label = text.count(peak * level / _HEIGHT) if level % 5 == 0 else ""
        cells = "".join(_cell(call, floor, thickness) for call in shown)
        yield f"{text.style(f'{label:>4} ┤', dim=True)}{cells}".rstrip()
    yield (" " * _AXIS + "".join(_mark(group).ljust(thickness) for group in groups)).rstrip()
    times = " to ".join(text.minute(call.time) for call in (calls[0], calls[-1]) if call.time)
    scale = text.counted(len(calls), "call") + (f", {run} a column" if run > 1 else "")
    yield text.notes([f"Context of {scale}. {times}", _LEGEND])


def _cell(call: Step, floor: float, thickness: int) -> str:
    if call.cache_read > floor:
        return text.style("█" * thickness, fg=text.ACCENT)
    return text.style("▒" * thickness, fg="yellow") if call.context > floor else " " * thickness


def _is_idle(call: Step) -> bool:
    return (call.gap_seconds or 0) > IDLE_SECONDS


def _mark(calls: Sequence[Step]) -> str:
    if any(call.compacted for call in calls):
        return "C"
    return "z" if any(map(_is_idle, calls)) else "▸" if any(call.new_prompt for call in calls) else " "


def _events(calls: Sequence[Step]) -> str:
    events: list[Row] = [
        {
            **cells_of(call),
            "event": "compaction" if call.compacted else f"idle {text.duration(call.gap_seconds or 0)}",
            "written": call.cache_write + call.input,
        }
        for call in calls
        if call.compacted or _is_idle(call)
    ]
    costliest = sorted(events, key=lambda event: (not event["compacted"], -(event["cost_usd"] or 0)))[
        :_EVENTS_SHOWN
    ]
    columns = (
        time_column(),
        Column("event", "after"),
        Column("context", "context", text.count),
        Column("written", "not cached", text.count),
        Column("cost_usd", "that call", text.money),
    )
    title = "Gaps and compactions" + (
        f", the costliest of {len(events)}" if len(events) > len(costliest) else ""
    )
    return text.section(title, table(columns, sorted(costliest, key=lambda x: x["call"])))


def _subagents(threads: Sequence[ThreadSteps]) -> str:
    rows = [
        {
            **cells_of(thread),
            "time": calls[0].time,
            "calls": len(calls),
            "peak": max(call.context for call in calls),
        }
        for thread in sorted(threads, key=lambda thread: -(thread.cost_usd or 0))[:_EVENTS_SHOWN]
        if (calls := thread.calls)
    ]
    columns = (
        time_column("started"),
        Column("subagent", "subagent"),
        Column("calls", "calls", text.whole),
        Column("peak", "peak", text.count),
        Column("cost_usd", "cost", text.money),
    )
    title = "Other threads" + (f", the costliest of {len(threads)}" if len(threads) > len(rows) else "")
    return text.section(title, table(columns, rows))
