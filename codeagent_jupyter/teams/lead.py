"""A model that plans tasks, reviews their results and plans again: one turn, with one tool."""

from __future__ import annotations

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from ..core import events as ev
from ..core.errors import AgentError, ToolError, UsageError
from ..core.events import Usage
from ..core.tools import Tool
from ..tools.decorator import tool
from .board import LeadState
from .dispatch import Dispatcher
from .member import Member
from .reports import report
from .tasks import Task, check_plan

MOST_TASKS_IN_A_ROUND = 20

_ROLE = """\
You lead a team, and cannot see the data yourself. Split the goal into a few tasks, for RunTasks. \
A worker knows only its prompt, the variables, and the answers of the tasks that it comes after. Review the \
results. If something failed, is missing or looks wrong, run more tasks. Then answer from the results alone, \
and say what could not be done."""


class Planned(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Short, and not used before.")
    prompt: str = Field(description="Complete instructions.")
    after: list[str] = Field(default=[], description="Tasks whose answers it needs.")


class Lead:
    """`variables` describes the team's variables: names, types and shapes, never values."""

    interactive = False

    def __init__(self, dispatcher: Dispatcher, variables: str) -> None:
        self._dispatcher, self._board = dispatcher, dispatcher.board
        self._variables = variables
        self._usage = Usage()
        self._ending = self._denial = ""
        self._failure: AgentError | None = None
        self._member: Member | None = None

    @property
    def _state(self) -> LeadState:
        assert self._board.lead
        return self._board.lead

    def run(self) -> None:
        dispatcher, board, config = self._dispatcher, self._board, self._dispatcher.config
        if not self._can_pay():
            raise AgentError(dispatcher.out_of_money)
        # A request for each round, one to mend each plan, and one for the answer.
        limits: dict[str, float] = {
            "max_rounds": min(2 * self._state.rounds_left + 2, dispatcher.settings.max_rounds)
        }
        if (limit := dispatcher.limit_for(dispatcher.money_left)) is not None:
            limits["max_cost"] = limit
        self._member = Member(config.snapshot, config.private, limits, _ROLE, namespace=None)
        self._member.add_tool(self._tool())
        self._member.attach("team", f"Rounds of tasks left: {self._state.rounds_left}.\n{self._variables}")
        if board.tasks:
            self._member.attach("results so far", report(board, list(board.tasks)))
        running = self._member.start(self._state.goal, self)
        if dispatcher.stopping.is_set():
            running.stop()
        result = running.wait()
        self._member.close()
        if failure := self._failure or result.error:
            raise failure
        if self._denial:
            raise AgentError(f"The lead could not run its tasks. {self._denial}")
        if result.stop_reason == "done":
            board.record_lead(replace(self._state, answer=result.text))
        elif result.stop_reason != "interrupted":
            raise AgentError(f"The lead gave no answer. {self._ending}")

    def stop(self) -> None:
        if self._member:
            self._member.stop()

    def emit(self, event: ev.Event) -> None:
        match event:
            case ev.UsageUpdate(usage):
                before, self._usage = self._usage, usage
                cost = None if usage.cost is None else usage.cost - (before.cost or 0)
                self._dispatcher.spent += cost or 0
                more = Usage(
                    usage.input_tokens - before.input_tokens,
                    usage.output_tokens - before.output_tokens,
                    usage.cached_tokens - before.cached_tokens,
                    cost,
                )
                self._board.record_lead(replace(self._state, usage=self._state.usage + more))
            case ev.ToolFinished(name="RunTasks"):
                self._denial = event.value if event.status == "denied" else ""
            case ev.End():
                self._ending = event.message

    async def answer(self, question: ev.Question) -> None:
        return None

    def _can_pay(self) -> bool:
        return self._dispatcher.money_left != 0

    def _tool(self) -> Tool:
        # It only delegates: each worker's calls are gated one by one.
        @tool(name="RunTasks", capability="read")
        def run_tasks(tasks: list[Planned]) -> str:
            """Run one round of tasks side by side, each by its own worker, and get their results."""
            return self._round(tasks)

        return run_tasks

    def _round(self, planned: list[Planned]) -> str:
        board = self._board
        if not (self._state.rounds_left and self._can_pay()):
            raise ToolError("No more tasks can be run. Answer now, from the results that you have.")
        if len(planned) > MOST_TASKS_IN_A_ROUND:
            raise ToolError(f"A round takes at most {MOST_TASKS_IN_A_ROUND} tasks.")
        try:
            tasks = [Task(each.name, each.prompt, each.after) for each in planned]
            check_plan(tasks, board.tasks, ())
            board.add(tasks)
        except UsageError as error:
            raise ToolError(str(error)) from None
        names = [task.name for task in tasks]
        try:
            board.record_lead(replace(self._state, rounds_left=self._state.rounds_left - 1))
            self._dispatcher.run(names)
        except AgentError as error:
            self._failure = error
            self.stop()
        left = self._state.rounds_left if self._can_pay() else 0
        return f"{report(board, names)}\n\nRounds left: {left}." + ("" if left else " Answer now.")
