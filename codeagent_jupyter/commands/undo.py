"""`%agent undo` and `%agent keep`: the two things that can be done with the last turn."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial

from ..core.caller import on_caller
from ..core.errors import UsageError
from ..core.events import Notice
from ..sessions.session import Node
from ..turn.assembly import Parts
from ..turn.record import Record
from ..turn.trails import Trail
from ..undo.outcome import Undone
from ..undo.steps import MOST_STEPS
from .markdown import bullets, code, plain
from .sessions import brief

_MOST_LISTED = 30


async def undo(_: str, parts: Parts, record: Record) -> str:
    conversation, trails = parts.conversation, parts.trails
    node = conversation.session.tree.head
    if node is None:
        return "There is no turn to take back."
    trail = trails.of.get(node)
    if trail is None:
        conversation.take_back()
        return (
            f"{_took_back(node, parts)} It is from before this session was resumed, so only the "
            "conversation went back. Variables and files are as they were."
        )
    if trail.step not in trails.steps:
        raise UsageError(f"Only the last {MOST_STEPS} turns can be taken back. Nothing was changed.")
    # Here and not on the user's thread, so that Stop cannot leave it half done.
    undone = trails.steps.undo()
    conversation.move(trail.latest_before)
    for take_back in reversed(trails.elsewhere.pop(node, [])):
        await take_back(undone)
    return parts.scrub("\n\n".join(filter(None, [_took_back(node, parts), *_report(undone, trail)])))


def _took_back(node: Node, parts: Parts) -> str:
    return f"Took back the turn “{plain(brief(node.prompt, parts))}”."


def _report(undone: Undone, trail: Trail) -> list[str]:
    lines = [
        f"**{heading}:** {listing}"
        for heading, listing in (
            ("Restored", _names(undone.restored)),
            ("Removed", _names(undone.removed)),
            ("Not restored", _reasons(undone.left)),
            ("Not saved, so any change inside them stays", _reasons(undone.unwatched)),
        )
        if listing
    ]
    uncovered = []
    if trail.ran or "Bash" in trail.others:
        uncovered.append("Files written by code or shell commands are not covered.")
    if others := [name for name in trail.others if name not in ("Write", "Edit", "EditNotebook", "Bash")]:
        uncovered.append(f"Whatever else {_listing(map(code, others))} did stays.")
    return [bullets(lines), " ".join(uncovered)]


def _names(names: list[str]) -> str:
    return _listing(code(_nearby(name)) for name in names)


def _reasons(reasons: Mapping[str, str]) -> str:
    return _listing(f"{code(_nearby(name))} ({plain(why)})" for name, why in reasons.items())


def _listing(items: Iterable[str]) -> str:
    every = list(items)
    more = f" and {len(every) - _MOST_LISTED:,} more" if len(every) > _MOST_LISTED else ""
    return ", ".join(every[:_MOST_LISTED]) + more


def _nearby(name: str) -> str:
    """A path from the working folder, if it is inside it. A variable's name passes unchanged."""
    return name.replace(f"{os.getcwd()}{os.sep}", f".{os.sep}", 1) if name.startswith(os.getcwd()) else name


async def keep(_: str, parts: Parts, record: Record) -> str:
    from ..tools.python.kept import as_cell

    node = parts.conversation.session.tree.head
    if node is None:
        return "There is no turn yet."
    trail = parts.trails.of.get(node)
    if trail is None:
        return "The last turn is from before this session was resumed, so what ran of it is not known."
    if trail.others:
        calls = ", ".join(f"`{name}` ({count})" for name, count in trail.others.items())
        record.emit(Notice(f"Calls that are not Python are left out: {calls}.", "warning"))
    earlier = [call for run in trail.owed if run in parts.trails.of for call in parts.trails.of[run].ran]
    if earlier:
        record.emit(
            Notice("The code begins with that of this cell's earlier runs, whose changes it builds on.")
        )
    ran = [*earlier, *trail.ran]
    if not (cell := as_cell(ran)):
        return "The last turn completed no Python, so there is nothing to keep."
    if not all(call.exact for call in ran):
        text = "A statement ended half way and is only a comment, so the cell may not reach the same state."
        record.emit(Notice(text, "warning"))
    shell = parts.workspace and parts.workspace.shell
    if shell and parts.origin.cell and record.interactive:
        await on_caller(partial(shell.set_next_input, cell))
        return "The code is in a new cell below. It has already run in this kernel."
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", cell))])
    return f"{fence}python\n{cell}\n{fence}"
