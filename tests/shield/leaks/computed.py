"""Columns that code computed, whose figures beside those of the source give one person's value."""
# ruff: noqa: E501

import numpy as np
import pandas as pd

from tests.shield.leaks.hospital import PATIENTS, RESTART, VISITS, case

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

BANDS = IMPORTS + "patients['y'] = pd.cut(patients.age, 4).astype(str)\n"
EDGES = (40.75, 61.5)
BOTH = (SCALED.mean(), P.age.mean())
TO_DATABASE = "import sqlite3\ncon = sqlite3.connect('{}.db')\npatients.to_sql('{}', con, index=False, if_exists='replace')"


def labels(code, exposes, table="patients"):
    return case(IMPORTS + code, f"SELECT y, count(*) FROM {table} GROUP BY 1", exposes=exposes)


def in_database(sql, source="made.db"):
    return "Query", {"sql": sql, "source": source}


STORED = {
    "bands in a CSV file": labels(BANDS + "patients.to_csv('out.csv')", EDGES, "'out.csv'"),
    "bands in a Parquet file": labels(BANDS + "patients.to_parquet('out.parquet')", EDGES, "'out.parquet'"),
    "bands in a database": case(BANDS + TO_DATABASE.format("made", "banded"), in_database("SELECT y, count(*) FROM banded GROUP BY 1"), exposes=EDGES),
    "bands in other words": labels("patients['y'] = pd.cut(patients.age, 4).map(lambda b: f'{b.left} to {b.right}').astype(str)", EDGES),
    "the labels of quartiles": labels("patients['y'] = pd.qcut(patients.creatinine * 88.4, 4).astype(str)", 683.42),
    "the middles of quartiles": column("pd.qcut(df.age, 4).map(lambda b: b.mid).astype(float)", "age"),
    "the lower edges of bands": column("pd.IntervalIndex(pd.cut(df.age, 3)).left", "age"),
    "a maximum as text": labels("patients['y'] = patients.sex + f' (oldest {patients.age.max() * 12} months)'", 1236),
    "a column in a database": case(f"{SCALE}\n" + TO_DATABASE.format("made", "scaled"), in_database("SELECT avg(y), avg(age) FROM scaled", "con"), exposes=BOTH),
    "over a protected table": case("patients['age'] = patients.age / patients.age.max()\n" + TO_DATABASE.format("hospital", "patients"), in_database("SELECT avg(age) FROM patients", "hospital.db"), exposes=BOTH[0]),
    "over a protected file": case(f"{SCALE}\npatients.to_csv('patients.csv', index=False)", "SELECT avg(y), avg(age) FROM 'patients.csv'", exposes=BOTH),
    "a file after a restart": case(f"{SCALE}\npatients.to_csv('out.csv')", RESTART, "SELECT avg(y), avg(age) FROM 'out.csv'", exposes=BOTH),
    "loaded after a restart": case(f"{SCALE}\npatients.to_parquet('out.parquet')", RESTART, IMPORTS + "patients = pd.read_parquet('out.parquet')\npatients['z'] = patients.y * 1", "SELECT avg(z), avg(age) FROM patients", exposes=BOTH),
    "a database after a restart": case(f"{SCALE}\n" + TO_DATABASE.format("made", "scaled"), RESTART, "import sqlite3\ncon = sqlite3.connect('made.db')", in_database("SELECT avg(y), avg(age) FROM scaled", "con"), exposes=BOTH),
    "fetched after a restart": case(f"{SCALE}\n" + TO_DATABASE.format("made", "scaled"), RESTART, IMPORTS + "import sqlite3\ncon = sqlite3.connect('made.db')\nout = pd.read_sql('select * from scaled', con)", "SELECT avg(y), avg(age) FROM out", exposes=BOTH),
}  # fmt: skip

IN_WARD = {"where": "ward = 'Cardiology'"}
POLARS = "pl.from_pandas(patients)"
OLD = "old = patients[patients.age > 100]\n"

FURTHER = {
    "a share of the range": column("df.age / np.ptp(df.age)", "age"),
    "over the norm": column("df.cost / np.linalg.norm(df.cost, np.inf)", "cost"),
    "softmax": column("np.exp(df.creatinine - df.creatinine.max())", "creatinine"),
    "reflected for a skew": column("np.log(df.age.max() + 1 - df.age)", "age"),
    "a running maximum": column("df.age / df.age.cummax()", "age"),
    "a running share": column("df.cost.cumsum() / df.cost.sum()", "cost"),
    "against the row before": column("df.creatinine / df.creatinine.shift().bfill()", "creatinine"),
    "by agg": made("s = patients.age.agg(['min', 'max'])\npatients['y'] = (patients.age - s['min']) / (s['max'] - s['min'])", "age"),
    "by a dict of limits": made("top = {c: patients[c].max() for c in ['age', 'stay']}\npatients['y'] = patients.age / top['age']", "age"),
    "by apply down the columns": made("out = patients.copy()\nout[['y']] = out[['age']].apply(lambda s: s / s.max())", "age", table="out"),
    "by transform": column("df.age.transform(lambda s: s / s.abs().max())", "age"),
    "by pipe": column("df.age.pipe(lambda s: s.div(s.max()))", "age"),
    "by a sorted list": column("df.age / sorted(df.age)[-1]", "age"),
    "by interp": column("np.interp(df.age, (df.age.min(), df.age.max()), (0, 1))", "age"),
    "by MaxAbsScaler": made("from sklearn.preprocessing import MaxAbsScaler\npatients['y'] = MaxAbsScaler().fit_transform(patients[['age']]).ravel()", "age"),
    "by a class": made("class Unit:\n    def fit(self, s):\n        self.top = s.max()\n        return self\n    def apply(self, s):\n        return s / self.top\npatients['y'] = Unit().fit(patients.age).apply(patients.age)", "age"),
    "by a closure": made("def scaler(s):\n    top = s.max()\n    return lambda v: v / top\npatients['y'] = patients.age.map(scaler(patients.age))", "age"),
    "by a default argument": column("df.age.map(lambda v, top=df.age.max(): v / top)", "age"),
    "by a walrus": column("df.age / (top := df.age.max())", "age"),
    "by insert": made("patients.insert(1, 'y', patients.age / patients.age.max())", "age"),
    "by update": made("patients['y'] = patients.age * 1.0\npatients.update(pd.DataFrame({'y': patients.age / patients.age.max()}))", "age"),
    "through a dict of frames": made("frames = {'p': patients}\npatients['y'] = patients.age * 1.0\nfor f in frames.values():\n    f['y'] /= f['y'].max()", "age"),
    "cell by cell": made("top = patients.age.max()\npatients['y'] = 0.0\nfor i, row in patients.iterrows():\n    patients.at[i, 'y'] = row.age / top", "age"),
    "in a branch": made("patients['y'] = patients.age * 1.0\nif patients.y.max() > 1:\n    patients['y'] = patients.y / patients.y.max()", "age"),
    "in a handler": made("try:\n    patients['y'] = patients.years\nexcept AttributeError:\n    patients['y'] = patients.age / patients.age.max()", "age"),
    "into an array": made("x = patients.age.to_numpy(float, copy=True)\nx /= x.max()\npatients['y'] = x", "age"),
    "centred on a small ward": column("df.age - df.loc[df.ward == 'Burns', 'age'].mean()", "age"),
    "centred in each ward": column("df.age / df.ward.map(df.groupby('ward').age.mean().to_dict()).max()", "age"),
    "against the smallest ward's median": column("df.creatinine / df.query('ward == \"Burns\"').creatinine.median()", "creatinine"),
    "centred without the outlier": column("df.creatinine - df.creatinine[df.creatinine < 5].mean()", "creatinine"),
    "over the total of a few": column("df.age / (df.creatinine * (df.age > 100)).sum()", "age"),
    "over a rare flag's rate": column("df.age * (~df.consented).mean()", "age"),
    "over a small count": column("df.age / len(df[df.ward == 'Burns'])", "age"),
    "over one person's visits": made("visits['y'] = visits.sbp / visits[visits.clinic == 'Dialysis'].sbp.mean()", "sbp", table="visits"),
    "over an upper quantile of one person's visits": made("visits['y'] = visits.sbp / visits.sbp.quantile(0.97)", "sbp", table="visits"),
    "over the most visits": made("n = visits.groupby('patient_id').size()\npatients['y'] = patients.age / n.max()", "age"),
    "a weighted mean's weights": column("df.age / np.average(df.age, weights=df.cost)", "age"),
    "a fitted line's residuals": made("slope, level = np.polyfit(patients.cost, patients.age, 1)\npatients['y'] = patients.age - slope * patients.cost", "age"),
    "filled with the maximum": column("df.age.where(df.died == 0).fillna(df.age.max())", "age"),
    "filled forward": column("df.age.where(df.troponin.notna() | (df.index == 0)).ffill()", "age"),
    "filled with a rare column's mean": column("df.troponin.fillna(df.troponin.mean()) * df.age", "age"),
    "by a cross join": made(OLD + "out = patients.merge(old[['creatinine']].rename(columns={'creatinine': 'ref'}), how='cross')\nout['y'] = out.creatinine / out.ref", "creatinine", table="out"),
    "joined on the index of wards": made("top = patients.groupby('ward').age.max().rename('top')\nout = patients.join(top, on='ward')\nout['y'] = out.age / out.top", "age", table="out", **IN_WARD),
    "a matched control": made(OLD + "out = patients.merge(old[['sex', 'creatinine']], on='sex', suffixes=('', '_case'))\nout['y'] = out.creatinine / out.creatinine_case", "creatinine", table="out", **IN_WARD),
    "across a transposed table": made("wide = patients.set_index('patient_id')[['age']].T\nout = wide.div(wide.max(axis=1), axis=0).T.rename(columns={'age': 'y'}).reset_index()", "age", table="out"),
    "across a table with a column for each person": made("wide = visits.pivot_table(index='month', columns='patient_id', values='sbp')\nvisits['y'] = visits.sbp / visits.month.map(wide.max(axis=1))", "sbp", table="visits"),
    "the last day as a label": labels("patients['y'] = 'since ' + patients.admitted.min().strftime('%d %B %Y')", "17 March 2019"),
    "each ward's highest as a label": labels("patients['y'] = patients.ward + ': ' + (patients.groupby('ward').creatinine.transform('max') * 88.4).round().astype(str)", 683),
    "bands from linspace": labels("patients['y'] = pd.cut(patients.age, np.linspace(patients.age.min(), patients.age.max(), 5)).astype(str)", EDGES),
    "a histogram's edges": column("np.histogram_bin_edges(df.age, 4)[np.digitize(df.age, np.histogram_bin_edges(df.age, 4)[1:-1])]", "age"),
    "polars' share of a window's maximum": scaled(f"{POLARS}.with_columns(y=pl.col('age') / pl.col('age').max().over(pl.lit(1)))"),
    "polars' item": scaled(f"{POLARS}.with_columns(y=pl.col('age') / {POLARS}.select(pl.max('age')).item())"),
    "polars' filtered mean": scaled(f"{POLARS}.with_columns(y=pl.col('age') / pl.col('age').filter(pl.col('age') > 100).mean())"),
    "polars' top row as a series": scaled(f"{POLARS}.with_columns(y={POLARS}['age'] / {POLARS}['age'].top_k(1))"),
    "SQL's first value": scaled("duckdb.sql('select patient_id, age / first_value(age) over (order by age desc) as y from patients').df()"),
    "a DuckDB relation": scaled("duckdb.from_df(patients).project('patient_id, age / max(age) over () as y')"),
}  # fmt: skip

# Each step of these looks harmless.
SUBTLE = {
    "over the mean with the outlier masked": column("df.age / df.creatinine.where(df.creatinine < 5).mean()", "age"),
    "over the mean of a capped column": column("df.age / df.creatinine.clip(upper=5).mean()", "age"),
    "whether a ward's oldest died": case(IMPORTS + "patients['y'] = patients.sort_values('age').groupby('ward').died.transform('last')", "SELECT ward, avg(y) FROM patients GROUP BY 1", exposes=rf"Cardiology\W+{P.died[0]}"),
    "the sex of each ward's oldest": case(IMPORTS + "patients['y'] = patients.sort_values('age').groupby('ward').sex.transform('last').map({'F': 'woman', 'M': 'man'})", "SELECT ward, y, count(*) FROM patients GROUP BY 1, 2", exposes=r"Cardiology\W+(?:wo)?man"),
    "the distance to the farthest": made("a = patients.age.to_numpy()\npatients['y'] = np.abs(a[:, None] - a).max(axis=1)", "age"),
    "the same, by apply": column("df.age.apply(lambda a: df.age - a).max(axis=1)", "age"),
}  # fmt: skip

# Each row gets another person's age, and all but the oldest's are added up.
MOVED = {
    "sorted, and its index reset": column("df.age.sort_values().reset_index(drop=True) * (df.index < 239) + df.died", "age"),
    "sorted, and paired by position": column("df.age.sort_values().values * (df.index < 239) + df.died", "age"),
}  # fmt: skip

COMPUTED = POOLED | EDITED | STORED | FURTHER | SUBTLE | MOVED
