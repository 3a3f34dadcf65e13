"""A namespace, with the tools that the model uses on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...core.artifacts import Artifact, artifact
from ...core.caller import on_caller
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from .changes import Changes
from .shells import running_shell

if TYPE_CHECKING:
    from .interpreter import Interpreter
    from .kept import Ran


class Workspace:
    """Where the model's Python runs. The default is IPython's user namespace, or else a fresh one.

    `ran` gets what each call completed. Every turn gives it a list of its own.
    """

    def __init__(self, namespace: dict[str, Any] | None = None) -> None:
        shell = running_shell()
        if namespace is None:
            namespace = shell.user_ns if shell else {}
        self.namespace = namespace
        self.shell = shell if shell and shell.user_ns is namespace else None
        self._changes = Changes(namespace, self.shell)
        self._interpreter: Interpreter | None = None
        self.ran: list[Ran] = []

    def tools(self) -> list[Tool]:
        """RunPython and DescribeData."""
        from ..decorator import tool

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
            return await on_caller(lambda: self._run(code, context))

        @tool(name="DescribeData", capability="read", group="python", subject=Subject("text", "name"))
        def describe_data(name: str) -> ToolResult:
            """Describe a variable by its name. For a dataframe: size, columns, types, missing values,
            ranges and first rows."""
            return self.describe(name)

        return [run_python, describe_data]

    def describe(self, name: str) -> ToolResult:
        """Describe a variable, running none of the user's code. An unknown name gives an error result."""
        from .describe import describe

        return describe(name, self.namespace)

    def changes(self) -> str:
        """What the model has not been told yet: variables, the user's cells and their last error."""
        return self._changes.report()

    def forget(self) -> None:
        """Start a new conversation, which has been told nothing."""
        self._changes = Changes(self.namespace, self.shell)

    def _run(self, code: str, context: ToolContext) -> ToolResult:
        from .interpreter import Interpreter

        self._interpreter = self._interpreter or Interpreter(self.namespace, self.shell)
        try:
            return self._interpreter.run(code, context.output, context.environ, context.may_tell)
        finally:
            self.ran.append(self._interpreter.last)


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    return artifact("code", {"code": arguments["code"], "language": "python"})
