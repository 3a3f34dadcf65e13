"""EditNotebook, and the way back from what it did."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ...core.artifacts import Artifact, artifact
from ...core.errors import ToolError
from ...core.tools import Arguments, Tool, ToolContext, ToolResult
from ...system.loop import uninterrupted
from ...tools.decorator import tool
from ...tools.files.diffs import unified_diff
from ...tools.files.notebooks import BASE64_LEFT_OUT
from .document import CALL_AGAIN_SECONDS
from .reading import WHOLE_SOURCE_CHARACTERS, Ask, NotebookCell, SeenCells

TOP = "top"


@dataclass(frozen=True)
class CellChange:
    """`before` is None for a new cell, and `after` for a deleted one.

    `place` is the id of the cell above: empty at the top, and None at the end.
    """

    before: NotebookCell | None
    after: NotebookCell | None
    place: str | None = None

    @property
    def inverse(self) -> CellChange:
        return CellChange(self.after, self.before, self.place)

    @property
    def name(self) -> str:
        return next(cell.name for cell in (self.before, self.after) if cell)

    async def apply(self, ask: Ask, seen: SeenCells) -> CellChange:
        """Make the change in the page. What it returns knows where a deleted cell was."""
        before, after, done = self.before, self.after, self
        if before and after:
            await ask("replace", cell=before.id, expected=before.source, source=after.source)
        elif after:
            await ask(
                "insert", after=self.place, cell={"id": after.id, "type": after.type, "source": after.source}
            )
        elif before:
            reply = await ask("delete", cell=before.id, expected=before.source)
            done = replace(self, place=str(reply.get("after", "")))
            seen.forget(before)
        if after:
            seen.note(after)
        return done


def edit_tool(ask: Ask, seen: SeenCells, changed: Callable[[CellChange], None]) -> Tool:
    # By call, so that what is applied is the very diff that was shown.
    proposed: dict[str, tuple[CellChange, Artifact]] = {}

    def view(arguments: Arguments, context: ToolContext) -> Artifact:
        proposed[context.call_id] = _plan(arguments, seen)
        return proposed[context.call_id][1]

    @tool(name="EditNotebook", capability="write", group="notebook", view=view, editable="source")
    async def edit_notebook(
        context: ToolContext,
        action: Literal["insert", "replace", "delete"],
        cell_id: str = "",
        source: str = "",
        cell_type: Literal["code", "markdown"] = "code",
    ) -> ToolResult:
        """Insert, replace or delete one cell of the open notebook. It runs nothing.

        Args:
            cell_id: From ReadNotebook. An insert goes after it, at the end if empty, or first if "top"
            source: The whole new source
            cell_type: For an insert
        """
        change, diff = proposed.pop(context.call_id)
        changed(await uninterrupted(change.apply(ask, seen), CALL_AGAIN_SECONDS))
        done = {
            "insert": "Inserted a new cell, with id",
            "replace": "Replaced cell",
            "delete": "Deleted cell",
        }
        return ToolResult(f"{done[action]} {change.name}.", artifacts=(diff,))

    return edit_notebook


def _plan(arguments: Arguments, seen: SeenCells) -> tuple[CellChange, Artifact]:
    action, name = arguments["action"], arguments.get("cell_id", "")
    source = arguments.get("source", "").replace("\r\n", "\n")
    if (action == "delete") == bool(source.strip()):
        raise ToolError("An insert or a replace needs a `source`, and a delete takes none.")
    if len(source) > WHOLE_SOURCE_CHARACTERS:
        raise ToolError(f"A cell's source may have {WHOLE_SOURCE_CHARACTERS:,} characters at most.")
    if BASE64_LEFT_OUT in source:
        raise ToolError(f"That would write {BASE64_LEFT_OUT} over the data that it stands for.")
    if action == "insert":
        above = None if name in ("", TOP) else seen.require(name)
        identifier, kind = str(uuid.uuid4()), arguments.get("cell_type", "code")
        place = above.id if above else "" if name == TOP else None
        change = CellChange(None, NotebookCell(identifier, identifier[:8], kind, source), place)
        where = f"after cell {above.name}" if above else "at the top" if name == TOP else "at the end"
        title = f"New {kind} cell {where}"
    else:
        cell = seen.require(name)
        if source == cell.source and action == "replace":
            raise ToolError("The cell has that source already.")
        change = CellChange(cell, replace(cell, source=source) if action == "replace" else None)
        title = f"Cell {cell.name}" if change.after else f"Delete cell {cell.name}"
    before, after = (f"{cell.source}\n" if cell else "" for cell in (change.before, change.after))
    return change, artifact("diff", {"path": title, "diff": unified_diff(before, after, title)})
