"""The command line. A command is a module in `commands` and a name in `COMMANDS`, imported when it runs."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any, Final

import click

from turnmeter.errors import TurnmeterError, UsageError

COMMANDS: Final = {
    "Measure": ("overview", "report", "tasks", "compare", "check"),
    "Explain": ("profile", "cache", "screens", "session", "view"),
    "Predict": ("whatif", "advise", "estimate", "image", "prices"),
    "Cut": ("plugin", "record", "statusline"),
    "Keep": ("ledger", "demo"),
}
LEDGER_COMMANDS: Final = ("sources", "import", "sql", "forget", "repair", "export", "reconcile", "push")


class LazyGroup(click.Group):
    """Finds `name` as the `command` of the module `turnmeter.cli.commands.name`."""

    def __init__(self, *args: Any, sections: dict[str, tuple[str, ...]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections = sections

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.sections.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{__name__}.commands.{cmd_name.replace('import', 'import_')}")
        command: click.Command = module.command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name = args[0]
        if name not in self.list_commands(ctx) and not (ctx.resilient_parsing or name.startswith("-")):
            from difflib import get_close_matches

            known = {"help": "--help"} | {x: f"ledger {x}" for x in LEDGER_COMMANDS}
            known |= {x: x for x in self.list_commands(ctx)}
            guesses = [f" Did you mean '{known[x]}'?" for x in get_close_matches(name, known, 1, 0.7)]
            ctx.fail(f"No such command {name!r}.{''.join(guesses)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in self.sections.items():
            commands = [(name, command) for name in names if (command := self.get_command(ctx, name))]
            with formatter.section(title):
                formatter.write_dl([(x.ljust(10), command.get_short_help_str(64)) for x, command in commands])


class _Entry(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Anything that does not start with a command or a request for help is for the overview."""
        if ctx.resilient_parsing and not args:  # the shell is completing a command's name
            return super().parse_args(ctx, args)
        first = args[0] if args else "-"
        is_option = first.startswith("-") and first not in ("-h", "--help", "--version")
        is_path = any(sign in first for sign in "/\\.~") or (
            first not in self.list_commands(ctx) and os.path.exists(first)
        )
        return super().parse_args(ctx, ["overview", *args] if is_option or is_path else args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        except (TurnmeterError, OSError) as error:
            from turnmeter.render.terminal.text import safe

            raise click.ClickException("\n".join(map(safe, str(error).splitlines()))) from error


@click.group(
    cls=_Entry,
    sections=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="turnmeter", message="turnmeter %(version)s")
def turnmeter() -> None:
    """A profiler for AI agents' bills.

    \b
      turnmeter                        what your agents cost, and why
      turnmeter profile --by tool      which content carried that cost
      turnmeter advise                 what to change, from your own sessions
      turnmeter report traffic.jsonl   the same for any log, trace or sheet
    """


def main() -> None:
    gc.set_threshold(1_000_000)  # a command makes many objects and next to no cycles
    atexit.register(gc.freeze)  # nor need they be looked through on the way out
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # On Windows click expands *, ~ and $NAME, as a shell would. A recorded program gets its words as typed.
    turnmeter(prog_name="turnmeter", windows_expand_args=sys.argv[1:2] != ["record"])
