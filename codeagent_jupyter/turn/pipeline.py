"""The path of every tool call: admit, run, clean the result, and tell the model."""

from __future__ import annotations

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from ..citations.sources import Sources
from ..core.artifacts import artifact
from ..core.errors import ToolError
from ..core.events import ToolFinished, ToolStarted, ToolStatus
from ..core.messages import ToolCall, ToolMessage
from ..core.tools import ApprovedCall, Arguments, FinishedCall, Tool, ToolContext, ToolResult, TurnObserver
from ..shield.screen import Refused, Screen, Screened
from ..shield.secrets import Secrets
from .admission import Admission, Admitted
from .approvals import Denied
from .bubbling import enclosing
from .lifecycle import Lifecycle
from .live_output import LiveOutput
from .record import Record

_UNCHECKED = "It ran to its end. The turn was stopped before the Shield had checked its output."


@dataclass
class _Call:
    """One call on its way. It has its `message` once it is over."""

    call: ToolCall
    tool: Tool | None
    context: ToolContext
    output: LiveOutput
    attached: bool
    arguments: Arguments = field(default_factory=dict)
    admitted: Admitted | None = None
    began: float | None = None
    message: ToolMessage | None = None


@dataclass(frozen=True)
class Pipeline:
    """`offered` names the tools that the model knows of, and `cut` shortens a result for it.

    `note_shield` stores the Shield's state in the session.
    """

    tools: Mapping[str, Tool]
    offered: Sequence[str]
    admission: Admission
    hooks: Lifecycle
    secrets: Secrets
    screen: Screen
    record: Record
    cut: Callable[[str], str]
    note_shield: Callable[[], None]
    observers: Sequence[TurnObserver] = field(default=(), kw_only=True)
    sources: Sources | None = field(default=None, kw_only=True)
    blind: bool = field(default=False, kw_only=True)
    was_shielded: Callable[[], bool] = field(kw_only=True)
    _acting: asyncio.Lock = field(default_factory=asyncio.Lock, kw_only=True)

    async def run(
        self, calls: Sequence[ToolCall], keep: Callable[[ToolMessage], None], *, attached: bool = False
    ) -> None:
        """Give `keep` one result for each call, in order, even if the turn is stopped or fails."""
        environ = self.secrets.environ()
        states = [self._open(call, environ, attached) for call in calls]
        kept = 0
        try:
            for batch in _batches(states):
                for state in batch:
                    await self._admit(state)
                async with asyncio.TaskGroup() as group:
                    for state in batch:
                        if state.admitted:
                            group.create_task(self._take_turn(state, state.admitted))
                # At once, since the next call may take the kernel down.
                while kept < len(states) and (message := states[kept].message):
                    kept += 1
                    keep(message)
            self.record.check_not_stopped()
        finally:
            unfinished = [state for state in states if state.message is None]
            results = {id(state): self._interrupted(state) for state in unfinished}
            for state in states[kept:]:
                keep(state.message or _message(state, results[id(state)]))
            for state in unfinished:
                self._finish(state, "interrupted", Screened(results[id(state)]))

    async def fetch(self, calls: Sequence[ToolCall]) -> list[ToolMessage]:
        """The results of calls that the user's prompt asks for."""
        results: list[ToolMessage] = []
        await self.run(calls, results.append, attached=True)
        return results

    def _open(self, call: ToolCall, environ: Mapping[str, str], attached: bool) -> _Call:
        output = LiveOutput(call.id, self.record.emit, self.secrets)
        access = self.screen.access(self.admission.gate)
        notebooks = self.screen.notebooks(blind=self.blind)
        context = ToolContext(call.id, self.record, access, output.write, environ, notebooks, self._may_tell)
        context = replace(context, redact=self.secrets.scrub)
        return _Call(call, self.tools.get(call.name), context, output, attached)

    def _may_tell(self, frame: str, column: str, label: str) -> bool:
        """Only what DescribeData would give without asking."""
        tool = self.tools.get("DescribeData")
        allowed = tool is not None and self.admission.gate.judge(tool, {"name": frame}).decision == "allow"
        return allowed and self.screen.is_shared(column, label)

    async def _admit(self, state: _Call) -> None:
        self.record.check_not_stopped()
        try:
            state.arguments = _parse(state.call.arguments)
            if state.tool is None:
                raise ToolError(f"There is no tool {state.call.name}. The tools: {', '.join(self.offered)}.")
            refusal = "".join(observer.refusal(state.call.id) for observer in self.observers)
            state.admitted = await self.admission.admit(state.tool, state.arguments, state.context, refusal)
        except (Denied, Refused) as denial:
            await self._deny(state, denial)
        except Exception as error:
            self._finish(state, "error", Screened(_failure(error)))

    async def _take_turn(self, state: _Call, admitted: Admitted) -> None:
        """Subagents share the lock, so that the Shield and undo see one change through at a time."""
        tool, may_ask = admitted.tool, self.admission.may_ask
        async with self._acting if tool.capability in ("write", "exec") else nullcontext():
            with enclosing(self.record, state.call.id, tool.name, may_ask=may_ask):
                await self._execute(state, admitted)

    async def _execute(self, state: _Call, admitted: Admitted) -> None:
        self.record.check_not_stopped()
        try:
            self.admission.confirm(admitted)
        except Denied as denial:
            await self._deny(state, denial)
            return
        self.record.emit(ToolStarted(state.call.id, admitted.reason))
        try:
            approved = ApprovedCall(state.call.id, admitted.tool, admitted.arguments, admitted.verdict.target)
            for observer in self.observers:
                await observer.before_call(approved)
            await self._guard_saved_outputs(state)
            state.began = time.monotonic()
            with self.screen.running(admitted.tool, admitted.arguments):
                # Strict has just noted that code runs, which must outlast a kernel that this call kills.
                self.note_shield()
                result = self._clean(await admitted.tool.run(admitted.arguments, state.context))
        except asyncio.CancelledError:
            self.record.check_not_stopped()
            result = _failure(ToolError("The tool was cancelled."))
        except BaseException as error:  # SystemExit too, which would end the loop that every turn runs on.
            result = self._clean(_failure(error))
        try:
            screened = await self.screen.egress(
                admitted.tool, admitted.arguments, result, state.context, attached=state.attached
            )
        except asyncio.CancelledError:
            unchecked = ToolResult(_UNCHECKED, is_error=result.is_error)
            self._finish(state, "error" if result.is_error else "ok", Screened(unchecked))
            raise
        result = screened.result
        self._finish(state, "error" if result.is_error else "ok", screened)
        hooked = await self.hooks.fire(
            "PostToolUseFailure" if result.is_error else "PostToolUse",
            tool_name=admitted.tool.name,
            tool_input=admitted.arguments,
            tool_response=result.value,
        )
        said = [admitted.context, hooked.blocked, hooked.context]
        if state.message and (feedback := "\n".join(filter(None, said))):
            text = f"{state.message.text}\n\nA hook adds: {self.cut(self.secrets.scrub(feedback))}"
            state.message = replace(state.message, text=text)

    async def _guard_saved_outputs(self, state: _Call) -> None:
        """In a project that has used the Shield, a notebook file may hold rows even while it is off."""
        exposed = state.call.name in ("Read", "Grep") and state.context.notebooks == "everything"
        if exposed and await asyncio.to_thread(self.was_shielded):
            state.context = replace(state.context, notebooks="suspect")

    async def _deny(self, state: _Call, denial: Exception) -> None:
        reason = self.screen.showable(self.secrets.scrub(str(denial)))
        self._finish(state, "denied", Screened(ToolResult(f"Denied, and not run. {reason}", is_error=True)))
        arguments = self.screen.showable(self.secrets.scrub_json(state.arguments))
        await self.hooks.fire(
            "PermissionDenied", tool_name=state.call.name, tool_input=arguments, reason=reason
        )

    def _clean(self, result: ToolResult) -> ToolResult:
        self.secrets.refresh()
        return replace(
            result,
            value=self.secrets.scrub(result.value),
            artifacts=tuple(self.secrets.scrub_json(result.artifacts)),
            displays=tuple(self.secrets.scrub_json(result.displays)),
        )

    def _finish(self, state: _Call, status: ToolStatus, screened: Screened) -> None:
        state.output.close()
        result = screened.result
        if state.began is None:
            result = self._clean(result)
            if (value := self.screen.showable(result.value)) != result.value:
                result = ToolResult(value, is_error=True)
        for observer in self.observers:
            observer.after_call(replace(_finished(state, status, result), unsent=screened.unsent))
        # Instructions are no use with their middle missing, so a skill has a limit of its own.
        if state.tool is None or state.tool.group != "skills":
            result = replace(result, value=self.cut(result.value))
        if screened.released:
            self.screen.release(result.value)
        state.message = _message(state, result)
        if self.sources and state.admitted:
            state.message = self.sources.register(
                state.message, state.admitted.tool, state.admitted.arguments
            )
        call, seconds = state.call, time.monotonic() - state.began if state.began else 0.0
        if state.admitted is None:
            self.admission.show_plainly(call.id, call.name, state.tool, state.arguments)
        self.record.emit(
            ToolFinished(
                call.id,
                call.name if state.tool else self.screen.showable(call.name),
                status,
                result.value,
                result.artifacts,
                result.displays,
                seconds,
                screened.withheld,
                screened.unsent,
                screened.held,
            )
        )

    def _interrupted(self, state: _Call) -> ToolResult:
        state.output.close()
        if state.began is None:
            return ToolResult("Not run: the turn was stopped first.", is_error=True)
        # The Shield has had no chance to index what the call made, so it could not filter this.
        tail = "" if self.screen.shield else state.output.tail
        output = f" Its last output:\n{tail}" if tail else ""
        return ToolResult(
            f"Stopped while running, so it may have done part of its work.{output}", is_error=True
        )


def _batches(states: list[_Call]) -> Iterator[list[_Call]]:
    """Neighbouring reads run together. Anything else, and any question to the user, runs alone."""

    def reads(state: _Call) -> bool:
        return state.tool is not None and state.tool.capability == "read" and state.tool.group != "ask"

    for together, run in itertools.groupby(states, reads):
        batch = list(run)
        yield from [batch] if together else ([state] for state in batch)


def _parse(text: str) -> Arguments:
    try:
        # Not strict, since small models put real line breaks in strings.
        arguments = json.loads(text.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Send the call again.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Send the call again.")
    return arguments


def _failure(error: BaseException) -> ToolResult:
    name = "Error" if isinstance(error, ToolError) else type(error).__name__
    shown = artifact("error", {"name": name, "message": str(error), "traceback": ""})
    return ToolResult(f"{name}: {error}", artifacts=(shown,), is_error=True)


def _finished(state: _Call, status: ToolStatus, result: ToolResult) -> FinishedCall:
    finished = FinishedCall(state.call, state.tool, status, result, state.attached)
    if (admitted := state.admitted) is None:
        return finished
    rewritten = admitted.arguments if admitted.changed_by == "A hook" else None
    return replace(finished, edited=admitted.edited, rewritten=rewritten)


def _message(state: _Call, result: ToolResult) -> ToolMessage:
    text = result.value
    if state.admitted and state.admitted.changed_by:
        arguments = json.dumps(state.admitted.arguments, ensure_ascii=False)
        text = f"{state.admitted.changed_by} changed the arguments to: {arguments}\n\n{text}"
    return ToolMessage(state.call.id, state.call.name, text, result.images, result.is_error)
