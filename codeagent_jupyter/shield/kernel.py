"""The one Shield of this process. While it is off, none of its machinery is imported."""

from __future__ import annotations

import os
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol

from ..core.errors import AgentError
from ..core.host import as_command, as_install
from ..core.settings import AgentSettings, Project
from ..core.shield_policy import check_block, tightening_part, turns_on
from ..system.interrupts import after_cell, before_cell
from .audit import Audit

if TYPE_CHECKING:
    from .state import Shield
    from .store import Protection, Store


class HasVariables(Protocol):
    namespace: dict[str, Any]
    shell: Any


class ShieldSwitch:
    """Turns the `shield` on and off.

    `failure` is why the last attempt to protect something failed. Nothing is sent while it stands.
    `calls` has the model's code, which IPython's history lacks, by the line of that history that came next.
    """

    def __init__(self) -> None:
        self.shield: Shield | None = None
        self.failure = ""
        self.calls: dict[int, list[str]] = {}
        self.audit = Audit()
        self._project: Project | None = None
        self._followed: tuple[Shield | None, Any] = (None, None)
        self._workspaces: weakref.WeakSet[HasVariables] = weakref.WeakSet()

    def watch(self, workspace: HasVariables) -> None:
        """Have the Shield follow these variables, for as long as the workspace lives."""
        self._workspaces.add(workspace)
        self._follow_cells()

    def namespaces(self) -> list[Mapping[str, Any]]:
        return list({id(each.namespace): each.namespace for each in list(self._workspaces)}.values())

    def adopt(self, settings: AgentSettings, project: Project) -> Shield | None:
        """Take in the settings and what the project remembers, and return the Shield if it is on."""
        blocks = settings.each("shield")
        for block, source in blocks:
            check_block(block, source)
        self._project = project
        self._recall()
        if self.shield or any(turns_on(block) for block, _ in blocks):
            self.turn_on().adopt(blocks, project.folder, _pinning(settings.pinned("shield")))
        return self.shield

    def level(self, settings: AgentSettings, project: Project) -> str:
        """As the next turn will find it: `off`, `on`, `strict`, or `stopped` if nothing can be sent."""
        blocks = [block for block, _ in settings.each("shield")]
        try:
            blocks += [stored.block] if (stored := _stored(project)) else []
        except AgentError:
            return "stopped"
        if self.failure or (self.shield and self.shield.problem()):
            return "stopped"
        if (self.shield and self.shield.policy.strict) or any(block.get("strict") for block in blocks):
            return "strict"
        return "on" if self.shield or any(map(turns_on, blocks)) else "off"

    def turn_on(self) -> Shield:
        if self.shield is None:
            if find_spec("numpy") is None:
                raise AgentError(
                    f"The Shield needs numpy. Install it with `{as_install(extra='shield')}`, "
                    "and restart the kernel."
                )
            from .state import Shield

            self.shield = Shield(self.namespaces, self.audit)
        if self._project:
            self.audit.log_of(self._project)
        self.shield.store = store = _store(self._project) if self._project else None
        self.shield.coverage.written.project = self._project
        self.shield.coverage.written.log = store.log if store else None
        self._follow_cells()
        return self.shield

    def _follow_cells(self) -> None:
        """Those that have run, and then each as it runs, for as long as this Shield is on."""
        shield, shell = self.shield, next((each.shell for each in list(self._workspaces) if each.shell), None)
        if shield is None or shell is None or self._followed == (shield, shell):
            return
        self._followed = shield, shell
        shield.coverage.recall_cells(shell, self.calls)
        # IPython registers a method only once.
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def _before_cell(self, info: Any) -> None:
        shield, shell = self._followed
        if shield and shield is self.shield:
            with before_cell(shell), self._failing_closed():
                shield.coverage.cell_begins(shell.user_ns, info.raw_cell or "")

    def _after_cell(self, result: Any) -> None:
        if self.shield:
            with after_cell(), self._failing_closed():
                self.shield.coverage.cell_ended(result)

    @contextmanager
    def _failing_closed(self) -> Iterator[None]:
        """The user's cell runs whatever a callback raises, and what it made would pass for data."""
        try:
            yield
        except Exception as error:
            self.failure = f"The Shield could not follow a cell ({type(error).__name__})."

    def turn_off(self, targets: Collection[str] = ()) -> None:
        """For these targets, or for all. Only for a person's confirmed command. Raises OSError."""
        if self.shield and targets:
            self.shield.unprotect(targets)
            self.audit.note("policy", "turned off", "%agent protect", ", ".join(targets))
            return
        if self._project:
            _store(self._project).clear()
        if self.shield:
            self.audit.note("policy", "turned off", "%agent protect")
        self.shield, self.failure, self._followed = None, "", (None, None)

    def restore(self, description: Mapping[str, Any], source: str) -> None:
        """Protect again what `Shield.description` named. Whatever does not exist yet is indexed once it does.

        Exemptions are left out, since a stored file must not be able to loosen anything.
        """
        check_block(description["policy"], source)
        try:
            shield = self.turn_on()
        except AgentError as error:
            # The prompts that follow were meant for a shielded conversation.
            self.failure = str(error)
            raise
        shield.add_block(tightening_part(description["policy"]), source, description["code_ran_at"])

    def check(self) -> None:
        """Raise AgentError if no request may leave. Another kernel may have protected more meanwhile."""
        if self.failure:
            raise AgentError(
                f"Nothing is sent, because protecting your data failed: {self.failure} "
                f"Put that right and run your command again, or run `{as_command('protect --off')}`."
            )
        self._recall()
        if self.shield:
            self.shield.check()

    def _recall(self) -> None:
        stored = self._project and _stored(self._project)
        if stored and (self.shield or turns_on(stored.block)):
            self.turn_on().recall(stored)


def _pinning(policies: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
    """The administrator's blocks, as far as the first that turns the Shield on. A later may be the user's."""
    count = next((at + 1 for at, (block, _) in enumerate(policies) if turns_on(block)), 0)
    return policies[:count]


def _store(project: Project) -> Store:
    from .store import Store

    return Store(project)


def _stored(project: Project) -> Protection | None:
    """Whoever has never protected anything does not pay for the import."""
    return _store(project).read() if os.path.lexists(project.home / "shield") else None


KERNEL = ShieldSwitch()
