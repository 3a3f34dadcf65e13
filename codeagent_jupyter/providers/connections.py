"""The one resolution of model, endpoint and key, for every host."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import AgentError, ProviderError, SettingsError
from ..core.events import Notice
from ..core.host import Host, as_command
from ..core.model import Model, ModelInfo
from ..core.settings import AgentSettings, Layer
from . import setup
from .explanations import missing_key
from .failures import Failure
from .keys import Credential, KeyStore
from .prices import find_listing
from .remote import ModelFacts, RemoteModel
from .resolution import (
    KEPT,
    TYPED,
    Endpoint,
    Target,
    check_allowed,
    is_own,
    parse_endpoint,
    resolve,
    resolve_fast,
)
from .table import LOCAL, PROVIDERS
from .windows import ServedWindow, ask_server

if TYPE_CHECKING:
    from .form import Form
    from .transport import Transport


@cache
def _key_store(_home: Path) -> KeyStore:
    """One for all of a kernel's agents, so that each can use, and scrub, a key that was typed for another."""
    return KeyStore()


def _sdk_of(target: Target) -> str:
    return "anthropic" if target.provider.quirks.wire == "anthropic" else "openai"


class Connections:
    """An agent's way to its models. It keeps connections, and what servers have taught it, between turns."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._keys = _key_store(home)
        self._choices = setup.SavedChoices(home)
        # The form's choice, which is saved only once it has worked.
        self._chosen: Layer | None = None
        self._saved = False
        self._agreed: set[Endpoint] = set()
        self._answers: dict[str, str] = {}
        self._asking = asyncio.Lock()
        self._transports: dict[Hashable, Transport] = {}
        self._facts: dict[Hashable, ModelFacts] = {}

    async def connect(self, settings: AgentSettings, host: Host, *, fast: bool = False) -> Model:
        """The main model or the fast one, after whatever has to be asked first."""
        self._keys.note_all(settings)
        try:
            main = await self._main(settings, host)
            target = resolve_fast(settings.layers, main) if fast else main
            check_allowed(target, settings)
            if target.endpoint is None:
                return await self._embedded(target, settings, host, main)
            credential = await self._credential(target, target.endpoint, settings, host, main)
            return await self._model(target, target.endpoint, credential, settings, host, main)
        except BaseException:
            self._forget_unproven_choice()
            raise

    async def set_up(self, settings: AgentSettings, host: Host) -> tuple[Layer, Model]:
        """Show the form, whatever is set. Its choice is saved, and is for when the settings name no model."""
        layer = await self._choose(settings, host)
        named = settings.model.strip() or settings.base_url.strip()
        before = self._chosen, self._saved
        self._chosen, self._saved = layer, False
        try:
            chosen = Layer(TYPED, {"base_url": "", **layer.values})
            model = await self.connect(settings.under(chosen) if named else settings, host)
        except BaseException:
            self._chosen, self._saved = before
            raise
        self._choices.choose(layer)
        self._chosen, self._saved = layer, True
        return chosen, model

    def describe(self, settings: AgentSettings) -> str:
        """The model and endpoint, and where each was set. It asks nothing and contacts nobody."""
        self._keys.note_all(settings)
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

    def sdk(self, settings: AgentSettings) -> str:
        """The package that the model's requests go through."""
        target = self._configured(settings)
        return _sdk_of(target) if target else "openai"

    def keys(self) -> set[str]:
        """Every key that has been seen, so that none reaches a model or a file."""
        return set(self._keys.known)

    def _configured(self, settings: AgentSettings) -> Target | None:
        if target := resolve(settings.layers):
            return target
        if settings.base_url.strip():
            raise SettingsError(
                f"An endpoint is set in {settings.source('base_url')}, but no model. "
                f"Set CODEAGENT_MODEL, or run `{as_command('model NAME')}`."
            )
        if layer := self._chosen or self._choices.choice():
            return resolve([layer])
        layer = setup.from_ambient_key(settings)
        target = resolve([layer]) if layer else None
        return replace(target, guessed=True) if target else None

    async def _main(self, settings: AgentSettings, host: Host) -> Target:
        target = self._configured(settings)
        if target is not None:
            check_allowed(target, settings)
            if await self._agrees(target, settings, host):
                return target
        self._chosen, self._saved = await self._choose(settings, host), False
        target = resolve([self._chosen])
        assert target is not None
        host.emit(Notice(f"The model is `{target.name}`. `{as_command('setup')}` brings the form back."))
        return target

    def _form(self, settings: AgentSettings, host: Host) -> Form:
        from .form import Form

        return Form(settings, host, self._answers, self._keys.typed.__contains__)

    async def _choose(self, settings: AgentSettings, host: Host) -> Layer:
        if not self._answers and (saved := self._choices.choice()) and "base_url" in saved.values:
            with suppress(SettingsError):
                if (before := resolve([saved])) and not before.prefixed:
                    self._answers |= {"server": str(before.endpoint), "name": before.model}
        form = self._form(settings, host)
        layer, key = await form.choose()
        target = resolve([layer])
        assert target is not None
        if target.endpoint and key:
            await self._take_key(target, target.endpoint, key, form)
        elif target.endpoint and key is not None:
            await self._drop_key(target.endpoint)
        return layer

    async def _agrees(self, target: Target, settings: AgentSettings, host: Host) -> bool:
        """Whether data may go to an endpoint that was inferred. False asks for the set-up form."""
        endpoint = target.endpoint
        if not target.guessed or endpoint is None or endpoint in self._agreed:
            return True
        if str(endpoint) in self._choices.confirmed():
            return True
        if not host.interactive:
            host.emit(Notice(f"Going by {target.source}, using `{target.name}` at `{endpoint}`."))
            return True
        from .form import confirm

        named = bool(settings.model.strip())
        choice = await confirm(target, endpoint, host, others=not named)
        if choice == "cancel":
            raise ProviderError(
                f"Nothing was sent to {endpoint}. Choose a model with `{as_command('model NAME')}`."
            )
        if choice == "yes":
            self._agreed.add(endpoint)
            self._choices.confirm(endpoint)
        return choice == "yes"

    async def _credential(
        self, target: Target, endpoint: Endpoint, settings: AgentSettings, host: Host, main: Target
    ) -> Credential:
        credential = self._keys.find(target, endpoint, settings, main)
        provider = target.provider
        # A gateway in front of a hosted provider may need no key, so it gets to say.
        required = provider.hosted and f"{provider.url}/".startswith(f"{endpoint.origin}/")
        if not credential and "authorization" not in dict(credential.headers):
            place = self._choices.key_place(endpoint)
            found = await self._kept_key(endpoint) if place == "keyring" else None
            if not found and (required or place):
                found = await self._ask_key(target, endpoint, settings, host, optional=not required)
            if not found and provider.signs_in:
                found = self._keys.from_cloud(target, endpoint)
            if found is not None:
                withheld = f"{credential.withheld} {found.withheld}".strip()
                credential = replace(found, headers=credential.headers, withheld=withheld)
            if required and not credential:
                raise ProviderError(
                    f"`{target.name}`, from {target.source}, needs a key for {endpoint}. "
                    + missing_key(target, credential)
                )
        # Now, so that the first prompt is scrubbed of it. A function may make a new one for every call.
        if (token := credential.token) and not (token.setting and callable(token.setting[1])):
            await token()
        return credential

    async def _kept_key(self, endpoint: Endpoint) -> Credential | None:
        from . import system_keyring

        key = await asyncio.to_thread(system_keyring.read, endpoint)
        return self._hold(endpoint, key, KEPT) if key else None

    async def _ask_key(
        self,
        target: Target,
        endpoint: Endpoint,
        settings: AgentSettings,
        host: Host,
        problem: str = "",
        *,
        optional: bool = False,
    ) -> Credential | None:
        from .form import Cancelled

        form = self._form(settings, host)
        with suppress(Cancelled):
            if key := await form.key(target, endpoint, problem, optional=optional):
                return await self._take_key(target, endpoint, key, form)
            if key is not None:
                await self._drop_key(endpoint)
        return self._keys.typed.get(endpoint)

    async def _drop_key(self, endpoint: Endpoint) -> None:
        """The user said that it needs none."""
        self._keys.typed.pop(endpoint, None)
        if self._choices.key_place(endpoint) == "keyring":
            from . import system_keyring

            await asyncio.to_thread(system_keyring.remove, endpoint)
        self._choices.set_key_place(endpoint, None)

    async def _take_key(self, target: Target, endpoint: Endpoint, key: str, form: Form) -> Credential:
        credential = self._hold(endpoint, key, TYPED)
        kept = await form.keep(target, endpoint, key, self._choices.key_place(endpoint))
        self._choices.set_key_place(endpoint, "keyring" if kept else "memory")
        return credential

    def _hold(self, endpoint: Endpoint, key: str, source: str) -> Credential:
        self._keys.note(key)
        credential = self._keys.typed[endpoint] = Credential(key, source)
        return credential

    async def _renew(self, host: Host, model: RemoteModel, first: bool) -> bool:
        """After a refusal, give the model another key, and say whether there is one to try."""
        refused, target, endpoint = model.credential, model.target, model.endpoint
        if refused.token:
            refused.token.expire()
            return first
        is_typed = (
            refused.source in (TYPED, KEPT) if refused else "authorization" not in dict(refused.headers)
        )
        if target.endpoint is None or not is_typed:
            return False
        problem = "The server refused that key." if refused else f"The server wants a key. {refused.withheld}"
        # Subagents are refused together, and one answer serves them all.
        async with self._asking:
            found = self._keys.typed.get(endpoint)
            if found is None or found.key == refused.key:
                self._keys.typed.pop(endpoint, None)
                found = await self._ask_key(target, endpoint, model.settings, host, problem)
        if found is None or found.key == refused.key:
            return False
        model.credential = replace(found, headers=refused.headers)
        model.transport = await self._transport(target, endpoint, model.credential)
        return True

    async def _embedded(self, target: Target, settings: AgentSettings, host: Host, main: Target) -> Model:
        from .local import serve

        window = settings.max_context_tokens if target.name == main.name else None
        server = await serve(target.model, self._home, host, window)
        self._keys.note(server.api_key)
        endpoint = parse_endpoint(server.base_url, "the local model")
        credential = Credential(server.api_key, "the local model")
        target = replace(target, model=server.name, prefixed=False)
        facts = self._facts.setdefault(
            (server.name, settings.reasoning_effort), ModelFacts(LOCAL.quirks, None)
        )
        info = ModelInfo(server.name, str(endpoint), server.window, priced=True, kind="local")
        transport = await self._transport(target, endpoint, credential)
        hooks = self._report, partial(self._renew, host), self.keys
        return RemoteModel(info, target, endpoint, credential, transport, facts, settings, *hooks)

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
        if (
            stale
            and provider.quirks.wire == "chat"
            and not (provider.signs_in or (listed and provider.hosted))
        ):
            facts.served = await ask_server(transport, target, endpoint, host.emit)
            facts.asked = True
        wanted = settings.max_context_tokens if target.name == main.name else None
        window = min(filter(None, (wanted, facts.served.window)), default=listed)
        info = ModelInfo(target.name, str(endpoint), window, bool(facts.listing or provider.reports_cost))
        hooks = self._report, partial(self._renew, host), self.keys
        return RemoteModel(info, target, endpoint, credential, transport, facts, settings, *hooks)

    async def _transport(self, target: Target, endpoint: Endpoint, credential: Credential) -> Transport:
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.transport")
        sdk = _sdk_of(target)
        own = target.provider.name in (sdk, "") and is_own(PROVIDERS[sdk], endpoint)
        loop = asyncio.get_running_loop()
        cloud = target.provider if target.provider.signs_in else None
        route = cloud and (cloud.name, cloud.path)
        identity = (loop, sdk, route, endpoint, endpoint.query, credential, own, module.network_settings())
        if identity not in self._transports:
            make = partial(module.Transport, sdk, endpoint, credential, ambient=own, cloud=cloud)
            self._transports[identity] = await asyncio.to_thread(make)
        return self._transports[identity]

    def _report(self, failure: Failure | None) -> None:
        if failure is not None:
            self._forget_unproven_choice()
        elif self._chosen and not self._saved:
            self._choices.choose(self._chosen)
            self._saved = True

    def _forget_unproven_choice(self) -> None:
        if not self._saved:
            self._chosen = None
