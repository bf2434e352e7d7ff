"""`record` and `meter` at the machine's limits: open files, disk and memory. And unusual encodings."""

import gc
import gzip
import json
import sys
import tracemalloc
import zlib

import brotli
import httpx2
import pytest
import zstandard
from meter_helpers import CLAUDE, GPT, calls, files, run
from standin import bedrock
from standin.cache import Usage

from turnmeter import meter, task
from turnmeter.capture.recorder import Recorder
from turnmeter.ingest.formats.recording_lines import Tried
from turnmeter.model.thread import Attempt

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limits")

BODY = {"model": CLAUDE, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
USAGE = {"input_tokens": 700, "output_tokens": 50}
# Sets a limit, and then becomes turnmeter.
LIMITED = """
import os, resource, sys
name, soft, hard, *arguments = sys.argv[1:]
limit = getattr(resource, name)
resource.setrlimit(limit, (int(soft), int(hard) or resource.getrlimit(limit)[1]))
os.execv(sys.executable, [sys.executable, "-m", "turnmeter", "record", sys.executable, "-c", *arguments])
"""
AGENT = f"""
import os, shutil, sys, urllib.request
for step in range(20):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    urllib.request.urlopen(url, {json.dumps(BODY).encode()}).read()
    if str(step) in sys.argv:
        shutil.rmtree(os.environ["TURNMETER_HOME"])
"""


@posix_only
@pytest.mark.parametrize("hard", [0, 256], ids=["soft limit", "hard limit"])
def test_two_hundred_streams_with_256_open_files(provider, turnmeter, hard):
    provider.pace = 0.05
    agent = f"""
import asyncio, collections, os, resource, httpx2
async def three(client):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    return [(await client.post(url, json={BODY | {"stream": True}})).status_code for _ in range(3)]
async def main():
    async with httpx2.AsyncClient(timeout=100, limits=httpx2.Limits(max_connections=None)) as client:
        return sum(await asyncio.gather(*(three(client) for _ in range(200))), [])
print(asyncio.run(main()).count(200), resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""
    stdout, _ = run("-c", LIMITED, "RLIMIT_NOFILE", 256, hard, agent)

    assert stdout.split() == ["600", "256"]
    assert turnmeter.tokens() == provider.totals()


@pytest.mark.parametrize("step", [7, 19])
def test_a_recording_that_is_deleted_during_the_run_is_put_back(provider, turnmeter, step):
    _, stderr = run("-m", "turnmeter", "record", sys.executable, "-c", AGENT, step)

    assert "Recorded 20 calls" in stderr
    assert turnmeter.tokens() == provider.totals()


@posix_only
def test_a_full_disk_leaves_the_program_and_its_exit_code_alone(provider):
    _, stderr = run("-c", LIMITED, "RLIMIT_FSIZE", 3000, 3000, AGENT)

    assert len(provider.served) == 20
    assert "20 calls" in stderr and "Traceback" not in stderr


def test_a_recording_that_cannot_be_written_is_saved_elsewhere(
    provider, turnmeter, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (home / "turnmeter").mkdir()
    (home / "turnmeter" / "recordings").write_text("a file in the way")
    _, stderr = run("-m", "turnmeter", "record", sys.executable, "-c", AGENT)

    (saved,) = tmp_path.glob("turnmeter-*.jsonl")
    assert f"ledger import {saved}" in stderr
    assert turnmeter.tokens(saved) == provider.totals()


@posix_only
def test_lines_wait_until_the_disk_has_room_again(provider, turnmeter):
    agent = f"""
import os, resource, httpx2, turnmeter
client = turnmeter.meter(httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"]))
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
for step in range(20):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]) if step < 15 else limits)
    client.post("/v1/messages", json={BODY})
"""
    assert "wait in memory" in run("-c", agent)[1]
    assert turnmeter.tokens() == provider.totals()


def test_a_recording_that_was_replaced_is_carried_on():
    file = Recorder()
    kept = file.path.read_bytes()
    file.path.unlink()
    file.path.write_bytes(kept)
    file.write(Tried(Attempt("later", "a1"), 0))

    assert file.path.read_bytes().startswith(kept) and b"later" in files()[0].read_bytes()


def answered_with(chunks, path="/v1/messages", body=BODY, **headers):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=chunks))
    with meter(httpx2.Client(transport=transport)).stream(
        "POST", f"https://gw.test{path}", json=body
    ) as answer:
        for _ in answer.iter_raw():
            pass
    return calls()[-1]


def deflated(data, bits):
    packer = zlib.compressobj(wbits=bits)
    return packer.compress(data) + packer.flush()


ENCODINGS = {
    "raw deflate": ("deflate", lambda data: deflated(data, -15)),
    "deflate": ("deflate", zlib.compress),
    "several members": ("gzip", lambda data: gzip.compress(data[:30]) + b"\0\0" + gzip.compress(data[30:])),
    "two encodings": ("gzip, br", lambda data: brotli.compress(gzip.compress(data))),
    "several frames": ("ZSTD", lambda data: zstandard.compress(data[:30]) + zstandard.compress(data[30:])),
}


@pytest.mark.parametrize("size", [1, 10_000])
@pytest.mark.parametrize("name", ENCODINGS)
def test_usage_is_read_under_any_encoding(name, size):
    encoding, pack = ENCODINGS[name]
    data = pack(json.dumps({"type": "message", "content": [], "usage": USAGE}).encode())
    call = answered_with(
        (data[at : at + size] for at in range(0, len(data), size)), **{"content-encoding": encoding}
    )

    assert (call.input, call.output) == (700, 50)


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


WORDS = "word " * 13_000
START = {"type": "message_start", "message": {"model": CLAUDE, "usage": USAGE | {"output_tokens": 1}}}
DELTA = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WORDS}}
END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}
FRAMES = bedrock.framed("", Usage(), list(map(bedrock.wrapped, (START, DELTA, END)))).chunks
ENDING = b'"}], "usage": %b}' % json.dumps(USAGE).encode()
LONG_ANSWERS = {  # the path, the content type, and the answer's first, repeated and last chunks
    "whole": (
        "/v1/messages",
        "application/json",
        b'{"type": "message", "content": [{"text": "',
        None,
        ENDING,
    ),
    "events": ("/v1/messages", "text/event-stream", event(**START), event(**DELTA), event(**END)),
    "frames": (f"/model/{CLAUDE}/invoke-with-response-stream", "application/vnd.amazon.eventstream", *FRAMES),
    "one long event": (
        "/v1/responses",
        "text/event-stream",
        event(type="response.created", response={"model": GPT, "status": "in_progress"})
        + b'data: {"type": "response.completed", "response": {"output": [{"result": "',
        None,
        ENDING + b"}\n\n",
    ),
}


@pytest.mark.parametrize("name", LONG_ANSWERS)
def test_an_answer_of_200_mb_is_counted_in_little_memory(name):
    path, content_type, first, repeated, last = LONG_ANSWERS[name]
    repeated = repeated or WORDS.encode()

    def chunks():
        yield first
        yield from (bytes(bytearray(repeated)) for _ in range(200_000_000 // len(repeated)))
        yield last

    tracemalloc.start()
    call = answered_with(chunks(), path, **{"content-type": content_type})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (call.input, call.output, call.error) == (700, 50, "")
    assert peak < 40e6


def test_an_attempt_keeps_nothing_of_its_calls():
    answer = {"type": "message", "model": CLAUDE, "content": [], "usage": USAGE}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer | {"id": f"msg_{next(ids)}"}))
    client, ids = meter(httpx2.Client(transport=transport)), iter(range(10**6))

    def blocks_after(count):
        for _ in range(count):
            client.post("https://gw.test/v1/messages", json=BODY)
        gc.collect()
        return sys.getallocatedblocks()

    with task("long") as attempt:
        before = blocks_after(2048)
        assert blocks_after(4096) - before < 4096
    assert attempt.cost_usd == pytest.approx(6144 * (700 * 4 + 50 * 20) / 1e6)
