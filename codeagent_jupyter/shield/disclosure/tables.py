"""Brings a query's tables into the form that the rewriter follows, with each row's person beside it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from ...core.errors import ToolError
from ...sql.checking import CheckedQuery, listed, nearest
from ...sql.engine import Engine, Table
from ...sql.engines.local import DataFiles
from ...sql.sources import frame_named
from ..scan import ColumnClass
from ..tables import ProtectedTable
from .dialects import aliased
from .identity import origins_of
from .ledger import ANY_COLUMN
from .relations import Person, Relation, Term, Trace

if TYPE_CHECKING:
    from ..state import Shield

MAX_NODES = 20_000

Protected = Mapping[tuple[str, ...], ProtectedTable]


def protection(
    shield: Shield, table: Table, database: str | None, variables: dict[str, Any]
) -> ProtectedTable | None:
    """Of a table of a query: one of the `database`, or else a frame or the files of a path."""
    if database:
        return shield.protected(database, table)
    if frame := frame_named(table.label, variables):
        return shield.protected(frame)
    paths = DataFiles.named(table.label).paths
    files = [each for path in paths if (each := shield.protected(path, table))]
    if len(paths) == 1 or not files:
        return files[0] if files else None
    if unusable := [each for each in files if each.counting in ("lost", "none")]:
        return unusable[0]
    if len({each.person for each in files}) > 1:
        raise ToolError(f"The files of {table.label} have different person keys. Query them one at a time.")
    # One person may have a row in each file.
    columns: dict[str, ColumnClass] = {
        name: "identifier" if any(each.class_of(name) == "identifier" for each in files) else cls
        for name, cls in files[0].columns.items()
    }
    return replace(
        files[0],
        columns=columns,
        counting="key" if files[0].person else "rows",
        derived=any(each.derived for each in files),
        origins=tuple(origin for each in files for origin in each.origins),
        hidden=frozenset().union(*(each.hidden for each in files)),
        exempt=frozenset.intersection(*(each.exempt for each in files)),
        is_unchecked=lambda *column: any(each.is_unchecked(*column) for each in files),
        rows=None,
    )


def hidden(table: Table, protected: ProtectedTable) -> set[str]:
    """The columns whose names may be values."""
    return {column.name for column in table.columns if not protected.may_name(column.name)}


def file_notes(engine: Engine, tables: Iterable[ProtectedTable], shield: Shield) -> tuple[str, ...]:
    """How the files were read. That names sheets and columns, which can be named after values."""
    if any(table.derived or table.hidden for table in tables):
        return ()
    return tuple(shield.scan(note).text for note in engine.notes)


def resolved(tree: exp.Expr, query: CheckedQuery, protected: Protected) -> exp.Expr:
    """A copy with no CTE and no star, in which each column names its source.

    Each table becomes a subquery of its columns, whose `meta` has the table's parts.
    """
    tree = _inlined(tree.copy())
    named = {node.name.lower() for node in tree.find_all(exp.Identifier)}
    has_star = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
    by_position = any(node.alias_column_names for node in tree.find_all(exp.Table)) or any(
        join.method for join in tree.find_all(exp.Join)
    )
    known = []
    for node in list(tree.find_all(exp.Table)):
        if (table := query.table_of(node)) is None:
            continue
        unnamed = hidden(table, protected[table.parts]) if table.parts in protected else ()
        names = [column.name for column in table.columns if column.name not in unnamed]
        known += names
        if len(names) < len(table.columns) and (has_star or by_position):
            raise ToolError(f"Some column names of {table.label} may be values. Name each column, without *.")
        wanted = [name for name in names if has_star or by_position or name.lower() in named]
        columns: list[exp.Expr] = [exp.column(name, "t", quoted=True) for name in wanted]
        source = node.copy()
        source.set("alias", exp.TableAlias(this=exp.to_identifier("t")))
        inner = exp.select(*(columns or [exp.alias_(exp.Literal.number(1), "no columns")])).from_(source)
        inner.meta["table"] = table.parts
        if node.args.get("joins"):
            raise ToolError("Write the joins without parentheses around them.")
        node.replace(exp.Subquery(this=inner, alias=node.args.get("alias")))
    try:
        return qualify(tree, dialect=query.engine.dialect)
    except (SqlglotError, RecursionError) as error:
        raise ToolError(_unresolved(str(error), known)) from None


def base_relation(
    select: exp.Select, table: Table, protected: ProtectedTable | None, person: Person | None
) -> Relation:
    """The relation of a table's subquery. Its people and terms are in terms of the table's own columns."""
    if protected is None or person is None:
        return Relation({name: Trace() for name in select.named_selects})
    spelt = {column.name.lower(): column.name for column in table.columns} | {
        column.name: column.name for column in table.columns
    }
    types = {column.name: column.type for column in table.columns}
    registered = {name.lower() for each in origins_of(protected) for name in each.columns.keys() - each.added}
    columns = {}
    for projection in select.selects:
        node = projection.unalias()
        name = spelt.get(node.name, "") if isinstance(node, exp.Column) else ""
        if not name or name in protected.exempt:
            columns[projection.alias_or_name] = Trace()
            continue
        is_key = name.lower() == protected.person.lower()
        is_made = protected.derived and not (is_key or protected.is_as_registered(name))
        topic = name.lower() if name.lower() in registered else f"{ANY_COLUMN} {name.lower()}"
        columns[projection.alias_or_name] = Trace(
            values=frozenset({topic}),
            tables=frozenset({protected.name}),
            identifiers=frozenset({name} if is_key or protected.class_of(name) == "identifier" else ()),
            unchecked=frozenset({name} if protected.is_unchecked(name, types[name]) else ()),
            is_key=is_key,
            terms=(Term(node.copy(), "made", name),) if is_made else (),
        )
    return Relation(columns, [person.through(lambda node: node.copy())])


def _inlined(tree: exp.Expr) -> exp.Expr:
    ctes = {cte.alias: cte for cte in tree.find_all(exp.CTE)}
    for clause in list(tree.find_all(exp.With)):
        clause.pop()
    while uses := [node for node in tree.find_all(exp.Table) if node.name in ctes and not node.db]:
        for node in uses:
            cte = ctes[node.name]
            if any(each.name == node.name for each in cte.this.find_all(exp.Table)):
                raise ToolError("The Shield cannot check a recursive query on protected data.")
            use = aliased(cte.this.copy(), node.alias_or_name)
            use.set("alias", node.args["alias"])
            if cte.alias_column_names and not node.alias_column_names:
                use.args["alias"].set("columns", [each.copy() for each in cte.args["alias"].columns])
            node.replace(use)
        if sum(1 for _ in tree.walk()) > MAX_NODES:
            raise ToolError("The query is too large for the Shield to check. Ask it in parts.")
    return tree


def _unresolved(message: str, known: list[str]) -> str:
    """sqlglot knows only the query and the names that it was given, so its message holds no data."""
    found = re.search(r"Column '\"?(.*?)\"?' could not be resolved|Unknown column: (.*)", message)
    if found is None:
        return f"The Shield could not follow that query: {message:.300}"
    name = found[1] or found[2]
    if known.count(name) > 1:
        return f"Several tables have the column {name}. Say which."
    close = nearest(name, known)
    advice = (
        f"The nearest column is {close}." if close else f"The columns: {listed(list(dict.fromkeys(known)))}."
    )
    return f"There is no column {name:.100} at that place in the query. {advice}"
