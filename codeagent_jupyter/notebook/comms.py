"""Lab's comm: the pages on it, and the running work that it lists to them."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `%load_ext` imports this module, and should not pay for the events.
    from ..core.events import Question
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
# In an output, this names running work. Our extension draws the work in its place, for as long as it runs.
RUNNING_TYPE = "application/vnd.codeagent.running+json"
ANNOUNCE_SECONDS = 1.0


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
        self.running: dict[str, Work] = {}
        self.drawing: set[str] = set()
        """The clients that draw running work themselves, and need no widget."""
        self._announcing: asyncio.TimerHandle | None = None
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

    def announce(self) -> None:
        """List what is running, and go on doing so: a reloaded page does not know to ask. Use on the loop."""
        if self._announcing:
            self._announcing.cancel()
        if self.drawing:
            self.send("running", work=[work.listed() for work in self.running.values()])
        if self.running:
            self._announcing = asyncio.get_running_loop().call_later(ANNOUNCE_SECONDS, self.announce)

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

                answer(data, lambda reply: self._comm.send(sendable(reply)))
                return
            case {"type": "work", "key": str(key), "notebook": str(notebook), "message": dict(inner)}:
                self.drawing.add(client)
                if work := self.running.get(key):
                    work.take(inner, Page(client, notebook, str(data.get("tab"))))
                return
            case {"type": "outline", "cells": list()}:
                others = {key: each for key, each in self.notebooks.items() if key != client}
                self.notebooks = others | {client: _outlined(data)}
                if self.listener and (self.followed or data.get("ask") is True):
                    self.listener(self, data, self._pages.get(client) or Page(client, "", client))
                return
            case {"type": "hello", "notebook": str(notebook)}:
                self._pages[client] = Page(client, notebook, str(data.get("tab", client)))
                if data.get("draws") is True:
                    self.drawing.add(client)
                if data.get("watch") is not True:
                    return
                self.watched = True
        if self.listener and isinstance(data, dict) and (page := self._pages.get(client)):
            self.listener(self, data, page)


@functools.cache
def channel_of(shell: Any) -> Channel | None:
    """The shell's one channel, or None where there is no kernel."""
    return Channel(shell) if hasattr(getattr(shell, "kernel", None), "comm_manager") else None


class Work:
    """A turn or a team's run that is under way, which Lab's pages can find and draw. Use on the loop.

    `receive` gets each message from a view, on the thread that delivers messages. Without it, the work is
    the side panel's to draw. The other end is js/src/lab/running.ts.
    """

    def __init__(
        self,
        channel: Channel,
        request: Mapping[str, Any],
        receive: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self.key = secrets.token_hex(16)
        self.blocks = True
        """Whether its cell waits for it."""
        self.outputs: dict[int, dict[str, Any]] = {}
        """By part, the `data` and `metadata` that stand for it in its cell. Part 0 is drawn live."""
        self._channel, self._request, self._receive = channel, request, receive
        self._page = channel.page(request)
        self._question: Question | None = None
        self._count = len(channel.shell.history_manager.input_hist_raw) - 1

    def begin(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._channel.running[self.key] = self
        self._channel.announce()

    def end(self) -> None:
        if self._channel.running.pop(self.key, None):
            self._channel.announce()

    @contextmanager
    def asking(self, question: Question) -> Iterator[None]:
        self._question = question
        self._channel.announce()
        try:
            yield
        finally:
            self._question = None
            self._channel.announce()

    def listed(self) -> dict[str, Any]:
        question = self._question
        return {
            "key": self.key,
            "notebook": self._page.notebook if self._page else "",
            "client": self._request.get("header", {}).get("session"),
            "in_panel": self._receive is None,
            "question": question and {"id": question.id, "title": question.title},
        }

    def mark(self, data: Mapping[str, Any], metadata: Mapping[str, Any], part: int = 0) -> dict[str, Any]:
        """Note what its output now holds, and give the data to publish."""
        marked = {**data, RUNNING_TYPE: {"key": self.key, "part": part}}
        self.outputs[part] = {"data": marked, "metadata": metadata}
        return dict(marked)

    def send(self, message: dict[str, Any]) -> None:
        self._channel.send("work", key=self.key, message=message)

    def take(self, message: dict[str, Any], page: Page) -> None:
        """Called on the thread that delivers messages."""
        self._page = self._page or page
        if message.get("type") == "cell":
            # Where its output is written, so that the page cannot get an older one after a newer.
            self._loop.call_soon_threadsafe(self.send_cell)
        elif self._receive:
            self._receive(message)

    def send_cell(self) -> None:
        """What a reloaded page needs to put the work back in its cell, and the cell back if it has to."""
        if not (self._page and self.outputs and self.key in self._channel.running):
            return
        header, cell = self._request["header"], (self._request.get("metadata") or {}).get("cellId")
        outline = self._channel.notebook(str(header.get("session"))).outline
        cells = outline.cells if outline else ()
        above = cells[: cells.index(cell)] if cell in cells else None
        place = {"id": cell, "source": self._request["content"].get("code"), "above": above}
        origin = {"tab": self._page.tab, "request": header["msg_id"], "outputs": [*self.outputs.values()]}
        self.send({"type": "cell", "blocks": self.blocks, "count": self._count, **place, **origin})
