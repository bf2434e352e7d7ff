from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats import sheet
from turnmeter.ingest.formats.sheet.numbers import decimal_mark, number
from turnmeter.ingest.log import Log
from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Flag, Meter

CLEAN = """task,attempt,step,model,time (UTC),input,cache_write,cache_read,output,input_rate,tool_fee,outcome
café,1,1,gpt-5.4,2026-07-14 09:30,1200,10000,0,500,3.125,0.25,
café,1,2,gpt-5.4,2026-07-14 09:31,30,1500,10000,1250,3.125,,pass
"""


class Read:
    def __init__(self, path):
        log = Log(str(path))
        assert sheet.recognises(log)
        self.threads = list(sheet.read(log))
        self.calls = [call for thread in self.threads for call in thread.calls]
        self.counts = [(call.input, call.cache_write, call.cache_read, call.output) for call in self.calls]
        self.problems = [f"{problem.line}: {problem.reason}" for problem in log.problems]
        self.attempts = [(t.attempt.task, len(t.calls), t.attempt.success) for t in self.threads if t.attempt]


@pytest.fixture
def read(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "calls.csv").write_bytes(text.encode(encoding))
        return Read(tmp_path / "calls.csv")

    return saved


GERMAN = """Kosten im Juli

Aufgabe;Versuch;Schritt;Modell;Datum;Zeit (UTC);Eingabe;Cache Write;\
Cache Read;Ausgabe;Preis Eingabe;Gebühr;Ergebnis
café;1;1;gpt-5.4;14.07.2026;09:30;1.200;10.000;-;500;3,125;0,25 $;
;;2;;14.07.2026;09:31;30;1.500;10.000;1.250;3,125;;Ja
Insgesamt;;;;;;1.230;11.500;10.000;1.750;;;
"""
TYPED = """Task\tTry\tStep\tModel\tTime UTC\tInput tokens\tCache writes\tCache reads\t\
Output tokens\tInput ($/1K)\tFees\tResult
café\t1\t2\tgpt-5.4\t7/14/26 9:31 AM\t30\t1,500\t10k\t1 250\t$0.003125\t\tPASS.
café\t1\t1\tgpt-5.4\t14 Jul 2026 9:30\t1.2k\t10,000\t\t500\t$0.003125\t$.25\t
Total\t\t\t\t\t1230\t\t\t1750
"""


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(CLEAN, "utf-8"), (CLEAN, "utf-8-sig"), (GERMAN, "cp1252"), (GERMAN, "utf-8"), (TYPED, "utf-16")],
    ids=["clean", "bom", "german-windows", "german", "typed"],
)
def test_one_table_however_it_is_typed(read, text, encoding):
    found = read(text, encoding)
    assert found.counts == [(1200, 10000, 0, 500), (30, 1500, 10000, 1250)]
    assert found.attempts == [("café", 2, True)]
    first = found.calls[0]
    assert first.time == datetime(2026, 7, 14, 9, 30, tzinfo=UTC).timestamp()
    assert (first.setup.rates.input, first.meters) == (3_125_000, {Meter.STATED_FEE: DOLLAR // 4})
    assert found.problems == []


@given(st.integers(0, 10**11), st.sampled_from([",.", ".,", "\xa0,", "'."]))
def test_any_amount_in_any_locale(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert number(text, decimal_mark([], [text], ";")) * 100 == cents


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model;input;output;fee\nm;1;1;1.250", "line 2, column 'fee': 1.250 may have three decimals"),
        ("date,input,output\n03/04/2026,1,1", "03/04/2026 may have the day or the month first"),
        ("time,input,output\n2026-07-14 09:00 CST,1,1", "give an offset"),
        ("input,cached,output\n900,800,1", "`total input` or `uncached input`"),
        ("input,output,input price\n1,1,0.000003", "per token"),
        ("input,output,Eingabe,model\n1,1,1,m", "mean the same"),
        ("task,model,input\nt,m,1", "no column holds the output"),
        ('task,input,output\n"a,1,1\nb,1,1\nc,1,1\n', "line 2: a quotation mark is not closed"),
    ],
)
def test_doubt_is_a_message_and_not_a_guess(read, text, message):
    with pytest.raises(TurnmeterError, match=message):
        read(text)


def test_one_date_settles_the_order_of_all(read):
    days = [call.time for call in read("date,input,output\n03/04/2026,1,1\n13/04/2026,1,1").calls]
    assert days[1] - days[0] == 10 * 86400


@pytest.mark.parametrize(
    "text",
    [
        "prompt_tokens,cached_tokens,completion_tokens\n900,800,5",
        "input_tokens,cached_tokens,output_tokens,total_tokens\n900,800,5,905",
        "input,cached,output\n100,800,5",
        "input,cache read,output\n100,800,5",
    ],
)
def test_input_with_or_without_its_cached_part(read, text):
    assert read(text).counts == [(100, 0, 800, 5)]


@pytest.mark.parametrize(
    "text",
    [
        "input,output,input rate (EUR),fee\n1,1,3,2",
        "input,output,input rate,fee\n1,1,3 €,2",
        "input,output,input rate,fee,currency\n1,1,3,2,EUR",
        "input,output,input rate,fee\n,,€ per 1M,€\n1,1,3,2",
        "Prices in CAD\ninput,output,input rate,fee\n1,1,3,2",
        "input,output,input rate,fee\n1,1,R$ 3,R$ 2",
    ],
)
def test_other_currencies_are_never_dollars(read, text):
    found = read(text)
    assert [(call.setup.rates, call.meters) for call in found.calls] == [(None, None)]
    assert ["not dollars" in problem for problem in found.problems] == [True, True]


def test_a_workbook_with_a_summary_an_error_and_a_currency_format(tmp_path):
    book = Workbook()
    for row in ["task", "input", "output"], ["a", 1200, 5]:
        book.active.append(row)
    calls = book.create_sheet("July")
    for row in ["task", "model", "input", "output", "fee"], ["a", "m", 1200, 5, 1.25], ["a", "m", "#REF!", 5]:
        calls.append(row)
    calls["E2"].number_format = "#,##0.00\\ [$€-407]"
    book.save(tmp_path / "calls.xlsx")
    found = Read(tmp_path / "calls.xlsx")
    assert [(call.input, call.meters, call.flags & Flag.NO_USAGE) for call in found.calls] == [
        (1200, None, 0),
        (0, None, Flag.NO_USAGE),
    ]
    assert len(found.problems) == 3


def test_what_is_left_out_is_named(read):
    found = read("model,input,output,cache stuff\nm,1,200,5,0\nm,about 9,5,0\nm,7,5,0")
    assert [problem.split(";")[0] for problem in found.problems] == [
        "0: column 'cache stuff' is not understood and is left out",
        "2: the row has more cells than there are titles",
        "3: 'input' is not a number",
    ]


def test_steps_that_start_again_are_another_attempt(read):
    found = read("task,step,input,output,success\nsum up,1,9,1,\nsum up,2,9,1,no\nsum up,1,9,1,yes\nb,1,9,1,")
    assert found.attempts == [("sum up", 2, False), ("sum up", 1, True), ("b", 1, None)]
    assert len({thread.attempt.id for thread in found.threads}) == 3


def test_a_copy_counts_once_and_equal_rows_of_different_runs_do_not_merge(tmp_path, turnmeter):
    start = "task,input,output\na,100,1\na,100,1\n"
    for name, last in ("a.csv", "b,7,1"), ("copy.csv", "b,7,1"), ("other.csv", "b,8,1"):
        (tmp_path / name).write_text(start + last)
    assert turnmeter.tokens(tmp_path) == (415, 0, 0, 6)


def test_stated_rates_and_fees_make_the_bill(tmp_path, turnmeter):
    (path := tmp_path / "a.csv").write_text(
        "model,input,output,input rate,output rate,fee\nmine,75000,3000,1,5,2"
    )
    assert turnmeter.json("report", path)["total"]["cost_usd"] == pytest.approx(0.075 + 0.015 + 2)
    assert sum(row["cost_usd"] for row in turnmeter.json("profile", path)["rows"]) == pytest.approx(2.09)


@pytest.mark.parametrize(
    "content", [b"", b"task,input,output\na,hello,world\n", b"\x89PNG\r\n\x1a\n\0", b"PK\x03\x04"]
)
def test_other_files_are_not_sheets(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert not sheet.recognises(Log(str(tmp_path / "file")))


def test_headings_and_outcomes_on_rows_of_their_own(read):
    found = read("task,input,output,outcome\na,,,\n,9,1,\n,8,1,\n,,,pass\nb,,,\n,7,1,\n")
    assert found.attempts == [("a", 2, True), ("b", 1, None)]


def test_columns_that_only_look_like_counts_or_rates(read):
    found = read(
        "task id,task,input,input tokens,output tokens,cache hit rate,input ($)\n7,a,Hello,9,1,0.8,2"
    )
    assert (found.counts, found.attempts) == ([(9, 0, 0, 1)], [("a", 1, None)])
    assert (found.calls[0].setup.rates, found.problems) == (None, [])


def test_writes_that_may_include_the_long_ones(read):
    assert read("input,output,cache write,long write\n1,1,50,50").counts == [(1, 50, 0, 1)]
    assert read("input,output,write 5m,write 1h\n1,1,50,20").counts == [(1, 70, 0, 1)]
    with pytest.raises(TurnmeterError, match="short write"):
        read("input,output,cache write,long write\n1,1,50,20")


@pytest.mark.parametrize(
    "typed",
    ["2026-07-14 10:30 GMT+2", "14/07/2026 8.30", "2026年7月14日 8:30", "46217.3541666667", "1784017800"],
)
def test_one_moment_however_it_is_typed(read, typed):
    (call,) = read(f"time (UTC),input,output\n{typed},1,1").calls
    assert call.time == datetime(2026, 7, 14, 8, 30, tzinfo=UTC).timestamp()


def test_ungrouped_counts_show_that_a_mark_is_decimal(read):
    assert read("input;output;fee\n12000;1;1.250").calls[0].meters == {Meter.STATED_FEE: DOLLAR * 5 // 4}
