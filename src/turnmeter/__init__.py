"""turnmeter: a profiler for AI agents' bills.

    client = turnmeter.meter(anthropic.Anthropic())
    with turnmeter.task("fix-login", config="v2", budget_usd=5) as attempt:
        client.messages.create(...)
        attempt.outcome(success=True)

A name is imported when it is first used, so `import turnmeter` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "BudgetExceeded": "runtime.tasks",
    "TurnmeterError": "errors",
    "meter": "runtime.metering",
    "task": "runtime.tasks",
}

if TYPE_CHECKING:
    from turnmeter.errors import TurnmeterError as TurnmeterError
    from turnmeter.runtime.metering import meter as meter
    from turnmeter.runtime.tasks import BudgetExceeded as BudgetExceeded
    from turnmeter.runtime.tasks import task as task
else:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *_MODULES]
