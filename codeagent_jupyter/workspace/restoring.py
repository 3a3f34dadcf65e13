"""Puts back the variables that some code changed, where they can be shown to be as that code left them."""

from __future__ import annotations

from collections.abc import Container, Iterator, MutableMapping
from contextlib import suppress
from typing import Any

from .data import owner
from .memory import memory
from .snapshot import TOO_LARGE, ContainerGroup, DataBlock, Snapshot, SnapshotBudget, ValueReader, take
from .variables import ABSENT, CHANGED_SINCE, Undone

MISSING: Any = object()

_OVERWRITTEN = "it was changed in place, and no copy could be kept"


class Change:
    """How the value that a name had differs from the one that it has.

    Of the new value only an id and digests are kept, so that `del` frees its memory. `doubt` says why the old
    value is not wholly known, and `later_doubt` the same of the new one.
    """

    def __init__(
        self,
        before: Any,
        snapshot: Snapshot | None,
        doubt: str,
        after: Any,
        reader: ValueReader,
        budget: SnapshotBudget,
    ) -> None:
        self.before, self.snapshot, self.doubt, self.after = before, snapshot, doubt, id(after)
        self.is_rebound = after is not before
        self.rows = [row for group in snapshot.groups for row in _changed_rows(group)] if snapshot else []
        blocks = snapshot.blocks if snapshot else []
        self.blocks = [block for block in blocks if _differs(block, reader)]
        self.happened = bool(self.is_rebound or self.rows or self.blocks)
        if not self.happened:
            return
        for block in self.blocks:
            if block.shared and block.digest and not reader.matches(block, block.saved):
                block.saved, block.shared = None, False
        # Half of a value would be restored to a state that it never had.
        unknown = [block for block in blocks if block.digest is None] if self.rows or self.blocks else []
        self.is_saved = all(block.saved is not None for block in [*self.blocks, *unknown])
        self.digest, self.mark, self.later_doubt = self.marks(after, reader, budget)

    @property
    def written(self) -> list[Any]:
        """The objects that restoring it writes to."""
        return [*(member for member, _ in self.rows), *(block.value for block in self.blocks)]

    def marks(
        self, value: Any, reader: ValueReader, budget: SnapshotBudget
    ) -> tuple[bytes | None, bytes | None, str]:
        """Digests of the value, and of that with all that would be written to. Then any doubt about them."""
        snapshot = take([] if value is MISSING else [value], reader, budget)
        if snapshot is None or (digest := snapshot.digest(reader)) is None:
            return None, None, TOO_LARGE
        rest = take([each for each in self.written if id(each) not in snapshot.seen], reader, budget)
        more = rest.digest(reader) if rest else None
        doubt = snapshot.doubt or (rest.doubt if rest else TOO_LARGE)
        return ABSENT if value is MISSING else digest, more and digest + more, doubt

    def is_as_before(self, reader: ValueReader) -> bool:
        """As far as the old value is known."""
        if self.snapshot is None:
            return True
        groups, blocks = self.snapshot.groups, self.snapshot.blocks
        if any(map(_changed_rows, groups)):
            return False
        return all(reader.matches(block) for block in blocks if block.digest)

    def kept_alive(self) -> Iterator[Any]:
        if self.is_rebound:
            yield self.before
        yield from (items for _, items in self.rows)
        yield from (block.saved for block in self.blocks)


class Changes:
    """`unknown` says, for variables in which no change was seen, why one might have been missed."""

    def __init__(
        self,
        namespace: MutableMapping[str, Any],
        by_name: dict[str, Change],
        unknown: dict[str, str],
        reader: ValueReader | None = None,
    ) -> None:
        self.by_name = by_name
        self._namespace = namespace
        self._unknown = unknown
        self._left: dict[str, str] = {}
        self._user_ran = False
        changes = set(by_name.values())
        needed = {block for change in changes for block in change.blocks}
        for snapshot in filter(None, (change.snapshot for change in changes)):
            snapshot.seen.clear()
            for block in set(snapshot.blocks) - needed:
                block.saved = None
        afters = {change.after for change in changes}
        self._pinned = [each for key, each in reader.pinned.items() if key not in afters] if reader else []
        kept = (each for change in changes for each in change.kept_alive())
        self.held = memory(kept, reader.ignored) if reader else {}

    def user_binds(self, names: set[str]) -> None:
        """Such a variable is the user's, even if it gets the same object again, as an import does."""
        for name in names & self.by_name.keys():
            self._leave(name, CHANGED_SINCE)

    def user_ran(self, ran_code: bool, superseded: Container[str]) -> None:
        """Let go of what the user's cell has replaced. A later turn accounts for the `superseded` names."""
        self._user_ran |= ran_code
        for name, change in list(self.by_name.items()):
            if name not in superseded and id(self._now(name)) != change.after:
                self._leave(name, CHANGED_SINCE)

    def release(self, reason: str) -> None:
        """What the code only made holds no memory of ours, so it can still be removed."""
        for name in [name for name, change in self.by_name.items() if change.before is not MISSING]:
            self._leave(name, reason)
        self.held = {}

    def restore(self, undone: Undone, *, sees_cells: bool) -> None:
        self._leave_later_work(may_have_run=self._user_ran or not sees_cells)
        saved = {change for change in self.by_name.values() if change.is_saved}
        parts: set[ContainerGroup | DataBlock] = {block for change in saved for block in change.blocks}
        for change in saved:
            parts.update(change.snapshot.groups if change.snapshot and change.written else ())
        # Where two overlap, the one that was saved first is written last.
        for part in sorted(parts, key=lambda part: -part.order):
            with suppress(Exception):  # The check below tells.
                part.restore()
        reader = ValueReader(self._namespace)
        verdicts = {change: change.is_as_before(reader) for change in set(self.by_name.values())}
        for name, change in self.by_name.items():
            if change.before is MISSING:
                del self._namespace[name]
                undone.removed.append(name)
            elif not change.is_saved and (change.doubt or not verdicts[change]):
                self._left[name] = _OVERWRITTEN
            elif not verdicts[change]:
                moved = change.is_rebound and not change.written
                self._left[name] = (
                    f"its earlier value {'has been changed since' if moved else 'could not be rebuilt'}"
                )
            else:
                self._namespace[name] = change.before
                if change.doubt:
                    undone.unverified[name] = change.doubt
                else:
                    undone.restored.append(name)
        undone.left |= self._left
        undone.unknown |= {name: why for name, why in self._unknown.items() if name in self._namespace}

    def _leave_later_work(self, *, may_have_run: bool) -> None:
        reader, spared = ValueReader(self._namespace), set[int]()
        reasons: dict[Change, str] = {}
        for name, change in list(self.by_name.items()):
            if id(value := self._now(name)) != change.after:
                self._leave(name, CHANGED_SINCE)
                continue
            if change not in reasons:
                reasons[change] = _later_work(change, value, reader, may_have_run)
            if reasons[change]:
                spared.update(_memory_of(change))
                self._leave(name, reasons[change])
        while spared and (
            sharing := [n for n, c in self.by_name.items() if not spared.isdisjoint(_memory_of(c))]
        ):
            for name in sharing:
                spared.update(_memory_of(self.by_name[name]))
                self._leave(name, "it shares data with a variable that is left as it is")

    def _now(self, name: str) -> Any:
        return self._namespace.get(name, MISSING)

    def _leave(self, name: str, reason: str) -> None:
        if self.by_name.pop(name).before is not MISSING or name in self._namespace:
            self._left[name] = reason
        if not self.by_name:
            self._pinned, self.held = [], {}


def _later_work(change: Change, value: Any, reader: ValueReader, may_have_run: bool) -> str:
    """Why the value cannot be shown to be as the code left it, if it cannot."""
    if change.mark and change.marks(value, reader, SnapshotBudget.most())[1] != change.mark:
        return CHANGED_SINCE
    if not (change.later_doubt and may_have_run):
        return ""
    if change.later_doubt == TOO_LARGE:
        return "your code may have changed it since, and it is too large to check"
    return f"your code may have changed it since, and its {change.later_doubt} cannot be checked"


def _memory_of(change: Change) -> set[int]:
    return {id(owner(each)) for each in change.written}


def _changed_rows(group: ContainerGroup) -> list[tuple[Any, list[Any]]]:
    try:
        return group.changed()
    except Exception:
        return list(group.rows())


def _differs(block: DataBlock, reader: ValueReader) -> bool:
    if block.digest:
        return not reader.matches(block)
    try:
        return block.shared and not block.kind.still_shares(block.value, block.saved)
    except Exception:
        return True
