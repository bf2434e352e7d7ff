import json
from pathlib import Path

import pytest
from page_helpers import named_log

SPEEDSCOPE = (
    Path(__file__).parents[2] / "web" / "node_modules" / "speedscope" / "dist" / "release" / "index.html"
)


def test_stacks_run_from_project_to_target_unless_by_is_given(home, turnmeter, tmp_path):
    def stacks(*arguments):
        turnmeter("profile", "--speedscope", tmp_path / "bill.json", *arguments)
        file = json.loads((tmp_path / "bill.json").read_text())
        cost, *parts = (sum(profile["weights"]) for profile in file["profiles"])
        assert cost == pytest.approx(0.39375) == sum(parts)  # 60,200 written, 20,000 read and 300 out
        return [[file["shared"]["frames"][at]["name"] for at in x] for x in file["profiles"][0]["samples"]]

    named_log(home, "/code/shop", "Read", "cart.py")
    assert ["/code/shop", "s1", "main", "tool result", "Read", "/code/shop/cart.py"] in stacks()
    assert ["/code/shop", "s1", "main", "output"] in stacks()
    assert ["Read"] in stacks("--by", "tool")


@pytest.mark.integration
@pytest.mark.skipif(not SPEEDSCOPE.exists(), reason="speedscope is absent; run npm ci in web/")
def test_speedscope_shows_the_bill(browser, turnmeter, tmp_path):
    turnmeter("profile", "--demo", "--by", "user,kind,tool", "--speedscope", tmp_path / "bill.json")
    total = turnmeter.json("report", "--demo")["total"]["cost_usd"]
    tab = browser.new_page()
    tab.goto(SPEEDSCOPE.as_uri())
    tab.set_input_files("input[type=file]", tmp_path / "bill.json")
    tab.get_by_text("Cost in dollars").first.wait_for()
    tab.get_by_text("Sandwich").click()
    tab.get_by_role("columnheader", name="Total").click()
    assert float(tab.get_by_text("(100%)").first.inner_text().split()[0]) == pytest.approx(total, abs=0.001)
