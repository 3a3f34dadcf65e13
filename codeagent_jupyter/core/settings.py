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
_STORAGE = ("full", "presentation", "none")
# The keys of an MCP server's entry that change neither what is started nor where it is reached.
_SERVER_DETAILS = (
    "type",
    "headers",
    "description",
    "disabled",
    "timeout",
    "autoApprove",
    "alwaysAllow",
    "trust",
)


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

    def notes_file(self, scope: str) -> Path | None:
        """Where the notes of the `user` or the `project` are kept."""
        if scope == "user":
            return self.home / "memory.md"
        return self.root and self.root / ".codeagent" / "memory.md"


@dataclass(frozen=True)
class Layer:
    """The settings from one place, by trait name. `source` names the place as the user knows it.

    `place` is what decisions go by: a key from the environment was not set with a project's files in view.
    A `policy` binds all other layers wherever it stands, and has keys of its own that are no traits.
    """

    source: str
    values: Mapping[str, Any] = field(repr=False)
    place: Literal["user", "project", "environment", "policy"] = "user"


class AgentSettings(Configurable):
    """The agent's settings. Change one with `%config AgentSettings.NAME = VALUE`."""

    model = Unicode("", help="`provider:model`, `local`, or a bare name with `base_url`.").tag(config=True)
    fast_model = Unicode("", help="The model for summaries and `auto` mode.").tag(config=True)
    base_url = Unicode("", help="The endpoint, if not the provider's usual one.").tag(config=True)
    api_key = Union(
        [Unicode(), Callable()], help="The key for that endpoint, or a function that gives it."
    ).tag(config=True)
    api_key_command = Unicode("", help="A shell command that prints that key.").tag(config=True)
    headers = Dict(help="More HTTP headers for that endpoint, by name.").tag(config=True)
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
    session_storage = Enum(_STORAGE, "full", help="What sessions store.").tag(config=True)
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
    refused_servers: Mapping[str, str] = {}
    """The MCP servers that were taken out of `mcp_servers`, each with the policy that leaves it out."""
    _limited_by: Mapping[str, str] = {}

    @classmethod
    def from_layers(cls, layers: Sequence[Layer]) -> AgentSettings:
        """Later layers win, but rule lists add up and mappings merge.

        `hooks`, `shield` and `allowed_endpoints` hold in every layer that sets them: read those with `each`.
        Raises SettingsError for a mode that a policy leaves out.
        """
        settings = cls()
        settings.layers = tuple(layers)
        for layer in (each for each in layers if each.place != "policy"):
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
        for policy in settings.policies:
            settings._bind(policy)
        settings._bind_mode()
        return settings

    @property
    def policies(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.place == "policy"]

    def pinned(self, name: str) -> list[tuple[Any, str]]:
        """The value and source from every administrator's policy that sets `name`."""
        found = ((policy.values.get(name), policy.source) for policy in self.policies)
        return [(value, source) for value, source in found if value is not None]

    def check_serving(self) -> None:
        """Raise SettingsError if a policy keeps this kernel closed to outside agents."""
        for policy in self.policies:
            if policy.values.get("serve") is False:
                raise SettingsError(f"Serving an outside agent is turned off by {policy.source}.")
            if policy.values.get("allowed_endpoints") is not None and not policy.values.get("serve"):
                raise SettingsError(
                    f"An outside agent has a model of its own, so serving one is off while {policy.source} "
                    'limits the endpoints. Your administrator can add `"serve": true` there.'
                )

    def _bind(self, policy: Layer) -> None:
        """The gate, the exit and the Shield enforce the keys that are not named here."""
        servers = [*self.mcp_servers.items()]
        for name, value in policy.values.items():
            match name:
                case "ask" | "deny" | "expected_tools":
                    setattr(self, name, [*getattr(self, name), *value])
                case "tool_sets":
                    self._limit(name, [group for group in self.tool_sets if group in value], policy)
                case "max_rounds" | "max_cost" if value is not None:
                    own = getattr(self, name)
                    self._limit(name, value if own is None else min(own, value), policy)
                case "session_storage":
                    self._limit(name, max(self.session_storage, value, key=_STORAGE.index), policy)
                case "citations":
                    self._limit(name, self.citations or value, policy)
                case "allowed_mcp_servers":
                    allowed = [*map(_identity, value)]
                    self._refuse([key for key, each in servers if _identity(each) not in allowed], policy)
                case "capability_policy" if (
                    value.get("net") == "deny" and "allowed_mcp_servers" not in policy.values
                ):
                    # The gate takes any MCP call for `exec`, so it would let these use the network.
                    self._refuse([key for key, each in servers if "url" in _identity(each)], policy)

    def _refuse(self, servers: Sequence[str], policy: Layer) -> None:
        self.mcp_servers = {key: each for key, each in self.mcp_servers.items() if key not in servers}
        self.refused_servers = {**self.refused_servers, **dict.fromkeys(servers, policy.source)}

    def _limit(self, name: str, value: object, policy: Layer) -> None:
        if value != getattr(self, name):
            setattr(self, name, value)
            self._limited_by = {**self._limited_by, name: policy.source}

    @property
    def allowed_modes(self) -> list[str]:
        return [mode for mode in MODES if all(mode in modes for modes, _ in self.pinned("allowed_modes"))]

    @property
    def bypass_forbidden_by(self) -> str:
        """The policy that leaves out `bypass`, and with it the allow rules that would do the same."""
        return next((source for modes, source in self.pinned("allowed_modes") if "bypass" not in modes), "")

    def _bind_mode(self) -> None:
        """A mode that was asked for is never swapped for another, which could allow what it did not."""
        against = [source for modes, source in self.pinned("allowed_modes") if self.mode not in modes]
        if not against:
            return
        allowed = self.allowed_modes
        if not self.each("mode") and (tighter := [mode for mode in ("plan", "dont_ask") if mode in allowed]):
            self.mode, self._limited_by = tighter[0], {**self._limited_by, "mode": against[0]}
            return
        raise SettingsError(
            f"The mode `{self.mode}`, from {self.source('mode')}, is left out of allowedModes in "
            f"{against[0]}. You may use: {', '.join(allowed) or 'none, since the policies share none'}."
        )

    def under(self, layer: Layer) -> AgentSettings:
        """These settings, with one more layer on top."""
        return self.from_layers([*self.layers, layer])

    def each(self, name: str) -> list[tuple[Any, str]]:
        """The value and source from every layer that sets `name`, earliest first."""
        return [(layer.values[name], layer.source) for layer in self.layers if name in layer.values]

    def source(self, name: str) -> str:
        """Where the winning value of `name` came from."""
        found = [each.source for each in self.layers if name in each.values and each.place != "policy"]
        return self._limited_by.get(name) or (found[-1] if found else "the default")


def _identity(server: object) -> dict[str, Any]:
    if not isinstance(server, Mapping):
        return {"malformed": True}
    return {key: value for key, value in server.items() if value and key not in _SERVER_DETAILS}
