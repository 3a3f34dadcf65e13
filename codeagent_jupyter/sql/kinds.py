"""Which variables hold data that SQL can reach, told by class alone: this imports and runs nothing."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

DATABASE_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3", ".gpkg", ".duckdb", ".ddb")

# Read through `type` itself, because a metaclass can turn any of these into a property.
_NAME = vars(type)["__name__"].__get__
_MODULE = vars(type)["__module__"].__get__
_ANCESTORS = vars(type)["__mro__"].__get__


@dataclass(frozen=True)
class DataKind:
    library: str
    role: Literal["frame", "lazy", "connection", "remote"]
    """A `remote` frame belongs to a connection, and is queried through that."""


_KINDS = {
    (package, name): DataKind(package.lstrip("_").removesuffix("_expr"), role)  # type: ignore[arg-type]
    for role, package, names in (
        ("frame", "pandas", ("DataFrame", "Series")),
        ("frame", "polars", ("DataFrame", "Series")),
        ("frame", "pyarrow", ("Table", "RecordBatch", "Array", "ChunkedArray")),
        ("lazy", "polars", ("LazyFrame",)),
        ("lazy", "dask", ("DataFrame", "Series")),
        ("lazy", "dask_expr", ("DataFrame", "Series")),
        ("lazy", "duckdb", ("DuckDBPyRelation",)),
        ("remote", "ibis", ("Table",)),
        ("remote", "pyspark", ("DataFrame",)),
        ("connection", "_duckdb", ("DuckDBPyConnection",)),
        ("connection", "sqlite3", ("Connection",)),
        ("connection", "psycopg", ("Connection",)),
        ("connection", "psycopg2", ("connection",)),
        ("connection", "sqlalchemy", ("Engine", "Connection")),
        ("connection", "ibis", ("BaseBackend",)),
        ("connection", "pyspark", ("SparkSession",)),
    )
    for name in names
}


def class_name(cls: type) -> tuple[str, str]:
    """Its top-level package and its name."""
    module = _MODULE(cls)
    return module.partition(".")[0] if type(module) is str else "", str(_NAME(cls))


def kind_of(value: object) -> DataKind | None:
    if type(value) is ModuleType:
        # `duckdb.sql(...)` works on a connection that has no other name.
        return DataKind("duckdb", "connection") if value is sys.modules.get("duckdb") else None
    return next(filter(None, (_KINDS.get(class_name(cls)) for cls in _ANCESTORS(type(value)))), None)


def is_database(name: str, variables: Mapping[str, object]) -> bool:
    """Whether the name is a connection's, or else looks like the path of a SQLite or DuckDB file."""
    if name not in variables:
        return name.lower().endswith(DATABASE_SUFFIXES)
    kind = kind_of(variables[name])
    return kind is not None and kind.role == "connection"
