"""`protect --off NAME` opens exactly what it says, and a `protect` that fails adds nothing."""

import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from codeagent_jupyter import AgentError
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import NAMES, clinic
from tests.support.model_server import says
from tests.support.turns import write_settings


@pytest.fixture(autouse=True)
def staff(bench):
    bench.variables["staff"] = pd.DataFrame({"employee": ["Barnaby Oyelaran"], "pay": [51234]})


def is_open(bench, name, value):
    """To code, to Query and to the scan alike."""
    told = bench.run(f"print({name}.iloc[0].to_dict())"), bench.call("Query", sql=f"FROM {name} LIMIT 1")
    [answer] = {value in text for text in (*told, bench.scanned(value))}
    return answer


def test_what_the_settings_protect_stays_protected(bench, home):
    write_settings(home, shield={"protect": ["patients", "staff"]})
    assert "stays on" in bench.command("protect --off staff", "off")
    assert not is_open(bench, "staff", "Oyelaran")


@pytest.mark.parametrize("ending", ["a change", "protect"])
def test_one_table_of_all_is_open_until(bench, ending):
    bench.command("protect")
    assert "is open" in bench.command("protect --off staff", "off")
    assert is_open(bench, "staff", "Oyelaran") and not is_open(bench, "patients", NAMES[0])
    if ending == "protect":
        bench.command("protect")
    else:
        bench.variables["staff"].loc[0, "pay"] = 1
    bench.command("new")
    assert not is_open(bench, "staff", "Oyelaran")


def test_a_table_is_turned_off_by_the_name_that_it_has_now(bench):
    bench.command("protect patients staff")
    KERNEL.__init__()
    bench.variables = {"df": clinic(), "staff": bench.variables["staff"]}
    assert "no longer protects `patients`" in bench.make().command("protect --off df", "off")
    assert is_open(bench, "df", NAMES[0]) and not is_open(bench, "staff", "Oyelaran")


def test_a_command_that_fails_registers_nothing_and_asks_to_be_repeated(shielded):
    with pytest.raises(AgentError, match="no column"):
        shielded.command("protect staff patients --person employee")
    assert "again" in str(shielded.turn(says("Hello.")).error)
    shielded.command("protect patients")
    assert shielded.scanned("Oyelaran") == "Oyelaran"


@pytest.mark.parametrize(("wider", "part"), [("", "con.t"), ("con", "con.t"), ("data", "data/a.csv")])
def test_turning_off_a_part_says_that_the_whole_still_covers_it(bench, wider, part):
    bench.variables["con"] = con = sqlite3.connect(":memory:", check_same_thread=False)
    con.execute("CREATE TABLE t (patient_id, age)")
    Path("data").mkdir()
    clinic().to_csv("data/a.csv")
    bench.command(f"protect {part}")
    bench.command(f"protect {wider}")
    assert "still covers it" in bench.command(f"protect --off {part}", "off")


def test_naming_one_table_does_not_turn_off_its_database(bench):
    bench.variables["con"] = con = sqlite3.connect(":memory:", check_same_thread=False)
    con.execute("CREATE TABLE t (patient_id, age)")
    bench.command("protect con")
    with pytest.raises(AgentError, match="What is: con"):
        bench.command("protect --off con.t", "off")
