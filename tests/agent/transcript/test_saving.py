import json
import stat

import pytest
from PIL import Image
from standin import Program, Thinking, ToolUse
from transcript_helpers import CLAUDE, GPT, STRICT, script, texts, transcript_of, weather

from turnmeter import CacheWarning, Tool, TurnmeterError, run_tools

pytestmark = pytest.mark.filterwarnings("ignore:.*too short to cache")

OSLO = ToolUse("weather", {"city": "Oslo"})
LOG = "".join(f"line {n}: fine\n" for n in range(900))
TOOLS = [weather, Tool(lambda: LOG, name="log"), Tool(lambda: Image.new("L", (64, 48)), name="look")]


def busy_model(request):
    if request.compacting or "replaced by a summary" in request.last.text:
        return "A summary."
    if len(request.results) % 4 == 0 and request.last.kind == "result":
        return "Done."
    return [Thinking("Hm."), ToolUse("log"), ToolUse("look"), *[OSLO] * 22, ToolUse("absent")]


def step(client, transcript):
    if not transcript.unfinished:
        transcript.user("Go on.")
    request = transcript.request()
    for call in transcript.add(transcript.api.create(client)(**request)):
        transcript.run(call)


@pytest.mark.parametrize("model", [CLAUDE, STRICT, GPT])
@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"clear_at": "6k"},
        {"keep_images": 1, "prune_every": 2},
        {"compact_at": "12k"},
        {"cap_results": 500, "restart_every": 1},
    ],
)
def test_a_restart_changes_no_request(provider, client_for, tmp_path, model, policy):
    provider.provider.model = busy_model
    transcript = transcript_of(model, tools=TOOLS, policy=policy)
    for _ in range(7):
        transcript.save(tmp_path / "saved")
        with transcript_of(model, tools=TOOLS, policy=policy, history=tmp_path / "saved") as resumed:
            if not resumed.unfinished:
                resumed.user("Go on.")
            request = resumed.request()
        step(client_for(model), transcript)
        key = "input" if model == GPT else "messages"
        sent = provider.served[-1].body
        assert json.dumps(request[key]) == json.dumps(sent[key])
        assert request.get("extra_body", {}).items() <= sent.items()
    transcript.close()


@pytest.mark.parametrize("model", [CLAUDE, STRICT, GPT])
def test_stored_messages_give_the_same_next_request(provider, client_for, model):
    provider.provider.model = busy_model
    transcript = transcript_of(model, tools=TOOLS)
    for _ in range(6):
        step(client_for(model), transcript)
        resumed = transcript_of(model, tools=TOOLS, history=json.loads(json.dumps(transcript.messages)))
        assert (resumed.unfinished, resumed.text) == (transcript.unfinished, transcript.text)
        if transcript.unfinished:
            request = transcript.request()
            assert resumed.request() == request
            as_sent = request["input" if model == GPT else "messages"]
            assert transcript_of(model, tools=TOOLS, history=as_sent).request() == request


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_messages_kept_by_hand_go_on_with_their_waiting_call(provider, client_for, model):
    asked = script(provider, OSLO, "Done.")
    client = client_for(model)
    messages = [{"role": "user", "content": "Go."}]
    if model == GPT:
        messages += client.responses.create(model=model, input=messages).output
    else:
        reply = client.messages.create(model=model, max_tokens=99, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})
    assert run_tools(client, transcript_of(model, history=messages)).text == "Done."
    assert texts(asked[1]) == ["Sunny in Oslo for 1."]


def test_spilled_results_and_a_waiting_program_outlive_a_restart(provider, claude, tmp_path):
    reading = ToolUse("read_result", {"result": 1, "search": "line 450:"})
    asked = script(provider, ToolUse("log"), Program("print(len(await log({})))"), reading, "Done.")
    options = {"tools": TOOLS, "policy": {"cap_results": 500, "programmatic": True}}
    with transcript_of(**options) as transcript:
        run_tools(claude, transcript, "Go.", max_steps=2)
        transcript.save(tmp_path / "saved")
    with transcript_of(history=tmp_path / "saved", **options) as resumed:
        assert run_tools(claude, resumed).text == "Done."
    assert texts(asked[-1])[1:] == [f"{len(LOG)}\n", f"{LOG.index('line 450:')}: line 450: fine"]


def test_the_file_is_private_and_holds_no_key(tmp_path):
    path = tmp_path / "saved"
    path.touch(0o644)
    transcript = transcript_of(extra_headers={"x-api-key": "sk-secret"})
    transcript.user("Go.")
    transcript.request()
    transcript.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"sk-secret" not in path.read_bytes()
    with pytest.warns(CacheWarning, match="system prompt's block 1 changed"):
        transcript_of(system="Another.", history=path).request()
    with pytest.raises(TurnmeterError, match=f"saved for {CLAUDE}"):
        transcript_of(GPT, history=path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(TurnmeterError, match="is not a file that"):
        transcript_of(history=path)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (["Go."], "not a list of messages"),
        ([{"role": "tool", "content": "7"}], "role 'tool'"),
        ([{"role": "system", "content": "Another."}], "agree with"),
        (
            [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}],
            "no call with this id",
        ),
    ],
)
def test_a_history_that_cannot_be_sent_is_refused(history, message):
    with pytest.raises(TurnmeterError, match=message):
        transcript_of(history=history)
