"""A fault of the meter's own must never reach the agent. It is logged, once."""

import logging
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from turnmeter.errors import TurnmeterError

P = ParamSpec("P")
T = TypeVar("T")


@cache
def warn_once(message: str) -> None:
    logging.getLogger("turnmeter").warning("turnmeter: %s", message)


def never_raises(function: Callable[P, T]) -> Callable[P, T | None]:
    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as fault:
            # Other messages could quote a prompt.
            cause = fault if isinstance(fault, OSError | TurnmeterError) else type(fault).__name__
            warn_once(f"the recording is incomplete ({cause}). The agent goes on.")
            return None

    return guarded
