"""`%agent undo` and `%agent keep`: the two things that can be done with the last turn."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..core.events import Notice
from ..sessions.session import Node
from ..system.loop import on_caller
from ..turn.reporter import Reporter
from ..workspace.history import MOST_STEPS
from ..workspace.variables import Undone
from .markdown import bullets, code, plain
from .sessions import brief

if TYPE_CHECKING:
    from ..agent import Agent

_MOST_LISTED = 30


async def undo(_: str, agent: Agent, reporter: Reporter) -> str:
    conversation, history = agent.conversation, agent.conversation.history
    node = conversation.session.tree.head
    if node is None:
        return "There is no turn to take back."
    took_back = f"Took back the turn “{plain(brief(node.prompt, agent))}”."
    step = history.steps.get(node)
    if step is None:
        conversation.take_back()
        return agent.guard.scrub(f"{took_back} {_only_the_conversation(node, history.kernel)}")
    if not history.can_undo(step):
        raise UsageError(f"Only the last {MOST_STEPS} turns can be taken back. Nothing was changed.")
    # Here and not on the user's thread, so that Stop cannot leave it half done.
    undone = history.undo()
    conversation.move(step.latest_before)
    while step.elsewhere:
        await step.elsewhere.pop()(undone)
    others = _listing(map(code, step.uncovered))
    report = [took_back, _report(undone, agent.project), others and f"Whatever else {others} did stays."]
    return agent.guard.scrub("\n\n".join(filter(None, report)))


def _only_the_conversation(node: Node, kernel: str) -> str:
    if node.kernel != kernel:
        return (
            "It is from before the kernel restarted, so only the conversation went back. "
            "No variable or file was restored: any file that it wrote stays as it is now."
        )
    changed = f" It changed {_listing(map(code, node.changed))}." if node.changed else ""
    return (
        "It is from before this session was resumed, so only the conversation went back. "
        f"No variable or file was restored.{changed}"
    )


def _report(undone: Undone, folder: Path) -> str:
    def nearby(name: str) -> str:
        """A path from the project's folder, if it is inside it. A variable's name passes unchanged."""
        start = f"{folder}{os.sep}"
        return code(f".{os.sep}{name.removeprefix(start)}" if name.startswith(start) else name)

    def reasons(why: Mapping[str, str]) -> str:
        return _listing(f"{nearby(name)} ({plain(reason)})" for name, reason in why.items())

    lines = (
        ("Restored", _listing(map(nearby, undone.restored))),
        ("Removed", _listing(map(nearby, undone.removed))),
        ("Put back, but not verified", reasons(undone.unverified)),
        ("Not restored", reasons(undone.left)),
        ("Not checked, so any change inside them stays", reasons(undone.unknown)),
    )
    return bullets([f"**{heading}:** {listing}" for heading, listing in lines if listing])


def _listing(items: Iterable[str]) -> str:
    every = list(items)
    more = f" and {len(every) - _MOST_LISTED:,} more" if len(every) > _MOST_LISTED else ""
    return ", ".join(every[:_MOST_LISTED]) + more


async def keep(_: str, agent: Agent, reporter: Reporter) -> str:
    from ..tools.python.kept import as_cell

    node = agent.conversation.session.tree.head
    if node is None:
        return "There is no turn yet."
    step = agent.conversation.history.steps.get(node)
    if step is None:
        return "The last turn is from before this session was resumed, so what ran of it is not known."
    if step.others:
        calls = ", ".join(f"`{name}` ({count})" for name, count in step.others.items())
        reporter.emit(Notice(f"Calls that are not Python are left out: {calls}.", "warning"))
    earlier = [call for run in step.owed() for call in run.ran]
    if earlier:
        reporter.emit(
            Notice("The code begins with that of this cell's earlier runs, whose changes it builds on.")
        )
    ran = [*earlier, *step.ran]
    if not (cell := as_cell(ran)):
        return "The last turn completed no Python, so there is nothing to keep."
    if not all(call.exact for call in ran):
        text = "A statement ended half way and is only a comment, so the cell may not reach the same state."
        reporter.emit(Notice(text, "warning"))
    shell = agent.workspace and agent.workspace.shell
    if shell and agent.origin.cell and reporter.interactive:
        await on_caller(partial(shell.set_next_input, cell))
        return "The code is in a new cell below. It has already run in this kernel."
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", cell))])
    return f"{fence}python\n{cell}\n{fence}"
