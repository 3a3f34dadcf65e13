"""RunPython and DescribeData."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ...core.artifacts import Artifact, artifact
from ...core.tools import Arguments, DataRead, Subject, Tool, ToolContext, ToolResult
from ...system.loop import on_caller
from ...workspace.variables import Workspace, user_variables
from ..decorator import tool
from ..query import note_database

if TYPE_CHECKING:
    from ...sql.sources import Source
    from .interpreter import Interpreter


def python_tools(workspace: Workspace) -> list[Tool]:
    @cache
    def interpreter() -> Interpreter:
        from .interpreter import Interpreter

        return Interpreter(workspace.namespace, workspace.shell)

    def run(code: str, context: ToolContext) -> ToolResult:
        python = interpreter()
        try:
            return python.run(
                code, context.output, context.environ, context.may_tell, context.redact, lean=context.lean
            )
        finally:
            if python.failure:
                workspace.failed[context.call_id] = python.failure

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
    async def describe_data(name: str, context: ToolContext, search: str | None = None) -> ToolResult:
        """Describe a variable by its name. For a dataframe: size, columns, types, missing values,
        ranges and first rows. For a connection, or the path of a database file: tables, columns and keys.
        For the path of a CSV, Parquet, JSON or Excel file: size, sheets, columns and first rows.

        Args:
            search: Only the tables and columns with this in their names
        """
        from ...sql.kinds import kind_of
        from ..results.paging import hold_rows
        from .describe import describe

        variables = user_variables(workspace.namespace)
        if source := _database(name, variables):
            from ...sql.describing import describe_source

            note_database(workspace, name)
            return await describe_source(name, source, search or "", hold_rows)
        if source := _data_files(name, variables):
            from ...sql.describing import describe_files

            return await describe_files(name, source, search or "", hold_rows, lean=context.lean)
        if (kind := kind_of(variables.get(name))) and kind.role != "frame":
            from ...sql.describing import describe_lazy

            return await on_caller(partial(describe_lazy, name, variables[name], search or "", hold_rows))
        return await on_caller(partial(describe, name, workspace.namespace, context.redact, search or ""))

    def reads(arguments: Arguments) -> tuple[DataRead, ...]:
        from ...sql.kinds import DataKind, kind_of

        name, variables = arguments["name"], user_variables(workspace.namespace)
        if kind_of(variables.get(name)) == DataKind("polars", "lazy"):
            # polars has no public way to say what a plan scans, short of opening it.
            return (DataRead("variable", name, f"`{name}` is lazy: polars may open files or URLs for it."),)
        source = _database(name, variables) or _data_files(name, variables)
        return source.reads if source else ()

    return [run_python, replace(describe_data, reads=reads)]


def _database(name: str, variables: Mapping[str, Any]) -> Source | None:
    from ...sql.kinds import is_database

    if not is_database(name, variables):
        return None
    from ...sql.sources import named_source

    return named_source(name, variables)


def _data_files(name: str, variables: Mapping[str, Any]) -> Source | None:
    if name in variables or "." not in name:
        return None
    from ...sql.files import is_data_file

    if not is_data_file(name):
        return None
    from ...sql.sources import local_source

    return local_source([name], {})


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    return artifact("code", {"code": arguments["code"], "language": "python"})
