"""What lasts from one turn to the next: a session, and what only this kernel knows of it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, TypeVar

from ..context.compaction import Compaction
from ..context.counting import Measure
from ..context.fitting import Experience
from ..core.host import Origin
from ..core.messages import Message, ToolMessage, UserMessage
from ..core.model import Request
from ..sessions.reading import SessionError
from ..sessions.session import Node, Session, branch_to
from ..shield.guard import Guard
from ..workspace.history import History

State = TypeVar("State", Compaction, Measure)


@dataclass
class Untold:
    """What the model has yet to hear, with the next prompt."""

    notes: list[str] = field(default_factory=list)
    """Such as that a turn was undone."""
    everything: bool = False
    """Set when it has lost sight of what it was told of the kernel."""
    known_briefing: str = ""
    """What it was last told about the Shield, and need not hear again."""
    opening: tuple[str, str] = ("", "")
    """The Shield's stamp when SessionStart hooks ran, and what they said."""


class Conversation:
    """A session, as one kernel goes on with it.

    Attributes:
        messages: The current branch, as the Guard lets it be sent. Add to it with `add`.
        remembered: The rules that "Always" added. They are never stored.
        prompt: The latest request, in the user's own words.
        frame: The system prompt and tools of the latest turn.
    """

    def __init__(self, session: Session, kernel: str, guard: Guard) -> None:
        self.session = session
        self.resumed = bool(session.tree.nodes)
        self.begun = False
        self.history = History[Node](kernel)
        self.experience = Experience()
        self.earlier = guard.earlier()
        self.untold = Untold()
        self.remembered: list[str] = []
        self.prompt = ""
        self.frame = Request("", ())
        self.context_left: float | None = None
        self._guard = guard
        self._compaction, self._measure = Compaction(), Measure()
        self._load()

    @property
    def hides_earlier_turns(self) -> bool:
        branch, earlier = self.session.tree.branch, self.earlier
        return earlier.blind and any(node.messages and stamp_of(node) != earlier.stamp for node in branch)

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def compaction(self) -> Compaction:
        return self._compaction

    @compaction.setter
    def compaction(self, compaction: Compaction) -> None:
        self.untold.everything |= compaction.start > self._compaction.start
        self._compaction = compaction
        blind = {"blind": True} if self.hides_earlier_turns else {}
        self.session.set_state("compaction", asdict(compaction) | {"stamp": self.earlier.stamp} | blind)

    @property
    def measure(self) -> Measure:
        return self._measure

    @measure.setter
    def measure(self, measure: Measure) -> None:
        self._measure = measure
        self.session.set_state("measure", dict(vars(measure)))

    def revise(self, guard: Guard) -> None:
        """Apply the Shield to what was said before it was turned on or changed."""
        self.note_shield()
        now, before = guard.earlier((self.session.shield or {}).get("indexed", ())), self.earlier
        if (now.stamp, now.blind) != (before.stamp, before.blind):
            self.untold.notes[:] = [now.result(before.stamp, text) for text in self.untold.notes]
            self.earlier, self.untold.everything = now, True
            self._load()

    def note_shield(self) -> None:
        """Store in the session what is protected."""
        self.session.set_shield(self._guard.description(self.session.shield))

    def opening(self, parent: Node | None) -> str:
        """What SessionStart hooks said, unless a turn that follows `parent` can still see it."""
        text = self.earlier.result(*self.untold.opening)
        end = sum(len(node.messages) for node in branch_to(parent))
        return "" if any(text in each.text for each in self.messages[self.compaction.start : end]) else text

    def quote(self, node: Node, text: str) -> str:
        """A prompt or code of that turn, as it may be sent."""
        return self.earlier.message(stamp_of(node), UserMessage(text)).text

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
        self.untold.everything = False
        if self.earlier.stamp:
            self.session.set_state("shield", {"stamp": self.earlier.stamp})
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
        self.untold.everything, self.context_left = True, None
        self._load()

    def take_back(self) -> Node | None:
        """Set the latest turn aside, and return it."""
        if node := self.session.tree.head:
            self.move(node.parent)
        return node

    def _load(self) -> None:
        tree, earlier = self.session.tree, self.earlier
        self.messages = [
            earlier.message(stamp_of(node), each) for node in tree.branch for each in node.messages
        ]
        self._measure = self._state(Measure, "measure")
        compaction = self._state(Compaction, "compaction")
        start, pinned = compaction.start, compaction.pinned
        splits_a_round = any(isinstance(each, ToolMessage) for each in self.messages[start : start + 1])
        if splits_a_round or not 0 <= (pinned or 0) <= start <= len(self.messages) or self._measure.scale < 1:
            raise self._damaged("compaction")
        stored = tree.state.get("compaction", {})
        if stored.get("blind") and not earlier.blind:
            # It was made while earlier turns were withheld, and knows nothing of them.
            compaction = Compaction(compaction.number + 1)
        summary = earlier.result(stored.get("stamp", ""), compaction.summary)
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


def stamp_of(node: Node) -> str:
    """Which policy of the Shield a turn ran under, if any."""
    return str(node.state.get("shield", {}).get("stamp", ""))
