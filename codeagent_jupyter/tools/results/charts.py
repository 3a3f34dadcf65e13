"""What a Plotly chart, a Vega-Lite chart or an HTML table shows, as text for the model.

No text is ever cut, which could leave half of a secret that the Guard then would not know.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from html.parser import HTMLParser
from itertools import islice
from typing import Any

from ...core.text import counted

MOST_CHARACTERS = 4_000
_MOST_VALUES = 12
_MOST_CELLS = 30
_MOST_ROWS = 60
_LONGEST = 200

_PLOTLY_ARRAYS = "x y z labels values r theta lat lon locations open high low close value"
_TYPECODES = {"f8": "d", "f4": "f", "i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I"}
_PLOTLY_HTML = re.compile(r'Plotly\.newPlot\(\s*"[^"]*",\s*')
_ALTAIR_HTML = re.compile(r'\}\)\((?=\{\s*")')
_COMMA = re.compile(r"\s*,\s*")


def described(data: Mapping[str, Any]) -> tuple[str, str] | None:
    """The name and the content of what a MIME bundle draws, or None if it is none of these."""
    try:
        name, lines = _read(data)
        kept, room = [], MOST_CHARACTERS
        for line in lines:
            if (room := room - len(line) - 1) < 0:
                kept.append("(The rest is left out.)")
                break
            kept.append(line)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return None  # Any code can display any bundle.
    return (name, "\n".join(kept)) if kept else None


def _read(data: Mapping[str, Any]) -> tuple[str, Iterable[str]]:
    for kind, content in data.items():
        if kind.startswith("application/vnd.plotly"):
            return "Plotly chart", _plotly(content["data"], content.get("layout", {}))
        if kind.startswith("application/vnd.vegalite"):
            return "Altair chart", _vega_lite(content, {}, content.get("datasets", {}))
    page, decode = str(data.get("text/html", "")), json.JSONDecoder().raw_decode
    # After the library itself, which the page may hold.
    if found := _PLOTLY_HTML.search(page, page.rfind('class="plotly-graph-div')):
        traces, end = decode(page, found.end())
        comma = _COMMA.match(page, end)
        return "Plotly chart", _plotly(traces, decode(page, comma.end())[0] if comma else {})
    if "vegaEmbed" in page and (found := _ALTAIR_HTML.search(page)):
        spec = decode(page, found.end())[0]
        return "Altair chart", _vega_lite(spec, {}, spec.get("datasets", {}))
    # Any other object has text of its own, as a dataframe does.
    is_mute = re.fullmatch(r"(<[^\n]*(object| at 0x\w+)>)?", str(data.get("text/plain", "")))
    return "Table", _table(page) if is_mute and "<table" in page else ()


def _plotly(traces: list[dict[str, Any]], layout: Mapping[str, Any]) -> Iterator[str]:
    if title := _title(layout):
        yield f"Title: {title}"
    for key, axis in layout.items():
        if re.fullmatch(r"[xy]axis\d*|legend", key):
            facts = [_title(axis), "log scale" * (axis.get("type") == "log")]
            if "range" in axis:
                facts.append(
                    f"{'exponents' if axis.get('type') == 'log' else 'range'} {_values(axis['range'])}"
                )
            if any(facts):
                yield f"{key}: {', '.join(filter(None, facts))}"
    if notes := [each["text"] for each in layout.get("annotations", ()) if "text" in each]:
        yield f"Annotations: {_values(notes)}"
    yield f"{len(traces):,} series" + (f", barmode {_word(layout['barmode'])}" if "barmode" in layout else "")
    for trace in traces:
        kind = " ".join(
            _word(trace[key]) for key in ("type", "mode", "histfunc", "histnorm") if trace.get(key)
        )
        name = f' "{_word(trace["name"])}"' if trace.get("name") else ""
        axes = [_word(trace[key]) for key in ("xaxis", "yaxis") if trace.get(key, "x") not in ("x", "y")]
        arrays = (f"{key}: {_values(_array(trace[key]))}" for key in _PLOTLY_ARRAYS.split() if key in trace)
        yield "; ".join([f"- {kind or 'scatter'}{name}" + f" on {', '.join(axes)}" * bool(axes), *arrays])


def _array(given: Any) -> list[Any]:
    """Plotly packs a numpy array as base64."""
    if isinstance(given, dict):
        return list(memoryview(base64.b64decode(given["bdata"])).cast(_TYPECODES[given["dtype"]]))  # type: ignore[call-overload]
    if not isinstance(given, list):
        return [given]
    return [item for each in given for item in (_array(each) if isinstance(each, list | dict) else [each])]


def _vega_lite(
    spec: Mapping[str, Any], outer: Mapping[str, Any], datasets: Mapping[str, Any]
) -> Iterator[str]:
    """A view takes its data, transforms and channels from those around it."""
    if title := _title(spec):
        yield f"Title: {title}"
    facet = spec.get("facet", {})
    channels = {**outer.get("encoding", {}), **({"facet": facet} if "field" in facet else facet)}
    view = {
        "data": spec.get("data") or outer.get("data") or {},
        "transform": [*outer.get("transform", ()), *spec.get("transform", ())],
        "encoding": channels | spec.get("encoding", {}),
    }
    inner = [each for key in ("layer", "concat", "hconcat", "vconcat") for each in spec.get(key, ())]
    for each in [*inner, *([spec["spec"]] if "spec" in spec else [])]:
        yield from _vega_lite(each, view, datasets)
    if "mark" not in spec:
        return
    mark = _word(spec["mark"]["type"] if isinstance(spec["mark"], dict) else spec["mark"])
    rows = datasets.get(view["data"].get("name"), view["data"].get("values"))
    steps = [_word(key) for step in view["transform"] for key in islice(step, 1)]
    source = f", from {counted(len(rows), 'row')}" if isinstance(rows, list) else ""
    yield f"Mark: {mark}{source}" + f", after {', '.join(steps)}" * bool(steps)
    for name, channel in view["encoding"].items():
        if isinstance(channel, dict) and ("field" in channel or "aggregate" in channel):
            yield f"- {_word(name)}: {_channel(channel, [] if steps or not source else rows)}"


def _channel(channel: Mapping[str, Any], rows: list[Any]) -> str:
    """The browser does any arithmetic, so only a field that is drawn as it is has its values told."""
    field = channel.get("field", "")
    how = [
        "bin" if key == "bin" else channel[key]
        for key in ("aggregate", "timeUnit", "bin")
        if channel.get(key)
    ]
    facts = [f"{' '.join(map(_word, how))}({_word(field)})" if how else _word(field), channel.get("type")]
    if title := _title(channel) or _title(channel.get("axis") or channel.get("legend") or {}):
        facts.append(f'titled "{title}"')
    if scale := (channel.get("scale") or {}).get("type"):
        facts.append(f"{_word(scale)} scale")
    said = ", ".join(map(_word, filter(None, facts)))
    if how or not rows or not isinstance(field, str):
        return said
    if not any(field in row for row in rows):
        return said if re.search(r"[.\[\\]", field) else f"{said}; the data has no such field"
    return f"{said}; {_values([row.get(field) for row in rows])}"


def _title(holder: Mapping[str, Any]) -> str:
    title = holder.get("title") or ""
    title = title.get("text") or "" if isinstance(title, dict) else title
    return _word(" ".join(title) if isinstance(title, list) else title)


def _values(values: list[Any]) -> str:
    if len(values) <= _MOST_VALUES:
        return ", ".join(map(_word, values)) or "no values"
    present = [each for each in values if each is not None and each == each]
    said = counted(len(values), "value")
    if missing := len(values) - len(present):
        said += f" ({missing:,} missing)"
    if present and all(isinstance(each, int | float) for each in present):
        return f"{said} from {_word(min(present))} to {_word(max(present))}"
    labels = list(dict.fromkeys(map(_word, present)))
    if len(labels) <= _MOST_VALUES:
        return f"{said} among {', '.join(labels)}" if labels else said
    return f"{said}, {len(labels):,} different: {', '.join(labels[:3])}, …, {labels[-1]}"


def _word(value: object) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else "missing" if value is None else str(value)
    return text if len(text) <= _LONGEST else f"[{len(text):,} characters]"


def _table(page: str) -> Iterator[str]:
    """As it is formatted, and without what it hides."""
    *rows, rest = page.split("</tr>", _MOST_ROWS + 1)
    more = rest.count("</tr>")
    reader = _TableReader()
    reader.feed("</tr>".join(rows) if more else page)
    yield f"{counted(len(rows) + more, 'row')}, headings included"
    for row in filter(None, reader.rows):
        cells = [_word(" ".join(cell.split())) for cell in row[:_MOST_CELLS]]
        yield " | ".join(cells) + f" | and {len(row) - _MOST_CELLS:,} more" * (len(row) > _MOST_CELLS)
    if more:
        yield f"({counted(more, 'more row')} not shown)"


class _TableReader(HTMLParser):
    """A merged cell is repeated, so that every value stands under its heading."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = [[]]
        self._spans: tuple[int, int] | None = None
        self._text = ""
        self._above: dict[int, tuple[str, int]] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th", "caption"):
            given = dict(attrs)
            self._spans, self._text = (int(given.get("rowspan") or 1), int(given.get("colspan") or 1)), ""
        elif tag == "br":
            self._text += " "

    def handle_data(self, data: str) -> None:
        self._text += data if self._spans else ""

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "caption") and self._spans:
            (down, across), row, self._spans = self._spans, self.rows[-1], None
            while (above := self._above.get(len(row))) and above[1] >= len(self.rows):
                row.append(above[0])
            for _ in range(min(across, 10_000)):
                self._above[len(row)] = (self._text, len(self.rows) + down - 1)
                row.append(self._text)
