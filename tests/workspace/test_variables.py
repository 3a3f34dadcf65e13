import copy
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.workspace import checkpoint, history, snapshot


def test_created_rebound_and_deleted_variables(session):
    session.user("kept = 1; rebound = [1]; gone = 'text'; _private = 2; first = rebound")
    session.turn("rebound = 5; del gone; _private = 3", "made = 7\nimport json\ndef f(): pass")
    undone = session.undo()
    assert session("kept, gone, _private, rebound is first") == (1, "text", 2, True)
    assert not {"made", "json", "f"} & session.names.keys()
    assert (undone.restored, undone.removed) == (["rebound", "gone", "_private"], ["made", "json", "f"])
    assert undone.left == undone.unknown == {}


SETUP = """
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace
@dataclass
class Box:
    items: list
@dataclass(slots=True)
class Slotted:
    n: int
"""
IN_PLACE = [
    ("[3, 1, 2]", "x.sort(); x.append(4)"),
    ("{'a': 1, 'b': 2}", "x['a'] = x.pop('a')"),
    ("{'a': {'b': [1, [2]]}}", "x['a']['b'][1].clear()"),
    ("([1], 2)", "x[0].append(3)"),
    ("[1]", "x[0] = True"),
    ("{1, 2}", "x.add(3); x.discard(1)"),
    ("deque([1, 2], maxlen=2)", "x.append(3)"),
    ("bytearray(b'ab')", "x += b'c'"),
    ("OrderedDict(a=1, b=2)", "x.move_to_end('a')"),
    ("defaultdict(list)", "x['new'].append(1)"),
    ("Counter('aab')", "x.update('bc')"),
    ("namedtuple('Pair', 'a b')([1], 2)", "x.a.append(2)"),
    ("Box([1])", "x.items.append(2); x.items = None"),
    ("SimpleNamespace(a=1)", "x.a = 2; x.b = 3"),
    ("np.array([1.0, np.nan])", "x *= 2"),
    ("np.array([0.0])", "x *= -1"),
    ("np.arange(6)", "x.resize((2, 3))"),
    ("np.asfortranarray(np.arange(90_000.0).reshape(300, 300))", "x[-1, -1] = 0"),
    ("np.arange(200_000.0)[::2]", "x[-1] = 0"),
    ("np.array(1)", "x += 1"),
    ("np.array([[1], 'a'], dtype=object)", "x[0].append(2); x[1] = 'b'"),
    *[("np.array(['a' * 40], dtype='T')", "x[0] = 'b' * 40")] * hasattr(np.dtypes, "StringDType"),
    ("np.ma.array([1, 2], mask=[0, 0])", "x[0] = np.ma.masked"),
    ("np.zeros(2, dtype='i4,f4')", "x['f1'] += 1"),
    ("Slotted(1)", "x.n = 2"),
    ("type('Settings', (), {'lr': 0.1, '__repr__': lambda self: str(self.lr)})()", "type(x).lr = 0.5"),
    ("pd.Index([1], name='old')", "x.name = 'new'"),
    ("pd.Categorical(['a', 'b'])", "x[0] = 'b'"),
    ("[np.zeros(2), {'k': pd.Series([1])}]", "x[0][0] = 1; x[1]['k'].iloc[0] = 5"),
]


@pytest.mark.parametrize(("value", "change"), IN_PLACE)
def test_a_change_in_place_is_undone_in_place(session, value, change):
    session.user(f"{SETUP}\nx = {value}\nalias = x\nholder = [x]")
    original, before = session("x"), session("repr(x), repr(getattr(x, 'flat', [0])[-1])")
    session.turn(change)
    assert session("repr(x), repr(getattr(x, 'flat', [0])[-1])") != before
    undone = session.undo()
    assert session("repr(x), repr(getattr(x, 'flat', [0])[-1])") == before
    assert session("x") is session("alias") is session("holder[0]") is original
    assert (undone.restored, undone.left, undone.unknown) == (["x", "alias", "holder"], {}, {})


@pytest.mark.parametrize(("value", "change"), IN_PLACE)
def test_the_users_own_change_in_place_is_never_undone(session, value, change):
    session.user(SETUP)
    session.turn(f"x = {value}")
    exec(change, session.names)  # Not as a cell, so only the contents can give it away.
    assert session.undo().left == {"x": "it has been changed since"}
    assert "x" in session.names


@pytest.mark.parametrize("value", [value for value, _ in IN_PLACE if "np.ma" not in value])
def test_what_is_only_read_counts_as_unchanged(session, value):
    session.user(f"{SETUP}\nx = {value}")
    session.turn(f"repr(x); y = {value}")
    session.user("repr(y)")
    undone = session.undo()
    assert (undone.restored, undone.removed, undone.left, undone.unknown) == ([], ["y"], {}, {})


def test_views_stay_views(session):
    session.user("a = np.arange(4); view = a[1:3]; frozen = a[:2]; frozen.flags.writeable = False")
    session.turn("view += 10")
    assert session.undo().left == {}
    session.user("view[0] = 9")
    assert session("a.tolist(), frozen.tolist()") == ([0, 9, 2, 3], [0, 9])


def test_a_change_through_a_function_or_a_cycle(session):
    session.user("log = []; log.append(log)\ndef note(): log.append(1)")
    session.turn("note()")
    session.undo()
    assert session("len(log), log[0] is log") == (1, True)


def test_a_fitted_estimator_is_as_it_was(session):
    session.user("from sklearn.linear_model import Ridge; model = Ridge().fit([[0], [1]], [0, 1])")
    before = session("model.coef_.tolist()")
    session.turn("model.set_params(alpha=9).fit([[0], [1]], [5, 0])")
    session.undo()
    assert session("model.alpha, model.coef_.tolist()") == (1.0, before)


def test_none_of_the_users_code_runs(session):
    session.user("""
__woken__ = []  # A name that undo passes over.
def spy(name):
    return lambda self, *a, **k: __woken__.append(name)
names = ('iter len eq repr getitem setitem copy deepcopy reduce reduce_ex getattribute setattr bool').split()
hooks = {f'__{n}__': spy(n) for n in names} | {n: spy(n) for n in ('clear', 'extend', 'copy', 'keys')}
a, b, c = type('L', (list,), hooks)([1]), type('D', (dict,), hooks)(k=1), type('O', (), hooks)()
d = np.zeros(2).view(type('A', (np.ndarray,), hooks | {'__array_finalize__': spy('finalize')}))
__woken__.clear()
""")
    session.turn("list.append(a, c); dict.clear(b); object.__setattr__(c, 'v', 1); np.ndarray.fill(d, 1)")
    assert session.undo().restored == ["a", "b", "c", "d"]
    assert session("__woken__") == []
    assert session("list.copy(a), list(dict.items(b)), np.ndarray.tolist(d)") == ([1], [("k", 1)], [0, 0])


def test_what_the_user_has_rebound_or_changed_stays(session):
    session.user("a = [1]; b = [1]; c = [1]; d = 1; e = {}")
    session.turn("a.append(2); b.append(2); c.append(2); del d; e['new'] = []; made = 1.5")
    session.user("a = 'mine'; b.append(3); d = 'mine'; e['new'].append(1); made = 2.5")
    undone = session.undo()
    assert session("a, b, c, d, e, made") == ("mine", [1, 2, 3], [1], "mine", {"new": [1]}, 2.5)
    assert (undone.restored, sorted(undone.left)) == (["c"], ["a", "b", "d", "e", "made"])


def test_data_that_a_changed_variable_shares_is_left_too(session):
    session.user("shared = [1]; outer = {'shared': shared}")
    session.turn("shared.append(2)")
    session.user("outer['mine'] = 1")
    undone = session.undo()
    assert session("outer") == {"shared": [1, 2], "mine": 1}
    assert "shares data" in undone.left["shared"]


def test_a_change_between_two_turns_stops_the_second_undo_only(session):
    session.user("x = [0]")
    session.turn("x.append(1)")
    session.user("x.append('mine')")
    session.turn("x.append(2)")
    assert session.undo().restored == ["x"]
    assert list(session.undo().left) == ["x"]
    assert session("x") == [0, 1, "mine"]


def test_opaque_objects_are_listed_and_not_touched(session):
    session.user("import sqlite3; db = sqlite3.connect(':memory:'); other = sqlite3.connect(':memory:')")
    changes = session.turn("db.execute('create table t (a)'); import io; made = io.StringIO()")
    undone = session.undo()
    assert (undone.unknown, undone.removed) == ({"db": "Connection"}, ["io", "made"])
    assert changes.unknown == ("db", "other")
    session.user("db.close(); other.close()")


def test_what_cannot_be_checked_stays_once_the_user_has_run_anything(session):
    session.user("import io; notes = {}; old = io.StringIO()")
    session.turn("made = io.StringIO(); notes['write'] = made.write")
    session.user("notes['write']('mine')")
    assert "StringIO cannot be checked" in session.undo().left["made"]
    assert session("made.getvalue()") == "mine"


def test_an_old_value_that_cannot_be_checked_is_not_called_restored(session):
    session.user("import io; text = old = io.StringIO()")
    session.turn("text.write('theirs'); text = None")
    undone = session.undo()
    assert (undone.restored, undone.unverified, session("text is old")) == ([], {"text": "StringIO"}, True)


def test_an_old_value_that_the_user_has_changed_through_an_alias_is_not_called_restored(session):
    session.user("x = alias = np.zeros(3)")
    session.turn("x = x + 1")
    session.user("alias[0] = 9")
    undone = session.undo()
    assert (undone.restored, list(undone.left), session("x[0], alias[0]")) == ([], ["x"], (1, 9))


STATE = """
import random
class CFG:
    lr = 0.1
    layers = [8]
def counter():
    count = 0
    def tick():
        nonlocal count
        count += 1
        return count
    return tick
def remember(item, seen=[]):
    seen.append(item)
    return len(seen)
tick = counter()
rng, legacy, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
"""


@pytest.mark.parametrize(
    ("name", "change", "probe"),
    [
        ("CFG", "CFG.lr = 0.5; CFG.new = 1", "CFG.lr, hasattr(CFG, 'new')"),
        ("CFG", "CFG.layers.append(4); del CFG.lr", "CFG.lr, CFG.layers"),
        ("tick", "tick()", "tick()"),
        ("remember", "remember(1)", "remember(2)"),
        ("rng", "rng.normal(size=3)", "rng.random()"),
        ("legacy", "legacy.normal()", "legacy.normal()"),
        ("plain", "plain.gauss()", "plain.gauss()"),
    ],
)
def test_the_state_of_classes_functions_and_generators(session, new_session, name, change, probe):
    untouched = new_session()
    for each in (session, untouched):
        each.user(STATE)
    session.turn(change)
    undone = session.undo()
    assert (undone.restored, undone.left, undone.unknown) == ([name], {}, {})
    assert session(probe) == untouched(probe)


def test_a_module_of_the_users_is_restored_and_a_librarys_is_listed(session, project, monkeypatch):
    (project / "my_settings.py").write_text("RATE = 1\nclass Box:\n    pass")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr("numpy.marker", 0, raising=False)
    session.user("import my_settings; box = my_settings.Box()")
    session.turn("my_settings.RATE = 2; box.n = 1; np.marker = 1")
    undone = session.undo()
    assert (undone.restored, list(undone.unknown)) == (["my_settings", "box"], ["np"])
    assert session("my_settings.RATE, vars(box)") == (1, {})
    del sys.modules["my_settings"]


MANY = "class Point:\n    def __init__(self): self.x = 0\ndef nudge(): points[70_000].x = 1"


@pytest.mark.parametrize("checkable", [True, False])
def test_130_000_objects_stay_if_the_user_has_changed_one_through_a_function(session, monkeypatch, checkable):
    if not checkable:
        monkeypatch.setattr(snapshot, "MOST_ITEMS", 100_000)
    session.user(MANY)
    session.turn("points = [Point() for _ in range(130_000)]")
    session.user("nudge()")
    assert ("too large" not in session.undo().left["points"]) == checkable
    assert session("len(points), points[70_000].x") == (130_000, 1)


def test_a_fixed_object_that_the_user_replaced_is_noticed_though_its_address_is_free(session):
    session.user("import pyarrow as pa")
    session.turn("tables = {'t': pa.array([1])}")
    session.user("del tables['t']; tables['t'] = pa.array([2])")
    assert list(session.undo().left) == ["tables"]


MODELS = {
    "ensemble.RandomForestRegressor(3, random_state=np.random.RandomState(0))",
    "ensemble.GradientBoostingRegressor(n_estimators=3)",
    "ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=2)",
    "neighbors.KNeighborsRegressor(2)",
    "pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVR())",
    "model_selection.GridSearchCV(linear_model.Ridge(), {'alpha': [1, 2]}, cv=2)",
}


@pytest.mark.parametrize("model", sorted(MODELS))
def test_a_refitted_model_goes_back_though_the_user_has_scored_it(session, model):
    modules = "ensemble, linear_model, model_selection, neighbors, pipeline, preprocessing, svm"
    session.user(f"from sklearn import {modules}; X = np.arange(24.0).reshape(12, 2); y = X[:, 0] ** 2")
    session.user(f"m = {model}.fit(X, y)")
    before = session("m.predict(X).tolist()")
    session.turn("m.fit(X, -y)")
    session.user("m.score(X, y); repr(m)")
    undone = session.undo()
    assert (undone.restored, undone.left, undone.unknown) == (["m"], {}, {})
    assert session("m.predict(X).tolist()") == before


def test_a_regression_goes_back_though_the_user_has_read_its_summary(session):
    session.user(
        "from statsmodels.formula.api import ols; df = pd.DataFrame(np.random.rand(30, 3), columns=[*'abc'])"
    )
    session.user("fit = first = ols('a ~ b', df).fit()")
    session.turn("fit = ols('a ~ c', df).fit()")
    session.user("fit.params, fit.summary(), fit.predict(df), first.summary()")
    assert (session.undo().restored, session("fit is first")) == (["fit"], True)


def test_a_tree_that_the_user_has_edited_stays(session):
    session.turn("from sklearn.tree import DecisionTreeRegressor as T; m = T().fit([[0], [1]], [0, 1])")
    session.user("m.tree_.threshold[0] = 7")
    assert list(session.undo().left) == ["m"]


def test_a_sparse_matrix_forgets_what_it_had_worked_out_about_its_order(session):
    session.user("from scipy import sparse; m = sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2]))")
    session.turn("m.sort_indices()")
    assert session.undo().restored == ["m"]
    assert session("m.indices.tolist(), m.has_sorted_indices") == ([1, 0], False)


def test_a_memory_map_is_never_written(session, tmp_path):
    session.user(f"mapped = np.memmap({str(tmp_path / 'm')!r}, mode='w+', shape=2)")
    session.turn("mapped[0] = 1")
    assert session.undo().unknown == {"mapped": "memmap"}
    assert session("mapped[0]") == 1


def test_the_budget_goes_to_what_the_code_names_and_the_rest_is_listed(session, monkeypatch):
    for name, most in {"NAMED_BYTES": 1_000_000, "OTHER_BYTES": 1_000, "READ_BYTES": 2_000_000}.items():
        monkeypatch.setattr(checkpoint, name, most)
    session.user("fits = np.zeros(100_000); idle = np.zeros(100_000); huge = np.zeros(1_000_000)")
    session.user("was = huge; scaled = np.ones(1_000_000); unread = np.ones(1_000_000)")
    tracemalloc.start()
    changes = session.turn("fits += 1; huge = None; scaled *= 2; np.negative(unread, out=unread)")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    undone = session.undo()
    assert peak < 2_000_000
    assert session("fits.sum(), huge is was, scaled[0]") == (0, True, 2)
    assert (undone.restored, list(undone.left)) == (["fits", "huge"], ["scaled"])
    assert undone.unknown == {"unread": "too large"}
    assert (changes.changed, changes.unknown) == (("fits", "huge", "scaled"), ("unread",))


@pytest.mark.parametrize(("read", "verified"), [(1_000_000, True), (0, False)])
def test_what_a_later_call_turns_to_is_verified_only_if_it_was_read_at_first(
    session, monkeypatch, read, verified
):
    monkeypatch.setattr(checkpoint, "OTHER_BYTES", 0)
    monkeypatch.setattr(checkpoint, "READ_BYTES", read)
    session.user("x = np.zeros(1_000)")
    session.turn("id(0)", "x += 1")
    undone = session.undo()
    assert (undone.restored, list(undone.unverified)) == ((["x"], []) if verified else ([], ["x"]))
    assert session("x.sum()") == 0


def test_half_of_a_value_is_never_restored(session, monkeypatch):
    monkeypatch.setattr(checkpoint, "NAMED_BYTES", 1_000)
    session.user("pair = {'small': np.zeros(1), 'large': np.zeros(1_000)}")
    session.turn("pair['small'] += 1; pair['large'] += 1")
    assert list(session.undo().left) == ["pair"]
    assert session("pair['small'][0], pair['large'][0]") == (1, 1)


def test_a_value_too_large_to_read_is_removed_only_if_no_cell_has_run(session, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_BYTES", 100_000)
    session.turn("one = np.zeros(100_000)")
    assert session.undo().removed == ["one"]
    session.turn("one = np.zeros(100_000)")
    session.user("globals()['o' + 'ne'][5] = 1")
    assert list(session.undo().left) == ["one"]


def test_del_frees_what_a_turn_made_changed_or_only_read(session):
    session.user("changed = np.zeros(3); read = pd.DataFrame({'a': [1]})")
    session.turn("changed += 1; made = np.ones(3); len(read)")
    alive = [weakref.ref(session(name)) for name in ("changed", "read", "made")]
    session.user("del changed, read, made")
    gc.collect()
    assert [reference() for reference in alive] == [None] * 3


@pytest.mark.parametrize(
    "value",
    [
        "np.ones(100_000)",
        "np.ones(100_000)[:1]",
        "sparse.csr_array(np.ones((300, 220)))",
        "pd.DataFrame({'a': np.ones(100_000)})",
        "pd.Series([f'{n:40}' for n in range(8_000)], dtype=object)",
        "pl.DataFrame({'a': np.ones(100_000)})",
        "pa.table({'a': np.ones(100_000)})",
        "'x' * (800_000 + len(''))",
        "[str(n) * 8 for n in range(9_000)]",
        "io.BytesIO(bytes(800_000)).getbuffer()",
        "iter([np.ones(100_000)])",
        "(lambda held: lambda: held)(np.ones(100_000))",
        "tree.DecisionTreeRegressor().fit(np.arange(4_700)[:, None], np.arange(4_700))",
    ],
)
def test_older_turns_give_way_when_memory_is_short(session, monkeypatch, value):
    monkeypatch.setattr(history, "MOST_HELD_BYTES", 2_000_000)
    session.user(f"import io, pyarrow as pa; from scipy import sparse; from sklearn import tree; x = {value}")
    for n in range(3):
        session.turn(f"x = {value}; made{n} = 1")
    undone = [session.undo() for _ in range(3)]
    assert ["memory" in each.left.get("x", "") for each in undone] == [False, False, True]
    assert undone[2].removed == ["made0"]


def test_a_value_that_gave_way_is_freed(session, monkeypatch):
    monkeypatch.setattr(history, "MOST_HELD_BYTES", 1_000_000)
    session.user("from scipy import sparse; X = sparse.csr_array(np.ones((300, 220)))")
    first = weakref.ref(session("X.data"))
    session.turn("X = X * 2")
    session.turn("X = X * 2")
    assert first() is None


@pytest.mark.skipif(int(pd.__version__.split(".")[0]) < 3, reason="Nothing is shared.")
def test_columns_that_several_turns_keep_count_once(session, monkeypatch):
    monkeypatch.setattr(history, "MOST_HELD_BYTES", 1_000_000)
    monkeypatch.setattr(checkpoint, "COPIED_FRAME_BYTES", 0)
    session.user("df = pd.DataFrame({'a': np.ones(100_000)})")
    for n in range(3):
        session.turn(f"df = df.rename(columns=lambda name: name + '{n}')")
    assert [session.undo().restored for _ in range(3)] == [["df"]] * 3


STATEMENTS = st.sampled_from(
    [
        "a.append(len(a))",
        "a = a + [0]",
        "a.reverse()",
        "b['k'] = a",
        "b['k'].append(1.5)",
        "b[len(b)] = [set()]",
        "b = dict(b)",
        "c = b['k']",
        "c = [[]]; del c",
        "s.add(len(s))",
        "n += 1",
        "n[::2] = n[::-2] * 2",
        "n = n[::-1]",
    ]
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(STATEMENTS, min_size=1, max_size=4), min_size=1, max_size=history.MOST_STEPS))
def test_any_turns_are_undone_one_by_one(new_session, turns):
    def state():
        values = {name: session.names.get(name) for name in "abcs"} | {"n": session("n.tolist()")}
        return copy.deepcopy(values), session("b['k'] is a")

    session = new_session()
    session.user("a = [1]; b = {'k': a}; s = set(); n = np.arange(4)")
    states = []
    for calls in turns:
        states.append(state())
        session.turn(*calls)
    for expected in reversed(states):
        assert session.undo().left == {}
        assert state() == expected


@pytest.mark.parametrize("code", ["import json as x", "from math import pi as x", "x = 5", "x, y = None, 1"])
def test_a_name_that_the_user_has_bound_to_the_same_object_stays(session, code):
    session.turn(code, "other = 1")
    session.user(f"{code}\ndef f(): other = 2\n[other for other in ()]")
    undone = session.undo()
    assert ("x" in session.names, "x" in undone.left, undone.removed) == (True, True, ["other"])


ROWS = "rows = [{'n': n, 'tags': [n], 'at': (n, [])} for n in range(300)]; first = rows[0]; last = rows[-1]"
IN_ROWS = [
    "first['n'] = -1",
    "rows[5]['tags'].append(1)",
    "rows[5]['at'][1].append(1)",
    "rows[6]['tags'].insert(0, rows[5]['tags'].pop())",
    "for row in rows: del row['n']",
    "rows[5]['all'] = rows; rows.reverse()",
]


@pytest.mark.parametrize("change", IN_ROWS)
def test_many_small_containers_are_restored_in_place(session, change):
    session.user(ROWS)
    before = copy.deepcopy(session("rows"))
    session.turn(change)
    assert "last" not in session.undo().restored or change.startswith("for")
    assert session("rows, first is rows[0]") == (before, True)


@pytest.mark.parametrize("change", IN_ROWS)
def test_the_users_change_to_one_of_many_small_containers_stays(session, change):
    session.user(ROWS)
    session.turn("rows[9]['n'] = 'theirs'")
    session.user(change)
    mine = repr(session("rows"))
    assert "rows" in session.undo().left
    assert repr(session("rows")) == mine


def test_a_row_that_was_saved_twice_gets_its_first_state(session, monkeypatch):
    monkeypatch.setattr(checkpoint, "OTHER_ITEMS", 0)
    session.user("early = [{'n': 0} for _ in range(300)]; late = early[:]")
    session.turn("early[0]['n'] = 1", "late[0]['n'] = 2")
    session.undo()
    assert session("early[0]") == {"n": 0}


def test_rows_are_restored_through_whichever_variable_still_has_them(session):
    session.user("rows = [{'n': 0} for _ in range(300)]; both = [rows, rows[:200]]")
    session.turn("rows[0]['n'] = 1; both")
    session.user("del both")
    assert (session.undo().restored, session("rows[0]")) == (["rows"], {"n": 0})
