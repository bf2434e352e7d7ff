"""Times the page: writing it from a large ledger, opening it, and moving about in a 5,000-call session.

    python bench/page.py HOME [--runs N]

HOME is a folder laid out as a home, with logs in .claude/projects. It is not changed. It needs Playwright,
and Chromium on the PATH. Times in the browser run until the frame after the change has been drawn.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from page_helpers import VIEWS
from transcripts import claude_log, growing

DRAWN = "await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
IN_THE_SESSION = {
    "choose a layer": "location.hash = `view=session&layer=${100 + run}`",
    "zoom": "location.hash = `view=session&calls=${1 + run}-4000`",
    "hover": "document.querySelector('.surface').dispatchEvent("
    "new PointerEvent('pointermove', { clientX: 600 + run, clientY: 500 }))",
}


def write(logs, scratch, name):
    """Seconds on the clock and on the processors."""
    homes = {"HOME": str(logs), "USERPROFILE": str(logs), "TURNMETER_HOME": str(scratch / name)}
    command = [sys.executable, "-m", "turnmeter", "view", "-o", scratch / f"{name}.html"]
    start, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, env={"PATH": os.environ["PATH"], **homes}, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def opened(browser, file, view):
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.goto(f"{file.as_uri()}#view={view}")
    return tab, tab.evaluate(f"async () => {{ {DRAWN}; return performance.now() }}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, runs = Path(folder), range(options.runs)
        write(options.home, scratch, "large")  # fills the ledger
        clock, used = map(median, zip(*(write(options.home, scratch, "large") for _ in runs), strict=True))
        size = (scratch / "large.html").stat().st_size / 1e6
        print(f"written in {clock:.2f} s ({used:.2f} s of processor time), {size:.1f} MB")
        claude_log(scratch, "long", growing(5000, growth=150))
        write(scratch, scratch, "long")
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            for view in VIEWS:
                times = []
                for _ in runs:
                    tab, milliseconds = opened(browser, scratch / "large.html", view)
                    times.append(milliseconds)
                    tab.close()
                print(f"open at {view:10}{median(times):5.0f} ms")
            tab, milliseconds = opened(browser, scratch / "long.html", "session")
            print(f"5,000 calls: open {milliseconds:.0f} ms")
            for name, action in IN_THE_SESSION.items():
                timed = (
                    f"const start = performance.now(); {action}; {DRAWN}; return performance.now() - start"
                )
                times = [tab.evaluate(f"async (run) => {{ {timed} }}", run) for run in range(21)]
                print(f"5,000 calls: {name} {median(times):.0f} ms")


if __name__ == "__main__":
    main()
