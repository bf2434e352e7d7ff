"""Every test gets a scratch home and dummy keys. The public corpus is used where it is present."""

import json
import os
import signal
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

CORPUS = Path(os.environ.get("TURNMETER_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
KEPT_VARIABLES = {"PATH", "SYSTEMROOT", "TMPDIR", "TEMP", "TMP", "JAVA_HOME", "PYTEST_CURRENT_TEST"}

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in set(os.environ) - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    variables = {
        "HOME": home,
        "USERPROFILE": home,
        "TURNMETER_HOME": home / "turnmeter",
        "TZ": "UTC",
        "LANG": "C.UTF-8",
        "COLUMNS": 80,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OTEL_SDK_DISABLED": "true",
    }
    keys = (
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "GEMINI_API_KEY",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    )
    for name, value in (variables | dict.fromkeys(keys, "dummy")).items():
        monkeypatch.setenv(name, str(value))
    return home


def unpacked(name):
    @pytest.fixture(scope="session", name=name.replace("-", "_"))
    def folder(tmp_path_factory):
        archive = CORPUS / f"{name}.tar.xz"
        if not archive.exists():
            pytest.skip(f"{archive.name} is absent; set TURNMETER_CORPUS to its folder")
        folder = tmp_path_factory.mktemp(name)
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
        return folder

    return folder


agent_logs = unpacked("agent-logs")
api_traffic = unpacked("api-traffic")
current_clients = unpacked("current-clients")


class Turnmeter:
    """The command, run in this process."""

    def __call__(self, *arguments, exit_code=0, input=None):
        from turnmeter.cli import turnmeter

        result = CliRunner().invoke(turnmeter, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def tokens(self, *arguments):
        """Total input, cache write, cache read and output."""
        total = self.json("report", *arguments)["total"]
        return total["input"], total["cache_write"], total["cache_read"], total["output"]


@pytest.fixture
def turnmeter():
    return Turnmeter()


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip", action="store_true", help="Everything that the tests need is installed."
    )


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
