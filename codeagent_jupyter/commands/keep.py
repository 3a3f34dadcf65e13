"""`%agent keep`: turns as plain cells, in the notebook that asked for them."""

from __future__ import annotations

import ast
import asyncio
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AgentError, ToolError, UsageError
from ..core.events import Notice, ToolFinished
from ..core.host import as_command
from ..keeping import timeline
from ..keeping.cells import CellWriter, PlainCell, fenced, has_displays
from ..keeping.needs import as_python, statements
from ..keeping.rerun import displays_in
from ..keeping.timeline import Exchange, Timeline
from ..sessions.tree import Node
from ..system.files import write_atomically
from ..system.loop import on_caller
from ..turn.conversation import stamp_of
from ..turn.reporter import Reporter
from ..wiring import build_guard
from ..workspace.variables import user_variables
from .sessions import latest_number
from .withheld import checked_events

if TYPE_CHECKING:
    from ..agent import Agent

_KEEP_LINE = re.compile(r"^[ \t]*%agent[ \t]+keep\b.*$", re.MULTILINE)


async def keep(argument: str, agent: Agent, reporter: Reporter) -> str:
    if not (branch := agent.conversation.turns(agent.origin)):
        return no_turn()
    wanted = _numbers(argument, branch)
    whole, chosen, writer = await read_turns(agent, reporter, wanted, as_run=False)
    if argument != "all" and not any(each.parts for each in chosen if each.number in wanted):
        warn(writer, reporter)
        return f"Turn {min(wanted):,} completed no Python or query, so there is nothing to keep."
    turns = await asyncio.to_thread(lambda: {each: new_cells(each, writer) for each in chosen})
    warn(writer, reporter)
    marked = [each for each in turns if each.number and _mark(each, agent).exists()]
    if set(wanted) <= {each.number for each in marked}:
        return f"That is kept already. Its code:\n\n{_shown(cell for each in marked for cell in turns[each])}"
    turns = {each: cells for each, cells in turns.items() if each not in marked}
    if agent.change_page:
        return await _place(whole, turns, wanted, writer, agent)
    return await _offer(whole, turns, agent, reporter)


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


async def read_turns(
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


def warn(writer: CellWriter, reporter: Reporter) -> None:
    for text in writer.warnings:
        reporter.emit(Notice(text, "warning"))


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def numbered(noun: str, numbers: Sequence[int]) -> str:
    more = [f"{len(numbers) - 20:,} more"] * (len(numbers) > 20)
    return f"{noun}{'s' * (len(numbers) > 1)} {listed([*numbers[:20], *more])}"


def no_turn() -> str:
    return f"There is no turn yet. After a restart, `{as_command('resume')}` brings the conversation back."


def new_cells(exchange: Exchange, writer: CellWriter) -> list[PlainCell]:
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
            {"source": part.typed}
            if part.is_added
            else {"cell": cell.as_json(agent.withheld_card), **_displays(part.result)}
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
        return f"The notebook has the cells of {numbered('turn', wanted)} already."
    own, brought = [n for n in kept if n in wanted], [n for n in kept if n not in wanted]
    said = [f"Kept {numbered('turn', own)} as cells."] if own else []
    said += [f"Brought {numbered('turn', brought)}, whose work it may depend on."] if brought else []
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
