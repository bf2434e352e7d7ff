"""Limits as people type them: 80%, 0.8, $0.50, 200k."""

import re
from typing import Any, Final

import click

_AMOUNT: Final = re.compile(r"\$?((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+) ?([%km]?)", re.IGNORECASE)
_UNITS: Final = {"": "", "%": "e-2", "k": "e3", "m": "e6"}


class Amount(click.ParamType[float]):
    def __init__(self, name: str, example: str, most: float = 1e15) -> None:
        self.name, self.example, self.most = name, example, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        found = _AMOUNT.fullmatch(str(value).strip())
        if not found or (amount := float(found[1].replace(",", "") + _UNITS[found[2].lower()])) > self.most:
            self.fail(f"'{value}' is no {self.name}; write {self.example}.", param, ctx)
        return amount


AMOUNT: Final = Amount("amount", "0.50, 200k or 80%")
DOLLARS: Final = Amount("budget", "5 or $0.50, up to a million", most=1e6)
SHARE: Final = Amount("share", "80% or 0.8", most=1)
