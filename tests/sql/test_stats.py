"""Stats gives what scipy and statsmodels give when they are called directly, or says why it cannot."""

import sqlite3
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.sql.engine import Column, Result
from codeagent_jupyter.sql.stats import methods
from codeagent_jupyter.sql.stats.designs import Data
from tests.support.model_server import calls, says


def trial(n=240):
    rng = np.random.default_rng(3)
    d = pd.DataFrame(
        {
            "arm": rng.choice(["drug", "placebo"], n),
            "ward": rng.choice(["Cardio", "ICU", "Renal"], n),
            "stage": rng.integers(1, 4, n),
            "age": rng.normal(60, 10, n),
            "smoker": rng.random(n) < 0.3,
            "log_years": rng.normal(0, 0.3, n),
        }
    )
    d["before"] = rng.normal(140, 10, n)
    d["cost"] = 50 + d.age + 8 * (d.arm == "drug") + rng.normal(0, 12, n)
    d["died"] = (rng.random(n) < 1 / (1 + np.exp((60 - d.age) / 12))).astype(int)
    d["visits"] = rng.poisson(np.exp(0.5 + 0.4 * d.smoker + d.log_years))
    d["days"] = np.ceil(rng.exponential(np.where(d.arm == "drug", 90, 50)))
    return d


D = trial()
DRUG, PLACEBO = (group.cost for _, group in D.groupby("arm"))
WARDS = [group.cost for _, group in D.groupby("ward")]


def result_of(frame):
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return Result(tuple(map(Column, frame.columns)), rows)


def run(method, formula=None, frame=D):
    """The text, and each table by its title as a frame."""
    told = methods.analyse(result_of(frame), methods.method_named(method), formula, lambda *_: None)
    tables = {"text": told.value}
    for each in (each for each in told.artifacts if each["kind"] == "table"):
        names = [column["name"] for column in each["payload"]["columns"]]
        tables[each["title"].split(",")[0]] = pd.DataFrame(each["payload"]["rows"], columns=names)
    return tables


def same(actual, expected, rel=1e-7):
    assert np.asarray(actual, float) == pytest.approx(np.asarray(expected, float), rel=rel, nan_ok=True)


@pytest.mark.parametrize(
    ("method", "formula", "statistic", "direct"),
    [
        ("ttest_1samp", "cost ~ 110", "t", stats.ttest_1samp(D.cost, 110)),
        ("ttest_rel", "cost ~ before", "t", stats.ttest_rel(D.cost, D.before)),
        ("ttest_ind", "cost ~ arm", "t", stats.ttest_ind(DRUG, PLACEBO)),
        ("welch", "cost ~ arm", "t", stats.ttest_ind(DRUG, PLACEBO, equal_var=False)),
        ("Mann-Whitney", "cost ~ arm", "U", stats.mannwhitneyu(DRUG, PLACEBO)),
        ("wilcoxon", "cost ~ before", "W", stats.wilcoxon(D.cost, D.before)),
        ("f_oneway", "cost ~ ward", "F", stats.f_oneway(*WARDS)),
        ("scipy.stats.kruskal", "cost ~ ward", "H", stats.kruskal(*WARDS)),
        ("levene", "cost ~ ward", "W", stats.levene(*WARDS)),
        (
            "chi2_contingency",
            "ward ~ died",
            "chi squared",
            stats.chi2_contingency(pd.crosstab(D.ward, D.died)),
        ),
        ("chi2_contingency", "arm ~ died", "chi squared", stats.chi2_contingency(pd.crosstab(D.arm, D.died))),
        ("fisher_exact", "arm ~ smoker", "estimate", stats.fisher_exact(pd.crosstab(D.arm, D.smoker))),
        ("shapiro", "cost ~ arm", "W", stats.shapiro(DRUG)),
        ("normaltest", "~ cost", "K squared", stats.normaltest(D.cost)),
        ("pearsonr", "cost ~ age", "r", stats.pearsonr(D.cost, D.age)),
        ("spearmanr", "cost ~ age", "rho", stats.spearmanr(D.cost, D.age)),
        ("kendalltau", "cost ~ stage", "tau", stats.kendalltau(D.cost, D.stage)),
    ],
)
def test_a_test_agrees_with_scipy(method, formula, statistic, direct):
    tables = run(method, formula)
    row = tables.get("Test", tables.get("Correlation")).iloc[0]
    same([row[statistic], row.p], [direct.statistic, direct.pvalue])
    if hasattr(direct, "confidence_interval"):
        same(row[["95% low", "95% high"]], direct.confidence_interval())


def test_estimates_say_what_they_compare():
    tables = run("welch", "cost ~ arm")
    assert tables["Test"].effect[0] == "arm = drug minus arm = placebo"
    same(tables["Test"].estimate[0], DRUG.mean() - PLACEBO.mean())
    drug = tables["Groups"].iloc[0]
    same(drug[["n", "mean", "sd"]], [len(DRUG), DRUG.mean(), DRUG.std()])
    same(drug[["95% low", "95% high"]], stats.ttest_1samp(DRUG, 0).confidence_interval())
    between = sum(len(ward) * (ward.mean() - D.cost.mean()) ** 2 for ward in WARDS)
    same(run("anova", "cost ~ ward")["Test"].estimate[0], between / ((D.cost - D.cost.mean()) ** 2).sum())


def test_without_a_formula_the_columns_are_the_arguments():
    for columns in (["cost", "arm"], ["arm", "cost"]):
        same(run("ttest_ind", None, D[columns])["Test"].t[0], stats.ttest_ind(DRUG, PLACEBO).statistic)
    wide = pd.DataFrame({"a": DRUG, "b": PLACEBO})
    same(run("ttest_ind", None, wide)["Test"].t[0], stats.ttest_ind(DRUG, PLACEBO).statistic)
    same(run("ttest_1samp", None, D[["cost"]].assign(m=110))["Test"].t[0], stats.ttest_1samp(D.cost, 110)[0])
    assert run("ols", None, D[["cost", "age", "arm"]])["text"] == run("ols", "cost ~ age + arm")["text"]
    three = D[["cost", "age", "before"]].assign(age=D.age.where(D.smoker))
    same(run("pearsonr", None, three)["Correlation"].r, three.corr().to_numpy()[np.triu_indices(3, 1)])


def agree(table, direct):
    same(table.coefficient, direct.params, 1e-6)
    same(table.se, direct.bse, 1e-6)
    same(table.p, direct.pvalues, 1e-5)
    same(table[["95% low", "95% high"]], direct.conf_int(), 1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "cost ~ age + arm + smoker",
        "cost ~ age * ward",
        "cost ~ (arm + ward):age + C(stage, Treatment(reference=2))",
        "cost ~ 0 + ward + arm:ward",
        "cost ~ arm * ward - arm:ward + Q('age') - 1",
        "cost ~ 1",
    ],
)
def test_a_linear_model_agrees_with_statsmodels(formula):
    tables, direct = run("ols", formula), smf.ols(formula, D).fit()
    agree(tables["Coefficients"], direct)
    assert dict(tables["Fit"].to_numpy())["R squared"] == pytest.approx(direct.rsquared, abs=1e-9)


def test_anova_of_a_model_agrees_with_statsmodels():
    formula = "cost ~ arm * ward + age"
    table = run("anova_lm", formula)["Type II sums of squares"]
    same(
        table.iloc[:, 1:],
        sm.stats.anova_lm(smf.ols(formula, D).fit(), typ=2).loc[[*table.term[:-1], "Residual"]],
    )


def test_logistic_and_poisson_models_agree_with_statsmodels():
    tables, direct = run("logit", "died ~ age + ward"), smf.logit("died ~ age + ward", D).fit(disp=False)
    agree(tables["Coefficients"], direct)
    same(tables["Coefficients"]["odds ratio"], np.exp(direct.params))
    fit = dict(tables["Fit"].to_numpy())
    same(
        [fit["p of likelihood ratio"], fit["McFadden's R squared"]],
        [direct.llr_pvalue, direct.prsquared],
        1e-5,
    )
    assert "those of arm = placebo" in run("logistic", "arm ~ age")["text"]
    direct = smf.poisson("visits ~ smoker + age", D, offset=D.log_years).fit(disp=False)
    agree(run("poisson", "visits ~ smoker + age + offset(log_years)")["Coefficients"], direct)


def test_survival_agrees_with_statsmodels():
    direct = smf.phreg("days ~ arm + age", D, status="died").fit()
    agree(run("cox", "Surv(days, died) ~ arm + age")["Coefficients"], direct)
    tables = run("kaplan_meier", "Surv(days, died) ~ arm")
    same(tables["Test"][["chi squared", "p"]].iloc[0], sm.duration.survdiff(D.days, D.died, D.arm))
    drug = D[D.arm == "drug"]
    curve = sm.SurvfuncRight(drug.days, drug.died)
    same(tables["Groups"].iloc[0, 1:4], [len(drug), drug.died.sum(), curve.quantile(0.5)])
    steps = tables["Survival"].query("group == 'arm = drug'")
    assert steps["events since"].sum() == drug.died.sum()
    other = stats.ecdf(stats.CensoredData.right_censored(drug.days, drug.died == 0)).sf
    same(steps.survival, other.evaluate(steps.time))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        same(steps["95% low"][:-1], other.confidence_interval(method="log-log").low.evaluate(steps.time[:-1]))


def test_columns_of_very_different_sizes_keep_their_effects():
    frame = D.assign(age=D.age * 1e15, before=D.before * 1e-6)
    direct = smf.ols("cost ~ age + before", D).fit()
    same(run("ols", "cost ~ age + before", frame)["Coefficients"].t, direct.tvalues)


def test_rows_with_a_missing_value_are_dropped_and_counted():
    frame = D.assign(age=D.age.where(D.index >= 7), ward=D.ward.where(D.index != 20), before=np.nan)
    tables = run("ols", "cost ~ age + ward", frame)
    assert "n = 232, after dropping 8 of 240" in tables["text"]
    agree(tables["Coefficients"], smf.ols("cost ~ age + ward", frame).fit())


def test_a_design_names_the_rows_behind_each_figure():
    frame = D.assign(age=D.age.where(D.index >= 7))
    design = methods.method_named("logit").design(Data(result_of(frame), "died ~ age + ward"))
    groups = {group.label: group.rows.tolist() for group in design.groups}
    assert groups["ward = Cardio"] == frame.query("ward == 'Cardio' and index >= 7").index.tolist()
    assert groups["died = 1"] == frame.query("died == 1 and index >= 7").index.tolist()
    assert [term.name for term in design.terms] == ["Intercept", "ward[T.ICU]", "ward[T.Renal]", "age"]
    assert design.residual_df == 233 - 4


ODD = D.assign(
    one=1,
    months=D.age * 12,
    old=(D.age > 60).astype(int),
    safe=D.died * (D.ward != "ICU"),
    rare=D.visits * (D.ward != "Cardio"),
    name=[f"p{at}" for at in D.index],
    huge=np.where(D.smoker, np.inf, 1),
    mixed=[1, "a"] * 120,
)


@pytest.mark.parametrize(
    ("method", "formula", "frame", "message"),
    [
        ("logit", "old ~ age + arm", ODD, "for .*age.*separation"),
        ("logit", "safe ~ age + ward", ODD, r"for ward\[T.ICU\]. The usual cause is separation"),
        ("poisson", "rare ~ ward", ODD, "ward.*separation"),
        ("cox", "Surv(days, safe) ~ ward + age", ODD, r"for ward\[T.ICU\]. The usual cause is separation"),
        ("ols", "cost ~ age + months", ODD, "months is collinear"),
        ("ols", "months ~ age", ODD, "exactly"),
        ("ols", "cost ~ one", ODD, "one is constant"),
        ("ols", "one ~ age", ODD, "one is constant"),
        ("ols", "cost ~ age + before", D.head(3), "Too few rows: 3 for 3"),
        ("ols", "cost ~ name", ODD, "name has 240 different values"),
        ("ols", "cost ~ arm * ward", D.query("ward != 'ICU' or arm == 'drug'"), "No row has arm"),
        ("ols", "cost ~ huge", ODD, "infinite"),
        ("ols", "cost ~ mixed", ODD, "mixes types"),
        ("ols", "ward ~ age", D, "ward must be a number"),
        ("ols", "cost ~ C(ward, 'Eye')", D, "no level Eye"),
        ("logit", "stage ~ age", D, "two values, and has 3"),
        ("poisson", "cost ~ age", D, "must be counts"),
        ("cox", "Surv(days, stage) ~ age", D, "1 or true"),
        ("cox", "days ~ age", D, r"Surv\(time, event\)"),
        ("welch", "cost ~ ward", D, "2 groups, and there are 3"),
        ("welch", "one ~ arm", ODD, "constant"),
        ("welch", None, D[["cost", "died"]], "give the formula cost ~ died"),
        ("shapiro", "~ cost", D.head(2), "Too few rows"),
        ("pearsonr", "one ~ age", ODD, "constant"),
        ("pearsonr", "cost ~ age", D.head(0), "no rows"),
        ("fisher", "ward ~ arm", D, "chi2_contingency"),
        ("chi2", None, pd.DataFrame({"yes": [5, 9], "no": [20, 14]}), "do not aggregate"),
        ("ridge", None, D, "no method ridge. Use one of: ttest_1samp"),
        ("ols", "cost ~ agee", D, "no column agee. The nearest: age"),
        ("ols", "cost ~ np.log(age)", D, r"cannot call np.log\(\)"),
        ("ols", "cost ~ age ** 2", D, r"unexpected \*\*"),
        ("ols", "cost ~ age +", D, "ends too soon"),
        ("ols", "cost ~ " + "(" * 500, D, "unexpected"),
        ("ols", "cost ~ .*.*.*.", D, "200 terms"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(method, formula, frame, message):
    with pytest.raises(ToolError, match=message):
        run(method, formula, frame)


def test_python_in_a_formula_or_a_column_name_is_only_text(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for formula in (f"cost ~ {code}", f"cost ~ I({code})", f"cost ~ C(ward, {code})", f"cost ~ {{{code}}}"):
        with pytest.raises(ToolError):
            run("ols", formula)
    frame = D[["cost", "age"]].rename(columns={"age": code})
    for formula in ("cost ~ .", f"cost ~ `{code}`"):
        same(run("ols", formula, frame)["Coefficients"].coefficient, smf.ols("cost ~ age", D).fit().params)
    assert not (tmp_path / "ran").exists()


def ask(analyst, sql, method, **more):
    return analyst.calls([("Stats", {"sql": sql, "method": method, **more})])[0]


def test_a_model_fits_a_frame_a_file_and_a_database_with_no_approval(analyst, project, recwarn):
    D.to_csv(project / "trial.csv", sep=";", decimal=",", index=False)
    D.to_sql("trial", connection := sqlite3.connect(":memory:"), index=False)
    a = analyst({"trial": D, "db": connection})
    for table, more in (("trial", {}), ("'trial.csv'", {}), ("trial", {"source": "db"})):
        told = ask(a, f"SELECT * FROM {table}", "ols", formula="cost ~ age + arm", **more)
        same([row[1] for row in told.rows], smf.ols("cost ~ age + arm", D).fit().params)
    assert "separation" in ask(a, "SELECT age > 60 AS old, age FROM trial", "logit").text
    assert not a.questions
    assert not [each for each in recwarn if "statsmodels" in f"{each.filename}{each.category}"]
    connection.close()


def test_its_figures_can_be_cited(analyst, server):
    call = calls("Stats", sql="SELECT cost, age FROM trial", method="pearsonr")
    r = D.cost.corr(D.age)
    server.script(call, says(f"The correlation is {r:.2f} in 240 people, and not 0.9137."))
    text = analyst({"trial": D}, citations=True).agent.run("Go").text
    assert text.count("not computed") == 1
    assert "0.9137 ⟦not computed⟧" in text


def test_it_is_refused_whatever_query_would_be(analyst, tmp_path):
    D.to_csv(outside := tmp_path / "outside.csv")
    a = analyst({"trial": D, "other": D}, deny=["Query(trial)"])
    assert ask(a, "SELECT cost FROM trial", "shapiro").status == "denied"
    assert ask(a, f"SELECT cost FROM '{outside}'", "shapiro").status == "denied"
    assert len(a.questions) == 1
    assert ask(a, "DELETE FROM other RETURNING cost", "shapiro").status == "error"


def test_it_never_fits_only_some_of_the_rows(analyst, monkeypatch):
    a, sql = analyst(), "SELECT range AS x FROM range(20002)"
    assert "n = 20002" in ask(a, sql, "ttest_1samp").text
    monkeypatch.setattr(methods, "MOST_ROWS", 20_001)
    assert "over 20,001 rows" in ask(a, sql, "ttest_1samp").text


def test_a_fit_stops_when_it_is_told_to():
    checks = []

    def check(*_):
        if len(checks) == 1:
            raise ToolError("stopped")
        checks.append(1)

    with pytest.raises(ToolError, match="stopped"):
        methods.analyse(result_of(D), methods.method_named("cox"), "Surv(days, died) ~ age", check)


@pytest.mark.parametrize(("hidden", "offered"), [("", True), ("statsmodels", False)])
def test_it_is_offered_if_the_libraries_are_installed_and_imports_neither(server, project, hidden, offered):
    server.script(says("Hello."))
    script = (
        f"import sys; sys.modules[{hidden!r}] = None\n"
        "from codeagent_jupyter import Agent\n"
        "Agent(namespace={}).run('Hi')\n"
        "assert not any(map(sys.modules.get, ('scipy', 'statsmodels', 'pandas', 'duckdb')))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert ("Stats" in [each["function"]["name"] for each in server.requests[0]["tools"]]) == offered
