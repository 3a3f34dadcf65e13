"""A finished turn as ordinary static output."""

from collections.abc import Iterable
from typing import Any

from ...core.events import Event
from ...core.text import encodable

MIME_TYPE = "application/vnd.codeagent.turn+json"


def bundle(events: Iterable[Event]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `data` and `metadata` of the display that stands for a turn in the saved notebook."""
    # Here, so that loading the extension does not wait for Markdown and Pygments.
    from .page import page
    from .plain import plain
    from .replayed import replayed
    from .transcript import transcribe

    transcript = transcribe(events)
    html = page(transcript)
    # One lone surrogate would keep the whole notebook from being saved.
    data = {
        "text/html": encodable(html),
        "text/plain": encodable(plain(transcript)),
        MIME_TYPE: {"version": 1},
    }
    # In the metadata, because they hold times and ids, and nbval compares all of the data.
    return data, {MIME_TYPE: {"events": encodable(replayed(transcript, html))}}
