"""A PDF as its own text, with an image only of the pages that need one. Needs the `pdf` extra."""

import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Literal, NamedTuple

from turnmeter.agent.frames import Api, Frame, Framer, api_of, size_of, text_block
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.pdf_files import PAGE_BOX, PdfPage, labelled, open_pdf, read_pages
from turnmeter.rules.images import Size


class Page(NamedTuple):
    number: int  # from 1
    text: str
    frame: Frame | None
    reason: str  # for the image: "no text", "garbled text", "figures", "annotations" or "asked"
    model: str

    def blocks(self, api: Api | None = None) -> list[dict[str, Any]]:
        """As parts of a message, by default for the API of the model's maker."""
        api = api or api_of(self.model)
        text = text_block(labelled(self.number, self.text), api)
        return [text, self.frame.block(api)] if self.frame else [text]


def pdf_pages(
    pdf: str | os.PathLike[str] | bytes,
    model: str,
    *,
    images: Literal["needed", "always", "never"] = "needed",
    pages: Iterable[int] | None = None,
    size: Size | str = PAGE_BOX,
    detail: str = "",
    password: str | None = None,
) -> list[Page]:
    """Pages count from 1. One that is scanned, garbled or has figures is rendered, within `size`."""
    if images not in ("needed", "always", "never"):
        raise TurnmeterError(f"images is 'needed', 'always' or 'never', not '{images}'")
    framer = Framer(model, detail)
    box = size_of(size)
    found = []
    with open_pdf(pdf, password) as document:
        for page in read_pages(document, pages):
            reason = {"needed": page.need, "always": page.need or "asked", "never": ""}[images]
            frame = _rendered(document, page, framer, box) if reason else None
            found.append(Page(page.number, page.text, frame, reason, model))
    return found


def _rendered(document: Any, page: PdfPage, framer: Framer, box: Size) -> Frame:
    with closing(document[page.number - 1]) as drawing:
        picture = drawing.render(scale=page.scale_within(box)).to_pil().convert("RGB")
    return framer.fitted(picture, (0, 0, page.width, page.height), box)
