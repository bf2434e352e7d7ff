"""Small Claude Code and Codex logs, written line by line where a test can show them."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from turnmeter.ingest.discovery import Found
from turnmeter.ingest.reading import read_file

START = datetime(2026, 7, 14, 10, tzinfo=UTC)
_numbers = itertools.count()


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def threads_in(path):
    return read_file(Found(str(path), 0, "")).threads


def claude_log(home, session, lines, name=None, project="/code/shop"):
    header = {"sessionId": session, "cwd": project, "version": "2.1.200", "isSidechain": False}
    path = home / ".claude" / "projects" / project.replace("/", "-") / (name or f"{session}.jsonl")
    return write(path, [header | line for line in lines])


def user(content, seconds=0, **fields):
    message = {"role": "user", "content": content}
    return {
        "type": "user",
        "uuid": f"u{next(_numbers)}",
        "timestamp": at(seconds),
        "message": message,
        **fields,
    }


def result(tool_use_id, content, seconds=0, **fields):
    return user([{"type": "tool_result", "tool_use_id": tool_use_id, "content": content}], seconds, **fields)


def tool_use(tool_use_id, name, **arguments):
    return {"type": "tool_use", "id": tool_use_id, "name": name, "input": arguments}


def usage(input=0, write=0, read=0, output=0, long=0, **more):
    return {
        "input_tokens": input,
        "cache_creation_input_tokens": write,
        "cache_read_input_tokens": read,
        "output_tokens": output,
        "cache_creation": {"ephemeral_1h_input_tokens": long, "ephemeral_5m_input_tokens": write - long},
        **more,
    }


def reply(name, counts, seconds=0, block=None, model="claude-opus-5", message=None, **fields):
    """Opus 5 costs 5 in, 6.25 and 10 to write, 0.50 to read and 25 out, in dollars per million."""
    content = [block or {"type": "text", "text": "Done."}]
    body = {
        "id": f"msg_01{name:x>22}",
        "model": model,
        "content": content,
        "stop_reason": "end_turn",
        "usage": counts,
    }
    line = {
        "type": "assistant",
        "uuid": f"a{next(_numbers)}",
        "timestamp": at(seconds),
        "requestId": f"req_{name}",
    }
    return line | {"message": body | (message or {})} | fields


def growing(steps, prefix=20_000, growth=2000, gap=10, lifetime=300, name="s"):
    """A session that reads one file a step, cached as the rules say."""
    lines, cached = [user("Fix it.")], 0
    for step in range(steps):
        prompt, seconds = prefix + step * growth, step * gap
        read = cached if gap <= lifetime else 0
        counts = usage(0, prompt - read, read, 100, long=(prompt - read) * (lifetime > 300))
        lines.append(
            reply(f"{name}{step}", counts, seconds, tool_use(f"t{step}", "Read", file_path=f"/f{step}.py"))
        )
        lines.append(result(f"t{step}", "total = 1\n" * (growth // 5), seconds + gap))
        cached = prompt
    return lines


def codex_log(home, thread, lines, seconds=0, model="gpt-5.4", **meta):
    """GPT-5.4 costs 2.50 in, 0.25 to read and 15 out."""
    header = [
        event("session_meta", seconds, id=thread, cwd="/code/shop", **meta),
        event("turn_context", seconds, model=model),
    ]
    return write(home / ".codex" / "sessions" / f"rollout-{thread}.jsonl", header + lines)


def event(kind, seconds, **payload):
    return {"timestamp": at(seconds), "type": kind, "payload": payload}


def counts(input, cached=0, output=0, **more):
    return {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output, **more}


def token_count(seconds, last, total, **payload):
    info = {"last_token_usage": last, "total_token_usage": total}
    return event("event_msg", seconds, type="token_count", info=info, **payload)
