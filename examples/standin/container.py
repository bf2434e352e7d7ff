"""Runs the scripted model's program, which stops whenever it waits for the client's tools."""

import ast
import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from io import StringIO
from typing import Any

from standin.provider import new_id
from standin.script import Json

IDLE_SECONDS = 270
_SETTLING_TURNS = 20  # of the event loop: enough for nested gathers to make all their calls


class Container:
    """It is no sandbox: the code comes from the script that the stand-in was given, never from a request."""

    def __init__(self) -> None:
        self.id = new_id("container_")
        self.expires = 0.0
        self.program_id = ""  # of the program that is running
        self.waiting: dict[str, asyncio.Future[str]] = {}
        self._names: dict[str, Any] = {}
        self._calls: list[Json] = []

    def start(self, program_id: str, code: str, tools: list[str]) -> None:
        self.program_id, self._stdout = program_id, StringIO()
        self._names |= {name: self._function(name) for name in tools}
        self._names["print"] = partial(print, file=self._stdout)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._execute(code))

    def run(self, results: dict[str, str]) -> list[Json]:
        """Goes on until the program needs tools, or has ended. Returns the blocks that say which."""
        for call_id, result in results.items():
            self.waiting.pop(call_id).set_result(result)
        while not (self._calls or self._task.done()):
            for _ in range(_SETTLING_TURNS):
                self._loop.run_until_complete(asyncio.sleep(0))
        if not self._task.done():
            calls, self._calls = self._calls, []
            return calls
        self._loop.close()
        error = self._task.exception()
        outcome = {
            "type": "code_execution_result",
            "stdout": self._stdout.getvalue(),
            "stderr": repr(error) if error else "",
            "return_code": int(bool(error)),
            "content": [],
        }
        block = {"type": "code_execution_tool_result", "tool_use_id": self.program_id, "content": outcome}
        self.program_id, self._calls, self.waiting = "", [], {}
        return [block]

    async def _execute(self, code: str) -> None:
        result = eval(compile(code, "<program>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), self._names)
        if inspect.iscoroutine(result):
            await result

    def _function(self, name: str) -> Callable[..., Awaitable[str]]:
        async def call(arguments: Json | None = None, /, **named: object) -> str:
            call_id, caller = (
                new_id("toolu_"),
                {"type": "code_execution_20260120", "tool_id": self.program_id},
            )
            given = (arguments or {}) | named
            self._calls.append(
                {"type": "tool_use", "id": call_id, "name": name, "input": given, "caller": caller}
            )
            self.waiting[call_id] = self._loop.create_future()
            return await self.waiting[call_id]

        return call
