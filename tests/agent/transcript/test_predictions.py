"""What `whatif` predicts from a plain run is within 5% of the bill under the policy that it saves."""

import random

import pytest
from PIL import Image
from standin import Program, Thinking, ToolSearch, ToolUse
from transcript_helpers import CLAUDE, GPT, STRICT

from turnmeter import Tool, Transcript, run_tools, task

pytestmark = pytest.mark.integration  # for its length; `pytest -s` prints the figures

SYSTEM = "Work through the files with care, and report what you find. " * 300
PROMPTS, READS, SUMMARY_TOKENS = 4, 7, 1500
WORDS = ["the", "order", "was", "checked", "against", "its", "invoice,", "and", "42", "lines", "differ.\n"]
SCRIPT = """
for path in {}:
    text = await read_file(dict(path=str(path)))
    print(text[: len(text) // 10])
"""


def prose(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def read_file(path: str) -> str:
    """Reads a file."""
    return prose(path, random.Random(path).randint(1000, 4000))


def look(path: str):
    """Shows a page."""
    return Image.new("L", (1600, 900), int(path))


def server_tools():
    def answer(path: str) -> str:
        return "Nothing."

    names = [f"mcp__{server}__tool{n}" for server in ("tickets", "wiki") for n in range(12)]
    return [Tool(answer, name=name, description=prose(name, 300)) for name in names]


class Worker:
    """Does the same work whatever it is shown, as a replay assumes."""

    def __init__(self, tool, at_once=1):
        self.tool, self.at_once, self.step, self.found = tool, at_once, 0, set()

    def __call__(self, request):
        if request.compacting or "replaced by a summary" in request.last.text:
            return "sum " * SUMMARY_TOKENS
        offered = {tool.get("name") for tool in request.body["tools"]}
        tool = "mcp__wiki__tool3" if self.step == 10 and "mcp__wiki__tool3" in offered else self.tool
        if tool not in {*request.tools, *self.found}:
            self.found.add(tool)
            return ToolSearch(f'"{tool}"')
        if "code_execution" in request.tools and self.step % (READS + 1) == 1:
            self.step += READS - 1
            return Program(SCRIPT.format(range((self.step - READS + 2) * 5, self.step * 5 + 1, 5)))
        self.step += 1
        thought = Thinking(prose(self.step, 60))
        if self.step % (READS + 1) == 0:
            return [thought, prose(self.step, 200)]
        return [thought, *(ToolUse(tool, {"path": str(self.step * 5 + n)}) for n in range(self.at_once))]


@pytest.fixture
def gap(provider, client_for, turnmeter, monkeypatch, tmp_path):
    def measured(name, model, policy, tools, idle, at_once):
        monkeypatch.setenv("TURNMETER_HOME", str(tmp_path / name))
        provider.clock.advance(86_400)
        provider.provider.model, client = Worker(tools[0].__name__, at_once), client_for(model)
        transcript = Transcript(model, system=SYSTEM, tools=tools, policy=policy, keep_warm_with=client)
        with task("work") as attempt, transcript:
            for number in range(PROMPTS):
                assert run_tools(client, transcript, f"Do part {number}.").stop == "end_turn"
                for _ in range((idle if number < PROMPTS - 1 else 4000) // 10):
                    provider.clock.advance(10)
                    transcript.keep_warm()
        return attempt.cost_usd

    def gap(model, flags, tools=(read_file,), plain=None, idle=0, at_once=1, unmetered=0):
        before = measured("plain", model, plain, tools, idle, at_once)
        policy = tmp_path / "policy.toml"
        predicted = turnmeter.json("whatif", *flags.split(), "--save", policy)["replayed_usd"] - unmetered
        after = measured("enforced", model, policy, tools, idle, at_once)
        print(f"\n{model} {flags}: ${predicted:.4f} predicted, ${after:.4f} measured")
        assert abs(after / before - 1) > 0.05, "a policy that changes little proves nothing"
        return abs(predicted / after - 1)

    return gap


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize(
    "flags", ["--cache all", "--cache prefix", "--cache all --clear-at 30k --clear-at-least 15k"]
)
def test_from_an_uncached_run(gap, model, flags):
    assert gap(model, flags, plain={"cache": "none"}) < 0.05


@pytest.mark.parametrize(
    ("model", "flags", "idle"),
    [
        (CLAUDE, "--cache none", 0),
        (CLAUDE, "--ttl 1h", 600),
        (GPT, "--ttl 12h", 2400),
        (CLAUDE, "--keep-alive 15m", 600),
        (GPT, "--keep-alive 1h", 2400),
        (CLAUDE, "--restart-after 5m --reread 0", 600),
        (CLAUDE, "--restart-every 2 --reread 0", 0),
        (CLAUDE, "--switch-to claude-sonnet-5", 0),
    ],
)
def test_lifetimes_and_fresh_starts(gap, model, flags, idle):
    assert gap(model, flags, idle=idle) < 0.05


@pytest.mark.parametrize("model", [CLAUDE, STRICT, GPT])
@pytest.mark.parametrize(
    "flags",
    [
        "--clear-at 30k --clear-keep 1 --clear-at-least 15k",
        "--clear-at 10k",
        f"--compact-at 50k --summary {SUMMARY_TOKENS} --reread 0",
        f"--compact-at 25k --summary {SUMMARY_TOKENS} --reread 0",
        "--cap-results 2k",
    ],
)
def test_bounding_the_history(gap, model, flags):
    assert gap(model, flags) < 0.05


@pytest.mark.parametrize("model", [CLAUDE, STRICT])
def test_clearing_with_more_results_at_once_than_it_keeps(gap, model):
    assert gap(model, "--clear-at 60k --clear-keep 1", at_once=3) < 0.05


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize(
    "flags", ["--defer-tools all", "--defer-tools tickets,wiki", "--remove-tools tickets"]
)
def test_fewer_tools(gap, model, flags):
    assert gap(model, flags, tools=(read_file, *server_tools())) < 0.05


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (CLAUDE, "--keep-images 3"),
        (CLAUDE, "--keep-images 2 --prune-every 8"),
        (STRICT, "--keep-images 3"),
        (STRICT, "--keep-images 2 --prune-every 8"),
        (GPT, "--keep-images 2 --prune-every 8"),
        (CLAUDE, "--frame 1024x768"),
        (GPT, "--detail low"),
    ],
)
def test_images(gap, model, flags):
    assert gap(model, flags, tools=(look,)) < 0.05


def test_calls_from_a_script(gap):
    """No reply states its container time, so the meter cannot count the five minutes at $0.05 an hour."""
    assert gap(CLAUDE, "--programmatic --brief 35 --digest 10%", unmetered=0.05 * 5 / 60) < 0.05
