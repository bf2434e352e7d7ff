"""What only a real process meets: spawned workers, signals, a closed pipe, a home it cannot write."""

import json
import os
import signal
import subprocess
import sys

import pytest
from transcripts import claude_log, growing

from turnmeter.store.ledger.pool import cores
from turnmeter.store.ledger.store import open_ledger

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
# Workers start as on macOS and Windows, however small the job.
SPAWNING = """
import multiprocessing
from turnmeter.cli import main
from turnmeter.store import batches
from turnmeter.store.ledger import sync
multiprocessing.set_start_method("spawn")
sync._BYTES_WORTH_A_POOL = batches._CALLS_WORTH_A_POOL = 0
"""


def run(script, *arguments, **options):
    command = [sys.executable, "-c", f"{script}\nmain()", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **{"stdout": subprocess.PIPE} | options)


@pytest.fixture(autouse=True)
def logs(home):
    for name in "abcd":
        claude_log(home, name, growing(3, name=name))


def test_spawned_workers_give_the_same_figures():
    done = run(SPAWNING, "profile", "--json")
    assert (json.loads(done.stdout)["total"]["cost_usd"], done.stderr) == (4 * 0.1785, "")


@posix_only
@pytest.mark.skipif(cores() == 1, reason="one core has no workers")
def test_ctrl_c_in_a_sync_is_quiet_and_loses_nothing(turnmeter):
    interrupt = f"import os\nsync.Writer.add = lambda *_: os.killpg(0, {signal.SIGINT:d})"
    done = run(SPAWNING + interrupt, "report", start_new_session=True)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")
    assert turnmeter.json("report")["total"]["calls"] == 12


@posix_only
def test_ctrl_c_ends_the_wait_for_another_sync():
    interrupt = "signal.signal(signal.SIGALRM, signal.default_int_handler); signal.alarm(1)"
    with open_ledger() as ledger, ledger.transaction():
        done = run(f"import signal\nfrom turnmeter.cli import main\n{interrupt}", "report", timeout=60)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")


@posix_only
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = run("from turnmeter.cli import main", "report", "--json", stdout=writer)
    os.close(writer)
    assert done.stderr == ""


def test_a_home_that_cannot_be_written_names_the_way_out(turnmeter, home):
    (home / "turnmeter").write_text("a file where the folder should be")
    assert "TURNMETER_HOME" in turnmeter("report", exit_code=1).stderr
    assert turnmeter.json("report", home / ".claude")["total"]["calls"] == 12
