"""An administrator's policy file, as a layer that can only tighten."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Any

from ..core.errors import SettingsError
from ..core.settings import Layer
from ..core.shield_policy import EVERYTHING, tightening_part
from .layers import checked, file_key, flattened, read_object, unknown_key

_SETTINGS = (
    *("allowed_endpoints", "ask", "deny", "tool_sets", "capability_policy", "tool_policy", "expected_tools"),
    *("shield", "citations", "session_storage", "max_rounds", "max_cost"),
)
_NAMES = {file_key(name): name for name in (*_SETTINGS, "allowed_modes", "allowed_mcp_servers", "serve")}
_SERVER_FORMS = {"url": str, "command": str, "args": list, "env": dict, "cwd": str}


def read_policy(path: Path) -> Layer | None:
    """For a path that is not known to be absent. Raises SettingsError, naming the file and the cause."""
    if closed := next((each for each in reversed(path.parents) if not os.access(each, os.X_OK)), None):
        raise SettingsError(
            f"Nothing runs, because the folder {closed} is closed to you, and an administrator's policy may "
            f"be at {path}. Ask its owner to run `chmod o+x {shlex.quote(str(closed))}`."
        )
    try:
        document = read_object(path)
        if document is None:
            return None
        values = {}
        for key, value in flattened(document, str(path)).items():
            if key not in _NAMES:
                raise unknown_key(key, _NAMES, str(path), "policy key")
            values[_NAMES[key]] = _checked(_NAMES[key], value, str(path))
    except SettingsError as error:
        raise SettingsError(f"Nothing runs until the administrator's policy is corrected. {error}") from None
    # As rules, they hold whatever any other layer allows.
    for tool, decision in values.pop("tool_policy", {}).items():
        values[decision] = [*values.get(decision, ()), tool]
    return Layer(f"the administrator's policy {path}", values, "policy")


def _checked(name: str, value: Any, source: str) -> Any:
    key = file_key(name)
    match name:
        case "serve":
            if not isinstance(value, bool):
                raise SettingsError(f"{source}: serve must be true or false.")
            return value
        case "allowed_modes":
            if not (isinstance(value, list) and value):
                raise SettingsError(f'{source}: {key} must be a list of modes, such as ["default", "plan"].')
            return [checked("mode", mode, source, key=f"each of {key}") for mode in value]
        case "allowed_mcp_servers":
            if not (isinstance(value, list) and all(map(_is_server, value))):
                raise SettingsError(
                    f'{source}: {key} must be a list of entries like {{"url": "https://..."}} or '
                    '{"command": "/path", "args": [...]}, which may have "env" and "cwd".'
                )
            return value
    value = checked(name, value, source, key=key)
    if name.endswith("_policy") and "allow" in value.values():
        raise SettingsError(f"{source}: a policy can only tighten, so {key} takes ask or deny.")
    if name == "allowed_endpoints" and any("?" in entry for entry in value or ()):
        raise SettingsError(f"{source}: {key} cannot pin a URL's query. Leave it out.")
    return _shield(value, source) if name == "shield" else value


def _is_server(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and ("url" in entry) != ("command" in entry)
        and all(isinstance(value, _SERVER_FORMS.get(key, ())) for key, value in entry.items())
    )


def _shield(block: dict[str, Any], source: str) -> dict[str, Any]:
    part = tightening_part(block)
    for key, value in block.items():
        if key not in ("person", "reviewer") and part.get(key) != value:
            raise SettingsError(f"{source}: a policy can only tighten, and shield.{key} would loosen.")
    # Strict alone means everything, and must not come to mean only what a user names.
    return block | {"protect": [EVERYTHING]} if block.get("strict") and not block.get("protect") else block
