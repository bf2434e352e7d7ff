"""Small PDFs, written by hand."""

import pytest


def pdf(*pages):
    """Letter pages, from their drawing commands."""
    pytest.importorskip("pypdfium2")
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{font}/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(page)}>>stream\n{page}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


WORDS = "BT /F 12 Tf 72 700 Td (Total: 42) Tj ET "
SCAN = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "
RULES = "72 690 400 1 re f 72 670 400 1 re f "
BARS = "100 100 60 200 re f 200 100 60 300 re f "
CURVE = "100 100 m 200 300 l 400 150 l S "
