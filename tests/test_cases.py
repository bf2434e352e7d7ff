"""Small inputs made after public reports of wrong figures. They lie beside the corpus, with answers."""

import json
import shutil

import pytest
from conftest import CORPUS

CASES = CORPUS.parent / "cases"
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"there are no cases in {CASES}"))
# The rates that this case names give 0.14892 + 0.090003 + 0.30002, and its own total is 0.08 short of that.
CORRECTIONS = {"gateway-open-models": {"cost_usd": 0.538943}}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/case.json")) or [ABSENT])
def test_a_case_gives_its_right_figures(name, turnmeter, tmp_path, monkeypatch):
    folder = shutil.copytree(CASES / name, tmp_path / "case")
    case = json.loads((folder / "case.json").read_text())
    monkeypatch.chdir(folder)
    for variable, value in ({"HOME": str(folder / "home")} | case.get("env", {})).items():
        monkeypatch.setenv(variable, value)
    answer = json.loads(turnmeter(*case["args"]).stdout)
    figures = answer["total"] | {"rows": len(answer["rows"])}
    right = case["right"] | CORRECTIONS.get(name, {})
    assert {key: figures[key] or 0 for key in right} == pytest.approx(right, rel=1e-3)
