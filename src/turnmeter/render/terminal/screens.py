"""Draws the image figures of an agent: one table for its steps, and one for its tasks."""

from collections.abc import Sequence
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.images.screens import Screens
from turnmeter.reports.results import cells_of

_PER_STEP: Final = (
    Column("frame", "frame", str),
    Column("images", "images", text.whole, spare=2),
    Column("tokens_per_image", "each", text.count, spare=3),
    Column("visual_tokens_per_step", "a step", text.count),
    Column("image_cache_hit_rate", "hit", text.percent),
    Column("image_share_of_input", "share", text.percent),
    Column("cost_usd", "cost", text.money, spare=1),
)
_PER_TASK: Final = (
    Column("attempts", "attempts", text.whole),
    Column("completed_tasks", "done", text.whole, spare=1),
    Column("steps_per_task", "steps", text.whole),
    Column("image_reads_per_completed_task", "reads", text.count),
    Column("p50_image_tokens_per_task", "P50", text.count),
    Column("p95_image_tokens_per_task", "P95", text.count),
)
_LEGEND: Final = (
    "frame: the commonest size. each: an image's tokens. a step: image tokens in a call, resent ones "
    "included. hit: those read from the cache. share: of all input. reads: images sent for each completed "
    "task. P50, P95: a task's image tokens."
)


def draw_screens(result: Screens, by: tuple[str, ...]) -> str:
    rows = list(map(cells_of, result.rows))
    if not rows:
        return "No call sent an image."
    total = cells_of(result.total) if len(rows) > 1 else None
    tasks = [row for row in rows if row["attempts"]]
    return "\n\n".join(
        (
            f"{text.heading('Per step')}\n{_sections(_PER_STEP, by, rows, total)}",
            f"{text.heading('Per task')}\n{_sections(_PER_TASK, by, tasks, total)}",
            text.notes([_LEGEND, *result.notes]),
        )
    )


def _sections(figures: Sequence[Column], by: tuple[str, ...], rows: Sequence[Row], total: Row | None) -> str:
    """Only the last name is a column. The others head a section, which leaves the width for figures."""
    lines = table([Column(by[-1], by[-1]), *figures], rows, total).split("\n")
    titles = ["", *(", ".join(row[name] for name in by[:-1]) for row in rows)]
    for at in range(len(rows), 0, -1):
        if titles[at] != titles[at - 1]:
            lines.insert(at, text.style(text.shorten(text.safe(titles[at]), text.screen_width()), bold=True))
    return "\n".join(lines)
