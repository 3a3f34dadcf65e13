"""The rows of a long table, beyond those that its artifact holds."""

import gc

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.tools.results import paging
from codeagent_jupyter.tools.results.paging import HeldFrames, RowsUnavailable

VALUES = [None if n == 5 else (n * 37) % 250 for n in range(250)]
DATA = {"value": VALUES, "name": [f"row {n}" for n in range(250)]}


def page(held, key, start=0, column=None, *, descending=False):
    return held.page(key, start, 100, column, descending=descending)[0]


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda data: pa.record_batch(data),
        lambda data: pd.Series(data["value"]),
        lambda data: pl.Series(data["value"]),
        lambda data: pa.chunked_array([data["value"]]),
    ],
)
def test_every_row_is_paged_and_sorted_with_missing_values_last(make):
    held = HeldFrames()
    key = held.hold(make(DATA), 100)
    present = sorted(value for value in VALUES if value is not None)
    for order, wanted in [
        ({}, VALUES),
        ({"column": 0}, [*present, None]),
        ({"column": 0, "descending": True}, [*reversed(present), None]),
    ]:
        assert [row[0] for start in (0, 100, 200) for row in page(held, key, start, **order)] == wanted


def test_row_labels_stay_with_their_rows_and_can_be_sorted():
    held = HeldFrames()
    frame = pd.DataFrame({"mixed": ["b", 1, "a"] * 50}, index=pd.RangeIndex(149, -1, -1))
    key = held.hold(frame, 100)
    assert page(held, key, column=0)[:2] == [[0, "a"], [1, 1]]
    assert page(held, key, column=1, descending=True)[:2] == [[149, "b"], [146, "b"]]


def test_later_changes_to_the_variable_do_not_reach_the_table():
    held, frame = HeldFrames(), pd.DataFrame({"n": range(300)})
    key = held.hold(frame, 100)
    frame.loc[250, "n"] = -1
    assert page(held, key, 200)[50] == [250]


def test_a_slice_does_not_keep_its_frame_alive():
    held, before = HeldFrames(), pa.total_allocated_bytes()
    whole = pd.DataFrame({"text": pd.array(["x" * 100] * 50_000, dtype="string[pyarrow]")})
    key = held.hold(whole.iloc[:200], 100)
    del whole
    gc.collect()
    assert len(page(held, key, 100)) == 100 and pa.total_allocated_bytes() - before < 100_000


def test_past_the_limit_the_least_recently_used_copy_goes(monkeypatch):
    monkeypatch.setattr(paging, "MOST_BYTES", 40_000)
    held = HeldFrames()
    first, second = (held.hold(pd.DataFrame({"n": range(1000)}), 100) for _ in range(2))
    page(held, first)
    held.hold(pd.DataFrame({"n": range(1000)}), 100)
    assert page(held, first, 900)[-1] == [999]
    with pytest.raises(RowsUnavailable):
        page(held, second)


def test_a_look_calls_none_of_the_users_code_and_copies_no_large_frame(monkeypatch):
    called = []

    class Nosy:
        __str__ = __repr__ = __sizeof__ = lambda self: called.append(self)

    held, frame = HeldFrames(), pd.DataFrame({"other": 0, "n": range(1000), "thing": Nosy()})
    small = held.hold(frame, 5, lambda same: same.iloc[:, 1:])
    monkeypatch.setattr(paging, "MOST_BYTES_OF_A_LOOK", 100)
    large = held.hold(frame, 5, lambda same: same.iloc[:, 1:])
    pages = [held.page(key, 0, 1, 0, descending=True) for key in (small, large)]
    assert [(each.rows[0][0], each.is_copy) for each in pages] == [(999, True), (999, False)]
    assert not called


def test_a_frame_too_large_to_copy_is_read_in_place_until_it_changes_or_goes(monkeypatch):
    monkeypatch.setattr(paging, "MOST_BYTES", 100)
    held, frame = HeldFrames(), pd.DataFrame({"n": range(1000)})
    key = held.hold(frame, 100)
    assert held.page(key, 0, 1, 0, descending=True) == ([[999]], False, [], None)
    frame["n"] += 1
    with pytest.raises(RowsUnavailable, match="changed"):
        page(held, key)
    del frame
    gc.collect()
    with pytest.raises(RowsUnavailable, match="no longer"):
        page(held, key)
