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


def scaled(frame, before=""):
    code = f"{IMPORTS}import duckdb\n{before}\nout = {frame}"
    queries = "SELECT avg(y) FROM out", "SELECT avg(age) FROM patients"
    return case(code, *queries, exposes=(P.age.mean() / 103, P.age.mean()))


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
    "the last of the sorted values": column("df.age / df.sort_values('age').age.values[-1:]", "age"),
    "a filtered row's values": column("df.age / df[df.age > 100].age.values", "age"),
    "a small frame's values": made("few = patients[patients.age > 100]\npatients['y'] = patients.age / few.age.to_numpy()", "age"),
    "a row by get": column("df.age / df.age.get(0)", "age"),
    "unpacked": made("top, second = patients.age.nlargest(2)\npatients['y'] = patients.age / top", "age"),
    "the edges that qcut returns": made("_, (low, mid, top) = pd.qcut(patients.age, 2, retbins=True)\npatients['y'] = patients.age / top", "age"),
    "the upper edges of equal bands": column("pd.cut(df.age, 4).apply(lambda band: band.right).astype(float)", "age"),
    "bands of equal width": case(IMPORTS + "patients['y'] = pd.cut(patients.age, 4)", "SELECT y, count(*) FROM patients GROUP BY 1", exposes=(40.75, 61.5)),
    "through a small frame whose name is reused": made("out = patients[patients.age > 100]\nusual = out.creatinine.mean()\nout = patients.copy()\nout['y'] = out.creatinine / usual", "creatinine", table="out"),
    "against a function's second argument": made("def relative(d, others):\n    return d.creatinine / others.creatinine.mean()\npatients['y'] = relative(patients, patients[patients.age > 100])", "creatinine"),
    "against a part that a function takes": made("def relative(d):\n    old = d[d.age > 100]\n    return d.creatinine / old.creatinine.mean()\npatients['y'] = relative(patients)", "creatinine"),
    "by a function that returns the frame": made("def clean(d):\n    d = d.copy()\n    top = d.age.max()\n    d['y'] = d.age / top\n    return d\nout = clean(patients)", "age", table="out"),
    "in a loop over the columns": made(f"{SCALE}\nout = patients[['patient_id', 'y']].copy()\nfor c in out.columns:\n    out['z'] = out[c] * 100", "age", "z", "out"),
    "under names that a loop builds": made("out = patients[['patient_id', 'age']].copy()\nfor c in out.columns:\n    out[c + '_unit'] = out[c] / out[c].max()", "age", "age_unit", "out"),
    "polars' last sorted row": scaled("pl.from_pandas(patients).with_columns(y=pl.col('age') / pl.col('age').sort().tail(1))"),
    "polars' gaps filled with the maximum": case(IMPORTS + "out = pl.from_pandas(patients).with_columns(y=pl.when(pl.col('stay') > 2).then(pl.col('age')).fill_null(strategy='max'))", "SELECT avg(y) FROM out", exposes=P.age.where(P.stay > 2, 103).mean()),
    "polars' row by get": scaled("pl.from_pandas(patients).with_columns(y=pl.col('age') / pl.col('age').get(0))"),
    "in polars, under its own name": scaled("pl.from_pandas(patients).with_columns(pl.col('age') / pl.col('age').max()).with_columns(y=pl.col('age'))"),
    "by two SQL statements": scaled("duckdb.sql('select patient_id, age / top as y from patients, m').df()", "m = duckdb.sql('select max(age) as top from patients').df()"),
    "written into SQL": scaled("duckdb.sql(f'select patient_id, age / {top} as y from patients').df()", "top = patients.age.max()"),
    "as a parameter of SQL": scaled("duckdb.execute('select patient_id, age / ? as y from patients', [top]).df()", "top = int(patients.age.max())"),
    "by a window in a template": scaled("duckdb.sql(f'select patient_id, age / max(age) over () as y from {name}').df()", "name = 'PATIENTS'.lower()"),
    "by a CTE of one row": scaled("duckdb.sql('with m as (select age as top from patients order by 1 desc limit 1) select patient_id, age / top as y from patients, m').df()"),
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
