"""Puts each row in a group by one column. A column always gives the same groups, each of k rows or more."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .scan.classes import holds_dates
from .scan.columns import Column

Key = TypeVar("Key", str, float)

_PERIOD = re.compile(r"^\d{4}-\d\d(?=-)|(?<!\d)\d{4}(?!\d)")
_BANDS = 10
_MONTHLY_UP_TO = 36


class Label(NamedTuple):
    """Groups are listed by `place`, and then by `text`."""

    place: float
    text: str


_MISSING = Label(math.inf, "(missing)")


def grouping(column: Column, k: int) -> Sequence[Label]:
    """Each row's label, period or band."""
    if is_dated(column):
        return _pooled(_periods(column, k), k)
    if column.kind != "number":
        texts = _texts(column)
        named = {text: Label(0, text) for text in set(texts)} | {"": _MISSING}
        return _pooled([named[text] for text in texts], k)
    values = column.numbers()
    present = np.sort(values[np.isfinite(values)])
    spread = float(present[-k] - present[k - 1]) if len(present) >= 2 * k else 0.0
    if len(np.unique(present)) <= 2 * _BANDS or not spread:
        return _pooled([Label(v, f"{v:.12g}") if math.isfinite(v) else _MISSING for v in values.tolist()], k)
    unit = 10 ** math.floor(math.log10(spread / _BANDS))
    width = next(step * unit for step in (1, 2, 5, 10, 20) if spread / (step * unit) <= _BANDS)
    bands = [band if math.isfinite(band) else None for band in np.floor(np.round(values / width, 9)).tolist()]
    runs = _runs(Counter(band for band in bands if band is not None), k)
    labels: dict[float, Label] = {}
    for at, run in enumerate(runs):
        low, high = f"{run[0] * width:.12g}", f"{(run[-1] + 1) * width:.12g}"
        # Open at both ends, since the outermost edges would place the lowest and the highest row.
        text = f"under {high}" if at == 0 else f"{low} to under {high}"
        last = f"{low} and over" if at else "any"
        labels |= dict.fromkeys(run, Label(at, last if run is runs[-1] else text))
    return _pooled([_MISSING if band is None else labels[band] for band in bands], k)


def is_dated(column: Column) -> bool:
    return column.kind == "date" or (column.kind == "text" and holds_dates(column.sample()))


def months(column: Column) -> list[str]:
    """Such as `2023-04`. A date that is text gives only its year, unless it is in ISO order."""
    if column.kind == "date":
        distinct, places = np.unique(
            np.floor(column.numbers()).astype("datetime64[D]").astype("datetime64[M]"), return_inverse=True
        )
        spelled = ["" if np.isnat(month) else str(month) for month in distinct]
        return [spelled[place] for place in places.tolist()]
    return [match[0] if (match := _PERIOD.search(text)) else "" for text in _texts(column)]


def _periods(column: Column, k: int) -> list[Label]:
    periods = months(column)
    if len(set(periods)) > _MONTHLY_UP_TO or any(len(period) == 4 for period in periods):
        periods = [period[:4] for period in periods]
    runs = _runs(Counter(filter(None, periods)), k)
    labels = {"": _MISSING}
    for at, run in enumerate(runs):
        text = run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}"
        if len(run) > 1 and at in (0, len(runs) - 1):
            text = "any" if len(runs) == 1 else f"from {run[0]}" if at else f"up to {run[-1]}"
        labels |= dict.fromkeys(run, Label(at, text))
    return [labels[period] for period in periods]


def _runs(counts: Counter[Key], k: int) -> list[list[Key]]:
    """Neighbouring keys, joined until each run has k rows."""
    runs: list[list[Key]] = []
    rows = k
    for key in sorted(counts):
        if rows >= k:
            runs.append([])
            rows = 0
        runs[-1].append(key)
        rows += counts[key]
    if rows < k and len(runs) > 1:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs


def _pooled(labels: list[Label], k: int) -> list[Label]:
    """Rare labels share a group. If that is still too small, it joins the smallest of the others."""
    counts = Counter(labels)
    rare = {label for label, count in counts.items() if count < k}
    pool = Label(math.inf, "(rarer values)")
    if 0 < sum(counts[label] for label in rare) < k and (common := counts.keys() - rare):
        host = min(common, key=lambda label: (counts[label], label))
        rare, pool = rare | {host}, Label(host.place, f"{host.text} (with rarer values)")
    return [pool if label in rare else label for label in labels]


def _texts(column: Column) -> list[str]:
    return column.texts()
