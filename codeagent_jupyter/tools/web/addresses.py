"""Which URLs and addresses a fetch may use."""

import asyncio
import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from ...core.errors import ToolError
from ...core.host import as_command

MAX_URL_CHARS = 4000

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Not every Python release counts these as private. The last is Azure's host service.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))


def plain_url(url: str) -> str:
    """Refuse what two parsers might read differently, so that the host that is judged is the one fetched."""
    if len(url) > MAX_URL_CHARS:
        raise ValueError(f"a URL can have at most {MAX_URL_CHARS} characters")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a whole URL that starts with http:// or https://")
    if not url.isprintable() or not re.fullmatch(
        r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?", parts.netloc, re.ASCII
    ):
        raise ValueError(
            "the host must be plain ASCII (punycode for other scripts), with no user or password"
        )
    if parts.port == 0:
        raise ValueError("0 is not a port")
    return url


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = IPv4Address(int(ip) & 0xFFFFFFFF)
    if isinstance(ip, IPv6Address) and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)


async def public_addresses(host: str) -> list[str]:
    """Look the host up, once. A single address that is not public refuses it."""
    try:
        found = await asyncio.to_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"The host {host} was not found: {error}.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not addresses or not all(map(is_public, addresses)):
        raise ToolError(
            f"Refused: {host} is a private, loopback or link-local address. "
            f"Only the user can permit it, with `{as_command(f'allow WebFetch(domain:{host})')}`."
        )
    return addresses
