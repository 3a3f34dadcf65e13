"""What differs between the engines that can run the checks: types, hashes and literals."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal, TypeAlias

from sqlglot import exp

from ...sql.engine import Engine, Result
from .language import OURS, free_columns

DIALECTS = ("duckdb", "sqlite", "postgres")
PRIME = 2**31 - 1

TypeKind: TypeAlias = Literal["number", "boolean", "interval", "date", "text"]

_TYPES: dict[TypeKind, str] = {
    "number": r"u?(tiny|small|big|huge)?int(eger|\d)?|float\d?|double( precision)?|real|(decimal|numeric).*|",
    "boolean": "bool(ean)?",
    "interval": "interval",
    "date": "date|time.*",
}
_SQLITE_ENDS = 12


def type_kind(name: str) -> TypeKind:
    """SQLite names no type for an expression, and computes with any value as a number."""
    return next((kind for kind, form in _TYPES.items() if re.fullmatch(form, name.lower())), "text")


def raw(sql: str) -> exp.Expr:
    """SQL of our own, which is written out as it is."""
    return exp.Var(this=sql)


def select(
    columns: Sequence[str], source: exp.Expr, *, where: str = "", by: Sequence[str] = ()
) -> exp.Select:
    query = exp.Select(expressions=list(map(raw, columns)), from_=exp.From(this=aliased(source, "t")))
    query.set("where", exp.Where(this=raw(where)) if where else None)
    query.set("group", exp.Group(expressions=list(map(raw, by))) if by else None)
    return query


def aliased(query: exp.Expr, name: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(name, quoted=True)))


def run(query: exp.Expr, engine: Engine, limit: int) -> Result:
    """SQLite's parser takes only about a dozen levels of subqueries, so there each becomes a CTE."""
    if engine.dialect != "sqlite":
        return engine.run(query, limit)
    query, ctes = query.copy(), list[exp.CTE]()
    for node in reversed(list(query.find_all(exp.Subquery))):
        if isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this" and not free_columns(node):
            name = exp.to_identifier(f"{OURS}step{len(ctes)}")
            ctes.append(exp.CTE(this=node.this, alias=exp.TableAlias(this=name)))
            node.replace(exp.Table(this=name.copy(), alias=node.args.get("alias")))
    query.set("with_", exp.With(expressions=ctes) if ctes else None)
    return engine.run(query, limit)


def prefer_hashing(engine: Engine) -> None:
    """For this call. PostgreSQL takes each row to be in a bucket of its own, and would sort them all."""
    if engine.dialect == "postgres":
        # With sorting discouraged, every plan looks costly enough to compile.
        settings = "pg_catalog.pg_settings WHERE name IN ('enable_sort', 'jit')"
        engine.run(exp.select(raw("pg_catalog.set_config(name, 'off', true)")).from_(raw(settings)), 2)


def types_of(queries: Sequence[exp.Select], engine: Engine) -> list[list[str]]:
    """Takes them over, for the types of their columns, whose names are plain and differ. No row is read."""
    names = [name for query in queries for name in query.named_selects]
    form = "CAST(pg_typeof({}) AS TEXT)" if engine.dialect == "postgres" else "{}"
    typed = select([form.format(name) for name in names], exp.select("1"))
    for at, query in enumerate(queries):
        empty = aliased(query.limit(0, copy=False), f"e{at}")
        typed.append("joins", exp.Join(this=empty, side="LEFT", on=exp.true()))
    types = [""] * len(names)
    if engine.dialect == "duckdb":
        types = [column.type for column in engine.run(typed, 0).columns]
    elif engine.dialect == "postgres":
        types = list(engine.run(typed, 1).rows[0])
    remaining = iter(types)
    return [[next(remaining) for _ in query.selects] for query in queries]


def as_text(sql: str, dialect: str) -> str:
    """A value as text from which `literal` makes it again exactly."""
    return f"quote({sql})" if dialect == "sqlite" else f"CAST({sql} AS TEXT)"


def cast(sql: str, type_name: str) -> str:
    # Without its length, PostgreSQL's `character` holds one.
    return f"CAST({sql} AS {'bpchar' if type_name == 'character' else type_name})" if type_name else sql


def literal(text: str | None, engine: Engine) -> str:
    """To be cast to its type."""
    if engine.dialect == "sqlite":
        return {None: "NULL", "Inf": "9e999", "-Inf": "-9e999"}.get(text, str(text))
    return "NULL" if text is None else engine.literal(text)


def constants(rows: Sequence[Sequence[str | None]], types: dict[str, str], engine: Engine) -> exp.Select:
    """A query for these rows of texts, with columns of these names and types."""
    if engine.dialect == "duckdb":
        # It takes far longer to bind a literal for each value.
        form, table = "r[{}]", f"SELECT unnest({engine.literal(json.dumps(rows))}::JSON::TEXT[][]) AS r"
    else:
        # VALUES needs a row and a column.
        written = ([*(literal(text, engine) for text in row), "0"] for row in rows or [[None] * len(types)])
        form, table = "column{}", f"VALUES ({'), ('.join(map(', '.join, written))})"
    columns = [f"{cast(form.format(at), types[name])} AS {name}" for at, name in enumerate(types, 1)]
    return select(columns or ["0"], raw(table), where="" if rows else "1 = 0")


def as_number(sql: str, kind: str) -> str:
    forms = {"boolean": "CAST({} AS INTEGER)", "interval": "EXTRACT(EPOCH FROM {})"}
    return forms.get(kind, "{}").format(sql)


def hashed(columns: Sequence[tuple[str, str]], dialect: str) -> str:
    """A number under 2**31 from columns and their types. It is the same for 7 and 7.0."""
    if dialect == "duckdb":
        casts = {"number": "DOUBLE", "text": "TEXT"}
        values = [cast(name, casts.get(type_kind(kind), "")) for name, kind in columns]
        return f"CAST(hash({', '.join(values)}) >> 33 AS INTEGER)"
    if dialect == "postgres":
        forms = {"number": "hashfloat8(CAST({} AS FLOAT8))"}
        hashes = [
            forms.get(type_kind(kind), "hashtext(CAST({} AS TEXT))").format(name) for name, kind in columns
        ]
        if len(hashes) == 1:
            return f"(coalesce({hashes[0]}, 0) & {PRIME})"
        parts = (f"CAST(coalesce({each}, 0) AS BIGINT) * {2 * at + 1}" for at, each in enumerate(hashes))
        return f"CAST(({' + '.join(parts)}) & {PRIME} AS INTEGER)"
    terms = [f"{_sqlite_hash(name)} * {_factor(at)} % {PRIME}" for at, (name, _) in enumerate(columns)]
    # Without the square, rows that swap values would add up to the same.
    return (
        f"({terms[0]})"
        if len(terms) == 1
        else f"(({' + '.join(f'({each}) * ({each}) % {PRIME}' for each in terms)}) % {PRIME})"
    )


def value_code(sql: str, dialect: str) -> str:
    """A whole number from a number's sign and first digits, alike in every engine. NULL if not finite."""
    value = f"CAST({sql} AS DOUBLE PRECISION)"
    code = f"ln(abs({value}) + 1e-300) * 104729 + sign({value})"
    if dialect == "duckdb":
        return f"TRY_CAST({code} AS INTEGER)"
    return f"CASE WHEN abs({value}) < 1e308 THEN CAST(round({code}) AS INTEGER) END"


@cache
def hash_name(dialect: str) -> str:
    """Equal wherever `hashed` gives equal numbers. DuckDB's function has changed between releases."""
    if dialect != "duckdb":
        return dialect
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        [(sample,)] = connection.sql("SELECT hash(1.5::DOUBLE, 'a', 'a much longer text', 7)").fetchall()
    return f"{dialect} {sample}"


def by_bucket(numbers: Iterable[str], dialect: str) -> str:
    """An aggregate that gives, as one text, each row's bucket `b` and then these numbers."""
    row = " || ' ' || ".join(f"CAST({each} AS TEXT)" for each in ("b", *numbers))
    return f"{'group_concat' if dialect == 'sqlite' else 'string_agg'}({row}, ' ')"


def _sqlite_hash(name: str) -> str:
    """SQLite has no hash function, and one of ours would stay on the user's connection."""
    places = [*range(1, _SQLITE_ENDS + 1), *range(-_SQLITE_ENDS, 0)]
    letters = (f"coalesce(unicode(substr({name}, {at}, 1)), 0) * {_factor(at + 99)}" for at in places)
    number = f"CAST({name} * 1009 AS INTEGER)"
    # Every number sorts before any text.
    return f"((CASE WHEN +{name} < '' THEN {number} ELSE {' + '.join(letters)} END % {PRIME}) & {PRIME})"


def _factor(position: int) -> int:
    return pow(48271, position + 7, PRIME)
