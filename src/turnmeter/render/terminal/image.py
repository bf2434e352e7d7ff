"""Draws what images and PDFs cost, and how their rules fare against recorded usage."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.images.calibration import Calibration, RuleVerdict
from turnmeter.reports.images.cost import ImageCost, ImageTotal
from turnmeter.reports.images.files import FileCosts
from turnmeter.reports.images.pdfs import PdfCost
from turnmeter.reports.results import cells_of

_REMARKS: Final = 12
_PDF_FORMS: Final = {
    "text": "text",
    "images": "page images",
    "both": "text + page images",
    "needed": "text + needed images",
}


def draw_images(result: FileCosts, top: int) -> str:
    images = _images(result.images, result.totals, top) if result.images else []
    pdfs = [_pdf(list(costs)) for _, costs in groupby(result.pdfs, lambda cost: cost.pdf)]
    return "\n\n".join(filter(None, [*images, *pdfs, text.notes(result.notes)]))


def _step_columns(steps: int) -> list[Column]:
    if steps == 1:
        return []
    return [
        Column("steps_uncached_usd", f"{steps:,} steps", text.money),
        Column("steps_cached_usd", "cached", text.money),
    ]


def _pdf(costs: Sequence[PdfCost]) -> str:
    columns = [
        Column("model", "model"),
        Column("form", "sent as", left=True),
        Column("images", "images", text.whole, spare=1),
        Column("tokens", "tokens", text.whole),
        Column("cost_usd", "cost", text.money),
        *_step_columns(costs[0].steps),
    ]
    rows = [{**_priced_cells(cost), "form": _PDF_FORMS[cost.form]} for cost in costs]
    remarks = [
        *(warning for cost in costs for warning in cost.warnings),
        *(f"{x.model} refuses {_PDF_FORMS[x.form]}: {limit}" for x in costs for limit in x.broken_limits),
    ]
    heading = text.heading(f"{costs[0].pdf}, {text.counted(costs[0].pages, 'page')}")
    lines = [text.paragraph(remark, fg="yellow") for remark in dict.fromkeys(remarks)]
    return "\n".join([heading, table(columns, rows), *lines])


def _images(images: Sequence[ImageCost], totals: Sequence[ImageTotal], top: int) -> list[str]:
    """One image gets its calculation; several get their totals, and only the costliest are listed."""
    several = len(images) > len(totals)
    listed = sorted(images, key=lambda image: -image.tokens)[:top] if len(images) > top else images
    columns = [
        *([Column("image", "image")] if several else []),
        *([Column("model", "model")] if len(totals) > 1 or not several else []),
        Column("detail", "detail", spare=3),
        *([Column("sent", "sent", str, spare=4)] if several else []),
        Column("seen", "seen as", str),
        Column("tokens", "tokens", text.whole),
        Column("range", "range", str, spare=2),
        Column("cost_usd", "cost", text.money),
        *_step_columns(images[0].steps),
    ]
    parts = [table(columns, list(map(_cells, listed)))]
    if len(listed) < len(images):
        parts[0] += f"\n{len(images) - len(listed):,} more; see --top, --csv or --json."
    if several:
        parts += [_totals(totals), _remarks(images, totals)]
    else:
        first = images[0]
        size = f"{first.sent_width}×{first.sent_height}"
        name = size if first.image == size.replace("×", "x") else f"{first.image}, {size}"
        parts = [f"{text.heading(name)}\n{parts[0]}", *("\n".join(_explanation(image)) for image in images)]
    return parts


def _priced_cells(cost: ImageCost | ImageTotal | PdfCost) -> Row:
    return {**cells_of(cost), "unpriced_tokens": cost.cost_usd is None}


def _cells(image: ImageCost) -> Row:
    low, high = image.tokens_low, image.tokens_high
    return {
        **_priced_cells(image),
        "sent": f"{image.sent_width}×{image.sent_height}",
        "seen": f"{image.width}×{image.height}",
        "range": f"{low:,}–{high:,}" if low < high else "",
    }


def _explanation(image: ImageCost) -> Iterator[str]:
    yield text.style(text.safe(image.model), bold=True)
    yield from (text.paragraph(step, "  ") for step in image.calculation)
    if smaller := image.smaller:
        saved = text.counted(image.tokens - smaller.tokens, "token")
        yield text.paragraph(f"{smaller.width}×{smaller.height} would save {saved}", "  ")
    else:
        yield "  no smaller size saves a token"
    if image.doubt:
        yield text.paragraph(image.doubt, "  ", dim=True)
    yield from (text.paragraph(warning, "  ", fg="yellow") for warning in image.warnings)
    yield from (text.paragraph(limit, "  refused: ", fg="red") for limit in image.broken_limits)


def _totals(totals: Sequence[ImageTotal]) -> str:
    columns = (
        Column("model", "each sent once"),
        Column("images", "images", text.whole),
        Column("tokens", "tokens", text.whole),
        Column("cost_usd", "cost", text.money),
    )
    return table(columns, list(map(_priced_cells, totals)))


def _remarks(images: Sequence[ImageCost], totals: Sequence[ImageTotal]) -> str:
    remarks = [
        *(f"{x.model} refuses all in one request: {limit}" for x in totals for limit in x.broken_limits),
        *(f"{x.model}: {x.doubt}" for x in images if x.doubt),
        *(f"{x.model} refuses {x.image}: {limit}" for x in images for limit in x.broken_limits),
        *(f"{x.image}: {warning}" for x in images for warning in x.warnings),
    ]
    remarks = list(dict.fromkeys(remarks))
    if len(remarks) > _REMARKS:
        remarks[_REMARKS:] = [f"{len(remarks) - _REMARKS:,} more; see --csv or --json."]
    return "\n".join(text.paragraph(remark, fg="yellow") for remark in remarks)


def draw_calibration(result: Calibration) -> str:
    columns = (
        Column("model", "model"),
        Column("platform", "platform", spare=1),
        Column("method", "by"),
        Column("checks", "calls", text.whole),
        Column("median_error", "median error", _signed),
        Column("largest_error", "largest", _signed),
        Column("verdict", "verdict"),
    )
    rows = result.rows
    drifts = [
        f"{row.model} has drifted{_since(row)}: {row.example_sizes} was billed "
        f"{row.example_recorded:,} tokens, not {row.example_predicted:,}. "
        "An [[images]] row in the settings file corrects it."
        for row in rows
        if row.verdict == "drifted"
    ]
    parts = (
        table(columns, list(map(cells_of, rows))) or "No recorded call measures an image.",
        "\n".join(text.paragraph(drift, fg="red") for drift in drifts),
        text.notes(["Errors are billed less predicted tokens.", *result.notes] if rows else result.notes),
    )
    return "\n\n".join(filter(None, parts))


def _signed(error: float) -> str:
    return f"{error:+,.0f}" if round(error) else "0"


def _since(row: RuleVerdict) -> str:
    return f" since {row.drifted_since[:10]}" if row.drifted_since else ""
