"""The name of the agent or node that a framework is running, where it offers one."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

_PREBUILT_NODES: Final = ("model", "tools")  # every agent that LangChain's `create_agent` makes has these
_UNNAMED: Final = (
    "agent",
    "self",
)  # Pydantic AI names an agent after its variable, unless it is given a name


def _pydantic_ai(module: Any) -> list[str]:
    name = module.get_current_run_context().agent.name
    return [] if name in _UNNAMED else [name]


def _openai_agents(module: Any) -> list[str]:
    return [module._runner_agent_span.get().span_data.name]


def _langchain(module: Any) -> list[str]:
    metadata = module.var_child_runnable_config.get()["metadata"]
    nodes = [step.partition(":")[0] for step in metadata["langgraph_checkpoint_ns"].split("|")]
    if metadata.get("ls_integration") == "langchain_create_agent" or "lc_agent_name" in metadata:
        nodes = [node for node in nodes if node not in _PREBUILT_NODES]
    return list(
        dict.fromkeys([*(node for node in nodes if not node.isdigit()), metadata.get("lc_agent_name")])
    )


# LiteLLM is absent, since it knows nothing of agents.
_READERS: Final[dict[str, Callable[[Any], list[str]]]] = {
    "langchain_core.runnables.config": _langchain,
    "agents.tracing.provider": _openai_agents,
    "pydantic_ai._run_context": _pydantic_ai,
}


def running_names() -> tuple[str, ...]:
    """Outermost first. No framework is imported, and one that is not running, or has changed, gives none."""
    names: list[str] = []
    for name, read in _READERS.items():
        if module := sys.modules.get(name):
            with suppress(AttributeError, LookupError, TypeError):
                names += read(module)
    return tuple(name for name in names if name and isinstance(name, str))
