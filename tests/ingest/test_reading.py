import pytest
from transcripts import claude_log, codex_log, counts, reply, token_count, usage, write

from turnmeter.ingest.formats.claude_code import content


def pi_log(home):
    message = {"role": "assistant", "model": "gpt-5.4", "content": [], "usage": {"input": 10, "output": 1}}
    header = {"type": "session", "id": "s", "timestamp": "2026-07-14T10:00:00Z", "cwd": "/code/shop"}
    return write(home / "pi.jsonl", [header, {"type": "message", "message": message}])


@pytest.mark.parametrize(
    "opening",
    [b"Warning: no terminal\n\n", b'{"cut": "sho\n', b'rt"}\n', b"\0" * 200_000 + b"\n"],
    ids=["a banner", "no end", "no start", "zeros"],
)
@pytest.mark.parametrize(
    "log",
    [
        lambda home: claude_log(home, "s", [reply("a", usage(10, output=1))]),
        lambda home: codex_log(home, "t", [token_count(5, counts(10, 0, 1), counts(10, 0, 1))]),
        pi_log,
    ],
    ids=["claude-code", "codex", "pi"],
)
def test_a_log_with_a_bad_first_line_is_read(turnmeter, home, log, opening):
    path = log(home)
    path.write_bytes(opening + path.read_bytes())
    assert f"{path}:1" in turnmeter("ledger", "import", path).stderr
    assert turnmeter.tokens() == (10, 0, 0, 1)


def test_the_debug_switch_shows_an_internal_error(turnmeter, home, monkeypatch):
    claude_log(home, "s", [reply("a", usage(10))])
    monkeypatch.setattr(content, "add_answer", lambda *_: {}["private text"])
    message = turnmeter("report").stderr
    assert "TURNMETER_DEBUG=1" in message
    assert "private text" not in message
    monkeypatch.setenv("TURNMETER_DEBUG", "1")
    with pytest.raises(KeyError):
        turnmeter("report")
