"""Model ids. Platforms and snapshots spell one model in many ways; rules are keyed by its plain name."""

import re
from functools import cache
from typing import Final

_BEDROCK_REGION: Final = re.compile(r"(?:^|/)(us|eu|apac|au|jp|ca|us-gov)\.(?=[a-z]+\.)")
_PREFIX: Final = re.compile(
    r".*/|(?:(?:global|regional|us|eu|apac|au|jp|ca|us-gov)\.)?(?:anthropic|amazon|meta|openai|mistral|cohere)\."
)
_SNAPSHOT: Final = re.compile(
    r"(?:\[\w+\]|-latest|-v\d(?::\w+)+|(?<=\d)-v\d|[-@]20\d{6}|-20\d\d-\d\d-\d\d|-00\d|@\w+"
    r"|(?<=-preview)-\d\d-(?:\d\d|20\d\d))+$"
)
_VERSION_FIRST: Final = re.compile(r"^claude-(\d(?:-\d)?)-([a-z]+)")
_CLAUDE_VERSION: Final = re.compile(r"claude-[a-z]+-(\d)(?:-(\d\d?))?(?!\d)")
_MAKERS: Final = {
    "anthropic": re.compile("claude-"),
    "openai": re.compile(r"gpt-\d|chatgpt-|o\d(?:-|$)|codex-|computer-use-preview"),
    "google": re.compile("gemini-"),
}


def without_snapshot(model: str) -> str:
    return _SNAPSHOT.sub("", model.strip().lower())


@cache
def plain_name(model: str) -> str:
    """`us.anthropic.claude-opus-4-6-v1:0` and `anthropic/claude-4.6-opus` are both `claude-opus-4-6`."""
    name = without_snapshot(model).replace(" ", "-")
    while prefix := _PREFIX.match(name):
        name = name[prefix.end() :]
    if name.startswith("claude"):
        name = _VERSION_FIRST.sub(r"claude-\2-\1", name.replace(".", "-")).removesuffix("-0")
    return name


@cache
def maker_of(model: str) -> str:
    """anthropic, openai or google; empty for any other."""
    return next((maker for maker, names in _MAKERS.items() if names.match(plain_name(model))), "")


def claude_version(model: str) -> tuple[int, int] | None:
    found = _CLAUDE_VERSION.match(plain_name(model))
    return (int(found[1]), int(found[2] or 0)) if found else None


def bedrock_region(model: str) -> str:
    """The region in an id such as `us.anthropic.claude-…`; empty for a global one."""
    found = _BEDROCK_REGION.search(model)
    return found[1] if found else ""
