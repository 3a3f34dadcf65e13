"""benchmarks/features, at a tiny size. Each step checks for itself that the work was done."""

import sys

import pytest

from benchmarks.features.__main__ import driving
from benchmarks.features.cases import CASES, Case, Turn


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's clock for another process.")
def test_work_gets_a_figure_and_a_call_that_failed_gets_none():
    with driving("Python") as (driver, _):
        read, edit = driver.measure(CASES["Read; Edit"], 100, timed=2)
        assert read > 0 and edit > 0
        missing = Case("files", (1, 1), lambda _: [Turn([("Read", {"file_path": "none.txt"})])])
        with pytest.raises(RuntimeError, match=r"none\.txt"):
            driver.measure(missing, 1, timed=1)
