"""The recording file: how it grows, and what damage or age costs."""

import httpx2
from hypothesis import given
from hypothesis import strategies as st
from meter_helpers import CLAUDE, calls, files

from turnmeter import meter
from turnmeter.ingest.formats.recording_lines import Packer, unpacked
from turnmeter.model.thread import Block, Kind

FORMAT_1 = """\
{"turnmeter":"recording","format":1,"id":"a1","agent":"api","project":"/srv/shop"}
{"turnmeter":"tried","attempt":["fix-login","b2",true,"tests",false,{"config":"v2"}],"started":1799064000}
{"turnmeter":"sent","number":1,"call":[1799064000,["claude-opus-5-5","anthropic"],0,0,0,0,0,8],"attempt":"b2"}
{"turnmeter":"answered","number":1,"exchange":[[[1799064001,["claude-opus-5-5","anthropic"],10,2000,0,30]]],\
"prompt":[[0,0,0,[["user prompt",0,8000,2000,300,77]]]],"attempt":"b2"}
"""


def converse(provider, turns, conversations=1, clock=False):
    client = meter(httpx2.Client(base_url=provider.url))
    histories = [[] for _ in range(conversations)]
    for turn in range(turns):
        for number, history in enumerate(histories):
            history.append({"role": "user", "content": f"Turn {turn} of conversation {number}"})
            system = f"It is minute {turn * clock}."
            body = {"model": CLAUDE, "max_tokens": 9, "system": system, "messages": history}
            history.append(
                {"role": "assistant", "content": client.post("/v1/messages", json=body).json()["content"]}
            )


@given(st.lists(st.lists(st.integers(0, 8), max_size=20), max_size=10))
def test_packed_prompts_come_back_the_same(prompts):
    packer, known = Packer(), {}
    for number, prompt in enumerate(prompts, 1):
        blocks = [Block(Kind.PROMPT, 0, fingerprint=fingerprint) for fingerprint in prompt]
        known[number] = unpacked(packer.pack(number, blocks), known)
        assert known[number] == blocks


def test_a_line_grows_with_what_is_new_even_if_the_prefix_changes(provider):
    converse(provider, turns=40, conversations=2, clock=True)

    lengths = [len(line) for line in files()[0].read_text().splitlines() if '"answered"' in line]
    assert max(lengths[-10:]) < 1.2 * max(lengths[4:14])


def test_a_damaged_line_costs_one_calls_usage(provider, turnmeter):
    converse(provider, turns=3)
    lines = files()[0].read_text().splitlines()
    lines[2] = lines[2][:50]  # the first answer
    files()[0].write_text("\n".join(lines))

    assert "damaged" in turnmeter("report", files()[0]).stderr
    assert [call.input for call in calls()] == [0, *(served.usage.input for served in provider.served[1:])]


def test_copies_of_a_recording_count_once(provider, turnmeter, tmp_path):
    converse(provider, turns=3)
    (tmp_path / "copy.jsonl").write_bytes(files()[0].read_bytes() * 2)

    assert turnmeter.tokens(files()[0], tmp_path) == provider.totals()


def test_a_deleted_recording_stays_in_the_ledger_and_is_begun_anew(provider, turnmeter):
    converse(provider, turns=1)
    turnmeter("report")
    files()[0].unlink()
    converse(provider, turns=2)

    assert len(calls()) == 2
    assert turnmeter.tokens() == provider.totals()


def test_format_1_stays_readable_and_a_later_one_is_refused(turnmeter, tmp_path):
    path = tmp_path / "kept.jsonl"
    path.write_text(FORMAT_1)
    assert turnmeter.tokens(path, "--project", "shop") == (10, 2000, 0, 30)
    assert turnmeter.json("tasks", path)["total"]["successes"] == 1

    path.write_text(FORMAT_1.replace('"format":1', '"format":3'))
    assert "upgrade turnmeter" in turnmeter("report", path, exit_code=1).stderr


def test_a_call_is_the_same_call_without_the_files_name_and_first_line(provider, turnmeter, tmp_path):
    provider.replay([{"status": 200, "response": {"type": "message", "usage": {"input_tokens": 7}}}] * 3)
    client = meter(httpx2.Client(base_url=provider.url))
    for _ in range(3):  # answers with no id, as some gateways give
        client.post("/v1/messages", json={"model": CLAUDE, "messages": []}, headers={"Idempotency-Key": "a"})
    (tmp_path / "tail.jsonl").write_bytes(b"".join(files()[0].read_bytes().splitlines(True)[3:]))

    assert turnmeter.tokens(tmp_path / "tail.jsonl")[0] == 14
    assert turnmeter.tokens(files()[0], tmp_path / "tail.jsonl")[0] == 21
