"""The one fold of a turn's events: for its result, its session, its saved output and a late viewer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from . import events as e
from .artifacts import Artifact
from .notes import Note

LIVE_CHARACTERS = 100_000

_ENDINGS = {"ok": "Done", "error": "Failed", "denied": "Denied", "interrupted": "Stopped"}


@dataclass(eq=False)
class Prose:
    """A run of the model's text or reasoning. `notes` is set once its citations are checked."""

    reasoning: bool
    pieces: list[str]
    notes: tuple[Note, ...] | None = None

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass
class CallCard:
    """What is known of a tool call. `children` are the calls of the subagent that ran in it."""

    name: str
    preview: e.ToolPreview | None = None
    reason: str = ""
    result: e.ToolFinished | None = None
    label: str = ""
    children: list[CallCard] = field(default_factory=list)

    @property
    def title(self) -> str:
        if self.name == "Scratch":
            return "Scratch work"
        return self.label if self.label and self.name == "Agent" else self.name

    @property
    def ending(self) -> str:
        return _ENDINGS[self.result.status] if self.result else "Not finished"


@dataclass
class QuestionCard:
    """A question that was not an approval. `chosen` is a button's label, never what was typed."""

    text: str
    labels: dict[str, str]
    chosen: str = "No answer"


Item: TypeAlias = Prose | CallCard | QuestionCard | e.Notice


class Transcript:
    """A turn so far. Its `items` hold only what may be saved."""

    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self.items: list[Item] = []
        self.started: e.Started | None = None
        self.end: e.End | None = None
        self.artifacts: list[Artifact] = []
        self.notes: dict[int, Note] = {}
        self.settled: list[e.Event] = []
        """The events that no later one changes, with streamed text joined."""
        self._stream: list[e.Text | e.Reasoning] = []
        self._live: dict[str, str] = {}
        self._waiting: list[e.Event] = []
        self._calls: dict[str, CallCard] = {}
        self._questions: dict[str, QuestionCard] = {}
        self._reply: list[Prose] = []
        self._said: list[str] = []
        self._last_reply = ""
        for event in events:
            self.add(event)

    @property
    def unfinished_text(self) -> str:
        """What has streamed of a reply that is not complete."""
        return "".join(self._said)

    @property
    def text(self) -> str:
        """The latest reply that says anything."""
        return self.unfinished_text or self._last_reply

    def snapshot(self) -> list[e.Event]:
        """The fewest events that bring a new viewer to this point."""
        live = [e.ToolOutput(call_id, text) for call_id, text in self._live.items()]
        return [*self.settled, *self._streamed(), *live, *self._waiting]

    def add(self, event: e.Event) -> list[e.Event]:
        """Fold an event in, and return those that it settles."""
        self._fold(event)
        if self._waiting and isinstance(self._waiting[-1], e.Status):
            self._waiting.pop()
        known = len(self.settled)
        if isinstance(event, e.Status | e.Stopping):
            self._waiting.append(event)
        elif isinstance(event, e.ToolOutput):
            self._live[event.call_id] = (self._live.get(event.call_id, "") + event.text)[-LIVE_CHARACTERS:]
        else:
            if self._stream and event.type != self._stream[0].type:
                self.settled += self._streamed()
                self._stream = []
            if isinstance(event, e.Text | e.Reasoning):
                self._stream.append(event)
            else:
                self.settled.append(event)
        return self.settled[known:]

    def _streamed(self) -> list[e.Event]:
        text = "".join(each.text for each in self._stream)
        return [replace(first, text=text) for first in self._stream[:1]]

    def _fold(self, event: e.Event) -> None:
        items, reply = self.items, self._reply
        match event:
            case e.Text(text) | e.Reasoning(text):
                reasoning = isinstance(event, e.Reasoning)
                if not reasoning:
                    self._said.append(text)
                if reply and reply[-1] is items[-1] and reply[-1].reasoning == reasoning:
                    reply[-1].pieces.append(text)
                elif text.strip():
                    reply.append(Prose(reasoning, [text]))
                    items.append(reply[-1])
            case e.Started():
                self.started = event
            case e.Cited(notes) if reply:
                reply[-1].notes = notes
                self.notes |= {note.number: note for note in notes}
            case e.Retracted():
                self._said.clear()
                while reply:
                    items.remove(reply.pop())
            case e.UsageUpdate():
                self._last_reply = self.text
                reply.clear()
                self._said.clear()
            case e.Notice():
                items.append(event)
            case e.ToolPreview():
                self._card(event).preview = event
            case e.ToolStarted(call_id, reason) if call_id in self._calls:
                self._calls[call_id].reason = reason
            case e.Delegated(call_id, label) if call_id in self._calls:
                self._calls[call_id].label = label
            case e.ToolFinished():
                self._card(event).result = replace(event, unsent=())
                self._live.pop(event.call_id, None)
                self.artifacts += event.artifacts
            case e.Question(approval=False):
                labels = {option.id: option.label for option in event.options}
                # A lone box is labelled with what to type, which does not read as an answer.
                if len(boxes := [option.id for option in event.options if option.input]) == 1:
                    labels[boxes[0]] = "You typed an answer"
                self._questions[event.id] = QuestionCard(f"{event.title}\n{event.text}".strip(), labels)
                items.append(self._questions[event.id])
            case e.Answered(id, choice) if id in self._questions and choice in self._questions[id].labels:
                self._questions[id].chosen = self._questions[id].labels[choice]
            case e.End():
                self.end = event
                self._waiting.clear()

    def _card(self, event: e.ToolPreview | e.ToolFinished) -> CallCard:
        if event.call_id not in self._calls:
            self._calls[event.call_id] = CallCard(event.name)
            parent = self._calls.get(event.parent) if isinstance(event, e.ToolPreview) else None
            (parent.children if parent else self.items).append(self._calls[event.call_id])
        return self._calls[event.call_id]
