import pytest

from turnmeter.model.thread import Trait
from turnmeter.providers.shell import Action, describe_command

WHOLE, PART = Trait.READS, Trait.READS | Trait.RANGED


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a.py", Action("/p/a.py", WHOLE, "cat")),
        ("cat -n ./src/../a.py 2>/dev/null", Action("/p/a.py", WHOLE, "cat")),
        ("sed -n '1,260p' src/a.go", Action("/p/src/a.go", PART, "sed")),
        ('sed -n "/^def x/,/^$/p" "my notes.md"', Action("/p/my notes.md", PART, "sed")),
        ("nl -ba a.py | sed -n '15,45p'", Action("/p/a.py", PART, "nl")),
        ("head -n 20 /etc/hosts", Action("/etc/hosts", PART, "head")),
        ("tail -50 Makefile", Action("/p/Makefile", PART, "tail")),
        ("cd web && cat package.json", Action("/p/web/package.json", WHOLE, "cat")),
        ("cat a.py b.py; echo ---; head c.py", Action("/p/a.py", PART, "cat", ("/p/b.py", "/p/c.py"))),
        ("Get-Content -Path D:\\a.ps1 -TotalCount 9", Action("D:\\a.ps1", PART, "Get-Content")),
        ("cat > a.py <<'EOF'\nprint(1)\nEOF", Action("/p/a.py", Trait.EDITS, "cat")),
        ("cat <<EOF > a.py\ncat b.py\nEOF", Action("/p/a.py", Trait.EDITS, "cat")),
        ("rg -n total src && sed -n 1,9p a.py", Action("rg", Trait.RANGED, "", ("/p/a.py",))),
        ("git add -A && git commit -m 'Mend it'", Action("git", Trait.COMMITS)),
        ("sleep 30; gh run view", Action("sleep", Trait.POLLING)),
    ],
)
def test_what_a_command_does(command, expected):
    assert describe_command(command, folder="/p") == expected


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("cat a.json | jq .name", "cat"),
        ("cat a.py > b.py", "cat"),
        ("cat src/*.py", "cat"),
        ("cat $SECRET", "cat"),
        ("cat postgres://app:hunter2@db/prod", "cat"),
        ("cat <<EOF | psql\ncat hunter2\nEOF", "cat"),
        ("echo 'x; cat hunter2'", "echo"),
        ("sed -i s/a/hunter2/ a.py", "sed"),
        ("sed -n -i s/a/b/p a.py", "sed"),
        ("head -n 5", "head"),
        ("git log | head -20", "git"),
        ("git log --grep 'commit'", "git"),
        ("pytest -q && git commit -am Mend", "pytest"),
    ],
)
def test_any_other_command_shows_only_its_program(command, program):
    assert describe_command(command, folder="/p") == Action(program)
