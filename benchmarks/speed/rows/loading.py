"""`%load_ext` and the first request after it, beside `import openai`, each in a new kernel."""

import time
from collections.abc import Iterator
from functools import partial

from ..bench import Bench
from ..kernel import new_kernel
from ..report import Figure


def measure(bench: Bench) -> Iterator[Figure]:
    lines = ("%load_ext codeagent_jupyter", "import openai")
    ours, theirs = bench.medians(*(partial(_seconds, line, "process_time") for line in lines))
    yield Figure("`%load_ext`, CPU", ours, 0.1, {"`import openai`": theirs})


def first_request(bench: Bench) -> Iterator[Figure]:
    """By the clock, from running the cell until the server has its request."""

    def ask() -> float:
        with new_kernel() as kernel:
            kernel.use_model(bench.url("held/clock"))
            time.sleep(bench.idle_seconds)
            start = time.time()
            return float(kernel.ask()) - start

    ours, theirs = bench.medians(ask, partial(_seconds, "import openai", "perf_counter"))
    work = f"A kernel's first request, {bench.idle_seconds:g} s after `%load_ext`"
    yield Figure(work, ours, 0.25, {"`import openai`": theirs})


def _seconds(line: str, clock: str) -> float:
    with new_kernel() as kernel:
        kernel.run(f"import time\nstart = time.{clock}()\n{line}\nseconds = time.{clock}() - start")
        return float(kernel.value("seconds"))
