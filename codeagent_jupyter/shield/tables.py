"""A protected table, as the checked tools need to know it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from ..core.shield_policy import CLASSES, EACH_ROW, ShieldPolicy
from .scan import ColumnClass, class_by_name, classify, person_by_name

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
    added: frozenset[str] = frozenset()
    """Of a registered table: the columns that code may have made from those of an earlier one."""
    hidden: frozenset[str] = frozenset()
    """The columns whose names may be values, and must not reach the model."""
    exempt: frozenset[str] = frozenset()
    """The columns that the user has exempted with `--raw`."""
    is_unchecked: Callable[[str, str], bool] = lambda *_: False
    """Given a column and its SQL type: whether code computed it from what may be a few people's value."""
    is_as_registered: Callable[[str], bool] = lambda _: False
    """Whether each row of a derived frame has the value of this column, and the person, that it had."""
    rows: int | None = None
    data: Any = field(default=None, repr=False)
    """The frame to read, which under Strict is the registered copy. None for a file or a database."""

    def may_name(self, column: str) -> bool:
        """For a name as SQL spells it, which is not always as the frame does."""
        return not self.hidden or (column in self.columns and column not in self.hidden)

    def class_of(self, column: str) -> ColumnClass:
        """SQL ignores case. A column that is not known is an identifier."""
        if column in self.columns:
            return self.columns[column]
        alike = [cls for name, cls in self.columns.items() if name.lower() == column.lower()]
        return alike[0] if len(alike) == 1 else "identifier"


def of_frame(name: str, frame: Any, k: int) -> ProtectedTable:
    """With the key that its columns' names suggest. Its index can tell better."""
    return _keyed(ProtectedTable(name, classify(frame, k), rows=len(frame), data=frame))


def of_schema(name: str, kinds: Mapping[str, Any], data: Any = None) -> ProtectedTable:
    """By the names and kinds of its columns alone, so that no row is fetched."""
    columns = {column: class_by_name(column, kind) for column, kind in kinds.items()}
    return _keyed(ProtectedTable(name, columns, data=data))


def _keyed(table: ProtectedTable) -> ProtectedTable:
    person = person_by_name(name for name, cls in table.columns.items() if cls == "identifier")
    return replace(table, counting="key", person=person) if person else table


def corrected(table: ProtectedTable, policy: ShieldPolicy, target: str) -> ProtectedTable:
    """With what the user has said of the target's columns."""
    classes: dict[str, Any] = dict(policy.columns.get(target, {}))
    person = policy.person.get(target, "")
    if person in table.columns:
        table, classes = (
            replace(table, person=person, counting="key", refusal=""),
            {person: "identifier"} | classes,
        )
    elif person == EACH_ROW:
        table = replace(table, person="", counting="rows", refusal="")
    elif person and target.rpartition("#")[2] in (table.name, table.name.rpartition(".")[2]):
        refusal = f"{table.name} lacks {person!r}, by which people are counted. Ask the user to correct that."
        table = replace(table, counting="lost", refusal=refusal)
    columns = {name: classes.get(name, cls) for name, cls in table.columns.items()}
    return replace(
        table, columns=columns, exempt=frozenset(policy.raw.get(target, {}).keys() & columns.keys())
    )


def without_key(table: ProtectedTable, whole: ProtectedTable) -> ProtectedTable:
    refusal = (
        f"Without the column {whole.person!r}, many rows of {table.name} may be one person's. "
        f"Ask of {whole.name}, or make {table.name} again and keep {whole.person!r} in it."
    )
    return replace(table, counting="lost", person="", refusal=refusal if whole.person else whole.refusal)


def derived_from(
    table: ProtectedTable, origins: Sequence[ProtectedTable], *, repeats: bool
) -> ProtectedTable:
    """It inherits their classes and their key. `repeats` says that one of their rows may be many of its."""
    columns = dict(table.columns)
    for name in columns:
        if inherited := [origin.columns[name] for origin in origins if name in origin.columns]:
            columns[name] = max(inherited, key=CLASSES.index)
    exempt = {name for each in origins for name in each.exempt if name in columns}
    exempt -= {name for each in origins for name in each.columns if name not in each.exempt}
    table = replace(table, columns=columns, exempt=frozenset(exempt), derived=True, origins=tuple(origins))
    several = [each for each in origins if each.counting != "rows"]
    if lost := [each for each in several if each.person not in columns]:
        return without_key(table, lost[0])
    if kept := [each.person for each in (*several, *origins, table) if each.person in columns]:
        return replace(table, counting="key", person=kept[0])
    sizes = [each.rows for each in origins if each.rows is not None]
    if table.refusal:
        return table
    if repeats or (origins and len(sizes) == len(origins) and (table.rows or 0) > max(sizes)):
        key = next((each.person for each in origins if each.person), "")
        instead = f"make it again and keep {key!r} in it" if key else "do the reshaping in the query"
        refusal = (
            f"Rows were repeated in {table.name}, so its people cannot be counted. Ask of its source, or"
        )
        return replace(table, counting="none", refusal=f"{refusal} {instead}.")
    return table
