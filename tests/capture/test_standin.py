"""The stand-in against the worked examples and limits in the vendors' documentation."""

import base64
from io import BytesIO

import pytest
from meter_helpers import CLAUDE, GPT, MANUAL, MARK, ask, run
from PIL import Image
from standin import Program, Thinking, ToolSearch, ToolUse
from standin.tokens import claude_image_tokens, openai_image_tokens

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")

HOUR = MARK | {"ttl": "1h"}
TOOL = {"name": "look_up", "input_schema": {"type": "object"}}
CODE = [
    {"type": "code_execution_20260120", "name": "code_execution"},
    TOOL | {"allowed_callers": ["code_execution_20260120"]},
]


def block(tokens, word="word", mark=None):
    return {"type": "text", "text": word * (tokens - 3)} | ({"cache_control": mark} if mark else {})


def blocks(count, *marked):
    return [block(200, f"{at:04}", MARK if at in marked else None) for at in range(1, count + 1)]


def picture(side):
    Image.new("1", (side, 1)).save(data := BytesIO(), "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data.getvalue()).decode()}
    return {"type": "image", "source": source}


def split(message):
    usage = message.usage
    return usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens


def converse(client, result, **options):
    """A tool loop. Returns the answers."""
    history, answers = [{"role": "user", "content": "Go"}], []
    while True:
        with client.beta.messages.stream(model=CLAUDE, max_tokens=9, messages=history, **options) as stream:
            answers.append(answer := stream.get_final_message())
        if answer.stop_reason != "tool_use":
            return answers
        if answer.container:
            options["container"] = answer.container.id
        uses = [one for one in answer.content if one.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": result} for use in uses]
        history += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]


def test_it_imports_nothing_from_turnmeter():
    assert run("-c", "import sys, standin; print('turnmeter' in sys.modules)")[0].strip() == "False"


@pytest.mark.parametrize(("marked", "read"), [((35,), 0), ((15, 35), 3000), ((34,), 3000)])
def test_a_marker_looks_back_twenty_positions(claude, marked, read):
    assert split(ask(claude, blocks(10, 10))) == (0, 2000, 0)
    assert split(ask(claude, blocks(15, 15))) == (2000, 1000, 0)
    assert split(ask(claude, blocks(35, *marked)))[0] == read


def test_an_entry_is_renewed_by_use_and_expires(provider, claude):
    reads = []
    for pause in (0, 299, 299, 301):
        provider.clock.advance(pause)
        reads.append(split(ask(claude, [block(600, mark=HOUR), block(400, mark=MARK), block(10)])))

    assert reads == [(0, 1000, 10), (1000, 0, 10), (1000, 0, 10), (600, 400, 10)]
    assert provider.served[0].usage.long_write == 600


@pytest.mark.parametrize(
    ("model", "least"), [(CLAUDE, 512), ("claude-sonnet-5", 1024), ("claude-haiku-4-5", 4096)]
)
def test_a_short_prefix_is_not_cached(claude, model, least):
    assert split(ask(claude, [block(least - 1, mark=MARK)], model=model)) == (0, 0, least - 1)
    assert split(ask(claude, [block(least, mark=MARK)], model=model)) == (0, least, 0)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({}, 3),
        ({"tool_choice": {"type": "any"}}, 2),
        ({"system": [block(600, "else", MARK)]}, 1),
        ({"extra_body": {"speed": "fast"}}, 1),
        ({"tools": [TOOL | {"description": MANUAL + "!", "cache_control": MARK}]}, 0),
        ({"model": "claude-sonnet-5-5"}, 0),
    ],
)
def test_what_a_change_destroys(claude, change, kept):
    options = {
        "tools": [TOOL | {"description": MANUAL, "cache_control": MARK}],
        "system": [block(600, mark=MARK)],
    }
    _, whole, _ = split(ask(claude, [block(100, mark=MARK)], **options))

    assert (
        split(ask(claude, [block(100, mark=MARK)], **options | change))[0]
        == [0, whole - 700, whole - 100, whole][kept]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": blocks(5, 1, 2, 3, 4, 5)}, "maximum of 4"),
        ({"text": blocks(5, 1, 2, 3, 4), "cache_control": MARK}, "maximum of 4"),
        ({"text": [block(9, mark=MARK), block(9, mark=HOUR)]}, "must not come after"),
        ({"text": [{"type": "tool_result", "tool_use_id": "toolu_1"}]}, "unexpected `tool_use_id`"),
        ({"tools": [CODE[0], TOOL | {"defer_loading": True, "cache_control": MARK}]}, "cannot have both"),
        ({"tools": [TOOL | {"defer_loading": True}]}, "At least one tool"),
        ({"text": [picture(8001)]}, "8000 pixels"),
        ({"text": [picture(2001)] * 21}, "many-image"),
        ({"text": [picture(9)] * 101, "model": "claude-haiku-4-5"}, "too much media"),
        ({"tools": CODE, "model": "claude-haiku-4-5"}, "does not support programmatic"),
        ({"text": [block(200_001)], "model": "claude-haiku-4-5"}, "too long"),
    ],
)
def test_it_rejects_what_the_api_rejects(provider, claude, options, message):
    with pytest.raises(anthropic.BadRequestError, match=message):
        ask(claude, **options)
    assert provider.totals() == (0, 0, 0, 0)


def test_an_edit_before_thinking_fails_on_models_that_check(provider, claude):
    provider.provider.model = lambda request: [Thinking("Let me see."), "Yes."]
    later = [
        {"role": "assistant", "content": ask(claude, "Well?").content},
        {"role": "user", "content": "Why?"},
    ]

    ask(claude, messages=[{"role": "user", "content": "Well?"}, *later])
    ask(claude, messages=[{"role": "user", "content": "Edited"}, *later], model="claude-opus-5")
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        ask(claude, messages=[{"role": "user", "content": "Edited"}, *later])


def test_results_of_a_programs_calls_are_not_billed(provider, claude):
    code = "import asyncio\nrows = await asyncio.gather(look_up(n=1), look_up({'n': 2}))\n"
    code += "print(len(rows[0] + rows[1] + await look_up(n=3)))"
    provider.provider.model = lambda request: request.last.text if request.results else Program(code)
    first, second, last = converse(claude, "x" * 40_000, tools=CODE)

    assert [one.type for one in first.content] == ["server_tool_use", "tool_use", "tool_use"]
    assert split(second) == (0, 0, 0)
    assert last.content[-1].text == "120000\n"
    assert 2500 < last.usage.input_tokens < 3000  # the code tool's own prompt


def test_a_deferred_tool_is_billed_once_it_is_found(provider, claude):
    tools = [{"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}]
    tools.append(TOOL | {"description": MANUAL, "defer_loading": True})
    assert ask(claude, tools=tools).usage.input_tokens < 400

    provider.provider.model = lambda request: "Found." if request.results else ToolSearch("look_up")
    assert 5400 + 600 < ask(claude, tools=tools).usage.input_tokens < 5400 + 900  # two passes


def test_the_server_clears_old_results_in_batches(provider, claude):
    provider.provider.model = lambda request: ToolUse("look_up") if len(request.results) < 7 else "Done."
    edit = {"trigger": {"type": "input_tokens", "value": 4000}, "keep": {"type": "tool_uses", "value": 1}}
    editing = {"edits": [{"type": "clear_tool_uses_20250919", **edit}]}
    answers = converse(
        claude,
        "word" * 1000,
        tools=[TOOL],
        context_management=editing,
        betas=["context-management-2025-06-27"],
    )

    assert [answer.usage.input_tokens // 1000 for answer in answers] == [0, 1, 2, 3, 1, 2, 3, 1]
    assert answers[-1].context_management.applied_edits[0].cleared_tool_uses == 6


def test_a_compaction_is_a_pass_of_its_own(provider, claude):
    def model(request):
        return (
            "Summary."
            if request.compacting
            else "Done."
            if request.of_kind("summary")
            else ToolUse("look_up")
        )

    provider.provider.model = model
    editing = {"edits": [{"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}}]}
    *_, last = converse(
        claude, "word" * 30_000, tools=[TOOL], context_management=editing, betas=["compact-2026-01-12"]
    )

    compaction, message = last.usage.iterations
    assert (last.content[0].content, compaction.input_tokens // 1000) == ("Summary.", 60)
    assert last.usage.input_tokens == message.input_tokens < 400


@pytest.mark.parametrize(("model", "expected"), [(GPT, (12_000, 3000)), ("gpt-5.4", (11_904, 0))])
def test_openais_implicit_cache(provider, model, expected):
    history = [{"role": "user", "content": block(tokens)["text"]} for tokens in (12_000, 3000)]
    for length in (1, 2):
        details = (
            openai.OpenAI().responses.create(model=model, input=history[:length]).usage.input_tokens_details
        )

    assert (details.cached_tokens, details.cache_write_tokens) == expected


def test_images_are_sized_as_in_the_vendors_examples():
    sizes = [(200, 200), (1920, 1080), (2000, 1500), (3840, 2160)]
    assert [claude_image_tokens(*size, 1568, 1568) for size in sizes] == [64, 1560, 1564, 1560]
    assert [claude_image_tokens(*size, 2576, 4784) for size in sizes] == [64, 2691, 3888, 4784]
    sizes = [(1024, 1024), (2048, 2048), (4096, 512)]
    assert [openai_image_tokens(*size, "high", "gpt-6-astra") for size in sizes] == [1229, 3000, 2458]


def test_the_computer_toolset_has_a_hidden_prompt_and_results_name_it(provider, claude):
    provider.provider.model = lambda request: ToolUse("screenshot", toolset="computer")
    with pytest.raises(anthropic.BadRequestError, match="toolset_name"):
        converse(claude, "A desktop", tools=[{"type": "computer_toolset_20260801"}])

    assert provider.served[0].usage.input == pytest.approx(4520, abs=30)
