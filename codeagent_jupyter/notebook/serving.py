"""Runs an outside agent's call, and shows it in Lab's panel, or under the cell of `%agent serve`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from IPython.core.getipython import get_ipython

from ..core.host import Host
from ..python_host import PythonHost
from ..serve.server import ServedRequest, current_server
from ..system.loop import on_loop
from .cell import Run, cell_host
from .comms import COMM_ID, Channel, channel_of
from .delivery import delivery_for
from .sidebar.panel import panel_of


def run() -> None:
    """Inside the execute request that the kernel has sent itself, whose metadata names the call."""
    shell: Any = get_ipython()
    own, server = shell.get_parent(), current_server()
    served = server and server.waiting.get(own["metadata"].get("codeagent"))
    if not (server and served):
        return
    turn, (identity, request), channel = Run(shell), server.asked_by, channel_of(shell)
    served.stop = turn.stop
    if served.abandoned:
        return
    in_lab = channel if channel and channel.page(request) else None
    if in_lab:
        request = {**own, "header": {**own["header"], "session": _latest_client(in_lab, request)}}
    with turn.alone(), _answering(shell.kernel, identity, request):
        if served.request.action == "list":
            turn.wait(served.start, PythonHost(lambda _: None, None))
            return
        with _in_panel(in_lab, turn, served) if in_lab else cell_host(shell, turn, is_turn=True) as host:
            turn.wait(served.start, host)


def _latest_client(channel: Channel, request: Mapping[str, Any]) -> str:
    """The page that ran the command may have been reloaded, or closed for another with the same notebook."""
    first = str(request["header"]["session"])
    pages = {client: channel.page({"header": {"session": client}}) for client in [first, *channel.notebooks]}
    notebook = getattr(pages[first], "notebook", "")
    same = (
        client
        for client in reversed(channel.notebooks)
        if getattr(pages[client], "notebook", None) == notebook
    )
    return next(same, first)


@contextmanager
def _answering(kernel: Any, identity: Any, request: Mapping[str, Any]) -> Iterator[None]:
    """Outputs, questions and the notebook tools all go to the sender of the kernel's present request."""
    own = kernel._parent_ident["shell"], kernel.get_parent("shell")
    kernel.set_parent(identity, request, channel="shell")
    try:
        yield
    finally:
        kernel.set_parent(*own, channel="shell")


@contextmanager
def _in_panel(channel: Channel, turn: Run, served: ServedRequest) -> Iterator[Host]:
    panel, delivery = panel_of(channel), delivery_for(channel.shell.kernel)
    key, prompt = channel.shell.get_parent()["header"]["msg_id"], served.client.prompt(served.request.tool)
    with delivery({COMM_ID}) if delivery else nullcontext():
        host = on_loop(lambda: panel.begin(key, prompt, turn.stop, interactive=bool(delivery)))
        try:
            yield host
        finally:
            on_loop(panel.end)
