"""The manual cannot drift: generated pages are fresh, links lead somewhere, and examples run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GENERATED = runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"]
NEEDS_NO_FILES = re.compile(
    r"^turnmeter (?:.*--demo.*|(?:estimate|prices) .*|image \d+x\d+ .*)$", re.MULTILINE
)
EXAMPLES = sorted(
    {line for page in PAGES for line in NEEDS_NO_FILES.findall(page.read_text("utf-8").replace("\\\n", ""))}
)


@pytest.mark.parametrize("name", GENERATED)
def test_generated_pages_are_fresh(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == GENERATED[name](), "run python docs/generate.py"


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], (
                    f"{page.name}: #{anchor}"
                )


@pytest.mark.parametrize(
    "example", [line for line in EXAMPLES if not re.search(r"\bview\b(?!.* -o)|--follow", line)]
)
def test_examples_run(turnmeter, monkeypatch, tmp_path, example):
    monkeypatch.chdir(tmp_path)
    assert turnmeter(*shlex.split(example, comments=True)[1:]).output.strip()
