import gzip
import json
from collections import Counter

import pytest
from wire_helpers import answer, assistant, line, user, write_lines

from turnmeter.ingest.formats import traffic
from turnmeter.ingest.log import Log

REAL_ID = "msg_01Hq4bT7cXw9LmZp2RsVd8Ke"


def calls(turnmeter, *paths):
    return turnmeter.json("report", *paths)["total"]["calls"]


def test_a_recording_is_priced_and_its_profile_balances(turnmeter, tmp_path):
    lines = [
        line([user("Hi")], answer("ok")),
        line([user("Hi"), assistant("ok"), user("More")], answer(tokens=130)),
    ]
    path = tmp_path / "calls.gz"
    path.write_bytes(gzip.compress(write_lines(tmp_path / "plain", *lines).read_bytes()))
    [row] = turnmeter.json("report", path, "--by", "session")["rows"]
    assert row["cost_usd"] == pytest.approx((230 * 5 + 14 * 25) / 1e6)
    assert turnmeter.json("profile", path)["total"]["cost_usd"] == row["cost_usd"]


def test_one_exchange_in_two_files_counts_once(turnmeter, tmp_path):
    numbered = line([user("Hi")], answer("ok")) | {"source": "run", "seq": 0}
    identified = line([user("Yo")], answer("ok", id=REAL_ID))
    one = write_lines(tmp_path / "one.jsonl", numbered, identified, identified)
    assert calls(turnmeter, one, write_lines(tmp_path / "two.jsonl", identified, numbered)) == 2


@pytest.mark.parametrize("id", ["msg_REDACTED_1", "stub", REAL_ID])
def test_an_id_that_repeats_merges_nothing(turnmeter, tmp_path, id):
    lines = [line([user(word)], answer("ok", id=id)) for word in ("One", "Two")]
    assert calls(turnmeter, write_lines(tmp_path / "calls.jsonl", *lines)) == 2


def test_a_request_sent_twice_counts_twice(turnmeter, tmp_path):
    lines = [line([user("Hi")], answer("ok", id=REAL_ID + last)) for last in "ab"]
    assert calls(turnmeter, write_lines(tmp_path / "calls.jsonl", *lines)) == 2


def test_an_open_model_costs_what_its_host_asked(turnmeter, tmp_path):
    costs = {"upstream_inference_prompt_cost": 0.003, "upstream_inference_completions_cost": 0.0005}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "cost_details": costs}
    response = {"model": "deepseek/deepseek-r1", "usage": usage}
    path = write_lines(
        tmp_path / "a", {"url": "https://openrouter.ai/api/v1/chat/completions", "response": response}
    )
    assert turnmeter.json("report", path)["total"]["cost_usd"] == pytest.approx(0.0035)


@pytest.mark.parametrize(
    "time",
    [
        "2026-07-14T00:00:00Z",
        "2026-07-14 02:00+02:00",
        "Tue, 14 Jul 2026 00:00:00 GMT",
        1783987200,
        1783987200000,
    ],
)
def test_times(time):
    assert traffic.seconds_of(time) == 1783987200


def test_a_bad_line_costs_nothing_else(tmp_path):
    good = line([user("x" * 100_000)], answer("ok"))
    path = write_lines(
        tmp_path / "a", dict(reversed(good.items())), {"secret": "words"}, good | {"time": "soon"}
    )
    log = Log(str(path))
    assert traffic.recognises(log)
    assert sum(len(thread.calls) for thread in traffic.read(log)) == 2
    assert [problem.line for problem in log.problems] == [2, 3]


def usages(value):
    """Every usage object in a response, in order, wherever it sits."""
    if isinstance(value, str):
        rows = [row[5:] for row in value.split("\n") if row.startswith("data:") and "{" in row]
        value = list(map(json.loads, rows))
    for event in value if isinstance(value, list) else [value]:
        for holder in (
            event,
            *(event.get(name) for name in ("message", "response", "interaction", "x_groq")),
        ):
            if isinstance(holder, dict) and (usage := holder.get("usage") or holder.get("usageMetadata")):
                yield usage


def providers_total(response):
    """The provider's own grand total where it gives one, and otherwise the sum of Anthropic's counts."""
    usage = {name: count for one in usages(response) for name, count in one.items() if count is not None}
    if total := usage.get("total_tokens") or usage.get("totalTokenCount") or usage.get("totalTokens"):
        details = usage.get("prompt_tokens_details") or {}
        read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
        thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        if "market_cost" in usage and thought > usage["completion_tokens"]:
            return total + thought  # Vercel bills reasoning that its total leaves out
        # Grok on Azure leaves reads out of its total, and Gemini on OpenRouter its writes.
        return total + (written or read if read + written > usage.get("prompt_tokens", 0) else 0)
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
    return sum(one.get(name) or 0 for one in usage.get("iterations") or [usage] for name in names)


def test_the_corpus_adds_up_to_the_providers_own_totals(turnmeter, api_traffic):
    paths = sorted(path for path in api_traffic.rglob("*.jsonl") if "otel" not in path.parts)
    lines = {(one["source"], one["seq"]): one for path in paths for one in map(json.loads, path.open("rb"))}
    sums, compared = Counter(), 0
    for one in lines.values():
        if exchange := traffic.exchange_of(one["url"], one["status"], one["request"], one["response"]):
            ours = sum(call.prompt + call.output for call in exchange.calls)
            sums.update(calls=1, tokens=ours)
            if theirs := providers_total(one["response"]):
                assert ours == theirs, one["source"]
                compared += 1
    assert compared > 3400
    assert (calls(turnmeter, *paths), sum(turnmeter.tokens(*paths))) == (sums["calls"], sums["tokens"])


def test_an_array_reads_like_lines(turnmeter, tmp_path):
    (tmp_path / "a.json").write_text(
        json.dumps([line([user(word)], answer("ok")) for word in "ab"], indent=2)
    )
    assert turnmeter.tokens(tmp_path / "a.json") == (200, 0, 0, 14)


def test_a_number_that_json_lacks_costs_no_call(turnmeter, tmp_path):
    exchange = line([user('Is "NaN" a number?')], answer("No") | {"logprob": float("-inf")})
    assert calls(turnmeter, write_lines(tmp_path / "calls.jsonl", exchange | {"seconds": float("nan")})) == 1
