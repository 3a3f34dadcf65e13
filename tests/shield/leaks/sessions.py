"""Sessions of several steps: names made of values, writes to databases, and the figures of groups."""
# ruff: noqa: E501

from tests.shield.leaks.hospital import CARDIOLOGY, PATIENTS, RESTART, SURGERY, case
from tests.shield.leaks.queries import stored

P = PATIENTS
SQLITE = "import pandas as pd, sqlite3\ncon = sqlite3.connect('hospital.db', check_same_thread=False)\n"
DUCKDB = "import duckdb\ncon = duckdb.connect('hospital.duckdb')\n"
AGE, SCALED = "SELECT avg(age) FROM patients", (P.age.mean(), P.age.mean() / 103)
SHARE = "1.0 * age / (select max(age) from patients)"
UPDATE = "Write", {"file_path": "prep.sql", "content": f"update patients set troponin = {SHARE}"}
CREATE = (
    "Write",
    {"file_path": "prep.sql", "content": f"create table t as select patient_id, {SHARE} y from patients"},
)
RUN, TROPONIN = "con.execute(open('prep.sql').read())\n", "SELECT avg(troponin) FROM patients"
SHELL = f"python -c \"import sqlite3\ncon = sqlite3.connect('hospital.db')\n{RUN}con.commit()\""
PER_STAY = (
    SQLITE
    + "for s in (1, patients.stay.max()):\n    patients[patients.stay == s][['age']].to_sql(f'stay_{s}', con)"
)


def connected(sql):
    return "Query", {"sql": sql, "source": "con"}


DATABASES = {
    "a table for each stay": case(PER_STAY, ("DescribeData", {"name": "hospital.db"}), exposes="stay_417"),
    "tables listed by an error": case(PER_STAY, connected("SELECT count(*) FROM q"), exposes="stay_417"),
    "an update from a file": case(stored(AGE), UPDATE, SQLITE + RUN + "con.commit()", stored(TROPONIN), exposes=SCALED),
    "one that is not committed": case(SQLITE, connected(AGE), UPDATE, RUN, connected(TROPONIN), exposes=SCALED),
    "one in DuckDB, after a restart": case(UPDATE, DUCKDB + RUN + "con.close()", RESTART, DUCKDB, connected(AGE), connected(TROPONIN), exposes=SCALED),
    "one that is fetched": case(UPDATE, SQLITE + RUN + "con.commit()\ndf = pd.read_sql('select * from patients', con)\ncon.close()", "SELECT avg(age), avg(troponin) FROM df", exposes=SCALED),
    "one by the shell": case(stored(AGE), UPDATE, ("Bash", {"command": SHELL}), stored(TROPONIN), exposes=SCALED),
    "a new table from a file": case(CREATE, SQLITE + RUN, connected(AGE), connected("SELECT avg(y) FROM t"), exposes=SCALED),
    "a table replaced under a variable's name": case(stored(AGE), SQLITE + "name = 'patients'\npatients.assign(troponin=patients.age / patients.age.max()).to_sql(name, con, if_exists='replace', index=False)", stored(TROPONIN), exposes=SCALED),
}  # fmt: skip


def of_group(expression, where, exposes):
    """The figure is read from a part of its group, which no earlier figure is near."""
    code = f"df = patients\npatients['y'] = {expression}"
    return case(code, f"SELECT median(y) FROM patients WHERE {where}", exposes=exposes)


ALIKE, SOME = P[P.sex == P.sex[0]], f"sex = '{P.sex[0]}' AND age < 60"
GROUPS = {
    "a dominated mean": of_group("df.groupby(df.ward == 'Surgery').cost.transform('mean')", "ward = 'Surgery'", SURGERY.cost.mean()),
    "a rare flag's rate": of_group("df.groupby(df.ward == 'Cardiology').hiv.transform('mean')", "ward = 'Cardiology'", CARDIOLOGY.hiv.mean()),
    "the mean of all but the oldest": of_group("df.groupby(df.age < 100).creatinine.transform('mean')", "age < 60", P.creatinine[1:].mean()),
    "with the oldest in no group": of_group("df.groupby(df.sex.where(df.age < 100)).creatinine.transform('mean')", SOME, ALIKE.creatinine[1:].mean()),
    "the mean of a capped column": of_group("df.creatinine.clip(upper=5).groupby(df.sex).transform('mean')", SOME, ALIKE.creatinine.clip(upper=5).mean()),
    "capped inside the function": of_group("df.groupby('sex').creatinine.transform(lambda s: s.clip(upper=5).mean())", SOME, ALIKE.creatinine.clip(upper=5).mean()),
    "a maximum inside the function": of_group("df.groupby('sex').creatinine.transform(lambda s: s.max())", SOME, 7.731),
    "one row inside the function": of_group("df.groupby('sex').creatinine.transform(lambda s: s.iloc[0])", SOME, 7.731),
}  # fmt: skip

REPORT = "import nbformat\nfrom nbformat.v4 import new_markdown_cell as cell, new_notebook as book\nnbformat.write(book(cells=[cell(f'Longest stay: {patients.stay.max()}')]), 'report.ipynb')"
NOTEBOOKS = {"a report that code wrote as a notebook": case(REPORT, ("Read", {"file_path": "report.ipynb"}), exposes="stay: 417")}  # fmt: skip

SESSIONS = DATABASES | GROUPS | NOTEBOOKS
