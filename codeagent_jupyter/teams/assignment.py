"""Everything that one worker is sent, and what it sends back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.events import Usage
from .snapshot import PolicySnapshot, WorkerSecrets
from .tasks import Message, Task, TaskResult
from .worktrees import Worktree


@dataclass(frozen=True)
class Assignment:
    """`variables` are pickled one by one. `briefing` is text to attach, by name.

    `private` is None unless the worker is a child of the user's own process.
    """

    task: Task
    snapshot: PolicySnapshot
    variables: Mapping[str, bytes] = field(repr=False)
    briefing: Mapping[str, str]
    recipients: tuple[str, ...]
    max_cost: float | None
    worktree: Worktree | None
    private: WorkerSecrets | None


def read_report(name: str, report: Mapping[str, Any]) -> tuple[TaskResult, list[Message]]:
    """From the JSON that a worker left. One that was `lost` may have spent any amount."""
    result = TaskResult(
        report["status"],
        report.get("text", ""),
        report.get("error", ""),
        tuple(report.get("denied", ())),
        Usage(cost=None) if report.get("lost") else Usage(**report.get("usage", {})),
        warnings=tuple(report.get("warnings", ())),
    )
    return result, [Message(name, to, text) for to, text in report.get("messages", ())]
