import csv
import errno
import shutil
import subprocess

import pytest
from openpyxl import load_workbook

NAMES = '=HYPERLINK("x")', "*", "<r>a&b</r>", "Total"
CALLS = """task,attempt,model,time,input,short write,long write,cache read,output,fee,outcome,config
"=HYPERLINK(""x"")",1,claude-sonnet-4-6,2026-07-14T23:59:59.9999Z,1000,2000,4000,10000,500,0.25,fail,v1
"=HYPERLINK(""x"")",2,claude-sonnet-4-6,2026-07-15T10:00:00Z,1000000,0,0,0,0,,pass,v2
*,1,a-model-of-our-own,2026-07-15T11:00:00Z,700,0,0,0,300,,pass,v1
<r>a&b</r>,1,gpt-5.4,2026-07-15T12:00:00Z,100000,0,0,0,0,,,v1
Total,1,gpt-5.4,2026-07-15T12:00:00Z,100000,0,0,0,0,,,v1
"""
FIRST = (1000 * 3 + 2000 * 3.75 + 4000 * 6 + 10000 * 0.3 + 500 * 15) / 1e6 + 0.25
BILL = FIRST + 3 + 0.25 + 0.25
KEPT = "calls", "input", "cache_write", "long_write", "cache_read", "output", "cost_usd", "unpriced_tokens"

needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls.csv").write_text(CALLS)
    return tmp_path / "calls.csv"


def by_day(turnmeter, *paths):
    rows = turnmeter.json("report", "--by", "day,model", *paths)["rows"]
    return {(row["day"], row["model"], name): row[name] for row in rows for name in KEPT}


def recalculated(path, change=lambda book: None):
    """openpyxl drops every stored result, so LibreOffice has to work each one out."""
    book = load_workbook(path)
    change(book)
    book.save(bare := path.with_name("bare.xlsx"))
    folder = path.parent / "recalculated"
    command = ["soffice", "--headless", "--convert-to", "xlsx", "--outdir", folder, bare]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return folder / bare.name


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_export_reads_back_to_the_same_figures_and_counts_once(turnmeter, calls, name):
    turnmeter("ledger", "export", calls, "-o", out := calls.with_name(name))
    assert turnmeter("report", out).stderr == ""
    assert by_day(turnmeter, out) == by_day(turnmeter, out, calls) == by_day(turnmeter, calls)
    assert turnmeter.json("report", out)["total"]["cost_usd"] == pytest.approx(BILL)
    again = turnmeter("ledger", "export", out).stdout
    assert [row["task"].lstrip("'") for row in csv.DictReader(again.splitlines())][1:] == list(NAMES)


def test_real_logs_read_back_to_the_same_figures(turnmeter, current_clients, tmp_path):
    logs = [next(current_clients.rglob(name)) for name in (".claude", ".codex")]
    turnmeter("ledger", "export", *logs, "-o", out := tmp_path / "out.xlsx")
    assert by_day(turnmeter, out) == by_day(turnmeter, out, *logs) == by_day(turnmeter, *logs)


def test_a_name_like_a_formula_stays_text(turnmeter, calls):
    assert turnmeter("ledger", "export", calls).stdout.splitlines()[1].startswith("\"'=HYPERLINK")
    turnmeter("ledger", "export", calls, "-o", out := calls.with_name("out.xlsx"))
    book = load_workbook(out)
    for cell in book["Calls"]["A2"], book["Tasks"]["A3"]:
        assert (cell.data_type, cell.value) == ("s", NAMES[0])


@needs_libreoffice
def test_libreoffice_arrives_at_the_ledgers_totals(turnmeter, calls):
    turnmeter("ledger", "export", calls, "-o", out := calls.with_name("out.xlsx"))
    fresh = recalculated(out)
    for path in out, fresh:
        total, first, own, *_ = load_workbook(path, data_only=True)["Tasks"].iter_rows(2, values_only=True)
        assert total[1:] == pytest.approx((5, 2, 5, 0.25, BILL, 1000, BILL / 2))
        assert first[1:] == pytest.approx((2, 1, 2, 0.25, FIRST + 3, 0, FIRST + 3))
        assert own[5:7] == (0, 1000)
    assert by_day(turnmeter, fresh) == by_day(turnmeter, calls)


@needs_libreoffice
def test_the_totals_follow_a_changed_rate(turnmeter, calls):
    def change(book):
        book["Rates"]["F2"] = 4  # Sonnet's input, from 3
        book["Rates"]["F3"] = book["Rates"]["J3"] = 10  # the unpriced model's input and output

    turnmeter("ledger", "export", calls, "-o", out := calls.with_name("out.xlsx"))
    changed = recalculated(out, change)
    total = load_workbook(changed, data_only=True)["Tasks"][2]
    assert (total[5].value, total[6].value) == pytest.approx((BILL + 1.001 + 0.01, 0))
    assert turnmeter.json("report", changed)["total"]["cost_usd"] == pytest.approx(BILL + 1.011)


def test_parquet_keeps_unknown_apart_from_zero(turnmeter, calls):
    parquet = pytest.importorskip("pyarrow.parquet")
    turnmeter("ledger", "export", calls, "-o", out := calls.with_name("out.parquet"))
    table = parquet.read_table(out).to_pydict()
    assert table["cost_usd"] == pytest.approx([FIRST, 3, None, 0.25, 0.25])
    assert table["tag:config"] == ["v1", "v2", "v1", "v1", "v1"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_empty_selection_gives_the_titles(turnmeter, calls, name):
    turnmeter("ledger", "export", calls, "--since", "2026-09", "-o", out := calls.with_name(name))
    assert turnmeter.tokens(out) == (0, 0, 0, 0)


def test_the_input_is_never_overwritten(turnmeter, calls):
    turnmeter("ledger", "export", calls, "-o", calls, exit_code=2)
    assert calls.read_text() == CALLS


def test_a_failed_export_leaves_the_earlier_file(turnmeter, calls, tmp_path, monkeypatch):
    def fill_the_disk(rows, file):
        file.write("task")
        raise OSError(errno.ENOSPC, "No space left on device")

    target = tmp_path / "out.csv"
    target.write_text("last month")
    monkeypatch.setattr("turnmeter.cli.commands.export.write_csv", fill_the_disk)
    assert "No space left" in turnmeter("ledger", "export", calls, "-o", target, exit_code=1).stderr
    assert (target.read_text(), len(list(tmp_path.iterdir()))) == ("last month", 2)


def test_calls_are_listed_by_time_and_too_many_are_not_drawn(turnmeter, calls, monkeypatch):
    monkeypatch.setattr("turnmeter.cli.commands.report.MAX_CALLS_DRAWN", 4)
    assert "--csv" in turnmeter("report", calls, "--by", "call", exit_code=1).stderr
    rows = csv.DictReader(turnmeter("report", calls, "--by", "call", "--csv").stdout.splitlines())
    assert [int(row["input"]) for row in rows] == [1000, 1_000_000, 700, 100_000, 100_000]
