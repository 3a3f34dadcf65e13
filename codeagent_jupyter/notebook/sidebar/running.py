"""Runs a message from the panel, inside the request that the page sent for it."""

from __future__ import annotations

import re
from contextlib import nullcontext
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython
from pydantic import BaseModel

from ...agent import Agent
from ...commands.table import COMMANDS
from ...core.errors import AgentError
from ...core.events import End, Notice, Usage
from ...core.host import Host, Origin, Wording, worded
from ...system.loop import on_loop
from ...turn.prompt import check_length
from ...turn.running import RunningTurn
from ..cell import Run
from ..comms import COMM_ID, channel_of
from ..delivery import delivery_for
from .panel import Panel, panel_of

_COMMAND = re.compile(r"(?:/|%agent\s+)(([\w:-]+)(?:\s.*)?)", re.DOTALL)
_DEAF = "This kernel cannot take a click while it is busy, so whatever needs approval is denied."


class _Upload(BaseModel):
    id: str
    name: str


class _Submission(BaseModel):
    prompt: str
    files: list[_Upload] = []


def run() -> None:
    """The message is in the request's metadata, so no prompt is ever part of any code."""
    shell: Any = get_ipython()
    request, channel = shell.get_parent(), channel_of(shell)
    if channel is None or channel.page(request) is None:
        raise AgentError("Only the agent's side panel can send this request.")
    message = _Submission.model_validate(request["metadata"].get("codeagent"))
    panel, turn, delivery = panel_of(channel), Run(shell), delivery_for(shell.kernel)
    with turn.alone(), worded(Wording("/")), delivery({COMM_ID}) if delivery else nullcontext():
        prompt, problem = _prompt(message, panel)
        key = request["header"]["msg_id"]
        host = on_loop(lambda: panel.begin(key, prompt, turn.stop, interactive=bool(delivery)))
        try:
            if problem:
                on_loop(lambda: host.emit(End("error", Usage(), 0.0, problem)))
                return
            if message.files and _command(prompt, panel.agent()):
                on_loop(
                    lambda: host.emit(Notice("A command takes no files, so none was attached.", "warning"))
                )
            if not delivery:
                on_loop(lambda: host.emit(Notice(_DEAF, "warning")))
            turn.wait(partial(_start, prompt), host)
        finally:
            on_loop(panel.end)


def _prompt(message: _Submission, panel: Panel) -> tuple[str, str]:
    """With its files named, and what went wrong."""
    project = panel.agent().project
    try:
        check_length("prompt", message.prompt)
    except AgentError as error:
        return "", str(error)
    files = (
        [] if _command(message.prompt, panel.agent()) else [(file.id, file.name) for file in message.files]
    )
    try:
        mentions = on_loop(lambda: panel.uploads.save(files, project))
    except AgentError as error:
        return message.prompt, str(error)
    return "\n".join(filter(None, [message.prompt, " ".join(mentions)])), ""


def _command(prompt: str, agent: Agent) -> str:
    """Its line, unless the prompt is a question or calls a skill."""
    found = _COMMAND.fullmatch(prompt)
    return found[1] if found and (found[2] in COMMANDS or found[2] not in agent.skills()) else ""


def _start(prompt: str, agent: Agent, host: Host, origin: Origin) -> RunningTurn:
    if command := _command(prompt, agent):
        return agent.start_command(command, host, origin)
    return agent.start(prompt, host, origin=origin)
