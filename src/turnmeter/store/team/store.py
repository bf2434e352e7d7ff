"""Pushed files as a store: every call once, whichever machines pushed it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from turnmeter.engine.duplicates import settle, standings
from turnmeter.engine.tallies import Tally, tallies_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Attempt, Setup, Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.store.ledger.packing import encode
from turnmeter.store.ledger.pool import batched, in_parallel
from turnmeter.store.team.columns import from_arrow, to_arrow
from turnmeter.store.team.index import file_id, read_index, rows_at, standing_rows
from turnmeter.store.team.key import HIDDEN, key_of_team
from turnmeter.store.team.layout import billed_keys, time_of
from turnmeter.store.team.merging import can_merge, merged
from turnmeter.store.team.objects import Entry
from turnmeter.store.team.overlaps import families
from turnmeter.store.team.parts import Batch, Part

T = TypeVar("T")

_CALLS_A_BATCH: Final = 20_000
_CALLS_SETTLED_AT_ONCE: Final = 200_000
_HEADS_AT_A_TIME: Final = 10_000


class TeamStore:
    def __init__(self, entries: Sequence[Entry], place: str) -> None:
        self._addresses = {file_id(entry): entry.address for entry in entries}
        self._files = {address: file for file, address in self._addresses.items()}
        self._settled: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        by_age = [file_id(x) for x in sorted(entries, key=lambda x: (time_of(x.address), x.address))]
        with read_index(entries, place) as index:
            turns = pc.index_in(index["file"], pa.array(by_age, pa.int64())).to_numpy()
            counted = _firsts_of_equals(index, turns)
            shared = families(index["keys"], counted)
        self.key_id: str = index["key_id"][0].as_py()
        index = index.drop_columns("keys")
        calls = _calls_in(index)
        revised = []
        for some in batched(shared, lambda family: int(calls[family].sum()), _CALLS_SETTLED_AT_ONCE):
            changed, replacements = self._settle(index, some, turns)
            counted[changed] = False
            revised.append(replacements)
        index = pa.concat_tables([rows_at(index, np.flatnonzero(counted)), *revised])
        self._index = index.combine_chunks()  # a copy, which lets go of the buffers that held the keys
        del index
        pa.default_memory_pool().release_unused()

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        index = self._selected(selection)
        if grain and can_merge(grain):
            rows, sums = merged(index, selection, grain)
            yield from zip(
                _heads(rows_at(index.drop_columns("tallies"), rows)), ([x] for x in sums), strict=True
            )
        else:
            batches = index.to_batches(_HEADS_AT_A_TIME)
            tallies = (own for batch in batches for own in from_arrow(batch["tallies"], list[Tally]))
            yield from zip(_heads(index), tallies, strict=True)

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return iter(Batch(self._parts(self._selected(selection)), blocks))

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterator[T]:
        batches = self.batches(selection, blocks)
        return in_parallel(function, batches, worthwhile=len(batches) > 1)

    def batches(self, selection: Selection, blocks: bool) -> list[Batch]:
        parts = self._parts(self._selected(selection))
        return [Batch(some, blocks) for some in batched(parts, lambda part: part.calls, _CALLS_A_BATCH)]

    def _settle(
        self, index: pa.Table, some: list[list[int]], turns: np.ndarray
    ) -> tuple[list[int], pa.Table]:
        """Decides which calls are copies. Returns the rows that change, and their replacements."""
        rows = sorted(row for family in some for row in family)
        table = rows_at(index, np.array(rows))
        places = list(zip(table["file"].to_pylist(), table["row"].to_pylist(), strict=True))
        parts = self._parts(table)
        in_order = ((self._files[part.address], row) for part in parts for row in part.rows)
        found = dict(zip(in_order, Batch(parts, blocks=False), strict=True))
        threads = {row: found[place] for row, place in zip(rows, places, strict=True)}
        standing, changed = standings(threads), set()
        for family in some:
            family.sort(key=lambda row: (standing[row], turns[row]))
            members = [threads[row] for row in family]
            holders = Counter(key for thread in members for key in billed_keys(thread))
            changed |= {family[at] for at in settle(members, {key for key in holders if holders[key] > 1})}
        revised = {}
        for at, (row, (file, place)) in enumerate(zip(rows, places, strict=True)):
            thread = threads[row]
            if row in changed and ((tallies := tallies_of(thread.calls)) or thread.attempt):
                self._settled[file][place] = encode(thread)
                revised[at] = tallies, thread.attempt
        table = rows_at(table, np.array(list(revised), int))
        for at, (name, declared) in enumerate((("tallies", list[Tally]), ("attempt", Attempt | None))):
            column = to_arrow([values[at] for values in revised.values()], declared)
            table = table.set_column(table.schema.get_field_index(name), name, column)
        return list(changed), table

    def _selected(self, selection: Selection) -> pa.Table:
        index = self._index
        if selection.narrows_threads:
            selection = replace(selection, projects=self._with_hashes(selection.projects))
            heads = _heads(index.select(["id", "agent", "session", "depth", "project"]))
            index = rows_at(index, np.flatnonzero(list(map(selection.has_thread, heads))))
        if selection.narrows_calls:
            index = rows_at(index, np.flatnonzero(_has_selected_calls(index["tallies"], selection)))
        return index

    def _with_hashes(self, projects: tuple[str, ...]) -> tuple[str, ...]:
        plain = [name for name in projects if not HIDDEN.fullmatch(name)]
        if not plain or not any(map(HIDDEN.fullmatch, self._index["project"].unique().to_pylist())):
            return projects
        if any(sign in name for name in plain for sign in "*?["):
            raise TurnmeterError(
                "a pattern cannot match hashed project names; give each project's folder name"
            )
        return (*projects, *map(key_of_team(self.key_id, "finding a hashed project by name").project, plain))

    def _parts(self, index: pa.Table) -> list[Part]:
        places = index.select(["file", "row"]).append_column("calls", pa.array(_calls_in(index)))
        files = places.group_by("file").aggregate([("row", "list"), ("calls", "sum")]).to_pylist()
        return sorted(
            Part(self._addresses[x["file"]], sorted(x["row_list"]), x["calls_sum"], self._settled[x["file"]])
            for x in files
        )


def _firsts_of_equals(index: pa.Table, turns: np.ndarray) -> np.ndarray:
    """Whether each row stands, and was pushed before all that equal it."""
    rows = np.flatnonzero(standing_rows(index).to_numpy())
    rows = rows[np.argsort(turns[rows], kind="stable")]
    firsts = np.zeros(len(index), bool)
    firsts[rows[np.unique(index["digest"].to_numpy()[rows], return_index=True)[1]]] = True
    return firsts


def _heads(index: pa.Table) -> Iterator[Thread]:
    for batch in index.to_batches(_HEADS_AT_A_TIME):
        yield from from_arrow(batch.to_struct_array(), Thread)


def _sum_by_row(tallies: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
    rows = np.repeat(np.arange(len(tallies)), pc.list_value_length(tallies).to_numpy())
    return np.bincount(rows, values, len(tallies)).astype(int)


def _calls_in(index: pa.Table) -> np.ndarray:
    calls = pc.struct_field(pc.list_flatten(index["tallies"]), "calls")
    return _sum_by_row(index["tallies"], calls.to_numpy())


def _has_selected_calls(tallies: pa.ChunkedArray, selection: Selection) -> np.ndarray:
    flat = pc.list_flatten(tallies)
    models, times = pc.struct_field(flat, ["setup", "model"]), pc.struct_field(flat, "time").to_numpy()
    timeless = Selection(models=selection.models)
    named = [model for model in models.unique().to_pylist() if timeless.has(None, Setup(model))]
    wanted = pc.is_in(models, pa.array(named, pa.string())).to_numpy()
    if selection.since is not None:
        wanted &= times >= selection.since
    if selection.until is not None:
        wanted &= times < selection.until
    return _sum_by_row(tallies, wanted) > 0
