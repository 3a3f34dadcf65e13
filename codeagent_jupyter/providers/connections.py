"""The one resolution of model, endpoint and key, for every host."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import AgentError, ProviderError, SettingsError
from ..core.events import Notice
from ..core.host import Host
from ..core.model import Model, ModelInfo
from ..core.settings import AgentSettings, Layer
from . import setup
from .explanations import missing_key
from .failures import Failure
from .prices import find_listing
from .remote import ModelFacts, RemoteModel
from .resolution import (
    TYPED,
    Credential,
    Endpoint,
    Keyring,
    Target,
    forbidden_by,
    is_own,
    parse_endpoint,
    resolve,
    resolve_fast,
)
from .table import LOCAL, PROVIDERS
from .windows import ServedWindow, ask_server

if TYPE_CHECKING:
    from .transport import Transport


@cache
def _keyring(_home: Path) -> Keyring:
    """One for all of a kernel's agents, so that each can use, and scrub, a key that was typed for another."""
    return Keyring()


class Connections:
    """An agent's way to its models. It keeps connections, and what servers have taught it, between turns."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._keyring = _keyring(home)
        self._choices = setup.SavedChoices(home)
        # The card's choice, which is saved only once it has worked.
        self._chosen: Layer | None = None
        self._saved = False
        self._agreed: set[Endpoint] = set()
        self._wants_key: set[Endpoint] = set()
        self._transports: dict[Hashable, Transport] = {}
        self._facts: dict[Hashable, ModelFacts] = {}

    async def connect(self, settings: AgentSettings, host: Host, *, fast: bool = False) -> Model:
        """The main model or the fast one, after whatever has to be asked first."""
        self._keyring.note_all(settings)
        try:
            main = await self._main(settings, host)
            target = resolve_fast(settings.layers, main) if fast else main
            _check_allowed(target, settings)
            if target.endpoint is None:
                return await self._embedded(target, settings, host, main)
            credential = await self._credential(target, target.endpoint, settings, host, main)
            return await self._model(target, target.endpoint, credential, settings, host, main)
        except BaseException:
            self._forget_unproven_choice()
            raise

    def describe(self, settings: AgentSettings) -> str:
        """The model and endpoint, and where each was set. It asks nothing and contacts nobody."""
        self._keyring.note_all(settings)
        try:
            target = self._configured(settings)
        except AgentError as error:
            return str(error)
        if target is None:
            return "none yet (the first prompt asks for one)"
        where = f"{target.endpoint} (from {target.endpoint_source})" if target.endpoint else "this machine"
        return f"{target.name} (from {target.source}), {'at' if target.endpoint else 'on'} {where}"

    def name(self, settings: AgentSettings) -> str:
        """The model's name alone, or nothing if none is set yet."""
        target = self._configured(settings)
        return target.name if target else ""

    def keys(self) -> set[str]:
        """Every key that has been seen, so that none reaches a model or a file."""
        return set(self._keyring.known)

    def _configured(self, settings: AgentSettings) -> Target | None:
        if target := resolve(settings.layers):
            return target
        if settings.base_url.strip():
            raise SettingsError(
                f"An endpoint is set in {settings.source('base_url')}, but no model. "
                "Set CODEAGENT_MODEL, or run `%agent model NAME`."
            )
        if layer := self._chosen or self._choices.choice():
            return resolve([layer])
        layer = setup.from_ambient_key(settings)
        target = resolve([layer]) if layer else None
        return replace(target, guessed=True) if target else None

    async def _main(self, settings: AgentSettings, host: Host) -> Target:
        target = self._configured(settings)
        if target is not None:
            _check_allowed(target, settings)
            if await self._agrees(target, settings, host):
                return target
        layer, key = await setup.choose(settings, host)
        self._keyring.note(key)
        target = resolve([layer])
        assert target is not None
        _check_allowed(target, settings)
        if target.endpoint and not target.prefixed:
            key = await setup.ask_key(target, target.endpoint, host, optional=True)
        if target.endpoint and key:
            self._take_key(target, target.endpoint, key, host)
        self._chosen, self._saved = layer, False
        return target

    async def _agrees(self, target: Target, settings: AgentSettings, host: Host) -> bool:
        """Whether data may go to an endpoint that was inferred. False asks for the set-up card."""
        endpoint = target.endpoint
        if not target.guessed or endpoint is None or endpoint in self._agreed:
            return True
        if str(endpoint) in self._choices.confirmed():
            return True
        if not host.interactive:
            host.emit(Notice(f"Going by {target.source}, using `{target.name}` at `{endpoint}`."))
            return True
        named = bool(settings.model.strip())
        choice = await setup.confirm(target, endpoint, host, others=not named)
        if choice == "cancel":
            raise ProviderError(f"Nothing was sent to {endpoint}. Choose a model with `%agent model NAME`.")
        if choice == "yes":
            self._agreed.add(endpoint)
            self._choices.confirm(endpoint)
        return choice == "yes"

    async def _credential(
        self, target: Target, endpoint: Endpoint, settings: AgentSettings, host: Host, main: Target
    ) -> Credential:
        credential = self._keyring.find(target, endpoint, settings, main)
        provider = target.provider
        # A gateway in front of a hosted provider may need no key, so it gets to say.
        required = provider.hosted and f"{provider.url}/".startswith(f"{endpoint.origin}/")
        if credential or not (required or endpoint in self._wants_key):
            return credential
        if key := await setup.ask_key(target, endpoint, host):
            return self._take_key(target, endpoint, key, host)
        if not required:
            return credential
        raise ProviderError(
            f"`{target.name}`, from {target.source}, needs a key for {endpoint}. "
            + missing_key(target, credential)
        )

    def _take_key(self, target: Target, endpoint: Endpoint, key: str, host: Host) -> Credential:
        self._keyring.note(key)
        credential = Credential(key, TYPED)
        self._keyring.typed[endpoint] = key
        variables = target.provider.key_variables if is_own(target.provider, endpoint) else ()
        host.emit(setup.key_notice(variables))
        return credential

    async def _embedded(self, target: Target, settings: AgentSettings, host: Host, main: Target) -> Model:
        from .local import serve

        window = settings.max_context_tokens if target.name == main.name else None
        server = await serve(target.model, self._home, host, window)
        self._keyring.note(server.api_key)
        endpoint = parse_endpoint(server.base_url, "the local model")
        credential = Credential(server.api_key, "the local model")
        target = replace(target, model=server.name, prefixed=False)
        facts = self._facts.setdefault(
            (server.name, settings.reasoning_effort), ModelFacts(LOCAL.quirks, None)
        )
        info = ModelInfo(server.name, str(endpoint), server.window, priced=True, kind="local")
        transport = await self._transport(target, endpoint, credential)
        report = partial(self._report, endpoint, credential)
        return RemoteModel(info, target, endpoint, credential, transport, facts, settings, report, self.keys)

    async def _model(
        self,
        target: Target,
        endpoint: Endpoint,
        credential: Credential,
        settings: AgentSettings,
        host: Host,
        main: Target,
    ) -> Model:
        provider = target.provider
        transport = await self._transport(target, endpoint, credential)
        # What a server said of one effort does not hold for another.
        identity = (target.name, endpoint, settings.reasoning_effort)
        if identity not in self._facts:
            listing = await asyncio.to_thread(find_listing, target, endpoint)
            self._facts[identity] = ModelFacts(provider.quirks, listing)
        facts = self._facts[identity]
        listed = facts.listing.window if facts.listing else None
        # A server of the user's own may have been restarted with another window.
        stale = not facts.asked or (not provider.hosted and facts.served != ServedWindow())
        if stale and provider.quirks.wire == "chat" and not (listed and provider.hosted):
            facts.served = await ask_server(transport, target, endpoint, host.emit)
            facts.asked = True
        wanted = settings.max_context_tokens if target.name == main.name else None
        window = min(filter(None, (wanted, facts.served.window)), default=listed)
        info = ModelInfo(target.name, str(endpoint), window, bool(facts.listing or provider.reports_cost))
        report = partial(self._report, endpoint, credential)
        return RemoteModel(info, target, endpoint, credential, transport, facts, settings, report, self.keys)

    async def _transport(self, target: Target, endpoint: Endpoint, credential: Credential) -> Transport:
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.transport")
        sdk = "anthropic" if target.provider.quirks.wire == "anthropic" else "openai"
        own = target.provider.name in (sdk, "") and is_own(PROVIDERS[sdk], endpoint)
        loop = asyncio.get_running_loop()
        identity = (loop, sdk, endpoint, endpoint.query, credential, own, module.network_settings())
        if identity not in self._transports:
            make = partial(module.Transport, sdk, endpoint, credential, ambient=own)
            self._transports[identity] = await asyncio.to_thread(make)
        return self._transports[identity]

    def _report(self, endpoint: Endpoint, credential: Credential, failure: Failure | None) -> None:
        if failure is None:
            self._wants_key.discard(endpoint)
            if self._chosen and not self._saved:
                self._choices.choose(self._chosen)
                self._saved = True
            return
        self._forget_unproven_choice()
        if failure.kind == "auth" and (not credential or credential.source == TYPED):
            self._keyring.typed.pop(endpoint, None)
            self._wants_key.add(endpoint)

    def _forget_unproven_choice(self) -> None:
        if not self._saved:
            self._chosen = None


def _check_allowed(target: Target, settings: AgentSettings) -> None:
    if source := forbidden_by(target.endpoint, settings):
        listed = next(entries for entries, its in settings.each("allowed_endpoints") if its == source)
        raise SettingsError(
            f"`{target.name}`, from {target.source}, is at {target.endpoint or '`local`'}, which "
            f"allowedEndpoints in {source} leaves out. It allows: {', '.join(listed) or 'none'}."
        )
