import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.shield.scan import class_by_name, classify, person_by_name
from tests.shield.scan.conftest import indexed
from tests.shield.scan.payroll import payroll
from tests.shield.workplaces import ledger, staff, survey

TX = ledger()
ROWS = np.arange(1_200)


def having(classes, wanted):
    return {name for name, cls in classes.items() if cls == wanted}


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, lambda frame: frame.astype(object), pl.from_pandas, pa.table]
)
def test_columns_are_classed_alike_in_every_library(patients, convert):
    classes = classify(convert(patients), 5)
    assert having(classes, "identifier") == {
        "patient_id",
        "mrn",
        "insurance_no",
        "name",
        "surname",
        "email",
        "note",
    }
    assert having(classes, "measure") == {"stage", "sbp", "bmi", "ldl"}
    assert having(classes, "open") == {"readmitted"}


def test_content_is_enough_where_names_say_nothing(patients):
    frame = patients[["patient_id", "mrn", "insurance_no", "name", "email", "note", "sbp", "site"]]
    classes = classify(frame.set_axis(list("abcdefgh"), axis=1), 5)
    assert having(classes, "identifier") == set("abcdef")


def test_chinese_names_and_the_index_are_classed():
    classes = classify(payroll(300).set_index("工号"), 5)
    assert having(classes, "identifier") == {"工号", "姓名", "badgeKey"}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        *((name, [101, 102], "identifier") for name in ("patient_id", "patient_num", "PATID", "subject_nbr")),
        ("ward_name", ["Ash", "Birch", "Cedar"], "quasi-identifier"),
        ("procedure_name", ["Hip Replacement", "Knee Replacement", "Bypass"], "quasi-identifier"),
        ("icd10", [f"E{code}" for code in range(100, 200)], "quasi-identifier"),
        ("doctor_name", ["Ash", "Birch", "Cedar"], "identifier"),
        ("phone_service", ["Yes", "No", "None"], "quasi-identifier"),
        ("feedback_type", ["Praise", "Complaint", "Query"], "quasi-identifier"),
        ("price", range(1_234_567, 9_000_000, 77_777), "measure"),
        ("phone_calls", range(50), "measure"),
        ("ward_id", range(12), "measure"),
        ("num_patients", range(80), "measure"),
        ("cost_per_patient", range(80), "measure"),
    ],
)
def test_a_column_whose_values_repeat_is_classed_by_its_name(name, values, expected):
    assert classify(pd.DataFrame({name: [*values] * 10}), 5) == {name: expected}


@pytest.mark.parametrize(
    ("frame", "person", "count"),
    [
        (TX, "acct", 150),
        (pl.from_pandas(TX.drop(columns="acct")), "holder", 150),
        (TX.rename(columns={"acct": "客户号", "holder": "经手"}), "客户号", 150),
        (TX.assign(customer_order_id=TX.txn, customer_note=TX.ts.astype(str) + " late"), "acct", 150),
        ({"patient_id": TX.acct, "account_no": TX.txn}, "patient_id", 150),
        ({"holder": TX.holder, "account_no": TX.acct * 10 + TX.index % 3}, "holder", 150),
        ({"patient_name": TX.holder, "user_id": TX.index % 7}, "patient_name", 150),
        ({"name": [f"#{row}" for row in ROWS], "customer_id": ROWS // 4}, "customer_id", 300),
        ({"encounter_id": ROWS, "patient_nbr": ROWS // 3}, "patient_nbr", 400),
        ({"row_id": ROWS, "subject_id": ROWS // 6, "hadm_id": ROWS // 2}, "subject_id", 200),
        ({"USUBJID": [f"01-701-{row // 8}" for row in ROWS]}, "USUBJID", 150),
        ({"Subject": ROWS // 100 + 308, "Days": ROWS % 10}, "Subject", 12),
        ({"id": ROWS // 5, "wave": ROWS % 5}, "id", 240),
        ({"id": ROWS, "encounter_id": ROWS // 4}, "encounter_id", 300),
        ({"住院号": ROWS // 2, "患者编号": ROWS // 4, "医生": ROWS % 9}, "患者编号", 300),
        ({"patient_id": ROWS // 600, "pulse": ROWS % 50}, "patient_id", 2),
        ({"id": ROWS, "doctor_id": ROWS % 40}, "id", None),
        (staff(), "emp_no", None),
        (survey().assign(student=["yes", "no", "part time", "no"] * 100), "ResponseId", None),
        (TX[["txn", "amount"]], None, None),
    ],
)
def test_people_are_told_apart_by_the_column_that_names_them(frame, person, count):
    index = indexed(pd.DataFrame(frame) if isinstance(frame, dict) else frame)
    assert (index.person, index.people or None) == (person, count)


def test_the_user_can_name_any_column_as_the_person():
    assert indexed(TX, person="merchant").people == 6


def test_a_database_table_is_classed_by_names_and_types_alone():
    kinds = {"id": "number", "doctor": "text", "patient_id": "number", "notes": "text", "ward_name": "text"}
    kinds |= {"age": "number", "seen": "date", "cost": "number", "hiv": "boolean"}
    classes = {name: class_by_name(name, kind) for name, kind in kinds.items()}
    assert having(classes, "identifier") == {"id", "doctor", "patient_id", "notes"}
    assert having(classes, "quasi-identifier") == {"ward_name", "age", "seen"}
    assert person_by_name(["id", "doctor", "patient_id"]) == "patient_id"
    assert person_by_name(["doctor", "notes"]) is None
