"""What the Shield withheld, on the page and not in the file.

An output holds only a key, and the page asks the kernel for what goes with it. That travels in comm
messages, which are no part of an output or of a widget's state. The other end is withheld.ts, in js/.
"""

from __future__ import annotations

import secrets
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from ..agent import current_agent
from ..core.errors import AgentError
from ..core.events import Event, ToolFinished
from ..render.displays import Bundle, as_output
from ..render.saved import bundle, parts
from ..shield.withheld import RELEASES, WITHHELD_RESULTS, WithheldResult, obstacle, text_of

Output: TypeAlias = dict[str, Any]

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# js/src/lab/withheld.ts takes a widget of this class out of the saved widget state.
_UNSAVED_CLASS = "codeagent-withheld"


@dataclass
class _Offer:
    """To keep one result in one output. `keep` returns what takes the output's place.

    It is given the keys that the page still shows as not saved.
    """

    held: str
    keep: Callable[[WithheldResult, list[Any]], list[Output]]
    token: str = field(default_factory=lambda: secrets.token_hex(16))


_offers: dict[str, _Offer] = {}
# What a page was last told of each result's release, by the key that it knows.
_told: dict[str, str] = {}


def as_settings_have_it(event: ToolFinished) -> ToolFinished:
    """With as much of the result as `save_withheld` lets a notebook save."""
    if (held := WITHHELD_RESULTS.get(event.held)) is None:
        return event
    whole = held.artifacts
    pictures = tuple(item for item in whole if item.get("kind") == "image")
    if held.save == "all":
        return _kept(event, held)
    if held.save == "pictures" and pictures:
        rest = tuple(item for item in event.artifacts if item.get("kind") != "image")
        if held.whole.displays == held.passed.displays and all(
            item in rest or item in pictures for item in whole
        ):
            return _kept(event, held)
        event = replace(event, artifacts=(*rest, *pictures), saved="pictures")
    mark_widgets(event)
    return event


def mark_widgets(event: ToolFinished) -> None:
    """Keep the widgets that a withheld result displays out of the notebook's saved widget state."""
    held = WITHHELD_RESULTS.get(event.held)
    for widget in _widgets(held) if held and held.save != "all" else ():
        widget.add_class(_UNSAVED_CLASS)


class TurnOutput:
    """The output of a finished turn. Each result in it that is not saved has a key of this output's own."""

    def __init__(self, events: Iterable[Event], extra: int = 0) -> None:
        self._extra = extra
        self._events = [replace(e, unsent=()) if isinstance(e, ToolFinished) else e for e in events]
        self._kept: set[str] = set()
        self.keys: list[str] = []
        for at, event in enumerate(self._events):
            if isinstance(event, ToolFinished) and event.held and event.saved != "all":
                self.keys.append(key := secrets.token_hex(16))
                _offers[key] = _Offer(event.held, partial(self._keep, key))
                self._events[at] = replace(event, held=key)

    def parts(self, kept: Iterable[str] = (), around: str | None = None) -> list[Bundle]:
        whole = {key: WITHHELD_RESULTS.get(_offers[key].held) for key in kept}
        events = (
            _kept(event, held)
            if isinstance(event, ToolFinished) and (held := whole.get(event.held))
            else event
            for event in self._events
        )
        return parts(events, around=around, extra=self._extra)

    def _keep(self, key: str, held: WithheldResult, unsaved: list[Any]) -> list[Output]:
        self._kept.add(key)
        # A page that was reloaded without saving has lost what was kept, and its cards say so.
        kept = (each for each in self._kept if each == key or each not in unsaved)
        return list(map(as_output, self.parts(kept, around=key)))


def cell_output(event: ToolFinished, outputs: Callable[[ToolFinished], list[Output]]) -> tuple[str, Output]:
    """The key and the card that stand for a cell's outputs, until the user keeps those."""
    key, event = secrets.token_hex(16), replace(event, unsent=())
    _offers[key] = _Offer(event.held, lambda held, _: outputs(_kept(event, held)))
    return key, as_output(bundle([replace(event, held=key)]))


def shown(key: str, problem: str = "") -> dict[str, Any]:
    """The message with all that a key stands for. Only the key of an output comes with a token to keep it."""
    offer = _offers.get(key)
    if (held := WITHHELD_RESULTS.get(_held(key))) is None:
        _told.pop(key, None)
        return {"type": "withheld", "key": key, "result": None}
    displays = held.whole.displays
    artifacts = held.whole.artifacts if held.whole.displays else held.artifacts
    result = {"artifacts": artifacts, "displays": displays, "token": offer.token if offer else ""}
    release, state = None, _release_state(key)
    _told[key] = state
    if state == "sent" or not obstacle(held):
        text = text_of(held) if state == "waiting" else ""
        release = {"state": state, "token": RELEASES.token(_held(key)), "text": text, "problem": problem}
    return {"type": "withheld", "key": key, "result": result | {"release": release}}


def outdated_keys() -> list[str]:
    """Those whose cards no longer say rightly whether the model gets the result."""
    return [key for key, state in list(_told.items()) if state != _release_state(key)]


def reply_to(message: Mapping[str, Any]) -> dict[str, Any] | None:
    match message:
        case {"type": "withheld", "key": str(key)}:
            return shown(key)
        case {"type": "release", "key": str(key), "token": str(token), "send": bool(send)}:
            if key in _told and RELEASES.spend(_held(key), token):
                try:
                    RELEASES.choose(_held(key), current_agent().conversation.id, send=send)
                except AgentError as error:
                    return shown(key, str(error))
            return shown(key)
        case {"type": "keep", "key": str(key), "token": str(token), "unsaved": list(unsaved)}:
            offer = _offers.get(key)
            held = WITHHELD_RESULTS.get(offer.held) if offer else None
            if not (offer and held and token.isascii() and secrets.compare_digest(token, offer.token)):
                return shown(key)
            offer.token = secrets.token_hex(16)
            current_agent().guard.note_kept(held.tool)
            for widget in _widgets(held):
                widget.remove_class(_UNSAVED_CLASS)
            return {"type": "kept", "key": key, "outputs": offer.keep(held, unsaved)}
    return None


def _held(key: str) -> str:
    return _offers[key].held if key in _offers else key


def _release_state(key: str) -> str:
    return RELEASES.state(_held(key), current_agent().conversation.id)


def _kept(event: ToolFinished, held: WithheldResult) -> ToolFinished:
    return replace(event, artifacts=held.artifacts, displays=held.whole.displays, saved="all")


def _widgets(held: WithheldResult) -> list[Any]:
    """The ipywidgets that the result displays. Their data is in their state, and not in the display."""
    alive = getattr(sys.modules.get("ipywidgets.widgets.widget"), "_instances", {})
    views = [display["data"].get(_WIDGET_VIEW) for display in held.whole.displays]
    found = [alive.get(str(view.get("model_id"))) for view in views if isinstance(view, dict)]
    return [widget for widget in found if hasattr(widget, "add_class")]
