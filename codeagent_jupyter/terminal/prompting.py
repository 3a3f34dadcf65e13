"""What the user types at the terminal: completion, history and answers."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.python import PythonLexer

from ..commands.policy import MEANINGS
from ..commands.table import COMMANDS
from ..core.errors import AgentError
from ..core.events import Option
from ..render.characters import one_line
from .driver import Driver

if TYPE_CHECKING:
    from ..agent import Agent

OWN_COMMANDS = {"exit": "Leave. So does Ctrl-D."}


class Completions(Completer):
    """Completes `/commands`, their fixed arguments, and `@` mentions."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if found := re.fullmatch(r"/([\w-]*)", typed):
            commands = {name: command.help for name, command in COMMANDS.items()}
            yield from _starting(found[1], {**self._driver.agent.skills(), **commands, **OWN_COMMANDS})
        elif found := re.fullmatch(r"/mode +(\w*)", typed):
            yield from _starting(found[1], MEANINGS)
        elif found := re.search(r"(?<![A-Za-z0-9_.@])@([^\s@]*)$", typed):
            yield from _starting(found[1], self._variables())
            yield from PathCompleter(expanduser=True).get_completions(Document(found[1]), complete_event)

    def _variables(self) -> dict[str, str]:
        workspace = self._driver.agent.workspace
        items = list(workspace.namespace.items()) if workspace else []
        return {name: type(value).__name__ for name, value in items if re.fullmatch(r"[^\W_]\w*", str(name))}


def _starting(start: str, meanings: Mapping[str, str]) -> Iterator[Completion]:
    for name in sorted(meanings):
        if name.startswith(start):
            yield Completion(name, -len(start), display_meta=one_line(meanings[name]).replace("`", ""))


class PromptHistory(FileHistory):
    """The lines that the Up key brings back. Only those that hold nothing private outlive the process."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._path = agent.configuration.project.home / "history"
        super().__init__(self._path)

    def store_string(self, string: str) -> None:
        """Not yet: running the line may reveal that it holds a key, or may turn the Shield on."""

    def keep(self, line: str) -> None:
        """Write down a line that has run."""
        agent = self._agent
        agent.guard.refresh()
        with suppress(OSError, AgentError):
            settings = agent.settings()
            shielded = agent.guard.next_level(settings) != "off"
            if shielded or settings.session_storage == "none" or agent.guard.scrub(line) != line:
                return
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            super().store_string(line.encode(errors="replace").decode())


class TerminalKeyboard:
    """Answers a question. Nothing typed here enters the history."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def say(self, text: str) -> None:
        self._say(text)

    def read(self, prompt: str, **options: Any) -> str:
        session: PromptSession[str] = PromptSession()
        # A "y" that was typed or pasted before the call was on the screen approves nothing.
        clear_typeahead(session.input)
        _drop_unread_keys()
        return session.prompt([("bold", prompt)], **options)

    def fill(self, option: Option, prompt: str) -> str:
        if option.input != "code":
            return self.read(prompt, default=option.initial, is_password=option.input == "secret")
        self.say("Edit it, then press Esc and Enter to run it. Empty it to go back.")
        code = self.read("", default=option.initial, multiline=True, lexer=PygmentsLexer(PythonLexer))
        return code if code.strip() else ""


def _drop_unread_keys() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
