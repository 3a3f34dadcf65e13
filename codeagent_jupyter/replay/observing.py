"""What recording and replaying share: how a turn begins, and which recorded turn is its own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..core.host import Host, Origin
from ..core.tools import ApprovedCall, TurnObserver
from ..system.loop import on_caller
from ..workspace.history import Step
from .recording import RecordedTurn
from .results import Scrub, storable


@dataclass(frozen=True)
class TurnStart:
    """A turn that is about to be recorded or replayed."""

    prompt: str
    origin: Origin
    host: Host
    step: Step[Any]
    shield: Literal["off", "on", "strict"]
    scrub: Scrub
    """Takes secrets and protected data out of a text."""
    earlier: Mapping[str, Any] | None
    """The session's state for the turn before this one, if there is one."""
    set_state: Callable[[str, Any], None]
    """Sets the session's state for this turn."""

    @property
    def namespace(self) -> Mapping[str, Any]:
        return self.step.workspace.namespace

    @property
    def follows(self) -> str:
        """The recorded id of the turn before this one."""
        return "" if self.earlier is None else str(self.earlier.get("recording", {}).get("id", "unrecorded"))

    def note_id(self, recorded: str) -> None:
        self.set_state("recording", {"id": recorded})

    def listed(self, changed: Mapping[Any, list[str]]) -> str:
        """The variables that earlier runs of the cell changed."""
        names = {self.scrub(name) for names in changed.values() for name in names}
        return ", ".join(f"`{name}`" for name in sorted(names))

    @property
    def recorded_prompt(self) -> str:
        return str(storable(trimmed_prompt(self.prompt), self.scrub))


def trimmed_prompt(prompt: str) -> str:
    """A prompt as it is matched: line ends, and the spaces around them, do not count."""
    return "\n".join(line.rstrip() for line in prompt.strip().split("\n"))


class CallObserver(TurnObserver):
    """Knows which calls ran, and reads the variables as a call left them."""

    def __init__(self, start: TurnStart, parent: CallObserver | None) -> None:
        self._start = start
        # By call id, with its Python as it ran. The model does not write that of RunCell.
        self._ran: dict[str, str | None] = {}
        # `after_call` cannot wait for the user's thread, so these run before any more code does.
        self._reads: list[Callable[[], None]] = parent._reads if parent else []

    async def before_call(self, call: ApprovedCall) -> None:
        await self._read_variables()
        tried = call.arguments.get("code") if call.tool.name == "Scratch" else None
        self._ran[call.id] = tried or call.tool.python_in(call.arguments)

    async def _read_variables(self) -> None:
        while self._reads:
            await on_caller(self._reads.pop(0))


class CellTurns:
    """The recorded turn of each place, which is the nth turn of a cell, so that a re-run finds its own.

    Prompts may repeat, and cells may have no ids.
    """

    def __init__(self) -> None:
        self.taken: dict[Hashable, RecordedTurn] = {}
        self._latest = ("", "", 0)

    def place(self, origin: Origin) -> Hashable:
        if not origin.cell:
            return object()
        cell, run, count = self._latest
        count = count + 1 if origin.run and (cell, run) == (origin.cell, origin.run) else 1
        self._latest = (origin.cell, origin.run, count)
        return origin.cell, count

    def free(self, turns: Sequence[RecordedTurn], place: Hashable, start: TurnStart) -> list[RecordedTurn]:
        """The turns that no other place has, likeliest first."""
        own, cell, prompt = self.taken.get(place), start.origin.cell, start.recorded_prompt
        others = {id(turn) for turn in self.taken.values() if turn is not own}
        return sorted(
            (turn for turn in turns if id(turn) not in others),
            key=lambda turn: (
                turn is not own,
                not cell or turn.cell != cell,
                trimmed_prompt(turn.prompt) != prompt,
                turn.follows != start.follows,
            ),
        )
