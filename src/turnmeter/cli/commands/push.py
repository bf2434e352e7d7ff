import getpass
import re
from typing import Final

import click
from msgspec import json

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.common import Names
from turnmeter.cli.output import Output, notice, output_options
from turnmeter.query.selection import Selection
from turnmeter.render.terminal.text import counted
from turnmeter.store.team import require

SHAREABLE: Final = ("project", "branch", "target", "tool", "skill", "subagent", "task", "tag", "host", "id")


def _label(ctx: click.Context, param: click.Parameter, given: str | None) -> str:
    try:
        label = given or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        label = ""
    if not re.fullmatch(r"\w(?:[\w.@+ -]{0,62}\w)?", label):
        raise click.BadParameter("use up to 64 letters, digits and . @ + -, such as sam or ci-linux")
    return label


@click.command("push")
@click.argument("destination", metavar="DEST")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@click.option(
    "--user",
    envvar="TURNMETER_USER",
    callback=_label,
    metavar="LABEL",
    help="Your name in the team's reports.  [default: your login name]",
)
@click.option(
    "--share",
    type=Names([*SHAREABLE, "all"]),
    multiple=True,
    help=f"Send these names unhashed: {', '.join(SHAREABLE)}, or all.",
)
@click.option("--project", "projects", multiple=True, metavar="NAME", help="Only this project.")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent.")
@click.option("--dry-run", is_flag=True, help="Print every row that would be sent, as JSON Lines.")
@output_options
def command(
    destination: str,
    paths: tuple[str, ...],
    user: str,
    share: tuple[tuple[str, ...], ...],
    projects: tuple[str, ...],
    agents: tuple[str, ...],
    dry_run: bool,
    output: Output,
) -> None:
    """Share counts and hashes with a team, in a folder or on S3.

    \b
      turnmeter ledger push s3://bucket/team --user sam --dry-run
      turnmeter report s3://bucket/team --by user
    """
    require("team")
    from turnmeter.store.team.key import VARIABLE, TeamKey, key_path
    from turnmeter.store.team.objects import address_of
    from turnmeter.store.team.push import Push, key_for

    place = address_of(destination)
    key = key_for(place)
    if not key:
        key = TeamKey()
        if dry_run:
            notice(
                "There is no team key yet. The first push makes one, so its hashes will differ from these."
            )
        else:
            key.save()
            notice(f"Made a team key in {key_path()}. Everyone who pushes needs it, there or in {VARIABLE}.")
    shared = {name for names in share for name in (SHAREABLE if "all" in names else names)}
    selection = Selection().where(agent=agents, project=projects)
    with inputs_of(paths).ledger() as ledger:
        push = Push(ledger, place, key, user, shared)
        if dry_run:
            for batch in push.batches(selection):
                click.echo(json.Encoder().encode_lines(batch.to_pylist(maps_as_pydicts="strict")), nl=False)
        else:
            push.send(selection)
    counts = push.counts
    sent = f"{counted(counts.calls, 'call')} in {counted(counts.threads, 'thread')}"
    summary = f"{'Would push' if dry_run else 'Pushed'} {sent} to {place} as {user}"
    summary += f", withdrawing {counts.withdrawn:,} pushed earlier." if counts.withdrawn else "."
    if dry_run:
        notice(summary)
    else:
        output.emit(counts, [counts], lambda: summary if counts.bytes else "Nothing new to push.")
