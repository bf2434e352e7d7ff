from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from turnmeter.agent.screen import Screen
from turnmeter.errors import TurnmeterError
from turnmeter.reports.images.cost import image_cost

OPUS = "claude-opus-5"
shares = st.floats(0, 1)


def blank(*size):
    return lambda: Image.new("L", size)


def red_box(frame):
    """Where the frame shows red, as a model would see it."""
    red, green, _ = Image.open(BytesIO(frame.data)).split()
    return Image.composite(Image.new("L", red.size), red, green).point(lambda x: 255 * (x > 127)).getbbox()


@given(
    model=st.sampled_from([OPUS, "claude-haiku-4-5", "gpt-5.4", "gpt-4o", "llava"]),
    points=st.tuples(st.integers(1, 1500), st.integers(1, 1000)),
    density=st.sampled_from([1, 1.25, 1.5, 2]) | st.floats(0.5, 3),
    box=st.none() | st.tuples(st.integers(1, 3000), st.integers(1, 3000)),
    spots=st.lists(st.tuples(shares, shares), min_size=20, max_size=20),
)
def test_any_point_maps_to_the_frame_and_back_within_half_a_pixel(model, points, density, box, spots):
    pixels = [max(1, round(side * density)) for side in points]
    screen = Screen(blank(*pixels), model, size=box, density=density)
    sides = [side / density for side in pixels]
    for spot in spots:
        point = [share * side for share, side in zip(spot, sides, strict=True)]
        back = screen.to_screen(*screen.to_frame(*point))
        for there, again, side, frame_side in zip(point, back, sides, screen.size, strict=True):
            assert abs(again - there) <= side / frame_side / 2 + 1e-9
    if model != "llava":
        seen = image_cost(screen.size, model)
        assert (seen.width, seen.height) == screen.size


@pytest.mark.parametrize(
    ("model", "pixels", "density", "size"),
    [
        (OPUS, (1920, 1080), 1, (1280, 720)),
        (OPUS, (2880, 1800), 2, (1280, 800)),
        (OPUS, (1600, 1200), 1, (1024, 768)),
        (OPUS, (1080, 1920), 1, (720, 1280)),
        (OPUS, (1600, 1200), 2, (800, 600)),
        ("gpt-5.5", (1920, 1080), 1, (1600, 900)),
    ],
)
def test_the_default_size_is_the_vendors(model, pixels, density, size):
    assert Screen(blank(*pixels), model, density=density).size == size


def test_a_pinned_size_is_cut_to_what_the_server_leaves_alone():
    frame = Screen(blank(1920, 1080), "claude-haiku-4-5", size="1920x1080").frame()
    assert (Image.open(BytesIO(frame.data)).size, frame.tokens) == ((1456, 819), 1560)


@pytest.mark.parametrize("density", [1, 1.5, 2])
def test_a_small_button_is_hit_from_the_frame_and_from_a_zoom(density):
    desktop = Image.new("RGB", (int(1920 * density), int(1080 * density)), "white")
    desktop.paste("red", [int(edge * density) for edge in (1500, 900, 1506, 906)])
    screen = Screen(lambda: desktop, OPUS, points=(1920, 1080))

    def centre(frame):
        left, top, right, bottom = red_box(frame)
        return (left + right) // 2, (top + bottom) // 2

    x, y = centre(screen.frame())
    zoom = screen.zoom([x - 100, y - 50, x + 100, y + 50])
    assert (zoom.width, zoom.height) == pytest.approx((300 * density, 150 * density), abs=1)
    assert screen.to_screen(x, y) == pytest.approx((1503, 903), abs=1.5)
    assert zoom.to_source(*centre(zoom)) == pytest.approx((1503, 903), abs=0.5)


def test_a_zoom_is_sent_at_its_own_size_and_never_above_a_frames():
    screen = Screen(blank(1024, 768), OPUS)
    assert screen.frame().tokens + screen.zoom([0, 0, 400, 300]).tokens == 1201
    retina = Screen(blank(2048, 1536), OPUS, density=2)
    assert retina.zoom([-5, 0, 2000, 2000]).tokens == 1036


def test_a_window_that_changes_shape_keeps_the_size_and_the_mapping():
    screen = Screen(None, OPUS)
    screen.frame(Image.new("L", (1920, 1080)))
    narrow = Image.new("RGB", (800, 1440), "white")
    narrow.paste("red", (400, 1000, 420, 1020))
    frame = screen.frame(narrow)
    assert (frame.width, frame.height) == (1280, 720)
    assert screen.to_screen(*red_box(frame)[:2]) == pytest.approx((400, 1000), abs=2)


def test_gemini_points_on_a_grid_of_a_thousand():
    screen = Screen(blank(1920, 1080), "gemini-3.5-flash")
    assert screen.to_screen(500, 250) == pytest.approx((960, 270))
    assert screen.to_frame(960, 270) == (500, 250)


def test_bad_coordinates_are_refused_in_words_fit_for_the_model():
    screen = Screen(blank(1024, 768), OPUS)
    with pytest.raises(TurnmeterError, match="outside the screenshot"):
        screen.to_screen(1500, 10)
    for region in ([5, 5, 5, 9], [9, 9, 5, 5], [2000, 0, 2100, 9], [1, 2, 3], [0, 0, float("nan"), 9]):
        with pytest.raises(TurnmeterError, match="a region is"):
            screen.zoom(region)
