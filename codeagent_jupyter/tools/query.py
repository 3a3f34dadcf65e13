"""Query: read-only SQL on frames, data files and databases."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..core.artifacts import Artifact, artifact
from ..core.errors import ToolError
from ..core.tools import Arguments, DataRead, Tool, ToolContext, ToolResult
from ..workspace.variables import Workspace, user_variables
from .decorator import tool
from .stats import stats_tools

if TYPE_CHECKING:
    from ..sql.checking import CheckedQuery
    from ..sql.engine import Result
    from ..sql.querying import QueryPlan
    from ..sql.results import Hold

_MOST_REMEMBERED = 100


class QueryPlanner:
    """For a tool with the arguments `sql` and `source`: what runs reads exactly what the gate last judged."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._judged: dict[tuple[str, str | None], tuple[DataRead, ...]] = {}

    def reads(self, arguments: Arguments) -> tuple[DataRead, ...]:
        """For `Tool.reads`. A faulty query reads nothing, so that it is shown as SQL before it fails."""
        key = arguments["sql"], arguments.get("source")
        try:
            reads = self._plan(*key).source.reads
        except ToolError:
            reads = ()
        self._judged.pop(key, None)
        self._judged[key] = reads
        if len(self._judged) > _MOST_REMEMBERED:
            del self._judged[next(iter(self._judged))]
        return reads

    def judged(self, sql: str, source: str | None) -> QueryPlan:
        plan = self._plan(sql, source)
        if plan.source.reads != self._judged.get((sql, source)):
            raise ToolError("What the query reads changed after it was allowed. Send it again.")
        note_database(self._workspace, source or "")
        return plan

    def holding(self, sql: str, source: str | None, result: Result) -> Hold:
        """Lets the user's table reach the rows that the result lacks."""
        from ..sql.paging import rerun_of
        from .results.paging import hold_rows

        reads = self._judged.get((sql, source), ())
        rerun = (
            rerun_of(partial(self._plan, sql, source), reads, result.columns) if result.truncated else None
        )
        return partial(hold_rows, rerun=rerun)

    def completing(self, tool: Tool) -> Tool:
        """Small models leave `source` out. It is filled in before the call is shown, judged and recorded."""

        def validate(given: Arguments) -> Arguments:
            from ..sql.querying import implied_source

            arguments, workspace = tool.validate(given), self._workspace
            if arguments.get("source"):
                return arguments
            variables = user_variables(workspace.namespace)
            source = implied_source(arguments["sql"], variables, workspace.database_files)
            return {**arguments, "source": source} if source else arguments

        return replace(tool, validate=validate)

    def _plan(self, sql: str, source: str | None) -> QueryPlan:
        from ..sql.querying import plan

        return plan(sql, source, user_variables(self._workspace.namespace), self._workspace.database_files)


def query_tools(workspace: Workspace) -> list[Tool]:
    planner = QueryPlanner(workspace)

    @tool(name="Query", capability="read", group="python", editable="sql", view=sql_view)
    async def query(sql: str, context: ToolContext, source: str | None = None) -> ToolResult:
        """Run one read-only SQL SELECT. Dataframes are tables, by variable name. So are CSV, Parquet, JSON
        and Excel files, by quoted path or glob. The dialect is DuckDB's, or else that of `source`.

        Args:
            source: Only for a database: its connection variable, or the path of a SQLite or DuckDB file
        """
        from ..sql.labels import with_labels
        from ..sql.results import for_paging, query_result

        def run(checked: CheckedQuery) -> Result:
            result = for_paging(checked.run)
            # A database's table may be too large to scan for a hint.
            return result if source else with_labels(result, checked.tree, checked.engine.run)

        result = await planner.judged(sql, source).checked(run)
        return query_result(result, context.redact, planner.holding(sql, source, result))

    tools = [replace(query, reads=planner.reads), *stats_tools(planner.reads, planner.judged)]
    return [planner.completing(each) for each in tools]


def note_database(workspace: Workspace, name: str) -> None:
    """Remember a database file that a call was allowed to open."""
    from ..sql.kinds import is_database

    path = os.path.expanduser(name)
    if name not in workspace.namespace and is_database(name, {}) and os.path.isfile(path):
        known = (os.path.realpath(os.path.expanduser(each)) for each in workspace.database_files)
        if os.path.realpath(path) not in known:
            workspace.database_files.append(name)


def sql_view(arguments: Arguments, context: ToolContext) -> Artifact:
    title = f"In {source}" if (source := arguments.get("source")) else ""
    return artifact("code", {"code": arguments["sql"], "language": "sql"}, title=title)
