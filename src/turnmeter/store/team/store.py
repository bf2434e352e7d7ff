"""Pushed files as a store: every call once, whichever machines pushed it."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from turnmeter.engine.duplicates import deduplicate, priority
from turnmeter.engine.subagents import subagents_with_logs, with_missing_spawns
from turnmeter.engine.tallies import tallies_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Attempt, Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.store.batches import Batch, BatchedStore, stable_batches
from turnmeter.store.ledger.packing import encode
from turnmeter.store.ledger.pool import batched
from turnmeter.store.team.columns import from_arrow, to_arrow
from turnmeter.store.team.index import HEADS_AT_A_TIME, file_id, heads_of, read_index, rows_at, standing_rows
from turnmeter.store.team.key import HIDDEN, key_of_team
from turnmeter.store.team.layout import billed_keys, time_of
from turnmeter.store.team.merging import FlatTallies, merged
from turnmeter.store.team.objects import Entry
from turnmeter.store.team.overlaps import families
from turnmeter.store.team.parts import Part, PushedThreads

_CALLS_A_BATCH: Final = 20_000
_SELECTIONS_KEPT: Final = 4
_CALLS_DEDUPLICATED_AT_ONCE: Final = 200_000


class TeamStore(BatchedStore):
    def __init__(self, entries: Sequence[Entry], place: str, keeps_results: bool = True) -> None:
        self._keeps_results = keeps_results
        self._selections = deque[tuple[Selection, pa.Table]](maxlen=_SELECTIONS_KEPT)
        self._addresses = {file_id(entry): entry.address for entry in entries}
        self._files = {address: file for file, address in self._addresses.items()}
        self._deduplicated: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        by_age = [file_id(x) for x in sorted(entries, key=lambda x: (time_of(x.address), x.address))]
        with read_index(entries, place) as index:
            turns = pc.index_in(index["file"], pa.array(by_age, pa.int64())).to_numpy()
            counted = _firsts_of_equals(index, turns)
            shared = families(index["keys"], counted)
        self.key_id: str = index["key_id"][0].as_py()
        index = index.drop_columns("keys")
        calls = _calls_in(index)
        revised = []
        for some in batched(shared, lambda family: int(calls[family].sum()), _CALLS_DEDUPLICATED_AT_ONCE):
            changed, replacements = self._deduplicate(index, some, turns)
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
        if grain and _calls_in(index).any():
            rows, sums = merged(index, selection, grain)
            heads = heads_of(rows_at(index.drop_columns("tallies"), rows))
            return zip(heads, ([tally] for tally in sums), strict=True)
        batches = index.to_batches(HEADS_AT_A_TIME)
        tallies = (own for batch in batches for own in from_arrow(batch["tallies"], list[Tally]))
        return zip(heads_of(index), tallies, strict=True)

    def lacking_subagents(self, selection: Selection) -> Iterable[Thread]:
        """Decodes only the columns that say so, where all tallies would take many seconds."""
        if not len(pc.list_flatten(self._index["spawns"])):
            return ()
        names = self._index.select(["id", "agent", "session", "depth", "subagent", "subagent_id"])
        parents = self._selected(selection).drop_columns("tallies")
        parents = rows_at(parents, np.flatnonzero(pc.list_value_length(parents["spawns"]).fill_null(0)))
        return with_missing_spawns(heads_of(parents), subagents_with_logs(heads_of(names)))

    def batches(self, selection: Selection, blocks: bool) -> list[Batch]:
        named = ((part, part.address, part.calls) for part in self._parts(self._selected(selection)))
        return [
            Batch(
                partial(PushedThreads, parts, blocks),
                calls=sum(part.calls for part in parts),
                # A file's name holds the hash of its content.
                digest=xxh3_64_intdigest(encode(parts)) if self._keeps_results else None,
                is_whole=all(part.is_whole for part in parts) and not selection.filtered.reads_attempts,
                has_undated_calls=any(part.has_undated_calls for part in parts),
            )
            for parts in stable_batches(named, _CALLS_A_BATCH)
        ]

    def _deduplicate(
        self, index: pa.Table, some: list[list[int]], turns: np.ndarray
    ) -> tuple[list[int], pa.Table]:
        """Decides which calls are copies. Returns the rows that change, and their replacements."""
        rows = sorted(row for family in some for row in family)
        table = rows_at(index, np.array(rows))
        places = list(zip(table["file"].to_pylist(), table["row"].to_pylist(), strict=True))
        parts = self._parts(table)
        in_order = ((self._files[part.address], row) for part in parts for row in part.rows)
        found = dict(zip(in_order, PushedThreads(parts, blocks=False), strict=True))
        threads = {row: found[place] for row, place in zip(rows, places, strict=True)}
        ranks, changed = priority(threads), set()
        for family in some:
            family.sort(key=lambda row: (ranks[row], turns[row]))
            members = [threads[row] for row in family]
            holders = Counter(key for thread in members for key in billed_keys(thread))
            shared = {key for key in holders if holders[key] > 1}
            changed |= {family[at] for at in deduplicate(members, shared)}
        revised = {}
        for at, (row, (file, place)) in enumerate(zip(rows, places, strict=True)):
            thread = threads[row]
            if row in changed and ((tallies := tallies_of(thread.calls)) or thread.attempt):
                self._deduplicated[file][place] = encode(thread)
                revised[at] = tallies, thread.attempt
        table = rows_at(table, np.array(list(revised), int))
        for at, (name, declared) in enumerate((("tallies", list[Tally]), ("attempt", Attempt | None))):
            column = to_arrow([values[at] for values in revised.values()], declared)
            table = table.set_column(table.schema.get_field_index(name), name, column)
        return list(changed), table

    def _selected(self, selection: Selection) -> pa.Table:
        """A search asks for the same few selections again and again, and each looks at every thread."""
        for known, rows in self._selections:
            if known == selection:
                return rows
        rows = self._select(selection)
        self._selections.append((selection, rows))
        return rows

    def _select(self, selection: Selection) -> pa.Table:
        index = self._index
        if selection.narrows_threads:
            for name, entry in selection.filtered.of_threads.items():
                self._check_hashes(selection, name, map(entry.label, heads_of(index, selection.filtered)))
            passes = list(map(selection.has_thread, heads_of(index, selection.filtered)))
            index = rows_at(index, np.flatnonzero(passes))
        if not selection.narrows_calls:
            return index
        if not _calls_in(index).any():
            return index.slice(0, 0)
        flat = FlatTallies(index)
        for name, of_setup in selection.filtered.of_setups.items():
            self._check_hashes(selection, name, map(of_setup.label, flat.setups))
        selected = flat.passes(selection)
        left_out = pa.array(_sum_by_row(index["tallies"], ~selected))
        rows = np.flatnonzero(_sum_by_row(index["tallies"], selected))
        return rows_at(index.append_column("left_out", left_out), rows)

    def _check_hashes(self, selection: Selection, name: str, labels: Iterable[str]) -> None:
        """A name that was pushed as a hash can be found only whole, and only with the team's key."""
        plain = [given for given in selection.named(name) if not HIDDEN.fullmatch(given) and given != UNKNOWN]
        if name == "session" or not plain:
            return
        distinct = set(labels) - {""}
        if distinct.issuperset(plain) or not any(map(HIDDEN.fullmatch, distinct)):
            return
        if any(sign in given for given in plain for sign in "*?["):
            raise TurnmeterError(f"a pattern cannot match hashed {name} names; give each name in full")
        key_of_team(self.key_id, f"finding a hashed {name} by name")

    def _parts(self, index: pa.Table) -> list[Part]:
        tallies = index["tallies"]
        is_undated = pc.struct_field(pc.list_flatten(tallies), "time").is_null().to_numpy()
        counts = {
            "calls": _calls_in(index),
            "left_out": index["left_out"] if "left_out" in index.column_names else np.zeros(len(index), int),
            "undated": _sum_by_row(tallies, is_undated),
        }
        places = pa.table({"file": index["file"], "row": index["row"], **counts})
        files = places.group_by("file").aggregate([("row", "list"), *((name, "sum") for name in counts)])
        return sorted(
            Part(
                self._addresses[file["file"]],
                sorted(file["row_list"]),
                file["calls_sum"],
                is_whole=not file["left_out_sum"],
                has_undated_calls=bool(file["undated_sum"]),
                deduplicated=self._deduplicated[file["file"]],
            )
            for file in files.to_pylist()
        )


def _firsts_of_equals(index: pa.Table, turns: np.ndarray) -> np.ndarray:
    """Whether each row stands, and was pushed before all that equal it."""
    rows = np.flatnonzero(standing_rows(index).to_numpy())
    rows = rows[np.argsort(turns[rows], kind="stable")]
    firsts = np.zeros(len(index), bool)
    firsts[rows[np.unique(index["digest"].to_numpy()[rows], return_index=True)[1]]] = True
    return firsts


def _sum_by_row(tallies: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
    rows = np.repeat(np.arange(len(tallies)), pc.list_value_length(tallies).to_numpy())
    return np.bincount(rows, values, len(tallies)).astype(int)


def _calls_in(index: pa.Table) -> np.ndarray:
    calls = pc.struct_field(pc.list_flatten(index["tallies"]), "calls")
    return _sum_by_row(index["tallies"], calls.to_numpy())
