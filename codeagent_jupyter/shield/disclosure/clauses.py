"""Reads the clauses of a SELECT whose columns all name their sources."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from sqlglot import exp

from ...core.errors import ToolError
from .language import aggregates_in

_MOST_SETS = 16
_AFTER_GROUPING = ("expressions", "having", "qualify", "order", "windows", "distinct")


def labels_of(select: exp.Select) -> list[exp.Expr] | None:
    """What it groups by, which is nothing for a plain aggregate. None if it does not group."""
    group, distinct = select.args.get("group"), select.args.get("distinct")
    plain = [each.unalias() for each in select.selects if not aggregates_in(each)]
    if group is not None:
        labels = [each for each in plain if not each.find(exp.Window)] if group.args.get("all") else []
        written = [each for labels in grouping_sets(select) for each in labels] or group.expressions
        return list(dict.fromkeys(each.unnest() for each in (*labels, *written)))
    if any(aggregates_in(part) for part in after_grouping(select)) or select.args.get("having"):
        return []
    return list(dict.fromkeys(plain)) if distinct and not distinct.args.get("on") else None


def grouping_sets(select: exp.Select) -> list[list[exp.Expr]]:
    """The labels of each grouping that ROLLUP, CUBE or GROUPING SETS stand for. Empty without those."""
    group = select.args.get("group")
    if group is None or not group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return []
    choices: list[list[list[exp.Expr]]] = []
    for item in group.iter_expressions():
        parts = [
            each.expressions if isinstance(each, exp.Tuple) else [each.unnest()] for each in item.expressions
        ]
        if isinstance(item, exp.Rollup):
            choices.append([[*itertools.chain(*parts[:count])] for count in range(len(parts) + 1)])
        elif isinstance(item, exp.Cube):
            choices += [[[], part] for part in parts]
        else:
            choices.append(parts if isinstance(item, exp.GroupingSets) else [[item.unnest()]])
    if math.prod(map(len, choices)) > _MOST_SETS:
        raise ToolError(f"The Shield checks at most {_MOST_SETS} grouping sets. Ask for fewer totals.")
    return [[*itertools.chain(*chosen)] for chosen in itertools.product(*choices)]


def after_grouping(select: exp.Select) -> list[exp.Expr]:
    return [child for child in select.iter_expressions() if child.arg_key in _AFTER_GROUPING]


def substitute(node: exp.Expr, names: dict[exp.Expr, str], table: str) -> None:
    is_windowed = isinstance(node.parent, exp.Window) and node.arg_key == "this"
    if node in names and not is_windowed and not isinstance(node, exp.Literal | exp.Null | exp.Boolean):
        node.replace(exp.column(names[node], table, quoted=True))
    elif not isinstance(node, exp.Query):
        for child in list(node.iter_expressions()):
            substitute(child, names, table)


def free_columns(query: exp.Expr) -> list[exp.Column]:
    """Those that come from outside it."""
    free = []
    for column in query.find_all(exp.Column):
        node: exp.Expr | None = column
        while node is not None and column.table and column.table not in _source_names(node):
            if node is query:
                free.append(column)
                break
            node = node.parent
    return free


def _source_names(node: exp.Expr) -> list[str]:
    clauses = (
        [node.args.get("from_"), *(node.args.get("joins") or ())] if isinstance(node, exp.Select) else []
    )
    return [clause.this.alias_or_name for clause in clauses if clause]


def calls_in(query: exp.Expr) -> Iterable[exp.Expr]:
    return (call for select in query.find_all(exp.Select) for call in aggregates_in(select))


def conjuncts(test: exp.Expr | None) -> list[exp.Expr]:
    if test is not None and isinstance(test := test.unnest(), exp.And):
        return [*conjuncts(test.this), *conjuncts(test.expression)]
    return [] if test is None else [test]
