import gzip
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from team_helpers import SeaweedFS, collector_batch, free_ports, wait_until, write_session

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed` on PATH"),
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    server = SeaweedFS(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(autouse=True)
def server(running, home, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
    return running


@pytest.fixture
def place(tmp_path):
    return f"s3://bucket/{tmp_path.name}"


class HalfUpload:
    """Relays one client to the server, and goes silent a little way into the body of its upload."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.stalled = threading.Event()
        threading.Thread(target=self._serve, args=(port,), daemon=True).start()

    def _serve(self, port):
        self.client, _ = self.listener.accept()
        self.upstream = socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=self._answer, daemon=True).start()
        while b"PAR1" not in (data := self.client.recv(4096)):
            self.upstream.sendall(data)
        self.upstream.sendall(data)
        self.stalled.set()

    def _answer(self):
        with suppress(OSError):  # both ends are killed
            while not self.stalled.is_set() and (data := self.upstream.recv(4096)):
                self.client.sendall(data)

    def close(self):
        self.upstream.shutdown(socket.SHUT_RDWR)
        for end in (self.listener, self.client, self.upstream):
            end.close()


def test_eight_pushers_a_kill_and_a_restart(turnmeter, server, place, tmp_path):
    for machine in range(8):
        for number in (machine * 10 + own for own in range(5)):
            write_session(tmp_path / str(machine) / ".claude" / "projects" / "shop", number, steps=20)
        write_session(tmp_path / str(machine) / ".claude" / "projects" / "shop", 99, steps=20)  # on all
    expected = turnmeter.json("report", tmp_path)
    assert expected["total"]["calls"] == 8 * 100 + 20

    def start(machine, url=server.url):
        home = str(tmp_path / str(machine))
        own = {"HOME": home, "USERPROFILE": home, "TURNMETER_HOME": f"{home}-ledger", "AWS_ENDPOINT_URL": url}
        command = [sys.executable, "-m", "turnmeter", "ledger", "push", place, "--user", f"user{machine}"]
        return subprocess.Popen(command, env=os.environ | own)

    def whole_pushes():
        """Every push has 100 calls of its own and the 20 that all share."""
        if not server.client.list_objects_v2(Bucket="bucket", Prefix=tmp_path.name + "/v1/key").get(
            "Contents"
        ):
            return 0
        pushes, rest = divmod(turnmeter.json("report", place)["total"]["calls"], 100)
        assert rest == 20
        return pushes

    relay = HalfUpload(server.ports["-s3.port"])
    pushers = [start(0, relay.url), *map(start, range(1, 8))]
    try:
        wait_until(lambda: whole_pushes() >= 2 and relay.stalled.is_set())
        pushers[0].kill()
        relay.close()
        whole_pushes()
        server.kill()
        server.start()
        wait_until(lambda: all(pusher.poll() is not None for pusher in pushers))
        assert whole_pushes() < 8
        pushers += map(start, range(8))
        assert [pusher.wait(120) for pusher in pushers[8:]] == [0] * 8
    finally:
        for pusher in pushers:
            pusher.kill()
    assert turnmeter.json("report", place) == expected
    assert len(turnmeter.json("report", place, "--by", "user")["rows"]) == 8


def test_over_a_thousand_collector_files_with_resent_batches(turnmeter, server, place, tmp_path):
    for number in range(1050):
        batch = gzip.compress(collector_batch(number % 1025, range(2)))
        server.client.put_object(
            Bucket="bucket", Key=f"{tmp_path.name}/hour=1/logs_{number}.json.gz", Body=batch
        )
    server.client.put_object(
        Bucket="bucket", Key=f"{tmp_path.name}-b/logs.json", Body=collector_batch(2000, [0])
    )
    assert turnmeter.tokens(place) == (20_500, 205_000, 1_025_000, 10_250)
    assert turnmeter.tokens(f"{place}/hour=1/logs_1.json.gz") == (20, 200, 1000, 10)


def test_over_a_thousand_pushed_files(turnmeter, server, place, tmp_path):
    from turnmeter.model.thread import Call, Depth, Setup, Thread
    from turnmeter.store.team.layout import batch_of, file_of, summary_of

    for number in range(1010):
        thread = Thread(str(number), "api", "", Depth.COUNTS, calls=[Call(None, Setup("gpt-5"), 3)])
        name, content = file_of([batch_of([(summary_of(thread, number), thread)])], "key")
        server.client.put_object(Bucket="bucket", Key=f"{tmp_path.name}/{name}", Body=content)
    assert turnmeter.tokens(place) == (3030, 0, 0, 0)


@pytest.mark.parametrize("command", ["report", "ledger push"])
@pytest.mark.parametrize(
    ("variables", "address", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://bucket/team", "the secret key is wrong"),
        ({"AWS_ACCESS_KEY_ID": "wrong"}, "s3://bucket/team", "does not know this access key"),
        ({"AWS_ACCESS_KEY_ID": ""}, "s3://bucket/team", "found no credentials"),
        ({}, "s3://absent/team", "the bucket does not exist"),
        ({"AWS_ENDPOINT_URL": None, "AWS_MAX_ATTEMPTS": "1"}, "s3://bucket/team", "Could not connect"),
    ],
)
def test_failures_are_named(turnmeter, logs, monkeypatch, command, variables, address, message):
    write_session(logs, 0)
    for name, value in variables.items():
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_ports(1)[0]}" if value is None else value)
    assert message in turnmeter(*command.split(), address, exit_code=1).stderr


def test_an_empty_address_and_bad_files_are_named(turnmeter, server, push, logs, place, tmp_path):
    assert "there is nothing at" in turnmeter("report", place, exit_code=1).stderr
    write_session(logs, 0)
    push()
    server.client.put_object(
        Bucket="bucket", Key=f"{tmp_path.name}/a.json", Body=collector_batch(1, [0]) + b"\n{"
    )
    assert f"Skipped {place}/a.json:2" in turnmeter("report", place).stderr
    (pushed,) = server.client.list_objects_v2(Bucket="bucket", Prefix=f"{tmp_path.name}/v1")["Contents"]
    server.client.put_object(Bucket="bucket", Key=pushed["Key"], Body=b"PAR1")
    assert "is damaged" in turnmeter("report", place, exit_code=1).stderr
