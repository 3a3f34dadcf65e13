"""Runs a message from the panel, inside the request that the page sent for it."""

from __future__ import annotations

import re
from contextlib import nullcontext
from typing import Any

from IPython.core.getipython import get_ipython
from pydantic import BaseModel

from ...agent import Agent
from ...commands.table import COMMANDS
from ...core.errors import AgentError
from ...core.events import End, Notice, Usage
from ...core.host import Host
from ...turn.prompt import check_length
from ...turn.running import on_interrupt
from ..cell import AmendedHost, one_at_a_time
from ..crossing import Stopper, on_loop
from ..midcell import delivery_for
from ..origin import origin_of
from .channel import COMM_ID, Page, channel_of
from .panel import Panel, panel_of

_COMMAND = re.compile(r"(?:/|%agent\s+)(([\w:-]+)(?:\s.*)?)", re.DOTALL)
_DEAF = "This kernel cannot take a click while it is busy, so whatever needs approval is denied."


class _File(BaseModel):
    id: str
    name: str


class _Message(BaseModel):
    prompt: str
    files: list[_File] = []


def run() -> None:
    """The message is in the request's metadata, so no prompt is ever part of any code."""
    shell: Any = get_ipython()
    request, channel = shell.get_parent(), channel_of(shell)
    if channel is None or (page := channel.page(request)) is None:
        raise AgentError("Only the agent's side panel can send this request.")
    message = _Message.model_validate(request["metadata"].get("codeagent"))
    _Run(panel_of(channel), page, request["header"]["msg_id"], message).wait()


class _Run:
    def __init__(self, panel: Panel, page: Page, key: str, message: _Message) -> None:
        self._panel, self._page, self._key, self._message = panel, page, key, message
        self._stopper = Stopper()

    def wait(self) -> None:
        panel, stop = self._panel, self._stopper.press
        delivery = delivery_for(panel.channel.shell.kernel)
        with one_at_a_time(), on_interrupt(stop), delivery({COMM_ID}) if delivery else nullcontext():
            agent = panel.agent()
            prompt, problem = self._prompt(agent)
            host = on_loop(lambda: panel.begin(self._key, prompt, stop, interactive=bool(delivery)))
            try:
                with panel.attending(self._page) as amend:
                    if problem:
                        on_loop(lambda: host.emit(End("error", Usage(), 0.0, problem)))
                    else:
                        self._converse(agent, prompt, AmendedHost(host, amend))
            finally:
                on_loop(panel.end)

    def _prompt(self, agent: Agent) -> tuple[str, str]:
        """With its files named, and what went wrong."""
        try:
            check_length("prompt", self._message.prompt)
        except AgentError as error:
            return "", str(error)
        files = [(file.id, file.name) for file in self._message.files]
        try:
            mentions = on_loop(lambda: self._panel.uploads.save(files, agent.project))
        except AgentError as error:
            return self._message.prompt, str(error)
        return "\n".join(filter(None, [self._message.prompt, " ".join(mentions)])), ""

    def _converse(self, agent: Agent, prompt: str, host: Host) -> None:
        if not host.interactive:
            on_loop(lambda: host.emit(Notice(_DEAF, "warning")))
        command, origin = _COMMAND.fullmatch(prompt), origin_of(self._panel.channel.shell)
        if command and (command[2] in COMMANDS or not self._panel.is_skill(command[2])):
            running = agent.start_command(command[1], host, origin)
        else:
            running = agent.start(prompt, host, origin=origin)
        self._stopper.wait(running)
