"""`{{name}}` in a reply: under the Shield, the user sees the variable's value and the model does not.

The reply itself is never changed. The values go to the host as a withheld result does, so whatever keeps
those out of requests, sessions, recordings and saved notebooks keeps these out too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from ..citations.spans import spans
from ..core.artifacts import Artifact, artifact
from ..core.events import Event, Notice, Text, ToolFinished
from ..core.tools import ToolResult
from ..shield.guard import Guard
from ..shield.withheld import WITHHELD_RESULTS, WithheldResult
from ..tools.results.frames import read_page
from ..tools.results.tables import table_artifact, table_text
from ..workspace import inspection
from ..workspace.variables import user_variables

MOST_VALUES = 100
MOST_ITEMS = 50
MOST_CHARACTERS = 2_000

# js/src/components/values.ts has the same.
_PLACEHOLDER = re.compile(r"\{\{ ?([^\W\d]\w*) ?\}\}")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_LISTS = (list, tuple, set, frozenset)


def filled(reply: str, fill: Callable[[str], str | None]) -> str:
    """With `fill(name)` in the place of each `{{name}}` outside code, unless that gives None."""

    def replacement(found: re.Match[str]) -> str:
        return found[0] if (text := fill(found[1])) is None else text

    return "".join(
        _PLACEHOLDER.sub(replacement, span.text) if span.kind == "prose" else span.text
        for span in spans(reply)
    )


def names_in(reply: str) -> list[str]:
    names: dict[str, None] = {}
    filled(reply, names.setdefault)
    return list(names)


def read_values(names: Iterable[str], namespace: Mapping[str, Any], guard: Guard) -> dict[str, ToolResult]:
    """Of those that are variables. It reads the user's objects, and runs none of their code."""
    guard.refresh()
    variables = user_variables(namespace)
    known = islice((name for name in names if name in variables), MOST_VALUES)
    return {name: _shown(name, variables[name], guard) for name in known}


def value_events(call_id: str, reply: str, namespace: Mapping[str, Any], guard: Guard) -> list[Event]:
    """What a host is told just before the reply."""
    names = names_in(reply)
    values, events = read_values(names, namespace, guard), list[Event]()
    # With spaces in its braces, it is more likely to be part of a template.
    if unknown := [name for name in names if name not in values and f"{{{{{name}}}}}" in reply]:
        why = "there is no such variable" if len(values) < MOST_VALUES else f"the limit is {MOST_VALUES}"
        events.append(Notice(f"Not filled in, since {why}: {_listed(unknown)}.", "warning"))
    if values:
        summary = f"Filled in for you alone: {_listed(list(values))}."
        text = "\n\n".join(f"{name}: {value.value}" for name, value in values.items())
        whole = ToolResult(text, artifacts=tuple(value.artifacts[0] for value in values.values()))
        key = WITHHELD_RESULTS.add(
            WithheldResult(call_id, "Values", summary, whole, ToolResult(""), guard.save_withheld)
        )
        event = ToolFinished(call_id, "Values", "ok", "", withheld=summary, fills=tuple(values))
        events.append(replace(event, unsent=whole.artifacts, held=key))
    return events


def as_text(reply: str, values: ToolFinished, *, markdown: bool) -> list[Event]:
    """For a host that prints: the reply with the `artifacts` of `values` in it, and then the tables."""
    by_name = {item["title"]: item for item in values.artifacts}

    def fill(name: str) -> str | None:
        if (item := by_name.get(name)) is None:
            return None
        text = " ".join(item["payload"]["text"].split()) if item["kind"] == "text" else f"{name} (below)"
        return "⟪" + (_PUNCTUATION.sub(r"\\\g<0>", text) if markdown else text) + "⟫"

    rest: list[Artifact] = []
    for name, item in by_name.items():
        rest += [artifact("text", {"text": f"{name}:"}), item] if item["kind"] == "table" else []
    told = f"Not sent to the model. {values.withheld}"
    return [Text(filled(reply, fill)), replace(values, artifacts=tuple(rest), unsent=(), withheld=told)]


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:10]) + (" and more" if names[10:] else "")


def _shown(name: str, value: object, guard: Guard) -> ToolResult:
    try:
        data = inspection.plain_data(value)
        if data is not None and (page := read_page(data, stranger=inspection.by_type)):
            table = guard.redact_json(table_artifact(page, name, inspection.by_type))
            return ToolResult(guard.redact(table_text(page, inspection.by_type)), artifacts=(table,))
        text = _in_words(value, guard)
    except Exception:
        text = inspection.by_type(value)
    text = inspection.shorten(guard.redact(text), MOST_CHARACTERS)
    return ToolResult(text, artifacts=(artifact("text", {"text": text}, title=name),))


def _in_words(value: Any, guard: Guard) -> str:
    package, kind = inspection.library(value), inspection.type_name(value)
    is_array = (package == "numpy" and kind == "ndarray" and value.ndim == 1) or (
        package == "pandas" and kind.endswith(("Index", "Array", "Categorical"))
    )
    if not (is_array or any(type(value) is each for each in _LISTS)):
        return _item(value, guard)
    items = [_item(item, guard) for item in islice(value, MOST_ITEMS)]
    more = f" and {len(value) - MOST_ITEMS:,} more" if len(value) > MOST_ITEMS else ""
    return ", ".join(items) + more if items else "(none)"


def _item(value: Any, guard: Guard) -> str:
    if type(value) is str:
        # Before it is cut, while a secret in it is whole.
        return guard.redact(value[: 10 * MOST_CHARACTERS]) or '""'
    cell = inspection.cell(value, inspection.by_type)
    if inspection.type_name(value) == "Timestamp" and isinstance(cell, str):
        return cell.removesuffix(" 00:00:00")
    return cell if isinstance(cell, str) else "missing" if cell is None else inspection.spell(cell)
