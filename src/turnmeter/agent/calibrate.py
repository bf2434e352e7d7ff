"""Measures what an image is billed, by sending the same text with it and without it."""

from collections.abc import Iterable
from typing import Any, Final

from PIL import Image as Pillow

from turnmeter.agent.frames import Api, Frame, Framer, size_of, text_block
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Image
from turnmeter.reports.images.calibration import Check, check
from turnmeter.rules.images import Size

_QUESTION: Final = "Reply with one word."
_MOST_OUTPUT: Final = 16  # the least that OpenAI allows
# Where each SDK's client has its method for a model call.
_METHODS: Final[dict[Api, str]] = {
    "anthropic": "messages.create",
    "responses": "responses.create",
    "chat": "chat.completions.create",
    "gemini": "models.generate_content",
    "converse": "converse",
}


def calibrate_images(
    client: Any,
    model: str,
    sizes: Iterable[Size | str] = ((1024, 768),),
    *,
    detail: str = "",
    platform: str = "",
    api: Api | None = None,
) -> list[Check]:
    """Makes one short paid call without an image, and one with a blank image of each size.

    `client` is a synchronous client of anthropic, openai, google-genai or boto3. If it is metered,
    `turnmeter image --calibrate` finds the same pairs.
    """
    framer, wanted = Framer(model, detail, platform), list(map(size_of, sizes))
    if api and api not in _METHODS:
        raise TurnmeterError(f"api is one of {', '.join(_METHODS)}")
    api = api or next((api for api in _METHODS if _method(client, api)), None)
    if api is None or not _method(client, api):
        raise TurnmeterError(
            "this is no client of anthropic, openai, google-genai or boto3's bedrock-runtime"
        )
    plain, checks = _prompt_tokens(client, api, model, None), []
    for size in wanted:
        billed = _prompt_tokens(
            client, api, model, framer.frame(Pillow.new("L", size, "gray"), (0, 0, *size))
        )
        checks.append(
            check(framer.setup, None, (Image(*size, framer.detail),), billed - plain, "pair", framer.own)
        )
    return checks


def _method(client: Any, api: Api) -> Any:
    for name in _METHODS[api].split("."):
        client = getattr(client, name, None)
    return client


def _prompt_tokens(client: Any, api: Api, model: str, frame: Frame | None) -> int:
    send, parts = _method(client, api), [*([frame.block(api)] if frame else []), text_block(_QUESTION, api)]
    messages = [{"role": "user", "content": parts}]
    match api:
        case "anthropic":
            usage = send(model=model, messages=messages, max_tokens=_MOST_OUTPUT).usage
            counts = [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens]
        case "responses":
            counts = [send(model=model, input=messages, max_output_tokens=_MOST_OUTPUT).usage.input_tokens]
        case "chat":
            counts = [
                send(model=model, messages=messages, max_completion_tokens=_MOST_OUTPUT).usage.prompt_tokens
            ]
        case "gemini":
            contents, config = [{"role": "user", "parts": parts}], {"max_output_tokens": _MOST_OUTPUT}
            counts = [send(model=model, contents=contents, config=config).usage_metadata.prompt_token_count]
        case "converse":
            usage = send(modelId=model, messages=messages, inferenceConfig={"maxTokens": _MOST_OUTPUT})[
                "usage"
            ]
            counts = [
                usage["inputTokens"],
                usage.get("cacheReadInputTokens"),
                usage.get("cacheWriteInputTokens"),
            ]
    if not any(counts):
        raise TurnmeterError("the answer gives no count of input tokens")
    return sum(filter(None, counts))
