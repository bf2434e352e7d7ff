"""Long images are cut into tiles that the model can read."""

from io import BytesIO
from itertools import pairwise

import pytest
from PIL import Image

from turnmeter import Frame, image_cost, prepare_image

OPUS = "claude-opus-5"


def page(size=(1280, 12000)):
    return Image.new("L", size, "white")


@pytest.mark.parametrize(
    ("model", "width"),
    [
        (OPUS, 1280),
        ("claude-haiku-4-5", 1092),
        ("gpt-5.5", 1280),
        ("gpt-4o", 768),
        ("gemini-3.5-flash", 1280),
    ],
)
def test_tiles_cover_a_tall_page_and_reach_the_model_as_they_are(model, width):
    tiles = prepare_image(page((1280, 16000)), model)
    assert (tiles[0].region[1], tiles[-1].region[3]) == (0, 16000)
    assert all(upper.region[3] - lower.region[1] >= 60 for upper, lower in pairwise(tiles))
    seen = [image_cost(tile.data, model) for tile in tiles]
    assert all(cost.width == pytest.approx(width, abs=2) and cost.height <= 2000 for cost in seen)
    assert tiles.tokens == sum(cost.tokens for cost in seen)
    assert len(tiles.blocks()) == len(tiles)


def test_a_mark_on_a_tile_maps_back_to_the_page():
    picture = page((12000, 900))
    picture.putpixel((11000, 500), 0)
    tile = prepare_image(picture, OPUS, crop=(100, 100, 12000, 900))[-1]
    x, y, _, _ = Image.open(BytesIO(tile.data)).convert("L").point(lambda level: level < 128).getbbox()
    assert tile.to_source(x, y) == (11000, 500)


@pytest.mark.parametrize("size", [(1170, 2532), (3840, 1080), (6000, 4000), (1280, 3600), (2400, 100)])
def test_an_image_that_is_readable_whole_stays_one_frame(size):
    frame = prepare_image(page(size), OPUS)
    assert isinstance(frame, Frame) and frame.blocks() == [frame.block()]


def test_the_caller_may_limit_or_refuse_tiles():
    assert prepare_image(page(), OPUS, tile=False).width == 275
    assert prepare_image(page(), "gpt-4o", detail="low").tokens == 85
    tiles = prepare_image(page(), OPUS, size="1024x1024")
    assert all(1020 <= tile.width <= 1024 and tile.height <= 1024 for tile in tiles)
    with pytest.raises(AttributeError, match=r"send \.blocks\(\)"):
        tiles.block()


def test_blank_ends_are_trimmed_before_tiling():
    picture = page()
    picture.paste(0, (108, 5008, 1092, 5492))
    frame = prepare_image(picture, OPUS, trim=True)
    assert (frame.region, frame.width) == ((100, 5000, 1100, 5500), 1000)


@pytest.mark.parametrize("size", [(200, 100_000), (1, 60_000)])
def test_there_are_at_most_twenty_tiles(size):
    tiles = prepare_image(page(size), OPUS)
    assert (len(tiles), tiles[-1].region[3]) == (20, size[1])
