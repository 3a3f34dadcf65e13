"""Rows in the forms that files and tools hold them in, and the figures, code and prose that are none."""

import base64
import gzip
import inspect
import json
import pprint
import pydoc_data.topics
import re
import statistics
import urllib.parse

import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.shield.scan import ReleasedFigures, Scanner, rows
from tests.shield.scan.conftest import indexed, protect
from tests.shield.scan.payroll import payroll
from tests.support.clinic import clinic, planted
from tests.support.model_server import says

FORMS = {
    "printed": lambda df: df.to_string(),
    "csv": lambda df: df.to_csv(index=False),
    "tsv": lambda df: df.to_csv(sep="\t", header=False),
    "escaped": lambda df: json.dumps({"content": df.to_csv()}),
    "json": lambda df: df.to_json(orient="records", date_format="iso"),
    "indented": lambda df: df.to_json(orient="records", date_format="iso", indent=2),
    "arrays": lambda df: df.to_json(orient="values", date_format="iso"),
    "dicts": lambda df: pprint.pformat(df.to_dict("records")),
    "tuples": lambda df: str(list(df.itertuples())),
    "markdown": lambda df: df.to_markdown(),
    "html": lambda df: df.to_html(),
    "series": lambda df: df.iloc[0].to_string(),
    "url": lambda df: "https://example.org/?" + urllib.parse.urlencode(df.iloc[0].to_dict()),
    "base64": lambda df: base64.encodebytes(df.to_csv().encode()).decode(),
    "hex": lambda df: df.to_csv().encode().hex(),
    "gzip": lambda df: base64.b64encode(gzip.compress(df.to_csv().encode(), mtime=0)).decode(),
}
PLAIN = [
    "The White House published a long white paper in 2019. Young readers will mark page 17 of 500.",
    "We enrolled 500 patients at 4 sites. Of these, 127 (25.4%) were readmitted, and the mean age was 53.4.",
    "Patients in Boston were older than those in Leeds (54.1 against 51.9 years, p = 0.03).",
    "Mark the brown cells. Long tables are cut. Will this work? Reports are due in two weeks.",
    "1. Load the data\n2. Drop 20 rows with no bmi\n3. Fit on 384 rows and test on 96\n",
    "plt.figure(figsize=(12, 6)); bins = [18, 30, 45, 60, 75, 90]; y = X@self.weights",
    "a, b, c, f = train_test_split(X, y, test_size=0.3, random_state=42); fit(n_estimators=125)",
    "select site, avg(ldl) from patients where age > 65 and sbp >= 135 and arm = 'placebo' group by 1",
    "/home/user/projects/study/data/2024/patients_v2.parquet and C:\\Users\\name\\Documents\\table1.csv",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, git@example.com:team/study.git, pandas 2.2.3",
    "-rw-r--r-- 1 user user  48213 Jan  1 01:37 analysis.ipynb",
    "api_key = os.environ['SERVICE_API_KEY']\npassword = getpass()\ntoken = tokenizer.encode(text)",
    "样本共有 500 人，平均年龄为 53 岁。",  # noqa: RUF001
]


@pytest.fixture(scope="module")
def staff():
    return (frame := payroll(3_000)), protect(staff=frame)


@pytest.mark.parametrize("form", FORMS)
def test_whole_rows_leave_no_value(scanner, patients, form):
    scan = scanner.scan(FORMS[form](patients.head(3)))
    secrets = [*planted(patients, 3), *(str(ldl)[:4] for ldl in patients.ldl[:3])]
    assert scan.findings
    assert [secret for secret in secrets if secret.lower() in scan.text.lower()] == []
    assert scanner.scan(scan.text).findings == ()


@pytest.mark.parametrize("form", FORMS)
def test_rows_with_no_identifier_are_known_by_their_values_together(staff, form):
    frame, scanner = staff
    some = frame[["部门", "contract", "salary", "hours", "balance"]].sample(4, random_state=0)
    scan = scanner.scan(FORMS[form](some))
    assert scan.findings
    assert [value for value in (*some.salary, *some.balance) if str(value) in scan.text] == []


def test_a_row_of_labels_goes_with_its_identifier(scanner, patients):
    text = patients[["mrn", "site", "diagnosis"]][5:7].to_csv(index=False)
    assert scanner.scan(text).text == "mrn,site,diagnosis\n" + "[withheld: rows of patients]\n" * 2


def test_a_row_in_prose_loses_only_its_values(scanner, patients):
    row = patients.iloc[40]
    text = f"Someone aged {row.age} has a pressure of {row.sbp} and LDL {row.ldl:.3f}, which is high."
    assert re.sub(r"\[withheld: patients\.\w+\]", "_", scanner.scan(text, "prose").text) == (
        "Someone aged _ has a pressure of _ and LDL _, which is high."
    )


@pytest.mark.parametrize(
    "convert", [pd.DataFrame.copy, pl.from_pandas, lambda df: pl.from_pandas(df).to_arrow()]
)
def test_a_large_table_is_read_in_place_and_leaves_only_its_values_behind(patients, convert, monkeypatch):
    monkeypatch.setattr(rows, "COPIED_CELLS", 100)
    frame = convert(patients)
    index, text = indexed(frame), patients[["site", "age", "sbp", "ldl"]][40:42].to_csv(header=False)
    assert Scanner([index]).scan(text).text == "[withheld: rows of df]\n" * 2
    later = indexed(convert(patients[100:]), earlier=index)
    assert Scanner([later]).scan(f"{text}Zebulon").text == f"{text}[withheld: df.name]"


def test_released_figures_may_be_quoted_although_they_are_one_rows(patients):
    row = patients.iloc[40]
    released = ReleasedFigures()
    scanner = protect(released, patients=patients)
    quotes = [
        f"In {row.site} the fifth highest LDL is {row.ldl}, and the pressure {row.sbp}, at age {row.age}.",
        f"where ldl > {row.ldl:.3f} and sbp = {row.sbp} and site = '{row.site}' and age = {row.age}",
        f"The fifth earliest birth was on {row.birth_date:%d %B %Y}.",
        f"They cost {row.insurance_no:,} in all.",
    ]
    assert all(scanner.scan(text, "prose").findings for text in quotes)
    released.add(f"{row.site} | {row.ldl} | {row.sbp} | {row.birth_date} | {row.insurance_no} | {row.mrn}")
    assert [text for text in quotes if scanner.scan(text, "prose").findings] == []
    other = patients[["site", "age", "sbp", "ldl"]][41:42].to_csv()
    assert all(scanner.scan(text, "prose").findings for text in (other, row.mrn))


@pytest.mark.parametrize("size", [500, 12_000])
@pytest.mark.parametrize("digits", [1, 2, 15])
def test_means_of_groups_are_no_rows_even_if_they_were_never_released(size, digits):
    frame = clinic(size)
    means = frame.groupby(["site", "arm", "sex"])[["age", "sbp", "bmi", "ldl"]].mean()
    text = means.round(digits).assign(n=frame.groupby(["site", "arm", "sex"]).size()).to_csv()
    assert protect(df=frame).scan(text, "prose").text == text


@pytest.mark.parametrize("kind", ["result", "prose"])
@pytest.mark.parametrize("text", PLAIN)
def test_plain_prose_code_and_paths_pass(scanner, staff, text, kind):
    assert scanner.scan(text, kind).text == staff[1].scan(text, kind).text == text


def test_pythons_own_manual_and_source_pass(scanner):
    for text in ("\n".join(pydoc_data.topics.topics.values())[:150_000], inspect.getsource(statistics)):
        assert [finding for finding in scanner.scan(text).findings if finding.kind != "email"] == []


def test_the_model_may_quote_and_reuse_what_a_query_gave_it(shielded):
    told = shielded.call("Query", sql="select min(birth_date) as born, max(ldl) as ldl from patients")
    born, ldl = re.search(r"(\d{4}-\d\d-\d\d).*\| (\d\.\d+)", told).groups()
    reply = f"The fifth earliest birth is {born}, and the fifth highest LDL {ldl}."
    assert shielded.turn(says(reply)).text == reply
    other = f"One was born on {shielded.variables['patients'].birth_date[9].date()}."
    assert shielded.turn(says(other)).text == "One was born on [withheld: patients.birth_date]."
