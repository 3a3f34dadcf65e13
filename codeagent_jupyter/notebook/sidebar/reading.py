"""ReadNotebook: a page of the live document as text, how much of it is shown, and what has been read."""

from __future__ import annotations

import asyncio
import base64
import builtins
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field, ValidationError

from ...core.artifacts import artifact
from ...core.errors import ToolError
from ...core.events import Option, Question
from ...core.host import as_command, ask
from ...core.tools import Shown, Tool, ToolContext, ToolResult
from ...shield.guard import Guard
from ...tools.decorator import tool
from ...tools.files.notebooks import NOT_LOADED, cell_lines, without_base64
from ...tools.python.output import MAX_MODEL_IMAGES, as_on_screen

PAGE_CHARACTERS = 14_000
SOURCE_CHARACTERS = 4_000
WHOLE_SOURCE_CHARACTERS = 100_000
OUTPUT_CHARACTERS = 600
WHOLE_OUTPUT_CHARACTERS = 4_000

Ask: TypeAlias = Callable[..., Awaitable[Any]]
_Id = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


@dataclass(frozen=True)
class NotebookCell:
    """`name` is the start of the id, which is what the model calls it."""

    id: str
    name: str
    type: str
    source: str


class SeenCells:
    """Those that the model has read. It may change or run only these, and only as it read them."""

    def __init__(self) -> None:
        self._cells: dict[str, NotebookCell] = {}

    def note(self, cell: NotebookCell) -> None:
        self._cells[cell.name] = self._cells[cell.id] = cell

    def forget(self, cell: NotebookCell) -> None:
        for name in (cell.name, cell.id):
            self._cells.pop(name, None)

    def require(self, name: str) -> NotebookCell:
        if (cell := self._cells.get(bare(name))) is None:
            raise ToolError(f"You have not read the whole of a cell {name:.80}. Use ReadNotebook first.")
        return cell


def bare(name: str) -> str:
    """Models often pass an id as the user's mention has it."""
    return name.strip().removeprefix("@").removeprefix("cell:")


_OPTIONS = (
    Option("outline", "Leave it out", "The model gets only the list of cells"),
    Option("release", "Let it through", "Unfiltered, in this conversation"),
)
_NO_OUTPUTS = "[The Shield withholds the outputs. Run a cell with RunCell to see what it may show.]"


class Exposure:
    """How much of the notebook the model may read, in one conversation.

    A notebook holds what earlier kernels printed, and the Shield can only find rows that it has indexed.
    `was_shielded` looks through the notebook's stored sessions.
    """

    def __init__(self, was_shielded: Callable[[], bool]) -> None:
        self._was_shielded = was_shielded
        self._released = False
        self._asking = asyncio.Lock()

    async def decide(self, context: ToolContext, *, suspected: bool) -> tuple[Shown, str]:
        """What to show, and what the model is told of it. The page's word, `suspected`, only tightens."""
        if context.notebooks != "everything":
            return context.notebooks, NOT_LOADED if context.notebooks == "outline" else _NO_OUTPUTS
        async with self._asking:  # Reads run together, and a host shows one question at a time.
            if not self._released and (suspected or await asyncio.to_thread(self._was_shielded)):
                answer = await ask(context.host, _question())
                if answer is None or answer.choice != "release":
                    return "outline", "[The cells' contents are withheld, as they may hold protected data.]"
                self._released = True
        return "everything", ""


def _question() -> Question:
    return Question(
        "This notebook may hold protected data",
        _OPTIONS,
        "It has been used with the Shield, which is off now. The model asks to read its cells and saved "
        f"outputs. To turn the Shield on, stop this turn and run `{as_command('resume')}` or "
        f"`{as_command('protect')}`.",
    )


class _SentOutput(BaseModel):
    kind: Annotated[str, Field(max_length=100)]
    text: str
    picture: str = ""


class _SentCell(BaseModel):
    number: int
    id: _Id
    name: _Id
    type: Literal["code", "markdown", "raw"]
    source: str
    outputs: list[_SentOutput]


class _Window(BaseModel):
    total: int
    active: int
    shielded: bool
    cells: list[_SentCell]


def read_tool(ask: Ask, seen: SeenCells, exposure: Exposure, guard: Guard) -> Tool:
    scrub = guard.redact

    @tool(name="ReadNotebook", capability="read", group="notebook")
    async def read_notebook(
        context: ToolContext, cell_id: str = "", offset: Annotated[int, Field(ge=1)] = 1
    ) -> ToolResult:
        """Read the notebook that the user has open, with unsaved edits: each cell's id, source and output.

        Args:
            cell_id: Just this cell, in full and with its pictures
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
                seen.note(NotebookCell(cell.id, cell.name, cell.type, cell.source))
        if last < window.total and not cell_id:
            lines.append(f"[More follows. Continue with offset={last + 1}.]")
        # Under the Shield, a picture goes only if the user sends pictures, as it does from any tool.
        pictures = _pictures(window.cells[0]) if cell_id and shown != "outline" else []
        text = "\n".join(filter(None, lines))
        if not pictures:
            return ToolResult(text)
        return ToolResult(
            text,
            tuple(image for each in pictures for image in each.images),
            (artifact("text", {"text": text}), *(item for each in pictures for item in each.artifacts)),
        )

    return read_notebook


def _pictures(cell: _SentCell) -> list[ToolResult]:
    from ...tools.results.images import image_result

    found = []
    for output in [each for each in cell.outputs if each.picture][-MAX_MODEL_IMAGES:]:
        with suppress(ValueError, ToolError):
            found.append(image_result(base64.b64decode(output.picture), ""))
    return found


def _describe(
    cell: _SentCell, shown: Shown, scrub: Callable[[str], str], most: int, *, whole: bool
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


def _output(output: _SentOutput) -> str:
    picture = "[picture] " if output.kind.startswith("image/") else ""
    return picture + re.sub(r"\n-{20,}\n", "\n", as_on_screen(output.text)).rstrip()
