"""The frames behind long tables, held so that a page can sort them and page through all of their rows."""

from __future__ import annotations

import io
import secrets
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ...core.artifacts import Artifact
from ...core.errors import ToolError
from ...workspace.inspection import Cell, Stranger, by_str, by_type, is_a
from ...workspace.variables import running_shell
from .frames import MAX_COLUMNS, only_counts, read_page
from .tables import rows_of

if TYPE_CHECKING:
    from ...sql.results import Rerun

MOST_BYTES = 256_000_000
MOST_BYTES_OF_A_LOOK = 8_000_000
MOST_TABLES = 200

GONE = "The kernel no longer holds this table."
_SAMPLE = 1_000
_BLOCK_ROWS = 1_000

# By row, the column, kind and reason of each cell that the Shield held back or replaced.
Marks: TypeAlias = Mapping[int, list[tuple[int, str, str]]]
# The part of a variable that a table shows, as a frame whose methods are safe to call.
Look: TypeAlias = Callable[[Any], Any]


class RowsUnavailable(Exception):
    """Its message is for the user."""


class RowsPage(NamedTuple):
    """Unless `is_copy`, the rows are from the variable as it is now. `marks` are as in a table's payload."""

    rows: list[list[Cell]]
    is_copy: bool
    marks: list[tuple[int, int, str, str]]
    rerun: tuple[int, int] | None = None
    """For rows from a new run of a query: the first one's position, and the number of all."""


@dataclass(frozen=True)
class Rows:
    """A query's result, which needs no frame library."""

    rows: list[tuple[Any, ...]]
    marks: Marks = field(default_factory=dict)
    rerun: Rerun | None = None
    """For a result that has more rows than these."""

    def __len__(self) -> int:
        return len(self.rows)

    def size(self) -> int:
        step = max(1, len(self) // 100)
        return step * sum(sys.getsizeof(value) + 8 for row in self.rows[::step] for value in row)

    def order(self, column: int, descending: bool) -> list[int]:
        values = [row[column] for row in self.rows]
        present = [at for at, value in enumerate(values) if value is not None and value == value]
        try:
            order = sorted(present, key=values.__getitem__, reverse=descending)
        except TypeError:  # SQLite allows numbers among words.
            order = sorted(present, key=lambda at: str(values[at]), reverse=descending)
        return order + sorted(set(range(len(values))).difference(present))

    def page(self, which: slice | list[int], redact: Callable[[str], str]) -> RowsPage:
        from ...sql.results import as_cells

        places = range(len(self))[which] if isinstance(which, slice) else which
        marks = [(row, *mark) for row, at in enumerate(places) for mark in self.marks.get(at, ())]
        return RowsPage(as_cells([self.rows[at] for at in places], redact), True, marks)


@dataclass
class _Held:
    """A copy of `size` bytes. With a size of 0 it is the frame itself, for as long as its owner keeps it."""

    frame: Callable[[], Any]
    size: int
    total: int
    first: list[list[Cell]]
    stranger: Stranger


class HeldFrames:
    """When the copies pass the limit, those that were least recently used go."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._lock = threading.Lock()
        self._order: tuple[object, Any] = (None, None)

    def hold(self, frame: Any, shown: int, look: Look | None = None) -> str:
        """The key of a frame whose first rows are `shown`. Empty if it cannot be held.

        A `look` runs unasked, so it calls none of the user's code and copies only a small frame.
        """
        stranger = by_type if look else by_str
        try:
            table = _as_table(look(frame) if look else frame)
            size = _size(table, deep=not look) + 8 * len(table)  # With the order of its last sort.
            copy = _copy(table) if size <= (MOST_BYTES_OF_A_LOOK if look else MOST_BYTES) else None
            first = _rows(table, slice(shown), shown, stranger) if copy is None else []
            source = _weakly(frame, look) if copy is None else lambda: copy
        except Exception:  # Its first rows are shown all the same.
            return ""
        key = secrets.token_hex(16)
        with self._lock:
            self._held[key] = _Held(source, 0 if copy is None else max(size, 1), len(table), first, stranger)
            while len(self._held) > MOST_TABLES or sum(h.size for h in self._held.values()) > MOST_BYTES:
                del self._held[next(iter(self._held))]
        return key

    def page(
        self,
        key: str,
        start: int,
        count: int,
        column: int | None,
        *,
        descending: bool,
        redact: Callable[[str], str] = str,
    ) -> RowsPage:
        """Some rows, in the order of a column if one is given."""
        with self._lock:
            if held := self._held.pop(key, None):
                self._held[key] = held
        if held is None or (frame := held.frame()) is None:
            raise RowsUnavailable(GONE)
        table, asked, shown = _as_table(frame), (key, column, descending), len(held.first)
        if not held.size and (
            len(table) != held.total or _rows(table, slice(shown), shown, held.stranger) != held.first
        ):
            raise RowsUnavailable("This table was too large to copy, and its variable has changed since.")
        if isinstance(table, Rows) and table.rerun and (column is not None or start + count > held.total):
            rows, place = self._rerun(table.rerun, asked, start, count)
            return Rows(rows).page(slice(count), redact)._replace(is_copy=False, rerun=place)
        which = slice(start, start + count)
        if column is not None:
            last, order = self._order
            if last != asked:
                order = _order(table, column, descending)
                # Only a copy is sure to keep its order.
                self._order = (asked, order) if held.size else (None, None)
            which = order[which]
        if isinstance(table, Rows):
            return table.page(which, redact)
        return RowsPage(_rows(table, which, count, held.stranger), bool(held.size), [])

    def _rerun(
        self, rerun: Rerun, asked: tuple[str, int | None, bool], start: int, count: int
    ) -> tuple[list[Any], tuple[int, int]]:
        """Rows are read in blocks of whole pages, and the last block is kept."""
        size = count * max(1, _BLOCK_ROWS // count)
        last, block = self._order
        if last != (asked, size, start // size):
            # The query reads the user's frames and connections, which running code may be using.
            if threading.current_thread() is not threading.main_thread():
                raise ToolError("That runs the query again. Try once the kernel is idle.")
            block = rerun(start // size * size, size, *asked[1:])
        rows, total = block
        start = min(start, max(total - 1, 0) // count * count)
        self._order = (asked, size, start // size), block
        return rows[start % size :], (start, total)


HELD_FRAMES = HeldFrames()


def hold_frame(table: Artifact, frame: Any, look: Look | None = None) -> None:
    """Let a page ask for the rows that the artifact lacks, if there is a kernel to ask."""
    shown, total = len(table["payload"]["rows"]), table["payload"]["total_rows"]
    held = len(frame) if isinstance(frame, Rows) else total or 0
    if shown < held and hasattr(running_shell(), "kernel") and (key := HELD_FRAMES.hold(frame, shown, look)):
        table["frame_id"] = key
        if isinstance(frame, Rows) and frame.rerun:
            table["frame_reruns"] = True
        if held != total:
            table["frame_rows"] = held


def hold_rows(
    table: Artifact, rows: list[tuple[Any, ...]], marks: Marks | None = None, rerun: Rerun | None = None
) -> None:
    hold_frame(table, Rows(rows, marks or {}, rerun))


def _weakly(frame: Any, look: Look | None) -> Callable[[], Any]:
    alive = weakref.ref(frame)
    return lambda: look(found) if (found := alive()) is not None and look else found


def _as_table(frame: Any) -> Any:
    """Its columns that are shown, as a pandas or polars DataFrame or an Arrow table."""
    if isinstance(frame, Rows):
        return frame
    if is_a(frame, "pandas", "Series") or is_a(frame, "polars", "Series"):
        return frame.to_frame()
    if is_a(frame, "pandas", "DataFrame"):
        return frame.iloc[:, :MAX_COLUMNS] if frame.shape[1] > MAX_COLUMNS else frame
    if is_a(frame, "polars", "DataFrame"):
        return frame[:, :MAX_COLUMNS]
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return frame.select(range(min(frame.num_columns, MAX_COLUMNS)))
    if is_a(frame, "pyarrow", "ChunkedArray", "Array"):
        import pyarrow as pa

        return pa.table({"value": frame})
    raise TypeError("It may not be in memory.")


def _size(table: Any, *, deep: bool) -> int:
    if isinstance(table, Rows):
        return table.size()
    if is_a(table, "pandas", "DataFrame"):
        step = max(1, len(table) // _SAMPLE)
        return int(table.iloc[::step].memory_usage(deep=deep).sum()) * step
    return int(table.estimated_size() if is_a(table, "polars", "DataFrame") else table.nbytes)


def _copy(table: Any) -> Any:
    """It shares no buffer, since a slice would keep all of a larger frame alive."""
    if isinstance(table, Rows):
        return table
    if is_a(table, "polars", "DataFrame"):
        return table.deserialize(io.BytesIO(table.serialize()))
    import numpy as np

    everything = np.arange(len(table))
    if not is_a(table, "pandas", "DataFrame"):
        return table.take(everything)
    copy = table.copy()
    for at, kind in enumerate(table.dtypes):
        if getattr(kind, "storage", "") == "pyarrow":
            copy.isetitem(at, table.iloc[:, at].array.take(everything))
    return copy


def _order(table: Any, column: int, descending: bool) -> Any:
    """The rows' positions. Ties keep their order, and missing values come last."""
    if isinstance(table, Rows):
        return table.order(column, descending)
    if is_a(table, "polars", "DataFrame"):
        keys = table.to_series(column).to_frame("key").with_row_index("at")
        return keys.sort("key", descending=descending, nulls_last=True, maintain_order=True)["at"]
    if not is_a(table, "pandas", "DataFrame"):
        import pyarrow as pa
        import pyarrow.compute as pc

        values = table.column(column)
        values = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
        return pc.array_sort_indices(values, order="descending" if descending else "ascending")
    import pandas as pd

    levels = 0 if only_counts(table.index) else table.index.nlevels
    values = table.index.get_level_values(column) if column < levels else table.iloc[:, column - levels]
    series = pd.Series(values.array)
    try:
        return series.sort_values(ascending=not descending, kind="stable").index
    except (TypeError, ValueError):  # Such as numbers among words.
        texts = series.map(str, na_action="ignore")
        return texts.sort_values(ascending=not descending, kind="stable").index


def _rows(table: Any, which: Any, count: int, stranger: Stranger) -> list[list[Cell]]:
    if is_a(table, "pandas", "DataFrame"):
        part = table.iloc[which]
        # Every page has the columns of the first.
        if only_counts(table.index):
            part = part.reset_index(drop=True)
        elif only_counts(part.index):
            part = part.set_axis(list(part.index))
    else:
        is_arrow = not is_a(table, "polars", "DataFrame")
        part = table.take(which) if is_arrow and not isinstance(which, slice) else table[which]
    page = read_page(part, count, stranger)
    return rows_of(page) if page else []
