"""Figures and names as short text for a terminal."""

import os
import re
import textwrap
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Final

from turnmeter.reports.results import LIST_PRICES, MinorNote

ACCENT: Final = "cyan"
BLANK: Final = "–"
SHOWS_ALL_NOTES: Final = ContextVar("shows_all_notes", default=False)

# Control characters, and those that reorder text: a name from a log must not drive the terminal.
_UNSAFE: Final = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_EIGHTHS: Final = " ▏▎▍▌▋▊▉"
_LEVELS: Final = "▁▂▃▄▅▆▇█"


def safe(text: object) -> str:
    return _UNSAFE.sub("?", str(text))


def style(text: str, **styles: Any) -> str:
    """click.echo drops the styles again when the output is not a terminal."""
    import click  # here, since the status line does without it

    return text if os.environ.get("NO_COLOR") or not text else click.style(text, **styles)


def heading(text: str) -> str:
    return style(safe(text), bold=True, fg=ACCENT)


def headline(text: str) -> str:
    """A heading that wraps."""
    return paragraph(text, bold=True, fg=ACCENT)


def section(title: str, body: str) -> str:
    return f"{heading(title)}\n{body}" if body else ""


def screen_width() -> int:
    import shutil

    return max(40, shutil.get_terminal_size().columns)


def paragraph(text: str, indent: str = "", **styles: Any) -> str:
    hanging = " " * len(indent)
    lines = textwrap.wrap(
        safe(text),
        min(100, screen_width()),
        initial_indent=indent,
        subsequent_indent=hanging,
        break_on_hyphens=False,
    )
    return "\n".join(style(line, **styles) if styles else line for line in lines)


def notes(lines: Iterable[str]) -> str:
    return "\n".join(paragraph(line, dim=True) for line in folded(lines))


def folded(lines: Iterable[str]) -> list[str]:
    """The notes that matter, and one line in place of the minor ones."""
    every = list(lines)
    shown = [line for line in every if not isinstance(line, MinorNote)]
    if SHOWS_ALL_NOTES.get() or len(shown) == len(every):
        return every
    prices = "Dollars are list prices. " if LIST_PRICES in every else ""
    return [*shown, f"{prices}--notes shows {counted(len(every) - len(shown), 'minor note')}."]


def width_of(text: str) -> int:
    if text.isascii() or max(text) < "\u0300" or text == BLANK:
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))


def shorten(text: str, width: int) -> str:
    """Keeps the indentation, and then the end of a path or the start of anything else."""
    if width_of(text) <= width:
        return text
    if text.startswith("  ") and width > 4:
        return f"  {shorten(text[2:], width - 2)}"
    is_path = "/" in text or "\\" in text
    text = text[-width:] if is_path else text[:width]
    while text and width_of(text) >= width:
        text = text[1:] if is_path else text[:-1]
    return f"…{text}" if is_path else f"{text}…"


def money(amount: float) -> str:
    size = abs(amount)
    digits = 0 if size >= 1000 else 2 if size >= 0.1 or not size else 4
    return "<$0.0001" if 0 < size < 0.00005 else f"{'-' if amount < 0 else ''}${size:,.{digits}f}"


def count(number: float) -> str:
    """At most four characters: 950, 1.2k, 19M, 656M."""
    for unit in ("", "k", "M", "G"):
        if abs(number) < 999.5:
            return f"{number:.1f}{unit}" if unit and abs(number) < 9.95 else f"{number:.0f}{unit}"
        number /= 1000
    return f"{number:.0f}T"


def whole(number: float) -> str:
    return f"{number:,.0f}"


def counted(number: int, noun: str) -> str:
    """1 call, 1,200 calls, 2 misses."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else "99%" if 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{seconds * 1000:.0f}ms"
    for limit, size, unit in ((90, 1, "s"), (5400, 60, "m"), (172800, 3600, "h")):
        if seconds < limit:
            return f"{seconds:.1f}s" if 0 < seconds < 10 else f"{seconds / size:.0f}{unit}"
    return f"{seconds / 86400:.0f}d"


def minute(stamp: str) -> str:
    return stamp[:16].replace("T", " ")


def bar(share: float, width: int = 10) -> str:
    full, eighths = divmod(round(min(max(share, 0), 1) * width * 8), 8)
    return ("█" * full + _EIGHTHS[eighths].strip()).ljust(width)


def sparkline(values: list[float]) -> str:
    top = max(values, default=0) or 1
    return "".join(_LEVELS[min(7, int(value / top * 8))] if value else "·" for value in values)
