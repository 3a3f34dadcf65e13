"""The kernel's own configuration, and its link to `%config`."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

from traitlets.config import Config
from traitlets.config.loader import DeferredConfig, LazyConfigValue

from ..core import settings
from ..core.errors import SettingsError
from .configuration import Configuration
from .layers import TRAITS, checked
from .project import find_project

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

SOURCE = "%config AgentSettings"

_attached: Configuration | None = None


# `%config` finds its target by class name.
class AgentSettings(settings.AgentSettings):
    """The agent's settings. Change one with `%config AgentSettings.NAME = VALUE`."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        self.configuration = configuration

    def update_config(self, config: Config) -> None:
        """Take every assignment, even of a default value, which a trait observer would miss."""
        errors = self.take(config)
        if errors:
            raise errors[0]

    def take(self, config: Config) -> list[SettingsError]:
        errors = []
        for name, given in config.get("AgentSettings", {}).items():
            try:
                value = checked(name, self._evaluated(name, given), SOURCE)
            except SettingsError as error:
                # IPython only logs what `%config` raises, and a dropped deny rule must stop the turn.
                self.configuration.refuse(name, error)
                errors.append(error)
            else:
                setattr(self, name, value)
                self.configuration.set(name, value, SOURCE)
        return errors

    def _evaluated(self, name: str, value: Any) -> Any:
        """Settle `c.AgentSettings.deny.append(...)` and text from the command line."""
        if name in TRAITS and isinstance(value, LazyConfigValue):
            return value.get_value(copy(getattr(self, name)))
        if name in TRAITS and isinstance(value, DeferredConfig):
            return value.get_value(TRAITS[name])
        return value


def attach(shell: InteractiveShell) -> Configuration:
    """Fix the project and make `%config AgentSettings` work. A second call changes nothing."""
    global _attached
    configurables: list[Any] = shell.configurables
    overrides = next((item for item in configurables if isinstance(item, AgentSettings)), None)
    if overrides is None:
        overrides = AgentSettings(Configuration(find_project()))
        overrides.take(shell.config)
        configurables.append(overrides)
    _attached = overrides.configuration
    return _attached


def attached() -> Configuration | None:
    """The kernel's configuration, once the extension is loaded."""
    return _attached
