"""What metering adds to a call, what the proxy adds to the first token, and how long the import takes.

    python bench/runtime.py

Each figure is the median difference between calls made in turn with and without turnmeter.
Run it on an idle machine: the proxy's figure includes two switches between processes.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

import httpx2
import psutil

import turnmeter

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from standin import StandIn

MODEL = "claude-opus-5-5"
ROUNDS = 100
FIRST_TOKEN = """
import os, statistics, sys, time, httpx2
client, body = httpx2.Client(), sys.stdin.read()
def first_token(base):
    start = time.perf_counter()
    with client.stream("POST", base + "/v1/messages", content=body) as response:
        times = [time.perf_counter() for line in response.iter_lines() if "text_delta" in line]
    return times[0] - start
proxy, direct = os.environ["ANTHROPIC_BASE_URL"], sys.argv[1]
print(statistics.median(first_token(proxy) - first_token(direct) for _ in range(100)))
"""


def request(size: int, turn: int, all_new: bool = False) -> bytes:
    """A conversation in messages of 2 kB, of which the last is new, or all."""
    texts = [f"{number} {turn * all_new} {'some words ' * 180}" for number in range(size // 2000)]
    texts[-1] += str(turn)
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return json.dumps({"model": MODEL, "max_tokens": 9, "stream": True, "messages": messages}).encode()


def seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def metering(provider: StandIn, size: int, all_new: bool) -> float:
    """The answer is the stand-in's, from memory, so that the difference is not lost in a server's noise."""
    answer = httpx2.post(f"{provider.url}/v1/messages", content=request(2000, 0))
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=answer.headers, content=iter(answer.content.splitlines(True)))
    )
    plain, metered = httpx2.Client(transport=transport), turnmeter.meter(httpx2.Client(transport=transport))

    def call(client: httpx2.Client, body: bytes) -> float:
        return seconds(lambda: client.post(answer.url, content=body))

    with turnmeter.task("bench", budget_usd=1000):
        bodies = (request(size, turn, all_new) for turn in range(ROUNDS))
        return median(call(metered, body) - call(plain, body) for body in bodies)


def proxying(provider: StandIn, size: int) -> float:
    command = [sys.executable, "-m", "turnmeter", "record", sys.executable, "-c", FIRST_TOKEN, provider.url]
    provider.replay([{"status": 200, "response": provider.served[0].sent.decode()}] * 200)
    environment = os.environ | {"ANTHROPIC_BASE_URL": provider.url}
    done = subprocess.run(command, input=request(size, 0), env=environment, capture_output=True, check=True)
    return float(done.stdout)


def memory_growth(provider: StandIn) -> float:
    """Megabytes gained between the 5,000th and the 50,000th call of one task, each with a new prompt."""
    answer = httpx2.post(f"{provider.url}/v1/messages", content=request(2000, 0))
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=answer.headers, text=answer.text))
    client, resident = turnmeter.meter(httpx2.Client(transport=transport)), []
    with turnmeter.task("bench"):
        for turn in range(1, 50_001):
            client.post(answer.url, content=request(2000, turn))
            if turn % 5000 == 0:
                resident.append(psutil.Process().memory_info().rss / 1e6)
    return max(resident) - resident[0]


def importing() -> float:
    code = "import time; start = time.perf_counter(); import turnmeter; print(time.perf_counter() - start)"
    return median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9))


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, StandIn() as provider:
        os.environ["TURNMETER_HOME"] = home
        growth = memory_growth(provider)
        figures = [
            ("meter, 10 kB request", metering(provider, 10_000, False), 1),
            ("meter, 1 MB request", metering(provider, 1_000_000, False), 5),
            ("meter, 1 MB never seen before", metering(provider, 1_000_000, True), None),
            ("proxy, first token, 10 kB", proxying(provider, 10_000), 5),
            ("proxy, first token, 1 MB", proxying(provider, 1_000_000), None),
            ("import turnmeter", importing(), 30),
        ]
    for name, taken, goal in figures:
        print(f"{name:32}{taken * 1000:6.2f} ms", f"  (goal: under {goal})" if goal else "")
    print(f"{'memory gained over 50,000 calls':32}{growth:6.1f} MB")


if __name__ == "__main__":
    main()
