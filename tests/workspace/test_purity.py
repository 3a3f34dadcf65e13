import contextlib
import itertools
import sys
from collections import defaultdict

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.workspace.purity import only_reads
from codeagent_jupyter.workspace.reading_calls import LIBRARIES, METHODS
from codeagent_jupyter.workspace.snapshot import digest_of


class Counting:
    shown = 0

    def __repr__(self):
        self.shown += 1
        return "Counting"


def variables():
    rows, loop = [{"n": n, "tags": ["a"]} for n in range(5)], []
    loop.append(loop)
    df = pd.DataFrame({"age": [3.0, 1.0, 2.0], "ward": list("aba"), "pop": [0, 0, 0]})
    return {"np": np, "pd": pd, "pl": pl} | {
        "df": df.assign(day=pd.Timestamp("2024-01-01")),
        "pf": pl.DataFrame({"a": [1, 2]}),
        "x": np.array([3.5, -1.0, 2.0]),
        "rows": rows,
        "loop": loop,
        "stack": (stack := [1, 2]),
        "take": stack.pop,
        "groups": [defaultdict(list)],
        "cells": pd.DataFrame({"a": [defaultdict(list)]}),
        "boxed": np.array([Counting()]),
        "nested": {"a": [Counting()]},
        "mixed": {"a": [1, 2], "b": [Counting()]},
        "keyed": {Counting(): 1},
        "series": pl.Series([1, 2]),
        "numbers": iter([1, 2]),
    }


def changed_by(code, namespace):
    before = {name: (value, digest_of(namespace, name)) for name, value in namespace.items()}
    exec(code, namespace)
    return {n for n, (value, digest) in before.items() if digest_of({n: value}, n) != digest}


@pytest.mark.parametrize(
    "code",
    [
        "print(x.sum(), np.abs(x).max(), x[:2])",
        "import pandas as pd\nm = df[df.age > 1].groupby('ward').age.mean()\nprint(f'{m.max():.1f}')",
        "print(sum(row['n'] for row in rows if 'a' in row['tags']), len(rows))",
        "for key, value in rows[0].items():\n    print(key, value)",
        "pf.select(pl.col('a').mean())",
        "x = x.mean()",
        "print(len(nested), type(loop), mixed['a'][0], mixed['a'][-1:], len(mixed['b']))",
        "s = df.groupby('ward').agg(n=('age', 'size'), m=('age', 'mean')).reset_index()\ns.to_string()",
        "df.pivot_table(index='ward', values='age', aggfunc=max).apply(lambda c: c / c.sum()).apply(np.log)",
        "df.query('age > 1.5').sort_values('age', key=np.abs), np.percentile(x, [5, 95]), np.linalg.norm(x)",
        "from collections import Counter\nCounter(map(len, rows)).most_common(2)",
        "from scipy import stats\nstats.skew(x)",
        "total = 0\nout = []\nfor take in [x, x]:\n    total += take\n    out.append(total)",
        "t = df.copy()\nt['b'] = 1\nt.loc[0, 'age'] = 9",
        "def half(n):\n    return n / 2\ntry:\n    half(x)\nexcept Exception as error:\n    print(error)",
        "pf.group_by('a').agg(pl.col('a').sum().alias('n')).sort('n')",
    ],
)
def test_ordinary_reading_is_proved_and_changes_nothing(code):
    namespace = variables()
    assert only_reads(code, namespace)
    assert changed_by(code, namespace) == set()


@pytest.mark.parametrize(
    "code",
    [
        "x[0] = 1",
        "x *= 2",
        "x.sort()",
        "np.abs(x, x)",
        "np.abs(*[x, x])",
        "np.abs(x, **{'out': x})",
        "x.round(0, out=x)",
        "np.median(x, overwrite_input=True)",
        "df.loc[0, 'age'] = 9",
        "f = rows.pop\nf()",
        "len = np.abs\nlen(x, x)",
        "[len(x, x) for len in [np.abs]]",
        "df.head(1).groupby(take).size()",
        "df.head(1).groupby(stack.pop).size()",
        "groups[0]['new']",
        "cells.a[0]['new']",
        "print(boxed)",
        "print(nested)",
        "for x[0] in [9]:\n    print(1)",
        "del rows[0]",
        "list(map(np.abs, [x], [x]))",
        "list(map(dict(key=np.abs)['key'], *[[x], [x]]))",
        "np.median(x, 0, None, True)",
        "x.clip(0, 1, x)",
        "df.agg('pop', item='age')",
        "df.query('@stack.pop() > age')",
        "stack.append(1)",
        "out = []\nout = stack\nout.append(1)",
        "if not rows:\n    stack = []\nstack.append(1)",
        "out = []\nfor out in [stack]:\n    out += [1]",
        "out = []\n[out.append(1) for out in [stack]]",
        "out = []\ndef f(out):\n    out.append(1)\nf(stack)",
        "out = [x]\nout[0] += 1",
        "out = [stack]\nout[0][0] = 9",
        "out = rows.copy()\nout[0].update(n=9)",
        "[out] = [stack]\nout.append(1)",
        "print(mixed['b'])",
        "print(mixed[[*mixed][1]])",
        "for nested in []:\n    pass\nprint(nested)",
        "f = lambda nested=nested: str(nested)\nlist(map(f, [nested]))",
        "def f(a=str(nested), nested=0):\n    pass",
        "print(keyed)",
        "print(keyed.keys())",
        "series.scatter(0, 9)",
    ],
)
def test_what_changes_a_value_is_never_proved(code):
    namespace = variables()
    assert not only_reads(code, namespace)
    assert changed_by(code, namespace)


@pytest.mark.parametrize(
    "code",
    [
        *(
            "sum(numbers)",
            "df.to_csv('a.csv')",
            "df.to_string('a.txt')",
            "!touch a",
            "import os",
            "str(loop)",
        ),
        "if not rows:\n    open = 1\nlist(map(open, ['a']))",
        *("name = 'to_csv'\ndf.apply(name)", "df.plot().figure.savefig('a')", "from numpy import *"),
    ],
)
def test_nor_is_what_cannot_be_followed(code):
    assert not only_reads(code, variables())


@pytest.mark.filterwarnings("ignore")
def test_no_listed_call_writes_to_what_it_is_given(project):
    makers = [
        lambda: np.array([[3.5, -1.5], [2.5, 0.5]]),
        lambda: pd.Series([3.5, None, -1.5]),
        lambda: pd.DataFrame({"a": [3.5, None], 0: [2, 2]}),
        lambda: pl.Series([3, None, 1]),
        lambda: pl.DataFrame({"a": [3, 1]}),
        lambda: [3, 1, 0],
        lambda: {0: 1, "a": 2},
    ]
    calls = [(make, name, most) for make in makers for name, most in METHODS.items() if name != "sort"]
    calls += [(lambda: np, name, most) for name, most in LIBRARIES["numpy"].items()]
    worked = 0
    for make, name, most in calls:
        if not callable(function := getattr(owner := make(), name, None)):
            continue
        arrays = [np.array([[9.5, -7.5], [8.5, 6.5]]), np.array([9.5, -7.5])]
        before = repr([owner, arrays])
        first = [makers[0]()] if owner is np else []
        # `out` would be the last, after an axis or the like.
        for count in range(min(most, 3) + 1 - len(first)):
            for filler, last in itertools.product([0, None][: 1 + (count > 1)], [0, "a", *arrays]):
                with contextlib.suppress(Exception):
                    function(*first, *[*[filler] * (count - 1), last][:count])
                    worked += 1
        assert repr([owner, arrays]) == before, name
    assert worked > 1_000 and not list(project.glob("a*"))


def test_a_plot_is_proved_unless_it_could_draw_on_an_open_figure():
    code = "import matplotlib.pyplot as plt\ndf.age.plot.hist(bins=3)\nplt.title('Ages')\nplt.show()"
    plt.close("all")
    assert only_reads(code, variables())
    figure = plt.figure()
    assert not only_reads(code, variables())
    plt.close(figure)


def test_options_that_a_plot_writes_into_go_back(session):
    plt.close("all")
    session.user("import matplotlib.pyplot as plt; style = {'color': 'red'}")
    session.turn("plt.boxplot([1, 2], patch_artist=True, boxprops=style)\nplt.close()")
    assert session.undo().restored == ["style"]
    assert session("style") == {"color": "red"}


def test_a_module_of_the_users_is_not_taken_for_the_library_that_it_hides(tmp_path, monkeypatch):
    (tmp_path / "statistics.py").touch()
    monkeypatch.delitem(sys.modules, "statistics", raising=False)
    assert only_reads("import statistics", {})
    monkeypatch.syspath_prepend(tmp_path)
    assert not only_reads("import statistics", {})


def test_a_view_from_reading_code_is_undone_through_its_base(session):
    session.user("x = np.zeros(9); other = [1]")
    changes = session.turn("view = x[:3]", "view[:] = 1")
    assert (changes.made, changes.changed) == (("view",), ("x",))
    assert session.undo().restored == ["x"]
    assert not session("x.any()")


def test_reading_code_is_known_to_have_left_the_rest_and_its_names_go_back(session):
    session.user("total = [1]; huge = np.broadcast_to(1.0, 10**10)")
    changes = session.turn("total = len(huge)\nfirst = huge[0]")
    assert (changes.made, changes.changed, changes.unknown) == (("first",), ("total",), ())
    undone = session.undo()
    assert (undone.restored, undone.removed, undone.unknown) == (["total"], ["first"], {})
    assert session("total") == [1]
