"""Cheaper inputs: trimming, cropping, low resolution first, and PDFs."""

import asyncio
import random
from io import BytesIO

import pytest
from pdf_helpers import BARS, CURVE, RULES, SCAN, WORDS, pdf
from PIL import Image

from turnmeter.agent.pdf import pdf_pages
from turnmeter.agent.pictures import low_resolution_first, prepare_image
from turnmeter.errors import TurnmeterError

OPUS = "claude-opus-5"


def receipt(size=(1400, 1400), background="white"):
    page = Image.new("RGBA", size, background)
    page.paste("black", (508, 608, 772, 732))
    return page


@pytest.mark.parametrize("background", ["white", "navy", (0, 0, 0, 0)])
def test_trimming_keeps_the_content_and_its_place(background):
    frame = prepare_image(receipt(background=background), OPUS, trim=True)
    assert (frame.region, frame.tokens) == ((500, 600, 780, 740), 10 * 5)
    assert frame.to_source(8, 8) == (508, 608)


def test_crop_trim_and_size_together():
    frame = prepare_image(receipt(), OPUS, crop=(400, 400, 1000, 1000), trim=True, size="300x300")
    assert (frame.region, frame.width, frame.height) == ((500, 600, 780, 740), 140, 70)


def test_trimming_never_costs_tokens():
    strip = Image.new("L", (1000, 1000), "white")
    strip.paste("black", (100, 300, 900, 700))
    whole, trimmed = (prepare_image(strip, "gemini-2.0-flash", trim=trim) for trim in (False, True))
    assert trimmed.tokens <= whole.tokens


def test_a_photo_is_turned_upright(tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (40, 30)).save(tmp_path / "a.jpg", exif=tags)
    assert Image.open(BytesIO(prepare_image(tmp_path / "a.jpg", OPUS).data)).size == (30, 40)


def test_an_image_over_the_byte_limit_becomes_a_jpeg():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(3 * 1200**2))
    frame = prepare_image(noise, OPUS, platform="bedrock")
    assert frame.media_type == "image/jpeg" and len(frame.base64) <= 5 * 10**6


def test_a_damaged_or_huge_image_is_refused():
    data = prepare_image(receipt(), OPUS).data
    with pytest.raises(TurnmeterError, match="cannot be decoded"):
        prepare_image(data[: len(data) // 2], OPUS)
    with pytest.raises(TurnmeterError, match="too many to decode"):
        prepare_image(b"GIF89a\xff\xff\xff\xff", OPUS)


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        (OPUS, (1400, 1400), [19**2, 37**2, 50**2]),
        (OPUS, (800, 800), [19**2, 29**2]),
        ("gpt-4o", (1400, 1400), [85, 765]),
        ("gemini-3.5-flash", (1400, 1400), [16**2, 23**2, 33**2]),
        ("gemini-2.5-flash", (1400, 1400), [258]),
    ],
)
def test_every_further_try_costs_more(model, size, tokens):
    tried = low_resolution_first(receipt(size), model, lambda frame: "?", lambda answer: False)
    assert ([frame.tokens for frame in tried.frames], tried.accepted) == (tokens, False)


def test_it_stops_at_the_first_good_answer():
    tried = low_resolution_first(receipt(), OPUS, lambda frame: frame.width, lambda width: width > 600)
    assert (tried.answer, tried.accepted, len(tried.frames)) == (1024, True, 2)


async def width_of(frame):
    await asyncio.sleep(0.001)
    return frame.width


async def is_wide(width):
    return width > 600


@pytest.mark.parametrize(
    ("ask", "accept"),
    [
        (width_of, lambda width: width > 600),
        (width_of, is_wide),
        (lambda frame: frame.width, is_wide),
        (lambda frame: width_of(frame), lambda width: is_wide(width)),
    ],
)
def test_async_callbacks_are_awaited(ask, accept):
    tried = asyncio.run(low_resolution_first(receipt(), OPUS, ask, accept))
    assert (tried.answer, tried.accepted, len(tried.frames)) == (1024, True, 2)


def test_a_sync_callback_inside_an_event_loop_needs_no_await():
    async def main():
        return low_resolution_first(receipt(), OPUS, lambda frame: frame.width, bool)

    assert asyncio.run(main()).answer == 512


def test_only_the_pages_that_need_it_get_an_image():
    pages = pdf_pages(pdf(WORDS, WORDS + RULES, SCAN, WORDS + BARS, WORDS + CURVE, ""), OPUS)
    assert [page.reason for page in pages] == ["", "", "no text", "figures", "figures", ""]
    assert pages[0].blocks() == [{"type": "text", "text": "Page 1\nTotal: 42"}]
    assert [block["type"] for block in pages[3].blocks("responses")] == ["input_text", "input_image"]
    assert (pages[2].frame.height, pages[2].frame.tokens) == (1400, 39 * 50)


def test_the_caller_may_choose_pages_and_images():
    document = pdf(WORDS, SCAN)
    assert [page.reason for page in pdf_pages(document, OPUS, images="always")] == ["asked", "no text"]
    assert pdf_pages(document, OPUS, images="never", pages=[2])[0].frame is None
    with pytest.raises(TurnmeterError, match="no page 3"):
        pdf_pages(document, OPUS, pages=[3])
    with pytest.raises(TurnmeterError, match="cannot be read"):
        pdf_pages(b"%PDF-1.4 and no more", OPUS)
