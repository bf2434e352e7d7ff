import pytest
from standin import StandIn

from turnmeter.capture.taps import Metered


@pytest.fixture
def provider(monkeypatch):
    """A stand-in that every SDK, and every child process, finds through the environment."""
    monkeypatch.setattr(Metered, "everything", False)
    with StandIn() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL", provider.url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("HTTPS_PROXY", provider.url)  # it refuses to tunnel, so nothing leaves the machine
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield provider


@pytest.fixture
def claude(provider):
    return pytest.importorskip("anthropic").Anthropic()
