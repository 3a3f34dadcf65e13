"""What every outgoing connection has in common: which certificates it trusts, and which proxy it uses."""

import ipaddress
import os
import ssl
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from ..core.errors import SettingsError

CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def tls_context(scheme: str) -> ssl.SSLContext:
    """The system's certificates or `SSL_CERT_FILE`, and those that are set for requests and curl."""
    if scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the system's certificates takes time.
    import httpx2

    name = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        for name in CA_VARIABLES:
            if path := os.environ.get(name):
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    except OSError as error:
        raise SettingsError(
            f"The certificates in {name} cannot be loaded: {error.strerror}. Point it at a PEM file."
        ) from None
    # From Python 3.13, this refuses older company CAs that browsers, curl and earlier Pythons take.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def proxy_for(url: str) -> str | None:
    """The user's proxy is kept, since it may be their only way out, or their employer's filter."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if any(_names(entry.strip().lower(), parts) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _names(entry: str, url: SplitResult) -> bool:
    """The forms in NO_PROXY that urllib passes over: a network, an IPv6 address, a wildcard and a URL."""
    host = url.hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    entry = entry.removeprefix(f"{url.scheme}://").rstrip("/")
    return any(
        entry in ("*", name) or (entry.startswith("*.") and name.endswith(entry[1:]))
        for name in (host, url.netloc.lower())
    )


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
