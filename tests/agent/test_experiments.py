"""The helpers that call a model, through the real SDKs and the stand-in provider."""

import asyncio

import anthropic
import boto3
import openai
import pytest
from google import genai
from PIL import Image
from standin import StandIn

from turnmeter.agent.calibrate import calibrate_images
from turnmeter.agent.screen import Screen
from turnmeter.agent.sweep import resolution_sweep
from turnmeter.capture.metering import meter
from turnmeter.errors import TurnmeterError

CLIENTS = {
    "anthropic": lambda url: anthropic.Anthropic(base_url=url),
    "openai": lambda url: openai.OpenAI(base_url=f"{url}/v1"),
    "google": lambda url: genai.Client(http_options={"base_url": url}),
    "boto3": lambda url: boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1"),
}


@pytest.mark.parametrize(
    ("sdk", "model", "options", "size", "tokens"),
    [
        ("anthropic", "claude-opus-5", {}, "1024x768", 1036),
        ("boto3", "us.anthropic.claude-opus-5", {}, "1024x768", 1036),
        ("openai", "gpt-5.5", {}, "1024x1024", 1229),
        ("openai", "gpt-4o", {"api": "chat", "detail": "low"}, "1024x1024", 85),
        ("google", "gemini-3.5-flash", {"detail": "high"}, "350x320", 1120),
    ],
)
def test_a_pair_of_calls_measures_an_image(sdk, model, options, size, tokens):
    with StandIn(lambda request: "Grey.") as provider:
        (check,) = calibrate_images(CLIENTS[sdk](provider.url), model, [size], **options)
    assert (check.predicted, check.recorded, check.agrees) == (tokens, pytest.approx(tokens, abs=3), True)


def test_something_that_is_no_client():
    with pytest.raises(TurnmeterError, match="no client"):
        calibrate_images(object(), "claude-opus-5")


def test_a_metered_pair_reaches_the_command(turnmeter):
    with StandIn(lambda request: "Grey.") as provider:
        calibrate_images(meter(CLIENTS["anthropic"](provider.url)), "claude-opus-5", ["400x300", "3840x2160"])
    (row,) = turnmeter.json("image", "--calibrate")["rows"]
    assert (row["method"], row["checks"], row["verdict"]) == ("pair", 2, "agrees")


def test_a_sweep_hands_its_attempts_to_compare_and_screens(turnmeter):
    def run(name, size, attempt):
        frame = Screen(lambda: Image.new("L", (1600, 1200)), "claude-opus-5", size=size).frame()
        messages = [{"role": "user", "content": [frame.block(), {"type": "text", "text": f"Do the {name}."}]}]
        client.messages.create(model="claude-opus-5", max_tokens=9, messages=messages)
        if name == "captcha":
            attempt.outcome(refused=True)
        return name == "login" or frame.width > 400

    with StandIn(lambda request: "Done.") as provider:
        client = meter(CLIENTS["anthropic"](provider.url))
        sweep = resolution_sweep(["login", "fine print", "captcha"], run, ["400x300", (1024, 768)], repeats=2)
    sides = turnmeter.json(*sweep.command.split()[1:])["sides"]
    assert [(x["attempts"], x["successes"], x["refusals"]) for x in sides] == [(6, 2, 2), (6, 4, 2)]
    assert sides[1]["input"] - sides[0]["input"] == 6 * (1036 - 165)
    assert all(side["p50_latency_seconds"] > 0 for side in sides)
    rows = turnmeter.json("screens", "--by", "config")["rows"]
    assert [(x["config"], x["completed_tasks"], x["image_reads_per_completed_task"]) for x in rows] == [
        ("1024x768", 2, 3),
        ("400x300", 1, 6),
    ]


@pytest.mark.parametrize("wrap", [lambda run: run, lambda run: lambda *given: run(*given)])
def test_an_async_sweep_gives_each_call_and_outcome_to_its_attempt(turnmeter, wrap):
    async def run(name, size, attempt):
        for _ in range(2):
            messages = [{"role": "user", "content": name}]
            await client.messages.create(model="claude-opus-5", max_tokens=9, messages=messages)
        return size[0] > 400

    with StandIn(lambda request: "Done.") as provider:
        client = meter(anthropic.AsyncAnthropic(base_url=provider.url))
        sweep = asyncio.run(resolution_sweep(["a", "b"], wrap(run), ["400x300", "1024x768"]))
    sides = turnmeter.json(*sweep.command.split()[1:])["sides"]
    assert [(x["attempts"], x["successes"], x["calls"]) for x in sides] == [(2, 0, 4), (2, 2, 4)]


@pytest.mark.parametrize(
    ("connect", "model", "size", "tokens"),
    [
        (lambda url: anthropic.AsyncAnthropic(base_url=url), "claude-opus-5", "1024x768", 1036),
        (lambda url: openai.AsyncOpenAI(base_url=f"{url}/v1"), "gpt-5.5", "1024x1024", 1229),
        (lambda url: CLIENTS["google"](url).aio, "gemini-3.5-flash", "350x320", 1120),
    ],
)
def test_an_async_client_measures_an_image(connect, model, size, tokens):
    with StandIn(lambda request: "Grey.") as provider:
        (check,) = asyncio.run(calibrate_images(connect(provider.url), model, [size]))
    assert (check.recorded, check.agrees) == (pytest.approx(tokens, abs=3), True)


def test_a_screen_says_how_to_use_an_async_capture():
    async def capture():
        return Image.new("L", (64, 48))

    with pytest.raises(TurnmeterError, match="await an async capture"):
        Screen(capture, "claude-opus-5").frame()


def test_an_unknown_api_is_refused_with_the_choices():
    with pytest.raises(TurnmeterError, match="anthropic, responses"):
        calibrate_images(object(), "gpt-5.4", api="openai")
