import json

import pytest
from wire_helpers import write_lines

CURSOR = """Date,User,Kind,Model,Max Mode,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,\
Output Tokens,Total Tokens,Cost
2026-09-03T08:00:00.000Z,ann,Included,gpt-5.4-high,No,0,400000,2000000,10000,2410000,Included
2026-09-03T09:00:00.000Z,bob,On-Demand,claude-4.6-opus-high-thinking,No,"20,000",400,600000,2000,622400,0.48
2026-09-03T09:30:00.000Z,bob,"Errored, No Charge",gpt-5.4-high,No,0,5000,0,50,5050,-
2026-09-03T09:40:00.000Z,bob,Included,auto,No,,,,,,Free
"""
ANTHROPIC = """usage_date_utc,model_version,api_key,workspace,usage_type,context_window,\
usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,\
usage_input_tokens_cache_read,usage_output_tokens,web_search_count
2026-02-03,claude-sonnet-4-5-20250929,ci,Shop,standard,≤ 200k,1000000,200000,100000,5000000,10000,2
2026-02-03,claude-sonnet-4-5-20250929,ci,Shop,standard,200k - 1M,500000,0,0,0,0,0
2026-02-03,claude-sonnet-4-5-20250929,ci,Shop,batch,≤ 200k,1000000,0,0,0,0,0
"""
OPENAI = """start_time,end_time,project_id,num_model_requests,model,batch,service_tier,input_tokens,\
output_tokens,input_cached_tokens,input_uncached_tokens
1788393600,1788480000,proj_1,90.0,gpt-5.4-2026-03-05,False,default,3000000.0,10000.0,2000000.0,1000000.0
1788393600,1788480000,proj_1,1.0,gpt-5.4-2026-03-05,True,default,400000.0,0.0,0.0,400000.0
1788480000,1788566400,,,,,,,,,
"""
OPENAI_RESULT = {"model": "gpt-5.4", "num_model_requests": 90, "input_tokens": 10**6, "output_tokens": 0}
OPENAI_JSON = {"data": [{"start_time": 1788393600, "end_time": 1788480000, "results": [OPENAI_RESULT]}]}
GENERATION = "gen-1788400000-Qm4TzVb8Lk2PwXc9RdYe"
OPENROUTER = f"""generation_id,created_at,cost_total,cost_web_search,cost_cache,tokens_prompt,\
tokens_completion,tokens_reasoning,tokens_cached,model_permaslug,variant,time_to_first_token_ms
{GENERATION},2026-09-03 01:46:40.123,0.02,0.01,-0.027,12000,100,0,10000,anthropic/claude-4.6-sonnet,,9
gen-2,2026-09-03 01:47:00.000,0,,,500,10,0,0,openai/gpt-oss-120b,free,9
"""


def saved(tmp_path, text, name="usage.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("export", "tokens", "cost"),
    [
        (CURSOR, (400_400, 20_000, 2_600_000, 12_000), 1.65 + 0.477),
        (ANTHROPIC, (2_500_000, 300_000, 5_000_000, 10_000), 6.02 + 3 + 1.5),
        (OPENAI, (1_400_000, 0, 2_000_000, 10_000), 3.15 + 1),
        (json.dumps(OPENAI_JSON), (1_000_000, 0, 0, 0), 2.5),
        (OPENROUTER, (2500, 0, 10_000, 110), 0.0205),
        ("date,model,requests,input,output\n2026-09-03,gpt-5.4,40,1000000,0", (1_000_000, 0, 0, 0), 2.5),
    ],
    ids=["Cursor", "Anthropic", "OpenAI", "OpenAI's API", "OpenRouter", "any sheet of sums"],
)
def test_a_sum_of_requests_is_no_long_prompt(turnmeter, tmp_path, export, tokens, cost):
    path = saved(tmp_path, export)
    assert turnmeter.tokens(path) == tokens
    assert turnmeter.json("report", path)["total"]["cost_usd"] == pytest.approx(cost)
    assert turnmeter.json("profile", path)["total"]["cost_usd"] == pytest.approx(cost)
    assert turnmeter("report", path).stderr == ""


def test_cursors_team_export_names_its_users(turnmeter, tmp_path):
    rows = turnmeter.json("report", saved(tmp_path, CURSOR), "--by", "user")["rows"]
    assert [(row["user"], row["cost_usd"]) for row in rows] == [("ann", 1.65), ("bob", 0.477)]


def test_in_cursors_older_exports_the_writes_include_the_input(turnmeter, tmp_path):
    titles = "Date,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens"
    path = saved(tmp_path, f"{titles}\n2025-09-03,claude-4-sonnet,900,200,50,10,960")
    assert turnmeter.tokens(path) == (200, 700, 50, 10)


def test_exports_that_overlap_count_each_row_once(turnmeter, tmp_path):
    titles, first, second, *_ = CURSOR.splitlines()
    turnmeter("ledger", "import", saved(tmp_path, f"{titles}\n{first}"))
    turnmeter("ledger", "import", saved(tmp_path, f"{titles}\n{second}\n{first}", "later.csv"))
    assert turnmeter.tokens() == (400_400, 20_000, 2_600_000, 12_000)


def test_openrouters_row_and_its_recorded_answer_are_one_call(turnmeter, tmp_path):
    usage = {"prompt_tokens": 12000, "completion_tokens": 100}
    url = "https://openrouter.ai/api/v1/chat/completions"
    line = {"url": url, "response": {"id": GENERATION, "choices": [], "usage": usage}}
    paths = saved(tmp_path, OPENROUTER), write_lines(tmp_path / "calls.jsonl", line)
    assert turnmeter.tokens(*paths) == (12_500, 0, 0, 110)


def test_an_organisations_report_is_never_added_to_its_logs_unasked(turnmeter, tmp_path):
    path = saved(tmp_path, OPENAI)
    saved(tmp_path, "model,input,output\ngpt-5.4,7,1", "calls.csv")
    assert turnmeter.tokens(tmp_path) == (7, 0, 0, 1)
    assert "would count twice" in turnmeter("ledger", "import", path, exit_code=1).stderr


def test_an_exports_counts_are_whole_whatever_mark_its_costs_have(turnmeter, tmp_path):
    titles = "Date;Model;Input (w/ Cache Write);Input (w/o Cache Write);Output Tokens;Total Tokens;Cost"
    rows = "14.07.2026 09:30;gpt-5.4;10.000;1.230;5;11.235;0.03\n14.07.2026 09:31;gpt-5.4;;7;5;112;0.01"
    path = saved(tmp_path, f"{titles}\n{rows}")
    assert turnmeter.tokens(path) == (1237, 10_000, 0, 10)
    assert "usage.csv:3: the row's counts do not add up" in turnmeter("report", path).stderr
