"""Small agents and ways to read back what was recorded."""

import os
import subprocess
import sys
from pathlib import Path

from standin import ToolUse

from turnmeter.ingest.formats import recordings
from turnmeter.ingest.log import Log
from turnmeter.settings import home

CLAUDE, GPT, GEMINI = "claude-opus-5-5", "gpt-6.1-sol", "gemini-3.5-flash"
MANUAL = "Answer from the tool, and be brief. " * 600  # 5,400 tokens: enough for every cache
MARK = {"type": "ephemeral"}


def ask(client, text="Hello", **options):
    defaults = {"model": CLAUDE, "max_tokens": 100, "messages": [{"role": "user", "content": text}]}
    return client.messages.create(**defaults | options)


def looks_up_the_weather(request):
    return "It is sunny in Oslo." if request.results else ToolUse("weather", {"city": "Oslo"})


def files():
    return sorted((home() / "recordings").glob("*.jsonl"))


def threads():
    return [thread for path in files() for thread in recordings.read(Log(str(path)))]


def calls():
    return sorted((call for thread in threads() for call in thread.calls), key=lambda call: call.start or 0)


def start(*arguments, **options):
    """Python with these arguments, in a process of its own."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "examples")}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, text=True, encoding="utf-8", env=environment, **pipes | options)


def run(*arguments, exit_code=0, **options):
    with start(*arguments, **options) as process:
        try:
            stdout, stderr = process.communicate(timeout=120)
        finally:
            process.terminate()
    assert process.returncode == exit_code, stderr
    return stdout, stderr
