"""A notebook file as text: its cells and their outputs, with no base64."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ...core.text import without_escapes
from ...core.tools import Shown
from .disk import decode

MAX_NOTEBOOK_BYTES = 100_000_000
MAX_OUTPUT_CHARS = 1500
BASE64_LEFT_OUT = "[base64 left out]"
NOT_LOADED = (
    "[The Shield withholds the cells' contents, since the data that it protects is not "
    "loaded and cannot be recognised. Ask the user to run the cells that load it.]"
)

_NO_OUTPUTS = "[The Shield withholds the saved outputs.]"
_SHIELD_OFF = (
    "[The cells' contents are withheld, since this notebook turns the Shield on and it is off now. "
    "Ask the user to run the cells that load and protect the data.]"
)
# In the file's JSON, at the start of a line, so that it is found in a damaged notebook too.
_PROTECTS = re.compile(r'(?:"|\\n) *%agent +protect +(?!--off)[^\s"]')
_BASE64 = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]+|[A-Za-z0-9+/]{400,}=*")


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def as_cells(data: bytes, name: str, shown: Shown) -> BinaryIO:
    """The cells, as a UTF-8 file. A damaged notebook is shown as it is, so that it can be repaired."""
    source = decode(data, name).removeprefix("\ufeff")
    why = {"outline": NOT_LOADED, "everything": ""}.get(shown, _NO_OUTPUTS)
    if shown in ("suspect", "everything") and _PROTECTS.search(source):
        shown, why = "outline", _SHIELD_OFF
    try:
        cells = json.loads(source)["cells"]
        parts = [part for number, cell in enumerate(cells, 1) for part in _cell(number, cell, shown)]
        text = "\n".join([why, *parts] if why else parts)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        text = f"[Not a valid version 4 notebook ({type(error).__name__}: {error}). Its raw text:]\n{source}"
        if why:
            text = f"[Not a valid version 4 notebook, so its outputs cannot be told from the rest.]\n{why}"
    return io.BytesIO(without_base64(text).encode(errors="replace"))


def without_base64(text: str) -> str:
    return _BASE64.sub(BASE64_LEFT_OUT, text)


def cell_lines(heading: str, source: str, outputs: Iterable[str], shown: Shown, most: int) -> Iterator[str]:
    """A cell as the model reads it, from a file or from the open page. Each output is cut to `most`."""
    yield f"--- cell {heading} ---"
    if shown != "outline":
        yield source
    for output in outputs if shown == "everything" else ():
        text = without_base64(output).rstrip()
        yield "--- output ---"
        yield text if len(text) <= most else f"{text[:most]} [output cut]"


def _cell(number: int, cell: Mapping[str, Any], shown: Shown) -> Iterator[str]:
    source = "".join(cell["source"]).removesuffix("\n")
    outputs = (without_escapes(_output(output)) for output in cell.get("outputs", ()))
    return cell_lines(f"{number} ({cell['cell_type']})", source, outputs, shown, MAX_OUTPUT_CHARS)


def _output(output: Mapping[str, Any]) -> str:
    if output["output_type"] == "stream":
        return "".join(output["text"])
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    others = " ".join(f"[{kind}]" for kind in data if kind != "text/plain")
    return f"{others}\n{''.join(data.get('text/plain', ''))}".lstrip("\n")
