"""The Agent tool. A subagent is its parent's turn over again, with an empty conversation and fewer tools."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ..citations.checking import Citations
from ..core.artifacts import Artifact, artifact
from ..core.errors import AgentError, ToolError
from ..core.events import Delegated, Event, Notice, Status, Usage
from ..core.host import NOWHERE
from ..core.messages import Message, ToolMessage, UserMessage
from ..core.notes import unmarked
from ..core.settings import Layer
from ..core.tools import Arguments, Tool, ToolContext, ToolResult
from ..tools.builtin import builtin_tools
from ..tools.decorator import tool
from ..workspace.variables import Workspace
from .conversation import Conversation
from .exit import GuardedModel
from .labels import SUBAGENT, Label
from .lifecycle import outlasting_stop
from .long_results import LongResults, result_limit
from .output_gate import OutputGate
from .placement import with_context
from .record import Record
from .service import Turn

MOST_DEPTH = 2
MOST_AT_ONCE = 4
MOST_IN_A_TURN = 20
MOST_ROUNDS = 20

_ROLE = (
    "You are a subagent: another agent gave you this task, and only your last reply reaches it. "
    "Put every finding in that reply, and name any variable or file that you changed."
)


class _ChildRecord(Record):
    """Keeps a subagent's words from the host, and charges the whole turn for its requests."""

    def __init__(self, turn: Record, scrub: Callable[[str], str]) -> None:
        super().__init__(turn, scrub)
        self._turn = turn

    @property
    def cost(self) -> float | None:
        return self._turn.cost

    def check_not_stopped(self) -> None:
        self._turn.check_not_stopped()

    def spent(self, usage: Usage) -> None:
        super().spent(usage)
        self._turn.spent(usage)

    def _show(self, event: Event) -> None:
        if isinstance(event, Notice | Status):
            self._turn.emit(event)


@dataclass
class Subagents:
    """Those of one parent. `lineage` numbers that parent, if it is a subagent itself."""

    new_conversation: Callable[[], Conversation]
    lineage: tuple[int, ...] = ()
    in_this_turn: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def __post_init__(self) -> None:
        self._numbers = itertools.count(1)
        self._seats = asyncio.Semaphore(MOST_AT_ONCE)

    def serve(self, parent: Turn, system: Callable[..., str]) -> Turn:
        """Call once the turn that holds the tool is built. `system` gives the prompt for a set of tools."""
        self.parent, self._system = parent, system
        return parent

    def tool(self) -> Tool:
        # As a read it needs no approval of its own, and several run together.
        @tool(name="Agent", capability="read", group="agents", view=_view)
        async def delegate(context: ToolContext, prompt: str, tools: list[str] | None = None) -> ToolResult:
            """Give a long, separate task to a subagent, which sees the variables but not this conversation.
            Returns its answer. Several calls in one reply run at once.

            Args:
                tools: Some of your tools, by name. Default: all
            """
            names = self._narrowed(tools)
            if not prompt.strip():
                raise ToolError("The prompt is empty. Say what the subagent should do.")
            if next(self.in_this_turn) > MOST_IN_A_TURN:
                raise ToolError(f"A turn can have {MOST_IN_A_TURN} subagents. Do the rest yourself.")
            lineage = (*self.lineage, next(self._numbers))
            label = Label(f"Subagent {'.'.join(map(str, lineage))}", context.call_id)
            async with self._seats:
                token = SUBAGENT.set(label)
                try:
                    return await self._run(label, lineage, prompt, names)
                finally:
                    SUBAGENT.reset(token)

        return delegate

    def _narrowed(self, wanted: list[str] | None) -> list[str]:
        own = self.parent.pipeline.offered
        if beyond := [name for name in wanted or () if name not in own]:
            raise ToolError(f"You have no tool {beyond[0]!r:.80} to give. Choose from: {', '.join(own)}.")
        at_the_bottom = len(self.lineage) + 1 >= MOST_DEPTH
        chosen = (name for name in own if wanted is None or name in wanted)
        return [name for name in chosen if not (name == "Agent" and at_the_bottom)]

    async def _run(self, label: Label, lineage: tuple[int, ...], prompt: str, names: list[str]) -> ToolResult:
        hooks = self.parent.hooks
        hooked = await hooks.fire("SubagentStart", agent=label.name, prompt=prompt, tools=names)
        if hooked.blocked is not None:
            raise ToolError(f"A hook blocked the subagent: {hooked.blocked}")
        self.parent.pipeline.record.emit(Delegated(label.call_id, label.name))
        child = self._child(label.call_id, lineage, names)
        try:
            await self._begin(child, prompt, hooked.context)
            await child.work()
        except BaseException as error:
            child.record.fail(error)
            if not isinstance(error, AgentError):
                raise
        finally:
            reason = child.record.stop_reason
            last = hooks.fire("SubagentStop", agent=label.name, stop_reason=reason)
            await outlasting_stop(last, stopped=reason == "interrupted")
        return _answer(child)

    def _child(self, call_id: str, lineage: tuple[int, ...], names: list[str]) -> Turn:
        parent, turn_record = self.parent, self.parent.pipeline.record
        observers = [each.for_subagent(call_id) for each in parent.pipeline.observers]
        stand_in = next((each.model for each in observers if each.model), None)
        model = GuardedModel(stand_in, parent.secrets, parent.screen) if stand_in else parent.model
        conversation = self.new_conversation()
        conversation.session.store("none")
        conversation.experience = parent.conversation.experience
        conversation.revise(parent.screen)
        record = _ChildRecord(turn_record, parent.secrets.scrub)
        below = Subagents(self.new_conversation, lineage, self.in_this_turn)
        results = LongResults(conversation, result_limit(parent.requests.fitter.window))
        # What a tool remembers belongs to one conversation, such as which files it has read.
        own = [*(each for each in builtin_tools() if each.group == "files"), results.tool(), below.tool()]
        available = {**parent.pipeline.tools, **{each.name: each for each in own}}
        tools = {name: available[name] for name in names}
        schemas = tuple(each.schema for each in tools.values())
        settings, checked = parent.settings, parent.output_gate.citations
        citations = checked and Citations(partial(_grounds, checked, conversation), notes=False)
        if settings.max_rounds > MOST_ROUNDS:
            settings = settings.under(Layer("the limit for subagents", {"max_rounds": MOST_ROUNDS}))
        child = replace(
            parent,
            settings=settings,
            model=model,
            conversation=conversation,
            requests=replace(
                parent.requests,
                conversation=conversation,
                frame=replace(parent.requests.frame, system=self._system(names, role=_ROLE), tools=schemas),
                reader=tools["ReadResult"].schema if "ReadResult" in tools else None,
                record=record,
                model=model,
                shares_a_host=not stand_in,
            ),
            placement=replace(parent.placement, conversation=conversation, record=record, position=0),
            pipeline=replace(
                parent.pipeline,
                tools=tools,
                offered=names,
                observers=observers,
                admission=replace(parent.pipeline.admission),
                cut=partial(results.cut, readable="ReadResult" in names),
                sources=citations.sources if citations else None,
            ),
            output_gate=OutputGate(record.emit, parent.screen.checks, citations),
            record=record,
        )
        return below.serve(child, self._system)

    async def _begin(self, child: Turn, prompt: str, from_hooks: str) -> None:
        workspace, fitter = child.placement.workspace, child.requests.fitter
        context = [from_hooks, child.screen.briefing()]
        if workspace and {"RunPython", "DescribeData"} & set(child.pipeline.offered):
            context.append(await child.screen.context(Workspace(workspace.namespace).changes))
        room = min(fitter.spare(UserMessage(prompt)), fitter.budget.prompt // 3)
        told = fitter.within(child.secrets.scrub("\n\n".join(filter(None, context))), room)
        child.conversation.begin(UserMessage(with_context([told], prompt)), None, NOWHERE)


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    names = arguments.get("tools")
    tools = "" if names is None else f"\n\nTools: {', '.join(names) or 'none'}"
    return artifact("text", {"text": arguments["prompt"] + tools})


def _grounds(parent: Citations, conversation: Conversation) -> list[Message]:
    """Not the subagent's prompt, which a model wrote."""
    return [*parent.grounds(), *(each for each in conversation.messages if isinstance(each, ToolMessage))]


def _answer(child: Turn) -> ToolResult:
    """Its text is what the output gate let through."""
    result = child.record.result()
    text = result.text.strip() if child.output_gate.citations else unmarked(result.text.strip())
    if result.stop_reason == "done":
        return ToolResult(text or "The subagent gave no answer.")
    said = f"\nIts last words: {text}" if text else ""
    return ToolResult(
        f"The subagent did not finish, and may have done part of the work. {child.record.message}{said}",
        is_error=True,
    )
