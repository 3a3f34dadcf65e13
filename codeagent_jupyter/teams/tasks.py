"""Tasks, what comes of them, and whether a set of them can be run."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Literal, TypeAlias

from ..core.errors import UsageError
from ..core.events import Usage

MOST_TASKS = 1_000
EVERYONE, LEAD = "all", "lead"

Status: TypeAlias = Literal["waiting", "running", "done", "denied", "failed", "skipped", "stopped"]

_NAME = re.compile(r"\w[\w .-]{0,63}")


@dataclass(frozen=True)
class Task:
    """One piece of work for one worker.

    Args:
        name: Up to 64 letters, digits, spaces, dots, hyphens and underscores.
        prompt: What to do. The worker knows nothing of your conversation.
        after: Tasks that must be done first. The worker is given their answers.
        variables: Which of the team's variables the worker gets. Default: all of them.
    """

    name: str
    prompt: str
    after: Sequence[str] = ()
    variables: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)) or self.name in (EVERYONE, LEAD):
            raise UsageError(
                f"{self.name!r:.80} cannot name a task. Use up to 64 letters, digits, spaces, dots, hyphens "
                f"and underscores, and neither `{EVERYONE}` nor `{LEAD}`."
            )
        if not (isinstance(self.prompt, str) and self.prompt.strip()):
            raise UsageError(f"The task `{self.name}` has no prompt.")
        object.__setattr__(self, "after", self._names("after", self.after))
        if self.variables is not None:
            object.__setattr__(self, "variables", self._names("variables", self.variables))

    def _names(self, what: str, given: object) -> tuple[str, ...]:
        names = [given] if isinstance(given, str) else given
        if not (isinstance(names, list | tuple | set) and all(isinstance(name, str) for name in names)):
            raise UsageError(f"In the task `{self.name}`, `{what}` must be a list of names.")
        return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class TaskResult:
    """`text` is the worker's answer, and `error` says why a task is not done.

    `denied` has a line for each call that the gate refused. `worktree` is the folder that holds its changes.
    `warnings` are those that a cell would have shown, as of an MCP server that did not start.
    """

    status: Status = "waiting"
    text: str = ""
    error: str = ""
    denied: tuple[str, ...] = ()
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    worktree: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Message:
    """From a task to another, to the lead or to all."""

    sender: str
    to: str
    text: str


def check_plan(tasks: Sequence[Task], earlier: Collection[str], variables: Collection[str]) -> None:
    """Raise UsageError unless every task could start. `earlier` names the tasks that the run already has."""
    if not tasks or len(tasks) + len(earlier) > MOST_TASKS:
        raise UsageError(f"A run takes from 1 to {MOST_TASKS:,} tasks, not {len(tasks) + len(earlier):,}.")
    names = set(earlier)
    for task in tasks:
        if not isinstance(task, Task):
            raise UsageError(f"A task is made with Task(name, prompt), but got {type(task).__name__}.")
        if task.name in names:
            raise UsageError(f"Two tasks are named `{task.name}`. Give each its own name.")
        names.add(task.name)
    for task in tasks:
        if unknown := [name for name in task.after if name not in names]:
            raise UsageError(f"`{task.name}` comes after `{unknown[0]:.80}`, but there is no such task.")
        if unknown := [name for name in task.variables or () if name not in variables]:
            raise UsageError(f"`{task.name}` needs the variable `{unknown[0]:.80}`, which the team lacks.")
    try:
        TopologicalSorter({task.name: task.after for task in tasks}).prepare()
    except CycleError as cycle:
        raise UsageError(f"These tasks wait for each other: {' -> '.join(cycle.args[1])}.") from None
