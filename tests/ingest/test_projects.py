import subprocess

import pytest
from transcripts import claude_log, reply, usage

from turnmeter.ingest.projects import merged_projects, project_of


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        ("/srv/shop/.claude/worktrees/otter", "/srv/shop"),
        ("/srv/shop/.claude/worktrees/otter/web/.claude/worktrees/agent-1", "/srv/shop/web"),
        ("C:\\code\\shop\\.claude\\worktrees\\otter", "C:\\code\\shop"),
        ("/srv/shop/.worktrees/3", "/srv/shop"),
        ("/srv/shop.worktrees/fix", "/srv/shop"),
        ("/home/ann/.codex/worktrees/1f0c/shop/web", "/home/ann/.codex/worktrees/*/shop/web"),
        ("/home/ann/.claude-worktrees/shop/otter", "/home/ann/.claude-worktrees/*/shop"),
        ("/home/ann/.cursor/worktrees/shop/abc", "/home/ann/.cursor/worktrees/*/shop"),
        ("/srv/worktrees/shop", "/srv/worktrees/shop"),
        ("", ""),
    ],
)
def test_a_worktree_that_is_gone_is_known_by_its_path(folder, project):
    assert project_of(folder) == project_of(project) == project


def test_a_name_alone_joins_only_a_project_that_is_the_one_of_that_name():
    gone = ["/h/.codex/worktrees/1/shop", "/h/.codex/worktrees/2/api"]
    merged = merged_projects([*gone, "/srv/shop", "/a/api", "/b/api"])
    assert merged == {gone[0]: "/srv/shop", gone[1]: "/h/.codex/worktrees/*/api"}


def test_a_plain_git_worktree_belongs_to_its_repository(turnmeter, home, tmp_path):
    shop, fix = tmp_path.resolve() / "shop", tmp_path.resolve() / "fix"
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-C", shop]
    shop.mkdir()
    for arguments in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", fix]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    for name, folder in {"a": shop, "b": fix, "c": shop / ".claude/worktrees/gone"}.items():
        claude_log(home, name, [reply(name, usage(10))], project=str(folder))
    rows = turnmeter.json("report", "--by", "project", "--project", "shop")["rows"]
    assert [(row["project"], row["calls"]) for row in rows] == [(str(shop), 3)]

    subprocess.run([*git, "worktree", "remove", fix], check=True)
    project_of.cache_clear()
    claude_log(home, "b", [reply(name, usage(10)) for name in "bd"], project=str(fix))
    rows = turnmeter.json("report", "--by", "project")["rows"]
    assert [(row["project"], row["calls"]) for row in rows] == [(str(shop), 4)]


def test_a_worktree_whose_log_is_gone_joins_its_repository_once_that_is_seen(turnmeter, home):
    path = claude_log(home, "a", [reply("a", usage(10))], project="/h/.codex/worktrees/1f0c/shop")
    turnmeter("report")
    path.unlink()
    claude_log(home, "b", [reply("b", usage(10))], project="/srv/shop")
    rows = turnmeter.json("report", "--by", "project")["rows"]
    assert [(row["project"], row["calls"]) for row in rows] == [("/srv/shop", 2)]
