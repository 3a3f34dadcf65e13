"""Notice a label that the model guessed. `frame.sex == "Male"` raises nothing where the data says "male"."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ...core.tools import MayTell
from ...workspace.inspection import column_labels, listing, plain_data
from .program import Program
from .statistics import few_labels

MAX_WARNINGS = 3
# Without this, a small model reads the warning and still reports the mean of no rows.
TRY_A_LABEL = "If you meant one of those values, call RunPython again now, with corrected code."


class Known(NamedTuple):
    labels: list[str]
    sentence: str


@contextmanager
def noting_guesses(
    program: Program, namespace: Mapping[str, Any], may_tell: MayTell, warn: Callable[[str], None]
) -> Iterator[None]:
    """Around the run. A label that is there before it or after it is one that the code removed or made."""

    def is_absent(column: str, text: str) -> bool:
        held = _labels_by_frame(column, program.source, namespace).values()
        return all(labels is not None and text not in labels for labels in held)

    compared = dict.fromkeys(pair for s in program.steps for node in ast.walk(s) for pair in _compared(node))
    guesses = [
        (column, text, known.sentence)
        for column, text in compared
        if (known := known_labels(column, program.source, namespace, may_tell)) and is_absent(column, text)
    ]
    try:
        yield
    finally:
        for column, text, values in guesses[:MAX_WARNINGS]:
            if is_absent(column, text):
                warn(f"Warning: No row matches {text!r:.80}. {values}")


def known_labels(column: str, source: str, namespace: Mapping[str, Any], may_tell: MayTell) -> Known | None:
    """The column's labels, in a frame that `source` names. Values that do not repeat are no labels."""
    for frame, labels in _labels_by_frame(column, source, namespace).items():
        repeat = labels and 2 * len(labels) <= len(plain_data(namespace[frame]))
        if repeat and (told := [label for label in labels or () if may_tell(frame, column, label)]):
            listed = listing(told, len(told)) + ("" if told == labels else ", and some that are withheld")
            return Known(told, f"The values of {frame}[{column!r}] are: {listed}.")
    return None


def _labels_by_frame(column: str, source: str, namespace: Mapping[str, Any]) -> dict[str, list[str] | None]:
    """None where the column has many values, or cannot be read without running the user's code."""
    found: dict[str, list[str] | None] = {}
    for name in dict.fromkeys(re.findall(r"\w+", source)):
        columns = [c if type(c) is str else None for c in column_labels(namespace.get(name)) or ()]
        if column in columns:
            found[name] = None
            with suppress(Exception):
                found[name] = few_labels(plain_data(namespace[name]), columns.index(column))
    return found


def _compared(node: ast.AST) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
            texts = [right]
        case ast.Call(func=ast.Attribute(value=left, attr="isin" | "is_in"), args=[ast.List(elts=texts)]):
            pass
        case _:
            return
    match left:
        case (
            ast.Attribute(attr=column)
            | ast.Subscript(slice=ast.Constant(value=str(column)))
            | ast.Call(func=ast.Attribute(attr="col"), args=[ast.Constant(value=str(column))])
        ):
            for text in texts:
                if isinstance(text, ast.Constant) and isinstance(text.value, str):
                    yield column, text.value
