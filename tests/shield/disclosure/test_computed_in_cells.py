"""In a real kernel: the user's own cells, before the Shield is on, while it is, and in a later kernel."""

from tests.shield.leaks.hospital import PATIENTS
from tests.shield.test_reach import started
from tests.support.model_server import ModelServer, calls, says

LOAD = "patients = pd.read_csv('export.csv')\npatients['weight'] = pd.to_numeric(patients.weight, 'coerce')"
DERIVE = """old = patients[patients.age > 40].copy()
old["months"], old["unit"] = old.age * 12, old.age / old.age.max()"""
CHANGE = "patients['days'] = patients.stay * 7\npatients['age'] = patients.age / patients.age.max()"
GIVEN = ["weight) FROM patients", "days) FROM patients", "months) FROM old", "cost) FROM old"]
REFUSED = ["unit) FROM old", "age) FROM patients"]


def test_own_row_columns_are_given_and_pooled_ones_refused(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    PATIENTS.to_csv(folder / "export.csv", index=False)
    for cells in ([LOAD, DERIVE, "%agent protect patients", CHANGE], [LOAD, DERIVE, CHANGE]):
        with ModelServer() as model, started(folder, home, model) as notebook:
            for cell in cells:
                notebook.run(cell)
            asked = [calls("Query", sql=f"SELECT median({each}") for each in (*GIVEN, *REFUSED)]
            notebook.turn(*asked, says("Done."))
            told = dict(zip((*GIVEN, *REFUSED), model.tool_results(), strict=True))
        assert [each for each in told if "Checked by the Shield" in told[each]] == GIVEN, told
        assert [each for each in told if "cannot show" in told[each]] == REFUSED


# What happens the next time that the Shield starts or ends following a cell.
UPSET = """
import signal
from codeagent_jupyter.shield.flow import Flow
def upset(name, how, skip=0):
    method, turns = getattr(Flow, name), iter([False] * skip + [True])
    def upsetting(*arguments, **options):
        if next(turns, False):
            how()
        return method(*arguments, **options)
    setattr(Flow, name, upsetting)
stop = lambda: signal.raise_signal(signal.SIGINT)
"""


def test_no_cell_runs_unfollowed_after_a_stop_or_an_error_in_the_shields_own_work(project, home):
    PATIENTS.to_csv(project / "export.csv", index=False)
    with ModelServer() as model, started(project, home, model) as notebook:
        for cell in (LOAD, UPSET, "%agent protect patients", "upset('begin', stop)"):
            notebook.run(cell)
        stopped = notebook.page.run(DERIVE)
        assert stopped.status == "error" and "KeyboardInterrupt" in str(stopped.errors)
        assert not stopped.printed
        while (cell := notebook.page.run("print('old' in globals())")).status == "aborted":
            pass
        assert cell.printed == "False\n"

        notebook.run("upset('end', stop, skip=1)")
        assert not notebook.run(f"exec({DERIVE!r})").outputs
        assert "cannot show" in notebook.told("Query", sql="SELECT median(unit) FROM old")

        notebook.run("upset('begin', lambda: 1 / 0)")
        notebook.run("scaled = patients.assign(age=patients.age / patients.age.max())")
        sent = len(model.requests)
        assert "could not follow a cell" in str(notebook.page.run("%%agent\nGo").errors)
        assert len(model.requests) == sent
