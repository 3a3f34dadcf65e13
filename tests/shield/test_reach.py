"""In real kernels: restarts, databases, rows that have no name, and code that only looks like a row."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import duckdb
import pytest

from tests.shield.test_in_a_kernel import FRAME, Notebook, found
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

SETUP = "import pandas as pd\n%load_ext codeagent_jupyter\n%agent mode bypass"
CLI = "from codeagent_jupyter.terminal.cli import main; main()"
SOURCES = """
import duckdb, functools, polars as pl, sqlalchemy, sqlite3, helpers
from pandas import read_csv as table
engine = sqlalchemy.create_engine("sqlite:///clinic.db")
con, duck = sqlite3.connect("clinic.db"), duckdb.connect("clinic.duckdb", read_only=True)
lazy, relation = pl.scan_csv("export.csv"), duck.table("patients").limit(3)
chunks = pd.read_csv("export.csv", chunksize=3)
ask = functools.partial(pd.read_sql, con=engine)
def first(n): return lazy.head(n)
class Study:
    def __init__(self): self.rows = pd.read_csv("export.csv")
study, nested = Study(), {"a": {"b": pd.read_csv("export.csv")}}
prices = pd.DataFrame({"open": [n * 1.5 for n in range(100)], "load": range(100)})
"""


@contextmanager
def started(folder, home, model, notebook="study.ipynb"):
    environ = kernel_environ(home, model) | {"JPY_SESSION_NAME": str(folder / notebook)}
    with Kernel(folder, environ) as kernel:
        page = Notebook(kernel, model, folder)
        page.run(SETUP)
        yield page


def said(cell):
    return json.dumps([cell.outputs, cell.errors])


def test_it_lasts_through_a_restart_and_a_rename_and_into_a_terminal(project, home):
    FRAME.to_csv(project / "export.csv", index=False)
    with ModelServer() as model:
        with started(project, home, model) as notebook:
            notebook.run("patients = pd.read_csv('export.csv')")
            assert "through restarts" in said(notebook.run("%agent protect patients"))
            notebook.turn(says("Hello."))
        with started(project, home, model, "renamed.ipynb") as notebook:
            notebook.run("%agent resume")
            notebook.run("patients = pd.read_csv('export.csv')")
            told = notebook.told("RunPython", code="print(len(patients), 'in all'); patients.head()")
            assert "a table of about 10 rows" in told
            assert found(model.requests) == []

        model.script(calls("Read", file_path="export.csv"), says("Done."))
        command = [sys.executable, "-c", CLI, "-p", "What is in export.csv?"]
        environ = kernel_environ(home, model)
        ran = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert "`patients` is protected" in ran.stderr
        assert "until patients is loaded" in model.tool_results()[-1]
        assert found(model.requests) == []


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    rows = FRAME.astype(str)
    rows.to_csv(folder / "export.csv", index=False)
    with closing(sqlite3.connect(folder / "clinic.db")) as con:
        rows.to_sql("patients", con, index=False)
    with duckdb.connect(folder / "clinic.duckdb") as con:
        con.from_df(rows).create("patients")
    (folder / "helpers.py").write_text("import pandas\ndef latest(): return pandas.read_csv('export.csv')\n")
    with ModelServer() as model, started(folder, home, model) as notebook:
        notebook.run(SOURCES)
        notebook.run("%agent protect")
        yield notebook


@pytest.fixture
def notebook(running):
    running.run("%agent new")
    return running


@pytest.mark.parametrize(
    "code",
    [
        "pd.read_sql('select * from patients limit 3', engine)",
        "lazy.head(3).collect()",
        "print(pd.read_csv('export.csv').head().to_dict())",
        "con.execute('select * from patients').fetchmany(3)",
        "print(relation)",
        "print(next(chunks).to_csv())",
        "table('export.csv').head()",
        "ask('select * from patients limit 3')",
        "print(getattr(first(3), 'collect')().rows())",
        "helpers.latest().head()",
        "study.rows.head()",
        "nested['a']['b'].head()",
        "int(pd.read_csv('export.csv').name[0])",
        "few = pd.read_csv('export.csv'); print(few.head().to_dict()); few = few.tail(1); del few",
        "few = pd.read_csv('export.csv'); print(few.name[0]); few.drop(index=range(499), inplace=True)",
        "few = pd.read_csv('export.csv').pipe(print)",
        "%time print(lazy.head(3).collect().rows())",
    ],
)
def test_rows_that_no_variable_holds_are_for_the_user_alone(notebook, code):
    cell = notebook.turn(calls("RunPython", code=code), says("Done."))
    assert found(cell.events("tool_result")[0]["unsent"])
    assert found(notebook.model.requests, cell.outputs) == []


def test_nor_do_they_get_out_by_way_of_another_variable(notebook):
    code = "rows = con.execute('select * from patients').fetchmany(3); who = rows[0][3]"
    notebook.turn(calls("RunPython", code=code), says("Done."))
    notebook.run("pd.read_sql('select * from patients limit 3', engine)")
    notebook.run("%agent new")
    later = [calls("RunPython", code=code) for code in ("print(Out)", "copy = rows[:]", "copy", "who")]
    notebook.turn(*later, calls("DescribeData", name="rows"), says("Done."), prompt="Look at @who")
    assert found(notebook.model.requests) == []
    notebook.told("RunPython", code="again = prices.copy()")
    for code in ("again = con.execute('select * from patients').fetchmany(3); print(again)", "again"):
        assert "withheld" in notebook.told("RunPython", code=code)
    assert notebook.told("RunPython", code="rows = who = copy = 21\nprint(rows * 2)") == "42"


def test_variables_and_settings_that_spell_a_row_by_chance_are_no_protected_value(notebook):
    notebook.run("""
import numpy as np
rng = np.random.default_rng(0)
titanic = pd.DataFrame({"age": rng.integers(4, 80, 891), "fare": rng.lognormal(2.5, 1, 891).round(4)})
titanic["embarked"] = rng.choice(["S", "C", "Q"], 891)
titanic.loc[0] = [3, 41.5792, "C"]
def train_test_split(*arrays, **settings): return [*arrays, *arrays]
X, y = titanic[["fare"]], titanic.age
""")
    code = "a, b, c, d = train_test_split(X, y, test_size=.3, random_state=42)\nprint(len(a), 'rows')"
    assert "a: pandas DataFrame, 891 rows: fare" in notebook.told("RunPython", code=code)
    assert "test_size=.3, random_state=42" in json.dumps(notebook.model.requests[-1])
    assert notebook.told("RunPython", code="dict(age=3, fare=41.5792, embarked='C')").startswith("Denied")
