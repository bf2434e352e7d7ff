import base64
import random
from io import BytesIO

import pytest
from PIL import Image
from standin import Thinking, ToolUse
from transcript_helpers import CLAUDE, GPT, STRICT, script, texts, transcript_of

from turnmeter import CacheWarning, Tool, TurnmeterError, prepare_image, run_tools

COMPUTER = {"type": "computer_toolset_20260801"}


def camera(size):
    return Tool(lambda: ["Taken.", Image.new("L", size)], name="look")


def looks(count):
    return [*[[Thinking("Look."), ToolUse("look")]] * count, "Done."]


def images_read(asked):
    return [sum(part.extra_tokens > 0 for part in request.parts) for request in asked]


def sent_size(transcript):
    (block,) = transcript.request()["messages"][0]["content"]
    return Image.open(BytesIO(base64.b64decode(block["source"]["data"]))).size


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (CLAUDE, [0, 1, 2, 3, 2, 3, 4, 2, 3]),
        (GPT, [0, 1, 2, 3, 2, 3, 4, 2, 3]),
        (STRICT, [0, 1, 2, 3, 4, 2, 3, 4, 2]),
    ],
)
def test_images_are_pruned_in_batches(provider, client_for, model, expected):
    asked = script(provider, *looks(8))
    policy = {"keep_images": 2, "prune_every": 3}
    run_tools(client_for(model), transcript_of(model, tools=[camera((320, 200))], policy=policy), "Go.")

    assert images_read(asked) == expected
    reads = [served.usage.cache_read for served in provider.served]
    first, second = (at for at in range(1, 9) if expected[at] < expected[at - 1])
    assert reads[second] > reads[first]  # what was pruned before stays cached


def test_an_image_is_never_pruned_before_the_model_saw_it(provider, claude):
    asked = script(provider, [ToolUse("look")] * 4, ToolUse("look"), "Done.")
    run_tools(claude, transcript_of(tools=[camera((64, 64))], policy={"keep_images": 1}), "Go.")
    assert images_read(asked) == [0, 4, 1]


def test_large_images_are_thinned_before_there_are_too_many(provider, claude):
    asked = script(provider, *looks(22))
    with pytest.warns(CacheWarning, match="oldest 11 images were dropped.*beyond 20 images"):
        run_tools(claude, transcript_of(tools=[camera((2100, 30))]), "Go.")
    assert images_read(asked)[-3:] == [20, 10, 11]


def test_a_history_that_cannot_be_thinned_is_not_sent(provider, claude):
    script(provider, *looks(21))
    with pytest.raises(TurnmeterError, match=r"beyond 20 images.*refuses an edited history"):
        run_tools(claude, transcript_of(STRICT, tools=[camera((2100, 30))]), "Go.")
    assert {served.status for served in provider.served} == {200}

    transcript = transcript_of("claude-haiku-4-5")
    transcript.user([Image.new("L", (8, 8))] * 101)
    with pytest.raises(TurnmeterError, match="101 images in a request; the limit is 100"):
        transcript.request()


@pytest.mark.parametrize(
    ("model", "policy", "given", "sent"),
    [
        (CLAUDE, None, (2400, 100), (2400, 100)),
        (CLAUDE, None, (8100, 4050), (2576, 1288)),
        ("claude-sonnet-4-6", None, (2400, 100), (1568, 65)),
        (CLAUDE, {"frame": "1024x768"}, (1000, 2000), (384, 768)),
    ],
)
def test_an_image_shrinks_only_for_the_policy_or_a_limit(model, policy, given, sent):
    transcript = transcript_of(model, policy=policy)
    transcript.user(Image.new("L", given))
    assert sent_size(transcript) == sent


@pytest.mark.parametrize(
    "form",
    [
        lambda page: page,
        lambda page: prepare_image(page, CLAUDE),
        lambda page: [prepare_image(page, CLAUDE)],
        lambda page: {"type": "image", "source": {"type": "base64", "data": png_of(page)}},
    ],
)
def test_a_tall_image_enters_as_tiles_at_its_own_width(form):
    transcript = transcript_of()
    transcript.user(form(Image.new("L", (1280, 12000))))
    blocks = transcript.request()["messages"][0]["content"]
    assert [Image.open(BytesIO(base64.b64decode(x["source"]["data"]))).width for x in blocks] == [1280] * 7


def png_of(picture):
    picture.save(data := BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_the_model_reads_every_tile_of_a_tools_tall_image(provider, client_for, model):
    asked = script(provider, *looks(1))
    tools = [camera((1280, 12000))]
    run_tools(client_for(model), transcript_of(model, tools=tools, policy={"keep_images": 1}), "Go.")
    patch = 28 if model == CLAUDE else 32
    assert sum(part.extra_tokens for part in asked[1].parts) > 1280 * 12000 / patch**2


def test_a_screenshot_is_never_shrunk_behind_the_back_of_its_clicks():
    transcript, capture = (
        transcript_of(tools=[COMPUTER], policy={"frame": "640x480"}),
        Image.new("L", (1280, 800)),
    )
    with pytest.raises(TurnmeterError, match="clicks miss"):
        transcript.user(capture)

    screen = transcript.screen(lambda: capture)
    transcript.user(screen.frame())
    assert (sent_size(transcript), screen.to_screen(320, 200)) == ((640, 400), (640, 400))


def test_a_damaged_image_is_refused():
    source = {"type": "base64", "media_type": "image/png", "data": "bm90IGFuIGltYWdl"}
    with pytest.raises(TurnmeterError, match="damaged"):
        transcript_of().user({"type": "image", "source": source})


def test_actions_after_a_failed_one_are_not_run(provider, claude):
    def act(call):
        done.append(call.name)
        return 1 / len(call.input)

    done, actions = [], [("left_click", {}), ("type", {"text": "hello"})]
    asked = script(provider, [ToolUse(*action, "computer") for action in actions], "Done.")
    run_tools(claude, transcript_of(tools=[Tool(act, COMPUTER)]), "Go.", workers=4)
    assert done == ["left_click"]
    assert texts(asked[1])[1].startswith("Not executed")


def test_openais_computer_calls_are_answered_with_a_screenshot_even_once_pruned():
    actions = [{"type": "click", "x": 1, "y": 2, "button": "left"}]
    computer = Tool(lambda call: Image.new("L", (64, 48)), {"type": "computer"})
    transcript = transcript_of(GPT, tools=[computer], policy={"keep_images": 1})
    transcript.user("Go.")
    for number in "12":
        transcript.request()
        (call,) = transcript.add(
            {"output": [{"type": "computer_call", "call_id": number, "actions": actions}]}
        )
        transcript.run(call)

    outputs = [x["output"] for x in transcript.request()["input"] if x.get("type") == "computer_call_output"]
    pictures = [Image.open(BytesIO(base64.b64decode(x["image_url"].partition(",")[2]))) for x in outputs]
    assert call.input == actions
    assert [picture.convert("RGB").size for picture in pictures] == [(1, 1), (64, 48)]
    assert {output["type"] for output in outputs} == {"computer_screenshot"}


def test_bedrock_takes_20_mb_in_a_request():
    file = BytesIO()
    Image.frombytes("RGB", (1000, 1000), random.Random(0).randbytes(3_000_000)).save(file, "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file.getvalue()).decode()}
    direct, bedrock = transcript_of(), transcript_of(platform="bedrock")
    for transcript in (direct, bedrock):
        transcript.user([{"type": "image", "source": source}] * 6)  # 4 MB each
    assert len(direct.request()["messages"][0]["content"]) == 6
    with pytest.raises(TurnmeterError, match="the limit is 20 MB"):
        bedrock.request()
