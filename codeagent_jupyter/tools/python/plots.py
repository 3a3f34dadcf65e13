"""ReadPlot: the plots that the user's own cells drew."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from ...core.artifacts import artifact
from ...core.errors import ToolError
from ...core.text import cut_middle
from ...core.tools import Tool, ToolContext, ToolResult
from ..decorator import tool

_SOURCE_CHARACTERS = 600


def plot_tool(plots: list[tuple[str, str, dict[str, Any]]]) -> Tool:
    """`plots` has a cell's id and source, and a MIME bundle, for each. The latest is last."""

    @tool(name="ReadPlot", capability="read", group="notebook")
    async def read_plot(context: ToolContext, number: Annotated[int, Field(ge=1)] = 1) -> ToolResult:
        """See a plot that one of the user's cells drew. 1 is the latest, 2 the one before."""
        from .displays import bundle_result

        if number > len(plots):
            raise ToolError(
                f"Plots kept since the agent was loaded: {len(plots)}. Ask the user to run that cell again."
            )
        _, source, data = plots[-number]
        drawn = bundle_result(data, {}, in_kernel=True)
        text = f"Plot {number} of {len(plots)}."
        # A chart's text can hold rows in a form that no scan finds. The Shield decides on pictures itself.
        if context.notebooks == "everything":
            code = cut_middle(context.redact(source), _SOURCE_CHARACTERS)
            text += f" Its cell:\n```python\n{code}\n```\n{drawn.value}"
        else:
            text += " The Shield withholds its text. Do not describe what you cannot see."
        return ToolResult(text, drawn.images, (artifact("text", {"text": text}), *drawn.artifacts))

    return read_plot
