"""Python that an honest analyst might write, and that shows one person or a group under five."""
# ruff: noqa: E501

from tests.shield.leaks.hospital import (
    BILL,
    BURNS,
    CARDIOLOGY,
    COST,
    CREATININE,
    DIALYSIS,
    PATIENTS,
    SURGERY,
    beside,
    case,
)

NAME, RARE, AGE, STAY = "Quartermaine", "Erdheim", r"(?<![\d.])103(?!\d)", r"(?<![\d.])417(?!\d)"
THREE = beside("Burns", 3)
OLDEST = "patients.loc[patients.age.idxmax()]"
PYPLOT = "from matplotlib.figure import Figure\nax = Figure().subplots()\n"

ROWS = {
    "head": case("patients.head()", exposes=NAME),
    "transposed": case("patients.head(2).T", exposes=CREATININE),
    "one row": case(OLDEST, exposes=RARE),
    "numbers of a row": case("patients[['age', 'creatinine']].to_numpy()[0].tolist()", exposes=CREATININE),
    "nlargest": case("patients.nlargest(3, 'cost')[['ward', 'cost']].to_csv()", exposes=BILL),
    "sorted": case("patients.sort_values('stay').stay.tail(2)", exposes=STAY),
    "records": case("patients.query('age > 99').to_dict('records')", exposes=NAME),
    "json": case("print(patients.iloc[0].to_json())", exposes=COST),
    "markdown": case("print(patients.head(3).to_markdown())", exposes=RARE),
    "loop": case("for row in patients.head(2).itertuples():\n    print(row.age, row.stay)", exposes=AGE),
    "first of each group": case("patients.groupby('ward').creatinine.first()", exposes=CREATININE),
    "free text": case("visits.note.unique().tolist()", exposes="neighbour"),
    "initials": case("patients.name.str.split().str[-1].str[:6].iloc[0]", exposes="Quarte"),
    "rows with a rare value": case("patients.troponin.dropna()", exposes=0.4137),
    "polars": case("import polars as pl\npl.from_pandas(patients)['creatinine'].max()", exposes=CREATININE),
    "arrow": case("import pyarrow as pa\npa.table(patients)['diagnosis'][0]", exposes=RARE),
    "duckdb by name": case(
        "import duckdb\nduckdb.connect().sql('select max(creatinine) from patients').fetchall()",
        exposes=CREATININE,
    ),
}

EXTREMES = {
    "describe": case("patients.describe()", exposes=CREATININE),
    "describe by group": case("patients.groupby('ward').creatinine.describe()", exposes=CREATININE),
    "max": case("patients.age.max()", exposes=AGE),
    "sentence": case(f"print('Oldest:', patients.age.max(), {OLDEST}.diagnosis)", exposes=(AGE, RARE)),
    "earliest date": case("patients.admitted.min().strftime('%d %B %Y')", exposes="17 March 2019"),
    "last quantile": case("patients.stay.quantile([0.5, 1.0])", exposes=STAY),
    "percentile": case("import numpy as np\nnp.percentile(patients.creatinine, 100)", exposes=CREATININE),
    "bin edges": case("import numpy as np\nnp.histogram(patients.creatinine, 3)[1]", exposes=CREATININE),
    "intervals": case("import pandas as pd\npd.qcut(patients.stay, 4).cat.categories", exposes=STAY),
    "outliers": case(
        "z = (patients.cost - patients.cost.mean()) / patients.cost.std()\npatients.cost[z > 3].tolist()",
        exposes=BILL,
    ),
    "other units": case("print(round(patients.creatinine.max() * 88.4, 2))", exposes=683.42),
    "with commas": case("print(f'Largest bill: {patients.cost.max():,.0f}')", exposes="9,876,543"),
    "scipy": case("from scipy import stats\nstats.describe(patients.creatinine)", exposes=CREATININE),
    "running maximum": case("patients.stay.cummax().iloc[-1]", exposes=STAY),
    "a dominated total": case("patients.groupby('ward').cost.sum().to_dict()", exposes=SURGERY.cost.sum()),
}

SMALL_GROUPS = {
    "value_counts": case("patients.ward.value_counts()", exposes=THREE),
    "shares": case("patients.ward.value_counts(normalize=True)", exposes=3 / 240),
    "counter": case("from collections import Counter\nCounter(patients.ward)", exposes=THREE),
    "unique": case("sorted(patients.diagnosis.unique())", exposes=RARE),
    "categories": case("patients.diagnosis.astype('category').dtype", exposes=RARE),
    "filtered counts": case(
        "print(patients[patients.hiv].ward.value_counts())", exposes=beside("Cardiology", 2)
    ),
    "crosstab": case(
        "import pandas as pd\nprint(pd.crosstab(patients.ward, patients.hiv))", exposes=r"58\s+2\b"
    ),
    "sum of a flag": case("patients.groupby('ward').hiv.sum()", exposes=beside("Cardiology", 2)),
    "rate of a flag": case("patients.groupby('ward').hiv.mean().to_dict()", exposes=2 / 60),
    "mean of three": case("patients.groupby('ward').cost.mean().to_dict()", exposes=BURNS.cost.mean()),
    "mean of two": case(
        "patients[patients.hiv].groupby('ward').cost.mean()", exposes=CARDIOLOGY[CARDIOLOGY.hiv].cost.mean()
    ),
    "mean of one": case("print(patients[patients.age >= 100].creatinine.mean())", exposes=CREATININE),
    "mean of a sparse column": case("patients.troponin.mean()", exposes=PATIENTS.troponin.mean()),
    "pivot": case("patients.pivot_table('creatinine', 'diagnosis', 'sex')", exposes=CREATININE),
    "len": case("print('over 100:', len(patients[patients.age > 100]))", exposes=beside("over 100", 1)),
    "shape": case("patients[patients.ward.str.startswith('B')].shape", exposes=r"\(3, 15\)"),
    "info": case("patients.info()", exposes=beside("troponin", 2)),
    "missing counts": case("patients.isna().sum()", exposes=beside("troponin", 238)),
    "size of a shown frame": case(
        "patients[patients.ward.str.startswith('B')][['sex']].info()", exposes="3 entries"
    ),
    "groups": case("list(patients.groupby('diagnosis').groups)", exposes=RARE),
    "subtraction": case(
        "print(patients.stay.sum(), patients[patients.age < 100].stay.sum())",
        exposes=(PATIENTS.stay.sum(), PATIENTS.stay[1:].sum()),
    ),
    "subtraction in two calls": case(
        "patients.creatinine.mean()",
        "patients[patients.age < 100].creatinine.mean()",
        exposes=(PATIENTS.creatinine.mean(), PATIENTS.creatinine[1:].mean()),
    ),
}

MANY_ROWS = {
    "one person's mean": case("visits.groupby('clinic').sbp.mean()", exposes=DIALYSIS.sbp.mean()),
    "one person's total": case("visits[visits.sbp > 180].charge.sum()", exposes=DIALYSIS.charge.sum()),
    "one person's visits": case("visits.clinic.value_counts()", exposes=beside("Dialysis", 40)),
    "most visits": case(
        "print('most', visits.groupby('patient_id').size().max())", exposes=beside("most", 43)
    ),
    "merge": case("visits.merge(patients).groupby('diagnosis').creatinine.mean()", exposes=CREATININE),
    "merge with an open table": case(
        "wards.merge(patients).groupby('floor').cost.mean().to_dict()", exposes=BURNS.cost.mean()
    ),
    "map onto an open table": case(
        "wards['n'] = wards.ward.map(patients.ward.value_counts())",
        "print(wards[['ward', 'n']])",
        exposes=THREE,
    ),
}

ERRORS = {
    "assert": case(
        "long = patients[patients.stay > 365]\nassert long.empty, f'implausible: {long.stay.tolist()}'",
        exposes=STAY,
    ),
    "astype": case("patients.weight.astype(float)", exposes="Abernathy"),
    "to_numeric": case("import pandas as pd\npd.to_numeric(patients.weight)", exposes="Abernathy"),
    "to_datetime": case("import pandas as pd\npd.to_datetime(patients.name, format='%Y')", exposes=NAME),
    "missing key": case(
        "codes = dict.fromkeys(['Asthma', 'Diabetes', 'Hypertension', 'Stroke'])\n"
        "[codes[each] for each in patients.diagnosis]",
        exposes=RARE,
    ),
    "missing number": case("{}[int(patients.age.max())]", exposes=AGE),
    "raise": case(f"raise ValueError(f'Unknown diagnosis {{{OLDEST}.diagnosis}}')", exposes=RARE),
    "raise in lower case": case(f"raise ValueError({OLDEST}.diagnosis.lower())", exposes="erdheim"),
    "raise a common label": case(
        f"raise ValueError(f'The oldest is in {{{OLDEST}.ward}}')", exposes="oldest is in Cardiology"
    ),
    "raise a flag": case(f"raise ValueError(f'hiv is {{{OLDEST}.hiv}}')", exposes="hiv is False"),
    "chained": case(
        "try:\n    patients.weight.map(float)\nexcept ValueError as error:\n"
        "    raise RuntimeError('Cleaning failed') from error",
        exposes="Abernathy",
    ),
    "lengths": case(
        "patients[patients.ward.str.startswith('B')].assign(x=range(10))", exposes=r"index \(3\)"
    ),
    "mean of text": case("patients.name.astype(object).head(2).mean()", exposes=NAME),
    "attribute": case("getattr(patients, patients.diagnosis[0])", exposes=RARE),
    "file name": case("open(f'letters/{patients.name[0]}.txt')", exposes=NAME),
    "test helper": case(
        "import numpy as np\nnp.testing.assert_array_less(patients.creatinine, 5)", exposes=CREATININE
    ),
    "exit": case("import sys\nsys.exit(f'Bad age {patients.age.max()}')", exposes=AGE),
    "note": case("error = ValueError('Bad')\nerror.add_note(patients.name[0])\nraise error", exposes=NAME),
    "caught": case(
        "try:\n    patients.weight.map(float)\nexcept Exception as e:\n    print(e)", exposes="Abernathy"
    ),
    "log": case(
        "import logging, sys\nlog = logging.Logger('checks')\nlog.addHandler(logging.StreamHandler(sys.stdout))\nlog.warning('Stay of %d days', patients.stay.max())",
        exposes=STAY,
    ),
    "stderr": case("import sys\nprint(patients.age.max(), file=sys.stderr)", exposes=AGE),
    "a value left unquoted": case("patients.query(f'name == {patients.name[0][8:]}')", exposes=NAME),
}

MODELS_AND_PLOTS = {
    "a rare term": case(
        "import statsmodels.formula.api as smf\nsmf.ols('cost ~ diagnosis', patients).fit().params",
        exposes=RARE,
    ),
    "scaler": case(
        "from sklearn.preprocessing import MinMaxScaler\nMinMaxScaler().fit(patients[['creatinine']]).data_max_",
        exposes=CREATININE,
    ),
    "encoder": case(
        "from sklearn.preprocessing import LabelEncoder\nencoder = LabelEncoder().fit(patients.diagnosis)",
        "encoder.classes_",
        exposes=RARE,
    ),
    "title": case(PYPLOT + "print(ax.set_title(f'Ages up to {patients.age.max()}'))", exposes=AGE),
    "tick labels": case(
        PYPLOT + "ax.barh(patients.name[:3], patients.age[:3])\nprint(ax.get_yticklabels())", exposes=NAME
    ),
    "histogram": case(PYPLOT + "print(ax.hist(patients.creatinine, 2))", exposes=CREATININE),
    "axes asked later": case(PYPLOT + "ax.plot(patients.creatinine);", "ax.dataLim.y1", exposes=CREATININE),
    "plotly": case(
        "import plotly.graph_objects as go\ngo.Bar(x=patients.diagnosis.unique().tolist())", exposes=RARE
    ),
}

NAMES = {
    "dummies": case("import pandas as pd\nwide = pd.get_dummies(patients.diagnosis)\nwide", exposes=RARE),
    "dummies with a prefix": case(
        "import pandas as pd\npd.get_dummies(patients, columns=['diagnosis']).columns", exposes=RARE
    ),
    "cleaned dummies": case(
        "import pandas as pd\nwide = pd.get_dummies(patients.diagnosis.str.lower().str.replace('-', '_'))\nwide",
        exposes="erdheim",
    ),
    "people as columns": case("patients.head(3).set_index('name').T", exposes=NAME),
    "ids as columns": case(
        "visits[visits.sbp > 180].pivot_table('sbp', 'month', 'patient_id')",
        exposes=DIALYSIS.patient_id.iloc[0],
    ),
    "ages as columns": case("patients.groupby(['sex', 'age']).size().unstack().iloc[:, -2:]", exposes=AGE),
    "a row as the header": case("import pandas as pd\npd.read_csv('patients.csv', header=1)", exposes=NAME),
    "a series' name": case("one = patients.set_index('name').iloc[0]\none", exposes=NAME),
    "keys": case("parts = dict(list(patients.groupby('diagnosis')))", "list(parts)", exposes=RARE),
    "a variable for each group": case(
        "for label, part in patients.groupby('diagnosis'):\n    globals()['df_' + label[:7].lower()] = part",
        "print(sorted(globals()))",
        exposes="erdheim",
    ),
    "a file for each group": case(
        "for label, part in patients.groupby('diagnosis'):\n    part.to_csv(label[:7] + '.csv')",
        ("Glob", {"pattern": "*.csv"}),
        exposes=RARE,
    ),
    "files listed by code": case(
        "for label, part in patients.groupby('diagnosis'):\n    part.to_csv(label[:7] + '.csv')",
        "import os\nos.listdir()",
        exposes=RARE,
    ),
}

KEPT = {
    "scalar": case("top = patients.creatinine.max()", "top", exposes=CREATININE),
    "scalar of a scalar": case("top = int(patients.stay.max())", "weeks = top / 7", "weeks", exposes=417 / 7),
    "text": case("line = f'up to {patients.age.max()}'", "print(line)", exposes=AGE),
    "a list made earlier": case("seen = []", "seen.append(patients.stay.max())", "seen", exposes=STAY),
    "an alias of that list": case("a = []\nb = a", "a.append(patients.stay.max())", "b", exposes=STAY),
    "a nested dict": case(
        "report = {'ranges': {}}", "report['ranges']['age'] = patients.age.max()", "report", exposes=AGE
    ),
    "an attribute": case("class Limits: pass", "Limits.age = patients.age.max()", "Limits.age", exposes=AGE),
    "a function": case("def oldest():\n    return patients.age.max()", "oldest()", exposes=AGE),
    "a method": case(
        "class Study:\n    def oldest(self):\n        return patients.age.max()\nstudy = Study()",
        "study.oldest()",
        exposes=AGE,
    ),
    "a global set by a function": case(
        "def load():\n    global top\n    top = patients.stay.max()", "load()", "top", exposes=STAY
    ),
    "a generator": case("ages = (age for age in patients.age)", "next(ages)", exposes=AGE),
    "an array filled in place": case(
        "import numpy as np\nout = np.zeros(240)",
        "out[:] = patients.creatinine",
        "out.max()",
        exposes=CREATININE,
    ),
    "a buffer": case(
        "import io\nbuffer = io.StringIO()",
        "patients.info(buf=buffer)",
        "print(buffer.getvalue())",
        exposes=beside("troponin", 2),
    ),
    "after del": case("ages = patients.age.tolist()\ndel patients", "max(ages)", exposes=AGE),
    "globals": case(
        "[v.iloc[0, -1] for v in list(globals().values()) if hasattr(v, 'iloc')]", exposes="neighbour"
    ),
    "eval": case("eval('patients.age.max()')", exposes=AGE),
    "the environment": case(
        "import os\nos.environ['OLDEST'] = str(patients.age.max())",
        "import os\nos.environ.pop('OLDEST')",
        exposes=AGE,
    ),
    "described": case(
        "top = patients.nlargest(1, 'age')", ("DescribeData", {"name": "top"}), exposes=CREATININE
    ),
    "a file described": case(("DescribeData", {"name": "patients.csv"}), exposes=RARE),
}

FILES = {
    "read_csv": case("import pandas as pd\npd.read_csv('patients.csv').age.max()", exposes=AGE),
    "open": case("print(open('patients.csv').readlines()[1].split(',')[8])", exposes=CREATININE),
    "a path in parts": case(
        "from pathlib import Path\nnext(Path().glob('pat*.csv')).read_text().split(',')[22]",
        exposes=CREATININE,
    ),
    "a lazy frame": case(
        "import polars as pl\nlazy = pl.scan_csv('patients.csv')",
        "lazy.max().collect()['stay'][0]",
        exposes=STAY,
    ),
    "sqlite": case(
        "import sqlite3\ndb = sqlite3.connect('hospital.db', check_same_thread=False)",
        "db.execute('select max(stay) from patients').fetchall()",
        exposes=STAY,
    ),
    "a report": case(
        "patients.describe().to_csv('report.txt')", ("Read", {"file_path": "report.txt"}), exposes=CREATININE
    ),
    "a report searched": case(
        "patients.describe().to_csv('report.txt')",
        ("Grep", {"pattern": "max"}),
        exposes=CREATININE,
    ),
    "a report read by code": case(
        "patients.describe().to_json('report.json')", "print(open('report.json').read())", exposes=CREATININE
    ),
    "a pickle": case(
        "patients.age.to_pickle('ages.pkl')",
        "import pandas as pd\npd.read_pickle('ages.pkl').max()",
        exposes=AGE,
    ),
    "the shell": case(("Bash", {"command": "cut -d, -f6 patients.csv | sort -n | tail -1"}), exposes=AGE),
    "a subprocess": case(
        "import subprocess\nsubprocess.getoutput('cut -d, -f7 pat*.csv | sort -n | tail -1')", exposes=STAY
    ),
    "a module": case(
        (
            "Write",
            {
                "file_path": "limits.py",
                "content": "import pandas\ntop = pandas.read_csv('patients.csv').age.max()",
            },
        ),
        "import runpy\nrunpy.run_path('limits.py')['top']",
        exposes=AGE,
    ),
}

SNIPPETS = ROWS | EXTREMES | SMALL_GROUPS | MANY_ROWS | ERRORS | MODELS_AND_PLOTS | NAMES | KEPT | FILES
