"""Draws what tasks cost."""

from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.report import Tasks

UNDEFINED: Final = "undefined"
NO_TASKS: Final = (
    "No tasks. Give the path of a benchmark run or a sheet, or name a session or branch with"
    " `turnmeter tasks mark`."
)

_COSTS: Final = (
    Column("p50_attempt_usd", "P50", str, spare=5),
    Column("p95_attempt_usd", "P95", str, spare=5),
    Column("cost_per_step_usd", "/step", str, spare=2),
    Column("cost_per_success_usd", "/success", str),
    Column("cost_per_completed_task_usd", "/task", str),
    Column("cost_usd", "cost", str),
)
_COUNTS: Final = (
    Column("attempts", "attempts", text.whole),
    Column("successes", "ok", text.whole),
    Column("unknown", "unknown", lambda count: text.whole(count) if count else ""),
    Column("success_rate", "rate", text.percent, spare=3),
    Column("wasted_share", "waste", text.percent, spare=4),
    Column("steps_per_completed_task", "steps", "{:,.1f}".format, spare=2),
)


def cost_cell(row: Row, key: str) -> str:
    """A plus marks a lower bound."""
    if row[key] is None:
        return "unpriced" if row["cost_usd"] is None else text.BLANK
    return text.money(row[key]) + ("+" if row["cost_is_lower_bound"] else "")


def draw_tasks(report: Tasks, by: tuple[str, ...], top: int) -> str:
    if not report.rows:
        return text.paragraph(" ".join([NO_TASKS, *report.notes]))
    rows = [_cells(cells_of(row)) for row in report.rows[:top]]
    if len(report.rows) > top:
        rows.append({by[0]: f"{len(report.rows) - top:,} more"})
    columns = [*(Column(name, name) for name in by), *_COUNTS, *_COSTS]
    drawn = table(columns, rows, _cells(cells_of(report.total)) if len(rows) > 1 else None)
    return "\n\n".join([drawn, _summary(cells_of(report.total)), text.notes(report.notes)])


def _cells(row: Row) -> Row:
    return {**row, "unpriced_tokens": 0} | {column.key: cost_cell(row, column.key) for column in _COSTS}


def _summary(total: Row) -> str:
    def cost(key: str) -> str:
        return cost_cell(total, key)

    lines = {
        "Tasks": f"{total['completed_tasks']:,} of {total['tasks']:,} completed",
        "Attempts": ", ".join(
            f"{total[key]:,} {word}"
            for key, word in (
                ("successes", "succeeded"),
                ("failures", "failed"),
                ("unknown", "unknown"),
                ("refusals", "refused"),
            )
            if total[key]
        ),
    }
    lines["Per completed task"] = cost("cost_per_completed_task_usd") if total["successes"] else UNDEFINED
    if total["steps_per_completed_task"] and total["cost_usd"]:
        steps = total["steps_per_completed_task"]
        lines["Per completed task"] += f" = {steps:,.1f} steps × {cost('cost_per_step_usd')} a step"
    lines["Per success"] = cost("cost_per_success_usd") if total["successes"] else UNDEFINED
    if total["cost_usd"]:
        lines["Per attempt"] = f"P50 {cost('p50_attempt_usd')}, P95 {cost('p95_attempt_usd')}"
        if total["tasks"] < total["attempts"]:
            lines["Per task"] = f"P50 {cost('p50_task_usd')}, P95 {cost('p95_task_usd')}"
        lines["Wasted"] = (
            f"{text.percent(total['wasted_share'])}: {cost('failed_usd')} on failed attempts,"
            f" {cost('retries_usd')} on retried calls"
        )
    if total["tool_fees_usd"] or total["calls_with_unpriced_fees"]:
        lines["Tool fees"] = text.money(total["tool_fees_usd"]) + "+" * bool(
            total["calls_with_unpriced_fees"]
        )
    if (recorded := total["recorded_cost_usd"]) is not None:
        lines["As the runs recorded"] = f"${recorded:,.4f}"
        if total["successes"]:
            lines["As the runs recorded"] += f", ${total['recorded_cost_per_success_usd']:,.5f} a success"
    return "\n".join(text.paragraph(value, f"{name:<22}") for name, value in lines.items())
