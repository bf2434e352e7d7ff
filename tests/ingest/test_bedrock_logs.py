import gzip
import json

import pytest
from wire_helpers import answer, counts, user

from turnmeter.ingest.formats import bedrock_logs
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Depth

PROFILE = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5-v1:0"


def entry(minute, operation, sent, answered, **more):
    return {
        "timestamp": f"2026-07-14T10:0{minute}:00Z",
        "requestId": f"request-{minute}",
        "operation": operation,
        "modelId": PROFILE,
        "input": sent,
        "output": answered,
        "identity": {"arn": "arn:aws:sts::123456789012:assumed-role/agents/builder"},
        **more,
        "schemaType": "ModelInvocationLog",
    }


BODY = {"anthropic_version": "bedrock-2023-05-31", "messages": [user("x" * 70_000)]}
COUNTS = {"inputTokenCount": 5, "cacheReadInputTokenCount": 4000, "cacheWriteInputTokenCount": 60}
ENTRIES = [
    entry(1, "InvokeModel", {"inputBodyJson": BODY}, {"outputBodyJson": answer("Hi", tokens=900)}),
    entry(2, "ConverseStream", COUNTS | {"inputBodyS3Path": "s3://logs/a.json.gz"}, {"outputTokenCount": 30}),
    entry(3, "Converse", {}, None, errorCode="ThrottlingException"),
]
LINES = [json.dumps(one) for one in ENTRIES]
FORMS = {
    "S3": gzip.compress("\n".join(LINES).encode()),
    "delivered twice": "\n".join(LINES * 2).encode(),
    "export task": "\n".join(f"2026-07-14T10:00:00.000Z {line}" for line in LINES).encode(),
    "filter-log-events": json.dumps({"events": [{"message": line} for line in LINES]}, indent=4).encode(),
    "array": json.dumps(ENTRIES).encode(),
    "half an emoji": "\n".join(json.dumps(one | {"note": "\ud83d"}) for one in ENTRIES).encode(),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_of_delivery(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    log = Log(str(tmp_path / "log"))
    assert bedrock_logs.recognises(log)
    threads = list(bedrock_logs.read(log))
    assert [(thread.depth, counts(call), call.error) for thread in threads for call in thread.calls] == [
        (Depth.BODIES, (900, 0, 0, 7), ""),
        (Depth.COUNTS, (5, 60, 4000, 30), ""),
        (Depth.COUNTS, (0, 0, 0, 0), "ThrottlingException"),
    ]
    setup = threads[0].calls[0].setup
    assert (setup.model, setup.platform, threads[0].user) == (
        "us.anthropic.claude-opus-5-v1:0",
        "bedrock",
        "builder",
    )
    assert not log.problems
