"""What stands in for settings that name no model: the form's saved answers, or a provider's key variable."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

from ..core.settings import AgentSettings, Layer
from ..system.files import read_json, write_json
from .keys import variable_key
from .resolution import TYPED, Endpoint, forbidden_by, own_endpoint
from .table import PROVIDERS

STARTERS = tuple(row for row in PROVIDERS.values() if row.default_model)

KeyPlace: TypeAlias = Literal["keyring", "memory"]


class SavedChoices:
    """What the user chose and confirmed, kept between kernels. It never holds a key."""

    def __init__(self, home: Path) -> None:
        self._path = home / "providers.json"

    def choice(self) -> Layer | None:
        saved = self._read()
        values = {name: saved[name] for name in ("model", "base_url") if isinstance(saved.get(name), str)}
        return Layer(f"{TYPED}, saved in {self._path}", values) if values.get("model") else None

    def choose(self, layer: Layer) -> None:
        kept = {name: value for name, value in self._read().items() if name not in ("model", "base_url")}
        self._write({**kept, **layer.values})

    def key_place(self, endpoint: Endpoint) -> str | None:
        """Where the key that was typed for an endpoint went, or None if none was."""
        return self._key_places().get(str(endpoint))

    def set_key_place(self, endpoint: Endpoint, place: KeyPlace | None) -> None:
        if place != self.key_place(endpoint):
            places = self._key_places() | {str(endpoint): place}
            self._write({**self._read(), "typed": {url: each for url, each in places.items() if each}})

    def _key_places(self) -> dict[str, str | None]:
        found = self._read().get("typed")
        return found if isinstance(found, dict) else {}

    def confirmed(self) -> list[object]:
        found = self._read().get("confirmed")
        return found if isinstance(found, list) else []

    def confirm(self, endpoint: Endpoint) -> None:
        self._write({**self._read(), "confirmed": [*self.confirmed(), str(endpoint)]})

    def _read(self) -> dict[str, object]:
        # Without the file, the questions are only asked again.
        with suppress(OSError, TypeError, ValueError):
            return read_json(self._path)
        return {}

    def _write(self, saved: dict[str, object]) -> None:
        with suppress(OSError):
            write_json(self._path, saved)


def from_ambient_key(settings: AgentSettings) -> Layer | None:
    """The default model of the first provider whose usual key variable is set."""
    for provider in STARTERS:
        if (key := variable_key(provider)) and not forbidden_by(own_endpoint(provider)[0], settings):
            return Layer(key.source, {"model": provider.name})
    return None
