"""Checks a turn of format 1, which holds results as that release put them to the model.

Its wording is frozen here, so that today's may be anything.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..core.artifacts import Artifact
from ..core.text import counted
from ..core.tools import FinishedCall, ToolResult
from ..workspace.inspection import by_type, cell, is_frame, plain_data, spell
from .recording import RecordedCall
from .results import (
    DESCRIBES,
    Scrub,
    bare_lines,
    computed,
    figures_in,
    first_missing,
    is_withheld,
    outputs,
    result_difference,
    written,
)
from .variables import columns, size, values

_REMARK = (
    r"Hint: .*|(?:Changes made before the error remain\. )?Call RunPython again now, with corrected code\."
    r"|Warning: No row matches .* The values of .*|If you meant one of those values, call RunPython .*"
    r"|The code ran and printed nothing\.|\[Only the last \d+ of \d+ pictures are attached\]"
    r"|\[The Shield (?:withheld protected|does not send|keeps that) .*\]|Groups left out: .*"
    r"|.*\. The Shield is strict, so only the user sees .*"
    r"|\[(?:Plotly chart|Vega chart|Widget|HTML|SVG image|Markdown|LaTeX) (?:shown to|not shown,) .*\]"
)
_REMARKS = re.compile(rf"(?:^|\n)(?:{_REMARK})$", re.MULTILINE)
_LAST_REMARKS = re.compile(rf"(?:\n(?:{_REMARK}))+\Z")
_LEFT_OUT = re.compile(r"\[withheld\]|the middle is left out|^Exit code")
_CUT_LINES = re.compile(r"^.*\n\[\.\.\. the middle is left out \.\.\.\]\n.*", re.MULTILINE)
_PICTURES = re.compile(r"^\[(?:Plot|Image) shown to the user.*\]$", re.MULTILINE)
_SIZE = re.compile(r"([\d,]+) (?:rows? x ([\d,]+) columns?|values?)")
_FRAMING = re.compile(
    rf"^(?:\w+, {_SIZE.pattern}|\(.* more rows? not shown\)|Line \d+(?:, in \S+)?: .*)$|{_PICTURES.pattern}",
    re.MULTILINE,
)
_COUNTS = re.compile(r"(?:^|most often |, )(.+?) \(([\d,]+)\)(?=, |$)")
_SHIELDED_COUNTS = re.compile(r"""('.*?'|".*?") in ([\d,]+) rows""")
_WHOLE_UP_TO_ROWS, _FIRST_ROWS, _TABLE_CHARACTERS = 60, 10, 6_000


def difference(then: RecordedCall, finished: FinishedCall, scrub: Scrub, *, ran: bool) -> str:
    """How the result differs from the recorded one. `description_difference` checks DescribeData."""
    tool, result = finished.tool, finished.result
    if not (tool and result_difference(then, written(finished, result.value, scrub))):
        return ""
    if finished.unsent and (tool.python or tool.name == "Bash"):
        # That release told the model all that its scan let pass, which must still be in the output.
        whole = ToolResult("", artifacts=(*finished.unsent, *result.artifacts))
        printed = outputs(whole, partial(_as_then, then.result, iter(_PICTURES.findall(then.result))))
        here = set(bare_lines(scrub("\n".join(printed))))
        told = bare_lines(_FRAMING.sub("", _REMARKS.sub("", _CUT_LINES.sub("", then.result))))
        gone = next((line for line in told if line not in here and not _LEFT_OUT.search(line)), "")
        return gone and f"The result of {tool.name} differs from the recorded one, which has: {gone}"
    if is_withheld(finished) and tool.name != DESCRIBES:
        lines = bare_lines(_FRAMING.sub("", _REMARKS.sub("", then.result)))
        now = written(finished, computed(finished, ran=ran), scrub)
        return result_difference(
            then.model_copy(update={"result": "\n".join(lines), "sha256": now.sha256}), now
        )
    if not (ran and (tool.python or tool.name in ("RunCell", "Aggregate"))):
        text = computed(finished, ran=ran)
        return result_difference(then, written(finished, text, scrub)) if text else ""
    shown = outputs(result, partial(_as_then, then.result, iter(_PICTURES.findall(then.result))))
    text = _REMARKS.sub("", "\n".join(shown))
    if then.sha256:
        # The digest covers the remarks, and where the middle was cut depends on them.
        remarks = _LAST_REMARKS.search(then.result)
        return result_difference(then, written(finished, text + (remarks[0] if remarks else ""), scrub))
    bare = _REMARKS.sub("", then.result).strip("\n")
    for display in outputs(ToolResult("", displays=result.displays), str):
        # It stood among the other outputs, and a result no longer says where.
        line = re.compile(rf"(?m)^{re.escape(display)}$\n?")
        if line.search(bare):
            bare, text = (line.sub("", each, 1).strip("\n") for each in (bare, text))
    if tool.name == "RunCell":
        # Jupyter now decides when a figure is drawn, and the line for one says nothing of its data.
        bare, text = (re.sub(rf"(?m){_PICTURES.pattern}\n?", "", each).strip("\n") for each in (bare, text))
    now = written(finished, text.strip("\n"), scrub)
    return result_difference(then.model_copy(update={"result": bare, "sha256": now.sha256}), now)


def outline_holds(then: str, now: str) -> bool:
    heading, _, names = then.partition(": ")
    words = re.findall(r"\w+", re.sub(r" and [\d,]+ more$", "", names))
    return now.startswith(size(*_size(heading))) and all(word in now for word in words)


def description_difference(then: RecordedCall, now: Sequence[str], namespace: Mapping[str, Any]) -> str:
    """Each figure that DescribeData gave is checked against the variable, or else against those of `now`."""
    name = str((then.rewritten or dict(then.arguments))["name"])  # type: ignore[arg-type]
    heading, *lines = then.result.split("\n")
    data = plain_data(namespace.get(name))
    if data is None or lines[:1] != ["Columns:"]:
        untrue = first_missing(figures_in(then.result), now) and then.result
    elif _size(heading) != (data.shape if is_frame(data) else (len(data), 1)):
        untrue = heading
    else:
        untrue = next(_untrue_lines(lines[1:], data, shielded="Its rows are protected" in heading), "")
    return untrue and f"`{name}` is not as {DESCRIBES} gave it when this was recorded:\n{untrue[:2_000]}"


def _as_then(recorded: str, pictures: Iterator[str], item: Artifact) -> str:
    payload = item["payload"]
    if item.get("kind") == "error":
        return str(payload["traceback"])
    if item.get("kind") != "table":
        return next(pictures, "[Plot shown to the user]")
    total, width = payload["total_rows"] or 0, payload["total_columns"]
    rows = payload["rows"][: None if total <= _WHOLE_UP_TO_ROWS else _FIRST_ROWS]
    names = " | ".join(column["name"] for column in payload["columns"])
    if recorded.startswith(names):  # Only Aggregate gave no size, and four digits.
        short = ([float(f"{v:.4g}") if type(v) is float else v for v in row] for row in payload["rows"])
        return "\n".join([names, *(" | ".join(str(v).removesuffix(".0") for v in row) for row in short)])
    # An artifact does not say of which class a table was, or how its labels were written.
    sizes = (line for line in recorded.split("\n") if re.fullmatch(rf"\w+, {_SIZE.pattern}", line))
    first = next((line for line in sizes if _size(line) == (total, width)), size(total, width))
    heading = next((line for line in recorded.split("\n") if _words(line) == _words(names)), names)
    lines = [" | ".join(map(spell, row)) for row in rows]
    if sum(map(len, lines)) > _TABLE_CHARACTERS:
        lines = [" | ".join(spell(value, 80) for value in row) for row in rows]
    while len(lines) > 1 and sum(map(len, lines)) > _TABLE_CHARACTERS:
        lines.pop()
    if more := total - len(lines):
        lines.append(f"({counted(more, 'more row')} not shown)")
    return "\n".join([first, heading, *lines])


def _words(heading: str) -> list[str]:
    return re.findall(r"\w+", heading.replace("(index)", ""))


def _size(text: str) -> tuple[int, int]:
    found = _SIZE.search(text)
    return (_count(found[1]), _count(found[2] or "1")) if found else (-1, -1)


def _count(text: str) -> int:
    return int(text.replace(",", ""))


def _untrue_lines(lines: list[str], data: Any, *, shielded: bool) -> Iterator[str]:
    end = lines.index("First rows:") if "First rows:" in lines else len(lines)
    listed = [line for line in lines[:end] if line.startswith("- ") and "(" in line]
    listed = [line for line in listed if not (shielded and re.search(r" index, [\w-]+\): ", line))]
    for line, (label, column) in zip(listed, columns(data), strict=False):
        start = next((text for text in (f"- {label} (", f"- {label!r} (") if line.startswith(text)), "")
        facts = line[len(start) :].partition("): ")[2]
        renamed = is_frame(data) and not start
        if renamed or not (_shielded_facts_hold if shielded else _facts_hold)(facts, column, line):
            yield line
    head = data.head(5) if hasattr(data, "head") else data.slice(0, 5)
    first = [values(column) for _, column in columns(head)][: len(listed)]
    for line, row in zip(lines[end + 2 :], zip(*first, strict=True), strict=False):
        # A cell with a bar in it is quoted, and such a row is left to the figures above.
        if "'" not in line and not all(map(_is_cell, line.split(" | ")[-len(row) :], row)):
            yield line


def _is_cell(text: str, value: Any) -> bool:
    now = _spelled(value)
    return now in (text, f"{text} 00:00:00") or (text, now) == ("null", "NaN") or text.endswith("…")


def _spelled(value: Any, limit: int = 300) -> str:
    return spell(cell(value, by_type), limit)


def _present(column: Any) -> Counter[Any]:
    """Called only where DescribeData found the values safe to count."""
    counts = Counter(values(column))
    for value in [each for each in counts if type(each) is not int and cell(each, by_type) in (None, "NaN")]:
        del counts[value]
    return counts


def _mean(counts: Counter[Any]) -> float:
    return math.fsum(float(value) * count for value, count in counts.items()) / counts.total()


def _checked(check: Callable[[str, Any, str], bool]) -> Callable[[str, Any, str], bool]:
    def holds(facts: str, column: Any, line: str) -> bool:
        try:
            return not facts or facts.startswith("in a sample") or check(facts, column, line)
        except (TypeError, ValueError, ArithmeticError):
            return False  # The column holds another kind of value now.

    return holds


@_checked
def _facts_hold(facts: str, column: Any, line: str) -> bool:
    counts = _present(column)
    missing = re.match(r"([\d,]+) missing(?:; |$)", facts)
    if len(column) - counts.total() != (_count(missing[1]) if missing else 0):
        return False
    facts = facts[missing.end() if missing else 0 :]
    if facts == "all distinct":
        return len(counts) == counts.total()
    if facts.endswith(")"):
        distinct, _, commonest = facts.rpartition(" distinct, most often ")
        given = {(label, _count(count)) for label, count in _COUNTS.findall(commonest)}
        now = {(_spelled(value, 40), count) for value, count in counts.items()}
        return given <= now and len(counts) == (_count(distinct) if distinct else len(given))
    ends, _, mean = facts.partition(", mean ")
    if ends and ends != f"{_spelled(min(counts), 40)} to {_spelled(max(counts), 40)}":
        return False
    tolerance = 1e-5 if "32)" in line else 1e-9
    if mean in ("", "NaN", "inf", "-inf") or mean == _spelled(_mean(counts)):
        return True
    return math.isclose(float(mean), _mean(counts), rel_tol=tolerance)


@_checked
def _shielded_facts_hold(facts: str, column: Any, line: str) -> bool:
    counts = _present(column)
    counts.pop("", None)
    claims = {"missing": len(column) - counts.total(), "distinct": len(counts)}
    if any(
        _count(n) != claims[word] for n, word in re.findall(r"(?:^|; )([\d,]+) (missing|distinct)", facts)
    ):
        return False
    if found := re.search(r"range (\S+) to (\S+); mean (\S+)$", facts):
        low, high, mean = map(float, found.groups())
        rounded = {float(f"{float(value):.4g}") for value in counts}
        return {low, high} <= rounded and mean == float(f"{_mean(counts):.4g}")
    if found := re.search(r"years (\d+) to (\d+)$", facts):
        return all(any(year in str(value) for value in counts) for year in found.groups())
    now = {(repr(str(value)[:60]), count) for value, count in counts.items()}
    return {(label, _count(count)) for label, count in _SHIELDED_COUNTS.findall(facts)} <= now
