"""What the model's code says about where its variables came from."""

from __future__ import annotations

import re
from collections.abc import Collection, Set

_KEPT_CODE = 200_000
_RANKS = re.compile(
    r"(?<![a-z])(?:nan|a)?(?:min|max|median|quantiles?|percentiles?|describe|summary|mode|q?cut|hist(?:ogram)?)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+")


class Provenance:
    """Variables that were `computed` from protected ones, and those that were `loaded`: they may hold data
    from elsewhere, which no index covers yet. `written` is the latest code."""

    def __init__(self) -> None:
        self.computed: set[str] = set()
        self.loaded: set[str] = set()
        self.written = ""
        self._ranked: set[str] = set()

    def note(self, code: str, assigns: Collection[str]) -> None:
        self.computed.update(assigns)
        self.written = (self.written + code)[-_KEPT_CODE:]
        if self.ranks(code, frozenset()):
            self._ranked.update(assigns)

    def ranks(self, code: str, frames: Set[str]) -> bool:
        """Whether code may give a median or an extreme: a statistic, although it is some row's value."""
        return bool(_RANKS.search(code) or self._ranked.intersection(_WORD.findall(code)) - frames)
