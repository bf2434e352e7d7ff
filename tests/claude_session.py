"""Drives the real Claude Code through several prompts against the stand-in, with a clock that can jump."""

import json
import os
import re
import shutil
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from standin import Clock, StandIn

# Other plugins see this one's clock.
CLOCK_PLUGIN = """async function moved($, time) {
  const jumps = JSON.parse(await $.fs.read(%s))
  return jumps.reduce((sum, [made, length]) => sum + (1000 * made <= time ? 1000 * length : 0), time)
}
export function register(on) {
  on("clock.now", async ($, e, next) => ({ value: await moved($, Date.now()) }))
  on("session.usage", async ($, e, next) => {
    const { value } = await next(e)
    if (!value.promptCache?.expiresAt) return { value }
    const expiresAt = (await moved($, value.promptCache.expiresAt - 300000)) + 300000
    return { value: { ...value, promptCache: { ...value.promptCache, expiresAt } } }
  })
}"""
TIMESTAMP = re.compile(r'(?<="timestamp":")[^"]+')


class ScriptedModel:
    """Gives the queued answers in order, and then asks `otherwise`, which ends the turn."""

    def __init__(self):
        self.answers = []
        self.otherwise = lambda request: "Done."
        self.requests = []
        self.times = []  # when each request came

    def __call__(self, request):
        self.requests.append(request)
        self.times.append(time.perf_counter())
        return self.answers.pop(0) if self.answers and request.tools else self.otherwise(request)


class ClaudeSession:
    def __init__(self, project: Path, *arguments, can_idle=True):
        if not shutil.which("claude"):
            pytest.skip("claude is not on PATH")
        self.project = project
        self.id = None
        self.model = ScriptedModel()
        self.provider = StandIn(self.model, Clock(time.time()))
        self.events = []  # all that the client printed
        self.process = None
        self._jumps = []  # when each was made, and how long it is
        self._clock = project.parent / "clock"
        self._arguments = [*arguments, "--plugin-dir", self._clock] if can_idle else arguments
        for name, content in {
            ".claude-plugin/plugin.json": '{"name": "clock"}',
            "hooks/hooks.json": '{"modules": ["./mod.js"]}',
            "hooks/mod.js": CLOCK_PLUGIN % json.dumps(str(self._clock / "jumps")),
            "jumps": "[]",
        }.items():
            (self._clock / name).parent.mkdir(parents=True, exist_ok=True)
            (self._clock / name).write_text(content)

    def __enter__(self):
        self.provider.__enter__()
        return self

    def __exit__(self, *_):
        self.close()
        self.provider.__exit__()

    @property
    def served(self):
        return [served for served in self.provider.served if served.path.endswith("/messages")]

    def prompt(self, text, *answers):
        """Starts the client, or resumes the session, if it is not running. Returns the last request."""
        self.model.answers[:] = answers
        self.process = self.process or self._start()
        message = {"type": "user", "message": {"role": "user", "content": text}}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.await_answer()

    def await_answer(self):
        for line in self.process.stdout:
            self.events.append(event := json.loads(line))
            if event["type"] == "result":
                assert not event["is_error"] and not event["permission_denials"], event
                assert not self.model.answers
                self.id = event["session_id"]
                return self.model.requests[-1]
        raise AssertionError("Claude Code ended")

    def _start(self):
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash(sh:*),Skill"]
        resume = ["--resume", self.id] if self.id else []
        variables = {
            "ANTHROPIC_BASE_URL": self.provider.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        return subprocess.Popen(
            ["claude", "-p", *streams, *permissions, *resume, *self._arguments],
            cwd=self.project,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def idle(self, seconds):
        """At least an hour, so that a time that was moved can be told from one that was not."""
        assert seconds >= 3600
        self.provider.clock.advance(seconds)
        self._jumps.append((time.time(), seconds))
        (self._clock / "jumps").write_text(json.dumps(self._jumps))

    def close(self):
        """Ends the client, and moves the times in its logs by the jumps of the clock."""
        if self.process:
            self.process.communicate(timeout=120)
            self.process = None
        for path in Path.home().glob(".claude/projects/**/*.jsonl"):
            if str(self.id) in str(path):
                path.write_text(TIMESTAMP.sub(self._moved, path.read_text()))

    def _moved(self, found):
        logged = datetime.fromisoformat(found[0]).timestamp()
        if logged < time.time():
            logged += sum(length for made, length in self._jumps if made <= logged)
        return datetime.fromtimestamp(logged, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
