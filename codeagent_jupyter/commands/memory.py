"""`%agent remember` and `%agent memory`."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..core.host import as_command
from ..skills.library import SCOPES, Scope
from ..skills.memory import NotesFile, note_id, notes_in, one_line
from ..turn.reporter import Reporter
from ..wiring import build_guard
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_OFF = "Notes are off, since the tool set `skills` is not enabled."
_HEADINGS = {"user": "Yours, for every project", "project": "This project's"}


async def remember(argument: str, agent: Agent, reporter: Reporter) -> str:
    flag, *rest = argument.split(maxsplit=1)
    scope: Scope = "user" if flag == "--user" else "project"
    if flag.startswith("--") and scope != "user":
        raise UsageError(f"Usage: {as_command('remember [--user] TEXT')}")
    note, settings = one_line("".join(rest) if scope == "user" else argument), agent.settings()
    if agent.workspace is None or "skills" not in settings.tool_sets:
        raise UsageError(_OFF)
    if scope == "project" and agent.configuration.project.root is None:
        raise UsageError(
            f"This folder is in no project. `{as_command('remember --user TEXT')}` keeps a note for you."
        )
    guard = await build_guard(agent, settings, reporter)
    if guard.redact(note) != note:
        raise UsageError("The note holds a password or key, so it was not kept. Name its variable instead.")
    if guard.relayed(note) != note:
        raise UsageError(
            "The note was not kept: it holds protected or personal data, or the Shield cannot check it now."
        )
    file = NotesFile(agent.configuration.project, scope)
    done = "Noted" if await asyncio.to_thread(file.add, note) else "That is already noted"
    where, undo = code(agent.skill_files.name(file.path)), as_command(f"memory remove {note_id(note)}")
    return f"{done} in {where}. `{undo}` takes it out."


async def memory(argument: str, agent: Agent, reporter: Reporter) -> str:
    words, settings, project = argument.split(), agent.settings(), agent.configuration.project
    if words and (words[0] != "remove" or len(words) != 2):
        raise UsageError(
            f"Write `{as_command('memory')}` to list the notes, or `{as_command('memory remove ID')}`."
        )
    if agent.workspace is None or "skills" not in settings.tool_sets:
        return _OFF
    guard, name = await build_guard(agent, settings, reporter), agent.skill_files.name
    files = {scope: path for scope in SCOPES if (path := project.notes_file(scope))}
    library = agent.library(settings)
    notes = {scope: notes_in(library.notes.get(path, "")) for scope, path in files.items()}
    if words:
        holders = [NotesFile(project, scope) for scope in files if words[1] in notes[scope]]
        removed = [
            code(name(each.path)) for each in holders if await asyncio.to_thread(each.remove, words[1])
        ]
        if removed:
            return f"Removed the note from {' and '.join(removed)}."
        # No error, which would end Run All at a cell that has done its work.
        return f"No note has the id {code(words[1][:20])}. `{as_command('memory')}` lists them."
    parts = [
        f"**{_HEADINGS[scope]}**, in {code(name(path))}:\n\n"
        + bullets(f"`{key}` {plain(guard.scrub(note))}" for key, note in notes[scope].items())
        for scope, path in files.items()
        if notes[scope]
    ]
    advice = f"`{as_command('memory remove ID')}` takes one out, or edit the file."
    others = [
        *(f"**Also sent:** {code(name(path))}" for path in library.standing),
        *(
            f"**Also sent:** the text of {code(name(path))}, which has no list"
            for scope, path in files.items()
            if library.notes.get(path) and not notes[scope]
        ),
        *(
            f"**Skipped** {code(name(path))}: {plain(reason)}."
            for path, reason in library.skipped.items()
            if path.name in ("AGENTS.md", "CLAUDE.md", "memory.md")
        ),
    ]
    parts.append(advice if parts else f"There are no notes. `{as_command('remember TEXT')}` keeps one.")
    return "\n\n".join(filter(None, [*parts, bullets(others)]))
