"""The set-up form: which model, where it is, and its key. A wrong answer is asked again, and no other."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..core.errors import ProviderError, SettingsError
from ..core.events import Notice, Option, Question
from ..core.host import Answer, Host, as_command, as_install, ask
from ..core.settings import AgentSettings, Layer
from . import clouds, system_keyring
from .keys import variable_key
from .resolution import (
    TYPED,
    Endpoint,
    Target,
    check_allowed,
    forbidden_by,
    is_own,
    own_endpoint,
    parse_endpoint,
    resolve,
)
from .setup import STARTERS
from .table import PROVIDERS

_WHAT_IS_SENT = (
    "your prompts, your variables' names and types, the code and errors of cells that you run, "
    "and what the tools read or print"
)
# A program that answers may give the same wrong answer for ever.
_MOST_QUESTIONS = 30
_CANCEL = Option("cancel", "Cancel")
_CLOUDS = {
    "bedrock": ("With your AWS sign-in", "us.anthropic.claude-sonnet-5-6"),
    "vertex": ("Claude or Gemini, with your Google Cloud sign-in", "claude-sonnet-5-6"),
    "foundry": ("With Entra ID or a key", ""),
}


class Cancelled(ProviderError):
    """The user closed the form."""


async def confirm(target: Target, endpoint: Endpoint, host: Host, *, others: bool) -> str:
    """Ask whether data may go to an endpoint that the user did not name: yes, other or cancel."""
    other = [Option("other", "Choose another model")] if others else []
    question = Question(
        f"Send to {endpoint.host}?",
        (Option("yes", "Continue"), *other, _CANCEL),
        f"Going by {target.source}, the model is `{target.name}`. The agent sends {_WHAT_IS_SENT} to "
        f"`{endpoint}`. You are asked once.",
    )
    answer = await ask(host, question)
    return answer.choice if answer else "cancel"


@dataclass
class Form:
    """`answers` outlast one asking, and fill the boxes the next time. They never hold a key."""

    settings: AgentSettings
    host: Host
    answers: dict[str, str]
    has_key: Callable[[Endpoint], bool]
    _asked: int = 0

    async def choose(self) -> tuple[Layer, str | None]:
        """The chosen model, and its key as `key` gives it. Raises Cancelled."""
        problem = ""
        while True:
            text = f"A hosted model is sent {_WHAT_IS_SENT}."
            answer = await self._ask("Choose a model", self._models(), f"{problem}\n{text}".strip())
            try:
                values = await self._details(answer.choice, answer.text.strip())
                target = resolve([layer := Layer(TYPED, values)])
                assert target is not None
                check_allowed(target, self.settings)
            except SettingsError as error:
                problem = str(error)
                continue
            if PROVIDERS.get(answer.choice) in STARTERS:
                return layer, answer.text.strip() or None
            if target.endpoint and (not target.prefixed or answer.choice == "foundry"):
                return layer, await self.key(target, target.endpoint, optional=True)
            return layer, None

    async def key(
        self, target: Target, endpoint: Endpoint, problem: str = "", *, optional: bool
    ) -> str | None:
        """A new key, "" if it is `optional` and none is needed, or None for no change. Raises Cancelled."""
        options = [Option("key", "Enter the key", input="secret", placeholder="API key")]
        options += [Option("same", "Use the same key")] if self.has_key(endpoint) else []
        without = "Sign in with Entra ID" if target.provider.name.startswith("foundry") else "It needs no key"
        options += [Option("none", without)] if optional else []
        text = f"`{target.name}` is at `{endpoint}`. The key goes only there."
        while True:
            answer = await self._ask(f"The key for {endpoint.host}", options, f"{problem}\n{text}".strip())
            if answer.choice != "key":
                return "" if answer.choice == "none" else None
            if _is_key(key := answer.text.strip()):
                return key
            problem = "That is empty, or has a character that no key has. Copy it again."

    async def keep(self, target: Target, endpoint: Endpoint, key: str, before: str | None) -> bool:
        """Offer to keep a key in the system's keyring, and say whether it is there.

        `before` is where the endpoint's last key went.
        """
        if name := await asyncio.to_thread(system_keyring.name):
            options = (Option("keep", "Keep it in the keyring"), Option("memory", "Only until a restart"))
            text = f"In this machine's keyring ({name}), it is there for every notebook, after a restart too."
            answer = await ask(self.host, Question("Keep the key?", options, text))
            try:
                if answer and answer.choice == "keep":
                    await asyncio.to_thread(system_keyring.save, endpoint, key)
                    return True
                if before == "keyring":
                    await asyncio.to_thread(system_keyring.remove, endpoint)
            except ProviderError as error:
                self.host.emit(Notice(str(error), "warning"))
        if before:
            return False
        own = target.provider.key_variables if is_own(target.provider, endpoint) else ()
        names = f"`{own[0]}`" if own else "`CODEAGENT_MODEL`, `CODEAGENT_BASE_URL` and `CODEAGENT_API_KEY`"
        extra = "" if name else f", or run `{as_install(extra='keyring')}` on a machine with a keyring"
        self.host.emit(
            Notice(f"You are asked for the key again after a restart, unless you set {names}{extra}.")
        )
        return False

    def _models(self) -> list[Option]:
        options = []
        if not forbidden_by(None, self.settings):
            detail = "Free, and nothing leaves this machine. Slow, and asks before it downloads the model."
            options.append(Option("local", "Local model", detail))
        for provider in STARTERS:
            endpoint, _ = own_endpoint(provider)
            if endpoint and not forbidden_by(endpoint, self.settings):
                detail = f"{provider.default_model}, at {endpoint.host}"
                box: Literal["secret"] | None = None if variable_key(provider) else "secret"
                options.append(Option(provider.name, provider.label, detail, box, "API key"))
        options += [Option(name, PROVIDERS[name].label, detail) for name, (detail, _) in _CLOUDS.items()]
        shown = {"local", *_CLOUDS, *(row.name for row in STARTERS), "foundry-openai"}
        others = ", ".join(name for name in PROVIDERS if name not in shown)
        return [
            *options,
            self._box("other", "Another provider", "provider:model", others),
            self._box("server", "Your own server", "http://localhost:8000/v1", "Any OpenAI-compatible URL"),
        ]

    async def _details(self, choice: str, typed: str) -> dict[str, str]:
        """The settings that a choice on the first card comes to. Raises SettingsError to ask it again."""
        if choice == "server":
            self.answers["server"] = url = str(_typed_endpoint(typed))
            box = self._box("name", "Name the model", "The name that the server uses")
            _, model = await self._line(f"Which model at {url}?", [box])
            return {"model": model, "base_url": url}
        if choice == "other":
            # What was typed is not quoted back, in case it is a key.
            if typed.partition(":")[0].lower() not in PROVIDERS:
                raise SettingsError(
                    f"Write the model as `provider:model`, with one of {', '.join(PROVIDERS)}."
                )
            self.answers["other"] = typed
            return {"model": typed}
        if choice in _CLOUDS:
            return await self._cloud(choice)
        if typed and not _is_key(typed):
            raise SettingsError("That key has a character that no key has. Copy it again.")
        return {"model": choice}

    async def _cloud(self, name: str) -> dict[str, str]:
        provider, example = PROVIDERS[name], _CLOUDS[name][1]
        values = {}
        # What the cloud's own variables say is not asked, or saved, so that it goes on following them.
        if (endpoint := (await asyncio.to_thread(own_endpoint, provider))[0]) is None:
            endpoint = _typed_endpoint(await self._place(name))
            values["base_url"] = str(endpoint)
        if name == "foundry":
            boxes = [
                self._box("foundry", "A Claude model", "The deployment's name"),
                self._box("foundry-openai", "Any other model", "The deployment's name"),
            ]
        else:
            boxes = [self._box(name, "Name the model", f"Its id, such as {example}")]
        name, model = await self._line(f"Which model on {provider.label}?", boxes, f"It is at `{endpoint}`.")
        return {"model": f"{name}:{model.removeprefix(f'{name}:')}", **values}

    async def _place(self, name: str) -> str:
        provider = PROVIDERS[name]
        if name == "bedrock":
            return clouds.bedrock_url(
                provider, await self._part("AWS region", "us-east-1", clouds.AWS_REGION)
            )
        if name == "foundry":
            given = await self._part(
                "Foundry resource", "my-resource", rf"{clouds.AZURE_RESOURCE}|https://\S+"
            )
            # The portal shows a project's URL, and the models are its resource's.
            return given.partition("/api/projects/")[0] if "/" in given else clouds.foundry_url(given)
        project, location = clouds.google_project()[0], clouds.google_location()[0]
        project = project or await self._part("Google Cloud project", "my-project", clouds.GOOGLE_PROJECT)
        location = location or await self._part("Vertex location", "europe-west1", clouds.GOOGLE_LOCATION)
        return clouds.vertex_url(provider, project, location)

    async def _part(self, what: str, example: str, pattern: str) -> str:
        box = self._box(what, f"Name the {what}", example)
        fits = re.compile(pattern).fullmatch
        return (await self._line(f"Which {what}?", [box], fits=fits, advice=f"Write it like `{example}`."))[1]

    async def _line(
        self,
        title: str,
        boxes: list[Option],
        text: str = "",
        fits: Callable[[str], object] = bool,
        advice: str = "Type its name.",
    ) -> tuple[str, str]:
        answer = await self._ask(title, boxes, text)
        while not fits(answer.text.strip()):
            answer = await self._ask(title, boxes, f"{advice}\n{text}".strip())
        self.answers[answer.choice] = answer.text.strip()
        return answer.choice, answer.text.strip()

    def _box(self, name: str, label: str, placeholder: str, detail: str = "") -> Option:
        return Option(name, label, detail, "line", placeholder, self.answers.get(name, ""))

    async def _ask(self, title: str, options: list[Option], text: str) -> Answer:
        answer = await ask(self.host, Question(title, (*options, _CANCEL), text))
        self._asked += 1
        if answer is None or answer.choice == "cancel" or self._asked > _MOST_QUESTIONS:
            raise Cancelled(no_model())
        return answer


def _is_key(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def _typed_endpoint(url: str) -> Endpoint:
    """Without a scheme it is HTTPS, except on this machine. A lone word may be a key, so it is no host."""
    bare = "://" not in url and re.match(
        r"localhost\b|[\w.-]+:\d+(/|$)|[a-z0-9-]+(\.[a-z0-9-]+)+(/|$)|\[", url
    )
    endpoint = parse_endpoint(f"https://{url}" if bare else url, TYPED)
    if endpoint.query:
        raise SettingsError(
            "A URL with a query may hold a secret, so it is not saved. Set CODEAGENT_BASE_URL."
        )
    return parse_endpoint(f"http://{url}", TYPED) if bare and endpoint.loopback else endpoint


def no_model() -> str:
    return (
        "No model is set. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or CODEAGENT_MODEL to `provider:model` "
        f"(or to a bare name, with CODEAGENT_BASE_URL). `{as_command('model local')}` runs a small "
        "model on this machine, "
        f"and `{as_command('setup')}` asks which model to use."
    )
