"""Makes the pictures in docs/images from the demo. It needs Playwright, and Chromium on the PATH.

python docs/screenshots.py
"""

import os
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

FOLDER = Path(__file__).parent / "images"
# A picture's name, its place in the page, its theme, and the last element that it shows.
PICTURES = (
    ("profile", "view=profile", "dark", ".card"),
    ("session", "view=session", "dark", ".card"),
    ("overview", "view=overview", "light", ".pair"),
)


def main():
    with TemporaryDirectory() as scratch, sync_playwright() as driver:
        file = Path(scratch, "demo.html")
        command = [sys.executable, "-m", "turnmeter", "view", "--demo", "--timezone", "UTC", "-o", file]
        subprocess.run(command, check=True, env=os.environ | {"TURNMETER_HOME": scratch})
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, place, theme, last in PICTURES:
            tab = browser.new_page(
                viewport={"width": 1280, "height": 1400}, device_scale_factor=1.5, color_scheme=theme
            )
            tab.goto(f"{file.as_uri()}#{place}")
            tab.wait_for_timeout(1000)
            box = tab.locator(last).first.bounding_box()
            png = tab.screenshot(
                clip={"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 13}
            )
            picture = Image.open(BytesIO(png)).convert("RGB")
            few_colours = picture.quantize(
                256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE
            )
            few_colours.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
