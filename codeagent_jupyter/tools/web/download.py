"""One GET and its redirects, each to an address that was checked."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import httpx2

from ...core.errors import ToolError
from ...core.tools import Access
from ...system.network import proxy_for, tls_context
from .addresses import plain_url, public_addresses

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 8
SECONDS = 30.0
CONNECT_SECONDS = 8.0

_HEADERS = {
    "User-Agent": "codeagent-jupyter",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
    "Accept-Encoding": "gzip",
}


@dataclass(frozen=True)
class WebPage:
    url: str
    media_type: str
    charset: str | None
    body: bytes


async def download(origin: str, access: Access) -> WebPage:
    url = origin
    try:
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                got = await _hop(url, access)
                if isinstance(got, WebPage):
                    return got
                url = _redirected(url, got)
                if not access.may_redirect(url, origin=origin):
                    raise ToolError(f"The page redirects to {url}, which needs a WebFetch call of its own.")
    except TimeoutError:
        raise ToolError(f"{url} did not finish within {SECONDS:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise ToolError(f"{url} could not be fetched: {str(error) or type(error).__name__}") from None
    raise ToolError(f"{origin} redirects more than {MAX_REDIRECTS} times.")


def _redirected(url: str, location: str) -> str:
    try:
        return plain_url(urljoin(url, location))
    except ValueError as error:
        raise ToolError(f"{url} redirects to a URL that cannot be fetched: {error}.") from None


async def _hop(url: str, access: Access) -> WebPage | str:
    host = urlsplit(url).hostname or ""
    *others, last = [host] if access.names_host(host) else await public_addresses(host)
    for address in others:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await _get(url, address)
    return await _get(url, last)


async def _get(url: str, address: str) -> WebPage | str:
    """The page, or where it redirects to. The name goes only into the Host header and the TLS check."""
    named = httpx2.URL(url)
    request = httpx2.Request(
        "GET",
        named.copy_with(host=address),
        headers={**_HEADERS, "Host": named.netloc.decode()},
        extensions={"sni_hostname": named.raw_host.decode(), "timeout": {"connect": CONNECT_SECONDS}},
    )
    # A bare transport has no cookies, .netrc or redirects of its own.
    async with httpx2.AsyncHTTPTransport(tls_context(named.scheme), proxy=proxy_for(str(named))) as transport:
        response = await transport.handle_async_request(request)
        try:
            if response.has_redirect_location:
                return str(response.headers["Location"])
            if not response.is_success:
                raise ToolError(f"{url} answered {response.status_code} {response.reason_phrase}.")
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            return WebPage(url, media_type, response.charset_encoding, await _body(url, response))
        finally:
            await response.aclose()


async def _body(url: str, response: httpx2.Response) -> bytes:
    if "," in response.headers.get("Content-Encoding", ""):
        raise ToolError(f"{url} is compressed more than once, so it was not unpacked.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(
                f"{url} is over the limit of {MAX_BYTES // 1_000_000} MB. Download it with Python."
            )
    return bytes(body)
