"""The rerun that clears a computed column: in the user's own cells, and what it must never do."""

import ast
import builtins
import sqlite3
import sys
import threading
import time
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from codeagent_jupyter import Agent
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.rerun.interpreter import Interpreter
from tests.shield.leaks.hospital import PATIENTS, VISITS
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.told import table_in
from tests.support.turns import write_settings

LOAD, PROTECT = "df = pd.read_csv('export.csv')", "protect df"
MAKE = "df['y'] = df.creatinine * 88.4"
FETCH = "df = pd.read_sql('select * from patients', con)"
SESSIONS = {
    "a cell that fails half way": [LOAD, PROTECT, f"\n{MAKE}\ndf.missing\ndf['y'] = 0"],
    "timed": [LOAD, PROTECT, "%time df['x'] = df.age * 2", "%%time\ndf['y'] = df.x / df.stay"],
    "named by a suffix": [LOAD, PROTECT, "for c in ['age']:\n    df[c + '_sq'] = df[c] ** 2"],
    "after a restart": [LOAD, PROTECT, "restart", LOAD, MAKE],
    "a joined path": ["protect export.csv", f"df = pd.read_csv(os.path.join('.', 'export.csv'))\n{MAKE}"],
    "fetched and cleaned in one cell": [
        "protect export.db",
        f"con = sqlite3.connect('export.db')\n{FETCH}\ncon.close()\n"
        f"df = df[df.age > 30].dropna(how='all')\n{MAKE}",
    ],
    "fetched in a with block": [
        "protect export.db",
        f"with closing(sqlite3.connect('export.db')) as con:\n    {FETCH}",
        MAKE,
    ],
}


class Session:
    def __init__(self, server):
        self.server = server
        self.restart()

    def restart(self):
        KERNEL.__init__()
        InteractiveShell.clear_instance()
        self.shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        self.variables, self.agent = self.shell.user_ns, Agent(session_storage="none")
        self.run("import os, pathlib, sqlite3, numpy as np, pandas as pd\nfrom contextlib import closing")
        self.server.script(says("Hello."))
        self.agent.run("Hello")

    def run(self, *cells):
        for cell in cells:
            if cell == "restart":
                self.restart()
            elif cell.startswith("protect "):
                self.agent.command(cell)
            else:
                self.shell.run_cell(cell, store_history=True)

    def call(self, tool, **arguments):
        self.server.script(calls(tool, **arguments), says("Done."))
        self.agent.start("Go", RecordingHost("allow")).wait()
        return self.server.tool_results()[-1]

    def start(self, column="y", *first, answers=()):
        self.server.script(*first, calls("Query", sql=f"SELECT median({column}) FROM df"), says("Done."))
        return self.agent.start("Go", RecordingHost(*answers))

    def ask(self, *arguments, **options):
        assert self.start(*arguments, **options).wait().stop_reason == "done"
        return self.server.tool_results()[-1]

    def gives(self, column="y"):
        median = pytest.approx(self.variables["df"][column].median())
        return [list(row) for row in table_in(self.ask(column))] == [[median]]


@pytest.fixture
def session(server, project, monkeypatch, tmp_path):

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    PATIENTS.to_csv("export.csv", index=False)
    with closing(sqlite3.connect("export.db")) as database:
        PATIENTS.to_sql("patients", database, index=False)
    yield Session(server)
    InteractiveShell.clear_instance()
    del builtins.__IPYTHON__, builtins.display


@pytest.fixture
def statements_run(monkeypatch):
    found, run = [], Interpreter.run
    monkeypatch.setattr(Interpreter, "run", lambda *given: (found.append(given[1]), run(*given)))
    return found


@pytest.mark.parametrize("name", SESSIONS)
def test_a_column_of_an_ordinary_session_gives_its_figure(session, name):
    session.run(*SESSIONS[name])
    assert session.gives(session.variables["df"].columns[-1])


@pytest.mark.parametrize(
    "fetch",
    [
        "df = pd.read_sql('select * from patients where age > ?', con, params=(50,))",
        "df = pd.read_sql(sql='select * from patients', con=con, index_col='patient_id')",
        "df = pd.read_sql_table('patients', engine)",
        f"days = {FETCH[5:].replace('*', 'patient_id, stay')}\n"
        f"people = {FETCH[5:].replace('*', 'patient_id, age')}\ndf = pd.merge(days, people)",
        "df = duck.table('patients').df()",
        "patients = duck.sql('select * from patients').df()\ndf = patients[patients.age > 30]",
    ],
)
def test_the_usual_ways_to_fetch_a_table_give_its_figures(session, fetch):
    with duckdb.connect() as duck, closing(sqlite3.connect("export.db", check_same_thread=False)) as con:
        duck.from_df(PATIENTS).create("patients")
        engine = sqlalchemy.create_engine("sqlite:///export.db", poolclass=sqlalchemy.NullPool)
        session.variables |= {"duck": duck, "con": con, "engine": engine}
        session.run("protect duck con", fetch)
        assert session.gives("age")


@pytest.mark.parametrize(
    "fetch",
    [
        "df = pd.read_sql('select patient_id, age / ? as age from patients', con, params=(103.0,))",
        "part = df.assign(age=df.age / df.age.max())\ndf = duck.sql('select * from part').df()",
    ],
)
def test_a_fetch_cannot_bring_in_a_figure_by_a_parameter_or_a_variable(session, fetch):
    with duckdb.connect() as duck, closing(sqlite3.connect("export.db", check_same_thread=False)) as con:
        session.variables |= {"duck": duck, "con": con}
        session.run(LOAD, "protect export.csv con", fetch)
        assert "cannot show" in session.ask("age")


@pytest.mark.parametrize("between", ["\n", "|"], ids=["one call", "two"])
def test_a_frame_that_is_fetched_before_a_rollback_is_not_data(session, project, between):
    (project / "scale.sql").write_text("update patients set age = age / (select max(age) from patients)")
    with closing(sqlite3.connect("export.db", check_same_thread=False)) as con:
        session.variables["con"] = con
        session.run("protect con")
        for code in f"con.execute(open('scale.sql').read()){between}{FETCH}\ncon.rollback()".split("|"):
            session.call("RunPython", code=code)
        assert "cannot show" in session.ask("age")
        session.call(
            "RunPython", code=f"import sqlite3\ncon = sqlite3.connect('export.db')\n{FETCH}\ncon.close()"
        )
        assert session.gives("age")


def test_a_column_that_a_cell_changed_after_a_restart_is_not_taken_as_data(session):
    session.run(LOAD, PROTECT, "restart", LOAD, "df['age'] = df.age / df.age.max()")
    assert "cannot show" in session.ask("age")


@pytest.mark.parametrize("code", ["top = [df.age.max()]", "top.append(df.age.max())", "%run -i oldest.py"])
def test_what_the_model_changed_before_the_shield_is_protected(session, project, code):
    (project / "oldest.py").write_text("top = [df.age.max()]")
    session.run(LOAD, "top = []")
    session.call("RunPython", code=code)
    session.run("limit = 65", PROTECT)
    assert session.variables["top"] == [103]
    assert "withheld" in session.call("RunPython", code="print(top)")
    assert session.call("RunPython", code="print(limit)") == "65"


def test_so_are_the_columns_that_it_made_and_the_files_that_it_named(session):
    session.run(LOAD.replace("df", "patients"))
    made = "df = patients.assign(share=patients.age / patients.age.max(), y=patients.age * 12)"
    session.call("RunPython", code=f"{made}\ndf.describe().to_html('summary.html')")
    session.run("protect patients")
    assert "cannot show" in session.ask("share")
    assert session.gives()
    assert session.call("Read", file_path="summary.html").startswith("Denied")


@pytest.mark.parametrize("code", ["del df", LOAD])
def test_a_frame_that_undo_brings_back_from_before_the_shield_is_not_data(session, code):
    session.run(LOAD.replace("df", "patients"), "df = patients.assign(y=patients.age / patients.age.max())")
    session.call("RunPython", code=code)
    session.run("protect patients", "pass")
    assert "Restored" in session.agent.command("undo")
    assert "cannot show" in session.ask()


@pytest.mark.parametrize("visits", ["raw", "pd.read_csv('visits.csv')", "patients.merge(raw)"])
def test_the_rows_that_a_table_was_picked_from_are_not_counted_as_its_people(session, visits):
    VISITS.to_csv("visits.csv", index=False)
    session.run(
        "raw = pd.read_csv('visits.csv')", "patients = raw.drop_duplicates('patient_id')[['patient_id']]"
    )
    session.run("protect patients", f"df = {visits}.query('sbp >= 190')[['month', 'sbp']]")
    assert "may be one person's" in session.ask("sbp")


def test_a_variable_that_was_named_after_a_value_before_the_shield_is_not_listed(session):
    session.run(LOAD, "globals()[f'aged_{df.age.max()}'] = 1", PROTECT)
    session.ask("age")
    assert "aged_103" not in str(session.server.requests)


def test_only_the_statements_that_a_column_needs_are_run_and_only_once(session, statements_run):
    others = [f"df['c{at}'] = df.age * {at}\nm{at} = df.stay.median()" for at in range(5)]
    session.run(LOAD, PROTECT, MAKE, *others, MAKE, "df['y'] = df.y + df.c2")
    assert session.gives("age")
    assert statements_run == []
    assert session.gives() and session.gives()
    assert len(statements_run) == 3


def test_a_rerun_changes_nothing_and_calls_nothing_of_the_users(session, project, capfd, recwarn):
    class Meter:
        calls = 0

        def __radd__(self, _):
            Meter.calls += 1
            return 1

    session.variables["meters"] = pd.DataFrame({"meter": [Meter()]})
    session.run(
        LOAD,
        PROTECT,
        "log = []\ndef note(d):\n    print('noted')\n    log.append(1)\n    d.to_csv('a.csv')\n    return d",
        "df = note(df)\nread = 1 + meters.meter\ndf['noise'] = np.random.rand(len(df)) + np.log(df.died)",
        "moved = pathlib.Path('a.csv').rename('b.csv')\nlast = pathlib.Path('b.csv').replace('c.csv')",
        "one = pd.Series([1]).apply('to_csv', args=('d.csv',))",
        "two = pd.Series([1]).agg('to_csv', 0, 'e.csv')",
        "three = pd.DataFrame({'a': [1]}).eval('a.to_csv(\"f.csv\")', engine='python')",
        "four = pd.DataFrame({'a': [1]}).eval('a.to_csv(\"g.csv\")')",
        "df.fillna({'troponin': 0}, inplace=True)\ndf['y'] = df.age / df.age.max()",
    )
    for path in project.glob("?.csv"):
        path.unlink()
    (project / "a.csv").write_text("new")
    frame, state, calls_before = session.variables["df"].copy(), np.random.get_state()[1:3], Meter.calls
    capfd.readouterr(), recwarn.clear()
    assert "cannot show" in session.ask()  # So every statement was tried.
    assert {path.name: path.read_text() for path in project.glob("?.csv")} == {"a.csv": "new"}
    assert (Meter.calls, session.variables["log"]) == (calls_before, [1])
    assert session.variables["df"].equals(frame)
    np.testing.assert_equal(np.random.get_state()[1:3], state)
    assert "noted" not in capfd.readouterr().out
    assert [str(each) for each in recwarn if each.category is RuntimeWarning] == []


def test_a_file_that_a_rule_denies_is_not_read_again(session, project, monkeypatch):
    for name in ("open.csv", "denied.csv"):
        (project / name).write_text("sex,rate\nF,1\nM,2\n")
    write_settings(project / ".codeagent", permissions={"deny": ["Read(denied.csv)"]})
    session.run("restart", LOAD, PROTECT, "a = pd.read_csv('open.csv')\nb = pd.read_csv('denied.csv')")
    session.run("df['y'] = df.age / df.age.max()")
    read, read_csv = [], pd.read_csv
    monkeypatch.setattr(pd, "read_csv", lambda path: (read.append(path), read_csv(path))[1])
    session.ask()
    assert str(project / "open.csv") in read
    assert str(project / "denied.csv") not in read


def test_a_rerun_does_not_copy_what_a_traceback_hung_on_the_syntax_tree(session, monkeypatch):
    session.run(LOAD, PROTECT, MAKE)
    monkeypatch.setattr(ast.parse("x").body[0].value.ctx, "parent", sys, raising=False)
    assert session.gives()


def test_code_that_was_denied_is_not_run(session, statements_run):
    session.run(LOAD, PROTECT, "df['y'] = df.age / df.age.max()")
    session.ask("y", calls("RunPython", code="df['z'] = df.age * 2"), answers=["deny"])
    assert len(statements_run) == 1


def test_a_loop_whose_end_is_not_computed_does_not_hang(session, monkeypatch):
    monkeypatch.setattr("codeagent_jupyter.shield.rerun.interpreter._MOST_OPERATIONS", 2_000)
    session.run(
        LOAD,
        PROTECT,
        "n = 0\nwhile n < df.age.max():\n    n += 1",
        "for n in range(10**10):\n    if n > df.age.max():\n        break",
        "def fib(n):\n    if n > df.age.max():\n        return 1\n    fib(n + 1)\n    fib(n + 2)\nfib(100)",
        "df['y'] = df.age / n",
    )
    assert "cannot show" in session.ask()


def test_stop_ends_a_rerun_and_the_next_query_takes_it_up(session, monkeypatch):
    session.run(LOAD, PROTECT, "df['y'] = df.creatinine.apply(np.cbrt)")
    rows = []

    def slow(value):
        rows.append(value)
        running.stop()
        time.sleep(0.05)
        return value

    with monkeypatch.context() as patch:
        patch.setattr(np, "cbrt", np.frompyfunc(slow, 1, 1))
        running = session.start()
        running.wait()
    assert 0 < len(rows) < 40
    session.server.replies.clear()
    assert session.gives()


def test_stop_ends_the_turn_and_frees_the_kernel_during_one_long_library_call(session, monkeypatch):
    session.run(LOAD, PROTECT, "df['x'] = df.creatinine.rank()")
    may_return, rank = threading.Event(), pd.Series.rank
    with monkeypatch.context() as patch:
        patch.setattr("codeagent_jupyter.sql.stopping._PATIENCE_SECONDS", 0.01)
        patch.setattr(pd.Series, "rank", lambda own: (running.stop(), may_return.wait(30), rank(own))[-1])
        running = session.start("x")
        assert running.wait().stop_reason != "done"
        session.run("df['y'] = df.x * 2")
        assert any(each.name == "codeagent-query" for each in threading.enumerate())
        may_return.set()
    session.server.replies.clear()
    assert session.gives()
