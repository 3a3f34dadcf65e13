"""What undo adds to a turn: `python -m benchmarks.undo`."""

import contextlib
import copy
import gc
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import psutil

from codeagent_jupyter.core.settings import Project
from codeagent_jupyter.workspace.checkpoint import Checkpoint
from codeagent_jupyter.workspace.variables import Undone

PROJECT_FILES = 1_000


def columns(megabytes: float) -> dict[str, np.ndarray]:
    return {f"c{n}": np.random.default_rng(n).random(int(megabytes * 12_500)) for n in range(10)}


def data_file() -> dict[str, Any]:
    Path("data.csv").write_bytes(bytes(100_000_000))
    return {}


CASES: list[tuple[str, Callable[[], dict[str, Any]], list[str]]] = [
    ("1 GB pandas frame", lambda: {"df": pd.DataFrame(columns(1000))}, ["id(df)", "df.c0 /= 2.2"]),
    (
        "1 GB polars frame",
        lambda: {"df": pl.DataFrame(columns(1000))},
        ["id(df)", "df[0, 'c0'] = 1"],
    ),
    ("500 MB pandas frame", lambda: {"df": pd.DataFrame(columns(500))}, ["id(df)"]),
    ("50 MB pandas frame", lambda: {"df": pd.DataFrame(columns(50))}, ["id(df)"]),
    ("100 MB array", lambda: {"x": np.ones(12_500_000)}, ["x *= 2"]),
    (
        "1,000 small frames",
        lambda: {f"df{n}": pd.DataFrame(columns(0.001)) for n in range(1000)},
        ["import os"],
    ),
    ("100,000 dicts", lambda: {"rows": [{"n": n} for n in range(100_000)]}, ["rows[0]['n'] = -1"]),
    ("130,000 objects", lambda: {"all": [SimpleNamespace(n=n) for n in range(130_000)]}, ["all[0].n = -1"]),
    ("100 MB file", data_file, ["open('data.csv', 'w').close()"]),
]


def measure(namespace: dict[str, Any], code: str, project: Project) -> tuple[float, float, float, int]:
    gc.collect()
    checkpoint, process = Checkpoint(namespace, project), psutil.Process()
    memory, start = process.memory_info().rss, time.process_time()
    checkpoint.before_python(code)
    # A file is saved as the code opens it, so there the code's own time counts too.
    if opens := code.startswith("open"):
        exec(code, namespace)
    saving, grown = time.process_time() - start, process.memory_info().rss - memory
    if not opens:
        exec(code, namespace)
    start = time.process_time()
    checkpoint.close()
    closing = time.process_time() - start
    checkpoint.restore(undone := Undone(), sees_cells=True)
    return grown / 1e6, saving * 1e3, closing * 1e3, len(undone.restored)


def deep_copying() -> float:
    """The audit hook is called for each `id`, which `deepcopy` uses more than most code does."""
    rows = [{"n": [n]} for n in range(20_000)]
    return min(timeit.repeat(lambda: copy.deepcopy(rows), timer=time.process_time, number=1, repeat=7)) * 1e3


def main(folder: Path) -> None:
    print(
        f"pandas {pd.__version__}, polars {pl.__version__}, {PROJECT_FILES:,} files. CPU time, median of 3."
    )
    for n in range(PROJECT_FILES):
        (folder / str(n % 20)).mkdir(exist_ok=True)
        (folder / str(n % 20) / f"{n}.txt").touch()
    project, unhooked = Project(folder, folder, folder / "home"), deep_copying()
    for label, make, calls in CASES:
        namespace = make()
        for code in calls:
            runs = [measure(namespace, code, project) for _ in range(3)]
            grown, saving, closing, restored = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{label}, `{code}`: {grown:.0f} MB and {saving:.1f} ms before the code, "
                f"{closing:.1f} ms after the turn, {restored} restored"
            )
        namespace.clear()
    print(f"A deep copy: {unhooked:.0f} ms before the audit hook was added, {deep_copying():.0f} ms after")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        main(Path(name).resolve())
