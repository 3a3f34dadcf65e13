"""Reading settings into layers, from files and the environment. What is not understood is an error."""

from __future__ import annotations

import difflib
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from traitlets import Dict, Enum, Float, Int, List, TraitError, TraitType

from ..core.errors import SettingsError
from ..core.settings import AgentSettings, Layer
from ..core.shield_policy import check_block

TRAITS: dict[str, TraitType[Any, Any]] = AgentSettings.class_traits(config=True)

_MODE_SPELLINGS = {"acceptEdits": "accept_edits", "bypassPermissions": "bypass", "dontAsk": "dont_ask"}


def checked(name: str, value: object, source: str, *, key: str | None = None) -> Any:
    """The value as the setting `name` holds it. `key` is the name as the user wrote it."""
    if name not in TRAITS:
        raise unknown_key(name, TRAITS, source)
    if name == "mode" and isinstance(value, str):
        value = _MODE_SPELLINGS.get(value, value)
    trait = TRAITS[name]
    settings = AgentSettings()
    try:
        if _is_coerced(trait, value):
            raise TraitError
        setattr(settings, name, value)
    except TraitError:
        # Free text and mappings can hold keys, so only a choice from a fixed list is quoted back.
        given = f", not {value!r:.200}" if _choices(trait) else ""
        raise SettingsError(f"{source}: {key or name} must be {_expected(trait)}{given}.") from None
    if name == "shield":
        check_block(settings.shield, source)
    return getattr(settings, name)


def unknown_key(key: str, known: Iterable[str], source: str, noun: str = "setting") -> SettingsError:
    names = sorted(known)
    close = difflib.get_close_matches(key[:100], names, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"The {noun}s are: {', '.join(names)}."
    return SettingsError(f"{source}: {key!r:.100} is not a {noun}. {advice}")


def _is_coerced(trait: TraitType[Any, Any], value: object) -> bool:
    """Whether traitlets would accept this value while reading it as something else."""
    if isinstance(trait, Int | Float):
        return isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value))
    return isinstance(trait, List) and isinstance(value, str)


def _choices(trait: object) -> str:
    if isinstance(trait, Enum):
        return ", ".join(trait.values or ())
    inner = getattr(trait, "_trait", None) or getattr(trait, "_value_trait", None)
    return _choices(inner) if inner else ""


def _expected(trait: TraitType[Any, Any]) -> str:
    choices = _choices(trait)
    if isinstance(trait, List):
        return f"a list drawn from {choices}" if choices else "a list of strings"
    if isinstance(trait, Dict):
        keys = _choices(getattr(trait, "_key_trait", None)) or "names"
        return f"a mapping from {keys} to one of {choices}" if choices else "a mapping"
    if isinstance(trait, Int | Float):
        kind = "a whole number" if isinstance(trait, Int) else "a number"
        return kind if trait.min is None else f"{kind}, at least {trait.min}"
    return f"one of {choices}" if choices else trait.info().replace("unicode ", "")


MAX_BYTES = 1_000_000

_PERMISSIONS = {"allow": "allow", "ask": "ask", "deny": "deny", "mode": "defaultMode"}


def file_key(name: str) -> str:
    """How a settings file spells the setting `name`."""
    if name in _PERMISSIONS:
        return f"permissions.{_PERMISSIONS[name]}"
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


_NAMES = {file_key(name): name for name in TRAITS if name != "api_key"}


def read_settings(path: Path) -> Layer | None:
    """The layer from a `settings.json`, or None if there is no such file."""
    document = read_object(path)
    if document is None:
        return None
    source = str(path)
    if "apiKey" in document or "api_key" in document:
        raise SettingsError(
            f"{source}: keys do not belong in settings files. Remove apiKey and set CODEAGENT_API_KEY."
        )
    values = {}
    for key, value in flattened(document, source).items():
        if key not in _NAMES:
            raise unknown_key(key, _NAMES, source)
        values[_NAMES[key]] = checked(_NAMES[key], value, source, key=key)
    return Layer(source, values)


def flattened(document: dict[str, Any], source: str) -> dict[str, Any]:
    """A file's entries, with those inside "permissions" under keys such as `permissions.deny`."""
    permissions = document.pop("permissions", {})
    if not isinstance(permissions, dict):
        raise SettingsError(f'{source}: permissions must be a mapping, such as {{"deny": ["Bash(rm *)"]}}.')
    for key in document:
        if inner := _PERMISSIONS.get(_NAMES.get(key, key)) or (key == "defaultMode" and key):
            raise SettingsError(f'{source}: {key!r} goes inside "permissions", as "{inner}".')
    return document | {f"permissions.{key}": value for key, value in permissions.items()}


def read_mcp(path: Path) -> Layer | None:
    """The layer from a `.mcp.json`, or None if there is no such file."""
    document = read_object(path)
    if document is None:
        return None
    servers = checked("mcp_servers", document.pop("mcpServers", {}), str(path), key="mcpServers")
    if document:
        raise unknown_key(next(iter(document)), ["mcpServers"], str(path))
    return Layer(str(path), {"mcp_servers": servers})


def read_object(path: Path) -> dict[str, Any] | None:
    data = _read_bytes(path)
    if data is None:
        return None
    try:
        document = json.loads(data, object_pairs_hook=_without_duplicates, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise SettingsError(f"{path} is empty. Write {{}} in it, or delete it.") from None
        raise SettingsError(
            f"{path} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            "JSON takes straight double quotes, and no comments or trailing commas."
        ) from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply to be settings.") from None
    except ValueError as error:
        raise SettingsError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise SettingsError(f"{path} must hold one JSON object, in {{ and }}.")
    document.pop("$schema", None)
    return document


def _read_bytes(path: Path) -> bytes | None:
    if is_absent(path):
        return None
    if os.path.lexists(path) and not os.path.isfile(path):
        raise SettingsError(f"{path} is not an ordinary file, or is a broken link. Replace or delete it.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise SettingsError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a settings file.")
    return data


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r:.100} appears twice, which would drop the first. Merge them.")
        found[key] = value
    return found


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value. Use a number.")


_IN_ENVIRONMENT = ("model", "fast_model", "base_url", "api_key_command", "api_key", "max_context_tokens")


def environment_layers(environ: Mapping[str, str]) -> list[Layer]:
    """One layer for each variable that is set, so that a message can name the variable."""
    layers = []
    for name in _IN_ENVIRONMENT:
        variable = f"CODEAGENT_{name.upper()}"
        if text := environ.get(variable, "").strip():
            source = f"{variable} in the environment"
            value = int(text) if name == "max_context_tokens" and text.isdecimal() else text
            layers.append(Layer(source, {name: checked(name, value, source, key="the value")}, "environment"))
    return layers


POLICY_FILE = "codeagent-policy.json"

# Jupyter's own list drops these for JUPYTER_NO_CONFIG, and swaps them for JUPYTER_PLATFORM_DIRS.
_SYSTEM_FOLDERS = {
    "win32": (r"C:\ProgramData\jupyter",),
    "darwin": ("/etc/jupyter", "/usr/local/etc/jupyter", "/Library/Application Support/Jupyter"),
}.get(sys.platform, ("/etc/jupyter", "/usr/local/etc/jupyter", "/etc/xdg/jupyter"))

_searched: dict[str, None] = {}


def note_policy_folders(*others: str) -> None:
    """Each is searched until the process ends, whatever becomes of its variable."""
    folders = [
        *_SYSTEM_FOLDERS,
        os.path.join(sys.prefix, "etc", "jupyter"),
        *os.environ.get("JUPYTER_CONFIG_PATH", "").split(os.pathsep),
        os.environ.get("JUPYTER_CONFIG_DIR", ""),
        *others,
    ]
    _searched.update(dict.fromkeys(os.path.abspath(folder) for folder in folders if folder))


def policy_paths() -> list[Path]:
    """Where a policy may be, the administrator's own folders first. A variable can only add to them."""
    from jupyter_core.paths import jupyter_config_path

    # A noted folder that is closed stops every turn. A closed home must not: it is usual in a container.
    others = (*jupyter_config_path(), os.path.expanduser(os.path.join("~", ".jupyter")))
    note_policy_folders(*(folder for folder in others if os.path.isdir(os.path.join(folder, os.curdir))))
    return [Path(folder, POLICY_FILE) for folder in list(_searched)]


def is_absent(path: Path) -> bool:
    """False also where a closed folder leaves that unknown."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
