"""Frames that code made from a protected one."""

import pandas as pd
import pytest

from codeagent_jupyter.core.errors import ToolError


@pytest.mark.parametrize("value", ["age", "cost", "name", "ward"])
def test_one_persons_value_repeated_down_a_column_is_held_back(ask_frames, frames, value):
    patients = frames["patients"]
    ask_frames.derive("df", patients.assign(top=patients[value][0]))
    assert ask_frames.rows("SELECT top, count(*) FROM df GROUP BY top") == []
    assert ask_frames.value("SELECT max(top) FROM df") is None
    if value in ("age", "cost"):
        assert ask_frames.rows("SELECT avg(top), avg(top + bmi) FROM df") == [(None, None)]
        assert ask_frames.rows("SELECT DISTINCT top + 1 FROM df") == []


def test_so_is_each_groups_own_maximum(ask_frames, frames):
    patients = frames["patients"]
    ask_frames.derive("df", patients.assign(top=patients.groupby("sex").bmi.transform("max")))
    assert ask_frames.rows("SELECT sex, avg(top) FROM df GROUP BY 1 ORDER BY 1") == [("F", None), ("M", None)]


def test_bands_flags_and_clusters_are_labels(ask_frames, frames):
    patients = frames["patients"].query("age < 80")
    made = patients.assign(
        decade=patients.age // 10 * 10, band=pd.cut(patients.age, [0, 50, 200]), old=patients.age > 50
    )
    ask_frames.derive("df", made)
    for label, count in {"decade": 6, "band": 2, "old": 2, "ward": 4, "admitted.year()": 1}.items():
        release = ask_frames(
            f"SELECT {label.replace('admitted.year()', 'year(admitted)')}, avg(bmi) FROM df GROUP BY 1"
        )
        assert release.is_whole, release.notes
        assert len(release.told.rows) == count


def test_a_column_name_is_a_label(ask_frames, frames):
    ask_frames.derive("df", pd.get_dummies(frames["patients"].ward), hidden=frozenset({"ICU"}))
    assert ask_frames.value("SELECT sum(B) FROM df") == 100
    for sql in ("SELECT *, count(*) FROM df GROUP BY ALL", "SELECT sum(IC) FROM df", "SELECT sum(x) FROM df"):
        with pytest.raises(ToolError) as raised:
            ask_frames(sql)
        assert "ICU" not in str(raised.value)


@pytest.mark.parametrize("dropped", [[], ["pid"]], ids=["with a key", "with none"])
def test_subtraction_is_followed_into_other_frames(ask_frames, frames, dropped):
    patients = frames["patients"].drop(columns=dropped)
    ask_frames.variables["patients"] = patients
    ask_frames.shield.protect("patients", patients)
    assert ask_frames.value("SELECT sum(bmi) FROM patients") is not None
    young = patients[patients.age < 100].sort_values("bmi").reset_index(drop=True)
    frames = [young, young[["bmi"]], young.assign(age=young.age + 1)]
    for frame, column in [*((each, "bmi") for each in frames), (young.assign(copy=young.bmi), "copy")]:
        ask_frames.derive("df", frame)
        assert ask_frames.value(f'SELECT sum("{column}") FROM df') is None
    ask_frames.derive("df", patients[patients.age < 60])
    assert ask_frames.value("SELECT sum(bmi) FROM df") is not None


def test_a_made_column_with_a_gap_may_be_made_of_any_others(ask_frames, frames):
    patients = frames["patients"]
    ask_frames.derive("df", patients.assign(made=(patients.age + patients.bmi).where(patients.age < 100)))
    assert ask_frames.value("SELECT sum(made) FROM df") is not None
    # With these two, the first would give the oldest person's age plus bmi.
    assert ask_frames.rows("SELECT sum(age), sum(bmi) FROM df") == [(None, None)]
    assert None not in ask_frames.rows("SELECT sum(age), sum(bmi) FROM df WHERE made IS NOT NULL")[0]


def test_in_one_query_it_is_the_made_column_that_gives_way(ask_frames, frames):
    patients = frames["patients"]
    ask_frames.derive("df", patients.assign(made=patients.bmi.where(patients.age < 100) ** 2))
    [row] = ask_frames.rows("SELECT avg(made), avg(age), avg(bmi) FROM df")
    assert row == (None, pytest.approx(patients.age.mean()), pytest.approx(patients.bmi.mean()))


def test_a_band_does_not_name_the_highest_value(ask_frames, frames):
    patients = frames["patients"]
    ask_frames.derive(
        "df", patients.assign(band=pd.qcut(patients.cost, 4), note=f"up to {patients.age.max()}")
    )
    bands = ask_frames.rows("SELECT DISTINCT band FROM df")
    assert len(bands) == 2
    assert "9876543" not in str(bands)
    assert ask_frames.rows("SELECT DISTINCT note FROM df") == []


def test_a_value_filled_in_from_one_person_is_not_the_median(ask_frames, frames):
    patients = frames["patients"]
    ask_frames.derive("df", patients.assign(bmi=patients.bmi.where(patients.index.isin([0, 150])).ffill()))
    assert ask_frames.rows("SELECT median(bmi), avg(bmi), max(bmi) FROM df") == [(None, None, None)]


def test_a_figure_that_code_computed_for_each_group_is_not_a_way_round(ask_frames, frames):
    patients = frames["patients"]
    by_ward = patients.groupby("ward").hiv
    made = {"rate": by_ward.transform("mean"), "cases": by_ward.transform("sum"), "top": 88.4 * 103}
    ask_frames.derive("df", patients.assign(**made, peak=patients.age.rolling(30, 1).max()))
    assert ask_frames.rows("SELECT avg(rate), max(cases), avg(top) FROM df WHERE ward = 'A'") == [(None,) * 3]
    for label in ("rate", "cases"):
        assert "A" not in dict(ask_frames.rows(f"SELECT DISTINCT ward, {label} FROM df"))
    assert ask_frames.value("SELECT max(peak) FROM df") is None


def test_an_edit_is_noticed_by_the_values_where_engines_hash_people_differently(ask, frames):
    assert ask.value("SELECT sum(bmi) FROM patients") is not None
    patients, ask.source, ask.variables = frames["patients"], None, {}
    for top, is_given in ((patients.bmi.nlargest(2).iloc[-1], False), (patients.bmi.quantile(0.9), True)):
        ask.derive("df", patients.assign(bmi=patients.bmi.clip(upper=top)))
        assert (ask.value("SELECT sum(bmi) FROM df") is not None) == is_given
