"""The page as one HTML document: the bundle that web/ builds, and the figures that it draws."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.reports.page.results import About, Section
from turnmeter.reports.results import as_json

_ICON: Final = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath fill='%23e86' d='M1 15v-4h4V7h5V1h5v14z'/%3E%3C/svg%3E"
)


def document(about: About, sections: Mapping[str, Section[Struct]]) -> bytes:
    """Each section has an element of its own, so that the page parses only what it shows."""
    script, style, licences = map(_bundled, ("page.min.js", "page.min.css", "licences.txt"))
    # Only this script may run, and nothing may be fetched but a live page's own figures.
    policy = (
        f"default-src 'none'; script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}';"
        f" style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if about.live else "")
    data = [replace(about, sections=list(sections)), *sections.values()]
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>turnmeter</title><link rel="icon" href="{_ICON}"><style>{style}</style>',
        '<div id="page"></div><noscript>This page needs JavaScript.</noscript>',
        *(f'<script type="application/json">{_inert(figures)}</script>' for figures in data),
        f"<script>{script}</script>",
        f'<script type="text/plain" id="licences">\n{licences}</script></html>\n',
    ]
    return "\n".join(lines).encode()


def _bundled(name: str) -> str:
    return (files(__name__) / "bundle" / name).read_text("utf-8")


def _inert(figures: object) -> str:
    """With no `<`, no name can end its element."""
    return as_json(figures).decode().replace("<", r"\u003c")
