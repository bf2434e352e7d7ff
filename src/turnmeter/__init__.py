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
    "Analysis": "analysis",
    "Answer": "agent.loop",
    "BudgetExceeded": "capture.budget",
    "CacheWarning": "agent.transcript",
    "Frame": "agent.frames",
    "Policy": "policy.settings",
    "Screen": "agent.screen",
    "Tool": "agent.tools",
    "ToolCall": "agent.tools",
    "Transcript": "agent.transcript",
    "TurnmeterError": "errors",
    "as_dict": "reports.results",
    "calibrate_images": "agent.calibrate",
    "image_cost": "reports.images.cost",
    "load": "analysis",
    "low_resolution_first": "agent.pictures",
    "meter": "capture.metering",
    "pdf_pages": "agent.pdf",
    "prepare_image": "agent.pictures",
    "resolution_sweep": "agent.sweep",
    "run_tools": "agent.loop",
    "run_tools_async": "agent.loop",
    "span": "capture.tasks",
    "subagent": "agent.loop",
    "task": "capture.tasks",
}

if TYPE_CHECKING:
    from turnmeter.agent.calibrate import calibrate_images as calibrate_images
    from turnmeter.agent.frames import Frame as Frame
    from turnmeter.agent.loop import Answer as Answer
    from turnmeter.agent.loop import run_tools as run_tools
    from turnmeter.agent.loop import run_tools_async as run_tools_async
    from turnmeter.agent.loop import subagent as subagent
    from turnmeter.agent.pdf import pdf_pages as pdf_pages
    from turnmeter.agent.pictures import low_resolution_first as low_resolution_first
    from turnmeter.agent.pictures import prepare_image as prepare_image
    from turnmeter.agent.screen import Screen as Screen
    from turnmeter.agent.sweep import resolution_sweep as resolution_sweep
    from turnmeter.agent.tools import Tool as Tool
    from turnmeter.agent.tools import ToolCall as ToolCall
    from turnmeter.agent.transcript import CacheWarning as CacheWarning
    from turnmeter.agent.transcript import Transcript as Transcript
    from turnmeter.analysis import Analysis as Analysis
    from turnmeter.analysis import load as load
    from turnmeter.capture.budget import BudgetExceeded as BudgetExceeded
    from turnmeter.capture.metering import meter as meter
    from turnmeter.capture.tasks import span as span
    from turnmeter.capture.tasks import task as task
    from turnmeter.errors import TurnmeterError as TurnmeterError
    from turnmeter.policy.settings import Policy as Policy
    from turnmeter.reports.images.cost import image_cost as image_cost
    from turnmeter.reports.results import as_dict as as_dict
else:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *_MODULES]
