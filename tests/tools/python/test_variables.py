"""DescribeData, and what the model is told about the namespace between turns."""

import datetime
import gc
import sys
import weakref
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.tools.python.describe import describe
from codeagent_jupyter.tools.results import table_of
from codeagent_jupyter.workspace.variables import Workspace

SALES = {
    "region": ["north", "south", "north", None],
    "amount": [1.5, 4271.5, None, 3.0],
    "day": [datetime.date(2024, 1, day) for day in (3, 1, 2, 4)],
}
LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


def described(value):
    return describe("x", {"x": value}).value


def line(text, column):
    return next(line for line in text.splitlines() if line.startswith(f"- {column} ")).partition("): ")[2]


@pytest.fixture
def watchful():
    """Objects that note every use of their code, and the notes."""
    calls = []

    def noting(name, result):
        return lambda *args: calls.append(name) or result

    hooks = {"__repr__": "r", "__str__": "s", "__len__": 1, "__hash__": 1, "__eq__": True, "__lt__": True}
    members = {name: noting(name, result) for name, result in hooks.items()}
    members |= {"__class__": property(noting("__class__", dict)), "shape": property(noting("shape", (1, 1)))}
    thing = type("Thing", (), {**members, "__getattr__": noting("__getattr__", None)})()
    subclass = type("Mine", (pd.DataFrame,), {"__repr__": members["__repr__"], "head": noting("head", 0)})
    cells = np.empty(2, object)
    cells[0] = cells[1] = thing
    values = {
        "thing": thing,
        "things": [thing],
        "by_name": {"a": thing},
        "items": type("Items", (list,), members)(),
        "cells": pd.DataFrame({"a": pd.Series(cells, dtype=object)}),
        "subclass": subclass({"a": [1]}),
        "lazy": pl.LazyFrame({"a": [1]}).map_batches(noting("computed", pl.DataFrame({"a": [1]}))),
    }
    calls.clear()
    return values, calls


@LIBRARIES
def test_a_frame_is_described_alike_by_every_library(make):
    result = describe("sales", {"sales": make(SALES)})
    assert "4 rows x 3 columns" in result.value
    assert line(result.value, "region") == "1 missing; north (2), south (1)"
    assert line(result.value, "amount") == "1 missing; 1.5 to 4271.5, mean 1425.333333"
    assert line(result.value, "day") == "2024-01-01 to 2024-01-04"
    assert "south | 4271.5 | 2024-01-01" in result.value
    assert table_of(result.artifacts[0]).total_rows == 4


@LIBRARIES
def test_numbers_stay_exact_in_a_long_frame_and_a_sample_says_so(make):
    numbers = np.zeros(600_000)
    numbers[[7, 8]] = np.nan, 9e9
    text = described(make({"n": numbers, "flag": numbers == 0}))
    assert line(text, "n").startswith("1 missing; 0.0 to 9000000000.0")
    assert line(text, "flag").startswith("in a sample of 50,000 rows, True")


@LIBRARIES
def test_an_empty_frame(make):
    assert "0 rows x 1 column" in described(make({"a": []}))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame([[1, 5], [2, 6]], columns=["a", "a"]), "- a (int64): 5 to 6, mean 5.5"),
        (pd.DataFrame({2020: [1], "2021": [2], " b": [3]}), "2020 | '2021' | ' b'"),
        (pd.DataFrame({"a": pd.Categorical(["x", "x"], ["x", "y"])}), "(category): x (2)\n"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "1 missing; 1 to 1"),
        (pd.DataFrame({"a": [1, "one", None]}), "1 missing; 1 (1), one (1)"),
        (pd.DataFrame({"a": [Decimal("1.5"), Decimal("2.5")]}), "1.5 to 2.5"),
        (pd.DataFrame({"a": [None, None]}), "2 missing"),
        (pd.DataFrame({"a": [1]}, index=pd.Index(["k"], name="key")), "key (index) | a\nk | 1"),
        (pd.Series([1, 3], name="n"), "- n (int64): 1 to 3, mean 2.0"),
        (pl.Series("n", [1.0, float("nan"), 3.0]), "1 missing; 1.0 to 3.0, mean 2.0"),
        (pl.DataFrame({"a": [[1], None]}), "1 missing"),
        (pa.array([1, 3]), "1 to 3"),
        (np.zeros((2, 3)), "numpy ndarray, shape (2, 3), float64"),
        ({"rate": 0.5, "rows": [1, 2]}, "- 'rate': 0.5\n- 'rows': list, 2 items"),
        ("text", "4 characters: 'text'"),
        (lambda a, *, b: None, "Parameters: a, b"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values(value, expected):
    assert expected in described(value)


def test_only_an_exact_name_is_described():
    workspace = Workspace({"sales": [1], "_hidden": 1})
    assert "Did you mean 'sales'?" in describe("Sales", workspace.namespace).value
    for name in ("sales.clear()", " sales", "_hidden"):
        assert describe(name, workspace.namespace).is_error
    assert workspace.namespace["sales"] == [1]


def test_none_of_the_users_code_runs(watchful):
    values, calls = watchful
    workspace = Workspace(values)
    told = workspace.changes()
    assert not any(describe(name, workspace.namespace).is_error for name in values)
    assert calls == []
    assert "- lazy: polars LazyFrame" in told
    assert "1 row x 1 column: a" in next(line for line in told.splitlines() if "subclass" in line)


@LIBRARIES
def test_changes_give_names_types_and_shapes_but_no_values(make):
    values = {"sales": make(SALES), "pin": 4271, "town": "north", "ids": {"south": 1}, "a": np.full(3, 4271)}
    told = Workspace(values).changes()
    assert "4 rows x 3 columns: region, amount, day" in told
    assert {"- pin: int", "- town: str", "- ids: dict, 1 item"} < set(told.splitlines())
    assert not any(value in told for value in ("north", "south", "4271", "2024"))


def test_only_what_changed_is_told_again():
    values = {"sales": pd.DataFrame(SALES), "n": 1, "same": 2.5, "gone": [], "renamed": pd.DataFrame(SALES)}
    workspace = Workspace(values)
    workspace.changes()
    assert workspace.changes() == ""
    values["sales"]["tax"] = 0
    values["renamed"].columns = ["r", "a", "d"]
    values.update(n=2, same=float("2.5"), fresh=())
    del values["gone"]
    assert workspace.changes().splitlines() == [
        "New variables:",
        "- fresh: tuple, 0 items",
        "Changed variables:",
        "- renamed: pandas DataFrame, 4 rows x 3 columns: r, a, d",
        "- sales: pandas DataFrame, 4 rows x 4 columns: region, amount, day, tax",
        "- n: int",
        "Deleted variables: gone",
    ]
    workspace.forget()
    assert "- same: float" in workspace.changes()


def test_a_crowded_namespace_is_told_briefly_with_frames_first():
    told = Workspace({"sales": pd.DataFrame(SALES)} | {f"v{n}": n for n in range(1000)}).changes()
    assert told.splitlines()[1].startswith("- sales:")
    assert "971 others" in told
    assert len(told) < 1500


def test_a_deleted_variable_is_freed():
    values = {"sales": pd.DataFrame(SALES)}
    workspace, alive = Workspace(values), weakref.ref(values["sales"])
    workspace.changes()
    describe("sales", workspace.namespace)
    values.clear()
    gc.collect()
    assert alive() is None


def test_an_error_outside_ipython_is_not_the_users(monkeypatch):
    monkeypatch.setattr(sys, "last_value", ValueError("elsewhere"), raising=False)
    assert Workspace({}).changes() == ""
