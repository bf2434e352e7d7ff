"""The start of a session: which group it is in, and its lean start."""

import random
import re
from typing import Final

from turnmeter.clients.plugin.aside import FOLDER_NAME, KEPT_DAYS, Aside, remove_unused_since
from turnmeter.clients.plugin.installation import Installation, installation_of
from turnmeter.clients.plugin.protocol import Defer, Listing, Plan, Start, ThreadState
from turnmeter.clients.plugin.records import Action, Event, Group, Opening, SessionRecord
from turnmeter.model.thread import Kind, Trait
from turnmeter.policy.decision import Item, tokens_saved
from turnmeter.policy.lean_start import defer_tools, shorten_listings, shortened_entry
from turnmeter.providers.blocks import content_block
from turnmeter.rules.tokens import CLAUDE_4_7

OLDEST_VERSION: Final = (2, 1, 358)  # later patches of the same series are taken to behave alike
TOOL_SEARCH: Final = "ToolSearch"
_ENTRY_START: Final = re.compile(r"^(?=- [^\s:]\S*?: )", re.MULTILINE)


def start(request: Start) -> Plan | None:
    """None leaves the session untouched."""
    installation = installation_of("claude-code")
    if installation is None:
        return None
    known = SessionRecord.find(request.session)
    record = known or SessionRecord.create(request.session, _opening(request, installation))
    if request.transcript_path:
        Aside(request.transcript_path).renew()
    remove_unused_since(request.now - KEPT_DAYS * 86400)
    if record.opening.group not in (Group.TREATED, Group.JOINED) or not _is_supported(request):
        return None
    policy = record.opening.policy
    # A resumed session goes on only with the parts of the lean start that it really began with.
    begun = {event.action for event in record.events()} if request.has_history else set(Action)
    return Plan(
        defers_tools=bool(policy.defer_tools) and Action.DEFERRED in begun and TOOL_SEARCH in request.tools,
        shortens_listings=bool(policy.shorten_listings) and Action.LISTED in begun,
        long_result=policy.shorten_results or 0,  # a token has at least one character
        folder_mark=FOLDER_NAME,
        state=_state_of(request) if request.has_history else None,
    )


def _opening(request: Start, installation: Installation) -> Opening:
    group = Group.TREATED
    if not _is_supported(request):
        group = Group.UNSUPPORTED
    elif random.random() < installation.holdout:
        group = Group.UNTOUCHED
    if request.has_history and group is not Group.UNSUPPORTED:
        group = Group.JOINED
    return Opening(
        request.now,
        group,
        installation.policy,
        installation.holdout,
        request.version,
        request.transcript_path,
    )


def _is_supported(request: Start) -> bool:
    version = tuple(map(int, re.findall(r"\d+", request.version)[:3]))
    is_known = version >= OLDEST_VERSION and version[:2] == OLDEST_VERSION[:2]
    return is_known and bool(request.transcript_path) and "Read" in request.tools


def _state_of(request: Start) -> ThreadState | None:
    from turnmeter.clients.plugin.warning import logged_state

    state = logged_state(request.transcript_path)
    if state is None or state.context is None or state.expires_at is None:
        return None
    called_at = state.expires_at - state.lifetime
    return ThreadState(
        state.setup.model, state.cached or state.context, state.floor or 0, state.lifetime, called_at
    )


def defer(request: Defer, record: SessionRecord) -> bool:
    """The shim sees a tool's description and not its schema, so the recorded size is a lower bound."""
    item = _item(0, Kind.TOOL_DEFINITION, request.description, request.tool)
    if request.tool == TOOL_SEARCH or not defer_tools([item], record.opening.policy):
        return False
    record.add(Event(request.now, Action.DEFERRED, item.tokens, name=request.tool))
    return True


def shorten_listing(request: Listing, record: SessionRecord) -> str:
    """A listing is a heading, entries of the form `- name: description`, and perhaps closing paragraphs."""
    tool = "Skill" if request.kind == "skill_listing" else "Agent"
    heading, *entries = _ENTRY_START.split(request.text)
    closing = ""
    if entries and tool == "Agent":
        entries[-1], gap, closing = entries[-1].partition("\n\n")
        closing = gap + closing
    items = [
        _item(number, Kind.INSTRUCTIONS, entry, tool, entry[2:].partition(": ")[0])
        for number, entry in enumerate(entries)
    ]
    edits = shorten_listings(items, record.opening.policy)
    for edit in edits:
        entry = entries[edit.item.id]
        line_breaks = entry[len(entry.rstrip("\n")) :]
        entries[edit.item.id] = shortened_entry(entry, edit.tokens) + line_breaks
    record.add(Event(request.now, Action.LISTED, tokens_saved(edits), request.agent_id, request.kind))
    return heading + "".join(entries) + closing


def _item(number: int, kind: Kind, text: str, tool: str, name: str = "") -> Item:
    traits = Trait.LISTED if name else 0
    block = content_block(kind, 0, text, traits, tool, name)
    return Item(number, block, round(CLAUDE_4_7.estimate(block)))
