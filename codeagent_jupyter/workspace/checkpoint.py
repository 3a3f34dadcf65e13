"""The variables and files as they were before some code ran, and what that code changed."""

from __future__ import annotations

from collections.abc import Callable, Container, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from ..core.settings import Project
from . import source
from .files import FileBackups
from .inspection import attributes
from .kinds import is_users
from .purity import only_reads
from .restoring import MISSING, Change, Changes
from .snapshot import TOO_LARGE, DataBlock, Snapshot, SnapshotBudget, ValueReader, take
from .variables import ABSENT, ChangeSet, Effect, Undone, user_variables

# What is read, to tell later whether it has changed. What the code assigns has a budget of its own.
READ_BYTES = 512_000_000
NAMED_ITEMS = 4_000_000
OTHER_ITEMS = 400_000
# What is copied, for the variables that the code names and for the rest.
NAMED_BYTES = 512_000_000
OTHER_BYTES = 64_000_000
# A larger frame is shared with its library's own copy-on-write, unless the code seems to go around that.
COPIED_FRAME_BYTES = 64_000_000

_UNREAD, _OTHER, _NAMED, _ASSIGNED = range(-1, 3)


@dataclass
class _Variable:
    value: Any
    snapshot: Snapshot | None = None
    attention: int = _UNREAD


class Checkpoint:
    """Call `before_python` before each piece of code and `files.after_call` after it, then `close` once."""

    def __init__(self, namespace: MutableMapping[str, Any], project: Project) -> None:
        self.files = FileBackups(project)
        self.variables = Changes(namespace, {}, {})
        self.after_restore: Callable[[Undone], None] | None = None
        self._namespace = namespace
        self._saver: _Saver | None = None

    def before_python(self, code: str | None) -> None:
        """Call on the thread that will run it. None is for a tool whose code is unknown."""
        self._saver = self._saver or _Saver(self._namespace)
        self._saver.save(code)
        if self._saver.may_have_changed:
            self.files.before_code(source.paths_in_python(code or "", self._namespace))

    def before_command(self, command: str) -> None:
        self.files.before_code(source.paths_in_command(command), in_python=False)

    def close(self) -> ChangeSet:
        """Let go of all that has not changed."""
        self.files.after_call()
        saver, self._saver = self._saver, None
        if saver is None:
            return ChangeSet(files=self.files.changed)
        self.variables, unknown, effects = saver.compare()
        changes = self.variables.by_name
        made = [name for name, change in changes.items() if change.before is MISSING]
        deleted = [name for name in changes if name not in self._namespace]
        changed = [
            n for n, change in changes.items() if change.before is not MISSING and n in self._namespace
        ]
        return ChangeSet(tuple(made), tuple(changed), tuple(deleted), unknown, self.files.changed, effects)

    @property
    def held(self) -> dict[int, int]:
        """The bytes that it keeps alive, by keys that are equal where two checkpoints keep the same."""
        large = dict(self.variables.held)
        return {id(self): large.pop(0, 0) + self.files.held} | large

    def restore(self, undone: Undone, *, sees_cells: bool) -> None:
        """`sees_cells` is whether it has been told of all the code that the user has run since."""
        self.variables.restore(undone, sees_cells=sees_cells)
        if self.after_restore:
            self.after_restore(undone)
        self.files.restore(undone)

    def release(self) -> None:
        reason = "its earlier contents were let go, to save memory"
        self.variables.release(reason)
        self.files.release(reason)
        self.after_restore = None

    def user_will_run(self, code: str) -> None:
        self.variables.user_binds(source.bound(code))

    def user_ran(self, code: str, superseded: Container[str]) -> set[str]:
        """Returns the names that this accounts for, which supersede those of earlier checkpoints."""
        self.variables.user_ran(bool(code), superseded)
        return set(self.variables.by_name)


class _Saver:
    """Saves the variables within the budgets, and more of one when later code turns to it."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self._namespace = namespace
        self._reader = ValueReader(namespace)
        self._variables = {
            n: _Variable(value) for n, value in user_variables(namespace, private=True).items()
        }
        self._snapshots: dict[int, Snapshot] = {}
        self._statements: dict[str, dict[str, None]] = {}
        self._budgets = [
            SnapshotBudget(0, OTHER_ITEMS),
            SnapshotBudget(0, NAMED_ITEMS),
            SnapshotBudget.most(),
        ]
        self._may_read = READ_BYTES
        self._may_copy = {False: OTHER_BYTES, True: NAMED_BYTES}
        # What was first read after some of the code had run, which may have changed it.
        self._late: set[DataBlock | Snapshot] = set()
        self._named: set[str] = set()
        self.may_have_changed = False
        """Whether any of the code so far was not proved only to read."""

    def save(self, code: str | None) -> None:
        for name, statement in source.changing_statements(code or ""):
            self._statements.setdefault(name, {})[statement] = None
        # Earlier code may have left a view of what it named, under another name.
        self._named |= source.named(code, self._namespace)
        named, bypasses = self._named, source.may_bypass_pandas(code or "")
        reads = not self.may_have_changed and code is not None and only_reads(code, self._namespace)
        wanted = source.bound(code or "") & self._variables.keys() if reads else self._variables

        def attention(name: str) -> int:
            return _ASSIGNED if name in self._statements else _NAMED if name in named else _OTHER

        # Among equals the newest first, because those are the ones that the user is working on.
        for name in sorted(filter(wanted.__contains__, self._variables), key=attention)[::-1]:
            variable, level = self._variables[name], attention(name)
            if level > variable.attention or (bypasses and level):
                variable.attention = max(level, variable.attention)
                self._read(variable, level)
                for block in variable.snapshot.blocks if variable.snapshot else ():
                    with suppress(Exception):  # It is then listed, if it changes.
                        self._copy(block, named=level > _OTHER, bypasses=bypasses)
        self.may_have_changed = not reads

    def compare(self) -> tuple[Changes, tuple[str, ...], dict[str, Effect]]:
        """The changes, the variables that may hide one, and the effects."""
        now, reader, budget = (
            user_variables(self._namespace, private=True),
            ValueReader(self._namespace),
            SnapshotBudget.most(),
        )
        changes: dict[str, Change] = {}
        unknown: dict[str, str] = {}
        hidden, effects = [], {}
        compared: dict[tuple[int, int], Change] = {}
        for name in {**self._variables, **now}:
            variable, value = self._variables.get(name) or _Variable(MISSING), now.get(name, MISSING)
            if variable.attention == _UNREAD and value is variable.value:
                continue
            if (key := (id(variable.value), id(value))) not in compared:
                compared[key] = Change(
                    variable.value, variable.snapshot, self._doubt(variable), value, reader, budget
                )
            change, statements = compared[key], tuple(self._statements.get(name, ()))
            is_module = issubclass(type(value), ModuleType)
            if change.happened:
                changes[name] = change
            elif change.doubt:
                hidden.append(name)
                # Every notebook has figures and connections that the code has no way to reach.
                if change.doubt == TOO_LARGE or variable.attention > _OTHER:
                    unknown[name] = change.doubt
            elif is_module and not is_users(attributes(value).get("__name__")) and _assigns(statements):
                unknown[name] = "a library's own state"
            if (change.happened or statements) and name[0] != "_" and not is_module:
                before = self._digest(variable)
                effects[name] = Effect(before, change.digest if change.happened else before, statements)
        return Changes(self._namespace, changes, unknown, reader), tuple(hidden), effects

    def _read(self, variable: _Variable, level: int) -> None:
        budget = self._budgets[level]
        if level != _ASSIGNED:
            budget.bytes = self._may_read
        variable.snapshot = variable.snapshot or self._snapshots.get(id(variable.value))
        if variable.snapshot:
            for block in (each for each in variable.snapshot.blocks if each.digest is None):
                with suppress(Exception):
                    self._reader.read(block, budget)
                # What its cells hold has not been looked into.
                if self.may_have_changed or block.inner:
                    self._late.add(block)
        else:
            items = budget.items
            variable.snapshot = take([variable.value], self._reader, budget)
            if variable.snapshot:
                self._snapshots[id(variable.value)] = variable.snapshot
                self._late.update([variable.snapshot] if self.may_have_changed else [])
            else:  # One large value must not use up the room of all the small ones.
                budget.items = (items + max(0, budget.items)) // 2
        if level != _ASSIGNED:
            self._may_read = budget.bytes

    def _copy(self, block: DataBlock, *, named: bool, bypasses: bool) -> None:
        if block.saved is not None and not block.shared:
            return
        size = block.size + block.cells * 8
        fits = size <= self._may_copy[named]
        share = cache(lambda: block.kind.share(block.value) if block.saved is None else block.saved)
        wanted = fits and (size <= COPIED_FRAME_BYTES or (named and bypasses) or share() is None)
        copy = None
        # A copy is of use only where it can be checked, and only of what is still as it was.
        if (
            wanted
            and block.digest
            and (not self.may_have_changed or self._reader.matches(block, block.value))
        ):
            copy = block.kind.copy(block.value)
        if copy is None:
            block.saved, block.shared = share(), share() is not None
        else:
            block.saved, block.shared = copy, False
            self._may_copy[named] -= size

    def _doubt(self, variable: _Variable) -> str:
        snapshot = variable.snapshot
        if variable.value is MISSING:
            return ""
        if snapshot is None or snapshot in self._late or not self._late.isdisjoint(snapshot.blocks):
            return TOO_LARGE
        return snapshot.doubt

    def _digest(self, variable: _Variable) -> bytes | None:
        if variable.value is MISSING:
            return ABSENT
        return variable.snapshot.digest(self._reader) if variable.snapshot else None


def _assigns(statements: tuple[str, ...]) -> bool:
    return any(" = " in statement for statement in statements)
