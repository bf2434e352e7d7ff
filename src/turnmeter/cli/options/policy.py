"""A policy's settings as options, shared by `whatif` and `estimate`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import click
from msgspec import UNSET, Struct

from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import AS_RAN, MODEL_CHOICES, OPTIONS, Policy, flag_of
from turnmeter.reports.results import Row, cells_of
from turnmeter.reports.whatif import Sweep

_USUAL_SWEEPS: Final = {
    "cache": "none,prefix,all",
    "ttl": "5m,1h",
    "keep_alive": "10m,20m,30m,1h,2h,4h",
    "compact_at": "100k,150k,200k,250k,300k,350k,450k,600k",
    "restart_after": "5m,15m,1h,4h",
    "restart_every": "1,2,4,8,16",
    "clear_at": "50k,100k,150k,200k,300k",
    "cap_results": "1k,2k,4k,8k,16k",
    "delegate_reading": "5k,10k,20k,40k",
    "frame": "1024x768,1280x720,1280x800,1366x768,1920x1080",
    "keep_images": "1,2,3,5,10",
    "prune_every": "1,2,4,6,8,12,16,25,40",
    "shorten_results": "500,1k,2k,4k",
    "tool_output_limit": "1k,2k,4k,8k",
    "trim_keep": "2,4,8,16,32",
    "trim_repay": "0,5,10,20,40",
    "trim_fold": "0,25,50,100",
}
_SWEPT: Final = [flag_of(name)[2:] for name in _USUAL_SWEEPS]


def _completing(words: list[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda ctx, param, start: [word for word in words if word.startswith(start)]


def policy_options(function: Callable[..., None]) -> Callable[..., None]:
    """Passes the command a `policy`, and a `sweep` or None."""

    @click.option(
        "--policy", "file", type=click.Path(exists=True, dir_okay=False), help="Start from a saved policy."
    )
    @click.option(
        "--save", type=click.Path(dir_okay=False), help="Save the policy, for the runtime to enforce."
    )
    @click.option(
        "--sweep",
        metavar="SETTING[=A,B,…]",
        shell_complete=_completing(_SWEPT),
        help="Draw the curve over one setting.",
    )
    @functools.wraps(function)
    def command(file: str | None, save: str | None, sweep: str | None, **options: Any) -> None:
        given = Policy.load(file).written() if file else {}
        given |= {name: value for name in OPTIONS if (value := options.pop(name))}
        try:
            policy, swept = Policy.of(given), _sweep_of(sweep, given) if sweep else None
        except TurnmeterError as error:
            raise click.UsageError(str(error)) from None
        if save and policy.changed() and policy.without(*MODEL_CHOICES) == AS_RAN:
            raise click.UsageError(f"There is nothing to save: {' '.join(_not_saved(policy))}")
        function(policy=policy, sweep=swept, **options)
        if save:
            _save(policy, save)

    for name, option in reversed(OPTIONS.items()):
        kind: dict[str, Any] = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
        usual = _completing(_USUAL_SWEEPS[name].split(",")) if name in _USUAL_SWEEPS else None
        command = click.option(flag_of(name), name, help=option.help, shell_complete=usual, **kind)(command)
    return command


def _save(policy: Policy, path: str) -> None:
    policy.without(*MODEL_CHOICES).save(path)
    for reason in _not_saved(policy):
        notice(reason)


def _not_saved(policy: Policy) -> list[str]:
    return [
        f"{flag_of(name)} is the model's choice, so no policy file holds it; {remedy}."
        for name, remedy in MODEL_CHOICES.items()
        if name in policy.changed()
    ]


def _sweep_of(text: str, given: dict[str, Any]) -> Sweep:
    name, _, values = text.lstrip("-").partition("=")
    name = name.replace("-", "_")
    if name not in OPTIONS or not (values or name in _USUAL_SWEEPS):
        raise TurnmeterError(
            f"--sweep takes one of {', '.join(_SWEPT)}, or any setting with its values: clear-keep=1,3,9."
        )
    return Sweep(
        name, [Policy.of(given | {name: value}) for value in (values or _USUAL_SWEEPS[name]).split(",")]
    )


def require_prices(result: Struct | Mapping[str, Any]) -> None:
    """Unknown is not zero, and there is no saving to show on it."""
    figures = cells_of(result)
    if figures["unpriced_tokens"] and not figures["billed_usd"]:
        raise TurnmeterError("all of these calls are unpriced; add rates or aliases in the settings file")


def replay_rows(result: Struct) -> Sequence[Row[Struct] | Mapping[str, Any]]:
    """What a replay prints as CSV: its sweep, or else its plain figures."""
    cells = cells_of(result)
    nested = dict, list, tuple, Struct
    return cells["sweep"] or [
        {key: x for key, x in cells.items() if x is not UNSET and not isinstance(x, nested)}
    ]
