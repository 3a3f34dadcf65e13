"""`codeagent`: a conversation at the terminal."""

from __future__ import annotations

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.key_binding import KeyBindings
from rich.console import Console
from rich.text import Text

from ..commands.markdown import bullets
from ..commands.table import listing
from ..core.events import Event, Question
from ..core.host import Answer
from ..render.asking import typed_answer
from ..render.characters import one_line
from ..system.loop import on_caller
from . import exits
from .display import Display
from .driver import CommandLine, Driver, own_copy
from .markdown import MarkdownView
from .prompting import OWN_COMMANDS, Completions, PromptHistory, TerminalKeyboard

_KEYS = (
    "Enter sends, and Alt-Enter starts a new line. Ctrl-C stops a turn. `@name` attaches a variable or a "
    "file, and `/NAME` runs a skill."
)


class _ReplHost:
    interactive = True

    def __init__(self, console: Console) -> None:
        self._display = Display(console)

    def emit(self, event: Event) -> None:
        self._display.draw(event)

    async def answer(self, question: Question) -> Answer | None:
        return await on_caller(lambda: typed_answer(question, TerminalKeyboard(self._display.line)))


def converse(flags: CommandLine) -> int:
    driver = Driver(flags, once=False)
    console = Console(file=own_copy(1, sys.stdout), markup=False, emoji=False, highlight=False)
    _greet(driver, console)
    if flags.resume is not None and (
        error := driver.run(f"/resume {flags.resume}", _ReplHost(console)).error
    ):
        return exits.for_error(error)
    history = PromptHistory(driver.agent)
    session: PromptSession[str] = PromptSession(
        [("bold ansicyan", "> ")],
        history=history,
        completer=Completions(driver),
        key_bindings=_new_line_key(),
        prompt_continuation="  ",
        reserve_space_for_menu=6,
    )
    while not driver.terminated:
        try:
            line = session.prompt().strip()
            if line in ("/exit", "/quit"):
                break
            if line in ("/", "/help"):
                console.print(MarkdownView(_help()))
            elif line:
                driver.run(line, _ReplHost(console))
                history.keep(line)
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
    return exits.INTERRUPTED if driver.terminated else exits.DONE


def _greet(driver: Driver, console: Console) -> None:
    agent = driver.agent
    settings, project = agent.settings(), agent.configuration.project
    model = agent.connections.describe(settings)
    console.print(Text.assemble(("codeagent", "bold"), one_line(f" in {project.folder}")))
    console.print(Text(one_line(agent.guard.scrub(f"Model: {model}")), "dim"))
    console.print(Text(f"Mode: {settings.mode}. /help lists the commands, and Ctrl-D leaves.\n", "dim"))


def _help() -> str:
    lines = [*listing(), *(f"`/{name}`: {meaning}" for name, meaning in OWN_COMMANDS.items())]
    return f"{_KEYS}\n\n{bullets(lines)}"


def _new_line_key() -> KeyBindings:
    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return keys
