"""The files that a search may see, and a count of those that it left out.

Patterns take `*`, `?`, `[a-z]`, `{a,b}` and `**`.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeAlias

from ...core.errors import ToolError
from ...core.tools import Access
from ...system import globs
from .disk import Deadline, read_whole

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

Ignores: TypeAlias = "list[tuple[Path, GitIgnoreSpec]]"
Alternatives: TypeAlias = set[tuple[str, ...]]

NEVER_SEARCHED = (".git", ".ipynb_checkpoints", "__pycache__")
MAX_IGNORE_BYTES = 1_000_000
# Each wildcard in a .gitignore rule multiplies the time that a match can take.
MAX_WILDCARDS = 4
MAX_ALTERNATIVES = 64
MAX_IGNORED_NAMES = 8
MAX_PATTERN_LENGTH = 1000

_BRACES = re.compile(r"\{([^{}]*)\}")

DENIED = "by permission rules"
IGNORED = "by .gitignore (include_ignored searches them)"
LINKED = "as links to folders (give one as `path` to search it)"
UNREADABLE = "as unreadable"


class Walk:
    """With `upward`, a path outside the working folder is named from there too, with `..`."""

    def __init__(
        self,
        access: Access,
        path: str | None,
        include_ignored: bool,
        deadline: Deadline,
        upward: bool = False,
    ) -> None:
        self._upward = upward
        self.root = access.resolve(path or ".")
        self.left_out: Counter[str] = Counter()
        self._ignored: list[str] = []
        self._working = access.resolve(".")
        self._access = access
        self._include_ignored = include_ignored
        self._deadline = deadline
        self.root.stat()

    def matches(self, pattern: str) -> Iterator[Path]:
        """Files and folders in name order, each one cleared by the gate."""
        if self.root.is_dir():
            found = self._descend(self.root, (), _alternatives(pattern, self.root), self._inherited())
        else:
            found = iter([self.root])
        for path in found:
            if self._may_read(path):
                yield path
            else:
                self.left_out[DENIED] += 1

    def name(self, path: Path) -> str:
        """The path as Read takes it."""
        shown = path.relative_to(self._working) if path.is_relative_to(self._working) else path
        if self._upward and shown.anchor == self._working.anchor:
            shown = Path(os.path.relpath(shown, self._working))
        return shown.as_posix().encode(errors="replace").decode()

    def notes(self, *, names: bool = False) -> list[str]:
        """With `names`, the first of those that .gitignore hid follow a tab."""
        ignored = {IGNORED: f"\t{', '.join(self._ignored)}"} if names and self._ignored else {}
        return [f"[{count} left out {why}.]{ignored.get(why, '')}" for why, count in self.left_out.items()]

    def _may_read(self, path: Path) -> bool:
        return all(self._access.may_read(p, under=self.root) for p in {path, Path(os.path.realpath(path))})

    def _descend(
        self, folder: Path, above: tuple[str, ...], patterns: Alternatives, ignores: Ignores
    ) -> Iterator[Path]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            self.left_out[UNREADABLE] += 1
            return
        ignores = ignores + self._rules(folder)
        for entry in entries:
            self._deadline.left()
            names = (*above, os.path.normcase(entry.name))
            matched = any(globs.matches(each, names) for each in patterns)
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            descend = {each for each in patterns if is_folder and globs.may_match_below(each, names)}
            if entry.name in NEVER_SEARCHED or not (matched or descend):
                continue
            path = folder / entry.name
            if _is_ignored(path, is_folder, ignores):
                self.left_out[IGNORED] += 1
                if self.left_out[IGNORED] <= MAX_IGNORED_NAMES and self._may_read(path):
                    self._ignored.append(self.name(path) + "/" * is_folder)
                continue
            if matched:
                yield path
            if descend and Path(os.path.realpath(path)) != path:
                self.left_out[LINKED] += 1
            elif descend:
                yield from self._descend(path, names, descend, ignores)

    def _inherited(self) -> Ignores:
        """Rules from the project's folders above the root, less any that would hide the root itself."""
        found: Ignores = []
        for folder in (self.root, *self.root.parents):
            if folder != self.root:
                found = self._rules(folder) + found
            if os.path.exists(folder / ".git"):
                break
        else:
            found = [(folder, spec) for folder, spec in found if folder.is_relative_to(self._working)]
        return [rules for rules in found if not _is_ignored(self.root, True, [rules])]

    def _rules(self, folder: Path) -> Ignores:
        from pathspec import GitIgnoreSpec

        found: Ignores = []
        for name in () if self._include_ignored else (".git/info/exclude", ".gitignore"):
            try:
                text = read_whole(folder / name, MAX_IGNORE_BYTES).decode("utf-8-sig", "replace")
            except (OSError, ToolError):
                continue
            found.append((folder, GitIgnoreSpec.from_lines(filter(_is_rule, text.splitlines()))))
        return found


def _is_rule(line: str) -> bool:
    """Git skips a malformed line, where pathspec would refuse the whole file."""
    from pathspec import GitIgnoreSpec

    if len(re.findall(r"\*+", line)) > MAX_WILDCARDS:
        return False
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_ignored(path: Path, is_folder: bool, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False


def _alternatives(pattern: str, root: Path) -> Alternatives:
    """Each is matched to the names below `root`, so it can only ever select what is under it."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ToolError(f"A pattern can have at most {MAX_PATTERN_LENGTH} characters.")
    return {_parts(each) for each in _expand(pattern.removeprefix(os.path.join(root, "")))}


def _expand(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if found := _BRACES.search(text):
            pending += [
                text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")
            ]
        else:
            done.append(text)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"A pattern can have at most {MAX_ALTERNATIVES} alternatives.")
    return done


def _parts(pattern: str) -> tuple[str, ...]:
    path = PurePath(pattern)
    if path.anchor or ".." in path.parts or path.parts[:1] == ("~",):
        raise ToolError("A pattern cannot be absolute or have `..`. Give the folder to search as `path`.")
    parts = tuple(map(os.path.normcase, path.parts))
    # `data/**` is what the folder holds, and not the folder.
    return (*parts, "*") if parts[-1:] == ("**",) else parts
