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
    frames, items, numbers = 2 * bench.variables, bench.frame_rows // 10, 6 * bench.frame_rows
    many = f"globals().update({{f'df{{n}}': pd.DataFrame(np.ones((99, 9))) for n in range({frames})}})"
    large = f"data = {{str(n): [n] for n in range({items})}}"
    kernels = (
        (f"beside {frames:,} frames", f"{many}\ndata = df0", 99),
        (f"a dict of {items:,} lists", large, items),
        (f"a {numbers * 8 / 1e6:,.0f} MB array", f"data = np.ones({numbers})", numbers),
    )
    small = ("pd.DataFrame([[0, 1]])", "{'a': [0]}", "np.ones(1)")
    for at, (among, code, length) in enumerate(kernels):
        with new_kernel() as kernel:
            kernel.use_model(bench.url("held/python", at))
            kernel.run(f"{_IMPORTS}\ndata = {small[at]}")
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
