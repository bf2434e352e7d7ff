import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any

import click
from msgspec.structs import replace

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.amounts import SHARE
from turnmeter.cli.options.common import filter_options, spark_option
from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.render.terminal.compare import MAX_SIDES, draw_comparison
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.attempts import Run, Runs, all_runs, select
from turnmeter.reports.tasks.comparison import Side, SideFigures, compare
from turnmeter.reports.tasks.groups import grouped
from turnmeter.reports.tasks.sides import runs_named
from turnmeter.store.inputs import Inputs


@click.command("compare")
@click.argument("names", nargs=-1, metavar="A B [C]...", type=click.Path())
@click.option("--by", metavar="NAME", help="Make a side of each config, model or other tag in the paths.")
@click.option(
    "--from", "sources", multiple=True, type=click.Path(), help="Where tags and periods are looked up."
)
@click.option("--demo", is_flag=True, help="Look them up in made-up sessions.")
@spark_option
@click.option("--min-success", type=SHARE, default="0", help="Choose among sides that reach this rate: 80%.")
@click.option("--all-tasks", is_flag=True, help="Keep the tasks that only some sides hold.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", show_default=True, help="For the bootstrap."
)
@filter_options
@output_options
def command(
    names: tuple[str, ...],
    by: str | None,
    sources: tuple[str, ...],
    demo: bool,
    spark: str | None,
    scope: Scope,
    output: Output,
    **options: Any,
) -> None:
    """Which configuration is cheaper per success, and why.

    A side is a path, a tag or a period. Each is set against the first.

    \b
      turnmeter compare runs/old runs/new
      turnmeter compare config=v1 config=v2
      turnmeter compare 2026-06 2026-07-01..2026-07-14
      turnmeter compare runs.csv --by model --min-success 80%
    """
    if not by and not 2 <= len(set(names)) == len(names) <= MAX_SIDES:
        raise click.UsageError(f"Name 2 to {MAX_SIDES} different sides, or give --by.")
    shared = inputs_of(sources + names if by else sources, demo, spark)
    with ExitStack() as stack:
        finder = _Finder(stack, replace(shared, paths=(*sources, *names), demo=False).scope(scope), shared)
        sides = finder.split(by) if by else list(finder.named(names))
        result = compare(sides, scope, **options)
    result.notes = [*finder.notes, *result.notes]
    if output.format == "csv":
        result.notes = [*result.warnings, *result.notes]
    output.emit(result, list(map(_flat, result.sides)), lambda: draw_comparison(result))


class _Finder:
    """Turns names into sides, and keeps their stores open."""

    def __init__(self, stack: ExitStack, scope: Scope, shared: Inputs) -> None:
        self.scope, self.shared = scope, shared
        self.notes: list[str] = []

        @cache
        def read(inputs: Inputs) -> tuple[Store, list[Run]]:
            store = stack.enter_context(inputs.store())
            return store, all_runs(store, scope)

        self.read = read

    def named(self, names: tuple[str, ...]) -> Iterator[Side]:
        for name in names:
            is_path = os.path.exists(name) or ("=" not in name and ("/" in name or os.sep in name))
            store, runs = self.read(inputs_of((name,), spark=self.shared.spark) if is_path else self.shared)
            selection = self.scope.selection
            found = select(runs, selection) if is_path else runs_named(name, runs, selection)
            yield Side(name, self._chosen(name, found), store)

    def split(self, by: str) -> list[Side]:
        store, runs = self.read(self.shared)
        selection = self.scope.selection
        groups = grouped(self._chosen("All sides", select(runs, selection)), [by], selection)
        if not 2 <= len(groups) <= MAX_SIDES:
            raise TurnmeterError(
                f"a comparison takes 2 to {MAX_SIDES} sides, and --by {by} makes {len(groups):,}"
            )
        return [Side(name, members, store) for (name,), members in groups.items()]

    def _chosen(self, name: str, found: Runs) -> list[Run]:
        self.notes += [f"{name}: {note}" for note in found.notes]
        return found.attempts or found.sessions


def _flat(side: SideFigures) -> dict[str, Any]:
    """A CSV cell holds one number, so an interval takes two."""
    row: dict[str, Any] = {}
    for name, value in cells_of(side).items():
        if "interval" in name:
            low, high = value or (None, None)
            row |= {name.replace("interval", "low"): low, name.replace("interval", "high"): high}
        else:
            row[name] = value
    return row
