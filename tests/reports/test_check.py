"""`turnmeter check`."""

import io
import json
from base64 import b64encode

import pytest
from PIL import Image
from wire_helpers import MARK, answer, assistant, line, result, text, use, user, write_lines

from turnmeter.render.terminal.check import as_markdown
from turnmeter.reports.tasks.breakdown import Change
from turnmeter.reports.tasks.checks import Check

RULES = "Follow the house rules. " * 800


def traffic(path, clock=False, result_tokens=500):
    """Four steps. The cache serves the previous prompt, unless the system prompt has changed."""
    messages, lines, cached = [user("Fix the login.")], [], 0
    for step in range(4):
        system = [text(f"Now: 2026-07-01 10:00:0{step}. {RULES}" if clock else RULES)]
        prompt = 5000 + step * result_tokens
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": prompt - cached,
            "output_tokens": 20,
        }
        reply = answer(use(f"t{step}"), id=f"msg_{step}", usage=usage)
        lines.append(line(messages, reply, system=system, **MARK) | {"time": f"2026-07-01T10:00:0{step}Z"})
        messages = [
            *messages,
            assistant(use(f"t{step}")),
            user(result(f"t{step}", "word " * result_tokens)),
        ]
        cached = 0 if clock else prompt
    return write_lines(path, *lines)


def sheet(path, *rows):
    path.write_text("\n".join(["task,model,input,output,outcome", *rows]))
    return path


def test_a_clock_in_the_system_prompt_fails_until_it_is_removed(turnmeter, tmp_path):
    path = traffic(tmp_path / "run.jsonl", clock=True)
    said = " ".join(turnmeter("check", path, "--stable-prefix", exit_code=1).stdout.split())
    assert "3 × a clock in the system prompt" in said and "Failed: avoidable_misses" in said
    assert "Passed" in turnmeter("check", traffic(path), "--stable-prefix").stdout


@pytest.mark.parametrize("clock", [True, False])
def test_a_clock_that_differs_only_between_conversations(turnmeter, tmp_path, clock):
    lines = []
    for number in range(3):
        read = 5000 if number and not clock else 0
        usage = {
            "input_tokens": 9,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": 5000 - read,
        }
        system = [text(f"Now: 2026-07-01 10:0{number}:00. {RULES}" if clock else RULES, **MARK)]
        reply = answer("Yes.", id=f"msg_{number}", usage=usage | {"output_tokens": 2})
        lines.append(
            line([user(f"Is {number} odd?")], reply, system=system) | {"time": f"2026-07-01T10:0{number}:00Z"}
        )
    path = write_lines(tmp_path / "run.jsonl", *lines)
    said = turnmeter("check", path, "--stable-prefix", exit_code=int(clock)).stdout
    assert ("2 × a clock in the system prompt" in said) == clock


def test_a_baseline_names_the_content_that_grew(turnmeter, tmp_path):
    path, baseline, summary = tmp_path / "run.jsonl", tmp_path / "baseline.json", tmp_path / "summary.md"
    turnmeter("check", traffic(path), "--save-baseline", baseline)
    saved = baseline.read_bytes()
    turnmeter("check", traffic(path, result_tokens=550), "--baseline", baseline)

    traffic(path, result_tokens=3000)
    arguments = "--baseline", baseline, "--save-baseline", baseline, "--markdown", summary, "--json"
    failed = json.loads(turnmeter("check", path, *arguments, exit_code=1).stdout)
    peak = next(row for row in failed["checks"] if row["figure"] == "peak_context")
    assert (peak["value"], peak["baseline"], peak["passed"]) == (14_000, 6500, False)
    assert failed["content"][0]["name"] == "tool result: Read"
    assert "| FAIL | peak\\_context | 14,000 | ≤ 7,150 | 6,500 |" in summary.read_text("utf-8")
    assert baseline.read_bytes() == saved


def test_a_name_stays_text_in_markdown():
    drawn = as_markdown(Check(True, [], [], [Change("<img>|[a](b)", 0, 1, 1, 0, 1)], None, False, []))
    assert r"| \<img\>\|\[a\]\(b\) |" in drawn


def test_a_limit_may_be_met_exactly(turnmeter, tmp_path):
    path = sheet(
        tmp_path / "runs.csv", "a,claude-haiku-4-5,100000,0,pass", "b,claude-haiku-4-5,100000,0,fail"
    )
    turnmeter(
        "check", path, "--max-cost-per-success", "$0.20", "--min-success", "50%", "--max-peak-context", "100k"
    )
    turnmeter("check", path, "--max-cost-per-success", "0.19", exit_code=1)
    turnmeter("check", path, "--min", "success-rate=51%", exit_code=1)
    turnmeter("check", path, exit_code=2)


@pytest.mark.parametrize(
    ("row", "limit", "gap"),
    [
        ("b,nameless,10,1,pass", "--max-cost-per-success=9", "unpriced tokens: 11"),
        ("b,claude-haiku-4-5,,,pass", "--max-cost-per-success=9", "gave no usage"),
        ("b,claude-haiku-4-5,10,1,", "--min-success=10%", "no outcome"),
        ("", "--min-hit-rate=0", "no cache counts"),
        ("", "--stable-prefix", "no cache counts"),
        ("", "--max=visual_tokens_per_step=5k", "no images"),
    ],
)
def test_missing_data_fails_only_the_checks_that_need_it(turnmeter, tmp_path, row, limit, gap):
    path = sheet(tmp_path / "runs.csv", "a,claude-haiku-4-5,10,1,pass", row)
    assert gap in turnmeter("check", path, limit, exit_code=1).stdout
    turnmeter("check", path, "--max", "steps_per_attempt=1")


def test_a_figure_of_screens_can_be_limited(turnmeter, tmp_path):
    png = io.BytesIO()
    Image.new("RGB", (1024, 768)).save(png, "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(png.getvalue()).decode()}
    asked = line([user({"type": "image", "source": source}, "Where?")], answer("Here.", tokens=1050))
    path = write_lines(tmp_path / "run.jsonl", asked)
    turnmeter("check", path, "--max", "visual_tokens_per_step=1036")
    turnmeter("check", path, "--max", "visual_tokens_per_step=1k", exit_code=1)


def test_no_calls_do_not_pass(turnmeter):
    assert "there are no calls" in turnmeter("check", "--stable-prefix", exit_code=1).stdout


def test_a_baseline_never_replaces_another_file(turnmeter, tmp_path):
    path = traffic(tmp_path / "run.jsonl")
    before = path.read_bytes()
    assert "is not a baseline" in turnmeter("check", path, "--save-baseline", path, exit_code=1).stderr
    assert path.read_bytes() == before


def configs(path, costly_tokens):
    rows = [f"t{n},claude-haiku-4-5,10000,0,pass,small" for n in range(9)]
    rows.append(f"t0,claude-haiku-4-5,{costly_tokens},0,pass,large")
    path.write_text("\n".join(["task,model,input,output,outcome,config", *rows]))
    return path


def test_each_configuration_is_judged_and_not_their_average(turnmeter, tmp_path):
    path = configs(tmp_path / "runs.csv", 100_000)  # $0.10 beside nine of $0.01
    limits = "--max-cost-per-success", 0.05, "--max-peak-context", "50k", "--json"
    checks = json.loads(turnmeter("check", path, *limits, exit_code=1).stdout)["checks"]

    assert [(x["config"], x["passed"]) for x in checks] == [("large", False)] * 2 + [("small", True)] * 2


def test_models_that_tried_the_same_task_are_configurations(turnmeter, tmp_path):
    path = tmp_path / "runs.csv"
    rows = "a,1,claude-haiku-4-5,10,1,fail", "a,2,claude-opus-5-5,10,1,pass"
    path.write_text("\n".join(["task,attempt,model,input,output,outcome", *rows]))
    said = turnmeter("check", path, "--min-success", "50%", exit_code=1).stdout
    assert "Failed: success_rate of claude-haiku-4-5" in said


def test_a_baseline_keeps_each_configuration_apart(turnmeter, tmp_path):
    path, baseline = tmp_path / "runs.csv", tmp_path / "baseline.json"
    turnmeter("check", configs(path, 1000), "--save-baseline", baseline)
    turnmeter("check", path, "--baseline", baseline)

    said = turnmeter("check", configs(path, 2000), "--baseline", baseline, exit_code=1).stdout
    assert "Failed: cost_per_success_usd of large" in said and "of small" not in said


def test_calls_outside_every_task_fail_a_limit_on_cost(turnmeter, tmp_path):
    paths = sheet(tmp_path / "runs.csv", "a,claude-haiku-4-5,10,1,pass"), traffic(tmp_path / "run.jsonl")
    said = turnmeter("check", *paths, "--max-cost-per-success", 1, exit_code=1).stdout
    assert "belong to no task: 4" in " ".join(said.split())
    turnmeter("check", *paths, "--max-cost-per-success", 1, "--task", "a")


def test_a_record_that_cannot_be_read_fails_the_check(turnmeter, tmp_path):
    path = traffic(tmp_path / "run.jsonl")
    path.write_text(path.read_text() + '\n{"url": \n{"url": 1}\n')
    assert "could not be read" in turnmeter("check", path, "--max-peak-context", "1m", exit_code=1).stdout


def test_the_95th_percentiles_of_cost_and_latency(turnmeter, tmp_path):
    path = configs(tmp_path / "runs.csv", 100_000)
    checks = turnmeter.json("check", path, "--by", "model", "--max-p95-cost", 0.06)["checks"]
    assert checks[0]["value"] == pytest.approx(0.01 + 0.55 * 0.09)
    assert "not timed" in turnmeter("check", path, "--max-p95-latency", 60, exit_code=1).stdout
