"""Tells the model a column's labels when its filter on a guessed one has matched nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from ..core.errors import ToolError
from .engine import Result

MOST_LABELS = 12
_MOST_COLUMNS = 3
_LONGEST_LABEL = 60


def with_labels(result: Result, tree: exp.Expr, run: Callable[[exp.Expr, int], Result]) -> Result:
    """`run` runs another query on the same tables, with the same checks, up to a number of rows."""
    tables = list(tree.find_all(exp.Table))
    is_empty = len(result.rows) < 2 and not any(value for row in result.rows for value in row)
    if not is_empty or len({table.sql() for table in tables}) != 1:
        return result
    wanted: dict[str, set[str]] = {}
    for test in tree.find_all(exp.EQ, exp.In):
        texts = {each.name for each in test.iter_expressions() if each.is_string}
        if texts and isinstance(test.this, exp.Column):
            wanted.setdefault(test.this.name, set()).update(texts)
    notes, is_miscased = [], False
    for name, texts in list(wanted.items())[:_MOST_COLUMNS]:
        column = exp.column(name, quoted=True)
        with suppress(ToolError):
            found = run(
                exp.select(column).from_(tables[0].copy()).group_by(column).order_by(column), MOST_LABELS
            )
            labels = [
                label for (label,) in found.rows if isinstance(label, str) and len(label) <= _LONGEST_LABEL
            ]
            if labels and not found.truncated and not texts <= set(labels):
                listed = ", ".join(map(repr, labels))
                notes.append(
                    f"The labels of {name} include {listed}. If you meant one, call Query again with it."
                )
                is_miscased |= not texts & set(labels) and bool(_folded(texts) & _folded(labels))
    # A small model reports the 0 that such a query gives, whatever is noted beside it.
    if is_miscased:
        raise ToolError(" ".join(["Capitals count in a label.", *notes]))
    return replace(result, notes=(*result.notes, *notes))


def _folded(texts: Iterable[str]) -> set[str]:
    return {text.casefold() for text in texts}
