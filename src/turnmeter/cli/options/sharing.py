"""What the commands that write a file to share have in common: --anonymize, and care for the inputs."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Final

import click

from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.settings import replacing
from turnmeter.store.inputs import Inputs

FILE: Final = click.Path(dir_okay=False, path_type=Path)

anonymize_option: Final = click.option(
    "--anonymize",
    "secret",
    is_flag=True,
    # Never stored, so that nobody can test a guess against a pseudonym.
    callback=lambda ctx, param, given: os.urandom(32).hex() if given else None,
    help="Replace the names of projects, files, servers, tasks and so on.",
)


def anonymized(store: Store, scope: Scope, secret: str | None) -> tuple[Store, Scope]:
    """As they are, if there is no secret."""
    if not secret:
        return store, scope
    from turnmeter.store.team.anonymous import AnonymousStore

    hidden = AnonymousStore(store, secret, scope)
    return hidden, hidden.scope


def spare_inputs(target: Path | None, inputs: Inputs) -> None:
    if target and any(os.path.realpath(path) == os.path.realpath(target) for path in inputs.paths):
        raise click.UsageError(f"Writing {target} would overwrite the file that is being read.")


@contextmanager
def created(target: Path) -> Iterator[IO[bytes]]:
    """A file that replaces the target once it is complete. Only its owner can read a new one."""
    try:
        mode = target.stat().st_mode if target.exists() else stat.S_IFREG | 0o600
        is_file = stat.S_ISREG(mode)  # and not a device or a pipe
        with replacing(target.resolve(), stat.S_IMODE(mode)) if is_file else open(target, "wb") as file:
            yield file
    except OSError as error:  # which names the temporary file
        raise click.FileError(str(target), error.strerror) from None
