"""The page's TypeScript types, which are generated from the structs."""

import runpy
from pathlib import Path
from typing import Any, Literal

import pytest
from msgspec import UNSET, Struct, UnsetType, field

from turnmeter.reports.results import Row

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "web" / "generate_types.py"))


class Pair(Struct, array_like=True):
    name: str
    cost: float | None


class Whole(Struct):
    rows: list[Row[Pair]]
    kinds: list[Literal["a", "b"]]
    ends: tuple[int, float]
    others: dict[str, bool] = field(name="with")
    extra: int | UnsetType = UNSET


def test_the_committed_types_are_current():
    assert SCRIPT["TARGET"].read_text("utf-8") == SCRIPT["typescript"](), "run python web/generate_types.py"


def test_a_struct_has_the_type_of_its_json():
    translator = SCRIPT["Translator"]()
    assert translator.type_of(Whole) == "Whole"
    assert {name: " ".join(text.split()) for name, text in translator.declarations.items()} == {
        "Pair": "export type Pair = [ name: string, cost: number | null, ];",
        "Whole": 'export interface Whole { rows: Row<Pair>[]; kinds: ("a" | "b")[]; ends: [number, number];'
        " with: Record<string, boolean>; extra?: number; }",
    }


def test_an_untyped_result_is_refused():
    with pytest.raises(TypeError):
        SCRIPT["Translator"]().type_of(dict[str, Any])
