"""The variables and files as they were before a turn's code ran."""

from __future__ import annotations

from collections.abc import Container, MutableMapping
from typing import Any

from ..core.settings import Project
from ..system.files import write_atomically
from .effects import Watch
from .files import FileChanges
from .restoring import VariableChanges
from .snapshot import Snapshot, bound
from .variables import ABSENT, ChangeSet, Undone


class Checkpoint:
    def __init__(self, namespace: MutableMapping[str, Any], project: Project) -> None:
        self.files = FileChanges(write_atomically)
        self._namespace = namespace
        self._watch = Watch(namespace)
        self._snapshot: Snapshot | None = None
        self._variables: VariableChanges | None = None

    @property
    def held(self) -> dict[int, int]:
        return {id(self): self._variables.weight if self._variables else 0}

    def before_python(self, code: str | None) -> None:
        self._snapshot = self._snapshot or Snapshot(self._namespace)
        self._snapshot.before_running(code)
        self._watch.about_to_run(code or "")

    def before_command(self, command: str) -> None:
        """Shell commands are not covered."""

    def close(self) -> ChangeSet:
        snapshot, self._snapshot = self._snapshot, None
        self.files.after_call()
        if snapshot:
            self._variables = VariableChanges(snapshot, self._namespace)
        effects = self._watch.effects()
        return ChangeSet(
            made=tuple(name for name, effect in effects.items() if effect.before == ABSENT),
            changed=tuple(name for name, e in effects.items() if ABSENT not in (e.before, e.after)),
            deleted=tuple(name for name, effect in effects.items() if effect.after == ABSENT),
            effects=effects,
        )

    def restore(self, undone: Undone, *, sees_cells: bool) -> None:
        if self._variables:
            self._variables.restore(undone)
        self.files.restore(undone)

    def release(self) -> None:
        if self._variables:
            self._variables.release("its earlier value was let go, to save memory")

    def user_will_run(self, code: str) -> None:
        if self._variables:
            self._variables.user_binds(bound(code))

    def user_ran(self, code: str, superseded: Container[str]) -> set[str]:
        if not self._variables:
            return set()
        self._variables.user_ran(code, superseded)
        return self._variables.names
