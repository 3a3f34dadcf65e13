"""What trusting a project would change, and the user's record of having done so."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import SettingsError
from ..core.project import Project
from ..core.settings import AgentSettings, Layer
from ..system.files import write_atomically
from .files import file_key
from .tightening import entries, tightens


@dataclass(frozen=True)
class TrustRequest:
    """`changes` has a line for each entry that waits for trust. `digest` stands for exactly these files."""

    changes: tuple[str, ...]
    digest: str


def digest_of(layers: Sequence[Layer]) -> str:
    """Covers what the files say, so that new line ends or indentation need no new trust."""
    text = json.dumps([[layer.source, layer.values] for layer in layers], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def trust_request(layers: Sequence[Layer], user: AgentSettings) -> TrustRequest | None:
    """None if everything in the project's files applies without trust."""
    changes = tuple(
        _visible(f"{layer.source}: {_change(name, value)}")
        for layer in layers
        for name, value in entries(layer)
        if not tightens(name, value, user)
    )
    return TrustRequest(changes, digest_of(layers)) if changes else None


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
