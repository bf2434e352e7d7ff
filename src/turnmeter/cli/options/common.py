"""The options that every analysis shares: what to read, and which calls to count."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Final, TypeAlias

import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.output import notice
from turnmeter.query.dimensions import DIMENSIONS, OF_CALLS, OF_CONTENT, TAG
from turnmeter.query.selection import Scope, scope_of
from turnmeter.rules.prices.unusable import unusable_rows
from turnmeter.settings import load_settings, settings_path

_FILTER_PREFIX: Final = "filter_"
_PERIOD_OPTIONS: Final = (
    click.option("--since", metavar="DATE", help="From this day on: 2026-07-14, 2026-07, today, 7d."),
    click.option("--until", metavar="DATE", help="Up to and including this day."),
    click.option("--timezone", metavar="ZONE", help="For days and times, such as Europe/Paris."),
)
_TAG_OPTION: Final = click.option(
    "--tag",
    "tag_filters",
    multiple=True,
    metavar="KEY=VALUE",
    help="A tag of the task. Every other name that --by takes is a filter too.",
)

Decorator: TypeAlias = Callable[[Callable[..., None]], Callable[..., None]]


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


class _Dimensions(Names):
    """Names of dimensions, which may also be tag:KEY."""

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, ...]:
        return tuple(self._one(name.strip(), param, ctx) for name in value.split(","))

    def _one(self, name: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if name.startswith(TAG) and name != TAG:
            return name
        if name.lower() in OF_CONTENT and name.lower() not in self.choice.choices:
            self.fail(f"content has no calls of its own; use `turnmeter profile --by {name}`.", param, ctx)
        return self.choice.convert(name, param, ctx)


def by_option(choices: Iterable[str], default: str) -> Decorator:
    """--by a,b and --by a --by b both pass the command `by=("a", "b")`."""
    names = list(choices)
    return click.option(
        "--by",
        type=_Dimensions(names),
        multiple=True,
        default=[default],
        callback=lambda ctx, param, given: tuple(dict.fromkeys(name for group in given for name in group)),
        help=f"Group by {', '.join(names)} or {TAG}KEY; several nest.  [default: {default}]",
    )


def dimension_filters(names: Iterable[str]) -> Decorator:
    """Adds a filter for each of these dimensions. `filter_options` puts their values in the scope."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for name in reversed(list(names)):
            described = DIMENSIONS[name].help
            option = click.option(
                f"--{name}",
                _FILTER_PREFIX + name,
                multiple=True,
                metavar="ID" if name == "session" else "NAME",
                help=described,
                hidden=not described,
            )
            function = option(function)
        return function

    return decorate


def filter_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and passes the command a `scope`."""

    @functools.wraps(function)
    def command(
        since: str | None,
        until: str | None,
        timezone: str | None,
        tag_filters: tuple[str, ...],
        **options: Any,
    ) -> None:
        keys = [key for key in options if key.startswith(_FILTER_PREFIX)]
        filters = {key.removeprefix(_FILTER_PREFIX): options.pop(key) for key in keys}
        scope = scope_of(load_settings(), since, until, timezone, filters | _tags(tag_filters))
        for fault in unusable_rows(scope.prices):
            notice(f"{settings_path()}: {fault}")
        function(scope=scope, **options)
        scope.prices.catalog.save()

    with_filters = dimension_filters(OF_CALLS)(_TAG_OPTION(command))
    for option in reversed(_PERIOD_OPTIONS):
        with_filters = option(with_filters)
    return with_filters


def _tags(given: Iterable[str]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for key, equals, value in (pair.partition("=") for pair in given):
        if not (key.strip() and equals):
            raise click.UsageError("Write --tag as KEY=VALUE, such as config=v2.")
        filters.setdefault(TAG + key.strip(), []).append(value.strip())
    return filters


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
        inputs = inputs_of(paths, demo, spark)
        function(inputs=inputs, scope=inputs.scope(scope), **options)

    return command
