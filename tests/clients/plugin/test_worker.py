import random
import subprocess
import sys
import time

import pytest

DAY = 86400


@pytest.mark.parametrize(
    "unknown",
    [
        {"version": "2.1.300"},
        {"version": "2.2.0"},
        {"version": "3.1.400"},
        {"version": "nightly"},
        {"transcript_path": ""},
        {"tools": ["Bash"]},
    ],
)
def test_an_unknown_client_is_left_untouched(install, worker, unknown):
    install("shorten_results = 500")
    assert worker.start(**unknown) is None
    assert worker.start("s2", version="2.1.400-dev.1")["longResult"]


def test_a_tenth_is_held_out_and_stays_so(install, worker):
    install("trim = true", holdout=0.1)
    random.seed(1)
    first = [worker.start(f"s{number}") is None for number in range(300)]
    assert 15 < sum(first) < 45
    assert [worker.start(f"s{number}") is None for number in range(300)] == first


def test_no_tool_is_deferred_without_tool_search(install, worker):
    install("defer_tools = 'all'")
    assert not worker.start("s2", tools=["Read"])["defersTools"]
    assert worker.start()["defersTools"]
    assert [worker.ask("defer", tool=x, description="d") for x in ("Workflow", "ToolSearch")] == [True, False]


def test_a_listing_keeps_its_names_its_frame_and_what_is_used(install, worker):
    install("shorten_listings = 12\nkeep_listed = 'used'")
    worker.start()
    long = "Does a thing, and says a great deal about it. " * 5
    listing = (
        f"Agents:\n- used: {long}\n- kit:other: {long}\nMore: {long}\n- last: {long}\n\nHow to call them."
    )
    lines = worker.ask("listing", kind="agent_listing_delta", text=listing).split("\n")
    assert lines == [
        "Agents:",
        f"- used: {long}",
        "- kit:other: Does a thing, and says…",
        "- last: Does a thing, and says a…",
        "",
        "How to call them.",
    ]


def test_what_the_model_asked_for_stays_whole(install, worker, text):
    install("shorten_results = 500")
    worker.start()
    assert worker.shorten("sed -n 1,400p shop.py") is None
    assert worker.shorten("grep x /a/tool-results/set-aside/1.txt") is None
    image = {"type": "image", "source": {"data": "AAAA"}}
    shorter, same = worker.shorten(tool="mcp__a__b", content=[{"type": "text", "text": text(1, 400)}, image])
    assert "Shortened" in shorter["text"] and same == image


def test_set_aside_text_is_private_and_expires(install, worker, home):
    install("shorten_results = 500")
    worker.start()
    worker.shorten(content="SECRET\n" * 5000)
    (kept,) = home.glob(".claude/projects/shop/s1/tool-results/set-aside/*")
    assert sys.platform == "win32" or kept.parent.stat().st_mode & 0o777 == 0o700
    assert not any(b"SECRET" in path.read_bytes() for path in home.glob("turnmeter/plugin/*/*"))
    worker.start("s2", now=time.time() + 29 * DAY)
    assert kept.exists()
    worker.start("s3", now=time.time() + 31 * DAY)
    assert not (home / ".claude" / "projects" / "shop" / "s1").exists()


def test_a_request_that_fails_changes_nothing_and_quotes_nothing():
    command = [sys.executable, "-m", "turnmeter.clients.plugin.worker"]
    done = subprocess.run(command, input=b'SECRET\n{"type": "SECRET"}\n', capture_output=True, check=True)
    assert done.stdout == b"null\nnull\n" and b"SECRET" not in done.stderr
