"""What a call computed, apart from how we put it to the model. Recordings depend on this exact layout."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact
from ..core.text import encodable
from ..core.tools import FinishedCall, ToolResult
from ..workspace.inspection import spell
from .recording import RecordedCall
from .steady import steady
from .variables import size

Scrub = Callable[[str], str]

# Its ids and offsets belong to one window, and the result that it reads from is compared whole.
READS_BACK = "ReadResult"
DESCRIBES = "DescribeData"

_KEPT_CHARACTERS = 8_000
_DIFF_LINES = 40
_ENDS = 2_000
_FIGURE = re.compile(r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")|(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]?\d+)?""")
_WITHHELD = re.compile(r"\[withheld\b[^\[\]\n]*\]")


def written(finished: FinishedCall, text: str, scrub: Scrub) -> RecordedCall:
    """The call as a recording holds it, with `text` as its result."""
    proposed = _parsed(finished.call.arguments)
    arguments = proposed if finished.edited is None else dict(finished.edited)
    whole = steady(text, json.dumps(arguments))
    kept = _cut(_trimmed(storable(whole, scrub)))
    return RecordedCall(
        tool=storable(finished.call.name, scrub),
        arguments=storable(arguments, scrub),
        edited=arguments != proposed,
        rewritten=None if finished.rewritten is None else storable(dict(finished.rewritten), scrub),
        status="error" if finished.status == "interrupted" else finished.status,
        result=kept,
        sha256="" if kept == whole or finished.status == "denied" else digest(whole),
    )


def computed(finished: FinishedCall, *, ran: bool) -> str:
    """A result as it is compared: its artifacts if it has any, since its text has our hints and layout."""
    tool, result = finished.tool, finished.result
    if finished.status == "denied":
        return result.value
    if not (tool and ran) or tool.name in (READS_BACK, DESCRIBES):
        return ""
    # Code that only drew is withheld too, and its result is then all in our words.
    if is_withheld(finished) or (finished.unsent and tool.python):
        return _passed(finished)
    if tool.group in ("custom", "mcp"):
        return result.value  # Their words are the user's, and may say more than what is shown.
    if tool.python or tool.name in ("RunCell", "Scratch"):
        return "\n".join(outputs(result, _output))
    if tool.name == "Glob":
        # No sizes, since a notebook's changes whenever it is saved. What lies above is named in full.
        names = re.sub(r"\t.*", "", result.value)
        return re.sub(
            r"(?m)^(?:\.\./)+", lambda up: Path(up[0]).resolve().as_posix().rstrip("/") + "/", names
        )
    if tool.name == "Agent":
        return result.value if result.is_error else ""
    if tool.capability == "write" or any(item.get("kind") == "error" for item in result.artifacts):
        return ""
    if tables := _of_kind(result, "table"):
        # SQL promises no order unless it asks for one.
        any_order = not re.search(r"(?i)order(?:\s|\\[nrt])+by", finished.call.arguments)
        return "\n".join(_table(each, any_order=any_order) for each in tables)
    if pictures := _of_kind(result, "image"):
        return "\n".join(f"picture {digest(each['data'])[:16]}" for each in pictures)
    return result.value


def outputs(result: ToolResult, layout: Callable[[Artifact], str]) -> Iterator[str]:
    """What Python printed and showed. A text with a title is a note of ours."""
    for item in result.artifacts:
        if item.get("kind") != "text":
            yield layout(item)
        elif not item.get("title"):
            yield _uncut(item["payload"]["text"], result.value)
    for display in result.displays:
        data = display["data"]
        plain = str(data.get("text/plain", ""))
        if plain and not plain.startswith("<IPython."):
            yield plain
        elif text := data.get("text/markdown") or data.get("text/latex"):
            yield str(text)


def is_withheld(finished: FinishedCall) -> bool:
    """Whether the Shield put the model's text in the place of what the call showed, pictures aside."""
    return any(
        each.get("kind") != "image" and each not in finished.result.artifacts for each in finished.unsent
    )


def bare_lines(text: str) -> list[str]:
    """The words of each line, without a table's layout or the Shield's reasons."""
    lines = (_WITHHELD.sub("[withheld]", line).replace("|", " ").split() for line in text.split("\n"))
    return [" ".join(words) for words in lines if words and words != ["[withheld]"]]


def is_drawn(result: ToolResult) -> bool:
    """Whether it shows something that no text of it stands for."""
    return bool(result.images or result.displays or _of_kind(result, "image"))


def figures(result: ToolResult, scrub: Scrub, *, cells: bool = True) -> list[str]:
    """The numbers and quoted labels in a description, which stay when its words change."""
    rows = (row for table in _of_kind(result, "table") if cells for row in table["rows"])
    labels = " ".join(repr(cell) for row in rows for cell in row if isinstance(cell, str))
    return figures_in(storable(f"{result.value}\n{labels}", scrub))


def figures_in(text: str) -> list[str]:
    return _FIGURE.findall(text)


def first_missing(recorded: Sequence[str], now: Sequence[str]) -> str:
    """The first of the recorded figures that is gone. A later release may give more between them."""
    rest = iter(now)
    return next((figure for figure in recorded if figure not in rest), "")


def call_difference(then: RecordedCall, now: RecordedCall) -> str:
    """Why the call was not the recorded one, whatever its result."""
    if now.status == "denied":
        return f"{now.tool} ran when this was recorded, and now it did not. {now.result}"
    if now.edited:
        return f"You edited the {now.tool} call, so it is not the one that was recorded."
    if now.rewritten != then.rewritten:
        before, after = (
            json.dumps(c.rewritten or c.arguments, indent=1, ensure_ascii=False) for c in (then, now)
        )
        return f"Hooks gave {now.tool} other arguments than in the recording.\n{diff(before, after)}"
    return ""


def result_difference(then: RecordedCall, now: RecordedCall) -> str:
    if now.result != then.result:
        return f"The result of {now.tool} differs from the recorded one.\n{diff(then.result, now.result)}"
    if now.sha256 != then.sha256:
        return (
            f"The result of {now.tool} differs in a part that the recording holds only a digest of: "
            "the middle of a long result, spaces at the end of a line, or protected data."
        )
    return ""


def storable(value: Any, scrub: Scrub) -> Any:
    """JSON with every string scrubbed, and no half of a surrogate pair."""
    if isinstance(value, dict):
        return {storable(key, scrub): storable(item, scrub) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, scrub) for item in value]
    return encodable(scrub(value)) if isinstance(value, str) else value


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def diff(then: str, now: str) -> str:
    lines = difflib.unified_diff(then.split("\n"), now.split("\n"), "recorded", "now", n=1, lineterm="")
    shown = [line for line in lines if not line.startswith("@@")]
    more = [f"... and {len(shown) - _DIFF_LINES:,} more lines"] if len(shown) > _DIFF_LINES else []
    return "\n".join([*(line[:_KEPT_CHARACTERS] for line in shown[:_DIFF_LINES]), *more])


def _passed(finished: FinishedCall) -> str:
    """Those lines of the filtered text that came from the call. `unsent` only tells them from ours."""
    shown = ToolResult("", artifacts=finished.unsent)
    printed = "\n".join(outputs(shown, _output))
    lines, cells = set(bare_lines(printed)), {"(index)"}
    for table in _of_kind(shown, "table"):
        names = [column["name"] for column in table["columns"]]
        cells.update(word for row in (names, *table["rows"]) for cell in row for word in spell(cell).split())
    passed = bare_lines(finished.result.value)
    ours = [not ("[withheld]" in line or line in lines or cells.issuperset(line.split())) for line in passed]
    # An artifact lacks the middle of a long text, so there only the last lines can be told to be ours.
    first = len(ours) - ours[::-1].index(False) if len(printed) > _KEPT_CHARACTERS and not all(ours) else 0
    return "\n".join(line for at, line in enumerate(passed) if at < first or not ours[at])


def _of_kind(result: ToolResult, kind: str) -> list[Mapping[str, Any]]:
    return [item["payload"] for item in result.artifacts if item.get("kind") == kind]


def _output(item: Artifact) -> str:
    payload = item["payload"]
    match item.get("kind"):
        case "table":
            return _table(payload)
        case "error":
            return f"{payload['name']}: {payload['message']}"
        case kind:
            return f"[{kind}]"


def _table(table: Mapping[str, Any], *, any_order: bool = False) -> str:
    def spelled(cell: object) -> str:
        # The last digits of a sum depend on the order in which threads add it up.
        return json.dumps(float(f"{cell:.10g}") if isinstance(cell, float) else cell, ensure_ascii=False)

    rows = [", ".join(map(spelled, row)) for row in table["rows"]]
    names = ", ".join(column["name"] for column in table["columns"])
    return "\n".join(
        [
            f"{size(table['total_rows'], table['total_columns'])}: {names}",
            *(sorted(rows) if any_order else rows),
        ]
    )


def _uncut(shown: str, value: str) -> str:
    """An artifact has only the ends of a long text. The model's text has what lies between them."""
    start = value.find(shown[:_ENDS]) if shown not in value else -1
    end = value.rfind(shown[-_ENDS:]) if start >= 0 else -1
    return value[start : end + _ENDS] if end >= start >= 0 else shown


def _parsed(arguments: str) -> Any:
    try:
        value = json.loads(arguments.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


def _trimmed(text: str) -> str:
    """Editors strip such spaces, and YAML would put the whole text on one line to protect them."""
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _cut(text: str) -> str:
    if len(text) <= _KEPT_CHARACTERS:
        return text
    half = _KEPT_CHARACTERS // 2
    return f"{text[:half].rstrip()}\n[... the middle is left out ...]\n{text[-half:]}"
