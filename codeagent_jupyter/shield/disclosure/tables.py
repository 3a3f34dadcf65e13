"""Brings a query's tables into the form that the rewriter follows, with each row's person beside it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from ...core.errors import ToolError
from ...sql.checking import CheckedQuery, listed, nearest
from ...sql.engine import Column, Engine, Table
from ...sql.engines.local import DataFiles
from ...sql.sources import frame_named
from ..scan import ColumnClass
from ..tables import ProtectedTable
from .dialects import aliased, hash_name, hashed, raw, type_kind
from .ledger import ANY_COLUMN, Population
from .relations import Person, Relation, Term, Trace

if TYPE_CHECKING:
    from ..state import Shield

MAX_NODES = 20_000
_HASHED_COLUMNS = 3
_MOST_HASHED = 12
_VARIED = re.compile("double|float|real|decimal|numeric|time", re.IGNORECASE)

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
    select: exp.Select, table: Table, protected: ProtectedTable | None, dialect: str
) -> Relation:
    """The relation of a table's subquery. Its people and terms are in terms of the table's own columns."""
    if protected is None:
        return Relation({name: Trace() for name in select.named_selects})
    origins = protected.origins if protected.derived and protected.origins else (protected,)
    spelt = {column.name.lower(): column.name for column in table.columns} | {
        column.name: column.name for column in table.columns
    }
    types = {column.name: column.type for column in table.columns}
    registered = {name.lower() for origin in origins for name in origin.columns}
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
    return Relation(columns, [_person(table, protected, origins, dialect)])


def _person(
    table: Table, protected: ProtectedTable, origins: Sequence[ProtectedTable], dialect: str
) -> Person:
    names, tables = frozenset(origin.name for origin in origins), frozenset({protected.name})
    content = _content(table, protected, origins)
    row, row_hashing = _hash(content, dialect), f"{hash_name(dialect)} {[column.name for column in content]}"
    if not protected.person:
        number = exp.Window(this=exp.RowNumber(), over="OVER")
        population = Population(names, row_hashing, has_key=False, table=protected.name)
        return Person(number, row, population, tables, is_unique=True)
    keys = [column for column in table.columns if column.name.lower() == protected.person.lower()]
    if not keys:
        raise ToolError(
            f"Query cannot see {protected.person}, by which the people of {table.label} are counted."
        )
    key = exp.column(keys[0].name, quoted=True)
    population = Population(names, hash_name(dialect), has_key=True)
    person = _hash(keys[:1], dialect)
    if protected.counting == "rows":
        return Person(key, person, population, tables, is_unique=True)
    many = frozenset(origin.name for origin in origins if origin.counting != "rows")
    if not many:
        # Code may have repeated a person's row, but such rows tell nothing apart.
        return Person(key, person, population, tables, False, many, person, protected.name)
    # Code may have changed the values by which rows are told apart, so each table has its own hashing.
    population = replace(population, row_hashing=f"{protected.name} {row_hashing}")
    return Person(key, person, population, tables, False, many, row, protected.name)


def _content(table: Table, protected: ProtectedTable, origins: Sequence[ProtectedTable]) -> list[Column]:
    """A few columns that tell rows apart, the same ones in each frame that was made from a table."""
    here = {column.name: column for column in table.columns}
    for source in (*origins, protected):
        usable = [name for name in source.columns if name != source.person]
        order = ("measure", "identifier", "quasi-identifier", "open")
        usable.sort(key=lambda name: order.index(source.columns[name]))
        if all(name in here for name in usable[:_HASHED_COLUMNS]) and usable:
            # Text costs far more to read than numbers do, but few whole numbers leave many rows alike.
            chosen = [here[name] for name in usable if name in here]
            cheap = [column for column in chosen if type_kind(column.type) != "text"][:_HASHED_COLUMNS]
            is_varied = any(_VARIED.match(column.type) for column in cheap)
            return cheap if len(cheap) > 1 and is_varied else chosen[:_MOST_HASHED]
    return list(table.columns[:_MOST_HASHED])


def _hash(columns: Sequence[Column], dialect: str) -> exp.Expr:
    quote = "`" if dialect == "sqlite" else '"'
    names = [f"{quote}{column.name.replace(quote, 2 * quote)}{quote}" for column in columns]
    node = raw(hashed([(name, column.type) for name, column in zip(names, columns, strict=True)], dialect))
    # These are not written out. By them, the engine knows which columns of a frame to read.
    node.set("expressions", [exp.to_identifier(column.name) for column in columns])
    return node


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
