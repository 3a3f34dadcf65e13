"""What `%agent protect` says of data that left before it, and `%agent protect --clean`."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AgentError, UsageError
from ..core.events import Status
from ..core.host import as_command
from ..core.messages import AssistantMessage
from ..core.text import counted
from ..sessions import catalog
from ..sessions.journal import Journal, Json, message_to_json, records_in
from ..sessions.reading import read
from ..sessions.tree import Node, branch_to
from ..shield.cleaning import Cleaner, without_unreadable
from ..system.loop import on_caller, uninterrupted
from ..turn.reporter import Reporter
from .markdown import bullets, code, plain

if TYPE_CHECKING:
    from ..agent import Agent
    from ..shield.state import Shield

# How much text `protect` scans of the sessions, and again of the notebook.
MOST_CHARACTERS = 2_000_000
_MOST_NAMED = 8
_TURN = "application/vnd.codeagent.turn+json"
_UNREADABLE = (AgentError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


async def report(shield: Shield, agent: Agent) -> str:
    """Where the protected data has already gone, as far as its values can be recognised."""
    found = await asyncio.to_thread(lambda: list(_findings(shield, agent)))
    if found:
        return f"**Before now:**\n\n{bullets(found)}"
    notebook = ", or in the notebook as last saved" if agent.origin.notebook else ""
    return f"**Before now:** none of its rows or values was found in this project's sessions{notebook}."


def _findings(shield: Shield, agent: Agent) -> Iterator[str]:
    cleaner, session = Cleaner(shield), agent.conversation.session
    if missing := shield.registry.unindexed:
        yield f"Whether {_listed(map(code, missing))} has left cannot be told until it is loaded."
    sent, unsure, recorded, stored, unchecked = 0, 0, 0, [], 0
    being_recorded = {turn.id for turn in agent.recorder.turns} if agent.recorder else set()
    for path in [session.path, *_other_sessions(agent)]:
        is_current = path == session.path
        if not is_current and cleaner.characters > MOST_CHARACTERS:
            unchecked += 1
            continue
        try:
            nodes = (session.tree if is_current or path is None else read(path).tree).nodes.values()
            for node in nodes:
                fate = _fate(node, nodes, cleaner)
                sent, unsure = sent + (fate == "sent"), unsure + (fate == "unsure")
                recording = node.state.get("recording")
                recorded += bool(fate and recording and recording.get("id") not in being_recorded)
            if path and any(map(cleaner.holds, records_in(path))):
                stored.append(path.stem)
        except _UNREADABLE:
            unchecked += 1
    if sent:
        yield f"**Sent.** A model received protected data in {counted(sent, 'turn')}. It cannot be recalled."
    if unsure:
        yield f"**Perhaps sent.** It was in {counted(unsure, 'turn')} that a model may have received."
    nodes = session.tree.nodes.values()
    if pictures := sum(len(getattr(message, "images", ())) for node in nodes for message in node.messages):
        yield f"This conversation has {counted(pictures, 'picture')}, which the Shield cannot read."
    if stored:
        yield (
            f"**Stored** in {counted(len(stored), 'session')}: {_listed(map(code, stored))}. "
            f"`{as_command('protect --clean')}` removes it from there."
        )
    if recorded:
        yield (
            f"**Recorded.** It was in {counted(recorded, 'turn')} of a recording. To take those out "
            f"of the file, run `{as_command('record FILE')}`, then this command again."
        )
    if unchecked:
        yield (
            f"{counted(unchecked, 'session was', 'sessions were')} too far back or unreadable, and "
            f"not checked. `{as_command('protect --clean')}` goes through all."
        )
    yield from _in_notebook(agent, Cleaner(shield))


def _other_sessions(agent: Agent) -> list[Path]:
    own = agent.conversation.session.path
    return [entry.path for entry in catalog.entries(agent.sessions_folder) if entry.path != own]


def _fate(node: Node, nodes: Collection[Node], cleaner: Cleaner) -> str:
    """`sent` if a model answered the data, `replayed` or `unsure` if the turn only holds it, or nothing."""
    records = [{"type": "message", **message_to_json(each, lambda value: value)} for each in node.messages]
    first = next((at for at, record in enumerate(records) if cleaner.holds(record)), None)
    # A result's `value` is what the model was to get. Of a subagent's, nothing else is stored.
    told = ({"type": "event", "event": event | {"artifacts": []}} for event in node.events)
    if first is None and not any(map(cleaner.holds, told)):
        return ""
    if _is_replay(node):
        carried = any(node in branch_to(later) and not _is_replay(later) for later in nodes)
        return "unsure" if carried else "replayed"
    after = () if first is None else node.messages[first + 1 :]
    return "sent" if any(isinstance(message, AssistantMessage) for message in after) else "unsure"


def _is_replay(node: Node) -> bool:
    return any(str(event.get("model", "")).startswith("replay of ") for event in node.events)


def _in_notebook(agent: Agent, cleaner: Cleaner) -> Iterator[str]:
    if not agent.origin.notebook:
        if agent.origin.cell:
            yield "The saved notebook was not checked, since this front end does not say which file it is."
        return
    path = Path(agent.origin.notebook)
    checkpoint = path.parent / ".ipynb_checkpoints" / f"{path.stem}-checkpoint.ipynb"
    for file in [path, *([checkpoint] if checkpoint.exists() else [])]:
        name = code(file.name if file is path else file.relative_to(path.parent))
        try:
            notebook = json.loads(file.read_bytes())
            cells = dict(enumerate(notebook["cells"], 1))
            within = takewhile(lambda _: cleaner.characters <= MOST_CHARACTERS, cells)
            checked = {number: _cell_holds(cells[number], cleaner) for number in within}
            holding = [number for number, holds in checked.items() if holds]
            drawn = [number for number, cell in cells.items() if _has_picture(cell) and number not in holding]
            widgets = _holds(notebook["metadata"].get("widgets", ""), cleaner)
        except _UNREADABLE:
            yield f"{name} could not be read, so it was not checked. It may have been renamed."
            continue
        if places := [*([_cells(holding)] if holding else []), *(["its widget state"] if widgets else [])]:
            remedy = "Clear that, and save again." if file is path else "Saving by hand replaces that copy."
            yield f"**Saved** in {name}: {' and '.join(places)}. {remedy}"
        if len(checked) < len(cells):
            yield f"{name} is large, so what comes after cell {len(checked):,} was not checked."
        if drawn and file is path:
            yield f"{name} has pictures, which the Shield cannot read: {_cells(drawn)}."


def _cell_holds(cell: Json, cleaner: Cleaner) -> bool:
    if _holds("".join(cell["source"]), cleaner):
        return True
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        if turn := output.get("metadata", {}).get(_TURN):
            if any(cleaner.event(event) != event for event in json.loads(turn["events"])):
                return True
            continue
        printed = "".join(output.get("text") or data.get("text/plain", "")) + "\n".join(
            output.get("traceback", ())
        )
        rich = [value for kind, value in data.items() if not re.match("text/plain|image/(?!svg)", kind)]
        if cleaner.text(printed, "result") != printed or any(_holds(value, cleaner) for value in rich):
            return True
    return False


def _holds(value: Any, cleaner: Cleaner) -> bool:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return cleaner.text(text) != text


def _has_picture(cell: Json) -> bool:
    data = [output.get("data", {}) for output in cell.get("outputs", ())]
    return any(
        kind.startswith("image/") or (kind == "text/html" and "data:image/" in "".join(value))
        for each in data
        for kind, value in each.items()
    )


def _cells(numbers: Collection[int]) -> str:
    return f"{'cell' if len(numbers) == 1 else 'cells'} {_listed(map(str, numbers))} from the top"


def _listed(names: Iterator[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _MOST_NAMED:,} more" if len(every) > _MOST_NAMED else ""
    return ", ".join(every[:_MOST_NAMED]) + more


async def clean(shield: Shield | None, agent: Agent, reporter: Reporter) -> str:
    """Rewrite the project's stored sessions without the protected data. It cannot be undone."""
    if shield is None:
        raise UsageError(
            "Nothing is protected, so there is nothing to look for. Run "
            f"`{as_command('protect NAME')}` first."
        )
    reporter.emit(Status("Cleaning the stored sessions"))
    await on_caller(shield.refresh)
    cleaner, session = Cleaner(shield), agent.conversation.session

    def change(stored: Json) -> Json:
        return without_unreadable(cleaner.record(stored))

    def clean_one(path: Path) -> bool:
        if path == session.path:
            return session.rewrite(change)
        if not any(map(cleaner.holds, records_in(path))):
            return False
        journal = Journal(path)
        try:
            if obstacle := journal.claim():
                raise AgentError(obstacle)
            return journal.rewrite(change)
        finally:
            journal.close()

    if session.path is None:
        session.rewrite(change)
    cleaned, problems = [], []
    for path in filter(None, [session.path, *_other_sessions(agent)]):
        try:
            cleaned += [path.stem] if await uninterrupted(asyncio.to_thread(clean_one, path)) else []
        except _UNREADABLE as error:
            why = str(error) if isinstance(error, AgentError | OSError) else "It is damaged"
            problems.append(f"{code(path)} was **not cleaned**. {plain(why.rstrip('.'))}.")
    if missing := shield.registry.unindexed:
        problems.append(
            f"The values of {_listed(map(code, missing))} stay, until it is loaded and you clean again."
        )
    shield.audit.note("policy", "cleaned", "%agent protect", counted(len(cleaned), "session"))
    done = (
        f"Cleaned {_listed(map(code, cleaned))}: the rows and values that the Shield recognises are gone, "
        "and so are the pictures. Figures computed from the data stay."
        if cleaned
        else "No stored session was changed."
    )
    return "\n\n".join(filter(None, [done, bullets(problems)]))
