"""The page in Chromium. What it shows is compared with the commands' JSON."""

import pytest
from page_helpers import VIEWS, named_log, serving

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect
pytestmark = pytest.mark.integration


def money(amount):
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def stat(tab, label):
    return tab.locator(f"dt:text-is('{label}') + dd")


def visit(tab, view):
    link = tab.locator(f"nav [href^='#view={view}']")
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


@pytest.fixture
def show(tab, turnmeter, tmp_path):
    """Writes a page and opens it. It may load nothing but itself."""
    file = tmp_path / "page.html"

    def show(place, *arguments):
        turnmeter("view", "-o", file, *arguments)
        tab.goto(f"{file.as_uri()}#{place}")

    yield show
    assert {url.split("#")[0] for url in tab.requests} == {file.as_uri()}


def test_every_view_shows_the_commands_figures(tab, show, turnmeter):
    def total(command, name):
        return money(turnmeter.json(command, "--demo")["total"][name])

    show("", "--demo")
    expect(stat(tab, "Spend")).to_have_text(total("report", "cost_usd"))
    tab.get_by_role("link", name="Cache", exact=True).click()
    expect(stat(tab, "Lost to misses")).to_have_text(total("cache", "cost_usd"))
    tab.get_by_role("button", name="time", exact=True).click()
    earliest = min(miss["time"] for miss in turnmeter.json("cache", "--demo")["misses"])
    expect(tab.locator(".card:has-text('Costliest') tbody tr").first).to_contain_text(earliest[11:16])
    tab.keyboard.press("5")
    expect(stat(tab, "Spent on images")).to_have_text(total("screens", "cost_usd"))
    tab.keyboard.press("6")
    expect(stat(tab, "Per completed task")).to_have_text(total("tasks", "cost_per_completed_task_usd"))
    for pair in turnmeter.json("compare", "--demo", "--by", "model")["comparisons"]:
        tab.get_by_label("Side").select_option(pair["side"])
        expect(tab.locator(".verdict b")).to_have_text(f"{round(pair['ratio'], 2):g}×")
    tab.keyboard.press("7")
    for point in turnmeter.json("whatif", "--demo", "--sweep", "compact-at=100k,200k")["sweep"]:
        expect(tab.locator(".card:has-text('Compact earlier') svg")).to_contain_text(
            money(point["replayed_usd"])
        )


def test_the_advice_is_that_of_the_command(tab, show, turnmeter):
    report = turnmeter.json("advise", "--demo")
    show("", "--demo")
    low, high = map(money, report["range_usd"])
    expect(tab.locator(".verdict")).to_contain_text(f"{money(report['saving_usd'])} ({low} to {high})")
    changes = report["advice"] + report["alternatives"]
    listed = tab.locator(".advice:not(.findings)")
    expect(listed.locator("h3")).to_have_text([x["change"] for x in changes])
    expect(listed.locator(".saving b")).to_have_text([money(x["saving_usd"]) for x in changes])
    lossless = listed.locator("li:has-text('loses nothing') h3")
    expect(lossless).to_have_text([x["change"] for x in changes if x["loses"] == "nothing"])
    tab.get_by_text("that no setting is sure to remove").click()
    expect(tab.locator(".findings .saving b")).to_have_text(
        [money(x["cost_usd"]) for x in report["findings"]]
    )
    expect(tab.get_by_text("list-price equivalents")).to_be_hidden()
    tab.get_by_text("minor note").last.click()
    expect(tab.get_by_text("list-price equivalents")).to_be_visible()


def test_the_flame_graph_zooms_searches_and_switches(tab, show, turnmeter):
    rows = {row["kind"]: row for row in turnmeter.json("profile", "--demo")["rows"]}
    locks = turnmeter.json("profile", "--demo", "--by", "target", "--target", "*lock.json")["total"]
    show("view=profile", "--demo")
    tab.keyboard.press("/")
    tab.keyboard.type("lock.json")
    expect(tab.get_by_role("heading", name="matches")).to_contain_text(money(locks["cost_usd"]))
    expect(tab.locator(".flame .dim").first).to_be_attached()
    tab.get_by_label("Search").fill("")
    tab.get_by_role("button", name="By content").click()
    tab.locator(".flame g[name^='tool definition'] rect").click()
    expect(tab.locator(".readout")).to_contain_text(money(rows["tool definition"]["cost_usd"]))
    tab.get_by_role("button", name="Carry", exact=True).click()
    tab.reload()
    expect(tab.locator(".readout span").first).to_contain_text(money(rows["tool definition"]["carry_usd"]))
    tab.locator(".flame").press("Escape")
    expect(tab.get_by_role("heading", name="Inside all")).to_be_visible()
    for key in ("ArrowDown", "Enter"):
        tab.locator(".flame").press(key)
    expect(tab.get_by_role("heading", name="Inside tool result")).to_be_visible()


def test_a_key_that_follows_at_once_acts_on_the_new_picture(tab, show):
    show("view=profile&order=content", "--demo")
    expect(tab.locator(".flame rect").first).to_be_visible()
    tab.locator(".flame").evaluate("""async (graph) => {
        for (const key of ["ArrowDown", "Enter", "ArrowDown", "Enter", "Escape"]) {
            graph.dispatchEvent(new KeyboardEvent("keydown", { key }));
            await null;  // no event of the browser's own comes in between
        }
    }""")
    expect(tab.get_by_role("heading", name="Inside tool result")).to_be_visible()


def test_a_session_s_area_is_its_bill_and_a_layer_says_what_it_cost(tab, show, turnmeter, home):
    named_log(home, "/code/shop", "Read", "cart.py")
    session = turnmeter.json("session")
    show("view=session")
    expect(stat(tab, "Session")).to_have_text(money(session["total"]["cost_usd"]))
    tab.wait_for_function("() => document.querySelector('canvas')?.width > 300")
    missed_share = tab.locator("canvas").evaluate("""(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const painted = new Uint32Array(data.buffer).filter(Boolean);
        const last = new Set(Array.from({ length: canvas.height }, (_, y) =>
            new Uint32Array(data.buffer)[(y + 1) * canvas.width - 1]));
        return painted.filter((pixel) => last.has(pixel)).length / painted.length;
    }""")
    assert missed_share == pytest.approx(0.19125 / 0.39375, abs=0.01)  # the miss: 30,200 written and 100 out
    box = tab.locator(".surface").bounding_box()
    right, high = box["x"] + box["width"] - 20, box["y"] + 0.3 * box["height"]
    tab.mouse.click(right, high)
    read = next(x for x in session["heaviest_blocks"] if x["kind"] == "tool result")
    expect(tab.locator(".readout")).to_contain_text(
        f"Read cart.py/code/shop/cart.py{money(read['cost_usd'])}"
    )
    expect(tab.get_by_role("tooltip")).to_contain_text("idle")
    tab.mouse.down()
    tab.mouse.move(box["x"] + 0.48 * box["width"], high)
    tab.mouse.up()
    assert "calls=2-3" in tab.evaluate("location.hash")
    tab.locator(".surface").press("Escape")
    expect(tab.locator(".readout")).to_contain_text("Click a layer")


def test_names_stay_text(tab, show, turnmeter, home):
    name = "</script><!--<img src=x onerror=alert(1)>\x1b[31m\u202e&amp;"
    named_log(home, f"/code/{name}", name, name, session=name.replace("/", ""))
    sheet = home / ".claude" / "runs.csv"
    sheet.write_text(
        "task,tag:config,model,time,input,output,outcome\n"
        + "".join(f'{n},"{n}{name}",claude-opus-5,2026-07-14,100,10,pass\n' for n in range(2)),
        "utf-8",
    )
    show("", home / ".claude")
    for view in VIEWS:
        tab.evaluate(f"location.hash = 'view={view}&search=img'")
        expect(tab.locator("nav [aria-current]")).to_have_attribute("href", f"#view={view}")
        if view in ("overview", "profile", "session", "cache", "tasks"):
            expect(tab.locator("main")).to_contain_text("<img src=x onerror=alert(1)>\ufffd[31m\ufffd&amp;")
        assert tab.locator("img").count() == 0
        assert not {"\x1b", "\u202e"} & set(tab.locator("main").text_content())


@pytest.mark.parametrize("arguments", [(), ("--demo",)], ids=["empty", "demo"])
def test_a_narrow_screen_in_either_theme(tab, show, arguments):
    tab.set_viewport_size({"width": 360, "height": 700})
    show("", *arguments)
    for view in VIEWS:
        visit(tab, view)
        expect(tab.locator("main .card" if arguments else "main .empty p").first).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
    light = tab.evaluate("getComputedStyle(document.body).color")
    tab.keyboard.press("t")
    expect(tab.locator("body")).not_to_have_css("color", light)


def test_the_live_page_filters_and_replays(tab, turnmeter):
    chosen = ("--demo", "--project", "storefront")
    with serving("--demo", "--no-open") as address:
        tab.goto(address)
        tab.get_by_label("project").select_option(label="storefront")
        expect(stat(tab, "Spend")).to_have_text(money(turnmeter.json("report", *chosen)["total"]["cost_usd"]))
        assert "token" not in tab.url
        tab.get_by_role("button", name="More filters").click()
        tab.get_by_label("subagent").select_option("main")
        of_main = turnmeter.json("report", *chosen, "--subagent", "main")["total"]
        expect(stat(tab, "Spend")).to_have_text(money(of_main["cost_usd"]))
        tab.get_by_label("subagent").select_option("")
        tab.get_by_role("link", name="What if").click()
        tab.get_by_label("compact at").fill("120k")
        tab.get_by_label("ttl", exact=True).fill("1h")
        tab.keyboard.press("Enter")
        replay = turnmeter.json("whatif", *chosen, "--compact-at", "120k", "--ttl", "1h")
        expect(stat(tab, "With these settings")).to_have_text(money(replay["replayed_usd"]))
        tab.reload()
        expect(stat(tab, "With these settings")).to_have_text(money(replay["replayed_usd"]))
        for view in VIEWS:
            visit(tab, view)
            expect(tab.locator("main .card, main .empty h2").first).to_be_visible()
            expect(tab.locator("[aria-busy=true], .error")).to_have_count(0)
        assert all(url.startswith(address.split("#")[0]) for url in tab.requests)
