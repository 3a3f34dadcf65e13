"""Submits the tasks that are ready, and records what comes back."""

from __future__ import annotations

import os
import pickle
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.errors import AgentError
from ..core.settings import AgentSettings
from ..wiring import is_traced
from .assignment import Assignment, read_report
from .board import Board
from .launch import GRACE_SECONDS, STOP, launch
from .reports import briefing
from .snapshot import PolicySnapshot, WorkerSecrets, check_no_shield
from .tasks import EVERYONE, LEAD, Task, TaskResult
from .worktrees import Repository, Worktree


@dataclass(frozen=True)
class RunConfig:
    """What a run has to work with. With no `executor`, the workers are children of this process."""

    snapshot: PolicySnapshot
    private: WorkerSecrets
    variables: dict[str, bytes] = field(repr=False)
    workers: int
    executor: Executor | None
    max_cost: float | None
    repository: Repository | None


@dataclass(frozen=True)
class _RunningTask:
    name: str
    allowance: float | None
    worktree: Worktree | None
    began: float = field(default_factory=time.monotonic)


class Dispatcher:
    """`spent` is in USD. `stopping` may be set from any thread."""

    def __init__(self, config: RunConfig, board: Board) -> None:
        self.config, self.board = config, board
        self.spent = 0.0
        self.stopping = threading.Event()
        self.settings = AgentSettings.from_layers(config.snapshot.layers)
        self._running: dict[Future[dict[str, Any]], _RunningTask] = {}
        self._add_span = None
        if is_traced():
            from ..tracing import worker_spans

            self._add_span = worker_spans()

    @property
    def money_left(self) -> float | None:
        """What is neither spent nor promised to a running task."""
        promised = sum(attempt.allowance or 0 for attempt in self._running.values())
        return None if self.config.max_cost is None else max(0, self.config.max_cost - self.spent - promised)

    @property
    def out_of_money(self) -> str:
        return f"The team reached its cost limit of ${self.config.max_cost:g}."

    def limit_for(self, share: float | None) -> float | None:
        """A share of the team's money never lifts the limit on one turn."""
        most = self.settings.max_cost
        return share if share is None or most is None else min(share, most)

    def run(self, names: Collection[str]) -> None:
        """Returns when none of these tasks is waiting or running."""
        waiting = list(names)
        executor = self.config.executor or ThreadPoolExecutor(self.config.workers, "codeagent-team")
        # Under the user's home, which a cluster is likelier to share than /tmp.
        home = self.config.snapshot.project.home
        signals = Path(tempfile.mkdtemp(prefix="team-", dir=home if home.is_dir() else None))
        try:
            while (waiting or self._running) and not self.stopping.is_set():
                check_no_shield()
                self._skip_hopeless(waiting)
                self._submit_ready(waiting, executor, signals)
                self._collect(wait(self._running, 0.05, FIRST_COMPLETED).done)
        finally:
            self._wind_up(waiting, signals)
            if self.config.executor is None:
                executor.shutdown(wait=False)

    def _skip_hopeless(self, waiting: list[str]) -> None:
        results = self.board.results
        for name in list(waiting):
            for earlier in self.board.tasks[name].after:
                if (status := results[earlier].status) not in ("waiting", "running", "done"):
                    waiting.remove(name)
                    self.board.record(name, TaskResult("skipped", error=f"It needs `{earlier}`: {status}."))
                    break

    def _submit_ready(self, waiting: list[str], executor: Executor, signals: Path) -> None:
        tasks, results = self.board.tasks, self.board.results
        ready = [
            name for name in waiting if all(results[each].status == "done" for each in tasks[name].after)
        ]
        ready = ready[: self.config.workers - len(self._running)]
        left = self.money_left
        if left is not None and left < 1e-9:
            for name in () if self._running else ready:
                waiting.remove(name)
                self.board.record(name, TaskResult("stopped", error=self.out_of_money))
            return
        for name in ready:
            waiting.remove(name)
            allowance = self.limit_for(None if left is None else left / len(ready))
            self._submit(tasks[name], allowance, executor, signals)

    def _submit(self, task: Task, allowance: float | None, executor: Executor, signals: Path) -> None:
        config, token = self.config, secrets.token_hex(4)
        worktree = None
        try:
            if config.repository:
                worktree = config.repository.add(f"{task.name.replace(' ', '-')}-{token}")
            assignment = pickle.dumps(self._assignment(task, allowance, worktree))
            future = executor.submit(launch, assignment, str(signals), token, os.getpid())
        except Exception as error:
            future = Future()
            future.set_result({"status": "failed", "error": f"It could not be started. {_said(error)}"})
        self._running[future] = _RunningTask(task.name, allowance, worktree)
        self.board.record(task.name, TaskResult("running", worktree=str(worktree.path) if worktree else ""))

    def _assignment(self, task: Task, allowance: float | None, worktree: Worktree | None) -> Assignment:
        config, board = self.config, self.board
        wanted = config.variables if task.variables is None else task.variables
        others = [name for name, result in board.results.items() if result.status == "waiting"]
        others = [LEAD] * bool(board.lead) + [name for name in others if name != task.name]
        return Assignment(
            task,
            config.snapshot,
            {name: config.variables[name] for name in wanted},
            briefing(task, board),
            (EVERYONE, *others) if others else (),
            allowance,
            worktree,
            None if config.executor else config.private,
        )

    def _collect(self, finished: Collection[Future[dict[str, Any]]]) -> None:
        report: dict[str, Any]
        for future in finished:
            if future.cancelled():
                report = {"status": "stopped", "error": "Stopped."}
            elif error := future.exception():
                report = {"status": "failed", "error": f"The executor lost it. {_said(error)}", "lost": True}
            else:
                report = future.result()
            self._record(self._running.pop(future), report)

    def _record(self, attempt: _RunningTask, report: Mapping[str, Any]) -> None:
        result, messages = read_report(attempt.name, report)
        self.spent += (attempt.allowance or 0) if result.usage.cost is None else result.usage.cost
        worktree = attempt.worktree
        # A lost worker may still be writing.
        kept = worktree and (report.get("lost") or not worktree.remove_if_unchanged())
        path = str(worktree.path) if worktree and kept else ""
        result = replace(result, seconds=time.monotonic() - attempt.began, worktree=path)
        if self._add_span:
            self._add_span(result.status, result.seconds, result.usage)
        self.board.record(attempt.name, result, messages)

    def _wind_up(self, waiting: Collection[str], signals: Path) -> None:
        """Workers are asked through a file, not cancelled: a cancelled Dask task runs on, unheard."""
        with suppress(OSError):
            (signals / STOP).touch()
        self._collect(wait(self._running, 2 * GRACE_SECONDS).done)
        if not self._running:
            shutil.rmtree(signals, ignore_errors=True)
        for future in list(self._running):
            future.cancel()
            error = "Stopped. Its worker could not be reached, and may run on to the end of the task."
            self._record(self._running.pop(future), {"status": "stopped", "error": error, "lost": True})
        for name in waiting:
            self.board.record(name, TaskResult("stopped", error="Stopped before it began."))


def _said(error: BaseException) -> str:
    return str(error) if isinstance(error, AgentError) else f"{type(error).__name__}: {error}"
