"""Changes to the open notebook, how `%agent undo` takes them back, and EditNotebook."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from ...core.artifacts import Artifact, artifact
from ...core.errors import ToolError
from ...core.tools import Arguments, Tool, ToolContext, ToolResult
from ...system.loop import uninterrupted
from ...tools.decorator import tool
from ...tools.files.diffs import unified_diff
from ...tools.files.notebooks import BASE64_LEFT_OUT
from ...workspace.variables import CHANGED_SINCE, Undone
from ..comms import Channel
from .document import CALL_AGAIN_SECONDS, Document, Place, Refusal
from .reading import WHOLE_SOURCE_CHARACTERS, NotebookCell, SeenCells
from .running_cells import CellRunner

if TYPE_CHECKING:
    from ...turn.conversation import Conversation

TOP = "top"


@dataclass(frozen=True)
class CellChange:
    """`before` is None for a new cell, and `after` for a deleted one.

    `place` is the id of the cell above: empty at the top, and None at the end. `was` is the page's own
    record of a deleted cell, with its outputs and metadata, which a reloaded page no longer has.
    """

    before: NotebookCell | None
    after: NotebookCell | None
    place: str | None = None
    was: str = ""

    @property
    def inverse(self) -> CellChange:
        return CellChange(self.after, self.before, self.place, self.was)

    @property
    def name(self) -> str:
        return next(cell.name for cell in (self.before, self.after) if cell)

    def diff(self, title: str) -> dict[str, str]:
        before, after = (f"{cell.source}\n" if cell else "" for cell in (self.before, self.after))
        return {"path": title, "diff": unified_diff(before, after, title)}

    async def locate(self, document: Document) -> Place:
        """The cell that changes, or the one above a new cell."""
        if self.before:
            return await document.locate(self.before.id, self.before.source)
        return await document.locate(self.place)

    async def apply(self, document: Document, seen: SeenCells) -> CellChange:
        """Make the change in the page. What it returns knows where a deleted cell was."""
        before, after, done = self.before, self.after, self
        if before and after:
            await document.change("replace", cell=before.id, expected=before.source, source=after.source)
        elif after:
            cell = {"id": after.id, "type": after.type, "source": after.source}
            await document.change("insert", after=self.place, cell=cell, was=self.was)
        elif before:
            reply = await document.change("delete", cell=before.id, expected=before.source)
            done = replace(self, place=str(reply.get("after", "")), was=str(reply.get("was", "")))
            seen.forget(before)
        if after:
            seen.note(after)
        return done


class OpenNotebook:
    """What the tools work on, for one conversation. `document` is in the tab that sent the latest turn."""

    def __init__(self, conversation: Conversation, channel: Channel, document: Document) -> None:
        self.conversation, self.document = conversation, document
        self.is_attended = False
        """Whether that turn or command is the one that is running."""
        self.seen, self.runner = SeenCells(), CellRunner(channel, self._ran)

    async def apply(self, change: CellChange) -> None:
        document = self.document
        back = (await change.apply(document, self.seen)).inverse

        async def put_back(document: Document) -> None:
            try:
                await back.apply(document, self.seen)
            except Refusal as refusal:
                if back.before or refusal.word != "missing":
                    raise
                # The cell that was above it has gone too.
                await replace(back, place=None).apply(document, self.seen)

        self._on_undo(f"cell {change.name}", document, put_back, removes=change.before is None)

    def _ran(self, cell: NotebookCell, run: str, was: str) -> None:
        async def put_back(document: Document) -> None:
            await document.change("take-back", cell=cell.id, expected=cell.source, run=run, was=was)

        self._on_undo(f"cell {cell.name}", self.document, put_back, removes=False)

    async def _to_undo_in(self, changed: Document) -> Document:
        """The tab that has the change. If that is closed, the one that asks, which may have the file."""
        asking = self.document if self.is_attended else None
        if changed is asking or await changed.is_open():
            return changed
        if asking is None:
            raise ToolError("No page has the notebook open.")
        return asking

    def _on_undo(
        self, name: str, changed: Document, put_back: Callable[[Document], Awaitable[None]], *, removes: bool
    ) -> None:
        async def undo(undone: Undone) -> None:
            # A cell may have several changes, and the earliest has the last word.
            for names in (undone.restored, undone.removed):
                names[:] = [each for each in names if each != name]
            try:
                await put_back(await self._to_undo_in(changed))
            except ToolError as error:
                undone.left[name] = CHANGED_SINCE if isinstance(error, Refusal) else "its page did not answer"
            else:
                undone.left.pop(name, None)
                (undone.removed if removes else undone.restored).append(name)

        if step := self.conversation.history.current:
            step.elsewhere.append(undo)


def new_cell(kind: str, source: str) -> NotebookCell:
    identifier = str(uuid.uuid4())
    return NotebookCell(identifier, identifier[:8], kind, source)


def checked_source(source: str) -> str:
    if len(source) > WHOLE_SOURCE_CHARACTERS:
        raise ToolError(f"A cell's source may have {WHOLE_SOURCE_CHARACTERS:,} characters at most.")
    if BASE64_LEFT_OUT in source:
        raise ToolError(f"That would write {BASE64_LEFT_OUT} over the data that it stands for.")
    return source.replace("\r\n", "\n")


def edit_tool(notebook: OpenNotebook) -> Tool:
    # By call, so that what is applied is the very diff that was shown.
    proposed: dict[str, tuple[CellChange, Artifact]] = {}

    async def view(arguments: Arguments, context: ToolContext) -> Artifact:
        change = _plan(arguments, notebook.seen)
        place = await change.locate(notebook.document)
        title = f"{'Replace' if change.after else 'Delete'} {place}"
        if change.after and not change.before:
            title = f"New {change.after.type} cell {place.below}"
        proposed[context.call_id] = change, artifact("diff", change.diff(title) | {"place": title})
        return proposed[context.call_id][1]

    @tool(name="EditNotebook", capability="write", group="notebook", editable="source")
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
        await uninterrupted(notebook.apply(change), CALL_AGAIN_SECONDS)
        done = {
            "insert": "Inserted a new cell, with id",
            "replace": "Replaced cell",
            "delete": "Deleted cell",
        }
        return ToolResult(f"{done[action]} {change.name}.", artifacts=(diff,))

    return replace(edit_notebook, view=view)


def _plan(arguments: Arguments, seen: SeenCells) -> CellChange:
    action, name = arguments["action"], arguments.get("cell_id", "")
    source = checked_source(arguments.get("source", ""))
    if (action == "delete") == bool(source.strip()):
        raise ToolError("An insert or a replace needs a `source`, and a delete takes none.")
    if action == "insert":
        place = None if not name else "" if name == TOP else seen.require(name).id
        return CellChange(None, new_cell(arguments.get("cell_type", "code"), source), place)
    cell = seen.require(name)
    if source == cell.source and action == "replace":
        raise ToolError("The cell has that source already.")
    return CellChange(cell, replace(cell, source=source) if action == "replace" else None)
