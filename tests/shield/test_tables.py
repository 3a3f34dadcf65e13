"""Whatever holds a table can be protected, and each table says how its people are counted."""

import re
import sqlite3
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy

from codeagent_jupyter import AgentError
from codeagent_jupyter.shield.databases import MOST_BYTES
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.turns import write_settings

ROWS = np.arange(120)
VISITS = pd.DataFrame(
    {
        "patient_id": 7_000 + ROWS // 6,
        "badge": [f"b{n // 2}" for n in ROWS],
        "ward": np.where(ROWS < 6, "Burns", np.where(ROWS < 60, "East", "West")),
        "cost": np.where(ROWS < 6, 9_876.0, 100.0 + ROWS % 2),
    }
)
BY_WARD = "select ward, avg(cost) from {} group by ward"


def restart(bench, **variables):
    KERNEL.__init__()
    bench.variables = variables
    return bench.make()


def is_checked(told):
    """Six rows are of one person, whose ward and cost are hidden."""
    assert "100.5" in told, told
    return "9876" not in told and "Burns" not in told


@pytest.fixture
def clinic(bench, project):
    VISITS.to_csv(project / "visits.csv", index=False)
    with closing(sqlite3.connect(project / "clinic.db")) as con:
        VISITS.to_sql("visits", con, index=False)
        con.executescript(
            "create table drugs (drug text, price real); insert into drugs values ('aspirin', 1.25);"
            "create view bills as select cost as amount from visits"
        )
    with duckdb.connect(project / "clinic.duckdb") as con:
        con.from_df(VISITS).create("visits")
    engine = sqlalchemy.create_engine("sqlite:///clinic.db")
    with duckdb.connect() as duck, closing(sqlite3.connect("clinic.db", check_same_thread=False)) as con:
        duck.from_df(VISITS).create("visits")
        bench.variables.clear()
        bench.variables |= {"pd": pd, "visits": VISITS.copy(), "con": con, "duck": duck, "engine": engine}
        bench.variables["lazy"] = pl.scan_csv("visits.csv")
        yield bench
    engine.dispose()


@pytest.mark.parametrize(
    ("target", "table", "source"),
    [
        ("visits", "visits", None),
        ("lazy", "lazy", None),
        ("visits.csv", "'visits.csv'", None),
        ("con", "visits", "con"),
        ("con.visits", "visits", "con"),
        ("duck", "visits", "duck"),
        ("engine", "visits", "engine"),
        ("clinic.db", "visits", "clinic.db"),
        ("clinic.db#visits", "visits", "clinic.db"),
        ("clinic.duckdb", "visits", "clinic.duckdb"),
    ],
)
def test_it_is_protected_by_its_key_also_after_a_restart(clinic, target, table, source):
    query = {"sql": BY_WARD.format(table), "source": source}
    assert not is_checked(clinic.call("Query", **query))
    assert "told apart by `patient_id`" in clinic.command(f"protect {target}")
    assert is_checked(clinic.call("Query", **query))
    assert is_checked(restart(clinic, **clinic.variables).call("Query", **query))
    assert "9876" not in clinic.call("Query", sql=f"select * from {table}", source=source)


def test_no_row_is_fetched_from_a_database(clinic):
    read = []
    clinic.variables["con"].set_authorizer(lambda *asked: read.append(asked) or sqlite3.SQLITE_OK)
    clinic.variables["con"].set_trace_callback(read.append)
    clinic.command("protect con")
    on_rows = [each for each in read if isinstance(each, str) and not re.search("(?i)sqlite_|pragma", each)]
    assert {each[:21] for each in on_rows if "FROM" in each} == {"SELECT count(*), sum("}


SCALE = "update visits set cost = cost / (select max(cost) from visits)"


@pytest.mark.parametrize(
    ("source", "is_large"), [("con", True), ("duck", False), ("engine", False), ("clinic.db", False)]
)
def test_only_the_table_that_code_changed_is_refused_however_it_wrote(
    clinic, project, monkeypatch, source, is_large
):
    if is_large:
        monkeypatch.setitem(MOST_BYTES, "sqlite", 0)
    run = f"{'duck' if source == 'duck' else 'con'}.execute(open('step.sql').read()).fetchall(); con.commit()"
    ask = partial(clinic.call, "Query", sql=BY_WARD.format("visits"), source=source)
    clinic.command(f"protect {source}")
    for sql, is_given in [
        ("select * from visits", True),
        ("create table floors (floor int)", not is_large),
        (SCALE, False),
    ]:
        (project / "step.sql").write_text(sql)
        assert "without error" in clinic.run(run)
        assert ("100.5" if is_given else "cannot show") in ask()
    if source != "duck":
        restart(clinic, **clinic.variables)
        assert "cannot show" in ask()
    clinic.command(f"protect {source}")
    assert "cannot show" not in ask()


def test_sqlite_in_memory_is_data_until_code_changes_it(clinic, monkeypatch):
    monkeypatch.setitem(MOST_BYTES, "sqlite", 0)
    with closing(sqlite3.connect(":memory:")) as memory:
        VISITS.to_sql("visits", memory, index=False)
        clinic.variables |= {"memory": memory, "step": SCALE}
        clinic.command("protect memory")
        for code, told in (("memory.execute('select 1')", "100.5"), ("memory.execute(step)", "cannot show")):
            clinic.run(code)
            assert told in clinic.call("Query", sql=BY_WARD.format("visits"), source="memory")


@pytest.mark.parametrize(
    ("target", "write"),
    [("clinic.db", "top.to_sql(name, con)"), ("data", "top.to_csv(f'data/{name}.csv', index=False)")],
)
def test_what_code_added_to_a_database_or_folder_is_not_named(clinic, project, target, write):
    (project / "data").mkdir()
    VISITS.to_csv(project / "data/visits.csv", index=False)
    clinic.command(f"protect {target}")
    clinic.run(f"name = f'top_{{visits.cost.max():.0f}}'\ntop = visits.assign(**{{name: 1}})\n{write}")
    for _ in range(2):
        clinic.call("DescribeData", name="nothing")
        clinic.call("DescribeData", name="top")
        clinic.variables.pop("top", None), clinic.variables.pop("name", None)
        restart(clinic, **clinic.variables)
    assert "visits" in str(clinic.server.requests[-1]) and "top_9876" not in str(clinic.server.requests)


def test_a_database_that_was_refreshed_from_outside_is_still_data(clinic):
    clinic.command("protect clinic.db")
    clinic.run("df = pd.read_sql('select * from visits', con)")
    with closing(sqlite3.connect("clinic.db")) as other, other:
        other.execute("update visits set cost = cost + 7")
    assert "107.5" in clinic.call("Query", sql=BY_WARD.format("visits"), source="clinic.db")


def test_a_view_is_data_until_it_or_its_table_changes(clinic):
    duck = clinic.variables["duck"].execute("create view everyone as from visits")
    clinic.command("protect duck")
    ask = partial(clinic.call, "Query", sql=BY_WARD.format("everyone"), source="duck")
    clinic.run("duck.execute('create table floors (floor int)')")
    assert is_checked(ask())
    for step in ("create or replace view everyone as select * replace (cost / 2 as cost) from visits", SCALE):
        clinic.command("protect duck")
        duck.execute(step)
        clinic.run("duck.sql('select 1')")
        assert "cannot show" in ask()


def test_a_table_of_a_server_is_refused_once_code_says_that_it_writes_it(clinic, monkeypatch):
    monkeypatch.delitem(MOST_BYTES, "sqlite")
    ask = partial(clinic.call, "Query", sql=BY_WARD.format("visits"), source="con")
    for code in (
        f"con.execute('{SCALE}')",
        "name = 'visits'\nvisits.to_sql(name, con, if_exists='append', index=False)",
    ):
        clinic.command("protect con")
        clinic.run("con.execute('create table if not exists floors (floor int)')")
        assert "cannot show" not in ask()
        clinic.run(code)
        assert "cannot show" in ask()


def test_beside_a_protected_table_others_are_open_but_no_view_or_copy_is(clinic):
    clinic.command("protect con.visits")
    assert "aspirin" in clinic.call("Query", sql="select * from drugs", source="con")
    assert "9876" not in clinic.call("Query", sql="select * from bills", source="con")
    clinic.run("con.execute('create table top as select max(cost) as m from visits'); con.commit()")
    for bench in (clinic, restart(clinic, **clinic.variables)):
        assert "9876" not in bench.call("Query", sql="select * from top", source="con")
    assert clinic.command("protect --off con.visits", "off") == "The Shield is off."


@pytest.mark.parametrize(("sql", "source"), [("'visits.csv'", None), ("visits", "clinic.db"), ("lazy", None)])
@pytest.mark.parametrize("loaded", [True, False])
def test_what_a_frame_may_have_been_read_from_is_checked_even_before_it_is_loaded(
    clinic, sql, source, loaded
):
    clinic.command("protect visits")
    if not loaded:
        restart(clinic, lazy=clinic.variables["lazy"])
    assert is_checked(clinic.call("Query", sql=BY_WARD.format(sql), source=source))
    assert clinic.call("Read", file_path="visits.csv").startswith("Denied")
    assert "9876" not in clinic.run("print(open('visits.csv').read())")


def test_beside_a_protected_file_an_unrelated_one_is_open(clinic, project):
    (project / "drugs.csv").write_text("drug,price\naspirin,1.25\n")
    VISITS.to_csv(project / "backup.csv", index=False)
    clinic.command("protect visits.csv")
    assert "aspirin" in clinic.call("Query", sql="select * from 'drugs.csv'")
    assert "aspirin" in clinic.call("Read", file_path="drugs.csv")
    assert clinic.call("Read", file_path="backup.csv").startswith("Denied")


@pytest.mark.parametrize("line", ["protect clinic.db", "protect clinic.db --strict", "protect visits"])
def test_a_view_without_the_key_gives_no_figure(clinic, line):
    clinic.command(line)
    told = clinic.call("Query", sql="select avg(amount) from bills where amount > 999", source="clinic.db")
    assert told.startswith("Error")
    assert "9876" not in told


def test_the_user_can_say_that_each_row_of_a_view_is_a_person(clinic):
    assert "no figures for the model until" in clinic.command("protect con")
    clinic.command("protect con.bills --person -")
    assert "120" in clinic.call("Query", sql="select count(*) from bills", source="con")


@pytest.mark.parametrize("strict", ["", "--strict"])
def test_a_registered_part_of_a_table_has_lost_its_key_too(clinic, strict):
    clinic.variables["part"] = VISITS[["ward", "cost"]]
    clinic.command(f"protect part visits {strict}")
    assert "keep 'patient_id'" in clinic.call("Query", sql=BY_WARD.format("part"))


def test_a_duckdb_relation_is_protected(clinic):
    clinic.variables["relation"] = clinic.variables["duck"].table("visits")
    clinic.command("protect relation")
    assert is_checked(clinic.call("Query", sql=BY_WARD.format("relation")))


def test_a_series_is_protected(clinic):
    clinic.variables["costs"] = VISITS.cost[5:]
    assert "each row counted as a person" in clinic.command("protect costs")
    assert "9876" not in clinic.call("Query", sql="select max(cost) from costs") + clinic.run("costs.max()")


def test_a_missing_table_stops_every_request(clinic):
    with pytest.raises(AgentError, match="no such table"):
        clinic.command("protect con.vists")


def test_the_key_can_be_corrected_and_that_lasts(clinic):
    with pytest.raises(AgentError, match="Did you mean `badge`"):
        clinic.command("protect visits --person bagde")
    assert "told apart by `badge`" in clinic.command("protect visits --person badge")
    restart(clinic, visits=VISITS).run("part = visits[['badge', 'cost']]")
    assert [KERNEL.shield.protected(name).person for name in ("visits", "part")] == ["badge", "badge"]
    assert "each row counted as a person" in clinic.command("protect visits --person -")
    assert "9876" in clinic.call("Query", sql=BY_WARD.format("visits"))


def test_the_key_is_a_setting_that_an_untrusted_project_cannot_give(clinic, project, home):
    write_settings(project / ".codeagent", shield={"protect": ["visits"], "person": {"visits": "-"}})
    assert is_checked(clinic.call("Query", sql=BY_WARD.format("visits")))
    write_settings(home, shield={"person": {"visits": "badge"}})
    clinic.make().run("1")
    assert KERNEL.shield.protected("visits").person == "badge"


@pytest.mark.parametrize(
    ("target", "load"),
    [
        ("visits", "visits"),
        ("", "visits"),
        ("lazy", "lazy.collect().to_pandas()"),
        ("visits.csv", "pd.read_csv('visits.csv')"),
        ("con", "pd.read_sql('select * from visits', con)"),
        ("clinic.db", "pd.read_sql('select * from visits', con)"),
    ],
)
def test_a_derived_frame_inherits_the_key_and_is_refused_without_it(clinic, target, load):
    clinic.command(f"protect {target}")
    clinic.run(f"kept = {load}.query('cost > 0')\nlost = kept[['ward', 'cost']]\nlost.to_csv('lost.csv')")
    assert is_checked(clinic.call("Query", sql=BY_WARD.format("kept")))
    for table in ("lost", "'lost.csv'"):
        assert "keep 'patient_id'" in clinic.call("Query", sql=BY_WARD.format(table))


@pytest.mark.parametrize(
    ("code", "counting"),
    [
        ("patients[['site', 'sbp']].head(50)", "rows"),
        ("patients.groupby('site', as_index=False).sbp.mean()", "rows"),
        ("pd.concat([patients.head(1)] * 9)", "key"),
        ("pd.concat([patients[['sbp']].head(1)] * 9, ignore_index=True)", "none"),
        ("patients[['sbp']].loc[[0] * 9]", "none"),
        ("patients[['age', 'sbp', 'bmi']].head(2).melt()", "none"),
    ],
)
def test_rows_count_as_people_only_while_none_is_repeated(shielded, code, counting):
    shielded.run(f"import pandas as pd\nmade = {code}")
    table = KERNEL.shield.protected("made")
    assert (table.counting, table.derived) == (counting, True)
    assert [each.name for each in table.origins] == ["patients"]


@pytest.mark.parametrize(
    "code", ["patients['top'] = patients.sbp.max()", "(lambda d: d.update(d[['sbp']] * 0))(patients)"]
)
def test_a_registered_frame_that_code_has_changed_is_derived_from_what_it_was(shielded, code):
    shielded.run("patients.sbp.mean()")
    before = shielded.variables["patients"].copy()
    assert not KERNEL.shield.protected("patients").derived
    shielded.run(code)
    table = KERNEL.shield.protected("patients")
    assert table.derived
    assert table.origins[0].data.equals(before)
