"""The host where there is no widget: it prints the turn and asks with `input()`."""

from __future__ import annotations

import getpass
from collections.abc import Callable
from dataclasses import replace

from ..core.events import Emit, Event, Option, Question, Status, Text, ToolFinished
from ..core.host import Answer
from ..render.asking import typed_answer
from ..render.characters import one_line
from ..render.printing import Printer
from ..system.loop import on_caller

STATUS_CHARACTERS = 76


class PlainHost:
    """`show` is also given every event, for what cannot be printed.

    `is_saved` is whether what it prints may end up in a file. If so, it has nothing that was withheld.
    """

    def __init__(
        self,
        write: Callable[[str], object],
        *,
        interactive: bool,
        show: Emit | None = None,
        is_saved: bool = True,
    ) -> None:
        self.interactive = interactive
        self._write, self._show, self._is_saved = write, show, is_saved
        self._status = ""
        self._values: ToolFinished | None = None
        self.is_asking = False
        self.printer = Printer(write)

    def emit(self, event: Event) -> None:
        self.draw(event)
        if self._show:
            self._show(event)

    def draw(self, event: Event) -> None:
        """A status is rubbed out by the next event, so that a notebook does not save it."""
        status = _status(event) if isinstance(event, Status) else ""
        if status != self._status:
            # A notebook deletes at a backspace. A terminal only moves back, and needs the space.
            self._write("\b \b" * len(self._status) + status)
            self._status = status
        if isinstance(event, ToolFinished) and event.held:
            event = self._withheld(event)
        if isinstance(event, ToolFinished) and event.fills:
            self._values = event
        elif isinstance(event, Text) and (values := self._values):
            from ..turn.values import as_text

            self._values = None
            for each in as_text(event.text, values, markdown=False):
                self.printer.draw(each)
        elif not isinstance(event, Status):
            self.printer.draw(event)

    def _withheld(self, event: ToolFinished) -> ToolFinished:
        if not self._is_saved:
            return replace(event, artifacts=event.unsent or event.artifacts)
        keep = f"`%agent show {event.call_id} --keep` shows and saves all of it."
        return replace(event, withheld=f"{event.withheld} {'Saved here.' if event.saved == 'all' else keep}")

    async def answer(self, question: Question) -> Answer | None:
        self.is_asking = True
        answer = await on_caller(lambda: typed_answer(question, self))
        self.is_asking = False  # Not after Stop, which leaves Jupyter's input box open.
        return answer

    def say(self, text: str) -> None:
        self.printer.line(text)

    def read(self, prompt: str) -> str:
        return input(prompt)

    def fill(self, option: Option, prompt: str) -> str:
        if option.input == "secret":
            return getpass.getpass(prompt)
        if option.input == "line":
            return input(prompt) or option.initial
        self.printer.line("Type what should run instead, then a line with only a dot. A dot alone goes back.")
        code = "\n".join(iter(lambda: input("... "), "."))
        return code if code.strip() else ""


def _status(event: Status) -> str:
    share = "" if event.fraction is None else f" ({event.fraction:.0%})"
    wait = f" ({event.countdown:.0f} s)" if event.countdown else ""
    return f"[{(one_line(event.text) + share + wait)[:STATUS_CHARACTERS]}]"
