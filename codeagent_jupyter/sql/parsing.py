"""The first read-only layer: the text must parse as exactly one query, and only that tree is ever run."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from ..core.errors import ToolError

MAX_CHARACTERS = 20_000

_ONLY_READS = "Query only reads: it runs one SELECT."
_QUERIES = (exp.Query, exp.Values)
_DUCKDB_QUERIES = (*_QUERIES, exp.Pivot, exp.Summarize, exp.Describe)
_REFUSED: dict[str, tuple[type[exp.Expr], ...]] = {
    "a statement that changes something": (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Set),
    "INTO": (exp.Into,),
    "a lock": (exp.Lock,),
    "a hint": (exp.Hint, exp.WithTableHint, exp.QueryOption),
    "a sequence": (exp.NextValueFor,),
    "a parameter or session variable": (exp.Placeholder, exp.Parameter, exp.SessionParameter),
    "a script or custom operator": (exp.QueryTransform, exp.Operator),
}
# Functions that may stand for a table, since they make rows from their arguments alone.
ROW_MAKERS = frozenset(
    {
        *("range", "generate_series", "generate_subscripts", "unnest", "flatten", "stack", "inline"),
        *("explode", "explode_outer", "posexplode", "string_to_table", "regexp_split_to_table"),
        *("json_each", "json_tree", "json_each_text", "jsonb_each", "jsonb_each_text", "regexp_matches"),
        *("json_array_elements", "json_array_elements_text", "json_object_keys", "jsonb_object_keys"),
        *("jsonb_array_elements", "jsonb_array_elements_text", "jsonb_to_recordset", "json_to_recordset"),
    }
)
_FILE_READERS = ("read_csv", "read_parquet", "parquet_scan", "read_json", "read_ndjson", "read_xlsx")

# sqlglot logs a warning for each statement that it does not know, which would be printed in the user's cell.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def parse(sql: str, dialect: str, *, generated: bool = False) -> exp.Expr:
    """The tree of the one query in `sql`. Raises ToolError for anything else."""
    if len(sql) > MAX_CHARACTERS and not generated:
        raise ToolError(f"The SQL is over the limit of {MAX_CHARACTERS:,} characters.")
    if "\0" in sql:
        raise ToolError("The SQL holds a NUL character.")
    try:
        parsed = sqlglot.parse(sql, read=dialect)
    except ParseError as error:
        raise ToolError(_syntax_error(error, dialect)) from None
    except RecursionError:
        raise ToolError("The SQL is nested too deeply. Use WITH for its inner parts.") from None
    except Exception as error:
        raise ToolError(f"That is not valid SQL in the {dialect} dialect: {error!s:.300}") from None
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise ToolError(f"{_ONLY_READS} That is {len(statements)} statements.")
    tree = statements[0]
    _check_is_query(tree, dialect)
    for node in list(tree.walk()):
        _check_node(node, dialect)
        if isinstance(node, exp.With) and dialect in ("sqlite", "tsql"):
            node.set("recursive", True)  # There, it goes without saying.
    return tree


def generate(tree: exp.Expr, dialect: str) -> str:
    """The text to run. It has no comments, since some engines run what is in them."""
    try:
        return tree.sql(dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
    except (SqlglotError, RecursionError) as error:
        raise ToolError(f"That cannot be run in the {dialect} dialect: {error!s:.300}") from None


def references(tree: exp.Expr) -> Iterator[tuple[exp.Table, exp.CTE | None]]:
    """Each table that the query names, with the CTE of that name if one is in scope."""
    for table in list(tree.find_all(exp.Table, bfs=False)):
        if isinstance(table.this, exp.Identifier):
            yield table, None if table.db else _cte_for(table)


def called(sql: str, dialect: str) -> set[str]:
    """Every word before a parenthesis, in lower case, with a leading dot if it is qualified.

    It is read from the text that will run, because sqlglot renames some functions as it writes them.
    """
    tokens = sqlglot.tokenize(f"({sql})", read=dialect)
    return {
        ("." if before.token_type == TokenType.DOT else "") + word.text.lower()
        for (before, word), (_, after) in pairwise(pairwise(tokens))
        if after.token_type == TokenType.L_PAREN
    }


def limited(tree: exp.Expr, rows: int) -> exp.Expr:
    """The query with a LIMIT of at most `rows`, so that a server sends no more."""
    limit = tree.args.get("limit")
    if isinstance(tree, exp.Select | exp.SetOperation):
        if limit is None:
            return tree.limit(rows)
        count = limit.expression
        if isinstance(limit, exp.Limit) and count.is_int and not limit.args.get("limit_options"):
            return tree if int(count.to_py()) <= rows else tree.limit(rows)
    whole = exp.Subquery(this=tree.copy(), alias=exp.TableAlias(this=exp.to_identifier("result")))
    return exp.select("*").from_(whole).limit(rows)


def _syntax_error(error: ParseError, dialect: str) -> str:
    first = error.errors[0] if error.errors else {}
    near = f" near `{first['highlight']:.60}`, on line {first['line']}" if first.get("highlight") else ""
    cause = str(first.get("description") or error).partition(" but got <Token")[0].partition(" for <class")[0]
    return f"{_ONLY_READS} That does not parse as one in the {dialect} dialect{near}: {cause:.200}."


def _check_is_query(node: exp.Expr, dialect: str) -> None:
    if isinstance(node, _DUCKDB_QUERIES if dialect == "duckdb" else _QUERIES):
        return
    looks = isinstance(node, exp.Show | exp.Describe | exp.Pragma) or node.name.upper() == "SHOW"
    catalog = "SELECT sql FROM sqlite_master" if dialect == "sqlite" else "DescribeData"
    advice = f"For tables and columns, use {catalog}." if looks else "It cannot run any other statement."
    raise ToolError(f"{_ONLY_READS} {advice}")


def _check_node(node: exp.Expr, dialect: str) -> None:
    for what, classes in _REFUSED.items():
        if isinstance(node, classes):
            raise ToolError(f"{_ONLY_READS} It cannot hold {what}.")
    if isinstance(node, exp.In) and dialect == "sqlite" and node.args.get("field"):
        raise ToolError("After IN, write a list or (SELECT ...), and not the bare name of a table.")
    if isinstance(node, exp.CTE):
        _check_is_query(node.this, dialect)
    elif isinstance(node, exp.Describe | exp.Summarize | exp.Show):
        _check_is_query(node, dialect)
        if not isinstance(node.this, (exp.Table, *_QUERIES)) or node.args.get("style"):
            raise ToolError(f"{_ONLY_READS} Give DESCRIBE or SUMMARIZE a table or a SELECT.")
    elif isinstance(node, exp.Table | exp.Lateral | exp.TableFromRows):
        _check_table(node, dialect)


def _check_table(table: exp.Expr, dialect: str) -> None:
    inner = table.this
    if isinstance(inner, exp.Subquery | exp.Unnest | exp.Explode | exp.GenerateSeries):
        return
    if isinstance(table, exp.Table) and isinstance(inner, exp.Identifier):
        return
    name = generate(inner, dialect).partition("(")[0].lower() if isinstance(inner, exp.Func) else ""
    if name in ROW_MAKERS:
        return
    if dialect == "duckdb" and isinstance(table, exp.Table) and name.removesuffix("_auto") in _FILE_READERS:
        path, *options = inner.iter_expressions()
        if path.is_string and not options:
            table.set("this", exp.to_identifier(path.name, quoted=True))
            return
        raise ToolError(f"Give {name} one path and no options, or just write FROM 'data/*.csv'.")
    raise ToolError(
        f"Query does not read from {name[:60] or 'that expression'}. Name a table, or a data file in quotes. "
        "DescribeData lists tables and columns."
    )


def _cte_for(table: exp.Table) -> exp.CTE | None:
    child: exp.Expr = table
    while (node := child.parent) is not None:
        if isinstance(node, exp.With):
            # Inside a WITH, the earlier CTEs are in scope. A union may also name itself.
            position = child.index or 0
            is_union = isinstance(child, exp.CTE) and isinstance(child.this.unnest(), exp.SetOperation)
            visible = node.expressions[: position + bool(is_union and node.args.get("recursive"))]
        else:
            clause = node.args.get("with_")
            visible = clause.expressions if clause is not None and clause is not child else []
        for cte in reversed(visible):
            if cte.alias.lower() == table.name.lower():
                assert isinstance(cte, exp.CTE)
                return cte
        child = node
    return None
