"""What is billed where a response's main counts do not say it all."""

from datetime import UTC, datetime

import pytest
from wire_helpers import CHAT, MESSAGES, answer, counts, sse, text, user, write_lines

from turnmeter.model.cost import dollars
from turnmeter.providers.exchange import exchange_of
from turnmeter.rules.prices.lookup import Prices

NOVEMBER = datetime(2026, 11, 20, tzinfo=UTC).timestamp()
FABLE, OPUS = "claude-fable-5", "claude-opus-5"
GATEWAY = "https://llm.example.com/v1/chat/completions"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"


def calls(url, model, response, time=NOVEMBER):
    return exchange_of(url, 200, {"model": model, "messages": [user("Hi")]}, response, time=time).calls


def cost(*arguments):
    return dollars(sum(Prices().of(call).cost(call) for call in calls(*arguments)))


def attempt(model, input, output, type="message"):
    return {"type": type, "model": model, "input_tokens": input, "output_tokens": output}


def handover(category):
    return {"type": "fallback", "trigger": {"type": "refusal", "category": category}}


def after_fallback(*earlier, category=None):
    usage = attempt(OPUS, 1000, 100) | {
        "iterations": [*earlier, attempt(OPUS, 1000, 100, "fallback_message")]
    }
    return answer(handover(category), "Done.", usage=usage)


def refusal(category, output=0):
    usage = {"input_tokens": 2000, "output_tokens": output}
    return answer(usage=usage, stop_reason="refusal", stop_details={"category": category})


def streamed(whole):
    opening = whole | {"content": [], "stop_reason": None, "stop_details": None, "usage": {"input_tokens": 5}}
    delta = {name: whole.get(name) for name in ("stop_reason", "stop_details")}
    return sse(
        {"type": "message_start", "message": opening},
        *({"type": "content_block_start", "index": 0, "content_block": part} for part in whole["content"]),
        {"type": "message_delta", "delta": delta, "usage": whole["usage"]},
    )


@pytest.mark.parametrize("form", [dict, streamed])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (after_fallback(attempt(FABLE, 3000, 40)), 0.032 + 0.0075),
        (after_fallback(attempt(FABLE, 3000, 0), category="cyber"), 0.0075),
        (after_fallback(attempt(FABLE, 3000, 0)), 0.0075),
        (after_fallback(attempt(FABLE, 3000, 0), category="bio"), 0.03 + 0.0075),
        (after_fallback(attempt(FABLE, 3000, 40), attempt(FABLE, 4000, 0)), 0.072 + 0.0075),
        (after_fallback(attempt(FABLE, 3000, 0), attempt(OPUS, 800, 20)), 0.0045 + 0.0075),
        (refusal("general_harms"), 0),
        (refusal(None), 0),
        (refusal("cyber", output=2), 0),  # what an empty answer reports
        (after_fallback(attempt(FABLE, 3000, 2), category="cyber"), 0.0075),
        (refusal("frontier_llm"), 0.01),
        (refusal("cyber", output=40), 0.011),
    ],
)
def test_refusals_and_fallbacks(response, expected, form):
    assert cost(MESSAGES, FABLE, form(response)) == pytest.approx(expected)


def test_no_refusal_without_output_was_billed_at_first():
    assert cost(MESSAGES, OPUS, refusal("bio"), datetime(2026, 8, 22, tzinfo=UTC).timestamp()) == 0


def test_a_fallback_is_one_call_under_two_models(turnmeter, tmp_path):
    line = {"url": MESSAGES, "response": after_fallback(attempt(FABLE, 3000, 40))}
    report = turnmeter.json("report", write_lines(tmp_path / "calls.jsonl", line), "--by", "model")
    rows = [(row["model"], row["calls"], row["input"], row["cost_usd"]) for row in report["rows"]]
    assert rows == [(FABLE, 0, 3000, 0.032), (OPUS, 1, 1000, 0.0075)]


@pytest.mark.parametrize(
    ("url", "model", "expected"),
    [
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/anthropic/v1/messages",
            f"us.anthropic.{OPUS}",
            0.55,
        ),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/anthropic/v1/messages",
            f"global.anthropic.{OPUS}",
            0.5,
        ),
        ("https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages", f"anthropic.{OPUS}", 0.55),
        ("https://bedrock-mantle.us-gov-west-1.api.aws/anthropic/v1/messages", f"anthropic.{OPUS}", 0.6),
        ("https://llm.example.com/v1/messages", f"bedrock/eu.anthropic.{OPUS}", 0.55),
    ],
)
def test_only_the_request_names_bedrocks_region(url, model, expected):
    assert cost(url, model, answer(usage={"input_tokens": 100_000, "output_tokens": 0})) == expected


@pytest.mark.parametrize(("location", "expected"), [("global", 0.2), ("eu", 0.22)])
def test_gemini_on_regional_vertex(location, expected):
    path = f"/v1/projects/p/locations/{location}/publishers/google/models/gemini-4-carbon:generateContent"
    response = {"usageMetadata": {"promptTokenCount": 100_000}}
    assert cost(f"https://aiplatform.googleapis.com{path}", None, response) == expected


def test_embeddings_have_only_an_input_price():
    response = {"model": "text-embedding-3-large", "usage": {"prompt_tokens": 10**6, "total_tokens": 10**6}}
    assert cost("https://api.openai.com/v1/embeddings", None, response) == 0.13


def chat(**usage):
    return {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 10} | usage}


@pytest.mark.parametrize(
    ("url", "response", "expected"),
    [
        (GATEWAY, chat(prompt_tokens_details={"cache_creation_input_tokens": 600}), (400, 600, 0, 10)),
        (GATEWAY, chat(cache_read_tokens=700, cache_write_tokens=100), (200, 100, 700, 10)),
        (
            GATEWAY,
            chat(total_tokens=1010, completion_tokens_details={"reasoning_tokens": 90}),
            (1000, 0, 0, 100),
        ),
        (GATEWAY, chat() | {"timings": {"cache_n": 900}}, (100, 0, 900, 10)),
        (GATEWAY, sse({"choices": [{"delta": {}, "usage": chat()["usage"]}]}), (1000, 0, 0, 10)),
        (CHAT, sse(chat(), chat(prompt_tokens=0, completion_tokens=0)), (1000, 0, 0, 10)),
        (CHAT, sse(chat(), {"usage": {"prompt_tokens_details": {"cached_tokens": 600}}}), (400, 0, 600, 10)),
        ("https://ollama.com/api/chat", {"prompt_eval_count": 30, "eval_count": 4}, (30, 0, 0, 4)),
        (
            "https://api.cohere.com/v2/chat",
            {"usage": {"billed_units": {"input_tokens": 30, "output_tokens": 4}}},
            (30, 0, 0, 4),
        ),
        (
            "https://cloudcode-pa.googleapis.com/v1internal:generateContent",
            {"response": {"usageMetadata": {"promptTokenCount": 30, "candidatesTokenCount": 4}}},
            (30, 0, 0, 4),
        ),
        (
            MESSAGES,
            sse(
                {"type": "message_start", "message": answer(text("ok"), tokens=500)},
                {"type": "message_delta", "delta": {}, "usage": {"input_tokens": 0, "output_tokens": 40}},
            ),
            (500, 0, 0, 40),
        ),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke-with-response-stream",
            [
                {"choices": [{"delta": {}}]},
                {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 30, "outputTokenCount": 4}},
            ],
            (30, 0, 0, 4),
        ),
    ],
)
def test_usage_in_a_hosts_own_field_or_a_second_event(url, response, expected):
    assert list(map(counts, calls(url, "m", response))) == [expected]


def ran(model, tokens):
    return {"model": model, "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}


HOUR_LONG = {
    "cache_creation_tokens": 1000,
    "cache_creation_token_details": {"ephemeral_1h_input_tokens": 1000},
}
UPSTREAM = {"upstream_inference_prompt_cost": 0.001, "upstream_inference_completions_cost": 0.0002}
COMPACTED = [attempt(None, 50_000, 0, "compaction"), attempt(None, 1000, 10)]


@pytest.mark.parametrize(
    ("url", "model", "response", "expected"),
    [
        (GATEWAY, OPUS, chat(prompt_tokens_details=HOUR_LONG), 0.01025),
        (GATEWAY, OPUS, chat(speed="fast"), 0.0105),
        (OPENROUTER, f"anthropic/{OPUS}", chat(iterations=COMPACTED), 0.25525),
        (OPENROUTER, "house/open-model", chat(cost=0.0052, cost_details=UPSTREAM), 0.0052),
        ("https://api.perplexity.ai/chat/completions", "sonar", chat(cost={"request_cost": 0.005}), 0.00601),
        (
            "https://api.x.ai/v1/chat/completions",
            "grok-4.3",
            chat(server_side_tool_usage_details={"web_search_calls": 3}),
            0.016275,
        ),
        (
            "https://api.groq.com/openai/v1/chat/completions",
            "groq/compound",
            chat() | {"usage_breakdown": {"models": [ran("llama-3.3-70b-versatile", n) for n in (400, 600)]}},
            0.00059,
        ),
    ],
)
def test_what_gateways_pass_on_and_add(url, model, response, expected):
    assert cost(url, model, response) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("url", "response", "expected"),
    [
        (
            "https://generativelanguage.googleapis.com/v1beta/models/gemini-embedding-001:batchEmbedContents",
            {"embeddings": [], "usageMetadata": {"promptTokenCount": 10**6}},
            0.15,
        ),
        (
            "https://aiplatform.googleapis.com/v1/publishers/google/models/gemini-embedding-001:predict",
            {"predictions": [{"embeddings": {"statistics": {"token_count": 500_000}}}] * 2},
            0.15,
        ),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.titan-embed-text-v2:0/invoke",
            {"embedding": [], "inputTextTokenCount": 10**6},
            0.02,
        ),
    ],
)
def test_embeddings_on_other_platforms(url, response, expected):
    assert (calls(url, None, response)[0].purpose, cost(url, None, response)) == ("embedding", expected)


def test_a_rejected_request_has_no_output_that_could_be_missing():
    [call] = exchange_of(MESSAGES, 429, None, {"message": "Too many requests"}).calls
    assert (call.flags, call.error) == (0, "429")
