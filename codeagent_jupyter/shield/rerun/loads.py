"""Which statements load data that is taken as their cell left it, since it cannot be fetched again."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

from ...workspace.source import changing_statements
from ..statements import Statement, full_name
from .listed import CHOOSING, READERS
from .values import Terms

_FETCHING = ("con", "connection", "index_col", "params", "parse_dates", "schema", "sql")


def reads_file(statement: Statement, imports: Mapping[str, str]) -> bool:
    match statement.node:
        case ast.Assign(value=ast.Call(func=function)):
            return bool(READERS.fullmatch(full_name(function, imports)))
    return False


def is_own_source(statement: Statement, terms: Terms) -> bool:
    """Whether it is `name = function(...)`, with no variable, no inner call and no file that code wrote."""
    match statement.node:
        case ast.Assign(targets=[ast.Name()], value=ast.Call() as call) if not statement.reads:
            is_written = any(terms.is_written(os.path.realpath(text)) for text in statement.texts)
            return not is_written and sum(isinstance(each, ast.Call) for each in ast.walk(call)) == 1
    return False


def fetched_tables(
    statement: Statement, texts: Mapping[str, str], variables: Collection[str], terms: Terms
) -> set[str] | None:
    """None unless it is `name = <the result of a query>`, and empty unless that keeps to each person's rows.
    `texts` has the variables that may hold the SQL. A table that DuckDB could have found among the
    `variables` instead has its connection's name before its own."""
    match statement.node:
        case ast.Assign(targets=[ast.Name()], value=ast.Call(ast.Attribute(owner, name), given, keywords)):
            pass
        case _:
            return None
    source = ""
    match name, owner:
        case "read_sql" | "read_sql_query" | "read_sql_table" | "read_database", ast.Name():
            variables = ()  # Only DuckDB finds a variable by its name.
        case "df" | "fetchdf" | "pl", ast.Call(
            ast.Attribute(ast.Name(source), "sql" | "execute" | "query" | "table"), [one]
        ):
            given = [one]
        case _:
            return None
    with suppress(ValueError, KeyError, IndexError):
        first = [*given, *(each.value for each in keywords if each.arg == "sql")][0]
        sql = str(texts[first.id] if isinstance(first, ast.Name) else ast.literal_eval(first))
        tables = tables_of_own_rows("SELECT * FROM " * sql.isidentifier() + sql, terms.is_key)
        is_plain = not given[2:] and all(each.arg in _FETCHING for each in keywords)
        if is_plain and (source in statement.reads or tables.isdisjoint(variables)):
            return {f"{source}.{each}" if each in variables else each for each in tables}
    return set()


def spares_other_columns(statement: Statement, name: str) -> bool:
    """Whether all that it can do to the frame is to choose rows, or `name["column"] = ...`."""
    if not (statement.node and statement.is_contained) or statement.defers or statement.is_compound:
        return False
    part: ast.AST = statement.node
    match part:
        case ast.Assign([ast.Subscript(ast.Name(id), ast.Constant(str()))], value) if id == name:
            part = value
        case ast.Assign([ast.Name(id)], value) if id == name and _chooses_rows(value, name):
            part = value
        case ast.Expr(value) if _chooses_rows(value, name):
            return True
    looked_into = []
    for node in ast.walk(part):
        match node:
            case ast.Attribute(attr="pipe" | "apply") | ast.keyword(arg="out"):
                return False
            case ast.Subscript(ast.Attribute(owner, "loc" | "iloc")) | ast.Subscript(owner):
                looked_into.append(owner)
            case ast.Attribute(owner, attr) if attr not in ("loc", "iloc"):
                looked_into.append(owner)
            case ast.Call(ast.Name("len" | "print" | "display") | ast.Attribute(attr="merge"), arguments):
                looked_into += arguments
            case ast.Name(id) if id == name and node not in looked_into:
                return False
    return name not in dict(changing_statements(ast.unparse(part)))


def _chooses_rows(node: ast.expr, name: str) -> bool:
    match node:
        case ast.Call(ast.Attribute(owner, method)):
            return method in {*CHOOSING, "copy", "reset_index"} and _chooses_rows(owner, name)
        case ast.Subscript(owner, ast.Compare() | ast.BinOp() | ast.UnaryOp() | ast.Call() | ast.List()):
            return _chooses_rows(owner, name)
    return isinstance(node, ast.Name) and node.id == name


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
            case exp.Placeholder():  # It may be anyone's value, so it can only choose rows.
                return getattr(node.find_ancestor(exp.Where), "parent", None) is tree
            case exp.Anonymous():
                return False
        plain = (exp.Condition, exp.Alias, exp.Identifier, exp.Star, exp.DataType, exp.DataTypeParam, exp.Var)
        clauses = (exp.From, exp.Where, exp.Group, exp.Having, exp.Order, exp.Ordered, exp.Limit, exp.With)
        more = (exp.Distinct, exp.CTE, exp.TableAlias, exp.Union, exp.WindowSpec, exp.Interval, exp.Filter)
        return isinstance(node, (*plain, *clauses, *more))

    try:
        [tree] = sqlglot.parse(sql, "duckdb")
    except sqlglot.errors.SqlglotError:
        raise ValueError from None
    if not (isinstance(tree, exp.Query) and all(map(keeps_rows, tree.walk()))):
        raise ValueError
    return {each.name for each in tree.find_all(exp.Table)} - {each.alias for each in tree.find_all(exp.CTE)}
