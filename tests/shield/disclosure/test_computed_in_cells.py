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
