"""What a model is told of a run: a worker of the tasks before it, a lead or the user's agent of all."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.text import cut_middle
from .board import Board
from .tasks import EVERYONE, LEAD, Task

# Under the limit for one tool result, so that each task keeps its share when there are many.
REPORT_CHARACTERS = 14_000
BRIEFING_CHARACTERS = 60_000
_LEAST_SHARE = 200


def briefing(task: Task, board: Board) -> dict[str, str]:
    """Texts to attach to the task's prompt, by name."""
    texts = {
        "earlier tasks": _results(board, task.after, BRIEFING_CHARACTERS),
        "messages": _messages(board, task.name, BRIEFING_CHARACTERS // 4),
    }
    return {name: text for name, text in texts.items() if text}


def report(board: Board, names: Sequence[str]) -> str:
    parts = [_results(board, names, REPORT_CHARACTERS), _messages(board, LEAD, REPORT_CHARACTERS // 10)]
    return "\n\n".join(filter(None, parts))


def _results(board: Board, names: Sequence[str], room: int) -> str:
    entries = {}
    for name in names:
        result = board.results[name]
        changes = result.worktree and f"Its changes are in {result.worktree}"
        entries[name] = "\n".join(filter(None, [result.error, result.text, changes]))
    # Short answers first, so that the long ones get the room that those leave.
    for done, name in enumerate(sorted(entries, key=lambda name: len(entries[name]))):
        entries[name] = cut_middle(entries[name], max(_LEAST_SHARE, room // (len(entries) - done)))
        room -= len(entries[name])
    whole = "\n\n".join(f"Task {name} ({board.results[name].status}):\n{entries[name]}" for name in entries)
    return cut_middle(whole, 2 * BRIEFING_CHARACTERS)


def _messages(board: Board, to: str, room: int) -> str:
    lines = (f"From {each.sender}: {each.text}" for each in board.messages if each.to in (to, EVERYONE))
    return cut_middle("\n".join(lines), room)
