"""The notebook as it is in one browser tab. What comes back is input like any other.

The other end is js/src/lab/document.ts. Use on the turn's loop.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from ...core.errors import ToolError
from ..comms import Channel, Page

CALL_AGAIN_SECONDS = 2.0
PATIENCE_SECONDS = 60.0
_ROLL_CALLS = 2

# The page picks one of these, and has no words of its own.
_REFUSALS = {
    "missing": "The notebook has no such cell. ReadNotebook lists the cells.",
    "changed": "The cell has changed since you read it, so nothing was done. Read it again.",
    "locked": "The user has locked that cell or the notebook, so nothing was done.",
}
_SILENT = "The notebook's page did not answer, so nothing was changed. It may have been closed."
_UNKNOWN = "The notebook's page stopped answering, and may or may not have the change. Read it to find out."


class Refusal(ToolError):
    """The page did not do it. `word` is missing, changed or locked."""

    def __init__(self, word: str) -> None:
        super().__init__(_REFUSALS[word])
        self.word = word


class Place(BaseModel):
    """A cell as the user sees it. `number` counts from the top, and 0 is above the first."""

    notebook: str = Field(max_length=300)
    number: int

    def __str__(self) -> str:
        return f"cell {self.number} of {self.notebook}"

    @property
    def below(self) -> str:
        return f"after {self}" if self.number else f"at the top of {self.notebook}"


class Unsaved(Protocol):
    """Something that the page was given. A page that has this `version` of it needs nothing more."""

    @property
    def version(self) -> int: ...

    def whole(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class _Edit:
    request: dict[str, Any]
    version: int = 0

    def whole(self) -> dict[str, Any]:
        return self.request


class Document:
    """`unsaved` is all that the tab was given since it last saved, by id, to give again after a reload."""

    def __init__(self, channel: Channel, page: Page) -> None:
        self.page = page
        self.approver: Page | None = None
        """Another tab that has answered a question. It takes over if this one is gone."""
        self.unsaved: dict[str, Unsaved] = {}
        self._channel = channel
        self._missed = 0
        self._open: dict[str, asyncio.Future[Mapping[str, Any]]] = {}

    async def ask(self, action: str, **fields: Any) -> Any:
        """For what changes nothing, and so can be asked any number of times."""
        deadline = _now() + PATIENCE_SECONDS
        request = {"id": secrets.token_hex(8), "action": action, **fields}
        while (reply := await self.exchange(request)) is None:
            if self.approver:
                self.page, self.approver = self.approver, None
                self.unsaved.clear()
            if _now() > deadline:
                raise ToolError(_SILENT)
        return _result(reply)

    async def is_open(self) -> bool:
        """Whether the tab answers now. One that did not is not asked again until it has been heard from."""
        while self._missed < _ROLL_CALLS:
            if await self.exchange({"id": secrets.token_hex(8), "action": "clock"}) is not None:
                return True
            self._missed += 1
        return False

    async def locate(self, cell: str | None, expected: str | None = None) -> Place:
        """Scroll to a cell, to the top for "", or to the end for None."""
        try:
            return Place.model_validate(await self.ask("locate", cell=cell, expected=expected))
        except ValidationError:
            raise ToolError("The notebook's page sent something that is not a notebook.") from None

    async def change(self, action: str, **fields: Any) -> Any:
        """Make a change exactly once. The page knows a repeat by its id, and a late one by its own clock."""
        request, sent = {"id": secrets.token_hex(8), "action": action, **fields}, False
        deadline = _now() + PATIENCE_SECONDS
        while not sent or _now() < deadline:
            try:
                clock = (await self.ask("clock")).get("now")
            except ToolError:
                break
            reply, sent = await self.exchange(request | {"clock": clock}), True
            if reply is not None and reply.get("error") != "late":
                result = _result(reply)
                self.unsaved[request["id"]] = _Edit(request)
                return result
        raise ToolError(_UNKNOWN if sent else _SILENT)

    async def exchange(self, request: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """The page's reply, or None if none comes soon."""
        reply = self._open[request["id"]] = asyncio.get_running_loop().create_future()
        try:
            self.tell(request)
            await asyncio.wait([reply], timeout=CALL_AGAIN_SECONDS)
        finally:
            del self._open[request["id"]]
        return reply.result() if reply.done() else None

    def tell(self, request: Mapping[str, Any]) -> None:
        self._channel.send("request", **request, tab=self.page.tab, notebook=self.page.notebook)

    def receive(self, message: Mapping[str, Any]) -> None:
        self._missed = 0
        match message:
            case {"type": "reply", "id": str(request)} if request in self._open:
                with suppress(asyncio.InvalidStateError):
                    self._open[request].set_result(message)
            case {"type": "catch-up", "has": dict(has)}:
                lacking = [each.whole() for key, each in self.unsaved.items() if has.get(key) != each.version]
                self.tell({"id": "", "action": "restore", "steps": lacking})
            case {"type": "saved", "has": dict(has)}:
                self.unsaved = {
                    key: each for key, each in self.unsaved.items() if has.get(key) != each.version
                }


def _now() -> float:
    return asyncio.get_running_loop().time()


def _result(reply: Mapping[str, Any]) -> Any:
    match reply:
        case {"error": str(word)} if word in _REFUSALS:
            raise Refusal(word)
        case {"result": dict(result)}:
            return result
    raise ToolError("The notebook's page could not do that.")
