"""What a tool is, what it is given and what it returns, and how a turn's calls are observed."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from .artifacts import Artifact, artifact
from .errors import Denied
from .events import Option, StopReason, ToolStatus
from .host import Host
from .messages import AssistantMessage, Image, ToolCall
from .model import Model, ToolSchema

Capability: TypeAlias = Literal["read", "write", "exec", "net"]
# How much of a notebook the model may read. `suspect`: the Shield is off, but this project has used it.
Shown: TypeAlias = Literal["outline", "sources", "suspect", "everything"]
Arguments: TypeAlias = Mapping[str, Any]

CELL_TOOLS = ("RunCell", "AddCells")
"""They run Python in the notebook's cells."""
OTHER_PYTHON_TOOLS = (*CELL_TOOLS, "Scratch")
"""What holds RunPython back, a rule or a hook, holds these too."""

_SUMMARY_CHARACTERS = 100


@dataclass(frozen=True)
class ToolResult:
    """`value` and `images` are for the model, `artifacts` for every UI, `displays` for Jupyter alone.

    A display is a mapping with `data` (a MIME bundle) and `metadata`.
    """

    value: str
    images: tuple[Image, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    displays: tuple[Mapping[str, Any], ...] = ()
    is_error: bool = False
    heading: str = field(default="", kw_only=True, repr=False)
    """From the cell tools and Scratch alone: what ran, in our own words. The Shield does not withhold it."""


@dataclass(frozen=True)
class CheckedResult:
    """A result that has passed the Guard."""

    result: ToolResult
    """For the model and the saved notebook."""
    withheld: str = ""
    """What the Shield kept from the model, in a sentence for the user."""
    unsent: tuple[Artifact, ...] = ()
    """The whole result, for the user's screen alone."""
    released: bool = False
    """Whether the user or the policy let it pass unfiltered."""
    held: str = ""
    """The key under which the kernel holds the whole result."""


@dataclass(frozen=True)
class Subject:
    """The argument that a rule's pattern is matched against. A missing path means the working folder."""

    kind: Literal["path", "command", "url", "text"]
    argument: str


@dataclass(frozen=True)
class DataRead:
    """A variable or file that a call reads, which is judged as DescribeData or Read of it would be."""

    kind: Literal["variable", "file"]
    name: str
    concern: str = ""
    """Why the user must agree to it once, if they must: it is a server, or may run their code."""


class Access(Protocol):
    """What the permission gate tells a running tool."""

    def resolve(self, path: str) -> Path:
        """The real, absolute path that the gate judged. A relative one starts at the working folder."""
        ...

    def may_read(self, path: Path, *, under: Path) -> bool:
        """Whether a search that was allowed for the folder or file `under` may open or list `path`."""
        ...

    def names_host(self, host: str) -> bool:
        """Whether an allow or ask rule names exactly this host, so that it may be a private address."""
        ...

    def may_redirect(self, url: str, *, origin: str) -> bool:
        """Whether a fetch that was allowed for the URL `origin` may go on to `url` without asking."""
        ...


class MayTell(Protocol):
    def __call__(self, frame: str, column: str, label: str, /) -> bool:
        """Whether the model may be told of a label that its code did not print."""
        ...


def tell_nothing(frame: str, column: str, label: str, /) -> bool:
    return False


@dataclass(frozen=True)
class ToolContext:
    """What a call may use. `output` streams live text from any thread; `environ` holds no secrets.

    Secrets are removed from every result. A tool that cuts text can `redact` it first, while they are whole.
    """

    call_id: str
    host: Host
    access: Access
    output: Callable[[str], None]
    environ: Mapping[str, str]
    notebooks: Shown = "everything"
    may_tell: MayTell = tell_nothing
    redact: Callable[[str], str] = field(default=str, kw_only=True)
    lean: bool = field(default=False, kw_only=True)
    """Whether the model is a small one, which gets shorter results and firmer hints."""


@dataclass(frozen=True)
class Tool:
    """Something that the model can call. Most are made with the `tool` decorator.

    `validate` returns the arguments to judge, show and run, or raises ToolError. `view` shows a call
    before it runs, changes nothing, and raises ToolError if the call cannot succeed. `editable` names
    the argument that the user may edit. `group` is the tool set that enables it. `python` names the
    argument that is run as Python on the user's variables.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    run: Callable[[Arguments, ToolContext], Awaitable[ToolResult]]
    validate: Callable[[Arguments], Arguments]
    capability: Capability = "exec"
    group: str = "custom"
    subject: Subject | None = None
    view: Callable[[Arguments, ToolContext], Artifact | Awaitable[Artifact]] | None = None
    editable: str | None = None
    python: str | None = None
    reads: Callable[[Arguments], tuple[DataRead, ...]] | None = None
    """All the data that a call reads, where no single argument names it."""

    def python_in(self, arguments: Arguments) -> str | None:
        """The Python that a call runs, if the tool runs any."""
        return str(arguments[self.python]) if self.python else None

    def subjects_in(self, arguments: Arguments) -> Sequence[Any]:
        """What a rule's pattern is matched against, each by itself."""
        return [arguments.get(self.subject.argument)] if self.subject else []

    def editor(self, arguments: Arguments) -> Option:
        """The choice that lets the user change the `editable` argument."""
        return Option("edit", "Edit", input="code", initial=str(arguments[str(self.editable)]))

    def edited(self, arguments: Arguments, text: str) -> Arguments:
        if not text.strip():
            raise Denied("The user emptied the call, so there was nothing to run.")
        return {**arguments, str(self.editable): text}

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.parameters)


def plain_view(arguments: Arguments) -> Artifact:
    """How a call is shown if its tool has no view of its own."""
    return artifact("code", {"code": json.dumps(arguments, indent=2, ensure_ascii=False), "language": "json"})


def summary(tool: Tool | None, arguments: Arguments) -> str:
    """One line that tells this call from its neighbours."""
    subject = tool.subject if tool else None
    if subject and len(arguments) > 1 and "pattern" in arguments:
        text = f"{arguments['pattern']} in {arguments.get(subject.argument) or '.'}"
    elif tool and tool.reads and "sql" in arguments:
        place = f"{source}: " if (source := arguments.get("source")) else ""
        text = place + " ".join(str(arguments["sql"]).split())
    elif subject and subject.argument in arguments:
        text = str(arguments[subject.argument])
    else:
        text = ", ".join(str(value) for value in arguments.values())
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    telling = next((line for line in lines if not line.startswith(("import ", "from "))), "".join(lines[:1]))
    shortened = len(telling) > _SUMMARY_CHARACTERS or len(lines) > 1
    return telling[:_SUMMARY_CHARACTERS] + (" …" if shortened else "")


@dataclass(frozen=True)
class ApprovedCall:
    """A call that has passed the gate, with the arguments that will run."""

    id: str
    tool: Tool
    arguments: Arguments
    target: str | None = None
    """The real path or the host that the gate judged."""


@dataclass(frozen=True)
class FinishedCall:
    """A call that is over, whether or not it ran."""

    call: ToolCall
    """As the model wrote it."""
    tool: Tool | None
    """None if there is no tool of that name."""
    status: ToolStatus
    result: ToolResult
    """It has passed the Guard, and is not yet cut for any window."""
    attached: bool = False
    """Whether the prompt asked for the call, as `@name` does, and not the model."""
    edited: Arguments | None = None
    """The user's version of the arguments."""
    rewritten: Arguments | None = None
    """A hook's version of the arguments."""
    unsent: tuple[Artifact, ...] = ()
    """If the Shield withheld any of the result, all that it showed. Nothing of this may be stored."""
    released: bool = False
    """Whether the user or the Shield's policy let it pass unfiltered."""


class TurnObserver:
    """Follows one turn, as undo, re-run notes, recording and replay do. It can allow nothing."""

    model: Model | None = None
    """Answers in place of the configured model, as a replay does."""
    reads_values = False
    """Whether a cell's result must have its tables as RunPython's does, and not as Jupyter prints them."""
    described: Collection[str] = ()
    """The variables whose descriptions went with the prompt, in the turn that it replays."""

    def refusal(self, call_id: str) -> str:
        """Why a call must be denied, even if the gate would let it run."""
        return ""

    async def before_call(self, call: ApprovedCall) -> None:
        """The call runs next. An exception fails the call, which then does not run."""

    def after_call(self, call: FinishedCall) -> None:
        """Comes once for every call, also one that was denied or stopped."""

    def replied(self, message: AssistantMessage) -> None:
        """The model's reply has passed the output gate."""

    async def ended(self, reason: StopReason) -> None:
        """Comes last, however the turn ended. None of its code runs after this. An AgentError fails it."""

    def for_subagent(self, call_id: str) -> TurnObserver:
        """The observer of the subagent that runs in that call. Its `ended` is never called."""
        return self
