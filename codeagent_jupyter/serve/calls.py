"""An outside agent's requests as turns. The agent stands in for the model, so all that it is given leaves
through the Guard's exit, as a provider's request does.
"""

from __future__ import annotations

import json
import re
import secrets
from dataclasses import replace
from typing import Any

from ..agent import Agent
from ..core.errors import AgentError
from ..core.events import Emit, Notice, Started, Usage
from ..core.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from ..core.model import ModelInfo, Reply, Request
from ..core.settings import Layer
from ..shield.guard import GuardedModel
from ..turn.calls import run_calls
from ..turn.context import TurnContext
from ..turn.prompt import check_length, start_session, with_kernel_context
from ..turn.reporter import Reporter
from ..turn.service import announce, tear_down
from ..wiring import build_turn
from ..workspace.variables import Workspace

Json = dict[str, Any]

# It has its own subagents, skills, MCP servers and way of asking.
_NOT_SERVED = ("agents", "skills", "mcp", "ask")
_SHIELDED = (
    "The data in this kernel is confidential, and a Data Shield decides what you see. Only the user sees "
    "what code prints or plots from it. Get every figure from Query, Stats and DescribeData. Do not open the "
    "data files or the notebook with your own file or shell tools. Nothing fills in {{name}} in your "
    "replies: to show the user a value, print it."
)


class OutsideAgent:
    """One MCP client, with what it has been told of the kernel. It names itself, so `name` proves nothing."""

    def __init__(self, agent: Agent, name: str) -> None:
        self._agent = agent
        self.name = agent.guard.scrub(re.sub(r"[^\w .-]", "", name)[:40].strip()) or "An outside agent"
        self.info = ModelInfo(self.name, "mcp://" + re.sub(r"\W", "-", self.name.lower()))
        self._variables = Workspace()
        self._briefing = ""
        self._received = Request("", ())

    async def complete(self, request: Request, emit: Emit) -> Reply:
        self._received = request
        return Reply(AssistantMessage(), "stop", Usage())

    async def list_tools(self, reporter: Reporter) -> Json:
        return await self._answer(await self._build(reporter))

    async def describe(self, reporter: Reporter) -> Json:
        turn = await self._build(reporter)
        self._variables.forget()
        self._briefing = ""
        answer = await self._answer(turn, UserMessage(await self._news(turn) or "There are no variables."))
        reporter.emit(Notice(f"{self.name} was given the same outline of this kernel as a prompt gets."))
        return answer

    async def call(self, reporter: Reporter, tool: str, arguments: Json) -> Json:
        """A turn of one call. The conversation keeps it, so the notebook's own model knows of it too."""
        call = ToolCall(f"served_{secrets.token_hex(8)}", tool, json.dumps(arguments, ensure_ascii=False))
        check_length("call", call.arguments)
        turn = await self._build(reporter)
        conversation, guard, node = turn.conversation, turn.guard, None
        reporter.emit(Started(self.name, turn.settings.mode, guard.level))
        try:
            await start_session(turn)
            news, place = await self._news(turn), conversation.place(turn.origin)
            conversation.prompt = self.prompt(tool)
            told = UserMessage(f"[Not from the user: {conversation.prompt}, through `%agent serve`.]")
            node = conversation.begin(
                await with_kernel_context(turn, told, place.earlier), place, turn.origin
            )
            announce(turn, node)
            conversation.untold.notes.clear()
            conversation.add(asked := guard.outgoing(AssistantMessage(tool_calls=(call,))))
            await run_calls(turn, [call], conversation.add)
            result = conversation.messages[-1]
            if _may_have_changed(turn):
                await guard.context(self._variables)  # What it did itself is no news.
            context = [UserMessage(f"<context>\nBefore this call:\n{news}\n</context>")] if news else []
            return await self._answer(turn, asked, result, *context)
        except BaseException as error:
            self._variables.forget()
            self._briefing = ""
            reporter.fail(error)
            return {}
        finally:
            if node and (step := conversation.history.current) and not _may_have_changed(turn):
                step.only_looked = True
                conversation.session.set_state("only_looked", {}, node)
            await tear_down(turn, node)

    def prompt(self, tool: str) -> str:
        """What stands in a prompt's place, in the panel and the session."""
        name = re.sub(r"[^\w-]", "", tool)[:64]
        return self._agent.guard.scrub(f"{self.name} calls {name}" if tool else f"{self.name} connects")

    async def _build(self, reporter: Reporter) -> TurnContext:
        settings = self._agent.settings()
        settings.check_serving()
        sets = [each for each in settings.tool_sets if each not in _NOT_SERVED]
        narrower = Layer("%agent serve", {"tool_sets": sets, "lean": False, "citations": False})
        turn = await build_turn(self._agent, reporter, narrower, stand_in=self)
        return replace(turn, fast_model=_no_reviewer)

    async def _news(self, turn: TurnContext) -> str:
        briefing = f"{_SHIELDED}\n{turn.guard.briefing()}" if turn.guard.level != "off" else ""
        known, self._briefing = self._briefing, briefing
        described = turn.offered.keys() & {"RunPython", "DescribeData"}
        variables = await turn.guard.context(self._variables if described else None)
        return "\n\n".join(filter(None, [briefing if briefing != known else "", variables]))

    async def _answer(self, turn: TurnContext, *messages: Message) -> Json:
        """The tools and an MCP result, made only of what has passed the exit."""
        schemas = tuple(tool.schema for tool in turn.offered.values())
        await turn.model.complete(Request("", messages, schemas), turn.reporter.emit)
        tools = [
            {"name": each.name, "description": each.description, "inputSchema": each.parameters}
            | {"annotations": {"readOnlyHint": turn.offered[each.name].capability == "read"}}
            for each in self._received.tools
        ]
        content: list[Json] = []
        for message in self._received.messages:
            if not isinstance(message, AssistantMessage):
                content.append({"type": "text", "text": message.text})
                content += [
                    {"type": "image", "mimeType": i.media_type, "data": i.data} for i in message.images
                ]
        failed = any(isinstance(each, ToolMessage) and each.is_error for each in self._received.messages)
        return {"tools": tools, "result": {"content": content, "isError": failed}}


def _may_have_changed(turn: TurnContext) -> bool:
    step = turn.conversation.history.current
    return step is not None and step.checkpoint is not None


async def _no_reviewer() -> GuardedModel:
    raise AgentError("An outside agent's call comes with no prompt of yours to hold it against.")
