"""The commands that report."""

from collections.abc import Iterator

from ..core.settings import AgentSettings
from ..core.text import counted
from ..core.tools import Tool
from ..permissions.gate import Gate
from ..shield.kernel import KERNEL
from ..shield.screen import Screen
from ..skills.library import Library
from ..turn.assembly import Parts
from ..turn.conversation import Conversation
from ..turn.long_results import LongResults
from ..turn.record import Record
from ..turn.skills import Skills
from ..turn.subagents import Subagents
from . import replay
from .markdown import bullets, code, plain
from .policy import MEANINGS
from .shield import status_lines


async def status(_: str, parts: Parts, record: Record) -> str:
    settings, project = parts.settings(), parts.configuration.project
    gate, screen = Gate(settings, project), await parts.screen(settings, record)
    tools = [*filter(screen.offers, _tools(parts, record, screen))]
    gate.check_rules(tools)
    usable = [code(tool.name) for tool in tools if gate.offers(tool)]
    if settings.mcp_servers and "mcp" in settings.tool_sets:
        usable.append("those that `%agent mcp` lists")
    waiting = ". Some of its settings wait for `%agent trust`" if parts.configuration.untrusted() else ""
    lines = [
        f"**Model:** {plain(parts.connections.describe(settings))}",
        *replay.status_lines(parts),
        f"**Mode:** `{settings.mode}`, from {plain(settings.source('mode'))}: {MEANINGS[settings.mode]}",
        f"**Project:** {code(project.root) if project.root else 'none, so every read asks'}{waiting}",
        f"**Tools:** {', '.join(usable) or 'none'}",
        f"**Conversation:** {_conversation(parts.conversation)}",
        *map(parts.scrub, status_lines(KERNEL.shield)),
        *_policy(settings),
        *(f"**Allow** {code(rule)}, from your “Always”" for rule in parts.conversation.remembered),
    ]
    return bullets(lines)


def _tools(parts: Parts, record: Record, screen: Screen) -> Iterator[Tool]:
    yield from parts.toolbox.local(record.emit, screen).values()
    if parts.workspace:
        # Each turn makes its own of these. The ones made here are only named, never run.
        yield LongResults(parts.conversation, 0).tool()
        yield Skills(parts.shelf, Library(), None).tool()
        yield Subagents(lambda: parts.conversation).tool()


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


async def mcp(_: str, parts: Parts, record: Record) -> str:
    await parts.tools(parts.settings(), record, Screen())
    servers = [
        f"{code(name)}: {plain(state)}" + (f". Tools: {', '.join(map(code, tools))}" if tools else "")
        for name, state, tools in parts.toolbox.mcp.status()
    ]
    return bullets(servers) or "No MCP server is in use. Add one under `mcpServers` in your settings."
