import os

import pytest

from codeagent_jupyter.replay.steady import steady
from codeagent_jupyter.tools.python.interpreter import Interpreter


@pytest.mark.parametrize(
    "code",
    [
        "keep.append(object()); print(keep[-1], [keep[-1]])",
        "keep.append(lambda: 1); print(keep[-1], keep[-1].__code__)",
        "import numpy; keep.append(numpy.random.default_rng()); print(repr(keep[-1]))",
        "import time\n%time time.sleep(len(keep) / 20); keep.append(1)",
        "import time; keep.append(1)\n%timeit -n1 -r2 time.sleep(len(keep) / 100)",
        "import time; keep.append(1); t = time.time(); print(f'Took {time.time() - t + len(keep):.3f}s')",
        "import warnings; print(warnings.formatwarning('old', Warning, (lambda: 0).__code__.co_filename, 9))",
        "import tqdm, time; keep.append(1)\nfor _ in tqdm.tqdm([1]): time.sleep(len(keep) / 50)",
    ],
)
def test_two_real_runs_come_out_equal(project, code):
    interpreter = Interpreter({"keep": []}, None)
    first, second = (interpreter.run(code, lambda text: None, os.environ).value for _ in range(2))
    assert first != second
    assert steady(first, code) == steady(second, code)


def test_a_regression_summary_loses_its_date_and_nothing_else():
    import statsmodels.api as sm

    text = str(sm.OLS([1, 2, 4, 3, 7, 5, 8, 9], sm.add_constant(range(8))).fit().summary())
    pairs = zip(text.split("\n"), steady(text, "").split("\n"), strict=True)
    changed = [after.split() for before, after in pairs if before != after]
    assert [line[:2] for line in changed] == [["Date:", "..."], ["Time:", "..."]]
    assert all(len(line) > 3 for line in changed)


@pytest.mark.parametrize(
    "text",
    [
        "The mean delivery took 35.2 s",
        "lap time: 81.3 s",
        "checksum 0xdeadbeef12",
        "the header is at 0x00401000",
        "Time: 12:30:00",
        "Date: 2024-01-02",
        "0 days 00:00:03",
        "mean 3.1 ms ± 0.2 ms",
        "[10:30, 11:45]",
        "<Order id=140234234234>",
    ],
)
def test_data_that_looks_like_a_timing_or_an_address_is_kept(text):
    assert steady(text, "print(report)") == text


def test_code_that_reads_a_clock_keeps_its_other_figures():
    assert steady("mean lap 81.3 s\nElapsed: 0.2 s", "time.time()") == "mean lap 81.3 s\nElapsed: ..."
