"""Query, as the model gets it while the Shield is on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ...core.tools import Tool, ToolContext, ToolResult
from ...tools.decorator import tool
from ...tools.query import QueryPlanner, sql_view
from ...workspace.variables import Workspace

if TYPE_CHECKING:
    from ..state import Shield
    from .checker import Checker
    from .release import Release


def checked_query(shield: Shield, workspace: Workspace) -> Tool:
    planner = QueryPlanner(workspace)

    @tool(name="Query", capability="read", group="python", editable="sql", view=sql_view)
    async def query(sql: str, context: ToolContext, source: str | None = None) -> ToolResult:
        """Run one read-only SQL SELECT. Dataframes are tables, by variable name. So are CSV, Parquet, JSON
        and Excel files, by quoted path or glob. The dialect is DuckDB's, or else that of `source`.
        Protected tables give exact aggregates over groups of people, and never rows.

        Args:
            source: Only for a database: its connection variable, or the path of a SQLite or DuckDB file
        """
        from ...sql.labels import with_labels
        from ...sql.results import for_paging
        from .checker import with_checker
        from .release import tool_result

        def run(checker: Checker) -> Release:
            release = for_paging(checker.release)
            if source:  # A database's table may be too large to scan for a hint.
                return release
            told = with_labels(
                release.told, checker.tree, lambda tree, most: checker.release(most, tree).told
            )
            return replace(release, told=told)

        release = await with_checker(shield, workspace, sql, source, run, planner)
        if release.is_open:  # A new run of a checked query would lack its marks.
            return tool_result(release, context.redact, planner.holding(sql, source, release.told))
        return tool_result(release, context.redact)

    return planner.completing(replace(query, reads=planner.reads))
