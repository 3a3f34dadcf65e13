"""What undo adds to a turn: `python -m benchmarks.undo`."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import psutil

from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.workspace.checkpoint import Checkpoint
from codeagent_jupyter.workspace.variables import Undone


def columns(megabytes: float) -> dict[str, np.ndarray]:
    return {f"c{n}": np.random.default_rng(n).random(int(megabytes * 12_500)) for n in range(10)}


CASES: list[tuple[str, Callable[[], dict[str, Any]], list[str]]] = [
    ("1 GB pandas frame", lambda: {"df": pd.DataFrame(columns(1000))}, ["len(df)", "df.c0 /= 2.2"]),
    ("1 GB polars frame", lambda: {"df": pl.DataFrame(columns(1000))}, ["len(df)", "df[0, 'c0'] = 1"]),
    ("100 MB pandas frame", lambda: {"df": pd.DataFrame(columns(100))}, ["df.c0 /= 2.2"]),
    ("100 MB array", lambda: {"x": np.ones(12_500_000)}, ["x *= 2"]),
    ("1,000 small frames", lambda: {f"df{n}": pd.DataFrame(columns(0.001)) for n in range(1000)}, ["x = 1"]),
    ("100,000 dicts", lambda: {"rows": [{"n": n} for n in range(100_000)]}, ["rows[0]['n'] = -1"]),
]


def measure(namespace: dict[str, Any], code: str) -> tuple[float, float, float, int]:
    gc.collect()
    step, process = Checkpoint(namespace, find_project()), psutil.Process()
    memory, start = process.memory_info().rss, time.process_time()
    step.before_python(code)
    saving, grown = time.process_time() - start, process.memory_info().rss - memory
    exec(code, namespace)
    start = time.process_time()
    step.close()
    closing = time.process_time() - start
    step.restore(undone := Undone(), sees_cells=True)
    return grown / 1e6, saving * 1e3, closing * 1e3, len(undone.restored)


if __name__ == "__main__":
    print(f"pandas {pd.__version__}, polars {pl.__version__}. CPU time, median of 3.")
    for label, make, calls in CASES:
        namespace = make()
        for code in calls:
            runs = [measure(namespace, code) for _ in range(3)]
            grown, saving, closing, restored = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{label}, `{code}`: {grown:.0f} MB and {saving:.1f} ms before the code, "
                f"{closing:.1f} ms after the turn, {restored} restored"
            )
