"""The code of a Query or Stats call gives what the call gave."""

import ast
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy

from codeagent_jupyter.sql.stats.methods import METHODS


def last_value(cells, variables):
    *body, last = ast.parse("\n".join(cells)).body
    exec(compile(ast.Module(body, []), "cell", "exec"), names := dict(variables))
    assert not any(names[name] is not value for name, value in variables.items())
    return eval(compile(ast.Expression(last.value), "cell", "eval"), names)


@pytest.fixture
def sources(project):
    sales = pd.DataFrame({"shop": ["a", "a", "b:c"], "total": [1.5, 2.0, 4.0]})
    sales.to_csv("sales.csv", index=False)
    sales.to_parquet("sales.parquet")
    sales.to_excel("sales.xlsx", sheet_name="Q2", index=False)
    with duckdb.connect("shop.duckdb") as database:
        database.execute("CREATE TABLE t AS FROM sales")
    engine, times = (
        sqlalchemy.create_engine("sqlite:///shop.db"),
        pd.to_datetime(["2024-01-01 23:30"], utc=True),
    )
    with closing(sqlite3.connect("shop.db")) as lite, duckdb.connect() as duck:
        sales.to_sql("t", lite, index=False)
        duck.execute("CREATE TABLE t AS FROM sales")
        yield {
            "sales": sales,
            "by_shop": sales.groupby("shop").total.sum(),
            "polar": pl.from_pandas(sales),
            "zoned": pd.DataFrame({"t": times.tz_convert("Asia/Tokyo")}),
            "rows": 3,
            "lite": lite,
            "duck": duck,
            "engine": engine,
        }
    engine.dispose()


def test_queries_of_every_source(analyst, sources):
    grouped = "SELECT shop, sum(total) AS total FROM {} GROUP BY shop ORDER BY shop"
    tables = ("sales", "SALES", "by_shop", "polar", "'sales.csv'", "'sales.parquet'", "'sales.xlsx#Q2'")
    queries = [{"sql": grouped.format(table)} for table in tables]
    queries += [
        {"sql": grouped.format("t"), "source": each} for each in ("lite", "duck", "shop.db", "shop.duckdb")
    ]
    queries += [{"sql": "SELECT total, ' :c' AS \"a b\" FROM t WHERE shop LIKE '%:c'", "source": "engine"}]
    queries += [{"sql": "SELECT day(t) AS d FROM zoned"}, {"sql": 'SELECT "index", \'\\"""\' FROM sales'}]
    one = analyst(**sources)
    for query in queries:
        (table,) = one.ask(("Query", query)).artifacts
        (cell,) = one.kept()
        assert "codeagent" not in cell
        assert last_value([cell], sources).to_numpy().tolist() == table["payload"]["rows"], cell
    assert one.kept("1") == [f'import duckdb\n\nduckdb.sql("""\n{queries[0]["sql"]}\n""").df()']


def test_a_file_that_needed_repair_gets_no_code_that_would_read_it_wrongly(analyst, caplog):
    Path("sales.csv").write_text("shop,total\na,1\nb,2\nc,4\nTotal,7\n")
    one = analyst()
    assert one.ask(("Query", {"sql": "SELECT sum(total) FROM 'sales.csv'"})).artifacts[0]["payload"][
        "rows"
    ] == [[7]]
    assert [cell["cell_type"] for cell in one.exported()] == ["markdown"] * 3
    assert "was repaired" in caplog.text


ANALYSES = [
    ("ttest_1samp", "y", "y ~ 0.5"),
    ("ttest_1samp", "y, 1 AS mu", None),
    *((method, "y, x", None) for method in ("ttest_rel", "wilcoxon", "ttest_ind", "normaltest")),
    *((method, "arm, y", None) for method in ("welch", "mannwhitneyu", "shapiro")),
    *((method, "*", "y ~ ward") for method in ("f_oneway", "kruskal", "levene")),
    ("scipy.stats.ttest_ind", "*", "y ~ dead"),
    ("chi2_contingency", "arm, ward", None),
    ("fisher_exact", "*", "arm ~ dead"),
    *((method, "x, y, days", None) for method in ("pearsonr", "spearmanr", "kendalltau")),
    ("ols", "y, x, ward", None),
    ("ols", 'y, x AS "the x", ward', "y ~ `the x` * C(ward, Treatment('q'))"),
    ("anova_lm", "y, arm, ward", "y ~ arm * ward"),
    ("logit", "arm, x, dead", "arm ~ ."),
    ("poisson", "n, arm, ln(days) AS t", "n ~ arm + offset(t)"),
    ("phreg", "*", "Surv(days, dead) ~ arm + x"),
    ("kaplan_meier", "days, dead, arm", None),
]


def test_every_method_of_stats(analyst):
    assert {method for method, *_ in ANALYSES} >= METHODS.keys()
    random = np.random.default_rng(1)
    trial = pd.DataFrame(
        {"x": random.normal(size=80), "y": random.normal(size=80), "days": random.exponential(size=80)}
        | {
            "arm": random.choice(["b", "a"], 80),
            "dead": random.integers(0, 2, 80),
            "n": random.poisson(3, 80),
        }
        | {"ward": pd.Categorical(random.choice(["p", "q", "r"], 80), ["r", "unused", "q", "p"])}
    )
    trial.loc[3, "y"] = None
    one = analyst(trial=trial)
    for method, columns, formula in ANALYSES:
        told = one.ask(
            ("Stats", {"sql": f"SELECT {columns} FROM trial", "method": method, "formula": formula})
        )
        rows = [row for item in told.artifacts if item["kind"] == "table" for row in item["payload"]["rows"]]
        figures = [value for row in rows for value in row[1:] if value is not None]
        given = last_value(one.kept(), {"trial": trial}).to_numpy(float).ravel()
        assert np.isfinite(given).sum() >= 2
        for value in given[np.isfinite(given)]:
            assert np.isclose(figures, value, rtol=1e-4, atol=1e-12).any(), (method, value, figures)


@pytest.mark.parametrize(("zone", "day"), [("+05:30", 2), ("+05:45", 1), ("-05:00", 2)])
def test_days_at_a_fixed_offset_are_those_that_query_gave(analyst, server, zone, day):
    one = analyst(zoned=pd.DataFrame({"t": pd.date_range("2024-01-02 00:10", periods=1, tz=zone)}))
    one.ask(("Query", {"sql": "SELECT day(t) * 100 + minute(t) AS n, t FROM zoned"}))
    number = last_value(one.kept(), one.variables).n[0]
    assert number // 100 == day and f"{number} |" in server.tool_results()[-1]
