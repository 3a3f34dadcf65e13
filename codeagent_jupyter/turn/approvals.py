"""Settles an "ask" verdict: by an earlier "Allow for this turn", by `auto`, or by the human."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..core.events import Notice, Option, Question
from ..core.host import Host, ask
from ..core.tools import Arguments, Tool
from ..permissions.verdict import Verdict

Reviewer = Callable[[Tool, Arguments], Awaitable[bool]]

_WHERE = {True: " inside the project", False: " outside the project", None: ""}


@dataclass(frozen=True)
class Allowed:
    reason: str


@dataclass(frozen=True)
class Edited:
    arguments: Arguments


class Denied(Exception):
    """The call will not run. The model is told the message."""


_FOR_THIS_TURN = Allowed("You allowed it for this turn.")
_FOR_THIS_CONVERSATION = Allowed("You allowed it for this conversation.")


class Approvals:
    """One turn's approvals. `remembered` is the conversation's list of "Always" rules."""

    def __init__(self, host: Host, remembered: list[str], reviewer: Reviewer | None) -> None:
        self._host = host
        self._remembered = remembered
        self._reviewer = reviewer
        self._for_this_turn: set[tuple[str, bool | None]] = set()
        self._explained: set[str] = set()
        self._queue = asyncio.Lock()

    async def waiver(self, tool: Tool, arguments: Arguments, verdict: Verdict) -> Allowed | None:
        """What lets the call run with no question, if anything may."""
        if not verdict.waivable:
            return None
        if (tool.name, verdict.in_project) in self._for_this_turn:
            return _FOR_THIS_TURN
        if self._reviewer and await self._reviewer(tool, arguments):
            return Allowed("The reviewing model allowed it, in auto mode.")
        return None

    async def ask(self, call_id: str, tool: Tool, arguments: Arguments, verdict: Verdict) -> Allowed | Edited:
        async with self._queue:
            # While this call waited, the answer to another subagent's may have covered it.
            if verdict.waivable and (tool.name, verdict.in_project) in self._for_this_turn:
                return _FOR_THIS_TURN
            if verdict.waivable and verdict.always and set(verdict.always) <= set(self._remembered):
                return _FOR_THIS_CONVERSATION
            return await self._ask(call_id, tool, arguments, verdict)

    async def _ask(
        self, call_id: str, tool: Tool, arguments: Arguments, verdict: Verdict
    ) -> Allowed | Edited:
        options = _options(tool, arguments, verdict)
        question = Question(f"Allow {tool.name}?", options, verdict.reason, approval=True, id=call_id)
        answer = await ask(self._host, question)
        if answer is None:
            if self._host.interactive:
                raise Denied("The question got no valid answer.")
            self._explain_nobody(tool, verdict)
            raise Denied("It needs approval, and nobody could be asked. Do not try it again.")
        match answer.choice:
            case "allow":
                self._remembered.extend(verdict.lasting)
                return Allowed("You allowed it.")
            case "turn":
                self._for_this_turn.add((tool.name, verdict.in_project))
                return _FOR_THIS_TURN
            case "always":
                self._remembered.extend(verdict.always)
                return _FOR_THIS_CONVERSATION
            case "edit" if tool.editable:
                return Edited({**arguments, tool.editable: answer.text})
        reason = answer.text.strip()
        raise Denied(f"The user said no: {reason}" if reason else "The user said no.")

    def _explain_nobody(self, tool: Tool, verdict: Verdict) -> None:
        rules = verdict.always if verdict.waivable else ()
        commands = " and ".join(f"`%agent allow {rule}`" for rule in rules)
        advice = (
            f"To allow it, run {commands} first, or add the rule to `permissions.allow` in your settings."
            if rules
            else f"{verdict.reason} Run this where you can answer."
        )
        text = f"{tool.name} did not run: it needs approval, and nobody could be asked. {advice}"
        if text not in self._explained:
            self._explained.add(text)
            self._host.emit(Notice(text, "warning"))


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
        options.append(Option("edit", "Edit", input="code", initial=str(arguments[tool.editable])))
    options.append(Option("deny", "Deny", input="line", placeholder="Reason for the model (optional)"))
    return tuple(options)
