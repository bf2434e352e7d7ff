import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from transcripts import claude_log, reply, usage

from turnmeter.rules.prices.lookup import Prices


def published(rate=7, match=None):
    model = {"id": "claude-opus-9", "match": match or {"equals": "claude-opus-9"}}
    models = [model | {"prices": {"input_mtok": rate, "output_mtok": 35}}]
    return json.dumps([{"id": "anthropic", "name": "Anthropic", "api_pattern": "x", "models": models}])


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def update(turnmeter):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def run(body, status=200, exit_code=0):
            server.body, server.status = body, status
            url = f"http://127.0.0.1:{server.server_port}/prices"
            return turnmeter("prices", "--update", "--url", url, exit_code=exit_code)

        yield run
        server.shutdown()


def test_a_newer_model_is_priced_after_an_update(turnmeter, home, update):
    claude_log(home, "s", [reply("a", usage(10**6), model="claude-opus-9"), reply("b", usage(10**6))])
    stamp = Prices().stamp
    assert turnmeter.json("report")["total"]["cost_usd"] == 5
    assert "prices --update" in turnmeter("prices", "claude-opus-9", exit_code=1).stderr
    assert "New: anthropic/claude-opus-9." in update(published()).stdout
    assert turnmeter.json("report")["total"]["cost_usd"] == 12
    assert Prices().stamp != stamp
    assert "Changed: anthropic/claude-opus-9." in update(published(8)).stdout
    assert turnmeter.json("report")["total"]["cost_usd"] == 13


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (published(9), 503),
        (published(9)[:-9], 200),
        (published(-1), 200),
        (published("free"), 200),
        (published(9, {"regex": "("}), 200),
        ("<html>Sign in</html>", 200),
        ("[]", 200),
        ("{}", 200),
        ("null", 200),
        ('{"units": 3, "providers": []}', 200),
    ],
)
def test_bad_data_leaves_the_old_prices(turnmeter, update, body, status):
    update(published())
    assert "the old prices stay" in update(body, status, exit_code=1).stderr
    assert turnmeter.json("prices", "claude-opus-9")["rows"][0]["input"] == 7


def test_data_with_its_own_units_is_read(turnmeter, update):
    from genai_prices.data_units import unit_data

    update(json.dumps({"units": unit_data, "providers": json.loads(published())}))
    assert turnmeter.json("prices", "claude-opus-9")["rows"][0]["output"] == 35


def test_a_damaged_file_gives_way_to_the_installed_prices(turnmeter, home, update):
    update(published())
    (home / "turnmeter" / "prices.json").write_text("{")
    assert turnmeter.json("prices", "claude-opus-5")["rows"][0]["input"] == 5
