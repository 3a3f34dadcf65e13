"""Opening a file, as something to judge."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..core.settings import Project
from .call import Hit
from .globs import Names, PathPattern, escaped, fold
from .guards import guard
from .rules import Rule

READ_RULES = frozenset({"Read"})
WRITE_RULES = frozenset({"Edit", "Write"})


class Files:
    """Makes the acts for one project. A pattern is resolved once, before any verdict needs it."""

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.base = project.folder
        self._near = {project.start}
        with suppress(OSError):
            self._near.add(Path.cwd())
        self._home = _with_links(project.home)
        self._settings = [*_with_links(self.base / ".codeagent"), *_with_links(self.base / ".mcp.json")]
        self._patterns: dict[str, PathPattern] = {}

    def pattern(self, text: str) -> PathPattern:
        if text not in self._patterns:
            self._patterns[text] = PathPattern.parse(text, self.base, self._near)
        return self._patterns[text]

    def guard(self, path: Names, *, writes: bool) -> str:
        return guard(path, self._home, self._settings, writes=writes)

    def places(self) -> object:
        return self._near, self._home, self._settings, dict(self._patterns)

    def in_project(self, real: Path) -> bool:
        return self.root is not None and real.is_relative_to(self.root)

    def act(
        self, written: Path, real: Path, *, writes: bool, tools: Iterable[str] = (), needs_a_rule: bool = True
    ) -> FileAct:
        """`tools` are those whose own rules apply, beside the rules for every read or every write."""
        spellings = tuple({fold(written.parts), fold(real.parts)})
        why = max(self.guard(spelling, writes=writes) for spelling in spellings)
        names = (WRITE_RULES if writes else READ_RULES).union(tools)
        return FileAct(self, real, spellings, writes, names, names, why, needs_a_rule)


def _with_links(place: Path) -> list[Names]:
    """Where a place and the things in it really are, since dotfiles are often links."""
    paths = [place]
    with suppress(OSError):
        paths += filter(os.path.islink, place.iterdir())
    return [fold(Path(os.path.realpath(path)).parts) for path in paths]


@dataclass(frozen=True)
class FileAct:
    """Rules for `tools` can forbid it, and rules for `allowed_by` can allow it.

    `recursive` means that all that a folder holds is opened with it.
    """

    files: Files
    real: Path
    spellings: tuple[Names, ...]
    writes: bool
    tools: frozenset[str]
    allowed_by: frozenset[str]
    guard: str
    needs_a_rule: bool
    recursive: bool = False

    def covered_by(self, rule: Rule) -> bool:
        if rule.tool not in self.allowed_by:
            return False
        pattern = self.files.pattern(str(rule.pattern))
        return pattern.covers(self.real) and (not self.guard or self._is_named_by(pattern))

    def hit_by(self, rule: Rule) -> Hit:
        # An edit shows the file, and tells whether some text is in it, so a Read rule binds it too.
        if rule.tool not in self.tools and rule.tool not in READ_RULES:
            return Hit.NO
        pattern = self.files.pattern(str(rule.pattern))
        if any(map(pattern.touches, self.spellings)):
            return Hit.YES
        return Hit.MAYBE if self.recursive and any(map(pattern.lies_in, self.spellings)) else Hit.NO

    def narrowest(self) -> Rule | None:
        inside = self.real.is_relative_to(self.files.base)
        path = (
            f"./{PurePosixPath(self.real.relative_to(self.files.base))}" if inside else self.real.as_posix()
        )
        usual = "Edit" if self.writes else "Read"
        return Rule(usual if usual in self.allowed_by else min(self.allowed_by), escaped(path))

    def _is_named_by(self, pattern: PathPattern) -> bool:
        """`Read(.env)` and `Edit(.git/**)` show that the user meant a guarded file. `Read(**)` does not."""
        named = fold([name for name in pattern.exact if name != "**"])
        return self.files.guard(named, writes=self.writes) == self.guard
