import pytest
from standin import StandIn

from turnmeter import meter
from turnmeter.capture import recorder


@pytest.fixture
def provider(monkeypatch):
    """A stand-in whose clock is also the recorder's."""
    with StandIn() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
        monkeypatch.setattr(recorder, "now", provider.clock)
        yield provider


@pytest.fixture
def claude(provider):
    return meter(pytest.importorskip("anthropic").Anthropic(max_retries=0))


@pytest.fixture
def gpt(provider):
    return meter(pytest.importorskip("openai").OpenAI(max_retries=0))


@pytest.fixture
def client_for(claude, gpt):
    return lambda model: gpt if model.startswith("gpt") else claude
