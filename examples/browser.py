"""A screenshot agent on a real page in headless Chromium, for 40 steps, under four policies."""

import argparse
import base64
import shutil
from io import BytesIO

import numpy
from harness import print_gaps, started
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from standin import Request, ToolUse

import turnmeter

STEPS = 40
ZOOM_EVERY = 6
TASK = "Click the small red button 32 times. It moves after each click."
CLICKS = 32
POLICIES = {"cached": "--cache all", "keep-last-3": "--cache all --keep-images 3"}
PAGE = """
<body style="margin: 2em; font: 16px sans-serif">
<h1>Hits: <span id="count">0</span></h1>
<style>button { all: unset; position: fixed; width: 10px; height: 10px; background: red }</style>
<button></button>
<script>
  const button = document.querySelector("button");
  var clicks = {hits: 0, misses: 0};
  function move() {
    button.style.left = `${3 + (clicks.hits * 37 + 11) % 93}vw`;
    button.style.top = `${3 + (clicks.hits * 53 + 29) % 91}vh`;
    count.textContent = clicks.hits;
  }
  addEventListener("click", (event) => { clicks[event.target === button ? "hits" : "misses"]++; move(); });
  move();
</script>
"""


def drive(client, page: Page, model: str, density: float, policy) -> turnmeter.Answer:
    def act(call: turnmeter.ToolCall):
        match call.name:
            case "screenshot":
                return screen.frame()
            case "zoom":
                return screen.zoom(call.input["region"])
            case "left_click":
                page.mouse.click(*screen.to_screen(*call.input["coordinate"]))
                return "OK"
        raise NotImplementedError(f"this page needs no {call.name}")

    computer = turnmeter.Tool(act, {"type": "computer_toolset_20260801"})
    transcript = turnmeter.Transcript(model, tools=[computer], policy=policy)
    screen = transcript.screen(page.screenshot, density=density)
    return turnmeter.run_tools(client, transcript, TASK, max_steps=STEPS)


def scripted_model(request: Request):
    """It finds the button in the pixels that it was sent, and now and then looks closer first."""
    messages = request.body["messages"]
    step = len(messages) // 2 + 1
    if step == STEPS:
        return "Done."
    look = ToolUse("screenshot", toolset="computer")
    if step == 1:
        return look
    picture = Image.open(
        BytesIO(base64.b64decode(messages[-1]["content"][-1]["content"][0]["source"]["data"]))
    )
    red, green, _ = numpy.asarray(picture.convert("RGB"), int).transpose(2, 1, 0)
    x, y = (axis.mean() + 0.5 for axis in numpy.nonzero(red - green > 128))
    width, height = picture.size
    if region := messages[-2]["content"][-1]["input"].get("region"):
        left, top, right, bottom = region
        x, y = left + x * (right - left) / width, top + y * (bottom - top) / height
    elif step % ZOOM_EVERY == 0:
        across, down = width // 4, height // 4
        left, top = int(numpy.clip(x - across / 3, 0, 3 * across)), int(numpy.clip(y - down / 3, 0, 3 * down))
        return ToolUse("zoom", {"region": [left, top, left + across, top + down]}, "computer")
    return [ToolUse("left_click", {"coordinate": [round(x), round(y)]}, "computer"), look]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="claude-opus-5")
    parser.add_argument("--density", type=float, default=1, help="2 for a Retina display")
    with started(parser) as harness, sync_playwright() as playwright:
        model, density = harness.options.model, harness.options.density
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def measured(config: str, policy) -> float:
            page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=density)
            page.set_content(PAGE)
            with harness.run("button", config, scripted_model) as (client, attempt):
                answer = drive(client, page, model, density, policy)
                clicks = page.evaluate("clicks")
                attempt.outcome(clicks == {"hits": CLICKS, "misses": 0}, "every click hits")
            print(f"{config}: {answer.steps} steps, {clicks['hits']} hits, {clicks['misses']} misses")
            page.close()
            return attempt.cost_usd

        first = measured("uncached", {"cache": "none"})
        rows = {"uncached": (harness.predicted("uncached"), first)}
        harness.show("advise uncached --save advised.toml")
        for config, flags in (POLICIES | {"advised": "--policy advised.toml"}).items():
            predicted = harness.predicted(f"uncached {flags} --save {config}.toml")
            rows[config] = predicted, measured(config, harness.folder / f"{config}.toml")
        harness.show("screens advised")
        print_gaps(rows)


if __name__ == "__main__":
    main()
