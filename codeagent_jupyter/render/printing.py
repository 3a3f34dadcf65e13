"""Draws a turn's events as plain text, for any terminal or output stream.

What is printed in a notebook gets saved, so this never prints what the Shield kept from the model.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..core import events as ev
from ..core.artifacts import SCHEMA, VERSION, Artifact
from .characters import exact, harmless, one_line
from .marks import Mark, legend, marks_of

RESULT_LINES = 24
LINE_CHARACTERS = 400
CELL_CHARACTERS = 30
LIVE_CHARACTERS = 20_000

CODE, OUTPUT, REASONING = "  | ", "  > ", "  ~ "
_APPROVAL_KEYS = {"allow": "y", "turn": "t", "always": "a", "edit": "e", "deny": "n"}


def keys(question: ev.Question) -> dict[str, ev.Option]:
    """What to type for each option. An approval's keys stay the same whichever options it has."""
    named = _APPROVAL_KEYS if question.approval else {}
    return {named.get(option.id, str(number)): option for number, option in enumerate(question.options, 1)}


class Printer:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._margin: str | None = None  # That of the unfinished line, if there is one.
        self._model = ""
        self._shielded = False
        self._status: tuple[str, int] | None = None
        self._previews: dict[str, ev.ToolPreview] = {}
        self._just_shown: ev.ToolPreview | None = None
        self._live: dict[str, str] = {}
        self._labels: dict[str, str] = {}
        self._latest_call = ""

    def draw(self, event: ev.Event) -> None:
        match event:
            case ev.Started():
                self._model, self._shielded = event.model, event.shield != "off"
            case ev.Text():
                self._stream(harmless(event.text), "")
            case ev.Cited():
                for note in event.notes:
                    self.line(one_line(str(note)))
            case ev.Reasoning():
                self._stream(harmless(event.text), REASONING)
            case ev.Retracted():
                self.line("[That reply broke off, and is being tried again.]")
            case ev.Status():
                self._progress(event)
            case ev.Notice():
                self.line(f"Warning: {event.text}" if event.level == "warning" else event.text)
            case ev.ToolPreview():
                self._previews[event.call_id] = event
                self._preview(event, whole=event.view.get("payload", {}).get("language") != "json")
            case ev.Delegated():
                self._labels[event.call_id], self._latest_call = event.label, ""
                preview = self._previews.get(event.call_id)
                self.line(f"* {event.label} starts: {one_line(preview.summary if preview else '')}")
            case ev.Question():
                self._question(event)
            case ev.ToolOutput() if not self._shielded:
                self._output(event)
            case ev.ToolFinished():
                self._result(event)
            case ev.Stopping():
                self.line("Stopping: waiting for the running code to give way.")
            case ev.End():
                self._end(event)

    def line(self, text: str, margin: str = "") -> None:
        self._end_line()
        self._stream(harmless(text) + "\n", margin)

    def _stream(self, text: str, margin: str) -> None:
        self._just_shown = None
        if self._margin != margin:
            self._end_line()
        drawn = []
        for piece in re.findall(r"[^\r\n]*[\r\n]|[^\r\n]+", text):
            drawn.append(piece if self._margin is not None else margin + piece)
            self._margin = None if piece.endswith("\n") else margin
            if piece.endswith("\r"):
                drawn.append(margin)
        self._write("".join(drawn))

    def _end_line(self) -> None:
        if self._margin is not None:
            self._write("\n")
            self._margin = None

    def _progress(self, event: ev.Status) -> None:
        """One line for each status, and for each tenth of its progress."""
        tenths = int((event.fraction or 0) * 10)
        status = (re.sub(r"[\d.,]+", "", event.text), tenths)
        if event.text and (status != self._status or event.countdown):
            self._status = status
            self.line(f"[{event.text}{f' {tenths}0%' if tenths else ''}]")

    def _preview(self, preview: ev.ToolPreview, *, whole: bool) -> None:
        self._latest_call = preview.call_id
        if not whole:
            self.line(f"{self._heading(preview)}: {one_line(preview.summary)}")
            return
        self.line(self._heading(preview))
        shown = as_text(preview.view)
        self._code(exact(repr(dict(preview.arguments)) if shown is None else shown).rstrip("\n"), preview)
        self._just_shown = preview

    def _code(self, text: str, preview: ev.ToolPreview) -> None:
        self.line(text, CODE)

    def _heading(self, preview: ev.ToolPreview) -> str:
        label = self._labels.get(preview.parent)
        return f"* {label} / {one_line(preview.name)}" if label else f"* {one_line(preview.name)}"

    def _return_to(self, call_id: str) -> None:
        """Subagents take turns at the screen, so what follows another's lines says whose it is."""
        preview = self._previews.get(call_id)
        if preview and self._labels and call_id != self._latest_call:
            label = self._labels.get(call_id)
            self.line(
                f"* {label} reports" if label else f"{self._heading(preview)}: {one_line(preview.summary)}"
            )
        self._latest_call = call_id

    def _question(self, question: ev.Question) -> None:
        preview = self._previews.get(question.id) if question.approval else None
        if preview and preview is not self._just_shown:
            self._preview(preview, whole=True)
        self.line(one_line(question.title))
        if question.text:
            self.line(exact(question.text), "  ")
        if len(question.options) == 1 and question.options[0].input:
            return
        for key, option in keys(question).items():
            denies = question.approval and option.id == "deny"
            detail = f"add a reason for the model with `{key} REASON`" if denies else option.detail
            self.line(f"[{key}] " + one_line(": ".join(filter(None, [option.label, detail]))), "  ")

    def _output(self, event: ev.ToolOutput) -> None:
        before = self._live.get(event.call_id, "")
        if text := event.text[: LIVE_CHARACTERS - len(before)]:
            self._live[event.call_id] = before + text
            self._return_to(event.call_id)
            # A progress bar may redraw its own line.
            self._stream("\r".join(map(harmless, text.replace("\r\n", "\n").split("\r"))), OUTPUT)
            if len(before + text) == LIVE_CHARACTERS:
                self.line("[...]", OUTPUT)

    def _result(self, event: ev.ToolFinished) -> None:
        live = self._live.pop(event.call_id, "")
        texts = [as_text(artifact) for artifact in event.artifacts]
        for text in texts if texts and None not in texts else [event.value]:
            if text and text.strip() not in live:
                self._return_to(event.call_id)
                self.line(_shortened(text), OUTPUT)
        self._previews.pop(event.call_id, None)
        if event.withheld:
            self.line(f"[{event.withheld}]", OUTPUT)

    def _end(self, event: ev.End) -> None:
        self._end_line()
        if event.message:
            self.line(event.message)
        usage = event.usage
        if usage.input_tokens or usage.output_tokens:
            tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
            cost = f"${usage.cost:.4f}" if usage.cost else ""
            left = "" if event.context_left is None else f"{int(event.context_left * 100)}% context left"
            facts = [self._model, tokens, cost, left, f"{event.seconds:.1f} s"]
            self.line(f"[{', '.join(filter(None, facts))}]")


def _shortened(text: str) -> str:
    lines, half = text.replace("\r\n", "\n").strip("\n").split("\n"), RESULT_LINES // 2
    if len(lines) > RESULT_LINES + 1:
        lines[half:-half] = [f"[{len(lines) - RESULT_LINES:,} more lines]"]
    return "\n".join(_cut(line.rstrip("\r").rpartition("\r")[2], LINE_CHARACTERS) for line in lines)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def as_text(artifact: Artifact) -> str | None:
    """None for a version, kind or shape that this release does not know."""
    if (artifact.get("schema"), artifact.get("version")) != (SCHEMA, VERSION):
        return None
    match artifact.get("kind"), artifact.get("payload"):
        case ("text", {"text": str(text)}) | ("code", {"code": str(text)}):
            return text
        case "diff", {"path": str(path), "diff": str(diff)}:
            return diff if path in diff else f"{path}\n{diff}"
        case "error", {"name": str(name), "message": str(message), "traceback": str(traceback)}:
            return traceback if traceback and message in traceback else f"{traceback}\n{name}: {message}"
        case "image", {"alt": str(alt)}:
            return f"[Image: {alt}]" if alt else "[Image]"
        case "table", {"columns": list(columns), "rows": list(rows), "total_rows": int() | None as total}:
            return _table(columns, rows, total, marks_of(artifact["payload"]))
    return None


def _table(columns: list[Any], rows: list[Any], total: int | None, marks: dict[tuple[int, int], Mark]) -> str:
    from rich.cells import cell_len  # A Chinese character takes two columns.

    signs = [f"({mark.sign}) {one_line(mark.meaning)}" for mark in legend(marks)]
    shown = rows[: max(1, RESULT_LINES - 2 - len(signs))]
    grid = [
        [_cut(one_line("" if cell is None else str(cell)), CELL_CHARACTERS) for cell in row]
        for row in [[column["name"] for column in columns], *shown]
    ]
    for column in {column for _, column in marks if column < len(columns)}:
        for at, row in enumerate(grid, -1):
            row[column] += f" ({mark.sign})" if (mark := marks.get((at, column))) else "    "
    widths = [max(map(cell_len, column)) for column in zip(*grid, strict=False)]

    def aligned(cell: str, width: int, column: dict[str, Any]) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if column["numeric"] else cell + gap

    lines = ["  ".join(map(aligned, row, widths, columns)).rstrip() for row in grid]
    if total != len(shown):
        lines.append(f"[The first {len(shown)} {'' if total is None else f'of {total:,} '}rows]")
    return "\n".join([*lines, *signs])
