"""A tool call as HTML: a line that unfolds to the code, and its artifacts, as js/src/components/ has them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from html import escape
from typing import Any

from ..core.artifacts import Artifact
from ..core.events import ToolFinished, ToolPreview
from ..core.text import counted
from ..core.transcript import CallCard
from ..tools.results.accessors import is_artifact
from ..workspace.inspection import Cell
from .displays import in_order, is_display, name_of
from .marks import Mark, legend, marks_of
from .markup import OWN_KEYS, code_block, diff_lines, duration, escaped, marked, render, with_code_spans
from .printing import as_text

_FRAME = ' style="border:1px solid #8885;border-radius:4px;margin:8px 0">'
_SAVED = {
    "none": "Not saved in the notebook.",
    "pictures": "Only its pictures are saved in the notebook.",
    "all": "Saved in the notebook.",
}


class ContinuedCard(CallCard):
    """More of a call's result, below a picture. It has no heading of its own."""


def card(call: CallCard) -> str:
    preview, result = call.preview, call.result
    inside = _view(preview) if preview and not _repeated(preview, result) else ""
    inside += caption(with_code_spans(call.reason)) if call.reason else ""
    if call.children:
        inside += f'<div class="ca-nest" style="margin:8px 10px">{"".join(map(card, call.children))}</div>'
    below, state = "", call.ending
    if result:
        state += f" · {duration(result.seconds)}" if result.seconds >= 0.1 else ""
        drawn = _shown(result)
        if result.withheld:
            below = _withheld(result) + _what_is_left(result)
        elif call.name == "Agent" and call.label and result.status == "ok" and result.value:
            below = f'<div class="ca-prose">{render(result.value, ())}</div>'
        elif call.name == "Scratch":
            inside += drawn
        elif label := _long_text(result):
            ran_code = preview is not None and preview.view.get("kind") == "code"
            below = disclosure(label, drawn, "4px 10px", is_open=ran_code)
        else:
            below = drawn
    heading = (
        f'<details{" open" if _has_pictures(call) else ""}><summary style="padding:4px 10px" {OWN_KEYS}>'
        f"<b>{marked(call.title)}</b>"
        f' <code class="ca-subject">{marked(preview.summary if preview else "")}</code>'
        f' <small class="ca-state">{state}</small></summary><div class="ca-call">{inside}</div></details>'
    )
    return (
        f'<div class="ca-card" data-state="{result.status if result else "interrupted"}"'
        f' data-call="{escape(preview.call_id if preview else "")}"'
        f"{'>' if isinstance(call, ContinuedCard) else _FRAME + heading}"
        f'<div class="ca-result">{below}</div></div>'
    )


def _shown(result: ToolFinished) -> str:
    """Inside a card, a display is only named."""
    if not all(map(is_artifact, result.artifacts)) or not (items := in_order(result)):
        return output(result.value) if result.value else ""
    named = (item for item in items if not is_display(item) or name_of(item))
    return "".join(output(name_of(item)) if is_display(item) else _draw(dict(item)) for item in named)


def _has_pictures(call: CallCard) -> bool:
    """A subagent's steps are folded away, unless that would hide a plot."""
    artifacts = (artifact for child in call.children if child.result for artifact in child.result.artifacts)
    return any(each.get("kind") == "image" for each in artifacts) or any(map(_has_pictures, call.children))


def _view(preview: ToolPreview) -> str:
    view = preview.view
    kind = view["kind"] if is_artifact(view) else None
    if kind in ("code", "diff"):
        return draw_artifacts([view])
    if kind == "text":
        return code_block(view["payload"]["text"], "")
    return code_block(json.dumps(preview.arguments, indent=2, ensure_ascii=False), "json")


def _repeated(preview: ToolPreview, result: ToolFinished | None) -> bool:
    """Whether the result shows the very diff or code that was proposed."""
    shown = result.artifacts if result and all(map(is_artifact, result.artifacts)) else ()
    return any(artifact["payload"] == preview.view.get("payload") for artifact in shown)


def _long_text(result: ToolFinished) -> str:
    """The label of the fold that long plain text gets. Tables, plots, diffs and errors get none."""
    kinds = {artifact.get("kind") for artifact in result.artifacts}
    if result.status != "ok" or result.displays or not kinds <= {"text", "code"}:
        return ""
    texts = [text for artifact in result.artifacts if (text := as_text(artifact))] or [result.value]
    text = "\n".join(each.removesuffix("\n") for each in texts)
    lines = text.count("\n") + 1
    return f"Output: {counted(lines, 'line')}" if len(text) > 1500 or lines > 15 else ""


def _what_is_left(result: ToolFinished) -> str:
    """The text that stood in for a withheld result is not passed off as the result."""
    if not result.held or result.saved == "all":
        return _shown(result)
    own = tuple(each for each in result.artifacts if each.get("payload") != {"text": result.value})
    told = disclosure("What the model received", output(result.value), "4px 10px") if result.value else ""
    return _shown(replace(result, value="", artifacts=own)) + told


def _withheld(result: ToolFinished) -> str:
    command = f" <code>%agent show {marked(result.call_id)}</code> displays it while its kernel lives."
    command += " Add <code>--keep</code> to save it."
    return (
        '<div class="ca-withheld" style="padding:4px 10px;background-color:#2196f31a">'
        f"{with_code_spans(result.withheld)} <b>{_SAVED[result.saved]}</b>"
        f"{'' if result.saved == 'all' else command}</div>"
    )


Payload = dict[str, Any]

_ICONS = {"text": "≡", "table": "▦", "image": "◩", "code": "{}", "diff": "±", "error": "⚠"}


def draw_artifacts(artifacts: Sequence[Artifact]) -> str:
    """Empty if any is unknown or malformed. The caller then shows plain text."""
    return "".join(map(_draw, artifacts)) if all(map(is_artifact, artifacts)) else ""


def output(text: str) -> str:
    return _pre(escaped(text))


def caption(html: str) -> str:
    return f'<div class="ca-caption" style="padding:4px 10px;font-size:12px">{html}</div>'


def disclosure(label: str, html: str, padding: str = "0", *, is_open: bool = False) -> str:
    summary = f'<summary style="font-size:12px;padding:{padding}" {OWN_KEYS}>{label}</summary>'
    return f'<details class="ca-fold"{" open" * is_open}>{summary}{html}</details>'


def _pre(html: str) -> str:
    style = "padding:6px 10px;max-height:22em;overflow:auto"
    # HTML drops a line break that comes first in a `pre`, so the text's own must come second.
    return f'<pre class="ca-output" tabindex="0" style="{style}">\n{html}</pre>'


def _draw(artifact: Artifact) -> str:
    kind, title = artifact["kind"], artifact["title"]
    heading = caption(f"{_icon(artifact)} <b>{marked(title)}</b>") if title and kind != "diff" else ""
    return f'<div class="ca-artifact">{heading}{_KINDS[kind](artifact["payload"])}</div>'


def _icon(artifact: Artifact) -> str:
    """A symbol such as an emoji is drawn as it is. A name that is not a kind's gives way to the kind."""
    icon = artifact["icon"]
    symbol = icon if re.fullmatch(r"[^\x00-\x7f]{1,8}", icon) else _ICONS.get(icon, _ICONS[artifact["kind"]])
    return f'<span aria-hidden="true">{escaped(symbol)}</span>'


def _error(payload: Payload) -> str:
    message = f": {escaped(payload['message'])}" if payload["message"] else ""
    traceback = (
        disclosure("Traceback", output(payload["traceback"]), "4px 10px") if payload["traceback"] else ""
    )
    headline = _pre(f"<b>{escaped(payload['name'])}</b>{message}")
    return f'<div class="ca-failure">{headline}{traceback}</div>'


def _image(payload: Payload) -> str:
    source = f"data:{payload['media_type']};base64,{payload['data']}"
    width = f' width="{round(payload["width"])}"' if payload.get("width") else ""
    image = f'<img src="{source}"{width} alt="{escape(payload["alt"] or "Image")}">'
    return f'<div class="ca-image" style="padding:6px 10px">{image}</div>'


def _diff(payload: Payload) -> str:
    return f'<div class="ca-diff">{caption(marked(payload["path"]))}{diff_lines(payload["diff"])}</div>'


def _table(payload: Payload) -> str:
    signs = "".join(
        caption(f'<b class="ca-sign ca-{mark.kind}">{mark.sign}</b> {escaped(mark.meaning)}')
        for mark in legend(marks_of(payload))
    )
    partial = ' data-partial="true"' * (payload["total_rows"] != len(payload["rows"]))
    return f'<div class="ca-table"{partial}>{grid(payload)}{signs}{caption(size(payload))}</div>'


_KINDS: dict[str, Callable[[Payload], str]] = {
    "text": lambda payload: output(payload["text"].removesuffix("\n")),
    "code": lambda payload: code_block(payload["code"], payload["language"]),
    "diff": _diff,
    "error": _error,
    "image": _image,
    "table": _table,
}


_SORTER = f'class="ca-sort" role="button" tabindex="0" title="Sort" {OWN_KEYS}'


def grid(table: dict[str, Any]) -> str:
    columns, rows = table["columns"], table["rows"]
    places = [_decimals(row[i] for row in rows) for i in range(len(columns))]
    headings = "".join(map(_heading, columns))
    marks, body = marks_of(table), ""
    for at, row in enumerate(rows):
        signs = [marks.get((at, column)) for column in range(len(columns))]
        body += f"<tr>{''.join(map(_cell, row, columns, places, signs))}</tr>"
    return (
        '<div class="ca-grid" style="max-height:320px;overflow:auto">'
        f"<table><thead><tr>{headings}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def size(table: dict[str, Any]) -> str:
    def part(shown: int, total: int, noun: str) -> str:
        return (f"first {shown:,} of " if shown < total else "") + counted(total, noun)

    rows = table["total_rows"]
    height = "rows not counted" if rows is None else part(len(table["rows"]), rows, "row")
    width = part(
        sum(not column.get("index") for column in table["columns"]), table["total_columns"], "column"
    )
    return f"{height} \N{MULTIPLICATION SIGN} {width}"


def _heading(column: dict[str, Any]) -> str:
    side = "" if column["numeric"] else ' class="ca-left"'
    label = f"{escaped(column['name'])}<br><small>{escaped(column['type'])}</small>"
    return f"<th{side}><span {_SORTER}>{label}</span></th>"


def _cell(value: Cell, column: dict[str, Any], places: int, mark: Mark | None) -> str:
    missing = value is None or (value == "NaN" and column["numeric"])
    classes = ["ca-left"] * (not column["numeric"]) + ["ca-missing"] * missing
    tag = "th" if column.get("index") else "td"
    title = sign = ""
    if mark:
        classes.append(f"ca-{mark.kind}")
        title = f' title="{escape(mark.meaning)}"'
        sign = f'<sup role="img" aria-label="{escape(mark.meaning)}">{mark.sign}</sup>'
    attribute = f' class="{" ".join(classes)}"' if classes else ""
    return f"<{tag}{attribute}{title}>{escaped(_spell(value, places))}{sign}</{tag}>"


def _scientific(value: float) -> bool:
    return value != 0 and not 1e-4 <= abs(value) < 1e16


def _decimals(cells: Iterable[Cell]) -> int:
    """The decimals that a column needs, up to six, so that its points line up."""
    floats = (cell for cell in cells if isinstance(cell, float) and not _scientific(cell))
    return max((len(f"{cell:.6f}".partition(".")[2].rstrip("0")) for cell in floats), default=0)


def _spell(value: Cell, places: int) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool | str) or (isinstance(value, int) and _scientific(value)):
        return str(value)
    return re.sub(r"(?<=e[+-])0", "", f"{value:.4e}") if _scientific(value) else f"{value:.{places}f}"
