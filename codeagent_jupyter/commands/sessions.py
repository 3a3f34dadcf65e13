"""The commands that shorten, list, switch and show conversations."""

from __future__ import annotations

import asyncio
import os
from datetime import datetime
from pathlib import Path

from ..core.errors import UsageError
from ..core.events import Answered, End, Notice, Question, Started, Status
from ..core.notes import unmarked
from ..core.text import brief as shortened
from ..core.text import counted
from ..sessions import catalog, presentation, reading
from ..sessions.session import Session
from ..shield.kernel import KERNEL
from ..turn.assembly import Parts
from ..turn.conversation import Conversation
from ..turn.past import Past, stamp_of
from ..turn.record import Record
from ..turn.requests import described
from . import shield
from .markdown import bullets, code, plain

_MOST_LISTED = 20


async def compact(focus: str, parts: Parts, record: Record) -> str:
    if parts.conversation.compaction.summarized == len(parts.conversation.messages):
        return "There is nothing to compact."
    compacted = await (await parts.turn(record)).compact(focus)
    return f"{described(compacted)} The model now has this in their place:\n\n{unmarked(compacted.summary)}"


async def new(_: str, parts: Parts, record: Record) -> str:
    session = parts.conversation.session
    await parts.end_conversation(record)
    when = " once it is saved" if session.unsaved else ""
    way_back = f" `%agent resume {session.id}` goes back{when}." if session.path else ""
    return f"This is a new conversation. Your variables are as they were.{way_back}"


async def sessions(_: str, parts: Parts, record: Record) -> str:
    entries = await asyncio.to_thread(catalog.entries, parts.sessions_folder)
    if not entries:
        return "This project has no stored session."
    lines = [_line(entry, parts) for entry in entries[:_MOST_LISTED]]
    older = len(entries) - len(lines)
    rest = f"{older:,} older ones are in {code(parts.sessions_folder)}. " if older else ""
    return f"{bullets(lines)}\n\n{rest}`%agent resume ID` goes on with one."


def _line(entry: catalog.StoredSession, parts: Parts) -> str:
    facts = [f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"]
    facts += [code(os.path.basename(entry.notebook))] if entry.notebook else []
    facts += ["**this one**"] if entry.id == parts.conversation.id else []
    return f"{code(entry.id)}, {', '.join(facts)}: {plain(entry.problem or brief(entry.prompt, parts))}"


def brief(prompt: str, parts: Parts) -> str:
    return shortened(parts.scrub(prompt), 80)


async def resume(wanted: str, parts: Parts, record: Record) -> str:
    current, notebook = parts.conversation, parts.origin.notebook
    # A conversation with no file is no stored session, though its id may begin as one does.
    if (current.session.path and current.id.startswith(wanted)) if wanted else current.resumed:
        return f"You are in the session {code(current.id)} already."
    if wanted:
        paths = [await asyncio.to_thread(catalog.find, parts.configuration.project.home, wanted)]
    else:
        entries = await asyncio.to_thread(catalog.entries, parts.sessions_folder)
        # Whose a damaged file is cannot be told, and passing over it would resume the wrong one.
        paths = [
            e.path for e in entries if e.id != current.id and (e.problem or notebook in ("", e.notebook))
        ]
    record.emit(Status("Reading the session"))
    for path in paths:
        session = await asyncio.to_thread(reading.resume, path, parts.folder, parts.secrets.scrub_json)
        if wanted or session.tree.head:
            return await _go_on_with(session, path, parts, record)
        session.close()
    return f"This {'notebook' if notebook else 'project'} has no earlier session to resume."


async def _go_on_with(session: Session, path: Path, parts: Parts, record: Record) -> str:
    try:
        conversation = Conversation(session, parts.kernel)
        if session.shield:
            KERNEL.rearm(session.shield, f"the session {path.stem}")
    except BaseException:
        session.close()
        raise
    await parts.end_conversation(record, conversation)

    branch = session.tree.branch
    last = f" The last asked: {plain(brief(branch[-1].prompt, parts))}" if branch else ""
    lines = [f"Resumed {code(path.stem)}, with {counted(len(branch), 'turn')}.{last}"]
    if session.why_copied:
        lines.append(f"{session.why_copied}, so this one goes on in a copy, {code(session.id)}.")
    if branch and branch[-1].kernel != parts.kernel:
        lines.append("Its variables are not restored, and the model is told so.")
    if unknown := sum(not node.messages for node in branch):
        lines.append(f"The model does not know {unknown:,} of the turns: only what was shown was stored.")
    if session.shield:
        lines.append(
            f"It was shielded, so the Shield is on.\n\n{bullets(shield.status_lines(KERNEL.shield))}"
        )
    return "\n\n".join(lines)


async def show(wanted: str, parts: Parts, record: Record) -> str:
    """A turn by its number on this branch, by default the last, or a result that the Shield withheld."""
    from ..shield.withheld import WITHHELD_RESULTS
    from . import withheld

    keep = "--keep" in wanted.split()
    wanted = " ".join(word for word in wanted.split() if word != "--keep")
    if wanted and (not wanted.isdecimal() or wanted in WITHHELD_RESULTS.keys_by_call()):
        withheld.show(wanted, record, keep=keep)
        return ""
    branch = parts.conversation.session.tree.branch
    number = int(wanted[:9] or len(branch))
    if not 1 <= number <= len(branch):
        raise UsageError(f"The turns go from 1 to {len(branch):,}." if branch else "There is no turn yet.")
    node = branch[number - 1]
    stamp, events = Past(await parts.screen(parts.settings(), record)).stamp, node.events
    if not keep:
        events = withheld.fit_to_save(
            events, number, record, unchecked=bool(stamp) and stamp != stamp_of(node)
        )
    record.emit(Notice(f"Turn {number:,}, shown again: {brief(node.prompt, parts)}"))
    for event in presentation.events(events):
        if isinstance(event, End) and event.message:
            record.emit(Notice(event.message, "warning"))
        elif not isinstance(event, Started | Question | Answered | End):
            record.emit(event)
    return ""
