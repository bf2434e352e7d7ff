"""The stand-in's own tokenizer, and the vendors' rules from pixels to tokens."""

import base64
from io import BytesIO
from math import ceil, floor, sqrt

from PIL import Image

GEMINI_IMAGE_TOKENS = 1120


def count_tokens(text: str) -> int:
    return ceil(len(text.encode(errors="replace")) / 4)


def pixel_size(data: str) -> tuple[int, int]:
    """Of an image in base64 or a data URL. A link is not followed, and stands for a square."""
    if data.startswith(("http:", "https:")) or not data:
        return 1000, 1000
    standard = data.rpartition(",")[2].replace("-", "+").replace("_", "/")  # Google's SDK writes it URL-safe
    return Image.open(BytesIO(base64.b64decode(standard))).size


def claude_image_tokens(width: int, height: int, edge: int, budget: int) -> int:
    """Patches of 28 pixels, at the largest size that fits both limits."""
    long, short = max(width, height), min(width, height)
    for side in range(min(long, edge), 0, -1):
        patches = ceil(side / 28) * ceil(max(1, round(side * short / long)) / 28)
        if patches <= budget:
            break
    return patches


def openai_image_tokens(width: int, height: int, detail: str, model: str) -> int:
    """Tiles on GPT-4 and GPT-5.1; on later models, patches of 32 pixels."""
    if model.startswith(("gpt-4", "gpt-5.1")):
        base, per_tile = (85, 170) if model.startswith("gpt-4") else (70, 140)
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        tiles = ceil(floor(width * scale) / 512) * ceil(floor(height * scale) / 512)
        return base if detail == "low" else base + per_tile * tiles
    if detail == "auto":
        detail = "high" if model < "gpt-5.5" else "original"
    edge = {"low": 512, "high": 2048 if model < "gpt-6" else 65535}.get(detail, 65535)
    scale = min(1, edge / max(width, height))
    across, down = floor(width * scale) / 32, floor(height * scale) / 32
    if detail == "high" and ceil(across) * ceil(down) > 2500:
        scale = sqrt(2500 / (across * down))
        scale = min(floor(side * scale + 1e-9) / side for side in (across, down))
        across, down = across * scale - 1e-9, down * scale - 1e-9
    return ceil(ceil(across) * ceil(down) * 6 / 5)
