"""A profile in speedscope's file format, with dollars for weights."""

from typing import Final

from msgspec import json

from turnmeter.model.cost import dollars
from turnmeter.model.thread import Kind
from turnmeter.reports.profile import Profile

_VALUES: Final = ("cost", "entry", "carry", "rebuild")
_UNNAMED: Final = frozenset(f"({kind})" for kind in Kind)


def speedscope(profile: Profile) -> bytes:
    """One profile for the cost, and one for each of its three parts. A group is a stack."""
    frames: dict[tuple[str, str], int] = {}
    stacks = []
    for names, share in sorted(profile.groups.items(), key=lambda group: group[0]):
        # Beside its kind, a block with no tool or target needs no frame to say so.
        named = [
            x for x in zip(profile.by, names, strict=True) if x[1] not in _UNNAMED or "kind" not in profile.by
        ]
        stacks.append(([frames.setdefault(frame, len(frames)) for frame in named], share))
    profiles = []
    for value in _VALUES:
        samples = [(stack, amount) for stack, share in stacks if (amount := getattr(share, value))]
        if samples or value == "cost":
            profiles.append(
                {
                    "type": "sampled",
                    "name": f"{value.capitalize()} in dollars",
                    "unit": "none",
                    "startValue": 0,
                    "endValue": dollars(sum(amount for _, amount in samples)),
                    "samples": [stack for stack, _ in samples],
                    "weights": [dollars(amount) for _, amount in samples],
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
