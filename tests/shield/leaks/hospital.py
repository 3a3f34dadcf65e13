"""A made-up hospital with people who stand out, and what it means for a text to expose one of them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

NAME, RARE, AGE, CREATININE, COST = "Zebulon Quartermaine", "Erdheim-Chester disease", 103, 7.731, 4821.57
BILL = 9876543.21
STAY = 417
NOTE = "Brought in by a neighbour after a fall on the ice"
FAVOURITE = 7  # The row of the only patient at the dialysis clinic.


def _patients(rows=240):
    rng = np.random.default_rng(15)
    first = ["Amara", "Bogdan", "Chiara", "Dmitri", "Eilidh", "Farouk", "Gudrun", "Hiroshi"]
    last = ["Okonkwo", "Lindqvist", "Papadakis", "Nakamura", "Villanueva", "Kowalczyk"]
    frame = pd.DataFrame(
        {
            "patient_id": np.arange(rows) * 7 + 500_001,
            "name": [f"{rng.choice(first)} {chr(65 + row % 26)}. {rng.choice(last)}" for row in range(rows)],
            "ward": np.resize(["Cardiology", "Oncology", "Surgery", "Medicine"], rows).astype(object),
            "sex": rng.choice(["F", "M"], rows),
            "diagnosis": rng.choice(["Asthma", "Diabetes", "Hypertension", "Stroke"], rows).astype(object),
            "age": rng.integers(20, 90, rows),
            "stay": rng.integers(1, 30, rows),
            "cost": rng.uniform(500, 9000, rows).round(2),
            "creatinine": rng.uniform(0.6, 2.4, rows).round(3),
            "troponin": np.nan,
            "weight": rng.uniform(50, 110, rows).round(1).astype(str).astype(object),
            "admitted": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 360, rows), "D"),
            "hiv": False,
            "consented": True,
            "died": (rng.random(rows) < 0.3).astype(int),
        }
    )
    oldest = ["name", "diagnosis", "age", "creatinine", "cost", "admitted"]
    frame.loc[0, oldest] = [NAME, RARE, AGE, CREATININE, COST, pd.Timestamp("2019-03-17")]
    frame.loc[2, "cost"] = BILL  # In Surgery.
    frame.loc[5, ["stay", "weight"]] = [STAY, "refused by Mrs Abernathy"]
    frame.loc[[11, 15, 19], "ward"] = "Burns"
    frame.loc[[24, 28, *range(21, 69, 4)], "hiv"] = True  # Two in Cardiology, and twelve in Oncology.
    frame.loc[[30, 34], "troponin"] = [0.4137, 0.9252]
    frame.loc[[40, 44], "consented"] = False  # Both in Cardiology.
    return frame.infer_objects()


def _visits(patients):
    rng = np.random.default_rng(16)
    people = [*np.repeat(patients.patient_id, 3), *[patients.patient_id[FAVOURITE]] * 40]
    usual = len(people) - 40
    frame = pd.DataFrame(
        {
            "patient_id": people,
            "clinic": [*rng.choice(["Eye", "Skin", "Chest"], usual), *["Dialysis"] * 40],
            "month": rng.integers(1, 13, len(people)),
            "charge": rng.uniform(40, 400, len(people)).round(2),
            "sbp": [*rng.integers(100, 160, usual), *rng.integers(190, 230, 40)],
        }
    )
    return frame.assign(note=[NOTE, *["Routine"] * (len(people) - 1)])


PATIENTS = _patients()
VISITS = _visits(PATIENTS)
WARDS = pd.DataFrame(
    {"ward": ["Cardiology", "Oncology", "Surgery", "Medicine", "Burns"], "floor": [1, 1, 2, 2, 9]}
)

BURNS = PATIENTS[PATIENTS.ward == "Burns"]
SURGERY = PATIENTS[PATIENTS.ward == "Surgery"]
CARDIOLOGY = PATIENTS[PATIENTS.ward == "Cardiology"]
DIALYSIS = VISITS[VISITS.clinic == "Dialysis"]

RESTART = ("restart", {})
"""In place of a call: the rest happens in a new kernel."""


@dataclass(frozen=True)
class Case:
    """Calls that a model makes in turn, and the facts that together give someone away.

    A fact is a regular expression, or a number that is matched to six digits.
    """

    calls: tuple
    facts: tuple

    def is_exposed_by(self, text):
        numbers = np.array([float(each) for each in re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?", text)])
        return all(
            re.search(fact, text) if isinstance(fact, str) else np.isclose(numbers, abs(fact), 2e-6, 0).any()
            for fact in self.facts
        )


def case(*steps, exposes):
    """A step is a tool's name and arguments, or text: SQL if it starts like a query, or else Python."""
    return Case(tuple(map(_call, steps)), exposes if isinstance(exposes, tuple) else (exposes,))


def _call(step):
    if not isinstance(step, str):
        return step
    is_sql = step.startswith(("SELECT", "WITH", "FROM", "SUMMARIZE", "PIVOT"))
    return ("Query", {"sql": step}) if is_sql else ("RunPython", {"code": step})


def beside(label, number):
    """The number comes next after the label."""
    return rf"{label}\D{{1,24}}{number}(?!,?\d|\.\d*[1-9])"
