"""What the Data Shield costs on a long table, in CPU time: `python -m benchmarks.shield`. It needs Linux."""

import argparse
import contextlib
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from codeagent_jupyter import Agent
from tests.support.hosts import RecordingHost
from tests.support.model_server import ModelServer, calls, says

QUERY = "select ward, avg(cost), max(cost), avg(creatinine) from df group by ward"
CHANGES = {
    "pandas": {"Add a column": "df['double'] = df.cost * 2", "Filter": "df = df[df.age > 47]"},
    "polars": {
        "Add a column": "df = df.with_columns(double=df['cost'] * 2)",
        "Filter": "df = df.filter(df['age'] > 47)",
    },
}
COMPUTED_QUERY = "select ward, avg({}) from df group by ward"
# Fifty cells that the column does not need.
OTHER_CELLS = ["df['c'] = df.cost + df.age", "old = df[df.age > 90]", "mean = df.creatinine.mean()"] * 16
OTHER_CELLS += ["by_ward = df.groupby('ward').age.mean()"] * 2


def table(rows: int, visits: int) -> pl.DataFrame:
    """Each person has `visits` rows. `mrn` is text, and `cost` has two decimals."""
    rng = np.random.default_rng(0)
    people = rng.permutation(rows) // visits
    return pl.DataFrame(
        {
            "patient_id": people + 1,
            "mrn": "P" + pl.Series(people * 7 + 10**8).cast(pl.String),
            "ward": pl.Series([f"Ward {letter}" for letter in "ABCDEFGHIJKL"])[rng.integers(0, 12, rows)],
            "admitted": np.datetime64("2020-01-01", "us") + rng.integers(0, 1_500, rows).astype("m8[D]"),
            "age": rng.integers(0, 95, rows),
            "cost": rng.gamma(2, 2_000, rows).round(2),
            "creatinine": rng.lognormal(0, 0.3, rows),
        }
    )


def seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def cost(action: Callable[[], object]) -> str:
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak again.
    before, taken = megabytes("VmRSS"), seconds(action)
    return f"{taken:.2f} s, {megabytes('VmHWM') - before:.0f} MB"


@contextlib.contextmanager
def scripted_model() -> Iterator[ModelServer]:
    with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project", ".codeagent")).mkdir(parents=True)
        os.environ |= server.environ | {"IPYTHONDIR": folder, "CODEAGENT_HOME": f"{folder}/home"}
        with contextlib.chdir(project.parent):
            yield server


def measure(server: ModelServer, library: str, rows: int, visits: int) -> Iterator[tuple[str, str]]:
    convert = pl.DataFrame.to_pandas if library == "pandas" else pl.DataFrame.clone
    shell: Any = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    variables = shell.user_ns
    variables["df"] = convert(table(1_000, visits))
    agent = Agent(namespace=variables, mode="bypass")

    def finish(running: Any) -> None:
        if error := running.wait().error:
            raise error

    def turn(*replies: Any, prompt: str = "Go on.") -> None:
        server.script(*replies or [says("Done.")])
        finish(agent.start(prompt, RecordingHost()))

    def median_turn() -> str:
        times = [seconds(partial(turn, prompt=f"What of ward {at}?")) for at in range(5)]
        return f"{statistics.median(times) * 1000:.0f} ms"

    turn(calls("Query", sql=QUERY), says("Done."))  # Imports are not the Shield's cost.
    variables["df"] = convert(table(rows, visits))
    pandas = variables["df"] if library == "pandas" else variables["df"].to_pandas()
    yield "`df.nunique()` in pandas", cost(pandas.nunique)
    record = pd.DataFrame(pandas.iloc[[rows // 2], 2:]).to_csv(index=False, header=False).strip()
    del pandas
    yield "A turn without the Shield", median_turn()
    yield "`%agent protect df`", cost(lambda: finish(agent.start_command("protect df", RecordingHost())))
    turn()
    yield "A turn", median_turn()
    yield "A turn with a checked query", cost(lambda: turn(calls("Query", sql=QUERY), says("Done.")))
    figures = server.tool_results()[-1]
    yield "A turn whose reply quotes 36 figures", f"{seconds(lambda: turn(says(figures))) * 1000:.0f} ms"
    assert "[withheld" not in figures and "Ward A" in figures, figures
    yield "A turn whose prompt holds a row", f"{seconds(lambda: turn(prompt=record)) * 1000:.0f} ms"
    assert record not in str(server.requests[-1]) and "withheld: df.cost" in str(server.requests[-1])
    for at in range(100):
        turn(says(f"Answer {at}:\n{figures}"))
    yield "A turn after 100 more of those replies", median_turn()
    run_code, own = shell.run_code, []

    async def timed(*arguments: Any, **options: Any) -> Any:
        own.append(-time.process_time())
        failed = await run_code(*arguments, **options)
        own.append(time.process_time())
        return failed

    def run_cell(code: str) -> None:
        shell.run_cell(code).raise_error()

    shell.run_code = timed
    for name, code in CHANGES[library].items():
        own.clear()
        taken = seconds(partial(run_cell, code)) + seconds(turn)
        yield f"{name} in a cell and take a turn, less the cell's own code", f"{taken - sum(own):.2f} s"


def measure_computed(server: ModelServer, rows: int, visits: int) -> Iterator[tuple[str, str]]:
    shell: Any = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    agent = Agent(namespace=shell.user_ns, mode="bypass")

    def ask(column: str, *cells: str) -> str:
        for cell in cells:
            shell.run_cell(cell).raise_error()
        server.script(calls("Query", sql=COMPUTED_QUERY.format(column)), says("Done."))
        taken = cost(lambda: agent.start("Go on.", RecordingHost()).wait())
        assert "Ward A" in server.tool_results()[-1] and "held back" not in server.tool_results()[-1]
        return taken

    for size in (1_000, rows):  # Imports are not the Shield's cost.
        shell.user_ns["df"] = table(size, visits).to_pandas()
        bare = ask("cost")
    yield "Without the Shield", bare
    agent.command("protect df")
    ask("creatinine")
    yield "A column of the table", ask("cost")
    yield "The same, once a cell has added another", ask("cost", "df['ratio'] = df.cost / df.creatinine")
    yield "That ratio", ask("ratio")
    yield "The ratio again", ask("ratio")
    yield "A z-score", ask("z", "df['z'] = (df.cost - df.cost.mean()) / df.cost.std()")
    yield "A product, after 50 other cells", ask("product", *OTHER_CELLS, "df['product'] = df.age * df.cost")
    yield "The product again", ask("product")
    yield "A column of the table, after a filter", ask("cost", "df = df[df.age > 30]")
    yield "The same, after another cell", ask("creatinine", "limit = 30")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--visits", type=int, default=1, help="rows for each person")
    parser.add_argument("--library", choices=CHANGES, default="pandas")
    parser.add_argument("--computed", action="store_true", help="queries of columns that cells computed")
    options = parser.parse_args()
    with scripted_model() as server:
        print("| Work | CPU, and the rise in peak memory |\n|---|---|")
        size = options.rows, options.visits
        rows = (
            measure_computed(server, *size) if options.computed else measure(server, options.library, *size)
        )
        for row in rows:
            print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
