"""What a turn needs from whoever shows it."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from .events import Answered, Event, Question


@dataclass(frozen=True)
class Answer:
    """The id of the chosen option, and what was typed for it."""

    choice: str
    text: str = field(default="", repr=False)


@dataclass(frozen=True)
class Outline:
    """A notebook as its page has it: the ids of all its `cells`, from the top.

    `session` is Jupyter's, which outlasts a reload, a rename and a restart. A file that stores no ids gets
    new ones whenever it is opened. Only then is there `prompts`: that of each `%%agent` cell, by id.
    """

    cells: tuple[str, ...]
    session: str = ""
    prompts: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Origin:
    """Where a prompt or command was typed, as far as the host knows.

    Running a `cell` again redoes its turn. `run` names one execution of it, and `notebook` is a path.
    With an `outline`, the conversation has the order of the cells, and loses those that were deleted.
    """

    notebook: str = ""
    cell: str = ""
    run: str = ""
    outline: Outline | None = None
    terminal: bool = False


NOWHERE = Origin()


@dataclass(frozen=True)
class Wording:
    """How a host's user does the things that our messages advise. The defaults are a cell's."""

    prefix: str = "%agent "
    """What a command starts with."""
    flags: tuple[str, ...] = ()
    """The commands whose argument goes on the command line, where no command can come before the prompt."""
    in_kernel: bool = True

    @property
    def in_cell(self) -> bool:
        return self.prefix.startswith("%")


_WORDING: ContextVar[Wording | None] = ContextVar("codeagent_wording", default=None)


def wording() -> Wording:
    return _WORDING.get() or Wording()


@contextmanager
def worded(how: Wording) -> Iterator[None]:
    """The messages of the turns and commands that start in here are in this wording."""
    token = _WORDING.set(how)
    try:
        yield
    finally:
        _WORDING.reset(token)


def as_command(line: str) -> str:
    """Such as `%agent mode plan`, `/mode plan` or `--mode plan`, for `mode plan`."""
    name, _, argument = line.partition(" ")
    if argument and name in wording().flags:
        return f"--{name} {shlex.quote(argument)}"
    return wording().prefix + line


# As in pyproject.toml. A message never has pip look up our own name, which anyone could take on a registry.
_EXTRAS = {
    "shield": "numpy",
    "images": "pillow>=9",
    "anthropic": "anthropic>=2",
    "azure": "azure-identity>=1.15",
    "bedrock": "anthropic>=2.25 boto3>=1.40 openai>=3.77",
    "vertex": "anthropic>=2.25 google-auth[requests]>=2.36",
    "foundry": "anthropic>=2.25 azure-identity>=1.15",
    "keyring": "keyring>=25",
    "mcp": "jsonschema>=4.20 mcp>=2.4",
    "local": "huggingface-hub>=1.2 xllamacpp>=2026.10",
}


def as_install(packages: str = "", *, extra: str = "") -> str:
    """The command that installs some packages, or those of one of our extras."""
    if extra:
        packages = " ".join(f'"{each}"' for each in _EXTRAS[extra].split())
    return f"{'%' * wording().in_kernel}pip install {packages}"


class Host(Protocol):
    @property
    def interactive(self) -> bool:
        """Whether a human can be asked."""
        ...

    def emit(self, event: Event) -> None:
        """Show an event. Called on the turn's event loop, so it must not block."""
        ...

    async def answer(self, question: Question) -> Answer | None:
        """Wait for the answer to a question that was just emitted. Stop cancels the wait."""
        ...


@dataclass(frozen=True)
class AmendedHost:
    """A host whose events go through `amend` first."""

    host: Host
    amend: Callable[[Event], Event]

    @property
    def interactive(self) -> bool:
        return self.host.interactive

    def emit(self, event: Event) -> None:
        self.host.emit(self.amend(event))

    async def answer(self, question: Question) -> Answer | None:
        return await self.host.answer(question)


async def ask(host: Host, question: Question) -> Answer | None:
    """Put a question to the human. Nobody there, a failure or a malformed answer all give None."""
    if not host.interactive:
        return None
    host.emit(question)
    answer = None
    try:
        given = await host.answer(question)
        offered = [option.id for option in question.options]
        if isinstance(given, Answer) and given.choice in offered and isinstance(given.text, str):
            answer = given
    except Exception:
        answer = None
    finally:
        host.emit(Answered(question.id, answer.choice if answer else None))
    return answer
