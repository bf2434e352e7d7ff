"""Made-up sessions to push, and the real servers that the team tests start on loopback."""

import json
import os
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

KEY = "a team key for the tests only"
JULY = datetime(2026, 7, 1, tzinfo=UTC).timestamp()


def write_session(folder, number, steps=3, *, forked_from=None, start=None, secret="plain", size=1000):
    """A Claude Code log. Step n has 10 input, 100 written, n × `size` read and 5 output tokens.

    A fork repeats the first three steps of its parent.
    """
    session = str(uuid.UUID(int=number + 1))
    header = {"sessionId": session, "cwd": f"/home/{secret}/code/{secret}-shop", "gitBranch": f"{secret}-fix"}
    lines = []
    for step in range(steps):
        owner = forked_from if forked_from is not None and step < 3 else number
        moment = (start or JULY + owner * 40_000) + step * 420
        tool, arguments = [
            ("Read", {"file_path": f"/etc/{secret}.py"}),
            ("Bash", {"command": f"TOKEN={secret} ./{secret}.sh"}),
            (f"mcp__{secret}__{secret}", {"url": f"https://{secret}.example/{secret}"}),
            ("Skill", {"skill": secret}),
            (f"{secret}_tool", {"subagent_type": secret}),
        ][step % 5]
        name = f"{secret}_{owner}_{step}"
        usage = {
            "input_tokens": 10,
            "cache_creation_input_tokens": 100,
            "cache_read_input_tokens": size * step,
            "output_tokens": 5,
        }
        answer = {
            "id": f"msg_{name}",
            "model": "claude-sonnet-4-5",
            "stop_reason": "tool_use",
            "usage": usage,
        }
        answer["content"] = [{"type": "tool_use", "id": f"use_{name}", "name": tool, "input": arguments}]
        result = {"type": "tool_result", "tool_use_id": f"use_{name}", "content": f"{secret} " * 200}
        stamp = header | {"timestamp": datetime.fromtimestamp(moment, UTC).isoformat()}
        lines += [
            stamp | {"type": "user", "message": {"role": "user", "content": f"Please fix {secret}"}},
            stamp | {"type": "assistant", "requestId": f"req_{name}", "message": answer},
            stamp | {"type": "user", "message": {"role": "user", "content": [result]}},
        ]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{session}.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def collector_batch(number, steps):
    """The telemetry of these steps of `write_session`, as a collector's exporter writes it."""
    records = []
    for step in steps:
        attributes = {
            "event.name": "api_request",
            "session.id": uuid.UUID(int=number + 1),
            "request_id": f"req_plain_{number}_{step}",
            "model": "claude-sonnet-4-5",
            "input_tokens": 10,
            "cache_creation_tokens": 100,
            "cache_read_tokens": 1000 * step,
            "output_tokens": 5,
        }
        records.append(
            {
                "timeUnixNano": str(int(JULY + number * 40_000 + step * 420) * 10**9),
                "body": {"stringValue": "claude_code.api_request"},
                "attributes": [{"key": x, "value": {"stringValue": str(attributes[x])}} for x in attributes],
            }
        )
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode()


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


class SeaweedFS:
    def __init__(self, folder):
        self.folder = folder
        services = ("master", "volume", "filer", "s3")
        flags = [f"-{service}.port{kind}" for service in services for kind in ("", ".grpc")]
        self.ports = dict(zip(flags, free_ports(len(flags)), strict=True))
        self.url = f"http://127.0.0.1:{self.ports['-s3.port']}"
        user = {
            "name": "test",
            "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}],
            "actions": ["Admin"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def start(self):
        from botocore.config import Config
        from botocore.session import Session

        command = (
            "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3"
            " -s3.config=s3.json -s3.port.iceberg=0 -master.volumeSizeLimitMB=64 -volume.max=100"
            " -master.electionTimeout=1s"
        )
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*command.split(), *(f"{flag}={port}" for flag, port in self.ports.items())],
                cwd=self.folder,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(self.folder),
                    "AWS_EC2_METADATA_DISABLED": "true",
                },
                stdout=log,
                stderr=log,
            )
        config = Config(retries={"total_max_attempts": 1}, read_timeout=20)
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        self.client = Session().create_client("s3", "us-east-1", endpoint_url=self.url, config=config, **keys)
        wait_until(self._is_ready)

    def _is_ready(self):
        from botocore.exceptions import BotoCoreError, ClientError

        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="bucket")
            self.client.put_object(Bucket="bucket", Key="ready", Body=b"ready" * 1000)
        except (BotoCoreError, ClientError):
            return False
        return True

    def kill(self):
        self.process.kill()
        self.process.wait()
