"""JSON as other programs really write it. Python writes NaN, and JavaScript cuts an emoji in half."""

import re
from typing import Final, TypeVar

from msgspec import DecodeError, Raw, ValidationError, json

T = TypeVar("T")

# In each, group 1 is what must stay: a string; an escaped backslash or a whole surrogate pair.
_NOT_A_NUMBER: Final = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_SURROGATE: Final = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def decode_or_mend(decoder: json.Decoder[T], content: bytes | str | Raw) -> T:
    """The rest stays as it was written, so that its fingerprints do too."""
    try:
        return decoder.decode(content)
    except ValidationError:
        raise
    except (DecodeError, UnicodeError):
        text = content if isinstance(content, str) else str(content, "utf-8-sig", "replace")
        text = _NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
        text = _SURROGATE.sub(lambda found: found[1] or "\ufffd", text)
        return decoder.decode(text.encode(errors="replace"))
