from decimal import Decimal

import numpy as np
import pytest

from codeagent_jupyter.shield.disclosure.aggregate import aggregate


def test_each_engine_gives_the_same_bands_and_figures(ask, frames):
    def rows(column, *by):
        return ask.using(
            "SELECT count(*) FROM patients", lambda each: aggregate(each, 5, column, by)
        ).told.rows

    patients = frames["patients"]
    expected = patients.groupby(np.minimum(patients.age // 10, 8)).bmi.agg(["count", "mean", "std"])
    bands = rows("bmi", "age")
    assert [row[0] for row in bands[::3]] == ["under 30", "50 to under 60", "80 and over"]
    assert np.allclose(np.array([row[1:4] for row in bands], float), expected, rtol=1e-12)
    assert [count for _, count in rows(None, "admitted")] == list(
        patients.groupby(patients.admitted.dt.month).size()
    )
    assert float(rows("hiv")[0][1]) == pytest.approx(14 / 400)


def test_the_median_of_decimals_keeps_its_last_digit(ask_frames, frames):
    prices = ask_frames.variables["patients"] = frames["patients"].assign(cost=list(map(Decimal, range(400))))
    ask_frames.shield.protect("patients", prices)
    release = ask_frames.using("SELECT count(*) FROM patients", lambda each: aggregate(each, 5, "cost", ()))
    assert release.told.rows[0][-1] == 199.5
