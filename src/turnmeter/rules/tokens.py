"""Estimates how many tokens a text takes, from three counts that are cheap to take and safe to keep.

An estimate only ever splits growth that the provider measured. `bench/estimator.py` fits and scores it.
"""

import string
from functools import cache
from typing import Final, NamedTuple

from turnmeter.model.thread import Block
from turnmeter.rules.models import claude_version

SAMPLED_PAIRS: Final = 384
_PER_MESSAGE: Final = 3  # tokens


def _byte_patterns() -> bytes:
    """A bit pattern for each class of byte. The worse that tokenizers pack a class, the more bits it has."""
    table = bytearray([0b00010]) * 256
    classes = {
        string.punctuation: 0b01110,
        string.digits: 0b11110,
        string.ascii_uppercase: 0b00111,
        string.ascii_lowercase: 0b00001,
        " \\": 0,
    }
    for characters, pattern in classes.items():
        for character in characters:
            table[ord(character)] = pattern
    return bytes(table)


_PATTERNS: Final = _byte_patterns()
_as_integer: Final = int.from_bytes


def measure(content: bytes, pairs: int = SAMPLED_PAIRS) -> tuple[int, int, int]:
    """The size, class changes and weight of JSON text. Of a long one, evenly spaced pairs of bytes count."""
    size = len(content)
    # As one big integer, a text has its weight and its changes counted by one instruction each.
    if size <= 2 * pairs:
        bits = _as_integer(content.translate(_PATTERNS))
        return size, (bits ^ bits >> 8).bit_count(), bits.bit_count()
    stride = size // pairs | 1  # odd, so as not to fall into step with indentation
    firsts = content[:-1:stride].translate(_PATTERNS)
    first, second = _as_integer(firsts), _as_integer(content[1::stride].translate(_PATTERNS))
    weight = first.bit_count() + second.bit_count()
    return size, (first ^ second).bit_count() * size // len(firsts), weight * size // (2 * len(firsts))


class Tokenizer(NamedTuple):
    name: str
    density: float  # its tokens for each o200k token of the same text
    per_tool_block: float
    per_change: float
    per_weight: float

    def estimate(self, block: Block) -> float:
        framing = self.per_tool_block if block.tool_call_id else _PER_MESSAGE
        return framing + self.per_change * block.changes + self.per_weight * block.weight


O200K: Final = Tokenizer("o200k", 1.0, 27, 0.081, 0.133)
CLAUDE: Final = Tokenizer("claude", 1.13, 23, 0.132, 0.145)
CLAUDE_4_7: Final = Tokenizer("claude-4.7", 1.47, 19, 0.138, 0.205)


@cache
def tokenizer_of(model: str) -> Tokenizer:
    """Models that are not Claude get OpenAI's figures, the nearest that we can measure."""
    version = claude_version(model)
    if version is None:
        return O200K
    return CLAUDE if version < (4, 7) else CLAUDE_4_7


def apportion(total: int, weights: list[float] | list[int]) -> list[int]:
    """Whole shares that add up to the total exactly."""
    if len(weights) == 1:
        return [total]
    whole = sum(weights)
    if not whole:
        weights, whole = [1] * len(weights), len(weights)
    shares, given, running = [], 0, 0.0
    for weight in weights:
        running += weight
        reached = min(total, round(total * running / whole))
        shares.append(reached - given)
        given = reached
    if shares:
        shares[-1] += total - given
    return shares
