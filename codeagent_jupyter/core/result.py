"""What a turn leaves behind."""

from __future__ import annotations

from dataclasses import dataclass, field

from .artifacts import Artifact
from .errors import AgentError
from .events import StopReason, Usage
from .notes import Note


@dataclass(frozen=True)
class TurnResult:
    """`text` is the model's last reply, and `artifacts` are those of every tool call, in order.

    With citations on, `notes` says what each ⟦number⟧ stands for.
    """

    text: str
    stop_reason: StopReason
    usage: Usage = field(default_factory=Usage)
    artifacts: tuple[Artifact, ...] = field(default=(), repr=False)
    error: AgentError | None = None
    notes: tuple[Note, ...] = ()
