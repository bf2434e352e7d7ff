"""Names the blocks of a tool call and of its result after what the call does."""

import re
from typing import Final

from msgspec import DecodeError, Raw, Struct, json

from turnmeter.model.thread import Block, Trait
from turnmeter.providers.shell import Action, describe_command, file_in
from turnmeter.providers.targets import describe_call

SHELL_TOOLS: Final = frozenset(
    ("bash", "powershell", "shell", "shell_command", "local_shell", "exec_command", "execute_command")
) | {"run_shell_command"}
_PLANNING_TOOLS: Final = frozenset(
    ("todowrite", "taskcreate", "taskupdate", "update_plan", "write_todos", "update_todo", "update_todo_list")
)
_RANGE: Final = re.compile(rb'"(?:offset|limit|view_range|start_line|end_line)": ?[\d\[]')


class _ShellInput(Struct, gc=False):
    command: str | list[str] | None = None
    cmd: str | list[str] | None = None
    workdir: str | None = None
    dir_path: str | None = None


_decode_shell_input: Final = json.Decoder(_ShellInput).decode


def action_of(tool: str, arguments: Raw | bytes | str, folder: str = "") -> Action:
    """`arguments` is JSON text or a patch. Relative paths start from `folder`, where that is known."""
    name = tool.lower()
    if name in SHELL_TOOLS and (action := _shell_action(arguments, folder)):
        return action
    if name in _PLANNING_TOOLS:
        return Action("", Trait.PLANS)
    target, traits = describe_call(tool, arguments)
    if traits & Trait.READS and _RANGE.search(
        arguments.encode() if isinstance(arguments, str) else arguments
    ):
        traits |= Trait.RANGED
    is_file = target and traits & (Trait.READS | Trait.EDITS)
    return Action(file_in(folder, target) if is_file and folder else target, traits)


def _shell_action(arguments: Raw | bytes | str, folder: str) -> Action | None:
    try:
        given = _decode_shell_input(arguments)
    except (DecodeError, UnicodeError, RecursionError):
        return None
    command = given.command or given.cmd
    if not command:
        return None
    if isinstance(command, list):
        command = command[-1] if command[1:2] in (["-c"], ["-lc"], ["-Command"]) else command[0]
    return describe_command(command, given.workdir or given.dir_path or "", folder)


def name_call(call: Block, tool: str, action: Action) -> Block:
    call.tool = tool
    call.target = action.target
    call.traits |= action.traits
    call.via = action.via
    call.other_files = action.other_files
    return call


def name_result(result: Block, call: Block) -> Block:
    """Files a result, or an image in one, where its call is filed."""
    result.tool = call.tool
    result.target = call.target
    result.via = call.via
    result.traits |= call.traits & Trait.OF_TOOL
    return result
