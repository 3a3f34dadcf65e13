"""One turn, from the prompt to its teardown."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import asdict, replace

from ..core.errors import AgentError, MalformedToolCall, PromptTooLong
from ..core.events import Notice, Started, Usage
from ..core.host import as_command
from ..core.messages import AssistantMessage, UserMessage
from ..core.model import Reply
from ..core.text import counted
from ..hooks.registry import outlasting_stop
from ..sessions.session import to_record
from ..sessions.tree import Node
from .calls import run_calls
from .context import TurnContext
from .instructions import MOST_REPEATS, is_stuck, nudge
from .prompt import admit_prompt, with_kernel_context
from .requests import output_gate, request_reply

_STILL_WITHHELD = "The Shield withholds earlier turns from the model until the protected data is loaded."
_DECLINED = "The model or its provider declined to answer."
_STUCK = (
    f"Stopped: the model made the same failing call {MOST_REPEATS} times. Give it a hint, or ask another way."
)


async def run_turn(turn: TurnContext, prompt: str) -> None:
    """Admit the prompt, add what changed in the kernel, run the rounds, and tear down."""
    conversation = turn.conversation
    turn.reporter.emit(Started(turn.model.info.name, turn.settings.mode, turn.guard.level))
    node = None
    attached: list[tuple[str, str]] = []
    released: list[str] = []
    try:
        message = _with_released(turn, await admit_prompt(turn, prompt, attached), released)
        place = conversation.place(turn.origin)
        message = await with_kernel_context(turn, message, place.earlier)
        node = conversation.begin(message, place, turn.origin)
        announce(turn, node, set_aside=len(place.redone[1:]))
        await run_rounds(turn)
        if turn.reporter.stop_reason == "refused":
            conversation.leave_out(node)
            turn.reporter.emit(Notice("This turn will not be sent again, so you can ask another way."))
    except BaseException as error:
        turn.reporter.fail(error)
        if node:
            _salvage(turn, node, redone=bool(place.redone))
        if not (isinstance(error, PromptTooLong) or (node and node.answered)):
            turn.attached.extendleft(reversed(attached))  # No model has read them.
            turn.guard.release_again(released, conversation.id)
    await tear_down(turn, node)


async def run_rounds(turn: TurnContext) -> None:
    """Ask the model and run its calls, until it answers or a limit is reached. A subagent does only this."""
    settings, conversation, reporter = turn.settings, turn.conversation, turn.reporter
    prompt_at = len(conversation.messages) - 1
    for _ in range(settings.max_rounds):
        if _is_at_cost_limit(turn):
            limit = f"the cost limit of ${settings.max_cost:g}, from {settings.source('max_cost')}"
            return reporter.conclude("cost_limit", f"Stopped at {limit}. Ask to continue, or raise it.")
        if (reply := await _next_reply(turn, prompt_at)) is None:
            continue
        if reply.message.tool_calls:
            await run_calls(turn, reply.message.tool_calls, conversation.add)
        # A replay has said all that was recorded, whatever a nudge drew from the model included.
        elif reply.finish == "stop" and not turn.replayed and (told := nudge(conversation.messages)):
            conversation.add(told)
        else:
            return _settle(turn, reply)
        if is_stuck(conversation.messages):
            return reporter.conclude("round_limit", _STUCK)
    limit = f"the limit of {counted(settings.max_rounds, 'round')}, from {settings.source('max_rounds')}"
    return reporter.conclude("round_limit", f"Stopped at {limit}. Ask to continue, or raise `max_rounds`.")


def _with_released(turn: TurnContext, message: UserMessage, keys: list[str]) -> UserMessage:
    """Add the withheld results that the user has released. Their keys go into `keys`."""

    def fit(text: str, among: int) -> str:
        if not (fitted := turn.fitter.within(text, turn.fitter.spare(message) // (2 * among))):
            raise AgentError(
                f"The released results do not fit beside this prompt. Run `{as_command('release off')}`."
            )
        return fitted

    if not (texts := turn.guard.take_released(turn.conversation.id, fit)):
        return message
    keys += texts
    turn.reporter.emit(Notice(f"This prompt takes along {counted(len(texts), 'result')} that you released."))
    return replace(message, text="\n\n".join([message.text, *texts.values()]))


def announce(turn: TurnContext, node: Node, set_aside: int = 0) -> None:
    turn.reporter.store_with(lambda event: turn.conversation.session.show(node, to_record(event)))
    if set_aside:
        turns = counted(set_aside, "later turn was", "later turns were")
        turn.reporter.emit(Notice(f"This cell's turn is redone, so {turns} set aside."))
    if turn.conversation.hides_earlier_turns:
        turn.reporter.emit(Notice(_STILL_WITHHELD, "warning"))


def _is_at_cost_limit(turn: TurnContext) -> bool:
    settings, model, cost = turn.settings, turn.model.info, turn.reporter.cost
    if settings.max_cost is None:
        return False
    if cost is None or not model.priced:
        raise AgentError(
            f"The cost of {model.name} is unknown, so the cost limit from {settings.source('max_cost')} "
            "cannot be kept. Remove `max_cost`, or use another model."
        )
    return cost > 0 and cost >= settings.max_cost


async def _next_reply(turn: TurnContext, prompt_at: int) -> Reply | None:
    """A reply that has been shown and added to the conversation, or None if the model has to try again."""
    conversation, reporter = turn.conversation, turn.reporter
    reporter.check_not_stopped()
    try:
        reply = await request_reply(turn, prompt_at)
    except MalformedToolCall as error:
        conversation.add(UserMessage(f"Your tool call was rejected: {error}\nSend a corrected call."))
        reporter.spent(Usage())
        reporter.emit(Notice("The provider rejected the model's tool call. Asking it again."))
        return None
    try:
        shown = await output_gate(turn, reply.message)
        conversation.add(said := turn.guard.outgoing(reply.message))
        for observer in turn.observers:
            observer.replied(turn.guard.as_shown(said, shown))
        conversation.untold.notes.clear()
        reporter.context_left = conversation.context_left = turn.fitter.left
    finally:
        reporter.spent(reply.usage)
    return reply


def _settle(turn: TurnContext, reply: Reply) -> None:
    if reply.finish == "length":
        turn.reporter.conclude("output_limit", "The reply was cut off at the output limit. Ask to continue.")
    elif reply.finish == "refused":
        turn.reporter.conclude("refused", f"{_DECLINED} {reply.refusal}".rstrip())
    elif not reply.message.text.strip():
        turn.reporter.emit(Notice("The model ended the turn without an answer.", "warning"))


def _salvage(turn: TurnContext, node: Node, *, redone: bool) -> None:
    """After a failure, the conversation holds what the user saw. A prompt that got nothing is withdrawn."""
    conversation = turn.conversation
    if said := turn.reporter.transcript.unfinished_text:
        conversation.add(AssistantMessage(f"{said}\n\n[This reply was cut off.]"))
        conversation.untold.notes.clear()
    elif not node.answered:
        conversation.take_back()
        if redone:
            turn.reporter.emit(Notice("Nothing was answered, so the conversation is as it was."))


async def tear_down(turn: TurnContext, node: Node | None) -> None:
    conversation, reporter = turn.conversation, turn.reporter
    ending = asyncio.create_task(_end_observers(turn))
    while not ending.done():
        with suppress(asyncio.CancelledError):  # Stop does not cut it short.
            await asyncio.wait([ending])
    ending.result()
    step = conversation.history.steps.get(node) if node else None
    if step and not turn.lean:
        step.workspace.note_own(step.changes, turn.guard.may_name)
    if node and step and step.changes.effects:
        conversation.session.set_changed(node, [turn.guard.showable(name) for name in step.changes.effects])
    if node and step and node is conversation.session.tree.head and (ran := step.record()):
        conversation.session.set_state("ran", ran)
    conversation.note_shield()
    if unsaved := conversation.session.unsaved:
        reporter.emit(Notice(unsaved, "warning"))
    await outlasting_stop(_fire_last_hooks(turn), stopped=reporter.stopped)


async def _end_observers(turn: TurnContext) -> None:
    for observer in turn.observers:
        try:
            await observer.ended(turn.reporter.stop_reason)
        except AgentError as error:
            turn.reporter.fail(error)


async def _fire_last_hooks(turn: TurnContext) -> None:
    await turn.hooks.fire("Usage", model=turn.model.info.name, usage=asdict(turn.reporter.usage))
    await turn.hooks.fire("Stop", stop_reason=turn.reporter.stop_reason)
