"""Secrets are known by their column, so a query may count such a column or select it, and nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from ..core.errors import ToolError
from ..workspace.credentials import MARK, column_secrets, names_a_secret, secret_cells
from ..workspace.texts import value_column
from .engine import Engine, Result, ResultTooLarge, Table
from .view_columns import renamed_secrets

_SAMPLE_ROWS = 1_000
_NO_TEXT = re.compile(r"(?i)(?:u?(?:tiny|small|big|huge)?int|double|float|decimal|real|bool|date|time)[^\[]*")
_NESTED = re.compile(r"(?i)struct|row\(|map|json|variant|hstore|array|\[")
_ANY_KEYS = re.compile(r"(?i)\b(?:map|jsonb?|variant|hstore)\b")
_EXTRACTS = (exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar)
_KEY = re.compile(r"[^\W\d][\w -]*")
# What engines add to the second column of one name.
_COPY = re.compile(r"(?:[_:]\d+)+$")


@dataclass(frozen=True)
class SecretColumns:
    """`names` are secret throughout. `values` are the secret cells of tables that list settings.

    `nested` says whether a struct, map or list that the query selects holds some.
    """

    names: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()
    nested: bool = False

    def masked(self, result: Result) -> Result:
        if not (self.names or self.values or self.nested):
            return result
        whole = [_is_among(column.name, self.names) for column in result.columns]

        def shown(cell: object, is_secret: bool) -> object:
            if isinstance(cell, dict):
                return {key: shown(each, is_secret or names_a_secret(key)) for key, each in cell.items()}
            if isinstance(cell, list):
                return [shown(each, is_secret) for each in cell]
            return MARK if cell and isinstance(cell, str) and (is_secret or cell in self.values) else cell

        return replace(result, rows=[tuple(map(shown, row, whole)) for row in result.rows])


def secret_columns(tree: exp.Expr, tables: Mapping[tuple[str, ...], Table], engine: Engine) -> SecretColumns:
    """Of a checked tree. Raises ToolError if a secret could come out under another name, or changed."""
    names: set[str] = set()
    values: set[str] = set()
    nested, reads_json = False, any("json" in _word(node) for node in tree.walk())
    for table in tables.values():
        origins = renamed_secrets(table, engine, _is_counted)
        for *key, name in _suspects(table, origins):
            uses = set(_uses(tree, table, name.lower()))
            if uses and (found := _secrets(table, [*key, name], origins, engine)):
                _allow(uses, table, name)
                values.update(found if key else ())
                names.update(() if key else [name.lower()])
        for column in table.columns:
            name, told = column.name.lower(), origins.get(column.name.lower(), column.name)
            is_told = any(map(names_a_secret, [told, *re.findall(r"\w+", column.type)]))
            if _NESTED.search(column.type):
                may_hold = is_told or bool(_ANY_KEYS.search(column.type))
            else:
                may_hold = reads_json and not _NO_TEXT.fullmatch(column.type)
            if may_hold and any(_uses(tree, table, name)):
                is_told |= any(names_a_secret(n.name) for n in tree.find_all(exp.Literal, exp.JSONPathKey))
                if holders := _holders(table, column.name, told, engine, look_far=is_told):
                    _allow(set(_uses(tree, table, name, holders)), table, column.name)
                    names.update([name] if names_a_secret(told) else ())
                    nested = True
    return SecretColumns(frozenset(names), frozenset(values), nested)


def _allow(uses: set[str], table: Table, name: str) -> None:
    if "other" in uses:
        raise ToolError(
            f"The column {name:.80} of {table.label:.200} holds secrets. Query can count it, take "
            "its length, test it for NULL, or select it under its own name. For anything else, "
            "name the other columns or fields in place of * or a whole row."
        )


def _word(node: exp.Expr) -> str:
    """The name of an operator, a function or a type."""
    return (
        node.sql() if isinstance(node, exp.DataType) else node.name * (type(node) is exp.Anonymous) + node.key
    ).lower()


def _suspects(table: Table, origins: Mapping[str, str]) -> Iterator[list[str]]:
    """Each column with a telling name, and a key column with the `value` that follows it."""
    names = [column.name for column in table.columns]
    is_text = [not _NO_TEXT.fullmatch(column.type) for column in table.columns]
    is_told = [names_a_secret(name) or name.lower() in origins for name in names]
    yield from ([name] for at, name in enumerate(names) if is_text[at] and is_told[at])
    # By its name alone: looking into every table of two columns would cost too many queries a second scan.
    if (at := value_column([*names, ""])) and at < len(names) and is_text[at] and is_text[at - 1]:
        yield names[at - 1 : at + 1]


def _secrets(table: Table, names: list[str], origins: Mapping[str, str], engine: Engine) -> set[str]:
    """As the filter judges them. The first rows mostly tell, and spare a scan."""
    columns = [exp.column(name, quoted=True) for name in names]
    source = exp.to_table(engine.quoted(*table.parts), engine.dialect)
    query = exp.select(*columns).from_(source)
    sample = engine.run(query, _SAMPLE_ROWS)
    # One secret settles a whole column, but each of a table's secret settings has to be known.
    is_settings, names = len(names) > 1, [origins.get(name.lower(), name) for name in names]
    if sample.truncated and is_settings == any(secret_cells(names, sample.rows)):
        sample = engine.run(query.distinct(), 100 * _SAMPLE_ROWS)
    return {sample.rows[row][at] for row, at in secret_cells(names, sample.rows)}


def _holders(table: Table, name: str, told: str, engine: Engine, *, look_far: bool) -> set[str]:
    """The keys on the way to each secret in a column of structs, maps, lists or JSON, in lower case."""
    column = exp.column(name, quoted=True)
    query = exp.select(column).from_(exp.to_table(engine.quoted(*table.parts), engine.dialect))
    query = query.where(column.is_(exp.null()).not_())
    holders: set[str] = set()
    for rows in (_SAMPLE_ROWS, 100 * _SAMPLE_ROWS)[: 1 + look_far]:
        texts: dict[tuple[str, ...], list[str]] = {}
        for path, text in _leaves([cell for (cell,) in _sample(query, rows, engine)], (told,)):
            texts.setdefault(path, []).append(text)
        for path, cells in texts.items():
            if any(column_secrets(key, cells) for key in filter(names_a_secret, path)):
                holders.update(map(str.lower, (name, *path)))
        if holders:
            break
    return holders


def _sample(query: exp.Expr, rows: int, engine: Engine) -> list[tuple[object, ...]]:
    try:
        return engine.run(query, rows).rows
    except ResultTooLarge:
        return _sample(query, rows // 10, engine)


def _leaves(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, (*path, str(key)))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each, path)


def _passes_by(node: exp.Expr, keys: list[str], holders: Collection[str]) -> bool:
    """Whether these keys, and those that follow the node, lead to what holds no secret or is only counted."""
    while node.arg_key == "this" and (parent := node.parent) is not None:
        if isinstance(parent, exp.Dot) and isinstance(parent.expression, exp.Identifier):
            keys.append(parent.name)
        elif isinstance(parent, exp.Bracket):
            keys += (each.name for each in parent.expressions if each.is_string)
        elif (
            isinstance(parent, _EXTRACTS)
            and not parent.expressions
            and not parent.find(exp.JSONPathRecursive)
        ):
            keys += (each.name for each in parent.expression.find_all(exp.JSONPathKey))
        elif not isinstance(parent, exp.Paren):
            break
        node = parent
    turn = next((key for key in keys if names_a_secret(key) or key.lower() not in holders), "")
    return _is_counted(node) or bool(_KEY.fullmatch(turn) and not names_a_secret(turn))


def _uses(tree: exp.Expr, table: Table, name: str, holders: Collection[str] = ()) -> Iterator[str]:
    """For each place that may take the column's values: `selected` under its own name, or `other`.

    With `holders`, only what lies under those keys counts.
    """
    is_passed_on = False
    for node in tree.find_all(exp.Column, exp.Dot, exp.Star, exp.Columns, exp.PositionalColumn):
        if isinstance(node, exp.Star):
            place: exp.Expr = node.parent if isinstance(node.parent, exp.Column | exp.Columns) else node
            excluded = {each.sql().strip('"').lower() for each in node.args.get("except_") or ()}
            if name in excluded or _is_counted(place):
                continue
        elif isinstance(node, exp.Column | exp.Dot):
            inner = node.parts if isinstance(node, exp.Column) else node.iter_expressions()
            parts = [part.name for part in inner if not isinstance(part, exp.Func)]
            if not any(_is_among(part, [name]) for part in parts) or _is_counted(node):
                continue
            first = next(at for at, part in enumerate(parts) if _is_among(part, [name]))
            if holders and _passes_by(node, parts[first + 1 :], holders):
                continue
            place = node
        elif _is_counted(place := node):
            continue
        select = place.parent
        is_plain = isinstance(node, exp.Star) or (type(node) is exp.Column and _is_among(node.name, [name]))
        if (
            is_plain
            and not isinstance(place, exp.Columns)
            and isinstance(select, exp.Select)
            and place.arg_key == "expressions"
        ):
            is_passed_on |= select is not tree
            yield "selected" if _keeps_names(select) else "other"
        else:
            yield "other"
    # Once a subquery has passed the column on, any relation may hold it.
    relations = [
        node
        for node in tree.find_all(exp.Table, exp.Subquery, exp.CTE, exp.Lateral)
        if is_passed_on or (isinstance(node, exp.Table) and tuple(p.name for p in node.parts) == table.parts)
    ]
    if not all(map(_is_plainly_read, relations)):
        yield "other"
    rows = {node.alias.lower() for node in relations} | {"unnamed_subquery"}
    rows -= set() if is_passed_on else {column.name.lower() for column in table.columns}
    if any(not c.table and c.name.lower() in rows and not _is_counted(c) for c in tree.find_all(exp.Column)):
        yield "other"


def _is_counted(node: exp.Expr) -> bool:
    """Whether what stands around it gives none of its text."""
    parent = node.parent
    if isinstance(parent, exp.Distinct):
        return isinstance(parent.parent, exp.Count)
    if isinstance(parent, exp.Is):
        return isinstance(parent.expression, exp.Null)
    if isinstance(parent, exp.Star):
        return node.arg_key == "except_"
    if isinstance(parent, exp.Ordered):  # WITHIN GROUP gives one of the values that it sorts.
        return parent.parent is not None and isinstance(parent.parent.parent, exp.Select | exp.Window)
    return isinstance(parent, exp.Count | exp.Length | exp.Group)


def _keeps_names(select: exp.Expr) -> bool:
    """Not in a union, or as a value. A relation that renames its columns is found by `_is_plainly_read`."""
    while isinstance(select.parent, exp.Subquery):
        select = select.parent
    around = (exp.From, exp.Join, exp.CTE, exp.Exists, exp.Describe)
    return select.parent is None or (isinstance(select.parent, around) and select.arg_key == "this")


def _is_plainly_read(relation: exp.Expr) -> bool:
    node: exp.Expr | None = relation
    # Parentheses around a table or a join can have an alias of their own.
    while isinstance(node, exp.Table | exp.Subquery | exp.CTE | exp.Lateral | exp.Join):
        is_renamed = node is not relation and isinstance(node, exp.Subquery) and node.alias
        if node.alias_column_names or node.args.get("pivots") or is_renamed:
            return False
        node = node.parent
    return not isinstance(node, exp.Pivot | exp.Summarize)


def _is_among(name: str, names: Collection[str]) -> bool:
    return name.lower() in names or _COPY.sub("", name.lower()) in names
