import json

import pytest

CALLS = """model,time,input,cache write,cache read,output,platform
claude-sonnet-4-6,2026-07-14T23:30:00Z,1000000,0,0,100000,
claude-sonnet-4-6,2026-07-14T10:00:00Z,555,0,0,5,bedrock
claude-sonnet-4-6,2026-07-20T10:00:00Z,777,0,0,7,
gpt-5.4-2026-03-05,2026-07-14T10:00:00Z,100000,0,100000,0,
"""
DAY = {"starting_at": "2026-07-14T00:00:00Z", "ending_at": "2026-07-15T00:00:00Z"}
TOKEN_TITLES = "usage_date_utc;model_version;usage_input_tokens_no_cache;usage_output_tokens"
SECONDS = {"start_time": 1783987200, "end_time": 1784073600}


def page(period, *results, has_more=False):
    return json.dumps({"data": [period | {"results": results}], "has_more": has_more})


@pytest.fixture
def files(tmp_path):
    def write(statement):
        (tmp_path / "calls.csv").write_text(CALLS)
        (tmp_path / "statement").write_text(statement, encoding="utf-8")
        return "ledger", "reconcile", tmp_path / "statement", tmp_path / "calls.csv"

    return write


@pytest.mark.parametrize(
    "statement",
    [
        page(
            DAY,
            {"model": "claude-sonnet-4-6", "amount": "400", "currency": "USD"},
            {"model": "claude-sonnet-4-6", "amount": "150.00", "currency": "USD"},
            {"model": None, "amount": "2", "currency": "USD", "cost_type": "web_search"},
        ),
        "usage_date_utc,model,token_type,cost_usd\n2026-07-14,Claude Sonnet 4.6,input_no_cache,4.00\n"
        "2026-07-14,Claude\u00a0Sonnet 4.6,output,1.50\n2026-07-14,--,--,0.02\n",
    ],
    ids=["api", "console"],
)
def test_anthropics_costs_by_utc_day_without_other_billers(turnmeter, files, statement):
    options = "--timezone", "Asia/Tokyo", "--until", "2026-07-14"
    rows = turnmeter.json(*files(statement), *options)["rows"]
    assert [(row["day"], row["model"], row["ledger_usd"], row["unaccounted_usd"]) for row in rows] == [
        ("2026-07-14", "claude-sonnet-4-6", 4.5, 1),
        ("2026-07-14", "other charges", 0, 0.02),
    ]
    assert "$1.02" in turnmeter(*files(statement)).stdout


def test_anthropics_usage_over_repeated_and_missing_pages(turnmeter, files):
    writes = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
    usage = {"uncached_input_tokens": 1000400, "cache_creation": writes, "output_tokens": 100000}
    result = turnmeter.json(*files(page(DAY, usage, has_more=True) * 2))
    (row,) = result["rows"]
    assert (row["model"], row["unaccounted_input"], row["unaccounted_tokens"]) == ("all models", 400, 430)
    assert any("further pages" in note for note in result["notes"])


@pytest.mark.parametrize(
    "statement",
    [
        page(SECONDS, {"model": "gpt-5.4", "input_tokens": 250000, "input_cached_tokens": 100000}),
        "start_time,end_time,model,input_tokens,input_cached_tokens\n"
        "1783987200,1784073600,gpt-5.4,250000.0,100000.0\n1784073600,1784160000,,,\n",
    ],
    ids=["api", "console"],
)
def test_openais_input_includes_its_cached_part(turnmeter, files, statement):
    total = turnmeter.json(*files(statement))["total"]
    assert (total["unaccounted_input"], total["unaccounted_cache_read"]) == (50000, 0)


def test_openais_costs_name_the_model_in_the_line_item(turnmeter, files):
    cost = {"amount": {"value": 0.1, "currency": "usd"}, "line_item": "gpt-5.4-2026-03-05, input"}
    result = turnmeter.json(*files(page(SECONDS, cost)))
    assert [(row["model"], row["unaccounted_usd"]) for row in result["rows"]] == [("gpt-5.4", -0.175)]
    assert any("subscription" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (page(SECONDS, {"amount": {"value": 1, "currency": "eur"}}), "EUR, not dollars"),
        ("usage_date_utc,model,cost_usd\n2026-07-14,m,n/a", "line 2"),
        ('{"type": "error"}', "no usage or cost report"),
        ("", "no usage or cost report"),
        ("usage_date_utc,model,tokens_in,tokens_out\n2026-07-14,m,5,6", "'tokens_in' is not understood"),
        ("usage_date_utc,model,spend\n2026-07-14,m,5", "no column 'cost_usd' nor tokens"),
        ("usage_date_utc,model,cost_usd\n", "no rows"),
        ("usage_date_utc,model,cost_usd\n2026-07-14,m,", "line 2: the row has no cost"),
        (f"{TOKEN_TITLES};new_tokens\n2026-07-14;m;1;2;3", "'new_tokens' is not understood"),
        (f"{TOKEN_TITLES}\n2026-07-14;m;1;#REF!", "line 2: 'usage_output_tokens' is not a number"),
        (f"{TOKEN_TITLES}\n03/07/2026;m;1;2", "the day or the month first"),
        (page(SECONDS, {"input_tokens": 5, "completion_tokens": 6}), "'completion_tokens' is not understood"),
    ],
)
def test_other_files_get_a_message(turnmeter, files, statement, message):
    assert message in turnmeter(*files(statement), exit_code=1).stderr


def test_a_report_that_a_spreadsheet_saved_again(turnmeter, files):
    saved = f"July\r\n\r\n{TOKEN_TITLES}\r\n14.07.2026;claude-sonnet-4-6;1.230;11.500\r\nTotal;;1.230;11.500"
    total = turnmeter.json(*files(saved))["total"]
    assert (total["provider_input"], total["provider_output"], total["ledger_input"]) == (1230, 11500, 10**6)


def test_a_period_without_usage_shows_what_the_logs_have(turnmeter, files):
    total = turnmeter.json(*files(page(DAY)))["total"]
    assert (total["provider_tokens"], total["ledger_tokens"]) == (0, 1_100_000)


def test_openrouters_activity_beside_a_model_with_a_mode(turnmeter, files, tmp_path):
    arguments = files(
        "generation_id,created_at,cost_total,tokens_prompt,tokens_completion,model_permaslug\n"
        "gen-1,2026-07-14 09:00:00,0.75,100000,0,openai/gpt-5.4-20260305"
    )
    calls = "model,time,input,output,platform\ngpt-5.4:high,2026-07-14T23:00:00Z,100000,0,openrouter"
    (tmp_path / "calls.csv").write_text(calls)
    rows = turnmeter.json(*arguments)["rows"]
    assert [(row["model"], row["ledger_usd"], row["unaccounted_usd"]) for row in rows] == [
        ("gpt-5.4", 0.25, 0.5)
    ]
