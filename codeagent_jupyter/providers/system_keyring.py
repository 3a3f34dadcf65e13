"""Keys in the system's keyring, each under the endpoint that it is for. A call may wait for an unlock."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..core.errors import ProviderError
from .resolution import Endpoint

SERVICE = "codeagent-jupyter"


def _backend() -> Any:
    """The best one that the library recommends. Those that write a plain file rank below 1."""
    with suppress(Exception):
        import keyring

        chosen = keyring.get_keyring()
        return next((each for each in getattr(chosen, "backends", [chosen]) if each.priority >= 1), None)
    return None


def name() -> str:
    """What the keyring is called, or nothing if there is none."""
    backend = _backend()
    return backend.name if backend else ""


def read(endpoint: Endpoint) -> str:
    # If it is locked or gone, the key is asked for.
    with suppress(Exception):
        return _backend().get_password(SERVICE, str(endpoint)) or ""
    return ""


def save(endpoint: Endpoint, key: str) -> None:
    try:
        _backend().set_password(SERVICE, str(endpoint), key)
    except Exception as error:
        raise ProviderError(f"The keyring did not take the key ({type(error).__name__}).") from None


def remove(endpoint: Endpoint) -> None:
    if read(endpoint):
        try:
            _backend().delete_password(SERVICE, str(endpoint))
        except Exception as error:
            raise ProviderError(f"The old key is still in the keyring ({type(error).__name__}).") from None
