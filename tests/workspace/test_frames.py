import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from polars.testing import assert_frame_equal as assert_polars_equal

from codeagent_jupyter.workspace import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")

COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3

FRAME = """pd.DataFrame({
    'w': [2.2, np.nan, 6.6], 'n': [3, 1, 2], 's': ['a', None, 'c'], 'c': pd.Categorical(['x', 'y', 'x']),
    'i': pd.array([1, None, 3], dtype='Int64'), 't': pd.date_range('2020', periods=3, tz='UTC'),
    'p': pd.array([1, 2, 3], dtype='int64[pyarrow]'), 'v': pd.interval_range(0, 3), 'tags': [[1], [], [2]],
})"""
CHANGES = [
    "df.w /= 2.2",
    "df['new'] = 1",
    "del df['s']",
    "df.loc[0, 'w'] = 0",
    "df.loc[0, 's'] = 'z'",
    "df.loc[0, 'c'] = 'y'",
    "df.loc[0, 'i'] = None",
    "df.loc[0, 'p'] = 9",
    "df.loc[0, 't'] = df.t[1]",
    "df.loc[0, 'v'] = df.v[1]",
    "df.dropna(inplace=True)",
    "df.fillna({'w': 0}, inplace=True)",
    "df.sort_values('n', inplace=True)",
    "df.set_index(['n', 's'], inplace=True)",
    "df.rename(columns=str.upper, inplace=True)",
    "df.index.name = 'row'",
    "df.index += 1",
    "df['n'] = df.n.astype('int32')",
    "df['c'] = df.c.cat.rename_categories(['p', 'q'])",
    "df['t'] = df.t.dt.tz_convert('Asia/Tokyo')",
    "df.attrs['unit'] = 'kg'",
    "df['w'].array[0] = 0",
    "df.unit = 'kg'",
    "df.tags[0].append(5)",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_pandas_frame_is_restored_in_place(session, change):
    session.user(f"df = {FRAME}; alias = df")
    session.turn(change, "df[df.columns[0]]")
    session.user("df.describe(); repr(df); df[df.columns[0]]")
    assert session.undo().restored == ["df", "alias"]
    assert_frame_equal(session("alias"), session(FRAME))
    assert_series_equal(session("df.w"), session(f"{FRAME}.w"))
    assert session("df is alias, df.attrs") == (True, {})


@pytest.mark.parametrize("change", CHANGES)
def test_the_users_later_change_to_a_pandas_frame_stays(session, change):
    session.user(f"df = {FRAME}")
    session.turn("df['agents'] = 1")
    session.user(change)
    expected = session("df.copy()")
    assert list(session.undo().left) == ["df"]
    assert_frame_equal(session("df"), expected)


def test_reading_a_frame_is_no_change(session):
    session.user(f"df = {FRAME}; df['late'] = 1.5; wide = df.set_index(['n', 'c'])")
    session.turn("df.values; df.describe(); df.groupby('n').w.mean(); wide.loc[3]; repr(wide)")
    undone = session.undo()
    assert (undone.restored, undone.unknown) == ([], {})


def test_a_series_and_a_subclass(session):
    session.user("class Mine(pd.DataFrame):\n    def copy(self, *a, **k): raise SystemExit")
    session.user("mine = Mine({'a': [1]}); s = pd.Series([1, 2], name='old')")
    session.turn("mine.iloc[0, 0] = 5; s.iloc[0] = 9; s.name = 'new'")
    session.undo()
    assert session("mine.iloc[0, 0], s.tolist(), s.name") == (1, [1, 2], "old")


def test_several_turns_on_one_frame(session):
    session.user(f"df = {FRAME}")
    for change in ("df.w /= 2.2", "df.loc[0, 's'] = 'z'", "df = df.dropna().copy()", "df['new'] = 1"):
        session.turn(change)
    assert [session.undo().restored for _ in range(4)] == [["df"]] * 4
    assert_frame_equal(session("df"), session(FRAME))


POLARS = "pl.DataFrame({'a': [1.0, float('nan')], 's': ['x', None], 'l': [[1], []]})"
POLARS_CHANGES = [
    "df[0, 'a'] = 5",
    "df.drop_in_place('s')",
    "df.insert_column(0, pl.Series('b', [1, 2]))",
    "df.replace_column(0, df['a'].cast(pl.Float32))",
    "df.extend(df.clone())",
    "df.columns = ['x', 'y', 'z']",
]


@pytest.mark.parametrize("change", POLARS_CHANGES)
def test_a_polars_frame(session, change):
    session.user(f"df = {POLARS}; alias = df")
    session.turn(change)
    assert session.undo().restored == ["df", "alias"]
    assert_polars_equal(session("alias"), session(POLARS))
    session.turn(f"df = {POLARS}")
    session.user(change)
    assert list(session.undo().left) == ["df"]


def test_polars_series_and_odd_frames(session):
    session.user("s = pl.Series('s', [2, 1]); empty = pl.DataFrame(); lazy = empty.lazy()")
    session.user("objects = pl.DataFrame({'o': pl.Series([object()], dtype=pl.Object), 'n': [1]})")
    session.turn("s.sort(in_place=True); made = objects.clone(); empty, lazy")
    undone = session.undo()
    assert (undone.restored, undone.removed, session("s.to_list()")) == (["s"], ["made"], [2, 1])


def test_a_polars_frame_is_not_copied(session, monkeypatch):
    monkeypatch.setattr(checkpoint, "NAMED_BYTES", 100_000)
    session.user("df = pl.DataFrame({'a': np.zeros(1_000_000), 'b': np.zeros(1_000_000)})")
    address = session("df['a'].to_numpy().ctypes.data")
    session.turn("df.drop_in_place('a')")
    assert session.undo().restored == ["df"]
    assert session("df['a'].to_numpy().ctypes.data") == address


def test_a_pandas_frame_over_the_budget(session, monkeypatch):
    monkeypatch.setattr(checkpoint, "NAMED_BYTES", 100_000)
    session.names["df"] = pd.DataFrame(np.zeros((1_000_000, 4)), columns=list("abcd"))
    tracemalloc.start()
    session.turn("del df['a']")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    undone = session.undo()
    assert peak < 2_000_000
    if COPIES_ON_WRITE:
        assert (undone.restored, session("list(df)")) == (["df"], list("abcd"))
    else:
        assert (list(undone.left), session("list(df)")) == (["df"], list("bcd"))


SCALE = "StandardScaler(copy=False).fit_transform(df); df['n'] = 1"
NUMBERS = "from sklearn.preprocessing import StandardScaler; df = pd.DataFrame(np.arange(6.0).reshape(3, 2))"


@pytest.mark.parametrize("copied", [0, 1_000])
def test_a_write_that_goes_around_copy_on_write_is_undone(session, monkeypatch, copied):
    monkeypatch.setattr(checkpoint, "COPIED_FRAME_BYTES", copied)
    session.user(NUMBERS)
    session.turn(SCALE)
    assert session("df.iloc[0, 0]") < 0
    session.user("mine = df[[0, 1]]")
    assert session.undo().restored == ["df"]
    assert session("df.values.tolist()") == [[0, 1], [2, 3], [4, 5]]
    assert session("mine.iloc[0, 0]") < 0


@pytest.mark.skipif(not COPIES_ON_WRITE, reason="Nothing is shared.")
@pytest.mark.parametrize(("calls", "listed"), [([SCALE], "left"), (SCALE.split("; "), "unverified")])
def test_such_a_write_to_a_frame_too_large_to_copy_is_never_called_restored(
    session, monkeypatch, calls, listed
):
    for budget in ("NAMED_BYTES", "READ_BYTES"):
        monkeypatch.setattr(checkpoint, budget, 0)
    session.user(NUMBERS)
    session.turn(*calls)
    undone = session.undo()
    assert (undone.restored, list(getattr(undone, listed)), undone.unknown) == ([], ["df"], {})
