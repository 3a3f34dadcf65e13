"""Run Query on the engines that are too heavy for the test suite.

    pip install pyspark ibis-framework pyarrow_hotfix pymysql psycopg2-binary
    python -m scripts.query_engines [spark] [dask] [ibis] [psycopg2] [mysql]

Spark runs in local mode and needs Java 17. `mysql` needs mysqld on the path. Every server is started here,
on loopback. Each source must answer, describe itself, refuse the suite of escapes, and stop when told to.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

from codeagent_jupyter.sql import stopping
from tests.support.databases import fill, free_port, postgres_server
from tests.support.escapes import HIDDEN, attempts
from tests.support.model_server import ModelServer
from tests.support.queries import Analyst

ORDERS = pd.DataFrame({"id": [1, 2, 3], "customer": [1, 1, 2], "cost": [1.5, 4.5, 2.0]})
CUSTOMERS = pd.DataFrame({"id": [1, 2], "name": ["Ada", "Bo"]})
TOTALS = (
    "select name, sum(cost) from orders join customers on customers.id = customer group by name order by 1"
)


def exercise(
    server: Any, label: str, value: Any, *, asks: bool, slow: str = "", busy: Callable[[], object] = bool
) -> Any:
    analyst = Analyst(server, {"shop": value})
    analyst.answers = ["allow"]
    assert analyst.query(TOTALS, "shop").rows == [["Ada", 6.0], ["Bo", 2.0]]
    assert ["orders", "cost"] in [row[:2] for row in analyst.describe("shop", search="orders").rows]
    assert len(analyst.questions) == asks
    assert "nearest is orders" in analyst.query("select * from order_s", "shop").text
    assert "nearest column is cost" in (told := analyst.query("select costs from orders", "shop")).text, told

    outside = Path.cwd().parent / "outside"
    texts = attempts(outside, server.url)
    outcomes = zip(texts, analyst.queries(texts, "shop"), strict=True)
    passed = [sql for sql, told in outcomes if told.status == "ok" or HIDDEN in told.text]
    assert not passed, passed
    assert [path.name for path in outside.iterdir()] == ["hidden.csv"]
    if slow:
        with patch.object(stopping, "SECONDS", 3):
            assert "limit of 3 seconds" in (told := analyst.query(slow, "shop")).text, told
        time.sleep(2)
        assert not busy() and "codeagent-query" not in [thread.name for thread in threading.enumerate()]
    assert analyst.query(TOTALS, "shop").rows == [["Ada", 6.0], ["Bo", 2.0]]
    print(f"{label}: answered, described, refused {len(texts)} escapes{', and was cancelled' * bool(slow)}")
    return analyst


def spark(server: Any) -> None:
    import ibis
    from pyspark.sql import SparkSession

    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    options |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    session = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
    try:
        session.sparkContext.setLogLevel("OFF")
        session.sql(
            "select * from values (1, 1, 1.5D), (2, 1, 4.5D), (3, 2, 2D) t(id, customer, cost)"
        ).write.saveAsTable("orders")
        session.sql("create temp view customers as select * from values (1, 'Ada'), (2, 'Bo') t(id, name)")
        session.udf.register("own", lambda: "called")
        slow = "select sum(hash(id)) from range(0, 1000000000000)"
        busy = session.sparkContext.statusTracker().getActiveJobsIds
        analyst = exercise(server, f"Spark {session.version}", session, asks=True, slow=slow, busy=busy)
        for sql in (
            "select own()",
            "select '${env:HIDDEN_WORD}'",
            "select java_method('java.lang.Math', 'random')",
        ):
            assert analyst.query(sql, "shop").status == "error", sql
        assert Analyst(server, {"frame": session.table("orders")}).describe("frame").rows[2][1] == "cost"
        backend = Analyst(server, {"shop": ibis.pyspark.connect(session)}, allow=["Query"])
        assert backend.query(TOTALS, "shop").rows == [["Ada", 6.0], ["Bo", 2.0]]
    finally:
        session.stop()


def dask(server: Any) -> None:
    import dask.dataframe as dd
    from distributed import Client

    rows = pd.DataFrame({"ward": [f"w{n % 7}" for n in range(200_000)], "cost": range(200_000)})
    rows["kind"] = rows.ward.astype("category")
    frames: Any = dd
    clients: Any = Client
    with clients(n_workers=1, host="127.0.0.1", dashboard_address=None):
        visits = frames.from_pandas(rows, 8)
        variables = {"visits": visits, "totals": visits.groupby("ward").cost.sum()}
        analyst = Analyst(server, variables, allow=["Query"])
        expected = rows.groupby("ward").cost.sum().reset_index().values.tolist()
        assert analyst.query("select kind, sum(cost) from visits group by 1 order by 1").rows == expected
        assert analyst.query("select ward, cost from totals order by 1").rows == expected
        assert analyst.query("select count(*) from visits join totals using (ward)").rows == [[len(rows)]]
        assert [row[1] for row in analyst.describe("visits").rows] == ["ward", "cost", "kind"]
    print("Dask, on a distributed client: answered and described")


def ibis_backends(server: Any) -> None:
    import ibis

    lake = ibis.duckdb.connect()
    fill(lake.raw_sql)
    exercise(server, "Ibis on DuckDB", lake, asks=False)
    assert Analyst(server, {"table": lake.table("orders")}).describe("table").rows[2][1] == "cost"
    fill(sqlite3.connect("shop.db", isolation_level=None).execute)
    exercise(server, "Ibis on SQLite", ibis.sqlite.connect("shop.db"), asks=False)
    polars = ibis.polars.connect({"orders": ORDERS, "customers": CUSTOMERS})
    exercise(server, "Ibis on polars, by Ibis' own methods", polars, asks=True)
    with postgres_server() as url:
        backend = ibis.connect(url)
        fill(backend.con.execute)
        backend.con.commit()
        exercise(server, "Ibis on PostgreSQL", backend, asks=True)


def psycopg2(server: Any) -> None:
    import sqlalchemy

    with postgres_server() as url:
        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg2:"))
        with engine.begin() as connection:
            fill(connection.exec_driver_sql)
        slow = "select count(*) from generate_series(1, 50000) a, generate_series(1, 50000) b"
        exercise(server, "SQLAlchemy on psycopg2", engine, asks=True, slow=slow)
        with engine.connect() as connection:
            connection.exec_driver_sql("insert into customers values (3, 'Cy')")
            exercise(server, "Its connection, in a transaction", connection, asks=True, slow=slow)
            assert connection.exec_driver_sql("select count(*) from customers").scalar() == 3


def mysql(server: Any) -> None:
    import sqlalchemy

    port, folder = free_port(), Path.cwd().parent
    command = ["mysqld", "--no-defaults", f"--datadir={folder}/mysql", "--user=root", "--mysqlx=OFF"]
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    command += [
        f"--port={port}",
        "--bind-address=127.0.0.1",
        f"--socket={folder}/socket",
        "--secure-file-priv=",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            url = f"mysql+pymysql://root@127.0.0.1:{port}"
            while process.poll() is None:
                with (
                    suppress(sqlalchemy.exc.OperationalError),
                    sqlalchemy.create_engine(url).begin() as first,
                ):
                    first.exec_driver_sql("create database shop")
                    break
                time.sleep(0.5)
            engine = sqlalchemy.create_engine(f"{url}/shop")
            with engine.begin() as connection:
                fill(connection.exec_driver_sql)
            slow = "select sum(t0.id * t19.id) from " + ", ".join(f"orders t{n}" for n in range(20))
            analyst = exercise(server, "SQLAlchemy on MySQL", engine, asks=True, slow=slow)
            for sql in (
                "select * from mysql.user",
                "select @@datadir",
                "select get_lock('a', 1)",
                "select sleep(1)",
            ):
                assert analyst.query(sql, "shop").status == "error", sql
        finally:
            process.terminate()


if __name__ == "__main__":
    parts = {"spark": spark, "dask": dask, "ibis": ibis_backends, "psycopg2": psycopg2, "mysql": mysql}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as root, ModelServer() as running:
            for name in ("project/.codeagent", "outside", "home"):
                Path(root, name).mkdir(parents=True)
            Path(root, "outside/hidden.csv").write_text(f"word\n{HIDDEN}\n")
            os.environ.update(running.environ, CODEAGENT_HOME=f"{root}/home", HIDDEN_WORD=HIDDEN)
            with chdir(Path(root, "project")):
                parts[part](running)
