import csv
import struct
import zlib

import pytest
from pdf_helpers import BARS, SCAN, WORDS, pdf
from PIL import Image

from turnmeter import pdf_pages

OPUS = "--model", "claude-opus-5"


def one(turnmeter, *arguments):
    (image,) = turnmeter.json("image", *arguments)["images"]
    return image


def test_models_side_by_side(turnmeter):
    images = turnmeter.json("image", "1920×1080", "--model", "claude-haiku-4-5,gpt-4o", *OPUS)["images"]
    assert [(x["width"], x["height"], x["tokens"]) for x in images] == [
        (1456, 819, 1560),
        (1365, 768, 1105),
        (1920, 1080, 2691),
    ]
    assert images[2]["smaller"] == {"width": 1904, "height": 1071, "tokens": 68 * 39}


def test_forty_screenshots_are_paid_for_820_times_or_128_with_a_cache(turnmeter):
    image = one(turnmeter, "1024x768", *OPUS, "--steps", 40)
    assert image["steps_tokens"] == 849_520
    assert image["steps_uncached_usd"] == pytest.approx(820 * image["cost_usd"])
    assert image["steps_cached_usd"] == pytest.approx(128 * image["cost_usd"])


def test_the_drawing_explains_and_warns(turnmeter):
    drawn = turnmeter("image", "3840x2160", *OPUS, "--steps", 21).stdout
    for part in (
        "92 × 52 patches",
        "beyond 20 images the limit is 2,000",
        "recompressing an image saves nothing",
    ):
        assert part in drawn
    assert not one(turnmeter, "3840x2160", *OPUS, "--steps", 20)["broken_limits"]
    assert "limit is 30,000" in one(turnmeter, "8000x8000", "--model", "gpt-6-astra")["broken_limits"][0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.PNG", {}),
        ("a.JPG", {"progressive": True}),
        ("a.gif", {}),
        ("lossy.webp", {}),
        ("lossless.WEBP", {"lossless": True}),
        ("extended.webp", {"icc_profile": b"none"}),
        ("misnamed.png", {"format": "JPEG"}),
    ],
)
def test_formats(turnmeter, tmp_path, name, options):
    Image.new("RGB", (400, 300), "red").save(tmp_path / name, **options)
    image = one(turnmeter, tmp_path, *OPUS)
    assert (image["width"], image["height"], image["tokens"], image["warnings"]) == (400, 300, 165, [])


@pytest.mark.parametrize("name", ["photo.jpeg", "photo.png"])
def test_a_rotated_photo_is_sized_upright(turnmeter, tmp_path, name):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (400, 300)).save(tmp_path / name, exif=tags)
    image = one(turnmeter, tmp_path / name, *OPUS)
    assert (image["width"], image["height"]) == (300, 400)
    assert "rotation tag" in image["warnings"][0]


def test_a_huge_image_is_sized_from_its_header_alone(turnmeter, tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0)
    chunks = struct.pack(">I17sII4s", 13, header, zlib.crc32(header), 1 << 30, b"IDAT")
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    image = one(turnmeter, tmp_path / "huge.png", *OPUS)
    assert image["broken_limits"] == ["a side of 100,000 px; the limit is 8,000"]
    assert "cut short" in image["warnings"][0]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "damaged"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "damaged"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "damaged"),
        (b"GIF89a\0\0\0\0", "not an image size"),
        (b"hello", "not a PNG, JPEG, GIF or WebP"),
    ],
)
def test_a_bad_file_stops_the_command_only_when_it_is_named(turnmeter, tmp_path, content, complaint):
    (tmp_path / "bad.png").write_bytes(content)
    Image.new("L", (28, 28)).save(tmp_path / "=good.png")
    assert complaint in turnmeter("image", tmp_path / "bad.png", exit_code=1).stderr
    result = turnmeter("image", tmp_path, *OPUS, "--csv")
    assert complaint in result.stderr
    assert [row["tokens"] for row in csv.DictReader(result.stdout.splitlines())] == ["1"]


def test_a_folder_has_totals_and_the_limits_of_one_request(turnmeter, tmp_path):
    for number in range(21):
        Image.new("1", (2016, 28)).save(tmp_path / f"{number}.png")
    drawn = turnmeter("image", tmp_path, *OPUS).stdout
    assert "1,512" in drawn and "refuses all in one request" in drawn


@pytest.mark.parametrize(
    ("arguments", "exit_code", "complaint"),
    [
        ((), 2, "Give a size"),
        (("0x10",), 1, "not an image size"),
        (("1920",), 1, "not a file, nor a size"),
        (("9x9", "--model", "llava"), 1, "no image rule is known for 'llava'"),
        (("9x9", "--model", "gpt-4o", "--detail", "original"), 1, "only low, high, auto"),
        (("9x9", "--since", "7d"), 2, "need --calibrate"),
    ],
)
def test_mistakes(turnmeter, arguments, exit_code, complaint):
    assert complaint in turnmeter("image", *arguments, exit_code=exit_code).stderr


def test_a_pdf_is_priced_as_text_and_as_images(turnmeter, tmp_path):
    path = tmp_path / "report.PDF"
    path.write_bytes(pdf(WORDS, SCAN, WORDS + BARS))
    rows = {row["form"]: row for row in turnmeter.json("image", path, *OPUS, "--steps", 3)["pdfs"]}
    page = 39 * 50  # 1082×1400 px, in patches of 28
    images = {form: row["image_tokens"] for form, row in rows.items()}
    assert images == {"text": 0, "needed": 2 * page, "images": 3 * page, "both": 3 * page}
    assert 15 < rows["text"]["tokens"] < 50
    assert rows["both"]["tokens"] == rows["text"]["tokens"] + rows["images"]["tokens"]
    for row in rows.values():
        assert row["cost_usd"] == pytest.approx(row["tokens"] * 5e-6)
        assert row["steps_uncached_usd"] == pytest.approx(6 * row["cost_usd"])
    assert "loses content on 2 pages (figures, no text)" in turnmeter("image", path).stdout


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "gpt-4o", "gpt-5.5", "gemini-3.5-flash"])
def test_a_pdf_is_priced_as_the_library_sends_it(turnmeter, tmp_path, model):
    path = tmp_path / "no-suffix"
    path.write_bytes(pdf(SCAN))
    rows = turnmeter.json("image", path, "--model", model)["pdfs"]
    assert rows[1]["image_tokens"] == pdf_pages(path, model)[0].frame.tokens


def test_pdfs_beside_images_and_beyond_limits(turnmeter, tmp_path):
    path = tmp_path / "long.pdf"
    path.write_bytes(pdf(*[WORDS] * 101))
    output = turnmeter("image", "28x28", path, "--model", "claude-haiku-4-5", "--csv").stdout
    rows = list(csv.DictReader(output.splitlines()))
    assert [row["form"] for row in rows] == ["", "text", "needed", "images", "both"]
    assert ["the limit is 100" in row["broken_limits"] for row in rows] == [False] * 3 + [True] * 2

    path.write_bytes(b"%PDF-1.4 and no more")
    assert "long.pdf cannot be read" in turnmeter("image", path, exit_code=1).stderr
