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
from .state import Shield
from .tables import of_frame

_NAME = Subject("text", "name")


def shield_tools(shield: Shield, workspace: Workspace) -> list[Tool]:
    def find(name: str) -> tuple[Any, summaries.Columns]:
        if not shield.policy.strict and not is_frame(workspace.namespace.get(name)):
            frames = listing(list(frame_outlines(workspace.namespace)), 10) or "none"
            raise ToolError(f"There is no dataframe named {name!r:.100}. The dataframes: {frames}.")
        table = shield.protected(name) or of_frame(name, workspace.namespace[name], shield.policy.k)
        if table.refusal or table.hidden:
            raise ToolError(table.refusal or f"Columns of {name} are named after values. Ask of its source.")
        return table.data, {c: summaries.Classed(cls, c in table.exempt) for c, cls in table.columns.items()}

    @tool(name="DescribeData", capability="read", group="python", subject=_NAME)
    def describe_data(name: str) -> ToolResult:
        """Describe a variable by its name. For a dataframe: size, columns, types, missing values, ranges
        and common labels."""
        if shield.policy.strict or is_frame(workspace.namespace.get(name)):
            return summaries.describe(name, *find(name), shield.policy.k)
        if told := shield.outline(name):
            return ToolResult(f"{name}: {told}. Its value is protected.")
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
