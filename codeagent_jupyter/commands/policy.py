"""The commands that change what may run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..config.configuration import policy_layers
from ..core.errors import AgentError, UsageError
from ..core.events import Option, Question
from ..core.host import as_command, ask, wording
from ..core.settings import AgentSettings, Layer
from ..permissions.gate import Gate
from ..turn.reporter import Reporter
from ..wiring import build_guard, gather_tools
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

MEANINGS = {
    "default": "reads inside the project run, and the rest asks",
    "accept_edits": "reads and writes inside the project run, and the rest asks",
    "plan": "only reads run",
    "bypass": "everything runs without asking, unless an ask or deny rule matches",
    "auto": "a model may allow what `default` would ask about",
    "dont_ask": "whatever `default` would ask about is denied",
    "bubble": "like `default`, with questions sent to the parent's host",
}


async def mode(name: str, agent: Agent, reporter: Reporter) -> str:
    if not name:
        settings = agent.settings()
        others = bullets(
            f"`{each}`: {meaning}" for each, meaning in MEANINGS.items() if each in settings.allowed_modes
        )
        return f"The mode is `{settings.mode}`, from {plain(settings.source('mode'))}.\n\n{others}"
    if name not in MEANINGS:
        raise UsageError(f"There is no mode `{name}`. The modes: {', '.join(MEANINGS)}.")
    # Only the policies, so that this command can put right a mode that they refuse.
    AgentSettings.from_layers([Layer(as_command("mode"), {"mode": name}), *policy_layers()])
    agent.configuration.set("mode", name, as_command("mode"))
    return f"The mode is now `{name}`: {MEANINGS[name]}."


async def add_rule(kind: str, rule: str, agent: Agent, reporter: Reporter) -> str:
    source = as_command(kind)
    # Checked alone and first: a bad rule, once added, would stop every later turn.
    settings = agent.settings()
    known = {"expected_tools": settings.expected_tools, "mcp_servers": settings.mcp_servers}
    trial = AgentSettings.from_layers([Layer(source, {kind: [rule], **known})])
    if rule.startswith("mcp__"):
        tools = await gather_tools(agent, settings, reporter, await build_guard(agent, settings, reporter))
    else:
        tools = agent.toolbox.local(reporter.emit, agent.guard)
    Gate(trial, agent.configuration.project).check_rules(tools.values())
    agent.configuration.add_rule(kind, rule, source)
    until = "the kernel restarts" if wording().in_kernel else "you leave"
    said = f"Added the {kind} rule {code(rule)}, until {until}."
    binding = [source for name in ("deny", "ask", "capability_policy") for _, source in settings.pinned(name)]
    if kind == "allow" and settings.bypass_forbidden_by:
        said += f" Allow rules hold only for reads, under {plain(settings.bypass_forbidden_by)}."
    elif kind == "allow" and binding:
        said += f" It does not lift what {plain(binding[0])} denies or asks about."
    return said


async def trust(argument: str, agent: Agent, reporter: Reporter) -> str:
    configuration = agent.configuration
    if argument == "revoke":
        configuration.revoke_trust()
        return "This project is no longer trusted. Its settings can only tighten yours."
    if argument:
        raise UsageError(f"Usage: {as_command('trust [revoke]')}")
    request = configuration.untrusted()
    if request is None:
        return "Nothing in this project waits for your trust."
    listed = bullets(request.changes)
    if not reporter.interactive:
        raise AgentError(f"Nobody could be asked to trust this project. Its files would:\n{listed}")
    question = Question(
        "Trust this project's settings?",
        (Option("trust", "Trust", "Until the files change"), Option("no", "Not now")),
        f"The files in `{configuration.project.root}` would:\n{listed}",
    )
    answer = await ask(reporter, question)
    if answer is None or answer.choice != "trust":
        return "Not trusted. The project's settings can only tighten yours."
    configuration.trust(request.digest)
    return f"Trusted, until the files change:\n\n{bullets(map(plain, request.changes))}"
