"""Scores the image rules on recorded traffic, and times the sizing of image files.

    python bench/images.py accuracy FILE.jsonl     needs tiktoken
    python bench/images.py speed

An image's billed tokens are the provider's count for that modality. Where there is none, the request must
hold only one image and a short text, and they are its input less that text and the messages' framing.
"""

import json
import subprocess
import sys
import tempfile
import timeit
from collections import defaultdict
from io import BytesIO
from pathlib import Path
from statistics import median

from PIL import Image

from turnmeter.ingest.formats.traffic import seconds_of
from turnmeter.ingest.image_files import find_pictures
from turnmeter.model.thread import Kind, Meter
from turnmeter.providers.exchange import exchange_of
from turnmeter.rules.images import image_tokens, rule_of

SHORT_TEXT = 20
TEXT_KEYS = ("text", "content", "system", "instructions")
FILES = 10_000
FAMILIES = {"claude": "Claude", "tiles": "OpenAI tiles", "patches": "OpenAI patches"}


def texts_of(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from [inner] if key in TEXT_KEYS and isinstance(inner, str) else texts_of(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from texts_of(inner)


def framing(method, model, request):
    """OpenAI adds 4 tokens a message, and 3 for the reply, or 2 on a reasoning model."""
    if method == "claude":
        return 10
    messages = len(request.get("messages") or request["input"]) + bool(request.get("instructions"))
    return 4 * messages + (3 if "gpt-4" in model else 2)


def errors(path, count_text):
    """Each usable request's family, model, and billed less predicted tokens."""
    for line in map(json.loads, Path(path).read_text("utf-8").splitlines()):
        when = seconds_of(line["time"])
        exchange = exchange_of(line["url"], line["status"], line["request"], line["response"], time=when)
        call, images = exchange.calls[-1], [block.image for block in exchange.prompt if block.image]
        if len(images) != 1 or not (predicted := image_tokens(images[0], call.setup, when)):
            continue
        model, method = call.setup.model, rule_of(call.setup, images[0].detail, when).method
        has_schema = "json_schema" in json.dumps(line["request"])  # billed, but not as text that we count
        if call.setup.provider == "google":
            if call.input == call.prompt and (billed := (call.meters or {}).get(Meter.IMAGE_INPUT)):
                yield f"Gemini {'3' if method == 'grid' else model[7:10]}", model, billed - predicted
        elif {block.kind for block in exchange.prompt} <= {
            Kind.IMAGE,
            Kind.PROMPT,
            Kind.SYSTEM,
        } and not has_schema:
            text = sum(map(count_text, texts_of(line["request"])))
            if text <= SHORT_TEXT:
                yield (
                    FAMILIES[method],
                    model,
                    call.prompt - text - framing(method, model, line["request"]) - predicted,
                )


def accuracy(path):
    import tiktoken

    encoding, families = tiktoken.get_encoding("o200k_base"), defaultdict(list)
    for family, model, error in errors(path, lambda text: len(encoding.encode(text))):
        families[family].append((error, model))
    print("| Rule | Requests | Median error | Within 2 tokens | Range |\n|---|---|---|---|---|")
    for family, found in sorted(families.items()):
        sizes = [abs(error) for error, _ in found]
        spread = f"{min(found)[0]:+} to {max(found)[0]:+}".replace("+0", "0")
        print(f"| {family} | {len(found)} | {median(sizes):g} | {sum(x <= 2 for x in sizes)} | {spread} |")
    for error, model in sorted(miss for found in families.values() for miss in found if abs(miss[0]) > 2):
        print(f"{error:+} {model}")


def speed():
    with tempfile.TemporaryDirectory() as folder:
        samples = []
        for number, format in enumerate(("png", "jpeg", "webp", "gif") * 5):
            data = BytesIO()
            Image.linear_gradient("L").resize((1280 + 32 * number, 800)).convert("RGB").save(data, format)
            samples.append((format, data.getvalue()))
        for number in range(FILES):
            format, content = samples[number % len(samples)]
            Path(folder, f"{number}.{format}").write_bytes(content)
        command = [sys.executable, "-m", "turnmeter", "image", folder, "--model", "claude-opus-5", "--json"]
        for name, job in {
            "reading the headers": lambda: list(find_pictures([folder], [])),
            "turnmeter image --json": lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
        }.items():
            print(f"{name}: {min(timeit.repeat(job, number=1, repeat=3)):.2f} s for {FILES:,} images")


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]](*sys.argv[2:])
