"""The notebook as it is in the page. What comes back is input like any other."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Mapping
from typing import Any

from ...core.errors import ToolError
from ..comms import Channel, Page

CALL_AGAIN_SECONDS = 2.0
PATIENCE_SECONDS = 20.0

# The page picks one of these, and has no words of its own.
_REFUSALS = {
    "missing": "The notebook has no such cell. ReadNotebook lists the cells.",
    "changed": "The cell has changed since you read it, so nothing was done. Read it again.",
    "locked": "The user has locked that cell or the notebook, so nothing was done.",
}


class Refusal(ToolError):
    """The page did not do it. `word` is missing, changed or locked."""

    def __init__(self, word: str) -> None:
        super().__init__(_REFUSALS[word])
        self.word = word


class Requests:
    """What pages have been asked and have not yet answered. Use on the turn's loop."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._open: dict[str, tuple[set[str], asyncio.Future[Mapping[str, Any]]]] = {}

    async def ask(self, page: Page, action: str, **fields: Any) -> Any:
        loop = asyncio.get_running_loop()
        request, deadline = secrets.token_hex(8), loop.time() + PATIENCE_SECONDS
        asked, reply = self._open[request] = set(), loop.create_future()
        try:
            while not reply.done():
                if loop.time() > deadline:
                    raise ToolError("The notebook's page did not answer. It may have been closed.")
                client = self.channel.latest(page).client
                # With no client, it calls on a page that has taken this one's place to say hello.
                addressed = {"client": ""} if client in asked else {"client": client, **fields}
                asked.add(client)
                self.channel.send("request", id=request, action=action, **addressed)
                await asyncio.wait([reply], timeout=CALL_AGAIN_SECONDS)
        finally:
            del self._open[request]
        match reply.result():
            case {"error": str(word)} if word in _REFUSALS:
                raise Refusal(word)
            case {"result": dict(result)}:
                return result
        raise ToolError("The notebook's page could not do that.")

    def tell(self, page: Page, action: str, **fields: Any) -> None:
        """Ask, with no wait for the answer."""
        self.channel.send("request", id="", action=action, client=self.channel.latest(page).client, **fields)

    def take_reply(self, message: Mapping[str, Any], page: Page) -> None:
        asked, reply = self._open.get(str(message.get("id")), ((), None))
        if reply and not reply.done() and page.client in asked:
            reply.set_result(message)
