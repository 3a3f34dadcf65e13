"""What Scratch costs: `python -m benchmarks.scratch`.

A call is timed from its start to its result, as the card shows it, in a project of 1,000 files.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Event, Question, ToolFinished
from codeagent_jupyter.scratch.support import obstacle
from tests.support.model_server import ModelServer, calls, says

RUNS = 5


class Timer:
    """A host that keeps the last result."""

    interactive = False
    last: ToolFinished

    def emit(self, event: Event) -> None:
        if isinstance(event, ToolFinished):
            self.last = event

    async def answer(self, question: Question) -> None:
        return None


def measure(model: ModelServer) -> None:
    names: dict[str, Any] = {"small": pd.DataFrame({"x": range(1_000)})}
    agent, timer = Agent(namespace=names, allow=["RunPython"]), Timer()

    def call(code: str, tool: str = "Scratch", **options: bool) -> float:
        model.script(calls(tool, code=code, **options), says("Done."))
        agent.start("Go", timer).wait()
        assert timer.last.status == "ok", timer.last.value
        return timer.last.seconds

    def report(what: str, seconds: list[float]) -> None:
        print(f"{what}: {statistics.median(seconds) * 1e3:,.0f} ms (least {min(seconds) * 1e3:,.0f})")

    def bare_import() -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import pandas"], check=True)
        return time.perf_counter() - began

    began = time.perf_counter()
    assert not obstacle()
    report("The self-test", [time.perf_counter() - began])
    report("Python importing pandas", [bare_import() for _ in range(RUNS)])
    report("A first call on a frame", [call("small.x.sum()", reset=True) for _ in range(RUNS)])
    report("A warm call", [call("small.x.sum()") for _ in range(30)])
    report("The same with RunPython", [call("small.x.sum()", "RunPython") for _ in range(30)])

    call("__import__('os').getpid()")
    worker = psutil.Process(int(timer.last.value))
    before, crossings = worker.memory_info().rss, []
    values = np.random.default_rng(0).random((10, 12_500_000))
    names["large"] = large = pd.DataFrame(values.T, copy=False)
    for run in range(RUNS):
        large.iloc[0, 0] = run
        crossings.append(call("len(large)"))
    report("A 1 GB frame that has changed", crossings)
    report("The same frame, unchanged", [call("len(large)") for _ in range(RUNS)])
    print(f"The scratch process grew by {(worker.memory_info().rss - before) / 1e6:,.0f} MB")
    agent.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Path(folder, "project")
        for name in (".codeagent/.keep", ".env", *(f"data/{n % 20}/{n}.csv" for n in range(1_000))):
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).touch()
        os.environ.update(model.environ, CODEAGENT_HOME=f"{folder}/home")
        with chdir(project):
            measure(model)


if __name__ == "__main__":
    main()
