import click

from turnmeter.cli.commands import overview


@click.command("demo", context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="")
@click.pass_context
def command(context: click.Context, options: tuple[str, ...]) -> None:
    """The first screen, on made-up sessions. Other analyses take --demo."""
    with overview.command.make_context("demo", ["--demo", *options], context.parent) as inner:
        overview.command.invoke(inner)
