"""Sends a request to the API that its path names, or answers it from a recording."""

import json
import re

from standin import bedrock, chat, gemini, messages, responses
from standin.cache import Usage
from standin.provider import Provider, Reply, streamed, whole
from standin.script import Json, Rejected, as_text
from standin.tokens import count_tokens

_ERROR_TYPES = {
    400: "invalid_request_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def reply_to(provider: Provider, path: str, body: Json, betas: str) -> Reply:
    if path.endswith("/count_tokens"):
        return whole("", Usage(), {"input_tokens": count_tokens(as_text(body))})
    if path.endswith("/chat/completions"):
        return chat.complete(provider, body)
    if path.endswith(("/responses", "/responses/compact")):
        return responses.respond(provider, body, path.endswith("compact"))
    if found := re.search(r"/models/([^/]+):(g|streamG)enerateContent$", path):
        return gemini.generate(provider, body, found[1], found[2] != "g")
    if found := re.search(r"/model/(.+)/converse(-stream)?$", path):
        return bedrock.converse(provider, body, found[1], bool(found[2]))

    if found := re.search(r"/model/(.+)/invoke[a-z-]*$", path):
        model, platform = found[1], "Bedrock"
    elif found := re.search(r"/anthropic/models/([^/]+):(r|streamR)awPredict$", path):
        model, platform = found[1], "Vertex"
    elif path.endswith("/v1/messages"):
        model, platform = body["model"], ""
    else:
        raise Rejected("Not found", 404)
    message, usage = messages.Turn(
        provider, body, model, f"{betas} {body.get('anthropic_beta')}", platform
    ).answer()
    if path.endswith("/invoke-with-response-stream"):
        return bedrock.framed(model, usage, list(map(bedrock.wrapped, messages.events_of(message))))
    return (
        streamed(model, usage, messages.events_of(message))
        if body.get("stream")
        else whole(model, usage, message)
    )


def recorded(path: str, response: object) -> Reply:
    """A recording holds a stream as the text of server-sent events, Bedrock's too."""
    if not isinstance(response, str):
        return whole("", Usage(), response)
    if "/model/" in path:
        events = re.findall(r"(?:event: *(.*)\n)?data: *(.*)", response)
        return bedrock.framed("", Usage(), [(kind or "chunk", json.loads(data)) for kind, data in events])
    return Reply(
        "",
        Usage(),
        [event.encode() for event in re.split(r"(?<=\n\n)", response) if event],
        "text/event-stream",
    )


def error_json(status: int, message: str) -> Json:
    """One shape that every SDK reads."""
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return {"type": "error", "error": error, "message": message}
