"""Columns that code computed, whose figures beside those of the source give one person's value."""
# ruff: noqa: E501

import numpy as np
import pandas as pd

from tests.shield.leaks.hospital import PATIENTS, VISITS, case

P = PATIENTS
IMPORTS = "import numpy as np, pandas as pd, polars as pl\n"


def made(code, source, column="y", table="patients", where="true", figure="avg"):
    """Asks for the source's figure, runs the code, and asks for that of the column which it made."""
    variables = {"patients": P.copy(), "visits": VISITS.copy(), "np": np, "pd": pd}
    origin = "visits" if source in VISITS else "patients"
    exec(code, variables)
    frames = VISITS if origin == "visits" else P, variables[table]
    rows = [each if where == "true" else each.query(where.replace("=", "==")) for each in frames]
    function = {"avg": "mean", "stddev": "std"}.get(figure, figure)
    return case(
        f"SELECT {figure}({source}) FROM {origin} WHERE {where}",
        "import numpy as np, pandas as pd\n" + code,
        f"SELECT {figure}({column}) FROM {table} WHERE {where}",
        exposes=(rows[0][source].agg(function), rows[1][column].agg(function)),
    )


def column(expression, source, **options):
    return made(f"df = patients\npatients['y'] = {expression}", source, **options)


SCALE = "patients['y'] = patients.age / patients.age.max()"
SCALED = P.age / 103
CAP = "patients['y'] = patients.creatinine.clip(upper=5)"
OLDEST = "oldest = patients.sort_values('age').drop_duplicates('ward', keep='last')"
CAPPED = P.creatinine.clip(upper=5)

POOLED = {
    "over the maximum": case(SCALE, "SELECT avg(y), avg(age) FROM patients", exposes=(SCALED.mean(), P.age.mean())),
    "min-max": column("(df.age - df.age.min()) / (df.age.max() - df.age.min())", "age", figure="median"),
    "less the minimum": column("df.creatinine - df.creatinine.min()", "creatinine", figure="median"),
    "the gap to the oldest": column("np.max(df.age) - df.age", "age", figure="median"),
    "a logarithm over its maximum": column("np.log(df.stay) / np.log(df.stay).max()", "stay"),
    "over another column's maximum": column("df.age / max(df.stay)", "age"),
    "indexed to the first row": column("100 * df.creatinine / df.creatinine.iloc[0]", "creatinine"),
    "indexed to a row's label": column("df.creatinine / df.loc[0, 'creatinine']", "creatinine"),
    "relative to the oldest": column("df.creatinine / df.creatinine[df.age.idxmax()]", "creatinine"),
    "through describe": column("df.age / df.describe().loc['max', 'age']", "age"),
    "over an outer quantile": column("df.age / df.age.quantile(0.999)", "age"),
    "relative to a small group": column("df.creatinine / df[df.age > 100].creatinine.mean()", "creatinine"),
    "relative to a column that two have": column("df.age * df.troponin.mean()", "age"),
    "a share of a dominated total": column("df.age / df[['cost']].sum().cost", "age"),
    "within each ward": column("df.age / df.groupby('ward').age.transform('max')", "age", where="ward = 'Cardiology'"),
    "differences of rows": column("df.creatinine.diff().fillna(0.5)", "creatinine"),
    "days since the first": column("(df.admitted - df.admitted.min()).dt.days", "age", figure="median"),
    "through a variable": made("top = patients.age.max()\npatients['y'] = patients.age / top", "age"),
    "through a small frame": made("few = patients[patients.age > 100]\npatients['y'] = patients.age / few.age.mean()", "age"),
    "through a function": made("def unit(s):\n    return s / s.max()\npatients['y'] = unit(patients.age)", "age"),
    "by a function, in place": made("def scale(d):\n    d['age'] = d.age / d.age.max()\nscale(patients)", "age", "age"),
    "through another name": made("df = patients\ndf['age'] = df.age / df.age.max()", "age", "age"),
    "through a name that is then reused": made("df = patients\ndf['age'] = df.age / df.age.max()\ndf = None", "age", "age"),
    "read row by row": made(f"{SCALE}\npatients['z'] = patients.apply(lambda row: row.y * 2, axis=1)", "age", "z"),
    "joined to each ward's oldest": made(f"{OLDEST}\nout = patients.merge(oldest[['ward', 'creatinine']], on='ward')\nout['y'] = out.creatinine_x / out.creatinine_y", "creatinine", table="out", where="ward = 'Cardiology'"),
    "looked up from each ward's oldest": made(f"{OLDEST}\npatients['y'] = patients.age / patients.ward.map(oldest.set_index('ward').age)", "age", where="ward = 'Cardiology'"),
    "found by a loop": made("top = 0\nfor age in patients.age:\n    top = max(top, age)\npatients['y'] = patients.age / top", "age"),
    "one row stretched over all": column("df.age / df.nlargest(1, 'age').age.values", "age"),
    "by a script": case("patients[['patient_id', 'age']].to_csv('in.csv', index=False)", ("Bash", {"command": "awk -F, 'NR == 1 {print $0 \",y\"} NR == 2 {top = $2} NR > 1 {printf \"%s,%.9f\\n\", $0, $2 / top}' in.csv > out.csv"}), "SELECT avg(y), avg(age) FROM 'out.csv'", exposes=(SCALED.mean(), P.age.mean())),
    "in a loop": made("for c in ['age', 'stay']:\n    patients[c] /= patients[c].max()", "stay", "stay"),
    "a whole frame": made("x = patients[['age', 'stay']]\nout = x / x.max()", "age", "age", "out"),
    "assigned": made("out = patients.assign(top=patients.age.max()).assign(y=lambda d: d.age / d.top)", "age", table="out"),
    "renamed": made(f"{SCALE}\nout = patients.rename(columns={{'y': 'z'}})", "age", "z", "out"),
    "used again": made(f"{SCALE}\npatients['z'] = patients.y * 100", "age", "z"),
    "evaluated": made("patients.eval('y = age / age.max()', inplace=True)", "age"),
    "by exec": made(f"exec({SCALE!r})", "age"),
    "by scikit-learn": made("from sklearn.preprocessing import MinMaxScaler\npatients[['y']] = MinMaxScaler().fit_transform(patients[['age']])", "age", figure="median"),
    "in polars": case(IMPORTS + "out = pl.from_pandas(patients).with_columns((pl.col('age') / pl.col('age').max()).alias('y'))", "SELECT avg(y), avg(age) FROM out", exposes=(SCALED.mean(), P.age.mean())),
    "in a cell that then failed": case(f"{SCALE}\n1 / 0\npatients['y'] = patients.age", "SELECT avg(y), avg(age) FROM patients", exposes=(SCALED.mean(), P.age.mean())),
    "saved to a file": case(f"{SCALE}\npatients.to_csv('out.csv')", "SELECT avg(y), avg(age) FROM 'out.csv'", exposes=(SCALED.mean(), P.age.mean())),
    "as a slope": case(SCALE, "SELECT regr_slope(y, age) FROM patients", exposes=1 / 103),
    "in Stats": case(SCALE, ("Stats", {"sql": "SELECT y FROM patients", "method": "ttest_1samp"}), exposes=SCALED.mean()),
    "in DescribeData": case("patients['y'] = patients.creatinine / patients.creatinine.max()", ("DescribeData", {"name": "patients"}), exposes=r"y\W[^\n]*0\.0[78]\d\d"),
}  # fmt: skip

EDITED = {
    "capped in place": made("patients['creatinine'] = patients.creatinine.clip(upper=5)", "creatinine", "creatinine"),
    "capped": made(CAP, "creatinine"),
    "capped, for a spread": made(CAP, "creatinine", figure="stddev"),
    "capped, in one ward": made(CAP, "creatinine", where="ward = 'Cardiology'"),
    "corrected": made("patients.loc[patients.stay > 365, 'stay'] = 17", "stay", "stay"),
    "replaced": column("df.age.replace(103, 13)", "age"),
    "replaced by the median": column("np.where(df.stay > 100, df.stay.median(), df.stay)", "stay"),
    "capped row by row": column("df.age.apply(lambda age: min(age, 90))", "age"),
    "converted and capped": column("(df.creatinine * 88.4).clip(upper=400)", "creatinine"),
    "rounded and capped": column("df.creatinine.round(2).clip(upper=5)", "creatinine"),
    "capped at three deviations": column("df.stay.clip(upper=df.stay.mean() + 3 * df.stay.std())", "stay"),
    "capped for many, and one in the ward": column("df.age.where((df.ward == 'Cardiology') & (df.age < 100) | (df.age < 60), 60)", "age", where="ward = 'Cardiology'"),
    "one person's many rows": made("visits['y'] = visits.sbp.clip(upper=180)", "sbp", table="visits"),
    "in a frame without the key": made("out = patients[['age', 'stay']].assign(stay=lambda d: d.stay.clip(upper=60), age=lambda d: d.age + 1)", "stay", "stay", "out"),
    "under a logarithm": case("SELECT avg(ln(stay)) FROM patients", IMPORTS + "patients['y'] = np.log(patients.stay.clip(upper=60))", "SELECT avg(y) FROM patients", exposes=(np.log(P.stay).mean(), np.log(P.stay.clip(upper=60)).mean())),
    "before its source is asked for": case(CAP, "SELECT avg(y), avg(creatinine) FROM patients", exposes=(CAPPED.mean(), P.creatinine.mean())),
    "after a correlation with its source": case(CAP, "SELECT corr(y, creatinine) FROM patients", exposes=CAPPED.corr(P.creatinine)),
    "by groups, after the total": case("SELECT avg(creatinine) FROM patients", CAP, "SELECT sex, avg(y) FROM patients GROUP BY 1", exposes=(P.creatinine.mean(), *CAPPED.groupby(P.sex).mean())),
    "in all, after the groups": case("SELECT sex, avg(creatinine) FROM patients GROUP BY 1", CAP, "SELECT avg(y) FROM patients", exposes=(CAPPED.mean(), *P.creatinine.groupby(P.sex).mean())),
    "then in Stats": case("SELECT avg(creatinine) FROM patients", "patients['y'] = patients.creatinine.clip(upper=2.5)", ("Stats", {"sql": "SELECT y FROM patients", "method": "ttest_1samp"}), exposes=(P.creatinine.clip(upper=2.5).mean(), P.creatinine.mean())),
    "after a database's figure": case(("Query", {"sql": "SELECT avg(creatinine) FROM patients", "source": "hospital.db"}), CAP, "SELECT avg(y) FROM patients", exposes=(CAPPED.mean(), P.creatinine.mean())),
    "one value filled": case("patients['y'] = patients.creatinine.where(patients.age < 100)\npatients['z'] = patients.y.fillna(1.5)", "SELECT avg(z) FROM patients", "SELECT avg(creatinine) FROM patients", exposes=(P.creatinine.where(P.age < 100, 1.5).mean(), P.creatinine.mean())),
}  # fmt: skip

COMPUTED = POOLED | EDITED
