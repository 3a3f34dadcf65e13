"""`%agent keep` and `%agent export`: turns as cells, and the conversation as a notebook."""

from __future__ import annotations

import ast
import asyncio
import html
import json
import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AgentError, ToolError, UsageError
from ..core.events import Notice, Option, Question, Status, ToolFinished
from ..core.host import as_command, ask
from ..core.text import counted, encodable, without_escapes
from ..keeping import timeline
from ..keeping.cells import CellWriter, PlainCell, fenced, has_displays
from ..keeping.needs import as_python, assigned, loaded, statements
from ..keeping.rerun import Rerun, displays_in, rerun
from ..keeping.timeline import Exchange, Timeline
from ..sessions.tree import Node
from ..system.files import write_atomically
from ..system.loop import on_caller
from ..turn.conversation import stamp_of
from ..turn.reporter import Reporter
from ..wiring import build_guard
from ..workspace.variables import user_variables
from .markdown import code, plain
from .sessions import latest_number
from .withheld import checked_events

if TYPE_CHECKING:
    from ..agent import Agent

_KEEP_LINE = re.compile(r"^[ \t]*%agent[ \t]+keep\b.*$", re.MULTILINE)
_FLAG = re.compile(r"(?:^|\s)(--[\w-]+)(?=\s|$)")


async def keep(argument: str, agent: Agent, reporter: Reporter) -> str:
    if not (branch := agent.conversation.turns(agent.origin)):
        return _no_turn()
    wanted = _numbers(argument, branch)
    whole, chosen, writer = await _read(agent, reporter, wanted, as_run=False)
    if argument != "all" and not any(each.parts for each in chosen if each.number in wanted):
        _warn(writer, reporter)
        return f"Turn {min(wanted):,} completed no Python or query, so there is nothing to keep."
    turns = await asyncio.to_thread(lambda: {each: _new_cells(each, writer) for each in chosen})
    _warn(writer, reporter)
    marked = [each for each in turns if each.number and _mark(each, agent).exists()]
    if set(wanted) <= {each.number for each in marked}:
        return f"That is kept already. Its code:\n\n{_shown(cell for each in marked for cell in turns[each])}"
    turns = {each: cells for each, cells in turns.items() if each not in marked}
    if agent.change_page:
        return await _place(whole, turns, wanted, writer, agent)
    return await _offer(whole, turns, agent, reporter)


async def export(argument: str, agent: Agent, reporter: Reporter) -> str:
    agent.guard.require_human()
    path, flags = _target(argument, agent)
    if not (branch := agent.conversation.turns(agent.origin)):
        raise UsageError(_no_turn())
    whole, chosen, writer = await _read(agent, reporter, range(1, len(branch) + 1), as_run=True)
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
        writer.warnings[f"No cell defines {_listed(map(code, names))}. Add one at the top that does."] = None
    if path.parent != Path.cwd():
        writer.warnings[f"Relative paths in its code start at `{Path.cwd()}`, which is not its folder."] = (
            None
        )
    _warn(writer, reporter)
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


def _numbers(argument: str, branch: Sequence[Node]) -> Sequence[int]:
    if argument == "all":
        return range(1, len(branch) + 1)
    if argument.startswith("@cell:"):
        start = argument.removeprefix("@cell:")
        if start and (found := [at for at, node in enumerate(branch, 1) if node.cell.startswith(start)]):
            return found
        raise UsageError(
            f"That cell's turn is not in this conversation. Run the cell again, or `{as_command('resume')}`."
        )
    if argument and not argument.isdecimal():
        raise UsageError(f"Usage: {as_command('keep [TURN or all]')}")
    if not 1 <= (number := int(argument[:9] or latest_number(branch))) <= len(branch):
        raise UsageError(f"The turns go from 1 to {len(branch):,}.")
    return [number]


async def _read(
    agent: Agent, reporter: Reporter, wanted: Sequence[int], *, as_run: bool
) -> tuple[Timeline, list[Exchange], CellWriter]:
    tree, workspace = agent.conversation.session.tree, agent.workspace
    stamp = (await build_guard(agent, agent.settings(), reporter)).earlier().stamp
    altered = set[Node]()

    def events_of(node: Node) -> list[dict[str, Any]]:
        events = node.events
        if (fit := checked_events(events, unchecked=bool(stamp) and stamp != stamp_of(node))) is None:
            raise UsageError(
                "A turn may hold protected data, which is not loaded to check it by. Load it first."
            )
        if fit != events:
            altered.add(node)
        return fit

    # IPython's history can be read only on the thread that runs cells.
    turns = agent.conversation.turns(agent.origin)
    whole = await on_caller(
        partial(timeline.read, tree, turns, workspace and workspace.shell, agent.kernel_id, events_of)
    )
    chosen = await asyncio.to_thread(timeline.select, whole, wanted, as_run=as_run)
    writer = CellWriter(chosen, user_variables(workspace.namespace) if workspace else {}, agent.guard.redact)
    for exchange in chosen:
        if stamp and stamp != stamp_of(exchange.node):
            exchange.prompt = agent.guard.scrub(exchange.prompt)
        if exchange.node in altered and exchange.parts:
            exchange.parts = [replace(part, is_comparable=False) for part in exchange.parts]
            writer.warnings["Protected data and pictures are left out of turns from before the Shield."] = (
                None
            )
    if others := sum((each.others for each in chosen), Counter[str]()):
        calls = ", ".join(f"`{name}` ({count})" for name, count in others.items())
        writer.warnings[f"Calls that have no code are left out: {calls}."] = None
    return whole, chosen, writer


def _warn(writer: CellWriter, reporter: Reporter) -> None:
    for text in writer.warnings:
        reporter.emit(Notice(text, "warning"))


def _listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def _numbered(noun: str, numbers: Sequence[int]) -> str:
    more = [f"{len(numbers) - 20:,} more"] * (len(numbers) > 20)
    return f"{noun}{'s' * (len(numbers) > 1)} {_listed([*numbers[:20], *more])}"


# Keep.


def _new_cells(exchange: Exchange, writer: CellWriter) -> list[PlainCell]:
    """One for each part. Those whose part is `is_added` are in the notebook already."""
    return [writer.cell(exchange, part, at) for at, part in enumerate(exchange.parts)]


def _displays(result: ToolFinished | None) -> dict[str, int]:
    return {"displays": displays_in(result), "stored": has_displays(result)} if result else {"displays": 0}


async def _place(
    whole: Timeline,
    turns: dict[Exchange, list[PlainCell]],
    wanted: Sequence[int],
    writer: CellWriter,
    agent: Agent,
) -> str:
    """js/src/lab/keeping.ts has the form of the steps, and finds each its place."""
    assert agent.change_page is not None
    by_node = {exchange.node: exchange for exchange in turns}
    steps: list[dict[str, Any]] = []
    for each in whole.exchanges:
        steps += [{"source": part.typed} for part in each.before]
        exchange = by_node.get(each.node)
        if exchange is None or not (exchange.number or exchange.parts):
            steps += [{"id": each.node.cell}, {"id": writer.question(each).id}] if each.number else []
            steps += [{"source": part.typed} for part in each.parts if part.is_added]
            continue
        cells: list[dict[str, Any]] = [
            {"source": part.typed} if part.is_added else {"cell": cell.as_json(), **_displays(part.result)}
            for part, cell in zip(exchange.parts, turns[exchange], strict=True)
        ]
        if exchange.number:
            cells += [{"cell": cell.as_json(), "displays": 0} for cell in writer.answer(exchange)]
        question = writer.question(exchange).as_json() if exchange.number else None
        steps.append({"turn": exchange.number, "asked": each.node.cell, "question": question, "cells": cells})
    steps += [{"source": source} for source in whole.after]
    try:
        reply = await agent.change_page(
            "keep", steps=agent.guard.redact_json(steps), command=agent.origin.cell
        )
    except ToolError as error:
        raise AgentError(str(error)) from None
    numbers = {exchange.number for exchange in turns} - {0}
    kept = sorted(number for number in numbers if number in reply.get("kept", ()))
    if not kept:
        return f"The notebook has the cells of {_numbered('turn', wanted)} already."
    own, brought = [n for n in kept if n in wanted], [n for n in kept if n not in wanted]
    said = [f"Kept {_numbered('turn', own)} as cells."] if own else []
    said += [f"Brought {_numbered('turn', brought)}, whose work it may depend on."] if brought else []
    return " ".join(said) + _has_run(turns, agent)


async def _offer(
    whole: Timeline, turns: dict[Exchange, list[PlainCell]], agent: Agent, reporter: Reporter
) -> str:
    """Without our extension a page takes one cell, in the place of the running one, and changes no other."""
    cells = [cell for each in turns.values() for cell in each if not (cell.part and cell.part.is_added)]
    if not cells:
        return "There is no code that the notebook lacks."
    shown, shell = _shown(cells), agent.workspace and agent.workspace.shell
    if not (shell and agent.origin.cell and reporter.interactive):
        return shown
    taken = {each.node for each, own in turns.items() if own}
    since = [each for each in whole.exchanges if each.node.id > min(node.id for node in taken)]
    is_in_order = all(not each.before and (each.node in taken or not each.parts) for each in since)
    typed = shell.history_manager.input_hist_raw[-1]
    if not (is_in_order and not whole.after and _KEEP_LINE.search(typed)):
        # Below this cell, the code would run after cells that may need it.
        return (
            f"Other code has run since, so put this where its turns are, in place of their cells.\n\n{shown}"
        )
    try:
        for each in turns:
            if each.number and each.node.cell and each.node in taken:
                write_atomically(_mark(each, agent), b"", private=True)
    except OSError as error:
        raise AgentError(f"{agent.sessions_folder} could not be written: {error.strerror}.") from None
    joined = "\n\n".join(_showing(cell, is_last=cell is cells[-1]) for cell in cells)
    await on_caller(partial(shell.set_next_input, _KEEP_LINE.sub(lambda _: joined, typed, 1), replace=True))
    return f"The code is in this cell, and the cells that asked for it no longer run.{_has_run(turns, agent)}"


def _has_run(turns: Iterable[Exchange], agent: Agent) -> str:
    is_ours = all(each.node.kernel == agent.kernel_id for each in turns)
    return " This kernel has run that code already." if is_ours else ""


def _mark(exchange: Exchange, agent: Agent) -> Path:
    return agent.kept_mark(exchange.node.cell, exchange.node.prompt)


def _shown(cells: Iterable[PlainCell]) -> str:
    return "\n\n".join(
        fenced(cell.source, "python") if cell.type == "code" else cell.source for cell in cells
    )


def _showing(cell: PlainCell, *, is_last: bool) -> str:
    """As part of a larger cell, which by itself shows only its last value and its last figure."""
    if cell.type != "code":
        return "\n".join(f"# {line}".rstrip() for line in cell.source.split("\n"))
    source = as_python(cell.source).strip() if cell.source.lstrip().startswith("%%") else cell.source
    result, body = cell.part.result if cell.part else None, statements(source)
    if is_last or result is None or not body:
        return source
    has_picture = any(item.get("kind") == "image" for item in result.artifacts)
    last, lines = body[-1], source.split("\n")
    text = ast.get_source_segment(source, last) if as_python(source).strip() == source.strip() else None
    is_value = isinstance(last, ast.Expr) and last.col_offset == 0 and not source.rstrip().endswith(";")
    if text and is_value and not has_picture and not text.startswith(("print(", "display(")):
        source = "\n".join([*lines[: last.lineno - 1], f"_shown = {text}"])
        source += "\nif _shown is not None:\n    display(_shown)"
    return source + '\n__import__("matplotlib.pyplot").pyplot.show()' * has_picture


# Export.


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
    yield from _new_cells(exchange, writer)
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
        lines.append(f"**The outputs differ** in {_numbered('cell', found.different)}.")
    if found.same and not (found.different or found.unknown or found.failure):
        lines.append(f"The outputs match, in all {counted(len(found.same), 'cell')} that came from calls.")
    elif found.same:
        lines.append(f"They match in {_numbered('cell', found.same)}.")
    if found.unknown:
        lines.append(
            f"Not compared, for lack of the whole earlier output: {_numbered('cell', found.unknown)}."
        )
    return " ".join(lines)


def _no_turn() -> str:
    return f"There is no turn yet. After a restart, `{as_command('resume')}` brings the conversation back."
