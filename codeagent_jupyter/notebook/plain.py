"""The host where there is no widget: it prints the turn and asks with `input()`."""

from __future__ import annotations

import getpass
from collections.abc import Callable

from ..core.events import Emit, Event, Option, Question, Status
from ..core.host import Answer
from ..plaintext.asking import typed_answer
from ..plaintext.characters import one_line
from ..plaintext.printing import Printer
from ..system.loop import on_caller

STATUS_CHARACTERS = 76


class PlainHost:
    """`show` is also given every event, for what cannot be printed."""

    def __init__(
        self, write: Callable[[str], object], *, interactive: bool, show: Emit | None = None
    ) -> None:
        self.interactive = interactive
        self.printer = Printer(write)
        self._write, self._show = write, show
        self._status = ""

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
        if not isinstance(event, Status):
            self.printer.draw(event)

    async def answer(self, question: Question) -> Answer | None:
        return await on_caller(lambda: typed_answer(question, self))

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
