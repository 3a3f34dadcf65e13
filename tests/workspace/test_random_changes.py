"""Random turns, cells and budgets, judged by descriptions that share no code with undo's own digests."""

import random
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse

from codeagent_jupyter.workspace import checkpoint, snapshot

SETUP = """
from scipy import linalg, sparse
from sklearn import ensemble, impute, linear_model, preprocessing
rng = np.random.default_rng(0)
a = np.asfortranarray(rng.random((6, 6))); view = a[1:3]; y = rng.random(6)
df = pd.DataFrame(rng.random((6, 3)), columns=list('pqr')); alias = df; part = df[['p', 'q']]
lent = pd.DataFrame(a, copy=False); s = pd.Series(list('abcabc'), dtype='category')
m = sparse.csr_array(np.tril(a)); ridge = linear_model.Ridge().fit(a, y)
forest = ensemble.RandomForestRegressor(1, random_state=0).fit(a, y)
box = {'frame': df, 'rows': [a[0].copy()]}
def fix(frame): frame.iloc[2, 0] += 1
"""
CHANGES = """
df['p'] = df['p'] * 2
df['n'] = len(df.columns) + 0.5
df = df.sort_values('q')
df.sort_values('r', inplace=True)
df.iloc[0, 1] = np.nan
fix(df)
fix(box['frame'])
alias.iloc[:, 0].array[1] += 1
part = df[['p', 'q']]
part.index = part.index[::-1]
s[0] = 'b' if s[0] == 'a' else 'a'
del part
made = df.copy()
made = globals().get('made', df.copy()); made.iloc[0, 0] += 1
a *= 1.5
a = a.T.copy()
view += 1
np.negative(a, out=a)
rng.shuffle(y)
box['rows'].append(y + 1)
box['rows'][0][0] += 1
box = dict(box)
m.data *= 2
m = m * 2
m.setdiag(m.diagonal() + 1)
m.data[0] = 0; m.eliminate_zeros()
linalg.lu_factor(a, overwrite_a=True)
preprocessing.StandardScaler(copy=False).fit_transform(df)
preprocessing.minmax_scale(alias, copy=False)
preprocessing.normalize(m, copy=False)
impute.SimpleImputer(copy=False).fit_transform(df)
ridge.set_params(alpha=ridge.alpha + 1, copy_X=False).fit(a, y)
ridge.coef_[0] += 1
forest.fit(a, y + rng.random())
forest.estimators_[0].tree_.value[0] += 1
forest.score(a, y)
df.describe; m.sum(); ridge.predict(a)
""".strip().splitlines()
NAMES = ("rng", "a", "view", "y", "df", "alias", "part", "lent", "s", "m", "ridge", "forest", "box", "made")
BUDGETS = [
    (checkpoint, name)
    for name in (
        "READ_BYTES",
        "NAMED_BYTES",
        "OTHER_BYTES",
        "COPIED_FRAME_BYTES",
        "NAMED_ITEMS",
        "OTHER_ITEMS",
    )
] + [(snapshot, "MOST_BYTES")]


def describe(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        return repr((list(value.index), list(value.keys()), value.to_numpy(copy=True).tolist()))
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if sparse.issparse(value):
        return describe([value.data, value.indices, value.indptr])
    if isinstance(value, dict | list):
        return [describe(each) for each in (value.values() if isinstance(value, dict) else value)]
    if hasattr(value, "estimators_"):
        return describe([[each.tree_.value, each.tree_.threshold] for each in value.estimators_])
    return describe([value.coef_, value.alpha]) if hasattr(value, "coef_") else repr(value)


def state(session):
    return {name: describe(session.names[name]) for name in NAMES if name in session.names}


def play(session, chance, tally):
    # A few changes to a seed, so that the turns and the user keep meeting on the same variables.
    few = chance.sample(CHANGES, 5)

    def some(least, most):
        picked = chance.choices(few, k=chance.randint(least, most))
        return [f"with suppress(Exception): {code}" for code in picked]

    session.names["suppress"] = suppress
    session.user(SETUP)
    turns = []
    for _ in range(chance.randint(1, 2)):
        before = state(session)
        changes = session.turn(*some(1, 3))
        after = state(session)
        told = {*changes.made, *changes.changed, *changes.deleted, *changes.unknown}
        assert {name for name in NAMES if before.get(name) != after.get(name)} <= told
        for code in some(0, 2):
            session.user(code)
        later = state(session)
        turns.append((before, after, {name for name in NAMES if after.get(name) != later.get(name)}))
    for before, after, touched in reversed(turns):
        was = state(session)
        undone, now = session.undo(), state(session)
        lists = [undone.restored, undone.removed, undone.unverified, undone.left, undone.unknown]
        listed = [name for each in lists for name in each]
        assert len(listed) == len(set(listed))
        for name in NAMES:
            if name in undone.restored or name in undone.removed:
                assert now.get(name) == before.get(name), f"{name} is falsely called restored"
            if before.get(name) != after.get(name) and now.get(name) != before.get(name):
                assert name in listed or name not in now, f"{name} is neither restored nor listed"
            if name in touched and was.get(name) != after.get(name):
                assert name not in (*undone.restored, *undone.removed, *undone.unverified), f"{name} is lost"
                assert (name in now) == (name in was)
                tally["spared"] += name in undone.left
                if name in undone.left:
                    assert now.get(name) == was.get(name), f"the user's work on {name} is lost"
        tally.update(restored=len(undone.restored), unverified=len(undone.unverified))


def test_no_false_restored_and_no_lost_later_work(new_session, monkeypatch):
    tally = Counter()
    for seed in range(150):
        chance = random.Random(seed)
        with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
            for module, name in BUDGETS if seed % 2 else ():
                if chance.random() < 0.4:
                    patch.setattr(module, name, chance.choice([0, 200, 1_000]))
            try:
                play(new_session(), chance, tally)
            except AssertionError as error:
                raise AssertionError(f"Seed {seed}: {error}") from error
    assert min(tally["restored"], tally["spared"]) > 30, tally
    assert tally["unverified"], tally
