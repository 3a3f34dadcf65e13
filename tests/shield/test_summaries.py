from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter import ToolError
from codeagent_jupyter.shield.scan import classify
from codeagent_jupyter.shield.summaries import Classed, aggregate, describe
from codeagent_jupyter.shield.suppression import suppressed
from tests.support.clinic import clinic

PATIENTS = clinic()


def classed(frame):
    return {name: Classed(cls) for name, cls in classify(frame, 5).items()}


def rows(frame, measure, *by):
    return aggregate(frame, classed(frame), 5, measure, by).artifacts[0]["payload"]["rows"]


def test_the_figures_are_those_of_pandas():
    expected = PATIENTS.groupby(["site", "sex"]).bmi.agg(["count", "mean", "std", "median"])
    got = rows(PATIENTS, "bmi", "site", "sex")
    assert [tuple(row[:2]) for row in got] == list(expected.index)
    assert np.allclose([row[2:] for row in got], expected, rtol=1e-3)


def test_a_rare_label_joins_the_smallest_group_so_that_no_total_gives_it_away():
    got = {row[0]: row[1] for row in rows(PATIENTS, "sbp", "diagnosis")}
    assert got["Heart failure (with rarer values)"] == 114
    assert sum(got.values()) == len(PATIENTS)


@pytest.mark.parametrize("column", ["age", "ldl", "bmi", "admitted", "birth_date", "zip", "stage"])
def test_every_row_is_in_a_group_of_at_least_k(column):
    counts = [row[1] for row in rows(PATIENTS, None, column)]
    assert min(counts) >= 5
    assert sum(counts) == len(PATIENTS)


def test_an_outlier_shows_in_no_range_or_band():
    frame = pd.DataFrame({"pay": [*np.linspace(40, 60, 99), 98765.0]})
    text = describe("f", frame, classed(frame), 5).value + str(rows(frame, None, "pay"))
    assert "987" not in text
    assert "range 40.82 to 59.39" in text


def test_a_group_with_few_values_of_the_measure_is_left_out():
    frame = pd.DataFrame({"site": [*"a" * 9, *"b" * 8, *"c" * 9], "x": [1.5, *[None] * 8, *range(17)]})
    assert [row[0] for row in rows(frame, "x", "site")] == ["c"]
    assert rows(frame.head(4), "x") == []


@pytest.mark.parametrize(
    ("measure", "by"), [("insurance_no", ()), (None, ["name"]), ("site", ()), ("spb", ())]
)
def test_identifiers_and_mistakes_are_refused(measure, by):
    with pytest.raises(ToolError):
        rows(PATIENTS, measure, *by)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.tuples(*[st.integers(0, 2)] * 3), st.integers(1, 12), min_size=1))
def test_no_total_less_its_shown_groups_leaves_fewer_than_k_rows(counts):
    hidden = suppressed({group: {(group, n) for n in range(count)} for group, count in counts.items()}, 5)
    assert all(counts[group] >= 5 for group in counts.keys() - hidden)
    for kept in [kept for size in range(3) for kept in combinations(range(3), size)]:
        for one in counts:
            groups = [group for group in counts if all(group[at] == one[at] for at in kept)]
            left = sum(counts[group] for group in groups if group in hidden)
            assert left == 0 or left >= 5 or hidden.issuperset(groups)


def test_describing_reaches_the_model_whole(shielded):
    told = shielded.call("DescribeData", name="patients")
    assert "withheld" not in told
    assert "bmi (number, measure): 20 missing; range" in told
    assert "'Asthma' in 131 rows" in told
    assert "name (text, identifier): 0 missing; 95 distinct\n" in told
