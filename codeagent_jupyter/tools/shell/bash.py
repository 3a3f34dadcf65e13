"""Bash: one command, with live output and a time limit."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...core.artifacts import Artifact, artifact
from ...core.errors import ToolError
from ...core.tools import Arguments, Subject, ToolContext, ToolResult
from ...system.processes import kill_group, start, until
from ..decorator import tool
from .output import Output

GRACE_SECONDS = 0.3


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    return artifact("code", {"code": arguments["command"], "language": "bash"})


@tool(name="Bash", group="shell", subject=Subject("command", "command"), view=_view, editable="command")
async def bash(
    context: ToolContext, command: str, timeout: Annotated[float, Field(gt=0, le=3600)] = 120
) -> ToolResult:
    """Run a bash command in the working folder, with no stdin. cd, variables and background jobs end with it.

    Args:
        timeout: Seconds
    """
    process = _start(command, context.access.resolve("."), context.environ)
    assert process.stdout
    output = Output(process.stdout)

    def exited() -> bool:
        if text := output.fresh():
            context.output(text)
        return process.poll() is not None

    try:
        finished = await until(exited, timeout)
        lingered = finished and not await until(output.ended.is_set, GRACE_SECONDS)
    finally:
        try:
            kill_group(process, gently=True)
            await until(lambda: process.poll() is not None and output.ended.is_set(), GRACE_SECONDS)
        finally:
            kill_group(process)
            output.abandon()
            await until(lambda: process.poll() is not None, GRACE_SECONDS)
    exited()

    lines = [output.text()]
    if not finished:
        lines.append(f"[Stopped after {timeout:g} s. If it needs longer, raise `timeout`.]")
    elif process.returncode:
        code = process.returncode
        lines.append(f"[Exit code {code}.]" if code > 0 else f"[Ended by signal {-code}.]")
    if lingered:
        lines.append("[Background jobs end with the command.]")
    failed = not finished or process.returncode != 0
    return ToolResult("\n".join(filter(None, lines)) or "[No output.]", is_error=failed)


def _start(command: str, cwd: Path, environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Run `command` with no input, and both of its outputs on one pipe."""
    try:
        return start(
            [_find_bash(environ), "--noprofile", "--norc", "-c", "--", command],
            cwd=cwd,
            env={"PYTHONUNBUFFERED": "1", **environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"The command could not be started: {error}.") from None


def _find_bash(environ: Mapping[str, str]) -> str:
    """Never another shell: the permission rules read the command as bash."""
    path = environ.get("PATH", os.defpath)
    if sys.platform == "win32":
        # The bash on PATH is usually WSL's, which sees other files.
        git = shutil.which("git", path=path)
        beside = [folder / "bin" / "bash.exe" for folder in Path(git).parents[1:3]] if git else []
        found = next((str(bash) for bash in beside if bash.is_file()), None)
    else:
        found = shutil.which("bash", path=os.defpath) or shutil.which("bash", path=path)
    if not found:
        raise ToolError("bash is not installed (on Windows it comes with Git). Use Python instead.")
    return found
