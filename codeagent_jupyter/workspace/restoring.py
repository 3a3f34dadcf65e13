"""Puts back the variables that one turn changed, unless they have been changed again since."""

from __future__ import annotations

from collections.abc import Container, MutableMapping
from dataclasses import dataclass
from typing import Any

from .marks import Mark, mark
from .snapshot import ABSENT, Difference, Saved, Snapshot, ignored, words
from .variables import CHANGED_SINCE, Undone


@dataclass
class _Change:
    """Of the value that the turn left, only the id and a mark are kept, so that `del` frees its memory."""

    difference: Difference
    after: int
    mark: Mark
    mentioned: bool = False


class VariableChanges:
    """Made when the turn ends. It lets go of all that the turn did not change."""

    def __init__(self, snapshot: Snapshot, namespace: MutableMapping[str, Any]) -> None:
        self._namespace = namespace
        self._unsaved = snapshot.unsaved
        self._left: dict[str, str] = {}
        self._watched = False
        marks: dict[tuple[int, ...], Mark] = {}
        self._changes = {
            each.name: _Change(each, id(self._now(each.name)), self._mark(each, marks))
            for each in snapshot.differences()
        }

    @property
    def names(self) -> set[str]:
        return set(self._changes)

    @property
    def weight(self) -> int:
        """About how many bytes this keeps alive."""
        return sum({id(c.difference.before): c.difference.weight for c in self._changes.values()}.values())

    def user_binds(self, names: set[str]) -> None:
        """Such a variable is the user's, even if it gets the same object again, as an import does."""
        for name in names & self.names:
            self._drop(name, CHANGED_SINCE)

    def user_ran(self, code: str, superseded: Container[str]) -> None:
        """Let go of what the user's cell has replaced. A later turn accounts for the `superseded` names."""
        self._watched, named = True, words(code)
        for name, change in list(self._changes.items()):
            change.mentioned |= name in named
            if name not in superseded and id(self._now(name)) != change.after:
                self._drop(name, CHANGED_SINCE)

    def release(self, reason: str) -> None:
        for name in self.names:
            self._drop(name, reason)

    def restore(self, undone: Undone) -> None:
        self._drop_what_changed_since()
        failed: dict[Saved, str] = {}
        # Where two views or batches overlap, the one that was saved first is written last.
        inside = {saved for change in self._changes.values() for saved in change.difference.inside}
        for saved in sorted(inside, key=lambda saved: -saved.order):
            try:
                saved.restore()
            except Exception as error:
                failed[saved] = str(error)
        for name, change in self._changes.items():
            before = change.difference.before
            if before is ABSENT:
                del self._namespace[name]
                undone.removed.append(name)
                continue
            self._namespace[name] = before
            if reasons := [failed[s] for s in change.difference.inside if s in failed and s.changed()]:
                self._left[name] = reasons[0]
            else:
                undone.restored.append(name)
        undone.left |= self._left
        undone.unknown |= {name: why for name, why in self._unsaved.items() if name not in self._left}

    def _drop_what_changed_since(self) -> None:
        marks: dict[tuple[int, ...], Mark] = {}
        spared: set[Saved] = set()
        for name, change in list(self._changes.items()):
            if id(self._now(name)) != change.after:
                self._drop(name, CHANGED_SINCE)
            elif reason := self._doubt(change, marks):
                spared.update(change.difference.inside)
                self._drop(name, reason)
        while sharing := [n for n, c in self._changes.items() if not spared.isdisjoint(c.difference.inside)]:
            for name in sharing:
                spared.update(self._changes[name].difference.inside)
                self._drop(name, "it shares data with a variable that is left as it is")

    def _doubt(self, change: _Change, marks: dict[tuple[int, ...], Mark]) -> str:
        """Where the contents cannot all be read, the user's cells tell whether they may have changed."""
        if change.mark.digest is not None and self._mark(change.difference, marks) != change.mark:
            return CHANGED_SINCE
        if change.mentioned and not change.mark.whole:
            return "a cell of yours has used it since, and may have changed it"
        if change.mark.digest is None and not self._watched:
            return "it is too large to check for later changes"
        return ""

    def _mark(self, difference: Difference, marks: dict[tuple[int, ...], Mark]) -> Mark:
        roots = [self._now(difference.name), *(saved.value for saved in difference.inside)]
        if (key := tuple(map(id, roots))) not in marks:
            states = {id(saved.value): saved.states for saved in difference.inside}
            marks[key] = mark([r for r in roots if r is not ABSENT], ignored(self._namespace), states)
        return marks[key]

    def _now(self, name: str) -> Any:
        return self._namespace.get(name, ABSENT)

    def _drop(self, name: str, reason: str) -> None:
        before = self._changes.pop(name).difference.before
        if not (before is ABSENT and name not in self._namespace):
            self._left[name] = reason
