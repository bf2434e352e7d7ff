"""What OpenAI's two APIs share: content parts, and the cache."""

from standin.cache import LIFETIMES, Cache, Prefixes, Usage
from standin.script import Json, Part, as_text, check_pairs, digest, listed, require
from standin.tokens import openai_image_tokens, pixel_size

_LEAST_CACHED = 1024
_MOST_WRITES = 4
_EARLIER_ENDS = 20
_SETTINGS = ("model", "prompt_cache_key", "service_tier", "parallel_tool_calls", "text", "reasoning_effort")


def _lifetime(body: Json) -> int:
    return LIFETIMES[(body.get("prompt_cache_options") or {}).get("ttl") or "30m"]


def definition(tool: Json) -> Part:
    return Part("tools", "definition", as_text(tool), tool.get("function", tool).get("name") or tool["type"])


def content_parts(body: Json, role: str, content: object) -> list[Part]:
    parts = []
    for one in listed(content):
        part = Part("system" if role == "developer" else role, "text", one.get("text", ""))
        if link := one.get("image_url"):
            url, detail = (
                (link, one.get("detail")) if isinstance(link, str) else (link["url"], link.get("detail"))
            )
            part.kind, part.unread = "image", digest(url, detail)
            part.extra_tokens = openai_image_tokens(*pixel_size(url), detail or "auto", body["model"])
        if marker := one.get("prompt_cache_breakpoint"):
            part.marker = LIFETIMES.get(marker.get("ttl"), _lifetime(body))
        parts.append(part)
    return parts


def result(body: Json, call_id: str, content: object) -> Part:
    inner = content_parts(body, "user", content)
    part = Part("user", "result", "\n".join(one.text for one in inner), call_id=call_id)
    for one in inner:
        part.extra_tokens += one.extra_tokens
        part.unread, part.marker = part.unread + one.unread, one.marker or part.marker
    return part


def bill(cache: Cache, body: Json, parts: list[Part]) -> Usage:
    check_pairs(parts)
    settings = as_text([*map(body.get, _SETTINGS), (body.get("reasoning") or {}).get("effort")])
    prompt, options = Prefixes(parts, {"tools": settings}), body.get("prompt_cache_options") or {}
    markers = {at: part.marker for at, part in enumerate(parts) if part.marker}
    if not body["model"].startswith("gpt-") or body["model"] < "gpt-5.6":
        require(not options and not markers, "prompt_cache_options is not supported on this model")
        return cache.anywhere(prompt, LIFETIMES["30m"], _LEAST_CACHED, step=128)
    reach = [*list(markers)[:2], *list(markers)[-50:]]
    if options.get("mode") != "explicit":
        roles = [*(part.role for part in parts), ""]
        ends = [at for at, role in enumerate(roles[:-1]) if role == "user" != roles[at + 1]]
        ends += [at for at, part in enumerate(parts) if part.role == "user" and part.kind == "text"]
        opening = [at for at, role in enumerate(roles[:-1]) if role == "system" != roles[at + 1]][:1]
        ends = sorted({*opening, *ends})
        reach += [*opening, *ends[-1 - _EARLIER_ENDS :]]
        markers = dict.fromkeys(ends[-1:], _lifetime(body)) | markers
    return cache.at_markers(prompt, dict(sorted(markers.items())[-_MOST_WRITES:]), reach, _LEAST_CACHED)
