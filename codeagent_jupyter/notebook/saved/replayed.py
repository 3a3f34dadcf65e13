"""A finished turn as the events that the Lab extension draws it from, even in an untrusted notebook."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ...core import events as e
from ...tools.results.accessors import is_artifact
from .transcript import Asked, Call, Item, Prose, Transcript

_PICTURE = re.compile(r'<img src="data:image/\w+;base64,([A-Za-z0-9+/=]*)"')


def replayed(transcript: Transcript, html: str) -> str:
    """JSON on one line. A picture is saved once, in `html`, and its artifact holds its number there."""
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
        case Asked():
            yield e.Notice(f"{item.text}\n{item.chosen}")
        case Call(_, preview, reason, result):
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
