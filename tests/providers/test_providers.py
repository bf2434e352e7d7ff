import base64
import json
import struct
import zlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wire_helpers import (
    CHAT,
    MARK,
    MESSAGES,
    RESPONSES,
    answer,
    assistant,
    claude,
    counts,
    result,
    sse,
    text,
    use,
    user,
)

from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Flag, Kind, Marker, Meter
from turnmeter.providers.exchange import Exchange, exchange_of

GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-3-flash-preview:generateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-opus-5-v1%3A0/"
OPENING = {
    "type": "message_start",
    "message": {
        "id": "msg_1",
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": 1},
    },
}
WORDS = [
    {"type": "content_block_start", "index": 0, "content_block": text("")},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "He"}},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "llo"}},
]
CLOSING = {
    "type": "message_delta",
    "usage": {"input_tokens": 25, "cache_read_input_tokens": None, "output_tokens": 40},
}


def kinds(exchange):
    return [block.kind for block in exchange.prompt]


def fingerprints(exchange):
    return [block.fingerprint for block in exchange.prompt]


def chat_usage(prompt, completion, total, sent=None, made=None, **more):
    details = {"prompt_tokens_details": sent, "completion_tokens_details": made}
    return {
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}
        | details
        | more
    }


@pytest.mark.parametrize(
    ("url", "response", "expected"),
    [
        (
            CHAT,
            chat_usage(2600, 5, 2605, {"cached_tokens": 2000, "cache_write_tokens": 400}),
            (200, 400, 2000, 5),
        ),
        (CHAT, chat_usage(100, 30, 130, made={"reasoning_tokens": 20}), (100, 0, 0, 30)),
        (CHAT, chat_usage(100, 30, 150, made={"reasoning_tokens": 20}), (100, 0, 0, 50)),
        (CHAT, chat_usage(100, 5, 105, prompt_cache_hit_tokens=64), (36, 0, 64, 5)),
        (CHAT, chat_usage(10, 5, 15, {"cached_tokens": 160}), (10, 0, 160, 5)),
        (CHAT, chat_usage(100, 5, 165, cache_read_input_tokens=60), (100, 0, 60, 5)),
        (CHAT, chat_usage(9, 5, 314, {"audio_tokens": 300}), (309, 0, 0, 5)),
        (
            GEMINI,
            {
                "usageMetadata": {
                    "promptTokenCount": 1000,
                    "cachedContentTokenCount": 800,
                    "toolUsePromptTokenCount": 50,
                    "candidatesTokenCount": 7,
                    "thoughtsTokenCount": 30,
                }
            },
            (250, 0, 800, 37),
        ),
        (GEMINI, {"usage_metadata": {"total_token_count": 90, "thoughts_token_count": 30}}, (60, 0, 0, 30)),
        (
            "https://generativelanguage.googleapis.com/v1beta/interactions",
            {"usage": {"total_input_tokens": 50, "total_output_tokens": 3, "total_thought_tokens": 9}},
            (50, 0, 0, 12),
        ),
        (
            BEDROCK + "converse",
            {"usage": {"inputTokens": 11, "cacheWriteInputTokens": 1028, "outputTokens": 9}},
            (11, 1028, 0, 9),
        ),
        (MESSAGES, sse(OPENING, *WORDS, CLOSING), (25, 0, 900, 40)),
        (MESSAGES, sse(OPENING, *WORDS, CLOSING).replace("\n", "\r\n").encode(), (25, 0, 900, 40)),
        ("http://localhost:4000/relay", sse(OPENING, CLOSING), (25, 0, 900, 40)),
    ],
)
def test_counts_are_disjoint(url, response, expected):
    [call] = exchange_of(url, 200, None, response).calls
    assert counts(call) == expected
    assert not call.error


def test_responses_usage_fees_and_diagnosis():
    writes = {"cache_write_tokens": 400, "cache_write_tokens_details": {"ttl_12h_tokens": 300}}
    response = {
        "model": "gpt-6-sol",
        "service_tier": "flex",
        "usage": {
            "input_tokens": 2600,
            "output_tokens": 9,
            "input_tokens_details": {"cached_tokens": 2000} | writes,
        },
        "output": [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")],
        "prompt_cache_diagnostics": {"reason": "tools_changed", "cache_missed_tokens": 77},
    }
    [call] = exchange_of(
        RESPONSES, 200, None, sse({"type": "response.completed", "response": response})
    ).calls
    assert (*counts(call), call.long_write) == (200, 400, 2000, 9, 300)
    assert (call.setup.tier, call.miss_reason, call.missed_tokens) == ("flex", "tools_changed", 77)
    assert call.meters == {Meter.WEB_SEARCH: 1}


def test_a_gateway_is_the_platform_and_states_the_cost():
    response = chat_usage(10, 5, 15, cost=0.25) | {"model": "anthropic/claude-opus-5"}
    [call] = exchange_of("https://openrouter.ai/api/v1/chat/completions", 200, None, response).calls
    assert (call.setup.provider, call.setup.platform, call.recorded_cost) == (
        "anthropic",
        "openrouter",
        DOLLAR // 4,
    )
    assert call.flags & Flag.CACHE_UNKNOWN


def frame(event):
    """AWS's framing: two lengths and their checksum, headers, the payload, and a checksum of it all."""
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    headers = b"\x0b:event-type\x07\x00\x05chunk"
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def test_binary_bedrock_streams_whole_and_cut():
    stream = b"".join(map(frame, [OPENING, *WORDS, CLOSING]))
    whole = exchange_of(BEDROCK + "invoke-with-response-stream", 200, None, stream)
    assert counts(whole.calls[0]) == (25, 0, 900, 40)
    assert whole.calls[0].setup.model == "us.anthropic.claude-opus-5-v1:0"
    assert whole.output == claude([], answer("Hello")).output
    [cut] = exchange_of(BEDROCK + "invoke-with-response-stream", 200, None, stream[:-9]).calls
    assert (counts(cut), cut.flags, cut.error) == ((10, 0, 900, 1), Flag.OUTPUT_AT_LEAST, "cut stream")


def test_unknown_usage_is_not_zero_and_a_refusal_is():
    chunk = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    assert exchange_of(CHAT, 200, None, sse(chunk)).calls[0].flags == Flag.NO_USAGE
    [refused] = exchange_of(CHAT, 429, None, {"error": {"message": "Slow down"}}).calls
    assert (refused.flags, refused.error) == (0, "429")
    failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    assert exchange_of(MESSAGES, 200, None, sse(OPENING, failure)).calls[0].error == "overloaded_error"


@pytest.mark.parametrize(
    "url", [MESSAGES + "/count_tokens", RESPONSES + "/input_tokens", BEDROCK + "count-tokens"]
)
def test_counting_tokens_is_no_call(url):
    assert exchange_of(url, 200, {"messages": [user("Hi")]}, {"input_tokens": 9}) is None


def test_blocks_come_in_cache_order_with_their_markers():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    exchange = claude([user("One", "Two")], system=[text("Rules", **hour)], tools=[{"name": "a"}], **MARK)
    assert kinds(exchange) == [Kind.TOOL_DEFINITION, Kind.SYSTEM, Kind.PROMPT, Kind.PROMPT]
    assert exchange.calls[0].request.markers == (Marker(2, 3600), Marker(4, 300))


def test_openai_and_converse_markers():
    part = {"type": "input_text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
    body = {
        "instructions": "Rules",
        "input": [user(part)],
        "prompt_cache_options": {"mode": "explicit", "ttl": "12h"},
    }
    request = exchange_of(RESPONSES, 200, body, {}).calls[0].request
    assert (request.markers, request.parameters) == ((Marker(2, 43200),), {"explicit": 1, "ttl": 43200})
    body = {
        "system": [{"text": "Rules"}, {"cachePoint": {"type": "default"}}],
        "messages": [user({"text": "Hi"})],
    }
    assert exchange_of(BEDROCK + "converse", 200, body, {}).calls[0].request.markers == (Marker(1, 300),)


def test_fingerprints_ignore_spelling_but_not_the_order_of_a_schema():
    plain = claude([{"role": "user", "content": "Hé"}], system="Rules", tools=[{"name": "a"}])
    marked = claude([user(text("Hé", **MARK))], system=[text("Rules")], tools=[{"name": "a", **MARK}])
    assert fingerprints(plain) == fingerprints(marked)
    one, other = ({"name": "a", "input_schema": dict.fromkeys(order, 1)} for order in ("xy", "yx"))
    assert fingerprints(claude([], tools=[one])) != fingerprints(claude([], tools=[other]))


def test_a_programs_tool_calls_never_reach_the_model():
    by_program = use("inner", caller={"type": "code_execution_20260120", "tool_id": "script"})
    script = use("script", "code_execution", type="server_tool_use")
    exchange = claude([user("Go"), assistant(script, by_program), user(result("inner", "x" * 9000))])
    assert [block.tool_call_id for block in exchange.prompt] == ["", "script"]


def test_a_deferred_tool_enters_where_it_is_found():
    tools = [{"name": "search"}, {"name": "a", "defer_loading": True}, {"name": "b", "defer_loading": True}]
    found = result("s", [{"type": "tool_reference", "tool_name": "b"}])
    prompt = claude([user("Go"), assistant(use("s", "search")), user(found)], tools=tools).prompt
    assert [(at, one.tool) for at, one in enumerate(prompt) if one.kind is Kind.TOOL_DEFINITION] == [
        (0, "search"),
        (4, "b"),
    ]


def test_results_that_the_server_cleared_are_placeholders():
    turns = [("a", "Keep"), ("b", "Read"), ("c", "Read")]
    messages = [one for id, tool in turns for one in (assistant(use(id, tool)), user(result(id, "x" * 998)))]
    edit = {"type": "clear_tool_uses_20250919"}
    response = answer("ok", context_management={"applied_edits": [edit | {"cleared_tool_uses": 1}]})
    prompt = claude(
        messages, response, context_management={"edits": [edit | {"exclude_tools": ["Keep"]}]}
    ).prompt
    assert [block.size == 1000 for block in prompt if block.kind is Kind.TOOL_RESULT] == [True, False, True]


def test_messages_before_a_compaction_block_are_ignored():
    messages = [user("Long"), assistant({"type": "compaction", "content": "Short"}, "So"), user("Next")]
    assert kinds(claude(messages, system="Rules")) == [Kind.SYSTEM, Kind.SUMMARY, Kind.TEXT, Kind.PROMPT]


def test_one_responses_item():
    def item_blocks(item):
        request = {"model": "gpt-5.4", "input": [item]}
        return exchange_of("https://api.openai.com/v1/responses", 200, request, {}).prompt

    [block] = item_blocks(
        {"type": "function_call", "name": "shell", "call_id": "c", "arguments": '{"cmd": "ls -l"}'}
    )
    assert (block.kind, block.tool, block.target, block.tool_call_id) == (Kind.TOOL_CALL, "shell", "ls", "c")
    picture = {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "low"}
    image, document = item_blocks(user(picture, {"type": "input_file", "file_data": "JVBERi0x"}))
    assert (image.image.detail, document.kind, document.size) == ("low", Kind.DOCUMENT, 0)


def test_an_exchange_holds_no_text():
    secret = "the launch code"
    messages = [user(secret), assistant(use("a") | {"input": {"query": secret}}), user(result("a", secret))]
    exchange = claude(
        messages, answer(secret, error={"message": secret}, usage={"input_tokens": secret}), system=secret
    )
    assert exchange.problem == "its usage cannot be read at `$.input_tokens`"
    assert b"launch" not in msgspec.json.encode(exchange)


FIELDS = "type role content text usage messages input output tools system choices delta parts id name error"
junk = st.recursive(
    st.none() | st.integers(-1, 9) | st.sampled_from(["text", "user", "tool_use", "message_start", ""]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=5)
    ),
)


@pytest.mark.parametrize("url", [MESSAGES, CHAT, RESPONSES, GEMINI, BEDROCK + "converse", BEDROCK + "invoke"])
@given(junk, junk)
def test_any_json_gives_an_exchange_that_can_be_stored(url, request_body, response):
    exchange = exchange_of(url, 200, request_body, response)
    assert msgspec.json.decode(msgspec.json.encode(exchange), type=Exchange) == exchange
