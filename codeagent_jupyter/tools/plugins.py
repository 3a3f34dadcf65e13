"""Tools that installed packages add through an entry point."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points

from ..core.tools import Tool

GROUP = "codeagent_jupyter.tools"


def plugin_tools() -> tuple[list[Tool], list[str]]:
    """The tools of every installed package, and a warning for each that was left out.

    An entry point names a tool, a list of tools, or a function that returns either.
    """
    tools: dict[str, Tool] = {}
    warnings = []
    for entry in installed_plugins():
        try:
            loaded = _load(entry)
        except (Exception, SystemExit) as error:
            warnings.append(
                f"The tool plugin `{entry.name}` ({entry.value}) was skipped: "
                f"{type(error).__name__}: {error}. Update or uninstall its package."
            )
            continue
        for tool in loaded:
            if tools.setdefault(tool.name, tool) is not tool:
                warnings.append(f"`{tool.name}` of the plugin `{entry.name}` was skipped: its name is taken.")
    return list(tools.values()), warnings


def installed_plugins() -> list[EntryPoint]:
    """Finding them reads a file of every package, so it is done again only once a folder has changed."""
    return _found(tuple((folder, _changed_at(folder)) for folder in sys.path))


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=1)
def _found(_folders: object) -> list[EntryPoint]:
    return sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value))


def _load(entry: EntryPoint) -> list[Tool]:
    found = entry.load()
    if callable(found) and not isinstance(found, Tool):
        found = found()
    tools = list(found) if isinstance(found, Iterable) else [found]
    if not all(isinstance(tool, Tool) for tool in tools):
        raise TypeError("it gives something other than tools made with @tool")
    return tools
