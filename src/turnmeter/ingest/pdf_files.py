"""Reads a PDF's pages: their text and size, and whether they need an image. Needs the `pdf` extra."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from math import ceil
from typing import Any, Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.extras import install_command
from turnmeter.rules.images import Size
from turnmeter.rules.images.methods import within

PAGE_BOX: Final = (1400, 1400)  # 127 dpi on a letter page

_FIGURE_SHARE: Final = 0.03  # of a page; a logo is smaller
_BACKGROUND_SHARE: Final = 0.9
_RULE_POINTS: Final = 3  # a thinner path is a table's rule or an underline
_GARBLED_SHARE: Final = 0.05
_MOST_SCALE: Final = 8  # pixels for each point


class PdfPage(NamedTuple):
    number: int  # from 1
    text: str  # empty if it is garbled
    need: str  # why the text does not stand for the page: "no text", "garbled text", "figures", "annotations"
    width: float  # in points
    height: float

    def scale_within(self, box: Size) -> float:
        return min(box[0] / self.width, box[1] / self.height, _MOST_SCALE)

    def pixels_within(self, box: Size) -> Size:
        scale = self.scale_within(box)
        return within((ceil(self.width * scale), ceil(self.height * scale)), box)


def labelled(number: int, text: str) -> str:
    """A page's text as it is sent."""
    return f"Page {number}\n{text}".strip()


def is_pdf(name: str) -> bool:
    """Whether a name is that of a file which begins as a PDF does, or else ends in .pdf."""
    path = os.path.expanduser(name)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"%PDF" or path.lower().endswith(".pdf")


@contextmanager
def open_pdf(pdf: str | os.PathLike[str] | bytes, password: str | None = None) -> Iterator[Any]:
    """A pypdfium2 document. Its errors inside the block become ours."""
    try:
        import pypdfium2
    except ImportError:
        raise TurnmeterError(f"reading a PDF needs pypdfium2: {install_command('pdf')}") from None
    source = pdf if isinstance(pdf, bytes) else os.path.expanduser(pdf)
    name = "the PDF" if isinstance(source, bytes) else source
    try:
        with closing(pypdfium2.PdfDocument(source, password)) as document:
            document.init_forms()  # so that filled fields are drawn
            yield document
    except FileNotFoundError:
        raise TurnmeterError(f"{name}: no such file") from None
    except pypdfium2.PdfiumError as error:
        raise TurnmeterError(f"{name} cannot be read: {error}") from None


def read_pages(document: Any, numbers: Iterable[int] | None = None) -> Iterator[PdfPage]:
    for number in range(1, len(document) + 1) if numbers is None else numbers:
        if not 1 <= number <= len(document):
            raise TurnmeterError(f"the PDF has no page {number}, only 1 to {len(document):,}")
        with closing(document[number - 1]) as page:
            text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
            need = _need_of(page, text)
            width, height = page.get_size()
        yield PdfPage(number, "" if need == "garbled text" else text, need, width, height)


def _need_of(page: Any, text: str) -> str:
    """Why the page's text does not stand for it, if it does not."""
    from pypdfium2 import raw

    # A font with no map to Unicode gives control, private or replacement characters.
    garbled = sum(x == "\ufffd" or not (x.isprintable() or x.isspace()) for x in text)
    if garbled > len(text) * _GARBLED_SHARE:
        return "garbled text"
    width, height = page.get_size()
    objects = list(page.get_objects(max_depth=1))
    if not text:
        return "no text" if objects else ""
    covered = 0.0
    for item in objects:
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            continue
        left, bottom, right, top = item.get_bounds()
        share = (right - left) * (top - bottom) / (width * height)
        is_decoration = share > _BACKGROUND_SHARE or min(right - left, top - bottom) < _RULE_POINTS
        if not (item.type == raw.FPDF_PAGEOBJ_PATH and is_decoration):
            covered += share
    return "figures" if covered >= _FIGURE_SHARE else "annotations" if _is_annotated(page) else ""


def _is_annotated(page: Any) -> bool:
    """Form fields, stamps and notes are not in a page's text."""
    from pypdfium2 import raw

    kinds = set()
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        kinds.add(raw.FPDFAnnot_GetSubtype(annotation))
        raw.FPDFPage_CloseAnnot(annotation)
    return bool(kinds - {raw.FPDF_ANNOT_LINK})
