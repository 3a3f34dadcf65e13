"""`%agent export`: the conversation as a notebook of its own."""

from __future__ import annotations

import ast
import asyncio
import html
import json
import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AgentError, UsageError
from ..core.events import Notice, Option, Question, Status
from ..core.host import as_command, ask
from ..core.text import counted, encodable, without_escapes
from ..keeping.cells import CellWriter, PlainCell
from ..keeping.needs import assigned, loaded, statements
from ..keeping.rerun import Rerun, rerun
from ..keeping.timeline import Exchange
from ..system.files import write_atomically
from ..turn.conversation import stamp_of
from ..turn.reporter import Reporter
from .keep import listed, new_cells, no_turn, numbered, read_turns, warn
from .markdown import code, plain

if TYPE_CHECKING:
    from ..agent import Agent

_FLAG = re.compile(r"(?:^|\s)(--[\w-]+)(?=\s|$)")


async def export(argument: str, agent: Agent, reporter: Reporter) -> str:
    agent.guard.require_human()
    path, flags = _target(argument, agent)
    if not (branch := agent.conversation.turns(agent.origin)):
        raise UsageError(no_turn())
    whole, chosen, writer = await read_turns(agent, reporter, range(1, len(branch) + 1), as_run=True)
    if os.path.lexists(path) and "--replace" not in flags:
        if not reporter.interactive:
            raise UsageError(f"`{path}` exists already. Give another name, or add `--replace`.")
        options = (Option("keep", "Keep it"), Option("replace", "Replace it"))
        answer = await ask(reporter, Question(f"Replace {path.name}?", options, f"`{path}` exists already."))
        if answer is None or answer.choice != "replace":
            return f"{code(path)} is left as it is."
    cells = await asyncio.to_thread(lambda: [cell for each in chosen for cell in _all_cells(each, writer)])
    written = _write(path, cells, {}, agent)

    if not whole.knows_cells:
        writer.warnings[
            "The cells that you ran before the restart are not known, so this kernel's stand in."
        ] = None
    if names := _undefined(cells, writer):
        writer.warnings[f"No cell defines {listed(map(code, names))}. Add one at the top that does."] = None
    if path.parent != Path.cwd():
        writer.warnings[f"Relative paths in its code start at `{Path.cwd()}`, which is not its folder."] = (
            None
        )
    warn(writer, reporter)
    count = sum(cell.type == "code" for cell in cells)
    wrote = f"Wrote {code(path)}, with {counted(len(branch), 'question')} and {counted(count, 'code cell')}."
    if not count or not (
        "--run" in flags or ("--no-run" not in flags and await _agrees_to_run(path, reporter))
    ):
        return f"{wrote} It has not been run."
    reporter.emit(Status("Starting a fresh kernel"))
    try:
        found = await rerun(
            cells,
            path.parent,
            agent.guard.redact_json,
            lambda at: reporter.emit(Status(f"Running cell {at:,} of {len(cells):,}", at / len(cells))),
        )
    except asyncio.CancelledError:
        reporter.emit(Notice(f"`{path}` is written. Its run was stopped."))
        raise
    # Nothing has checked what the run showed, so it is saved only where no Shield was ever on.
    is_open = not (agent.guard.has_shield() or any(map(stamp_of, branch)))
    is_same = not (found.failure or found.different)
    if (
        is_open
        and is_same
        and any(found.outputs.values())
        and path.is_file()
        and path.read_bytes() == written
    ):
        _write(path, cells, found.outputs, agent)
    return f"{wrote}\n\n{_report(found, quotes=is_open)}"


def _target(argument: str, agent: Agent) -> tuple[Path, set[str]]:
    flags, name = set(_FLAG.findall(argument)), _FLAG.sub("", argument).strip().strip("\"'")
    if not name or flags - {"--run", "--no-run", "--replace"} or {"--run", "--no-run"} <= flags:
        raise UsageError(f"Usage: {as_command('export FILE.ipynb [--run or --no-run] [--replace]')}")
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if path.suffix.lower() != ".ipynb" or os.path.isdir(path):
        raise UsageError("The export is a notebook, so give it a file name that ends in `.ipynb`.")
    if not os.path.isdir(path.parent):
        raise UsageError(f"There is no folder `{path.parent}`.")
    if agent.origin.notebook and os.path.realpath(agent.origin.notebook) == os.path.realpath(path):
        raise UsageError("That is this notebook. Give the export a name of its own.")
    return path, flags


def _all_cells(exchange: Exchange, writer: CellWriter) -> Iterator[PlainCell]:
    yield from (writer.cell(exchange, part, f"before {at}") for at, part in enumerate(exchange.before))
    if exchange.number:
        yield writer.question(exchange)
    yield from new_cells(exchange, writer)
    if exchange.number:
        yield from writer.answer(exchange)


def _write(path: Path, cells: Sequence[PlainCell], more: Mapping[str, list[Any]], agent: Agent) -> bytes:
    """`more` has further outputs, by cell id."""

    def hides_no_secret(output: dict[str, Any]) -> bool:
        forms = [output.get("text", ""), *output.get("data", {}).values()]
        bare = html.unescape(without_escapes("\n".join(form for form in forms if isinstance(form, str))))
        return agent.guard.redact(bare) == bare

    written = agent.guard.redact_json([cell.as_json() for cell in cells])
    for cell in written:
        if "outputs" in cell:
            cell["outputs"] = list(filter(hides_no_secret, [*cell["outputs"], *more.get(cell["id"], ())]))
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "version": platform.python_version()},
    }
    notebook = {"cells": written, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    data = (encodable(json.dumps(notebook, indent=1, ensure_ascii=False)) + "\n").encode()
    try:
        write_atomically(path, data)
    except OSError as error:
        raise AgentError(f"{path} could not be written: {error.strerror}.") from None
    return data


def _undefined(cells: Sequence[PlainCell], writer: CellWriter) -> list[str]:
    """The kernel's variables that the cells use and never set, as when they were given to `Agent`."""
    sources = [cell.source for cell in cells if cell.type == "code"]
    if any(re.search(r"%run\b|import \*", source) for source in sources):
        return []
    used, known = set[str](), {name for source in sources for name in assigned(source)}
    for statement in (each for source in sources for each in statements(source)):
        own = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
        own |= {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        used |= loaded(statement) - own
    queries = (cell.part for cell in cells if cell.part and cell.part.kind in ("query", "stats"))
    used.update(name for part in queries for name in re.findall(r"(?i)\b(?:from|join)\s+(\w+)", part.source))
    return sorted((used & writer.variables.keys()) - known)


async def _agrees_to_run(path: Path, reporter: Reporter) -> bool:
    options = (Option("skip", "Not now"), Option("run", "Run it"))
    text = "That shows whether it gives the same outputs. Whatever its code writes or sends, it does again."
    answer = await ask(reporter, Question(f"Run {path.name} in a fresh kernel?", options, text))
    return answer is not None and answer.choice == "run"


def _report(found: Rerun, *, quotes: bool) -> str:
    """An error's message may hold protected data, so it is given only if `quotes`."""
    lines = ["It ran to its end in a fresh kernel."]
    if found.failure:
        number, name, message = found.failure
        why = f"{name}: {message:.300}" if quotes and message else name
        lines = [f"**It failed in a fresh kernel**, at cell {number:,}: {plain(why)}."]
    if found.different:
        lines.append(f"**The outputs differ** in {numbered('cell', found.different)}.")
    if found.same and not (found.different or found.unknown or found.failure):
        lines.append(f"The outputs match, in all {counted(len(found.same), 'cell')} that came from calls.")
    elif found.same:
        lines.append(f"They match in {numbered('cell', found.same)}.")
    if found.unknown:
        lines.append(
            f"Not compared, for lack of the whole earlier output: {numbered('cell', found.unknown)}."
        )
    return " ".join(lines)
