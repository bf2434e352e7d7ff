"""The options that every analysis shares: what to read, and which calls to count."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Final

import click

from turnmeter.cli.inputs import Inputs
from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope, Selection, period_named, zone_named
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.unusable import unusable_rows
from turnmeter.settings import load_settings, settings_path

_FILTERS: Final = (
    click.option("--since", metavar="DATE", help="From this day on: 2026-07-14, 2026-07, today, 7d."),
    click.option("--until", metavar="DATE", help="Up to and including this day."),
    click.option("--timezone", metavar="ZONE", help="For days and times, such as Europe/Paris."),
    click.option("--agent", "agents", multiple=True, metavar="NAME", help="claude-code, codex, …"),
    click.option("--project", "projects", multiple=True, metavar="NAME", help="A folder's name or path."),
    click.option(
        "--model", "models", multiple=True, metavar="NAME", help="An id, a word in it, or a pattern."
    ),
    click.option("--session", "sessions", multiple=True, metavar="ID", help="A session's id, or its start."),
)


class Names(click.ParamType[tuple[str, ...]]):
    """One or more of some names, separated by commas."""

    name = "names"

    def __init__(self, choices: Iterable[str]) -> None:
        self.choice = click.Choice(list(choices), case_sensitive=False)

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, ...]:
        return tuple(self.choice.convert(name.strip(), param, ctx) for name in value.split(","))

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return self.choice.shell_complete(ctx, param, incomplete)


def by_option(choices: Iterable[str], default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """--by a,b and --by a --by b both pass the command `by=("a", "b")`."""
    names = list(choices)
    return click.option(
        "--by",
        type=Names(names),
        multiple=True,
        default=[default],
        callback=lambda ctx, param, given: tuple(dict.fromkeys(name for group in given for name in group)),
        help=f"Group by {', '.join(names)}; several nest.  [default: {default}]",
    )


def filter_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and passes the command a `scope`."""

    @functools.wraps(function)
    def command(since: str | None, until: str | None, timezone: str | None, **options: Any) -> None:
        settings = load_settings()
        zone = zone_named(settings.timezone)
        try:
            zone = zone_named(timezone) or zone
            start = period_named(since, zone)[0] if since else None
            end = period_named(until, zone)[1] if until else None
        except TurnmeterError as error:
            raise click.UsageError(str(error)) from None
        if start and end and start >= end:
            raise click.UsageError("--since is after --until.")
        agents = tuple(name.lower() for name in options.pop("agents"))
        names = (options.pop(name) for name in ("projects", "models", "sessions"))
        scope = Scope(Selection(start, end, zone, agents, *names), Prices(settings))
        for fault in unusable_rows(scope.prices):
            notice(f"{settings_path()}: {fault}")
        function(scope=scope, **options)
        scope.prices.catalog.save()

    for option in reversed(_FILTERS):
        command = option(command)
    return command


spark_option: Final = click.option(
    "--spark", metavar="MASTER", help="Analyse on Apache Spark, such as spark://host:7077."
)


def input_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds PATH…, --demo, --spark and the filters, and passes the command `inputs` and a `scope`."""

    @click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
    @click.option("--demo", is_flag=True, help="Use made-up sessions.")
    @spark_option
    @filter_options
    @functools.wraps(function)
    def command(paths: tuple[str, ...], demo: bool, spark: str | None, scope: Scope, **options: Any) -> None:
        function(inputs=Inputs(paths, demo, scope.prices.settings.logs, spark), scope=scope, **options)

    return command
