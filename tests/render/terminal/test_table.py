import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnmeter.render.terminal.table import Column, table


def names_drawn(names, width):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("turnmeter.render.terminal.table.screen_width", lambda: width)
        return table([Column("name", "name")], [{"name": name} for name in names]).splitlines()[1:]


def test_models_that_differ_only_at_the_end_show_their_ends():
    models = ["global.anthropic.claude-opus-5-5", "global.anthropic.claude-sonnet-5-5", "gpt-6"]
    assert names_drawn(models, 24) == ["…claude-opus-5-5", "…claude-sonnet-5-5", "gpt-6"]


def test_paths_that_differ_only_at_the_start_show_their_starts():
    paths = ["/ann/work/clients/shop/services/api", "/bob/work/clients/shop/services/api"]
    assert names_drawn(paths, 16) == ["…ann/work/clien…", "…bob/work/clien…"]


@given(st.lists(st.text("ab/-", min_size=1, max_size=30), min_size=2, max_size=12), st.integers(6, 20))
def test_different_names_stay_different_and_equal_ones_equal(endings, width):
    names = [f"global.anthropic.{ending}.latest" for ending in endings]
    drawn = names_drawn(names, width)
    assert len(set(drawn)) == len(set(names)) == len(set(zip(names, drawn, strict=True)))
    assert max(map(len, drawn)) <= width
