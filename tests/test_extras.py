import re
import sys
import tomllib
from pathlib import Path

import pytest

from turnmeter import extras

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("marker", "has_pip", "expected"),
    [
        ("pyvenv.cfg", True, """'/my tools/python' -m pip install "pyarrow>=21\""""),
        ("pipx_metadata.json", True, 'pipx inject turnmeter-next "pyarrow>=21"'),
        ("uv-receipt.toml", False, """uv pip install --python '/my tools/python' "pyarrow>=21\""""),
    ],
)
def test_the_command_fits_the_installation(tmp_path, monkeypatch, marker, has_pip, expected):
    (tmp_path / "turnmeter-next").mkdir()
    (tmp_path / "turnmeter-next" / marker).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "turnmeter-next"))
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    monkeypatch.setattr(extras, "find_spec", lambda name: has_pip)
    assert extras.install_command("team") == expected


def test_the_packages_are_those_that_the_project_declares():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    declared["spark"][:1] = declared["team"]
    assert {name: list(packages) for name, packages in extras.PACKAGES.items()} == {
        name: declared[name] for name in ("pdf", "team", "spark")
    }


def test_nothing_tells_users_to_fetch_the_name_from_an_index():
    files = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.py")]
    by_name = re.compile(r"""turnmeter\[|install (-\w+ )*["']?turnmeter\b""")
    assert [file.name for file in files if by_name.search(file.read_text("utf-8"))] == []
