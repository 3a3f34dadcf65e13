"""Saving and restoring polars' frames and series, by swapping what the object holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .containers import Kind, attributes, same_labels


class Polars(Kind):
    def weight(self, value: Any) -> int:
        return int(value.estimated_size())

    def cost(self, value: Any) -> int:
        return 0

    def parts(self, value: Any) -> Iterable[Any]:
        frame, lists = _split(value)
        yield from lists
        if frame.width:
            # Summed by polars, which may be installed without numpy. The row numbers make order count.
            yield [frame.hash_rows().to_frame("row").with_row_index().hash_rows().sum()]

    def inner(self, value: Any) -> Iterable[Sequence[Any]]:
        return ()

    def save(self, value: Any) -> Any:
        return value.clone()

    def same(self, value: Any, saved: Any) -> bool:
        (now, lists), (then, saved_lists) = _split(value), _split(saved)
        # The schemas come first, so where the numbers of lists differ, they do.
        return all(map(same_labels, lists, saved_lists)) and bool(now.equals(then))

    def restore(self, value: Any, saved: Any) -> None:
        attributes(value).update(attributes(saved))


def _split(value: Any) -> tuple[Any, list[list[Any]]]:
    """What polars can compare by itself, and lists of the rest: the schema, and columns of objects."""
    frame = value.to_frame() if type(value).__name__ == "Series" else value
    types = dict(zip(frame.columns, map(str, frame.dtypes), strict=True))
    objects = [frame.get_column(name) for name, kind in types.items() if kind == "Object"]
    rest = frame.drop([column.name for column in objects]) if objects else frame
    return rest, [[*types, *types.values()], *(column.to_list() for column in objects)]
