"""Any value that a tool returns, as a result."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from ...core.artifacts import Artifact, artifact
from ...core.text import cut_middle, encodable
from ...core.tools import ToolResult
from ...workspace.inspection import by_str, is_a
from .accessors import checked
from .frames import read_page
from .images import figure_of, figure_result, picture_result
from .tables import table_result

ARTIFACT_TEXT = 20_000


def normalize(value: object) -> ToolResult:
    """Frames become tables, figures and pictures become images, and the rest becomes text or JSON."""
    if isinstance(value, ToolResult):
        return value
    if value is None:
        return ToolResult("Done.")
    if isinstance(value, str):
        return text_result(value)
    if drawn := drawn_result(value, hold=True):
        return drawn
    if isinstance(value, Mapping | list | tuple | bool) or _as_json(value) is not None:
        try:
            return text_result(json.dumps(value, ensure_ascii=False, default=_json_or_text))
        except (TypeError, ValueError, RecursionError):
            pass  # Keys that JSON cannot hold, or a cycle: Python's own spelling copes with both.
    return text_result(by_str(value))


def drawn_result(value: Any, *, narrow: bool = False, hold: bool = False) -> ToolResult | None:
    """A table or image, or None if the value is neither. With `hold`, a page can ask for the other rows."""
    if page := read_page(value):
        result = table_result(page, narrow=narrow)
        [table] = result.artifacts
        if hold:
            from .paging import hold_frame

            hold_frame(table, value)
        return result
    if (figure := figure_of(value)) is not None:
        return figure_result(figure)
    if is_a(value, "PIL.Image", "Image"):
        return picture_result(value)
    return None


def text_result(text: str) -> ToolResult:
    text = encodable(text)
    shown = (artifact("text", {"text": cut_middle(text, ARTIFACT_TEXT)}),) if text else ()
    return ToolResult(text, artifacts=shown)


def tool_result(
    value: object = None,
    *,
    show: object = None,
    artifact: Artifact | None = None,
    display: Mapping[str, Any] | None = None,
    title: str = "",
    is_error: bool = False,
) -> ToolResult:
    """Build a tool's result, when the model and the user should get different things.

    `value` is for the model: anything that a tool may return. The user sees the same, unless you give
    `show` (a frame, figure, picture or text) or a ready-made `artifact`; the model gets neither.
    `display` is a MIME bundle that Jupyter adds as an ordinary output.

        return tool_result(f"{len(orders)} orders match.", show=orders, title="Orders")
    """
    result = normalize(value)
    artifacts = result.artifacts
    if show is not None or artifact is not None:
        artifacts = () if show is None else normalize(show).artifacts
        artifacts += () if artifact is None else (checked(artifact),)
    return dataclasses.replace(
        result,
        artifacts=tuple({**item, "title": title} if title else item for item in artifacts),
        displays=result.displays + (({"data": dict(display), "metadata": {}},) if display else ()),
        is_error=is_error or result.is_error,
    )


def _as_json(value: Any) -> object:
    """The JSON form of a well-known object that `json` does not know, or None."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if is_a(value, "pydantic.main", "BaseModel"):
        return value.model_dump(mode="json")
    if is_a(value, "numpy", "generic", "ndarray") and value.size <= 10_000 and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=by_str)
    return dict(value) if isinstance(value, Mapping) else None


def _json_or_text(value: object) -> object:
    if page := read_page(value):
        return table_result(page).value
    known = _as_json(value)
    return by_str(value) if known is None else known
