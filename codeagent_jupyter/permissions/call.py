"""A tool call as the verdict sees it: the separate things that it would do."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from ..core.tools import Capability
from .rules import Rule, fits


class Hit(IntEnum):
    """Whether a deny or ask rule applies. MAYBE: that depends on something unknown until it runs."""

    NO = 0
    MAYBE = 1
    YES = 2


class Act(Protocol):
    """One command run, file opened or host reached. Its methods do no I/O, and see only patterned rules.

    An allow rule must `cover` it beyond doubt, while a deny or ask rule `hit`s it on any reading.
    """

    @property
    def needs_a_rule(self) -> bool:
        """False for what is only checked against deny and ask rules."""
        ...

    @property
    def guard(self) -> str:
        """Why only a rule that names it will do, as a sentence. Empty for most."""
        ...

    def covered_by(self, rule: Rule) -> bool: ...

    def hit_by(self, rule: Rule) -> Hit: ...

    def narrowest(self) -> Rule | None:
        """The allow rule for this and nothing else."""
        ...


@dataclass(frozen=True)
class Call:
    """`unclear` says why `acts` may be incomplete. `in_project` is None for a tool that names no path."""

    tool: str
    capability: Capability
    group: str
    acts: tuple[Act, ...] = ()
    unclear: str = ""
    in_project: bool | None = None
    target: str | None = None
    concern: str = ""
    """Why this read asks, until its source has been allowed once."""


@dataclass(frozen=True)
class TextAct:
    """An argument that is matched as plain text."""

    tool: str
    text: str
    is_code: bool = False
    needs_a_rule: bool = True
    guard: str = ""

    def covered_by(self, rule: Rule) -> bool:
        return rule.tool == self.tool and fits(str(rule.pattern).split("*"), self.text.strip())

    def hit_by(self, rule: Rule) -> Hit:
        return Hit.YES if self.covered_by(rule) else Hit.NO

    def narrowest(self) -> Rule | None:
        if self.is_code:
            return Rule(self.tool)
        return None if "*" in self.text else Rule(self.tool, self.text.strip())
