"""What a URL says about a request: its API, who bills it and, on some platforms, the model."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import Final, NamedTuple
from urllib.parse import unquote, urlsplit

from turnmeter.rules.models import bedrock_region, plain_name


class Api(StrEnum):
    ANTHROPIC = "anthropic"
    CONVERSE = "converse"
    CHAT = "chat"
    RESPONSES = "responses"
    GEMINI = "gemini"
    INTERACTIONS = "interactions"
    BY_SHAPE = "by shape"  # InvokeModel, and paths that we do not know
    FREE = "free"  # counting tokens, listing models, handling files


class Endpoint(NamedTuple):
    api: Api
    platform: str  # the provider's own name on its own endpoint
    model: str
    region: str
    purpose: str
    fetches: bool  # it asks for an answer that an earlier request ordered


_APIS: Final = {
    Api.FREE: r"(count[_-]?[tT]okens(:rawPredict)?|/input_tokens|/input_items|/cancel|/models"
    r"|/cachedContents/[^/]+|/(files|batches|conversations|moderations)(/[^:]*)?)$",
    Api.ANTHROPIC: r"/messages$|/anthropic/models/|/v1/complete$",
    Api.CONVERSE: r"/converse(-stream)?$",
    Api.CHAT: r"/completions$|/embeddings$",
    Api.RESPONSES: r"/responses(/[^/]+)?$",
    Api.GEMINI: r"[gG]enerateContent$|/cachedContents$|[eE]mbedContents?$|embedding[^/]*:predict$",
    Api.INTERACTIONS: r"/interactions(/[^/]+)?$",
}
_MODEL_IN_PATH: Final = re.compile(
    r"/model/(.+)/(?:invoke|converse)[\w-]*$|/models/([^/]+):\w+$|/deployments/([^/]+)/"
)
# Ends of host names. Gateways go by the ids of genai-prices.
_PLATFORMS: Final = {
    "api.anthropic.com": "anthropic",
    "claude.googleapis.com": "anthropic",
    "api.openai.com": "openai",
    "generativelanguage.googleapis.com": "google",
    "aiplatform.googleapis.com": "vertex",
    "rep.googleapis.com": "vertex",
    "azure.com": "azure",
    "azure-api.net": "azure",
    "azuredatabricks.net": "databricks",
    "databricks.com": "databricks",
    "cloudcode-pa.googleapis.com": "google",
    "api.arcee.ai": "arcee",
    "api.avian.io": "avian",
    "inference.baseten.co": "baseten",
    "api.cerebras.ai": "cerebras",
    "api.cloudflare.com": "cloudflare",
    "api.cohere.ai": "cohere",
    "api.cohere.com": "cohere",
    "api.deepseek.com": "deepseek",
    "api.doubleword.ai": "doubleword",
    "api.fireworks.ai": "fireworks",
    "githubcopilot.com": "github-copilot",
    "api.groq.com": "groq",
    "api.meta.ai": "meta",
    "api.minimax.io": "minimax",
    "api.minimaxi.com": "minimax",
    "api.mistral.ai": "mistral",
    "api.moonshot.ai": "moonshotai",
    "api.moonshot.cn": "moonshotai",
    "api.kimi.com": "moonshotai",
    "api.novita.ai": "novita",
    "openrouter.ai": "openrouter",
    "ai.cloud.ovh.net": "ovhcloud",
    "api.perplexity.ai": "perplexity",
    "api.together.ai": "together",
    "api.together.xyz": "together",
    "api.voyageai.com": "voyageai",
    "api.x.ai": "x-ai",
    "api.z.ai": "zai",
    "open.bigmodel.cn": "zhipuai",
}
_KNOWN_PLATFORMS: Final = frozenset({"bedrock", *_PLATFORMS.values()})


@lru_cache(maxsize=1024)
def endpoint_of(url: str) -> Endpoint:
    try:
        parts = urlsplit(url)
        host, path = parts.hostname or "", unquote(parts.path).rstrip("/")
    except ValueError:
        host = path = ""
    api = next((api for api, pattern in _APIS.items() if re.search(pattern, path)), Api.BY_SHAPE)
    platform = next((name for end, name in _PLATFORMS.items() if host.endswith(end)), host)
    named = _MODEL_IN_PATH.search(path)
    model = named[named.lastindex or 0] if named else ""
    region = ""
    if re.search(r"bedrock-(runtime|mantle)", host):
        platform = "bedrock"
        region = "us-gov" if ".us-gov-" in host else ""
    elif host == "router.huggingface.co" and (route := path.split("/")[1:2]) not in ([], ["v1"]):
        platform = f"huggingface_{route[0]}"
    elif platform == "vertex" and re.search(r"/locations/(?!global/)", path):
        region = "regional"
    elif platform == "openai" and host != "api.openai.com":
        region = host.partition(".")[0]
    parent, _, last = path.rpartition("/")
    fetches = parent.endswith(("/responses", "/interactions")) and last != "compact"
    purpose = "compaction" if last == "compact" else "embedding" if "embed" in (last + model).lower() else ""
    return Endpoint(api, platform, model, region, purpose, fetches)


def platform_named(name: str) -> str:
    """The platform that telemetry means by a provider's name or a server's address, if it is a known one."""
    name = name.lower().replace("_", "-")
    platform = endpoint_of(f"https://{name}").platform if "." in name else name
    if platform not in _KNOWN_PLATFORMS:  # such as `groq.chat`, `mistral-ai` or `xai`
        word = name.partition(".")[0]
        spellings = (word, word.removesuffix("-ai"), word.removesuffix("ai"), f"{word}ai", word[:-2] + "-ai")
        platform = next((known for known in spellings if known in _KNOWN_PLATFORMS), "")
    return platform


def model_of(endpoint: Endpoint, asked: str, answered: str) -> str:
    """The answer names the snapshot, but on Bedrock only the request says whether it was a regional one."""
    if endpoint.platform == "bedrock" and endpoint.model:
        if not endpoint.model.startswith("arn:"):
            return endpoint.model
        if re.search(r":(inference-profile|foundation-model)/", endpoint.model):
            return endpoint.model.rpartition("/")[2]
    for sent in (endpoint.model, asked):
        is_bedrock_id = bedrock_region(sent) or (endpoint.platform == "bedrock" and "anthropic." in sent)
        if is_bedrock_id and (not answered or plain_name(answered) == plain_name(sent)):
            return sent.rpartition("/")[2]
    return (answered or asked or endpoint.model).removeprefix("models/")
