"""turnmeter: a profiler for AI agents' bills.

    client = turnmeter.meter(anthropic.Anthropic())
    with turnmeter.task("fix-login", config="v2", budget_usd=5) as attempt:
        client.messages.create(...)
        attempt.outcome(success=True)

A name is imported when it is first used, so `import turnmeter` costs next to nothing.
"""

from importlib import import_module

TYPE_CHECKING = False  # checkers know the name, and importing typing would be most of the wait

_MODULES = {
    "Answer": "runtime.loop",
    "BudgetExceeded": "runtime.tasks",
    "CacheWarning": "runtime.transcript",
    "Frame": "runtime.frames",
    "Policy": "rules.policy",
    "Screen": "runtime.screen",
    "Tool": "runtime.tools",
    "ToolCall": "runtime.tools",
    "Transcript": "runtime.transcript",
    "TurnmeterError": "errors",
    "calibrate_images": "runtime.calibrate",
    "image_cost": "analysis.images.cost",
    "low_resolution_first": "runtime.pictures",
    "meter": "runtime.metering",
    "pdf_pages": "runtime.pdf",
    "prepare_image": "runtime.pictures",
    "resolution_sweep": "runtime.sweep",
    "run_tools": "runtime.loop",
    "run_tools_async": "runtime.loop",
    "subagent": "runtime.loop",
    "task": "runtime.tasks",
}

if TYPE_CHECKING:
    from turnmeter.analysis.images.cost import image_cost as image_cost
    from turnmeter.errors import TurnmeterError as TurnmeterError
    from turnmeter.rules.policy import Policy as Policy
    from turnmeter.runtime.calibrate import calibrate_images as calibrate_images
    from turnmeter.runtime.frames import Frame as Frame
    from turnmeter.runtime.loop import Answer as Answer
    from turnmeter.runtime.loop import run_tools as run_tools
    from turnmeter.runtime.loop import run_tools_async as run_tools_async
    from turnmeter.runtime.loop import subagent as subagent
    from turnmeter.runtime.metering import meter as meter
    from turnmeter.runtime.pdf import pdf_pages as pdf_pages
    from turnmeter.runtime.pictures import low_resolution_first as low_resolution_first
    from turnmeter.runtime.pictures import prepare_image as prepare_image
    from turnmeter.runtime.screen import Screen as Screen
    from turnmeter.runtime.sweep import resolution_sweep as resolution_sweep
    from turnmeter.runtime.tasks import BudgetExceeded as BudgetExceeded
    from turnmeter.runtime.tasks import task as task
    from turnmeter.runtime.tools import Tool as Tool
    from turnmeter.runtime.tools import ToolCall as ToolCall
    from turnmeter.runtime.transcript import CacheWarning as CacheWarning
    from turnmeter.runtime.transcript import Transcript as Transcript
else:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *_MODULES]
