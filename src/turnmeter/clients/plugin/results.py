"""Tool results as they enter: long ones are shortened, and those that fetch text back are noted."""

from typing import Any

from msgspec import json

from turnmeter.clients.plugin.aside import Aside, fetches_text
from turnmeter.clients.plugin.content import call_block, result_block
from turnmeter.clients.plugin.protocol import Fetch, Shorten
from turnmeter.clients.plugin.records import Action, Event, SessionRecord
from turnmeter.clients.plugin.start import TOOL_SEARCH
from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Item
from turnmeter.policy.shortening import shorten_results, shortened
from turnmeter.providers.blocks import content_block
from turnmeter.rules.tokens import CLAUDE_4_7, tokenizer_of


def shorten(request: Shorten, record: SessionRecord) -> str | list[dict[str, Any]] | None:
    """The new content, or None if it stays as it is."""
    if isinstance(request.content, str):
        return _shortened(request.content, request, record)
    texts = [x["type"] == "text" and _shortened(x["text"], request, record) for x in request.content]
    if not any(texts):
        return None
    return [
        part | {"text": text} if text else part for part, text in zip(request.content, texts, strict=True)
    ]


def _shortened(text: str, request: Shorten, record: SessionRecord) -> str | None:
    block = result_block(text, call_block(request.tool, request.input, "entering"))
    item = Item(0, block, round(tokenizer_of(request.model).estimate(block) * request.scale))
    for edit in shorten_results([item], record.opening.policy):
        aside = Aside(record.opening.transcript)
        path = aside.new_path()
        shorter = shortened(text, edit, str(path))
        aside.save(path, text.encode())
        record.add(Event(request.now, Action.SHORTENED, edit.saved, request.agent_id, request.tool))
        return shorter
    return None


def note_fetch(request: Fetch, record: SessionRecord) -> None:
    """Loading a tool that the plugin deferred is a fetch too."""
    if request.tool == TOOL_SEARCH:
        found = json.encode(request.response).decode()
        deferred = (event for event in record.events() if event.action is Action.DEFERRED)
        fetched = [(event.name, event.tokens) for event in deferred if f'"{event.name}"' in found]
    elif fetches_text(request.input):
        block = content_block(Kind.TOOL_RESULT, 0, request.response)
        fetched = [(request.tool, round(CLAUDE_4_7.estimate(block)))]
    else:
        return
    for name, tokens in fetched:
        record.add(Event(request.now, Action.FETCHED, tokens, request.agent_id, name))
