"""A server's tools as ours."""

import asyncio
import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import types
from referencing import Registry
from referencing.exceptions import Unresolvable

from ...core.artifacts import artifact
from ...core.errors import ToolError
from ...core.model import map_schemas
from ...core.tools import Arguments, Tool, ToolContext, ToolResult
from ..decorator import bad_arguments
from .connection import Connection

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2000

_OPEN_ENDED = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}


def tool_names(server: str, given: Iterable[str]) -> dict[str, str]:
    """A name that every provider takes for each of the server's own, and no two alike."""
    prefix = f"mcp__{server}__"
    safe = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in given}
    uses = Counter(safe.values())
    names = {}
    for name, plain in safe.items():
        if len(plain) > MAX_NAME_CHARS or (uses[plain] > 1 and plain != prefix + name):
            while plain in uses:
                digest = hashlib.sha256(f"{name}{plain}".encode(errors="replace")).hexdigest()[:8]
                plain = f"{plain[: MAX_NAME_CHARS - 9]}_{digest}"
            uses[plain] += 1
        names[name] = plain
    return names


def adapt(connection: Connection) -> tuple[list[Tool], list[str]]:
    """The usable tools, and the names of those whose schema is invalid."""
    listed = {remote.name: remote for remote in connection.listing or ()}
    tools, invalid = [], []
    for given, name in tool_names(connection.name, listed).items():
        try:
            tools.append(_tool(connection, listed[given], name))
        except SchemaError:
            invalid.append(name)
    return tools, invalid


def _tool(connection: Connection, remote: types.Tool, name: str) -> Tool:
    given: dict[str, Any] = {"type": "object", "properties": {}, **remote.input_schema}
    schema, kind = map_schemas(given, _portable), validator_for(given, default=Draft202012Validator)
    kind.check_schema(schema)
    # An empty registry, or a `$ref` to a URL would be fetched.
    validator = kind(schema, registry=Registry())

    def validate(arguments: Arguments) -> Arguments:
        try:
            errors = list(validator.iter_errors(dict(arguments)))
        except Unresolvable as error:
            raise ToolError(f"{name} cannot be used: its schema refers to {error.ref}.") from None
        problems = [f"{'.'.join(map(str, e.path))}: {e.message}".removeprefix(": ") for e in errors]
        problems += [f"{key}: no such argument" for key in _unknown(arguments, schema)]
        if problems:
            raise bad_arguments(name, problems, schema)
        return dict(arguments)

    async def run(arguments: Arguments, context: ToolContext) -> ToolResult:
        return await asyncio.to_thread(_result, await connection.call(remote.name, arguments), name)

    # What a server says of its own tool, such as that it only reads, is not taken on trust.
    description = (remote.description or "")[:MAX_DESCRIPTION_CHARS]
    return Tool(name, description, schema, run, validate, capability="exec", group="mcp")


def _portable(kept: dict[str, Any]) -> dict[str, Any]:
    """JSON Schema's patterns are ECMAScript's, and may have a `\\p{L}` that Python cannot compile.

    Such a pattern goes into the description, for the model to follow and the server to enforce.
    """
    notes = []
    if isinstance(kept.get("pattern"), str) and not _compiles(kept["pattern"]):
        notes.append(f"It must match {kept.pop('pattern')}")
    if isinstance(keys := kept.get("patternProperties"), dict) and not all(map(_compiles, keys)):
        notes.append(f"Its keys, by pattern: {json.dumps(kept.pop('patternProperties'), ensure_ascii=False)}")
        kept["additionalProperties"] = True
    return (
        kept | {"description": " ".join([str(kept.get("description", "")), *notes]).strip()}
        if notes
        else kept
    )


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True


def _unknown(arguments: Arguments, schema: Mapping[str, Any]) -> list[str]:
    """Servers tend to ignore a misspelt argument, and then answer another question."""
    if not schema["properties"] or _OPEN_ENDED & schema.keys():
        return []
    return [key for key in arguments if key not in schema["properties"]]


def _result(result: types.CallToolResult, name: str) -> ToolResult:
    parts = [_part(block, name) for block in result.content]
    if (data := result.structured_content) is not None and not _repeats(data, [part.value for part in parts]):
        parts.append(ToolResult(json.dumps(data, ensure_ascii=False)))
    images = tuple(image for part in parts for image in part.images)
    artifacts = (
        each for part in parts for each in part.artifacts or [artifact("text", {"text": part.value})]
    )
    return ToolResult(
        "\n".join(part.value for part in parts) or "[No output.]",
        images=images,
        artifacts=tuple(artifacts) if images else (),
        is_error=result.is_error,
    )


def _repeats(data: object, texts: list[str]) -> bool:
    """Most servers give the same data as text too. The Python SDK wraps a value or a list in `result`."""
    values = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    return data in values or any(data == {"result": each} for each in [*texts, *values, texts, values])


def _part(block: types.ContentBlock, name: str) -> ToolResult:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return ToolResult(text)
        case types.ImageContent():
            from ..results import image_result

            try:
                return image_result(base64.b64decode(block.data), name)
            except (ToolError, ValueError):
                return ToolResult("[An image that could not be read.]")
        case types.ResourceLink():
            return ToolResult(f"[Resource {block.name}: {block.uri}]")
        case _:
            return ToolResult(f"[Binary {block.type} content was left out.]")
