"""The comm that Lab's pages talk on. `%load_ext` opens it, so this imports next to nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..sendable import sendable

# Both ends know the id, because a reloaded page cannot open a comm while a turn has the kernel.
COMM_ID = "codeagent-sidebar"


@dataclass(frozen=True)
class Page:
    """One connection from Lab. `notebook` is the id of Jupyter's session, or empty if it has no document."""

    client: str
    notebook: str


class Channel:
    """Nothing is sent until a page has said hello, so other front ends never hear of it."""

    def __init__(self, shell: Any) -> None:
        from ipykernel.comm import comm

        self.shell = shell
        self.watched = False
        self.listener: Callable[[Channel, dict[str, Any], Page], None] | None = None
        self._pages: dict[str, Page] = {}
        # Not `comm.create_comm`, whose comms send nothing in ipykernel 6.17.
        self._comm = getattr(comm, "BaseComm", comm.Comm)(target_name=COMM_ID, comm_id=COMM_ID, primary=False)
        self._comm.on_msg(self._receive)
        shell.kernel.comm_manager.register_comm(self._comm)

    def page(self, request: Mapping[str, Any]) -> Page | None:
        """The page that sent a request, if Lab did."""
        return self._pages.get(str(request.get("header", {}).get("session")))

    def latest(self, page: Page) -> Page:
        """The page that has this notebook now, which after a reload is another."""
        return next((each for each in reversed(self._pages.values()) if each.notebook == page.notebook), page)

    def send(self, kind: str, **fields: Any) -> None:
        self._comm.send(sendable({**fields, "type": kind}))

    def send_withheld(self, keys: Iterable[str]) -> None:
        """Ahead of the output that has these keys, since the next cell may keep a request waiting."""
        from ..withheld import shown

        for key in keys:
            self._comm.send(sendable(shown(key)))

    def _receive(self, message: Mapping[str, Any]) -> None:
        data, client = message["content"].get("data"), str(message["header"].get("session"))
        match data:
            case {"type": "withheld" | "keep"}:
                from ..withheld import reply_to

                if reply := reply_to(data):
                    self._comm.send(sendable(reply))
                return
            case {"type": "hello", "notebook": str(notebook)}:
                pages = {key: page for key, page in self._pages.items() if key != client}
                self._pages = pages | {client: Page(client, notebook)}
                if data.get("watch") is not True:
                    return
                self.watched = True
        if self.listener and isinstance(data, dict) and (page := self._pages.get(client)):
            self.listener(self, data, page)


@functools.cache
def channel_of(shell: Any) -> Channel | None:
    """The shell's one channel, or None where there is no kernel."""
    return Channel(shell) if hasattr(getattr(shell, "kernel", None), "comm_manager") else None
