"""A finished turn as ordinary static output.

Its HTML has the markup and the style sheets of the live view. An untrusted notebook loses the style sheets
and the script. The few inline styles are for that case: JupyterLab's sanitizer keeps them, and their greys
suit both themes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib import resources
from textwrap import indent
from typing import Any

from ..core import events as e
from ..core.text import encodable
from ..core.transcript import CallCard, Item, Prose, QuestionCard, Transcript
from ..tools.results.accessors import is_artifact
from .cards import card, disclosure
from .characters import visible
from .markup import duration, marked, note_list, render, with_code_spans

MIME_TYPE = "application/vnd.codeagent.turn+json"


def bundle(events: Iterable[e.Event]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `data` and `metadata` of the display that stands for a turn in the saved notebook."""
    transcript = Transcript(events)
    html = _page(transcript)
    # One lone surrogate would keep the whole notebook from being saved.
    data = {
        "text/html": encodable(html),
        "text/plain": encodable(_plain(transcript)),
        MIME_TYPE: {"version": 1},
    }
    # In the metadata, because they hold times and ids, and nbval compares all of the data.
    return data, {MIME_TYPE: {"events": encodable(_replayed(transcript, html))}}


# A style sheet is saved only with the markup that needs it.
_STYLED = {
    "base": "ca-body",
    "prose": "ca-prose",
    "code": "ca-code",
    "card": "ca-card",
    "table": "ca-grid",
    "notes": "ca-note|ca-doubt",
}
_CALL_ID = re.compile(r'(<div class="ca-card" data-state="\w+") data-call="[^"]*"')
_RULES = {"info": "#8885", "warning": "#f57c00", "error": "#e53935"}


def _page(transcript: Transcript) -> str:
    parts = [_html(item) for item in transcript.items]
    end = transcript.end
    if end and end.message:
        parts.append(
            _notice(with_code_spans(end.message), "error" if end.stop_reason == "error" else "warning")
        )
    body = f'<div class="ca-body">{"".join(parts)}</div>'
    if ' data-opens="' not in body:
        # Only notes need the calls' ids, which differ in every run and would fail nbval.
        body = _CALL_ID.sub(r"\1", body)
    if transcript.started:
        body += _footer(transcript.started, end)
    assets = _assets()
    styles = "".join(assets["styles"][name] for name, marks in _STYLED.items() if _has(body, marks))
    interactive = _has(body, "ca-copy|ca-sort|ca-note")
    script = f"<script>{assets['script']}</script>" if interactive else ""
    # MathJax 3 and 2 pass over all but the spans that we mark as math, so money stays money.
    return (
        f'<div class="ca ca-saved mathjax_ignore tex2jax_ignore">{body}</div><style>{styles}</style>{script}'
    )


def _has(html: str, classes: str) -> bool:
    return any(f'class="{name}"' in html for name in classes.split("|"))


@cache
def _assets() -> dict[str, Any]:
    return dict(json.loads((resources.files("codeagent_jupyter") / "static/saved.json").read_bytes()))


def _html(item: Item) -> str:
    match item:
        case Prose():
            prose = f'<div class="ca-prose">{render(item.text, item.notes)}</div>'
            return disclosure("Reasoning", prose) if item.reasoning else prose + note_list(item.notes or ())
        case e.Notice():
            return _notice(with_code_spans(item.text), item.level)
        case QuestionCard():
            return _notice(f"{with_code_spans(item.text)}\n<b>{marked(item.chosen)}</b>", "info")
        case CallCard():
            return card(item)


def _notice(html: str, level: str) -> str:
    style = f"border-left:3px solid {_RULES[level]};padding:4px 10px;margin:8px 0;white-space:pre-wrap"
    return f'<div class="ca-notice ca-{level}" style="{style}">{html}</div>'


def _footer(started: e.Started, end: e.End | None) -> str:
    facts = [started.model]
    if started.mode != "default":
        facts.append(f"{started.mode} mode")
    if end:
        usage = end.usage
        if usage.input_tokens or usage.output_tokens:
            cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
            facts += [
                f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out",
                _cost(usage.cost),
            ]
        if end.context_left is not None:
            facts.append(f"{int(end.context_left * 100)}% context left")
        if end.seconds >= 0.1:
            facts.append(duration(end.seconds))
    label = {"on": "Shield on", "strict": "Strict Shield"}.get(started.shield)
    badge = f'<b class="ca-badge">{label}</b> ' if label else ""
    return f'<div class="ca-footer">{badge}<small>{marked(" · ".join(facts))}</small></div>'


def _cost(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    if 0 < dollars < 0.0001:
        return "under $0.0001"
    return f"${dollars:.{4 if 0 < dollars < 0.1 else 2}f}"


def _plain(transcript: Transcript) -> str:
    """It has no times, counts or ids, so that nbval sees equal runs as equal."""
    parts = [_text(item) for item in transcript.items]
    if transcript.end:
        parts.append(transcript.end.message)
    return "\n\n".join(filter(None, parts))


def _text(item: Item) -> str:
    match item:
        case Prose():
            notes = "\n".join(visible(str(note)) for note in item.notes or ())
            return "" if item.reasoning else f"{item.text.strip()}\n\n{notes}".strip()
        case e.Notice():
            return visible(item.text)
        case QuestionCard():
            return visible(f"{item.text}\n> {item.chosen}")
        case CallCard(_, preview, _, result):
            lines = [visible(f"[{item.title}: {item.ending}] {preview.summary if preview else ''}".strip())]
            lines += [indent(_text(child), "    ") for child in item.children]
            if result:
                lines += [indent(text, "    ") for text in (result.value.rstrip(), result.withheld) if text]
            return "\n".join(lines)


_PICTURE = re.compile(r'<img src="data:image/\w+;base64,([A-Za-z0-9+/=]*)"')


def _replayed(transcript: Transcript, html: str) -> str:
    """The events that the Lab extension draws the turn from, even in an untrusted notebook, as JSON.

    A picture is saved once, in `html`, and its artifact holds its number there.
    """
    pictures = {data: number for number, data in enumerate(_PICTURE.findall(html))}
    events = [
        transcript.started,
        *(event for item in transcript.items for event in _events(item)),
        transcript.end,
    ]
    records = [e.to_json(event) for event in events if event]
    for record in records:
        for item in record.get("artifacts", ()):
            if item.get("kind") == "image":
                data = item["payload"]["data"]
                item["payload"]["data"] = pictures.get(data, data)
        record.pop("unsent", None)
    # A model can write NaN, which a browser cannot parse.
    finite = json.loads(json.dumps(records, default=str), parse_constant=str)
    return json.dumps(finite, ensure_ascii=False, separators=(",", ":"))


def _events(item: Item) -> Iterator[e.Event]:
    match item:
        case Prose():
            yield (e.Reasoning if item.reasoning else e.Text)(item.text)
            if item.notes is not None:
                yield e.Cited(item.notes)
        case e.Notice():
            yield item
        case QuestionCard():
            yield e.Notice(f"{item.text}\n{item.chosen}")
        case CallCard(_, preview, reason, result):
            if preview:
                shows_itself = is_artifact(preview.view) and preview.view["kind"] in ("code", "diff", "text")
                yield replace(preview, arguments={}) if shows_itself else preview
                yield e.ToolStarted(preview.call_id, reason)
                if item.label:
                    yield e.Delegated(preview.call_id, item.label)
            for child in item.children:
                yield from _events(child)
            if result:
                drawn = result.artifacts if all(map(is_artifact, result.artifacts)) else ()
                yield replace(result, artifacts=drawn)
