"""Screenshots at one pinned size, with the model's coordinates mapped back to the screen."""

from collections.abc import Callable, Sequence
from inspect import iscoroutine
from typing import Final

from PIL import Image as Pillow

from turnmeter.agent.frames import Frame, Framer, Source, opened, pixel_box, resized, size_of
from turnmeter.errors import TurnmeterError
from turnmeter.rules.images import Size
from turnmeter.rules.images.limits import advised_frames
from turnmeter.rules.images.methods import within
from turnmeter.rules.models import maker_of

_GEMINI_GRID: Final = 1000


class Screen:
    """Fits what `capture` returns (a file's bytes, a path or a Pillow image) to one size for a model.

    Screen points are the units that clicks are made in. Give `density`, the captured pixels for each, or
    `points`, the screen's size in them; a Retina display has a density of 2. The model's coordinates are
    pixels of the frame, or run from 0 to `grid` on both axes, as Gemini's do.
    """

    def __init__(
        self,
        capture: Callable[[], Source] | None,
        model: str,
        *,
        size: Size | str | None = None,
        density: float = 1,
        points: Size | str | None = None,
        detail: str = "",
        platform: str = "",
        grid: int | None = None,
    ) -> None:
        if not 0.01 <= density <= 100 or (points and density != 1):
            raise TurnmeterError("give either a density, such as 2, or the screen's size in points")
        self._capture = capture
        self._framer = Framer(model, detail, platform)
        self._density = density
        self._box = size_of(size) if size else None
        self._points = size_of(points) if points else None
        self._grid = _GEMINI_GRID if grid is None and maker_of(model) == "google" else grid
        self._first_pixels = (0, 0)
        self._last: Frame | None = None

    @property
    def size(self) -> Size:
        """The size of every frame, which the first capture fixes."""
        frame = self._last or self.frame()
        return frame.width, frame.height

    def frame(self, capture: Source | None = None) -> Frame:
        """A new screenshot. Async code takes the capture itself and passes it in."""
        picture, (across, down) = self._take(capture)
        if self._last is None:
            self._first_pixels = picture.size
            size = self._first_size(picture.size, (across, down))
        else:
            size = self.size
        # If the window has changed, black on the right or below keeps the size that the model was told.
        shown = size if picture.size == self._first_pixels else within(picture.size, size)
        canvas = Pillow.new("RGB", size)
        canvas.paste(resized(picture, shown))
        self._last = self._framer.frame(
            canvas, (0, 0, across * size[0] / shown[0], down * size[1] / shown[1])
        )
        return self._last

    def zoom(self, region: Sequence[float], capture: Source | None = None) -> Frame:
        """A region, in the model's coordinates, cut from a new capture at its full resolution.

        It is sent at its own size, up to that of a frame. Coordinates stay those of the whole frame.
        """
        if len(region) != 4:
            raise TurnmeterError("a region is [left, top, right, bottom]")
        corners = *self._mapped(*region[:2]), *self._mapped(*region[2:])
        picture, (across, down) = self._take(capture)
        densities = (picture.width / across, picture.height / down) * 2
        box = pixel_box(
            [edge * density for edge, density in zip(corners, densities, strict=True)], picture.size
        )
        left, top, right, bottom = (edge / density for edge, density in zip(box, densities, strict=True))
        return self._framer.fitted(picture.crop(box), (left, top, right, bottom), self.size)

    def to_screen(self, x: float, y: float) -> tuple[float, float]:
        """Where to click, in points, for the model's coordinates."""
        width, height = self._extent()
        if not (0 <= x <= width and 0 <= y <= height):
            raise TurnmeterError(f"({x}, {y}) is outside the screenshot, which runs to ({width}, {height})")
        return self._mapped(x, y)

    def to_frame(self, x: float, y: float) -> tuple[int, int]:
        """The model's coordinates for a screen point, such as the cursor's."""
        width, height = self._extent()
        across, down = self._mapped(width, height)
        return round(x * width / across), round(y * height / down)

    def _extent(self) -> Size:
        return (self._grid, self._grid) if self._grid else self.size

    def _mapped(self, x: float, y: float) -> tuple[float, float]:
        frame = self._last or self.frame()
        width, height = self._extent()
        return frame.to_source(x * frame.width / width, y * frame.height / height)

    def _take(self, capture: Source | None) -> tuple[Pillow.Image, tuple[float, float]]:
        """A capture, and its size in points."""
        if capture is None:
            if self._capture is None:
                raise TurnmeterError(
                    "this Screen has no capture function, so pass a capture to frame() and zoom()"
                )
            capture = self._capture()
        if iscoroutine(capture):
            capture.close()
            raise TurnmeterError("await an async capture and pass it in: screen.frame(await capture())")
        picture = opened(capture)
        return picture, self._points or (picture.width / self._density, picture.height / self._density)

    def _first_size(self, pixels: Size, points: tuple[float, float]) -> Size:
        if self._box:
            return self._framer.fit(pixels, self._box)
        # No larger than the screen in points, so that a denser display costs no more.
        plain = within(pixels, (max(1, round(points[0])), max(1, round(points[1]))))
        return self._framer.fit(plain, _advised_box(self._framer.setup.model, plain))


def _advised_box(model: str, screen: Size) -> Size:
    """The vendor's advised size that is nearest in shape. Other vendors' models get Anthropic's."""
    boxes = advised_frames(model) or advised_frames("claude-")
    long, short = min(boxes, key=lambda box: abs(round(box[0] / box[1], 2) - max(screen) / min(screen)))
    return (long, short) if screen[0] >= screen[1] else (short, long)
