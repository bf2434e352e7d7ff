"""Writes the pages that are generated from the program: python docs/generate.py"""

import inspect
import re
from pathlib import Path

import click

import turnmeter
from turnmeter.cli import turnmeter as root
from turnmeter.cli.commands.marks import COMMANDS as MARKS
from turnmeter.ingest.formats import SOURCES
from turnmeter.query.dimensions import OF_CALLS

DOCS = Path(__file__).parent
# A command that has only a part of a group gives it a meaning of its own.
SHARED = (
    {"since", "until", "timezone", "tag_filters", *(f"filter_{name}" for name in OF_CALLS)},
    {"demo", "spark"},
    {"as_json", "as_csv", "notes"},
)


def commands(command, parent=None, name="turnmeter"):
    widths = {"terminal_width": 110, "max_content_width": 110}
    context = click.Context(command, parent, info_name=name, **widths, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), context, child)
    if name == "tasks":
        for child in MARKS:
            yield from commands(MARKS[child], context, child)


def command_reference():
    parts = [
        "# Commands\n\nGenerated from `--help`, less the options that [most commands share](reports.md).\n\n"
        "For completion, add one line to your shell's start-up file:\n\n```\n"
        'eval "$(_TURNMETER_COMPLETE=bash_source turnmeter)"   # bash 4.4 or later\n'
        'eval "$(_TURNMETER_COMPLETE=zsh_source turnmeter)"    # zsh, after compinit\n'
        "_TURNMETER_COMPLETE=fish_source turnmeter | source    # fish\n```"
    ]
    for context in commands(root):
        own = context.command.params
        names = {parameter.name for parameter in own}
        shared = {name for group in SHARED if group <= names for name in group}
        context.command.params = [parameter for parameter in own if parameter.name not in shared]
        help_text = re.sub(r"\n +(-h, )?--help .*", "", context.get_help()).replace(
            "\n\nOptions:\n\n", "\n\n"
        )
        context.command.params = own
        parts.append(f"## {context.command_path}\n\n```\n{help_text.removesuffix('Options:').rstrip()}\n```")
    return "\n\n".join(parts) + "\n"


def library_reference():
    parts = [
        "# Library",
        "Generated from the names that `import turnmeter` offers. Nothing else is a stable interface.",
    ]
    for name in sorted(turnmeter.__all__, key=str.lower):
        item = getattr(turnmeter, name)
        members = vars(item).items() if inspect.isclass(item) else ()
        routines = [key for key, x in members if inspect.isfunction(x) or isinstance(x, classmethod)]
        methods = [(key, getattr(item, key)) for key in routines if key[0] != "_"]
        lines = [f"- `{signature(key, value)}` {summary(value)}".rstrip() for key, value in methods]
        parts += filter(None, [f"## `{signature(name, item)}`", summary(item), "\n".join(lines)])
    return "\n\n".join(parts) + "\n"


def signature(name, item):
    """Names alone, since annotations and defaults print differently from one Python to the next."""
    if inspect.isclass(item) and issubclass(item, BaseException):
        return name
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = [x for x in inspect.signature(item).parameters.values() if x.name != "self"]
    names = (stars.get(x.kind, "") + x.name + "=" * (x.default is not x.empty) for x in parameters)
    return f"{name}({', '.join(names)})"


def summary(item):
    first = " ".join((item.__doc__ or "").strip().split("\n\n")[0].split())
    return "" if first.startswith(f"{item.__name__}(") else first  # a named tuple's own is its signature


def source_table():
    rows = ["| Source | Found without asking in | Does not show |", "|---|---|---|"]
    rows += [
        f"| {x.title} | {'<br>'.join(f'`{place}`' for place in x.places)} | {x.cannot_show} |"
        for x in SOURCES
    ]
    return re.sub(
        r"(?m)^\| Source .*\n(\|.*\n)*",
        lambda _: "\n".join(rows) + "\n",
        (DOCS / "sources.md").read_text("utf-8"),
    )


PAGES = {"commands.md": command_reference, "library.md": library_reference, "sources.md": source_table}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), "utf-8", newline="\n")
