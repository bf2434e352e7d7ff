"""The one base error. Only the entry point turns it into a line on stderr and an exit code."""


class TurnmeterError(Exception):
    """Something the user can act on. The message names the cause and, where there is one, the fix."""


class UsageError(TurnmeterError):
    """A request that makes no sense as it stands. The command line exits with 2."""
