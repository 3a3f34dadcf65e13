"""A whole `%%agent` cell whose one call of Python only reads, among large variables."""

import time
from collections.abc import Iterator
from functools import partial

from ..bench import Bench, check
from ..kernel import Kernel, new_kernel
from ..report import Figure

_IMPORTS = "import numpy as np, pandas as pd, psutil\n%agent mode bypass"
_MEMORY = "psutil.Process().memory_info().rss"
_TARGET_SECONDS = 0.1


def measure(bench: Bench) -> Iterator[Figure]:
    """The model's code is `print(len(data), sum(data[:9]))`."""
    frames, items, numbers = 2 * bench.variables, bench.frame_rows // 10, 6 * bench.frame_rows
    many = f"globals().update({{f'df{{n}}': pd.DataFrame(np.ones((99, 9))) for n in range({frames})}})"
    large = f"table = {{str(n): [n] for n in range({items})}}"
    for among, code, length in (
        (f"beside {frames:,} frames", f"{many}\ndata = [0]", 1),
        (f"a list of {items:,}, beside a dict of as many lists", f"{large}\ndata = [*range({items})]", items),
        (f"a {numbers * 8 / 1e6:,.0f} MB array", f"data = np.ones({numbers})", numbers),
    ):
        with new_kernel() as kernel:
            kernel.use_model(bench.url("held/python"))
            kernel.run(f"{_IMPORTS}\ndata = [0]")
            _seconds(kernel, 1)
            kernel.run(code)
            memory = int(kernel.value(_MEMORY))
            [seconds] = bench.medians(partial(_seconds, kernel, length))
            kept = max(0, int(kernel.value(_MEMORY)) - memory)
        yield Figure(f"A turn that reads {among} ({kept / 1e6:.0f} MB more stay)", seconds, _TARGET_SECONDS)


def _seconds(kernel: Kernel, length: int) -> float:
    start = time.perf_counter()
    reply = kernel.ask()
    seconds = time.perf_counter() - start
    check(reply.startswith(f"{length} "), f"The code did not run: {reply}")
    return seconds
