"""One run's tasks, results and messages, in a SQLite file from which it can be resumed.

It holds no variable, key or policy, and every text is scrubbed on its way in.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import AgentError, UsageError
from ..core.events import Usage
from ..core.settings import Project
from .tasks import Message, Task, TaskResult

VERSION = 1
_APPLICATION = int.from_bytes(b"CAtb")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
CREATE TABLE lead (
    goal TEXT NOT NULL, rounds_left INTEGER NOT NULL, answer TEXT NOT NULL, usage TEXT NOT NULL
);
CREATE TABLE tasks (
    name TEXT PRIMARY KEY, prompt TEXT NOT NULL, after TEXT NOT NULL, variables TEXT NOT NULL,
    result TEXT NOT NULL
);
CREATE TABLE messages (sender TEXT NOT NULL, recipient TEXT NOT NULL, text TEXT NOT NULL);
"""


@dataclass(frozen=True)
class LeadState:
    """Where a run that a model leads has got to."""

    goal: str
    rounds_left: int
    answer: str = ""
    usage: Usage = field(default_factory=Usage)


def folder_of(project: Project) -> Path:
    name = hashlib.sha256(os.fsencode(project.folder)).hexdigest()[:16]
    return project.home / "teams" / name


def find(project: Project, run_id: str | None) -> Path:
    """The board of that run, or else of the project's newest."""
    boards = sorted(folder_of(project).glob("*.sqlite"), key=lambda path: path.stat().st_mtime_ns)
    if found := [path for path in boards if run_id in (None, path.stem)]:
        return found[-1]
    newest = ", ".join(path.stem for path in boards[:-6:-1])
    raise UsageError(
        f"There is no run `{run_id:.40}`. The newest: {newest}."
        if boards
        else "This project has no stored run."
    )


class Board:
    """Read its attributes from any thread. Change it from one, through its methods."""

    def __init__(self, path: Path, scrub: Callable[[str], str], *, stored: bool = True) -> None:
        """Open the board at `path`, or begin one. No other process can until it is closed."""
        self.id, self.path = path.stem, path
        self.tasks: dict[str, Task] = {}
        self.results: dict[str, TaskResult] = {}
        self.messages: list[Message] = []
        self.lead: LeadState | None = None
        self.changed: Callable[[], None] = lambda: None
        self._scrub = scrub
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            with self._explained():
                self._open(stored)
        except BaseException:
            self.close()
            raise

    @classmethod
    def new(cls, project: Project, scrub: Callable[[str], str], *, stored: bool) -> Board:
        return cls(folder_of(project) / f"{secrets.token_hex(4)}.sqlite", scrub, stored=stored)

    @property
    def usage(self) -> Usage:
        results = list(self.results.values())
        return sum((result.usage for result in results), self.lead.usage if self.lead else Usage())

    def add(self, tasks: Sequence[Task]) -> None:
        if any(self._clean(task.name) != task.name for task in tasks):
            raise UsageError("A task's name holds a secret. Rename it.")
        tasks = [replace(task, prompt=self._clean(task.prompt)) for task in tasks]
        waiting = json.dumps(asdict(TaskResult()))
        with self._writing() as db:
            rows = [(t.name, t.prompt, json.dumps(t.after), json.dumps(t.variables), waiting) for t in tasks]
            db.executemany("INSERT INTO tasks VALUES (?, ?, ?, ?, ?)", rows)
            self.tasks = self.tasks | {task.name: task for task in tasks}
            self.results = self.results | {task.name: TaskResult() for task in tasks}

    def record(self, name: str, result: TaskResult, messages: Sequence[Message] = ()) -> None:
        """A task's new state. `result.usage` is added to what its earlier attempts used."""
        clean = self._clean
        result = replace(
            result,
            text=clean(result.text),
            error=clean(result.error),
            denied=tuple(map(clean, result.denied)),
            warnings=tuple(map(clean, result.warnings)),
            usage=self.results[name].usage + result.usage,
        )
        notes = [replace(message, text=clean(message.text)) for message in messages]
        with self._writing() as db:
            self.results[name] = result
            self.messages = self.messages + notes
            db.execute("UPDATE tasks SET result = ? WHERE name = ?", (json.dumps(asdict(result)), name))
            db.executemany("INSERT INTO messages VALUES (?, ?, ?)", [(m.sender, m.to, m.text) for m in notes])

    def record_lead(self, lead: LeadState) -> None:
        self.lead = lead = replace(lead, goal=self._clean(lead.goal), answer=self._clean(lead.answer))
        with self._writing() as db:
            db.execute("DELETE FROM lead")
            row = (lead.goal, lead.rounds_left, lead.answer, json.dumps(asdict(lead.usage)))
            db.execute("INSERT INTO lead VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()
        self._lock.release()

    def _clean(self, text: str) -> str:
        # SQLite refuses half of a surrogate pair, which a model's JSON can hold.
        return re.sub("[\ud800-\udfff]", "\ufffd", self._scrub(text))

    def _open(self, stored: bool) -> None:
        is_new = not self.path.exists()
        if stored:
            for folder in reversed(self.path.parents[:3]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._db.close()
            self._db = sqlite3.connect(self.path, check_same_thread=False)
        if is_new:
            self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        else:
            self._read()

    def _read(self) -> None:
        db = self._db
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise sqlite3.DatabaseError("it is not a team's board")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
            raise AgentError(
                f"{self.path} has format version {version}, and this release reads {VERSION}. "
                "Upgrade codeagent-jupyter to resume it."
            )
        try:
            for name, prompt, after, variables, result in db.execute("SELECT * FROM tasks ORDER BY rowid"):
                self.tasks[name] = Task(name, prompt, json.loads(after), json.loads(variables))
                self.results[name] = _result(json.loads(result))
            self.messages = [Message(*row) for row in db.execute("SELECT * FROM messages ORDER BY rowid")]
            for goal, rounds_left, answer, usage in db.execute("SELECT * FROM lead"):
                self.lead = LeadState(goal, rounds_left, answer, Usage(**json.loads(usage)))
        except (ValueError, TypeError, KeyError):
            raise sqlite3.DatabaseError("a row of it is damaged") from None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            yield self._db
        self.changed()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise AgentError(f"The run {self.id} is still going, here or in another kernel.") from None
        except (sqlite3.Error, OSError) as error:
            raise AgentError(f"The board {self.path} cannot be used: {error}.") from None


def _result(fields: dict[str, Any]) -> TaskResult:
    lines = {"denied": tuple(fields["denied"]), "warnings": tuple(fields.get("warnings", ()))}
    return TaskResult(**{**fields, **lines, "usage": Usage(**fields["usage"])})
