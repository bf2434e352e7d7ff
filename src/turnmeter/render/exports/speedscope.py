"""A profile in speedscope's file format, with dollars for weights."""

from collections.abc import Sequence
from typing import Final

from msgspec import json

from turnmeter.model.thread import Kind
from turnmeter.reports.profile import Profile

_VALUES: Final = ("cost", "entry", "carry", "rebuild")
_UNNAMED: Final = frozenset(f"({kind})" for kind in Kind)


def speedscope(profile: Profile, by: Sequence[str]) -> bytes:
    """One profile for the cost, and one for each of its three parts. A row is a stack."""
    frames: dict[tuple[str, str], int] = {}
    stacks = []
    for row in sorted(profile.rows, key=lambda row: [*row.labels.values()]):
        # Beside its kind, a block with no tool or target needs no frame to say so.
        named = [frame for frame in row.labels.items() if frame[1] not in _UNNAMED or "kind" not in by]
        stacks.append(([frames.setdefault(frame, len(frames)) for frame in named], row.figures))
    profiles = []
    for value in _VALUES:
        samples = [(stack, usd) for stack, figures in stacks if (usd := getattr(figures, f"{value}_usd"))]
        if samples or value == "cost":
            profiles.append(
                {
                    "type": "sampled",
                    "name": f"{value.capitalize()} in dollars",
                    "unit": "none",
                    "startValue": 0,
                    "endValue": getattr(profile.total, f"{value}_usd") or 0,
                    "samples": [stack for stack, _ in samples],
                    "weights": [usd for _, usd in samples],
                }
            )
    return json.encode(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "turnmeter",
            "name": "turnmeter",
            "shared": {"frames": [{"name": name, "file": level} for level, name in frames]},
            "profiles": profiles,
        }
    )
