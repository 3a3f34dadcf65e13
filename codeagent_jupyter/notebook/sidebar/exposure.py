"""How much of the notebook the model may read.

A notebook holds what earlier kernels printed, and the Shield can only find rows that it has indexed.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from ...core.events import Option, Question
from ...core.host import ask
from ...core.tools import Shown, ToolContext
from ...tools.files.notebooks import NOT_LOADED

_OPTIONS = (
    Option("outline", "Leave it out", "The model gets only the list of cells"),
    Option("release", "Let it through", "Unfiltered, in this conversation"),
)
_NO_OUTPUTS = "[The Shield withholds the outputs. Run a cell with RunCell to see what it may show.]"


class Exposure:
    """For one conversation. `was_shielded` looks through the notebook's stored sessions."""

    def __init__(self, was_shielded: Callable[[], bool]) -> None:
        self._was_shielded = was_shielded
        self._released = False
        self._asking = asyncio.Lock()

    async def decide(self, context: ToolContext, *, suspected: bool) -> tuple[Shown, str]:
        """What to show, and what the model is told of it. The page's word, `suspected`, only tightens."""
        if context.notebooks != "everything":
            return context.notebooks, NOT_LOADED if context.notebooks == "outline" else _NO_OUTPUTS
        async with self._asking:  # Reads run together, and a host shows one question at a time.
            if not self._released and (suspected or await asyncio.to_thread(self._was_shielded)):
                answer = await ask(context.host, _question())
                if answer is None or answer.choice != "release":
                    return "outline", "[The cells' contents are withheld, as they may hold protected data.]"
                self._released = True
        return "everything", ""


def _question() -> Question:
    return Question(
        "This notebook may hold protected data",
        _OPTIONS,
        "It has been used with the Shield, which is off now. The model asks to read its cells and saved "
        "outputs. To turn the Shield on, stop this turn and run `%agent resume` or `%agent protect`.",
    )
