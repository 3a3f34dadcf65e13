"""What undo brings back is as protected, and as usable, as it was before the turn."""

import pytest

from tests.support.model_server import calls, says
from tests.support.told import table_in


def undo(bench, code, *queries):
    steps = [calls("RunPython", code=code), *(calls("Query", sql=sql) for sql in queries)]
    bench.turn(*steps, says("Done."))
    assert "Restored" in bench.command("undo")


def median(bench, column, table="df"):
    told = bench.call("Query", sql=f"SELECT median({column}) FROM {table}")
    return next(iter(table_in(told)), [told])[0]


def test_a_deleted_frame_does_not_come_back_as_data(shielded):
    shielded.run("df = patients.assign(share=patients.age / patients.age.max(), months=patients.age * 12)")
    shielded.turn(calls("RunPython", code="del df"), calls("RunPython", code="pass"), says("Done."))
    shielded.command("undo")
    assert "cannot show that code computed share" in median(shielded, "share")
    assert median(shielded, "months") == shielded.variables["patients"].age.median() * 12


@pytest.mark.parametrize("code", ["df = df[:60]", "df['age'] = df.age * 12", "df = patients[['ldl']]"])
def test_later_columns_are_computed_from_the_restored_frame(shielded, code):
    shielded.run("df = patients.assign(share=patients.age / patients.age.max())")
    median(shielded, "share")
    undo(shielded, f"{code}\ndf = df.assign(top=df.ldl.max())", "SELECT avg(top) FROM df")
    shielded.run("df['y'] = df.age * 2.5")
    assert median(shielded, "y") == shielded.variables["patients"].age.median() * 2.5


def test_a_frame_without_its_key_is_not_counted_as_what_replaced_it(bench):
    patients = bench.variables["patients"]
    bench.variables["visits"] = patients.loc[[*range(40), *[0] * 9], ["patient_id", "age", "site"]]
    bench.command("protect patients visits")
    bench.run("df = visits[visits.patient_id < 2][['age']].reset_index(drop=True)")
    undo(bench, "df = patients[['age']]")
    assert "may be one person's" in median(bench, "age")


def test_a_variable_is_open_again_only_if_it_was(shielded):
    shielded.run("limit = 65")
    shielded.run("top = int(patients.age.max())")
    undo(shielded, "limit, top = top, 1")
    assert shielded.run("print(limit)") == "65"
    assert "withheld" in shielded.run("print(top)")


def test_a_file_that_only_its_time_closed_stays_closed(shielded, project):
    (project / ".out").mkdir()
    shielded.run("open('.out/' + 'top.txt', 'w').write(str(patients.age.max()))")
    shielded.call("Bash", command="rm .out/top.txt")
    assert "Restored" in shielded.command("undo")
    assert shielded.call("Read", file_path=".out/top.txt").startswith("Denied")
