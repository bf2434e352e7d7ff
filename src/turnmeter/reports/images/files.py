"""The result of `turnmeter image`: the given images and PDFs, priced on each model."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from turnmeter.ingest.image_files import Picture
from turnmeter.ingest.pdf_files import PAGE_BOX
from turnmeter.reports.images.cost import ImageCost, ImageTotal, Pricer
from turnmeter.reports.images.pdfs import PdfCost, pdf_costs
from turnmeter.reports.results import LIST_PRICES

_RECOMPRESSING: Final = "Tokens follow pixels, not bytes: recompressing an image saves nothing."
_PDFS: Final = (
    f"Text tokens are estimates, and page images are at most {max(PAGE_BOX):,} px a side. "
    "turnmeter.pdf_pages sends the text with the needed images."
)
_OVER_STEPS: Final = (
    "Over steps, each adds one such image or PDF and resends the earlier ones. Other text is left out, and "
    "the cache never misses. `turnmeter estimate` prices a whole agent."
)


class FileCosts(Struct, frozen=True):
    images: list[ImageCost]
    totals: list[ImageTotal]  # of the images, for each model
    pdfs: list[PdfCost]
    notes: list[str]


def file_costs(pictures: Sequence[Picture], pdfs: Sequence[str], pricers: Sequence[Pricer]) -> FileCosts:
    costs = [[pricer.cost(picture) for picture in pictures] for pricer in pricers]
    applies = {_RECOMPRESSING: pictures, _PDFS: pdfs, _OVER_STEPS: pricers[0].steps > 1, LIST_PRICES: True}
    return FileCosts(
        images=[cost for side_by_side in zip(*costs, strict=True) for cost in side_by_side],
        totals=[pricer.total(pictures, own) for pricer, own in zip(pricers, costs, strict=True) if own],
        pdfs=[cost for path in dict.fromkeys(pdfs) for cost in pdf_costs(path, pricers)],
        notes=[note for note, condition in applies.items() if condition],
    )
