"""Adds up, in Arrow, the tallies that a report would put in one row and price alike.

Python then prices thousands of sums, where a large team has millions of tallies.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from turnmeter.engine.tallies import EXTREMES
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Setup
from turnmeter.query.labels import Labeller
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.rules.prices.lookup import QUARTER_HOUR
from turnmeter.store.team.columns import from_arrow
from turnmeter.store.team.index import heads_of, rows_at

_NUMBERS: Final = [name for name in Tally.__struct_fields__ if name not in ("setup", "meters")]


class FlatTallies:
    """All the tallies of an index as one table, with the thread and the setup of each."""

    def __init__(self, index: pa.Table) -> None:
        self.thread = np.repeat(np.arange(len(index)), pc.list_value_length(index["tallies"]).to_numpy())
        self.table = pa.Table.from_struct_array(pc.list_flatten(index["tallies"]))
        self.times = self.table["time"].to_numpy()
        columns = pa.Table.from_struct_array(self.table["setup"]).flatten()
        numbered = columns.append_column("row", pa.array(np.arange(len(columns))))
        groups = numbered.group_by(columns.column_names).aggregate([("row", "list"), ("row", "min")])
        groups = groups.sort_by("row_min")
        members = groups["row_list"].combine_chunks()
        self.setup = np.empty(len(columns), int)  # an index into `setups`
        self.setup[members.flatten().to_numpy()] = pc.list_parent_indices(members).to_numpy()
        examples = rows_at(self.table.select(["setup"]), groups["row_min"].to_numpy())
        self.setups = from_arrow(examples["setup"].combine_chunks(), Setup)

    def passes(self, selection: Selection) -> np.ndarray:
        """Whether each tally passes the selection's filters of calls."""
        of_setups = selection.only(selection.filtered.of_setups)
        passes = np.array([of_setups.has(None, setup) for setup in self.setups], bool)[self.setup]
        of_times = selection.of_times()
        quarters, quarter = np.unique(self.times // QUARTER_HOUR * QUARTER_HOUR, return_inverse=True)
        times = [None if np.isnan(time) else time for time in quarters.tolist()]
        passes &= np.array([of_times.has(time, Setup()) for time in times], bool)[quarter]
        return passes


def merged(index: pa.Table, selection: Selection, grain: Grain) -> tuple[np.ndarray, list[Tally]]:
    """Each sum, and the row of one of its threads. Names that the grain ignores are those of that thread."""
    flat = FlatTallies(index)
    table = flat.table.append_column("first", pa.array(np.arange(len(flat.thread))))
    keys = _keys(index, flat, selection, grain)
    ways = {name: EXTREMES[name].__name__ if name in EXTREMES else "sum" for name in _NUMBERS}
    ways["first"] = "min"
    groups = pa.table(keys | {name: table[name] for name in ways}).group_by(list(keys))
    sums = groups.aggregate(list(ways.items())).sort_by("first_min")
    first = sums["first_min"].to_numpy()
    chosen = rows_at(table.select(["setup", "meters"]), first)
    columns = {name: sums[f"{name}_{ways[name]}"] for name in _NUMBERS}
    columns |= {name: chosen[name] for name in chosen.column_names}
    return flat.thread[first], from_arrow(pa.table(columns).to_struct_array().combine_chunks(), Tally)


def _keys(index: pa.Table, flat: FlatTallies, selection: Selection, grain: Grain) -> dict[str, np.ndarray]:
    """Columns in which two tallies agree if they may be added up."""
    table, by = flat.table, [*grain.by, *selection.filters]
    dates, sizes = zip(*map(grain.prices.changes, flat.setups), strict=True)
    steps = sorted({size for own in sizes for size in own})
    band, top_band = (np.searchsorted(steps, table[name].to_numpy()) for name in ("smallest", "largest"))
    if (band != top_band).any():  # the report prices such sessions call by call, so it must tell them apart
        by += ["agent", "session"]
    if any(entry.per_agent for entry in Labeller(by).of_setups.values()):
        by.append("agent")
    labeller = Labeller(by, selection.zone)
    quarters = flat.times // QUARTER_HOUR * QUARTER_HOUR
    cuts = sorted({*(x for own in dates for x in own or ()), *_cuts(quarters, selection, labeller)})
    is_hourly = np.array([own is None for own in dates])[flat.setup]
    period = np.where(is_hourly, quarters, np.searchsorted(cuts, quarters, side="right"))
    # A thread with marked branches serves several attempts, so its tallies stay apart.
    is_split = index["branch_attempts"].is_valid().to_numpy()[flat.thread] & labeller.reads_attempts
    is_alone = is_split | table["meters"].is_valid().to_numpy()
    return {
        "thread": _thread_codes(index, labeller)[flat.thread],
        "setup": _codes(_identity(setup, labeller) for setup in flat.setups)[flat.setup],
        "period": np.where(np.isnan(quarters), -np.inf, period),
        "band": band,
        "top_band": top_band,
        "states_cost": table["recorded_cost"].is_valid().to_numpy(),
        "alone": np.where(is_alone, np.arange(len(is_alone)), -1),
    }


def _identity(setup: Setup, labeller: Labeller) -> Hashable:
    """Its labels, and the fields that can change a figure."""
    labels = [entry.label(setup) for entry in labeller.of_setups.values()]
    return replace(setup, branch="", effort="", version="", span=""), *labels


def _thread_codes(index: pa.Table, labeller: Labeller) -> np.ndarray:
    if not labeller.of_threads:
        return np.zeros(len(index), int)
    return _codes(tuple(labeller.thread(head).values()) for head in heads_of(index, labeller))


def _codes(values: Iterable[Hashable]) -> np.ndarray:
    """Equal values get equal numbers."""
    known: dict[Hashable, int] = {}
    return np.array([known.setdefault(value, len(known)) for value in values], int)


def _cuts(quarters: np.ndarray, selection: Selection, labeller: Labeller) -> Iterator[float]:
    """The moments at which the selection, or one of the report's periods, starts or ends."""
    yield from (time for time in (selection.since, selection.until) if time is not None)
    previous = None
    for time in np.unique(quarters[~np.isnan(quarters)]).tolist() if labeller.of_days else ():
        period = labeller.period(time)
        if period != previous:
            previous = period
            yield time
