"""The commands that shorten, list, switch and show conversations."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..core.errors import UsageError
from ..core.events import Answered, End, Notice, Question, Started, Status
from ..core.host import as_command
from ..core.notes import unmarked
from ..core.text import brief as shortened
from ..core.text import counted
from ..sessions import catalog, reading
from ..sessions.session import Session, Storage
from ..sessions.tree import Node, Order
from ..turn.conversation import Conversation, stamp_of
from ..turn.prompt import RESTARTED
from ..turn.reporter import Reporter
from ..turn.requests import described
from ..wiring import build_fitter, build_guard
from . import shield
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_MOST_LISTED = 20


async def compact(focus: str, agent: Agent, reporter: Reporter) -> str:
    tree, turns = agent.conversation.session.tree, agent.conversation.turns(agent.origin)
    if turns != tree.branch:
        agent.conversation.move(Order(tree.head, tuple(turns)))
    if agent.conversation.compaction.summarized == len(agent.conversation.messages):
        return "There is nothing to compact."
    settings = agent.settings()
    guard = await build_guard(agent, settings, reporter)
    fitter = await build_fitter(agent, settings, reporter, guard)
    compacted = await fitter.compact(await guard.prompt(focus))
    reporter.context_left = agent.conversation.context_left = fitter.left
    return f"{described(compacted)} The model now has this in their place:\n\n{unmarked(compacted.summary)}"


async def new(_: str, agent: Agent, reporter: Reporter) -> str:
    session = agent.conversation.session
    await agent.end_conversation(reporter)
    when = " once it is saved" if session.unsaved else ""
    way_back = f" `{as_command(f'resume {session.id}')}` goes back{when}." if session.path else ""
    return f"This is a new conversation. Your variables are as they were.{way_back}"


async def sessions(_: str, agent: Agent, reporter: Reporter) -> str:
    entries = await asyncio.to_thread(catalog.entries, agent.sessions_folder)
    if not entries:
        return "This project has no stored session."
    lines = [_line(entry, agent) for entry in entries[:_MOST_LISTED]]
    older = len(entries) - len(lines)
    rest = f"{older:,} older ones are in {code(agent.sessions_folder)}. " if older else ""
    return f"{bullets(lines)}\n\n{rest}`{as_command('resume ID')}` goes on with one."


def _line(entry: catalog.StoredSession, agent: Agent) -> str:
    from ..sessions.notebooks import notebook_of

    facts = [f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"]
    facts += [code(os.path.basename(notebook))] if (notebook := notebook_of(entry)) else []
    facts += ["**this one**"] if entry.id == agent.conversation.id else []
    return f"{code(entry.id)}, {', '.join(facts)}: {plain(entry.problem or brief(entry.prompt, agent))}"


def brief(prompt: str, agent: Agent) -> str:
    return shortened(agent.guard.scrub(prompt), 80)


async def resume(wanted: str, agent: Agent, reporter: Reporter) -> str:
    from ..sessions.notebooks import followed, owner, sessions_of

    async def opened(path: Path) -> Session:
        other = await asyncio.to_thread(owner, path, agent.origin)
        obstacle = other and f"It belongs to {code(os.path.basename(other))}"
        return await asyncio.to_thread(reading.resume, path, agent.project, agent.guard.redact_json, obstacle)

    current = agent.conversation
    # A conversation with no file is no stored session, though its id may begin as one does.
    if (current.session.path and current.id.startswith(wanted)) if wanted else current.resumed:
        return f"You are in the session {code(current.id)} already."
    reporter.emit(Status("Reading the session"))
    if wanted:
        path = await asyncio.to_thread(catalog.find, agent.configuration.project.home, wanted)
        return await _go_on_with(await opened(path), path, [], agent, reporter)
    # Whose a damaged file is cannot be told, and passing over it would resume the wrong one.
    folder, since = agent.sessions_folder, []
    paths = [entry.path for entry in await asyncio.to_thread(sessions_of, folder, agent.origin, current.id)]
    if passed_over := followed(folder, current.session.follows, []):
        paths, since = [passed_over], [current.session]
    for path in paths:
        session, seen = await opened(path), [path]
        while earlier := followed(folder, session.follows, seen):
            session.close()
            since.insert(0, session)
            session = await opened(earlier)
        if any(each.tree.head for each in [session, *since]):
            return await _go_on_with(session, seen[-1], since, agent, reporter)
        session.close()
    return f"This {'notebook' if agent.origin.notebook else 'project'} has no earlier session to resume."


async def _go_on_with(
    session: Session, path: Path, since: Sequence[Session], agent: Agent, reporter: Reporter
) -> str:
    """`since` are the sessions that began without this one, oldest first. Their turns are added to it."""
    shielded = [each for each in [session, *since] if each is not agent.conversation.session and each.shield]
    try:
        conversation = Conversation(session, agent.kernel_id, agent.guard)
        for each in shielded:
            agent.guard.restore(each.shield or {}, f"the session {path.stem if each is session else each.id}")
        conversation.note_notebook(agent.origin, take=True)
        added = _join(conversation, since, agent) if since else 0
    except BaseException:
        session.close()
        raise
    await agent.end_conversation(reporter, conversation)

    turns = conversation.turns(agent.origin)
    head = Order.of(turns).head
    last = f" The last asked: {plain(brief(head.prompt, agent))}" if head else ""
    own = f", {added:,} of them taken since it was left" if added else ""
    lines = [f"Resumed {code(path.stem)}, with {counted(len(turns), 'turn')}{own}.{last}"]
    if session.why_copied:
        lines.append(f"{session.why_copied}, so this one goes on in a copy, {code(session.id)}.")
    if head and head.kernel != agent.kernel_id:
        lines.append("Its variables are not restored, and the model is told so.")
    if unknown := sum(not node.messages for node in turns):
        lines.append(f"The model does not know {unknown:,} of the turns: only what was shown was stored.")
    if shielded:
        lines.append(f"It was shielded, so the Shield is on.\n\n{bullets(shield.status_lines())}")
    return "\n\n".join(lines)


def _join(conversation: Conversation, since: Sequence[Session], agent: Agent) -> int:
    """Add the turns as if they had been taken here, so a cell that ran again is redone. Returns how many."""
    session, outline = conversation.session, agent.origin.outline
    session.store(cast(Storage, agent.settings().session_storage))
    indexed = [name for each in [session, *since] for name in (each.shield or {}).get("indexed", ())]
    session.set_shield(agent.guard.description({"indexed": indexed}))
    before = len(session.tree.nodes)
    for each in since:
        had = {(node.kernel, node.time, node.cell, node.prompt) for node in session.tree.nodes.values()}
        new = [n for n in each.tree.order.turns if (n.kernel, n.time, n.cell, n.prompt) not in had]
        turns = session.tree.order.turns
        for cell in {node.cell for node in new if node.cell and (not outline or node.cell in outline.cells)}:
            place = conversation.place(replace(agent.origin, cell=cell, run=""), turns)
            turns = place.earlier + place.later
        session.move(Order.of(turns))
        for node in new:
            session.adopt(node, each)
    conversation.move(session.tree.order)
    if any(node.kernel == agent.kernel_id for node in session.tree.branch):
        conversation.untold.notes.append(RESTARTED)
    return sum(node.id > before for node in conversation.turns(agent.origin))


def latest_number(turns: Sequence[Node]) -> int:
    """The place of the turn that ran last, from 1. It need not be the lowest on the page."""
    return max(((turn.id, at) for at, turn in enumerate(turns, 1)), default=(0, 0))[1]


async def show(wanted: str, agent: Agent, reporter: Reporter) -> str:
    """A turn by its number, by default the latest, or a result that the Shield withheld."""
    from ..shield.withheld import WITHHELD_RESULTS
    from . import withheld

    keep = "--keep" in wanted.split()
    wanted = " ".join(word for word in wanted.split() if word != "--keep")
    if wanted and (not wanted.isdecimal() or wanted in WITHHELD_RESULTS.keys_by_call()):
        withheld.show(wanted, reporter, keep=keep)
        return ""
    branch = agent.conversation.turns(agent.origin)
    number = int(wanted[:9] or latest_number(branch))
    if not 1 <= number <= len(branch):
        raise UsageError(f"The turns go from 1 to {len(branch):,}." if branch else "There is no turn yet.")
    node = branch[number - 1]
    stamp, events = (await build_guard(agent, agent.settings(), reporter)).earlier().stamp, node.events
    if not keep:
        events = withheld.fit_to_save(
            events, number, reporter, unchecked=bool(stamp) and stamp != stamp_of(node)
        )
    reporter.emit(Notice(f"Turn {number:,}, shown again: {brief(node.prompt, agent)}"))
    for event in reading.events(events):
        if isinstance(event, End) and event.message:
            reporter.emit(Notice(event.message, "warning"))
        elif not isinstance(event, Started | Question | Answered | End):
            reporter.emit(event)
    return ""
