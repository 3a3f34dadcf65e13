"""Catch what the code displays, and turn it into tables, pictures, text or Jupyter's own outputs."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ...core.errors import ToolError
from ...core.text import cut_middle, encodable
from ...core.tools import ToolResult
from ...workspace.inspection import is_a, library
from ..results.charts import described
from ..results.images import figure_of, image_result
from ..results.values import drawn_result, text_result
from .output import without_colour
from .patches import patched
from .streams import Capture

SOURCE_TEXT = 8_000

# Carries an object from the formatter to the publisher, which alone knows the display's id.
_OBJECT = "application/x-codeagent-object"
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NAMES = {
    "application/vnd.plotly": "Plotly chart",
    "application/vnd.vega": "Vega chart",
    "application/vnd.jupyter.widget": "Widget",
    "text/html": "HTML",
    "image/svg": "SVG image",
    "text/markdown": "Markdown",
    "text/latex": "LaTeX",
}


class Displays:
    def __init__(self, shell: Any, capture: Capture, lean: bool) -> None:
        self._shell, self._lean = shell, lean
        self._capture = capture
        self._transcript = capture.transcript
        self._format = shell.display_formatter.format
        self._publish = shell.display_pub.publish
        self._clear = shell.display_pub.clear_output
        self._figures: list[Any] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        with (
            patched(self._shell.display_formatter, "format", self.format),
            patched(self._shell.display_pub, "publish", self.publish),
            patched(self._shell.display_pub, "clear_output", self.clear),
        ):
            yield

    def show(self, value: object) -> None:
        data, metadata = self.format(value)
        if data:
            self.publish(data, metadata)

    def show_last(self, value: Any) -> None:
        """Show the last expression's value, unless it is what a plotting call happens to return."""
        member = _a_member(value)
        if (figure := figure_of(member)) is not None:
            self.show_figure(figure)
        elif value is not None and not _is_drawing(member):
            self.show(value)

    def show_figure(self, figure: Any) -> None:
        """Show a figure, unless it is blank, or was shown and has not changed."""
        seen = any(figure is shown for shown in self._figures)
        if len(figure.get_children()) > 1 and (figure.stale or not seen):
            self.show(figure)

    def format(self, value: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        # Under `%%capture` there is another publisher, which would not know what to do with the object.
        ours = self._capture.owns_thread() and self._shell.display_pub.publish == self.publish
        if ours and (drawn := self._draw(value)):
            return {_OBJECT: drawn}, {}
        return self._format(value, include=include, exclude=exclude)  # type: ignore[no-any-return]

    def publish(self, data: Any, metadata: Any = None, *args: Any, **options: Any) -> None:
        if not self._capture.owns_thread():
            self._publish(data, metadata, *args, **options)
            return
        key = (options.get("transient") or {}).get("display_id")
        self._capture.catch_up()
        if set(data) == {"text/plain"} and key is None:
            self._capture.write_line(str(data["text/plain"]))
        elif data and self._transcript.has_room(key):
            in_kernel = hasattr(self._shell, "kernel")
            result = data.get(_OBJECT) or bundle_result(data, metadata or {}, in_kernel, lean=self._lean)
            self._transcript.show(result, key)

    def clear(self, wait: bool = False) -> None:
        if self._capture.owns_thread():
            self._capture.catch_up()
            self._transcript.clear()
        else:
            self._clear(wait)

    def _draw(self, value: object) -> ToolResult | None:
        if (figure := figure_of(value)) is None:
            return drawn_result(value, narrow=not self._lean, hold=True)
        # Marked first, so that a figure that cannot be drawn is not tried again.
        self._figures.append(figure)
        try:
            return drawn_result(figure)
        finally:
            figure.stale = False


def is_plotted(value: object) -> bool:
    """Whether it is a figure, or what a plotting call happens to return."""
    return figure_of(member := _a_member(value)) is not None or _is_drawing(member)


def _a_member(value: Any) -> Any:
    """Plotting calls return their parts in arrays and lists, up to two deep, and `boxplot` in a dict."""
    for _ in range(2):
        if type(value) in (list, tuple) and value:
            value = value[-1]
        elif type(value) is dict and type(value.get("whiskers")) is list:
            value = value["whiskers"]
        elif is_a(value, "numpy", "ndarray") and value.dtype.kind == "O" and value.size:
            value = value.flat[0]
    return value


def _is_drawing(value: object) -> bool:
    return is_a(value, "matplotlib.artist", "Artist") or type(value).__module__ == "matplotlib.container"


def bundle_result(
    data: Mapping[str, Any], metadata: Mapping[str, Any], in_kernel: bool, *, lean: bool = False
) -> ToolResult:
    """A MIME bundle as a picture or text if that is all it holds, or else as an output for Jupyter."""
    data = json.loads(
        encodable(json.dumps(dict(data), default=_jsonable, ensure_ascii=False)), parse_constant=_null
    )
    plain = without_colour(str(data.get("text/plain", "")))
    rich = [kind for kind in data if kind != "text/plain" and kind not in _PICTURES]
    picture = _picture(data)
    if not rich:
        return picture or text_result(plain)
    name = next((name for start, name in _NAMES.items() if any(k.startswith(start) for k in rich)), rich[0])
    if plain.startswith("<IPython.") or not plain:
        plain = str(data.get("text/markdown") or data.get("text/latex") or "")
    if not lean and (content := described(data)):
        name, plain = content
    # Scratch has no kernel, though there may be a notebook.
    unseen = "not shown, because there is no notebook" if lean else "not shown to the user"
    fate = "shown to the user" if in_kernel else unseen
    return ToolResult(
        f"[{name} {fate}]\n{cut_middle(plain, SOURCE_TEXT)}".rstrip(),
        images=picture.images if picture else (),
        displays=({"data": data, "metadata": dict(metadata)},),
    )


def _picture(data: Mapping[str, Any]) -> ToolResult | None:
    for kind in _PICTURES:
        with suppress(KeyError, TypeError, ValueError, ToolError):
            return image_result(base64.b64decode(data[kind]), "")
    return None


def _jsonable(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.tolist() if library(value) == "numpy" else str(value)


def _null(constant: str) -> None:
    """NaN and Infinity are not JSON."""
