import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.workspace.snapshot import digest_of
from codeagent_jupyter.workspace.source import changing_statements


class Touchy:
    def __getattribute__(self, name):
        pytest.fail("The user's code ran.")

    __hash__ = __repr__ = __eq__ = __len__ = lambda *_: pytest.fail("The user's code ran.")


def variables():
    size = 50_000
    df = pd.DataFrame({"weight": np.arange(size) + 100.0, "day": pd.Timestamp("2024-01-01"), "gap": np.nan})
    namespace = {"df": df, "pf": pl.DataFrame({"a": [1, 2]}), "array": np.ones((9, 9)), "items": [1], "n": -1}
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
        ("fix(df)", {"df"}),
        ("alias = df\nalias['weight'] *= 2", {"alias", "df"}),
        ("for _ in range(1):\n    pf = pf.with_columns(b=1)", {"pf"}),
        ("array.fill(3); items.append(2); n -= 1", {"array", "items", "n"}),
        ("del items", {"items"}),
    ],
)
def test_changes_are_seen_in_place_or_not(session, code, changed):
    session.names |= variables()
    session.user("def convert(): df.weight /= 2.2\ndef fix(frame): frame.iloc[31_337, 0] = 0")
    changes = session.turn(code)
    assert set(changes.effects) == {*changes.made, *changes.changed, *changes.deleted} - {"os"} == changed


def test_each_name_is_in_one_list(session, project):
    session.user("import io; same = [1]; changed = [1]; gone = 1; stream = io.StringIO()")
    changes = session.turn("changed.append(2); del gone; made = 1; open('out.txt', 'w').close()")
    lists = changes.made, changes.changed, changes.deleted, changes.unknown, changes.files
    assert lists == (("made",), ("changed",), ("gone",), ("stream",), (project / "out.txt",))


def test_magics_do_not_hide_the_statements_beside_them():
    code = "%matplotlib inline\n!ls\ndf.weight /= 2.2"
    assert list(changing_statements(code)) == [("df", "df.weight /= 2.2")]
    assert list(changing_statements("not Python (")) == []


@pytest.mark.parametrize("name", ["df", "pf", "array", "items"])
def test_data_that_is_loaded_again_is_known_again(name):
    assert digest_of(variables(), name) == digest_of(variables(), name) != digest_of(variables(), "n")


def test_a_property_named_dict_is_not_run():
    class Proxy:
        __dict__ = property(lambda self: pytest.fail("The user's code ran."))

    assert digest_of({"proxy": Proxy()}, "proxy")
