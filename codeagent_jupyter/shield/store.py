"""What stays protected in a project from one kernel to the next, kept in `CODEAGENT_HOME`."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar

from ..core.errors import AgentError
from ..core.host import as_command
from ..core.settings import Project
from ..core.shield_policy import BY_TARGET, EVERYTHING, check_block, tightening_part
from ..system.files import private_lock, write_atomically, write_json
from .audit import folder_key, log_files, open_to_append

Block = Mapping[str, Any]

VERSION = 1
# Names the project's record, so that a moved or copied folder finds it. Without the file, the path does.
MARKER = ".codeagent-shield"
_KEYS = ("protect", "strict", "k", "columns", "patterns")
_LOCK_SECONDS = 10


@dataclass(frozen=True)
class Shape:
    """What a table is known again by. A column's name can be a value, so just 16 bits of its hash stay."""

    IN_A_DATABASE: ClassVar = -1
    """In place of the rows, which are never counted there."""

    rows: int
    columns: frozenset[str]

    @property
    def is_in_a_database(self) -> bool:
        return self.rows == self.IN_A_DATABASE

    @classmethod
    def of(cls, rows: int, names: Iterable[str]) -> Shape:
        own = (name.encode(errors="replace") for name in names if name != "index")
        return cls(rows, frozenset(hashlib.sha256(name).hexdigest()[:4] for name in own))

    @classmethod
    def of_table(cls, name: str, columns: Iterable[str]) -> Shape:
        return cls.of(cls.IN_A_DATABASE, [f"table {name}", *columns])

    def holds(self, other: Shape) -> bool:
        return self.rows >= other.rows and self.columns >= other.columns

    def resembles(self, other: Shape) -> bool:
        return 2 * len(self.columns & other.columns) >= min(len(self.columns), len(other.columns))


@dataclass(frozen=True)
class Protection:
    """A `shield` block that can only tighten, and the shapes of the tables that its variables held."""

    block: Block = field(default_factory=dict)
    shapes: Mapping[str, frozenset[Shape]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, shapes: Mapping[str, frozenset[Shape]] | None = None) -> Protection:
        lasting = {key: value for key, value in tightening_part(block).items() if key in _KEYS and value}
        lasting |= {"person": block["person"]} if block.get("person") else {}
        return cls(lasting, {target: each for target, each in (shapes or {}).items() if each})

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys([*self.block.get("protect", ()), *self.block.get("columns", {})]))

    def __or__(self, other: Protection) -> Protection:
        one, two = self.block, other.block
        block = {
            "protect": list(dict.fromkeys([*one.get("protect", ()), *two.get("protect", ())])),
            "strict": one.get("strict") or two.get("strict"),
            "k": max(one.get("k", 0), two.get("k", 0)),
            "columns": _joined(one.get("columns", {}), two.get("columns", {})),
            "person": one.get("person", {}) | two.get("person", {}),
            "patterns": one.get("patterns", {}) | two.get("patterns", {}),
        }
        return Protection.of(block, _joined(self.shapes, other.shapes))

    def overridden_by(self, change: Block, shapes: Mapping[str, frozenset[Shape]]) -> Protection:
        """Less what a later command of the user's replaces: k, a column's class, or a table's shape."""
        said = _joined(change.get("columns", {}), change.get("raw", {}))
        columns = {
            frame: {name: cls for name, cls in classes.items() if name not in said.get(frame, {})}
            for frame, classes in self.block.get("columns", {}).items()
        }
        k = 0 if "k" in change else self.block.get("k", 0)
        block = {**self.block, "protect": self.targets, "columns": columns, "k": k}
        kept = {
            target: frozenset(old for old in each if not any(map(old.resembles, shapes.get(target, ()))))
            for target, each in self.shapes.items()
            if not (target == EVERYTHING and shapes.get(target))
        }
        return Protection.of(block, kept)

    def without(self, targets: Collection[str]) -> Protection:
        shapes = {target: each for target, each in self.shapes.items() if target not in targets}
        return Protection.of(without_targets(self.block, targets), shapes)

    def moved(self, old: Path, new: Path) -> Protection:
        def place(target: str) -> str:
            return str(new / Path(target).relative_to(old)) if Path(target).is_relative_to(old) else target

        said = {key: {place(n): v for n, v in self.block.get(key, {}).items()} for key in BY_TARGET}
        block = {**self.block, **said, "protect": [*map(place, self.block.get("protect", ()))]}
        return Protection.of(block, {place(target): each for target, each in self.shapes.items()})


def without_targets(block: Block, targets: Collection[str]) -> Block:
    rest = {key: {n: v for n, v in block.get(key, {}).items() if n not in targets} for key in BY_TARGET}
    protect = [target for target in block.get("protect", ()) if target not in targets]
    # With its last target a block goes whole, since `strict` alone would mean every dataframe.
    emptied = not (protect or rest["columns"]) and (block.get("protect") or block.get("columns"))
    return {} if emptied else {**block, **rest, "protect": protect}


def _joined(one: Mapping[str, Any], two: Mapping[str, Any]) -> dict[str, Any]:
    return {**one, **two, **{key: one[key] | two[key] for key in one.keys() & two.keys()}}


@dataclass(frozen=True)
class _Record:
    folder: Path
    is_project: bool
    protection: Protection


class Store:
    """One record for each folder in which something was protected.

    Those of the projects around the starting folder, and inside its project, count as well: a project's
    own files decide where its root is, and must not be able to loosen anything by that.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._folder = project.home / "shield"

    @property
    def log(self) -> Path:
        """Where `WrittenFiles` notes what code has written in this project."""
        return self._path(self._project.folder).with_suffix(".written")

    @property
    def ledger(self) -> Path:
        """The folder of what figures have been released. It outlasts `clear`, as conversations do."""
        return self._path(self._project.folder).with_suffix(".ledger")

    def ledgers(self) -> set[Path]:
        """With those of the projects around and inside this one."""
        return {path.with_suffix(".ledger") for path in (*self._records(), *self._expected())} | {self.ledger}

    def read(self) -> Protection:
        """Raises AgentError if a record is damaged, since nobody can then tell what it protected."""
        self._follow_moves()
        return reduce(Protection.__or__, (each.protection for each in self._records().values()), Protection())

    def update(
        self, added: Protection, revise: Callable[[Protection], Protection] = lambda same: same
    ) -> None:
        """Revise every record, and add to the project's own. Raises OSError."""
        project = self._project
        with self._locked():
            records = self._records()
            own = records.pop(self._path(project.folder), None)
            kept = revise(own.protection) if own else Protection()
            self._write(_Record(project.folder, project.root is not None, kept | added))
            for record in records.values():
                self._write(replace(record, protection=revise(record.protection)))

    def clear(self) -> None:
        """Damaged records go too. Raises OSError."""
        if paths := [
            *self._records(skip_damaged=True),
            *filter(os.path.lexists, [*self._expected(), self.log]),
        ]:
            with self._locked():
                for path in paths:
                    path.unlink(missing_ok=True)
                for folder in self._around():
                    self._unmark(folder)

    def _around(self) -> list[Path]:
        return [self._project.start, *self._project.start.parents]

    def _path(self, folder: Path) -> Path:
        return self._folder / f"{folder_key(folder)}.json"

    def _expected(self) -> set[Path]:
        """The records that could be this project's, going by their names alone."""
        user = Path.home().resolve()
        folders = [
            each for each in self._around() if each == self._project.start or not user.is_relative_to(each)
        ]
        return {*map(self._path, folders), *filter(None, map(self._marked, folders))}

    def _records(self, *, skip_damaged: bool = False) -> dict[Path, _Record]:
        root, start, records = self._project.root, self._project.start, {}
        try:
            names = [name for name in sorted(os.listdir(self._folder)) if name.endswith(".json")]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise _unreadable(self._folder, error) from None
        for path in (self._folder / name for name in names):
            try:
                record = _parse(path)
            except AgentError:
                if not skip_damaged and path in self._expected():
                    raise
                continue
            if record and (
                record.folder == start
                or (record.is_project and start.is_relative_to(record.folder))
                or (root and record.folder.is_relative_to(root) and record.folder.is_dir())
            ):
                records[path] = record
        return records

    def _marked(self, folder: Path) -> Path | None:
        with suppress(OSError):
            if (folder / MARKER).is_file():
                with open(folder / MARKER, "rb") as file:
                    if name := re.match(rb"[0-9a-f]{32}", file.read(32)):
                        return self._folder / f"{name[0].decode()}.json"
        return None

    def _follow_moves(self) -> None:
        """A folder that was moved or copied gets a record of its own, with the paths inside it adjusted."""
        for folder in self._around():
            marked = self._marked(folder)
            if marked and marked != self._path(folder) and (old := _parse(marked)):
                try:
                    with self._locked():
                        self._carry_over(old, folder)
                except OSError as error:
                    raise AgentError(
                        "Nothing is sent, because this project has moved, and what it protects could not "
                        f"be saved in {self._folder}: {error.strerror or error}. Make that folder writable."
                    ) from None

    def _carry_over(self, old: _Record, folder: Path) -> None:
        """With its logs and its ledger. The folder may have its own already, as when it is moved back."""
        source, path, home = self._path(old.folder), self._path(folder), self._project.home
        _add_lines(source.with_suffix(".written"), path.with_suffix(".written"))
        for log, copy in zip(log_files(home, old.folder), log_files(home, folder), strict=True):
            _add_lines(log, copy)
        for part in source.with_suffix(".ledger").glob("*.zst"):
            if not (copy := path.with_suffix(".ledger") / part.name).exists():
                write_atomically(copy, part.read_bytes(), private=True)
        moved, own = old.protection.moved(old.folder, folder), _parse(path)
        self._write(_Record(folder, True, moved | own.protection if own else moved))

    def _write(self, record: _Record) -> None:
        path, protection = self._path(record.folder), record.protection
        if not protection.block:
            path.unlink(missing_ok=True)
            self._unmark(record.folder)
            return
        shapes = {
            target: sorted([shape.rows, sorted(shape.columns)] for shape in each)
            for target, each in protection.shapes.items()
        }
        content = {"version": VERSION, "folder": str(record.folder), "is_project": record.is_project}
        content |= {"shield": protection.block, "shapes": shapes}
        with suppress(AgentError):
            if _parse(path) == record and (not record.is_project or self._marked(record.folder) == path):
                return
        write_json(path, content)
        if record.is_project and record.folder.is_dir():
            text = f"{path.stem}\nThis keeps the Data Shield on if the folder is moved. It holds no data.\n"
            with suppress(OSError):  # A folder that cannot be written is still known by its path.
                write_atomically(record.folder / MARKER, text.encode())

    def _unmark(self, folder: Path) -> None:
        """A marker that leads nowhere is left: it may be a colleague's, in a shared folder."""
        if self._marked(folder) == self._path(folder):
            with suppress(OSError):
                (folder / MARKER).unlink()

    def _locked(self) -> AbstractContextManager[object]:
        return private_lock(self._folder / "lock", _LOCK_SECONDS)


def _add_lines(source: Path, target: Path) -> None:
    """Append the lines that the target lacks."""
    if source.exists():
        known = set(target.read_bytes().splitlines()) if target.exists() else set()
        if new := [line for line in source.read_bytes().splitlines() if line and line not in known]:
            with open_to_append(target) as file:
                file.write(b"\n".join([b"", *new, b""]))


def _parse(path: Path) -> _Record | None:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != VERSION:
            raise ValueError
        check_block(content["shield"], path.name)
        shapes = {
            target: frozenset(Shape(int(rows), frozenset(columns)) for rows, columns in each)
            for target, each in content["shapes"].items()
        }
        return _Record(
            Path(content["folder"]), content["is_project"], Protection.of(content["shield"], shapes)
        )
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, AgentError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> AgentError:
    cause = error.strerror if isinstance(error, OSError) else "it is damaged, or from a later version"
    return AgentError(
        f"Nothing is sent, because {path}, which says what this project protects, cannot be read: {cause}. "
        f"Restore it, or run `{as_command('protect --off')}` and then protect your data again."
    )
