import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.shield.scan import FrameIndex, Scanner, classify
from codeagent_jupyter.shield.scan.columns import read_columns
from tests.shield.scan.conftest import indexed


def are_equal(one, other):
    pairs = zip(read_columns(one), read_columns(other), strict=False)
    return all(a.name == b.name and a.equals(b) for a, b in pairs)


def change(column, value):
    def apply(frame):
        frame.loc[499, column] = value

    return apply


@pytest.mark.parametrize(
    "edit",
    [
        change("ldl", 1.0),
        change("name", "Other"),
        change("admitted", pd.Timestamp("2001-01-01")),
        change("site", "Leeds"),
        change("mixed", "b"),
        change("nullable", None),
        lambda frame: frame.update({"lists": frame.lists.map(lambda each: [*each, 2])}),
        lambda frame: setattr(frame, "columns", frame.columns.str.upper()),
        lambda frame: setattr(frame, "index", [900, *frame.index[1:]]),
    ],
)
def test_a_column_differs_from_its_copy_once_it_is_edited(patients, edit):
    frame = patients.assign(
        site=pd.Categorical(["Leeds", "Osaka"] * 250),
        mixed=[1, "a"] * 250,
        nullable=pd.array(range(500), "Int64"),
        lists=[[1] for _ in range(500)],
    )
    before = frame.copy()
    assert are_equal(frame, before)
    edit(frame)
    assert not are_equal(frame, before)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_so_does_one_of_polars_or_arrow(patients, convert):
    assert are_equal(convert(patients), convert(patients))
    for column, value in (("name", "Other"), ("ldl", 1.0)):
        change(column, value)(edited := patients.copy())
        assert not are_equal(convert(edited), convert(patients))


def test_values_and_rows_of_earlier_versions_stay_known(patients):
    frame = patients.copy()
    first = f"{frame.age[40]}, {frame.sbp[40]}, {frame.ldl[40]:.4f}"
    index = indexed(patients)
    for step in range(4):
        frame.loc[0, "name"] = f"Ottoline Wrzesniewski{step}"
        frame["ldl"] += 1
        frame = frame.head(30 - step).drop(columns="patient_id", errors="ignore")
        index = indexed(frame.copy(), earlier=index)
    del frame
    gone = ["Zebulon", "Wrzesniewski0", "Wrzesniewski3", patients.mrn[400], "patient_id=450", first]
    assert [text for text in gone if not Scanner([index]).scan(text).findings] == []
    assert not Scanner([index]).scan("Osaka has more Hypertension than New Delhi.").findings
    assert len(index.versions) == 3


def test_a_filter_a_sort_or_a_new_measure_adds_no_identifier(patients):
    def identifiers(index):
        return sum(len(each.keys) for each in index.sets if each.column in ("mrn", "name", "note"))

    index = indexed(patients)
    later = indexed(patients[patients.age > 50].sort_values("sbp").assign(half=0.5), earlier=index)
    assert identifiers(later) == identifiers(index) > 1_000


def test_a_corrected_column_lets_go_of_its_values(patients):
    index, classes = indexed(patients), classify(patients, 5)
    for changed, raw in (({"mrn": "open"}, set()), ({}, {"mrn"})):
        later = FrameIndex.build("df", patients, classes | changed, 5, raw, earlier=index)
        assert (
            Scanner([later]).scan(f"{patients.mrn[3]} Zebulon").text
            == f"{patients.mrn[3]} [withheld: df.name]"
        )
        assert Scanner([indexed(patients, earlier=later)]).scan(patients.mrn[3]).findings


def test_a_higher_k_makes_more_labels_rare(patients):
    assert Scanner([indexed(patients, k=200, earlier=indexed(patients))]).scan("Osaka").findings


def test_a_series_is_a_table_of_one_column(patients):
    for series in (patients.mrn, pl.from_pandas(patients.mrn)):
        assert Scanner([indexed(series)]).scan(patients.mrn[7]).text == "[withheld: df.mrn]"


@pytest.mark.parametrize(("library", "make"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_one_library_is_enough(library, make):
    program = f"""
import sys, datetime
class Absent:
    def find_spec(self, name, *_):
        if name in {{"pandas", "polars", "pyarrow"}} - {{"{library}"}}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import {library}
from codeagent_jupyter.shield.scan import *
day = datetime.date(1990, 1, 2)
cells = {{"name": ["Ottoline", None], "n": [1, None], "day": [day, None], "ward": ["a", None]}}
frame = {library}.{make}(cells)
print(Scanner([FrameIndex.build("f", frame, classify(frame, 5), 5)]).scan("Ottoline", "prose").text)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[withheld: f.name]\n", done.stderr
