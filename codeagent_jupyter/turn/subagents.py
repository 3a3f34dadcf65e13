"""The Agent tool. A subagent is a turn like any other, with an empty conversation and fewer tools."""

from __future__ import annotations

from ..core.artifacts import Artifact, artifact
from ..core.errors import AgentError, ToolError
from ..core.events import Delegated
from ..core.notes import unmarked
from ..core.tools import Arguments, ToolContext, ToolResult
from ..hooks.registry import outlasting_stop
from ..tools.decorator import tool
from .context import CallContext, Delegation, TurnContext
from .conversation import Place
from .prompt import subagent_prompt
from .reporter import SUBAGENT, EventLabel, SubagentReporter
from .service import run_rounds

MOST_DEPTH = 2
MOST_IN_A_TURN = 20
MOST_ROUNDS = 20


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    names = arguments.get("tools")
    tools = "" if names is None else f"\n\nTools: {', '.join(names) or 'none'}"
    return artifact("text", {"text": arguments["prompt"] + tools})


# As a read it needs no approval of its own, and several run together.
@tool(name="Agent", capability="read", group="agents", view=_view)
async def delegate(context: CallContext, prompt: str, tools: list[str] | None = None) -> ToolResult:
    """Give a long, separate task to a subagent, which sees the variables but not this conversation.
    Returns its answer. Several calls in one reply run at once.

    Args:
        tools: Some of your tools, by name. Default: all
    """
    turn = context.turn
    names = _narrowed(turn, tools)
    if not prompt.strip():
        raise ToolError("The prompt is empty. Say what the subagent should do.")
    if next(turn.shared.subagents) > MOST_IN_A_TURN:
        raise ToolError(f"A turn can have {MOST_IN_A_TURN} subagents. Do the rest yourself.")
    lineage = (*turn.lineage, next(turn.subagent_numbers))
    name = f"Subagent {'.'.join(map(str, lineage))}"
    async with turn.subagent_slots:
        token = SUBAGENT.set(EventLabel(name, context.call_id))
        try:
            return await _run(name, Delegation(turn, context.call_id, lineage, names), prompt)
        finally:
            SUBAGENT.reset(token)


def _narrowed(turn: TurnContext, wanted: list[str] | None) -> list[str]:
    own = turn.offered
    if beyond := [name for name in wanted or () if name not in own]:
        raise ToolError(f"You have no tool {beyond[0]!r:.80} to give. Choose from: {', '.join(own)}.")
    at_the_bottom = len(turn.lineage) + 1 >= MOST_DEPTH
    chosen = (name for name in own if wanted is None or name in wanted)
    return [name for name in chosen if not (name == "Agent" and at_the_bottom)]


async def _run(name: str, parent: Delegation, prompt: str) -> ToolResult:
    hooks, reporter = parent.turn.hooks, SubagentReporter(parent.turn.reporter)
    hooked = await hooks.fire("SubagentStart", agent=name, prompt=prompt, tools=parent.tools)
    if hooked.blocked is not None:
        raise ToolError(f"A hook blocked the subagent: {hooked.blocked}")
    reporter.emit(Delegated(parent.call_id, name))
    child = await parent.turn.build(reporter, parent=parent)
    try:
        child.conversation.begin(
            await subagent_prompt(child, prompt, hooked.context), Place([]), child.origin
        )
        await run_rounds(child)
    except BaseException as error:
        reporter.fail(error)
        if not isinstance(error, AgentError):
            raise
    finally:
        last = hooks.fire("SubagentStop", agent=name, stop_reason=reporter.stop_reason)
        await outlasting_stop(last, stopped=reporter.stop_reason == "interrupted")
    return _answer(child)


def _answer(child: TurnContext) -> ToolResult:
    """Its text is what the output gate let through."""
    text = child.reporter.transcript.text.strip()
    text = text if child.citations else unmarked(text)
    if child.reporter.stop_reason == "done":
        return ToolResult(text or "The subagent gave no answer.")
    said = f"\nIts last words: {text}" if text else ""
    return ToolResult(
        f"The subagent did not finish, and may have done part of the work. {child.reporter.message}{said}",
        is_error=True,
    )
