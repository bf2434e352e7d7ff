"""Batches, from the order to the result file, and embeddings. The SDKs talk to a transport in memory."""

import json

import httpx2
import pytest
from meter_helpers import CLAUDE, GEMINI, GPT, calls

from turnmeter import BudgetExceeded, meter, span, task

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")

BATCH = "msgbatch_01HkcTjaV5uDC8jWR4ZsDV8d"
TEXT = "word " * 40_000  # 50,000 tokens
CLAUDE_USD = 2 * (50_000 * 4 + 100 * 20) / 1e6 / 2  # two answers at half price; the third request expired
GPT_USD = 2 * (50_000 * 2 + 100 * 10) / 1e6 / 2


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def claude_result(name):
    message = {"id": f"msg_01Kq7vXw2BnT9sLp{name}", "type": "message", "role": "assistant", "model": CLAUDE}
    message |= {"content": [], "usage": {"input_tokens": 50_000, "output_tokens": 100}}
    return {"custom_id": name, "result": {"type": "succeeded", "message": message}}


def gpt_result(name):
    body = {"id": f"chatcmpl-Kq7vXw2BnT9sLp{name}", "object": "chat.completion", "model": GPT, "choices": []}
    body["usage"] = {"prompt_tokens": 50_000, "completion_tokens": 100}
    return {"id": f"batch_req_{name}", "custom_id": name, "response": {"status_code": 200, "body": body}}


def gemini_answer(name):
    usage = {"promptTokenCount": 50_000, "candidatesTokenCount": 100}
    return {"responseId": f"Kq7vXw2BnT9sLp{name}", "modelVersion": GEMINI, "usageMetadata": usage}


CLAUDE_RESULTS = lines(
    claude_result("b"), {"custom_id": "c", "result": {"type": "expired"}}, claude_result("a")
)
GPT_RESULTS = lines(gpt_result("a"), gpt_result("b"))
RESULTS_URL = f"https://api.anthropic.com/v1/messages/batches/{BATCH}/results"
GPT_BATCH = {"id": "batch_6aF03c9d81e2", "object": "batch", "output_file_id": "file-out"}
INLINE = {"inlinedResponses": {"inlinedResponses": [{"response": gemini_answer(name)} for name in "ab"]}}
ANSWERS = {
    "/v1/messages/batches": {"id": BATCH},
    f"/v1/messages/batches/{BATCH}": {"id": BATCH, "results_url": RESULTS_URL},
    f"/v1/messages/batches/{BATCH}/results": CLAUDE_RESULTS,
    "/v1/files": {"id": "file-in"},
    "/v1/batches": GPT_BATCH | {"output_file_id": None},
    f"/v1/batches/{GPT_BATCH['id']}": GPT_BATCH,
    "/v1/files/file-out/content": GPT_RESULTS,
    "/v1/files/file-notes/content": b'Some notes\n{"custom_id": 1}\n',
    f"/v1beta/models/{GEMINI}:batchGenerateContent": {"name": "batches/q81x"},
    "/v1beta/batches/q81x": {"name": "batches/q81x", "metadata": {"output": INLINE}},
    "/v1/embeddings": {"object": "list", "model": "text-embedding-3-small", "data": [{"embedding": [0.5]}]}
    | {"usage": {"prompt_tokens": 50_000, "total_tokens": 50_000}},
}


@pytest.fixture
def http():
    def answer(request):
        http.sent.append(request.read())
        content = ANSWERS[request.url.path]
        if isinstance(content, bytes):
            return httpx2.Response(200, content=(content[at : at + 50] for at in range(0, len(content), 50)))
        return httpx2.Response(200, json=content)

    http = meter(httpx2.Client(transport=httpx2.MockTransport(answer)))
    http.sent = []
    return http


def order_from_claude(http):
    params = [
        {"model": CLAUDE, "max_tokens": 100, "messages": [{"role": "user", "content": x + TEXT}]}
        for x in "abc"
    ]
    batches = anthropic.Anthropic(http_client=http).messages.batches
    batches.create(
        requests=[{"custom_id": name, "params": one} for name, one in zip("abc", params, strict=True)]
    )
    return batches


def test_a_batch_is_unknown_until_its_results_are_fetched_and_then_its_tasks_at_half_price(http, turnmeter):
    with task("nightly") as attempt, span("grading"):
        batches = order_from_claude(http)
        attempt.outcome(success=True)
    assert "gave no usage: 3" in turnmeter("check", "--max-cost-per-success", 0.01, exit_code=1).stdout

    for _ in range(2):
        assert len(list(batches.results(BATCH))) == 3
    total = turnmeter.json("tasks")["total"]
    assert (total["calls"], total["cost_usd"]) == (3, pytest.approx(CLAUDE_USD))
    (row,) = turnmeter.json("report", "--by", "span")["rows"]
    assert (row["span"], row["cost_usd"]) == ("grading", pytest.approx(CLAUDE_USD))
    turnmeter("check", "--max-cost-per-success", 0.21)
    turnmeter("check", "--max-cost-per-success", 0.01, exit_code=1)


def test_a_batch_of_openais_goes_through_two_files(http, turnmeter, tmp_path):
    client = openai.OpenAI(http_client=http)
    body = {"model": GPT, "max_tokens": 100, "messages": [{"role": "user", "content": TEXT}]}
    upload = lines(*({"custom_id": name, "url": "/v1/chat/completions", "body": body} for name in "ab"))
    (tmp_path / "in.jsonl").write_bytes(upload)
    with task("nightly", budget_usd=1) as attempt, (tmp_path / "in.jsonl").open("rb") as opened:
        file = client.files.create(file=opened, purpose="batch")
        batch = client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        )
        assert attempt.cost_usd == 0 and GPT_USD <= attempt.estimated_usd < 1.5 * GPT_USD
        client.files.content("file-notes")
        client.files.content(client.batches.retrieve(batch.id).output_file_id)

    assert upload in http.sent[0]
    assert (attempt.cost_usd, attempt.estimated_usd) == (pytest.approx(GPT_USD), 0)
    total = turnmeter.json("tasks")["total"]
    assert (total["calls"], total["cost_usd"]) == (2, pytest.approx(GPT_USD))


def test_geminis_results_may_stand_in_the_batchs_status(http, turnmeter):
    base = "https://generativelanguage.googleapis.com/v1beta"
    requests = [{"request": {"contents": [{"parts": [{"text": name + TEXT}]}]}} for name in "ab"]
    with task("nightly"):
        order = {"batch": {"inputConfig": {"requests": {"requests": requests}}}}
        http.post(f"{base}/models/{GEMINI}:batchGenerateContent", json=order)
    http.get(f"{base}/batches/q81x")

    total = turnmeter.json("tasks")["total"]
    assert (total["calls"], total["input"], total["calls_without_usage"]) == (2, 100_000, 0)
    assert {call.setup.tier for call in calls()} == {"batch"}


def test_a_batch_must_fit_its_budget_whole(http):
    with pytest.raises(BudgetExceeded, match=r"batch may cost \$0.30"), task("nightly", budget_usd=0.25):
        order_from_claude(http)
    with pytest.raises(BudgetExceeded, match="did not pass through"), task("nightly", budget_usd=100):
        http.post("https://api.openai.com/v1/batches", json={"input_file_id": "file-unseen"})

    assert http.sent == []


@pytest.mark.parametrize(
    ("content", "usd"),
    [
        (CLAUDE_RESULTS, CLAUDE_USD),
        (GPT_RESULTS, GPT_USD),
        (lines(*({"key": name, "response": gemini_answer(name)} for name in "ab")), None),
        (
            lines(*({"modelInput": {}, "modelOutput": claude_result(x)["result"]["message"]} for x in "ab")),
            None,
        ),
    ],
    ids=["anthropic", "openai", "gemini", "bedrock"],
)
def test_a_result_file_is_read_at_the_batch_rate_and_a_copy_counts_once(turnmeter, tmp_path, content, usd):
    for name in ("results.jsonl", "copy.jsonl"):
        (tmp_path / name).write_bytes(content)

    total = turnmeter.json("report", tmp_path)["total"]
    assert (total["input"], total["output"], total["unpriced_tokens"]) == (100_000, 200, 0)
    assert usd is None or total["cost_usd"] == pytest.approx(usd)


def test_a_result_file_from_the_console_completes_the_recorded_order(http, turnmeter, tmp_path):
    with task("nightly"):
        order_from_claude(http)
    (tmp_path / f"{BATCH}_results.jsonl").write_bytes(CLAUDE_RESULTS)
    turnmeter("ledger", "import", tmp_path)

    total = turnmeter.json("tasks")["total"]
    assert (total["calls"], total["cost_usd"], total["cost_is_lower_bound"]) == (
        3,
        pytest.approx(CLAUDE_USD),
        False,
    )


def test_embeddings_are_metered_and_held_to_a_budget(http, turnmeter):
    embeddings = openai.OpenAI(http_client=http).embeddings
    with pytest.raises(BudgetExceeded), task("index", budget_usd=0.0025):
        for _ in range(10):
            embeddings.create(model="text-embedding-3-small", input=TEXT, encoding_format="float")

    assert len(http.sent) == 3  # at $0.02 a million tokens
    assert turnmeter.json("report")["total"]["cost_usd"] == pytest.approx(0.003)
