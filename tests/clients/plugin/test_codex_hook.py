import json
import re
import shlex
import shutil
import subprocess
from datetime import datetime, timedelta

import pytest
from client_drivers import codex
from standin import StandIn, ToolUse


def run_hook(home, sent):
    (group,) = json.loads((home / ".codex" / "hooks.json").read_text())["hooks"]["UserPromptSubmit"]
    done = subprocess.run(
        shlex.split(group["hooks"][0]["command"]), input=sent, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("sent", ["", "[]", '{"transcript_path": null}', '{"transcript_path": "absent"}'])
def test_it_is_silent_about_bad_input(install, home, sent):
    install("", agent="codex")
    assert run_hook(home, sent) == ""


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("codex"), reason="codex is not on PATH")
def test_the_real_codex_takes_the_limit_and_runs_the_warning(install, home, project, text):
    def model(request):
        if request.last.kind == "result" or "Again" in request.last.text:
            return "Done."
        return ToolUse("exec_command", {"cmd": "cat long0"})

    def prompt(*arguments, text):
        flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
        done = subprocess.run(
            ["codex", "exec", *flags, *arguments, "-"],
            cwd=project,
            input=text,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "UserPromptSubmit Completed" in done.stderr, done.stderr

    with StandIn(model) as provider:
        codex(provider.url, home)
        install("tool_output_limit = 1000", agent="codex")
        prompt(text=text("pasted", 5000))
        (result,) = [x for x in provider.served[-1].body["input"] if x.get("type") == "function_call_output"]
        assert "long0-399" in str(result) and len(str(result)) < 7000

        (log,) = home.glob(".codex/sessions/**/*.jsonl")
        sent = json.dumps({"transcript_path": str(log)})
        assert run_hook(home, sent) == ""
        log.write_text(re.sub(r'(?<="timestamp":")[^"]+', two_days_earlier, log.read_text()))
        assert re.search(r"costs \$0\.\d\d, not \$0\.0\d", json.loads(run_hook(home, sent))["systemMessage"])
        prompt("resume", "--last", text="Again")
        assert b"cache has expired" not in provider.served[-1].raw


def two_days_earlier(found):
    return (datetime.fromisoformat(found[0]) - timedelta(2)).isoformat().replace("+00:00", "Z")
