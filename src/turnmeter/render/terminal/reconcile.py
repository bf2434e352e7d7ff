"""Draws the ledger beside a provider's statement."""

from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.reconcile import DollarGap, Reconciliation
from turnmeter.reports.results import cells_of


def _signed(tokens: int) -> str:
    return f"-{text.count(-tokens)}" if tokens < 0 else text.count(tokens)


_NAMES: Final = (Column("day", "day (UTC)"), Column("model", "model"))
_SHARE: Final = Column("accounted_share", "logged", text.percent, spare=1)
_DOLLARS: Final = (
    Column("provider_usd", "provider", text.money),
    Column("ledger_usd", "logs", text.money),
    Column("unaccounted_usd", "unaccounted", text.money),
)
_TOKENS: Final = (
    Column("provider_tokens", "provider", text.count),
    Column("ledger_tokens", "logs", text.count),
    Column("unaccounted_tokens", "unaccounted", _signed),
    Column("unaccounted_input", "in", _signed, spare=3),
    Column("unaccounted_cache_write", "write", _signed, spare=3),
    Column("unaccounted_cache_read", "read", _signed, spare=3),
    Column("unaccounted_output", "out", _signed, spare=2),
)


def draw_reconciliation(result: Reconciliation) -> str:
    figures = _DOLLARS if isinstance(result.total, DollarGap) else _TOKENS
    drawn = table([*_NAMES, *figures, _SHARE], list(map(cells_of, result.rows)), cells_of(result.total))
    return f"{drawn}\n\n{text.notes(result.notes)}"
