"""What every outgoing connection has in common: which certificates it trusts, and what needs no proxy."""

import ipaddress
import os
import ssl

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


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
