"""Estimates how many tokens a text takes, from three counts that are cheap to take and safe to keep.

An estimate only ever splits growth that the provider measured. `bench/estimator.py` fits and scores it.
"""

import string
from functools import cache
from typing import Final, NamedTuple

from turnmeter.model import Block
from turnmeter.rules.models import claude_version

SAMPLE_BYTES: Final = 768


def _byte_classes() -> bytes:
    """Two bits a byte: the low one for a letter, the high one for what tokenizers pack badly."""
    table = bytearray([0b10]) * 256
    table[ord(" ")] = 0
    for letter in string.ascii_lowercase:
        table[ord(letter)] = 0b01
    for letter in string.ascii_uppercase:
        table[ord(letter)] = 0b11
    return bytes(table)


_CLASSES: Final = _byte_classes()
_DENSE_BITS: Final = int.from_bytes(b"\x02" * SAMPLE_BYTES)


def measure(content: bytes | memoryview) -> tuple[int, int, int]:
    """The size, class changes and dense bytes of JSON text. Long texts are sampled in three places."""
    size = len(content)
    if size <= SAMPLE_BYTES:
        sample = bytes(content)
    else:
        third, sixth = SAMPLE_BYTES // 3, (size - SAMPLE_BYTES // 3) // 6
        sample = b"".join([content[at : at + third] for at in (sixth, 3 * sixth, 5 * sixth)])
    # As one big integer, the whole sample is counted by two instructions.
    bits = int.from_bytes(sample.translate(_CLASSES))
    runs, dense = (bits ^ bits >> 8).bit_count(), (bits & _DENSE_BITS).bit_count()
    if size <= SAMPLE_BYTES:
        return size, runs, dense
    return size, runs * size // SAMPLE_BYTES, dense * size // SAMPLE_BYTES


class Tokenizer(NamedTuple):
    """Tokens for each block, byte, class change and dense byte."""

    name: str
    per_block: float
    per_byte: float
    per_run: float
    per_dense: float

    def estimate(self, block: Block) -> float:
        _, per_block, per_byte, per_run, per_dense = self
        return per_block + per_byte * block.size + per_run * block.runs + per_dense * block.dense


CLAUDE: Final = Tokenizer("claude", 12, 0.15, 0.2, 0.2)
CLAUDE_4_7: Final = Tokenizer("claude-4.7", 12, 0.2, 0.26, 0.26)
O200K: Final = Tokenizer("o200k", 8, 0.13, 0.17, 0.17)


@cache
def tokenizer_of(model: str) -> Tokenizer:
    """Models that are not Claude get OpenAI's figures, the nearest that we can measure."""
    version = claude_version(model)
    if version is None:
        return O200K
    return CLAUDE if version < (4, 7) else CLAUDE_4_7
