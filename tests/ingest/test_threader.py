import pytest
from hypothesis import given
from hypothesis import strategies as st
from wire_helpers import MARK, RESPONSES, answer, assistant, claude, result, use, user

from turnmeter.ingest.threader import threads_of
from turnmeter.ingest.threader.history import BlockSequence
from turnmeter.model.thread import Block, Flag, Kind, Trait
from turnmeter.providers.exchange import exchange_of


def agent(name, steps, edit=lambda messages: messages, task=None):
    """The exchanges of an agent that reads one file a step."""
    messages = [user(task or f"Task {name}")]
    for step in range(steps):
        call = use(f"{name}{step}")
        yield claude(
            edit(messages), answer(call, id=f"{name}{step}"), system="Rules", tools=[{"name": "Read"}]
        )
        messages = [*messages, assistant(call), user(result(call["id"], f"Lines of {name}{step}"))]


def ids(exchanges):
    return [[call.id for call in thread.calls] for thread in threads_of(exchanges)]


def prompt_of(blocks, call):
    return [
        one.fingerprint for one in blocks if one.enters <= call and (one.leaves is None or call < one.leaves)
    ]


def stub_old_results(messages):
    return [
        user(result(one["content"][0]["tool_use_id"], "gone"))
        if 0 < at < len(messages) - 1 and at % 2 == 0
        else one
        for at, one in enumerate(messages)
    ]


EDITS = {
    "none": lambda messages: messages,
    "stubs": stub_old_results,
    "window": lambda messages: messages[-2:],
    "window after the task": lambda messages: messages[:1] + messages[1:][-4:],
    "temporary note": lambda messages: [*messages, user(f"{len(messages)} messages so far")],
    "clock in the task": lambda messages: [user(f"{messages[0]} at {len(messages)}"), *messages[1:]],
}


@pytest.mark.parametrize("task", [None, "The same task"])
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_interleaved_conversations_stay_apart_however_they_are_edited(edit, task):
    runs = [list(agent(name, 6, edit, task)) for name in "abc"]
    threads = list(threads_of(exchange for step in zip(*runs, strict=True) for exchange in step))
    assert [[call.id for call in one.calls] for one in threads] == [
        [f"{n}{i}" for i in range(6)] for n in "abc"
    ]
    for thread, run in zip(threads, runs, strict=True):
        assert not thread.parent
        for step, exchange in enumerate(run):
            assert prompt_of(thread.blocks, step) == [block.fingerprint for block in exchange.prompt]


def test_tries_at_one_task_in_turn_are_separate():
    assert ids([*agent("a", 2, task="Same"), *agent("b", 2, task="Same")]) == [["a0", "a1"], ["b0", "b1"]]


def test_questions_after_the_same_examples_are_separate():
    examples = [user("Fine"), assistant("good"), user("Awful"), assistant("bad")]
    assert len(ids(claude([*examples, user(word)], answer("good")) for word in ("Nice", "Great", "Top"))) == 3


@given(st.lists(st.lists(st.integers(0, 6), max_size=9), min_size=1, max_size=6))
def test_one_order_fits_every_prompt(prompts):
    history = BlockSequence()
    for call, prompt in enumerate(prompts):
        history.become([Block(Kind.PROMPT, 0, fingerprint=one) for one in prompt], call)
    assert [prompt_of(history.blocks(), call) for call in range(len(prompts))] == prompts


def test_only_the_edited_block_is_replaced():
    [thread] = threads_of(agent("a", 3, stub_old_results))
    assert [(one.kind, one.enters, one.leaves, one.target) for one in thread.blocks[3:]] == [
        (Kind.TOOL_CALL, 1, None, "a0.py"),
        (Kind.TOOL_RESULT, 1, 2, "a0.py"),
        (Kind.TOOL_RESULT, 2, None, "a0.py"),
        (Kind.TOOL_CALL, 2, None, "a1.py"),
        (Kind.TOOL_RESULT, 2, None, "a1.py"),
    ]
    assert [one.traits for one in thread.blocks[3:5]] == [Trait.READS | Trait.GENERATED, Trait.READS]
    assert [call.flags for call in thread.calls] == [Flag.NEW_PROMPT, 0, 0]


def test_a_new_system_prompt_and_model_stay_in_the_thread():
    first = claude([user("Hi")], system="Monday")
    second = claude(
        [user("Hi"), assistant("ok"), user("More")], answer("so", model="claude-haiku-5-5"), system="Tuesday"
    )
    [thread] = threads_of([first, second])
    assert [(one.enters, one.leaves) for one in thread.blocks[:3]] == [(0, 1), (1, None), (0, None)]


def test_a_branch_is_an_edit_if_the_other_ends_and_a_fork_if_it_goes_on():
    start = [user("Hi"), assistant("one")]
    first, left = (
        claude(start[:1], answer("one", id="1")),
        claude([*start, user("Left")], answer("two", id="2")),
    )
    right = claude([*start, user("Right")], answer("three", id="3"))
    right_on = claude([*start, user("Right"), assistant("three"), user("On")], answer("four", id="4"))
    left_on = claude([*start, user("Left"), assistant("two"), user("On")], answer("five", id="5"))
    assert ids([first, left, right, right_on]) == [["1", "2", "3", "4"]]
    trunk, fork = threads_of([first, left, right, right_on, left_on])
    assert [call.id for call in fork.calls] == ["3", "4"]
    assert (fork.parent, fork.session) == (trunk.id, trunk.session)


def test_retries_are_grouped_and_a_second_bill_is_flagged():
    asked = [user("Hi")]
    refused = claude(asked, {"error": {"type": "overloaded_error"}}, 529)
    [thread] = threads_of([refused, refused, claude(asked), claude(asked)])
    assert [call.error for call in thread.calls] == ["529", "529", "", ""]
    assert [call.retry_group == thread.calls[0].retry_group for call in thread.calls] == [
        True,
        True,
        True,
        False,
    ]
    assert [bool(call.flags & Flag.SENT_TWICE) for call in thread.calls] == [False, False, False, True]


def test_the_servers_compaction_replaces_the_messages():
    summary = {"type": "compaction", "content": "So far"}
    passes = [{"type": "compaction", "input_tokens": 9000}, {"type": "message", "input_tokens": 50}]
    history = [user("Hi"), assistant("ok"), user("More")]
    [thread] = threads_of(
        [
            claude(history[:1]),
            claude(history, answer(summary, "Then", usage={"iterations": passes})),
            claude([*history, assistant(summary, "Then"), user("Last")]),
        ]
    )
    assert [(one.before_call, one.tokens_before) for one in thread.compactions] == [(2, 9000)]
    assert [(one.kind, one.enters) for one in thread.blocks if one.leaves is None] == [
        (Kind.SUMMARY, 2),
        (Kind.TEXT, 3),
        (Kind.PROMPT, 3),
    ]


def held(id, previous, given, url=RESPONSES, **more):
    call = {
        "type": "function_call",
        "id": f"fc_{id}",
        "call_id": id,
        "name": "read",
        "arguments": '{"path": "a.py"}',
    }
    response = {"id": id, "output": [call], "usage": {"input_tokens": 50, "output_tokens": 5}} | more
    return exchange_of(url, 200, given and {"previous_response_id": previous, "input": given}, response)


def test_history_that_the_server_holds():
    done = {"type": "function_call_output", "call_id": "1", "output": "Lines"}
    known, unknown = threads_of([held("1", None, "Hi"), held("9", "8", "Other"), held("2", "1", [done])])
    assert [(one.kind, one.enters, one.target) for one in known.blocks] == [
        (Kind.PROMPT, 0, ""),
        (Kind.TOOL_CALL, 1, "a.py"),
        (Kind.TOOL_RESULT, 1, "a.py"),
    ]
    assert (unknown.blocks[0].kind, unknown.blocks[0].size) == (Kind.HISTORY, 0)
    reference = {"type": "item_reference", "id": "fc_1"}
    [by_reference] = threads_of([held("1", None, "Hi"), held("2", None, [user("Hi"), reference, done])])
    assert by_reference.blocks == known.blocks


def test_a_background_answer_counts_once_however_often_it_is_fetched():
    ordered = held("1", None, "Hi", usage=None, status="queued", background=True, output=[])
    fetched = held("1", None, None, RESPONSES + "/1")
    [thread] = threads_of([ordered, fetched, fetched])
    assert [(call.input, call.error) for call in thread.calls] == [(50, "")]


def test_an_anthropic_thread_keeps_its_system_prompt_and_its_markers_count_what_is_held():
    first = claude([user("Hi")], answer("ok", id="1"), system="Rules", thread={"type": "create"})
    second = claude([user("More")], thread={"type": "continue", "previous_message_id": "1"}, **MARK)
    [thread] = threads_of([first, second])
    assert [block.leaves for block in thread.blocks] == [None] * 4
    assert [marker.blocks for marker in thread.calls[1].request.markers] == [4]
