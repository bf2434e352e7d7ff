"""A stand-in for the providers' APIs on loopback, for the real SDKs. It knows nothing of turnmeter.

    def model(request):
        return "Sunny." if request.results else ToolUse("weather", {"city": "Oslo"})

    with StandIn(model) as provider:
        client = anthropic.Anthropic(base_url=provider.url, api_key="none")   # OpenAI: provider.url + "/v1"
        ...
        provider.clock.advance(301)       # lets a cache entry expire
        provider.fail(Fault(429))         # for the next request
        provider.totals()                 # its own count: input, cache write, cache read, output

It follows the vendors' documentation. It was never compared with a live API.
"""

from standin.cache import Clock, Usage
from standin.script import Part, Pause, Program, Refusal, Request, Text, Thinking, ToolSearch, ToolUse
from standin.server import Fault, Served, StandIn
from standin.tokens import count_tokens

__all__ = [
    "Clock",
    "Fault",
    "Part",
    "Pause",
    "Program",
    "Refusal",
    "Request",
    "Served",
    "StandIn",
    "Text",
    "Thinking",
    "ToolSearch",
    "ToolUse",
    "Usage",
    "count_tokens",
]
