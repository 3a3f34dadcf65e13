"""A git worktree for each task, beside the repository."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import AgentError
from ..core.settings import Layer, Project
from ..permissions.globs import escaped
from ..permissions.rules import parse_rule
from ..system.processes import run

_TAKE_PATHS = ("Read", "Glob", "Grep", "Write", "Edit")


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = run(["git", "-C", str(folder), *arguments])
    except OSError as error:
        raise AgentError(f"Worktrees need git, which could not be run: {error.strerror}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise AgentError(f"Worktrees need a git repository with a commit. In {folder}: {said}")
    return os.fsdecode(done.stdout).strip()


@dataclass(frozen=True)
class Repository:
    top: Path
    commit: str

    @classmethod
    def of(cls, project: Project) -> Repository:
        if project.root is None:
            raise AgentError("Worktrees need a project. Start in the folder of a git repository.")
        top = Path(_git(project.root, "rev-parse", "--show-toplevel")).resolve()
        return cls(top, _git(top, "rev-parse", "--verify", "HEAD"))

    def add(self, name: str) -> Worktree:
        # Not inside it, where the project's rules would take a second copy of a file for another file.
        path = self.top.with_name(f"{self.top.name}.worktrees") / name
        _git(self.top, "worktree", "add", "--detach", str(path), self.commit)
        return Worktree(self, path.resolve())


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    path: Path

    def counterpart(self, path: Path) -> Path:
        top = self.repository.top
        return self.path / path.relative_to(top) if path.is_relative_to(top) else self.path

    def project(self, original: Project) -> Project:
        root = self.counterpart(original.folder)
        return replace(original, root=root, start=self.counterpart(original.start))

    def binding_both_trees(self, layer: Layer, folders: Sequence[Path]) -> Layer:
        """Each deny and ask rule on a path holds for the file in the repository and for its copy here.

        `folders` are where the user's own agent starts a relative path.
        """
        values = dict(layer.values)
        for kind in values.keys() & {"deny", "ask"}:
            more = [
                f"{rule.tool}({pattern})"
                for rule in map(parse_rule, values[kind])
                if rule.tool in _TAKE_PATHS and rule.pattern
                for pattern in self._in_both_trees(rule.pattern, folders)
            ]
            values[kind] = list(dict.fromkeys([*values[kind], *more]))
        return replace(layer, values=values)

    def _in_both_trees(self, pattern: str, folders: Sequence[Path]) -> Iterator[str]:
        top, here = (Path(escaped(str(each))) for each in (self.repository.top, self.path))
        text = os.path.expanduser(re.sub("^//", "/", pattern.replace("\\", "/")))
        meant = [Path(escaped(str(folder)), text) for folder in folders]
        if pattern.startswith("/") and not pattern.startswith("//"):
            meant.append(Path(escaped(str(folders[0])), text[1:]))
        for path in (Path(settle(each)) for each in meant for settle in (os.path.abspath, os.path.realpath)):
            yield path.as_posix()
            if path.is_relative_to(top):
                yield (here / path.relative_to(top)).as_posix()

    def remove_if_unchanged(self) -> bool:
        """A commit is a change, and so is an ignored file: results often are. In any doubt it stays."""
        with suppress(AgentError):
            status = _git(self.path, "status", "--porcelain", "--ignored", "--untracked-files=all")
            changed = any("__pycache__/" not in line for line in status.splitlines())
            if not changed and _git(self.path, "rev-parse", "HEAD") == self.repository.commit:
                _git(self.repository.top, "worktree", "remove", "--force", str(self.path))
                with suppress(OSError):
                    self.path.parent.rmdir()
                return True
        return False
