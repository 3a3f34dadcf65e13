"""The Shield while it is on: its policy, what it holds, and what it has decided."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..core.errors import AgentError, UsageError
from ..core.host import as_command
from ..core.shield_policy import (
    BOUNDARIES,
    BY_TARGET,
    EVERYTHING,
    ShieldPolicy,
    merged,
    split_target,
    tightening_part,
    turns_on,
)
from ..core.tools import Tool
from .audit import Audit
from .coverage import Coverage
from .frames import variables
from .lookup import TableLookup
from .outlines import outline
from .registry import Namespace
from .scan import Scan, TextKind
from .store import Block, Protection, Store, without_targets
from .tables import ProtectedTable

if TYPE_CHECKING:
    from ..sql.engine import Table

REMEMBERED = "what this project remembers"
# Unlike a settings file, these end with the process.
_IN_CODE = ("Agent(", "%config")

_revisions = itertools.count(1)


class Shield:
    """`revision` changes with what counts as protected. `released_texts` may pass unfiltered.

    `sealed` is set once the model's code has run under Strict. From then on, any variable, file or tool
    may carry data in its name or its content, so the Shield takes in nothing new unless the user says so.
    `unsaved` says why the project's `store` could not be written. While an administrator's policy
    turns the Shield on, `pinned_by` names it, and every other block can only tighten.
    `storing_nothing` has the workspaces of the agents whose figures stay out of the stored ledger.
    """

    def __init__(self, namespaces: Callable[[], Sequence[Namespace]], audit: Audit) -> None:
        self.policy = ShieldPolicy()
        self.coverage = Coverage(lambda: self.policy, namespaces)
        self.registry, self.lookup = self.coverage.registry, TableLookup(self.coverage)
        self.audit = audit
        self.revision = next(_revisions)
        self.released_texts: list[str] = []
        self.mentioned: set[str] = set()
        self.sealed = False
        self.code_ran_at: float | None = None
        self.namespaces = namespaces
        self.store: Store | None = None
        self.unsaved = ""
        self.storing_nothing: WeakSet[object] = WeakSet()
        self._remembered = Protection()
        self._kept: list[tuple[Block, str]] = []
        self._settings: list[tuple[Block, str]] = []
        self._pinned: list[tuple[Block, str]] = []
        self._commands: Block = {}
        self._made_tools: list[Tool] = []
        self._tools_before_seal: list[Tool] = []
        self._running: list[None] = []  # An item for each tool call.
        self._lock = threading.RLock()

    @property
    def blocks(self) -> list[tuple[Block, str]]:
        own = [
            (self._remembered.block, REMEMBERED),
            *self._kept,
            *self._settings,
            (self._commands, as_command("protect")),
        ]
        if self._pinned:
            own = [(_tightened(block), source) for block, source in own]
        return [*own[:-1], *reversed(self._pinned), own[-1]]

    @property
    def pinned_by(self) -> str:
        return self._pinned[-1][1] if self._pinned else ""

    @property
    def pinned_targets(self) -> tuple[str, ...]:
        return merged(block for block, _ in self._pinned).protect

    def adopt(
        self, blocks: Sequence[tuple[Block, str]], root: Path, pinned: Sequence[tuple[Block, str]] = ()
    ) -> None:
        """What a block protects stays protected if the block goes, since code can edit a settings file."""
        located = [(_located(block, root), source) for block, source in blocks]
        if not self._running:
            self._settings = located
            self._pinned = [(_located(block, root), source) for block, source in pinned]
        for block, source in located:
            part = tightening_part(block)
            if source.startswith(_IN_CODE) and turns_on(block) and (part, source) not in self._kept:
                # A target that only has a class loosened is protected too.
                self._remember(Protection.of(part | {"protect": list(merged([block]).protect)}))
            self.add_block(part, source)
        self._merge_blocks()

    def recall(self, stored: Protection) -> None:
        """Take in what the project remembers. Another kernel can add to it here, but take nothing away."""
        self._remembered = self.registry.expected = self._remembered | stored
        self._merge_blocks()

    def add_block(self, block: Block, source: str, code_ran_at: float | None = None) -> None:
        if (block, source) not in self._kept:
            self._kept.append((block, source))
            self._merge_blocks()
        if code_ran_at is not None:
            self.code_ran_at = min(code_ran_at, self.code_ran_at or code_ran_at)

    def command(self, change: Block) -> None:
        """Apply the user's command, or none of it. It reads the user's objects."""
        self.require_human()
        with self._lock:
            before = self._commands, self._remembered
            self._commands = _changed(self._commands, change)
            self._remembered = self._remembered.overridden_by(change, {})
            try:
                self._merge_blocks()
                self._check_obeyed(change)
                self._index(change.get("protect", ()))
            except BaseException:
                self._commands, self._remembered = before
                self._merge_blocks()
                self.registry.remove({*change.get("protect", ())} - {*self.policy.protect})
                raise
            shapes = {target: self.registry.shapes(target) for target in change.get("protect", ())}
            self._remember(
                Protection.of(change, shapes), lambda earlier: earlier.overridden_by(change, shapes)
            )

    def unprotect(self, targets: Collection[str]) -> None:
        """Stop protecting these, at a person's confirmed command. Raises OSError."""
        with self._lock:
            if self.store:
                self.store.update(Protection(), lambda earlier: earlier.without(targets))
            self._remembered = self.registry.expected = self._remembered.without(targets)
            self._kept = [(without_targets(block, targets), source) for block, source in self._kept]
            self._commands = without_targets(self._commands, targets)
            self._merge_blocks()
            # The settings may still protect some.
            ended = {*targets} - {*self.policy.protect}
            entries = [entry for entry in self.registry.entries.values() if entry.target in ended]
            self.registry.remove(ended)
            for name in {*ended, *(each.variable for each in entries if each.target.isidentifier())}:
                self.declare_open(name)

    def refresh(self) -> None:
        """Follow the frames and files as they are now. It reads the user's objects."""
        with self._lock:
            self._index(())

    def protected(self, name: str | Path, table: Table | None = None) -> ProtectedTable | None:
        """A variable, a data file, or a `table` of the source `name`. None if it is shown to be open."""
        with self._lock:
            return self.lookup.protected(name, table)

    def outline(self, name: str) -> str | None:
        """What the model may be told of a variable. None if it is shown to be open, or there is none."""
        namespace = self.coverage.find(name)
        return None if namespace is None else outline(self.lookup, name, namespace)

    def declare_open(self, name: str) -> None:
        """A variable or file that is not registered, at a person's confirmed command."""
        if not self.pinned_by:
            self.coverage.declare_open(name)

    def remember_shapes(self) -> None:
        """For what was protected before it was loaded."""
        lacking = set(self._remembered.targets) - self._remembered.shapes.keys()
        if (new := Protection.of({}, {target: self.registry.shapes(target) for target in lacking})).shapes:
            self._remember(new)

    def check(self) -> None:
        """Raise AgentError while something protected can be read, but has no index."""
        if problem := self.problem():
            raise AgentError(f"Nothing is sent, because {problem}")

    def problem(self) -> str:
        for target, why in self.registry.uncovered.items():
            advice = "Put it back. If it has moved, protect it where it is now, and stop protecting this path"
            if not os.path.isabs(target) or os.path.exists(split_target(target)[0]):
                advice = "Make it a dataframe, a lazy frame or an open connection, with that table"
            off = as_command(f"protect --off {as_typed(target)}")
            return f"the Shield cannot cover `{target}`: {why}. {advice}. To stop protecting it, run `{off}`."
        return ""

    def scan(self, text: str, kind: TextKind = "prose") -> Scan:
        """Filter a tool's output (`result`), or words and code (`prose`), which hold cut-offs too."""
        try:
            return self.registry.scanner.scan(text, kind)
        except Exception as error:
            raise scan_failure(error) from None

    def is_in(self, text: str, kind: TextKind = "prose") -> bool:
        """Whether the text holds data of a protected frame or file."""
        return any(found.frame for found in self.scan(text, kind).findings)

    def require_human(self) -> None:
        if self._running:
            raise AgentError("The Shield takes no commands while a tool call is running.")

    @contextmanager
    def running(self, *, seals: bool) -> Iterator[None]:
        """Around a tool call. `seals` says whether it can run the model's code or write what it chooses."""
        if seals and self.policy.strict and not self.sealed:
            self._tools_before_seal = self._variables()[1]
            self.sealed, self.code_ran_at = True, self.code_ran_at or time.time()
        names, tools = self._variables() if seals else (set(), [])
        self._running.append(None)
        try:
            yield
        finally:
            self._running.pop()
            if seals:
                now = self._variables()
                self.coverage.unnamed |= now[0] - names
                self._made_tools += [new for new in now[1] if not any(new is old for old in tools)]

    def may_define(self, tool: Tool) -> bool:
        """Whether a tool found among the variables may be offered. The model's would run its code."""
        if self.sealed and not any(tool is known for known in self._tools_before_seal):
            return False
        return not any(tool is made for made in self._made_tools)

    def _variables(self) -> tuple[set[str], list[Tool]]:
        """The names of the variables, and the tools under any name at all."""
        namespaces = self.namespaces()
        values = [value for each in namespaces for value in list(each.values())]
        names = {name for each in namespaces for name, _ in variables(each)}
        return names, [value for value in values if issubclass(type(value), Tool)]

    def description(self, indexed: Collection[str] = ()) -> dict[str, Any]:
        """What is protected, as JSON that holds no values. It adds to the tables known to be `indexed`."""
        policy = self.policy
        block = {key: getattr(policy, key) for key in ("strict", "k", "columns", "raw", "tools", *BOUNDARIES)}
        patterns = {f"{at} {label}": pattern for at, (label, pattern) in enumerate(policy.patterns)}
        block |= {"protect": list(policy.protect), "patterns": patterns}
        loaded = {name for name, entry in self.registry.entries.items() if entry.index}
        return {"policy": block, "code_ran_at": self.code_ran_at, "indexed": sorted({*loaded, *indexed})}

    def _remember(
        self, added: Protection, revise: Callable[[Protection], Protection] = lambda same: same
    ) -> None:
        self._remembered = self.registry.expected = revise(self._remembered) | added
        self.registry.recognise()
        self._merge_blocks()
        try:
            if self.store:
                self.store.update(added, revise)
        except OSError as error:
            self.unsaved = error.strerror or "another kernel holds its lock"

    def _index(self, asked: Collection[str]) -> None:
        self.registry.refresh(self.policy, self.coverage.namespaces(), asked, sealed=self.sealed)
        self.coverage.update(asked)

    def _merge_blocks(self) -> None:
        old, new = self.policy, merged(block for block, _ in self.blocks)
        self.policy = new
        scope = ("protect", "strict", "k", "columns", "raw", "person", "patterns", "scanners")
        if any(getattr(old, key) != getattr(new, key) for key in scope):
            self.revision = next(_revisions)
            self.released_texts = []

    def _check_obeyed(self, change: Block) -> None:
        """A tighter setting wins over a command. Say so, and let nobody think that the command worked."""
        alone = merged([change])
        if self.pinned_by and _loosens(change):
            raise UsageError(
                f"The Shield is set by {self.pinned_by}, so a command can only add to it: more data, "
                "`--strict`, `--identifier` or a higher `--k`."
            )
        if change.get("images") and self.policy.strict:
            raise UsageError("Strict never sends pictures, since code can draw any value in one.")
        for block, source in self.blocks[:-1]:
            both = merged([block, change])
            lost = [key for key in ("k", "images") if key in change and getattr(both, key) != change[key]]
            lost += [
                key
                for key in ("columns", "raw")
                for frame, wanted in getattr(alone, key).items()
                if not wanted.items() <= getattr(both, key)[frame].items()
            ]
            if lost:
                raise UsageError(f"{source} sets a tighter `{lost[0]}`, which a command cannot loosen.")


def as_typed(target: str) -> str:
    return f'"{target}"' if " " in target else target


def scan_failure(error: Exception) -> AgentError:
    # Only the type, since the message may quote the text.
    return AgentError(f"The Shield's scan raised {type(error).__name__}, so the text was held back.")


def _tightened(block: Block) -> Block:
    """A target that only has a class loosened is protected too."""
    return tightening_part(block) | {"protect": [*block.get("protect", ()), *block.get("columns", ())]}


def _loosens(change: Block) -> bool:
    part = tightening_part(change)
    if any(classes != part["columns"].get(frame, {}) for frame, classes in change.get("columns", {}).items()):
        return True
    return any(any(change[key].values()) if key == "raw" else True for key in change.keys() - part.keys())


def _changed(commands: Block, change: Block) -> Block:
    """Targets add up, and a later word on a column replaces an earlier one."""
    new = {**commands, **change, "protect": [*commands.get("protect", ()), *change.get("protect", ())]}
    new["person"] = {**commands.get("person", {}), **change.get("person", {})}
    for key, other in (("columns", "raw"), ("raw", "columns")):
        new[key] = {}
        for frame in {**commands.get(key, {}), **change.get(key, {})}:
            replaced = change.get(other, {}).get(frame, {})
            earlier = {
                name: v for name, v in commands.get(key, {}).get(frame, {}).items() if name not in replaced
            }
            new[key][frame] = earlier | change.get(key, {}).get(frame, {})
    return new


def _located(block: Block, root: Path) -> Block:
    """With its paths made absolute. A plain word is a variable, unless the project has such a file."""

    def locate(target: str) -> str:
        source, table = split_target(target)
        path = root / os.path.expanduser(source)
        is_path = target != EVERYTHING and (not source.isidentifier() or os.path.exists(path))
        return os.path.realpath(path) + (table and f"#{table}") if is_path else target

    located = {key: {locate(n): v for n, v in block[key].items()} for key in BY_TARGET if key in block}
    return {**block, **located, "protect": [locate(target) for target in block.get("protect", ())]}
