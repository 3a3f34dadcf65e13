"""The path of every tool call: `_prepare` gets it approved, `_execute` runs it, `_finish` reports it."""

from __future__ import annotations

import asyncio
import itertools
import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from ..core.artifacts import artifact
from ..core.errors import Denied, ToolError, UsageError
from ..core.events import ToolFinished, ToolOutput, ToolStarted, ToolStatus
from ..core.messages import ToolCall, ToolMessage
from ..core.tools import (
    CELL_TOOLS,
    ApprovedCall,
    Arguments,
    CheckedResult,
    FinishedCall,
    ToolResult,
    plain_view,
)
from ..tools.python.failures import TRY_AGAIN
from .approvals import Approval, ProposedCall, approve
from .context import CallContext, TurnContext
from .long_results import cut, for_model
from .reporter import enclosing

_NOT_RUN = ToolResult("Not run: the turn was stopped first.", is_error=True)
_UNCHECKED = "It ran to its end. The turn was stopped before the Shield had checked its output."
_OFFER_TO_INSTALL = "If the method needs that package, offer to install it. Do not swap the method unasked."
_BATCH_SECONDS = 0.02
_BATCH_CHARACTERS = 100_000
_TAIL_CHARACTERS = 4_000


@dataclass(frozen=True)
class Outcome:
    """How a call ended. `seconds` is None if its tool never started."""

    status: ToolStatus
    checked: CheckedResult
    approval: Approval | None = None
    seconds: float | None = None
    denial: str = ""


async def run_calls(
    turn: TurnContext,
    calls: Sequence[ToolCall],
    keep: Callable[[ToolMessage], None],
    *,
    attached: bool = False,
) -> None:
    """Give `keep` one result for each call, in order, even if the turn is stopped or fails."""
    proposals = [_proposed(turn, call, attached) for call in calls]
    unkept = deque(proposals)
    results: dict[ProposedCall, ToolMessage] = {}

    async def run(proposed: ProposedCall, approval: Approval) -> None:
        async with turn.shared.changing if approval.tool.capability in ("write", "exec") else nullcontext():
            await _finish(turn, proposed, await _execute(turn, proposed, approval), results)

    try:
        for batch in _batches(proposals):
            approved = []
            for proposed in batch:
                prepared = await _prepare(turn, proposed)
                if isinstance(prepared, Approval):
                    approved.append((proposed, prepared))
                else:
                    await _finish(turn, proposed, prepared, results)
            async with asyncio.TaskGroup() as group:
                for proposed, approval in approved:
                    group.create_task(run(proposed, approval))
            # At once, since the next call may take the kernel down.
            while unkept and unkept[0] in results:
                keep(results[unkept.popleft()])
        turn.reporter.check_not_stopped()
    finally:
        for proposed in unkept:
            call = proposed.call
            keep(results.get(proposed) or ToolMessage(call.id, call.name, _NOT_RUN.value, is_error=True))
        for proposed in [each for each in unkept if each not in results]:
            _report(turn, proposed, Outcome("interrupted", CheckedResult(_NOT_RUN)), results)


async def _prepare(turn: TurnContext, proposed: ProposedCall) -> Approval | Outcome:
    turn.reporter.check_not_stopped()
    try:
        arguments = _parse(proposed.call.arguments)
        if proposed.tool is None:
            raise ToolError(f"There is no tool {proposed.call.name}. The tools: {', '.join(turn.offered)}.")
        return await approve(proposed, proposed.tool, arguments)
    except Denied as denial:
        return _denied(turn, str(denial))
    except Exception as error:
        return Outcome("error", turn.guard.not_run(_failure(error)))


async def _execute(turn: TurnContext, proposed: ProposedCall, approval: Approval) -> Outcome:
    guard, reporter, tool, arguments = turn.guard, turn.reporter, approval.tool, approval.arguments
    reporter.check_not_stopped()
    # Time has passed since the verdict, and a link may lead somewhere else by now.
    now = turn.gate.judge(tool, arguments)
    if now.decision == "deny" or now.target != approval.verdict.target:
        return replace(_denied(turn, "What it refers to changed after it was allowed."), approval=approval)
    reporter.emit(ToolStarted(proposed.call.id, approval.reason))
    try:
        for observer in turn.observers:
            await observer.before_call(ApprovedCall(proposed.call.id, tool, arguments, now.target))
        notebooks = await guard.notebooks(tool, blind=turn.shared.conversation.earlier.blind)
    except Exception as error:
        return Outcome("error", guard.not_run(_failure(error)), approval)

    output, began = LiveOutput(turn, proposed.call.id), time.monotonic()
    context = replace(proposed.context, output=output.write, notebooks=notebooks)
    try:
        may_ask = turn.settings.mode != "dont_ask"
        with enclosing(reporter, proposed.call.id, tool.name, may_ask), guard.running(tool, arguments):
            # Strict has just noted that code runs, which must outlast a kernel that this call kills.
            turn.shared.conversation.note_shield()
            result = await tool.run(arguments, context)
    except asyncio.CancelledError:
        if reporter.stopped:
            return Outcome("interrupted", _stopped(turn, output), approval, time.monotonic() - began)
        result = _failure(ToolError("The tool was cancelled."))
    except BaseException as error:  # SystemExit too, which would end the loop that every turn runs on.
        result = _failure(error)
    try:
        checked = await guard.egress(tool, arguments, result, context, attached=proposed.attached)
    except asyncio.CancelledError:
        checked = CheckedResult(ToolResult(_UNCHECKED, is_error=result.is_error))
    if not turn.lean and guard.level != "off" and checked.result.value.startswith("ModuleNotFoundError"):
        # The Shield has withheld the hint.
        value = checked.result.value.replace(TRY_AGAIN, _OFFER_TO_INSTALL)
        checked = replace(checked, result=replace(checked.result, value=value))
    if result.heading and tool.name in CELL_TOOLS:
        # The heading says how to fix a cell, which is not with RunPython.
        value = f"{result.heading}\n{checked.result.value.replace(TRY_AGAIN, '').rstrip()}"
        checked = replace(checked, result=replace(checked.result, value=value))
    elif (tool.group, tool.name) == ("python", "Scratch"):
        told = checked.result.value.replace(TRY_AGAIN, TRY_AGAIN.replace("RunPython", tool.name))
        told = told.replace(
            "Defined variables: ", "Names in Scratch, which copies only those that code uses: "
        )
        checked = replace(
            checked, result=replace(checked.result, value=f"{result.heading}\n{told}".strip("\n"))
        )
    output.close()
    return Outcome("error" if checked.result.is_error else "ok", checked, approval, time.monotonic() - began)


async def _finish(
    turn: TurnContext, proposed: ProposedCall, outcome: Outcome, results: dict[ProposedCall, ToolMessage]
) -> None:
    """Report the call, and then let hooks add to what the model is told."""
    _report(turn, proposed, outcome, results)
    turn.reporter.check_not_stopped()
    approval, result = outcome.approval, outcome.checked.result
    if outcome.status == "denied":
        arguments = _showable_arguments(turn, proposed)
        await turn.hooks.fire(
            "PermissionDenied", tool_name=proposed.call.name, tool_input=arguments, reason=outcome.denial
        )
    elif approval:
        hooked = await turn.hooks.fire(
            "PostToolUseFailure" if result.is_error else "PostToolUse",
            tool_name=approval.tool.name,
            tool_input=approval.arguments,
            tool_response=result.value,
        )
        if feedback := "\n".join(filter(None, [approval.from_hooks, hooked.blocked, hooked.context])):
            message = results[proposed]
            results[proposed] = replace(message, text=f"{message.text}\n\nA hook adds: {cut(turn, feedback)}")


def _report(
    turn: TurnContext, proposed: ProposedCall, outcome: Outcome, results: dict[ProposedCall, ToolMessage]
) -> None:
    """Put the model's message in `results` first, so that it stands whatever the host or an observer does."""
    call, tool, checked, approval = proposed.call, proposed.tool, outcome.checked, outcome.approval
    result = checked.result
    # Instructions are no use with their middle missing, so a skill has a limit of its own.
    text = result.value if tool and tool.group == "skills" else for_model(turn, tool, result)
    if checked.released:
        turn.guard.release(text)
    message = ToolMessage(call.id, call.name, text, result.images, result.is_error)
    finished = FinishedCall(
        call,
        tool,
        outcome.status,
        result,
        proposed.attached,
        unsent=checked.unsent,
        released=checked.released,
    )
    if approval:
        if approval.changed_by:
            changed = json.dumps(approval.arguments, ensure_ascii=False)
            message = replace(
                message, text=f"{approval.changed_by} changed the arguments to: {changed}\n\n{text}"
            )
        if turn.citations:
            message = turn.citations.sources.register(message, approval.tool, approval.arguments)
        rewritten = approval.arguments if approval.changed_by == "A hook" else None
        finished = replace(finished, edited=approval.edited, rewritten=rewritten)
    results[proposed] = message

    for observer in turn.observers:
        observer.after_call(finished)
    name = call.name if tool else turn.guard.showable(call.name)
    if not proposed.previews:
        arguments = _showable_arguments(turn, proposed)
        proposed.show(name, arguments, plain_view(arguments))
    shown = (result.artifacts, result.displays, outcome.seconds or 0.0)
    turn.reporter.emit(
        ToolFinished(
            call.id, name, outcome.status, text, *shown, checked.withheld, checked.unsent, checked.held
        )
    )


def _proposed(turn: TurnContext, call: ToolCall, attached: bool) -> ProposedCall:
    guard = turn.guard
    context = CallContext(
        call.id,
        turn.reporter,
        guard.access(turn.gate),
        output=lambda _: None,  # Until it runs.
        environ=guard.environ(),
        notebooks="outline",
        may_tell=partial(_may_tell, turn),
        redact=guard.redact,
        lean=turn.lean,
        turn=turn,
    )
    return ProposedCall(call, turn.tools.get(call.name), context, attached)


def _may_tell(turn: TurnContext, frame: str, column: str, label: str) -> bool:
    """Only what DescribeData would give without asking, and nothing under the Shield."""
    tool = turn.tools.get("DescribeData")
    allowed = tool is not None and turn.gate.judge(tool, {"name": frame}).decision == "allow"
    return allowed and turn.guard.level == "off"


def _batches(proposals: list[ProposedCall]) -> Iterator[list[ProposedCall]]:
    """Neighbouring reads run together. Anything else, and any question to the user, runs alone."""

    def reads(proposed: ProposedCall) -> bool:
        return (
            proposed.tool is not None and proposed.tool.capability == "read" and proposed.tool.group != "ask"
        )

    for together, run in itertools.groupby(proposals, reads):
        batch = list(run)
        yield from [batch] if together else ([proposed] for proposed in batch)


def _parse(text: str) -> Arguments:
    try:
        # Not strict, since small models put real line breaks in strings.
        arguments = json.loads(text.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Send the call again.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Send the call again.")
    return arguments


def _showable_arguments(turn: TurnContext, proposed: ProposedCall) -> Arguments:
    try:
        return dict(turn.guard.showable(_parse(proposed.call.arguments)))
    except ToolError:
        return {}


def _denied(turn: TurnContext, why: str) -> Outcome:
    reason = turn.guard.showable(why)
    result = ToolResult(f"Denied, and not run. {reason}", is_error=True)
    return Outcome("denied", CheckedResult(result), denial=reason)


def _stopped(turn: TurnContext, output: LiveOutput) -> CheckedResult:
    output.close()
    # The Shield has had no chance to index what the call made, so it could not filter this.
    tail = f" Its last output:\n{output.tail}" if output.tail and turn.guard.level == "off" else ""
    text = f"Stopped while running, so it may have done part of its work.{tail}"
    return CheckedResult(ToolResult(text, is_error=True))


def _failure(error: BaseException) -> ToolResult:
    name = "Error" if isinstance(error, ToolError | UsageError) else type(error).__name__
    shown = artifact("error", {"name": name, "message": str(error), "traceback": ""})
    return ToolResult(f"{name}: {error}", artifacts=(shown,), is_error=True)


class LiveOutput:
    """Carries a running tool's output from any thread to the host, in bounded batches.

    `tail` is the end of what was shown: all that is left of a call that gets interrupted.
    """

    def __init__(self, turn: TurnContext, call_id: str) -> None:
        self.tail = ""
        self._call_id = call_id
        self._emit = turn.reporter.emit
        self._stream = turn.guard.stream(self._show)
        self._loop = asyncio.get_running_loop()
        self._lock = threading.RLock()
        self._waiting: list[str] = []
        self._closed = False

    def write(self, text: str) -> None:
        with self._lock:
            if self._closed:
                return
            if not self._waiting:
                self._loop.call_soon_threadsafe(self._loop.call_later, _BATCH_SECONDS, self._flush)
            self._waiting.append(text)

    def close(self) -> None:
        self._closed = True
        self._flush()
        self._stream.close()

    def _flush(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        if waiting:
            self._stream.write("".join(waiting))

    def _show(self, text: str) -> None:
        if len(text) > _BATCH_CHARACTERS:
            text = "\n[...]\n" + text[-_BATCH_CHARACTERS:]
        self.tail = (self.tail + text)[-_TAIL_CHARACTERS:]
        self._emit(ToolOutput(self._call_id, text))
