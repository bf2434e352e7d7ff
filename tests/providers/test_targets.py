"""Of a tool's arguments, only what is known to be a file, a program, a name or a host is kept."""

import json

import pytest

from turnmeter.providers.credentials import censored
from turnmeter.providers.targets import describe_call, recheck_target

KEPT = [
    ("Read", {"file_path": "/code/R&D/PR notes@2x.md"}, "/code/R&D/PR notes@2x.md"),
    ("Edit", {"file_path": "D:\\site\\1b4b-482d-b343-0fc9c13a3d1a\\a.js"}, None),
    ("read_file", {"path": "Makefile"}, None),
    ("Grep", {"path": "/code/app/[id]/(shop)"}, None),
    ("mcp__filesystem__list_directory", {"path": "/code/shop"}, None),
    ("open_report", {"path": "reports/2026/july.pdf"}, None),
    ("Skill", {"skill": "superpowers:writing-skills"}, None),
    ("Agent", {"subagent_type": "general-purpose"}, None),
    ("Bash", {"command": "pytest"}, None),
    ("Bash", {"command": "./deploy.sh"}, "deploy.sh"),
    ("Bash", {"command": "golangci-lint run"}, "golangci-lint"),
    ("shell", {"command": ["python3.12", "x.py"]}, "python3.12"),
    ("PowerShell", {"command": "Get-ChildItem ."}, "Get-ChildItem"),
    ("do", {"command": "git status"}, "git"),
    ("fetch", {"url": "https://me:hunter2@Example.com/hunter2?x=1"}, "example.com"),
]
SECRETS = [
    ("query", {"path": "postgres://app:hunter2@db/prod"}, "db"),
    ("Read", {"file_path": "https://b.s3.amazonaws.com/a.pdf?X-Amz-Signature=abc"}, "b.s3.amazonaws.com"),
    ("Read", {"file_path": "postgres://hunter2:12/34@db/prod"}, ""),
    ("Read", {"file_path": "app:hunter2@db/prod"}, ""),
    ("Read", {"file_path": "Server=db;Password=hunter2"}, ""),
    ("Read", {"file_path": "/v1/x.json?api_key=hunter2"}, ""),
    ("Read", {"file_path": "/keys/sk-ant-api03-Zx81hunter2"}, ""),
    ("Read", {"file_path": "my password is hunter2"}, ""),
    ("http", {"path": "/v1/x?api_key=hunter2"}, ""),
    ("http", {"path": "/services/T01/B02/hunter2"}, ""),
    ("http", {"path": "/download/q7Zr81KpLm02xYw/report.pdf"}, ""),
    ("vault", {"file_path": "hunter2"}, ""),
    ("hire", {"skill": "hunter2"}, ""),
    ("Skill", {"skill": "q7Zr81KpLm02xYw"}, ""),
    ("Task", {"subagent_type": "ghp_16C7e42F292c6912E7710c838347Ae178B4a"}, ""),
    ("type_text", {"command": "swordfish"}, ""),
    ("Bash", {"command": "hunter2"}, ""),
    ("Bash", {"command": "AKIAIOSFODNN7EXAMPLE"}, ""),
]


def target_of(tool, arguments):
    return describe_call(tool, json.dumps(arguments))[0]


@pytest.mark.parametrize(("tool", "arguments", "target"), KEPT)
def test_files_programs_names_and_hosts_are_kept(tool, arguments, target):
    (value,) = arguments.values()
    assert target_of(tool, arguments) == (target or value)
    assert recheck_target(tool, target or value, 0) == (target or value)


@pytest.mark.parametrize(("tool", "arguments", "target"), SECRETS)
def test_nothing_else_is_kept_whether_it_is_new_or_was_stored(tool, arguments, target):
    (value,) = arguments.values()
    assert target_of(tool, arguments) == recheck_target(tool, value, 0) == target


@pytest.mark.parametrize("command", ["swordfish", "swordfish\n", "https://host/swordfish -v"])
def test_a_word_typed_into_a_shell_is_not_taken_for_a_program(command):
    assert target_of("Bash", {"command": command}) == ""


@pytest.mark.parametrize(
    "name",
    [
        "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/mi1dadi0g15f",
        "claude-sonnet-4-5@20250929",
        "@cf/meta/llama-3.3-70b-instruct-fp8-fast",
        "mcp__plugin:cloudflare:cloudflare-builds",
        "feature/task-1234-make-the-login-page-faster",
    ],
)
def test_real_names_are_not_censored(name):
    assert censored(name) == name


def test_a_message_loses_only_its_credentials():
    message = "'https://me:hunter2@example.com/x' refused sk-proj-hunter2 twice"
    assert censored(message) == "'example.com' refused [hidden] twice"
