"""The one base error. Only the entry point turns it into a line on stderr and an exit code."""

import os


class TurnmeterError(Exception):
    """Something the user can act on. The message names the cause and, where there is one, the fix."""


class UsageError(TurnmeterError):
    """A request that makes no sense as it stands. The command line exits with 2."""


def is_debugging() -> bool:
    """Whether an internal error should stop the command with a traceback, and not only be noted."""
    return os.environ.get("TURNMETER_DEBUG", "") not in ("", "0")
