"""A protected table, as the checked tools need to know it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from .scan import ColumnClass

Counting: TypeAlias = Literal["key", "rows", "lost", "none"]


@dataclass(frozen=True, eq=False)
class ProtectedTable:
    """A frame, a data file or a table of a database, of which the model may get only checked figures."""

    name: str
    """A variable, an absolute path, or `SOURCE.TABLE`."""
    columns: Mapping[str, ColumnClass]
    """With the levels of a pandas index. Ask `class_of`, which also answers for a name that is not here."""
    counting: Counting = "rows"
    """How people are counted: by the `key` in `person`, or as `rows`, each of which is another person.
    No figure may be given if the key was `lost`, or if there is `none` to count by."""
    person: str = ""
    """The column that says whose each row is. With `rows` it is unique, or empty if there is none."""
    refusal: str = ""
    """With `lost` and `none`: why, and how the model should ask instead."""
    derived: bool = False
    """Whether code made or changed it."""
    origins: tuple[ProtectedTable, ...] = ()
    """The registered tables that a derived one may come from, as they were when they were registered."""
    hidden: frozenset[str] = frozenset()
    """The columns whose names may be values, and must not reach the model."""
    exempt: frozenset[str] = frozenset()
    """The columns that the user has exempted with `--raw`."""
    rows: int | None = None
    data: Any = field(default=None, repr=False)
    """The frame to read, which under Strict is the registered copy. None for a file or a database."""

    def class_of(self, column: str) -> ColumnClass:
        """SQL ignores case. A column that is not known is an identifier."""
        if column in self.columns:
            return self.columns[column]
        alike = [cls for name, cls in self.columns.items() if name.lower() == column.lower()]
        return alike[0] if len(alike) == 1 else "identifier"
