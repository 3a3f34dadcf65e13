"""What lasts from one turn to the next: a session, and what only this kernel knows of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from ..context.compaction import Compaction
from ..context.counting import Measure
from ..context.fitting import Experience
from ..core.host import Origin
from ..core.messages import AssistantMessage, Message, ToolMessage, UserMessage
from ..core.model import Request
from ..sessions.reading import SessionError
from ..sessions.session import Session
from ..sessions.tree import Node, Order
from ..shield.guard import Guard
from ..workspace.history import MOST_STEPS, History

State = TypeVar("State", Compaction, Measure)

_LEFT_OUT = "[Left out: this turn was declined.]"


@dataclass
class Untold:
    """What the model has yet to hear, with the next prompt."""

    notes: list[str] = field(default_factory=list)
    """Such as that a turn was undone."""
    everything: bool = False
    """Set when it has lost sight of what it was told of the kernel."""
    known_briefing: str = ""
    """What it was last told about the Shield, and need not hear again."""
    known_environment: Sequence[str] = ()
    """The lines that it was last told of the date, the folders and the libraries."""
    opening: tuple[str, str] = ("", "")
    """The Shield's stamp when SessionStart hooks ran, and what they said."""


@dataclass(frozen=True)
class Place:
    """Where a new turn goes: it is sent `earlier`, `later` stay below it, and `redone` are set aside."""

    earlier: list[Node]
    later: list[Node] = field(default_factory=list)
    redone: list[Node] = field(default_factory=list)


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
        self._paths: dict[str, set[str]] = {}
        self._before: dict[Node, Order] = {}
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

    def opening(self, earlier: Sequence[Node]) -> str:
        """What SessionStart hooks said, unless a turn that follows these can still see it."""
        text = self.earlier.result(*self.untold.opening)
        sent = (self._sent(node, each) for node in earlier for each in node.messages)
        return "" if any(text in each.text for each in islice(sent, self.compaction.start, None)) else text

    def quote(self, node: Node, text: str) -> str:
        """A prompt or code of that turn, as it may be sent."""
        return self._sent(node, UserMessage(text)).text

    def turns(self, origin: Origin) -> list[Node]:
        """The conversation in the order of the page, less the turns of deleted cells."""
        return list(self._positions(self.session.tree.order.turns, origin))

    def place(self, origin: Origin, turns: Sequence[Node] | None = None) -> Place:
        """Where a turn from `origin` goes among the conversation's turns, or among `turns`.

        A cell sees the turns above it. Running it again sets aside its own turn, and those of cells below.
        """
        turns = self.session.tree.order.turns if turns is None else turns
        outline = origin.outline
        if outline is None or (origin.cell and origin.cell not in outline.cells):
            redone = list(self.history.redone(turns, origin))
            return Place(list(turns[: len(turns) - len(redone)]), [], redone)
        positions, cells = self._positions(turns, origin), cells_of(turns, origin)
        if not origin.cell:
            return Place(list(positions))
        here = outline.cells.index(origin.cell)
        own = [turn for turn in cells if cells[turn] == origin.cell]
        # One run of a cell may take many turns.
        again = any(turn.cell != origin.cell or self.history.redone([turn], origin) for turn in own)
        below = [turn for turn, at in positions.items() if at > here or (again and at == here)]
        earlier = list(positions)[: len(positions) - len(below)]
        if not again:
            return Place(earlier, below)
        return Place(earlier, [t for t in below if t not in cells], [t for t in below if t in cells])

    def begin(self, message: UserMessage, place: Place, origin: Origin) -> Node:
        """Start a turn. Those that are neither earlier nor later are set aside."""
        before = self.session.tree.order
        node = self.session.begin(
            self.prompt,
            message,
            place.earlier,
            kernel=self.history.kernel,
            cell=origin.cell,
            notebook=origin.notebook,
            later=place.later,
        )
        self._before = dict([*self._before.items(), (node, before)][-2 * MOST_STEPS :])
        self.history.began(node)
        self.note_notebook(origin, take=True)
        self.untold.everything = False
        if self.earlier.stamp:
            self.session.set_state("shield", {"stamp": self.earlier.stamp})
        if tuple(place.earlier) != before.branch:
            self._load()
        else:
            self.messages.append(message)
        return node

    def add(self, message: Message) -> None:
        self.session.add(message)
        self.messages.append(message)

    def note_notebook(self, origin: Origin, *, take: bool = False) -> None:
        """Keep up with the notebook's name and cells. `take` makes the session its own, if it was not."""
        if not (origin.outline and origin.notebook):
            return
        from ..sessions.notebooks import remember

        former = remember(self.session.path, origin, take=take) if self.session.path else []
        self._paths.setdefault(origin.outline.session, set()).update([origin.notebook, *former])

    def begin_without(self, folder: Path, origin: Origin) -> int:
        """How many of the notebook's stored turns this conversation lacks, once `origin` has had its turn.

        Run All leaves none of a cell's. If any are left, `resume` can later join the two conversations.
        """
        from ..sessions.notebooks import last_conversation

        session, turns = last_conversation(folder, origin, self.id)
        place = self.place(origin, [replace(turn, notebook=origin.notebook) for turn in turns])
        if missed := len(place.earlier) + len(place.later):
            self.session.set_follows(session)
        return missed

    def move(self, order: Order) -> None:
        """Go on from these turns, with the context that they had. The next turn hears what others left."""
        self.session.move(order)
        self.untold.everything, self.context_left = True, None
        self._load()

    def take_back(self) -> Node | None:
        """Set the latest turn aside, and return it. What it set aside comes back, if it is a recent one."""
        order = self.session.tree.order
        if node := order.head:
            rest = [turn for turn in order.turns if turn is not node]
            self.move(self._before.pop(node, Order.of(rest)))
        return node

    def leave_out(self, node: Node) -> None:
        """Send none of a refused turn again, or the next prompt would be refused too. Undo still has it."""
        self.session.set_state("refused", {}, node)
        self.untold.everything = True
        self._load()

    def _sent(self, node: Node, message: Message) -> Message:
        if "refused" not in node.state:
            return self.earlier.message(stamp_of(node), message)
        if isinstance(message, AssistantMessage):
            calls = tuple(replace(call, arguments="{}") for call in message.tool_calls)
            return AssistantMessage(_LEFT_OUT, tool_calls=calls)
        return replace(message, text=_LEFT_OUT, images=())

    def _positions(self, turns: Sequence[Node], origin: Origin) -> dict[Node, int]:
        """From the top, each with the number of its cell. One with no cell here stays under the last."""
        if origin.outline is None:
            return dict.fromkeys(turns, -1)
        numbers = {cell: at for at, cell in enumerate(origin.outline.cells)}
        cells = cells_of(turns, origin)
        # Only a cell of this notebook can have been deleted from it.
        paths = {"", origin.notebook, *self._paths.get(origin.outline.session, ())}
        paths |= {turn.notebook for turn in cells}
        found, at = {}, -1
        for turn in turns:
            if turn in cells:
                at = numbers[cells[turn]]
            elif turn.cell and turn.notebook in paths:
                continue
            found[turn] = at
        return dict(sorted(found.items(), key=lambda item: item[1]))

    def _load(self) -> None:
        tree, earlier = self.session.tree, self.earlier
        self.messages = [self._sent(node, each) for node in tree.branch for each in node.messages]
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


def cells_of(turns: Sequence[Node], origin: Origin) -> dict[Node, str]:
    """The cell that each turn has on the page, if it has one. Where ids do not last, its prompt tells."""
    if (outline := origin.outline) is None:
        return {}
    on_page = set(outline.cells)
    found = {turn: turn.cell for turn in turns if turn.cell in on_page}
    taken, free = set(found.values()), dict[str, list[str]]()
    for cell, prompt in (outline.prompts or {}).items():
        if cell in on_page and cell not in taken:
            free.setdefault(prompt.strip(), []).append(cell)
    for turn in turns:
        if turn.cell and turn not in found and (same := free.get(turn.prompt.strip())):
            found[turn] = same.pop(0)
    return found


def stamp_of(node: Node) -> str:
    """Which policy of the Shield a turn ran under, if any."""
    return str(node.state.get("shield", {}).get("stamp", ""))
