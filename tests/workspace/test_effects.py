import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.workspace.effects import Watch
from codeagent_jupyter.workspace.fingerprints import fingerprint


class Touchy:
    def __getattribute__(self, name):
        pytest.fail("The user's code ran.")

    __hash__ = __repr__ = __eq__ = __len__ = lambda *_: pytest.fail("The user's code ran.")


def variables():
    size = 50_000
    df = pd.DataFrame({"weight": np.arange(size) + 100.0, "day": pd.Timestamp("2024-01-01"), "gap": np.nan})
    namespace = {"df": df, "pf": pl.DataFrame({"a": [1, 2]}), "array": np.ones((9, 9)), "items": [1], "n": -1}
    exec("def convert(): df.weight /= 2.2", namespace)
    return namespace | {"touchy": Touchy(), "held": pd.DataFrame({"a": [None]}).assign(a=[object()])}


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("df.describe(); print(pf, array.sum(), items); import os", set()),
        ("def later():\n    df = 1\n    df.x = 2", {"later"}),
        ("df.weight /= 2.2", {"df"}),
        ("df.loc[7, 'weight'] = 0", {"df"}),
        ("df.fillna(0, inplace=True)", {"df"}),
        ("df.columns = ['a', 'b', 'c']", {"df"}),
        ("convert()", {"df"}),
        ("alias = df\nalias['weight'] *= 2", {"alias", "df"}),
        ("for _ in range(1):\n    pf = pf.with_columns(b=1)", {"pf"}),
        ("array.fill(3); items.append(2); n -= 1", {"array", "items", "n"}),
        ("del items", {"items"}),
    ],
)
def test_changes_are_seen_in_place_or_not(code, changed):
    namespace = variables()
    watch = Watch(namespace)
    watch.about_to_run(code)
    exec(code, namespace)
    assert set(watch.effects()) == changed


def test_magics_do_not_hide_the_statements_beside_them():
    watch = Watch(variables())
    watch.about_to_run("%matplotlib inline\n!ls\ndf.weight /= 2.2")
    watch.about_to_run("not Python (")
    assert watch.effects()["df"].statements == ("df.weight /= 2.2",)


@pytest.mark.parametrize("name", ["df", "pf", "array", "items"])
def test_data_that_is_loaded_again_is_known_again(name):
    one, other = variables()[name], variables()[name]
    assert fingerprint(one) == fingerprint(other)
