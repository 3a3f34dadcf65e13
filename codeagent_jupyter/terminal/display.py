"""Draws a turn in a terminal: the plain drawing, with Markdown, colour and a spinner."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from functools import cache

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from ..core import events as ev
from ..render.characters import harmless, one_line
from ..render.printing import CODE, OUTPUT, REASONING, Printer
from .markdown import THEME, MarkdownView, settled
from .pictures import filed

_STYLES = {OUTPUT: "dim", REASONING: "dim italic"}


class Display(Printer):
    def __init__(self, console: Console) -> None:
        super().__init__(self._paint)
        self._console = console
        self._style = ""
        self._unsettled = ""
        self._values: ev.ToolFinished | None = None
        self._transient: Live | None = None
        self._moving: RenderableType = ""

    def draw(self, event: ev.Event) -> None:
        match event:
            case ev.ToolFinished(fills=fills) if fills:
                self._values = replace(event, artifacts=event.unsent)
            case ev.Text() if values := self._values:
                from ..turn.values import as_text

                self._values = None
                for each in as_text(event.text, values, markdown=True):
                    self.draw(replace(each, fills=()) if isinstance(each, ev.ToolFinished) else each)
            case ev.Text():
                self._prose(event.text)
            case ev.Status():
                self._settle()
                share = "" if event.fraction is None else f" {event.fraction:.0%}"
                self._wait(one_line(event.text) + share)
            case ev.Answered():
                pass
            case _:
                self._settle()
                self._style = _style_of(event)
                super().draw(event)
                if isinstance(event, ev.Started | ev.ToolStarted | ev.ToolFinished | ev.Retracted):
                    self._wait("Running" if isinstance(event, ev.ToolStarted) else "Thinking")

    def _prose(self, text: str) -> None:
        # A line end may arrive in two pieces, so a last `\r` waits for the next.
        ends_a_line, text = "\n" in text, self._unsettled + text
        self._unsettled = text = harmless(text.removesuffix("\r")) + "\r" * text.endswith("\r")
        self._just_shown = None
        if ends_a_line and (end := settled(text)):
            self._print_prose(text[:end])
            self._unsettled = text[end:]
        self._animate(MarkdownView(self._unsettled, tail=True))

    def _settle(self) -> None:
        self._print_prose(self._unsettled)
        self._unsettled = ""

    def _print_prose(self, text: str) -> None:
        self._still()
        if text.strip():
            self._end_line()
            self._console.print(MarkdownView(text), crop=False)
            self._console.line()

    def _wait(self, text: str) -> None:
        self._animate(Spinner("dots", Text(f"{text or 'Thinking'} (Ctrl-C stops)", "dim")))

    def _animate(self, moving: RenderableType) -> None:
        self._moving = moving
        if self._transient is None:
            self._end_line()
            # The streams are left alone, since the model's Python is captured by replacing them too.
            self._transient = Live(
                console=self._console,
                get_renderable=lambda: self._moving,
                transient=True,
                refresh_per_second=12,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._transient.start()

    def _still(self) -> None:
        if self._transient:
            self._transient.stop()
            self._transient = None

    def _stream(self, text: str, margin: str) -> None:
        style, self._style = self._style, _STYLES.get(margin, self._style)
        super()._stream(text, margin)
        self._style = style

    def _paint(self, text: str) -> None:
        # One piece at a time, because rich drops the `\r` with which a progress bar redraws its line.
        for at, piece in enumerate(text.split("\r")):
            if at:
                self._console.file.write("\r")
            self._console.print(Text(piece, self._style), end="", soft_wrap=True)

    def _code(self, text: str, preview: ev.ToolPreview) -> None:
        language = preview.view.get("payload", {}).get("language") or preview.view.get("kind")
        coloured = Syntax("", str(language), theme=THEME).highlight(text)
        if coloured.plain.removesuffix("\n") != text:
            coloured = Text(text)
        for line in coloured.split("\n"):
            self._console.print(Text.assemble((CODE, "dim"), line), soft_wrap=True)

    def _result(self, event: ev.ToolFinished) -> None:
        # Only the user reads a terminal, so it shows what the Shield kept from the model.
        shown = event.unsent or tuple(filed(each, _picture_folder().name) for each in event.artifacts)
        how = f" `/release {event.call_id}` sends it to the model." if event.held else ""
        super()._result(replace(event, artifacts=shown, withheld=event.withheld + how))
        self.line("")


def _style_of(event: ev.Event) -> str:
    match event:
        case ev.Notice(level="warning") | ev.Stopping() | ev.Retracted():
            return "yellow"
        case ev.End():
            return "dim" if event.stop_reason == "done" else "red"
        case ev.ToolPreview():
            return "bold"
    return ""


@cache
def _picture_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts until the user leaves."""
    return tempfile.TemporaryDirectory(prefix="codeagent-", ignore_cleanup_errors=True)
