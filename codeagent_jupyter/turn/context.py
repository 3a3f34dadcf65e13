"""What a turn works with. `wiring.build_turn` makes it, and every stage of the turn is handed it."""

from __future__ import annotations

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..citations.checking import Citations
from ..context.fitting import Fitter
from ..core.host import Origin
from ..core.settings import AgentSettings, Project
from ..core.tools import Tool, ToolContext, TurnObserver
from ..hooks.registry import TurnHooks
from ..permissions.gate import Gate
from ..shield.guard import Guard, GuardedModel
from ..skills.library import Skills
from ..workspace.variables import Workspace
from .conversation import Conversation
from .instructions import Instructions
from .reporter import Reporter

MOST_SUBAGENTS_AT_ONCE = 4


@dataclass(frozen=True)
class TurnContext:
    """One turn of an agent, a subagent or a team member."""

    settings: AgentSettings
    conversation: Conversation
    origin: Origin
    reporter: Reporter
    """Every event and question goes to the host through it."""
    guard: Guard
    """Decides what the model may see."""
    gate: Gate
    """Decides what may run."""
    hooks: TurnHooks
    observers: Sequence[TurnObserver]
    model: GuardedModel
    fast_model: Callable[[], Awaitable[GuardedModel]]
    """Connects to the model that reviews and summarizes."""
    replayed: bool
    """Whether `model` is a recording."""
    shares_a_host: bool
    """Whether another conversation's calls are shown in the same place."""
    fitter: Fitter
    """Makes each request from the conversation, within the model's window."""
    instructions: Instructions
    tools: Mapping[str, Tool]
    """Those that a call can name."""
    offered: Mapping[str, Tool]
    """Those that the model is told of."""
    lean: bool
    """Whether the model is taken to be a small one."""
    project: Project
    skills: Skills
    citations: Citations | None
    workspace: Workspace | None
    """The user's variables, unless the agent has no built-in tools."""
    attached: deque[tuple[str, str]]
    """Named texts that wait for the prompt, such as a pipe's."""
    shared: SharedState
    build: Callable[..., Awaitable[TurnContext]]
    """`build_turn` for the same agent, with which a subagent is made."""
    lineage: tuple[int, ...] = ()
    """Numbers a subagent: (2, 1) is the first subagent of the turn's second."""
    subagent_numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    subagent_slots: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(MOST_SUBAGENTS_AT_ONCE)
    )


@dataclass(frozen=True)
class SharedState:
    """What a turn and all of its subagents change together."""

    conversation: Conversation
    """The user's, which has their prompt and the rules that "Always" added."""
    allowed: set[tuple[str, bool | None]] = field(default_factory=set)
    """What "Allow for this turn" covers: a tool, and whether its target is in the project."""
    warned: set[str] = field(default_factory=set)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a call writes or runs code, so that the Shield and undo follow one change at a time."""
    subagents: Iterator[int] = field(default_factory=lambda: itertools.count(1))


@dataclass(frozen=True)
class Delegation:
    """Where a subagent runs: in a call of its parent's turn, with some of that turn's tools."""

    turn: TurnContext
    call_id: str
    lineage: tuple[int, ...]
    tools: Sequence[str]


@dataclass(frozen=True)
class CallContext(ToolContext):
    """A ToolContext with the turn, for the tools that work on the turn itself: Agent, Skill, ReadResult."""

    turn: TurnContext = field(kw_only=True, repr=False)
