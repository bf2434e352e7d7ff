"""Scripted models and small tools for the transcript's tests."""

from turnmeter import Transcript

CLAUDE, STRICT, GPT = "claude-opus-5", "claude-opus-5-5", "gpt-6.1-sol"  # the second refuses edits
MANUAL = "Answer from the tools, and be brief. " * 200


def script(provider, *answers):
    """Has the model give these answers, one a pass. Returns the list of what it is shown."""
    asked = []

    def model(request):
        asked.append(request)
        return answers[len(asked) - 1]

    provider.provider.model = model
    return asked


def weather(city: str, days: int = 1) -> str:
    """The weather in a city."""
    return f"Sunny in {city} for {days}."


def transcript_of(model=CLAUDE, **options):
    return Transcript(model, **{"system": MANUAL, "tools": [weather]} | options)


def texts(request):
    return [part.text for part in request.results]
