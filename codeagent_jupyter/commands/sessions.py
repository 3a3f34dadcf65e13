"""The commands that shorten, list, switch and show conversations."""

from __future__ import annotations

import asyncio
import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..core.events import Answered, End, Notice, Question, Started, Status
from ..core.notes import unmarked
from ..core.text import brief as shortened
from ..core.text import counted
from ..sessions import catalog, reading
from ..sessions.session import Session
from ..turn.conversation import Conversation, stamp_of
from ..turn.reporter import Reporter
from ..turn.requests import described
from ..wiring import build_fitter, build_guard
from . import shield
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_MOST_LISTED = 20


async def compact(focus: str, agent: Agent, reporter: Reporter) -> str:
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
    way_back = f" `%agent resume {session.id}` goes back{when}." if session.path else ""
    return f"This is a new conversation. Your variables are as they were.{way_back}"


async def sessions(_: str, agent: Agent, reporter: Reporter) -> str:
    entries = await asyncio.to_thread(catalog.entries, agent.sessions_folder)
    if not entries:
        return "This project has no stored session."
    lines = [_line(entry, agent) for entry in entries[:_MOST_LISTED]]
    older = len(entries) - len(lines)
    rest = f"{older:,} older ones are in {code(agent.sessions_folder)}. " if older else ""
    return f"{bullets(lines)}\n\n{rest}`%agent resume ID` goes on with one."


def _line(entry: catalog.StoredSession, agent: Agent) -> str:
    facts = [f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"]
    facts += [code(os.path.basename(entry.notebook))] if entry.notebook else []
    facts += ["**this one**"] if entry.id == agent.conversation.id else []
    return f"{code(entry.id)}, {', '.join(facts)}: {plain(entry.problem or brief(entry.prompt, agent))}"


def brief(prompt: str, agent: Agent) -> str:
    return shortened(agent.guard.scrub(prompt), 80)


async def resume(wanted: str, agent: Agent, reporter: Reporter) -> str:
    current, notebook = agent.conversation, agent.origin.notebook
    # A conversation with no file is no stored session, though its id may begin as one does.
    if (current.session.path and current.id.startswith(wanted)) if wanted else current.resumed:
        return f"You are in the session {code(current.id)} already."
    if wanted:
        paths = [await asyncio.to_thread(catalog.find, agent.configuration.project.home, wanted)]
    else:
        entries = await asyncio.to_thread(catalog.entries, agent.sessions_folder)
        # Whose a damaged file is cannot be told, and passing over it would resume the wrong one.
        paths = [
            e.path for e in entries if e.id != current.id and (e.problem or notebook in ("", e.notebook))
        ]
    reporter.emit(Status("Reading the session"))
    for path in paths:
        session = await asyncio.to_thread(reading.resume, path, agent.project, agent.guard.redact_json)
        if wanted or session.tree.head:
            return await _go_on_with(session, path, agent, reporter)
        session.close()
    return f"This {'notebook' if notebook else 'project'} has no earlier session to resume."


async def _go_on_with(session: Session, path: Path, agent: Agent, reporter: Reporter) -> str:
    try:
        conversation = Conversation(session, agent.kernel_id, agent.guard)
        if session.shield:
            agent.guard.restore(session.shield, f"the session {path.stem}")
    except BaseException:
        session.close()
        raise
    await agent.end_conversation(reporter, conversation)

    branch = session.tree.branch
    last = f" The last asked: {plain(brief(branch[-1].prompt, agent))}" if branch else ""
    lines = [f"Resumed {code(path.stem)}, with {counted(len(branch), 'turn')}.{last}"]
    if session.why_copied:
        lines.append(f"{session.why_copied}, so this one goes on in a copy, {code(session.id)}.")
    if branch and branch[-1].kernel != agent.kernel_id:
        lines.append("Its variables are not restored, and the model is told so.")
    if unknown := sum(not node.messages for node in branch):
        lines.append(f"The model does not know {unknown:,} of the turns: only what was shown was stored.")
    if session.shield:
        lines.append(f"It was shielded, so the Shield is on.\n\n{bullets(shield.status_lines())}")
    return "\n\n".join(lines)


async def show(wanted: str, agent: Agent, reporter: Reporter) -> str:
    """A turn by its number on this branch, by default the last, or a result that the Shield withheld."""
    from ..shield.withheld import WITHHELD_RESULTS
    from . import withheld

    keep = "--keep" in wanted.split()
    wanted = " ".join(word for word in wanted.split() if word != "--keep")
    if wanted and (not wanted.isdecimal() or wanted in WITHHELD_RESULTS.keys_by_call()):
        withheld.show(wanted, reporter, keep=keep)
        return ""
    branch = agent.conversation.session.tree.branch
    number = int(wanted[:9] or len(branch))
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
