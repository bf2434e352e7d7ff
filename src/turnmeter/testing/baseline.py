"""The saved costs of tests, and pytest's options about them."""

from collections.abc import Mapping
from json import loads
from pathlib import Path
from typing import Annotated, Any, Literal

import click
import pytest
from msgspec import Meta, Struct, ValidationError, convert, json

from turnmeter.cli.options.amounts import SHARE
from turnmeter.reports.tasks.breakdown import Parts
from turnmeter.settings import write_atomically


class SavedCost(Struct):
    """Names of kinds and tools, and no text."""

    cost_usd: Annotated[float, Meta(ge=0)]
    content: Parts = {}


class Result(SavedCost, kw_only=True):
    """What a marked test came to."""

    calls: int
    passed: bool
    is_measured: bool  # in full
    max_usd: float | None
    baseline_usd: float | None


class _File(Struct, forbid_unknown_fields=True):
    turnmeter_test_baseline: Literal[1]
    tests: dict[str, SavedCost]


class Baselines:
    """The one to compare with and the one to save. A faulty option ends the run before any test."""

    def __init__(self, config: pytest.Config) -> None:
        folder = config.invocation_params.dir
        given, target = config.getoption("cost_baseline"), config.getoption("cost_save_baseline")
        self.earlier = _read(folder / given).tests if given else {}
        self.target: Path | None = folder / target if target else None
        self.saved = ""  # a line for the summary
        if self.target and not self.target.parent.is_dir():
            raise pytest.UsageError(f"--cost-save-baseline: there is no folder {self.target.parent}")
        # A run of some tests keeps the others' costs, and a mistyped option must not replace another file.
        has_content = self.target and self.target.exists() and self.target.stat().st_size
        self._kept = _read(self.target).tests if self.target and has_content else {}
        try:
            self.tolerance: float = SHARE.convert(config.getoption("cost_tolerance"), None, None)
        except click.BadParameter as error:
            raise pytest.UsageError(f"--cost-tolerance: {error.message}") from None

    def save(self, costs: Mapping[str, Any]) -> None:
        if not self.target:
            return
        results = convert(costs, dict[str, Result])
        new = {
            name: SavedCost(x.cost_usd, x.content)
            for name, x in results.items()
            if x.passed and x.is_measured
        }
        if new:
            file = _File(1, dict(sorted((self._kept | new).items())))
            write_atomically(self.target, json.format(json.encode(file)) + b"\n", mode=0o666)
        self.saved = f"Saved the cost of {len(new):,} of {len(results):,} marked tests to {self.target}."


def _read(path: Path) -> _File:
    try:
        return convert(loads(path.read_bytes()), _File)  # `loads` also takes a BOM and UTF-16
    except OSError as error:
        raise pytest.UsageError(
            f"{path}: {error.strerror}. --cost-save-baseline writes a baseline."
        ) from None
    except (ValueError, ValidationError, RecursionError) as error:
        raise pytest.UsageError(
            f"{path} is not a baseline that --cost-save-baseline wrote ({error})"
        ) from None
