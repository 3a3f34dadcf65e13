"""The questions before a first request: which model, its key, and whether data may go there."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..core.errors import ProviderError
from ..core.events import Notice, Option, Question
from ..core.host import Host, ask
from ..core.settings import AgentSettings, Layer
from ..system.files import read_json, write_json
from .resolution import TYPED, Endpoint, Target, forbidden_by, own_endpoint, parse_endpoint, variable_key
from .table import PROVIDERS

NO_MODEL = (
    "No model is set. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or CODEAGENT_MODEL to `provider:model` "
    "(or to a bare name, with CODEAGENT_BASE_URL). `%agent model local` runs a small model on this machine."
)

_WHAT_IS_SENT = (
    "your prompts, your variables' names and types, the code and errors of cells that you run, "
    "and what the tools read or print"
)
_STARTERS = tuple(row for row in PROVIDERS.values() if row.default_model)
_CANCEL = Option("cancel", "Cancel")


class SavedChoices:
    """What the user chose and confirmed, kept between kernels. It never holds a key."""

    def __init__(self, home: Path) -> None:
        self._path = home / "providers.json"

    def choice(self) -> Layer | None:
        saved = self._read()
        values = {name: saved[name] for name in ("model", "base_url") if isinstance(saved.get(name), str)}
        return Layer(f"{TYPED}, saved in {self._path}", values) if values.get("model") else None

    def choose(self, layer: Layer) -> None:
        self._write({"confirmed": self.confirmed(), **layer.values})

    def confirmed(self) -> list[object]:
        found = self._read().get("confirmed")
        return found if isinstance(found, list) else []

    def confirm(self, endpoint: Endpoint) -> None:
        self._write({**self._read(), "confirmed": [*self.confirmed(), str(endpoint)]})

    def _read(self) -> dict[str, object]:
        # Without the file, the questions are only asked again.
        with suppress(OSError, TypeError, ValueError):
            return read_json(self._path)
        return {}

    def _write(self, saved: dict[str, object]) -> None:
        with suppress(OSError):
            write_json(self._path, saved)


def from_ambient_key(settings: AgentSettings) -> Layer | None:
    """The default model of the first provider whose usual key variable is set."""
    for provider in _STARTERS:
        if (key := variable_key(provider)) and not forbidden_by(own_endpoint(provider)[0], settings):
            return Layer(key.source, {"model": provider.name})
    return None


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


async def choose(settings: AgentSettings, host: Host) -> tuple[Layer, str]:
    """The set-up card. Gives the chosen model, and the key if one was typed."""
    options = []
    if not forbidden_by(None, settings):
        detail = "Free, and nothing leaves this machine. Slow, and asks before it downloads the model."
        options.append(Option("local", "Local model", detail))
    for provider in _STARTERS:
        endpoint, _ = own_endpoint(provider)
        if endpoint and not forbidden_by(endpoint, settings):
            detail = f"{provider.default_model}, at {endpoint.host}"
            box: Literal["secret"] | None = None if variable_key(provider) else "secret"
            options.append(Option(provider.name, provider.label, detail, box, "API key"))
    others = ", ".join(name for name, row in PROVIDERS.items() if row not in _STARTERS and name != "local")
    options += [
        Option("other", "Another provider", others, "line", "provider:model"),
        Option("server", "Your own server", "Any OpenAI-compatible URL", "line", "http://localhost:8000/v1"),
    ]
    text = f"A hosted model is sent {_WHAT_IS_SENT}. A key that you type stays in this kernel's memory only."
    answer = await ask(host, Question("Choose a model", (*options, _CANCEL), text))
    if answer is None or answer.choice == "cancel":
        raise ProviderError(NO_MODEL)
    typed = answer.text.strip()
    if answer.choice == "server":
        return await _own_server(parse_endpoint(typed, TYPED), host), ""
    if answer.choice != "other":
        return Layer(TYPED, {"model": answer.choice}), typed
    # What was typed is not quoted back, in case it is a key.
    if typed.partition(":")[0].lower() not in PROVIDERS:
        raise ProviderError(f"Write the model as `provider:model`, with one of {', '.join(PROVIDERS)}.")
    return Layer(TYPED, {"model": typed}), ""


async def _own_server(endpoint: Endpoint, host: Host) -> Layer:
    if endpoint.query:
        raise ProviderError(
            "A URL with a query may hold a secret, so it is not saved. Set CODEAGENT_BASE_URL."
        )
    option = Option("name", "Name the model", input="line", placeholder="The name that the server uses")
    answer = await ask(host, Question(f"Which model at {endpoint}?", (option, _CANCEL)))
    if answer is None or answer.choice == "cancel" or not answer.text.strip():
        raise ProviderError(NO_MODEL)
    return Layer(TYPED, {"model": answer.text.strip(), "base_url": str(endpoint)})


async def ask_key(target: Target, endpoint: Endpoint, host: Host, *, optional: bool = False) -> str:
    options = (
        Option("key", "Enter the key", input="secret", placeholder="API key"),
        Option("none", "It needs no key") if optional else _CANCEL,
    )
    text = f"`{target.name}` is at `{endpoint}`. The key goes only there, and stays in this kernel's memory."
    answer = await ask(host, Question(f"The key for {endpoint.host}", options, text))
    return answer.text.strip() if answer and answer.choice == "key" else ""


def key_notice(variables: tuple[str, ...]) -> Notice:
    names = (
        f"`{variables[0]}`"
        if variables
        else "`CODEAGENT_MODEL`, `CODEAGENT_BASE_URL` and `CODEAGENT_API_KEY`"
    )
    return Notice(f"The key lasts until the kernel restarts. To keep it, set {names} in the environment.")
