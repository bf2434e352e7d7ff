from typing import Final

import click
from msgspec.structs import asdict

from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, notice, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.image_files import find_pictures
from turnmeter.ingest.pdf_files import is_pdf
from turnmeter.model.thread import Problem, Setup
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.image import draw_calibration, draw_images
from turnmeter.reports.images.calibration import calibrate
from turnmeter.reports.images.cost import MOST_STEPS, ImageCost, Pricer
from turnmeter.reports.images.files import FileCosts, file_costs
from turnmeter.store.inputs import Inputs

DEFAULT_MODELS: Final = ("claude-opus-5", "claude-haiku-4-5", "gpt-5.5", "gemini-3.5-flash")


@click.command("image")
@click.option("--detail", default="", metavar="LEVEL", help="low, high, original; Gemini's media resolution.")
@click.option("--platform", default="", metavar="NAME", help="bedrock, vertex, …, for its limits and prices.")
@click.option(
    "--steps",
    type=click.IntRange(1, MOST_STEPS),
    default=1,
    metavar="N",
    help="Price N steps that each add one such image.",
)
@click.option(
    "--top", type=click.IntRange(1), default=20, metavar="N", show_default=True, help="Rows to draw."
)
@click.option("--calibrate", "calibrating", is_flag=True, help="Test the rules against recorded usage.")
@input_options
@output_options
def command(
    inputs: Inputs,
    scope: Scope,
    output: Output,
    detail: str,
    platform: str,
    steps: int,
    top: int,
    calibrating: bool,
) -> None:
    """What an image costs, by each model's own rule.

    A PATH is a size, an image file, a PDF or a folder of images, and --model is an id; give several to
    compare them. With --calibrate, paths and filters choose recorded calls, and a drifted rule makes the
    exit code 1.

    \b
      turnmeter image 1920x1080 --model claude-opus-5 --steps 40
      turnmeter image shots/ --model gpt-5.5,gemini-3.5-flash --detail low
      turnmeter image report.pdf
      turnmeter image --calibrate traffic.jsonl
    """
    if calibrating:
        if detail or platform or steps > 1:
            raise click.UsageError("--calibrate takes no --detail, --platform or --steps.")
        return _calibrate(inputs, scope, output)
    chosen = scope.selection
    if inputs.demo or chosen.since or chosen.until or chosen.filters.keys() - {"model"}:
        raise click.UsageError("--demo and the filters choose recorded calls, so they need --calibrate.")
    if not inputs.paths:
        raise click.UsageError("Give a size such as 1920x1080, an image file, a PDF or a folder.")
    named = dict.fromkeys(name.strip() for names in chosen.named("model") for name in names.split(","))
    setups = [Setup(model, platform=platform.lower()) for model in filter(None, named)]
    pricers = [
        Pricer(setup, detail, steps, scope.prices)
        for setup in setups or [Setup(model, platform=platform.lower()) for model in DEFAULT_MODELS]
    ]
    problems: list[Problem] = []
    pdfs = list(filter(is_pdf, inputs.paths))
    pictures = list(find_pictures([path for path in inputs.paths if path not in pdfs], problems))
    for problem in problems:
        notice(f"Skipped {problem}")
    if not (pictures or pdfs):
        raise TurnmeterError("found no PNG, JPEG, GIF or WebP image; a PDF is read only if it is named")
    result = file_costs(pictures, pdfs, pricers)
    rows = _csv_rows(result) if output.format == "csv" else []
    return output.emit(result, rows, lambda: draw_images(result, top))


def _csv_rows(result: FileCosts) -> list[dict[str, object]]:
    """Images and PDFs share a table, with empty cells where a column is only the other's."""
    rows = [*map(_flat, result.images), *map(asdict, result.pdfs)]
    blank: dict[str, object] = dict.fromkeys(name for row in rows for name in row)
    return [blank | row for row in rows]


def _flat(image: ImageCost) -> dict[str, object]:
    row = asdict(image)
    smaller = row.pop("smaller")
    return row | {f"smaller_{name}": getattr(smaller, name, None) for name in ("width", "height", "tokens")}


def _calibrate(inputs: Inputs, scope: Scope, output: Output) -> None:
    with inputs.store() as store:
        result = calibrate(store, scope)
    output.emit(result, result.rows, lambda: draw_calibration(result))
    if result.total.drifted:
        raise click.exceptions.Exit(1)
