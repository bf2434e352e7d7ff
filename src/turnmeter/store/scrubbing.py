"""Takes secrets out of the names in a thread, in place."""

import re
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from turnmeter.model.thread import Block, Call, Depth, Kind, Thread
from turnmeter.providers.credentials import censored, holds_credential
from turnmeter.providers.target_shapes import as_name
from turnmeter.providers.targets import recheck_target

_PSEUDONYM: Final = re.compile(r"h-[0-9a-f]{16}")
_QUOTED_VALUE: Final = re.compile(r"(Invalid (?:enum )?value) .*?(?= - at `|$)", re.DOTALL)


def censor(thread: Thread) -> None:
    """Hides the credentials that any reader may have taken for a name."""
    thread.project, thread.subagent = censored(thread.project), censored(thread.subagent)
    censor_calls(thread.calls)
    _censor_blocks(thread.blocks)


def scrub(thread: Thread) -> None:
    """For a thread of format 1, which kept tools' arguments as they came."""
    scrub_blocks(thread.blocks)
    is_named_by_argument = thread.agent == "claude-code" and thread.depth is Depth.EXCERPT
    if thread.subagent and is_named_by_argument and not _PSEUDONYM.fullmatch(thread.subagent):
        thread.subagent = as_name(thread.subagent) or "subagent"
    thread.project, thread.subagent = censored(thread.project), censored(thread.subagent)
    censor_calls(thread.calls)


def scrub_blocks(blocks: list[Block]) -> None:
    for block in blocks:
        is_of_tool = block.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT) or block.tool
        is_argument = block.target and is_of_tool and block.kind is not Kind.TOOL_DEFINITION
        if is_argument and not _PSEUDONYM.fullmatch(block.target):
            block.target = recheck_target(block.tool, block.target, block.traits)
    _censor_blocks(blocks)


def censor_calls(calls: list[Call]) -> None:
    names = {(call.setup, call.error, call.skill, call.purpose, call.miss_reason) for call in calls}
    if not any(_unsafe((setup.model, setup.platform, *others)) for setup, *others in names):
        return
    for call in calls:
        setup = call.setup
        call.setup = replace(setup, model=censored(setup.model), platform=censored(setup.platform))
        for field in ("error", "skill", "purpose", "miss_reason"):
            setattr(call, field, censored(getattr(call, field)))


def censored_reason(reason: str) -> str:
    """Why a record was skipped, without the value that a decoder's message quotes."""
    return censored(_QUOTED_VALUE.sub(r"\1", reason))


def _censor_blocks(blocks: list[Block]) -> None:
    if _unsafe({block.tool for block in blocks} | {block.target for block in blocks}):
        for block in blocks:
            block.tool = censored(block.tool)
            block.target = censored(block.target)


def _unsafe(names: Iterable[str]) -> bool:
    return any(map(holds_credential, names))
