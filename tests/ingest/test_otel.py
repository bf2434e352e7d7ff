import gzip
import json

import pytest

from turnmeter.ingest.formats import otel
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Flag, Kind
from turnmeter.providers.blocks import call_key

START = 1_784_000_000


def attributes(given):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in given.items()]


def span(name, at, parent="", operation="chat", seconds=1, more=(), **usage):
    given = {"gen_ai.operation.name": operation, "gen_ai.request.model": "claude-sonnet-4-6", **dict(more)}
    given |= {f"gen_ai.usage.{key.replace('__', '.')}": value for key, value in usage.items()}
    return {
        "traceId": "ab" * 16,
        "spanId": name,
        "parentSpanId": parent,
        "startTimeUnixNano": str((START + at) * 10**9),
        "endTimeUnixNano": str((START + at + seconds) * 10**9),
        "attributes": attributes(given),
    }


def spans(*items):
    return {"resourceSpans": [{"scopeSpans": [{"spans": items}]}]}


def events(*items):
    records = [
        {"timeUnixNano": str((START + at) * 10**9), "attributes": attributes({"event.name": name, **given})}
        for at, (name, given) in enumerate(items)
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def request(number, **more):
    counts = {"input_tokens": 4, "cache_creation_tokens": 900, "cache_read_tokens": 100, "output_tokens": 50}
    names = {"session.id": "s", "request_id": f"req_{number}", "model": "claude-sonnet-4-6"}
    return "claude_code.api_request", counts | names | more


@pytest.fixture
def export(tmp_path):
    def write(*batches, name="otel.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(batch) + "\n" for batch in batches))
        return tmp_path / name

    return write


def threads(path):
    log = Log(str(path))
    assert otel.recognises(log)
    return otel.read(log)


def calls(path):
    return [call for thread in threads(path) for call in thread.calls]


def counts(path):
    return [(call.input, call.cache_write, call.cache_read, call.output) for call in calls(path)]


def test_input_includes_reads_and_writes(export):
    usage = {"cache_read__input_tokens": 2000, "cache_write__input_tokens": 400, "output_tokens": 9}
    assert counts(export(spans(span("a", 0, input_tokens=2600, **usage)))) == [(200, 400, 2000, 9)]


def test_one_call_shows_that_its_emitter_excludes_the_cache(export):
    path = export(
        spans(
            span("a", 0, input_tokens=3000, cache_read_input_tokens=1000, output_tokens=9),
            span("b", 5, input_tokens=10, cache_read_input_tokens=4000, output_tokens=9),
        )
    )
    assert counts(path) == [(3000, 0, 1000, 9), (10, 0, 4000, 9)]


def test_a_streams_running_totals_are_not_added(export):
    streamed = span("a", 0, input_tokens=100, output_tokens=30)
    streamed["events"] = [{"attributes": attributes({"gen_ai.usage.output_tokens": n})} for n in (1, 20, 30)]
    assert counts(export(spans(streamed))) == [(100, 0, 0, 30)]


def test_a_cut_stream_is_a_call_of_unknown_size_and_zero_is_not(export):
    cut, zero = calls(
        export(
            spans(span("a", 0, more={"error.type": "timeout"}), span("b", 5, input_tokens=0, output_tokens=0))
        )
    )
    assert (cut.flags & Flag.NO_USAGE, cut.error) == (Flag.NO_USAGE, "timeout")
    assert not zero.flags & Flag.NO_USAGE


def test_parents_and_wrappers_do_not_count_again(export):
    path = export(
        spans(
            span("inner", 1, "wrapper", input_tokens=100, output_tokens=10),
            span("wrapper", 1, "agent", input_tokens=100, output_tokens=10, cache_read__input_tokens=60),
            span("second", 3, "agent", input_tokens=200, output_tokens=20),
            span("agent", 0, "", "invoke_agent", 9, input_tokens=300, output_tokens=30),
        )
    )
    assert counts(path) == [(40, 0, 60, 10), (200, 0, 0, 20)]


def test_a_parent_counts_when_its_children_have_no_usage(export):
    path = export(
        spans(span("a", 1, "top"), span("top", 0, "", "invoke_agent", input_tokens=7, output_tokens=3))
    )
    assert counts(path) == [(7, 0, 0, 3)]


def test_a_call_made_by_a_tool_is_a_subagent_beside_the_call_that_asked(export):
    path = export(
        spans(
            span("inner", 2, "tool", input_tokens=50, output_tokens=5),
            span("tool", 1, "outer", "execute_tool", 3),
            span("outer", 0, "", "chat", 5, input_tokens=100, output_tokens=10),
        )
    )
    assert [(thread.subagent, thread.calls[0].input) for thread in threads(path)] == [
        ("", 100),
        ("subagent", 50),
    ]


def test_a_parent_in_the_next_file_does_not_count_again(export, turnmeter):
    first = export(spans(span("a", 1, "step", input_tokens=100, output_tokens=10)), name="1.jsonl")
    agent = span("agent", 0, "", "invoke_agent", 9, input_tokens=100, output_tokens=10)
    second = export(spans(span("step", 1, "agent", "chain", 2), agent), name="2.jsonl")
    assert turnmeter.tokens(first, second) == (100, 0, 0, 10)


@pytest.mark.parametrize(
    "name",
    [
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_cached_tokens",
        "llm.token_count.prompt_details.cache_read",
    ],
)
def test_every_spelling_of_a_cache_read(export, name):
    path = export(spans(span("a", 0, more={name: "80"}, input_tokens=100, output_tokens=1)))
    assert counts(path) == [(20, 0, 80, 1)]


def test_absent_cache_counts_are_unknown(export):
    (call,) = calls(export(spans(span("a", 0, input_tokens=100, output_tokens=1))))
    assert call.flags & Flag.CACHE_UNKNOWN


def test_metrics_add_nothing_to_events(export):
    points = [{"asDouble": value} for value in (900, 5, 1800, 10)]
    metric = {"name": "claude_code.token.usage", "sum": {"dataPoints": points, "isMonotonic": True}}
    metrics = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}
    assert counts(export(metrics, events(request(1)), metrics)) == [(4, 900, 100, 50)]
    log = Log(str(export(metrics)))
    assert otel.read(log) == []
    assert "export logs or traces" in log.problems[0].reason


def test_a_batch_sent_again_counts_once_in_a_file_and_across_files(export, turnmeter):
    codex = {"conversation.id": "c", "input_token_count": "30", "output_token_count": "3", "model": "gpt-5.4"}
    batches = (
        events(request(1), request(2, request_id=""), request(3, request_id="")),
        events(("codex.sse_event", codex), ("codex.sse_event", codex)),
        spans(span("a", 0, input_tokens=1000, output_tokens=100)),
    )
    paths = export(*batches, *batches), export(*batches, name="copy.jsonl")
    assert turnmeter.tokens(*paths) == (3 * 4 + 2 * 30 + 1000, 2700, 300, 3 * 50 + 2 * 3 + 100)


def test_claude_codes_subagents_side_calls_and_tools(export):
    tool = {"session.id": "s", "request_id": "req_1", "tool_name": "Read", "tool_result_size_bytes": "2400"}
    main, subagent = threads(
        export(
            events(
                ("claude_code.tool_result", tool),
                request(1, query_source="repl_main_thread"),
                request(2, query_source="agent:builtin:Explore", agent_id="x", **{"agent.name": "Explore"}),
                request(3, query_source="compact"),
            )
        )
    )
    assert [call.purpose for call in main.calls] == ["", "compaction"]
    assert [(block.tool, block.size, block.enters) for block in main.blocks] == [("Read", 2400, 1)]
    assert (subagent.subagent, subagent.session) == ("Explore", "s")
    assert call_key("req_1", 1004) in main.calls[0].seeks


def test_recorded_messages_keep_interleaved_conversations_apart(export):
    def chat(name, at, *said):
        messages = [{"role": role, "parts": [part]} for role, part in said]
        return span(name, at, more={"gen_ai.input.messages": json.dumps(messages)}, input_tokens=100 + at)

    ask, other = (("user", {"type": "text", "content": text}) for text in ("fix it", "a poem"))
    use = "assistant", {"type": "tool_call", "id": "t", "name": "read", "arguments": {"path": "a.py"}}
    result = "tool", {"type": "tool_call_response", "id": "t", "response": "print(1)"}
    fix, poem = threads(
        export(spans(chat("a", 0, ask), chat("b", 2, other), chat("c", 4, ask, use, result)))
    )[::-1]
    assert (len(fix.calls), len(poem.calls)) == (2, 1)
    assert [(block.kind, block.enters, block.target) for block in fix.blocks] == [
        (Kind.PROMPT, 0, ""),
        (Kind.TOOL_CALL, 1, "a.py"),
        (Kind.TOOL_RESULT, 1, "a.py"),
    ]


def test_a_bad_record_costs_only_itself(tmp_path):
    lines = [json.dumps(events(request(1), request(2, input_tokens=-5))), '{"resourceLogs": [{"sco']
    (path := tmp_path / "otel.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    log = Log(str(path))
    assert [len(thread.calls) for thread in otel.read(log)] == [1]
    assert [problem.line for problem in log.problems] == [1, 2]


@pytest.mark.parametrize(("client", "logs"), [("claude-code", ".claude"), ("codex", ".codex")])
def test_real_clients_match_what_the_server_sent(current_clients, turnmeter, client, logs):
    served = [
        json.loads(line) for line in next(current_clients.rglob("served.jsonl")).read_text().splitlines()
    ]
    fields = "input", "cache_write", "cache_read", "output"
    expected = tuple(sum(call[field] for call in served if call["client"] == client) for field in fields)
    captures = list(current_clients.rglob(f"otel/{client}.*"))
    assert turnmeter.tokens(*captures) == expected
    assert turnmeter.tokens(*captures, next(current_clients.rglob(logs))) == expected


@pytest.mark.parametrize(
    ("name", "prompt", "output"),
    [("*helm.json", 1820 + 1956, 13 + 117), ("*tempo*", 2256 + 2392, 13 + 116), ("*smol*", 17952, 7122)],
)
def test_jaeger_tempo_and_openinference(api_traffic, turnmeter, name, prompt, output):
    path = next(api_traffic.rglob(f"otel/*/{name}"))
    *sent, made = turnmeter.tokens(path)
    assert (sum(sent), made) == (prompt, output)
    profile = turnmeter.json("profile", path)
    billed = turnmeter.json("report", path)["total"]["cost_usd"]
    assert sum(row["cost_usd"] for row in profile["rows"]) == pytest.approx(billed, abs=1e-9)


def test_half_an_emoji_does_not_cost_an_indented_export(tmp_path):
    batch = spans(span("a", 0, input_tokens=26, output_tokens=9)) | {"note": "\ud83d"}
    (tmp_path / "otel.json").write_text(json.dumps(batch, indent=2))
    assert counts(tmp_path / "otel.json") == [(26, 0, 0, 9)]


def sdk_span(provider, model, metadata, **usage):
    given = {"ai.model.provider": provider, "gen_ai.request.model": model}
    given |= {"ai.response.providerMetadata": json.dumps(metadata)}
    return span("a", 0, operation="", more=given | {f"ai.usage.{name}": n for name, n in usage.items()})


def total_of(turnmeter, tmp_path, *items):
    (tmp_path / "spans.jsonl").write_text(json.dumps(spans(*items)))
    total = turnmeter.json("report", tmp_path / "spans.jsonl")["total"]
    return tuple(total[name] for name in ("input", "cache_write", "cache_read", "output", "cost_usd"))


RAW = {"input_tokens": 9000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}
LANGFUSE = json.dumps({"input": 9000, "output": 100, "input_cache_read": 1000})
SONNET = "claude-sonnet-4-6"


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        pytest.param(
            sdk_span(
                "anthropic.messages",
                SONNET,
                {"anthropic": {"cacheCreationInputTokens": 2000, "usage": RAW}},
                inputTokens=9000,
                cachedInputTokens=1000,
                outputTokens=100,
            ),
            (9000, 2000, 1000, 100, 0.0408),
            id="version 5 leaves the cache out of the input",
        ),
        pytest.param(
            sdk_span(
                "anthropic.messages",
                SONNET,
                {"anthropic": {"cacheCreationInputTokens": 2000, "usage": RAW}},
                inputTokens=12000,
                cachedInputTokens=1000,
                outputTokens=100,
            ),
            (9000, 2000, 1000, 100, 0.0408),
            id="version 6 includes it",
        ),
        pytest.param(
            sdk_span(
                "amazon-bedrock",
                f"us.anthropic.{SONNET}",
                {"bedrock": {"usage": {"cacheReadInputTokens": 1000, "cacheWriteInputTokens": 2000}}},
                promptTokens=9000,
                completionTokens=100,
            ),
            (9000, 2000, 1000, 100, 0.03993),
            id="Bedrock",
        ),
        pytest.param(
            sdk_span(
                "openai.chat",
                "gpt-5.4",
                {"openai": {"cachedPromptTokens": 8000, "serviceTier": "priority"}},
                promptTokens=9000,
                completionTokens=100,
            ),
            (1000, 0, 8000, 100, 0.012),
            id="OpenAI",
        ),
        pytest.param(
            sdk_span(
                "google.generative-ai",
                "gemini-3-flash-preview",
                {"google": {"usageMetadata": {"thoughtsTokenCount": 900, "totalTokenCount": 3000}}},
                inputTokens=2000,
                outputTokens=100,
            ),
            (2000, 0, 0, 1000, 0.004),
            id="Gemini's thoughts",
        ),
        pytest.param(
            span(
                "a",
                0,
                more={"output.value": json.dumps({"usage": RAW | {"cache_creation_input_tokens": 2000}})},
                input_tokens=11000,
                output_tokens=100,
            ),
            (9000, 2000, 0, 100, 0.0405),
            id="OpenInference",
        ),
        pytest.param(
            span(
                "a",
                0,
                more={"langfuse.observation.usage_details": LANGFUSE},
            ),
            (9000, 0, 1000, 100, 0.0288),
            id="Langfuse",
        ),
        pytest.param(
            span(
                "a",
                0,
                more={"gen_ai.provider.name": "groq", "gen_ai.request.model": "llama-3.3-70b-versatile"},
                input_tokens=100_000,
                output_tokens=0,
            ),
            (100_000, 0, 0, 0, 0.059),
            id="a host of open models",
        ),
        pytest.param(
            span(
                "a",
                0,
                operation="invoke_agent",
                more={"gen_ai.request.model": "gpt-5.4"},
                input_tokens=10**6,
                output_tokens=0,
            ),
            (10**6, 0, 0, 0, 2.5),
            id="an agent's total is no long prompt",
        ),
    ],
)
def test_usage_in_a_providers_own_fields(turnmeter, tmp_path, item, expected):
    assert total_of(turnmeter, tmp_path, item) == expected
