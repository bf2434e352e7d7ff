import pytest
from agent_helpers import context, counts, read, write

INFO = {"mini_version": "2.4.6", "config": {"model": {"model_name": "openai/gpt-5"}}}


def response(prompt, created=1777629600):
    usage = {"prompt_tokens": prompt, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}
    return {"id": "relay", "created": created, "usage": usage}


def answer(prompt, text="Yes", **fields):
    return {"role": "assistant", "content": text, "extra": {"response": response(prompt, **fields)}}


def run(folder, *messages):
    return write(folder / "bug-1.traj.json", {"info": INFO, "messages": messages, "instance_id": "bug-1"})


@pytest.mark.parametrize(
    ("report", "success"),
    [
        ({"resolved": True}, True),
        ({"bug-1": {"resolved": False}}, False),
        ({"bug-2": {"resolved": True}}, None),
    ],
)
def test_the_report_gives_the_outcome(tmp_path, report, success):
    write(tmp_path / "report.json", report)
    attempt = read(run(tmp_path, answer(100)))[0].attempt
    assert (attempt.task, attempt.success) == ("bug-1", success)


def test_a_command_in_text_is_a_tool_call_and_a_malformed_answer_is_billed(tmp_path):
    messages = [
        {"role": "user", "content": "Fix it"},
        answer(100, "Look.\n```bash\ncd app && pytest -x\n```"),
        {"role": "user", "content": "<returncode>1</returncode>"},
        {"role": "user", "content": "Wrong format", "extra": {"response": response(150)}},
    ]
    [thread] = read(run(tmp_path, *messages))
    assert counts(thread) == [(40, 0, 60, 10), (90, 0, 60, 10)]
    assert context(thread, 1) == ["user prompt", "assistant text", "tool call pytest", "tool result pytest"]
    assert (thread.calls[0].setup.provider, thread.calls[0].setup.model) == ("openai", "gpt-5")


def test_runs_on_the_responses_api(tmp_path):
    asked = {"type": "function_call", "call_id": "t", "name": "bash", "arguments": '{"command": "ls"}'}
    whole = {"id": "resp_1", "output": [asked], "usage": {"input_tokens": 100, "output_tokens": 10}}
    [thread] = read(run(tmp_path, whole, {"type": "function_call_output", "call_id": "t", "output": "a.py"}))
    assert (counts(thread), context(thread, 1)) == ([(100, 0, 0, 10)], ["tool call ls", "tool result ls"])


def test_a_copy_is_the_same_attempt_and_a_rerun_with_a_relays_fixed_id_another(tmp_path, turnmeter):
    runs = [
        run(tmp_path / name, answer(100, created=time)) for name, time in (("a", 1e9), ("b", 1e9), ("c", 2e9))
    ]
    first, copy, rerun = (read(path)[0].attempt.id for path in runs)
    assert first == copy != rerun
    assert turnmeter.tokens(tmp_path) == (80, 0, 120, 20)


def test_the_response_gives_the_tier_and_the_lifetime(tmp_path):
    message = answer(1000)
    message["extra"]["response"]["service_tier"] = "flex"
    message["extra"]["response"]["usage"]["prompt_tokens_details"] |= {
        "cache_creation_tokens": 900,
        "cache_creation_token_details": {"ephemeral_1h_input_tokens": 800},
    }
    [call] = read(run(tmp_path, message))[0].calls
    assert (call.setup.tier, call.cache_write, call.long_write) == ("flex", 900, 800)
