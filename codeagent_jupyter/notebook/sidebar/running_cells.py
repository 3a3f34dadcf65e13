"""RunCell. The kernel is busy with the turn, so the cell runs here and its output is sent to the page."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.artifacts import Artifact
from ...core.errors import ToolError
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ...system.loop import on_caller
from ...tools.decorator import Signature
from ...tools.python.interpreter import NO_OUTPUT
from ...tools.results.accessors import is_artifact
from ..saved.table import grid, size
from .cells import SeenCells
from .reading import Ask

_STOPPED = {"output_type": "error", "ename": "KeyboardInterrupt", "evalue": "", "traceback": ["Stopped."]}


def _parameters(cell_id: str) -> None: ...


def run_tool(
    python: Tool,
    shell: Any,
    ask: Ask,
    tell: Callable[..., None],
    seen: SeenCells,
    scrub: Callable[[Any], Any],
    ran: Callable[[str, Callable[[], Awaitable[Any]]], None],
) -> Tool:
    """`python` is RunPython, which does the running. `ran` is given a cell, and the way to its old output."""
    signature = Signature(_parameters, "RunCell", {"cell_id": "From ReadNotebook or EditNotebook"})

    def validate(arguments: Arguments) -> Arguments:
        """The source becomes an argument, so that rules, hooks, the Shield and the user all judge it."""
        given = signature.validate({name: value for name, value in arguments.items() if name != "code"})
        cell = seen.require(given["cell_id"])
        if cell.type != "code":
            raise ToolError(f"Cell {cell.name} is not a code cell.")
        if re.search(r"^\s*%%?agent\b", cell.source, re.MULTILINE):
            raise ToolError(f"Cell {cell.name} calls the agent, so only the user can run it.")
        if arguments.get("code", cell.source) != cell.source:
            raise ToolError("RunCell runs a cell as it is. Change it with EditNotebook first.")
        return {"cell_id": cell.name, "code": cell.source}

    async def run(arguments: Arguments, context: ToolContext) -> ToolResult:
        code = arguments["code"]
        target = {"cell": seen.require(arguments["cell_id"]).id, "expected": code}
        outputs, count = [_STOPPED], None
        await ask("begin", **target, run=context.call_id)
        ran(arguments["cell_id"], partial(ask, "take-back", **target, run=context.call_id))
        try:
            count = await on_caller(lambda: _enter_in_history(shell, code))
            result = await python.run({"code": code}, context)
            outputs = scrub(list(_outputs(result)))
        finally:
            tell("finish", **target, outputs=outputs, count=count)
        # They are in the cell, and would otherwise be drawn and saved twice.
        return replace(result, displays=(), value="It ran." if result.value == NO_OUTPUT else result.value)

    description = "Run a code cell of the open notebook. Its output goes into that cell, and to you."
    subject = Subject("text", "code")
    made = Tool("RunCell", description, signature.schema, run, validate, "exec", "python", subject)
    return replace(made, view=python.view, python="code")


def _enter_in_history(shell: Any, code: str) -> int:
    """Give the cell its number, and its place in `In`."""
    count = len(shell.history_manager.input_hist_raw)
    shell.history_manager.store_inputs(count, shell.transform_cell(code), code)
    shell.execution_count += 1
    return count


def _outputs(result: ToolResult) -> Iterator[dict[str, Any]]:
    """In the notebook's own format, with any error last."""
    outputs = [_output(item) for item in result.artifacts if is_artifact(item)]
    outputs += [{"output_type": "display_data", "metadata": {}, **display} for display in result.displays]
    yield from sorted(filter(None, outputs), key=lambda output: output["output_type"] == "error")


def _output(item: Artifact) -> dict[str, Any] | None:
    payload = item["payload"]
    metadata = {}
    match item["kind"]:
        case "text":
            return {"output_type": "stream", "name": "stdout", "text": payload["text"].rstrip("\n") + "\n"}
        case "error":
            error = {"ename": payload["name"], "evalue": payload["message"]}
            return {"output_type": "error", **error, "traceback": payload["traceback"].split("\n")}
        case "image":
            data = {payload["media_type"]: payload["data"], "text/plain": payload["alt"]}
            metadata = {payload["media_type"]: {"width": payload["width"]}} if payload.get("width") else {}
        case "table":
            rows = [[column["name"] for column in payload["columns"]], *payload["rows"]]
            plain = "\n".join("\t".join(map(str, row)) for row in rows)
            data = {"text/html": f"{grid(payload)}<p>{size(payload)}</p>", "text/plain": plain}
        case _:
            return None
    return {"output_type": "display_data", "data": data, "metadata": metadata}
