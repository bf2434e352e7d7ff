"""Each real client talks to the stand-in, and the ledger must equal what the stand-in served.

With `-s`, each test prints its row of the table in docs/accuracy.md.
"""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import client_drivers as drivers
import pytest
from standin import StandIn, Thinking
from standin.script import Rejected

pytestmark = pytest.mark.integration

CLIENTS = [
    drivers.claude_code,
    drivers.codex,
    drivers.cline,
    drivers.copilot,
    drivers.gemini_cli,
    drivers.opencode,
    drivers.opencode_2,
    drivers.pi,
    drivers.inspect,
]
OTHER_SETUPS = [drivers.claude_code_on_bedrock, drivers.cline_on_chat_completions, drivers.inspect_on_flex]
# The vendors' dollars for a million tokens of input, short writes, 1h writes, reads and output.
RATES = {
    "claude-sonnet-5": (2, 2.5, 4, 0.2, 10),
    "gpt-5.5": (5, 5, 5, 0.5, 30),
    "gpt-6-luna": (0.1, 0.125, 0.25, 0.01, 0.5),
    "gemini-3.1-pro-preview": (2, 0, 0, 0.2, 12),
}
TIERS = {"flex": 0.5, "priority": 2.5}  # of gpt-5.5
BEDROCK_REGION = "us.anthropic.", 1.1
READS = 2
PATIENCE_SECONDS = 240  # only a failure takes this long


class Model:
    """Reads the notes twice and is done. One that `hangs` gives no last answer, and is paid for none."""

    def __init__(self, run, hangs):
        self._run = run
        self._hangs = hangs
        self.is_hanging = threading.Event()
        self.is_abandoned = threading.Event()

    def __call__(self, request):
        if self.is_abandoned.is_set():
            raise Rejected("The client is gone.")
        if not request.tools:
            return "A title"
        if len(request.results) < READS:
            return [Thinking("They may have changed.")] * self._run.reasons + ["Looking.", self._run.read]
        if self._hangs:
            self.is_hanging.set()
            self.is_abandoned.wait()
            raise Rejected("The client is gone.")
        return "Done."


@contextmanager
def started(run, url, home):
    program = drivers.INSTALLED / "bin" / run.command[0]
    if not program.exists():
        pytest.skip(f"{program} is absent; .ci/install-clients installs it")
    Path(drivers.notes_in(home)).write_text("A line of the notes.\n" * 200)
    variables = {
        "PATH": os.pathsep.join([str(drivers.INSTALLED / "node" / "bin"), os.environ["PATH"]]),
        "HTTPS_PROXY": url,  # it refuses to tunnel, so nothing leaves the machine
        "NO_PROXY": "127.0.0.1",
    }
    with (home / "output.txt").open("w") as output:
        client = subprocess.Popen(
            [program, *run.command[1:]],
            cwd=home / "project",
            env=os.environ | variables | run.variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield client
    finally:
        kill(client)


def kill(client):
    """Stops the whole family first, so that none of it can tidy up after another's death."""
    if client.poll() is not None:
        return
    family = [client.pid]
    for process in family:
        with suppress(OSError):
            os.kill(process, signal.SIGSTOP)
            for children in Path(f"/proc/{process}/task").glob("*/children"):
                family += map(int, children.read_text().split())
    for process in family:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    client.wait()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.25)


def dollars_for(served):
    prefix, premium = BEDROCK_REGION
    rates = RATES[served.model.removeprefix(prefix).removesuffix("-customtools")]
    usage = served.usage
    counts = (
        usage.input,
        usage.cache_write - usage.long_write,
        usage.long_write,
        usage.cache_read,
        usage.output,
    )
    factor = TIERS.get(served.body.get("service_tier"), 1) * (premium if prefix in served.model else 1)
    return factor * sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6


def shows_content(turnmeter, run):
    return any(
        row["kind"] == "tool result" for row in turnmeter.json("profile", *run.logs, "--by", "kind")["rows"]
    )


def assert_ledger_is_exact(turnmeter, provider, run, setup, ending):
    billed = [served for served in provider.served if served.usage.prompt]
    total = turnmeter.json("report", *run.logs)["total"]
    counted = total["input"], total["cache_write"], total["cache_read"], total["output"]
    dollars = sum(map(dollars_for, billed))
    assert (total["calls"], counted) == (len(billed), provider.totals())
    assert total["cost_usd"] == pytest.approx(dollars, abs=1e-9)
    assert (total["unpriced_tokens"], total["calls_without_usage"]) == (0, 0)
    assert shows_content(turnmeter, run)  # a bill of side calls alone would add up too
    print(
        f"\n| {setup.__name__} | {drivers.version_of(run.command[0])} | {ending} | {len(billed)} "
        f"| {sum(provider.totals()):,} | {sum(counted):,} | ${dollars:.5f} | ${total['cost_usd']:.5f} |"
    )


@pytest.fixture
def provider(home):
    (home / "project").mkdir()
    with StandIn() as provider:
        yield provider


@pytest.mark.parametrize("setup", CLIENTS + OTHER_SETUPS)
def test_a_closed_session(setup, provider, turnmeter, home):
    run = setup(provider.url, home)
    provider.provider.model = Model(run, hangs=False)
    with started(run, provider.url, home) as client:
        assert client.wait(PATIENCE_SECONDS) == 0, (home / "output.txt").read_text()
    assert len(provider.served) > READS
    assert_ledger_is_exact(turnmeter, provider, run, setup, "closed")


@pytest.mark.parametrize("setup", CLIENTS)
def test_a_killed_session(setup, provider, turnmeter, home):
    run = setup(provider.url, home)
    provider.provider.model = model = Model(run, hangs=True)
    try:
        with started(run, provider.url, home) as client:
            wait_until(lambda: model.is_hanging.is_set() or client.poll() is not None)
            assert model.is_hanging.is_set(), (home / "output.txt").read_text()
            # Some clients write their logs with a delay, and Copilot its two at different times.
            wait_until(
                lambda: turnmeter.tokens(*run.logs) == provider.totals() and shows_content(turnmeter, run)
            )
    finally:
        model.is_abandoned.set()
    assert client.returncode == -signal.SIGKILL
    assert_ledger_is_exact(turnmeter, provider, run, setup, "killed")
