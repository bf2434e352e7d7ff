"""Writes tests/fixtures/secrets-v1: a ledger, a recording and a pushed folder that hold planted secrets.

Its argument is the Python of turnmeter's first release, which stored them. The files then stay as they are.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

# Each secret holds "hunter2", in one case or another. The last three calls are harmless.
TOOL_CALLS = [
    ("query", {"path": "postgres://app:hunter2@db/prod"}),
    ("http", {"path": "/v1/x?api_key=hunter2"}),
    ("Read", {"file_path": "https://files.example.com/a.pdf?X-Amz-Signature=hunter2"}),
    ("hook", {"path": "/services/T01/B02/hunter2"}),
    ("login", {"skill": "hunter2"}),
    ("type_text", {"command": "hunter2"}),
    ("Bash", {"command": "HUNTER2KEY"}),
    ("Read", {"file_path": "/code/shop/cart.py"}),
    ("Bash", {"command": "git status"}),
    ("Skill", {"skill": "code-review"}),
]


def write_log(home):
    """11 calls, of 1,000 to 11,000 tokens in and 10 out."""
    from transcripts import claude_log, reply, result, tool_use, usage, user

    lines = [user("Go on.")]
    for step, (tool, arguments) in enumerate(TOOL_CALLS):
        block = tool_use(f"t{step}", tool, **arguments)
        lines += [
            reply(f"s{step}", usage(1000 * step + 1000, output=10), step, block),
            result(f"t{step}", "ok"),
        ]
    last = reply("last", usage(11_000, output=10), 10, model="https://me:hunter2@models.example.com/opus")
    claude_log(home, "logged", [*lines, last])


def record():
    """20 calls in two attempts, each attempt of 100 to 1,000 tokens in a call, and 10 out."""
    import httpx2

    import turnmeter

    def answer(request):
        step = len(json.loads(request.content)["messages"]) // 2
        tool, arguments = TOOL_CALLS[step]
        message = {"type": "message", "id": f"msg_{os.urandom(8).hex()}", "model": "claude-opus-5"}
        message["content"] = [{"type": "tool_use", "id": f"t{step}", "name": tool, "input": arguments}]
        message["usage"] = {"input_tokens": 100 * step + 100, "output_tokens": 10}
        return httpx2.Response(200, json=message | {"role": "assistant", "stop_reason": "tool_use"})

    client = turnmeter.meter(httpx2.Client(transport=httpx2.MockTransport(answer)))
    for task in ("refund", "search"):
        messages = [{"role": "user", "content": task}]
        with turnmeter.task(task):
            for step in range(len(TOOL_CALLS)):
                body = {"model": "claude-opus-5", "max_tokens": 99, "messages": messages}
                content = client.post("http://127.0.0.1/v1/messages", json=body).json()["content"]
                outcome = {"type": "tool_result", "tool_use_id": f"t{step}", "content": "ok"}
                messages += [
                    {"role": "assistant", "content": content},
                    {"role": "user", "content": [outcome]},
                ]


def leave_a_secret_in_free_pages(ledger):
    """As SQLite does by default on macOS and Windows, whenever a log grows."""
    with closing(sqlite3.connect(ledger, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("INSERT INTO blocks VALUES (999, ?, 0)", (b"app:hunter2@db " * 3000,))
        database.execute("DELETE FROM blocks WHERE thread = 999")


def main():
    home, fixture = Path(tempfile.mkdtemp()), TESTS / "fixtures/secrets-v1"
    variables = {"HOME": str(home), "TURNMETER_HOME": str(home / "turnmeter"), "TURNMETER_TEAM_KEY": "k" * 40}

    def run(*arguments):
        subprocess.run([sys.argv[1], *arguments], env=variables, cwd="/", check=True)

    write_log(home)
    run(__file__, "record")
    run("-m", "turnmeter", "tasks", "mark", "fix-login", "--session", "logged", "--success")
    sharing = ("--share", "target,tool,skill")
    run("-m", "turnmeter", "ledger", "push", str(fixture / "pushed"), "--user", "ann", *sharing)
    leave_a_secret_in_free_pages(home / "turnmeter/ledger.sqlite")
    shutil.copy(home / "turnmeter/ledger.sqlite", fixture)
    shutil.copytree(home / "turnmeter/recordings", fixture / "recordings")
    shutil.rmtree(home)


if __name__ == "__main__":
    record() if sys.argv[1:] == ["record"] else main()
