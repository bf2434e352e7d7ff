"""Tools: plain Python functions, described to a model and called with its arguments."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Final, NamedTuple, get_type_hints

from msgspec import json, to_builtins

from turnmeter.errors import TurnmeterError
from turnmeter.providers.wire import Json

_NAME: Final = re.compile(r"[A-Za-z0-9_-]{1,64}")
_REFERENCE: Final = re.compile(r'"\$ref":"#(?:/(?:\$defs|definitions)/([^"/]+))?"')


class ToolCall(NamedTuple):
    """A call that the model made, and that needs a result."""

    id: str
    name: str
    input: Any
    toolset: str = ""  # computer or browser
    by_program: bool = False  # the result goes to the model's script, and is not billed
    type: str = ""  # as the API spells it
    safety_checks: tuple[Json, ...] = ()  # OpenAI's warnings about an action: id, code and message
    acknowledged: bool = False  # whether the caller has agreed to run it despite those

    @property
    def needs_approval(self) -> bool:
        return bool(self.safety_checks) and not self.acknowledged


class Tool:
    """A function, a definition in the provider's own spelling, or one of Anthropic's `@beta_tool` objects.

    A function alone is described by its name, type hints and docstring. Beside a `definition`, it is
    given the whole `ToolCall`. Other keywords, such as `name` or `strict`, become fields of the definition.
    """

    def __init__(self, function: Any = None, definition: Json | None = None, **fields: Any) -> None:
        self.run: Callable[[ToolCall], Any] | None
        self._hinted = None
        if definition is not None:
            self.run = function
        elif hasattr(function, "to_dict") and hasattr(function, "call"):
            definition, self._hinted = function.to_dict(), getattr(function, "func", None)
            self.run = lambda call: function.call(call.input)
        elif callable(function):
            (definition, checked), self._hinted = _described(function), function
            self.run = lambda call: checked(**call.input)
        else:
            raise TurnmeterError(f"a tool is a function or a definition, not a {type(function).__name__}")
        self.is_async = any(map(inspect.iscoroutinefunction, (function, self._hinted)))
        self.definition: Json = to_builtins(definition | fields)
        self.definition.pop("cache_control", None)
        if self.is_function and not _NAME.fullmatch(self.name):
            raise TurnmeterError(
                f"'{self.name}' cannot name a tool; give one with turnmeter.Tool(function, name=...)"
            )

    @classmethod
    def of(cls, given: object) -> "Tool":
        if isinstance(given, Tool):
            return given
        return cls(definition=given) if isinstance(given, dict) else cls(given)

    @property
    def name(self) -> str:
        """A toolset goes by its family, as its calls do."""
        named = map(self.definition.get, ("name", "mcp_server_name", "server_label"))
        return str(next(filter(None, named), self.definition.get("type", "").partition("_toolset")[0]))

    @property
    def is_function(self) -> bool:
        return self.definition.get("type") in (None, "function") or "input_schema" in self.definition

    @property
    def is_mcp(self) -> bool:
        return self.definition.get("type") in ("mcp", "mcp_toolset")

    @property
    def uses_coordinates(self) -> bool:
        """Whether the model answers its images with coordinates."""
        return str(self.definition.get("type")).startswith(("computer", "browser"))

    def function_fields(self, schema_key: str) -> Json:
        """The definition without its type, and with its schema under the key that an API wants."""
        fields = {key: value for key, value in self.definition.items() if key != "type"}
        schemas = fields.pop("input_schema", None), fields.pop("parameters", None), {"type": "object"}
        return fields | {schema_key: next(filter(None, schemas))}

    @cached_property
    def result_shape(self) -> str:
        """A sentence for a model that writes code against this tool; empty if the hints do not say."""
        from pydantic import PydanticUserError, TypeAdapter

        try:
            hint = get_type_hints(self._hinted).get("return", str) if self._hinted else str
            schema = {} if hint is str else TypeAdapter(hint).json_schema(mode="serialization")
        except (PydanticUserError, NameError) as error:
            raise TurnmeterError(f"the result of '{self.name}' cannot be described: {error}") from None
        return f"Returns JSON text of this schema: {json.encode(schema).decode()}" if schema else ""


def _described(function: Callable[..., Any]) -> tuple[Json, Callable[..., Any]]:
    """A definition, and the function behind a check of its arguments."""
    from pydantic import PydanticUserError, TypeAdapter, validate_call

    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")
    try:
        schema, checked = TypeAdapter(function).json_schema(), validate_call(function)  # type: ignore[arg-type]
    except (PydanticUserError, NameError) as error:
        raise TurnmeterError(f"the arguments of '{name}' cannot be described: {error}") from None
    if schema.get("type") != "object":
        raise TurnmeterError(f"'{name}' must take all its arguments by name")
    for field in schema.get("properties", {}).values():
        field.pop("title", None)  # it repeats the name, and is paid for on every call
    description = inspect.getdoc(getattr(function, "func", function)) or ""
    return {"name": name, "description": description, "input_schema": schema}, checked


def is_recursive(schema: Json) -> bool:
    def references(part: object) -> Iterator[str]:
        return iter(_REFERENCE.findall(json.encode(part).decode()))

    named = schema.get("$defs") or schema.get("definitions") or {}
    waiting = {name: set(references(part)) & named.keys() for name, part in named.items()}
    while leaves := [name for name, needs in waiting.items() if not needs & waiting.keys()]:
        waiting = {name: needs for name, needs in waiting.items() if name not in leaves}
    return bool(waiting) or "" in references(schema)
