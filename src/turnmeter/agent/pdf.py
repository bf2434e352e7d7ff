"""A PDF as its own text, with an image only of the pages that need one. Needs the `pdf` extra."""

import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Final, Literal, NamedTuple

from turnmeter.agent.frames import Api, Frame, Framer, api_of, size_of, text_block
from turnmeter.errors import TurnmeterError
from turnmeter.extras import install_command
from turnmeter.rules.images import Size

_FIGURE_SHARE: Final = 0.03  # of a page; a logo is smaller
_BACKGROUND_SHARE: Final = 0.9
_RULE_POINTS: Final = 3  # a thinner path is a table's rule or an underline
_GARBLED_SHARE: Final = 0.05
_PAGE_BOX: Final = (1400, 1400)  # 127 dpi on a letter page


class Page(NamedTuple):
    number: int  # from 1
    text: str
    frame: Frame | None
    reason: str  # for the image: "no text", "garbled text", "figures", "annotations" or "asked"
    model: str

    def blocks(self, api: Api | None = None) -> list[dict[str, Any]]:
        """As parts of a message, by default for the API of the model's maker."""
        api = api or api_of(self.model)
        text = text_block(f"Page {self.number}\n{self.text}".strip(), api)
        return [text, self.frame.block(api)] if self.frame else [text]


def pdf_pages(
    pdf: str | os.PathLike[str] | bytes,
    model: str,
    *,
    images: Literal["needed", "always", "never"] = "needed",
    pages: Iterable[int] | None = None,
    size: Size | str = _PAGE_BOX,
    detail: str = "",
    password: str | None = None,
) -> list[Page]:
    """Pages count from 1. One that is scanned, garbled or has figures is rendered, within `size`."""
    try:
        import pypdfium2
    except ImportError:
        raise TurnmeterError(f"reading a PDF needs pypdfium2: {install_command('pdf')}") from None
    if images not in ("needed", "always", "never"):
        raise TurnmeterError(f"images is 'needed', 'always' or 'never', not '{images}'")
    framer, box, found = Framer(model, detail), size_of(size), []
    try:
        source = pdf if isinstance(pdf, bytes) else os.path.expanduser(pdf)
        with closing(pypdfium2.PdfDocument(source, password)) as document:
            document.init_forms()  # so that filled fields are drawn
            for number in range(1, len(document) + 1) if pages is None else pages:
                if not 1 <= number <= len(document):
                    raise TurnmeterError(f"the PDF has no page {number}, only 1 to {len(document):,}")
                with closing(document[number - 1]) as page:
                    text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
                    need = _need_of(page, text)
                    reason = {"needed": need, "always": need or "asked", "never": ""}[images]
                    frame = _rendered(page, framer, box) if reason else None
                found.append(Page(number, "" if need == "garbled text" else text, frame, reason, model))
    except FileNotFoundError:
        raise TurnmeterError(f"{pdf!s}: no such file") from None
    except pypdfium2.PdfiumError as error:
        raise TurnmeterError(f"the PDF cannot be read: {error}") from None
    return found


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


def _rendered(page: Any, framer: Framer, box: Size) -> Frame:
    width, height = page.get_size()
    picture = page.render(scale=min(box[0] / width, box[1] / height, 8)).to_pil().convert("RGB")
    return framer.fitted(picture, (0, 0, width, height), box)
