from json import loads
from pathlib import Path

import click
from msgspec import ValidationError, convert, json
from msgspec.structs import replace

from turnmeter.cli.inputs import Terminal
from turnmeter.cli.options.amounts import AMOUNT, SHARE
from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.sharing import FILE
from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.check import as_markdown, draw_check
from turnmeter.reports.tasks.checks import Baseline, Limit, baseline_of, check
from turnmeter.reports.tasks.configurations import configurations
from turnmeter.reports.tasks.metrics import METRICS, Measures, is_share
from turnmeter.settings import write_atomically
from turnmeter.store.inputs import Inputs


def _limits(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[Limit]:
    limits = []
    for name, _, value in (limit.partition("=") for limit in given):
        name = name.strip().lower().replace("-", "_")
        figure = name if name in METRICS else f"{name}_usd"
        if figure not in METRICS:
            raise click.BadParameter(f"write FIGURE=VALUE, with one of {', '.join(METRICS)}.")
        kind = SHARE if is_share(figure) else AMOUNT
        limits.append(Limit(figure, kind.convert(value, param, ctx), param.name == "minima"))
    return limits


@click.command("check", epilog=f"Figures: {', '.join(METRICS)}")
@click.option("--max-cost-per-success", "cost_per_success_usd", type=AMOUNT, help="In dollars.")
@click.option("--max-p95-cost", "p95_attempt_usd", type=AMOUNT, help="Of an attempt, in dollars.")
@click.option("--max-p95-latency", "p95_latency_seconds", type=AMOUNT, help="Of a call, in seconds.")
@click.option("--min-success", "success_rate", type=SHARE, help="The success rate: 80% or 0.8.")
@click.option("--max-peak-context", "peak_context", type=AMOUNT, help="In tokens: 150k.")
@click.option("--min-hit-rate", "cache_hit_rate", type=SHARE, help="The share of input read from the cache.")
@click.option("--stable-prefix", is_flag=True, help="Allow no avoidable cache miss.")
@click.option(
    "--max",
    "maxima",
    multiple=True,
    metavar="FIGURE=VALUE",
    callback=_limits,
    help="The most that any figure may be.",
)
@click.option(
    "--min",
    "minima",
    multiple=True,
    metavar="FIGURE=VALUE",
    callback=_limits,
    help="The least that it may be.",
)
@click.option("--by", metavar="NAME", help="Judge each value of this tag or dimension. Default: config.")
@click.option("--baseline", type=FILE, help="Allow nothing worse than this saved run.")
@click.option("--tolerance", type=SHARE, default="10%", show_default=True, help="How much worse it may be.")
@click.option("--save-baseline", type=FILE, help="Save this run's figures, if it passes.")
@click.option("--markdown", type=FILE, help="Append a summary to this file.")
@input_options
@output_options
def command(
    inputs: Inputs,
    scope: Scope,
    output: Output,
    stable_prefix: bool,
    maxima: list[Limit],
    minima: list[Limit],
    by: str | None,
    baseline: Path | None,
    tolerance: float,
    save_baseline: Path | None,
    markdown: Path | None,
    **bounds: float | None,
) -> None:
    """Fail a build whose agent costs more or succeeds less.

    Exits with 1 if a limit is broken, or if the data that it needs is missing.

    \b
      turnmeter check runs/ --max-cost-per-success 0.50 --min-success 80%
      turnmeter check runs/ --stable-prefix --max visual_tokens_per_step=5k
      turnmeter check runs/ --save-baseline agent-cost.json
      turnmeter check runs/ --baseline agent-cost.json
    """
    bounds["avoidable_misses"] = 0 if stable_prefix else None
    limits = [Limit(name, x, METRICS[name].higher_is_better) for name, x in bounds.items() if x is not None]
    earlier = _read(baseline) if baseline else None
    limits += [*maxima, *minima]
    if not (limits or earlier or save_baseline):
        raise click.UsageError("Give a limit, --baseline or --save-baseline.")
    listener = Terminal()
    with replace(inputs, listener=listener).store() as store:
        # In the ledger, a damaged record may be of any log, and of any age.
        configs = configurations(store, scope, by, listener.skipped_records if inputs.paths else 0)
        result = check(configs, limits, earlier, tolerance)
        if save_baseline:
            result.notes += _save(configs, save_baseline) if result.passed else ["No baseline is saved."]
    output.emit(result, result.checks, lambda: draw_check(result))
    if markdown:
        with markdown.open("a", encoding="utf-8") as file:
            file.write(as_markdown(result))
    if not result.passed:
        raise click.exceptions.Exit(1)


def _read(path: Path) -> Baseline:
    try:
        baseline = convert(loads(path.read_bytes()), Baseline)  # `loads` also takes a BOM and UTF-16
    except (ValueError, ValidationError, RecursionError) as error:
        raise TurnmeterError(f"{path} is not a baseline that --save-baseline wrote ({error})") from None
    if unknown := sorted(set(baseline.figure_names()) - METRICS.keys()):
        raise TurnmeterError(f"{path} names figures that this turnmeter lacks: {', '.join(unknown)}")
    if not baseline.figure_names():
        raise TurnmeterError(f"{path} holds no figures")
    return baseline


def _save(configs: dict[str, Measures], path: Path) -> list[str]:
    baseline, notes = baseline_of(configs)
    if not baseline.figure_names():
        raise TurnmeterError("\n".join(["nothing could be measured, so no baseline is saved", *notes]))
    if path.exists() and path.stat().st_size:
        _read(path)  # a mistyped command must not replace a log
    write_atomically(path, json.format(json.encode(baseline)) + b"\n", mode=0o666)
    return [f"Saved {', '.join(baseline.figure_names())} to {path}.", *notes]
