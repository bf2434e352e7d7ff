"""The images that each call of a thread sent."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from turnmeter.model.thread import Image, Kind, Thread

_SIZES_NAMED: Final = 5


class SentImages(NamedTuple):
    number: int = 0
    sizes: str = ""  # the commonest first, such as "1280x720 (3); 800x600"
    detail: str = ""  # the levels that were asked for, such as "high; low"


_NONE: Final = SentImages()


def images_by_call(thread: Thread) -> Iterator[SentImages]:
    """What each call's prompt held. A side call has a prompt of its own, which no source shows."""
    changes: defaultdict[int, Counter[Image]] = defaultdict(Counter)
    for block in thread.blocks:
        if block.kind is Kind.IMAGE:
            changes[block.enters][block.image or Image()] += 1
            if block.leaves is not None:
                changes[block.leaves][block.image or Image()] -= 1
    held: Counter[Image] = Counter()
    current = _NONE
    for index, call in enumerate(thread.calls):
        if index in changes:
            held += changes[index]
            current = _described(held)
        yield _NONE if call.purpose else current


def _described(images: Counter[Image]) -> SentImages:
    sizes: Counter[str] = Counter()
    for image, count in images.items():
        sizes[f"{image.width}x{image.height}" if image.width else "unknown"] += count
    named = [size if count == 1 else f"{size} ({count})" for size, count in sizes.most_common(_SIZES_NAMED)]
    if len(sizes) > _SIZES_NAMED:
        named.append(f"{len(sizes) - _SIZES_NAMED} more")
    details = sorted({image.detail for image in images} - {""})
    return SentImages(images.total(), "; ".join(named), "; ".join(details))
