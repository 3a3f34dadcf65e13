"""Which settings apply: every layer in order, and a project's only as far as the user trusts it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import SettingsError
from ..core.settings import POLICIES, AgentSettings, Layer, Project
from ..core.shield_policy import tightening_part
from ..system.files import write_atomically
from .layers import (
    TRAITS,
    checked,
    environment_layers,
    file_key,
    is_absent,
    note_policy_folders,
    policy_paths,
    read_mcp,
    read_settings,
)


class Configuration:
    """The settings of one project: files and environment, read afresh each time, then what the user set."""

    def __init__(self, project: Project) -> None:
        note_policy_folders()  # Now, before a cell can change the environment.
        self.project = project
        self._record = TrustRecord(project)
        self._changes: dict[tuple[str, str], Any] = {}
        self._refused: dict[str, str] = {}

    def load(self, *extra: Layer) -> AgentSettings:
        """The settings as they stand now. Raises SettingsError, naming the place and the cause."""
        self._raise_refused()
        return self.peek(*extra)

    def peek(self, *extra: Layer) -> AgentSettings:
        """As `load`, but a refused setting is left for `load` to report."""
        policies = policy_layers()
        user, project = self._user_layers(), self._project_layers()
        if project and not self._record.holds(_digest_of(project)):
            own = AgentSettings.from_layers(user)
            project = [_tightened(layer, own) for layer in project]
        changes = [Layer(source, {name: value}) for (name, source), value in self._changes.copy().items()]
        environment = environment_layers(os.environ)
        return AgentSettings.from_layers([*user, *project, *environment, *changes, *extra, *policies])

    def set(self, name: str, value: object, source: str) -> None:
        """Change a setting until the process ends, replacing what `source` last set it to."""
        value = checked(name, value, source)
        self._refused.pop(name, None)
        self._changes.pop((name, source), None)
        self._changes[name, source] = value

    def add_rule(self, kind: str, rule: str, source: str) -> None:
        """Add an allow, ask or deny rule until the process ends. Check its form with `parse_rule` first."""
        if kind not in POLICIES:
            raise SettingsError(f"{source}: a rule is allow, ask or deny, not {kind!r}.")
        rules = self._changes.get((kind, source), [])
        if rule not in rules:
            self._changes[kind, source] = checked(kind, [*rules, rule], source)

    def refuse(self, name: str, error: SettingsError) -> None:
        """Make `load` raise an error that could not be raised where the setting was made.

        It does so until the setting is set properly, or just once if there is no such setting.
        """
        self._refused[name] = str(error)

    def untrusted(self) -> TrustRequest | None:
        """What the project's files would change once trusted, or None if nothing is held back."""
        project = self._project_layers()
        if self._record.holds(_digest_of(project)):
            return None
        return _trust_request(project, AgentSettings.from_layers(self._user_layers()))

    def trust(self, digest: str) -> None:
        """Trust the project's files as they were when the request with this digest was shown."""
        if digest != _digest_of(self._project_layers()):
            raise SettingsError(
                "The project's files changed after they were shown. Review and trust them again."
            )
        self._record.save(digest)

    def revoke_trust(self) -> None:
        self._record.remove()

    def _raise_refused(self) -> None:
        if refused := self._refused:
            self._refused = {name: message for name, message in refused.items() if name in TRAITS}
            raise SettingsError(" ".join(refused.values()))

    def _user_layers(self) -> list[Layer]:
        layer = read_settings(self.project.home / "settings.json")
        return [layer] if layer else []

    def _project_layers(self) -> list[Layer]:
        root = self.project.root
        if root is None:
            return []
        layers = [read_mcp(root / ".mcp.json")]
        if root / ".codeagent" != self.project.home:
            names = ("settings.json", "settings.local.json")
            layers += [read_settings(root / ".codeagent" / name) for name in names]
        for layer in layers:
            if layer and "api_key_command" in layer.values:
                raise SettingsError(
                    f"{layer.source}: a project's files cannot set apiKeyCommand, trusted or not. Remove it, "
                    f"and set it in {self.project.home / 'settings.json'} or CODEAGENT_API_KEY_COMMAND."
                )
        return [Layer(layer.source, layer.values, "project") for layer in layers if layer]


def policy_layers() -> list[Layer]:
    """The administrator's policies, read afresh. Raises SettingsError if one cannot be."""
    if not (paths := [path for path in policy_paths() if not is_absent(path)]):
        return []
    from .policy import read_policy

    return [layer for layer in map(read_policy, paths) if layer]


# Until a project is trusted, only what tightens policy applies. A setting not named below waits.
# plan and dont_ask do not tighten each other: plan asks about some reads, and dont_ask runs allowed writes.
_TIGHTER_MODES = {
    "bypass": ("accept_edits", "default", "plan", "dont_ask"),
    "accept_edits": ("default", "plan", "dont_ask"),
    "auto": ("default", "plan", "dont_ask"),
    "default": ("plan", "dont_ask"),
    "bubble": ("plan", "dont_ask"),
}


def _entries(layer: Layer) -> Iterator[tuple[str, Any]]:
    """A layer's settings, with rule lists and mappings split into one entry per item."""
    for name, value in layer.values.items():
        if name in ("allow", "ask", "deny"):
            yield from ((name, [rule]) for rule in value)
        elif isinstance(value, dict):
            yield from ((name, {key: item}) for key, item in value.items())
        else:
            yield name, value


def _tightens(name: str, value: Any, user: AgentSettings) -> bool:
    """Whether this entry permits nothing beyond what the user's own settings do."""
    match name:
        case "deny" | "allowed_endpoints" | "expected_tools":
            return True
        case "ask":
            # Naming a host also lets it be a private address.
            return "domain:" not in value[0]
        case "mode":
            return value == user.mode or value in _TIGHTER_MODES.get(user.mode, ())
        case "tool_sets":
            return set(value) <= set(user.tool_sets)
        case "capability_policy":
            [(capability, policy)] = value.items()
            return bool(
                policy == "deny" or (policy == "ask" and user.capability_policy.get(capability) != "deny")
            )
        case "tool_policy":
            # A tool's own policy overrides its capability's, so even `ask` can lift a deny.
            policies = {*user.tool_policy.values(), *user.capability_policy.values()}
            return "deny" in value.values() or ("ask" in value.values() and "deny" not in policies)
        case "citations":
            return bool(value)
        case "shield":
            return bool(tightening_part(value) == value)
        case "session_storage":
            return value in ("none", user.session_storage) or user.session_storage == "full"
        case "max_rounds" | "max_cost":
            limit = getattr(user, name)
            return limit is None or (value is not None and value <= limit)
    return False


def _tightened(layer: Layer, user: AgentSettings) -> Layer:
    """What applies of a project's file until it is trusted."""
    values: dict[str, Any] = {"untrusted": True}
    for name, value in _entries(layer):
        if name in ("ask", "deny"):
            values.setdefault(name, []).extend(value)
        elif name == "tool_policy" and "ask" in value.values():
            # As a rule it asks just the same, and cannot lift a deny in any layer.
            values.setdefault("ask", []).extend(value)
        elif name == "tool_sets":
            values[name] = [group for group in value if group in user.tool_sets]
        elif name == "shield":
            values[name] = values.get(name, {}) | tightening_part(value)
        elif _tightens(name, value, user):
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    return Layer(layer.source, values, layer.place)


@dataclass(frozen=True)
class TrustRequest:
    """`changes` has a line for each entry that waits for trust. `digest` stands for exactly these files."""

    changes: tuple[str, ...]
    digest: str


def _digest_of(layers: Sequence[Layer]) -> str:
    """Covers what the files say, so that new line ends or indentation need no new trust."""
    text = json.dumps([[layer.source, layer.values] for layer in layers], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _trust_request(layers: Sequence[Layer], user: AgentSettings) -> TrustRequest | None:
    """None if everything in the project's files applies without trust."""
    changes = tuple(
        _visible(f"{layer.source}: {_change(name, value)}")
        for layer in layers
        for name, value in _entries(layer)
        if not _tightens(name, value, user)
    )
    return TrustRequest(changes, _digest_of(layers)) if changes else None


def _change(name: str, value: object) -> str:
    match name, value:
        case "allow", [rule]:
            return f"allow {rule} without asking"
        case "ask", [rule]:
            return f"let {rule} reach a private address, after asking"
        case "hooks", dict():
            return f"run the hook commands {_json(value)}"
        case "mcp_servers", dict():
            return f"start or connect to the MCP server {_json(value)}"
    return f"set {file_key(name)} to {_json(value)}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _visible(text: str) -> str:
    """Spell out characters with which a file could hide or reorder part of a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class TrustRecord:
    """The digest that the user trusted. Each project has its own file, so kernels never race over one."""

    def __init__(self, project: Project) -> None:
        name = hashlib.sha256(os.fsencode(project.folder)).hexdigest()
        self._path: Path = project.home / "trust" / name

    def holds(self, digest: str) -> bool:
        try:
            return self._path.read_bytes() == digest.encode()
        except OSError:
            return False

    def save(self, digest: str) -> None:
        try:
            self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path, digest.encode(), private=True)
        except OSError as error:
            raise SettingsError(f"Trust could not be saved in {self._path}: {error.strerror}.") from None

    def remove(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise SettingsError(f"Trust could not be removed from {self._path}: {error.strerror}.") from None
