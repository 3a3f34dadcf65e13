"""The Shield's decisions in this kernel, and the project's lasting log of what it let out.

The log is in `CODEAGENT_HOME`, and every kernel appends to it. It holds what a model was given, and never
what was withheld. Each line is a JSON object with a `time`, a `kind`, and the fields in `FIELDS`.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from ..core.model import ModelInfo
from ..core.settings import Project
from ..system.files import private_lock

LogRecord: TypeAlias = dict[str, Any]

FILE_BYTES = 10_000_000
"""When the log has this size it becomes the older of two files, and the one before that is dropped."""
MOST_WAITING = 2_000
MOST_DECISIONS = 10_000
_LOCK_SECONDS = 2

FIELDS: dict[str, dict[str, type]] = {
    "scope": {"policy": dict, "tables": list},
    "request": {"model": str, "endpoint": str, "shield": str},
    "figures": {"tool": str, "arguments": dict, "text": str, "notebook": str},
    "refusal": {"tool": str, "arguments": dict, "text": str, "notebook": str},
    "release": {"tool": str, "by": str, "text": str},
    "decision": {"boundary": str, "action": str, "subject": str, "detail": str},
    "continued": {},
    "lost": {"count": int},
}


class Decision(NamedTuple):
    """Kinds and counts, never a value. `boundary` is input, ingress, egress, output, exit or policy."""

    time: datetime
    boundary: str
    action: str
    subject: str
    detail: str


class Audit:
    """This kernel's latest decisions. `log` gets each of them too, once a Shield has been on."""

    def __init__(self) -> None:
        self.decisions: deque[Decision] = deque(maxlen=MOST_DECISIONS)
        self.total = 0
        self.log: AuditLog | None = None

    def log_of(self, project: Project) -> AuditLog:
        """From now on, decisions go to this project's log."""
        if self.log is None or self.log.project != project:
            self.log = AuditLog(project)
        return self.log

    def note(self, boundary: str, action: str, subject: str, detail: str = "") -> None:
        self.decisions.append(Decision(datetime.now(), boundary, action, subject, detail))
        self.total += 1
        if self.log:
            self.log.add("decision", boundary=boundary, action=action, subject=subject, detail=detail)


class LogContents(NamedTuple):
    """Oldest first. `missing` counts the records that are damaged, or could never be written."""

    records: list[LogRecord]
    missing: int
    is_cut: bool


class AuditLog:
    """A record that cannot be written waits in memory for the next. Meanwhile `unsaved` says why."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._older, self.path = log_files(project.home, project.folder)
        self.unsaved = ""
        self._waiting: deque[bytes] = deque()
        self._lost = 0
        self._scope: LogRecord | None = None
        self._lock = threading.RLock()

    def add(self, kind: str, **fields: Any) -> None:
        with self._lock:
            self._waiting.append(_line(kind, fields))
            try:
                self._write()
                self.unsaved = ""
            except OSError as error:
                self.unsaved = error.strerror or "another kernel holds its lock"
                if len(self._waiting) > MOST_WAITING:
                    self._waiting.popleft()
                    self._lost += 1

    def request(self, model: ModelInfo, shield: str) -> None:
        """One without the Shield is noted only in a project that has used it. A replay goes to no URL."""
        if "://" in model.endpoint and (shield != "off" or os.path.exists(self.path)):
            self.add("request", model=model.name, endpoint=model.endpoint, shield=shield)

    def scope(self, scope: LogRecord) -> None:
        """What is protected and how, if that has changed."""
        if scope != self._scope:
            self.add("scope", **scope)
            self._scope = scope

    def read(self) -> LogContents:
        """Raises OSError."""
        lines: list[bytes] = []
        with self._lock:
            for path in (self._older, self.path):
                with suppress(FileNotFoundError, NotADirectoryError):
                    lines += path.read_bytes().splitlines()
            parsed = [_parse(line) for line in (*lines, *self._waiting) if line.strip()]
        records = [record for record in parsed if record]
        lost = self._lost + sum(record["count"] for record in records if record["kind"] == "lost")
        is_cut = bool(records) and records[0]["kind"] == "continued"
        records.sort(key=lambda record: record["time"])
        return LogContents(records, len(parsed) - len(records) + lost, is_cut)

    def _write(self) -> None:
        lines = [*([_line("lost", {"count": self._lost})] if self._lost else []), *self._waiting]
        with private_lock(self.path.with_suffix(".lock"), _LOCK_SECONDS):
            if self.path.exists() and self.path.stat().st_size >= FILE_BYTES:
                self.path.replace(self._older)
                lines[:0] = [_line("continued", {}), *([_line("scope", self._scope)] if self._scope else [])]
            with open_to_append(self.path) as file:
                file.write(b"".join(lines))
        self._waiting.clear()
        self._lost = 0


def open_to_append(path: Path) -> BinaryIO:
    """A new file is for this user alone."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def folder_key(folder: Path) -> str:
    """Names a project's files in `CODEAGENT_HOME`."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]


def log_files(home: Path, folder: Path) -> tuple[Path, Path]:
    """The older, and the one that is written."""
    path = home / "audit" / f"{folder_key(folder)}.jsonl"
    return path.with_suffix(".older.jsonl"), path


def _line(kind: str, fields: LogRecord) -> bytes:
    record = {"time": datetime.now(UTC).isoformat(), "kind": kind, **fields}
    # The line break comes first, so that a record which a crash cut short takes no other with it.
    return b"\n" + json.dumps(record, default=str).encode()


def _parse(line: bytes) -> LogRecord | None:
    try:
        record: LogRecord = json.loads(line)
        record["time"] = datetime.fromisoformat(record["time"]).astimezone()
        is_whole = all(isinstance(record[name], kind) for name, kind in FIELDS[record["kind"]].items())
    except (ValueError, LookupError, TypeError):
        return None
    return record if is_whole else None
