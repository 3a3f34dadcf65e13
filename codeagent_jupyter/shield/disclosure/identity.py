"""How the ledger tells people apart, and whether a table that code made still does so as its source did."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engine import Column, Engine, Table
from ...sql.engines.local import DataFiles, beside_query
from ...sql.kinds import kind_of
from ..frames import is_frame, is_lazy, kinds
from ..tables import ProtectedTable
from .computed import is_part
from .dialects import hash_name, hashed, raw, select, type_kind
from .person_sets import Population
from .relations import Person

_HASHED_COLUMNS = 3
_MOST_HASHED = 12
_VARIED = re.compile("double|float|real|decimal|numeric|time", re.IGNORECASE)
_CODINGS: WeakKeyDictionary[ProtectedTable, tuple[list[Column], str]] = WeakKeyDictionary()


def origins_of(protected: ProtectedTable) -> Sequence[ProtectedTable]:
    return protected.origins if protected.derived and protected.origins else (protected,)


def person_of(
    table: Table, protected: ProtectedTable, dialect: str, files: Iterable[Any], variables: Iterable[Any]
) -> Person:
    """`files` are the registered files' frames. Code may have made the table from any of the `variables`."""
    origins, tables = origins_of(protected), frozenset({protected.name})
    content, name = _content(table, protected), hash_name(dialect)
    row, row_hashing = _hash(content, dialect), f"{name} {[column.name for column in content]}"
    keys = [column for column in table.columns if column.name.lower() == protected.person.lower()][:1]
    if protected.person and not keys:
        raise ToolError(
            f"Query cannot see {protected.person}, by which the people of {table.label} are counted."
        )
    if protected.derived and protected not in _CODINGS:
        registered = [*(origin.data for origin in protected.origins), *files]
        numbers = [replace(key, type="DOUBLE") for key in keys if _was_number(key, registered)]
        if numbers and not _coding(protected, numbers, registered, ()):
            _CODINGS[protected] = numbers, ""
        else:
            _CODINGS[protected] = keys, _coding(protected, keys or content, registered, variables)
    keys, coding = _CODINGS.get(protected, (keys, ""))
    coding = coding or "".join(type_kind(key.type) for key in keys)
    columns = frozenset(column for origin in origins for column in origin.columns)
    if not keys:
        number = exp.Window(this=exp.RowNumber(), over="OVER")
        return Person(number, row, Population(columns, row_hashing, False, coding), tables, is_unique=True)
    key, person = exp.column(keys[0].name, quoted=True), _hash(keys, dialect)
    population = Population(columns, name, True, coding)
    if protected.counting == "rows":
        return Person(key, person, population, tables, is_unique=True)
    if all(origin.counting == "rows" for origin in origins):
        # Code may have repeated a person's row, but such rows tell nothing apart.
        return Person(key, person, population, tables, False, False, person, protected.name)
    # Code may have changed the values by which rows are told apart, so each table has its own hashing.
    population = Population(columns, name, True, coding, f"{protected.name} {row_hashing}")
    return Person(key, person, population, tables, False, True, row, protected.name)


def _was_number(key: Column, registered: Iterable[Any]) -> bool:
    """Whether code made it text. Read as a number again, it may still match."""
    earlier = (kinds(each).get(key.name) for each in registered if _is_table(each))
    return type_kind(key.type) == "text" and set(earlier) - {None} == {"number"}


def _is_table(value: object) -> bool:
    return (kind := kind_of(value)) is not None and kind.role in ("frame", "lazy")


def _coding(
    protected: ProtectedTable, columns: Sequence[Column], registered: Iterable[Any], variables: Iterable[Any]
) -> str:
    """Empty if a registered frame has all its people by these columns. Else it names the longest that has."""
    data = DataFiles.named(protected.name) if protected.data is None else protected.data
    names = [column.name for column in columns]

    def usable(values: Iterable[Any]) -> list[Any]:
        frames = {id(each): each for each in values if _is_table(each) and kinds(each).keys() >= {*names}}
        return [each for each in frames.values() if is_lazy(each) or len(each) >= (protected.rows or 0)]

    def hashes(engine: Engine, label: str) -> exp.Select:
        [table] = (each for each in engine.catalog() if each.label == label)
        own = [column for name in names for column in table.columns if column.name == name]
        own_hash = _hash(columns if label == "made" else own, "duckdb")
        return exp.select(exp.alias_(own_hash, "h")).from_(table.parts[0])

    sources = usable(registered)
    if any(all(is_part(data, name, "", source) for name in names) for source in sources):
        return ""
    for other in (*sources, *sorted(usable(filter(is_frame, variables)), key=len, reverse=True), data):
        with suppress(ToolError), beside_query({"made": data, "other": other}) as engine:
            ours, theirs = hashes(engine, "made"), hashes(engine, "other")
            strangers = select(["1"], ours).join(theirs.subquery("o"), using=["h"], join_type="anti")
            if other is data or not engine.run(strangers.limit(1), 1).rows:
                is_registered = any(other is source for source in sources)
                return "" if is_registered else str(engine.run(select(["sum(h)"], theirs), 1).rows[0][0])
    return protected.name


def _content(table: Table, protected: ProtectedTable) -> list[Column]:
    """A few columns that tell rows apart, the same ones in each frame that was made from a table."""
    here = {column.name: column for column in table.columns}
    for source in (*origins_of(protected), protected):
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
