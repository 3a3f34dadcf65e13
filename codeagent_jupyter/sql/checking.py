"""Ties a parsed query to an engine: each table is one that the engine listed, and each function is safe."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath

from sqlglot import exp

from ..core.errors import ToolError
from .engine import Engine, EngineError, Result, Table
from .parsing import generate, parse, references
from .secret_columns import SecretColumns, secret_columns

MOST_NAMED = 30


@dataclass(frozen=True)
class CheckedQuery:
    """One query that only reads, and the open engine that it was checked against."""

    engine: Engine
    tree: exp.Expr
    """Every table has its full name and an alias, and every CTE has a name of ours that is unique."""
    tables: Mapping[tuple[str, ...], Table]
    """By `Table.parts`."""
    secrets: SecretColumns

    def table_of(self, node: exp.Table) -> Table | None:
        """None for a CTE, or a function that makes rows."""
        return self.tables.get(tuple(part.name for part in node.parts))

    def run(self, limit: int) -> Result:
        try:
            result = self.engine.run(self.tree, limit)
        except EngineError as error:
            advice = self._column_advice(message := str(error))
            # DuckDB's own guesses are among only those columns of a frame that the query names.
            message = message.partition("\nCandidate bindings")[0] + advice if advice else message
            # How a file was read is often the cause, as when one remark has made a column text.
            raise EngineError("\n".join([message, *self.engine.notes])) from None
        return replace(self.secrets.masked(result), notes=self.engine.notes)

    def _column_advice(self, message: str) -> str:
        known = list(dict.fromkeys(column.name for table in self.tables.values() for column in table.columns))
        defined = {name.lower() for name in known} | {a.alias.lower() for a in self.tree.find_all(exp.Alias)}
        for column in self.tree.find_all(exp.Column) if "column" in message.lower() else ():
            name = column.name
            if name in known or not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message, re.IGNORECASE):
                continue
            close = nearest(name, known)
            if close and (name.lower() not in defined or close.lower() == name.lower()):
                return f"\nThe nearest column is {self.engine.written(close)}."
            if not known:
                return "\nName the table in a FROM clause."
            if name.lower() not in defined:
                text = " Text goes in single quotes." if column.this.args.get("quoted") else ""
                return f"\nThe columns: {listed(known)}.{text}"
        return ""


def check(tree: exp.Expr, engine: Engine) -> CheckedQuery:
    """Takes over a tree from `parse`. Raises ToolError for an unknown table, or what is refused."""
    found = list(references(tree))
    # With names of ours, the engine cannot take for a table or a file what we took for a CTE.
    ctes = {id(cte): f"codeagent_cte_{number}" for number, cte in enumerate(tree.find_all(exp.CTE))}
    tables: dict[tuple[str, ...], Table] = {}
    for node, cte in found:
        if cte is not None:
            _rename(node, (ctes[id(cte)],), node.this)
            continue
        name = [part for part in node.parts if isinstance(part, exp.Identifier)]
        table = engine.find(name)
        if table is None:
            raise ToolError(no_table(".".join(part.name for part in name), engine))
        tables[table.parts] = table
        is_file = table.parts[-1].lower() != node.name.lower() and "." in table.label
        stem = exp.to_identifier(PurePath(table.label).name.partition(".")[0] or "file", quoted=True)
        _rename(node, table.parts, stem if is_file else node.this)
    for cte in tree.find_all(exp.CTE):
        cte.args["alias"].set("this", exp.to_identifier(ctes[id(cte)], quoted=True))
    for column in tree.find_all(exp.Column):
        if column.db and any(parts[-2:] == (column.db, column.table) for parts in tables):
            column.set("db", None)
            column.set("catalog", None)
    if refused := engine.refused(tree, tables.values()):
        raise ToolError(
            f"Query does not call {listed(sorted(refused))}. It calls only the engine's own functions, "
            "and of those only the ones that do nothing but compute a value."
        )
    _check_written(tree, engine.dialect, {*tables, *((name,) for name in ctes.values())})
    return CheckedQuery(engine, tree, tables, secret_columns(tree, tables, engine))


def no_table(name: str, engine: Engine) -> str:
    labels = [table.label for table in engine.catalog()]
    by_last_part = {label.rpartition(".")[2]: label for label in reversed(labels)}
    close = by_last_part.get(nearest(name.rpartition(".")[2], by_last_part))
    advice = f"The nearest is {close}." if close else f"The tables: {listed(labels) or 'none'}."
    return " ".join([f"There is no table {name:.200} that Query can read. {advice}", *engine.notes])


def nearest(name: str, known: Iterable[str]) -> str:
    folded = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name[:200].lower(), folded, 1)
    return folded[close[0]] if close else ""


def listed(names: list[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name:.80}" for name in names[:most]) + more


def _rename(node: exp.Table, parts: tuple[str, ...], alias: exp.Identifier) -> None:
    # DESCRIBE and SUMMARIZE take no alias.
    if not node.alias and not isinstance(node.parent, exp.Describe | exp.Summarize):
        node.set("alias", exp.TableAlias(this=alias.copy()))
    names = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    for key, name in zip(("this", "db", "catalog"), [*names, None, None], strict=False):
        node.set(key, name)


def _check_written(tree: exp.Expr, dialect: str, names: set[tuple[str, ...]]) -> None:
    """Read back what will run, in case a name or literal came out as something else."""
    for node, _ in references(parse(generate(tree, dialect), dialect, generated=True)):
        if tuple(part.name for part in node.parts) not in names:
            raise ToolError("Query could not check that SQL. Write it more plainly.")
