"""What has been learned about each model's tokens and window."""

from __future__ import annotations

from ..core.errors import PromptTooLong
from ..core.model import ModelInfo
from .counting import Counter
from .estimate import estimate

_SMALLEST_WINDOW = 1_024
_SMALLEST_GUESS = 4_096


class KnownModels:
    def __init__(self) -> None:
        self._counters: dict[str, Counter] = {}
        self._shown: dict[ModelInfo, int] = {}

    def counter(self, model: ModelInfo) -> Counter:
        name = f"{model.name}/estimate"
        return self._counters.setdefault(name, Counter(name, estimate))

    def window(self, model: ModelInfo) -> int | None:
        """The least of what the model is said to take and what its refusals have shown."""
        return min(filter(None, [model.window, self._shown.get(model)]), default=None)

    def refused(self, model: ModelInfo, error: PromptTooLong, tokens: int | None) -> None:
        """Learn from a refusal. With no limit in it, the window is under the request's `tokens`."""
        if error.limit and error.limit >= _SMALLEST_WINDOW:
            self._shown[model] = error.limit
        elif tokens and tokens >= _SMALLEST_GUESS:
            self._shown[model] = tokens
