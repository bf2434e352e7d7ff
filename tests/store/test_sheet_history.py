"""Sheets that are overwritten, corrected, and saved again under other names."""

import pytest


def month(number, days, tokens=1000):
    return [f"2026-{number:02}-{day:02},gpt-5.4,{tokens + day},10" for day in days]


JULY, AUGUST = month(7, range(1, 7)), month(8, range(1, 6))
CORRECTED = [*JULY[:2], "2026-07-03,gpt-5.4,9,10", *JULY[3:]]


def totals_of(rows):
    return len(rows), sum(int(row.split(",")[2]) for row in rows)


@pytest.fixture
def sheet(tmp_path):
    def write(name, rows, titles="date,model,input,output"):
        (tmp_path / name).write_text("\n".join([titles, *rows]) + "\n")
        return tmp_path / name

    return write


@pytest.fixture
def totals(turnmeter):
    def read(*paths):
        total = turnmeter.json("report", *paths)["total"]
        return total["calls"], total["input"]

    return read


OVERWRITTEN = {
    "by the next month": (AUGUST, JULY + AUGUST),
    "by a month with the same figures": (month(8, range(1, 7)), JULY + month(8, range(1, 7))),
    "by other calls of the same days": (month(7, range(1, 7), 50), JULY + month(7, range(1, 7), 50)),
    "with more rows": (JULY + AUGUST, JULY + AUGUST),
    "by a window that moved on": (JULY[2:] + AUGUST, JULY + AUGUST),
    "by a window that moved far": (JULY[5:] + AUGUST, JULY + AUGUST),
    "by an older copy": (JULY[:4], JULY),
    "by a much older copy": (JULY[:1], JULY),
    "with a count corrected": (CORRECTED, CORRECTED),
    "with its last count corrected": ([*JULY[:5], "2026-07-06,gpt-5.4,9,10"],) * 2,
    "with its first date corrected": (["2026-06-01,gpt-5.4,1001,10", *JULY[1:]],) * 2,
    "with a row deleted": (JULY[:2] + JULY[3:],) * 2,
    "with its model corrected": ([row.replace("5.4", "5.2") for row in JULY],) * 2,
    "in another order": (JULY[::-1], JULY),
}


@pytest.mark.parametrize(("rows", "expected"), OVERWRITTEN.values(), ids=OVERWRITTEN)
def test_a_sheet_overwritten(turnmeter, sheet, totals, rows, expected):
    turnmeter("ledger", "import", sheet("calls.csv", JULY))
    turnmeter("ledger", "import", sheet("calls.csv", rows))
    assert totals() == totals_of(expected)


def test_correcting_a_month_spares_the_one_before_and_replace_does_not(turnmeter, sheet, totals):
    turnmeter("ledger", "import", sheet("calls.csv", AUGUST))
    result = turnmeter("ledger", "import", sheet("calls.csv", JULY))
    assert "added 6 calls" in result.stdout
    assert "no longer shows 5 of its rows" in result.stderr
    path = sheet("calls.csv", CORRECTED)
    turnmeter("ledger", "import", path)
    assert totals() == totals_of(AUGUST + CORRECTED)
    assert "removed 5 calls" in turnmeter("ledger", "import", "--replace", path).stdout
    assert totals() == totals_of(CORRECTED)


def test_a_month_put_back_counts_once_and_can_be_corrected(turnmeter, sheet, totals):
    for rows in (JULY, AUGUST, JULY, CORRECTED):
        turnmeter("ledger", "import", sheet("calls.csv", rows))
    assert totals() == totals_of(AUGUST + CORRECTED)


@pytest.mark.parametrize("added", [month(7, [3], 70), month(7, [30]), [JULY[2]]])
def test_a_final_version_with_one_more_row(turnmeter, sheet, totals, added):
    first, final = sheet("july.csv", JULY), sheet("july-final.csv", JULY + added)
    turnmeter("ledger", "import", first)
    assert "added 1 call." in turnmeter("ledger", "import", final).stdout
    assert totals() == totals(first, final) == totals_of(JULY + added)


def test_exports_of_overlapping_periods(sheet, totals):
    assert totals(sheet("a.csv", JULY), sheet("b.csv", JULY[4:] + AUGUST)) == totals_of(JULY + AUGUST)


def test_one_equal_row_in_two_peoples_sheets_is_two_calls(sheet, totals):
    others = [*month(7, (1, 2, 4, 5), 50), JULY[2]]
    assert totals(sheet("ann.csv", JULY), sheet("bob.csv", others)) == totals_of(JULY + others)


def test_a_corrected_copy_is_refused_until_it_may_replace(turnmeter, sheet, totals):
    turnmeter("ledger", "import", sheet("july.csv", JULY))
    final = sheet("july-final.csv", CORRECTED)
    refusal = turnmeter("ledger", "import", final, exit_code=1).stderr
    assert "5 of its rows are also in" in refusal
    assert "july.csv" in refusal
    assert totals() == totals_of(JULY)
    turnmeter("ledger", "import", "--replace", final)
    assert totals() == totals_of(CORRECTED)


def test_attempts_of_an_undated_sheet_and_its_longer_copy_count_once(turnmeter, sheet):
    rows = [f"task-{number},gpt-5.4,{1000 + number},10,pass" for number in range(5)]
    paths = [sheet(f"{count}.csv", rows[:count], "task,model,input,output,outcome") for count in (4, 5)]
    assert turnmeter.json("tasks", *paths)["total"]["attempts"] == 5


def test_forgotten_rows_stay_forgotten_when_their_sheet_grows(turnmeter, sheet, totals):
    turnmeter("ledger", "import", sheet("calls.csv", JULY))
    turnmeter("ledger", "forget", "--until", "2026-07-02", "--yes")
    turnmeter("ledger", "import", sheet("calls.csv", JULY + AUGUST))
    assert totals() == totals_of(JULY[2:] + AUGUST)
