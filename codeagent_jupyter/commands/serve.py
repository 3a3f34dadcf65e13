"""`%agent serve`."""

from __future__ import annotations

import asyncio
import os
import re
import socket
from functools import partial
from typing import Any

from ..agent import Agent, current_agent
from ..core.errors import AgentError, UsageError
from ..core.text import counted
from ..serve.calls import OutsideAgent
from ..serve.clients import closed_paths, deny_rules, set_up_lines
from ..serve.registry import NO_SOCKETS
from ..serve.server import KernelServer, current_server
from ..system.loop import on_caller
from ..turn.reporter import Reporter
from .markdown import code, plain

_BEYOND_REACH = (
    "**The Shield covers only what passes through this kernel.** The outside agent's own file and shell "
    "tools are beyond its reach: they can open the protected files, and send every row to that agent's "
    "provider. Before you start the agent, give it these rules. Where they turn a tool of its own off, it "
    "has this kernel's instead. They name the files that are closed now, so "
    "run `%agent serve` again when there are more."
)


async def serve(argument: str, agent: Agent, reporter: Reporter) -> str:
    if argument not in ("", "off"):
        raise UsageError(
            "Write `%agent serve` to open this kernel to an outside agent, or `%agent serve off`."
        )
    shell: Any = agent.workspace.shell if agent.workspace else None
    server = current_server()
    if not getattr(shell, "kernel", None) or agent is not current_agent():
        raise UsageError("Only a Jupyter kernel can be served. Run `%agent serve` in a notebook.")
    if argument:
        agent.serving = None
        if server:
            await server.close()
        return "Stopped serving. No outside agent can reach this kernel." if server else "It was not serving."
    if not hasattr(socket, "AF_UNIX"):
        raise UsageError(NO_SOCKETS)
    agent.guard.require_human()
    # This fails if the policy forbids serving, or nothing may leave.
    listing = await OutsideAgent(agent, "serve").list_tools(reporter)
    notebook = agent.origin.notebook or (server.kernel.notebook if server else "")
    shielded = await asyncio.to_thread(_shield_advice, agent, notebook) if agent.guard.has_shield() else []
    asked_by = await on_caller(lambda: (shell.kernel._parent_ident["shell"], shell.get_parent()))
    try:
        if server and not os.path.exists(server.kernel.address):
            await server.close()  # The temporary folder has been cleaned.
            server = None
        if server is None:
            server = KernelServer(agent, shell)
            await server.open()
        server.asked_by, agent.serving = asked_by, partial(_status, server)
        server.note(agent.origin, listing)
    except OSError as error:
        raise AgentError(f"This kernel cannot be served: {error}") from None
    where = "in the Agent panel" if agent.change_page else "below this cell"
    asks = "asks you there" if reporter.interactive else "is denied, since nobody can be asked here"
    lines = set_up_lines(agent.configuration.project.home)
    parts = [
        f"Serving {code(server.kernel)} to your own processes on this machine, until `%agent serve off` or a "
        f"restart. Each call is shown {where}, and one that needs approval {asks}.",
        "Set up your agent once, in a terminal on this machine, and then start it:",
        *(f"{name}:\n\n{_block('sh', line)}" for name, line in lines.items()),
    ]
    return "\n\n".join([*parts, *shielded])


def _status(server: KernelServer) -> str:
    names = ", ".join(dict.fromkeys(plain(client.name) for client in server.clients.values()))
    calls = f"{counted(server.calls, 'call')} so far, from {names}" if names else "no agent has connected yet"
    return f"**Serving:** {code(server.kernel)}, {calls}. `%agent serve off` ends it"


def _shield_advice(agent: Agent, notebook: str) -> list[str]:
    paths = closed_paths(agent.guard, agent.configuration.project, notebook)
    return [_BEYOND_REACH, *(f"{where}:\n\n{_block(kind, text)}" for where, kind, text in deny_rules(paths))]


def _block(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
