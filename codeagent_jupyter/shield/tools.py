"""DescribeData and Aggregate, as the model gets them while the Shield is on."""

from __future__ import annotations

from typing import Any

from ..core.errors import ToolError
from ..core.tools import Subject, Tool, ToolResult
from ..tools.decorator import tool
from ..tools.python.describe import describe
from ..workspace.inspection import listing
from ..workspace.variables import Workspace, frame_outlines
from . import summaries
from .disclosure.tool import checked_query
from .egress import filtered
from .frames import is_frame
from .lineage import Columns
from .state import Shield

_NAME = Subject("text", "name")


def shield_tools(shield: Shield, workspace: Workspace) -> list[Tool]:
    def find(name: str) -> tuple[Any, Columns]:
        if lost := shield.holdings.lost_people(name):
            whole, column = lost
            raise ToolError(
                f"Without the column {column!r}, many rows of {name} may be one person's. "
                f"Use {whole}, or make {name} again with that column."
            )
        if shield.policy.strict:
            held = shield.holdings.latest.get(name)
            if held is None or held.copy is None:
                tables = [each.name for each in shield.holdings.latest.values() if each.copy is not None]
                raise ToolError(
                    f"That is not a registered table. `name` is one of: {listing(tables, 10) or 'none yet'}. "
                    "The user can add others with `%agent protect`."
                )
            return held.copy, held.columns
        frame = workspace.namespace.get(name)
        if not is_frame(frame):
            frames = listing(list(frame_outlines(workspace.namespace)), 10) or "none"
            raise ToolError(f"There is no dataframe named {name!r:.100}. The dataframes: {frames}.")
        return frame, shield.holdings.columns_of(name, frame)

    @tool(name="DescribeData", capability="read", group="python", subject=_NAME)
    def describe_data(name: str) -> ToolResult:
        """Describe a variable by its name. For a dataframe: size, columns, types, missing values, ranges
        and common labels."""
        if shield.policy.strict or is_frame(workspace.namespace.get(name)):
            return summaries.describe(name, *find(name), shield.policy.k)
        described = describe(name, workspace.namespace)
        return filtered(described, shield.holdings.scanner, "result", images=False).result

    @tool(name="Aggregate", capability="read", group="python", subject=_NAME)
    def aggregate(name: str, column: str | None = None, by: list[str] | None = None) -> ToolResult:
        """Count, mean, std and median of a dataframe's column, for each group. Small groups are left out.

        Args:
            name: The dataframe, not a column
            column: A numeric or boolean column. Omit it to count rows
            by: Up to 3 columns. Numbers are put in bands, and dates in periods
        """
        return summaries.aggregate(*find(name), shield.policy.k, column, by or ())

    return [describe_data, aggregate, checked_query(shield, workspace)]
