"""The commands that report."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..config.layers import file_key
from ..core.errors import UsageError
from ..core.host import as_command
from ..core.settings import AgentSettings, Layer
from ..core.text import counted
from ..permissions.gate import Gate
from ..turn.conversation import Conversation
from ..turn.reporter import Reporter
from ..turn.toolbox import scratch_obstacle
from ..wiring import build_guard, gather_tools
from . import replay
from .markdown import bullets, code, plain
from .policy import MEANINGS
from .shield import status_lines

if TYPE_CHECKING:
    from ..agent import Agent


async def status(_: str, agent: Agent, reporter: Reporter) -> str:
    settings, project = agent.settings(), agent.configuration.project
    gate, guard = Gate(settings, project), await build_guard(agent, settings, reporter)
    tools = [*filter(guard.offers, agent.toolbox.local(reporter.emit, guard).values())]
    gate.check_rules(tools)
    names = [tool.name for tool in tools if gate.offers(tool)]
    obstacle = await scratch_obstacle() if "Scratch" in names else ""
    usable = [code(name) for name in names if not (obstacle and name == "Scratch")]
    if settings.mcp_servers and "mcp" in settings.tool_sets:
        usable.append(f"those that `{as_command('mcp')}` lists")
    waiting = (
        f". Some of its settings wait for `{as_command('trust')}`" if agent.configuration.untrusted() else ""
    )
    lines = [
        f"**Model:** {plain(agent.connections.describe(settings))}",
        *replay.status_lines(agent),
        f"**Mode:** `{settings.mode}`, from {plain(settings.source('mode'))}: {MEANINGS[settings.mode]}",
        f"**Project:** {code(project.root) if project.root else 'none, so every read asks'}{waiting}",
        f"**Tools:** {', '.join(usable) or 'none'}",
        *([f"**Scratch:** not offered, because {plain(obstacle)}"] if obstacle else []),
        f"**Conversation:** {_conversation(agent.conversation)}",
        *([agent.serving()] if agent.serving else []),
        *map(agent.guard.scrub, status_lines()),
        *map(_pinned, settings.policies),
        *(
            f"**MCP server** {code(name)}: left out by {plain(by)}"
            for name, by in settings.refused_servers.items()
        ),
        *_policy(settings),
        *(f"**Allow** {code(rule)}, from your “Always”" for rule in agent.conversation.remembered),
    ]
    return bullets(lines)


def _conversation(conversation: Conversation) -> str:
    facts = [counted(len(conversation.messages), "message")]
    if conversation.context_left is not None:
        facts.append(f"{int(conversation.context_left * 100)}% context left")
    if path := conversation.session.path:
        facts.append(f"stored in {code(path)}")
    return ", ".join(facts)


def _pinned(policy: Layer) -> str:
    """Its rules and its Shield have lines of their own."""
    facts = [
        f"{file_key(name)} {code(json.dumps(value, ensure_ascii=False))}"
        for name, value in policy.values.items()
        if name not in ("ask", "deny", "shield", "expected_tools")
    ]
    return "; ".join([f"**Bound** by {plain(policy.source)}", *facts])


def _policy(settings: AgentSettings) -> Iterator[str]:
    own = [layer for layer in settings.layers if layer.place != "policy"]
    for kind in ("deny", "ask", "allow"):
        limit = " for reads only" if kind == "allow" and settings.bypass_forbidden_by else ""
        for rules, source in settings.each(kind):
            yield from (f"**{kind.title()}** {code(rule)}{limit}, from {plain(source)}" for rule in rules)
    for name in ("tool_policy", "capability_policy"):
        winning = {
            key: (policy, layer.source) for layer in own for key, policy in layer.values.get(name, {}).items()
        }
        for key, (policy, source) in winning.items():
            yield f"**Policy** for {code(key)}: {policy}, from {plain(source)}"
    for hooks, source in settings.each("hooks"):
        yield from (f"**Hook** on {code(event)}, from {plain(source)}" for event in hooks)


async def scratch(argument: str, agent: Agent, reporter: Reporter) -> str:
    if argument not in ("", "stop"):
        raise UsageError(
            f"Write `{as_command('scratch')}` for a job's progress, or `{as_command('scratch stop')}`."
        )
    session = agent.toolbox.scratch
    if session is None or session.job is None:
        return "No scratch job is running."
    if session.job.task.done():
        return "The scratch job has ended. The model is told with your next prompt."
    if argument:
        session.close("the user stopped its job")
        agent.attach("a note from Scratch", "The user stopped the background job.")
        return "Stopped the scratch job. Your variables are as they were."
    # Its output is not in a cell that the Shield could keep from being saved.
    said, *printed = session.job.progress().splitlines()
    shown = [] if agent.guard.has_shield() else agent.guard.redact("\n".join(printed)).splitlines()[-10:]
    return (
        f"{said} `{as_command('scratch stop')}` ends "
        f"it.\n\n{bullets([code(line) for line in shown if line])}".strip()
    )


async def mcp(_: str, agent: Agent, reporter: Reporter) -> str:
    await gather_tools(agent, agent.settings(), reporter, agent.guard)
    servers = [
        f"{code(name)}: {plain(state)}" + (f". Tools: {', '.join(map(code, tools))}" if tools else "")
        for name, state, tools in (agent.toolbox.mcp.status() if agent.toolbox.mcp else ())
    ]
    return bullets(servers) or "No MCP server is in use. Add one under `mcpServers` in your settings."
