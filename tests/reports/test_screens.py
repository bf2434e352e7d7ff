"""`screens` and `image --calibrate`, on traffic whose usage is written out here."""

from base64 import b64encode
from io import BytesIO

import pytest
from PIL import Image
from wire_helpers import answer, assistant, line, user, write_lines

TEXT = 10  # tokens that each step adds beside its screenshot


def shot(size, shade=0):
    data = BytesIO()
    Image.new("L", size, shade).save(data, "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(data.getvalue()).decode()}
    return {"type": "image", "source": source}


def run(name, day, steps, size=(1024, 768), tokens=1036, cached=True, keep=None):
    turns = [(user(f"{name} {step}", shot(size, step)), assistant("ok")) for step in range(steps)]
    before = 0
    for step in range(1, steps + 1):
        dropped = max(0, step - keep) if keep else 0
        messages = [message for turn in turns[:step] for message in turn][:-1]
        messages[: 2 * dropped : 2] = [user(f"{name} {old}") for old in range(dropped)]
        prompt = step * TEXT + (step - dropped) * tokens
        usage = {"input_tokens": prompt, "output_tokens": 1}
        if cached:
            usage |= {
                "input_tokens": 0,
                "cache_read_input_tokens": before,
                "cache_creation_input_tokens": prompt - before,
            }
        reply = answer("ok", id=f"{name}{step}", usage=usage)
        yield line(messages, reply) | {"time": f"2026-12-{day:02}T10:00:{step:02}Z"}
        before = prompt


def test_forty_screenshots(turnmeter, tmp_path):
    total = turnmeter.json("screens", write_lines(tmp_path / "a.jsonl", *run("a", 1, 40)))["total"]
    assert (total["images"], total["image_reads_per_completed_task"]) == (40, 820)
    assert (total["steps_per_task"], total["p95_image_tokens_per_task"]) == (40, 849_520)
    assert total["visual_tokens_per_step"] == 849_520 / 40
    assert total["image_cache_hit_rate"] == pytest.approx(780 / 820)
    assert total["image_share_of_input"] == pytest.approx(1036 / 1046)
    assert total["cost_usd"] == pytest.approx(128 * 1036 * 5e-6)


def test_keeping_the_last_three(turnmeter, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", *run("a", 1, 40, cached=False, keep=3))
    total = turnmeter.json("screens", path)["total"]
    assert (total["images"], total["image_reads"], total["image_cache_hit_rate"]) == (40, 117, 0)
    assert total["image_tokens"] == 117 * 1036


def test_a_changed_frame_shows_on_its_day(turnmeter, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", *run("a", 1, 3), *run("b", 2, 3, (1920, 1080), 2691))
    rows = turnmeter.json("screens", path)["rows"]
    assert [(row["day"], row["frame"], row["tokens_per_image"], row["attempts"]) for row in rows] == [
        ("2026-12-01", "1024×768", 1036, 1),
        ("2026-12-02", "1920×1080", 2691, 1),
    ]
    assert turnmeter.json("screens", path, "--since", "2026-12-02")["total"]["image_tokens"] == 6 * 2691
    drawn = turnmeter("screens", path).stdout
    assert "a session stands for a task" in drawn and max(map(len, drawn.splitlines())) <= 80


def test_the_version_is_that_of_the_computer_tool(turnmeter, tmp_path):
    tools = [{"type": "computer_20251124", "name": "computer"}]
    path = write_lines(tmp_path / "a.jsonl", line([user(shot((28, 28)))], answer("ok"), tools=tools))
    assert turnmeter.json("screens", path)["rows"][0]["version"] == "computer_20251124"


def test_geminis_level_may_stand_on_the_request(turnmeter, tmp_path):
    image = {"inlineData": {"mimeType": "image/png", "data": shot((500, 500))["source"]["data"]}}
    request = {
        "contents": [{"parts": [image]}],
        "generationConfig": {"mediaResolution": "MEDIA_RESOLUTION_LOW"},
    }
    usage = {"promptTokenCount": 257, "promptTokensDetails": [{"modality": "IMAGE", "tokenCount": 256}]}
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-3.5-flash:generateContent"
    path = write_lines(
        tmp_path / "a.jsonl", {"url": url, "request": request, "response": {"usageMetadata": usage}}
    )
    assert turnmeter.json("image", "--calibrate", path)["rows"][0]["largest_error"] == 0


def test_no_images(turnmeter, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", line([user("hi")], answer("ok")))
    assert turnmeter("screens", path).stdout == "No call sent an image.\n"
    assert turnmeter.json("screens", path)["total"]["image_cache_hit_rate"] is None


@pytest.mark.parametrize(("billed", "verdict", "exit_code"), [(1036 + 3, "agrees", 0), (1100, "drifted", 1)])
def test_a_pair_of_calls_tests_a_rule(turnmeter, tmp_path, billed, verdict, exit_code):
    path = write_lines(
        tmp_path / "a.jsonl",
        line([user("What is this?")], answer("ok", id="1", tokens=12)),
        line([user(shot((1024, 768)), "What is this?")], answer("ok", id="2", tokens=12 + billed)),
        line([user(shot((1024, 768)), "No twin.")], answer("ok", id="3", tokens=5000)),
    )
    drawn = turnmeter("image", "--calibrate", path, exit_code=exit_code).stdout
    assert (
        verdict in drawn and f"+{billed - 1036}" in drawn and "1 calls with images measure nothing" in drawn
    )


def test_recorded_modality_counts_agree(turnmeter, api_traffic):
    rows = turnmeter.json("image", "--calibrate", api_traffic / "images.jsonl")["rows"]
    rows = [row for row in rows if row["model"].startswith("gemini")]
    assert sum(row["checks"] for row in rows) >= 25
    assert {(row["verdict"], row["largest_error"]) for row in rows} == {("agrees", 0)}
