"""Made-up sessions, written as Claude Code writes them, so that the demo runs the real pipeline."""

import random
import time
import uuid
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from msgspec import json
from PIL import Image as Pillow

from turnmeter.model.thread import Kind, Setup
from turnmeter.providers.blocks import content_block, image_block
from turnmeter.rules.images import image_tokens
from turnmeter.rules.tokens import tokenizer_of

_DAYS: Final = 21
_PROJECTS: Final = ("storefront", "billing-api", "docs-site")
_FILES: Final = ("src/cart.py", "src/invoice.py", "src/models.py", "tests/test_cart.py", "package-lock.json")
_PROGRAMS: Final = ("pytest -q", "git diff", "rg total", "npm run build")
_SERVERS: Final = {"tracker": 9, "browser": 6, "database": 12}
_LIFETIME: Final = 300
_COMPACTS_AT: Final = 420_000


@contextmanager
def demo_logs() -> Iterator[str]:
    """A folder that lasts as long as the block. Its sessions end yesterday and are the same each time."""
    chance = random.Random(7)
    midnight = time.time() // 86400 * 86400
    with TemporaryDirectory() as folder:
        for day in chance.sample(range(1, _DAYS + 1), 14):
            session = _Session(chance, midnight - day * 86400 + chance.uniform(7, 11) * 3600, Path(folder))
            session.work(prompts=chance.choice((2, 3, 5, 8, 20)))
        Path(folder, "evaluation.csv").write_text("".join(_evaluation(chance, midnight)))
        yield folder


class _Session:
    def __init__(
        self, chance: random.Random, start: float, folder: Path, parent: "_Session | None" = None
    ) -> None:
        self.chance, self.clock, self.folder = chance, start, folder
        self.model = "claude-haiku-4-5" if parent else chance.choice(("claude-opus-5", "claude-sonnet-5"))
        self.header: dict[str, Any] = {
            "sessionId": self._id(),
            "cwd": f"~/code/{chance.choice(_PROJECTS)}",
            "version": "2.1.358",
            "isSidechain": False,
        }
        if parent:
            self.header = parent.header | {"isSidechain": True, "agentId": self._id()[:8]}
        self.lines: list[dict[str, Any]] = []
        self.context = self.cached = 0
        self.cached_at = start
        self._send_prefix()
        self.prefix = self.context

    def work(self, prompts: int) -> None:
        for _ in range(prompts):
            self._write("user", message={"role": "user", "content": self._text(300)})
            for _ in range(self.chance.randint(4, 22)):
                self._use_tool()
            self._answer({"type": "text", "text": self._text(900)})
            self.clock += self.chance.choice((40, 90, 150, 240, 420, 900, 1500, 4200))
        name = self.header.get("agentId") or self.header["sessionId"]
        (self.folder / f"{name}.jsonl").write_bytes(json.Encoder().encode_lines(self.lines))
        (self.folder / f"{name}.meta.json").write_text('{"agentType": "Explore"}')

    def _use_tool(self) -> None:
        chance, path = self.chance, self.chance.choice(_FILES)
        tools = ("Read", "Bash", "Edit", "mcp__browser__screenshot", "mcp__tracker__tool0", "Agent")
        tool = "Read" if self.header["isSidechain"] else chance.choices(tools, (30, 32, 24, 9, 4, 1))[0]
        arguments, size = {
            "Read": ({"file_path": path}, 60_000 if path.endswith("lock.json") else 7000),
            "Bash": ({"command": chance.choice(_PROGRAMS)}, 2500),
            "Edit": ({"file_path": path, "new_string": self._text(700)}, 150),
        }.get(tool, ({}, 3000))
        call_id = self._id()
        self._answer({"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
        if tool == "Agent":
            _Session(chance, self.clock, self.folder, self).work(prompts=1)
        content = self._screenshot() if tool.endswith("screenshot") else self._text(size)
        result = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        self._write("user", message={"role": "user", "content": [result]})
        if self.context > _COMPACTS_AT:
            facts = {"trigger": "auto", "preTokens": self.context, "durationMs": 95_000}
            self._write("system", subtype="compact_boundary", compactMetadata=facts)
            self.context = self.cached = self.prefix
            self._write(
                "user", isCompactSummary=True, message={"role": "user", "content": self._text(18_000)}
            )

    def _answer(self, block: dict[str, Any]) -> None:
        prompt = self.context
        read = self.cached if self.clock - self.cached_at < _LIFETIME else 0
        self.cached, self.cached_at = prompt - 3, self.clock
        self.clock += self.chance.uniform(3, 25)
        output = self._count(block.get("input", block.get("text")))
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": self.cached - read,
            "cache_creation": {"ephemeral_1h_input_tokens": 0},
            "output_tokens": output,
        }
        message = {"id": f"msg_{self._id()}", "model": self.model, "stop_reason": "end_turn", "usage": usage}
        self._write("assistant", message=message | {"content": [block]})

    def _send_prefix(self) -> None:
        names = ["Read", "Bash", "Edit", "Agent", "mcp__browser__screenshot"]
        names += [
            f"mcp__{server}__tool{number}" for server, tools in _SERVERS.items() for number in range(tools)
        ]
        tools = [{"name": name, "description": self._text(1500)} for name in names]
        self._write(
            "api-request-shape", shapeHash="demo", shape={"system": self._text(14_000), "tools": tools}
        )
        self._write("api-request", shapeHash="demo")

    def _text(self, size: int) -> str:
        """Counts it into the context, too."""
        text = "def total(cart): return 42\n" * max(1, round(size * self.chance.uniform(0.4, 1.6) / 27))
        self.context += self._count(text)
        return text

    def _count(self, content: object) -> int:
        return round(tokenizer_of(self.model).estimate(content_block(Kind.TEXT, 0, content)))

    def _screenshot(self) -> list[dict[str, Any]]:
        png = BytesIO()
        Pillow.new("1", (1920, 1080)).save(png, "PNG")
        data = b64encode(png.getvalue()).decode()
        if image := image_block(0, data).image:
            self.context += image_tokens(image, Setup(self.model, "anthropic"), self.clock) or 0
        return [{"type": "image", "source": {"type": "base64", "data": data}}]

    def _write(self, kind: str, **fields: Any) -> None:
        stamp = datetime.fromtimestamp(self.clock, UTC)
        self.lines.append({"type": kind, **self.header, "uuid": self._id(), "timestamp": stamp, **fields})

    def _id(self) -> str:
        return str(uuid.UUID(int=self.chance.getrandbits(128)))


def _evaluation(chance: random.Random, midnight: float) -> Iterator[str]:
    """Three models on the same thirty tasks, as a sheet."""
    yield "task,attempt,step,model,time,input,cache_write,cache_read,output,outcome\n"
    start = datetime.fromtimestamp(midnight - 2 * 86400, UTC).isoformat()
    for model, skill, steps in (
        ("claude-opus-5", 0.9, 6),
        ("claude-sonnet-5", 0.8, 8),
        ("claude-haiku-4-5", 0.4, 13),
    ):
        for task in range(30):
            outcome = "success" if chance.random() < skill else "failure"
            for step in range(chance.randint(steps - 3, steps + 3)):
                counts = (
                    f"3,{900 if step else 4200},{3300 + 900 * step if step else 0},{chance.randint(90, 400)}"
                )
                yield f"task-{task},{model},{step},{model},{start},{counts},{outcome}\n"
