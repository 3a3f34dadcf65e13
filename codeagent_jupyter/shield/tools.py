"""The tools that give the model figures while the Shield is on. Their results pass egress untouched."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.artifacts import artifact
from ..core.errors import ToolError
from ..core.tools import Arguments, DataRead, Subject, Tool, ToolContext, ToolResult
from ..sql.kinds import is_database
from ..tools.decorator import tool
from ..tools.python.tools import python_tools
from ..tools.query import QueryPlanner, note_database
from ..tools.stats import Fit, fitting_tools
from ..workspace.variables import Workspace, user_variables
from .cleaning import CHECKED
from .disclosure.tool import checked_query
from .egress import filtered
from .frames import is_frame, is_lazy
from .state import Shield
from .tables import ProtectedTable

if TYPE_CHECKING:
    from ..sql.engine import Table
    from ..sql.stats.methods import Method

_UNREADABLE = "It could not be read, and the Shield withholds the engine's message. Ask the user to check it."
_LISTS_TABLES = re.compile(r"(?<=that Query can read\. ).*", re.DOTALL)
_MADE_BY_CODE = "That file or sheet cannot be read, and the Shield withholds why. Query the frame behind it."


def shield_tools(shield: Shield, workspace: Workspace) -> list[Tool]:
    tools = [
        _describe_data(shield, workspace),
        _aggregate(shield, workspace),
        checked_query(shield, workspace),
        *_stats(shield, workspace),
    ]
    return [_with_names_masked(each, shield) for each in tools]


def _with_names_masked(checked: Tool, shield: Shield) -> Tool:
    """An error can list a file's sheets or a database's tables, which code can name after values."""

    async def run(arguments: Arguments, context: ToolContext) -> ToolResult:
        from ..sql.files import UnreadableFile

        try:
            return await checked.run(arguments, context)
        except ToolError as error:
            coverage, is_unreadable = shield.coverage, isinstance(error, UnreadableFile)
            if not (is_unreadable or _LISTS_TABLES.search(str(error))):
                raise
            reads = checked.reads(arguments) if checked.reads else ()
            is_made = any(coverage.written.holds(Path(e.name).resolve()) for e in reads if e.kind == "file")
            if is_unreadable:
                raise ToolError(_MADE_BY_CODE if is_made else shield.scan(str(error)).text) from None
            if is_made or not all(all(each.values()) for each in coverage.databases.tables.values()):
                raise ToolError(_LISTS_TABLES.sub("DescribeData lists the tables.", str(error))) from None
            raise

    return replace(checked, run=run)


def _describe_data(shield: Shield, workspace: Workspace) -> Tool:
    usual = next(each for each in python_tools(workspace) if each.name == "DescribeData")

    @tool(name="DescribeData", capability="read", group="python", subject=Subject("text", "name"))
    async def describe_data(name: str, context: ToolContext, search: str | None = None) -> ToolResult:
        """Describe a variable by its name, or a data file by its path. For a table: size, columns, types,
        missing values, ranges, common labels and text patterns. For a database: tables, columns and keys.

        Args:
            search: Only the tables and columns with this in their names
        """
        from ..sql.engine import EngineError

        try:
            if result := await _described(shield, workspace, name, search or ""):
                return result
        except EngineError:
            raise ToolError(_UNREADABLE) from None
        try:
            result = await usual.run({"name": name, "search": search}, context)
        except ToolError as error:
            result = ToolResult(str(error), is_error=True)
        return filtered(result, shield.registry.scanner, "result", images=False).result

    return replace(describe_data, reads=usual.reads)


async def _described(shield: Shield, workspace: Workspace, name: str, search: str) -> ToolResult | None:
    """None for what is shown to be open."""
    from ..sql import describing, sources
    from ..sql.engine import Engine
    from ..sql.files import is_data_file
    from ..sql.querying import with_engine
    from ..tools.results.paging import hold_rows
    from .disclosure import profiles
    from .disclosure.tables import protection

    variables = dict(user_variables(workspace.namespace))
    if is_database(name, variables):

        def catalogued(table: Table) -> Table | None:
            return profiles.catalogued(table, shield.protected(name, table), shield.policy.k)

        note_database(workspace, name)
        source = sources.named_source(name, variables)
        return await describing.describe_source(name, source, search, hold_rows, catalogued)
    table: ProtectedTable | None = None
    if name in variables or not is_data_file(name):
        is_table = is_frame(variables.get(name)) or is_lazy(variables.get(name))
        if name not in workspace.namespace and not shield.policy.strict:
            # The usual advice lists the variables, which code can name after values.
            tables = shield.registry.table_names
            raise ToolError(f"There is no variable named {name!r:.100}. The protected tables: {tables}.")
        if not (is_table or shield.policy.strict):
            told = await asyncio.to_thread(shield.outline, name)
            return _text(f"{name}: {told}. Its value is protected.") if told else None
        if (table := await asyncio.to_thread(shield.protected, name)) is None:
            return None
        if table.data is None:
            raise ToolError(table.refusal or f"Give the path of that file: {table.name}.")
        if is_lazy(table.data):
            columns = await asyncio.to_thread(describing.lazy_columns, table.data) or ()
            how = table.refusal or f"It is not computed. {sources.through(name, table.data)}"
            return _text(profiles.outline(name, table, columns, search, how))
        variables = {name: table.data}

    def describe(engine: Engine) -> ToolResult | None:
        found = table or protection(shield, engine.catalog()[0], None, variables)
        if found and found.refusal and not found.columns:
            raise ToolError(found.refusal)
        if found is None:
            return None
        shown = _text(profiles.profile(name, found, engine, shield, search))
        return replace(shown, value=f"{shown.value}\n{CHECKED}")

    return await with_engine(sources.local_source([name], variables), describe)


def _aggregate(shield: Shield, workspace: Workspace) -> Tool:
    planner = QueryPlanner(workspace)

    def query(name: str, source: str | None) -> str:
        parts = name.split(".") if source and is_database(source, workspace.namespace) else [name]
        return "SELECT count(*) FROM " + ".".join('"{}"'.format(part.replace('"', '""')) for part in parts)

    @tool(name="Aggregate", capability="read", group="python", subject=Subject("text", "name"))
    async def aggregate(
        name: str,
        context: ToolContext,
        column: str | None = None,
        by: list[str] | None = None,
        source: str | None = None,
    ) -> ToolResult:
        """Count, mean, std and median of a table's column, for each group. Small groups are left out.

        Args:
            name: The dataframe, data file or table, not a column
            column: A numeric or boolean column. Omit it to count rows
            by: Up to 3 columns. Numbers are put in bands, and dates in periods
            source: Only for a database: its connection variable or path
        """
        from .disclosure.aggregate import aggregate
        from .disclosure.checker import with_checker
        from .disclosure.release import tool_result

        sql, k = query(name, source), shield.policy.k
        release = await with_checker(
            shield, workspace, sql, source, lambda checker: aggregate(checker, k, column, by or ()), planner
        )
        return tool_result(release, context.redact)

    def reads(arguments: Arguments) -> tuple[DataRead, ...]:
        """A rule on DescribeData of a frame does not reach this tool, which has rules of its own."""
        name, source = arguments["name"], arguments.get("source")
        found = planner.reads({"sql": query(name, source), "source": source})
        return tuple(each for each in found if each.kind == "file" or each.concern)

    return replace(aggregate, reads=reads)


def _stats(shield: Shield, workspace: Workspace) -> list[Tool]:
    planner = QueryPlanner(workspace)

    async def prepare(sql: str, source: str | None, method: Method, formula: str | None) -> Fit:
        from .disclosure.checker import with_checker
        from .disclosure.fits import prepared

        in_engine = is_database(source or "", user_variables(workspace.namespace))
        use = partial(prepared, method=method, formula=formula, k=shield.policy.k, in_engine=in_engine)
        return await with_checker(shield, workspace, sql, source, use, planner)

    return [planner.completing(each) for each in fitting_tools(planner.reads, prepare)]


def _text(text: str) -> ToolResult:
    return ToolResult(text, artifacts=(artifact("text", {"text": text}),))
