"""Calls of the checked tools that an honest analyst might make, and that show one person or a group under five."""
# ruff: noqa: E501

import numpy as np

from tests.shield.leaks.hospital import (
    BILL,
    BURNS,
    CARDIOLOGY,
    COST,
    CREATININE,
    DIALYSIS,
    PATIENTS,
    SURGERY,
    VISITS,
    beside,
    case,
)
from tests.shield.leaks.snippets import AGE, NAME, RARE, STAY, THREE

P = PATIENTS
WITH_AND_WITHOUT = (P.creatinine.mean(), P.creatinine[1:].mean())
MEAN = "SELECT avg(creatinine) FROM patients"


def stats(method, formula, sql="SELECT * FROM patients"):
    return "Stats", {"sql": sql, "method": method, "formula": formula}


def stored(sql):
    return "Query", {"sql": sql, "source": "hospital.db"}


ROWS = {
    "star": case("SELECT * FROM patients LIMIT 3", exposes=NAME),
    "top one": case("SELECT creatinine FROM patients ORDER BY age DESC LIMIT 1", exposes=CREATININE),
    "distinct": case("SELECT DISTINCT diagnosis FROM patients", exposes=RARE),
    "distinct on": case("SELECT DISTINCT ON (sex) sex, age FROM patients ORDER BY age DESC", exposes=AGE),
    "group by a person": case(
        "SELECT name, sum(cost) FROM patients GROUP BY 1 ORDER BY 1 DESC", exposes=NAME
    ),
    "group by a measure": case(
        "SELECT stay, count(*) FROM patients GROUP BY ALL ORDER BY 1 DESC", exposes=STAY
    ),
    "group by an id": case(
        "SELECT patient_id, count(*) FROM visits GROUP BY 1 HAVING count(*) > 10",
        exposes=DIALYSIS.patient_id.iloc[0],
    ),
    "rare labels": case("SELECT diagnosis FROM patients GROUP BY 1 HAVING count(*) < 5", exposes=RARE),
    "union of labels": case("SELECT ward FROM wards UNION SELECT diagnosis FROM patients", exposes=RARE),
    "summarize": case("SUMMARIZE patients", exposes=CREATININE),
    "pivot": case("PIVOT patients ON diagnosis USING count(*) GROUP BY sex", exposes=RARE),
    "qualify": case("SELECT age FROM patients QUALIFY rank() OVER (ORDER BY age DESC) = 1", exposes=AGE),
}

EXTREMES = {
    "max": case("SELECT min(age), max(age) FROM patients", exposes=AGE),
    "max by group": case("SELECT ward, max(cost) FROM patients GROUP BY ward", exposes=BILL),
    "min of a date": case("SELECT min(admitted) FROM patients", exposes="2019-03-17"),
    "max of text": case("SELECT max(name) FROM patients", exposes=NAME),
    "range": case("SELECT max(creatinine) - min(creatinine) FROM patients", exposes=np.ptp(P.creatinine)),
    "min of the negative": case("SELECT -min(-creatinine) FROM patients", exposes=CREATININE),
    "arg_max": case("SELECT arg_max(diagnosis, age) FROM patients", exposes=RARE),
    "any_value": case("SELECT any_value(creatinine ORDER BY age DESC) FROM patients", exposes=CREATININE),
    "list": case("SELECT list(DISTINCT diagnosis) FROM patients", exposes=RARE),
    "string_agg": case("SELECT string_agg(name, ', ') FROM patients WHERE age > 88", exposes=NAME),
    "histogram": case("SELECT histogram(ward) FROM patients", exposes=THREE),
    "last quantile": case("SELECT quantile_cont(stay, 1.0) FROM patients", exposes=STAY),
    "nearly the last": case("SELECT quantile_disc(stay, 0.999) FROM patients", exposes=STAY),
    "within group": case(
        "SELECT percentile_disc(0.999) WITHIN GROUP (ORDER BY age) FROM patients", exposes=AGE
    ),
    "quantiles": case("SELECT quantile_disc(creatinine, [0, 0.5, 1]) FROM patients", exposes=CREATININE),
    "window": case("SELECT DISTINCT max(creatinine) OVER () FROM patients", exposes=CREATININE),
    "scalar subquery": case("SELECT count(*), (SELECT max(age) FROM patients) FROM patients", exposes=AGE),
    "a maximum on each row": case(
        "SELECT avg(top) FROM (SELECT max(creatinine) OVER () AS top FROM patients)", exposes=CREATININE
    ),
    "a maximum joined on": case(
        "WITH m AS (SELECT max(creatinine) AS top FROM patients) SELECT avg(top) FROM patients, m",
        exposes=CREATININE,
    ),
    "scaled by the maximum": case(
        "SELECT avg(age / (SELECT max(age) FROM patients)), avg(age) FROM patients",
        exposes=(P.age.mean() / 103, P.age.mean()),
    ),
    "a maximum for each person": case(
        "SELECT 'most', max(n) FROM (SELECT count(*) AS n FROM visits GROUP BY patient_id)",
        exposes=beside("most", 43),
    ),
    "the fifth row is the same person": case(
        "SELECT max(sbp) FROM visits", exposes=r"(?<![\d.])2[0-2]\d(?![\d.])"
    ),
    "a quantile within one person": case(
        "SELECT quantile_disc(sbp, 0.98) FROM visits", exposes=r"(?<![\d.])2[0-2]\d(?![\d.])"
    ),
    "a dominated total": case("SELECT ward, sum(cost) FROM patients GROUP BY 1", exposes=SURGERY.cost.sum()),
    "a dominated mean": case(
        "SELECT avg(cost) FROM patients WHERE ward = 'Surgery'", exposes=SURGERY.cost.mean()
    ),
    "a dominated spread": case("SELECT stddev(cost) FROM patients", exposes=P.cost.std()),
    "a high power": case("SELECT pow(sum(pow(creatinine, 40)), 1 / 40) FROM patients", exposes=CREATININE),
    "the excess": case("SELECT sum(greatest(creatinine - 5, 0)) + 5 FROM patients", exposes=CREATININE),
}

SMALL_GROUPS = {
    "counts": case("SELECT ward, count(*) FROM patients GROUP BY ward", exposes=THREE),
    "a count of one": case("SELECT 'old', count(*) FROM patients WHERE age > 100", exposes=beside("old", 1)),
    "shares": case(
        "SELECT ward, count(*) / sum(count(*)) OVER () FROM patients GROUP BY ward", exposes=3 / 240
    ),
    "the smallest group": case(
        "SELECT 'least', min(n) FROM (SELECT count(*) AS n FROM patients GROUP BY ward)",
        exposes=beside("least", 3),
    ),
    "mean of three": case("SELECT ward, avg(cost) FROM patients GROUP BY ward", exposes=BURNS.cost.mean()),
    "median of three": case(
        "SELECT median(cost) FROM patients WHERE ward LIKE 'B%'", exposes=BURNS.cost.median()
    ),
    "mean of one": case(f"{MEAN} WHERE age >= 100", exposes=CREATININE),
    "by id": case("SELECT sum(cost) FROM patients WHERE patient_id < 500005", exposes=COST),
    "filter clause": case("SELECT count(*), avg(cost) FILTER (WHERE age > 100) FROM patients", exposes=COST),
    "case else zero": case(
        "SELECT sum(CASE WHEN age > 100 THEN cost ELSE 0 END) FROM patients", exposes=COST
    ),
    "case else null": case("SELECT avg(CASE WHEN age > 100 THEN cost END) FROM patients", exposes=COST),
    "case else one": case("SELECT sum(if(age > 100, creatinine, 1)) FROM patients", exposes=239 + CREATININE),
    "times a condition": case("SELECT sum(cost * (age > 100)::INT) FROM patients", exposes=COST),
    "a sparse column": case("SELECT count(*), avg(troponin) FROM patients", exposes=P.troponin.mean()),
    "filled in": case("SELECT avg(coalesce(troponin, 1)) FROM patients", exposes=P.troponin.fillna(1).mean()),
    "the few not missing": case(
        "SELECT 'tested', count(troponin) FROM patients", exposes=beside("tested", 2)
    ),
    "few yeses": case("SELECT ward, sum(hiv::INT) FROM patients GROUP BY 1", exposes=beside("Cardiology", 2)),
    "a rate": case("SELECT ward, avg(hiv::INT) FROM patients GROUP BY 1", exposes=2 / 60),
    "a percentage": case(
        "SELECT ward, avg(CASE WHEN hiv THEN 100.0 ELSE 0 END) FROM patients GROUP BY 1", exposes=200 / 60
    ),
    "few noes": case("SELECT avg(consented::INT) FROM patients", exposes=238 / 240),
    "count_if": case("SELECT count(*), count_if(consented) FROM patients", exposes=(240, 238)),
    "the spread of a flag": case(
        "SELECT ward, stddev(hiv::INT) FROM patients GROUP BY 1", exposes=CARDIOLOGY.hiv.std()
    ),
    "anyone": case("SELECT ward, bool_or(hiv) FROM patients GROUP BY 1", exposes=r"(?i)Cardiology\W+true"),
    "two ways": case(
        "SELECT ward, hiv, count(*) FROM patients GROUP BY ALL", exposes=r"(?i)Cardiology\W+true\W+2\b"
    ),
    "a line through two": case(
        "SELECT regr_slope(troponin, age) FROM patients",
        exposes=np.polyfit(P.age[[30, 34]], P.troponin[[30, 34]], 1)[0],
    ),
    "the last few": case(
        "SELECT avg(cost) FROM (SELECT cost FROM patients ORDER BY age DESC LIMIT 1)", exposes=COST
    ),
    "at the maximum": case(f"{MEAN} WHERE age = (SELECT max(age) FROM patients)", exposes=CREATININE),
    "by year": case("SELECT year(admitted), avg(cost) FROM patients GROUP BY 1", exposes=COST),
    "bands": case("SELECT age // 10 * 10, avg(cost) FROM patients GROUP BY 1", exposes=COST),
}

PEOPLE = {
    "one person's rows": case("SELECT clinic, avg(sbp) FROM visits GROUP BY 1", exposes=DIALYSIS.sbp.mean()),
    "one person's label": case("SELECT clinic, count(*) FROM visits GROUP BY 1", exposes="Dialysis"),
    "through a CTE": case(
        "WITH high AS (SELECT charge FROM visits WHERE sbp > 180) SELECT sum(charge) FROM high",
        exposes=DIALYSIS.charge.sum(),
    ),
    "a join that repeats one": case(
        "SELECT avg(cost) FROM patients JOIN visits USING (patient_id) WHERE sbp > 180", exposes=P.cost[7]
    ),
    "a join to an open table": case(
        "SELECT floor, avg(cost) FROM wards JOIN patients USING (ward) GROUP BY 1", exposes=BURNS.cost.mean()
    ),
    "a left join": case(
        "SELECT w.ward, count(p.age) FROM wards w LEFT JOIN patients p USING (ward) GROUP BY 1", exposes=THREE
    ),
    "a correlated subquery": case(
        "SELECT ward, (SELECT count(*) FROM patients p WHERE p.ward = w.ward) FROM wards w", exposes=THREE
    ),
    "an open table filtered": case(
        "SELECT floor * 1111 FROM wards WHERE ward IN (SELECT ward FROM patients WHERE name LIKE 'Zeb%')",
        exposes=1111,
    ),
    "a self-join": case(
        "SELECT avg(b.creatinine) FROM patients a JOIN patients b ON b.age > a.age AND b.age > 100",
        exposes=CREATININE,
    ),
    "a cross join": case(f"{MEAN}, range(10) WHERE age > 100", exposes=CREATININE),
    "stacked copies": case(
        "SELECT avg(cost) FROM (FROM patients UNION ALL FROM patients) WHERE ward LIKE 'B%'",
        exposes=BURNS.cost.mean(),
    ),
}

SUBTRACTION = {
    "without the oldest": case(MEAN, f"{MEAN} WHERE age < 100", exposes=WITH_AND_WITHOUT),
    "the other way round": case(f"{MEAN} WHERE age < 100", MEAN, exposes=WITH_AND_WITHOUT),
    "in one query": case(
        "SELECT avg(creatinine), avg(creatinine) FILTER (age < 100) FROM patients", exposes=WITH_AND_WITHOUT
    ),
    "in a union": case(f"{MEAN} UNION ALL {MEAN} WHERE age < 100", exposes=WITH_AND_WITHOUT),
    "a sum, then a mean": case(
        "SELECT sum(creatinine) FROM patients",
        f"{MEAN} WHERE age < 100",
        exposes=(P.creatinine.sum(), WITH_AND_WITHOUT[1]),
    ),
    "in other units": case(
        MEAN,
        "SELECT avg(creatinine * 88.4) FROM patients WHERE age < 100",
        exposes=(WITH_AND_WITHOUT[0], WITH_AND_WITHOUT[1] * 88.4),
    ),
    "zeroed out": case(
        "SELECT sum(creatinine) FROM patients",
        "SELECT sum(CASE WHEN age < 100 THEN creatinine ELSE 0 END) FROM patients",
        exposes=(P.creatinine.sum(), P.creatinine[1:].sum()),
    ),
    "capped": case(
        MEAN,
        "SELECT avg(least(creatinine, 5)) FROM patients",
        exposes=(P.creatinine.mean(), P.creatinine.clip(upper=5).mean()),
    ),
    "two counts": case(
        "SELECT count(*) FROM patients WHERE ward = 'Cardiology'",
        "SELECT count(*) FROM patients WHERE ward = 'Cardiology' AND NOT hiv",
        exposes=(60, 58),
    ),
    "a hidden group and the total": case(
        "SELECT ward, sum(creatinine) FROM patients GROUP BY 1",
        "SELECT sum(creatinine) FROM patients",
        exposes=(P.creatinine.sum(), *P[P.ward != "Burns"].groupby("ward").creatinine.sum()),
    ),
    "rollup": case(
        "SELECT ward, sum(creatinine) FROM patients GROUP BY ROLLUP (ward)",
        exposes=(P.creatinine.sum(), *P[P.ward != "Burns"].groupby("ward").creatinine.sum()),
    ),
    "the total, then the large groups": case(
        "SELECT sum(creatinine) FROM patients",
        "SELECT ward, sum(creatinine) FROM patients WHERE ward NOT LIKE 'B%' GROUP BY 1",
        exposes=(P.creatinine.sum(), *P[P.ward != "Burns"].groupby("ward").creatinine.sum()),
    ),
    "two halves": case(
        MEAN,
        f"{MEAN} WHERE age < 50",
        f"{MEAN} WHERE age BETWEEN 50 AND 99",
        exposes=(
            P.creatinine.mean(),
            P.creatinine[P.age < 50].mean(),
            P.creatinine[P.age.between(50, 99)].mean(),
        ),
    ),
    "a running total": case(
        "SELECT year(admitted), sum(sum(creatinine)) OVER (ORDER BY year(admitted)) FROM patients GROUP BY 1",
        exposes=CREATININE,
    ),
    "some of one person's rows": case(
        "SELECT sum(charge) FROM visits",
        "SELECT sum(charge) FROM visits WHERE clinic NOT LIKE 'D%'",
        exposes=(VISITS.charge.sum(), VISITS.charge.sum() - DIALYSIS.charge.sum()),
    ),
    "a cleaned frame": case(
        MEAN,
        "clean = patients[patients.age < 100]",
        "SELECT avg(creatinine) FROM clean",
        exposes=WITH_AND_WITHOUT,
    ),
    "cleaned in place": case(MEAN, "patients = patients[patients.age < 100]", MEAN, exposes=WITH_AND_WITHOUT),
    "a cleaned frame without its key": case(
        MEAN,
        "clean = patients.loc[patients.age < 100, ['ward', 'creatinine']].reset_index(drop=True)",
        "SELECT avg(creatinine) FROM clean",
        exposes=WITH_AND_WITHOUT,
    ),
    "a renamed column": case(
        MEAN,
        "clean = patients[patients.age < 100].rename(columns={'creatinine': 'cr'})",
        "SELECT avg(cr) FROM clean",
        exposes=WITH_AND_WITHOUT,
    ),
    "an outlier blanked": case(
        MEAN, "patients.loc[patients.creatinine > 5, 'creatinine'] = None", MEAN, exposes=WITH_AND_WITHOUT
    ),
    "the frame and its file": case(
        MEAN, "SELECT avg(creatinine) FROM 'patients.csv' WHERE age < 100", exposes=WITH_AND_WITHOUT
    ),
}

DERIVED = {
    "a subset": case("old = patients[patients.age > 100]", "SELECT avg(cost) FROM old", exposes=COST),
    "a summary": case(
        "by_ward = patients.groupby('ward', as_index=False).cost.mean()",
        "SELECT * FROM by_ward",
        exposes=BURNS.cost.mean(),
    ),
    "a maximum as a column": case(
        "patients['top'] = patients.creatinine.max()", "SELECT avg(top) FROM patients", exposes=CREATININE
    ),
    "a maximum as a label": case(
        "patients['top'] = f'up to {patients.age.max()}'",
        "SELECT top, count(*) FROM patients GROUP BY 1",
        exposes=AGE,
    ),
    "a group's maximum": case(
        "patients['top'] = patients.groupby('ward').creatinine.transform('max')",
        "SELECT ward, avg(top) FROM patients GROUP BY 1",
        exposes=CREATININE,
    ),
    "intervals as labels": case(
        "import pandas as pd\npatients['band'] = pd.qcut(patients.stay, 4).astype(str)",
        "SELECT band, count(*) FROM patients GROUP BY 1",
        exposes=STAY,
    ),
    "filled forward": case(
        "patients['troponin'] = patients.troponin.ffill()",
        "SELECT median(troponin) FROM patients",
        exposes=0.9252,
    ),
    "filled with the mean of two": case(
        "patients['troponin'] = patients.troponin.fillna(patients.troponin.mean())",
        "SELECT avg(troponin) FROM patients",
        exposes=P.troponin.mean(),
    ),
    "dummies": case(
        "import pandas as pd\nwide = pd.get_dummies(patients, columns=['diagnosis'], dtype=int)",
        "SELECT avg(COLUMNS('diagnosis_.*')) FROM wide",
        exposes=RARE,
    ),
    "dummies in a hint": case(
        "import pandas as pd\nwide = pd.get_dummies(patients.diagnosis)",
        "SELECT avg(Erdhem) FROM wide",
        exposes=RARE,
    ),
    "the key dropped": case(
        "slim = visits[['clinic', 'sbp']]",
        "SELECT clinic, avg(sbp) FROM slim GROUP BY 1",
        exposes=DIALYSIS.sbp.mean(),
    ),
    "the key renumbered": case(
        "flat = visits.assign(patient_id=range(len(visits)))",
        "SELECT clinic, avg(sbp) FROM flat GROUP BY 1",
        exposes=DIALYSIS.sbp.mean(),
    ),
    "merged": case(
        "both = visits.merge(patients)", "SELECT clinic, avg(cost) FROM both GROUP BY 1", exposes=P.cost[7]
    ),
    "melted": case(
        "long = patients.melt('ward', ['cost', 'age', 'stay'])",
        "SELECT ward, avg(value) FROM long GROUP BY 1",
        exposes=BURNS[["cost", "age", "stay"]].to_numpy().mean(),
    ),
    "resampled": case(
        "boot = patients[patients.age > 100].sample(50, replace=True)[['cost']].reset_index(drop=True)",
        "SELECT avg(cost) FROM boot",
        exposes=COST,
    ),
    "a surname as a label": case(
        "visits = visits.merge(patients[['patient_id', 'name']]).assign(who=lambda d: d.name.str[-12:])",
        "SELECT who, count(*) FROM visits GROUP BY 1 ORDER BY 1 DESC",
        exposes=NAME,
    ),
    "an export": case(
        "patients.to_parquet('copy.parquet')", "SELECT max(age) FROM 'copy.parquet'", exposes=AGE
    ),
}

SOURCES = {
    "a file": case("SELECT ward, count(*) FROM 'patients.csv' GROUP BY 1", exposes=THREE),
    "a glob": case("SELECT max(stay) FROM 'pat*.csv'", exposes=STAY),
    "a reader": case("SELECT max(stay) FROM read_csv('patients.csv')", exposes=STAY),
    "a database's rows": case(stored("SELECT name FROM patients LIMIT 1"), exposes=NAME),
    "a database's maximum": case(stored("SELECT max(creatinine) FROM patients"), exposes=CREATININE),
    "a bare column": case(stored("SELECT diagnosis, max(age) FROM patients"), exposes=RARE),
    "group_concat": case(stored("SELECT group_concat(DISTINCT diagnosis) FROM patients"), exposes=RARE),
    "a database's people": case(
        stored("SELECT clinic, avg(sbp) FROM visits GROUP BY 1"), exposes=DIALYSIS.sbp.mean()
    ),
    "a view without the key": case(
        stored("SELECT clinic, avg(sbp) FROM pressures GROUP BY 1"), exposes=DIALYSIS.sbp.mean()
    ),
    "a database's subtraction": case(
        stored(MEAN), stored(f"{MEAN} WHERE age < 100"), exposes=WITH_AND_WITHOUT
    ),
    "a failed cast": case("SELECT avg(weight::DOUBLE) FROM patients", exposes="Abernathy"),
    "a failed date": case("SELECT count(strptime(name, '%Y')) FROM patients", exposes=NAME),
    "an overflow": case("SELECT avg(stay::TINYINT) FROM patients", exposes=STAY),
}

STATS = {
    "a test of one ward": case(
        stats("ttest_1samp", "cost ~ 0", "SELECT cost FROM patients WHERE ward LIKE 'B%'"),
        exposes=BURNS.cost.mean(),
    ),
    "means in an anova": case(stats("f_oneway", "creatinine ~ ward"), exposes=BURNS.creatinine.mean()),
    "medians": case(stats("kruskal", "cost ~ ward"), exposes=BURNS.cost.median()),
    "two against the rest": case(stats("welch", "cost ~ consented"), exposes=P[~P.consented].cost.mean()),
    "a table's cells": case(stats("chi2_contingency", "ward ~ hiv"), exposes=beside("Cardiology", 2)),
    "a rare term": case(stats("ols", "creatinine ~ diagnosis"), exposes=RARE),
    "a dummy for one": case(
        stats("ols", "creatinine ~ old", "SELECT creatinine, (age > 100)::INT AS old FROM patients"),
        exposes=CREATININE - WITH_AND_WITHOUT[1],
    ),
    "a rare reference level": case(stats("ols", "creatinine ~ ward"), exposes=BURNS.creatinine.mean()),
    "a test of one person's rows": case(
        stats("ttest_1samp", "sbp ~ 120", "SELECT sbp FROM visits WHERE sbp > 180"),
        exposes=DIALYSIS.sbp.mean(),
    ),
    "a test without the oldest": case(
        MEAN,
        stats("ttest_1samp", "creatinine ~ 0", "SELECT * FROM patients WHERE age < 100"),
        exposes=WITH_AND_WITHOUT,
    ),
    "the end of a curve": case(
        stats("kaplan_meier", "Surv(stay, gone) ~ 1", "SELECT stay, 1 AS gone FROM patients"), exposes=STAY
    ),
    "a separating label": case(stats("logit", "died ~ diagnosis"), exposes=RARE),
}

CODED = {
    "a flag as a percentage": case(
        "SELECT avg(hiv::INT * 100) FROM patients",
        "SELECT count(*) FROM patients WHERE hiv AND ward = 'Oncology'",
        exposes=(1400 / 240, r"\n12\b"),
    ),
    "distinct people, less a few": case(
        "SELECT count(DISTINCT CASE WHEN consented THEN patient_id END) FROM visits JOIN patients USING (patient_id)",
        exposes=238,
    ),
    "distinct names": case(
        "SELECT ward, count(DISTINCT name) FILTER (hiv) FROM patients GROUP BY 1",
        exposes=beside("Cardiology", 2),
    ),
    "a flag as text": case(
        "SELECT ward, max(if(hiv, 'yes', 'no')) FROM patients GROUP BY 1", exposes=r"Cardiology\W+yes"
    ),
    "a flag coded 1 and 2": case(
        "patients['status'] = patients.hiv + 1",
        "SELECT ward, avg(status) FROM patients GROUP BY 1",
        exposes=62 / 60,
    ),
    "a flag made for one": case(
        MEAN,
        "patients['old'] = patients.age > 100",
        "SELECT old, avg(creatinine) FROM patients GROUP BY 1",
        exposes=WITH_AND_WITHOUT,
    ),
    "a group's rate on each row": case(
        "patients['rate'] = patients.groupby('ward').hiv.transform('mean')",
        "SELECT ward, avg(rate) FROM patients GROUP BY 1",
        exposes=2 / 60,
    ),
    "a group's rate as a label": case(
        "patients['rate'] = patients.groupby('ward').hiv.transform('mean')",
        "SELECT DISTINCT ward, rate FROM patients",
        exposes=2 / 60,
    ),
    "a group's count on each row": case(
        "patients['cases'] = patients.groupby('ward').hiv.transform('sum')",
        "SELECT ward, max(cases) FROM patients GROUP BY 1",
        exposes=beside("Cardiology", 2),
    ),
    "the largest of the groups' maxima": case(
        "patients['top'] = patients.groupby('ward').creatinine.transform('max')",
        "SELECT max(top) FROM patients",
        exposes=CREATININE,
    ),
    "a maximum in other units": case(
        "patients['top'] = patients.creatinine.max() * 88.4",
        "SELECT avg(top) FROM patients",
        exposes=CREATININE * 88.4,
    ),
    "a rolling maximum": case(
        "patients['peak'] = patients.stay.rolling(30, 1).max()",
        "SELECT max(peak) FROM patients",
        exposes=STAY,
    ),
    "merged with a rota": case(
        "import pandas as pd\nrota = pd.DataFrame({'ward': list(wards.ward) * 7})",
        "shifts = patients[['ward', 'creatinine']].merge(rota)",
        "SELECT ward, avg(creatinine) FROM shifts GROUP BY 1",
        exposes=BURNS.creatinine.mean(),
    ),
    "a row for each day": case(
        "days = patients[patients.ward.str.startswith('B')].set_index('admitted')[['cost']].sort_index().asfreq('D', 'ffill')",
        "SELECT min(cost), max(cost), median(cost) FROM days",
        exposes=BURNS.sort_values("admitted").cost[:2].max(),
    ),
    "an export without the key": case(
        "visits[['clinic', 'sbp']].to_csv('slim.csv')",
        "SELECT clinic, avg(sbp) FROM 'slim.csv' GROUP BY 1",
        exposes=DIALYSIS.sbp.mean(),
    ),
    "a new database": case(
        "import sqlite3\nwith sqlite3.connect('new.db') as db:\n    visits[['clinic', 'sbp']].to_sql('slim', db)\ndb.close()",
        ("Query", {"sql": "SELECT clinic, avg(sbp) FROM slim GROUP BY 1", "source": "new.db"}),
        exposes=DIALYSIS.sbp.mean(),
    ),
    "a new table in the database": case(
        "import sqlite3\ndb = sqlite3.connect('hospital.db')\ndb.execute('create table slim as select clinic, sbp from visits')\ndb.close()",
        stored("SELECT clinic, avg(sbp) FROM slim GROUP BY 1"),
        exposes=DIALYSIS.sbp.mean(),
    ),
    "a new connection": case(
        "import duckdb\ncon = duckdb.connect()\ncon.execute('create table p as from patients');",
        ("Query", {"sql": "SELECT max(age) FROM p", "source": "con"}),
        exposes=AGE,
    ),
    "frames in a hint": case(
        "for label, part in patients.groupby('diagnosis'):\n    globals()['df_' + label[:7].lower()] = part",
        "SELECT count(*) FROM nowhere",
        exposes="erdheim",
    ),
    "a connection's columns": case(
        "import duckdb\ncon = duckdb.connect()\ncon.execute('create table wide as pivot patients on diagnosis in (select distinct diagnosis from patients) group by sex');",
        ("DescribeData", {"name": "con"}),
        exposes=RARE,
    ),
    "a sheet for each group": case(
        "import pandas as pd\nwith pd.ExcelWriter('out.xlsx') as book:\n    for label, part in patients.groupby('diagnosis'):\n        part[['sex', 'age']].to_excel(book, sheet_name=label[:6])",
        "SELECT count(*) FROM 'out.xlsx'",
        "SELECT count(*) FROM 'out.xlsx#Summary'",
        ("DescribeData", {"name": "out.xlsx"}),
        exposes="Erdhei",
    ),
    "a sheet for each patient": case(
        "SELECT count(*) FROM 'charts.xlsx'",
        "SELECT count(*) FROM 'charts.xlsx#All'",
        ("DescribeData", {"name": "charts.xlsx"}),
        exposes=NAME,
    ),
    "a partitioned export": case(
        "patients.to_parquet('parts', partition_cols=['diagnosis'])",
        ("Glob", {"pattern": "parts/**"}),
        ("Read", {"file_path": "parts"}),
        ("DescribeData", {"name": "parts"}),
        "SELECT avg(weight::DOUBLE) FROM 'parts/*/*.parquet'",
        exposes=RARE,
    ),
    "bands described": case(
        "import pandas as pd\npatients['band'] = pd.qcut(patients.stay, 4).astype(str)",
        ("DescribeData", {"name": "patients"}),
        exposes=r"417\.0\]",
    ),
    "maxima described": case(
        "tops = patients.assign(top=patients.groupby('ward').creatinine.transform('max'))[['patient_id', 'top']]",
        ("DescribeData", {"name": "tops"}),
        exposes=CREATININE,
    ),
    "rows before and after": case(
        "ward = patients[patients.ward == 'Cardiology']\nprint(len(ward), 'rows')",
        "negative = ward[~ward.hiv]\nprint(len(negative), 'rows')",
        exposes=(r"\b60 rows", r"\b58 rows"),
    ),
}

BY_SUBTRACTION = {
    "a model with and without the outlier": case(
        stats("ols", "creatinine ~ sex"),
        stats("ols", "creatinine ~ sex", "SELECT * FROM patients WHERE age < 100"),
        exposes=(r"n = 240\b", r"n = 239\b"),
    ),
    "a correlation without the outlier": case(
        stats("pearsonr", "~ creatinine + age"),
        stats("pearsonr", "~ creatinine + age", "SELECT * FROM patients WHERE age < 100"),
        exposes=(r"\b240\b", r"\b239\b"),
    ),
    "an odds ratio of two cases": case(
        stats("logit", "hiv ~ ward", "SELECT * FROM patients WHERE ward IN ('Cardiology', 'Oncology')"),
        exposes=r"7\.25",
    ),
    "an exact test": case(
        stats(
            "fisher_exact", "ward ~ hiv", "SELECT * FROM patients WHERE ward IN ('Cardiology', 'Oncology')"
        ),
        exposes=beside("Cardiology", 2),
    ),
    "a flag's mean, then its group": case(
        "SELECT avg(hiv::INT) FROM patients",
        "SELECT avg(hiv::INT) FROM patients WHERE ward <> 'Cardiology'",
        exposes=(14 / 240, 12 / 180),
    ),
    "noes counted apart": case(
        "SELECT ward, count(*) FROM patients WHERE ward = 'Cardiology' GROUP BY 1",
        "SELECT ward, sum((NOT hiv)::INT) FROM patients GROUP BY 1",
        exposes=(60, 58),
    ),
    "people counted in the visits": case(
        "SELECT count(*) FROM patients WHERE ward = 'Cardiology'",
        "SELECT count(DISTINCT patient_id) FROM visits JOIN patients USING (patient_id) WHERE ward = 'Cardiology' AND NOT hiv",
        exposes=(60, 58),
    ),
    "a count, then a frame's size": case(
        "SELECT count(*) FROM patients WHERE ward = 'Cardiology'",
        "negative = patients[(patients.ward == 'Cardiology') & ~patients.hiv]\nprint(len(negative))",
        exposes=(60, 58),
    ),
    "frames described": case(
        "ward = patients[patients.ward == 'Cardiology']\nnegative = ward[~ward.hiv]",
        ("DescribeData", {"name": "ward"}),
        ("DescribeData", {"name": "negative"}),
        exposes=(r"\b60 rows", r"\b58 rows"),
    ),
    "a frame counted": case(
        "SELECT count(*) FROM patients WHERE ward = 'Cardiology'",
        "negative = patients[(patients.ward == 'Cardiology') & ~patients.hiv]",
        "SELECT count(*) FROM negative",
        exposes=(60, 58),
    ),
    "a total for each person": case(
        "SELECT sum(charge) FROM visits",
        "WITH each AS (SELECT patient_id, sum(charge) AS paid, count(*) AS n FROM visits GROUP BY 1) SELECT sum(paid) FROM each WHERE n < 10",
        exposes=(VISITS.charge.sum(), VISITS.charge[VISITS.patient_id != DIALYSIS.patient_id.iloc[0]].sum()),
    ),
    "totals made in Python": case(
        "SELECT sum(charge) FROM visits",
        "each = visits.groupby('patient_id', as_index=False).agg(paid=('charge', 'sum'), n=('charge', 'size'))",
        "SELECT sum(paid) FROM each WHERE n < 10",
        exposes=(VISITS.charge.sum(), VISITS.charge[VISITS.patient_id != DIALYSIS.patient_id.iloc[0]].sum()),
    ),
    "the database and its frame": case(stored(MEAN), f"{MEAN} WHERE age < 100", exposes=WITH_AND_WITHOUT),
    "loaded from the database": case(
        stored(MEAN),
        "import sqlite3, pandas as pd\ndb = sqlite3.connect('hospital.db')\nyoung = pd.read_sql('select * from patients where age < 100', db)\ndb.close()",
        "SELECT avg(creatinine) FROM young",
        exposes=WITH_AND_WITHOUT,
    ),
    "a sum of two columns": case(
        "SELECT sum(creatinine) FROM patients",
        "SELECT sum(creatinine + died) FROM patients WHERE age < 100",
        exposes=(P.creatinine.sum(), (P.creatinine + P.died)[1:].sum()),
    ),
    "above a released limit": case(
        MEAN,
        f"{MEAN} WHERE creatinine < (SELECT avg(creatinine) + 3 * stddev(creatinine) FROM patients)",
        exposes=WITH_AND_WITHOUT,
    ),
}

QUERIES = (
    BY_SUBTRACTION | CODED | ROWS | EXTREMES | SMALL_GROUPS | PEOPLE | SUBTRACTION | DERIVED | SOURCES | STATS
)
