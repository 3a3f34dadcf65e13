"""Which key and headers an endpoint may have. Each goes only to the endpoint that it was set for."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..core.errors import SettingsError
from ..core.settings import AgentSettings, Layer
from .resolution import Endpoint, Target, is_own, may_sign_in, parse_endpoint, resolve, through, winner
from .table import PROVIDERS, Provider

if TYPE_CHECKING:
    from .tokens import TokenSource

KEY_SETTINGS = ("api_key", "api_key_command")

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_HEADER = re.compile("key|token|secret|auth|cookie|passw|credential|signature|jwt", re.IGNORECASE)
# These say who asks, or for what. Hidden as secrets, they would take `/home/NAME` out of every path.
_LABEL = re.compile("(user|name|email|author|team|project|provider|model|region|type)$", re.IGNORECASE)
# These decide where a request goes, or where it ends.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


@dataclass(frozen=True)
class Credential:
    """What a request is sent with. With no `key` or `token`, none is sent. `withheld` may say why."""

    key: str = field(default="", repr=False)
    source: str = ""
    token: TokenSource | None = None
    withheld: str = ""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not (self.key.isascii() and self.key.isprintable()):
            raise SettingsError(f"The key from {self.source} has a character that no key has. Copy it again.")

    def __bool__(self) -> bool:
        return bool(self.key or self.token)


def variable_key(provider: Provider) -> Credential:
    for name in provider.key_variables:
        if key := os.environ.get(name, "").strip():
            return Credential(key, f"{name} in the environment")
    return Credential()


def _own_key(target: Target, endpoint: Endpoint) -> Credential:
    provider = target.provider
    # A bare name at OPENAI_BASE_URL is how most people use a compatible server.
    for issuer in (provider,) if target.prefixed else (provider, PROVIDERS["openai"]):
        if _set(issuer) and is_own(issuer, endpoint):
            return variable_key(issuer)
    if key := _set(provider):
        advice = f"To use it here, set {provider.url_variable} to this endpoint."
        return Credential(withheld=f"{key} is for another endpoint. {advice}")
    return Credential()


def _set(provider: Provider) -> str:
    return next((name for name in provider.key_variables if os.environ.get(name, "").strip()), "")


class KeyStore:
    """Every key that has been seen, and where those with no endpoint of their own first went."""

    def __init__(self) -> None:
        self.known: frozenset[str] = frozenset()
        self.typed: dict[Endpoint, Credential] = {}
        self._first_use: dict[Hashable, str] = {}
        self._tokens: dict[Hashable, TokenSource] = {}

    def note(self, *keys: str) -> None:
        self.known |= {key.strip() for key in keys} - {""}

    def note_all(self, settings: AgentSettings) -> None:
        variables = (os.environ.get(name, "") for row in PROVIDERS.values() for name in row.key_variables)
        self.note(*variables, *(key for key, _ in settings.each("api_key") if isinstance(key, str)))
        for headers, _ in settings.each("headers"):
            self.note(*_secrets_in(headers))

    def find(self, target: Target, endpoint: Endpoint, settings: AgentSettings, main: Target) -> Credential:
        """The key and headers from the settings, the environment or the form. Nothing is run yet."""
        layers = settings.layers
        # A key with no endpoint is only ever for a main model that the settings name.
        named = endpoint == main.endpoint and bool(settings.model.strip())
        named = named and bool(target.provider.hosted or winner(layers, "base_url")[0])
        if target.provider.cloud == "azure" and settings.azure_token_provider:
            found = self._entra_id(target, endpoint, settings)
        else:
            own = _own_key(target, endpoint)
            given = self._key(endpoint, layers, may_adopt=named and not own)
            nothing = Credential(withheld=given.withheld or own.withheld)
            found = given or own or self.typed.get(endpoint, nothing)
        headers, withheld = self._headers(endpoint, layers)
        return replace(found, headers=headers, withheld=f"{found.withheld} {withheld}".strip())

    def from_cloud(self, target: Target, endpoint: Endpoint) -> Credential:
        """The cloud's own credential chain. It opens the whole account, so only that cloud is sent it."""
        from . import clouds, tokens

        provider = target.provider
        if not may_sign_in(provider, endpoint):
            advice = f"If it is your gateway, set {provider.url_variable} to it."
            return Credential(withheld=f"Your {provider.label} sign-in is not for this endpoint. {advice}")
        scope = clouds.entra_scope(provider, endpoint.path) if provider.cloud == "azure" else ""
        # A chain reads its variables once, so a change of profile calls for another.
        variables = [each for each in os.environ.items() if each[0].startswith(provider.cloud.upper())]
        identity = (provider.cloud, scope, *variables)
        return self._renewed(identity, tokens.of_cloud(provider, scope, self.note))

    def _renewed(self, identity: Hashable, token: TokenSource) -> Credential:
        return Credential(source=token.source, token=self._tokens.setdefault(identity, token))

    def _key(self, endpoint: Endpoint, layers: Sequence[Layer], *, may_adopt: bool) -> Credential:
        """The latest `api_key` or `api_key_command` that is for this endpoint."""
        withheld = ""
        for index, name in _latest_first(layers, KEY_SETTINGS):
            given, source = layers[index].values[name], layers[index].source
            value = given if callable(given) else given.strip()
            if not value:
                if any(layers[index].values.get(other) for other in KEY_SETTINGS):
                    continue
                break
            identity = (name, id(value) if callable(value) else value)
            adopt = may_adopt and name == "api_key"
            if reason := self._withheld("key", identity, endpoint, layers, index, may_adopt=adopt):
                withheld = withheld or reason
            elif name == "api_key" and isinstance(value, str):
                return Credential(value, source)
            else:
                from . import tokens

                make = tokens.of_function if callable(value) else tokens.of_command
                return self._renewed((*identity, source), make(value, name, source, self.note))
        return Credential(withheld=withheld)

    def _headers(
        self, endpoint: Endpoint, layers: Sequence[Layer]
    ) -> tuple[tuple[tuple[str, str], ...], str]:
        """The headers of every layer that is for this endpoint, and why any others are not sent."""
        headers: dict[str, str] = {}
        withheld = ""
        for index, _ in _latest_first(layers, ("headers",)):
            if not (given := layers[index].values["headers"]):
                break
            if reason := self._withheld("set of headers", repr(given), endpoint, layers, index):
                withheld = withheld or reason
            else:
                headers = _checked(given, layers[index].source) | headers
        return tuple(headers.items()), withheld

    def _withheld(
        self,
        what: str,
        identity: Hashable,
        endpoint: Endpoint,
        layers: Sequence[Layer],
        index: int,
        *,
        may_adopt: bool = False,
    ) -> str:
        """Why what the layer at `index` set is not for this endpoint, or nothing if it is."""
        layer = layers[index]
        owner = _owner(through(layers, index), layer)
        if owner is None and (exported := [each for each in layers[index:] if each.place == "environment"]):
            # The user's file may leave the endpoint to the variables.
            owner = _owner([*layers[:index], layer, *exported], exported[-1])
        if owner is None and may_adopt:
            owner = endpoint.origin
        if owner is not None and not _is_deliberate(layers[: index + 1], owner):
            owner = self._first_use.get(identity, owner)
        if owner == endpoint.origin:
            self._first_use[identity] = owner
            return ""
        advice = "CODEAGENT_BASE_URL to this endpoint" if layer.place == "environment" else "it again"
        if not winner(layers, "model")[0]:
            advice = "CODEAGENT_MODEL and CODEAGENT_BASE_URL too"
        elif owner is None and layer.place != "environment":
            advice = "the model and its endpoint in the same place"
        place = "no endpoint yet" if owner is None else owner or "another endpoint"
        return f"The {what} from {layer.source} is for {place}. To use it here, set {advice}."

    def _entra_id(self, target: Target, endpoint: Endpoint, settings: AgentSettings) -> Credential:
        from . import tokens

        if not (found := self.from_cloud(target, endpoint)):
            raise SettingsError(
                f"An Entra ID token is not sent to {endpoint}, which is not Azure's. "
                f"If it is your gateway, set {target.provider.url_variable} to it."
            )
        given, name = settings.azure_token_provider, "azure_token_provider"
        if not callable(given):
            return found
        token = tokens.of_function(given, name, settings.source(name), self.note)
        return self._renewed((name, id(given), token.source), token)


def _latest_first(layers: Sequence[Layer], names: Sequence[str]) -> Iterator[tuple[int, str]]:
    return ((i, name) for i in reversed(range(len(layers))) for name in names if name in layers[i].values)


def _expanded(value: str) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1], "").strip(), value).strip()


def _secrets_in(headers: Mapping[str, Any]) -> Iterator[str]:
    """Not every value: a team's name, hidden wherever it stands, would hide the user's data."""
    for name, value in headers.items():
        if not isinstance(value, str):
            continue
        yield from (os.environ.get(each, "") for each in _VARIABLE.findall(value) if not _LABEL.search(each))
        if _SECRET_HEADER.search(name) and not _LABEL.search(name):
            yield re.sub(r"^(Bearer|Basic|Token) ", "", _expanded(value), flags=re.IGNORECASE)


def _checked(headers: Mapping[str, Any], source: str) -> dict[str, str]:
    """Ready to send. Nothing of a header that is malformed is quoted back, since it may be a key."""
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not isinstance(value, str):
            raise SettingsError(f'{source}: write headers as names and text, like {{"X-Team": "risk"}}.')
        if name.lower() in _RESERVED_HEADERS:
            raise SettingsError(f"{source}: the header {name} cannot be set. Remove it.")
        if unset := [each for each in _VARIABLE.findall(value) if not os.environ.get(each, "").strip()]:
            raise SettingsError(f"{source}: the header {name} needs {unset[0]}, which is not set.")
        if not re.fullmatch("[ -~]*", _expanded(value)):
            raise SettingsError(f"{source}: the header {name} must be one line of ASCII text.")
    return {name.lower(): _expanded(value) for name, value in headers.items()}


def _is_deliberate(layers: Sequence[Layer], origin: str) -> bool:
    """Whether the last layer's key was set with this endpoint in view. If not, it stays with its first."""
    if layers[-1].place == "environment":
        url, index = winner(layers, "base_url")
        return bool(url) and layers[index].place == "environment"
    return _owner(layers, layers[-1]) == origin


def _owner(layers: Sequence[Layer], key: Layer) -> str | None:
    """The origin that a key among these layers is for: None if they set none, and "" if they set two."""
    if key.place == "environment":
        # A project's file does not take the user's key away from the endpoint that the user named.
        layers = [layer for layer in layers if layer.place != "project"]
    try:
        target = resolve(layers)
    except SettingsError:
        target = None
    url, index = winner(layers, "base_url")
    base = parse_endpoint(url, layers[index].source).origin if url else None
    if target is None or target.endpoint is None:
        return base
    origin = target.endpoint.origin
    if base in (None, origin) or target.source == key.source:
        return origin
    return base if layers[index].source == key.source else ""
