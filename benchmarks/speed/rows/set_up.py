"""From running a `%%agent` cell in a crowded kernel until its request reaches the server."""

import statistics
import time
from collections.abc import Iterator

from ..bench import Bench, check
from ..kernel import Kernel, new_kernel
from ..report import Figure

_VARIABLES = """
import numpy as np, pandas as pd, polars as pl

touched = []

class Watched:
    def __repr__(self):
        touched.append("repr")
        return "Watched"

def computed(frame):
    touched.append("lazy frame")
    return frame

makers = [
    lambda n: n,
    lambda n: f"text {{n}}",
    lambda n: list(range(n)),
    lambda n: {{"watched": Watched()}},
    lambda n: Watched(),
    lambda n: np.ones((n, 3)),
    lambda n: pd.Series(range(n)),
    lambda n: pd.DataFrame({{"id": range(3), "watched": Watched()}}),
    lambda n: pl.DataFrame({{"id": range(n)}}),
    lambda n: pl.LazyFrame({{"id": range(n)}}).map_batches(computed),
]
globals().update({{f"v{{n}}": makers[n % len(makers)](n) for n in range({variables})}})
sales = pd.DataFrame({{name: np.arange({rows}) for name in ("order", "region", "units", "price")}})
"""
_TARGET_SECONDS = 0.05


def measure(bench: Bench) -> Iterator[Figure]:
    first, later = [], []
    with new_kernel() as kernel:
        kernel.run(_VARIABLES.format(variables=bench.variables, rows=bench.frame_rows))
        kernel.use_model(bench.url("held/clock"))
        cold = _seconds(kernel)
        for _ in range(bench.repeats):
            kernel.run("%agent new")
            first.append(_seconds(kernel))
            kernel.run("v0 += 1")
            later.append(_seconds(kernel))
        told = kernel.value("__import__('codeagent_jupyter').current_agent().messages[0].text")
        check(f"{bench.frame_rows:,}" in told, "The model was not told of the large frame.")
        check((touched := kernel.value("touched")) == "[]", f"Set-up ran the user's code: {touched}")
    work = f"Turn set-up with {bench.variables:,} variables and {bench.frame_rows:,} rows"
    yield Figure(f"{work}: a conversation's first turn", statistics.median(first), _TARGET_SECONDS)
    yield Figure("The same: a later turn", statistics.median(later), _TARGET_SECONDS)
    yield Figure("The same: a first turn straight after `%load_ext`, which imports all (one run)", cold)


def _seconds(kernel: Kernel) -> float:
    start = time.time()
    return float(kernel.ask()) - start
