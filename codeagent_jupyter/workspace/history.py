"""What each turn of a conversation did in this kernel, for undo, `%agent keep` and cells that run again."""

from __future__ import annotations

import re
import weakref
import zlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..core.events import StopReason
from ..core.host import Origin
from ..core.settings import Project
from ..core.text import without_escapes
from ..core.tools import ApprovedCall, FinishedCall, TurnObserver
from ..system.interrupts import after_cell, before_cell
from ..system.loop import on_caller
from .variables import ChangeSet, Failure, Undone, Workspace, users_code

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .reruns import StoredTurn

MOST_STEPS = 5
MOST_HELD_BYTES = 2_000_000_000

# Tools of these groups cannot reach the variables.
_OUTSIDE_PYTHON = ("files", "notebook", "shell", "skills", "mcp")


T = TypeVar("T", bound="StoredTurn")


class Step(TurnObserver, Generic[T]):
    """One turn. It saves nothing until a call that can change something is about to run."""

    def __init__(self, history: History[T], workspace: Workspace, project: Project, origin: Origin) -> None:
        self.run = origin.run
        self.turn: T | None = None
        self.changes = ChangeSet()
        self.checkpoint: Checkpoint | None = None
        # An outside agent's call that changed nothing. It is not among the few turns that undo can reach.
        self.only_looked = False
        # The tools that it called whose whole effect undo does not know.
        self.uncovered: dict[str, None] = {}
        # How to take back what it changed outside the kernel, in the order that it did.
        self.elsewhere: list[Callable[[Undone], Awaitable[None]]] = []
        # The earlier runs of its cell whose changes were in effect as it began, each with the variables.
        self.standing = history.standing(origin, workspace.namespace)
        self.workspace, self._history, self._project = workspace, history, project
        self._running: set[str] = set()
        self._closed = False
        self._failed = workspace.failed = {}
        # The lines of IPython's history: the user's cells since the last turn, and the cells of each call.
        start = next((step._end for step in reversed(history.steps.values())), 1)
        self._end: int = self._next_line()
        self._before = range(min(start, self._end), self._end)
        self._lines: dict[str, range] = {}

    async def before_call(self, call: ApprovedCall) -> None:
        tool = call.tool
        if tool.capability in ("read", "net"):
            return
        from .checkpoint import Checkpoint

        checkpoint = self.checkpoint = self.checkpoint or Checkpoint(self.workspace.namespace, self._project)
        code = tool.python_in(call.arguments)
        if code is None and tool.group not in ("files", "notebook", "shell", "skills"):
            self.uncovered[tool.name] = None
        self._lines[call.id] = range(self._next_line(), 0)
        self._running.add(call.id)
        if tool.capability == "write" and tool.subject and tool.subject.kind == "path" and call.target:
            checkpoint.files.before_writing(Path(call.target))
        if code is not None or tool.group not in _OUTSIDE_PYTHON:
            await on_caller(partial(checkpoint.before_python, code))
        elif tool.subject and tool.subject.kind == "command":
            checkpoint.before_command(str(call.arguments[tool.subject.argument]))

    def after_call(self, call: FinishedCall) -> None:
        # A read of another subagent can end while a change is still under way.
        if self.checkpoint and call.call.id in self._running:
            self._running.remove(call.call.id)
            self.checkpoint.files.after_call()
            self._lines[call.call.id] = range(self._lines[call.call.id].start, self._next_line())

    async def ended(self, reason: StopReason) -> None:
        self.close()
        self._end = self._next_line()
        if self.turn and self.turn.answered:
            self._history.add(self.turn, self)

    def record(self) -> dict[str, Any]:
        """What keep and export need beside the turn's events. It says where cells are, and holds none."""
        if self.workspace.shell is None:
            return {"failed": self._failed} if self._failed or self.changes.effects else {}
        manager, before = self.workspace.shell.history_manager, self._before
        failed = failed_cells(manager, range(before.start, self._end))
        calls = {call: lines for call, lines in self._lines.items() if lines}
        failed |= {call: failed[str(lines[-1])] for call, lines in calls.items() if str(lines[-1]) in failed}
        return {
            "history": manager.session_number,
            "lines": [before.start, before.stop, self._end],
            "digest": cells_digest(manager.input_hist_raw[before.start : before.stop]),
            "cells": {call: len(lines) for call, lines in calls.items()},
            "failed": failed | self._failed,
        }

    def _next_line(self) -> int:
        shell = self.workspace.shell
        return len(shell.history_manager.input_hist_raw) if shell else 1

    def close(self) -> None:
        """Work out `changes`, once no more of the turn's code will run."""
        if self.checkpoint and not self._closed:
            self._closed = True
            self.changes = self.checkpoint.close()
            self.workspace.note(self.changes)

    def owed(self) -> dict[Step[T], list[str]]:
        """Of what was `standing`, the changes that this turn's own code would not make again."""
        self.close()
        if not self.standing:
            return {}
        from .reruns import owed

        found = {step: owed(names, step.changes, self.changes) for step, names in self.standing.items()}
        return {step: names for step, names in found.items() if names}


class History(Generic[T]):
    """The turns that one conversation has taken in this `kernel`. `current` is the latest to begin."""

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel
        self.steps: dict[T, Step[T]] = {}
        self.current: Step[T] | None = None
        self._undoable: list[Step[T]] = []

    def observe(self, workspace: Workspace | None, project: Project, origin: Origin) -> Step[T]:
        """The observer of the turn that is about to begin."""
        self.current = Step(self, workspace or Workspace({}), project, origin)
        return self.current

    def began(self, turn: T) -> None:
        """The observed turn has its place in the session."""
        if self.current:
            self.current.turn = turn

    def add(self, turn: T, step: Step[T]) -> None:
        """The latest turn keeps its old values whatever their size, and older ones give way."""
        if not self.steps and step.workspace.shell:
            _follow_cells(step.workspace.shell, self)
        self.steps[turn] = step
        if step.only_looked:
            return
        self._undoable.append(step)
        while len(self._undoable) > MOST_STEPS:
            self._undoable.pop(0).checkpoint = None
        held: dict[int, int] = {}
        for at, checkpoint in enumerate(self._checkpoints()):
            held |= checkpoint.held
            if at and sum(held.values()) > MOST_HELD_BYTES:
                checkpoint.release()

    def can_undo(self, step: Step[T]) -> bool:
        return self._undoable[-1:] == [step]

    def undo(self) -> Undone:
        """Put back the variables and files of the latest turn."""
        step, undone = self._undoable.pop(), Undone()
        checkpoint, step.checkpoint = step.checkpoint, None
        if checkpoint:
            checkpoint.restore(undone, sees_cells=step.workspace.shell is not None)
        return undone

    def user_will_run(self, code: str) -> None:
        """Call before each of the user's cells, which may itself take a turn."""
        for checkpoint in self._checkpoints():
            checkpoint.user_will_run(code)

    def user_ran(self, code: str) -> None:
        """Call after each of the user's cells."""
        superseded: set[str] = set()
        for checkpoint in self._checkpoints():
            superseded |= checkpoint.user_ran(code, superseded)

    def redone(self, branch: Sequence[T], origin: Origin) -> Sequence[T]:
        """The turns that running a cell sets aside, from its own on. One run may take many turns."""
        own = (at for at, turn in enumerate(branch) if self._is_earlier_run(turn, origin))
        return branch[next(own, len(branch)) :] if origin.cell else []

    def standing(self, origin: Origin, namespace: Mapping[str, Any]) -> dict[Step[T], list[str]]:
        """The earlier runs of a cell whose changes are still in effect, each with the variables."""
        changing = {turn: step for turn, step in self.steps.items() if step.changes.effects}
        earlier = [step for turn, step in changing.items() if self._is_earlier_run(turn, origin)]
        if not earlier:
            return {}
        from .reruns import standing

        names = {name for step in earlier for name in step.changes.effects}
        found = standing({step: step.changes for step in changing.values()}, names, namespace)
        return {step: found[step] for step in earlier if step in found}

    def note(
        self,
        set_aside: Sequence[T],
        branch: Sequence[T],
        cell: str,
        namespace: Mapping[str, Any] | None,
        quote: Callable[[T, str], str],
        may_name: Callable[[str], bool],
    ) -> str:
        """What a turn that follows `branch` has to know of turns that it cannot see.

        `quote` gives a turn's words as they may be sent now. With no `namespace`, the note says nothing of
        what the variables hold.
        """
        same_cell = {turn for turn in self.steps if cell and turn.cell == cell and turn.changed}
        unseen = {*set_aside, *(same_cell and same_cell - set(branch))}
        turns = sorted((turn for turn in unseen if turn.answered), key=lambda turn: turn.id)
        if not turns:
            return ""
        from .reruns import note

        changes = {turn: self.steps[turn].changes for turn in turns if turn in self.steps}
        return note(turns, changes, self.kernel, namespace, quote, may_name)

    def _is_earlier_run(self, turn: T, origin: Origin) -> bool:
        if not origin.cell or turn.cell != origin.cell:
            return False
        return not (origin.run and turn in self.steps and self.steps[turn].run == origin.run)

    def _checkpoints(self) -> list[Checkpoint]:
        """The latest first."""
        return [step.checkpoint for step in reversed(self._undoable) if step.checkpoint]


def cells_digest(cells: Iterable[str]) -> int:
    """IPython numbers its sessions afresh if its history is deleted, or is not saved."""
    return zlib.crc32("\0".join(cells).encode(errors="replace"))


def failed_cells(manager: Any, lines: range) -> dict[str, Failure]:
    """By line of the history. IPython notes failures from 9.1 on."""
    found = {}
    for line, error in list(getattr(manager, "exceptions", {}).items()):
        if line in lines and line < len(manager.input_hist_raw):
            places = re.findall(r"Cell In\[\d+\], line (\d+)", without_escapes("\n".join(error["traceback"])))
            cell = manager.input_hist_raw[line]
            # IPython does not count the blank lines that a cell begins with.
            number = int(places[0]) + cell[: len(cell) - len(cell.lstrip())].count("\n") if places else 0
            found[str(line)] = Failure(str(error["ename"]), number, inside=len(places) > 1)
    return found


def _follow_cells(shell: Any, history: History[Any]) -> None:
    from IPython.core.inputtransformer2 import TransformerManager

    # Weakly, so that the shell does not keep old values alive once their conversation is over.
    reference = weakref.ref(history)

    def before(info: Any) -> None:
        if (alive := reference()) is None:
            shell.events.unregister("pre_run_cell", before)
        elif code := users_code(info.raw_cell or ""):
            with before_cell(shell), suppress(Exception):  # Such a cell does not run.
                alive.user_will_run(TransformerManager().transform_cell(code))

    def after(result: Any) -> None:
        if (alive := reference()) is None:
            shell.events.unregister("post_run_cell", after)
        elif result and result.info:
            code = users_code(result.info.raw_cell or "")
            with after_cell() if code else nullcontext():
                alive.user_ran(code)

    shell.events.register("pre_run_cell", before)
    shell.events.register("post_run_cell", after)
