"""Measures what an image is billed, by sending the same text with it and without it."""

from collections.abc import Iterable
from typing import Any, Final

from PIL import Image as Pillow

from turnmeter.agent.callbacks import finish, result_of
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
) -> Any:
    """Makes one short paid call without an image, and one with a blank image of each size.

    `client` is a client of anthropic, openai, google-genai or boto3. The result is a list with a check for
    each size; await it if the client is async. If the client is metered, `turnmeter image --calibrate`
    finds the same pairs.
    """
    framer = Framer(model, detail, platform)
    wanted = list(map(size_of, sizes))
    if api and api not in _METHODS:
        raise TurnmeterError(f"api is one of {', '.join(_METHODS)}")
    api = api or next((api for api in _METHODS if _method(client, api)), None)
    if api is None or not _method(client, api):
        raise TurnmeterError(
            "this is no client of anthropic, openai, google-genai or boto3's bedrock-runtime"
        )
    return finish(_measure(client, api, framer, wanted), _method(client, api))


async def _measure(client: Any, api: Api, framer: Framer, sizes: list[Size]) -> list[Check]:
    model = framer.setup.model
    plain = await _prompt_tokens(client, api, model, None)
    checks = []
    for size in sizes:
        frame = framer.frame(Pillow.new("L", size, "gray"), (0, 0, *size))
        billed = await _prompt_tokens(client, api, model, frame)
        images = (Image(*size, framer.detail),)
        checks.append(check(framer.setup, None, images, billed - plain, "pair", framer.own))
    return checks


def _method(client: Any, api: Api) -> Any:
    for name in _METHODS[api].split("."):
        client = getattr(client, name, None)
    return client


async def _prompt_tokens(client: Any, api: Api, model: str, frame: Frame | None) -> int:
    async def send(**request: object) -> Any:
        return await result_of(_method(client, api)(**request))

    parts = [*(frame.blocks(api) if frame else []), text_block(_QUESTION, api)]
    messages = [{"role": "user", "content": parts}]
    match api:
        case "anthropic":
            usage = (await send(model=model, messages=messages, max_tokens=_MOST_OUTPUT)).usage
            counts = [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens]
        case "responses":
            reply = await send(model=model, input=messages, max_output_tokens=_MOST_OUTPUT)
            counts = [reply.usage.input_tokens]
        case "chat":
            reply = await send(model=model, messages=messages, max_completion_tokens=_MOST_OUTPUT)
            counts = [reply.usage.prompt_tokens]
        case "gemini":
            contents = [{"role": "user", "parts": parts}]
            reply = await send(model=model, contents=contents, config={"max_output_tokens": _MOST_OUTPUT})
            counts = [reply.usage_metadata.prompt_token_count]
        case "converse":
            reply = await send(modelId=model, messages=messages, inferenceConfig={"maxTokens": _MOST_OUTPUT})
            usage = reply["usage"]
            counts = [
                usage["inputTokens"],
                usage.get("cacheReadInputTokens"),
                usage.get("cacheWriteInputTokens"),
            ]
    if not any(counts):
        raise TurnmeterError("the answer gives no count of input tokens")
    return sum(filter(None, counts))
