"""HTTP to one endpoint, through the provider's SDK, with nothing on it that is meant for another."""

from __future__ import annotations

import asyncio
import importlib
import os
import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl

import aiohttp
import httpx2

from ..core.errors import ProviderError, SettingsError
from ..core.host import as_install
from ..core.text import parse_json
from ..system.network import CA_VARIABLES, proxy_for, tls_context
from .failures import Failure, refusal
from .keys import Credential
from .resolution import Endpoint
from .sockets import CONNECT_SECONDS, transport_for
from .table import Provider
from .wire.anthropic import API_VERSION
from .wire.draft import Reader

if TYPE_CHECKING:
    from .tokens import AwsKeys

# The last event of a Responses stream repeats the whole reply, and the tools.
LARGEST_EVENT = 32 * 2**20
_RETURN = ord("\r")
_PROBE_SECONDS = 3
_DRAIN_SECONDS = 0.2
# A model that thinks unseen sends only keep-alives. So does a gateway whose upstream has died.
_KEEP_ALIVE_STALLS = 6
_NETWORK_ERRORS = (OSError, aiohttp.ClientError, httpx2.HTTPError)
_HEADERS = {
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": "codeagent-jupyter",
}
# An SDK makes headers of these for every endpoint, before `_Client` can drop them.
_HEADER_VARIABLES = {
    "openai": ("OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    "anthropic": ("ANTHROPIC_CUSTOM_HEADERS",),
}


def network_settings() -> tuple[tuple[str, str], ...]:
    """The variables that a client reads once, so that changing one calls for a new client."""
    prefixes = ("SSL_CERT_", "OPENAI_", "ANTHROPIC_", *CA_VARIABLES)
    return tuple(
        (name, os.environ[name])
        for name in os.environ
        if name.startswith(prefixes) or name.lower().endswith("_proxy")
    )


class _Client(httpx2.AsyncClient):
    """The SDKs add headers from the environment, whatever the endpoint, so this can start from none."""

    keeps_headers = False
    own_headers: Mapping[str, str] = _HEADERS

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        theirs = httpx2.Headers(parts.get("headers")) if self.keeps_headers else {}
        # A Host from the SDK's variables would pick another site behind a pinned address.
        kept = {name: value for name, value in theirs.items() if name != "host"}
        given = {name: parts.get(name) for name in ("params", "content", "json")}
        # Ours go on here, so that a signature covers them.
        return httpx2.Request(method, url, headers={**kept, **self.own_headers}, **given)


class Transport:
    """Making one imports an SDK, which is slow: do it off the event loop.

    `ambient` means that this endpoint is the one that the SDK's own variables are for.
    With a `cloud`, requests go through the SDK's client for it.
    """

    def __init__(
        self,
        sdk_name: str,
        endpoint: Endpoint,
        credential: Credential,
        *,
        ambient: bool,
        cloud: Provider | None = None,
    ) -> None:
        extra = {"aws": "bedrock", "google": "vertex", "azure": "foundry"}[cloud.cloud] if cloud else sdk_name
        try:
            self._sdk = importlib.import_module(sdk_name)
        except ImportError:
            raise ProviderError(
                f"Anthropic needs its SDK. Install it with `{as_install(extra=extra)}`."
                if sdk_name == "anthropic"
                else f"The openai package cannot be imported. Reinstall it with `{as_install('-U openai')}`."
            ) from None
        for name in _HEADER_VARIABLES[sdk_name]:
            if re.search(r"[^ -~\t\n]", os.environ.get(name, "").replace("\r\n", "\n")):
                raise SettingsError(
                    f"{name} goes into a header, so it must be plain ASCII. Correct or unset it."
                )
        self._endpoint, self._credential = endpoint, credential
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        try:
            http = _Client(
                transport=transport_for(tls_context(endpoint.scheme), proxy_for(endpoint.origin)),
                trust_env=False,
                follow_redirects=False,
                timeout=timeout,
                event_hooks={"request": [self._sign]},
            )
        except (ImportError, ValueError, httpx2.InvalidURL) as error:
            advice = f"Run `{as_install('socksio')}`." if isinstance(error, ImportError) else "Check its URL."
            raise SettingsError(f"The proxy in HTTPS_PROXY or ALL_PROXY cannot be used. {advice}") from None
        http.keeps_headers = ambient
        # For each request, the SDK takes its time over making a default for any of these that is not given.
        self._options = {
            "params": dict(parse_qsl(endpoint.query)),
            "headers": {},
            "max_retries": 0,
            "timeout": timeout,
            "idempotency_key": "",
        }
        options = {
            # Without a key, an SDK would look for one of its own.
            "api_key": "none",
            "base_url": str(endpoint),
            "http_client": http,
        }
        # Bedrock and Vertex take the version in the body.
        versioned = sdk_name == "anthropic" and not (cloud and cloud.name in ("bedrock", "vertex"))
        given = dict(credential.headers)
        self._authorization = given.pop("authorization", "")
        http.own_headers = _HEADERS | ({"anthropic-version": API_VERSION} if versioned else {}) | given
        self._key_is_bearer = bool(credential.token) or not (cloud and cloud.name == "foundry")
        self._key: str | AwsKeys = credential.key
        self._cloud = None
        if cloud:
            from .cloud_clients import CloudClient

            self._cloud = CloudClient(self._sdk, cloud, endpoint, options)
        elif sdk_name == "anthropic":
            self._client = self._sdk.AsyncAnthropic(**options, open_telemetry=False)
        else:
            self._client = self._sdk.AsyncOpenAI(**options)

    async def _sign(self, request: httpx2.Request) -> None:
        if not isinstance(self._key, str):
            return  # The SDK has signed it with AWS keys.
        request.headers.pop("authorization", None)
        if self._authorization:
            request.headers["authorization"] = self._authorization
        if self._key and self._key_is_bearer:
            request.headers["authorization"] = f"Bearer {self._key}"
        elif self._key:
            request.headers.update({"x-api-key": self._key, "api-key": self._key})

    async def _fetch_key(self) -> None:
        if self._credential.token:
            self._key = await self._credential.token()

    async def _post(self, path: str, body: bytes) -> httpx2.Response:
        if self._cloud:
            keys = None if isinstance(self._key, str) else self._key
            return await self._cloud.post(path, body, keys, self._options)
        url = f"{self._endpoint}{path}"  # Whole, since the SDK is slow to join one.
        response: httpx2.Response = await self._client.post(
            url, content=body, options=self._options, cast_to=httpx2.Response, stream=True
        )
        return response

    async def stream(
        self, path: str, body: bytes, reader: Reader, after_read: Callable[[], None], stall_seconds: float
    ) -> bool:
        """Feed one reply to `reader`, and say whether its end was marked. Raises Failure."""
        await self._fetch_key()
        response, ended, now = None, False, asyncio.get_running_loop().time
        try:
            # A new timer for each chunk would cost more than the chunk, so it is wound with some slack.
            slack = stall_seconds / 20
            progressed = now()
            wound = progressed + slack
            async with asyncio.timeout_at(wound + stall_seconds) as clock:
                response = await self._post(path, body)
                if not await _is_stream(response, reader):
                    return True
                events = EventParser()
                async with aclosing(_chunks(response)) as chunks:
                    async for chunk in chunks:
                        if ended:
                            continue
                        if (arrived := now()) > wound:
                            wound = arrived + slack
                            clock.reschedule(wound + stall_seconds)
                        for name, data in events.feed(chunk):
                            if name in ("ping", "keepalive"):
                                continue
                            progressed = arrived
                            if ended := data.startswith("[DONE]") or _feed(reader, data, name):
                                # Reading on to the end keeps the connection for the next round.
                                clock.reschedule(now() + _DRAIN_SECONDS)
                                break
                        after_read()
                        if arrived - progressed > (longest := _KEEP_ALIVE_STALLS * stall_seconds):
                            raise Failure("stalled", f"only keep-alives for {longest:g} s")
        except self._sdk.APIStatusError as error:
            raise _refused(error.response) from None
        except (*_NETWORK_ERRORS, self._sdk.APIConnectionError) as error:
            if not ended:
                raise _lost(error) from None
        finally:
            if response is not None:
                await response.aclose()
        return ended

    async def look_up(self, path: str, body: Any = None, seconds: float = _PROBE_SECONDS) -> Any:
        """A server's JSON about itself, or None if it has none there. `path` starts at the host."""
        await self._fetch_key()
        send = partial(self._client.post, body=body) if body else self._client.get
        with suppress(ValueError, *_NETWORK_ERRORS, self._sdk.APIError):
            async with asyncio.timeout(seconds):
                url = self._endpoint.origin + path
                return (await send(url, options=self._options, cast_to=httpx2.Response)).json()
        return None


def _chunks(response: httpx2.Response) -> Any:
    """Decoding takes its time over each chunk, even where there is nothing to decode."""
    is_raw = not (response.is_stream_consumed or "content-encoding" in response.headers)
    return cast(httpx2.AsyncByteStream, response.stream).__aiter__() if is_raw else response.aiter_bytes()


async def _is_stream(response: httpx2.Response, reader: Reader) -> bool:
    """Some servers mislabel a stream, and some ignore `stream` and answer at once, which is fed here."""
    if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        return True
    start = (await response.aread()).lstrip()
    if start.startswith((b"{", b"[")):
        _feed(reader, response.text)
        return False
    if start and not start.startswith((b"data:", b"event:", b":")):
        raise Failure("not_an_api")
    return True


def _feed(reader: Reader, data: str, name: str = "") -> bool:
    try:
        event = _json_or_text(data) if name == "error" else parse_json(data)
        if name == "error" or isinstance(event, list):
            raise refusal(event)
        return reader.feed(event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failure("broken", "It sent an event that could not be read.") from None


def _json_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return "" if text.lstrip().startswith("<") else text


def _refused(response: httpx2.Response) -> Failure:
    status = response.status_code
    if 300 <= status < 400:
        return Failure("redirect", response.headers.get("location", "").partition("?")[0], status=status)
    if status == 407:
        return Failure("proxy", "407 Proxy Authentication Required")
    text = ""
    with suppress(httpx2.StreamError):
        text = response.text
    return refusal(_json_or_text(text), status, _retry_after(response.headers))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _lost(error: BaseException) -> Failure:
    if type(error) is TimeoutError:
        return Failure("stalled")
    causes = [error]
    while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    for cause in causes:
        if type(cause) is ssl.SSLCertVerificationError:
            return Failure("certificate", cause.verify_message)
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            return Failure("proxy", f"{cause.status} {cause.message}")
        if isinstance(cause, httpx2.ProxyError):
            return Failure("proxy", str(cause))
    if any(isinstance(cause, aiohttp.ConnectionTimeoutError | httpx2.ConnectTimeout) for cause in causes):
        return Failure("unreachable", "The connection timed out")
    if not any(isinstance(cause, aiohttp.ClientConnectorError | httpx2.ConnectError) for cause in causes):
        return Failure("broken")
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        return Failure("unreachable", "TLS failed, so it may be a plain http:// server")
    root = next((c for c in reversed(causes) if isinstance(c, OSError) and c.errno), None)
    # The resolver's codes are negative, and unknown to `strerror`.
    reason = root and root.errno and (os.strerror(root.errno) if root.errno > 0 else root.strerror)
    return Failure("unreachable", reason or "")


class EventParser:
    """Server-sent events, from bytes. The SDK's stream and httpx2's take over twice the CPU for each."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_return = False
        self._name = ""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        """The name and data of each event that this chunk, which is not empty, completes."""
        lines, last = chunk.splitlines(), chunk[-1]
        if self._after_return and chunk.startswith(b"\n"):
            del lines[0]  # The second half of a CRLF.
        self._after_return = last == _RETURN
        rest = b"" if last in b"\r\n" else lines.pop()
        if self._line and lines:
            lines[0], self._line = bytes(self._line + lines[0]), bytearray()
        self._line += rest
        events, data = [], self._data
        for line in lines:
            if not line:
                if whole := b"\n".join(data):
                    events.append((self._name, whole.decode("utf-8", "replace")))
                self._name, data, self._size = "", [], 0
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.removeprefix(b" ").decode("utf-8", "replace")
        self._data = data
        self._size += len(chunk) if data or rest else 0
        if self._size > LARGEST_EVENT:
            raise Failure("broken")
        return events
