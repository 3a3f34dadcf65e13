"""The command table."""

from __future__ import annotations

import difflib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..core.events import Text
from ..core.host import as_command, wording
from ..turn.reporter import Reporter
from . import audit, models, policy, release, replay, sessions, shield, skills, status, undo
from .markdown import bullets, code

if TYPE_CHECKING:
    from ..agent import Agent


@dataclass(frozen=True)
class AgentCommand:
    """`run` gets the rest of the line, and returns Markdown. With no `usage` it takes no argument."""

    usage: str
    help: str
    run: Callable[[str, Agent, Reporter], Awaitable[str]]


def listing() -> list[str]:
    return [
        f"{code(as_command(f'{name} {each.usage}'.strip()))}: {each.help}" for name, each in COMMANDS.items()
    ]


async def _help(_: str, agent: Agent, reporter: Reporter) -> str:
    cell = "Ask in a cell that starts with `%%agent [--mode MODE] [--model MODEL] [--out VARIABLE]`. "
    return f"{cell * wording().in_cell}`@name` attaches a variable or a file.\n\n{bullets(listing())}"


async def _keep(argument: str, agent: Agent, reporter: Reporter) -> str:
    from .keep import keep

    return await keep(argument, agent, reporter)


async def _remember(argument: str, agent: Agent, reporter: Reporter) -> str:
    from .memory import remember

    return await remember(argument, agent, reporter)


async def _memory(argument: str, agent: Agent, reporter: Reporter) -> str:
    from .memory import memory

    return await memory(argument, agent, reporter)


async def _export(argument: str, agent: Agent, reporter: Reporter) -> str:
    from .export import export

    return await export(argument, agent, reporter)


async def _serve(argument: str, agent: Agent, reporter: Reporter) -> str:
    from .serve import serve

    return await serve(argument, agent, reporter)


COMMANDS = {
    "help": AgentCommand("", "List the commands.", _help),
    "status": AgentCommand(
        "", "Show the model, mode, rules, Shield and tools, with their sources.", status.status
    ),
    "model": AgentCommand("[MODEL]", "Show or switch the model.", models.model),
    "setup": AgentCommand("", "Choose a model, and give its key, on the set-up form.", models.setup),
    "mode": AgentCommand("[MODE]", "Show or set what runs without asking.", policy.mode),
    "allow": AgentCommand("RULE", "Run matching calls without asking.", partial(policy.add_rule, "allow")),
    "ask": AgentCommand("RULE", "Always ask about matching calls.", partial(policy.add_rule, "ask")),
    "deny": AgentCommand("RULE", "Never run matching calls.", partial(policy.add_rule, "deny")),
    "trust": AgentCommand("[revoke]", "Review and trust this project's settings.", policy.trust),
    "protect": AgentCommand(
        shield.USAGE,
        "Keep rows and personal data from the model.",
        replay.minding_the_recording(shield.protect),
    ),
    "audit": AgentCommand(audit.USAGE, "List the Shield's decisions, or write its report.", audit.audit),
    "release": AgentCommand(
        "[ID|off]", "Give the model one result that the Shield withheld.", release.release
    ),
    "show": AgentCommand(
        "[TURN or ID] [--keep]", "Show a turn again, or a result that the Shield withheld.", sessions.show
    ),
    "skills": AgentCommand("", "List the skills, and any that could not be read.", skills.skills),
    "remember": AgentCommand("TEXT", "Keep a note for this project, or after --user for all.", _remember),
    "memory": AgentCommand("[remove ID]", "List the notes, or remove one.", _memory),
    "mcp": AgentCommand("", "Connect to the MCP servers and list their tools.", status.mcp),
    "serve": AgentCommand("[off]", "Open this kernel's tools to Claude Code or another agent.", _serve),
    "scratch": AgentCommand("[stop]", "Show or stop the model's job in the background.", status.scratch),
    "compact": AgentCommand(
        "[FOCUS]",
        "Summarize the conversation, to free the context.",
        replay.unless_replaying(sessions.compact),
    ),
    "undo": AgentCommand("", "Take back the last turn, with its variables and files.", undo.undo),
    "keep": AgentCommand("[TURN or all]", "Turn the last turn, or another, into plain cells.", _keep),
    "export": AgentCommand(
        "FILE.ipynb [--run or --no-run] [--replace]", "Write the analysis as a notebook of its own.", _export
    ),
    "record": AgentCommand("FILE|off", "Save the model's side of each turn.", replay.record),
    "replay": AgentCommand("FILE|off", "Answer from a recording, with no model.", replay.replay),
    "new": AgentCommand("", "Start a new conversation.", sessions.new),
    "sessions": AgentCommand("", "List this project's stored sessions.", sessions.sessions),
    "resume": AgentCommand(
        "[ID]", "Go on with this notebook's conversation, or with another stored session.", sessions.resume
    ),
}


async def run_command(line: str, agent: Agent, reporter: Reporter) -> None:
    name, *rest = line.split(maxsplit=1) or ["help"]
    argument = "".join(rest).strip()
    if name not in COMMANDS:
        guess = "".join(f" Did you mean `{close}`?" for close in difflib.get_close_matches(name, COMMANDS, 1))
        how = "start the cell with `%%agent`" if wording().in_cell else "leave out the slash"
        raise UsageError(
            f"There is no command `{name}`.{guess} `{as_command('help')}` lists them. "
            f"To ask a question, {how}."
        )
    command = COMMANDS[name]
    if (argument and not command.usage) or (not argument and command.usage[:1] not in ("", "[")):
        raise UsageError("Usage: " + as_command(f"{name} {command.usage}".strip()))
    try:
        text = await command.run(argument, agent, reporter)
    finally:
        agent.conversation.note_shield()
    agent.guard.refresh()
    if text:
        reporter.emit(Text(agent.guard.redact(text)))
