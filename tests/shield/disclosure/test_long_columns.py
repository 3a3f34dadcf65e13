"""A mean that code puts into a column is judged in parts, where the table is long."""

import numpy as np
import pandas as pd
import pytest

from codeagent_jupyter.shield.rerun.figures import is_releasable

ROWS = 70_000


@pytest.mark.parametrize("people", [None, pd.Series(np.arange(ROWS) // 2 * 4096 - 10**6)])
def test_a_few_people_in_the_last_rows_are_noticed(people):
    def passes(values):
        return is_releasable(pd.Series(values), "mean", people, 5, 0.5)

    values, ones = np.random.default_rng(0).random(ROWS), np.ones(ROWS)
    assert passes(values)
    values[-2:] = 1e6
    assert not passes(values)
    ones[-4:] = 2
    assert not passes(ones)
    ones[-10:] = 2
    assert passes(ones)
