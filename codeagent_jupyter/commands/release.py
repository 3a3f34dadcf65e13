"""`%agent release`: give the model one result that the Shield withheld."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.errors import AgentError, UsageError
from ..core.events import Option, Question
from ..core.host import as_command, ask
from ..core.text import counted
from ..turn.reporter import Reporter

if TYPE_CHECKING:
    from ..agent import Agent

_OPTIONS = (Option("keep", "Keep it from the model"), Option("send", "Send it with my next prompt"))


async def release(wanted: str, agent: Agent, reporter: Reporter) -> str:
    """By default the latest. The result is shown first, as a withheld one: a question's text gets saved."""
    from ..shield.withheld import RELEASES, WITHHELD_RESULTS, obstacle
    from .withheld import show

    conversation = agent.conversation.id
    if wanted == "off":
        for key in (waiting := RELEASES.waiting(conversation)):
            RELEASES.choose(key, conversation, send=False)
        return f"Took back {counted(len(waiting), 'result')}." if waiting else "No result is waiting."
    if not (keys := WITHHELD_RESULTS.keys_by_call()):
        raise UsageError("The Shield is holding no result.")
    call_id = wanted or next(reversed(keys))
    show(call_id, reporter, keep=False)
    held = WITHHELD_RESULTS.get(keys[call_id])
    assert held is not None  # It has just been shown.
    if why := obstacle(held):
        raise UsageError(why)
    if not reporter.interactive:
        raise AgentError("Only a person can release a result, and nobody could be asked.")
    question = Question(
        "Send this result to the model?",
        _OPTIONS,
        "Its text goes unchecked, with any personal data in it, and is noted in the audit report.",
    )
    answer = await ask(reporter, question)
    if answer is None or answer.choice != "send":
        return "Nothing is released."
    RELEASES.choose(keys[call_id], conversation, send=True)
    return (
        f"It goes to the model with your next prompt. Until then, `{as_command('release off')}` "
        "takes it back."
    )
