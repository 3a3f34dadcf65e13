"""What lasts from one turn to the next: a session, and what only this kernel knows of it."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import Any, TypeVar

from ..context.compaction import Compaction
from ..context.counting import Measure
from ..context.fitting import Experience
from ..core.host import Origin
from ..core.messages import Message, ToolMessage, UserMessage
from ..sessions.reading import SessionError
from ..sessions.session import Node, Session
from ..shield.screen import Screen
from ..workspace.history import History
from .past import Past, shield_description, stamp_of

State = TypeVar("State", Compaction, Measure)


class Conversation:
    """`messages` is the current branch, as the Shield lets it be sent. Add to it with `add`.

    Attributes:
        remembered: The rules that "Always" added. They are never stored.
        untold: Context that no model has read yet.
        opening: What SessionStart hooks said, with the Shield's stamp of that time.
        prompt: The latest request, in the user's own words.
        briefing: What the model was last told about the Shield.
        retell: Set when the model has lost sight of what it was told of the kernel.
    """

    def __init__(self, session: Session, kernel: str) -> None:
        self.session = session
        self.resumed = bool(session.tree.nodes)
        self.history = History[Node](kernel)
        self.experience = Experience()
        self.past = Past(Screen())
        self.remembered: list[str] = []
        self.untold: list[str] = []
        self.opening = ("", "")
        self.prompt = ""
        self.begun = False
        self.briefing = ""
        self.retell = False
        self.context_left: float | None = None
        self._compaction, self._measure = Compaction(), Measure()
        self._load()

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def compaction(self) -> Compaction:
        return self._compaction

    @compaction.setter
    def compaction(self, compaction: Compaction) -> None:
        self.retell = self.retell or compaction.start > self._compaction.start
        self._compaction = compaction
        blind = {"blind": True} if self.past.hides(self.session.tree.branch) else {}
        self.session.set_state("compaction", asdict(compaction) | {"stamp": self.past.stamp} | blind)

    @property
    def measure(self) -> Measure:
        return self._measure

    @measure.setter
    def measure(self, measure: Measure) -> None:
        self._measure = measure
        self.session.set_state("measure", dict(vars(measure)))

    def revise(self, screen: Screen) -> None:
        """Apply the Shield to what was said before it was turned on or changed."""
        self.note_shield()
        past = Past(screen, (self.session.shield or {}).get("indexed", ()))
        if (past.stamp, past.blind) != (self.past.stamp, self.past.blind):
            self.untold[:] = [past.result(self.past.stamp, text) for text in self.untold]
            self.past, self.briefing = past, ""
            self._load()

    def note_shield(self) -> None:
        self.session.set_shield(shield_description(self.session.shield))

    def quote(self, node: Node, text: str) -> str:
        """A prompt or code of that turn, as it may be sent."""
        return self.past.message(stamp_of(node), UserMessage(text)).text

    def begin(self, message: UserMessage, parent: Node | None, origin: Origin) -> Node:
        """Start a turn. If `parent` is not the latest one, those after it are set aside."""
        latest = self.session.tree.head
        node = self.session.begin(
            self.prompt,
            message,
            parent,
            kernel=self.history.kernel,
            cell=origin.cell,
            notebook=origin.notebook,
        )
        self.history.began(node, latest)
        if self.past.stamp:
            self.session.set_state("shield", {"stamp": self.past.stamp})
        if parent is not latest:
            self._load()
        else:
            self.messages.append(message)
        return node

    def add(self, message: Message) -> None:
        self.session.add(message)
        self.messages.append(message)

    def move(self, node: Node | None) -> None:
        """Make `node` the latest turn, with the context as it was then. The next turn hears what it left."""
        self.session.move(node)
        self.retell, self.context_left = True, None
        self._load()

    def take_back(self) -> Node | None:
        """Set the latest turn aside, and return it."""
        if node := self.session.tree.head:
            self.move(node.parent)
        return node

    def _load(self) -> None:
        tree, past = self.session.tree, self.past
        self.messages = [past.message(stamp_of(node), each) for node in tree.branch for each in node.messages]
        self._measure = self._state(Measure, "measure")
        compaction = self._state(Compaction, "compaction")
        start, pinned = compaction.start, compaction.pinned
        splits_a_round = any(isinstance(each, ToolMessage) for each in self.messages[start : start + 1])
        if splits_a_round or not 0 <= (pinned or 0) <= start <= len(self.messages) or self._measure.scale < 1:
            raise self._damaged("compaction")
        stored = tree.state.get("compaction", {})
        if stored.get("blind") and not past.blind:
            # It was made while earlier turns were withheld, and knows nothing of them.
            compaction = Compaction(compaction.number + 1)
        summary = past.result(stored.get("stamp", ""), compaction.summary)
        # One that the Shield had to change no longer stands for its messages.
        changed = summary != compaction.summary
        self._compaction = replace(compaction, summary=summary, summarized=0) if changed else compaction

    def _state(self, kind: type[State], name: str) -> State:
        stored: Any = self.session.tree.state.get(name, {})
        values = {each.name: stored.get(each.name, each.default) for each in fields(kind)}
        for each in fields(kind):
            if not isinstance(values[each.name], int | None if each.default is None else type(each.default)):
                raise self._damaged(name)
        return kind(**values)

    def _damaged(self, name: str) -> SessionError:
        return SessionError(
            f"{self.session.path} is damaged in a `{name}` record. The file is left as it is."
        )
