"""Filters a tool's result: its text for the model, and its artifacts and displays for the saved notebook."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.artifacts import VERSION, Artifact, artifact
from ..core.text import counted
from ..core.tools import ToolResult
from .scan import Finding, Scan, Scanner, TextKind

ADVICE = (
    "The user saw it in full. Do not try to print it another way. "
    "Print counts and statistics: up to 60 labelled groups, none of them small."
)
_SAVED_TEXT = 20_000
_TEXT = {"text/plain", "text/markdown", "text/latex"}
_LAST_ROW = re.compile(r"\([\d,]+ more rows? not shown\)")
_NOUNS = {"column": "run of values", "encoded": "encoded part", "pattern": "match", "scanner": "match"}
_PLURALS = {"match": "matches", "run of values": "runs of values"}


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


def filtered(
    result: ToolResult, scanner: Scanner, kind: TextKind, *, images: bool, figures: bool = False
) -> Filtered:
    """As `prose`, the result's tables are taken to be aggregates, and only their values are checked.

    `figures` says that none of its numbers has a reason to be one row's value.
    """
    passing = [_may_save(item, scanner, kind) for item in result.artifacts]
    text, cut = _without_rows(result.value, zip(result.artifacts, passing, strict=True), scanner)
    scan = scanner.scan(text, kind)
    if figures and (lone := scanner.scan_figures(scan.text)).findings:
        scan = Scan(lone.text, (*scan.findings, *lone.findings))
    findings = [*scan.findings, *([Finding("table", count=cut)] if cut else [])]
    # HTML and charts can hold rows in any form. Text that passes alone may still be part of a finding.
    rich = [display for display in result.displays if not set(display["data"]) <= _TEXT]
    displays = tuple(d for d in result.displays if not findings and _is_clean_text(d, scanner))
    pictures = 0 if images else max(len(result.images), len(_pictures(result)))

    lines = [scan.text]
    if findings:
        lines.append(f"[The Shield withheld protected data. {ADVICE}]")
    if result.images and not images:
        lines.append(
            "[The Shield does not send pictures to you. Say only that it is drawn, not how it looks.]"
        )
    counts = ((pictures, "picture"), (len(rich), "rich output"))
    unread = ", ".join(counted(number, noun) for number, noun in counts if number)
    withheld = [told(findings), unread]
    if findings or not all(passing):
        artifacts = (*_as_text(scan.text), *(_pictures(result) if images else ()))
    else:
        artifacts = tuple(item for item in result.artifacts if images or item.get("kind") != "image")
    if not findings and (not all(passing) or len(displays) + len(rich) < len(result.displays)):
        withheld.append("what was shown to you alone")
    value = "\n".join(filter(None, lines))
    kept = ToolResult(value, result.images if images else (), artifacts, displays, result.is_error)
    return Filtered(kept, ", ".join(filter(None, withheld)), bool(findings), unread)


def replaced(result: ToolResult, text: str, withheld: str) -> Filtered:
    """Nothing of the result but whether it failed."""
    return Filtered(ToolResult(text, artifacts=_as_text(text), is_error=result.is_error), withheld, True)


def released(result: ToolResult, kept: Filtered) -> Filtered:
    """The user let the text through, which releases no picture or chart."""
    artifacts = (*_as_text(result.value), *_pictures(kept.result))
    return Filtered(replace(kept.result, value=result.value, artifacts=artifacts), kept.unread)


def in_full(result: ToolResult) -> tuple[Artifact, ...]:
    return result.artifacts or _as_text(result.value)


def strings(value: Any) -> Iterator[str]:
    """Every key, text and number of a JSON value."""
    if isinstance(value, Mapping):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple):
        for item in value:
            yield from strings(item)
    elif value is not None:
        yield str(value)


def _may_save(item: Artifact, scanner: Scanner, kind: TextKind) -> bool:
    payload, title = item.get("payload", {}), item.get("title", "")
    if item.get("version") != VERSION or scanner.scan(title, "prose").findings:
        return False
    match item.get("kind"):
        case "image":
            return not scanner.scan(payload["alt"], "prose").findings
        case "table" if kind == "result":
            return scanner.scan_table(payload)
        case "table":
            rows = [[column["name"] for column in payload["columns"]], *payload["rows"]]
            return not scanner.scan("\n".join(" | ".join(map(str, row)) for row in rows), kind).findings
        case "text" | "error" | "code" | "diff":
            return not any(scanner.scan(text, kind).findings for text in strings(list(payload.values())))
    return False


def _without_rows(text: str, judged: Iterable[tuple[Artifact, bool]], scanner: Scanner) -> tuple[str, int]:
    """Take out the text of each table that failed, unless the scan will remove just its failing rows."""
    lines, at, cut = text.split("\n"), 0, 0
    for item, passes in judged:
        table = item.get("payload", {})
        if item.get("kind") != "table" or not table.get("total_rows"):
            continue
        shape = re.compile(rf".*, {table['total_rows']:,} rows? x {table['total_columns']:,} columns?")
        found = next((n for n in range(at, len(lines)) if shape.fullmatch(lines[n])), None)
        if found is None:
            continue
        at = found + 1
        # In describe(), a date or an id among the statistics goes by itself, and the rest can stay.
        headings = [column["name"] for column in table["columns"]] + [row[0] for row in table["rows"][:4]]
        if not passes and not ("count" in headings and "mean" in headings):
            end = min(len(lines), at + 1 + len(table["rows"]))
            last = (n + 1 for n in range(at, min(len(lines), end + 1)) if _LAST_ROW.fullmatch(lines[n]))
            end = next(last, end)
            findings = scanner.scan("\n".join(lines[found:end]), "result").findings
            if not any(finding.kind == "table" for finding in findings):
                lines[at:end] = ["[withheld: table]"]
                cut += 1
    return "\n".join(lines), cut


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
