"""Tool schemas in the forms that servers accept. Arguments are still checked against the original."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ...core.model import map_schemas

_CHOICES = ("anyOf", "oneOf", "allOf")
_PLAIN_WORDS = ("description", "default", "minimum", "maximum", "minItems", "maxItems", "pattern")
# References are written out, which multiplies where types refer to each other.
_DEEPEST_REFERENCE = 4
_ARGUMENT_NAME = re.compile("[A-Za-z0-9_.-]{1,64}")
_ANYTHING = {"anyOf": [{"type": name} for name in ("string", "number", "boolean", "object")]}


def portable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """OpenAI and Anthropic want one object at the top, and OpenAI wants `items` in every array."""
    schema, names, properties = _followed(schema, schema), aliases(schema), {}
    for name, part in _arguments(schema).items():
        if name in names and isinstance(part, dict):
            part = part | {"description": f"`{name}`. {part.get('description', '')}".rstrip()}
        properties[names.get(name, name)] = part
    rest = {word: value for word, value in schema.items() if word not in (*_CHOICES, "enum", "not")}
    if names and "required" in rest:
        rest["required"] = [names.get(name, name) for name in rest["required"]]
    mended: dict[str, Any] = map_schemas(rest | {"type": "object", "properties": properties}, _with_items)
    return mended


def aliases(schema: Mapping[str, Any]) -> dict[str, str]:
    """Stand-ins for names such as `$filter`, which fail Claude's whole request, through any gateway."""
    refused = (name for name in _arguments(schema) if not _ARGUMENT_NAME.fullmatch(name))
    return {
        name: f"{re.sub('[^A-Za-z0-9]+', '_', name).strip('_')[:55] or 'argument'}_"
        + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
        for name in refused
    }


def _arguments(schema: Mapping[str, Any]) -> dict[str, Any]:
    schema = _followed(schema, schema)
    properties: dict[str, Any] = {}
    for part in (*(_followed(part, schema) for word in _CHOICES for part in schema.get(word, ())), schema):
        properties |= part.get("properties") or {}
    return properties


def plain(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A portable schema in the few words that Gemini knows. It refuses a request that has any other."""
    return _plain(schema, schema, ())


def _with_items(node: dict[str, Any]) -> dict[str, Any]:
    if "array" in _types(node) and not isinstance(node.get("items"), dict):
        if isinstance(node.get("items"), list):
            node["prefixItems"] = node["items"]  # How a tuple was written before 2020.
        places = node.get("prefixItems") or [{}]
        node["items"] = places[0] if all(place == places[0] for place in places) else {"anyOf": places}
    return node


def _plain(given: Any, root: Mapping[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(given, dict) and "$ref" in given:
        if given["$ref"] in within or len(within) == _DEEPEST_REFERENCE:
            return {"type": "object"}
        within = (*within, given["$ref"])
    node = _followed(given, root)
    kept = {word: node[word] for word in _PLAIN_WORDS if node.get(word) is not None}
    choices = next((node[word] for word in _CHOICES if word in node), None)
    types = _types(node) or (["object"] if "properties" in node else [])
    if len(types) > 1 or (choices and not types):
        parts = [{**node, "type": name} for name in types] or choices or []
        each = [_plain(part, root, within) for part in parts if _followed(part, root).get("type") != "null"]
        return (each[0] if len(each) == 1 else {"anyOf": each} if each else _ANYTHING) | kept
    values = [node["const"]] if "const" in node else node.get("enum") or []
    if values and all(isinstance(value, str) and value for value in values):
        return kept | {"type": "string", "enum": values}
    if values:
        kept["description"] = f"{kept.get('description', '')} One of: {json.dumps(values)[1:-1]}".lstrip()
    if not types:
        return _ANYTHING | kept
    if types == ["array"]:
        kept["items"] = _plain(node.get("items"), root, within)
    elif types == ["object"] and (properties := node.get("properties")):
        kept["properties"] = {name: _plain(part, root, within) for name, part in properties.items()}
        kept["required"] = [name for name in node.get("required", ()) if name in properties]
    return {"type": types[0], **kept}


def _followed(node: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    """A schema with what it refers to. One that cannot be found, or is only `true`, allows anything."""
    if not isinstance(node, Mapping):
        return {}
    if "$ref" not in node:
        return node
    target: Any = root
    for name in node["$ref"].split("/")[1:]:
        target = target.get(name) if isinstance(target, Mapping) else None
    merged = {**(target if isinstance(target, Mapping) else {}), **node}
    return {word: value for word, value in merged.items() if word != "$ref"}


def _types(node: Mapping[str, Any]) -> list[str]:
    given = node.get("type") or []
    return [name for name in ([given] if isinstance(given, str) else given) if name != "null"]
