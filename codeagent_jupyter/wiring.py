"""Builds a turn from what an agent keeps and the settings of the moment."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

from .citations.checking import Citations
from .context.fitting import Fitter
from .core.errors import AgentError
from .core.host import NOWHERE
from .core.model import Model, Request
from .core.settings import AgentSettings, Layer
from .core.tools import Tool, TurnObserver
from .hooks.registry import TurnHooks
from .permissions.gate import Gate
from .providers.remote import RemoteModel
from .sessions.session import Storage
from .sessions.tree import Node
from .shield.guard import Guard, GuardedModel
from .skills.library import Skills
from .tools.mcp.config import check_servers
from .turn.context import Delegation, SharedState, TurnContext
from .turn.conversation import Conversation
from .turn.instructions import CITING, SUBAGENT_ROLE, Instructions
from .turn.reporter import Reporter
from .turn.requests import Compactor
from .turn.subagents import MOST_ROUNDS
from .turn.toolbox import for_subagent, is_lean, lean_set, load_skill, scratch_obstacle
from .workspace.history import Step

if TYPE_CHECKING:
    from .agent import Agent
    from .replay.observing import TurnStart


async def build_turn(
    agent: Agent,
    reporter: Reporter,
    *flags: Layer,
    prompt: str = "",
    parent: Delegation | None = None,
    stand_in: Model | None = None,
) -> TurnContext:
    """A subagent takes all that binds it from its `parent`, and so can have no more rights than that has.

    With a `stand_in` for the model, none is connected to, and the turn is neither recorded nor replayed.
    """
    if parent:
        outer = parent.turn
        settings, guard, gate, hooks = (
            _with_fewer_rounds(outer.settings),
            outer.guard,
            outer.gate,
            outer.hooks,
        )
        conversation, shared, shares_a_host = _subagent_conversation(agent, outer), outer.shared, True
        observers = [observer.for_subagent(parent.call_id) for observer in outer.observers]
        replay = next((observer.model for observer in observers if observer.model), None)
        model, fast_model = guard.model(replay) if replay else outer.model, outer.fast_model
        skills, tools = outer.skills, for_subagent(outer.tools, parent.tools)
    else:
        settings, conversation = agent.settings(*flags), agent.conversation
        shared, shares_a_host = SharedState(conversation), settings.mode == "bubble" and reporter.bubble()
        agent.mention_untrusted(reporter)
        fast = _FastModel(agent, settings, reporter)
        guard = await build_guard(agent, settings, reporter, fast)
        _make_ready(conversation, settings, guard)
        gate = Gate(settings, agent.configuration.project, conversation.remembered, guard.has_shield)
        observers, connected = await _observers_and_model(agent, settings, reporter, guard, prompt, stand_in)
        observers += guard.undo_followers(agent.conversation.history.current)
        observers += await guard.auditors(agent.origin.notebook)
        if is_traced():
            from .tracing import CallSpans

            observers.append(CallSpans())
        replay = next((observer.model for observer in observers if observer.model), None)
        fast.replaying = replay is not None
        model, fast_model = guard.model(connected), fast.guarded(guard)
        hooks = build_hooks(agent, settings, reporter, guard)
        tools = await gather_tools(agent, settings, reporter, guard)
        skills = Skills(agent.skill_files, agent.library(settings), model.info.window)
        gate.check_rules(tools.values())

    usable = {name: tool for name, tool in tools.items() if guard.offers(tool) and gate.offers(tool)}
    lean = not parent and is_lean(settings, model.info.window)
    # Not from a cell, which would add its cells again on every Run All.
    in_panel = not parent and "AddCells" in usable and not agent.origin.cell
    offered = lean_set(usable, guard.level == "strict", in_panel) if lean else usable
    if "Scratch" in offered and agent.workspace and await scratch_obstacle():
        del offered["Scratch"]
    if parent:
        instructions, role = parent.turn.instructions, SUBAGENT_ROLE
        citations = parent.turn.citations and parent.turn.citations.for_subagent(
            lambda: conversation.messages
        )
    else:
        instructions = await _instructions(agent, skills, guard, gate, reporter, offered)
        citations = Citations(lambda: conversation.messages) if settings.citations else None
        role = CITING if citations else ""
    schemas = tuple(tool.schema for tool in offered.values())
    system = instructions.system(offered, role, "" if parent else _host(agent, usable), lean)
    conversation.frame = Request(system, (), schemas, settings.max_output_tokens)
    reader = usable["ReadResult"].schema if "ReadResult" in usable else None

    return TurnContext(
        settings=settings,
        conversation=conversation,
        origin=NOWHERE if parent else agent.origin,
        reporter=reporter,
        guard=guard,
        gate=gate,
        hooks=hooks,
        observers=observers,
        model=model,
        fast_model=fast_model,
        replayed=replay is not None,
        shares_a_host=shares_a_host,
        fitter=Compactor(settings, conversation, reporter, hooks, model, fast_model).fitter(reader),
        instructions=instructions,
        tools=tools,
        offered=offered,
        lean=lean,
        project=agent.configuration.project,
        skills=skills,
        citations=citations,
        workspace=agent.workspace,
        attached=agent.attached,
        shared=shared,
        build=partial(build_turn, agent),
        lineage=parent.lineage if parent else (),
    )


async def build_fitter(agent: Agent, settings: AgentSettings, reporter: Reporter, guard: Guard) -> Fitter:
    """For a compaction between turns, which needs no tools, gate or observers."""
    _make_ready(agent.conversation, settings, guard)
    model = guard.model(_traced(await agent.connections.connect(settings, reporter)))
    hooks, fast = build_hooks(agent, settings, reporter, guard), _FastModel(agent, settings, reporter)
    return Compactor(settings, agent.conversation, reporter, hooks, model, fast.guarded(guard)).fitter()


async def build_guard(
    agent: Agent, settings: AgentSettings, reporter: Reporter, fast: _FastModel | None = None
) -> Guard:
    """The agent's Guard, with the Shield up to date with the settings and the user's frames."""
    reviewer = (fast or _FastModel(agent, settings, reporter)).connect
    return await agent.guard.for_turn(settings, reporter, reviewer, reporter.spent)


def build_hooks(agent: Agent, settings: AgentSettings, reporter: Reporter, guard: Guard) -> TurnHooks:
    return agent.hooks.bind(settings, guard.environ(), agent.conversation.id, reporter.emit, guard.from_hook)


async def gather_tools(
    agent: Agent, settings: AgentSettings, reporter: Reporter, guard: Guard
) -> dict[str, Tool]:
    """Every tool, those of MCP servers included, whether or not the gate would let it run."""
    servers = settings.mcp_servers if agent.workspace else agent.own_settings.values.get("mcp_servers", {})
    allowed = {name: server for name, server in servers.items() if name in settings.mcp_servers}
    enabled = allowed if "mcp" in settings.tool_sets else {}
    for name in settings.refused_servers:
        agent.mention(
            reporter, f"The MCP server `{name}` is not used: {settings.refused_servers[name]} leaves it out."
        )
    for given, source in settings.each("mcp_servers") if enabled else ():
        check_servers(given, source)
    return await agent.toolbox.gather(enabled, agent.project, reporter.emit, guard)


def turn_span(agent: Agent, reporter: Reporter) -> AbstractContextManager[None]:
    """Around a turn, for OpenTelemetry."""
    if not is_traced():
        return nullcontext()
    from . import tracing

    return tracing.turn_span(reporter, agent.conversation.id)


def is_traced() -> bool:
    """Whether the host program has set up a tracer provider, which takes importing this module."""
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be in the middle of that import.
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _traced(model: Model) -> Model:
    if not (is_traced() and isinstance(model, RemoteModel)):
        return model
    from .tracing import TracedModel

    return TracedModel(model, model.target.provider.name, model.target.model)


def _make_ready(conversation: Conversation, settings: AgentSettings, guard: Guard) -> None:
    """Before any of it is sent. Raises if the Guard lets no request leave."""
    guard.check()
    conversation.session.store(cast(Storage, settings.session_storage))
    conversation.revise(guard)


async def _observers_and_model(
    agent: Agent,
    settings: AgentSettings,
    reporter: Reporter,
    guard: Guard,
    prompt: str,
    stand_in: Model | None,
) -> tuple[list[TurnObserver], Model]:
    """Undo's observer, then a replay's or a recording's. A replay also stands in for the model."""
    step = agent.conversation.history.observe(agent.workspace, agent.configuration.project, agent.origin)
    if stand_in:
        return [step], stand_in
    start = partial(_turn_start, agent, prompt, step, reporter, guard)
    if (player := agent.player()) and (replay := await player.replay(start())):
        return [step, replay], replay
    model = _traced(await agent.connections.connect(settings, reporter))
    recording = [await agent.recorder.observe(start(), model.info.name)] if agent.recorder else []
    return [step, *recording], model


def _turn_start(agent: Agent, prompt: str, step: Step[Node], reporter: Reporter, guard: Guard) -> TurnStart:
    from .replay.observing import TurnStart

    session = agent.conversation.session
    above = agent.conversation.place(agent.origin).earlier
    earlier = above[-1].state if above else None
    return TurnStart(
        prompt, agent.origin, reporter, step, guard.level, guard.scrub, earlier, session.set_state
    )


async def _instructions(
    agent: Agent, skills: Skills, guard: Guard, gate: Gate, reporter: Reporter, offered: Collection[str]
) -> Instructions:
    def may_load(name: str) -> bool:
        return gate.judge(load_skill, {"name": name}).decision != "deny"

    own = [agent.instructions, await skills.standing(guard, reporter.emit)]
    if agent.toolbox.mcp and (servers := agent.toolbox.mcp.instructions(offered)):
        own.append(await guard.instructions(servers, "instructions of an MCP server"))
    standing = "\n\n".join(filter(None, own))
    return Instructions(
        guard.level, await skills.listing(may_load, guard) if "Skill" in offered else "", standing
    )


def _host(agent: Agent, tools: Collection[str]) -> str:
    if "ReadNotebook" in tools or "AddCells" in tools:
        return "cell" if agent.origin.cell else "panel"
    return "terminal" if agent.origin.terminal else "cell" if agent.origin.run else "python"


def _with_fewer_rounds(settings: AgentSettings) -> AgentSettings:
    fewer = Layer("the limit for subagents", {"max_rounds": MOST_ROUNDS})
    return settings.under(fewer) if settings.max_rounds > MOST_ROUNDS else settings


def _subagent_conversation(agent: Agent, outer: TurnContext) -> Conversation:
    conversation = agent.new_conversation()
    conversation.session.store("none")
    conversation.experience = outer.conversation.experience
    conversation.revise(outer.guard)
    return conversation


@dataclass
class _FastModel:
    """The model that reviews and summarizes. Nothing connects to it until it is needed."""

    agent: Agent
    settings: AgentSettings
    reporter: Reporter
    replaying: bool = False

    async def connect(self, choice: Layer | None = None) -> Model:
        if self.replaying:
            raise AgentError("A replayed turn consults no model.")
        settings = self.settings.under(choice) if choice else self.settings
        return _traced(await self.agent.connections.connect(settings, self.reporter, fast=True))

    def guarded(self, guard: Guard) -> Callable[[], Awaitable[GuardedModel]]:
        async def connect() -> GuardedModel:
            return guard.model(await self.connect())

        return connect
