"""The embedded model: llama.cpp's server on loopback, started on demand and shared between kernels."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from ...core.errors import ProviderError
from ...core.host import Host, as_install
from .sources import HubFile, check_gguf, parse_spec

DEFAULT_WINDOW = 16_384

_EXTRA = ("xllamacpp", "huggingface_hub")


@dataclass(frozen=True)
class LocalServer:
    """A running server. `window` is the one that it really has, in tokens."""

    base_url: str
    api_key: str = field(repr=False)
    name: str
    window: int


async def serve(spec: str, home: Path, host: Host, window: int | None) -> LocalServer:
    """Join the server for a model, first downloading or starting it if need be. Cheap when it is running.

    `spec` is "" for the default model, a GGUF file's path, or `owner/repo/file.gguf` on the hub.
    """
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise ProviderError(
            f"The local model needs {', '.join(missing)}. "
            f"Install the extra with `{as_install(extra='local')}`, then try again."
        )
    from .download import fetch
    from .launch import join

    source = parse_spec(spec)
    try:
        model = await fetch(source, home, host) if isinstance(source, HubFile) else source
        check_gguf(model)
        state = await join(model, window or DEFAULT_WINDOW, home, host)
    except OSError as error:
        raise ProviderError(f"The local model could not be set up: {error}.") from None
    return LocalServer(state["url"] + "/v1", state["key"], model.stem, state["window"])
