"""The user's variables, and what has happened to them since the model was last told."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..core.text import counted, cut_middle
from .inspection import (
    by_type,
    column_labels,
    is_a,
    library,
    listing,
    literal,
    overrides,
    plain_data,
    shape,
    shorten,
    type_name,
)

MAX_VARIABLES = 30
MAX_WATCHED_FRAMES = 100
MAX_NAMES = 40
MAX_COLUMN_TEXT = 3_000
MAX_CELLS = 5
MAX_CELL_TEXT = 600

_OUR_CELL = re.compile(r"\s*%%agent\b")
_OUR_LINE = re.compile(
    r"^[ \t]*(%agent\b|%(re|un)?load_ext\s+codeagent_jupyter|%config\s+AgentSettings\b).*\n?", re.MULTILINE
)
_IPYTHON_STATE = re.compile(r"_{1,3}|_\d+|_i(\d+|i{0,2})|_[iod]h|_exit_code|__\w+__|In|Out")
_IPYTHON_FUNCTIONS = frozenset({"exit", "quit", "get_ipython", "open"})


# The digest of a variable that does not exist.
ABSENT = b"absent"


@dataclass(frozen=True)
class Effect:
    """Digests of a variable before and after, and the code that changed it. None is too large to read."""

    before: bytes | None
    after: bytes | None
    statements: tuple[str, ...] = ()


@dataclass(frozen=True)
class ChangeSet:
    """What some code did. A variable that is in none of the four lists is known to be as it was."""

    made: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """Assigned again, or changed in place."""
    deleted: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """No change was seen, but they are too large to read or hold something that cannot be read."""
    files: tuple[Path, ...] = ()
    """Made, changed or deleted."""
    effects: Mapping[str, Effect] = field(default_factory=dict)
    """For the variables that the model may hear of."""


class Failure(NamedTuple):
    """Where some code ended with an `error`. A `line` of 0 is unknown, and so is a `column` of None."""

    error: str
    line: int = 0
    column: int | None = None
    inside: bool = False
    """Whether one of the user's functions had been entered."""


CHANGED_SINCE = "it has been changed since"


@dataclass
class Undone:
    """What an undo did to variables, files and cells. No name is in two places."""

    restored: list[str] = field(default_factory=list)
    """Checked to be as they were before the turn."""
    removed: list[str] = field(default_factory=list)
    unverified: dict[str, str] = field(default_factory=dict)
    """Put back, with the reason why that could not be checked."""
    left: dict[str, str] = field(default_factory=dict)
    """Changed by the turn, with the reason why they are not as they were."""
    unknown: dict[str, str] = field(default_factory=dict)
    """Left alone, with the reason why a change would not have been seen."""


def user_variables(namespace: Mapping[str, Any], *, private: bool = False) -> dict[str, Any]:
    """All but IPython's own, oldest first. Names that begin with `_` are `private`, and never shown."""
    return {
        name: value
        for name, value in list(namespace.items())
        if type(name) is str
        and (private or not name.startswith("_"))
        and not _IPYTHON_STATE.fullmatch(name)
        and not (name in _IPYTHON_FUNCTIONS and callable(value))
    }


def users_code(cell: str) -> str:
    """A cell's source, less our own magics."""
    return "" if _OUR_CELL.match(cell) else _OUR_LINE.sub("", cell).strip()


def running_shell() -> Any:
    """The user's IPython shell, found without importing IPython or starting one."""
    module = sys.modules.get("IPython.core.interactiveshell")
    if module is None or not module.InteractiveShell.initialized():
        return None
    shell = module.InteractiveShell.instance()
    return None if getattr(shell, "is_private", False) else shell


@dataclass(frozen=True)
class Seen:
    """Enough to notice a change. It holds no reference, so that `del` still frees the memory."""

    identity: int
    shape: str
    columns: int = 0


class View(Protocol):
    """How much the model may be told, where that is not everything."""

    @property
    def shows_cells(self) -> bool: ...

    def may_name(self, name: str) -> bool: ...

    def outline(self, name: str) -> str | None:
        """What is said of a variable in place of its size and columns, if anything is."""

    def error(self, name: str, message: str) -> str: ...


class Workspace:
    """The namespace where the model's Python runs, and what the model has been told of it.

    The default is IPython's user namespace, or else a fresh one.
    """

    def __init__(self, namespace: dict[str, Any] | None = None) -> None:
        shell = running_shell()
        if namespace is None:
            namespace = shell.user_ns if shell else {}
        self.namespace = namespace
        self.shell = shell if shell and shell.user_ns is namespace else None
        # By call id. Every turn puts a dict of its own here.
        self.failed: dict[str, Failure] = {}
        self.forget()

    def forget(self) -> None:
        """Start a new conversation, which has been told nothing."""
        # Those that its calls have opened, as the model spelt them.
        self.database_files: list[str] = []
        self._seen: dict[str, Seen] = {}
        self._changed: set[str] = set()
        self._own: set[str] = set()
        self._cells = 0
        self._own_cells: set[int] = set()
        self._error: tuple[int, str] | None = None

    def note(self, changes: ChangeSet) -> None:
        """Have the model told of these too, though a change in place shows in no type or size."""
        self._changed.update(changes.changed)

    def note_own(self, changes: ChangeSet, may_name: Callable[[str], bool]) -> None:
        """The model made these changes, so it need not be told of those to its own variables."""
        self._own.update(filter(may_name, changes.made))
        for name in self._own.intersection([*changes.made, *changes.changed, *changes.deleted]):
            self._changed.discard(name)
            self._seen.pop(name, None)
            with suppress(Exception):  # It is gone, or will be listed after all.
                value = user_variables({name: self.namespace[name]})[name]
                columns = _fingerprint(column_labels(value) or [])
                self._seen[name] = Seen(_identity(value), shape(value), columns)

    def note_own_cell(self) -> None:
        """The latest cell in the history was the model's, so it need not be told of that or its error."""
        if self.shell:
            self._own_cells.add(len(self.shell.history_manager.input_hist_raw) - 1)
            if not self.shell.last_execution_succeeded:
                self._last_error(None)

    def changes(self, view: View | None = None) -> str:
        """What the model has not been told yet: variables, the user's cells and their last error."""
        sections = []
        for section in (self._variables, self._new_cells, self._last_error):
            # A turn can do without any of this.
            with suppress(Exception):
                sections += section(view)
        return "\n".join(sections)

    def _variables(self, view: View | None) -> list[str]:
        variables = {n: v for n, v in user_variables(self.namespace).items() if not view or view.may_name(n)}
        before, now, frames = self._seen, {}, set[str]()
        # Newest first, because those are the ones that the user is working on.
        for name, value in reversed(variables.items()):
            try:
                described = shape(value)
                labels = column_labels(value) if len(frames) < MAX_WATCHED_FRAMES else None
            except Exception:
                described, labels = type_name(value), None
            if labels is not None:
                frames.add(name)
            now[name] = Seen(_identity(value), described, _fingerprint(labels or []))
        self._seen, in_place, self._changed = now, self._changed, set()

        lines = []
        new = [name for name in now if name not in before]
        changed = [
            name for name in now if name in before and (name in in_place or _differs(before[name], now[name]))
        ]
        for heading, names in (("New variables:", new), ("Changed variables:", changed)):
            if names:
                names.sort(key=lambda name: (name not in frames, callable(variables[name])))
                lines += [heading, *_entries(names, now, variables, frames, view)]
        self._own.difference_update(changed, before.keys() - now.keys())
        if deleted := [name for name in reversed(before) if name not in now]:
            lines.append(f"Deleted variables: {listing(deleted, MAX_NAMES)}")
        return lines

    def _new_cells(self, view: View | None) -> list[str]:
        if self.shell is None or (view and not view.shows_cells):
            return []
        history = self.shell.history_manager.input_hist_raw
        # `%reset` empties the history.
        start, self._cells = self._cells if self._cells <= len(history) else 0, len(history)
        theirs = (cell for at, cell in enumerate(history[start:], start) if at not in self._own_cells)
        cells = list(filter(None, map(users_code, theirs)))
        if not cells:
            return []
        some = f" (the last {MAX_CELLS} of {len(cells):,})" if len(cells) > MAX_CELLS else ""
        blocks = [shorten(cut_middle(cell, MAX_CELL_TEXT), 2 * MAX_CELL_TEXT) for cell in cells[-MAX_CELLS:]]
        return [f"Cells that the user ran{some}:", *(f"```python\n{block}\n```" for block in blocks)]

    def _last_error(self, view: View | None) -> list[str]:
        error = vars(sys).get("last_value") if self.shell else None
        if error is None or library(error) == "codeagent_jupyter":
            return []
        if is_a(error, "builtins", "KeyboardInterrupt") or type_name(error) == "UsageError":
            return []
        told, self._error = self._error, (id(error), _error_text(error))
        text = view.error(*self._error[1].partition(": ")[::2]) if view else self._error[1]
        return [] if told == self._error else [f"The user's last error: {text}"]


def _identity(value: Any) -> int:
    """Numbers and short strings go by value, because Python soon reuses their addresses."""
    cls = type(value)
    if cls is int or cls is float or (cls is str and len(value) < 10_000):
        return hash(value.hex() if cls is float else (value, value == -1))
    return id(value)


def _fingerprint(labels: list[object]) -> int:
    return hash(tuple(label if type(label) is str else literal(label) for label in labels)) if labels else 0


def _differs(before: Seen, now: Seen) -> bool:
    renamed = bool(before.columns and now.columns) and before.columns != now.columns
    return renamed or (before.identity, before.shape) != (now.identity, now.shape)


def _entries(
    names: list[str],
    seen: Mapping[str, Seen],
    variables: Mapping[str, Any],
    frames: set[str],
    view: View | None,
) -> list[str]:
    lines, budget = [], MAX_COLUMN_TEXT
    for name in names[:MAX_VARIABLES]:
        outline = view.outline(name) if view else None
        line = f"- {shorten(name, 80)}: {shorten(outline, max(budget, 80)) if outline else seen[name].shape}"
        if outline:
            budget -= len(line)
        elif name in frames and budget > 0 and (labels := column_labels(variables[name])):
            line += f": {listing(labels, MAX_NAMES, plain_data(variables[name]).shape[1])}"
            budget -= len(line)
        lines.append(line)
    if rest := names[MAX_VARIABLES:]:
        lines.append(f"- {counted(len(rest), 'other')}: {listing(rest, MAX_NAMES)}")
    return lines


def _error_text(error: Any) -> str:
    arguments = vars(BaseException)["args"].__get__(error)
    plain = all(type(a) is str or type(a) is int for a in arguments)
    if plain and not overrides(error, "builtins", "__str__", "__getattribute__"):
        message = str(error)
    else:
        message = ", ".join(a if type(a) is str else literal(a, by_type) for a in arguments[:1])
    return shorten(f"{type_name(error)}: {message}" if message else type_name(error), 500)
