"""Short ways to write requests and responses."""

import json

from turnmeter.providers.exchange import exchange_of

MESSAGES = "https://api.anthropic.com/v1/messages"
CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
MARK = {"cache_control": {"type": "ephemeral"}}


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def user(*content):
    return {"role": "user", "content": [text(part) if isinstance(part, str) else part for part in content]}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def use(id, name="Read", **more):
    return {"type": "tool_use", "id": id, "name": name, "input": {"path": f"{id}.py"}, **more}


def result(id, content="lines", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def answer(*content, id="msg_1", tokens=100, **more):
    usage = {"input_tokens": tokens, "output_tokens": 7}
    return (
        assistant(*content) | {"type": "message", "id": id, "model": "claude-opus-5", "usage": usage} | more
    )


def line(messages, response, status=200, **request):
    body = {"model": "claude-opus-5", "messages": list(messages), **request}
    return {"url": MESSAGES, "status": status, "request": body, "response": response}


def claude(messages, response=None, status=200, **request):
    return exchange_of(**line(messages, response or answer("ok"), status, **request))


def counts(call):
    return call.input, call.cache_write, call.cache_read, call.output


def write_lines(path, *lines):
    path.write_text("".join(json.dumps(one) + "\n" for one in lines))
    return path
