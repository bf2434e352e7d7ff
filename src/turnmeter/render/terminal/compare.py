"""Draws a comparison: the sides, the verdict, the reasons and the quality–cost curve."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_letters
from typing import Any, Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.render.terminal.tasks import cost_cell
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.breakdown import Change
from turnmeter.reports.tasks.comparison import Choice, Comparison, Verdict

MAX_SIDES: Final = len(ascii_letters)

_LETTERS: Final = ascii_letters.swapcase()
_LONGEST_NAME: Final = 20  # in a sentence; beyond it the sides go by their letters
_REASONS: Final = 6
_PLOT_WIDTH: Final = 48
_PLOT_HEIGHT: Final = 9


def _figure(key: str, show: Callable[[Any], str]) -> Callable[[Row], str | None]:
    return lambda side: None if side[key] is None else show(side[key])


def _spread(name: str) -> Callable[[Row], str | None]:
    keys = f"p50_{name}_seconds", f"p95_{name}_seconds"
    return lambda side: None if side[keys[0]] is None else ", ".join(text.duration(side[key]) for key in keys)


def _interval(ends: Sequence[float | None], show: Callable[[float], str] = text.money) -> str:
    return "–".join("∞" if end is None else show(end) for end in ends)


_LINES: Final[dict[str, Callable[[Row], str | None]]] = {
    "cost per success": lambda side: cost_cell(side, "cost_per_success_usd"),
    "  95% interval": _figure("cost_per_success_interval_usd", _interval),
    "per completed task": lambda side: cost_cell(side, "cost_per_completed_task_usd"),
    "per attempt": lambda side: cost_cell(side, "cost_per_attempt_usd"),
    "success rate": _figure("success_rate", text.percent),
    "  95% interval ": _figure("success_rate_interval", lambda ends: _interval(ends, text.percent)),
    "attempts": _figure("attempts", text.whole),
    "  no outcome": lambda side: text.whole(side["unknown"]) if side["unknown"] else None,
    "  refused": lambda side: text.whole(side["refusals"]) if side["refusals"] else None,
    "tasks": _figure("tasks", text.whole),
    "steps an attempt": _figure("steps_per_attempt", "{:,.1f}".format),
    "  input tokens": _figure("input_per_attempt", text.count),
    "  cache writes": _figure("cache_write_per_attempt", text.count),
    "  cache reads": _figure("cache_read_per_attempt", text.count),
    "  output tokens": _figure("output_per_attempt", text.count),
    "gap P50, P95": _spread("gap"),
    "latency P50, P95": _spread("latency"),
    "first token P50, P95": _spread("first_token"),
}


def draw_comparison(result: Comparison) -> str:
    sides = list(map(cells_of, result.sides))
    letters = {side["side"]: letter for side, letter in zip(sides, _LETTERS, strict=False)}
    names = letters if any(len(name) > _LONGEST_NAME for name in letters) else {x: x for x in letters}
    parts = ["\n".join(text.paragraph(name, f"{letter}  ") for name, letter in letters.items())]
    widest = max(len(cell(side) or "") for side in sides for cell in _LINES.values())
    abreast = max(1, (text.screen_width() - max(map(len, _LINES))) // (widest + 2))
    parts += [_abreast(sides[at : at + abreast], letters) for at in range(0, len(sides), abreast)]
    parts.append("\n".join(text.paragraph(warning, fg="yellow") for warning in result.warnings))
    for comparison in result.comparisons:
        parts.append(text.paragraph(_verdict(comparison, names), bold=True))
        if len(sides) == 2 or comparison.side == result.choice.side:
            pair = letters[comparison.against], letters[comparison.side]
            parts.append(change_table("Why: an attempt's bill", comparison.bill, pair))
            parts.append(change_table("Why: an attempt's content", comparison.content, pair))
    if len(sides) > 2 or result.choice.min_success:
        parts += [
            "\n".join(_curve(sides, letters)),
            text.paragraph(_choice(result.choice, names), bold=True),
        ]
    method = f"Intervals resample {result.resampled}{', in pairs' * result.paired} (seed {result.seed})."
    return "\n\n".join(filter(None, [*parts, text.notes([method, *result.notes])]))


def _abreast(sides: Sequence[Row], letters: dict[str, str]) -> str:
    names = [letters[side["side"]] for side in sides]
    lines = {title: list(map(cell, sides)) for title, cell in _LINES.items()}
    rows = [{"name": title, **dict(zip(names, x, strict=True))} for title, x in lines.items() if any(x)]
    return table([Column("name", ""), *(Column(name, name, str) for name in names)], rows)


def _verdict(comparison: Verdict, names: dict[str, str]) -> str:
    side, against, ratio = names[comparison.side], names[comparison.against], comparison.ratio
    if cheaper := names.get(comparison.cheaper or ""):
        verdict = f"{cheaper} is cheaper per success than {against if cheaper == side else side}."
    else:
        verdict = f"Per success, the data cannot tell {side} from {against}: {comparison.undecided_because}."
    if ratio is not None:
        ends = comparison.ratio_interval
        interval = f" (95% interval {_interval(ends, '{:.3g}'.format)})" if ends else ""
        verdict += f" A success costs {ratio:.3g} times as much with {side}{interval}."
    elif comparison.attempt_ratio is not None:
        verdict += f" An attempt costs {comparison.attempt_ratio:.3g} times as much with {side}."
    return verdict


def change_table(title: str, changes: Sequence[Change], names: tuple[str, str]) -> str:
    if not changes:
        return ""
    columns = (
        Column("name", ""),
        Column("before_tokens", f"tokens {names[0]}", text.count, spare=1),
        Column("after_tokens", f"tokens {names[1]}", text.count, spare=1),
        Column("before_usd", names[0], text.money),
        Column("after_usd", names[1], text.money),
        Column("change_usd", "change", lambda change: "+" * (change >= 0.00005) + text.money(change)),
    )
    cells = list(map(cells_of, changes))
    rows, rest = cells[:_REASONS], cells[_REASONS:]
    if rest:
        rows.append(
            {"name": f"{len(rest):,} more"} | {x.key: sum(r[x.key] for r in rest) for x in columns[1:]}
        )
    return f"{text.heading(title)}\n{table(columns, rows)}"


def _curve(sides: Sequence[Row], letters: dict[str, str]) -> Iterator[str]:
    points = [side for side in sides if side["success_rate"] is not None and side["cost_per_attempt_usd"]]
    if not points:
        return
    width = min(_PLOT_WIDTH, text.screen_width() - 12)
    costliest = max(side["cost_per_attempt_usd"] for side in points)
    low = min(0.8, *(side["success_rate"] // 0.2 * 0.2 for side in points))
    grid = [[" "] * (width + len(points)) for _ in range(_PLOT_HEIGHT)]
    for side in points:
        line = grid[round((1 - side["success_rate"]) / (1 - low) * (_PLOT_HEIGHT - 1))]
        at = line.index(" ", round(side["cost_per_attempt_usd"] / costliest * (width - 1)))
        line[at] = text.style(letters[side["side"]], bold=side["on_frontier"])
    yield text.heading("Success rate against the cost of an attempt")
    for index, line in enumerate(grid):
        rate = 1 - (1 - low) * index / (_PLOT_HEIGHT - 1)
        yield f"{'' if index % 4 else text.percent(rate):>4} │{''.join(line)}".rstrip()
    yield f"     └{'─' * width}"
    yield f"      $0{text.money(costliest):>{width - 2}}"
    best = sorted((side for side in points if side["on_frontier"]), key=lambda side: side["success_rate"])
    if best:
        yield text.paragraph(f"Best for their price: {', '.join(letters[side['side']] for side in best)}.")


def _choice(choice: Choice, names: dict[str, str]) -> str:
    floor = f"{choice.min_success * 100:g}%"
    if choice.side is None:
        need = f"succeeds {floor} of the time" if choice.min_success else "has a success"
        return f"No side whose cost is known {need}."
    said = f"Choose {choice.side}: it has the cheapest success"
    said += f" of those that reach {floor}." if choice.min_success else "."
    if not choice.surely_meets_min_success:
        said += f" Its true rate may still be under {floor}."
    if rivals := choice.not_told_apart_from:
        said += f" The data cannot tell it from {', '.join(names[rival] for rival in rivals)}."
    return said
