"""AddCells and RunCell: what they take, how they are shown for approval, and what the model is told."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, Field

from ...core.artifacts import Artifact, artifact
from ...core.errors import ToolError
from ...core.events import Option
from ...core.text import counted
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ...system.loop import uninterrupted
from ...tools.decorator import Signature
from ...tools.python.output import Transcript
from ...turn.context import CallContext
from .document import CALL_AGAIN_SECONDS
from .editing import TOP, CellChange, OpenNotebook, checked_source, new_cell
from .reading import NotebookCell

MOST_CELLS = 50
_CODE = Subject("text", "code")
_CALLS_THE_AGENT = re.compile(r"^\s*%%?agent\b", re.MULTILINE)


class NewCell(BaseModel):
    cell_type: Literal["code", "markdown"] = "code"
    source: str


def _add_cells(
    cells: Annotated[list[NewCell], Field(min_length=1, max_length=MOST_CELLS)],
    after: str = "",
    replace: str = "",
) -> None: ...


def _run_cell(cell_id: str) -> None: ...


@dataclass(frozen=True)
class CellsTool(Tool):
    """Its `code` argument is the code cells as written, for hooks. Each is judged as the cell that it is."""

    transform: Callable[[str], str] = field(kw_only=True)

    def subjects_in(self, arguments: Arguments) -> Sequence[Any]:
        return _code_cells(arguments) or [""]

    def python_in(self, arguments: Arguments) -> str:
        # One at a time, since a cell magic would otherwise take the cells after it for its body.
        return "".join(map(self.transform, _code_cells(arguments)))

    def editor(self, arguments: Arguments) -> Option:
        if len(cells := arguments["cells"]) == 1:
            return Option("edit", "Edit", input="code", initial=cells[0]["source"])
        return Option("edit", "Edit", input="cells", initial=json.dumps(cells, ensure_ascii=False))

    def edited(self, arguments: Arguments, text: str) -> Arguments:
        try:
            cells = json.loads(text) if arguments["cells"][1:] else [arguments["cells"][0] | {"source": text}]
            # The first may stand for the cell that is replaced, and the next must not take its place.
            kept = [each for each in cells if each["source"].strip()]
            if arguments.get("replace") and kept[:1] != cells[:1]:
                arguments = {"after": arguments["replace"]}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ToolError("The user's edit was not a list of cells, so nothing was done.") from None
        if not kept:
            raise ToolError("The user emptied every cell, so nothing was done.")
        return self.validate({**{k: v for k, v in arguments.items() if k != "code"}, "cells": kept})


def _code_cells(arguments: Arguments) -> list[str]:
    return [each["source"] for each in arguments["cells"] if each["cell_type"] == "code"]


class AddCells:
    def __init__(self, notebook: OpenNotebook, shell: Any) -> None:
        self._notebook, self._shell = notebook, shell
        self._code = ""
        described = {
            "after": 'The id of the cell above them, or "top". The default is the end',
            "replace": "The id of a cell to fix or change. The first cell takes its place",
        }
        self._signature = Signature(_add_cells, "AddCells", described)

    def tool(self) -> Tool:
        description = (
            "Add Markdown and code cells to the user's notebook and run them in order, on one approval. "
            "Returns their output. It stops at the first error, and does not add the cells after that."
        )
        schema = json.loads(json.dumps(self._signature.schema))
        # Not every server follows a reference.
        schema["properties"]["cells"]["items"] = schema.pop("$defs")["NewCell"]
        return CellsTool(
            *("AddCells", description, schema, self._run, self._validate, "exec", "python", _CODE),
            view=self._view,
            editable="cells",
            python="code",
            transform=self._shell.transform_cell,
        )

    def _validate(self, arguments: Arguments) -> Arguments:
        given = self._signature.validate({name: value for name, value in arguments.items() if name != "code"})
        cells = [NewCell.model_validate(each).model_dump() for each in given["cells"]]
        for number, cell in enumerate(cells, 1):
            cell["source"] = checked_source(cell["source"]).strip("\n")
            if not cell["source"].strip():
                raise ToolError(f"Cell {number} of the call is empty.")
            if cell["cell_type"] == "code":
                self._check(cell["source"], number)
        if given.get("replace"):
            old = self._notebook.seen.require(given["replace"])
            if given.get("after"):
                raise ToolError("Give `after` or `replace`, and not both.")
            if old.type != cells[0]["cell_type"]:
                raise ToolError(f"Cell {old.name} is a {old.type} cell, so the first cell must be one too.")
        elif given.get("after", "") not in ("", TOP):
            self._notebook.seen.require(given["after"])
        code, earlier = "\n\n".join(_code_cells({"cells": cells})), self._code
        # A hook that rewrites only `code` must not see the old cells run.
        if arguments.get("code", code) != code and (arguments["code"] != earlier or code == earlier):
            raise ToolError("`code` is made from `cells`, so change those. Nothing was done.")
        self._code = code
        return {**given, "cells": cells, "code": code}

    def _check(self, source: str, number: int) -> None:
        """Undo and the Shield read all the cells as one program, so each must be whole."""
        if _CALLS_THE_AGENT.search(source):
            raise ToolError(f"Cell {number} of the call calls the agent, which only the user can do.")
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(self._shell.transform_cell(source))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}".replace("<unknown>, ", "")
            raise ToolError(f"Nothing was added. Cell {number} of the call has a {problem}") from None

    def _changes(self, arguments: Arguments) -> list[CellChange]:
        seen, changes = self._notebook.seen, []
        name = arguments.get("after", "")
        place = None if not name else "" if name == TOP else seen.require(name).id
        for at, each in enumerate(arguments["cells"]):
            old = seen.require(arguments["replace"]) if arguments.get("replace") and not at else None
            cell = replace(old, source=each["source"]) if old else new_cell(each["cell_type"], each["source"])
            changes.append(CellChange(old, cell, place))
            place = cell.id
        return changes

    async def _view(self, arguments: Arguments, context: ToolContext) -> Artifact:
        changes = self._changes(arguments)
        old, new = changes[0].before, counted(len(changes) - bool(changes[0].before), "new cell")
        place = await changes[0].locate(self._notebook.document)
        title = f"{new} {place.below}"
        if old:
            title = f"Replace {place}" + f", and add {new}" * (len(changes) > 1)
        parts = []
        for number, change in enumerate(changes, place.number + (not old)):
            cell = cast(NotebookCell, change.after)
            kind, language = ("Code", "python") if cell.type == "code" else ("Markdown", "markdown")
            part: dict[str, Any] = {
                "label": f"Cell {number} · {kind}",
                "code": cell.source,
                "language": language,
            }
            if change.before and change.before.source != cell.source:
                part["diff"] = change.diff(f"What changes in cell {number}")
            parts.append(part)
        # `code` is for the hosts that cannot draw cells.
        code = "\n\n".join(f"# %% {part['label']}\n{part['code']}" for part in parts)
        return artifact("code", {"code": code, "language": "python", "place": title, "cells": parts})

    async def _run(self, arguments: Arguments, given: ToolContext) -> ToolResult:
        context = cast(CallContext, given)
        notebook, changes = self._notebook, self._changes(arguments)
        told, names, ending = Transcript(), [], ""
        for number, change in enumerate(changes, 1):
            cell = cast(NotebookCell, change.after)
            context.turn.reporter.check_not_stopped()
            try:
                await uninterrupted(notebook.apply(change), CALL_AGAIN_SECONDS)
                names.append(f"{number}: {cell.name}")
                if cell.type != "code":
                    continue
                result = await notebook.runner.run(notebook.document, cell, context)
            except ToolError as error:
                if not names:
                    raise
                told.show(ToolResult("", is_error=True))
                ending = f" It stopped at cell {number}. {error}"
                break
            if result.value and len(changes) > 1:
                result = replace(result, value=f"[Cell {number}]\n{result.value}")
            told.show(result)
            if result.is_error:
                rest = len(changes) - number
                ending = f" Cell {number} failed. {_fix(cell)}"
                ending += f" Send the {counted(rest, 'cell')} after it again too." * bool(rest)
                break
        result = told.result()
        heading = f"Now in the notebook, with their ids: {', '.join(names)}.{ending}"
        return replace(result, value=result.value or "There was no output.", heading=heading)


def _fix(cell: NotebookCell) -> str:
    return f'To fix it, call AddCells with replace="{cell.name}".'


def run_tool(notebook: OpenNotebook) -> Tool:
    signature = Signature(_run_cell, "RunCell", {"cell_id": "From ReadNotebook or EditNotebook"})

    def validate(arguments: Arguments) -> Arguments:
        """The source becomes an argument, so that rules, hooks, the Shield and the user all judge it."""
        given = signature.validate({name: value for name, value in arguments.items() if name != "code"})
        cell = notebook.seen.require(given["cell_id"])
        if cell.type != "code":
            raise ToolError(f"Cell {cell.name} is not a code cell.")
        if _CALLS_THE_AGENT.search(cell.source):
            raise ToolError(f"Cell {cell.name} calls the agent, so only the user can run it.")
        if arguments.get("code", cell.source) != cell.source:
            raise ToolError("RunCell runs a cell as it is. Change it with EditNotebook first.")
        return {"cell_id": cell.name, "code": cell.source}

    async def view(arguments: Arguments, context: ToolContext) -> Artifact:
        place = await notebook.document.locate(notebook.seen.require(arguments["cell_id"]).id)
        return artifact("code", {"code": arguments["code"], "language": "python", "place": f"Run {place}"})

    async def run(arguments: Arguments, context: ToolContext) -> ToolResult:
        cell = replace(notebook.seen.require(arguments["cell_id"]), source=arguments["code"])
        result = await notebook.runner.run(notebook.document, cell, cast(CallContext, context))
        return replace(result, value=result.value or "It ran.", heading=_fix(cell) * result.is_error)

    description = "Run a code cell of the open notebook. Its output goes into that cell, and to you."
    return Tool(
        "RunCell", description, signature.schema, run, validate, "exec", "python", _CODE, view, python="code"
    )
