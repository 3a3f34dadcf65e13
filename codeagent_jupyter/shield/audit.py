"""The Shield's decisions in this kernel. They hold kinds and counts, never a value."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..core.settings import Project
    from .audit_log import AuditLog

KEPT = 10_000


@dataclass(frozen=True)
class Decision:
    """`boundary` is input, ingress, egress, output, exit, history or policy."""

    boundary: str
    action: str
    subject: str
    detail: str = ""
    time: datetime = field(default_factory=datetime.now)


class Audit:
    """`log` is the project's lasting record, which gets each decision too."""

    def __init__(self) -> None:
        self.decisions: deque[Decision] = deque(maxlen=KEPT)
        self.total = 0
        self.log: AuditLog | None = None

    def log_of(self, project: Project) -> AuditLog:
        """From now on, decisions go to this project's log."""
        from .audit_log import AuditLog

        if self.log is None or self.log.project != project:
            self.log = AuditLog(project)
        return self.log

    def note(self, boundary: str, action: str, subject: str, detail: str = "") -> None:
        self.decisions.append(Decision(boundary, action, subject, detail))
        self.total += 1
        if self.log:
            self.log.add("decision", boundary=boundary, action=action, subject=subject, detail=detail)
