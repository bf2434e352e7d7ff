"""Providers' own recorded answers, served through the real SDKs, are metered as the recording reads.

Every programmatic exchange is replayed, and a sample of the rest; with TURNMETER_REPLAY_ALL=1, all of them.
"""

import json
import os
import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import pytest
from meter_helpers import calls

from turnmeter import meter
from turnmeter.model.thread import Flag

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")
genai, boto3 = pytest.importorskip("google.genai"), pytest.importorskip("boto3")

EVERY = 1 if os.environ.get("TURNMETER_REPLAY_ALL") else 25


def senders():
    claude, gpt = meter(anthropic.Anthropic(max_retries=0)), meter(openai.OpenAI(max_retries=0))
    gemini, bedrock = meter(genai.Client()), meter(boto3.Session().client("bedrock-runtime"))

    def stainless(create, **required):
        return lambda body, stream, _: create(
            model="", stream=stream, extra_body=body, timeout=30, **required
        )

    def generate(body, stream, model):
        call = gemini.models.generate_content_stream if stream else gemini.models.generate_content
        return call(model=model, contents="", config={"http_options": {"extra_body": body}})

    def converse(body, stream, model):  # boto3 would encode the recorded images a second time
        return bedrock.converse_stream(modelId=model)["stream"] if stream else bedrock.converse(modelId=model)

    return {
        r"()/v1/messages$": stainless(claude.beta.messages.create, max_tokens=1, messages=[]),
        r"()/responses$": stainless(gpt.responses.create),
        r"()/chat/completions$": stainless(gpt.chat.completions.create, messages=[]),
        r"/models/([\w.-]+):\w*enerateContent$": generate,
        r"/model/(.+)/converse(?:-stream)?$": converse,
    }


@pytest.mark.filterwarnings("ignore")
def test_recorded_exchanges(provider, turnmeter, api_traffic, tmp_path):
    lines = (line for path in sorted(api_traffic.rglob("*.jsonl")) for line in path.open(encoding="utf-8"))
    found = (json.loads(line) for line in lines if '"url"' in line)
    distinct = {(one["source"], one["seq"]): one for one in found if "seq" in one and one["status"] == 200}
    by_path, replayed, programmatic = senders(), [], 0
    for number, exchange in enumerate(distinct.values()):
        body, path = exchange["request"] or {"model": "unrecorded"}, unquote(urlsplit(exchange["url"]).path)
        by_program = bool(re.search(r'tool_id\W+srvtoolu|"programmatic', json.dumps(exchange)))
        for pattern, send in by_path.items():
            if (by_program or number % EVERY == 0) and (named := re.search(pattern, path)):
                provider.replay([exchange])
                # Other hosts' dialects, and errors in a stream, are the SDK's to refuse.
                with suppress(
                    anthropic.APIError, openai.APIError, genai.errors.APIError, ValueError, AttributeError
                ):
                    answer = send(body, streamed := isinstance(exchange["response"], str), named[1])
                    assert not streamed or list(answer) is not None
                replayed.append(exchange | {"request": body})
                programmatic += by_program
    (tmp_path / "traffic.jsonl").write_text("\n".join(map(json.dumps, replayed)))

    print(f"{len(replayed)} exchanges, {programmatic} of them programmatic")
    assert len(provider.served) == len(replayed) > 100 and programmatic >= 10
    assert len([call for call in calls() if not call.flags & Flag.PART]) == len(replayed)
    assert turnmeter.tokens() == turnmeter.tokens(tmp_path / "traffic.jsonl")
