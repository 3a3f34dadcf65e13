"""What a hook can answer, and what the answers to one event add up to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Block:
    """Return this from a hook to refuse the call or prompt. The model is told the reason."""

    reason: str


@dataclass(frozen=True)
class Rewrite:
    """Return this from a PreToolUse hook to replace all the arguments. They are checked again."""

    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Context:
    """Return this from a hook to tell the model something."""

    text: str


@dataclass(frozen=True)
class HookResult:
    """`blocked` is the reason, never empty. `arguments` is set if they were rewritten.

    `ask` means that a human must be asked, even about a call that is allowed. With `ends_turn`, `blocked`
    is why nothing more may happen in this turn.
    """

    blocked: str | None = None
    arguments: dict[str, Any] | None = None
    ask: bool = False
    ends_turn: bool = False
    context: str = ""
    warnings: tuple[str, ...] = ()


class HookFailure(Exception):
    """A hook gave no usable answer. The message completes the sentence "The hook ..."."""
