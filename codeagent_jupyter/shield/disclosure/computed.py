"""Whether a column that code made may be used. It is unchecked unless the data shows otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.errors import ToolError
from ..frames import is_frame, kinds
from ..scan.columns import FrameColumn, read_columns

DOMINANT_SHARE = 0.9
MOST_CLASSES = 20


def is_cleared(data: Any, name: str, key: str, cleared: Iterable[Any]) -> bool:
    """`data` is a frame or files, and `cleared` has frames whose columns keep to each person's rows."""
    others, own = [], _column(data, name)
    for frame in cleared:
        if frame is data or (own is not None and _is_same(own, _column(frame, name))):
            return True
        others.append(frame)
    return any(_is_copy(data, name, key, each) for each in reversed(others))


def are_classes(data: Any, name: str) -> bool:
    """Whether its values are a few numbers that count up, as those of clusters do."""
    if (column := _column(data, name)) is None or column.kind not in ("number", "boolean"):
        return False
    values = np.unique(_numbers(column))
    return bool(1 < len(values) <= MOST_CLASSES and values[0] in (-1, 0, 1) and (np.diff(values) == 1).all())


def edits_few(subject: Any, whole: Any, key: str, k: int) -> bool:
    """Whether it is a column of the whole, in any units, with 1 to k-1 people's values changed or left out.
    The two means would then give those values."""
    theirs = [each for each in _columns(whole) if each.kind == "number"]
    for name, ours in _measures(subject):
        for column in theirs if len(ours) == len(whole) else (e for e in theirs if e.name == name):
            was = column.numbers()
            changed = _off_line(was, ours) if len(ours) == len(was) else ~np.isin(was, ours)
            rows = np.flatnonzero(changed & np.isfinite(was))
            present = np.isfinite(was).sum()
            if column.name == name and 0 < present - np.isfinite(ours).sum() < k:
                return True
            if 0 < len(rows) < (present - k) / 2:
                people = _column(whole, key)
                if len(set(people.take(rows).texts()) if people else rows) < k:
                    return True
    return False


def _off_line(x: Any, y: Any) -> Any:
    """The rows that are not on the line through most of them."""
    some = slice(None, None, len(x) // 1000 + 1)
    with np.errstate(all="ignore"):
        slopes = np.diff(y[some]) / np.diff(x[some])
        slope = np.median(slopes[np.isfinite(slopes)]) if np.isfinite(slopes).any() else 1
        return ~np.isclose(y, slope * x + np.nanmedian((y - slope * x)[some]))


def _measures(subject: Any) -> list[tuple[str, Any]]:
    if isinstance(subject, np.ndarray):
        return [("", each) for each in subject.astype(float).reshape(len(subject), -1).T]
    return [(each.name, _numbers(each)) for each in _columns(subject) if each.kind not in ("text", "nested")]


def bears(subject: Any, *, people: Any, k: int, tail: float, is_sum: bool, is_mode: bool) -> bool:
    """Whether the checks would release a figure of each column. `tail` is the share of rows beyond it."""
    who = np.arange(len(subject))
    if people is not None:
        who = (
            people.factorize()[0] + 1
            if hasattr(people, "iloc")
            else people.rank("dense").fill_null(0).to_numpy()
        )
    if is_mode:
        texts, codes = _columns(subject)[0].factorized()
        counts = np.bincount(codes) * np.array([bool(each) for each in texts])[: codes.max() + 1]
        tops = np.flatnonzero(counts == counts.max())
        return not hasattr(subject, "columns") and all(_are_many(who[codes == e], k) for e in tops)
    if len(columns := _measures(subject)) < np.prod(subject.shape[1:]):
        return False
    for _, column in columns:
        values, whose = column[np.isfinite(column)], who[np.isfinite(column)]
        if not (beyond := int(len(values) * tail + 1e-9)):
            return False
        ordered = whose[np.argpartition(values, [beyond - 1, len(values) - beyond])]
        if not (_are_many(ordered[:beyond], k) and _are_many(ordered[-beyond:], k)):
            return False
        if is_sum and len(others := whose[values != np.median(values)]):
            sizes = np.bincount(whose, abs(values))
            if not _are_many(others, k) or np.partition(sizes, -2)[-2:].sum() >= DOMINANT_SHARE * sizes.sum():
                return False
    return True


def _are_many(people: Any, k: int) -> bool:
    return any(len(np.unique(each)) >= k for each in (people[:1000], people))


def tables_of_own_rows(sql: str, is_key: Callable[[str], bool]) -> set[str]:
    """The tables of a query in which each row has only one person's values. Raises ValueError for another."""
    import sqlglot
    from sqlglot import exp

    def has_key(nodes: Iterable[exp.Expr] | None) -> bool:
        return any(isinstance(e, exp.Column | exp.Identifier) and is_key(e.name) for e in nodes or ())

    def keeps_rows(node: exp.Expr) -> bool:
        match node:
            case exp.Table():
                return isinstance(node.this, exp.Identifier) and "." not in node.name
            case exp.Window():
                return has_key(node.args.get("partition_by"))
            case exp.AggFunc() if not node.find_ancestor(exp.Window):
                group = node.parent_select and node.parent_select.args.get("group")
                return has_key(group.expressions if group else ())
            case exp.Select() | exp.Subquery():
                holders = exp.From | exp.Join | exp.CTE | exp.Subquery | exp.Union | exp.In
                return node.parent is None or (isinstance(node.parent, holders) and node.arg_key != "on")
            case exp.Join():
                on = node.args.get("on")
                tests = on.flatten() if isinstance(on, exp.And) else [on]
                equal = (each for each in tests if isinstance(each, exp.EQ))
                return has_key(node.args.get("using")) or any(
                    has_key([each.left]) and has_key([each.right]) for each in equal
                )
            case exp.Anonymous() | exp.Placeholder():
                return False
        plain = (exp.Condition, exp.Alias, exp.Identifier, exp.Star, exp.DataType, exp.DataTypeParam, exp.Var)
        clauses = (
            exp.From,
            exp.Where,
            exp.Group,
            exp.Having,
            exp.Order,
            exp.Ordered,
            exp.Limit,
            exp.Distinct,
        )
        more = (exp.With, exp.CTE, exp.TableAlias, exp.Union, exp.WindowSpec, exp.Interval, exp.Filter)
        return isinstance(node, (*plain, *clauses, *more))

    try:
        [tree] = sqlglot.parse(sql, "duckdb")
    except sqlglot.errors.SqlglotError:
        raise ValueError from None
    if not (isinstance(tree, exp.Query) and all(map(keeps_rows, tree.walk()))):
        raise ValueError
    return {each.name for each in tree.find_all(exp.Table)} - {each.alias for each in tree.find_all(exp.CTE)}


def _columns(frame: Any) -> list[FrameColumn]:
    return [each for each in read_columns(frame) if not each.is_index]


def _column(frame: Any, name: str) -> FrameColumn | None:
    """Reading the others would cost as much again for each."""
    if not is_frame(frame):
        return None
    names = list(getattr(frame, "columns", ())) if type(frame).__name__ == "DataFrame" else []
    found = [each for each in read_columns(frame[[name]] if name in names else frame) if each.name == name]
    return found[0] if len(found) == 1 else None


def _numbers(column: FrameColumn) -> Any:
    if column.kind == "boolean":
        return np.array([{"True": 1, "False": 0}.get(text, np.nan) for text in column.texts()])
    return column.numbers()


def _is_same(one: FrameColumn, other: FrameColumn | None) -> bool:
    if other is None or (one.rows, one.kind) != (other.rows, other.kind):
        return False
    if hasattr(one.series, "iloc") and hasattr(other.series, "iloc") and one.series.equals(other.series):
        return True
    if one.kind == "number":
        return np.array_equal(one.numbers(), other.numbers(), equal_nan=True)
    return all(a.texts() == b.texts() for (_, a), (_, b) in zip(one.chunks(), other.chunks(), strict=True))


def _is_copy(data: Any, name: str, key: str, other: Any) -> bool:
    """Whether each of its values is that person's own in the other's column of that name."""
    from ...sql.engines.local import beside_query
    from .dialects import select, type_kind

    if is_frame(other) and name not in kinds(other):
        return False
    with suppress(ToolError), beside_query({"made": data, "other": other}) as engine:
        tables = engine.catalog()
        types = [{column.name: type_kind(column.type) for column in table.columns} for table in tables]
        names = [name, *[key] * (key != name and all(key in each for each in types))]
        if not all(name in each for each in types):
            return False

        def alike(column: str) -> str:
            # A number or a date can come back from a text file with its last digit or its type changed.
            found = {each[column] for each in types}
            cast = "TIMESTAMP" if "date" in found else "TEXT"
            cast = ("FLOAT" if column != key else "DOUBLE") if found == {"number"} else cast
            quoted = engine.quoted(column)
            return f"coalesce(CAST(TRY_CAST({quoted} AS {cast}) AS TEXT), CAST({quoted} AS TEXT))"

        made, theirs = (select(list(map(alike, names)), _rows(table, names)) for table in tables)
        new = made.except_(theirs, distinct=key in names)
        return not engine.run(select(["1"], new).limit(1), 1).rows
    return False


def _rows(table: Any, names: list[str]) -> Any:
    from sqlglot import exp

    from .relations import is_present

    columns = [exp.column(each, quoted=True) for each in names]
    return exp.select(*columns).from_(table.parts[0]).where(is_present(columns[0]))
