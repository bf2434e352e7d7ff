"""What the commands that write a file to share have in common: --anonymize, and care for the inputs."""

import os
from pathlib import Path
from typing import Final

import click

from turnmeter.analysis.books import Books
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs

FILE: Final = click.Path(dir_okay=False, path_type=Path)

anonymize_option: Final = click.option(
    "--anonymize",
    "secret",
    is_flag=True,
    # Never stored, so that nobody can test a guess against a pseudonym.
    callback=lambda ctx, param, given: os.urandom(32).hex() if given else None,
    help="Replace the names of projects, files, servers, tasks and so on.",
)


def anonymized(books: Books, scope: Scope, secret: str | None) -> tuple[Books, Scope]:
    """As they are, if there is no secret."""
    if not secret:
        return books, scope
    from turnmeter.team.anonymous import AnonymousBooks

    hidden = AnonymousBooks(books, secret)
    return hidden, hidden.scope(scope)


def spare_inputs(target: Path | None, inputs: Inputs) -> None:
    if target and any(os.path.realpath(path) == os.path.realpath(target) for path in inputs.paths):
        raise click.UsageError(f"Writing {target} would overwrite the file that is being read.")


def write_file(target: Path, content: bytes) -> None:
    try:
        with click.open_file(str(target), "wb", atomic=True) as file:
            file.write(content)
    except OSError as error:  # which names the temporary file
        raise click.FileError(str(target), error.strerror) from None
