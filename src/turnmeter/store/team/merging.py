"""Adds up, in Arrow, the tallies that a report would put in one row and price alike.

Python then prices thousands of sums, where a large team has millions of tallies.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnmeter.engine.tallies import Tally
from turnmeter.model.thread import Setup
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.reports.usage import PERIODS, date_of
from turnmeter.rules.prices.lookup import QUARTER_HOUR
from turnmeter.store.team.columns import from_arrow
from turnmeter.store.team.index import rows_at

# The fields, of a thread or a setup, that each of a report's groups reads.
_FIELDS: Final = {
    "session": ("agent", "session", "project"),
    "version": ("agent", "version"),
    **{name: (name,) for name in ("project", "branch", "effort", "agent", "subagent", "user")},
    **dict.fromkeys(("model", *PERIODS), ()),
}
_ONLY_NAMES: Final = ("branch", "effort", "version")  # the fields of a setup that change no figure
_EXTREMES: Final = {"time": "min", "smallest": "min", "largest": "max", "peak": "max"}
_NUMBERS: Final = [name for name in Tally.__struct_fields__ if name not in ("setup", "meters")]


def can_merge(grain: Grain) -> bool:
    return _FIELDS.keys() >= set(grain.by)


def merged(index: pa.Table, selection: Selection, grain: Grain) -> tuple[np.ndarray, list[Tally]]:
    """Each sum, and the row of one of its threads. Names that the grain ignores are those of that thread."""
    tallies = pc.list_flatten(index["tallies"])
    if not len(tallies):
        return np.empty(0, int), []
    rows = np.repeat(np.arange(len(index)), pc.list_value_length(index["tallies"]).to_numpy())
    table = pa.Table.from_struct_array(tallies).append_column("first", pa.array(np.arange(len(rows))))
    setups = pa.Table.from_struct_array(table["setup"])
    billing = setups.drop_columns(list(_ONLY_NAMES)).flatten()
    kinds = billing.append_column("first", table["first"]).group_by(billing.column_names)
    kinds = kinds.aggregate([("first", "list"), ("first", "min")]).sort_by("first_min")
    members = kinds["first_list"].combine_chunks()
    kind = np.empty(len(rows), int)
    kind[members.flatten().to_numpy()] = pc.list_parent_indices(members).to_numpy()
    examples = from_arrow(rows_at(table, kinds["first_min"].to_numpy())["setup"].combine_chunks(), Setup)
    dates, sizes = zip(*map(grain.prices.changes, examples), strict=True)

    quarters = table["time"].to_numpy() // QUARTER_HOUR * QUARTER_HOUR
    cuts = sorted({*(x for own in dates for x in own or ()), *_cuts(quarters, selection, grain)})
    is_hourly = np.array([own is None for own in dates])[kind]
    span = np.where(is_hourly, quarters, np.searchsorted(cuts, quarters, side="right"))
    steps = sorted({size for own in sizes for size in own})
    band, top_band = (np.searchsorted(steps, table[name].to_numpy()) for name in ("smallest", "largest"))
    names = {field for name in grain.by for field in _FIELDS[name]}
    if (band != top_band).any():  # the report prices such sessions call by call, so it must tell them apart
        names |= {"agent", "session"}
    keys = {
        "kind": kind,
        "span": np.where(np.isnan(quarters), -np.inf, span),
        "band": band,
        "top_band": top_band,
        "alone": np.where(table["meters"].is_valid().to_numpy(), table["first"].to_numpy(), -1),
        **{name: setups[name] if name in _ONLY_NAMES else index[name].take(rows) for name in names},
    }
    ways = {name: _EXTREMES.get(name, "sum") for name in _NUMBERS} | {"first": "min"}
    groups = pa.table(keys | {name: table[name] for name in ways}).group_by(list(keys))
    sums = groups.aggregate(list(ways.items())).sort_by("first_min")
    first = sums["first_min"].to_numpy()
    chosen = rows_at(table.select(["setup", "meters"]), first)
    columns = {name: sums[f"{name}_{ways[name]}"] for name in _NUMBERS}
    columns |= {name: chosen[name] for name in chosen.column_names}
    return rows[first], from_arrow(pa.table(columns).to_struct_array().combine_chunks(), Tally)


def _cuts(quarters: np.ndarray, selection: Selection, grain: Grain) -> Iterator[float]:
    """The moments at which the selection, or one of the report's periods, starts or ends."""
    yield from (time for time in (selection.since, selection.until) if time is not None)
    labels = [PERIODS[name] for name in grain.by if name in PERIODS]
    previous = None
    for time in np.unique(quarters[~np.isnan(quarters)]).tolist() if labels else ():
        period = [label(date_of(time, selection)) for label in labels]
        if period != previous:
            previous = period
            yield time
