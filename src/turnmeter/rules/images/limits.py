"""What each platform accepts in one request, and the frame sizes that the vendors advise."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from turnmeter.model.thread import Setup
from turnmeter.rules.images.methods import Size
from turnmeter.rules.images.table import ANTHROPIC, GEMINI_TILES, OPENAI
from turnmeter.rules.models import claude_version, maker_of

_MB: Final = 10**6  # the smaller reading of the vendors' "MB"


class Limits(NamedTuple):
    """None means that no limit is published. Bytes are those of the base64 text."""

    images: int | None = None  # in one request, resent ones and tool results included
    side: int | None = None
    many_images: int | None = None  # with more than this many, `many_side` holds for every one
    many_side: int | None = None
    many_counts_documents: bool = False
    image_bytes: int | None = None
    request_bytes: int | None = None
    patches: int | None = None  # of one image, after any shrinking
    formats: tuple[str, ...] = ()
    source: str = ""

    def most_images(self, long_side: int) -> int | None:
        """How many images a request may hold when the largest has this side."""
        return self.many_images if self.many_side and long_side > self.many_side else self.images

    def broken(self, sizes: Sequence[Size], encoded: Sequence[int] = (), documents: int = 0) -> Iterator[str]:
        """What a request with these images, of so many bytes each in base64, would be refused for."""
        return self.broken_by(
            len(sizes), max(map(max, sizes), default=0), max(encoded, default=0), sum(encoded), documents
        )

    def broken_by(
        self, count: int, side: int, largest_bytes: int = 0, total_bytes: int = 0, documents: int = 0
    ) -> Iterator[str]:
        if self.images and count > self.images:
            yield f"{count:,} images in a request; the limit is {self.images:,}"
        many = self.many_images and count + documents * self.many_counts_documents > self.many_images
        if self.side and side > self.side:
            yield f"a side of {side:,} px; the limit is {self.side:,}"
        elif many and self.many_side and side > self.many_side:
            yield f"a side of {side:,} px; beyond {self.many_images} images the limit is {self.many_side:,}"
        for what, size, limit in (
            ("an image", largest_bytes, self.image_bytes),
            ("a request", total_bytes, self.request_bytes),
        ):
            if limit and size > limit:
                yield f"{what} of {size / _MB:,.1f} MB in base64; the limit is {limit // _MB} MB"


_COMMON: Final = ("PNG", "JPEG", "WEBP")
_LIMITS: Final = {
    "anthropic": Limits(
        images=600,
        side=8000,
        many_images=20,
        many_side=2000,
        image_bytes=10 * _MB,
        request_bytes=32 * _MB,
        formats=(*_COMMON, "GIF"),
        source=ANTHROPIC,
    ),
    "openai": Limits(1500, request_bytes=512 * _MB, patches=30_000, formats=(*_COMMON, "GIF"), source=OPENAI),
    "google": Limits(3600, formats=(*_COMMON, "HEIC", "HEIF"), source=GEMINI_TILES),
}
# From each vendor's computer-use guide; the first is for desktops.
_ADVISED_FRAMES: Final[dict[str, tuple[Size, ...]]] = {
    "anthropic": ((1024, 768), (1280, 720), (1280, 800), (1366, 768)),
    "openai": ((1440, 900), (1600, 900)),
    "google": ((1440, 900),),
}


def limits_of(setup: Setup) -> Limits:
    maker = maker_of(setup.model)
    limits = _LIMITS.get(maker, Limits())
    if maker == "anthropic":
        version = claude_version(setup.model)
        if version and version < (4, 6) and setup.window <= 200_000:
            limits = limits._replace(images=100)
        if setup.platform in ("bedrock", "vertex"):
            limits = limits._replace(image_bytes=5 * _MB, many_counts_documents=True)
        if setup.platform == "bedrock":
            limits = limits._replace(request_bytes=20 * _MB)
    return limits


def advised_frames(model: str) -> tuple[Size, ...]:
    """Screenshot sizes at which the vendor says that the model clicks well; none for other vendors."""
    return _ADVISED_FRAMES.get(maker_of(model), ())
