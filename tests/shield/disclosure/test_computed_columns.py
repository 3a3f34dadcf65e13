"""Ordinary computed columns give exact figures. tests/shield/leaks/computed.py has those that must not."""

import sqlite3
from contextlib import closing

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.shield.kernel import KERNEL
from tests.shield.disclosure.cleaning import CLEANING
from tests.shield.leaks.hospital import PATIENTS, VISITS
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.told import table_in

ORDINARY = """
import numpy as np, pandas as pd, polars as pl
df = patients
df["scaled"] = df.age / df.age.max()
df["ratio"] = pd.to_numeric(df["age"], errors="coerce") / (df.creatinine / 100) ** 2
df["logged"] = np.log1p(df["cost"])
df["band"] = pd.cut(df.age, [0, 40, 65, 200], labels=False)
df["quartile"] = pd.qcut(df.creatinine, 4).cat.codes
df["days"] = (pd.Timestamp("2024-01-01") - df.admitted).dt.days
df["z"] = (df.age - df.age.mean()) / df.age.std()
df["micromoles"] = df.creatinine * 88.4
df["single"] = (df.stay * 2.2).astype("float32")
df["rounded"] = df.creatinine.round(1)
low, high = df.creatinine.quantile([0.1, 0.9])
df["winsorised"] = df.creatinine.clip(low, high)
df["filled"] = df.age.where(df.died == 0).fillna(df.age.median())
df["points"] = df.sex.map({"F": 1.5, "M": 4}) * df.age
def score(row):
    return max(row["age"] - 50, 0) + 10 * row.died
df["score"] = df.apply(score, axis=1)
df["parsed"] = df.creatinine.astype(str).str.extract(r"\\.(\\d+)")[0].astype(float)
df["log_z"] = (np.log(df.stay) - np.log(df.stay).mean()) / np.log(df.stay).std()
df["seen"] = df.patient_id.map(visits.groupby("patient_id").charge.sum())
df["ranked"] = df.cost.rank(pct=True)
for name in ["creatinine"]:
    df[name + "_centred"] = df[name] - df[name].mean()
df["redone"] = df.age / df.age.max()
df["redone"] = df.age / 100
totals = visits.groupby("patient_id").agg(top=("charge", "max")).reset_index()
joined = df.merge(totals, on="patient_id")
priced = df.merge(pd.DataFrame({"sex": ["F", "M"], "price": [12.5, 40.25]}), on="sex", how="left")
priced["bill"] = priced.price * priced.age
kept = df.ffill()
upper = df[["patient_id", "age"]].copy()
upper.columns = [name if "id" in name else name.upper() for name in upper]
each = visits.groupby("patient_id")
visits["rise"] = visits.sbp - each.sbp.transform("mean")
visits["smooth"] = visits.groupby("patient_id").sbp.rolling(2, 1).mean().reset_index(level=0, drop=True)
plain = pd.DataFrame().assign(patient_id=df.patient_id, age=df.age, stay=df.stay)
filled = plain.copy()
for name in filled.select_dtypes("number").columns:
    filled[name] = filled[name].fillna(filled[name].median())
filled["months"] = filled.age * 12
def clean(d):
    d = d[d.age > 30].copy()
    d["unit"] = d.age / d.age.max()
    d["z"] = (d.age.values - d.age.mean()) / d.age.std()
    return d
cleaned = clean(plain.copy())
import duckdb
stepped = duckdb.sql("with t as (select * from plain) select *, age * 12 as months from t").df()
lagged = duckdb.sql(
    "select patient_id, sbp - lag(sbp) over (partition by patient_id order by charge) as step from visits"
).df()
mixed = pl.from_pandas(plain).with_columns(pl.col("stay") / pl.col("stay").max())
mixed = mixed.with_columns(doubled=pl.when(pl.col("age").is_between(40, 65)).then(pl.col("age") * 2))
frame = pl.from_pandas(df[["patient_id", "age"]]).with_columns(centred=pl.col("age") - pl.col("age").mean())
"""
COLUMNS = "age creatinine stay ratio logged band quartile days z micromoles single rounded winsorised filled"
ASKED = [
    *(
        ("df", name)
        for name in f"{COLUMNS} points parsed log_z seen score ranked creatinine_centred redone".split()
    ),
    ("joined", "top"),
    ("joined", "logged"),
    ("priced", "bill"),
    ("kept", "age"),
    ("frame", "centred"),
    ("upper", "AGE"),
    ("visits", "rise"),
    ("visits", "smooth"),
    ("filled", "months"),
    ("cleaned", "z"),
    ("stepped", "months"),
    ("lagged", "step"),
    ("mixed", "doubled"),
]


def asking(query):
    return calls("Query", sql=query) if isinstance(query, str) else calls("Aggregate", **query)


def figure(text):
    return next(iter(table_in(text)), [text])[0]


@pytest.fixture
def converse(server, project):
    variables = {}

    def restart():
        KERNEL.__init__()
        variables.clear()
        variables.update(patients=PATIENTS.copy(), visits=VISITS.copy())
        run.agent = Agent(namespace=variables, mode="bypass", session_storage="none")

    def run(code, *queries):
        steps = [calls("RunPython", code=code), *map(asking, queries)]
        server.script(*steps, says("Done."))
        assert run.agent.start("Go", RecordingHost()).wait().stop_reason == "done"
        return server.tool_results()[-len(queries) :]

    run.restart, run.variables = restart, variables
    restart()
    run.agent.command("protect patients visits")
    return run


def test_ordinary_columns_give_exact_figures_beside_their_sources(converse):
    results = converse(ORDINARY, *(f"SELECT stddev({name}) FROM {table}" for table, name in ASKED))
    told = {each: figure(text) for each, text in zip(ASKED, results, strict=True)}
    assert told == {(t, name): pytest.approx(converse.variables[t][name].std()) for t, name in ASKED}


def test_the_refusal_gives_sql_that_works_and_the_user_can_register_the_column(converse):
    mean = "SELECT avg(y) FROM patients"
    refusal, checked = converse(
        "patients['y'] = patients.age / patients.age.max()",
        mean,
        "SELECT avg(age / (SELECT max(age) FROM patients)) FROM patients",
    )
    assert "x / (SELECT max(x) FROM t)" in refusal
    assert figure(checked) == pytest.approx(PATIENTS.age.mean() / PATIENTS.age.nlargest(5).min())
    converse.agent.command("protect patients")
    assert figure(converse("pass", mean)[0]) == pytest.approx(PATIENTS.age.mean() / 103)


def test_a_corrected_column_is_given_if_its_source_was_not(converse):
    first, second = converse(
        "patients['y'] = patients.stay.clip(upper=60)",
        "SELECT avg(y) FROM patients",
        "SELECT avg(stay), median(stay) FROM patients",
    )
    assert figure(first) == pytest.approx(PATIENTS.stay.clip(upper=60).mean())
    assert f"(held back) | {PATIENTS.stay.median():g}" in second


def test_aggregate_holds_back_the_same(converse):
    code = "patients['y'] = patients.age / patients.age.max()\npatients['z'] = patients.age.clip(upper=90)"
    source, scaled, capped = converse(code, *({"name": "patients", "column": c} for c in ("age", "y", "z")))
    assert f"{PATIENTS.age.mean():.4f}"[:-1] in source
    assert "computed y" in scaled
    assert "Held back in mean, std" in capped


def test_ordinary_cleaning_leaves_columns_that_can_be_asked_for(converse):
    """Asked of the Shield itself, since in one conversation the ledger would hold some means back."""
    coverage, refused = KERNEL.shield.coverage, []
    for name, code in CLEANING.items():
        code = f"import numpy as np, pandas as pd, polars as pl\ndf = patients.copy()\n{code}"
        if "error" in name:
            converse(code, "SELECT 1")
        else:
            with coverage.running(converse.variables, code, by_model=True) as run:
                exec(code, converse.variables)
                run.completed = True
        refused += [name] * KERNEL.shield.protected("df").is_unchecked("y", "DOUBLE")
    assert refused == []


def test_a_saved_file_gives_its_own_row_columns_and_after_a_restart_the_registered_ones(converse):
    code = "patients['y'] = patients.creatinine / 3\npatients.to_csv('out.csv', index=False)"
    asked = [f"SELECT median({name}) FROM 'out.csv'" for name in ("y", "age")]
    assert list(map(figure, converse(code, *asked))) == pytest.approx(
        [PATIENTS.creatinine.median() / 3, PATIENTS.age.median()]
    )
    converse.restart()
    made, registered = converse("pass", *asked)
    assert "%agent protect" in made and figure(registered) == PATIENTS.age.median()
    converse.agent.command("protect out.csv")
    assert figure(converse("pass", asked[0])[0]) == pytest.approx(PATIENTS.creatinine.median() / 3)


def test_a_frame_from_a_database_is_data_until_code_writes_its_table(converse, project):
    with closing(sqlite3.connect(project / "clinic.db")) as database:
        PATIENTS.to_sql("people", database, index=False)
    converse.agent.command("protect clinic.db")
    fetch = (
        "import sqlite3, pandas as pd\ncon = sqlite3.connect('clinic.db')\nsql = 'select * from people'\n"
        "df = pd.read_sql(sql, con)\ndf['y'] = df.creatinine * 24\nprint(df.head())"
    )
    asked = "SELECT stddev(y) FROM df"
    assert figure(converse(fetch, asked)[0]) == pytest.approx(PATIENTS.creatinine.std() * 24)
    converse(
        "con.execute('update people set creatinine = creatinine / (select max(creatinine) from people)')",
        asked,
    )
    assert "%agent protect" in converse(f"con.commit()\n{fetch}", asked)[0]
    converse.agent.command("protect clinic.db")
    assert figure(converse(fetch, asked)[0]) == pytest.approx(PATIENTS.creatinine.std() * 24 / 7.731)


def test_what_is_computed_again_has_no_effect_outside(converse, project):
    code = (
        "log = open('log.txt', 'a')\ndef months(age):\n    print('x', file=log, flush=True)\n"
        "    return age * 12\npatients['y'] = patients.age.apply(months)\n"
        "saved = patients.to_csv('out.csv', mode='a', header=False)"
    )
    assert figure(converse(code, "SELECT median(y) FROM patients")[0]) == PATIENTS.age.median() * 12
    converse.variables["log"].close()
    assert [(project / name).read_text().count("\n") for name in ("log.txt", "out.csv")] == [240, 240]
