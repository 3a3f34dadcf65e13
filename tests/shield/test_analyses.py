"""What an ordinary analysis prints, on data of other shapes: rows are withheld, and aggregates pass."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.core.shield_policy import ShieldPolicy
from codeagent_jupyter.shield import egress
from codeagent_jupyter.shield.holdings import Holdings
from codeagent_jupyter.shield.ingress import read_python
from codeagent_jupyter.tools.results.values import drawn_result, text_result
from tests.shield.workplaces import ledger, staff, survey
from tests.support.clinic import clinic
from tests.support.model_server import says

WEATHER = pd.DataFrame({"rain": [0.2, 3.5, 0.0], "wind": [11, 7, 30]})
FRAMES = {"hr": staff(), "tx": ledger(), "sv": survey(), "patients": clinic(), "weather": WEATHER}
SCOPE = {"pd": pd, "np": np, "pl": pl, "pf": pl.from_pandas(FRAMES["tx"]), **FRAMES}
SCOPE["usual"] = FRAMES["hr"].query("salary < 400000")


def holding(target, **variables):
    holdings = Holdings()
    holdings.refresh(
        ShieldPolicy(protect=(target,)), [variables or {target: FRAMES[target], "weather": WEATHER}]
    )
    return holdings


@pytest.fixture(scope="module")
def told():
    """What the model gets of an expression, as the cell's value and printed."""
    held = {name: holding(name) for name in ("hr", "tx", "sv", "patients")}

    def both(target, code):
        value, holdings = eval(code, SCOPE), held[target]
        for result in filter(None, (drawn_result(value), text_result(str(value)))):
            figures = not holdings.ranks(code)
            yield egress.filtered(
                result, holdings.scanner, "result", images=False, figures=figures
            ).result.value

    return lambda target, code: list(both(target, code))


def test_ids_are_known_by_name_by_width_and_by_the_ids_that_they_repeat():
    def identifiers(frame):
        columns = holding("data", data=frame).latest["data"].columns
        return {name for name, column in columns.items() if column.cls == "identifier"}

    assert identifiers(staff()) == {"emp_no", "full_name", "manager"}
    renamed = staff().rename(columns={"manager": "reports_to"}).rename_axis(["dept", "who"])
    assert identifiers(renamed) == {"who", "full_name", "reports_to"}
    assert identifiers(ledger().rename(columns={"acct": "from"})) == {"txn", "from", "holder"}
    assert identifiers(survey().assign(visit_no=lambda frame: frame.Q1)) == {"ResponseId", "Anything else?"}


@pytest.mark.parametrize(
    ("target", "code", "secret"),
    [
        ("hr", "hr.salary.idxmax()", "30413"),
        ("hr", "f'Top earner: {hr.salary.idxmax()[1]} on {hr.salary.max()}'", "30413"),
        ("hr", "hr.groupby('dept').salary.idxmax()", "21965"),
        ("hr", "hr.index[:4]", "34881"),
        ("hr", "hr.manager.value_counts().head()", "28713"),
        ("hr", "hr.salary.unstack(1).iloc[:, :4]", "87107"),
        ("hr", "hr.salary.nlargest(3).values", "210073"),
        ("hr", "hr.salary.sample(3, random_state=1).tolist()", "56113"),
        ("hr", "hr.bonus.sample(2, random_state=1).values", "4961"),
        ("hr", "hr[hr.salary > 400000].bonus.mean()", "10559"),
        ("hr", "f'mean ${hr[hr.salary > 400000].bonus.mean():,.2f}'", "10"),
        ("hr", "hr[hr.salary > 400000][['age', 'bonus']].describe()", "10559"),
        ("hr", "hr[hr.salary > 400000].groupby('dept').age.agg(['count', 'max'])", "Engineering"),
        ("hr", "pd.crosstab(usual.title, usual.rating)", "Director"),
        ("hr", "usual.pivot_table('age', 'title', 'dept')", "Director"),
        (
            "tx",
            "'${2:,.2f} at {0}, ${3:,.2f}'.format(*tx.loc[tx.amount.idxmax(), 'merchant':])",
            "799",
        ),
        ("tx", "tx.ts[5]", "2024"),
        ("tx", "tx.ts[5].date()", "2024"),
        ("tx", "tx.set_index(tx.ts.dt.normalize()).amount.sample(3, random_state=1)", "2024"),
        ("tx", "pf.group_by('merchant').agg(pl.col('amount').head(3))", "101.14"),
        ("tx", "pf.head(2).select('merchant', 'amount', 'balance').transpose()", "101.14"),
        ("tx", "pf.to_arrow().slice(5, 2).select(['amount', 'balance']).to_pydict()", "3318.95"),
    ],
)
def test_rows_are_withheld(told, target, code, secret):
    assert secret in str(eval(code, SCOPE))
    assert [text for text in told(target, code) if secret in text] == []


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("hr", "hr[['age', 'salary', 'bonus']].agg(['min', 'median', 'max']).T"),
        ("patients", "patients[['age', 'sbp', 'ldl']].agg(['min', 'median', 'max']).T"),
        ("hr", "hr.groupby('dept').salary.agg(['count', 'mean', 'median', 'min', 'max'])"),
        ("hr", "hr[hr.gender == 'F'].bonus.median()"),
        ("hr", "hr.bonus.quantile([0.25, 0.5, 0.75], interpolation='nearest').tolist()"),
        ("hr", "f'salary {hr.salary.max()}, bonus {hr.bonus.max()}'"),
        (
            "hr",
            "hr.reset_index().pivot_table(['salary', 'bonus'], 'dept', 'gender', aggfunc=['mean', 'count'])",
        ),
        ("hr", "pd.crosstab(hr.gender, hr.rating, margins=True)"),
        ("hr", "(hr.bonus[9:].min(), hr.bonus[10:].median(), hr.bonus[:9].max())"),
        ("hr", "hr.sample(frac=0.7, random_state=0).groupby('dept').salary.mean().round()"),
        ("patients", "(patients.age.min(), patients.age.median(), patients.age.max())"),
        ("hr", "weather"),
        ("tx", "tx.set_index('ts').amount.resample('W').agg(['count', 'mean'])"),
        ("tx", "tx.groupby(tx.ts.dt.date).amount.sum().nlargest(5)"),
        ("tx", "pf.group_by_dynamic('ts', every='1mo').agg(pl.col('amount').sum())"),
        (
            "tx",
            "pf.group_by(pl.col('ts').dt.hour().alias('hour')).agg(pl.col('amount').mean()).sort('hour').head(8)",
        ),
        ("tx", "pf.group_by(pl.col('ts').dt.weekday()).agg(pl.col('amount').mean())"),
        ("tx", "pf.select('amount', 'balance').corr()"),
        ("sv", "sv.filter(like='Q').apply(pd.Series.value_counts)"),
        ("sv", "pd.crosstab(sv['Age group'], sv.Q1)"),
    ],
)
def test_aggregates_pass(told, target, code):
    assert [text for text in told(target, code) if "withheld" in text] == []


@pytest.mark.parametrize(("target", "code"), [("hr", "hr.describe().T"), ("tx", "pf.describe()")])
def test_a_description_loses_only_its_dates_and_ids(told, target, code):
    text = told(target, code)[0]
    assert "[withheld" in text
    assert "72061.985" in text or "61.333782" in text


def test_a_larger_derived_frame_does_not_hide_that_a_group_is_small():
    hr = FRAMES["hr"]
    scanner = holding("hr", hr=hr, leads=hr[hr.title == "Lead"]).scanner
    text = scanner.scan(str(SCOPE["usual"].groupby(["title", "dept"]).age.mean().reset_index())).text
    assert "Analyst      Support" in text
    assert "Director      Support" not in text


@pytest.mark.parametrize("shift", [0, 43])
def test_a_small_group_is_found_under_a_tight_heading_and_beside_a_minus_sign(shift):
    ages = SCOPE["usual"].groupby(["title", "gender", "dept"]).age
    text = holding("hr").scanner.scan(str((ages.mean() - shift).reset_index())).text
    assert ["withheld" in line for line in text.splitlines()[1:]] == list(ages.size() < 5)


def test_a_frame_that_may_have_been_computed_row_by_row_is_not_unrelated():
    hr = FRAMES["hr"].reset_index()
    made = {
        "scores": pd.DataFrame({"pc1": hr.salary / 7, "pc2": hr.age / 3}),
        "tested": pd.DataFrame({"fit": hr.salary / 7, "gap": hr.age / 3}).sample(99, random_state=1),
        "copied": pd.DataFrame({"at": range(99), "actual": hr.salary[200:299].to_numpy()}),
    }
    scanner = holding("hr", hr=hr, **made).scanner
    assert [name for name, frame in made.items() if not scanner.scan(str(frame.head(2))).findings] == []


def test_a_day_may_be_named_only_where_nearly_every_day_is_shared(bench):
    bench.variables["tx"] = FRAMES["tx"]
    bench.command("protect tx")
    assert bench.run("print(len(tx[tx.ts.between('2024-03-10', '2024-03-17')]) > 0)") == "True"
    reply = bench.turn(says("It peaked on 2024-03-11, and on 12 March 2024 at 10:15.")).text
    assert reply.startswith("It peaked on 2024-03-11, and on [withheld")
    bench.variables["born"] = FRAMES["tx"][["ts"]].set_axis(["dob"], axis=1)
    bench.command("protect born")
    assert "withheld" in bench.turn(says("It peaked on 2024-03-11.")).text


def test_a_median_from_an_earlier_call_passes_and_a_mean_of_one_row_does_not(bench):
    bench.variables["hr"] = FRAMES["hr"]
    bench.command("protect hr")
    bench.run("hr = hr[hr.age >= hr.age.min()]; top = hr.bonus.max()")
    assert bench.run("print(top)") == "22251.13"
    assert bench.run("print(hr[hr.salary > 400000].bonus.mean())").startswith("[withheld: hr.bonus]")


def test_changing_a_frame_again_and_again_costs_no_more_memory_and_forgets_no_value():
    variables, holdings = {"hr": staff()}, Holdings()

    def change(frame):
        variables["hr"] = frame
        holdings.refresh(ShieldPolicy(protect=("hr",)), [variables])
        return len(pickle.dumps(holdings.scanner._indexes))

    change(staff())
    change(staff().replace({"full_name": {staff().full_name.iloc[0]: "Ottoline Wrzesniewski"}}))
    sizes = [change(staff().assign(bonus=lambda frame, n=n: frame.bonus + n)) for n in range(1, 9)]
    assert sizes[-1] < 1.01 * sizes[2]
    assert holdings.scanner.scan("Ottoline Wrzesniewski").findings


@pytest.mark.parametrize(
    "code", ["weights = tx.mean(); order[np.argsort(weights)][::-1]", "sys.stdout.write(tx.shape)"]
)
def test_everyday_code_raises_no_question(code):
    assert read_python(code, {"tx"}, ()).concerns == ()
