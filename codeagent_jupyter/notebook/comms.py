"""Messages between the kernel and a browser: Lab's channel, and delivery in the middle of a cell.

The delivery depends on private names of ipykernel and pyzmq.
"""

from __future__ import annotations

import asyncio
import functools
import json
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:  # `%load_ext` imports this module, and should not pay for the events.
    from ..core.host import Origin


def origin_of(shell: Any) -> Origin:
    """Which notebook and cell the running code came from. Headless runners tell neither."""
    request = shell.get_parent() if getattr(shell, "kernel", None) else {}
    cell = (request.get("metadata") or {}).get("cellId")
    header, channel = request.get("header", {}), channel_of(shell)
    notebook = channel.notebook(str(header.get("session"))) if channel else _as_started()
    return replace(notebook, cell=cell if isinstance(cell, str) else "", run=header.get("msg_id", ""))


def _as_started() -> Origin:
    from ..core.host import Origin

    name = os.environ.get("JPY_SESSION_NAME", "")
    return Origin(notebook=name if name.endswith(".ipynb") else "")


def _outlined(data: Mapping[str, Any]) -> Origin:
    """The page knows the notebook's present path. The kernel knows only the one that it started with."""
    from ..core.host import Origin, Outline

    root, path, prompts = data.get("root"), data.get("path"), data.get("prompts")
    outline = Outline(
        tuple(map(str, data["cells"])),
        str(data.get("notebook", "")),
        {cell: str(prompt) for cell, prompt in prompts.items()} if isinstance(prompts, dict) else None,
    )
    if root and isinstance(root, str) and isinstance(path, str) and path.endswith(".ipynb"):
        return Origin(os.path.normpath(os.path.join(os.path.expanduser(root), path)), outline=outline)
    return replace(_as_started(), outline=outline)


def sendable(value: object) -> Any:
    """A model can write NaN and half a surrogate pair, and Jupyter can send neither."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", text), parse_constant=str)


# Both ends know the id, because a reloaded page cannot open a comm while a turn has the kernel.
COMM_ID = "codeagent-sidebar"


@dataclass(frozen=True)
class Page:
    """One connection from Lab. `notebook` is the id of Jupyter's session, or empty if it has no document.

    `tab` names the browser's tab, and outlasts a reload.
    """

    client: str
    notebook: str
    tab: str


class Channel:
    """Lab's comm. Nothing is sent until a page has said hello, so other front ends never hear of it."""

    def __init__(self, shell: Any) -> None:
        from ipykernel.comm.comm import BaseComm

        self.shell = shell
        self.watched = False
        self.followed = False
        """Whether there is a conversation, which has to hear of each change to a notebook."""
        self.notebooks: dict[str, Origin] = {}
        """The latest outline from each client, the most recent last."""
        self.listener: Callable[[Channel, dict[str, Any], Page], None] | None = None
        self._has_withheld = False
        self._pages: dict[str, Page] = {}
        self._comm = BaseComm(target_name=COMM_ID, comm_id=COMM_ID, primary=False)
        self._comm.on_msg(self._receive)
        shell.kernel.comm_manager.register_comm(self._comm)

    def page(self, request: Mapping[str, Any]) -> Page | None:
        """The page that sent a request, if Lab did."""
        return self._pages.get(str(request.get("header", {}).get("session")))

    def notebook(self, client: str) -> Origin:
        return self.notebooks.get(client) or _as_started()

    def send(self, kind: str, **fields: Any) -> None:
        self._comm.send(sendable({**fields, "type": kind}))

    def send_withheld(self, keys: Iterable[str]) -> None:
        """Ahead of the output that has these keys, since the next cell may keep a request waiting."""
        from .withheld import shown

        self._has_withheld = True
        for key in keys:
            self._comm.send(sendable(shown(key)))

    def update_withheld(self) -> None:
        """Tell each card whose result has been released or taken back, here or elsewhere."""
        if self._has_withheld:
            from .withheld import outdated_keys

            self.send_withheld(outdated_keys())

    def _receive(self, message: Mapping[str, Any]) -> None:
        data, client = message["content"].get("data"), str(message["header"].get("session"))
        match data:
            case {"type": "withheld" | "keep" | "release"}:
                from .withheld import reply_to

                self._has_withheld = True
                if reply := reply_to(data):
                    self._comm.send(sendable(reply))
                self.update_withheld()
                return
            case {"type": "rows"}:
                from .tables import answer

                answer(data, self._comm.send)
                return
            case {"type": "outline", "cells": list()}:
                others = {key: each for key, each in self.notebooks.items() if key != client}
                self.notebooks = others | {client: _outlined(data)}
                if self.listener and (self.followed or data.get("ask") is True):
                    self.listener(self, data, self._pages.get(client) or Page(client, "", client))
                return
            case {"type": "hello", "notebook": str(notebook)}:
                self._pages[client] = Page(client, notebook, str(data.get("tab", client)))
                if data.get("watch") is not True:
                    return
                self.watched = True
        if self.listener and isinstance(data, dict) and (page := self._pages.get(client)):
            self.listener(self, data, page)


@functools.cache
def channel_of(shell: Any) -> Channel | None:
    """The shell's one channel, or None where there is no kernel."""
    return Channel(shell) if hasattr(getattr(shell, "kernel", None), "comm_manager") else None


Delivery: TypeAlias = Callable[[Collection[str]], AbstractContextManager[None]]

# A reloaded page asks here for the state of all widgets, before it draws any.
_WIDGET_CONTROL = "jupyter.widget.control"
_POLL_MILLISECONDS = 10


def delivery_for(kernel: Any) -> Delivery | None:
    """Delivers the messages of chosen comms, on another thread, while a cell blocks the kernel.

    Left alone, a click would wait behind the very cell that is waiting for it. All other messages stay
    queued, in order. None if no way works in this kernel and on this thread.
    """
    stream = getattr(kernel, "shell_stream", None)
    if stream is None or not getattr(stream, "_recv_callback", None) or not hasattr(kernel, "comm_manager"):
        return None
    if getattr(kernel, "shell_channel_thread", None):
        return partial(_tap, kernel)
    blocks_the_stream = asyncio._get_running_loop() is getattr(stream.io_loop, "asyncio_loop", stream)
    if blocks_the_stream and hasattr(getattr(kernel, "msg_queue", None), "_queue"):
        return partial(_pump, kernel)
    return None


@contextmanager
def _tap(kernel: Any, comm_ids: Collection[str]) -> Iterator[None]:
    """ipykernel 7 reads the socket on a thread of its own, so filter what that thread reads."""
    stream = kernel.shell_stream
    forward = stream._recv_callback

    def receive(frames: list[Any]) -> Any:
        return None if _deliver(kernel, comm_ids, frames) else forward(frames)

    # One assignment, which the reading thread sees whole. `on_recv` would touch its socket.
    stream._recv_callback = receive
    try:
        yield
    finally:
        stream._recv_callback = forward


@contextmanager
def _pump(kernel: Any, comm_ids: Collection[str]) -> Iterator[None]:
    """ipykernel 6 reads the socket on the thread that the cell blocks, so lend it to another.

    The blocked thread cannot do the reading itself: Stop has to arrive while it runs the model's code.
    """
    stream, queued = kernel.shell_stream, kernel.msg_queue._queue
    socket, forward = stream.socket, stream._recv_callback
    held: list[list[Any]] = []
    over = threading.Event()

    def read() -> None:
        while not over.is_set():
            if socket.poll(_POLL_MILLISECONDS):
                frames = socket.recv_multipart(copy=False)
                if not _deliver(kernel, comm_ids, frames):
                    held.append(frames)

    for item in list(queued):
        if item[2] and _deliver(kernel, comm_ids, item[2][0]):
            queued.remove(item)
    # Code that re-enters the kernel's loop, as nest_asyncio does, must not become a second reader.
    stream.stop_on_recv()
    stream.io_loop.remove_handler(socket)
    reader = threading.Thread(target=read, name="codeagent-midcell", daemon=True)
    try:
        reader.start()
        yield
    finally:
        over.set()
        if reader.ident:
            reader.join()
        for frames in held:
            forward(frames)
        stream.io_loop.add_handler(socket, stream._handle_events, stream.io_loop.READ)
        stream.on_recv(forward, copy=False)


def _deliver(kernel: Any, comm_ids: Collection[str], frames: list[Any]) -> bool:
    """Handle a message now if it is one of ours, and say whether it was."""
    session, comms = kernel.session, kernel.comm_manager.comms
    try:
        # Only a look: a message can be verified once, and the kernel has to do that for its own.
        identities, parts = session.feed_identities(frames, copy=False)
        kind = session.unpack(parts[1].bytes)["msg_type"]
        if kind not in ("comm_open", "comm_msg", "comm_close"):
            return False
        content = session.unpack(parts[4].bytes)
        comm = comms.get(content["comm_id"])
        target = content["target_name"] if kind == "comm_open" else comm.target_name
        if target != _WIDGET_CONTROL and (kind == "comm_open" or comm.comm_id not in comm_ids):
            return False
    except Exception:
        return False
    try:
        message = session.deserialize(parts, content=True, copy=False)
        if kind == "comm_msg":
            # Not `handle_msg`, which fires IPython's events, and those flush the user's figures.
            comm._msg_callback(message)
        else:
            getattr(kernel.comm_manager, kind)(None, identities, message)
    except Exception:
        kernel.log.exception("Could not handle a %s while a cell was running", kind)
    return True
