"""The Shield's judgement of a call before it runs, and of which files a running tool may open."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import Denied
from ..core.tools import Access, Arguments, Tool
from .frames import frames_in
from .ingress import REACHES, Reading, read_arguments, read_command, read_python
from .sources import filled, loads, names_in
from .state import Shield
from .strict import is_older

_OUR_GROUPS = ("python", "files", "notebook", "shell", "web", "ask", "skills", "agents")


def is_ours(tool: Tool, *names: str) -> bool:
    """An agent with no built-in tools may have a tool of its own by one of their names."""
    return tool.group in _OUR_GROUPS and (not names or tool.name in names)


def code_of(tool: Tool, arguments: Arguments) -> str:
    if tool.python:
        return str(arguments.get(tool.python, ""))
    subject = tool.subject
    runs = subject and (subject.kind == "command" or subject.argument == "code")
    return str(arguments.get(subject.argument, "")) if subject and runs else ""


def path_of(tool: Tool, arguments: Arguments, access: Access) -> Path | None:
    if tool.subject is None or tool.subject.kind != "path":
        return None
    return access.resolve(arguments.get(tool.subject.argument) or ".")


def read_call(tool: Tool, arguments: Arguments, shield: Shield) -> Reading:
    holdings = shield.holdings
    files = {path.name for path in shield.paths}
    files |= {os.path.basename(held.name) for held in holdings.latest.values() if os.path.isabs(held.target)}
    code = code_of(tool, arguments)
    if tool.subject and tool.subject.kind == "command":
        return read_command(code, files)
    frames = holdings.indexed
    if code:
        return read_python(code, frames | holdings.computed, files)
    # Only an insert heeds `cell_type`: a replaced cell keeps its own.
    is_prose = (arguments.get("action"), arguments.get("cell_type")) == ("insert", "markdown")
    if is_ours(tool, "EditNotebook") and not is_prose:
        # The user may run the cell, and then nothing reads it first.
        return Reading(read_python(arguments.get("source", ""), frames | holdings.computed, files).concerns)
    if is_ours(tool, "Write", "Edit"):
        # A script does its harm when it is run, and its path is all that can be seen of it then.
        script = str(arguments.get("content") or arguments.get("new_string") or "")
        runnable = str(arguments["file_path"]).endswith((".py", ".sh", ".ipy"))
        return Reading(read_python(script, frames, files).concerns if runnable else ())
    return Reading() if is_ours(tool) else read_arguments(json.dumps(arguments, ensure_ascii=False), files)


def reaches_unindexed(code: str, shield: Shield) -> bool:
    """Whether code can get at rows that are in no index, going by the variables as they are now."""
    holdings = shield.holdings
    names, loaded = names_in(code, holdings.column_names), holdings.code.loaded - _indexed_now(shield)
    return any(loads(names, namespace, loaded) for namespace in shield.namespaces())


def _indexed_now(shield: Shield) -> set[str]:
    """An index outlives its frame, whose name may since have been given to something else."""
    spaces = shield.namespaces()
    return {
        name for name in shield.holdings.indexed if any(any(frames_in(name, s.get(name))) for s in spaces)
    }


class Loading:
    """Follows what one call's code may load. Make it before the code runs."""

    def __init__(self, code: str, shield: Shield) -> None:
        self._shield = shield
        self._names = names_in(code, shield.holdings.column_names)
        self._reaches = reaches_unindexed(code, shield)
        self._filled = filled(code, lambda part: reaches_unindexed(part, shield)) if self._reaches else None
        if self._reaches:
            shield.holdings.code.loaded |= self._names.binds

    def settle(self, *, failed: bool) -> bool:
        """Once the frames are indexed again: whether all that it loaded has an index."""
        if failed:
            return not self._reaches
        if self._reaches and not (self._filled and self._filled <= _indexed_now(self._shield)):
            return False
        self._shield.holdings.code.loaded -= self._names.replaces - (self._filled or frozenset())
        return True


def path_concerns(tool: Tool, path: Path, shield: Shield, home: Path) -> tuple[str, ...]:
    """Raises Denied for a file that is closed to the model."""
    if (
        shield.code_ran_at is not None
        and not is_ours(tool, "Write")
        and not is_older(path, shield.code_ran_at)
    ):
        raise Denied(
            "The Shield is strict, and your code has run. Only a single file that is unchanged since "
            "then can be opened."
        )
    if is_protected(path, shield):
        raise Denied(f"The Shield protects that path. {_instead(path, shield)}")
    ours = path.is_relative_to(home) or ".codeagent" in path.parts
    return (REACHES,) if ours and tool.capability != "read" else ()


def is_protected(path: Path, shield: Shield) -> bool:
    """By identity too, which sees through hard links and a file system that ignores case."""
    places = [path, *path.parents]
    return any(place == root or _same(place, root) for root in shield.paths for place in places)


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return False


def _instead(path: Path, shield: Shield) -> str:
    if shield.policy.strict:
        return "Use DescribeData and Aggregate on the registered tables."
    for held in shield.holdings.latest.values():
        if held.columns and Path(os.path.dirname(held.target), held.name) == path:
            columns = ", ".join(list(held.columns)[:100])
            return f"Load it with RunPython, and summarize it. It has {held.rows:,} rows, with: {columns}."
    return "Load it with RunPython, and print only counts and statistics."


@dataclass(frozen=True)
class ShieldedAccess:
    """The gate's access, less the protected files, which a search neither opens nor lists."""

    gate: Access
    shield: Shield

    def resolve(self, path: str) -> Path:
        return self.gate.resolve(path)

    def may_read(self, path: Path, *, under: Path) -> bool:
        return not is_protected(path, self.shield) and self.gate.may_read(path, under=under)

    def names_host(self, host: str) -> bool:
        return self.gate.names_host(host)

    def may_redirect(self, url: str, *, origin: str) -> bool:
        return self.gate.may_redirect(url, origin=origin)
