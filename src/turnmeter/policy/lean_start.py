"""A lean start: tool definitions that are deferred or left out, and shorter listings.

These are decided once for a session, since a change to the prefix loses the whole cache.
"""

from collections.abc import Collection, Iterable
from textwrap import shorten
from typing import Final

from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import EVERY_TOOL, Policy

_DESCRIPTIONS: Final = (Kind.TOOL_DEFINITION, Kind.INSTRUCTIONS)
_NAME_TOKENS: Final = 8
_CHARACTERS_PER_TOKEN: Final = 3  # few, so that an entry is never larger than it was priced


def group_of(tool: str) -> str:
    """A tool's MCP server, or else its own name."""
    return tool.split("__")[1] if tool.startswith("mcp__") else tool


def is_named(tool: str, names: Collection[str]) -> bool:
    """Whether a setting names this tool: by itself, by its server, or as one of all."""
    return bool(tool) and (EVERY_TOOL in names or tool in names or group_of(tool) in names)


def defer_tools(items: Iterable[Item], policy: Policy) -> list[Edit]:
    """The definitions that wait behind tool search."""
    definitions = (item for item in items if item.block.kind is Kind.TOOL_DEFINITION and item.block.size)
    return [Edit(item, 0) for item in definitions if is_named(item.block.tool, policy.defer_tools)]


def remove_tools(items: Iterable[Item], called: Iterable[str], policy: Policy) -> list[Edit]:
    """What is left out. A server that is called stays whole, and a skill keeps its name."""
    described = [item for item in items if item.block.kind in _DESCRIPTIONS]
    needed = {group_of(tool) for tool in called} if described else set()
    edits = []
    for item in described:
        block = item.block
        if entry_name(block) in policy.remove_tools:
            edits.append(Edit(item, min(item.tokens, _NAME_TOKENS) if block.tool == "Skill" else 0))
        elif (
            _describes_tools(item)
            and is_named(block.tool, policy.remove_tools)
            and group_of(block.tool) not in needed
        ):
            edits.append(Edit(item, 0))
    return edits


def removable_names(blocks: Iterable[Block]) -> set[str]:
    """Every name by which `remove_tools` could reach one of these blocks."""
    described = [block for block in blocks if block.kind in _DESCRIPTIONS and block.tool]
    tools = {block.tool for block in described}
    return {EVERY_TOOL, *tools, *map(group_of, tools), *map(entry_name, described)}


def entry_name(block: Block) -> str:
    """A listing's entry as settings name it, such as Skill(pdf); empty for any other block."""
    return f"{block.tool}({block.target})" if listed_name(block) else ""


def _describes_tools(item: Item) -> bool:
    kind = item.block.kind
    return kind is Kind.TOOL_DEFINITION or (kind is Kind.INSTRUCTIONS and item.block.tool.startswith("mcp__"))


def listed_name(block: Block) -> str:
    """The skill or agent that an entry of a listing offers; empty for any other block."""
    is_entry = block.kind is Kind.INSTRUCTIONS and block.tool in ("Skill", "Agent")
    return block.target if is_entry and block.traits & Trait.LISTED else ""


def shorten_listings(items: Iterable[Item], policy: Policy) -> list[Edit]:
    """The entries for skills and agents that keep only their name and opening words."""
    limit = policy.shorten_listings
    return [
        Edit(item, limit)
        for item in items
        if limit
        and item.tokens > limit
        and (name := listed_name(item.block))
        and name not in policy.keep_listed
    ]


def shortened_entry(entry: str, tokens: int) -> str:
    """An entry such as `- name: description`, cut between words. The name always stays."""
    name, colon, description = entry.partition(": ")
    room = tokens * _CHARACTERS_PER_TOKEN - len(name + colon)
    return name + colon + shorten(description, max(room, 1), placeholder="…")
