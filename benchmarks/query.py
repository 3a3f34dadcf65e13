"""What Query costs beside bare DuckDB: `python -m benchmarks.query [frames] [shield] [parquet] [catalog]`.

Query is timed from the tool's arguments to its result, with both of the gate's verdicts.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import chdir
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
    "maximum by group": "SELECT ward, max(cost) FROM df GROUP BY ward",
    "four figures by group": "SELECT ward, count(*), avg(cost), stddev(age), sum(age) FROM df GROUP BY 1",
    "distinct people by group": "SELECT ward, count(DISTINCT patient_id) FROM df GROUP BY ward",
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
        assert all(gate.judge(tools[name], arguments).decision == "allow" for _ in range(2))
        return loop.run_until_complete(tools[name].run(arguments, context)).value

    return call


def cpu(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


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


def shield() -> None:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from codeagent_jupyter import Agent
    from codeagent_jupyter.shield.kernel import KERNEL
    from codeagent_jupyter.shield.tools import shield_tools

    random = np.random.default_rng(0)
    wards = pa.array([f"ward {n}" for n in range(12)], pa.large_string()).take(random.integers(0, 12, ROWS))
    table = pa.table({"ward": wards, "cost": random.random(ROWS), "age": random.integers(0, 99, ROWS)})
    keys = {"a row to a person": np.arange(ROWS), "5 rows to a person": random.integers(0, ROWS // 5, ROWS)}
    print(f"{ROWS:,} protected rows. CPU time, median of 5, taken in turn.")
    for shape, key in keys.items():
        variables = {"df": pd.DataFrame.from_arrow(table).assign(patient_id=key)}
        connection = duckdb.connect()
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["CODEAGENT_HOME"] = str(Path(folder, "home"))
            Agent(namespace=variables).command("protect df")
            assert KERNEL.shield is not None
            call = caller(variables, shield_tools(KERNEL.shield, Workspace(variables)))
            for label, sql in (QUERIES | CHECKED_QUERIES).items():

                def bare(
                    sql: str = sql, frame: Any = variables["df"], connection: Any = connection
                ) -> object:
                    return connection.register("df", frame).execute(sql).fetchall()

                ours = partial(call, "Query", sql=sql)
                assert "ward 11" in (text := ours()) and "Checked" in text and "held back" not in text, text
                times = [(cpu(bare), cpu(ours)) for _ in range(5)]
                plain, checked = map(statistics.median, zip(*times, strict=True))
                print(f"{shape}, {label}: {checked:.2f} s against {plain:.2f}, {checked / plain:.1f} times")
            KERNEL.turn_off()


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
    parts = {"frames": frames, "shield": shield, "parquet": parquet, "catalog": catalog, "capped": capped}
    for part in sys.argv[1:] or ["frames", "shield", "parquet", "catalog"]:
        parts[part]()
