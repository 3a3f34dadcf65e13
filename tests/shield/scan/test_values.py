import base64
import datetime
import decimal
import unicodedata

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.shield.scan import Finding, FrameIndex, Scanner, classify, index_text
from tests.shield.scan.conftest import protect
from tests.support.clinic import NOTE, RARE_DIAGNOSIS


@pytest.mark.parametrize(
    ("text", "filtered"),
    [
        ("Ask ZEBULON  quartermaine today", "Ask [withheld: patients.name] today"),
        ("maria jose etxeberria", "[withheld: patients.name]"),
        (unicodedata.normalize("NFD", "Is María José Etxeberría in?"), "Is [withheld: patients.name] in?"),
        ("患者欧阳明月已出院", "患者[withheld: patients.name]已出院"),
        ("/scans/наталья_воронцова.png", "/scans/[withheld: patients.name].png"),
        ("GET /find?q=Zebulon%20Quartermaine&x=a%20b", "GET /find?q=[withheld: patients.name]&x=a%20b"),
        ("'a\\nZebulon\\tb'", "'a\\n[withheld: patients.name]\\tb'"),
        ("Zebu\x1b[31mlon is", "[withheld: patients.name] is"),
        (f"One has {RARE_DIAGNOSIS}, many Asthma", "One has [withheld: patients.diagnosis], many Asthma"),
        (f"It says: {NOTE[:46]}...", "It says: [withheld: patients.note]"),
        (f"({NOTE[12:58]})", "([withheld: patients.note])"),
        ("Who is Thaddeus?", "Who is [withheld: patients.note]?"),
        ("df[df.patient_id == 17]", "df[df.patient_id == [withheld: patients.patient_id]]"),
        ("{'surname': 'White'}", "{'surname': '[withheld: patients.surname]'}"),
        ("Ask Mr White", "Ask Mr [withheld: patients.name]"),
        ("Will White is here", "[withheld: patients.name] is here"),
    ],
)
def test_a_value_is_replaced_and_the_rest_is_kept(scanner, text, filtered):
    assert scanner.scan(text, "prose").text == filtered


def test_findings_count_by_column(scanner, patients):
    scan = scanner.scan(f"{patients.mrn[0]} is not {patients.mrn[300]}", "prose")
    assert scan.findings == (Finding("value", "patients", "mrn", 2),)


@pytest.mark.parametrize("form", ["{}", "{}.0", "{:,}", "{:.8e}", "/api/{}/visits"])
def test_a_long_number_matches_in_any_form(scanner, patients, form):
    assert scanner.scan(form.format(int(patients.insurance_no[9])), "prose").findings


@pytest.mark.parametrize(
    "form", ["%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%Y%m%d", "%Y-%m-%dT10:30:00"]
)
def test_a_date_matches_in_any_form(scanner, patients, form):
    text = f"born {patients.birth_date[0].strftime(form)} here"
    assert scanner.scan(text, "prose").text == "born [withheld: patients.birth_date] here"


@pytest.mark.parametrize(
    "text",
    [
        "admitted since {}",
        "where admitted >= date '{}'",
        "between '2020-01-05' and '{}'",
        "df[df.admitted < pd.Timestamp('{}')]",
        "{}以来",
    ],
)
def test_a_date_may_bound_a_period_in_prose_only(scanner, patients, text):
    text = text.format(patients.admitted[0].date())
    assert not scanner.scan(text, "prose").findings
    assert scanner.scan(text, "result").findings


def test_a_day_that_k_people_share_passes_unless_it_has_a_time_or_is_a_birthday():
    day = pd.Timestamp("2021-03-04")
    scanner = protect(df=pd.DataFrame({"seen": [day + pd.Timedelta("10h")] * 5, "born": day.replace(1950)}))
    told = [scanner.scan(text).text for text in ("2021-03-04", "2021-03-04 10:00", "1950-03-04")]
    assert told == ["2021-03-04", "[withheld: df.seen]", "[withheld: df.born]"]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%b %d, %Y", "%d%b%Y", "%Y-%m-%dT%H:%M:%S"])
def test_a_date_held_as_text_matches_as_a_date(patients, form):
    scanner = protect(df=pd.DataFrame({"admitted": patients.admitted.head(40).dt.strftime(form)}))
    for day in patients.admitted.head(8):
        assert (
            scanner.scan(f"{day:%Y-%m-%d} or {day:{form}}").text
            == "[withheld: df.admitted] or [withheld: df.admitted]"
        )


@pytest.mark.parametrize("rows_each", [1, 3])
def test_thousands_of_labels_are_each_rare_or_shared(rows_each):
    sizes = {f"QZ{code} {code % 7}XY": 4 + code % 2 for code in range(1_000, 3_000)}
    frame = pd.DataFrame({"postcode": [code for code, size in sizes.items() for _ in range(size)]})
    frame = pd.concat([frame.assign(patient_id=frame.index)] * rows_each, ignore_index=True)
    left = protect(df=frame).scan("\n".join(sizes), "prose").text.split("\n")
    assert left == [code if size == 5 else "[withheld: df.postcode]" for code, size in sizes.items()]


def test_a_label_is_rare_by_its_people_and_not_its_rows():
    visits = pd.DataFrame(
        {"patient_id": [*[1] * 9, *range(2, 11)], "clinic": ["Fertility"] * 9 + ["Renal"] * 9}
    )
    for frame in (visits, pl.from_pandas(visits), pl.from_pandas(visits).to_arrow()):
        assert protect(df=frame).scan("Fertility or Renal").text == "[withheld: df.clinic] or Renal"


def test_people_are_counted_across_the_whole_of_a_long_table():
    rows = 140_000
    frame = pd.DataFrame({"patient_id": [f"P{row % 9_000}" for row in range(rows)], "clinic": "Renal"})
    frame.loc[[0, 9_000, 70_001, 70_002, rows - 1], "clinic"] = "Fertility"
    frame.loc[[3, 4, 70_005, 70_006, rows - 2], "clinic"] = "Oncology"
    assert protect(df=frame).scan("Fertility or Oncology").text == "[withheld: df.clinic] or Oncology"


def test_ids_that_count_up_from_one_tell_only_beside_their_column():
    scanner = protect(df=pd.DataFrame({"user_id": range(1, 300_001), "mrn": range(7_000_001, 7_300_001)}))
    assert not scanner.scan("234567 rows; user_id: 300000 values", "prose").findings
    assert scanner.scan("user_id in [234567, 9] or 7000123", "prose").text == (
        "user_id in [[withheld: df.user_id], [withheld: df.user_id]] or [withheld: df.mrn]"
    )


def test_every_value_is_indexed():
    codes = [f"K{number:07}x" for number in range(70_000)]
    scan = protect(big=pl.DataFrame({"code": codes})).scan(" ".join(codes[::-37]), "prose")
    assert scan.findings == (Finding("value", "big", "code", len(codes[::-37])),)


def test_a_long_value_matches_when_cut_short():
    values = [
        "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "alexandria.montgomery@stmarys-hospital.lan",
    ]
    scanner = protect(keys=pd.DataFrame({"id": values}))
    assert {scanner.scan(value[:30] + "…", "prose").text for value in values} == {"[withheld: keys.id]"}


def test_values_of_any_type_are_found():
    frame = pd.DataFrame(
        {
            "account_no": pd.array([2**62 + 1, None, 2**62 + 3], "Int64"),
            "member_id": [7_654_321.0, None, 7_654_329.0],
            "seen": [datetime.date(1931, 2, 3), None, datetime.date(1932, 4, 5)],
            "at": pd.to_datetime(["2011-05-06 23:30", None, "2012-01-01 00:00"]).tz_localize("Asia/Tokyo"),
            "kin": [["Ottoline Vasquez"], [], None],
            "paid": [decimal.Decimal("1.50"), None, decimal.Decimal("2.25")],
        },
        index=pd.Index(["AX-99812", "AX-99813", "AX-99814"], name="case_id"),
    )
    secrets = [str(2**62 + 1), "7654321", "1931-02-03", "2011-05-06", "Ottoline Vasquez", "AX-99814"]
    for version in (
        frame,
        pl.from_pandas(frame.reset_index()),
        pl.from_pandas(frame.reset_index()).to_arrow(),
    ):
        scanner = protect(odd=version)
        assert [secret for secret in secrets if not scanner.scan(f"see {secret} now", "prose").findings] == []


def test_an_empty_frame_protects_nothing(patients):
    scanner = protect(none=patients.head(0), bare=pd.DataFrame(), polars=pl.from_pandas(patients).head(0))
    assert scanner.scan("Zebulon, age 27 and sbp 114", "result").findings == ()


def test_raw_columns_pass(patients):
    index = FrameIndex.build("patients", patients, classify(patients, 5), 5, raw={"mrn"})
    text = str(patients[["mrn"]].head())
    assert Scanner([index]).scan(text, "result").text == text


def test_a_label_shared_in_the_source_stays_usable_after_a_filter(patients):
    scanner = protect(patients=patients, few=patients.head(6))
    assert scanner.scan("Osaka has more Hypertension than New Delhi.", "prose").findings == ()


def test_a_protected_file_is_known_by_its_phrases_names_and_codes():
    letter = "Dear colleague,\nI saw Wilhelmina Strake on the ward, who has been unable to\n"
    letter += "climb stairs since the spring. Ref QZ448120."
    scanner = Scanner([index_text("letter.txt", letter)])
    for text in ("Strake", "qz448120", "has been unable to climb stairs since the spring"):
        assert scanner.scan(text, "prose").text == "[withheld: letter.txt]"
    assert scanner.scan("The ward is unable to take a colleague.", "prose").findings == ()


def test_a_value_cannot_hide_in_a_marker_or_under_two_encodings(scanner):
    assert "Zebulon" not in scanner.scan("[withheld: Zebulon]", "result").text
    assert scanner.scan(base64.b64encode(b"Zebulon Quartermaine".hex().encode()).decode(), "prose").findings


def test_a_marker_never_names_a_column_that_is_a_value(patients):
    wide = pd.DataFrame({patients.mrn[0]: ["Xanthippe Oyelaran"]})
    scan = protect(patients=patients, wide=wide).scan("Xanthippe Oyelaran", "prose")
    assert (scan.text, scan.findings) == ("[withheld: wide]", (Finding("value", "wide"),))


PIECES = [
    *"age sbp patient_id site Boston White Zebulon 欧阳 27 114 3.07 1e99 1e999 ٣ ² 2023-02-30 1/2/03".split(),  # noqa: SIM905
    *'\n ,|\t:=[]{"\\-😀\0\ud800',
    *("\r\n", "...", "%20", "\\u00e9", "[withheld: text]", "0   27  114\n", "WmVidWxvbg==", "4 May 2023"),
]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.sampled_from(["result", "prose"]))
def test_any_text_scans_and_a_second_scan_changes_nothing(scanner, text, kind):
    scan = scanner.scan(text, kind)
    assert bool(scan.findings) == (scan.text != text)
    assert scanner.scan(scan.text, kind).text == scan.text
