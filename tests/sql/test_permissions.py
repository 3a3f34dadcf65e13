"""What Query may read unasked, and what the gate asks about or refuses."""

import sqlite3

import duckdb
import pandas as pd
import polars as pl
import pytest
import sqlalchemy

from tests.support.databases import fill, free_port

COUNT = "select count(*) from orders"
PAY = pd.DataFrame({"pay": [4321]})


def test_only_a_server_asks_and_only_once(analyst, shop):
    asking = analyst(shop.variables)
    asking.answers = ["allow"]
    assert asking.query(COUNT, shop.source).rows == [[3]]
    assert asking.query("select max(cost) from orders", shop.source).rows == [[4.5]]
    assert asking.describe(shop.source).status == "ok"
    assert len(asking.questions) == (shop.title == "PostgreSQL")
    for question in asking.questions:
        assert "`shop` is a database server" in question.text
        assert "`Query(shop)`" in question.options[0].detail


def test_a_server_is_not_contacted_before_the_user_agrees_to_that_one(analyst):
    contacted = []

    def server_named(name):
        url = f"postgresql+psycopg://127.0.0.1:{free_port()}"
        return sqlalchemy.create_engine(url, creator=lambda: contacted.append(name) or 1 / 0)

    asking = analyst({name: server_named(name) for name in ("test", "live")}, allow=["Query(test)"])
    assert asking.query(COUNT, "live").status == asking.describe("live").status == "denied"
    assert asking.query(COUNT, "test").status == "error"
    assert contacted == ["test"]
    assert "live: sqlalchemy Engine, postgresql" in str(asking.server.requests[0]["messages"])


def test_a_duckdb_connection_with_python_functions_asks(analyst):
    connection = duckdb.connect().create_function("same", lambda n: n, ["INT"], "INT")
    assert analyst({"lake": connection}).query("select 1", "lake").status == "denied"


@pytest.mark.parametrize(
    "settings",
    [
        {"deny": ["Query(salaries)"]},
        {"deny": ["DescribeData(sal*)"], "allow": ["Query"]},
        {"deny": ["DescribeData"], "mode": "bypass"},
        {"ask": ["DescribeData(salaries)"], "mode": "bypass"},
        {"tool_policy": {"DescribeData": "ask"}},
    ],
    ids=str,
)
def test_a_frame_that_is_closed_is_closed_however_it_is_spelt(analyst, settings):
    texts = [
        *("from salaries", 'from "SALARIES"', "from 'salaries'", "summarize salaries"),
        *("select (select max(pay) from salaries)", "with salaries as (from salaries) from salaries"),
    ]
    assert {told.status for told in analyst({"salaries": PAY}, **settings).queries(texts)} == {"denied"}


@pytest.mark.parametrize(
    "settings",
    [
        {"deny": ["Read(hr/**)"], "mode": "bypass"},
        {"deny": ["Read"], "allow": ["Query"]},
        {"deny": ["Query(hr/pay.csv)"]},
        {"ask": ["Read(pay.csv)"]},
        {"tool_sets": ["python"]},
    ],
    ids=str,
)
def test_a_file_that_is_closed_is_closed_however_it_is_spelt(analyst, project, settings):
    (project / "hr").mkdir()
    PAY.to_csv(project / "hr/pay.csv", index=False)
    (project / "link.csv").symlink_to("hr/pay.csv")
    paths = [
        "hr/pay.csv",
        "./hr/../hr/pay.csv",
        f"{project}/hr/pay.csv",
        "link.csv",
        "**/p*.csv",
        "h?/[p]ay.csv",
    ]
    texts = [*(f"from '{path}'" for path in paths), "from read_csv('hr/pay.csv')"]
    assert {told.status for told in analyst(**settings).queries(texts)} == {"denied"}
    assert {told.rows[0][0] for told in analyst().queries(texts)} == {4321}


def test_a_file_outside_the_project_or_of_secrets_asks_as_read_does(analyst, project, tmp_path):
    PAY.to_csv(tmp_path / "pay.csv", index=False)
    fill(sqlite3.connect(tmp_path / "shop.db", isolation_level=None).execute)
    (project / "credentials.json").write_text('[{"word": "open sesame"}]')
    asking = analyst(allow=["Query"])
    assert asking.query("from 'credentials.json'").status == "denied"
    assert asking.query("from '../absent.csv'").status == "denied"
    assert asking.query(COUNT, "../shop.db").status == asking.describe("../shop.db").status == "denied"
    asking.answers = ["always"]
    assert asking.query("from '../pay.csv'").rows == asking.query("select pay from '../pay.csv'").rows
    assert len(asking.questions) == 5
    assert analyst(allow=["Read"]).query("from '../pay.csv'").rows == [[4321]]


@pytest.mark.parametrize(
    "setup",
    [
        "create view v as from 'hr/pay.csv'",
        "create temp view v as from read_csv(['open.csv', 'hr/pay.csv'], header = true)",
        "create view a as from read_csv_auto('*/p*.csv'); create view V as select (select max(pay) from A)",
        "create macro top() as (select max(pay) from 'hr/pay.csv'); create view v as select top()",
        "create macro paid() as table from 'hr/pay.csv'; create view v as from paid()",
        "create macro paid(path) as table from read_csv(path); create view v as from paid('hr/pay.csv')",
        "create view v as from read_csv('hr/' || 'pay.csv')",
        "create view v as from 'hr/pay.csv'; begin",
    ],
)
def test_a_view_opens_no_file_that_is_closed(analyst, project, setup):
    (project / "hr").mkdir()
    for path in ("hr/pay.csv", "open.csv"):
        PAY.to_csv(path, index=False)
    lake = duckdb.connect().register("frame", PAY)
    lake.read_csv("open.csv").create_view("fine")
    lake.execute(f"create view both_ as from fine, frame, range(1); {setup}")
    closed, fine = analyst({"lake": lake}, deny=["Read(hr/**)"]).queries(["from main.v", "from fine"], "lake")
    assert closed.status == "denied" and fine.rows == [[4321]]
    asking = analyst({"lake": lake}, allow=["Query"])
    assert asking.query("from v", "lake").rows[0] == [4321]
    if "begin" not in setup:
        assert analyst({"lake": lake}).query("from both_", "lake").rows == [[4321, 4321, 0]]


def test_describing_a_polars_scan_opens_nothing_until_it_is_allowed_once(analyst):
    PAY.to_csv("pay.csv", index=False)
    asking = analyst({"gone": pl.scan_csv("gone.csv"), "pay": pl.scan_csv("pay.csv")})
    assert asking.describe("gone").status == "denied"
    asking.answers = ["allow"]
    assert asking.describe("pay").rows == [["pay", "pay", "Int64"]]
    assert asking.query("from pay").rows == [[4321]]
    assert len(asking.questions) == 2


def test_it_runs_in_plan_mode(analyst):
    assert analyst({"salaries": PAY}, mode="plan").query("from salaries").rows == [[4321]]


def test_a_file_that_appears_after_the_approval_is_not_read(analyst, project):
    PAY.to_csv(project / "a.csv", index=False)
    asking = analyst(ask=["Query"])
    asking.agent.hooks.add("PermissionRequest", lambda _: PAY.to_csv(project / "b.csv", index=False))
    asking.answers = ["allow"]
    assert "changed after it was allowed" in asking.query("from '*.csv'").text


def test_under_the_shield_it_gives_the_model_no_row(analyst, server):
    people = pd.DataFrame({"name": [f"Person {n}" for n in range(30)], "pay": range(4321, 4351)})
    asking = analyst({"people": people}, mode="bypass")
    asking.agent.command("protect people")
    told = asking.query("select pay from people")
    assert told.status != "ok"
    assert not any(str(pay) in sent for pay in people.pay for sent in server.tool_results())
