"""Builds a turn from an agent's lasting parts and the settings of the moment."""

from __future__ import annotations

import os
import uuid
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..citations.checking import Citations
from ..config.configuration import Configuration
from ..core.errors import AgentError
from ..core.events import Notice
from ..core.host import NOWHERE, Origin
from ..core.model import Request
from ..core.settings import AgentSettings, Layer
from ..core.tools import Tool, TurnObserver
from ..hooks.registry import Hooks
from ..permissions.gate import Gate
from ..providers.connections import Connections
from ..sessions.catalog import any_shielded
from ..sessions.session import Node, Session, Storage, folder_of
from ..shield.kernel import KERNEL
from ..shield.screen import Screen
from ..shield.secrets import Secrets
from ..skills.library import Library
from ..tools.mcp.config import check_servers
from ..workspace.history import Step
from ..workspace.variables import Workspace
from .admission import Admission
from .approvals import Approvals
from .conversation import Conversation
from .exit import GuardedModel
from .input_gate import InputGate
from .instructions import CITING, system_prompt
from .lifecycle import Lifecycle
from .long_results import LongResults, result_limit
from .nudges import reminder
from .output_gate import OutputGate
from .pipeline import Pipeline
from .placement import Placement
from .record import Record
from .requests import Requests
from .reviewers import Reviewers
from .service import Turn
from .skills import Shelf, Skills
from .subagents import Subagents
from .toolbox import Toolbox, is_lean, lean_set

if TYPE_CHECKING:
    from ..replay.observing import TurnStart
    from ..replay.player import Player
    from ..replay.recorder import Recorder


@dataclass
class Parts:
    """What an agent keeps between turns. `own` holds the settings that it was made with.

    `origin` is where the running turn or command was typed. `kernel` marks turns that saw these variables.
    `attached` has the named texts that wait for the next prompt.
    """

    configuration: Configuration
    own: Layer
    connections: Connections
    toolbox: Toolbox
    workspace: Workspace | None
    instructions: str = ""
    hooks: Hooks = field(default_factory=Hooks)
    recorder: Recorder | None = None
    origin: Origin = NOWHERE
    kernel: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    attached: deque[tuple[str, str]] = field(default_factory=deque)
    _mentioned_untrusted: str = ""
    _replaying: bool = False

    def __post_init__(self) -> None:
        # An agent without Python tools still has the notebook's frames around it.
        self._watched = self.workspace or Workspace()
        self.secrets = Secrets(
            lambda: self.connections.keys() | self.toolbox.mcp.secrets(), self._watched.namespace
        )
        KERNEL.watch(self._watched)
        self.conversation = self._new_conversation()
        self.shelf = Shelf(self.configuration.project)
        wanted = os.environ.get("CODEAGENT_REPLAY", "").strip()
        # A path waits for the first turn or command, which knows the notebook.
        self.replay: Player | Path | None = Path(os.path.expanduser(wanted)).absolute() if wanted else None

    def player(self) -> Player | None:
        """The recording that is being replayed."""
        if isinstance(self.replay, Path):
            from ..replay.player import Player

            self.replay = Player.for_notebook(self.replay, self.origin.notebook)
        return self.replay

    @property
    def folder(self) -> Path:
        return self.configuration.project.folder

    @property
    def sessions_folder(self) -> Path:
        return folder_of(self.configuration.project.home, self.folder)

    def scrub(self, text: str) -> str:
        """For our own notices and errors, which can quote a provider, a hook or a path."""
        text = self.secrets.scrub(text)
        try:
            return KERNEL.shield.scan(text).text if KERNEL.shield else text
        except AgentError as error:
            return str(error)

    def settings(self, *flags: Layer) -> AgentSettings:
        return self.configuration.load(self.own, *flags)

    def library(self, settings: AgentSettings) -> Library:
        """The skills and standing instructions, as the files are now."""
        if self.workspace is None or "skills" not in settings.tool_sets:
            return Library()
        return self.shelf.library(Gate(settings, self.configuration.project))

    def skills(self) -> dict[str, str]:
        """For completion: each skill's description, by name."""
        try:
            found = self.library(self.settings()).skills
        except AgentError:
            return {}  # The next turn or command says what is wrong with the settings.
        return {name: skill.description for name, skill in found.items()}

    async def turn(self, record: Record, *flags: Layer, prompt: str = "") -> Turn:
        settings = self.settings(*flags)
        conversation, secrets = self.conversation, self.secrets
        secrets.refresh()
        bubbles = settings.mode == "bubble" and record.bubble()
        self._mention_untrusted(record)
        screen = await self.screen(settings, record)
        KERNEL.check()
        conversation.session.store(cast(Storage, settings.session_storage))
        conversation.revise(screen)
        gate = Gate(settings, self.configuration.project, conversation.remembered)
        step = conversation.history.observe(self.workspace, self.configuration.project, self.origin)
        start = partial(self._turn_start, prompt, step, record, screen)
        replay = await player.replay(start()) if prompt and (player := self.player()) else None
        self._replaying = replay is not None
        connected = replay or await self.connections.connect(settings, record)
        observers: list[TurnObserver] = [step, replay] if replay else [step]
        if prompt and self.recorder:
            observers.append(await self.recorder.observe(start(), connected.info.name))
        model = GuardedModel(connected, secrets, screen)
        hooks = self._lifecycle(settings, record, screen)

        results = LongResults(conversation, result_limit(conversation.experience.models.window(model.info)))
        tools = await self.tools(settings, record, screen)
        skills = Skills(self.shelf, self.library(settings), model.info.window)
        subagents = Subagents(self._new_conversation)
        if self.workspace:
            tools |= {each.name: each for each in (results.tool(), skills.tool(), subagents.tool())}
        gate.check_rules(tools.values())
        allowed = [tool for tool in tools.values() if screen.offers(tool) and gate.offers(tool)]
        lean = is_lean(settings, model.info.window)
        offered = lean_set(allowed, screen.level == "strict") if lean else allowed
        schemas = tuple(tool.schema for tool in offered)
        names = [schema.name for schema in schemas]

        extra = "\n\n".join(filter(None, [self.instructions, await skills.standing(screen, record.emit)]))
        listing = await skills.listing(gate, screen) if "Skill" in names else ""
        system = partial(system_prompt, extra=extra, shield=screen.level, skills=listing)
        citations = Citations(lambda: conversation.messages) if settings.citations else None
        frame = Request(
            system(names, role=CITING if citations else ""), (), schemas, settings.max_output_tokens
        )
        requests = Requests(
            settings,
            conversation,
            model,
            partial(self._fast_model, settings, record, screen),
            frame,
            reader=next((tool.schema for tool in allowed if tool.name == "ReadResult"), None),
            hooks=hooks,
            record=record,
            shares_a_host=bubbles and not replay,
        )

        workspace = self.workspace if {"RunPython", "DescribeData"} & set(names) else None
        placement = Placement(
            conversation, workspace, secrets, screen, record, reminder(names) if lean else ""
        )
        pipeline = Pipeline(
            tools,
            names,
            self._admission(settings, gate, hooks, screen, record),
            hooks,
            secrets,
            screen,
            record,
            cut=partial(results.cut, readable="ReadResult" in names),
            note_shield=conversation.note_shield,
            observers=observers,
            sources=citations.sources if citations else None,
            blind=conversation.past.blind,
            was_shielded=partial(any_shielded, self.sessions_folder),
        )
        input_gate = InputGate(
            conversation,
            pipeline,
            hooks,
            secrets,
            screen,
            record.emit,
            variables=self.workspace.namespace if self.workspace else (),
            skills=skills if self.workspace else None,
            waiting=self.attached,
        )
        output_gate = OutputGate(record.emit, screen.checks, citations)
        stages = (input_gate, placement, requests, pipeline, output_gate)
        turn = Turn(settings, conversation, model, *stages, hooks, secrets, screen, record)
        return subagents.serve(turn, system)

    async def screen(self, settings: AgentSettings, record: Record) -> Screen:
        """The kernel's Shield, up to date with the settings and the user's frames."""
        project = self.configuration.project
        shield = KERNEL.adopt(settings, project)
        if shield is None:
            return Screen()
        from ..shield.boundaries import Boundaries

        screen = Boundaries(shield, record, project.home, self._reviewers(settings, record).passes)
        await screen.begin()
        return screen

    async def tools(self, settings: AgentSettings, record: Record, screen: Screen) -> dict[str, Tool]:
        servers = settings.mcp_servers if self.workspace else self.own.values.get("mcp_servers", {})
        enabled = servers if "mcp" in settings.tool_sets else {}
        for given, source in settings.each("mcp_servers") if enabled else ():
            check_servers(given, source)
        return await self.toolbox.gather(enabled, self.secrets.environ(), self.folder, record.emit, screen)

    async def end_conversation(self, record: Record, following: Conversation | None = None) -> None:
        """Fire SessionEnd, and have the next turn start afresh or go on with `following`."""
        try:
            if self.conversation.begun:
                await self._lifecycle(self.settings(), record, Screen()).fire("SessionEnd")
        finally:
            self.conversation.note_shield()
            self.conversation.session.close()
            if unsaved := self.conversation.session.unsaved:
                record.emit(Notice(unsaved, "warning"))
            self.conversation = following or self._new_conversation()
            self.toolbox.forget()
            if self.workspace:
                self.workspace.forget()

    def _new_conversation(self) -> Conversation:
        return Conversation(Session(self.sessions_folder, self.folder, self.secrets.scrub_json), self.kernel)

    def _turn_start(self, prompt: str, step: Step[Node], record: Record, screen: Screen) -> TurnStart:
        from ..replay.observing import TurnStart

        session = self.conversation.session
        redone = self.conversation.history.redone(session.tree.branch, self.origin)
        parent = redone[0].parent if redone else session.tree.head
        earlier = parent.state if parent else None
        return TurnStart(
            prompt, self.origin, record, step, screen.level, self.scrub, earlier, session.set_state
        )

    async def _fast_model(self, settings: AgentSettings, record: Record, screen: Screen) -> GuardedModel:
        if self._replaying:
            raise AgentError("A replayed turn consults no model.")
        return GuardedModel(await self.connections.connect(settings, record, fast=True), self.secrets, screen)

    def _lifecycle(self, settings: AgentSettings, record: Record, screen: Screen) -> Lifecycle:
        hooks = self.hooks.bind(settings, self.configuration.project, self.secrets.environ())
        return Lifecycle(hooks, self.conversation.id, record.emit, screen)

    def _reviewers(self, settings: AgentSettings, record: Record) -> Reviewers:
        return Reviewers(self._fast_model, settings, self.conversation, record)

    def _admission(
        self, settings: AgentSettings, gate: Gate, hooks: Lifecycle, screen: Screen, record: Record
    ) -> Admission:
        reviewer = partial(self._reviewers(settings, record).allows, screen)
        approvals = Approvals(
            record, self.conversation.remembered, reviewer if settings.mode == "auto" else None
        )
        return Admission(
            gate, hooks, approvals, self.secrets, screen, record, may_ask=settings.mode != "dont_ask"
        )

    def _mention_untrusted(self, record: Record) -> None:
        request = self.configuration.untrusted()
        if request and request.digest != self._mentioned_untrusted:
            self._mentioned_untrusted = request.digest
            record.emit(Notice("Some of this project's settings wait for your trust. See `%agent trust`."))
