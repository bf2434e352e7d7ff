"""Predicts what a PDF costs as text, as images of its pages, and as a mix of the two."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from turnmeter.ingest.pdf_files import PAGE_BOX, PdfPage, labelled, open_pdf, read_pages
from turnmeter.model.thread import Kind
from turnmeter.providers.blocks import content_block
from turnmeter.reports.images.cost import Pricer
from turnmeter.rules.images.methods import apply
from turnmeter.rules.tokens import tokenizer_of

Form: TypeAlias = Literal["text", "needed", "images", "both"]


class PdfCost(Struct, frozen=True, kw_only=True):
    """One PDF on one model, sent in one form. Dollars are None for a model with no price."""

    pdf: str
    model: str
    detail: str
    form: Form  # "needed" is the text, with an image of each page that the text does not stand for
    pages: int
    images: int
    text_tokens: int  # an estimate
    image_tokens: int
    tokens: int
    cost_usd: float | None
    steps: int
    steps_uncached_usd: float | None
    steps_cached_usd: float | None
    broken_limits: tuple[str, ...]
    warnings: tuple[str, ...]


def pdf_costs(path: str, pricers: Sequence[Pricer]) -> list[PdfCost]:
    """Every form on every model. No page is rendered, as an image's tokens follow from its size."""
    with open_pdf(path) as document:
        pages = list(read_pages(document))
    return [cost for pricer in pricers for cost in _costs_on(pricer, path, pages)]


def _costs_on(pricer: Pricer, path: str, pages: list[PdfPage]) -> Iterator[PdfCost]:
    tokenizer = tokenizer_of(pricer.prices.model_of(pricer.setup))
    blocks = (content_block(Kind.TEXT, 0, labelled(page.number, page.text)) for page in pages)
    all_text = round(sum(map(tokenizer.estimate, blocks)))
    needing = [page for page in pages if page.need]
    forms: dict[Form, list[PdfPage]] = {"text": [], "needed": needing, "images": pages, "both": pages}
    for form, shown in forms.items():
        sizes = [page.pixels_within(PAGE_BOX) for page in shown]
        image_tokens = sum(apply(pricer.rule, *size).tokens for size in sizes)
        text_tokens = 0 if form == "images" else all_text
        tokens = text_tokens + image_tokens
        broken = pricer.limits.broken_by(len(sizes) * pricer.steps, max(map(max, sizes), default=0))
        yield PdfCost(
            pdf=path,
            model=pricer.setup.model,
            detail=pricer.detail,
            form=form,
            pages=len(pages),
            images=len(shown),
            text_tokens=text_tokens,
            image_tokens=image_tokens,
            tokens=tokens,
            cost_usd=pricer.uncached_usd(image_tokens, text_tokens),
            steps=pricer.steps,
            steps_uncached_usd=pricer.uncached_usd(image_tokens, text_tokens, pricer.steps),
            steps_cached_usd=pricer.cached_usd(tokens),
            broken_limits=(*broken, *pricer.broken_window(tokens)),
            warnings=(_loss(needing),) if form == "text" and needing else (),
        )


def _loss(needing: list[PdfPage]) -> str:
    reasons = ", ".join(sorted({page.need for page in needing}))
    pages = "1 page" if len(needing) == 1 else f"{len(needing):,} pages"
    return f"Text alone loses content on {pages} ({reasons})."
