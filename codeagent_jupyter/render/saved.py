"""A finished turn as ordinary static output.

Its HTML has the markup and the style sheets of the live view. An untrusted notebook loses the style sheets
and the script. The few inline styles are for that case: JupyterLab's sanitizer keeps them, and their greys
suit both themes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from itertools import groupby
from textwrap import indent
from typing import Any

from ..core import events as e
from ..core.text import encodable
from ..core.transcript import CallCard, Item, Prose, QuestionCard, Transcript
from ..tools.results.accessors import is_artifact
from .cards import ContinuedCard, card, disclosure
from .characters import harmless, visible
from .displays import MIME_TYPE, Bundle, Shown, as_bundle, in_order, is_display
from .markup import duration, marked, note_list, render, with_code_spans
from .printing import as_text

__all__ = ["MIME_TYPE", "bundle", "bundle_of", "parts"]


@dataclass(frozen=True)
class DrawnItem:
    """An item's share of an output. Its `pictures` are numbered from `first_picture`."""

    source: list[e.Event]
    first_picture: int
    pictures: int
    html: str
    text: str
    events: str


def bundle(events: Iterable[e.Event]) -> Bundle:
    """A turn as the `data` and `metadata` of one display, with its pictures inside."""
    turn = Transcript(events)
    return bundle_of(turn.items, turn.started, turn.end, cites=bool(turn.notes))


def parts(events: Iterable[e.Event], *, around: str | None = None, extra: int = 0) -> list[Bundle]:
    """A finished turn as outputs, cut at each picture and display so that those are ordinary ones.

    That is the only form in which every exporter and front end draws them. With `around`, only what takes
    the place of the one output that the withheld result with this key was in. It is cut `extra` more times,
    the last above its footer, to fill the outputs that it took while it ran.
    """
    turn = Transcript(events)
    runs: list[list[Item] | tuple[str, Bundle]] = [[]]
    cuts = {n * len(turn.items) // extra for n in range(1, extra + 1)}
    for number, item in enumerate(turn.items, 1):
        for piece in _cut(item) if isinstance(item, CallCard) else [item]:
            if isinstance(piece, tuple):
                runs += [piece, []]
            elif isinstance(last := runs[-1], list):
                last.append(piece)
        if number in cuts:
            runs.append([])
    wanted = range(len(runs))
    if around is not None:
        first = next(at for at, run in enumerate(runs) if isinstance(run, list) and _holds(run, around))
        own = [at for at, run in enumerate(runs) if isinstance(run, tuple) and run[0] == around]
        wanted = range(first, max(own, default=first - 1) + 2)
    found = []
    for at in wanted:
        ends = (turn.started, turn.end) if at == len(runs) - 1 else (None, None)
        if isinstance(run := runs[at], tuple):
            found.append(run[1])
        elif run or not at or ends[0] or (ends[1] and ends[1].message):
            found.append(bundle_of(run, *ends, cites=bool(turn.notes)))
    return found


def _holds(items: Sequence[Item], key: str) -> bool:
    calls = (item for item in items if isinstance(item, CallCard))
    return any((call.result and call.result.held == key) or _holds(call.children, key) for call in calls)


def _cut(call: CallCard) -> list[CallCard | tuple[str, Bundle]]:
    """The card in pieces, and between them its ordinary outputs, each with the key of the call's result."""
    steps = [piece for child in call.children for piece in _cut(child)]
    steps = steps if any(isinstance(piece, tuple) for piece in steps) else []
    result, shown = call.result, list[Shown]()
    # What the Shield withheld comes from the kernel, in one piece. Scratch work stays folded away.
    if result and call.name != "Scratch" and (result.saved == "all" or not result.withheld):
        shown = in_order(result) if all(map(is_artifact, result.artifacts)) else []
    if not (steps or any(map(_is_ordinary, shown))):
        return [call]
    bare = result and replace(result, value="", artifacts=(), displays=())
    pieces: list[CallCard | tuple[str, Bundle]] = [
        replace(call, result=bare, children=[] if steps else call.children),
        *steps,
    ]
    more = ContinuedCard(call.name, call.preview, label=call.label)
    if not (result and bare and any(map(_is_ordinary, shown))):
        return [*pieces, replace(more, result=result)] if result else pieces
    for is_ordinary, run in groupby(shown, _is_ordinary):
        if is_ordinary:
            pieces += [(result.held, as_bundle(item)) for item in run if item.get("data", True)]
            continue
        artifacts = tuple(map(dict, run))
        own = replace(bare, value="\n".join(as_text(item) or "" for item in artifacts), artifacts=artifacts)
        if len(pieces) == 1:
            pieces[0] = replace(call, result=own)
        else:
            pieces.append(replace(more, result=replace(own, withheld="", held="")))
    return pieces


def _is_ordinary(item: Shown) -> bool:
    """Jupyter's front ends and exporters do not all know the other kinds of picture."""
    return is_display(item) or item["payload"].get("media_type") in ("image/png", "image/jpeg")


def _drawn(items: list[Item], known: dict[int, DrawnItem]) -> Iterator[DrawnItem]:
    first = 0
    for at, item in enumerate(items):
        old, source = known.get(at), list(_events(item))
        if not (old and old.first_picture == first and old.source == source):
            html = _html(item)
            pictures = _PICTURE.findall(html)
            events = _replayed(source, {data: n for n, data in enumerate(pictures, first)})
            known[at] = DrawnItem(source, first, len(pictures), html, _text(item), events)
        first += known[at].pictures
        yield known[at]


def bundle_of(
    items: list[Item],
    started: e.Started | None,
    end: e.End | None,
    *,
    cites: bool,
    drawn: dict[int, DrawnItem] | None = None,
) -> Bundle:
    """Some of a turn's items as one display. With `cites`, a note can lead to their cards.

    Given the same `drawn` each time, it draws only the items that have changed.
    """
    shares = list(_drawn(items, {} if drawn is None else drawn))
    html = _page([each.html for each in shares], started, end, cites=cites)
    # It has no times, counts or ids, so that nbval sees equal runs as equal.
    plain = "\n\n".join(filter(None, [*(each.text for each in shares), end.message if end else ""]))
    # One lone surrogate would keep the whole notebook from being saved, and one control character from LaTeX.
    plain = plain if plain.replace("\n", "").isprintable() else harmless(plain)
    data = {"text/html": encodable(html), "text/plain": plain, MIME_TYPE: {"version": 1}}
    first, last = (_replayed(filter(None, [event]), {}) for event in (started, end))
    events = ",".join(filter(None, [first, *(each.events for each in shares), last]))
    # In the metadata, because they hold times and ids, and nbval compares all of the data.
    replayed: dict[str, Any] = {"events": encodable(f"[{events}]")}
    if continued := [c.preview.call_id for c in items if isinstance(c, ContinuedCard) and c.preview]:
        replayed["continued"] = continued
    return data, {MIME_TYPE: replayed}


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


def _page(parts: list[str], started: e.Started | None, end: e.End | None, *, cites: bool) -> str:
    if end and end.message:
        parts.append(
            _notice(with_code_spans(end.message), "error" if end.stop_reason == "error" else "warning")
        )
    body = f'<div class="ca-body">{"".join(parts)}</div>'
    if not cites:
        # Only notes need the calls' ids, which differ in every run and would fail nbval.
        body = _CALL_ID.sub(r"\1", body)
    if started:
        body += _footer(started, end)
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
            lines = [] if isinstance(item, ContinuedCard) else lines
            lines += [indent(_text(child), "    ") for child in item.children]
            if result:
                told = result.value.rstrip().split("\n")
                if item.name == "Query" and len(told) > 60:  # 200 rows take five pages of a PDF.
                    told[30:-10] = [f"[{len(told) - 40} more lines]"]
                lines += [indent(text, "    ") for text in ("\n".join(told), result.withheld) if text]
            return "\n".join(lines)


_PICTURE = re.compile(r'<img src="data:image/\w+;base64,([A-Za-z0-9+/=]*)"')


def _replayed(events: Iterable[e.Event], pictures: dict[str, int]) -> str:
    """What the Lab extension draws the turn from, even in an untrusted notebook, as items of a JSON array.

    A picture is saved once, in the HTML, and its artifact holds its number there.
    """
    records = list(map(e.to_keep, events))
    for record in records:
        for item in record.get("artifacts", ()):
            if item.get("kind") == "image":
                data = item["payload"]["data"]
                item["payload"]["data"] = pictures.get(data, data)
    # A model can write NaN, which a browser cannot parse.
    finite = json.loads(json.dumps(records, default=str), parse_constant=str)
    return json.dumps(finite, ensure_ascii=False, separators=(",", ":"))[1:-1]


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
            if preview and isinstance(item, ContinuedCard):
                preview = replace(preview, arguments={}, view={})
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
