"""A call's artifacts and displays in the order in which it showed them, and as a notebook's outputs."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from typing import Any, TypeAlias

from ..core.events import ToolFinished
from .characters import harmless

Bundle: TypeAlias = tuple[dict[str, Any], dict[str, Any]]
Shown: TypeAlias = Mapping[str, Any]

MIME_TYPE = "application/vnd.codeagent.turn+json"

_PLOTLY = "application/vnd.plotly.v1+json"
# In Jupyter itself it stays a line of text, so that opening a notebook fetches nothing.
_PLOTLY_SCRIPT = """(function (place, figure, address) {
  if (document.getElementById("jupyter-config-data")) return;
  (window.codeagentPlotly ??= new Promise(function (loaded) {
    document.head.append(Object.assign(document.createElement("script"), { src: address, onload: loaded }));
  })).then(function () { place.textContent = ""; Plotly.newPlot(place, figure); });
})"""
_ALTAIR_SPEC = re.compile(r"\}\)\((\{.*\}), \{[^\n]*\}\);\s*</script>\s*\Z")


def in_order(result: ToolFinished) -> list[Shown]:
    """js/src/components/display.ts has the same."""
    placed = [(at + 0.5, item) for at, item in enumerate(result.artifacts)]
    shown = [*placed, *((each.get("after", len(placed)), each) for each in result.displays)]
    return [item for _, item in sorted(shown, key=lambda pair: pair[0])]


def is_display(item: Shown) -> bool:
    return "schema" not in item and "data" in item


def name_of(display: Shown) -> str:
    """What stands for it where it cannot be drawn, as in LaTeX. A lone script has nothing to draw."""
    data = display["data"]
    html, plain = str(data.get("text/html", "")), str(data.get("text/plain", ""))
    if isinstance(figure := data.get(_PLOTLY), dict):
        return _chart("Plotly", figure.get("layout"))
    if spec := next((data[kind] for kind in data if kind.startswith("application/vnd.vega")), None):
        return _chart("Vega", spec)
    if plain.startswith("alt.") and (found := _ALTAIR_SPEC.search(html)):
        try:
            return _chart("Altair", json.loads(found[1]))
        except ValueError:
            return _chart("Altair", None)
    if plain.startswith("<IPython.") or not plain:
        return harmless(str(data.get("text/markdown") or data.get("text/latex") or plain))
    return harmless(plain)


def _chart(library: str, settings: object) -> str:
    title = settings.get("title") if isinstance(settings, dict) else None
    title = title.get("text") if isinstance(title, dict) else title
    return harmless(f"[{library} chart: {title}]" if title else f"[{library} chart]")


def _plotly_html(figure: object, name: str) -> str:
    """Plotly gives Jupyter only its own format, which an export to HTML leaves out."""
    version = importlib.import_module("plotly.offline").get_plotlyjs_version()
    given = json.dumps([figure, f"https://cdn.plot.ly/plotly-{version}.min.js"], separators=(",", ":"))
    arguments = "document.currentScript.previousElementSibling, ..." + given.replace("<", "\\u003c")
    return f"<div>{escape(name)}</div><script>{_PLOTLY_SCRIPT}({arguments})</script>"


def as_bundle(item: Shown) -> Bundle:
    """A display or a picture, as an ordinary output."""
    if is_display(item):
        data = dict(item["data"])
        if name := name_of(item):
            data["text/plain"] = name
        if _PLOTLY in data and data.keys() <= {_PLOTLY, "text/plain"}:
            with suppress(ImportError):
                data["text/html"] = _plotly_html(data[_PLOTLY], name)
        return data, dict(item.get("metadata") or {})
    image = item["payload"]
    kind, alt = image["media_type"], harmless(image["alt"] or item["title"] or "Image")
    size = {"width": round(image["width"])} if image.get("width") else {}
    # The mark tells it from a display, for the style sheet and for `keep`.
    return {kind: image["data"], "text/plain": f"[{alt}]"}, {kind: size | {"alt": alt}, MIME_TYPE: {}}


def as_output(bundle: Bundle) -> dict[str, Any]:
    return {"output_type": "display_data", "data": bundle[0], "metadata": bundle[1]}
