"""Draws a profile: a tree of groups, then the waste that it can name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Final

from turnmeter.query.dimensions import PERIODS
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, session_column, table
from turnmeter.reports.profile import HeavyBlock, Profile, StaleRead, UnusedTool
from turnmeter.reports.results import MinorNote, cells_of

_SUMMED: Final = ("cost_usd", "share", "entry_usd", "carry_usd", "rebuild_usd", "tokens", "unpriced_tokens")
_NESTED_ROWS: Final = 5
_FINDINGS: Final = 5
_FIGURES: Final = (
    Column("bar", "", text.bar, spare=3, color=text.ACCENT),
    Column("share", "share", text.percent),
    Column("cost_usd", "cost", text.money),
    Column("entry_usd", "entry", text.money, spare=1),
    Column("carry_usd", "carry", text.money, spare=1),
    Column("rebuild_usd", "rebuild", text.money, spare=1),
    Column("tokens", "tokens", text.count, spare=2),
)
_LEGEND: Final = (
    "entry: a block's first call. carry: later reads from the cache. rebuild: sent again after a miss.",
    MinorNote("Totals are measured; their split among the blocks of one step is estimated."),
)


def draw_profile(profile: Profile, by: tuple[str, ...], top: int) -> str:
    parts = [profile_table(profile, by, top), heaviest_table(profile.heaviest_blocks)]
    if profile.unused_tools:
        columns = Column("tool", "tool"), Column("tokens", "tokens", text.count)
        parts.append(_finding("Tool definitions paid for and never called", columns, profile.unused_tools))
    if profile.stale_reads:
        title = "File reads carried after an edit or a re-read"
        parts.append(_finding(title, [Column("target", "file")], profile.stale_reads))
    return "\n\n".join(filter(None, [*parts, text.notes([*_LEGEND, *profile.notes])]))


def profile_table(profile: Profile, by: tuple[str, ...], top: int) -> str:
    return share_table(list(map(cells_of, profile.rows)), by, top, cells_of(profile.total))


def share_table(rows: Sequence[Row], by: tuple[str, ...], top: int, total: Row | None = None) -> str:
    tree = list(_tree(rows, by, top, 0))
    # The rest is no one thing, and its bar would dwarf those that are.
    longest = max((row["share"] for row in tree if "is_rest" not in row), default=0) or 1
    bars = [row if "is_rest" in row else row | {"bar": row["share"] / longest} for row in tree]
    return table([Column("name", " > ".join(by)), *_FIGURES], bars, total)


def heaviest_table(blocks: Sequence[HeavyBlock], top: int = _FINDINGS, names_sessions: bool = True) -> str:
    columns = (
        Column("name", "block"),
        *([session_column(spare=1)] if names_sessions else []),
        Column("tokens", "tokens", text.count),
        Column("calls", "calls", text.whole),
        Column("session_share", "of session", text.percent),
        Column("cost_usd", "cost", text.money),
    )
    rows = [{**cells_of(block), "name": _block_name(block)} for block in blocks[:top]]
    return text.section("Heaviest blocks", table(columns, rows))


def _block_name(block: HeavyBlock) -> str:
    is_named_result = block.tool and block.target and block.kind == "tool result"
    what = block.tool if is_named_result else f"{block.tool} {block.kind}"
    file = block.target.replace("\\", "/").rpartition("/")[2]
    return f"{what} {file}".strip()


def _finding(title: str, columns: Sequence[Column], rows: Sequence[UnusedTool | StaleRead]) -> str:
    cost = text.money(sum(row.cost_usd for row in rows))
    drawn = table([*columns, Column("cost_usd", "cost", text.money)], list(map(cells_of, rows[:_FINDINGS])))
    heading = text.headline(f"{title}: {len(rows):,} in all, {cost}")
    return f"{heading}\n{drawn}"


def _tree(rows: Sequence[Row], by: tuple[str, ...], top: int, depth: int) -> Iterator[dict[str, Any]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row[by[depth]]].append(row)
    sums = {name: _sum(members) for name, members in groups.items()}
    ranked = sorted(groups, key=lambda name: -sums[name]["cost_usd"])
    shown = ranked if len(ranked) <= top + 1 else ranked[:top]
    indent = "  " * depth
    for name in sorted(shown) if by[depth] in PERIODS else shown:
        if not (depth and len(ranked) == 1 and name.startswith("(")):  # it would only repeat its parent
            yield {"name": indent + text.shorten(name, 44), **sums[name]}
        if depth + 1 < len(by):
            yield from _tree(groups[name], by, min(top, _NESTED_ROWS), depth + 1)
    if rest := ranked[len(shown) :]:
        yield {"name": f"{indent}{len(rest):,} more", "is_rest": True, **_sum([sums[name] for name in rest])}


def _sum(rows: Sequence[Row]) -> dict[str, Any]:
    return {key: sum(row[key] or 0 for row in rows) for key in _SUMMED}
