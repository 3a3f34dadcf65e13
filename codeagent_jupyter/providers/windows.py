"""How large a window a server really gives a model, and whether it has cut a prompt to fit.

Ollama and LM Studio cut a long prompt and answer as if they had read it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..core.events import Emit, Status
from ..core.messages import AssistantMessage
from ..core.model import Request
from .prices import input_limit
from .resolution import Endpoint, Target
from .table import PROVIDERS
from .wire.draft import Counts, count
from .wire.outgoing import Json

if TYPE_CHECKING:
    from .transport import Transport

_LOAD_SECONDS = 300
_FIELDS = ("max_model_len", "context_window", "context_length", "max_context_length")
# How servers that were given by URL alone sign their list of models.
_OWNERS = {"library": "ollama", "organization_owner": "lmstudio", "llamacpp": "llamacpp"}
_PORTS = {11434: "ollama", 1234: "lmstudio"}
# A little more than most tokenizers make, as many give each digit a token of its own.
_GENEROUS = re.compile(r"[A-Za-z]{1,8}|[!-/:-@\[-`{-~]{1,2}|\s\s{1,15}|[^ ]| (?=\d)")
# Tokens do not span words, so no tokenizer makes fewer than this.
_FEWEST = re.compile(r"[A-Za-z]+|\d{1,3}")
_PER_MESSAGE = 8
_PER_IMAGE = 800
_REPLY_ROOM = 256


@dataclass(frozen=True)
class ServedWindow:
    """`truncates` is as in the table of providers."""

    window: int | None = None
    truncates: str = ""


async def ask_server(transport: Transport, target: Target, endpoint: Endpoint, emit: Emit) -> ServedWindow:
    kind, model, root = target.provider.name, target.model, endpoint.path.removesuffix("/v1")
    if not target.provider.truncates:
        listed = _entries(await transport.look_up(f"{endpoint.path}/models"), "data")
        entry = _entry(listed, "id", model)
        if window := next(filter(None, (count(entry, name) for name in _FIELDS)), None):
            return ServedWindow(input_limit(model, window))
        owners = (_OWNERS.get(str(one.get("owned_by"))) for one in listed)
        kind = next(filter(None, owners), _PORTS.get(endpoint.port, "") if listed else "")
    match kind:
        case "llamacpp":
            properties = await transport.look_up(f"{root}/props")
            return ServedWindow(count(properties, "default_generation_settings", "n_ctx") or None)
        case "ollama":
            window = await _ollama(transport, root, model, emit)
        case "lmstudio":
            loaded = _entry(_entries(await transport.look_up(f"{root}/api/v0/models"), "data"), "id", model)
            window = count(loaded, "loaded_context_length")
        case _:
            return ServedWindow()
    return ServedWindow(window or None, PROVIDERS[kind].truncates)


async def _ollama(transport: Transport, root: str, model: str, emit: Emit) -> int:
    """Ollama picks the window when it loads a model, whatever the model could take."""
    running = await transport.look_up(f"{root}/api/ps")
    if running is not None and not _entry(_entries(running, "models"), "name", model):
        emit(Status(f"Loading {model}"))
        await transport.look_up(f"{root}/api/generate", {"model": model, "stream": False}, _LOAD_SECONDS)
        running = await transport.look_up(f"{root}/api/ps")
    return count(_entry(_entries(running, "models"), "name", model), "context_length")


def _entries(answer: Any, name: str) -> list[Json]:
    entries = answer.get(name) if isinstance(answer, dict) else answer
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _entry(entries: list[Json], field: str, model: str) -> Json:
    names = (model.lower(), f"{model.lower()}:latest")
    return next((entry for entry in entries if str(entry.get(field)).lower() in names), {})


class PromptSizer:
    """Sizes prompts for one model. The part that the server has counted before is not guessed at again."""

    def __init__(self) -> None:
        self._counted = Request("", ())
        self._error = 0

    def estimate(self, request: Request) -> int:
        start = replace(self._counted, max_output_tokens=request.max_output_tokens)
        known = replace(request, messages=request.messages[: len(start.messages)]) == start
        return _generous(request) - (self._error if known else 0)

    def would_be_cut(self, request: Request, window: int) -> bool:
        return self.estimate(request) + _REPLY_ROOM > window

    def was_cut(self, request: Request, counts: Counts, window: int | None) -> bool:
        """Whether the server counted fewer tokens than the prompt can have, or slid its window to go on."""
        if window and counts.input + counts.output > window:
            return True
        # Far below the window, a low count only means that the server left out what it had cached.
        if window and self.estimate(request) < window / 2:
            return False
        return 0 < counts.input < _fewest(request)

    def note(self, request: Request, counts: Counts) -> None:
        # A summary or a review, which has no tools, does not displace the conversation.
        if counts.input >= max(_fewest(request), 1) and (request.tools or not self._counted.tools):
            self._counted, self._error = request, _generous(request) - counts.input


def _generous(request: Request) -> int:
    tools = [json.dumps([tool.name, tool.description, dict(tool.parameters)]) for tool in request.tools]
    images = sum(len(m.images) for m in request.messages if not isinstance(m, AssistantMessage))
    texts = (*_texts(request), *tools)
    return sum(len(_GENEROUS.findall(text)) + _PER_MESSAGE for text in texts) + images * _PER_IMAGE


def _fewest(request: Request) -> float:
    texts = (*_texts(request), *(tool.description for tool in request.tools))
    return 0.9 * sum(len(_FEWEST.findall(text)) for text in texts)


def _texts(request: Request) -> Iterator[str]:
    yield request.system
    for message in request.messages:
        yield message.text
        if isinstance(message, AssistantMessage):
            yield from (call.arguments for call in message.tool_calls)
