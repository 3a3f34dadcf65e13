"""Outputs that the page draws and the notebook does not hold, for what the Shield withheld."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ipywidgets import Output

from ..core.events import Event, ToolFinished
from ..shield.withheld import WITHHELD_RESULTS

NOT_SENT = {"data": {"text/markdown": "**Not sent to the model**, and not saved."}}
GONE = "Protected data is not saved with the notebook."


def withheld_displays(event: Event) -> list[Mapping[str, Any]]:
    """The HTML and charts of a result that the Shield keeps out of the saved notebook."""
    if not (isinstance(event, ToolFinished) and (held := WITHHELD_RESULTS.get(event.held))):
        return []
    whole = held.whole
    kept = {kind: data for display in event.displays for kind, data in display["data"].items()}
    return [
        display
        for display in whole.displays
        if not any(kept.get(kind) == data for kind, data in display["data"].items())
    ]


def unsaved(displays: Iterable[Mapping[str, Any]]) -> Output:
    """A widget's content is the kernel's, so a notebook that shows it holds only the widget's id."""
    return Output(outputs=[{"output_type": "display_data", "metadata": {}, **each} for each in displays])
