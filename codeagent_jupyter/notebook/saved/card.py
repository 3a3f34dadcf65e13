"""One tool call: a line that unfolds to the code, and its result."""

import json
from html import escape

from ...core.events import ToolFinished, ToolPreview
from ...tools.results.accessors import is_artifact
from .artifacts import caption, draw_artifacts, output
from .code import code_block
from .markdown import render
from .text import OWN_KEYS, duration, marked, with_code_spans
from .transcript import Call

_SAVED = {
    "none": "Not saved in the notebook.",
    "pictures": "Only its pictures are saved in the notebook.",
    "all": "Saved in the notebook.",
}


def card(call: Call) -> str:
    preview, result = call.preview, call.result
    inside = _view(preview) if preview and not _repeated(preview, result) else ""
    inside += caption(with_code_spans(call.reason)) if call.reason else ""
    if call.children:
        inside += f'<div class="ca-nest" style="margin:8px 10px">{"".join(map(card, call.children))}</div>'
    below, state = "", call.ending
    if result:
        state += f" · {duration(result.seconds)}" if result.seconds >= 0.1 else ""
        drawn = draw_artifacts(result.artifacts) or (output(result.value) if result.value else "")
        if result.withheld:
            below = _withheld(result) + drawn
        elif call.name == "Agent" and call.label and result.status == "ok":
            below = f'<div class="ca-prose">{render(result.value, ())}</div>'
        elif _is_long_text(result):
            inside += drawn
        else:
            below = drawn
    return (
        f'<div class="ca-card" data-state="{result.status if result else "interrupted"}"'
        f' data-call="{escape(preview.call_id if preview else "")}"'
        ' style="border:1px solid #8885;border-radius:4px;margin:8px 0">'
        f'<details{" open" if _has_pictures(call) else ""}><summary style="padding:4px 10px" {OWN_KEYS}>'
        f"<b>{marked(call.title)}</b>"
        f' <code class="ca-subject">{marked(preview.summary if preview else "")}</code>'
        f' <small class="ca-state">{state}</small></summary><div class="ca-call">{inside}</div></details>'
        f'<div class="ca-result">{below}</div></div>'
    )


def _has_pictures(call: Call) -> bool:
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


def _is_long_text(result: ToolFinished) -> bool:
    """Long plain text waits inside the fold. Tables, plots, diffs, errors and short answers stay in view."""
    plain = all(artifact.get("kind") in ("text", "code") for artifact in result.artifacts)
    return result.status == "ok" and plain and (len(result.value) > 1500 or result.value.count("\n") >= 15)


def _withheld(result: ToolFinished) -> str:
    command = f" <code>%agent show {marked(result.call_id)}</code> displays it while its kernel lives."
    command += " Add <code>--keep</code> to save it."
    return (
        '<div class="ca-withheld" style="padding:4px 10px;background-color:#2196f31a">'
        f"{with_code_spans(result.withheld)} <b>{_SAVED[result.saved]}</b>"
        f"{'' if result.saved == 'all' else command}</div>"
    )
