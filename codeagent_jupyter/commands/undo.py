"""`%agent undo`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..sessions.tree import Node
from ..turn.conversation import Conversation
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
    # An outside agent's calls that changed nothing go back with the turn before them.
    order = conversation.session.tree.order
    node = order.head
    if node and "only_looked" in node.state:
        acted = (each for each in order.turns if "only_looked" not in each.state)
        node = max(acted, key=lambda turn: turn.id, default=None)
    if node is None:
        return "There is no turn to take back."
    took_back = f"Took back the turn “{plain(brief(node.prompt, agent))}”."
    step = history.steps.get(node)
    if step and not history.can_undo(step):
        raise UsageError(f"Only the last {MOST_STEPS} turns can be taken back. Nothing was changed.")
    conversation.session.set_state("undone", {}, node)
    if step is None:
        _take_back(conversation, node)
        return agent.guard.scrub(f"{took_back} {_only_the_conversation(node, history.kernel)}")
    # Here and not on the user's thread, so that Stop cannot leave it half done.
    undone = history.undo()
    _take_back(conversation, node)
    while step.elsewhere:
        await step.elsewhere.pop()(undone)
    others = _listing(map(code, step.uncovered))
    report = [took_back, _report(undone, agent.project), others and f"Whatever else {others} did stays."]
    return agent.guard.scrub("\n\n".join(filter(None, report)))


def _take_back(conversation: Conversation, node: Node) -> None:
    while conversation.take_back() not in (node, None):
        pass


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
