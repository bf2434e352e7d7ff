import os
import stat
import sys
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2
import pytest
from page_helpers import named_log, serving


@pytest.fixture
def live(home):
    named_log(home, "/code/shop", "Read", "cart.py")
    with serving("--no-open") as address:
        base, token = address.split("#token=")
        with httpx2.Client(base_url=base, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
            yield client


def test_figures_need_the_token_and_the_page_s_own_host_and_origin(live):
    def status(path="figures?section=overview", **headers):
        return live.get(path, headers=headers).status_code

    port = live.base_url.port
    assert live.base_url.host == "127.0.0.1"
    assert status() == status(Origin=f"http://127.0.0.1:{port}") == status(Host=f"localhost:{port}") == 200
    assert status(Authorization="") == status(Authorization="Bearer guess") == 401
    assert status(Host=f"other.example:{port}") == status("/", Host="other.example") == 403
    assert {status(Origin=x) for x in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}")} == {
        403
    }
    assert status("elsewhere") == live.post("figures").status_code == 404
    document = httpx2.get(live.base_url).text
    assert "/code/shop" not in document and live.headers["Authorization"].split()[1] not in document


def test_it_follows_the_logs_and_leaves_the_ledger_free(live, home, turnmeter):
    def total(**filters):
        return live.get("figures", params={"section": "overview", **filters}).json()["figures"]["total"]

    assert total()["calls"] == 3
    named_log(home, "/code/blog", "Read", "post.md", session="s2")
    assert turnmeter.json("report")["total"] == total()
    assert (total()["calls"], total(project="blog")["calls"], total(until="2026-07-13")["calls"]) == (6, 3, 0)
    for wrong, message in (
        ({"section": "overview", "since": "soon"}, "not a date"),
        ({"section": "whatif", "ttl": "3h"}, "5m and 1h"),
        ({"section": "books"}, "no such section"),
    ):
        answer = live.get("figures", params=wrong)
        assert answer.status_code == 400 and message in answer.text


def test_a_dimension_with_several_labels_has_a_menu_whose_items_filter(live, home):
    def figures(section, **filters):
        return live.get("figures", params={"section": section, **filters}).json()["figures"]

    assert figures("menus")["menus"] == []
    named_log(home, "/code/blog", "Read", "post.md", session="s2", gitBranch="draft", version="9.9.9")
    menus = {menu["dimension"]: menu["labels"] for menu in figures("menus")["menus"]}
    assert set(menus) == {"project", "session", "branch", "version"}
    assert sorted(menus["project"]) == ["/code/blog", "/code/shop"]
    for name, labels in menus.items():
        assert [figures("overview", **{name: label})["total"]["calls"] for label in labels] == [3, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes and file modes")
def test_the_browser_s_command_line_holds_no_token(monkeypatch, tmp_path):
    os.mkfifo(told := tmp_path / "told")
    monkeypatch.setenv("BROWSER", f"sh -c 'echo \"$0\" > {told}' %s")
    with serving() as address:
        opened = told.read_text().strip()
        doorway = url2pathname(urlsplit(opened).path)
        assert address.split("=")[1] not in opened
        assert stat.S_IMODE(os.stat(doorway).st_mode) == 0o600
        with open(doorway) as file:
            assert address in file.read()
    assert not os.path.exists(doorway)


def test_the_document_which_needs_no_token_names_no_filter(home):
    named_log(home, "/code/zebra", "Read", "cart.py")
    with serving("--no-open", "--project", "zebra") as address:
        assert "zebra" not in httpx2.get(address, timeout=60).text
