"""Token counts, durations and frame sizes, as people type them."""

import re
from typing import Final

from turnmeter.errors import TurnmeterError

_NUMBER: Final = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?([a-z]*)")
_THOUSANDS: Final = re.compile(r"(?<=\d)[,_](?=\d{3}(?!\d))")
_TOKENS: Final = {"": 1, "k": 1000, "m": 10**6}
_SECONDS: Final = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_FRAME: Final = re.compile(r"([1-9]\d{0,4}) ?[x×] ?([1-9]\d{0,4})")


def _amount(text: str, units: dict[str, int], example: str) -> int:
    found = _NUMBER.fullmatch(_THOUSANDS.sub("", text.strip().lower()))
    if found and found[1] == "0":
        return 0
    if not found or found[2] not in units or ("." in found[1] and not found[2]):
        raise TurnmeterError(f"'{text}' is not {example}")
    return round(float(found[1]) * units[found[2]])


def tokens_named(text: str) -> int:
    return _amount(text, _TOKENS, "a number of tokens such as 8000 or 350k")


def seconds_named(text: str) -> int:
    return _amount(text, _SECONDS, "a duration such as 90s, 5m or 1h")


def frame_named(text: str) -> tuple[int, int]:
    if found := _FRAME.fullmatch(text.strip().lower()):
        return int(found[1]), int(found[2])
    raise TurnmeterError(f"'{text}' is not a size such as 1280x800")


def name_tokens(tokens: int) -> str:
    return f"{tokens // 1000}k" if tokens and tokens % 1000 == 0 else str(tokens)


def name_seconds(seconds: int) -> str:
    return next(
        f"{seconds // size}{unit}" for unit, size in (("h", 3600), ("m", 60), ("s", 1)) if seconds % size == 0
    )


def name_frame(frame: tuple[int, int]) -> str:
    return f"{frame[0]}x{frame[1]}"
