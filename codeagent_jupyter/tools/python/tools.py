"""RunPython and DescribeData."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING

from ...core.artifacts import Artifact, artifact
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ...system.loop import on_caller
from ...workspace.variables import Workspace
from ..decorator import tool

if TYPE_CHECKING:
    from .interpreter import Interpreter


def python_tools(workspace: Workspace) -> list[Tool]:
    @cache
    def interpreter() -> Interpreter:
        from .interpreter import Interpreter

        return Interpreter(workspace.namespace, workspace.shell)

    def run(code: str, context: ToolContext) -> ToolResult:
        python = interpreter()
        try:
            return python.run(code, context.output, context.environ, context.may_tell, context.redact)
        finally:
            workspace.ran.append(python.last)

    @tool(
        name="RunPython",
        capability="exec",
        group="python",
        subject=Subject("text", "code"),
        editable="code",
        python="code",
        view=_view,
    )
    async def run_python(code: str, context: ToolContext) -> ToolResult:
        """Run Python in the user's live session. Their variables are already defined, and yours stay.
        Returns what is printed, the last expression's value and plots. Magics and await work."""
        return await on_caller(partial(run, code, context))

    @tool(name="DescribeData", capability="read", group="python", subject=Subject("text", "name"))
    def describe_data(name: str, context: ToolContext) -> ToolResult:
        """Describe a variable by its name. For a dataframe: size, columns, types, missing values,
        ranges and first rows."""
        from .describe import describe

        return describe(name, workspace.namespace, context.redact)

    return [run_python, describe_data]


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    return artifact("code", {"code": arguments["code"], "language": "python"})
