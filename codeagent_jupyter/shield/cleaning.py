"""Finds and removes protected data in what was written down before the Shield covered it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .scan import TextKind
    from .state import Shield

Json = dict[str, Any]

# Words of the format, which must come through whatever a table holds.
_FIXED = "type role status stop_reason level usage id call_id parent name held".split()  # noqa: SIM905
# Their results are words, or tables without their small groups.
_SUMMARIES = ("Aggregate", "DescribeData", "AskUser", "Skill", "Agent")
# They check each figure of protected data before they give it.
CHECKED_TOOLS = ("Query", "Stats", "Aggregate", "DescribeData")
CHECKED = "(Checked by the Shield.)"
"""The last line of a result whose figures were checked, which a stored session is not searched for."""


class Cleaner:
    """Takes the values of protected tables and files out of a session's records.

    A record holds such data exactly if cleaning changes it, so what is reported is what is removed.
    `characters` counts the text scanned so far.
    """

    def __init__(self, shield: Shield) -> None:
        self._shield = shield
        self._cleaned: dict[tuple[str, TextKind], str] = {}
        self.characters = 0

    def holds(self, record: Json) -> bool:
        return self.record(record) != record

    def text(self, text: str, kind: TextKind = "prose") -> str:
        if (text, kind) not in self._cleaned:
            self.characters += len(text)
            scan = self._shield.scan(text, kind)
            self._cleaned[text, kind] = scan.text if any(found.frame for found in scan.findings) else text
        return self._cleaned[text, kind]

    def record(self, record: Json) -> Json:
        match record:
            case {"type": "turn", "prompt": str(prompt)}:
                return record | {"prompt": self.text(prompt)}
            case {"type": "message", "role": "assistant"}:
                words = {name: self.text(record[name]) for name in ("text", "reasoning") if name in record}
                calls = {"calls": list(map(self._call, record["calls"]))} if "calls" in record else {}
                return record | words | calls
            case {"type": "message", "role": "tool", "text": str(text)}:
                return (
                    record if self._is_checked(record) else record | {"text": self.text(text, _kind(record))}
                )
            case {"type": "message", "text": str(text)}:
                context, end, prompt = text.rpartition("\n</context>\n\n")
                return record | {"text": self.text(context, "result") + end + self.text(prompt)}
            case {"type": "event", "event": dict(event)}:
                return record | {"event": self.event(event)}
            case {"type": "result", "result": {"text": str(text)} as result}:
                return record | {"result": {**result, "text": self.text(text, "result")}}
            case {"type": "state", "value": {"summary": str(summary)} as value}:
                return record | {"value": {**value, "summary": self.text(summary, "result")}}
        return record

    def event(self, event: Json) -> Json:
        if event.get("type") != "tool_result":
            return {name: value if name in _FIXED else self._json(value) for name, value in event.items()}
        if self._is_checked(event):
            return event
        kind = _kind(event)
        value = self.text(event.get("value", ""), kind)
        drawn = "\n\n".join(map(artifact_text, event.get("artifacts", ())))
        drawn = "\n\n".join([drawn, *strings([each.get("data") for each in event.get("displays", ())])])
        if value == event.get("value", "") and self.text(drawn, kind) == drawn:
            return event
        return _without_displays(event) | {"value": value, "artifacts": []}

    def _is_checked(self, result: Json) -> bool:
        """Its k-th values are real, so a scan could see a row in it, and in the replies that quote it."""
        text = str(result.get("text") or result.get("value"))
        if found := is_checked(result.get("name"), text):
            self.characters += len(text)
            self._shield.registry.figures.add(text)
        return found

    def _call(self, call: Json) -> Json:
        try:
            arguments = json.loads(call["arguments"], strict=False)
        except (ValueError, RecursionError):
            return call | {"arguments": self.text(call["arguments"])}
        clean = self._json(arguments)
        return call if clean == arguments else call | {"arguments": json.dumps(clean, ensure_ascii=False)}

    def _json(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: self._json(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._json, value))
        return self.text(value) if isinstance(value, str) else value


def without_unreadable(record: Json) -> Json:
    """Less its pictures and a provider's sealed reasoning, in which no scan can find anything."""
    if record.get("type") == "event":
        return record | {"event": without_pictures(record["event"])}
    return {name: value for name, value in record.items() if name not in ("images", "opaque")}


def without_pictures(event: Json) -> Json:
    if "artifacts" not in event:
        return event
    rest = [item for item in event["artifacts"] if item.get("kind") != "image"]
    return _without_displays(event) | {"artifacts": rest}


def _without_displays(event: Json) -> Json:
    """A chart can hold rows in any form."""
    return {name: value for name, value in event.items() if name != "displays"}


def is_checked(tool: object, text: str) -> bool:
    return tool in CHECKED_TOOLS and text.endswith(f"\n{CHECKED}")


def _kind(result: Json) -> TextKind:
    return "prose" if result.get("name") in _SUMMARIES else "result"


def artifact_text(artifact: Mapping[str, Any]) -> str:
    """What an artifact says, for the scan to read."""
    match artifact:
        case {"kind": "image", "payload": {"alt": str(alt)}}:
            return alt
        case {"kind": "table", "payload": {"columns": list(columns), "rows": list(rows)}}:
            lines = [[column["name"] for column in columns], *rows]
            return "\n".join(" | ".join(map(str, line)) for line in lines)
    return "\n\n".join(strings(list(artifact.get("payload", {}).values())))


def strings(value: Any) -> Iterator[str]:
    """Every key, text and number of a JSON value."""
    if isinstance(value, Mapping):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple):
        for item in value:
            yield from strings(item)
    elif value is not None:
        yield str(value)
