"""Runs cells for the tools, and under the Shield decides what goes into them once the call is checked."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...core.artifacts import artifact
from ...core.events import Event, ToolFinished
from ...core.tools import ToolResult
from ...system.loop import on_caller, uninterrupted
from ...turn.context import CallContext, TurnContext
from ..comms import Channel
from .document import CALL_AGAIN_SECONDS, Document
from .reading import NotebookCell

if TYPE_CHECKING:
    from .cell_outputs import CellRun, Output

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_UNCHECKED = "Withheld: all output, as the Shield had not checked it."


class CellRunner:
    """`began` is told of each run, by its cell, its id in the page, and the page's record of the old cell."""

    def __init__(self, channel: Channel, began: Callable[[NotebookCell, str, str], None]) -> None:
        self._channel, self._began = channel, began
        self._calls: dict[str, tuple[TurnContext, list[CellRun]]] = {}

    async def run(self, document: Document, cell: NotebookCell, context: CallContext) -> ToolResult:
        from ...tools.python.failures import failure_result
        from .cell_outputs import CellRun
        from .execution import execute

        shell, guard, workspace = self._channel.shell, context.turn.guard, context.turn.workspace

        async def begin() -> None:
            name = f"{context.call_id} {cell.id} {shell.execution_count}"
            reply = await document.change("begin", cell=cell.id, expected=cell.source, run=name)
            self._began(cell, name, str(reply.get("was", "")))

        def work() -> ToolResult | None:
            reads_values = any(observer.reads_values for observer in context.turn.observers)
            try:
                with run.reading_values() if reads_values else nullcontext():
                    error = execute(shell, cell.source, run.take, guard.redact, context.environ)
            finally:
                if workspace:
                    workspace.note_own_cell()
            if error is None:
                return None
            return failure_result(error, cell.source, shell.user_ns, context.may_tell, lean=context.lean)

        context.turn.reporter.check_not_stopped()
        await uninterrupted(begin(), CALL_AGAIN_SECONDS)
        # Lab may save at any moment, so nothing enters the cell that the Shield might yet withhold.
        holds = guard.level != "off" and guard.save_withheld != "all"
        run = CellRun(document, guard, shell, cell.id, cell.source, context.output if holds else None)
        self._calls.setdefault(context.call_id, (context.turn, []))[1].append(run)
        try:
            failure = await on_caller(work)
        except BaseException:
            run.end()
            if not holds:
                # All that the model gets of a call that was stopped.
                context.output(run.result().value)
            raise
        run.end()
        # Jupyter's server drops messages that come too fast, and a page finds a gap only at the next.
        await document.exchange({"id": run.id, "action": "has", "version": run.version})
        return run.result(failure, lean=context.lean)

    def take(self, event: Event) -> Event:
        """Every event of the turn comes through here, after the Guard."""
        if not isinstance(event, ToolFinished) or event.call_id not in self._calls:
            return event
        turn, runs = self._calls.pop(event.call_id)
        for number, run in enumerate(runs, 1):
            if run.held:
                # Stop can land before the Shield has checked a call that ran to its end.
                hides = run.area.outputs and (event.withheld or turn.reporter.stopped)
                run.show(
                    self._withheld(event, run, number, turn.guard.save_withheld)
                    if hides
                    else run.area.outputs
                )
        if event.held or event.status == "interrupted":
            return replace(event, displays=())
        # The outputs are in the cells, and would otherwise be drawn and saved twice.
        errors = [item for item in event.artifacts if item.get("kind") == "error"]
        said = artifact("text", {"text": "The output is in the notebook."})
        return replace(event, displays=(), artifacts=tuple(errors or [said]))

    def _withheld(self, event: ToolFinished, run: CellRun, number: int, save: str) -> list[Output]:
        """A card that stands for the outputs until the user keeps them, and any that a setting saves."""
        from ...shield.withheld import WITHHELD_RESULTS, WithheldResult
        from ..withheld import cell_output, mark_widgets

        outputs = run.area.saved()
        pictures = [each for each in outputs if save == "pictures" and _is_picture(each)]
        if not (outputs := [each for each in outputs if each not in pictures]):
            return pictures
        call, summary = f"{event.call_id}-{number}", event.withheld or _UNCHECKED
        whole = ToolResult(run.result().value, displays=tuple(map(_as_display, outputs)))
        held = WITHHELD_RESULTS.add(WithheldResult(call, event.name, summary, whole, ToolResult(""), save))
        failed = any(each["output_type"] == "error" for each in outputs)
        card = ToolFinished(
            call, event.name, "error" if failed else "ok", event.value, withheld=summary, held=held
        )
        mark_widgets(card)
        key, output = cell_output(card, lambda _: outputs)
        self._channel.send_withheld([key])
        return [output, *pictures]


def _is_picture(output: Output) -> bool:
    """With no other form that could hold more than the picture does."""
    kinds = output.get("data", {}).keys() - {"text/plain"}
    return bool(kinds) and kinds <= set(_PICTURES)


def _as_display(output: Output) -> dict[str, Any]:
    if "data" in output:
        return {"data": output["data"], "metadata": output["metadata"]}
    text = output["text"] if "text" in output else "\n".join(output["traceback"])
    data = {f"application/vnd.jupyter.{output.get('name', 'stderr')}": text}
    return {"data": data, "metadata": {}}
