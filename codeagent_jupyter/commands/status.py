"""The commands that report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.settings import AgentSettings
from ..core.text import counted
from ..permissions.gate import Gate
from ..turn.conversation import Conversation
from ..turn.reporter import Reporter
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
    usable = [code(tool.name) for tool in tools if gate.offers(tool)]
    if settings.mcp_servers and "mcp" in settings.tool_sets:
        usable.append("those that `%agent mcp` lists")
    waiting = ". Some of its settings wait for `%agent trust`" if agent.configuration.untrusted() else ""
    lines = [
        f"**Model:** {plain(agent.connections.describe(settings))}",
        *replay.status_lines(agent),
        f"**Mode:** `{settings.mode}`, from {plain(settings.source('mode'))}: {MEANINGS[settings.mode]}",
        f"**Project:** {code(project.root) if project.root else 'none, so every read asks'}{waiting}",
        f"**Tools:** {', '.join(usable) or 'none'}",
        f"**Conversation:** {_conversation(agent.conversation)}",
        *map(agent.guard.scrub, status_lines()),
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


def _policy(settings: AgentSettings) -> Iterator[str]:
    for kind in ("deny", "ask", "allow"):
        for rules, source in settings.each(kind):
            yield from (f"**{kind.title()}** {code(rule)}, from {plain(source)}" for rule in rules)
    for name in ("tool_policy", "capability_policy"):
        winning = {
            key: (policy, source) for each, source in settings.each(name) for key, policy in each.items()
        }
        for key, (policy, source) in winning.items():
            yield f"**Policy** for {code(key)}: {policy}, from {plain(source)}"
    for hooks, source in settings.each("hooks"):
        yield from (f"**Hook** on {code(event)}, from {plain(source)}" for event in hooks)


async def mcp(_: str, agent: Agent, reporter: Reporter) -> str:
    await gather_tools(agent, agent.settings(), reporter, agent.guard)
    servers = [
        f"{code(name)}: {plain(state)}" + (f". Tools: {', '.join(map(code, tools))}" if tools else "")
        for name, state, tools in agent.toolbox.mcp.status()
    ]
    return bullets(servers) or "No MCP server is in use. Add one under `mcpServers` in your settings."
