"""Every setting, how layers of them add up, and the project that they are for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from traitlets import Bool, Callable, Dict, Enum, Float, Int, List, TraitError, Unicode, Union
from traitlets.config import Configurable

from .errors import SettingsError

MODES = ("default", "accept_edits", "plan", "bypass", "auto", "dont_ask", "bubble")
POLICIES = ("allow", "ask", "deny")
CAPABILITIES = ("read", "write", "exec", "net")
TOOL_SETS = ("python", "files", "notebook", "shell", "web", "ask", "skills", "agents", "custom", "mcp")

_ADDED = ("allow", "ask", "deny", "expected_tools")
_MERGED = ("capability_policy", "tool_policy", "mcp_servers")


@dataclass(frozen=True)
class Project:
    """Real, absolute paths, fixed at load. `root` is None where there is no project, as in the home folder.

    `start` is the starting folder and `home` is `CODEAGENT_HOME`.
    """

    root: Path | None
    start: Path
    home: Path

    @property
    def folder(self) -> Path:
        """The project's folder, or the starting one where there is no project."""
        return self.root or self.start


@dataclass(frozen=True)
class Layer:
    """The settings from one place, by trait name. `source` names the place as the user knows it.

    `place` is what decisions go by: a key from the environment was not set with a project's files in view.
    """

    source: str
    values: Mapping[str, Any] = field(repr=False)
    place: Literal["user", "project", "environment"] = "user"


class AgentSettings(Configurable):
    """The agent's settings. Change one with `%config AgentSettings.NAME = VALUE`."""

    model = Unicode("", help="`provider:model`, `local`, or a bare name with `base_url`.").tag(config=True)
    fast_model = Unicode("", help="The model for summaries and `auto` mode.").tag(config=True)
    base_url = Unicode("", help="The endpoint, if not the provider's usual one.").tag(config=True)
    api_key = Unicode("", help="The key for that endpoint.").tag(config=True)
    azure_token_provider = Union(
        [Bool(False), Callable()],
        help="Sign in to Azure with Entra ID: True, or a function that gives a token.",
    ).tag(config=True)
    allowed_endpoints = List(
        Unicode(), default_value=None, allow_none=True, help="The only endpoints that may be used."
    ).tag(config=True)
    reasoning_effort = Unicode("", help="Passed to models that reason, such as `low`.").tag(config=True)
    max_context_tokens = Int(None, min=1, allow_none=True, help="The model's window.").tag(config=True)
    max_output_tokens = Int(None, min=1, allow_none=True, help="The longest reply.").tag(config=True)
    full_summary = Bool(True, help="Summarize even the newest round, if it cannot fit.").tag(config=True)
    session_storage = Enum(("full", "presentation", "none"), "full", help="What sessions store.").tag(
        config=True
    )
    stall_seconds = Float(300.0, min=0.01, help="How long a reply may stay silent.").tag(config=True)
    max_rounds = Int(50, min=1, help="The most requests in one turn.").tag(config=True)
    max_cost = Float(None, min=0, allow_none=True, help="The most USD for one turn.").tag(config=True)

    mode = Enum(MODES, "default", help="What runs without asking.").tag(config=True)
    allow = List(Unicode(), help="Rules for calls that run without asking.").tag(config=True)
    ask = List(Unicode(), help="Rules for calls that always ask.").tag(config=True)
    deny = List(Unicode(), help="Rules for calls that never run.").tag(config=True)
    tool_sets = List(Enum(TOOL_SETS), list(TOOL_SETS), help="The enabled tool sets.").tag(config=True)
    capability_policy = Dict(
        Enum(POLICIES), key_trait=Enum(CAPABILITIES), help="allow, ask or deny, by capability."
    ).tag(config=True)
    tool_policy = Dict(Enum(POLICIES), key_trait=Unicode(), help="allow, ask or deny, by tool.").tag(
        config=True
    )
    expected_tools = List(Unicode(), help="Tools that rules may name before they exist.").tag(config=True)
    lean = Bool(None, allow_none=True, help="Offer few tools. Default: for small windows.").tag(config=True)
    citations = Bool(False, help="Cite tool results, and mark numbers that none holds.").tag(config=True)
    hooks = Dict(help="Hook commands, by event.").tag(config=True)
    mcp_servers = Dict(help="MCP servers, by name.").tag(config=True)
    shield = Dict(help="What the Data Shield protects, and how.").tag(config=True)
    untrusted = Bool(False, help="Marks a layer from a project file that is not trusted yet.")

    layers: tuple[Layer, ...] = ()

    @classmethod
    def from_layers(cls, layers: Sequence[Layer]) -> AgentSettings:
        """Later layers win, but rule lists add up and mappings merge.

        `hooks`, `shield` and `allowed_endpoints` hold in every layer that sets them: read those with `each`.
        """
        settings = cls()
        settings.layers = tuple(layers)
        for layer in layers:
            for name, value in layer.values.items():
                earlier = getattr(settings, name)
                try:
                    setattr(settings, name, value)
                except TraitError as error:
                    raise SettingsError(f"{layer.source}: {error}") from None
                if name in _ADDED:
                    setattr(settings, name, [*earlier, *value])
                elif name in _MERGED:
                    setattr(settings, name, {**earlier, **value})
        return settings

    def under(self, layer: Layer) -> AgentSettings:
        """These settings, with one more layer on top."""
        return self.from_layers([*self.layers, layer])

    def each(self, name: str) -> list[tuple[Any, str]]:
        """The value and source from every layer that sets `name`, earliest first."""
        return [(layer.values[name], layer.source) for layer in self.layers if name in layer.values]

    def source(self, name: str) -> str:
        """Where the winning value of `name` came from."""
        found = self.each(name)
        return found[-1][1] if found else "the default"
