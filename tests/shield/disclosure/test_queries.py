"""What is answered exactly, what is refused, and what the steps after grouping may see."""

import sqlite3

import pytest

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.shield.disclosure import checker, evidence
from codeagent_jupyter.shield.disclosure.release import tool_result

from .conftest import Asker

EVERYWHERE = """
SELECT sex, round(100.0 * count(*) / sum(count(*)) OVER (), 1) AS pct FROM patients GROUP BY sex ORDER BY pct DESC
SELECT CASE WHEN age < 40 THEN 'young' ELSE 'old' END AS band, count(*), avg(bmi) FROM patients GROUP BY band ORDER BY 1
SELECT sex, sum(bmi) / sum(age), avg(bmi / age), count(DISTINCT ward) FROM patients GROUP BY 1 ORDER BY 1
SELECT sex, avg(CASE WHEN hiv THEN 1.0 ELSE 0 END), count(*) FILTER (WHERE age > 65) FROM patients GROUP BY 1 ORDER BY 1
SELECT hiv, count(*) AS n FROM patients GROUP BY hiv HAVING count(*) > 10 ORDER BY n DESC LIMIT 1
WITH t AS (SELECT pid, sum(fee) AS paid FROM visits GROUP BY pid) SELECT sex, avg(paid) FROM patients LEFT JOIN t USING (pid) GROUP BY 1 ORDER BY 1
SELECT sex, count(DISTINCT p.pid), avg(fee) FROM patients p JOIN visits v ON v.pid = p.pid GROUP BY 1 ORDER BY 1
SELECT bmi > (SELECT avg(bmi) FROM patients) AS heavy, count(*) FROM patients GROUP BY 1 ORDER BY 1
SELECT count(*) FROM patients p WHERE NOT EXISTS (SELECT 1 FROM visits v WHERE v.pid = p.pid AND kind = 'lab')
SELECT avg(age) FROM patients WHERE pid IN (SELECT pid FROM visits WHERE kind = 'lab')
SELECT avg((SELECT count(*) FROM visits v WHERE v.pid = p.pid)) FROM patients p
SELECT floor, avg(bmi) FROM patients JOIN wards USING (ward) WHERE floor < 3 GROUP BY floor ORDER BY 1
SELECT q, avg(bmi) FROM (SELECT bmi, ntile(4) OVER (ORDER BY bmi) AS q FROM patients) t GROUP BY q ORDER BY q
SELECT avg(gap) FROM (SELECT fee - lag(fee) OVER (PARTITION BY pid ORDER BY fee) AS gap FROM visits) t
SELECT 'F' AS s, avg(age) FROM patients WHERE sex = 'F' UNION ALL SELECT 'all', avg(age) FROM patients
SELECT avg(x) FROM (SELECT bmi AS x FROM patients UNION ALL SELECT fee FROM visits) t
WITH m AS (SELECT sex, avg(bmi) AS b FROM patients GROUP BY sex) SELECT count(*) FROM patients JOIN m USING (sex) WHERE bmi > b
SELECT substr(CAST(admitted AS TEXT), 1, 7) AS m, sum(count(*)) OVER (ORDER BY substr(CAST(admitted AS TEXT), 1, 7)) FROM patients GROUP BY 1 ORDER BY 1
SELECT count(*) FROM (SELECT bmi - avg(bmi) OVER (PARTITION BY sex) AS d, avg(age) OVER () AS a FROM patients) t WHERE d > a / 20
SELECT * FROM wards ORDER BY ward
""".strip().splitlines()  # noqa: E501

IN_DUCKDB = """
SELECT date_trunc('quarter', admitted), count(*), median(cost) FROM patients GROUP BY ALL ORDER BY ALL
SELECT corr(age, bmi), regr_slope(bmi, age), stddev(bmi), quantile_cont(bmi, 0.25), median(admitted) FROM patients
SELECT sex, sum(hiv), count_if(age > 50), bool_or(hiv), avg(hiv::int) FROM patients GROUP BY sex ORDER BY sex
SELECT avg(TIMESTAMP '2024-01-01' - admitted), median(TIMESTAMP '2024-01-01' - admitted) FROM patients
SELECT sex, hiv, count(*) FROM patients GROUP BY ROLLUP (sex, hiv) ORDER BY ALL
SELECT kind, count(*) FROM (FROM visits QUALIFY row_number() OVER (PARTITION BY pid ORDER BY fee) = 1) GROUP BY 1 ORDER BY 1
""".strip().splitlines()  # noqa: E501


def _is_exact(ask, sql):
    release, bare = ask(sql), ask.bare(sql)
    assert release.is_whole, release.notes
    assert bare
    assert release.told.rows == [
        tuple(pytest.approx(each, rel=1e-12) if type(each) is float else each for each in row) for row in bare
    ]


@pytest.mark.parametrize("sql", EVERYWHERE)
def test_an_ordinary_question_gets_the_exact_answer(ask, sql):
    _is_exact(ask, sql)


@pytest.mark.parametrize("sql", IN_DUCKDB)
def test_and_so_does_one_in_duckdbs_own_words(ask_frames, sql):
    _is_exact(ask_frames, sql)


@pytest.mark.parametrize(
    "figures",
    [
        "count(*), sum(hiv), avg(bmi), count_if(age > 50), min(bmi)",
        "stddev(bmi - 26), var_pop(age + 1e9), variance(cost) FILTER (sex = 'F'), corr(bmi, age)",
    ],
)
def test_a_large_table_gives_the_same_in_one_pass(ask_frames, frames, monkeypatch, figures):
    sql = f"SELECT ward, {figures} FROM patients GROUP BY 1"
    slow = ask_frames(sql + " ORDER BY 1")
    for module in (checker, evidence):
        monkeypatch.setattr(module, "EXACT_ROWS", 0)
    quick = Asker(frames, dict(frames), None)(sql + " ORDER BY 1")
    assert quick.told.rows == [pytest.approx(row) for row in slow.told.rows]
    assert quick.true.rows == [pytest.approx(row, nan_ok=True) for row in slow.true.rows]
    assert quick.marks == slow.marks


def test_a_large_sqlite_table_keeps_labels_of_each_type_apart(ask, monkeypatch):
    if not isinstance(ask.variables[ask.source], sqlite3.Connection):
        pytest.skip("Only there can a column have several types.")
    for module in (checker, evidence):
        monkeypatch.setattr(module, "EXACT_ROWS", 0)
    labels = ["1", "'1'", "1.5", "'1.5'", "-1", "NULL", "'NULL'", "''"]
    cases = " ".join(f"WHEN {at} THEN {label}" for at, label in enumerate(labels))
    rows = f"SELECT CASE age % {len(labels)} {cases} END AS label, bmi - 26 AS x FROM patients"
    _is_exact(ask, f"SELECT label, count(*), avg(x) FROM ({rows}) t GROUP BY 1 ORDER BY 1")


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT * FROM patients", "never rows"),
        ("SELECT pid, avg(fee) FROM visits GROUP BY pid", "never rows"),
        ("SELECT max(age) OVER () FROM patients LIMIT 1", "never rows"),
        ("SELECT avg(top) FROM (SELECT first_value(age) OVER () AS top FROM patients)", "one person's value"),
        ("SELECT avg(top) FROM (SELECT max(age) OVER (ORDER BY pid) AS top FROM patients)", "window"),
        ("SELECT avg(m) FROM (SELECT avg(age) OVER (PARTITION BY ward) AS m FROM patients)", "held back"),
        ("SELECT (SELECT age FROM patients ORDER BY age DESC LIMIT 1)", "subquery"),
        ("SELECT (SELECT max(p.age)) FROM patients p", "own columns"),
        ("SELECT floor FROM wards WHERE ward IN (SELECT ward FROM patients WHERE age > 100)", "person key"),
        (
            "SELECT floor FROM wards w WHERE EXISTS (FROM patients p WHERE p.ward = w.ward AND hiv)",
            "person key",
        ),
        ("SELECT floor FROM wards SEMI JOIN patients USING (ward)", "person key"),
        ("SELECT floor, (SELECT count(*) FROM patients p WHERE p.ward = w.ward) FROM wards w", "GROUP BY"),
        ("SELECT floor FROM wards JOIN patients USING (ward)", "never rows"),
        ("SELECT * FROM range(200) LIMIT (SELECT age FROM patients LIMIT 1)", "LIMIT"),
        ("SELECT * FROM (VALUES ((SELECT age FROM patients LIMIT 1)))", "constants"),
        ("SELECT arg_max(ward, age) FROM patients", "one person's value"),
        ("SELECT list(age) FROM patients", "one person's value"),
        ("SELECT any_value(age) FROM patients", "one person's value"),
        ("SELECT max(age, 3) FROM patients", "one plain value"),
        ("SELECT quantile(age, [0, 1]) FROM patients", "column of its own"),
        ("SELECT max(name) FROM patients", "identifier"),
        ("SELECT left(name, 7), count(*) FROM patients GROUP BY 1", "identifier"),
        ("SELECT (SELECT name), count(*) FROM patients GROUP BY 1", "identifier"),
        ("SELECT count(*) FROM patients GROUP BY patients", "column"),
        ("SELECT avg(age) FROM patients WHERE random() < 0.5", "whole table"),
        ("SELECT avg(age) FROM patients USING SAMPLE 10", "whole table"),
        ("SUMMARIZE patients", "DescribeData"),
        ("PIVOT patients ON ward USING count(*)", "FILTER"),
        ("SELECT avg(age) FROM (SELECT age FROM patients UNION ALL SELECT floor FROM wards)", "each side"),
        ("SELECT max(CAST(p AS TEXT)) FROM patients p", "Name each column"),
        ("SELECT avg(codeagent_0) FROM patients", "Choose another"),
        ("SELECT avg(agee) FROM patients", "nearest column is age"),
        ("SELECT avg(sex) FROM patients", "avg(VARCHAR)"),
    ],
)
def test_a_refusal_says_how_to_ask(ask_frames, sql, advice):
    with pytest.raises(ToolError) as raised:
        ask_frames(sql)
    assert advice in str(raised.value)


def test_sqlite_gives_no_bare_column_of_a_group(ask):
    with pytest.raises(ToolError, match=r"(?i)group by"):
        ask("SELECT bmi, max(age) FROM patients")


def test_having_order_and_limit_see_only_what_is_released(ask):
    assert ask.rows("SELECT ward FROM patients GROUP BY ward HAVING count(*) < 5") == []
    assert ask.rows("SELECT sex FROM patients GROUP BY sex HAVING max(age) > 100") == []
    assert ask.rows("SELECT ward FROM patients GROUP BY ward ORDER BY ward DESC LIMIT 1") == [("D",)]
    assert ask.rows("SELECT floor FROM wards WHERE floor + 100 = (SELECT max(age) FROM patients)") == []


def test_a_window_gives_each_row_the_released_figure(ask, frames):
    release = ask("SELECT avg(top) FROM (SELECT max(age) OVER () AS top FROM patients) t")
    assert release.told.rows == [(int(frames["patients"].age.nlargest(5).iloc[-1]),)]
    assert release.true.rows == [(103,)]


def test_what_is_computed_from_a_held_figure_is_held_and_never_wrong(ask):
    by_ward = "(SELECT ward, count(*) AS n FROM patients GROUP BY ward) t"
    assert ask.rows(f"SELECT count(*), avg(n), min(n) FROM {by_ward}") == [(None, None, None)]
    assert ask.value("SELECT coalesce(sum(cost), 0) FROM patients") is None
    with pytest.raises(ToolError, match="held back"):
        ask("SELECT count(*) FROM patients WHERE cost > (SELECT avg(cost) FROM patients)")


def test_a_share_is_of_the_whole_total(ask):
    rows = ask.rows(
        "SELECT ward, 100.0 * count(*) / sum(count(*)) OVER () FROM patients GROUP BY 1 ORDER BY 1"
    )
    assert rows == [("A", None), ("B", 25), ("C", 25), ("D", 25)]


def test_the_model_gets_the_release_and_the_user_the_truth(ask_frames):
    result = tool_result(ask_frames("SELECT ward, count(*) AS n FROM patients GROUP BY 1 ORDER BY 1"))
    assert "A | (held back)" in result.value
    assert "ICU" not in f"{result.value}{result.artifacts}"
    full = result.full.artifacts[0]["payload"]
    assert full["rows"][-1] == ["ICU", 1]
    assert full["marks"] == [
        [0, 1, "held", "a total would give away another cell"],
        [4, 0, "held", "fewer than 5 people"],
        [4, 1, "held", "fewer than 5 people"],
    ]


def test_a_categorical_type_does_not_list_its_values(ask_frames, frames):
    ask_frames.variables["patients"] = frames["patients"].astype({"ward": "category"})
    result = tool_result(ask_frames("SELECT ward, avg(bmi) FROM patients GROUP BY 1"))
    assert "ICU" not in f"{result.value}{result.artifacts}"
    with pytest.raises(ToolError) as raised:
        ask_frames("SELECT avg(ward) FROM patients")
    assert "ICU" not in str(raised.value)


def test_rows_for_a_fit_come_with_their_people(ask):
    def fetch(checker):
        return (rows := checker.rows()), checker.engine.run(rows.query, 10_000).rows

    rows, cells = ask.using("SELECT name, fee FROM patients JOIN visits USING (pid)", fetch)
    assert len({person for _, _, person in cells}) == 400
    assert ([each.identifiers for each in rows.traces], rows.keys) == ([{"name"}, set()], 1)


def test_a_table_of_labels_alone_is_not_mistaken_for_near_sets(ask_frames, frames):
    labels = frames["patients"].assign(old=lambda df: df.age > 50, late=lambda df: df.pid % 3 == 0)[1:]
    ask_frames.variables["patients"] = labels = labels[["sex", "old", "late", "ward"]]
    ask_frames.shield.protect("patients", labels)
    for by in ("ward", "ward, sex", "ward, old", "sex, old, late"):
        assert ask_frames(f"SELECT {by}, count(*) FROM patients GROUP BY {by}").is_whole


def test_iqr_is_checked_as_two_quartiles(ask, frames):
    if type(ask.variables["db"]).__module__ == "sqlite3":
        pytest.skip("SQLite has no quantiles")
    patients = frames["patients"]
    low, high = patients.bmi[patients.sex == "F"].quantile([0.25, 0.75])
    assert ask.value("SELECT iqr(bmi) FILTER (WHERE sex = 'F') FROM patients") == pytest.approx(high - low)
    assert ask.value("SELECT iqr(bmi) FROM patients WHERE pid < 50006") is None


def test_a_function_that_sqlite_lacks_gets_advice(ask):
    if not isinstance(ask.variables["db"], sqlite3.Connection):
        pytest.skip("The others have it")
    with pytest.raises(ToolError, match="dataframe"):
        ask("SELECT stddev(bmi) FROM patients")
