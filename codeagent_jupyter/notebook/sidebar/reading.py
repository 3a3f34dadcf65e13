"""ReadNotebook: a page of the live document, as text."""

from __future__ import annotations

import builtins
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field, ValidationError

from ...core.errors import ToolError
from ...core.tools import Shown, Tool, ToolContext
from ...shield.guard import Guard
from ...tools.decorator import tool
from ...tools.files.notebooks import cell_lines, without_base64
from ...tools.python.transcript import as_on_screen
from .cells import Cell, SeenCells, bare
from .exposure import Exposure

PAGE_CHARACTERS = 14_000
SOURCE_CHARACTERS = 4_000
WHOLE_SOURCE_CHARACTERS = 100_000
OUTPUT_CHARACTERS = 600
WHOLE_OUTPUT_CHARACTERS = 4_000

Ask: TypeAlias = Callable[..., Awaitable[Any]]
_Id = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class _Output(BaseModel):
    kind: Annotated[str, Field(max_length=100)]
    text: str


class _Cell(BaseModel):
    number: int
    id: _Id
    name: _Id
    type: Literal["code", "markdown", "raw"]
    source: str
    outputs: list[_Output]


class _Window(BaseModel):
    total: int
    active: int
    shielded: bool
    cells: list[_Cell]


def read_tool(ask: Ask, seen: SeenCells, exposure: Exposure, guard: Guard) -> Tool:
    scrub = guard.redact

    @tool(name="ReadNotebook", capability="read", group="notebook")
    async def read_notebook(
        context: ToolContext, cell_id: str = "", offset: Annotated[int, Field(ge=1)] = 1
    ) -> str:
        """Read the notebook that the user has open, with unsaved edits: each cell's id, source and output.

        Args:
            cell_id: Just this cell, in full
            offset: First cell, counting from 1
        """
        try:
            window = _Window.model_validate(await ask("read", start=offset - 1, cell=bare(cell_id)))
        except ValidationError:
            raise ToolError("The notebook's page sent something that is not a notebook.") from None
        if not window.cells:
            raise ToolError(f"The notebook has {window.total} cells, so none is at offset {offset}.")
        shown, why = await exposure.decide(context, suspected=window.shielded)
        lines = [f"The notebook has {window.total} cells. The user is at cell {window.active}.", why]
        size, last = 0, window.total
        most = WHOLE_SOURCE_CHARACTERS if cell_id else SOURCE_CHARACTERS
        for cell in window.cells:
            text = "\n".join(_describe(cell, shown, scrub, most, whole=bool(cell_id)))
            if size and size + len(text) > PAGE_CHARACTERS:
                break
            lines.append(text)
            size, last = size + len(text) + 1, cell.number
            # A cell that the model saw only part of must not be written over with that part.
            if shown != "outline" and len(scrub(cell.source)) <= most and guard.passes_whole(cell.source):
                seen.note(Cell(cell.id, cell.name, cell.type, cell.source))
        if last < window.total and not cell_id:
            lines.append(f"[More follows. Continue with offset={last + 1}.]")
        return "\n".join(filter(None, lines))

    return read_notebook


def _describe(
    cell: _Cell, shown: Shown, scrub: Callable[[str], str], most: int, *, whole: bool
) -> Iterator[str]:
    # Secrets go before the cut, which could leave half of one.
    source = scrub(cell.source)
    rest = "\n[Too long to show or change]" if whole else "\n[Cut. Pass its cell_id to read all of it.]"
    source = without_base64(source[:most]) + (rest if len(source) > most else "")
    errors_first = sorted(cell.outputs, key=lambda output: output.kind != "error")
    outputs = [scrub("\n".join(map(_output, errors_first)))] if cell.outputs else []
    limit = WHOLE_OUTPUT_CHARACTERS if whole else OUTPUT_CHARACTERS
    yield from cell_lines(f"{cell.number}, id {cell.name} ({cell.type})", source, outputs, shown, limit)
    if shown == "sources":
        errors = [output.text.partition(":")[0] for output in cell.outputs if output.kind == "error"]
        # A class can have any name, and only Python's own say nothing of the data.
        yield from (f"--- failed: {name if hasattr(builtins, name) else 'an error'} ---" for name in errors)


def _output(output: _Output) -> str:
    picture = "[picture] " if output.kind.startswith("image/") else ""
    return picture + re.sub(r"\n-{20,}\n", "\n", as_on_screen(output.text)).rstrip()
