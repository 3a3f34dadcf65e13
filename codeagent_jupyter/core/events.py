"""Everything that a host is told about a turn. Hosts draw these and decide nothing."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from .artifacts import Artifact
from .notes import Note

ToolStatus: TypeAlias = Literal["ok", "error", "denied", "interrupted"]
StopReason: TypeAlias = Literal[
    "done", "round_limit", "output_limit", "cost_limit", "refused", "interrupted", "error"
]


@dataclass(frozen=True)
class Usage:
    """Tokens and their cost. `input_tokens` includes the cached ones; `cost` is in USD, None if unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True)
class Started:
    """The model is known and the first request is about to leave. Commands do not send this."""

    type: ClassVar[str] = "started"
    model: str
    mode: str
    shield: Literal["off", "on", "strict"] = "off"


@dataclass(frozen=True)
class Text:
    """More of the reply, as Markdown."""

    type: ClassVar[str] = "text"
    text: str


@dataclass(frozen=True)
class Cited:
    """The Text just before this is a whole reply with checked citations: every ⟦mark⟧ in it is ours."""

    type: ClassVar[str] = "cited"
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Reasoning:
    """More of the model's reasoning."""

    type: ClassVar[str] = "reasoning"
    text: str


@dataclass(frozen=True)
class Retracted:
    """The reply broke off and is being retried: drop Text and Reasoning since the last UsageUpdate."""

    type: ClassVar[str] = "retracted"


@dataclass(frozen=True)
class Status:
    """What the turn is waiting for, until the next event. It is never saved.

    `fraction` is progress from 0 to 1, and `countdown` the seconds until a retry.
    """

    type: ClassVar[str] = "status"
    text: str
    fraction: float | None = None
    countdown: float | None = None


@dataclass(frozen=True)
class Notice:
    """A line from us, not from the model, that stays in the transcript. Plain text with `code` spans."""

    type: ClassVar[str] = "notice"
    text: str
    level: Literal["info", "warning"] = "info"


@dataclass(frozen=True)
class ToolPreview:
    """The model proposes a call. Nothing is approved and nothing has started.

    It comes again with the same id when a hook or the user changes the arguments. `summary` is one line
    for a collapsed card, and `view` shows the whole call: code, a diff, or the arguments. If a subagent
    proposes it, `parent` is the id of the call that the subagent runs in.
    """

    type: ClassVar[str] = "tool_preview"
    call_id: str
    name: str
    arguments: Mapping[str, Any]
    summary: str
    view: Artifact
    parent: str = ""


@dataclass(frozen=True)
class Option:
    """One button. With `input`, choosing it opens a text box, whose content is the answer's text.

    For `cells`, that text and `initial` are a JSON list of objects with `cell_type` and `source`.
    """

    id: str
    label: str
    detail: str = ""
    input: Literal["line", "code", "cells", "secret"] | None = None
    placeholder: str = ""
    initial: str = ""


@dataclass(frozen=True)
class Question:
    """The turn waits for a human. Plain text with `code` spans.

    An approval has `approval` set, and its id is the tool call's. Its options are `allow`, `turn`,
    `always`, `edit` and `deny`, less those that don't apply. `token` is good for one answer.
    """

    type: ClassVar[str] = "question"
    title: str
    options: tuple[Option, ...]
    text: str = ""
    approval: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)


@dataclass(frozen=True)
class Answered:
    """A question is closed. `choice` is an option's id, or None when there was no valid answer."""

    type: ClassVar[str] = "answered"
    id: str
    choice: str | None


@dataclass(frozen=True)
class ToolStarted:
    """The call passed the gate and is running. `reason` says what allowed it."""

    type: ClassVar[str] = "tool_started"
    call_id: str
    reason: str


@dataclass(frozen=True)
class Delegated:
    """A subagent starts inside a running call. `label` names it, as its questions and notices do."""

    type: ClassVar[str] = "delegated"
    call_id: str
    label: str


@dataclass(frozen=True)
class ToolOutput:
    """Live output of a running call. The result replaces it, and it is never saved."""

    type: ClassVar[str] = "tool_output"
    call_id: str
    text: str


@dataclass(frozen=True)
class ToolFinished:
    """A call's result. Draw the artifacts, or `value` if there are none or one is of an unknown kind.

    `displays` are outputs for Jupyter to draw: each has `data` and `metadata`, and may say that it came
    `after` so many of the artifacts.

    `value` is exactly what the model received. Where the Shield kept something from it, `withheld` says
    what, and `unsent` holds the result in full: to be drawn, and never stored. `held` is the key
    under which the kernel holds it. `saved` is set by a notebook, where the user chose to save some of it.

    With `fills`, it is no call's result. It has the values of these variables, for the `{{name}}` in the Text
    that comes next: one artifact for each, with the name as its title.
    """

    type: ClassVar[str] = "tool_result"
    call_id: str
    name: str
    status: ToolStatus
    value: str
    artifacts: tuple[Artifact, ...] = ()
    displays: tuple[Mapping[str, Any], ...] = ()
    seconds: float = 0.0
    withheld: str = ""
    unsent: tuple[Artifact, ...] = ()
    held: str = ""
    saved: Literal["none", "pictures", "all"] = "none"
    fills: tuple[str, ...] = ()


@dataclass(frozen=True)
class UsageUpdate:
    """A reply is complete. `usage` is the turn's total so far.

    `context_left` is the share of the model's window that is free before the next compaction, if known.
    """

    type: ClassVar[str] = "usage"
    usage: Usage
    context_left: float | None = None


@dataclass(frozen=True)
class Stopping:
    """Stop was pressed, and running code has not yet given way."""

    type: ClassVar[str] = "stopping"


@dataclass(frozen=True)
class End:
    """The last event, whatever happened. `message` explains any stop reason but `done`."""

    type: ClassVar[str] = "end"
    stop_reason: StopReason
    usage: Usage
    seconds: float
    message: str = ""
    context_left: float | None = None


Event: TypeAlias = (
    Started
    | Text
    | Cited
    | Reasoning
    | Retracted
    | Status
    | Notice
    | ToolPreview
    | Question
    | Answered
    | ToolStarted
    | Delegated
    | ToolOutput
    | ToolFinished
    | UsageUpdate
    | Stopping
    | End
)
Emit: TypeAlias = Callable[[Event], None]


KEPT_DISPLAY_CHARACTERS = 4_000_000

_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_json(event: Event) -> dict[str, Any]:
    """The event's fields and its `type`, less the Jupyter-only `displays`.

    Its dicts are copies. Lists, which hold the bulk of a table, are shared with the event.
    """
    return {"type": event.type, **_fields(event)}


def to_show(event: Event) -> dict[str, Any]:
    """`to_json` with the displays, for a page."""
    displays = event.displays if isinstance(event, ToolFinished) else ()
    return to_json(event) | ({"displays": displays} if displays else {})


def to_keep(event: Event) -> dict[str, Any]:
    """`to_show` for a file: less what is only for the moment, and less the displays that do not fit."""
    record = {name: value for name, value in to_show(event).items() if name not in ("token", "unsent")}
    room, kept = KEPT_DISPLAY_CHARACTERS, []
    for display in record.pop("displays", ()):
        if (size := len(json.dumps(display, default=str))) <= room:
            room -= size
            kept.append(display)
        else:
            # Bare HTML of this size is a library's script, which draws nothing.
            data = {} if set(display["data"]) == {"text/html"} else {"text/plain": "[Too large to store]"}
            kept.append({**display, "data": data, "metadata": {}, "left_out": True})
    return record | ({"displays": kept} if kept else {})


def _fields(value: object) -> dict[str, Any]:
    fields = vars(value).items()
    return {
        name: each if type(each) in _SCALARS else _plain(each) for name, each in fields if name != "displays"
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return _fields(value) if hasattr(value, "__dataclass_fields__") else value
