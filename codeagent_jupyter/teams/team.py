"""The team that users drive."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import cloudpickle

from ..agent import Agent, current_agent
from ..config.layers import checked
from ..core.errors import AgentError, UsageError
from ..core.settings import Layer
from ..notebook.comms import channel_of
from ..system.loop import on_worker
from ..workspace.variables import Workspace, running_shell
from .board import Board, LeadState, find
from .dispatch import Dispatcher, RunConfig
from .lead import Lead
from .progress import Progress
from .reports import report
from .run import TeamRun
from .snapshot import freeze
from .tasks import Task, TaskResult, check_plan
from .worktrees import Repository

_SOURCE = "Team(...)"


class Team:
    """Workers that take tasks side by side, each in its own process, under your agent's policy.

        team = Team({"sales": sales})
        team.run([Task("trend", "Describe the trend in sales."), Task("gaps", "Find gaps.")]).to_frame()

    Nobody can be asked in a worker, so whatever would ask is denied. They compute in Scratch.

    Args:
        variables: What workers get a copy of, by name. They see no other variable.
        workers: The most tasks that run at once.
        executor: Any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`.
            Default: processes on this machine.
        max_cost: The most USD for a run, the lead included.
        worktrees: Give each task its own git worktree, which is kept if it has changes.
        agent: Whose policy and model to copy. Default: the one behind `%%agent`.
        **settings: Settings for this team alone, such as `allow` or `model`. Rules add to the agent's.
    """

    def __init__(
        self,
        variables: Mapping[str, Any] | None = None,
        *,
        workers: int = 4,
        executor: Executor | None = None,
        max_cost: float | None = None,
        worktrees: bool = False,
        agent: Agent | None = None,
        **settings: Any,
    ) -> None:
        variables = {} if variables is None else variables
        if not (isinstance(variables, Mapping) and all(str(name).isidentifier() for name in variables)):
            raise UsageError('`variables` maps names to values, as in Team({"sales": sales}).')
        if executor is not None and not isinstance(executor, Executor):
            raise UsageError("`executor` must be an Executor. For Dask, pass `client.get_executor()`.")
        self._variables = dict(variables)
        self._workers = _at_least_one("workers", workers)
        self._executor = executor
        self._max_cost = checked("max_cost", max_cost, _SOURCE)
        self._worktrees = worktrees
        self._agent = agent or current_agent()
        self._own = Layer(_SOURCE, {name: checked(name, value, _SOURCE) for name, value in settings.items()})

    def run(self, tasks: Iterable[Task], *, background: bool = False) -> TeamRun:
        """Run each task once those that it comes after are done. A task that fails raises nothing.

        With `background`, this returns at once, and the agent's next turn after the end gets the results.
        """
        plan = [tasks] if isinstance(tasks, Task) else list(tasks)
        check_plan(plan, (), self._variables)
        return self._start(self._run_config(), self._new_board(), lambda board: board.add(plan), background)

    def lead(self, goal: str, *, rounds: int = 3, background: bool = False) -> TeamRun:
        """Have a model plan tasks, review their results and plan again, for at most `rounds` rounds."""
        if not (isinstance(goal, str) and goal.strip()):
            raise UsageError("The goal is empty.")
        lead = LeadState(goal, _at_least_one("rounds", rounds))
        return self._start(
            self._run_config(), self._new_board(), lambda board: board.record_lead(lead), background
        )

    def resume(self, run_id: str | None = None, *, background: bool = False) -> TeamRun:
        """Run what is not done of a stored run, by default the project's newest, under today's policy."""
        agent = self._agent
        path = find(agent.configuration.project, run_id)
        return self._start(self._run_config(), Board(path, agent.guard.scrub), self._reopen, background)

    def _reopen(self, board: Board) -> None:
        # A lead has seen the tasks that failed, or will, and plans around them itself.
        over = ("done", "failed", "denied", "skipped") if board.lead else ("done",)
        again = [task for name, task in board.tasks.items() if board.results[name].status not in over]
        if again and not (board.lead and board.lead.answer):
            check_plan(again, board.tasks.keys() - {task.name for task in again}, self._variables)
            for task in again:
                board.record(task.name, TaskResult())

    def _new_board(self) -> Board:
        agent = self._agent
        stored = agent.settings(self._own).session_storage != "none"
        return Board.new(agent.configuration.project, agent.guard.scrub, stored=stored)

    def _run_config(self) -> RunConfig:
        if on_worker():
            raise AgentError("A team cannot be run from an async tool or hook. Use a plain function.")
        snapshot, private = freeze(
            self._agent,
            self._own,
            elsewhere=self._executor is not None,
            budgeted=self._max_cost is not None,
        )
        variables = {name: _pickled(name, value) for name, value in self._variables.items()}
        repository = Repository.of(snapshot.project) if self._worktrees else None
        return RunConfig(
            snapshot, private, variables, self._workers, self._executor, self._max_cost, repository
        )

    def _start(
        self, config: RunConfig, board: Board, fill: Callable[[Board], None], background: bool
    ) -> TeamRun:
        try:
            fill(board)
            dispatcher = Dispatcher(config, board)
            leads = board.lead is not None and not board.lead.answer
            lead = Lead(dispatcher, Workspace(dict(self._variables)).changes()) if leads else None
            run = TeamRun(dispatcher, lead)
            channel = channel_of(running_shell())
            progress = Progress(channel, run, background=background) if channel else None
        except BaseException:
            board.close()
            raise
        if progress:
            board.changed = progress.update

        def at_the_end() -> None:
            if background:
                news = [f"It is over: {run.summary()}.", str(run.error or ""), run.answer]
                news.append(report(board, list(board.tasks)))
                self._agent.attach(f"background team run {run.id}", "\n\n".join(filter(None, news)))
            if progress:
                progress.finish()

        run._begin(at_the_end)
        return run if background else run.wait()


def _at_least_one(name: str, value: object) -> int:
    if type(value) is not int or value < 1:
        raise UsageError(f"`{name}` must be a whole number, at least 1.")
    return value


def _pickled(name: str, value: object) -> bytes:
    """Now, so that every task gets the value as it was when the run began."""
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise UsageError(f"`{name}` cannot be copied to a worker: {type(error).__name__}: {error}") from None
