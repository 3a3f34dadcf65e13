"""The results that the Shield withheld, in full. They are for the user's eyes, and live only in memory."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from ..core.artifacts import Artifact, artifact
from ..core.tools import ToolResult

MOST_CHARACTERS = 250_000_000


@dataclass(frozen=True)
class WithheldResult:
    """`summary` says what was withheld, with no values. `passed` is what the Shield left of `whole`.

    `save` is the `save_withheld` setting of that moment.
    """

    call_id: str
    tool: str
    summary: str
    whole: ToolResult
    passed: ToolResult
    save: str

    @property
    def artifacts(self) -> tuple[Artifact, ...]:
        """The whole result, for a card to draw."""
        return self.whole.artifacts or (artifact("text", {"text": self.whole.value}),)


class WithheldResults:
    """By a random key, which a file may hold: call ids come again in other turns and other kernels.

    They outlast the Shield, so that turning it off takes nothing from the screen.
    """

    def __init__(self) -> None:
        self._results: dict[str, tuple[WithheldResult, int]] = {}
        self._characters = 0

    def add(self, result: WithheldResult) -> str:
        key, size = secrets.token_hex(16), len(repr(result))
        self._results[key] = (result, size)
        self._characters += size
        while self._characters > MOST_CHARACTERS and len(self._results) > 1:
            self._characters -= self._results.pop(next(iter(self._results)))[1]
        return key

    def get(self, key: str) -> WithheldResult | None:
        return found[0] if (found := self._results.get(key)) else None

    def keys_by_call(self) -> dict[str, str]:
        """The latest key of each call id."""
        return {result.call_id: key for key, (result, _) in list(self._results.items())}


WITHHELD_RESULTS = WithheldResults()
