"""The columns of a database's view that are made from one with a secret's name, whatever it calls them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ..workspace.credentials import names_a_secret
from .engine import Engine, Table, engine_errors

# By the last name alone, so all the views that share one are followed.
_DEFINITIONS = {
    "duckdb": "SELECT sql FROM system.main.duckdb_views() WHERE NOT internal AND lower(view_name) = {name}",
    "sqlite": "SELECT sql FROM (SELECT * FROM {own} UNION SELECT * FROM main.sqlite_master) "
    "WHERE type = 'view' AND lower(name) = lower({name})",
    "postgres": "SELECT pg_catalog.pg_get_viewdef(oid) FROM pg_catalog.pg_class "
    "WHERE relkind IN ('v', 'm') AND lower(relname) = {name}",
}
_MOST_ALIKE = 1_000


def renamed_secrets(table: Table, engine: Engine, is_counted: Callable[[exp.Expr], bool]) -> dict[str, str]:
    """The telling name behind each other name, in lower case. It errs towards too many."""
    if not table.is_view or engine.dialect not in _DEFINITIONS:
        return {}
    made: list[tuple[str, str]] = []
    for name, tree in _definitions(table, engine):
        is_own = name == table.parts[-1].lower()
        for new, value in _named_values(tree, [c.name for c in table.columns] if is_own else [], engine):
            made += ((new.lower(), old) for old in _names_in(value, is_counted))
    origins = {new: old for new, old in made if names_a_secret(old)}
    while more := {n: origins[o.lower()] for n, o in made if o.lower() in origins and n not in origins}:
        origins |= more
    return origins


def _definitions(table: Table, engine: Engine) -> Iterator[tuple[str, exp.Expr]]:
    """Of the view, and of those that it reads."""
    names, own = [table.parts[-1].lower()], engine.quoted(*table.parts[:-1], "sqlite_master")
    for name in names:
        with engine_errors():
            sql = _DEFINITIONS[engine.dialect].format(name=engine.literal(name), own=own)
            found = engine.fetch(sql, _MOST_ALIKE).rows
        for (text,) in found:
            with suppress(SqlglotError, RecursionError):
                yield name, (tree := sqlglot.parse_one(text, read=engine.dialect))
                names += {each.name.lower() for each in tree.find_all(exp.Table)}.difference(names)


def _named_values(tree: exp.Expr, columns: list[str], engine: Engine) -> Iterator[tuple[str, exp.Expr]]:
    """Each value with a name that it gets: by AS, by a list of names, or by its place in a union."""
    for alias in tree.find_all(exp.Alias):
        yield alias.alias, alias.this
    query = tree
    if isinstance(tree, exp.Create):
        query, columns = tree.expression, columns or [each.name for each in tree.this.expressions]
    lists = [(columns, query)]
    lists += ((node.alias_column_names, node) for node in tree.find_all(exp.CTE, exp.Subquery, exp.Table))
    lists += (
        ([each.output_name for each in next(_rows(node, engine), ())], node)
        for node in tree.find_all(exp.Union)
        if not node.args.get("by_name")
    )
    for names, node in lists:
        for row in _rows(node, engine) if names else ():
            yield from zip(names, row, strict=False)


def _rows(node: exp.Expr, engine: Engine) -> Iterator[list[exp.Expr]]:
    """What each branch of a query selects, in order."""
    if isinstance(node, exp.SetOperation | exp.CTE | exp.Subquery) and not node.args.get("by_name"):
        for branch in filter(None, (node.this, node.args.get("expression"))):
            yield from _rows(branch, engine)
    elif isinstance(node, exp.Table):
        name = [part for part in node.parts if isinstance(part, exp.Identifier)]
        table = engine.find(name) if name else None
        yield [exp.column(column.name) for column in table.columns] if table else []
    elif isinstance(node, exp.Select):
        sources = [each.this for each in (node.args.get("from_"), *node.args.get("joins", ())) if each]
        # Where a star is not plainly all of one source, the places from there on are unknown.
        row: list[exp.Expr] = []
        for each in node.expressions:
            if each.is_star and len(sources) == 1 and not each.find(exp.Column, exp.Alias):
                row += next(_rows(sources[0], engine), [])
            elif each.is_star:
                break
            else:
                row.append(each)
        yield row


def _names_in(value: exp.Expr, is_counted: Callable[[exp.Expr], bool]) -> Iterable[str]:
    """Of the columns, fields and keys whose text it may hold. A comparison gives none."""
    for node in value.walk(
        prune=lambda n: isinstance(n, exp.Predicate) or (n is not value and is_counted(n))
    ):
        is_key = isinstance(node, exp.Literal) and isinstance(node.parent, exp.Bracket)
        if is_key or isinstance(node, exp.Identifier | exp.JSONPathKey):
            yield node.name
