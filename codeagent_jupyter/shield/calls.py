"""The Shield's judgement of a call before it runs, and of which files a running tool may open."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import Denied
from ..core.tools import Access, Arguments, Tool
from .ingress import REACHES, read_arguments, read_command, read_python
from .state import Shield
from .written import is_older

_OUR_GROUPS = ("python", "files", "notebook", "shell", "web", "ask", "skills", "agents")
_INSTEAD = "For a table, use DescribeData and Query. Otherwise the user can open it, or your code can."


def is_ours(tool: Tool, *names: str) -> bool:
    """An agent with no built-in tools may have a tool of its own by one of their names."""
    return tool.group in _OUR_GROUPS and (not names or tool.name in names)


def code_of(tool: Tool, arguments: Arguments) -> str:
    if tool.python:
        return tool.python_in(arguments) or ""
    subject = tool.subject
    runs = subject and (subject.kind == "command" or subject.argument == "code")
    return str(arguments.get(subject.argument, "")) if subject and runs else ""


def path_of(tool: Tool, arguments: Arguments, access: Access) -> Path | None:
    if tool.subject is None or tool.subject.kind != "path":
        return None
    return access.resolve(arguments.get(tool.subject.argument) or ".")


def call_concerns(tool: Tool, arguments: Arguments, shield: Shield) -> tuple[str, ...]:
    files = {path.name for path in shield.coverage.paths}
    files |= {
        os.path.basename(name) for name, held in shield.holdings.latest.items() if os.path.isabs(held.target)
    }
    code = code_of(tool, arguments)
    if tool.subject and tool.subject.kind == "command":
        return read_command(code, files)
    # Only an insert heeds `cell_type`: a replaced cell keeps its own.
    is_prose = (arguments.get("action"), arguments.get("cell_type")) == ("insert", "markdown")
    if is_ours(tool, "EditNotebook") and not is_prose:
        # The user may run the cell, and then nothing reads it first.
        code = arguments.get("source", "")
    elif is_ours(tool, "Write", "Edit") and str(arguments["file_path"]).endswith((".py", ".sh", ".ipy")):
        # A script does its harm when it is run, and its path is all that can be seen of it then.
        code = str(arguments.get("content") or arguments.get("new_string") or "")
    if code:
        return read_python(code)
    return () if is_ours(tool) else read_arguments(json.dumps(arguments, ensure_ascii=False), files)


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
    if shield.coverage.closes(path):
        raise Denied(f"The Shield protects that path{_why(path, shield)}. {_INSTEAD}")
    ours = path.is_relative_to(home) or ".codeagent" in path.parts
    return (REACHES,) if ours and tool.capability != "read" else ()


def _why(path: Path, shield: Shield) -> str:
    if shield.coverage.registers(path):
        return ""
    if shield.coverage.written.holds(path):
        return ", since it was written by code that could reach protected data"
    if absent := shield.holdings.absent:
        return f" until {min(absent)} is loaded"
    return ", since it may hold the protected data"


@dataclass(frozen=True)
class ShieldedAccess:
    """The gate's access, less the protected files, which a search neither opens nor lists."""

    gate: Access
    shield: Shield

    def resolve(self, path: str) -> Path:
        return self.gate.resolve(path)

    def may_read(self, path: Path, *, under: Path) -> bool:
        return not self.shield.coverage.closes(Path(os.path.realpath(path))) and self.gate.may_read(
            path, under=under
        )

    def names_host(self, host: str) -> bool:
        return self.gate.names_host(host)

    def may_redirect(self, url: str, *, origin: str) -> bool:
        return self.gate.may_redirect(url, origin=origin)
