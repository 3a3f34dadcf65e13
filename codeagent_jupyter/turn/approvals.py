"""The first step of a tool call: everything that decides whether it runs, and with what arguments."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable
from dataclasses import dataclass, field, replace

from ..core.artifacts import Artifact
from ..core.errors import AgentError, Denied, ToolError
from ..core.events import Notice, Option, Question, Status, ToolPreview
from ..core.host import as_command, ask, wording
from ..core.messages import ToolCall
from ..core.tools import Arguments, Tool, plain_view, summary
from ..permissions.auto import review
from ..permissions.verdict import UNASKED, Verdict
from .context import CallContext, TurnContext

_WHERE = {True: " inside the project", False: " outside the project", None: ""}
_FOR_THIS_TURN = "You allowed it for this turn."
_FOR_THIS_CONVERSATION = "You allowed it for this conversation."


@dataclass(frozen=True, eq=False)
class ProposedCall:
    """A call as the model wrote it, or as the prompt `attached` it. An unknown name has no `tool`."""

    call: ToolCall
    tool: Tool | None
    context: CallContext
    attached: bool
    previews: list[ToolPreview] = field(default_factory=list)

    def show(self, name: str, arguments: Arguments, view: Artifact) -> None:
        # A copy, so that nothing a host does to the event can change what runs.
        copy = json.loads(json.dumps(arguments))
        line = _place(view) or summary(self.tool, arguments)
        self.previews.append(ToolPreview(self.call.id, name, copy, line, view))
        self.context.turn.reporter.emit(self.previews[-1])


def _place(view: Artifact) -> str:
    """Where in the notebook a call works, as the user sees it."""
    match view:
        case {"payload": {"place": str(place)}}:
            return place
    return ""


@dataclass(frozen=True)
class Approval:
    """Leave for a call to run with exactly these arguments."""

    tool: Tool
    arguments: Arguments
    verdict: Verdict
    reason: str
    """Why it may run, for the user."""
    changed_by: str = ""
    """Who last changed the arguments, for the model."""
    from_hooks: str = ""
    edited: Arguments | None = None


async def approve(proposed: ProposedCall, tool: Tool, arguments: Arguments) -> Approval:
    """Raises Denied, or ToolError for arguments that the model can fix."""
    turn, call_id = proposed.context.turn, proposed.call.id
    changed_by, edit = "", None
    while True:  # Once more after each edit.
        if turn.hooks.endings:
            raise Denied("A hook has ended the turn.")
        arguments, verdict = await _judge(proposed, tool, arguments)
        hooked = await turn.hooks.fire("PreToolUse", tool_name=tool.name, tool_input=arguments)
        if hooked.blocked is not None:
            raise Denied(f"A hook blocked it: {hooked.blocked}")
        if refusal := "".join(observer.refusal(call_id) for observer in turn.observers):
            raise Denied(refusal)
        if hooked.arguments is not None and hooked.arguments != arguments:
            arguments, verdict = await _judge(proposed, tool, hooked.arguments)
            changed_by = "A hook"
        if hooked.ask:
            insisted = verdict.reason if verdict.decision == "ask" and not verdict.waivable else ""
            reason = f"A hook asks you to decide. {insisted}".strip()
            verdict = replace(verdict, decision="ask", waivable=False, reason=reason)

        if verdict.decision == "allow" and edit is None:
            settled: str | Arguments = verdict.reason
        elif arguments == edit:
            settled = "You edited and allowed it."
        else:
            settled = await _resolve_ask(proposed, tool, arguments, verdict)
        if isinstance(settled, str):
            return Approval(tool, arguments, verdict, settled, changed_by, hooked.context, edit)
        arguments = edit = settled
        changed_by = "The user"


async def _judge(proposed: ProposedCall, tool: Tool, given: Arguments) -> tuple[Arguments, Verdict]:
    """Validate the arguments, get the verdict of the gate and then the Guard, and show the call."""
    turn = proposed.context.turn
    arguments = turn.guard.validated(tool, given)
    verdict = turn.gate.judge(tool, arguments)
    if verdict.decision == "deny":
        verdict = replace(verdict, reason=turn.guard.relayed(verdict.reason))
    else:
        # The Guard can only tighten the verdict, and nothing waives its question.
        try:
            if concern := await turn.guard.ingress(tool, arguments, turn.gate):
                verdict = replace(verdict, decision="ask", waivable=False, reason=concern)
        except Denied as denial:
            verdict = replace(verdict, decision="deny", reason=str(denial))
    view = turn.guard.preview(await _view(proposed.context, tool, arguments, verdict))
    proposed.show(tool.name, arguments, view or plain_view(arguments))
    if verdict.decision == "deny":
        raise Denied(verdict.reason)
    return arguments, verdict


async def _view(context: CallContext, tool: Tool, arguments: Arguments, verdict: Verdict) -> Artifact:
    opens_a_file = tool.subject is not None and tool.subject.kind == "path"
    if tool.view is None or (opens_a_file and verdict.decision == "deny"):
        return plain_view(arguments)
    if not opens_a_file:
        view = tool.view(arguments, context)
        return await view if isinstance(view, Awaitable) else view
    try:
        view = await asyncio.to_thread(tool.view, arguments, context)
        return await view if isinstance(view, Awaitable) else view
    except Exception as error:
        if (told := context.turn.guard.relayed(str(error))) == str(error):
            raise
        raise ToolError(told) from None


async def _resolve_ask(
    proposed: ProposedCall, tool: Tool, arguments: Arguments, verdict: Verdict
) -> str | Arguments:
    """Settle an "ask" verdict. Returns why the call may run, or the arguments as the user edited them."""
    turn = proposed.context.turn
    if turn.settings.mode == "dont_ask":
        raise Denied(f"{turn.guard.relayed(verdict.reason)} {UNASKED}")
    if reason := _allowed_earlier(turn, tool, verdict):
        return reason
    if verdict.waivable and turn.settings.mode == "auto" and await _passes_review(turn, tool, arguments):
        return "The reviewing model allowed it, in auto mode."
    hooked = await turn.hooks.fire("PermissionRequest", tool_name=tool.name, tool_input=arguments)
    if hooked.blocked is not None:
        raise Denied(f"A hook blocked it: {hooked.blocked}")
    async with turn.reporter.next_in_queue():
        # While this call waited, the answer to another subagent's may have covered it.
        return _allowed_earlier(turn, tool, verdict) or await _ask(proposed, tool, arguments, verdict)


def _allowed_earlier(turn: TurnContext, tool: Tool, verdict: Verdict) -> str:
    if verdict.waivable and (tool.name, verdict.in_project) in turn.shared.allowed:
        return _FOR_THIS_TURN
    if (
        verdict.waivable
        and verdict.always
        and set(verdict.always) <= set(turn.shared.conversation.remembered)
    ):
        return _FOR_THIS_CONVERSATION
    return ""


async def _passes_review(turn: TurnContext, tool: Tool, arguments: Arguments) -> bool:
    """A failure is a no."""
    try:
        model = await turn.fast_model()
    except AgentError as error:
        turn.reporter.emit(Notice(f"auto mode has no model to review with, so it asks. {error}", "warning"))
        return False
    turn.reporter.emit(Status(f"Reviewing the {tool.name} call"))
    allowed, usage = await review(model, turn.shared.conversation.prompt, tool, arguments)
    turn.reporter.spent(usage)
    return allowed


async def _ask(proposed: ProposedCall, tool: Tool, arguments: Arguments, verdict: Verdict) -> str | Arguments:
    turn, options = proposed.context.turn, _options(tool, arguments, verdict)
    # Again here, since the top of a long call is out of sight.
    text = ". ".join(filter(None, [_place(proposed.previews[-1].view), verdict.reason]))
    question = Question(f"Allow {tool.name}?", options, text, approval=True, id=proposed.call.id)
    answer = await ask(turn.reporter, question)
    if answer is None:
        if turn.reporter.interactive:
            raise Denied("The question got no valid answer.")
        _explain_nobody(turn, tool, verdict)
        raise Denied("It needs approval, and nobody could be asked. Do not try it again.")
    match answer.choice:
        case "allow":
            turn.shared.conversation.remembered.extend(verdict.lasting)
            return "You allowed it."
        case "turn":
            turn.shared.allowed.add((tool.name, verdict.in_project))
            return _FOR_THIS_TURN
        case "always":
            turn.shared.conversation.remembered.extend(verdict.always)
            return _FOR_THIS_CONVERSATION
        case "edit" if tool.editable:
            return tool.edited(arguments, answer.text)
    reason = answer.text.strip()
    raise Denied(f"The user said no: {reason}" if reason else "The user said no.")


def _explain_nobody(turn: TurnContext, tool: Tool, verdict: Verdict) -> None:
    rules = verdict.always if verdict.waivable else ()
    commands = " and ".join(f"`{as_command(f'allow {rule}')}`" for rule in rules)
    how = f"add {commands}" if wording().flags else f"run {commands} first"
    advice = (
        f"To allow it, {how}, or add the rule to `permissions.allow` in your settings."
        if rules
        else f"{verdict.reason} Run this where you can answer."
    )
    text = f"{tool.name} did not run: it needs approval, and nobody could be asked. {advice}"
    if text not in turn.shared.warned:
        turn.shared.warned.add(text)
        turn.reporter.emit(Notice(text, "warning"))


def _options(tool: Tool, arguments: Arguments, verdict: Verdict) -> tuple[Option, ...]:
    lasting = ", ".join(f"`{rule}`" for rule in verdict.lasting)
    options = [Option("allow", "Allow", lasting and f"Allows {lasting} in this conversation")]
    if verdict.waivable:
        calls = f"Every {tool.name} call{_WHERE[verdict.in_project]}"
        options.append(Option("turn", "Allow for this turn", f"{calls} until this turn ends"))
        if verdict.always:
            rules = ", ".join(f"`{rule}`" for rule in verdict.always)
            options.append(Option("always", "Always", f"Allows {rules} in this conversation"))
    if tool.editable and tool.editable in arguments:
        options.append(tool.editor(arguments))
    options.append(Option("deny", "Deny", input="line", placeholder="Reason for the model (optional)"))
    return tuple(options)
