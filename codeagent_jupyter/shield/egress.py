"""Filters a tool's result: its text for the model, and its artifacts and displays for the saved notebook."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.artifacts import VERSION, Artifact, artifact
from ..core.text import counted
from ..core.tools import ToolResult
from .cleaning import strings
from .scan import Finding, Scanner, TextKind

ADVICE = "The user saw it in full. Do not try to get it another way."
_SAVED_TEXT = 20_000
_TEXT = {"text/plain", "text/markdown", "text/latex"}
_NOUNS = {"encoded": "encoded part", "pattern": "match", "scanner": "match"}
_PLURALS = {"match": "matches"}


@dataclass(frozen=True)
class Filtered:
    """`withheld` says what was taken out, with no values, and `unread` the part of it that no scan can read.

    `in_text` is whether the model's text lost any.
    """

    result: ToolResult
    withheld: str = ""
    in_text: bool = False
    unread: str = ""


def told(findings: Iterable[Finding]) -> str:
    """Such as `5 rows from patients, 1 email`."""
    counts: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        counts[_NOUNS.get(finding.kind, finding.kind), finding.frame] += finding.count
    return ", ".join(
        counted(number, noun, _PLURALS.get(noun, "")) + (frame and f" from {frame}")
        for (noun, frame), number in counts.items()
    )


def filtered(result: ToolResult, scanner: Scanner, kind: TextKind, *, images: bool) -> Filtered:
    """The second line, for a result that is not known to hold protected data."""
    passing = [_may_save(item, scanner, kind) for item in result.artifacts]
    scan = scanner.scan(result.value, kind)
    findings = scan.findings
    # Text that passes alone may still be part of a finding.
    displays = tuple(d for d in result.displays if not findings and _is_clean_text(d, scanner))

    lines = [scan.text]
    if findings:
        lines.append(f"[The Shield withheld protected data. {ADVICE}]")
    if result.images and not images:
        lines.append(
            "[The Shield does not send pictures to you. Say only that it is drawn, not how it looks.]"
        )
    unread = _unread(result, images)
    withheld = [told(findings), unread]
    if findings or not all(passing):
        artifacts = (*_as_text(scan.text), *(_pictures(result) if images else ()))
    else:
        artifacts = tuple(item for item in result.artifacts if images or item.get("kind") != "image")
    if not findings and (not all(passing) or len(displays) + _rich(result) < len(result.displays)):
        withheld.append("what was shown to you alone")
    value = "\n".join(filter(None, lines))
    kept = ToolResult(value, result.images if images else (), artifacts, displays, result.is_error)
    return Filtered(kept, ", ".join(filter(None, withheld)), bool(findings), unread)


def replaced(result: ToolResult, text: str, withheld: str, *, images: bool = False) -> Filtered:
    """Nothing of the result but whether it failed, and its pictures if the user sends those."""
    artifacts = (*_as_text(text), *(_pictures(result) if images else ()))
    kept = ToolResult(text, result.images if images else (), artifacts, (), result.is_error)
    return Filtered(kept, withheld, True, _unread(result, images))


def released(result: ToolResult, kept: Filtered) -> Filtered:
    """The user let the text through, which releases no picture or chart."""
    artifacts = (*_as_text(result.value), *_pictures(kept.result))
    return Filtered(replace(kept.result, value=result.value, artifacts=artifacts), kept.unread)


def in_full(result: ToolResult) -> tuple[Artifact, ...]:
    return result.artifacts or _as_text(result.value)


def _unread(result: ToolResult, images: bool) -> str:
    pictures = 0 if images else max(len(result.images), len(_pictures(result)))
    counts = ((pictures, "picture"), (_rich(result), "rich output"))
    return ", ".join(counted(number, noun) for number, noun in counts if number)


def _rich(result: ToolResult) -> int:
    """HTML and charts can hold rows in any form."""
    return sum(not set(display["data"]) <= _TEXT for display in result.displays)


def _may_save(item: Artifact, scanner: Scanner, kind: TextKind) -> bool:
    payload, title = item.get("payload", {}), item.get("title", "")
    if item.get("version") != VERSION or scanner.scan(title, "prose").findings:
        return False
    match item.get("kind"):
        case "image":
            return not scanner.scan(payload["alt"], "prose").findings
        case "table":
            rows = [[column["name"] for column in payload["columns"]], *payload["rows"]]
            return not scanner.scan("\n".join(" | ".join(map(str, row)) for row in rows), kind).findings
        case "text" | "error" | "code" | "diff":
            return not any(scanner.scan(text, kind).findings for text in strings(list(payload.values())))
    return False


def _as_text(text: str) -> tuple[Artifact, ...]:
    shown = text if len(text) <= _SAVED_TEXT else f"{text[:_SAVED_TEXT]}\n[…]"
    return (artifact("text", {"text": shown}),) if text else ()


def _pictures(result: ToolResult) -> list[Artifact]:
    """Less their captions, which can quote a row."""
    return [
        {**item, "title": "", "payload": {**item["payload"], "alt": "Picture"}}
        for item in result.artifacts
        if item.get("kind") == "image" and item.get("version") == VERSION
    ]


def _is_clean_text(display: Mapping[str, Any], scanner: Scanner) -> bool:
    data = display["data"]
    return set(data) <= _TEXT and not any(scanner.scan(str(text)).findings for text in data.values())
