"""The policy and the model as they stood when a run began. It is all that a worker goes by."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from ..core.errors import AgentError, SettingsError
from ..core.events import Notice
from ..core.host import as_command
from ..core.settings import AgentSettings, Layer, Project
from ..permissions.gate import Gate
from ..permissions.locations import working_folder
from ..providers.remote import RemoteModel
from ..providers.table import LOCAL
from ..python_host import PythonHost, log_warnings
from ..shield.guard import Guard
from ..system.loop import worker_loop
from ..tools.mcp.config import parse

if TYPE_CHECKING:
    from ..agent import Agent

# These are replaced by the endpoint that they led to, and what it may be sent.
ROUTE_SETTINGS = frozenset({"model", "base_url", "api_key", "api_key_command", "headers"})
# An MCP server's entry can hold a credential.
_LEFT_OUT = {*ROUTE_SETTINGS, "mcp_servers"}
_KEY_VARIABLES = tuple(f"CODEAGENT_API_KEY{end} in the environment" for end in ("", "_COMMAND"))


@dataclass(frozen=True)
class PolicySnapshot:
    """`route` names the model and its endpoint. `own_tools` are the user's, which rules may name.

    With `key_from_variable`, a worker looks for CODEAGENT_API_KEY, or its command, in its own environment.
    """

    layers: tuple[Layer, ...]
    route: Layer
    key_from_variable: bool
    project: Project
    folder: Path
    instructions: str
    own_tools: tuple[str, ...]
    import_path: tuple[str, ...]


@dataclass(frozen=True)
class WorkerSecrets:
    """Only for processes that we start ourselves. `secrets` are to be kept from the model."""

    route: Mapping[str, Any] = field(repr=False)
    mcp_servers: Mapping[str, Any] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)


def check_no_shield(next_level: str = "off") -> None:
    if next_level != "off" or Guard.has_shield():
        raise AgentError(
            "A team cannot run while the Data Shield is on: the Shield follows the data in this process, and "
            "cannot go with it to a worker. Subagents share the Shield, so ask the agent to use those."
        )


def freeze(
    agent: Agent, own: Layer, *, elsewhere: bool, budgeted: bool
) -> tuple[PolicySnapshot, WorkerSecrets]:
    """Raises AgentError if a worker would be held to less than this agent is."""
    settings, project = agent.settings(own), agent.configuration.project
    check_no_shield(agent.guard.next_level(settings))
    if agent.workspace is None:
        raise AgentError(
            "A team cannot start from an agent with `builtin_tools=False`, because workers have the built-in "
            "tools. Pass another agent, and narrow it with `tool_sets` or `deny`."
        )
    if agent.player():
        raise AgentError(
            "A team cannot start during a replay: its workers would ask a live model. "
            f"Run `{as_command('replay off')}` first."
        )
    if hooks := agent.hooks.names:
        raise AgentError(
            f"A team cannot start, because the Python hook `{hooks[0]}` cannot be carried to a worker. "
            "Remove it, or write it as a command hook in your settings."
        )
    if callable(settings.azure_token_provider):
        raise AgentError(
            "A team cannot start, because the function in `azure_token_provider`, from "
            f"{settings.source('azure_token_provider')}, cannot be carried to a worker. Set it to True, "
            "and each worker signs in by itself."
        )
    tools = agent.toolbox.local(log_warnings, agent.guard).values()
    Gate(settings, project).check_rules(tools)
    model = _connect(agent, settings)
    if budgeted and not model.info.priced:
        raise AgentError(
            f"The cost of {model.info.name} is unknown, so the team's `max_cost` cannot be kept."
        )
    route, private = _route(model, settings)
    if elsewhere:
        _check_reachable_without(private, model)
        _mention_servers(settings, own)
    agent.guard.refresh()
    snapshot = PolicySnapshot(
        tuple(_carried(layer, agent) for layer in settings.layers),
        route,
        model.credential.source.endswith(_KEY_VARIABLES),
        project,
        working_folder(),
        agent.guard.redact(agent.instructions),
        tuple(tool.name for tool in tools if tool.group == "custom"),
        tuple(str(Path(entry).resolve()) for entry in sys.path),
    )
    return snapshot, WorkerSecrets(private, _copied(settings.mcp_servers), _secrets(agent, settings))


def _mention_servers(settings: AgentSettings, own: Layer) -> None:
    why = "An MCP server's entry can hold a credential, so none is sent to your executor"
    if own.values.get("mcp_servers"):
        raise AgentError(f"{why}. Use the default executor, or leave out `mcp_servers`.")
    if settings.mcp_servers and "mcp" in settings.tool_sets:
        names = ", ".join(f"`{name}`" for name in settings.mcp_servers)
        log_warnings(Notice(f"{why}. Its workers run without the tools of {names}.", "warning"))


def _secrets(agent: Agent, settings: AgentSettings) -> frozenset[str]:
    """Those that a worker would not find in its environment, but could come upon in a variable or a file."""
    found = set(agent.guard.known_secrets())
    for name, given in settings.mcp_servers.items():
        with suppress(SettingsError):
            if server := parse(name, given, os.environ):
                found |= server.secrets()
    return frozenset(found)


def _connect(agent: Agent, settings: AgentSettings) -> RemoteModel:
    """Here, so that a missing model or key fails once, and the key is one that this endpoint may have."""
    connecting = agent.connections.connect(settings, PythonHost(log_warnings, None))
    model = asyncio.run_coroutine_threadsafe(connecting, worker_loop()).result()
    assert isinstance(model, RemoteModel)
    return model


def _route(model: RemoteModel, settings: AgentSettings) -> tuple[Layer, dict[str, Any]]:
    target, endpoint = model.target, model.endpoint
    if target.provider is LOCAL:
        return Layer(target.source, {"model": settings.model or "local"}), {}
    credential = model.credential
    private: dict[str, Any] = {"api_key": credential.key} if credential.key else {}
    if credential.token and credential.token.setting:
        name, given = credential.token.setting
        private[name] = _PickledFunction.of(given, credential.source) if callable(given) else given
    if credential.headers:
        private["headers"] = dict(credential.headers)
    if endpoint.query:
        private["base_url"] = f"{endpoint}?{endpoint.query}"
    return Layer(target.source, {"model": target.name, "base_url": str(endpoint)}), private


@dataclass(frozen=True)
class _PickledFunction:
    """Plain pickle, which an assignment goes by, cannot carry a function that a notebook defines."""

    data: bytes = field(repr=False)

    @classmethod
    def of(cls, function: object, source: str) -> _PickledFunction:
        try:
            return cls(cloudpickle.dumps(function))
        except Exception as error:
            raise AgentError(
                f"A team cannot start, because {source}, which gives the key, cannot be carried to a worker "
                f"({type(error).__name__}). Use `api_key_command`."
            ) from None

    @cached_property
    def _function(self) -> Any:
        return cloudpickle.loads(self.data)

    def __call__(self) -> object:
        return self._function()

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return type(self), (self.data,)


def _check_reachable_without(private: Mapping[str, Any], model: RemoteModel) -> None:
    if "headers" in private:
        raise AgentError(
            "`headers` may hold a key, so they are not sent to your executor. Use the default executor."
        )
    if "base_url" in private:
        raise AgentError(
            "The endpoint's URL has a query, which may hold a key, so it is not sent to your executor. "
            "Use the default executor, or a URL without one."
        )
    if private and not model.credential.source.endswith(" in the environment"):
        raise AgentError(
            f"The key comes from {model.credential.source}, and no key is sent to your executor. Set it as "
            "an environment variable, here and where the workers run, or use the default executor."
        )


def _copied(value: object) -> Any:
    """So that changing a list later changes nothing here."""
    return json.loads(json.dumps(value, default=list))


def _carried(layer: Layer, agent: Agent) -> Layer:
    values: dict[str, Any] = {}
    for name, value in layer.values.items():
        if name in _LEFT_OUT or callable(value):
            continue
        values[name] = _copied(value)
        if agent.guard.redact_json(values[name]) != values[name]:
            raise AgentError(
                f"A team cannot start, because `{name}`, from {layer.source}, holds a secret, and workers "
                "are sent none. Take it out."
            )
    return Layer(layer.source, values, layer.place)
