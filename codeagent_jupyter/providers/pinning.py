"""Holds a request to the endpoints that an administrator's policy allows, whatever made the model."""

from __future__ import annotations

from urllib.parse import urlsplit
from urllib.request import getproxies

from ..core.errors import SettingsError
from ..core.model import ModelInfo
from ..core.settings import AgentSettings, Layer
from .resolution import Endpoint, forbidden_by, parse_endpoint


def check_destination(model: ModelInfo, settings: AgentSettings) -> None:
    """Raise SettingsError unless the policy lets a request go to this model, by the way that it would."""
    if model.kind == "recording":
        return
    if model.endpoint.startswith("mcp://"):
        settings.check_serving()
        return
    lists = [
        Layer(source, {"allowed_endpoints": each}) for each, source in settings.pinned("allowed_endpoints")
    ]
    if not lists:
        return
    pinned = AgentSettings.from_layers(lists)
    endpoint = None if model.kind == "local" else parse_endpoint(model.endpoint, f"`{model.name}`")
    if source := forbidden_by(endpoint, pinned):
        raise SettingsError(
            f"Nothing is sent to {model.endpoint}: allowedEndpoints in {source} leaves it out."
        )
    for variable, proxy in _proxies(endpoint).items():
        if source := forbidden_by(proxy, pinned):
            raise SettingsError(
                f"Nothing is sent, because {variable} names the proxy {proxy}, which allowedEndpoints in "
                f"{source} leaves out. Unset it, or ask your administrator to list it."
            )


def _proxies(endpoint: Endpoint | None) -> dict[str, Endpoint]:
    """A proxy can answer in the endpoint's place. NO_PROXY excuses none, as clients differ over it."""
    if endpoint is None or endpoint.loopback:
        return {}
    found = {}
    for scheme, url in getproxies().items():
        if url and scheme in (endpoint.scheme, "all"):
            parts, variable = urlsplit(url if "://" in url else f"//{url}"), f"{scheme.upper()}_PROXY"
            address = parts.netloc.rpartition("@")[2]
            found[variable] = parse_endpoint(f"http{'s' * (parts.scheme == 'https')}://{address}", variable)
    return found
