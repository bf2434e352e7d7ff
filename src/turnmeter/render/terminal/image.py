"""Draws what images cost, and how their rules fare against recorded usage."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table

_REMARKS: Final = 12


def draw_images(result: dict[str, Any], top: int) -> str:
    """One image gets its calculation; several get their totals, and only the costliest are listed."""
    images, totals = result["images"], result["totals"]
    several, steps = len(images) > len(totals), images[0]["steps"]
    listed = sorted(images, key=lambda image: -image["tokens"])[:top] if len(images) > top else images
    over_steps = (
        Column("steps_uncached_usd", f"{steps:,} steps", text.money),
        Column("steps_cached_usd", "cached", text.money),
    )
    columns = [
        *([Column("image", "image")] if several else []),
        *([Column("model", "model")] if len(totals) > 1 or not several else []),
        Column("detail", "detail", spare=3),
        *([Column("sent", "sent", str, spare=4)] if several else []),
        Column("seen", "seen as", str),
        Column("tokens", "tokens", text.whole),
        Column("range", "range", str, spare=2),
        Column("cost_usd", "cost", text.money),
        *(over_steps if steps > 1 else ()),
    ]
    parts = [table(columns, list(map(_cells, listed)))]
    if len(listed) < len(images):
        parts[0] += f"\n{len(images) - len(listed):,} more; see --top, --csv or --json."
    if several:
        parts += [_totals(totals), _remarks(images, totals)]
    else:
        first = images[0]
        size = f"{first['sent_width']}×{first['sent_height']}"
        name = size if first["image"] == size.replace("×", "x") else f"{first['image']}, {size}"
        parts = [f"{text.heading(name)}\n{parts[0]}", *("\n".join(_explanation(image)) for image in images)]
    return "\n\n".join(filter(None, [*parts, text.notes(result["notes"])]))


def _cells(image: Row) -> Row:
    low, high = image["tokens_low"], image["tokens_high"]
    return {
        **image,
        "sent": f"{image['sent_width']}×{image['sent_height']}",
        "seen": f"{image['width']}×{image['height']}",
        "range": f"{low:,}–{high:,}" if low < high else "",
        "unpriced_tokens": image["cost_usd"] is None,
    }


def _explanation(image: Row) -> Iterator[str]:
    yield text.style(text.safe(image["model"]), bold=True)
    yield from (text.paragraph(step, "  ") for step in image["calculation"])
    if smaller := image["smaller"]:
        saved = text.counted(image["tokens"] - smaller["tokens"], "token")
        yield text.paragraph(f"{smaller['width']}×{smaller['height']} would save {saved}", "  ")
    else:
        yield "  no smaller size saves a token"
    if image["doubt"]:
        yield text.paragraph(image["doubt"], "  ", dim=True)
    yield from (text.paragraph(warning, "  ", fg="yellow") for warning in image["warnings"])
    yield from (text.paragraph(limit, "  refused: ", fg="red") for limit in image["broken_limits"])


def _totals(totals: Sequence[Row]) -> str:
    columns = (
        Column("model", "each sent once"),
        Column("images", "images", text.whole),
        Column("tokens", "tokens", text.whole),
        Column("cost_usd", "cost", text.money),
    )
    return table(columns, [{**total, "unpriced_tokens": total["cost_usd"] is None} for total in totals])


def _remarks(images: Sequence[Row], totals: Sequence[Row]) -> str:
    remarks = [
        *(
            f"{x['model']} refuses all in one request: {limit}"
            for x in totals
            for limit in x["broken_limits"]
        ),
        *(f"{x['model']}: {x['doubt']}" for x in images if x["doubt"]),
        *(f"{x['model']} refuses {x['image']}: {limit}" for x in images for limit in x["broken_limits"]),
        *(f"{x['image']}: {warning}" for x in images for warning in x["warnings"]),
    ]
    remarks = list(dict.fromkeys(remarks))
    if len(remarks) > _REMARKS:
        remarks[_REMARKS:] = [f"{len(remarks) - _REMARKS:,} more; see --csv or --json."]
    return "\n".join(text.paragraph(remark, fg="yellow") for remark in remarks)


def draw_calibration(result: dict[str, Any]) -> str:
    columns = (
        Column("model", "model"),
        Column("platform", "platform", spare=1),
        Column("method", "by"),
        Column("checks", "calls", text.whole),
        Column("median_error", "median error", _signed),
        Column("largest_error", "largest", _signed),
        Column("verdict", "verdict"),
    )
    rows = result["rows"]
    drifts = [
        f"{row['model']} has drifted{_since(row)}: {row['example_sizes']} was billed "
        f"{row['example_recorded']:,} tokens, not {row['example_predicted']:,}. "
        "An [[images]] row in the settings file corrects it."
        for row in rows
        if row["verdict"] == "drifted"
    ]
    parts = (
        table(columns, rows) or "No recorded call measures an image.",
        "\n".join(text.paragraph(drift, fg="red") for drift in drifts),
        text.notes(["Errors are billed less predicted tokens."] * bool(rows) + result["notes"]),
    )
    return "\n\n".join(filter(None, parts))


def _signed(error: float) -> str:
    return f"{error:+,.0f}" if round(error) else "0"


def _since(row: Row) -> str:
    return f" since {row['drifted_since'][:10]}" if row["drifted_since"] else ""
