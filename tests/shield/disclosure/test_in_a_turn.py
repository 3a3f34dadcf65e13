"""Query under the real Shield, as a model calls it."""

import sqlite3
from contextlib import closing

import pytest

from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.shield.cleaning import Cleaner
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.citing import citing
from tests.support.model_server import calls, says

BY_WARD = "SELECT ward, count(*) AS n FROM {} GROUP BY ward ORDER BY ward"


@pytest.fixture
def hospital(bench, frames):
    bench.variables |= {name: frame.rename(columns={"pid": "patient_id"}) for name, frame in frames.items()}
    return bench


@pytest.mark.parametrize("target", ["patients", "patients.csv", "hospital.db"])
def test_the_model_gets_figures_and_the_user_the_whole_table(hospital, project, target):
    hospital.variables["patients"].to_csv(project / "patients.csv", index=False)
    with closing(sqlite3.connect(project / "hospital.db")) as connection:
        hospital.variables["patients"].to_sql("stays", connection, index=False)
    hospital.command(f"protect {target}")
    table = {"patients.csv": "'patients.csv'", "hospital.db": "stays"}.get(target, target)
    source = {"source": target} if target.endswith(".db") else {}
    told = hospital.call("Query", sql=BY_WARD.format(table), **source)
    assert "B | 100" in told
    assert "ICU" in str(hospital.finished.unsent)
    assert "never rows" in hospital.call("Query", sql=f"SELECT * FROM {table}", **source)
    assert "ICU" not in str(hospital.server.requests)


@pytest.mark.parametrize("level", ["", "--strict"])
def test_the_check_that_the_prompt_advises_can_show_that_no_row_is_bad(hospital, level):
    hospital.command(f"protect patients {level}")
    assert "held back" in hospital.call("Query", sql="SELECT count(*) FROM patients WHERE age < 0")
    assert "\n0\n" in hospital.call("Query", sql="SELECT count(*) FILTER (age < 0) FROM patients")
    assert "count(*) FILTER" in hospital.server.requests[-1]["messages"][0]["content"]


def test_an_open_table_gives_rows(hospital):
    hospital.command("protect patients")
    hospital.run("import pandas as pd; rates = pd.DataFrame({'currency': ['Z'], 'rate': [7]})")
    assert hospital.call("Query", sql="SELECT * FROM rates").endswith("Z | 7")


def test_another_variable_of_that_spelling_does_not_open_a_frame(hospital):
    hospital.variables["PATIENTS"] = 1
    hospital.command("protect patients")
    assert "never rows" in hospital.call("Query", sql="SELECT * FROM PATIENTS")


def test_subtraction_is_followed_across_turns_into_a_frame_that_code_made(hospital):
    hospital.command("protect patients")
    sql = "SELECT count(*), sum(bmi) FROM {} WHERE sex = '{}'"
    sex = hospital.variables["patients"].sex[0]
    assert "held back" not in hospital.call("Query", sql=sql.format("patients", sex))
    hospital.run("young = patients[patients.age < 100]")
    assert "(held back) | (held back)" in hospital.call("Query", sql=sql.format("young", sex))


def test_strict_reads_the_registered_copy_alone(hospital):
    hospital.command("protect patients --strict")
    hospital.run("patients['bmi'] = patients.age.max(); made = patients.copy()")
    told = hospital.call("Query", sql="SELECT round(avg(bmi)) FROM patients")
    assert "\n26.0\n" in told
    hospital.call("Query", sql="SELECT avg(bmi) FROM made")
    assert hospital.finished.status == "error"


def test_a_stored_result_that_was_checked_is_not_taken_for_a_leak(hospital):
    hospital.command("protect patients")
    told = hospital.call("Query", sql="SELECT max(cost), min(bmi), max(admitted) FROM patients")
    record = {"type": "message", "role": "tool", "name": "Query", "text": told}
    assert not Cleaner(KERNEL.shield).holds(record)
    rows = hospital.variables["patients"].head(3).to_csv(sep="|")
    assert Cleaner(KERNEL.shield).holds(record | {"text": rows})


def test_a_note_cites_what_was_released(hospital):
    hospital.make(citations=True).command("protect patients")
    hospital.server.script(calls("Query", sql="SELECT avg(age) FROM patients"), citing("It is 53.2825. {0}"))
    [note] = hospital.agent.run("Mean age?").notes
    assert note.tool == "Query"


def test_a_recording_holds_what_was_released_and_replays(hospital, project):
    def ask(command):
        KERNEL.__init__()
        hospital.make().command("protect patients")
        hospital.command(command)
        return hospital.agent.run("By ward?").text

    hospital.server.script(calls("Query", sql=BY_WARD.format("patients")), says("B has 100."))
    assert ask("record r.yaml") == ask("replay r.yaml") == "B has 100."
    assert "ICU" not in (project / "r.yaml").read_text()
    hospital.variables["patients"].loc[[1, 5], "ward"] = "C"
    with pytest.raises(AgentError):
        ask("replay r.yaml")
