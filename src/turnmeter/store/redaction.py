"""Decides, field by field, what of a thread may leave the machine."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Final

from genai_prices.data import providers
from msgspec.structs import replace

from turnmeter.model.thread import Attempt, Block, Call, Request, Setup, Thread
from turnmeter.store.team.key import TeamKey

# Names that say nothing of their user. Analyses tell some apart, so hiding them would change figures.
_PUBLIC_TOOLS: Final = """
    agent apply_patch askuserquestion bash bashoutput close_agent code_execution computer create edit
    edit_file enterplanmode enterworktree exec exec_command execute_command exitplanmode exitworktree find
    glob google_web_search grep grep_search invoke_agent killshell list list_agents list_directory list_files
    list_mcp_resources local_shell ls lsp multiedit notebookedit notebookread powershell read read_file
    read_many_files replace replace_in_file run_shell_command search_file_content search_files send_input
    send_message sendmessage shell shell_command skill sleep spawn_agent str_replace_based_edit_tool
    str_replace_editor task taskcreate taskget tasklist taskoutput taskstop taskupdate todoread todowrite
    tool_search toolsearch update_plan view view_image wait wait_agent web_fetch web_search webfetch websearch
    write write_file write_stdin write_to_file
    followup_task interrupt_agent list_agent_models listagents reportfindings resume_agent schedulewakeup
    workflow
"""
_PUBLIC_TARGETS: Final = """
    awk cargo cat cp curl diff docker echo find gh git go grep head ls make mkdir mv nl node npm npx pnpm
    pytest python python3 rg rm sed sleep tail uv wc yarn
    agent_listing_delta deferred_tools_delta diagnostics environment_context hook_additional_context
    hook_success instructions queued_command skill_listing task_reminder todo_reminder
    agents.md bat file get-content hook memory nested_memory skills_instructions task-notification
    edited_text_file total_tokens_reminder
"""
_PUBLIC_SUBAGENTS: Final = """
    claude claude-code-guide explore explorer fork general general-purpose plan review scorer statusline-setup
    subagent worker
"""
_PUBLIC: Final = {
    "tool": frozenset(_PUBLIC_TOOLS.split()),
    "target": frozenset((_PUBLIC_TARGETS + _PUBLIC_SUBAGENTS).split()),  # the Agent tool's is a subagent
    "skill": frozenset(("workflow-authoring",)),
    "subagent": frozenset(_PUBLIC_SUBAGENTS.split()),
    "host": frozenset(("bedrock", "vertex", *(provider.id for provider in providers))),
}
_SCREEN_TOOL: Final = re.compile(r"(?:computer|browser)(?:_toolset|_use|_use_preview)?(?:_\d{8})?")
_UUID: Final = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TERM: Final = re.compile(r"[\w.+-]{0,40}(?: [a-z]{1,12})?")  # a status, a version, a reason
_LOCAL_PATH: Final = re.compile(r"[/~.]|[A-Za-z]:[/\\]|.*\\")
_LARGEST_SETTING: Final = 1 << 32  # a request's parameter is a small plain number, or else a fingerprint


class Redaction:
    """Equal names and fingerprints stay equal, on every machine that has the key."""

    def __init__(self, key: TeamKey, shared: Collection[str]) -> None:
        self._key, self._shared = key, shared
        self._name = lru_cache(1 << 16)(self._hide)
        self._setup = cache(self._hide_setup)

    def thread(self, thread: Thread, user: str) -> Thread:
        branches = thread.branch_attempts
        return replace(
            thread,
            id=self._id(thread.id),
            agent=self._term(thread.agent),
            session=self._id(thread.session),
            parent=self._id(thread.parent),
            project=thread.project if "project" in self._shared else self._key.project(thread.project),
            subagent=self._name("subagent", thread.subagent),
            attempt=thread.attempt and self._attempt(thread.attempt),
            spawns=tuple(replace(spawn, id=self._id(spawn.id)) for spawn in thread.spawns),
            subagent_id=self._id(thread.subagent_id),
            user=user,
            compactions=[replace(event, trigger=self._term(event.trigger)) for event in thread.compactions],
            calls=list(map(self._call, thread.calls)),
            blocks=list(map(self._block, thread.blocks)),
            branch_attempts=branches
            and {self._name("branch", x): self._attempt(branches[x]) for x in branches},
        )

    def _hide(self, kind: str, name: str) -> str:
        if kind in self._shared or name.lower() in _PUBLIC.get(kind, ()) or _SCREEN_TOOL.fullmatch(name):
            return name
        if kind == "tool" and name.startswith("mcp__"):
            return "__".join(["mcp", *map(self._key.name, name.split("__", 2)[1:])])
        return self._key.name(name)

    def _id(self, name: str) -> str:
        """A UUID is random. Other ids may be made from the name of a file or a task."""
        return name if _UUID.fullmatch(name) else self._name("id", name)

    def _term(self, term: str) -> str:
        return term if not term or _TERM.fullmatch(term) else self._key.name(term)

    def _attempt(self, attempt: Attempt) -> Attempt:
        return replace(
            attempt,
            task=self._name("task", attempt.task),
            id=self._name("task", attempt.id),
            criterion=self._name("task", attempt.criterion),
            tags={self._term(name): self._name("tag", value) for name, value in attempt.tags.items()},
            parents={
                self._name("task", id): self._name("task", task) for id, task in attempt.parents.items()
            },
        )

    def _hide_setup(self, setup: Setup) -> Setup:
        terms = ("provider", "version", "effort", "speed", "tier", "region")
        return replace(
            setup,
            model=self._name("target", setup.model) if _LOCAL_PATH.match(setup.model) else setup.model,
            platform=self._name("host", setup.platform),
            branch=self._name("branch", setup.branch),
            span="/".join(self._name("subagent", name) for name in setup.span.split("/")),
            **{name: self._term(getattr(setup, name)) for name in terms},
        )

    def _call(self, call: Call) -> Call:
        number = self._key.number
        return replace(
            call,
            setup=self._setup(call.setup),
            keys=tuple(map(number, call.keys)),
            seeks=tuple(map(number, call.seeks)),
            id=self._name("id", call.id),
            request_id=self._name("id", call.request_id),
            retry_group=self._name("id", call.retry_group),
            purpose=self._term(call.purpose),
            skill=self._name("skill", call.skill),
            miss_reason=self._term(call.miss_reason),
            error=self._term(call.error),
            quotas=tuple(replace(quota, name=self._term(quota.name)) for quota in call.quotas),
            request=call.request and self._request(call.request),
        )

    def _request(self, request: Request) -> Request:
        parameters = {
            name: value if value < _LARGEST_SETTING else self._key.number(value)
            for name, value in request.parameters.items()
        }
        return replace(request, parameters=parameters)

    def _block(self, block: Block) -> Block:
        return replace(
            block,
            fingerprint=self._key.number(block.fingerprint),
            tool=self._name("tool", block.tool),
            target=self._name("skill" if block.tool.lower() == "skill" else "target", block.target),
            via=self._name("target", block.via),
            other_files=tuple(self._name("target", path) for path in block.other_files),
            tool_call_id=self._name("id", block.tool_call_id),
            image=block.image and replace(block.image, detail=self._term(block.image.detail)),
        )
