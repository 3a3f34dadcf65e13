"""A request and its reply: fitted to the window on the way out, and checked on the way back."""

from __future__ import annotations

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from ..context.fitting import MOST_FAILURES, Compacted, Fitter, Trigger
from ..context.summaries import Summarizer
from ..core.errors import AgentError, PromptTooLong
from ..core.events import Cited, Emit, Event, Notice, Reasoning, Retracted, Status, Text
from ..core.host import as_command
from ..core.messages import AssistantMessage, Message
from ..core.model import Reply, Request, ToolSchema
from ..core.settings import AgentSettings
from ..core.text import counted
from ..hooks.registry import TurnHooks
from ..shield.guard import GuardedModel
from ..system.loop import on_caller
from .context import TurnContext
from .conversation import Conversation
from .reporter import Reporter

_STATUS_SECONDS = 0.25


async def request_reply(turn: TurnContext, prompt_at: int) -> Reply:
    """The model's next reply. Its words stream to the host, unless `output_gate` has to check them."""
    emit = _holding_words(turn.reporter.emit) if _is_checked(turn) else turn.reporter.emit
    request = await _fitted(turn, prompt_at)
    try:
        reply = await turn.model.complete(request, emit)
    except PromptTooLong as error:
        if not await turn.fitter.recover(error, prompt_at):
            raise
        reply = await turn.model.complete(await _fitted(turn, prompt_at), emit)
    turn.fitter.measured(reply.usage.input_tokens)
    return _with_fresh_ids(reply) if turn.shares_a_host and not turn.replayed else reply


async def output_gate(turn: TurnContext, message: AssistantMessage) -> AssistantMessage:
    """Show a reply that was held, once it has passed the Guard and its citations are marked."""
    if not _is_checked(turn):
        return message
    message, notes = await turn.guard.reply(message), None
    if turn.citations:
        message, notes = await turn.citations.check(message)
    if message.reasoning:
        turn.reporter.emit(Reasoning(message.reasoning))
    if "{{" in message.text:
        await _show_values(turn, message.text)
    if message.text:
        turn.reporter.emit(Text(message.text))
    if notes is not None and message.text.strip():
        turn.reporter.emit(Cited(notes))
    return message


async def _show_values(turn: TurnContext, reply: str) -> None:
    """A subagent's reply is for a model, which may pass a `{{name}}` on."""
    if turn.guard.level != "off" and turn.workspace and not turn.shares_a_host:
        from .values import value_events

        # The same in every replay, since a saved output names it.
        call_id, namespace = f"values_{len(turn.conversation.messages)}", turn.workspace.namespace
        for event in await on_caller(lambda: value_events(call_id, reply, namespace, turn.guard)):
            turn.reporter.emit(event)


def _is_checked(turn: TurnContext) -> bool:
    return turn.guard.level != "off" or turn.citations is not None


def _holding_words(emit: Emit) -> Emit:
    """Nothing is sent and then hidden, so the host hears only how much has come."""
    held, told_at = 0, 0.0

    def hold(event: Event) -> None:
        nonlocal held, told_at
        if not isinstance(event, Text | Reasoning | Retracted):
            emit(event)
            return
        held = 0 if isinstance(event, Retracted) else held + len(event.text)
        if time.monotonic() - told_at >= _STATUS_SECONDS:
            told_at = time.monotonic()
            emit(Status(f"Holding the reply until it is checked: {counted(held, 'character')} so far"))

    return hold


async def _fitted(turn: TurnContext, prompt_at: int) -> Request:
    turn.hooks.check_not_ended()
    request = await turn.fitter.request(prompt_at)
    turn.hooks.check_not_ended()  # One may have fired at a compaction.
    turn.reporter.check_not_stopped()
    # A lean set of tools gains ReadResult only once there is a stub to read.
    return (
        request
        if turn.conversation.compaction.number
        else replace(request, tools=turn.conversation.frame.tools)
    )


def _with_fresh_ids(reply: Reply) -> Reply:
    """Some servers number calls from 0 in every conversation, and a host tells cards and approvals by id."""
    calls = tuple(replace(call, id=f"call_{secrets.token_hex(8)}") for call in reply.message.tool_calls)
    return replace(reply, message=replace(reply.message, tool_calls=calls))


@dataclass(frozen=True)
class Compactor:
    """What a Fitter needs when the context is full: summaries, the hooks, and a word to the user."""

    settings: AgentSettings
    conversation: Conversation
    reporter: Reporter
    hooks: TurnHooks
    model: GuardedModel
    fast_model: Callable[[], Awaitable[GuardedModel]]

    def fitter(self, reader: ToolSchema | None = None) -> Fitter:
        """`reader` is ReadResult, if the model may use it."""
        frame, experience = self.conversation.frame, self.conversation.experience
        return Fitter(
            self.conversation,
            replace(frame, tools=(*frame.tools, reader)) if reader and reader not in frame.tools else frame,
            self.model.info,
            experience,
            self._summarize,
            self,
            readable=reader is not None,
            full_summary=self.settings.full_summary,
        )

    async def before(self, trigger: Trigger, focus: str) -> str:
        hooked = await self.hooks.fire("PreCompact", trigger=trigger, custom_instructions=focus)
        if hooked.blocked is not None and trigger == "manual":
            raise AgentError(f"A hook blocked the compaction: {hooked.blocked}")
        return "\n".join(filter(None, [focus, hooked.context]))

    def summarizing(self) -> None:
        self.reporter.emit(Status("Summarizing the earlier conversation"))

    async def after(self, compacted: Compacted) -> None:
        if compacted.trigger == "auto":
            self.reporter.emit(Notice(described(compacted), "warning" if compacted.dropped else "info"))
        if compacted.problem:
            given_up = self.conversation.experience.failures >= MOST_FAILURES
            more = f" No more are tried until you run `{as_command('compact')}`." if given_up else ""
            self.reporter.emit(Notice(f"No summary could be made. {compacted.problem}{more}", "warning"))
        await self.hooks.fire(
            "PostCompact",
            trigger=compacted.trigger,
            compact_summary=compacted.summary,
            tokens_before=compacted.tokens_before,
            tokens_after=compacted.tokens_after,
        )

    async def _summarize(self, earlier: str, messages: Sequence[Message], tokens: int, focus: str) -> str:
        known = self.conversation.experience.models
        summarizer = Summarizer(self.fast_model, self.model.checked, self.reporter.spent, known)
        summary = await summarizer.summarize(earlier, messages, tokens, focus)
        return self.model.checked([AssistantMessage(summary)])[0].text


def described(compacted: Compacted) -> str:
    done = [
        f"{verb} {counted(count, 'earlier message')}"
        for verb, count in (("summarized", compacted.summarized), ("dropped", compacted.dropped))
        if count
    ]
    return (
        f"Compacted the context from about {compacted.tokens_before:,} to {compacted.tokens_after:,} "
        f"tokens: {' and '.join(done) or 'shortened tool results'}."
    )
