"""RunCell. The kernel is busy with the turn, so the cell runs here and its output is sent to the page."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.artifacts import Artifact
from ...core.errors import ToolError
from ...core.events import Event, ToolFinished
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ...system.loop import on_caller
from ...tools.decorator import Signature
from ...tools.python.interpreter import NO_OUTPUT
from ...tools.results.accessors import is_artifact
from ..comms import Channel
from .reading import Ask, SeenCells

_STOPPED = {"output_type": "error", "ename": "KeyboardInterrupt", "evalue": "", "traceback": ["Stopped."]}


class RunCells:
    """Gives a cell its outputs from the call's last event, so that they have passed the Shield.

    `waiting` has, by call id, the rest of the message to the page.
    """

    def __init__(self, tell: Callable[..., None], channel: Channel) -> None:
        self.waiting: dict[str, dict[str, Any]] = {}
        self._tell, self._channel = tell, channel

    def take(self, event: Event) -> Event:
        if not isinstance(event, ToolFinished) or event.call_id not in self.waiting:
            return event
        outputs = [_STOPPED] if event.status == "interrupted" else self._saved(event)
        self._tell("finish", **self.waiting.pop(event.call_id), outputs=outputs)
        # They are in the cell, and would otherwise be drawn and saved twice.
        return replace(event, displays=())

    def _saved(self, event: ToolFinished) -> list[dict[str, Any]]:
        if not event.held:
            return _outputs(event)
        from ..withheld import as_settings_have_it, cell_output

        if (event := as_settings_have_it(event)).saved == "all":
            return _outputs(event)
        key, output = cell_output(event, _outputs)
        self._channel.send_withheld([key])
        return [output]


def _parameters(cell_id: str) -> None: ...


def run_tool(
    python: Tool,
    shell: Any,
    ask: Ask,
    run_cells: RunCells,
    seen: SeenCells,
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
        await ask("begin", **target, run=context.call_id)
        ran(arguments["cell_id"], partial(ask, "take-back", **target, run=context.call_id))
        finish = run_cells.waiting[context.call_id] = {**target, "count": None}
        finish["count"] = await on_caller(lambda: _enter_in_history(shell, code))
        result = await python.run({"code": code}, context)
        return replace(result, value="It ran.") if result.value == NO_OUTPUT else result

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


def _outputs(result: ToolFinished) -> list[dict[str, Any]]:
    """In the notebook's own format, with any error last."""
    outputs = [_output(item) for item in result.artifacts if is_artifact(item)]
    outputs += [{"output_type": "display_data", "metadata": {}, **display} for display in result.displays]
    return sorted(filter(None, outputs), key=lambda output: output["output_type"] == "error")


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
            from ...render.cards import grid, size

            rows = [[column["name"] for column in payload["columns"]], *payload["rows"]]
            plain = "\n".join("\t".join(map(str, row)) for row in rows)
            data = {"text/html": f"{grid(payload)}<p>{size(payload)}</p>", "text/plain": plain}
        case _:
            return None
    return {"output_type": "display_data", "data": data, "metadata": metadata}
