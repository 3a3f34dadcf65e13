"""The connections under an SDK's HTTP client: aiohttp's, with a steady stream read once a tick.

httpx2's own parse HTTP in Python, which costs more for each chunk than all else that a turn does with it.
"""

from __future__ import annotations

import asyncio
import io
import logging
import os
import re
import socket
import ssl
import sys
import weakref
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from ..system.loop import TICK_SECONDS, next_tick

CONNECT_SECONDS = 10
_LONGEST_HEADER = 100 * 1024
# aiohttp warns of a larger body that is not a file.
_LARGEST_BYTES = 2**20
# A short reply gains nothing by pauses.
_READS_BEFORE_PAUSING = 10
# This much is read without waiting for the tick.
_BACKLOG_BYTES = 64 * 1024


def transport_for(tls: ssl.SSLContext, proxy: str | None) -> httpx2.AsyncBaseTransport:
    """Raises ValueError or httpx2.InvalidURL for a bad proxy, and ImportError if SOCKS is not installed."""
    parsed = httpx2.Proxy(proxy) if proxy else None
    if parsed and parsed.url.scheme != "http":
        logging.getLogger("httpcore2.socks").setLevel(logging.INFO)  # At DEBUG, it writes out the password.
        return httpx2.AsyncHTTPTransport(tls, proxy=parsed)
    return _Pool(tls, parsed)


class _Pool(httpx2.AsyncBaseTransport):
    """It adds no header, keeps no cookie and follows no redirect. Use on one loop."""

    def __init__(self, tls: ssl.SSLContext, proxy: httpx2.Proxy | None) -> None:
        self._tls, self._proxy = tls, proxy
        self._session: aiohttp.ClientSession | None = None
        self._lenient: httpx2.AsyncHTTPTransport | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not self._lenient:
            try:
                return await self._send(request)
            except aiohttp.ClientHttpProxyError:
                raise
            except (aiohttp.ClientResponseError, aiohttp.InvalidURL):
                # Such as a gateway that passes on Content-Length and sends chunks, which httpx2 takes.
                self._lenient = self._lenient or httpx2.AsyncHTTPTransport(self._tls, proxy=self._proxy)
        return await self._lenient.handle_async_request(request)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        self._session = self._session or self._open()
        proxy, body, is_tunnelled = self._proxy, request.content, request.url.scheme == "https"
        # In the URL, aiohttp would refuse some passwords and send others in Latin-1.
        user = proxy and proxy.raw_auth
        login = [("Proxy-Authorization", f"Basic {b64encode(b':'.join(user)).decode()}")] if user else []
        reply = await self._session.request(
            request.method,
            URL(str(request.url), encoded=True),
            headers=request.headers.multi_items() + ([] if is_tunnelled else login),
            data=io.BytesIO(body) if len(body) > _LARGEST_BYTES else body or None,
            allow_redirects=False,
            proxy=str(proxy.url) if proxy else None,
            proxy_headers=login,
        )
        return httpx2.Response(reply.status, headers=reply.raw_headers, stream=_PacedBody(reply))

    def _open(self) -> aiohttp.ClientSession:
        # The system's resolver, also where aiodns happens to be installed.
        connector = aiohttp.TCPConnector(ssl=self._tls, resolver=aiohttp.ThreadedResolver())
        session = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
        )
        weakref.finalize(self, _close, session, asyncio.get_running_loop())
        return session


def _close(session: aiohttp.ClientSession, loop: asyncio.AbstractEventLoop) -> None:
    """From any thread. aiohttp prints a complaint if it is left to the garbage collector."""
    if not loop.is_closed():
        loop.call_soon_threadsafe(lambda: loop.create_task(session.close()))


class _PacedBody(httpx2.AsyncByteStream):
    """Waking for a chunk costs ten times what reading it does.

    So until the next tick, the system is told to report the socket only for a backlog or a close.
    """

    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply
        self._loop = asyncio.get_running_loop()
        self._listening_since: float | None = 0.0  # None during a pause.

    async def __aiter__(self) -> AsyncIterator[bytes]:
        reply, reads = self._reply, 0
        while chunk := await reply.content.readany():
            yield chunk
            reads += 1
            # After the reply's last byte, the connection is back in the pool.
            if reads > _READS_BEFORE_PAUSING and _CAN_PAUSE and reply.connection:
                self._pause_if_steady(reply.connection.transport)

    async def aclose(self) -> None:
        self._reply.release()

    def _pause_if_steady(self, transport: asyncio.Transport | None) -> None:
        now, since = self._loop.time(), self._listening_since
        if transport and since is not None and (not since or now - since < TICK_SECONDS):
            self._listening_since, sock = None, transport.get_extra_info("socket")
            _report_from(sock, _BACKLOG_BYTES)
            self._loop.call_at(next_tick(now), self._listen, sock)
        elif since is not None:
            self._listening_since = now

    def _listen(self, sock: Any) -> None:
        self._listening_since = self._loop.time()
        _report_from(sock, 1)


def _report_from(sock: Any, size: int) -> None:
    with suppress(OSError, AttributeError):  # It has closed.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


def _wakes_when_lowered() -> bool:
    """Whether the system reports bytes that came during a pause. Elsewhere, a reply's end could be missed."""
    if sys.platform == "linux":
        return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [4, 18]
    return sys.platform == "darwin"


_CAN_PAUSE = _wakes_when_lowered()
