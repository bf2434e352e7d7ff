import json
import os
import shutil
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest
from team_helpers import free_ports, wait_until, write_session

pyspark = pytest.importorskip("pyspark", reason="needs the extra `spark`")
pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(os.name != "posix" or not shutil.which("java"), reason="needs Java and a POSIX shell"),
]


@pytest.fixture
def cluster(tmp_path, home, monkeypatch):
    """A master and two workers. Gives the master's address, and a function that asks for its state."""
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_HOME", pyspark.__path__[0])
    port, *pages = free_ports(4)
    master = f"spark://127.0.0.1:{port}"
    processes = []

    def start(role, page, *arguments):
        command = [f"{pyspark.__path__[0]}/bin/spark-class", f"org.apache.spark.deploy.{role}"]
        with open(tmp_path / f"{page}.log", "wb") as log:
            processes.append(
                subprocess.Popen(
                    [*command, "--host", "127.0.0.1", "--webui-port", str(page), *map(str, arguments)],
                    env=os.environ | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"},
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )

    def state():
        try:
            with urlopen(f"http://127.0.0.1:{pages[0]}/json/") as answer:
                return json.load(answer)
        except (OSError, ValueError):
            return {}

    try:
        start("master.Master", pages[0], "--port", port)
        wait_until(state, 180)
        for page in pages[1:]:
            start("worker.Worker", page, "--cores", 1, "--memory", "1g", "-d", tmp_path / str(page), master)
        wait_until(lambda: state().get("aliveworkers") == 2, 180)
        yield master, state
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_cluster_gives_the_local_results(turnmeter, push, place, cluster, tmp_path):
    master, state = cluster
    for user in range(4):
        for number in range(3):
            write_session(tmp_path / "logs" / str(user), user * 10 + number, steps=40, size=4000)
        write_session(tmp_path / "logs" / str(user), 99, steps=3 + user)
        push(tmp_path / "logs" / str(user), "--user", f"user{user}")
    # One task a file, as in a large place.
    script = (
        "from turnmeter import cli; from turnmeter.store.team import store;"
        " store._CALLS_A_BATCH = 1; cli.main()"
    )
    commands = [
        ("profile", place, "--by", "user,tool"),
        ("advise", place, "--since", "2026-01"),
        ("profile", tmp_path / "logs"),
    ]
    for command in commands:
        arguments = [sys.executable, "-c", script, *map(str, command), "--json", "--spark", master]
        printed = subprocess.run(arguments, stdout=subprocess.PIPE, check=True, timeout=300).stdout
        assert json.loads(printed) == turnmeter.json(*command)
    assert len(state()["completedapps"]) == len(commands)
