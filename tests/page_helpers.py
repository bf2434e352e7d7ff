"""Reading a written page, and serving a live one."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

from transcripts import claude_log, reply, result, tool_use, usage, user

VIEWS = ("overview", "profile", "session", "cache", "screens", "tasks", "whatif")


def sections_in(path):
    about, *sections = map(
        json.loads, re.findall(r'application/json">(.*)</script>', path.read_text("utf-8"))
    )
    return {
        name: section["figures"] | {"thinned": section["thinned"]}
        for name, section in zip(about["sections"], sections, strict=True)
    }


def named_log(home, project, tool, file, session="s1", **fields):
    """A tool reads a file, and an hour later the cache has gone."""
    lines = [
        user("Go."),
        reply(f"{session}a", usage(0, 20_000, 0, 100), 1, tool_use("t1", tool, file_path=file)),
        result("t1", "total = 1\n" * 2000, 2),
        reply(f"{session}b", usage(0, 10_000, 20_000, 100), 3),
        user("More.", 3600),
        reply(f"{session}c", usage(0, 30_200, 0, 100), 3601),
    ]
    return claude_log(home, session, [line | {"cwd": project} | fields for line in lines])


@contextmanager
def serving(*arguments):
    """The address of a live page, which must end quietly at Ctrl+C."""
    command = [sys.executable, "-m", "turnmeter", "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            try:
                errors = server.communicate(timeout=30)[1]
            finally:
                server.kill()
    assert "Traceback" not in errors
