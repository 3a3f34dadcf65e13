"""What the settings resolve to: a model and its endpoint. Nothing here contacts anyone."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from ..core.errors import SettingsError
from ..core.settings import AgentSettings, Layer
from ..system.network import is_loopback
from .table import GENERIC, LOCAL, PROVIDERS, Provider

_PORTS = {"http": 80, "https": 443}
# A server would resolve these to another path than the one that was checked.
_DETOUR = re.compile(r"/\.\.?(/|;|$)|%2e|%2f|%5c|\\|\s", re.IGNORECASE)
# `mistral:7b` is a name in Ollama's library, not Mistral's model "7b".
_TAG = re.compile(r"(latest|instruct|\d+(x\d+)?b)\b")
TYPED = "the set-up form"
KEPT = "the system's keyring"


@dataclass(frozen=True)
class Endpoint:
    """A base URL in one spelling, for comparing. Its query may hold a secret, so it is never shown."""

    scheme: str
    host: str
    port: int
    path: str
    query: str = field(default="", repr=False, compare=False)

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + ("" if self.port == _PORTS[self.scheme] else f":{self.port}")

    @property
    def loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return self.origin + self.path


def parse_endpoint(url: str, source: str) -> Endpoint:
    """The URL is never quoted back: it may be a key that was pasted in the wrong place."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
        if parts.scheme not in _PORTS or not re.fullmatch(r"[\w.:-]+", host) or _DETOUR.search(parts.path):
            raise ValueError
    except (ValueError, KeyError):
        raise SettingsError(
            f"The endpoint from {source} is not a usable URL. Write it like `http://localhost:8000/v1`."
        ) from None
    if "@" in parts.netloc:
        raise SettingsError(
            f"The endpoint from {source} holds a user name or password. Remove it, and set CODEAGENT_API_KEY."
        )
    # People paste the URL of a request as often as the base of one.
    path = re.sub(r"/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
    return Endpoint(parts.scheme, host, port, path, parts.query)


def forbidden_by(endpoint: Endpoint | None, settings: AgentSettings) -> str | None:
    """The source of a list that leaves this endpoint out. None stands for the embedded model."""
    for entries, source in settings.each("allowed_endpoints"):
        if entries is not None and not any(_matches(entry, endpoint, source) for entry in entries):
            return source
    return None


def _matches(entry: str, endpoint: Endpoint | None, source: str) -> bool:
    entry = entry.strip()
    if endpoint is None or entry == "local":
        return endpoint is None and entry == "local"
    scheme, _, rest = entry.rpartition("://")
    wild = rest.startswith("*.")
    # A bare host means HTTPS, except on this machine.
    assumed = endpoint.scheme if endpoint.loopback else "https"
    allowed = parse_endpoint(
        f"{scheme or assumed}://{rest.removeprefix('*.')}", f"allowedEndpoints in {source}"
    )
    any_port = not scheme and ":" not in rest.rpartition("]")[2]
    return (
        allowed.scheme == endpoint.scheme
        and (endpoint.host.endswith(f".{allowed.host}") if wild else endpoint.host == allowed.host)
        and (any_port or allowed.port == endpoint.port)
        and f"{endpoint.path}/".startswith(f"{allowed.path}/")
    )


@dataclass(frozen=True)
class Target:
    """`endpoint` is None for the embedded model. `guessed` means that the user named no provider or URL."""

    provider: Provider
    model: str
    source: str
    endpoint: Endpoint | None = None
    endpoint_source: str = ""
    prefixed: bool = True
    guessed: bool = False

    @property
    def name(self) -> str:
        return f"{self.provider.name}:{self.model}".removesuffix(":") if self.prefixed else self.model

    @property
    def model_as_sent(self) -> str:
        return self.model if "/" in self.model else self.provider.publisher + self.model


def check_allowed(target: Target, settings: AgentSettings) -> None:
    if source := forbidden_by(target.endpoint, settings):
        listed = next(entries for entries, its in settings.each("allowed_endpoints") if its == source)
        raise SettingsError(
            f"`{target.name}`, from {target.source}, is at {target.endpoint or '`local`'}, which "
            f"allowedEndpoints in {source} leaves out. It allows: {', '.join(listed) or 'none'}."
        )


def winner(layers: Sequence[Layer], name: str) -> tuple[str, int]:
    """A setting's value, and the index of the layer that it comes from."""
    for index in reversed(range(len(layers))):
        if name in layers[index].values:
            return layers[index].values[name].strip(), index
    return "", -1


def through(layers: Sequence[Layer], index: int) -> Sequence[Layer]:
    """The layers up to this one and all others from its source, as `%config` makes one for each line."""
    last = max(i for i, layer in enumerate(layers) if layer.source == layers[index].source)
    return layers[: last + 1]


def resolve(layers: Sequence[Layer]) -> Target | None:
    """The main model, or None if no layer names one."""
    name, index = winner(layers, "model")
    return _target(name, layers[index].source, layers) if name else None


def resolve_fast(layers: Sequence[Layer], main: Target) -> Target:
    """The fast model stays at the main endpoint unless it names another provider."""
    name, index = winner(layers, "fast_model")
    if not name:
        return main
    source = layers[index].source
    provider, model = _split(name)
    if provider is None and main.provider is LOCAL:
        raise SettingsError(f"The fast model `{name}`, from {source}, needs a provider: `provider:model`.")
    if provider is None or (provider.name == main.provider.name and model):
        row = PROVIDERS[main.provider.name] if main.provider.cloud else main.provider
        return replace(main, provider=row.serving(model), model=model, source=source)
    return _target(name, source, [])


def own_endpoint(provider: Provider) -> tuple[Endpoint | None, str]:
    """Where a provider's own variables point, and so the only place that its key variables are for."""
    if provider.signs_in:
        from .clouds import configured_url

        url, source = configured_url(provider)
        return (_completed(provider, parse_endpoint(url, source)) if url else None), source
    if url := os.environ.get(provider.url_variable, "").strip():
        source = f"{provider.url_variable} in the environment"
        if provider.name == "ollama" and "://" not in url:
            has_port = ":" in urlsplit(f"//{url}").netloc.rpartition("]")[2]
            url = f"http://{url}" if has_port else f"http://{url}:11434"
        return _completed(provider, parse_endpoint(url, source)), source
    source = f"the default for {provider.label}"
    return (parse_endpoint(provider.url, source) if provider.url else None), source


def _split(name: str) -> tuple[Provider | None, str]:
    prefix, _, model = name.partition(":")
    provider = PROVIDERS.get(prefix.lower())
    if provider is None or (provider.name == "mistral" and _TAG.match(model)):
        return None, name
    return provider, model.strip().removeprefix("google/" if provider.cloud == "google" else "")


def _target(name: str, source: str, layers: Sequence[Layer]) -> Target:
    provider, model = _split(name)
    if provider is LOCAL:
        return Target(LOCAL, model, source)
    url, index = winner(layers, "base_url")
    if url and (provider is None or _is_for(provider, through(layers, index))):
        where = layers[index].source
        endpoint = parse_endpoint(url, where)
        if provider is None:
            return Target(_compatible(endpoint), model, source, endpoint, where, prefixed=False)
        model = _named(provider, model, source)
        return Target(provider.serving(model), model, source, _completed(provider, endpoint), where)
    guessed = provider is None
    provider = provider or _guess(name, source)
    own, where = own_endpoint(provider)
    if own is None:
        advice = provider.endpoint_advice or provider.url_variable
        raise SettingsError(f"`{name}`, from {source}, needs an endpoint. Set {advice}.")
    if guessed and provider.name == "openai" and str(own) != provider.url:
        return Target(_compatible(own), model, source, own, where, prefixed=False, guessed=True)
    model = _named(provider, model, source)
    return Target(provider.serving(model), model, source, own, where, guessed=guessed)


def _is_for(provider: Provider, layers: Sequence[Layer]) -> bool:
    """A base URL goes with the model that was in force where it was set, not with a later provider."""
    name, _ = winner(layers, "model")
    return not name or _split(name)[0] is provider


def _named(provider: Provider, model: str, source: str) -> str:
    if not (model or provider.default_model):
        raise SettingsError(f"`{provider.name}`, from {source}, needs a model: `{provider.name}:MODEL`.")
    return model or provider.default_model


def _guess(name: str, source: str) -> Provider:
    for provider in PROVIDERS.values():
        if provider.families and re.match(provider.families, name):
            return provider
    if os.environ.get("OPENAI_BASE_URL", "").strip():
        return PROVIDERS["openai"]
    raise SettingsError(
        f"The model `{name}`, from {source}, has no endpoint. Set CODEAGENT_BASE_URL, or write "
        f"`provider:model` with one of {', '.join(PROVIDERS)}."
    )


def _compatible(endpoint: Endpoint) -> Provider:
    """A bare name means Chat Completions, with the quirks of whoever is known to be at that address."""
    for provider in PROVIDERS.values():
        if provider.hosted and f"{provider.url}/".startswith(f"{endpoint.origin}/"):
            return replace(provider, quirks=replace(provider.quirks, wire="chat"))
    return GENERIC


def _completed(provider: Provider, endpoint: Endpoint) -> Endpoint:
    """Add or remove the part of the path that people leave out, or that the SDK adds by itself."""
    path = endpoint.path
    if provider.signs_in:
        from .clouds import base_path

        path = base_path(provider, path)
    elif provider.quirks.wire == "anthropic":
        path = path.removesuffix("/v1")
    elif provider.name == "azure":
        path = re.sub(r"(/openai(/v1|/deployments/.*)?)?$", "", path, count=1) + "/openai/v1"
        # The v1 API refuses the dated `api-version` that the portal's URLs carry.
        return replace(endpoint, path=path, query="")
    elif not path:
        path = urlsplit(provider.url).path
    return replace(endpoint, path=path)


def is_own(provider: Provider, endpoint: Endpoint) -> bool:
    """Whether this is the endpoint that the provider's own variables are for."""
    if provider.cloud == "aws":
        return may_sign_in(provider, endpoint)  # Its key is the account's, and not one region's.
    try:
        own, _ = own_endpoint(provider)
    except SettingsError:
        return False
    if own is None:
        return False
    return own == endpoint or (str(own) == provider.url and own.origin == endpoint.origin)


def may_sign_in(provider: Provider, endpoint: Endpoint) -> bool:
    """Whether this is the cloud's own address, or is under the URL in the provider's endpoint variable."""
    from . import clouds

    if endpoint.scheme == "https" and clouds.is_its_host(provider, endpoint.host):
        return True
    try:
        gateway = parse_endpoint(*clouds.gateway(provider))
    except SettingsError:
        return False
    # Vertex's variable may leave the project and location to others.
    whole = provider.cloud != "google" or clouds.VERTEX_PATH.match(gateway.path)
    return f"{endpoint}/".startswith(f"{_completed(provider, gateway) if whole else gateway}/")
