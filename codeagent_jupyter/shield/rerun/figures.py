"""Whether the checks would release a mean, spread, mode or quantile that code put into a column."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..disclosure.computed import DOMINANT_SHARE, as_numbers, column_of
from ..scan.columns import FrameColumn, read_columns
from .listed import SUMS

_SAMPLE = 1_000
_PART = 2**15
_PLACES = 8_191


def is_releasable(subject: Any, figure: str, people: Any, k: int, tail: float) -> bool:
    """Of each column. `tail` is the share of rows beyond the figure."""
    who = _numbered(people, len(subject))
    if figure == "mode":
        texts, codes = _columns(subject)[0].factorized()
        counts = np.bincount(codes) * np.array([bool(each) for each in texts])[: codes.max() + 1]
        tops = np.flatnonzero(counts == counts.max())
        return not hasattr(subject, "columns") and all(_are_many(who[codes == e], k) for e in tops)
    if len(columns := _measures(subject)) < np.prod(subject.shape[1:]):
        return False
    for _, values in columns:
        present = np.isfinite(values)
        values, whose = (values, who) if present.all() else (values[present], who[present])
        if not (beyond := int(len(values) * tail + 1e-9)):
            return False
        rows, sizes = _by_person(whose, values)
        if beyond < k * rows.max():
            ordered = whose[np.argpartition(values, [beyond - 1, len(values) - beyond])]
            if not (_are_many(ordered[:beyond], k) and _are_many(ordered[-beyond:], k)):
                return False
        if figure in SUMS and (differs := values != np.median(values[_spread(values)])).any():
            is_varied = _are_many(whose[:_PART][differs[:_PART]], k) or _are_many(whose[differs], k)
            if not is_varied or np.sort(sizes)[-2:].sum() >= DOMINANT_SHARE * sizes.sum():
                return False
    return True


def edits_few(subject: Any, whole: Any, key: str, k: int) -> bool:
    """Whether it is a column of the whole, in any units, with 1 to k-1 people's values changed or left out.
    The two means would then give those values."""
    theirs, people = [each for each in _columns(whole) if each.kind == "number"], column_of(whole, key)

    def are_few(rows: Any) -> bool:
        return len(set(people.take(rows).texts()) if people else rows) < k

    for name, ours in _measures(subject):
        for column in theirs if len(ours) == len(whole) else (e for e in theirs if e.name == name):
            if column.name == name and 0 < np.isfinite(column.numbers()).sum() - np.isfinite(ours).sum() < k:
                return True
            if len(ours) == len(whole):
                # Most columns are unrelated, which a sample shows.
                some = _spread(ours)
                if not are_few(_off_line(column.take(some).numbers(), ours[some]) * some.step):
                    continue
                rows = _off_line(was := column.numbers(), ours)
            else:
                rows = np.flatnonzero(~np.isin(was := column.numbers(), ours) & np.isfinite(was))
            if 0 < len(rows) < (np.isfinite(was).sum() - k) / 2 and are_few(rows[:_SAMPLE]) and are_few(rows):
                return True
    return False


def _off_line(x: Any, y: Any) -> Any:
    """The rows that are not on the line through most of them."""
    if np.array_equal(x, y):
        return np.arange(0)
    some = _spread(x)
    with np.errstate(all="ignore"):
        slopes = np.diff(y[some]) / np.diff(x[some])
        slope = np.median(slopes[np.isfinite(slopes)]) if np.isfinite(slopes).any() else 1
        line = slope * x + np.nanmedian(y[some] - slope * x[some])
        return np.flatnonzero(~np.isclose(y, line) & np.isfinite(x))


def _numbered(people: Any, rows: int) -> Any:
    """A whole number for each row's person."""
    if people is None:
        return np.arange(rows)
    if rows > _PART and str(people.dtype).lower().startswith("int") and people.to_numpy().dtype.kind == "i":
        return people.to_numpy()
    is_pandas = hasattr(people, "iloc")
    return people.factorize()[0] + 1 if is_pandas else people.rank("dense").fill_null(0).to_numpy()


def _by_person(who: Any, values: Any) -> tuple[Any, Any]:
    """Rows and absolute sums. In a long table several people share a place, which can only refuse more."""
    rows, sizes = np.zeros(_PLACES), np.zeros(_PLACES)
    for part in (slice(start, start + _PART) for start in range(0, len(who), _PART)):
        # numpy divides several times faster than it takes a remainder.
        places = (own := who[part].astype(np.int64, copy=False)) - own // _PLACES * _PLACES
        rows += np.bincount(places, minlength=_PLACES)
        sizes += np.bincount(places, abs(values[part]), _PLACES)
    return rows, sizes


def _spread(values: Any) -> slice:
    return slice(None, None, len(values) // _SAMPLE + 1)


def _are_many(people: Any, k: int) -> bool:
    return any(len(np.unique(each)) >= k for each in (people[:_SAMPLE], people))


def _measures(subject: Any) -> list[tuple[str, Any]]:
    if isinstance(subject, np.ndarray):
        return [("", each) for each in subject.astype(float).reshape(len(subject), -1).T]
    return [(e.name, as_numbers(e)) for e in _columns(subject) if e.kind not in ("text", "nested")]


def _columns(frame: Any) -> list[FrameColumn]:
    return [each for each in read_columns(frame) if not each.is_index]
