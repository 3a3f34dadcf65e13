"""DescribeData and `@name` of databases and lazy frames."""

import sqlite3

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pytest

from tests.support.databases import fill
from tests.support.model_server import says


def test_tables_columns_types_and_keys(analyst, shop):
    told = analyst(shop.variables, allow=["Query(shop)"]).describe(shop.source)
    assert f"{shop.title} database, 3 tables" in told.text
    assert f"source={shop.source!r}" in told.text
    orders = next(line for line in told.text.splitlines() if line.startswith("- orders")).lower()
    assert "id integer" in orders and "primary key (id)" in orders
    assert "foreign key (customer) references customers(id)" in orders
    assert "- large (view)" in told.text
    assert ["orders", "cost"] in [row[:2] for row in told.rows]
    assert "Ada" not in told.text


def test_a_mention_describes_a_connection_or_a_database_file(analyst, project, server):
    fill(sqlite3.connect(project / "shop.db", isolation_level=None).execute)
    server.script(says("Seen."))
    analyst({"lake": duckdb.connect().execute("create table trips (km int)")}).agent.run("@shop.db and @lake")
    sent = str(server.requests[0]["messages"])
    assert "REFERENCES customers" in sent
    assert "km INTEGER" in sent


def test_five_thousand_tables_get_a_summary_and_a_search(analyst):
    warehouse = sqlite3.connect(":memory:")
    warehouse.executescript("".join(f"create table t{n} (id int, v{n} text);" for n in range(4_999)))
    warehouse.execute("create table invoices (id int, net_total real)")
    asking = analyst({"warehouse": warehouse})
    whole, by_column, exact, glob, missing = asking.calls(
        ("DescribeData", {"name": "warehouse", "search": search})
        for search in ("", "TOTAL", "t49", "t1?", "invoises")
    )
    assert "5,000 tables" in whole.text and "`search`" in whole.text
    assert len(whole.text) < 1_500
    assert "- invoices: id INT, net_total REAL" in by_column.text
    assert [row[1] for row in exact.rows] == ["id", "v49"]
    assert "10 tables" in glob.text
    assert "nearest is invoices" in missing.text


@pytest.mark.parametrize("library", ["polars", "dask", "duckdb"])
def test_a_lazy_frame_gives_its_schema_and_is_computed_once_allowed(analyst, library):
    ran = []

    def noted(value):
        ran.append(value)
        return value

    frame = pd.DataFrame({"cost": [1, 2, 3], "region": ["n", "s", "n"]})
    if library == "polars":
        lazy = pl.from_pandas(frame).lazy().map_batches(noted)
    elif library == "dask":
        lazy = dd.from_pandas(frame, 2).map_partitions(noted, meta=frame)
    else:
        connection = duckdb.connect().create_function("noted", noted, ["BIGINT"], "BIGINT")
        lazy = connection.register("frame", frame).sql("select noted(cost) as cost, region from frame")
    asking = analyst({"lazy": lazy})
    describing = analyst({"lazy": lazy}, allow=["Query"]) if library == "polars" else asking
    assert [row[1] for row in describing.describe("lazy").rows] == ["cost", "region"]
    assert not asking.questions

    sql = "select sum(a.cost) from lazy a join lazy b using (region)"
    assert asking.query(sql).status == "denied"
    assert not ran
    asking.answers = ["allow"]
    assert asking.query(sql).rows == [[10]]
    assert asking.query("select count(*) from lazy").rows == [[3]]
    assert len(asking.questions) == 2


def test_a_lazy_frame_is_streamed_and_not_collected(analyst):
    numbers = duckdb.connect().sql("from range(1_000_000) t(n)")
    endless = numbers.query("numbers", "from range(1_000_000_000_000)")
    side = pl.LazyFrame({"n": range(100_000)})
    variables = {
        "numbers": numbers,
        "endless": endless,
        "crossed": side.head(20_000).join(side.head(5_000), how="cross"),
    }
    texts = [
        "select count(*) from (from endless limit 3)",
        "select count(*) from (from crossed limit 3)",
        "select count(*) from (from numbers union all from numbers)",
    ]
    assert [told.rows for told in analyst(variables, allow=["Query"]).queries(texts)] == [
        [[3]],
        [[3]],
        [[2e6]],
    ]


def test_polars_is_not_let_call_a_function_to_learn_a_type(analyst):
    ran = []
    lazy = pl.LazyFrame({"a": [1]}).with_columns(pl.col("a").map_batches(lambda a: ran.append(1) or a))
    told = analyst({"lazy": lazy}, allow=["Query"]).describe("lazy")
    assert "DESCRIBE lazy" in told.text
    assert not ran
    assert analyst({"lazy": lazy}, allow=["Query"]).query("DESCRIBE lazy").rows[0][:2] == ["a", "BIGINT"]


def test_a_wide_lazy_frame_is_cut_and_searched(analyst):
    asking = analyst(
        {"wide": pl.LazyFrame(schema={f"c{n}": pl.Int8 for n in range(10_000)})}, allow=["Query"]
    )
    assert "9,900 more" in asking.describe("wide").text
    assert asking.describe("wide", search="c9999").rows == [["wide", "c9999", "Int8"]]
