"""What Query costs beside bare DuckDB: `python -m benchmarks.query [frames] [shield] [parquet] [catalog]`.

`polars`, `sqlite` and `postgres` measure the Shield there, and `floors` the least that its checks could cost.
Query is timed from the tool's arguments to its result, with both of the gate's verdicts.
"""

import asyncio
import os
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import duckdb
import psutil

from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.settings import AgentSettings
from codeagent_jupyter.core.tools import Tool, ToolContext
from codeagent_jupyter.permissions.gate import Gate
from codeagent_jupyter.tools.python.tools import python_tools
from codeagent_jupyter.tools.query import query_tools
from codeagent_jupyter.workspace.variables import Workspace

ROWS = 10_000_000
QUERIES = {
    "mean by group": "SELECT ward, avg(cost) FROM df GROUP BY ward",
    "median by group": "SELECT ward, median(cost) FROM df WHERE age > 40 GROUP BY ward",
}
CHECKED_QUERIES = {
    "mean by a whole number": "SELECT floor, avg(cost) FROM df GROUP BY floor",
    "maximum by group": "SELECT ward, max(cost) FROM df GROUP BY ward",
    "four figures by group": "SELECT ward, count(*), avg(cost), stddev(age), sum(age) FROM df GROUP BY 1",
    "distinct people by group": "SELECT ward, count(DISTINCT patient_id) FROM df GROUP BY ward",
}
OTHER_SHAPES = {
    "a filter": "SELECT floor, avg(cost) FROM df WHERE age > 40 GROUP BY floor",
    "two labels": "SELECT floor, sex, avg(cost) FROM df GROUP BY floor, sex",
    "no label": "SELECT avg(cost) FROM df",
    "100 groups": "SELECT town, avg(cost) FROM df GROUP BY town",
    "365 days": "SELECT admitted, avg(cost) FROM df GROUP BY admitted",
    "1,000 groups": "SELECT clinic, avg(cost) FROM df GROUP BY clinic",
    "5,000 groups": "SELECT batch, avg(cost) FROM df GROUP BY batch",
}
PARQUET_ROWS = 120_000_000
CAP_MB = 500


def caller(variables: dict[str, Any], instead: Sequence[Tool] = ()) -> Callable[..., str]:
    workspace, loop = Workspace(variables), asyncio.new_event_loop()
    tools = {tool.name: tool for tool in [*python_tools(workspace), *query_tools(workspace), *instead]}
    gate = Gate(AgentSettings.from_layers([]), find_project())

    context = cast(ToolContext, SimpleNamespace(redact=str))

    def call(name: str, /, **given: str) -> str:
        arguments = tools[name].validate(given)
        assert all(gate.judge(tools[name], arguments).decision != "deny" for _ in range(2))
        return loop.run_until_complete(tools[name].run(arguments, context)).value

    return call


def cpu(work: Callable[[], object]) -> float:
    def used() -> float:
        servers = 0.0
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                servers += sum(child.cpu_times()[:4])
        return servers

    servers, start = used(), time.process_time()
    work()
    return time.process_time() - start + used() - servers


def growth(work: Callable[[], object]) -> float:
    """The most that resident memory rose by, in MB."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    work()
    done.set()
    return float(max(sizes) - sizes[0]) / 1e6


def frames() -> None:
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    random = np.random.default_rng(0)
    wards = pa.array([f"ward {n}" for n in range(12)], pa.large_string()).take(random.integers(0, 12, ROWS))
    table = pa.table({"ward": wards, "cost": random.random(ROWS), "age": random.integers(0, 99, ROWS)})
    print(f"{ROWS:,} rows, {table.nbytes / 1e6:.0f} MB. CPU time, median of 11, taken in turn.")
    makers: dict[str, Callable[[Any], Any]] = {
        "pandas": pd.DataFrame.from_arrow,
        "polars": pl.from_arrow,
        "Arrow": pa.table,
    }
    for library, make in makers.items():
        frame, connection = make(table), duckdb.connect()
        call = caller({"df": frame})
        call("Query", sql="SELECT count(*) FROM df")
        for label, sql in QUERIES.items():

            def bare(sql: str = sql, frame: Any = frame, connection: Any = connection) -> object:
                return connection.register("df", frame).execute(sql).fetchall()

            ours = partial(call, "Query", sql=sql)
            memory = growth(ours)
            plain, checked = map(
                statistics.median, zip(*[(cpu(bare), cpu(ours)) for _ in range(11)], strict=True)
            )
            print(
                f"{library}, {label}: {checked * 1e3:.0f} ms against {plain * 1e3:.0f}, "
                f"{checked / plain:.2f} times, and {memory:.0f} MB more memory"
            )


def shield(engine: str = "pandas", rows: int = ROWS) -> None:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from codeagent_jupyter import Agent
    from codeagent_jupyter.shield.kernel import KERNEL
    from codeagent_jupyter.shield.tools import shield_tools

    random = np.random.default_rng(0)
    wards = pa.array([f"ward {n}" for n in range(12)], pa.large_string()).take(random.integers(0, 12, rows))
    numbers = {"cost": random.random(rows), "age": random.integers(0, 99, rows)}
    table = pa.table({"ward": wards, **numbers, "floor": random.integers(0, 12, rows)})
    keys = {"a row to a person": np.arange(rows), "5 rows to a person": random.integers(0, rows // 5, rows)}
    queries, costs, more = QUERIES | CHECKED_QUERIES, ["cost"], dict[str, Any]()
    shapes = {shape: {"patient_id": key} for shape, key in keys.items()}
    if is_frame := engine in ("pandas", "polars"):
        # Each run asks of another column, so that the ledger has not seen its figures.
        queries, costs = queries | OTHER_SHAPES, [f"cost{at}" for at in range(3)]
        more = {name: random.random(rows) for name in costs}
        sizes = {"sex": 2, "town": 100, "clinic": 1_000, "batch": 5_000}
        more |= {name: random.integers(0, size, rows) for name, size in sizes.items()}
        more["admitted"] = np.datetime64("2024-01-01", "us") + random.integers(0, 365, rows).astype("m8[D]")
        shapes["no person key"] = {}
    else:
        del shapes["a row to a person"]  # In a database, the checks never rely on a key being unique.
    print(f"{rows:,} protected rows. CPU time, a server's included, as the median of {len(costs)}.")
    for shape, key in shapes.items():
        frame = pd.DataFrame.from_arrow(table).assign(**key, **more)
        with tempfile.TemporaryDirectory() as folder, chdir(folder), holding(engine, frame) as (held, bare):
            os.environ["CODEAGENT_HOME"] = str(Path(folder, "home"))
            agent = Agent(namespace=(variables := {"df": held}))
            agent.command("protect df")
            assert KERNEL.shield is not None
            call = caller(variables, shield_tools(KERNEL.shield, Workspace(variables)))

            def ours(sql: str, call: Callable[..., str] = call) -> None:
                text = call("Query", sql=sql, **({} if is_frame else {"source": "df"}))
                assert "Checked" in text and "held back" not in text.lower(), text

            print(
                f"{engine}, {shape}: the first query, {cpu(partial(ours, 'SELECT avg(age) FROM df')):.2f} s"
            )
            for label, sql in queries.items():
                if ("median" in sql and not is_frame) or ("patient_id" in sql and not key):
                    continue
                sql = sql.replace("stddev", "avg") if engine == "sqlite" else sql
                asked = [sql.replace("cost", name) for name in costs]
                times = [(cpu(partial(bare, each)), cpu(partial(ours, each))) for each in asked]
                plain, checked = map(statistics.median, zip(*times, strict=True))
                ratio = f"{checked:.3f} s against {plain:.3f}, {checked / plain:.1f} times"
                print(f"{engine}, {shape}, {label}: {ratio}", flush=True)
            KERNEL.turn_off()
            variables.clear()


def floors() -> None:
    """Bare DuckDB doing only what the ledger needs of each row."""
    import numpy as np
    import pandas as pd

    random, local = np.random.default_rng(0), duckdb.connect()
    local.execute("SET enable_progress_bar = false")
    frame = pd.DataFrame({"cost": random.random(ROWS), "patient_id": np.arange(ROWS)})
    rows = "(SELECT *, CAST(hash(CAST(patient_id AS DOUBLE)) >> 33 AS INTEGER) AS h FROM df)"
    for groups in (1, 12, 100, 1_000, 5_000):
        local.register("df", frame.assign(g=random.integers(0, groups, ROWS)))
        label = "g, " * (groups > 1)
        cells = f"SELECT {label}h & 127, count(*) n, sum(h) a, sum(cost) b FROM {rows} GROUP BY ALL"
        bare, hashed, bucketed = (
            statistics.median(cpu(partial(lambda sql: local.execute(sql).fetchall(), sql)) for _ in range(5))
            for sql in (
                f"SELECT {label}avg(cost) FROM df GROUP BY ALL",
                f"SELECT {label}avg(cost), bit_xor(h) FROM {rows} GROUP BY ALL",
                f"SELECT max(n), max(a), max(b) FROM ({cells})",
            )
        )
        print(f"{groups:,} groups: hashing keys, {hashed / bare:.1f} times; buckets, {bucketed / bare:.1f}")


@contextmanager
def holding(engine: str, frame: Any) -> Iterator[tuple[Any, Callable[[str], object]]]:
    """The frame or a connection with it as the table `df`, and a function that runs a bare query there."""
    import polars as pl

    if engine in ("pandas", "polars"):
        frame = frame if engine == "pandas" else pl.from_pandas(frame)
        with duckdb.connect() as local:
            local.execute("SET enable_progress_bar = false")
            yield frame, lambda sql: local.register("df", frame).execute(sql).fetchall()
    elif engine == "sqlite":
        with closing(sqlite3.connect("data.db", check_same_thread=False)) as file:
            frame.to_sql("df", file, index=False, chunksize=100_000)
            yield file, lambda sql: file.execute(sql).fetchall()
    else:
        import psycopg

        from tests.support.databases import postgres_server

        with postgres_server() as url, psycopg.connect(url, autocommit=True) as server:
            columns = "ward text, cost float8, age int, floor int, patient_id bigint"
            server.execute(f"CREATE UNLOGGED TABLE df ({columns})")
            with server.cursor().copy("COPY df FROM STDIN (FORMAT csv)") as copy:
                for part in pl.from_pandas(frame).iter_slices(100_000):
                    copy.write(part.write_csv(include_header=False))
            server.execute("VACUUM ANALYZE df")
            yield server, lambda sql: server.execute(sql).fetchall()


def parquet() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "visits.parquet")
        rows = f"SELECT range % 12 AS ward, random() AS cost FROM range({PARQUET_ROWS})"
        duckdb.execute(f"COPY ({rows}) TO '{path}' (COMPRESSION uncompressed)")
        print(
            f"A Parquet file of {path.stat().st_size / 1e6:,.0f} MB, with the process capped at {CAP_MB} MB:"
        )
        root = str(Path(__file__).parents[1])
        command = [sys.executable, "-m", "benchmarks.query", "capped"]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": root}, check=True)


def capped() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB * 10**6,) * 2)
    sql = (
        "SELECT count(*), sum(n) FROM (SELECT ward, count(*) n, avg(cost) c FROM 'visits.parquet' GROUP BY 1)"
    )
    start = time.process_time()
    answer = caller({})("Query", sql=f"{sql} WHERE c > 0")
    assert answer.endswith(f"12 | {PARQUET_ROWS}"), answer
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"{time.process_time() - start:.1f} s of CPU, and at most {int(peak) / 1e3:.0f} MB resident")


def catalog() -> None:
    warehouse = duckdb.connect()
    columns = ", ".join(f"c{n} INTEGER" for n in range(20))
    warehouse.execute("".join(f"CREATE TABLE t{n} ({columns});" for n in range(5_000)))
    call = caller({"warehouse": warehouse})
    call("Query", sql="SELECT 1", source="warehouse")
    for label, work in {
        "DescribeData": partial(call, "DescribeData", name="warehouse"),
        "a search": partial(call, "DescribeData", name="warehouse", search="t499"),
        "a query": partial(call, "Query", sql="SELECT count(*) FROM t7", source="warehouse"),
    }.items():
        print(f"5,000 tables of 20 columns, {label}: {cpu(work):.2f} s of CPU, {len(work()):,} characters")


if __name__ == "__main__":
    parts: dict[str, Callable[[], None]] = {
        "frames": frames,
        "shield": shield,
        "polars": partial(shield, "polars"),
        "floors": floors,
        "parquet": parquet,
        "catalog": catalog,
        "capped": capped,
    }
    parts |= {"postgres": partial(shield, "postgres"), "sqlite": partial(shield, "sqlite", ROWS // 5)}
    for part in sys.argv[1:] or ["frames", "shield", "parquet", "catalog"]:
        parts[part]()
