"""Each rule, in each engine. See `hospital` for the people."""

import numpy as np
import pandas as pd
import pytest

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.shield.disclosure import evidence
from codeagent_jupyter.sql.engine import ResultTooLarge

HIV = "CASE WHEN hiv THEN 1 ELSE 0 END"


@pytest.fixture(params=["by person", "by bucket"])
def ask(ask, request, monkeypatch):
    """The cheap bounds for large tables must give the same verdicts."""
    if request.param == "by bucket":
        monkeypatch.setattr(evidence, "EXACT_ROWS", 0)
    return ask


def kinds(release):
    return {cell: kind for cell, (kind, _) in release.marks.items()}


def test_a_figure_rests_on_k_people(ask, frames):
    assert ask.value("SELECT avg(bmi) FROM patients WHERE pid < 50004") is None
    expected = frames["patients"].bmi[10:15].mean()
    assert ask.value("SELECT avg(bmi) FROM patients WHERE pid BETWEEN 50010 AND 50014") == pytest.approx(
        expected
    )


def test_nobody_reads_like_a_few(ask):
    for form in ("SELECT count(*) FROM patients WHERE {}", "SELECT sex FROM patients WHERE {} GROUP BY sex"):
        assert ask.text(form.format("age = 103")) == ask.text(form.format("age = 104"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT avg(fee) FROM visits WHERE kind = 'dialysis'",
        "SELECT avg(age) FROM patients JOIN visits USING (pid) WHERE kind = 'dialysis'",
        "WITH old AS (SELECT * FROM patients WHERE age > 100) SELECT avg(bmi) FROM old, wards",
        "SELECT avg(b.bmi) FROM patients a, patients b WHERE b.age > 100",
        "SELECT avg(bmi) FROM ("
        + " UNION ALL ".join(["SELECT bmi FROM patients WHERE age > 100"] * 6)
        + ") t",
        "SELECT avg(bmi) FROM (SELECT bmi FROM patients ORDER BY age DESC LIMIT 4) t",
    ],
)
def test_repeated_rows_are_still_one_person(ask, sql):
    assert ask.value(sql) is None


def test_each_aggregate_counts_the_rows_that_contribute(ask):
    [row] = ask.rows(
        "SELECT count(*), avg(bmi) FILTER (WHERE age > 100), sum(CASE WHEN age > 100 THEN bmi ELSE 0 END), "
        "avg(CASE WHEN pid < 50003 THEN bmi END), sum(bmi * (age - age % 100)), "
        "count(nullif(age, 103)) FROM patients"
    )
    assert row == (400, None, None, None, None, None)


def test_a_flag_needs_k_yeses_and_k_noes_or_none(ask):
    sql = "SELECT sum({}) FROM patients WHERE ward = '{}'"
    assert [ask.value(sql.format(HIV, ward)) for ward in "ABD"] == [None, 6, 0]
    assert ask.value(sql.format(f"1 - {HIV}", "A")) is None
    assert ask.value(sql.format("CASE WHEN hiv THEN 2 ELSE 1 END", "A")) is None


@pytest.mark.parametrize(
    "value",
    [
        "bmi + CASE WHEN age > 100 THEN bmi ELSE 0 END",
        "CASE WHEN age > 100 THEN bmi ELSE 1000 END",
        "bmi + bmi * (age - age % 100)",
        "coalesce(nullif(age, 103), 50)",
        "bmi + coalesce(w, 0)",
    ],
)
def test_no_expression_weights_one_person(ask, value):
    rows = "patients LEFT JOIN (SELECT 103 AS a, 7 AS w) v ON age = a"
    assert ask.value(f"SELECT sum({value}) FROM {rows}") is None
    assert ask.value(f"WITH t AS (SELECT {value} AS x FROM {rows}) SELECT sum(x) FROM t") is None


@pytest.mark.parametrize("value", ["CAST(0.1 AS DOUBLE PRECISION)", "1700000000"])
def test_a_mean_of_one_value_is_given_unless_a_few_have_another(ask, value):
    sql = f"SELECT avg({value} + floor(age / 100.0)) FROM patients"
    assert ask.value(sql) is None
    assert float(ask.value(f"{sql} WHERE ward = 'B'")) == pytest.approx(0.1 if "." in value else 1.7e9)


def test_no_join_weights_one_person(ask):
    twice = "(SELECT 103 AS a UNION ALL SELECT 103) v"
    assert ask.value(f"SELECT sum(bmi) FROM patients LEFT JOIN {twice} ON age = a") is None


def test_a_percentage_is_a_count(ask):
    assert ask.value("SELECT avg(100 * CAST(hiv AS INTEGER)) FROM patients") == pytest.approx(3.5)
    assert ask.value("SELECT count(*) FROM patients WHERE hiv AND ward <> 'A'") is None


def test_a_count_of_distinct_people_is_a_flag(ask):
    sql = "SELECT count(DISTINCT CASE WHEN {} THEN pid END) FROM visits WHERE pid < 50300"
    assert ask.value(sql.format("pid > 50001")) is None
    assert ask.value(sql.format("pid >= 50010")) == 290


def test_a_dominated_sum_is_held_back(ask, frames):
    held = ask("SELECT sum(cost), avg(cost), sum(-cost) FROM patients")
    assert held.told.rows == [(None, None, None)]
    assert "one or two people" in held.notes[0]
    expected = frames["patients"].query("ward == 'B'").cost.sum()
    assert ask.value("SELECT sum(cost) FROM patients WHERE ward = 'B'") == pytest.approx(expected)


def test_dominance_is_by_person_and_not_by_row(ask):
    weighted = "CASE WHEN pid = 50007 THEN 1 ELSE 0 END"
    assert ask.value(f"SELECT count(*) FROM visits WHERE {weighted} = 1") is None
    rows = "(SELECT fee * fee * fee * fee AS x FROM visits WHERE kind = 'dialysis' OR fee < 12) t"
    assert "one or two people" in ask.text(f"SELECT sum(x) FROM {rows}")


def test_an_extreme_becomes_the_kth_persons_value_and_says_so(ask, frames):
    release = ask("SELECT max(cost), min(bmi) FROM patients")
    patients = frames["patients"]
    assert release.told.rows == [(patients.cost.nlargest(5).iloc[-1], patients.bmi.nsmallest(5).iloc[-1])]
    assert release.true.rows == [(patients.cost.max(), patients.bmi.min())]
    assert kinds(release) == {(0, 0): "replaced", (0, 1): "replaced"}
    assert "replaced" in release.notes[0]
    rows = frames["visits"].query("fee < 80.01")
    highest = rows.groupby("pid").fee.max().nlargest(5).iloc[-1]
    assert ask.value("SELECT max(fee) FROM visits WHERE fee < 80.01") == highest


def test_an_extreme_of_a_small_group_is_not_its_other_end(ask):
    assert ask.value("SELECT max(bmi) FROM patients WHERE pid < 50005") is None


def test_the_extreme_of_text_is_a_label(ask):
    assert ask.rows("SELECT min(ward), max(ward || CAST(bmi AS TEXT)) FROM patients") == [("A", None)]


def test_an_outer_quantile_is_an_extreme(ask, frames):
    if "sqlite" in type(ask.variables["db"]).__module__:
        pytest.skip("SQLite has no quantiles")
    quantile = "percentile_cont({}) WITHIN GROUP (ORDER BY cost)".format
    cost = frames["patients"].cost
    [row] = ask.rows(f"SELECT {quantile(0.5)}, {quantile(0.999)} FROM patients")
    assert row == (pytest.approx(cost.median()), cost.nlargest(5).iloc[-1])


def test_a_label_is_shared_by_k_people(ask):
    assert ask.rows("SELECT DISTINCT ward FROM patients ORDER BY 1") == [("A",), ("B",), ("C",), ("D",)]
    assert ask.rows("SELECT DISTINCT kind FROM visits ORDER BY 1") == [("gp",), ("lab",), ("scan",)]


def test_a_hidden_group_takes_another_with_it_for_good(ask):
    sql = "SELECT ward, count(*) FROM patients GROUP BY ward ORDER BY ward"
    release = ask(sql)
    assert release.told.rows == [("A", None), ("B", 100), ("C", 100), ("D", 100)] == ask.rows(sql)
    assert release.true.rows == [("A", 99), ("B", 100), ("C", 100), ("D", 100), ("ICU", 1)]
    assert kinds(release) == {(0, 1): "held", (4, 0): "held", (4, 1): "held"}
    assert ask.value("SELECT count(*) FROM patients WHERE ward = 'A'") is None


def test_a_group_with_no_values_takes_no_other_with_it(ask):
    rows = ask.rows("SELECT sex, avg(CASE WHEN sex = 'F' THEN bmi END) FROM patients GROUP BY 1 ORDER BY 1")
    assert [mean is None for _, mean in rows] == [False, True]


def test_a_hidden_group_takes_only_one_other_with_it(ask):
    means = [mean for _, mean in ask.rows("SELECT ward, avg(bmi) FROM patients GROUP BY 1 ORDER BY 1")]
    assert [each is None for each in means] == [True, False, False, False]


def test_no_line_of_a_crosstab_has_just_one_hidden_cell(ask):
    rows = ask.rows("SELECT ward, sex, count(*) FROM patients GROUP BY 1, 2")
    held = [(ward, sex) for ward, sex, count in rows if count is None]
    assert held
    assert all({(ward, "F"), (ward, "M")} <= set(held) for ward, _ in held)


@pytest.mark.parametrize(
    "second",
    [
        "SELECT sum(bmi) FROM patients WHERE age < 100",
        "SELECT avg(2 * bmi) FROM patients WHERE pid > 50003",
        "SELECT sum(CASE WHEN age < 100 THEN bmi END) FROM patients",
        "SELECT sum(bmi) FROM patients, wards WHERE age < 100",
        "SELECT sum(b) FROM (SELECT pid, max(bmi) AS b FROM patients WHERE age < 100 GROUP BY pid) t",
    ],
)
def test_nearly_the_same_people_are_not_released_twice(ask, second):
    total = ask.value("SELECT sum(bmi) FROM patients")
    assert ask.value(second) is None
    assert ask.value("SELECT sum(bmi) FROM patients") == pytest.approx(total)
    assert ask.value("SELECT sum(age) FROM patients WHERE age < 100") is not None
    assert ask.value("SELECT sum(bmi) FROM patients WHERE pid >= 50005") is not None


def test_sets_of_one_size_are_told_apart(ask):
    assert ask.value("SELECT sum(bmi) FROM patients WHERE pid BETWEEN 50010 AND 50109") is not None
    assert ask.value("SELECT sum(bmi) FROM patients WHERE pid BETWEEN 50011 AND 50110") is None
    assert ask.value("SELECT sum(bmi) FROM patients WHERE pid BETWEEN 50210 AND 50309") is not None


def test_one_persons_rows_cannot_be_subtracted(ask):
    assert ask.value("SELECT sum(fee) FROM visits") is not None
    assert ask.value("SELECT sum(fee) FROM visits WHERE kind <> 'dialysis'") is None


def test_the_size_of_a_table_counts_as_released(ask):
    assert ask.value("SELECT count(*) FROM patients WHERE age < 100") is None


def test_groups_do_not_add_up_to_nearly_a_total(ask):
    ask("SELECT sum(bmi) FROM patients")
    sums = [row[1] for row in ask.rows("SELECT ward, sum(bmi) FROM patients WHERE age < 100 GROUP BY 1")]
    assert sums.count(None) == 2


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (1, 2, 3, 4, 0), (1, 2, 0, 3, 4)])
def test_nor_do_parts_that_are_asked_for_one_by_one(ask, order):
    tests = ["1 = 1", *(f"ward = '{ward}'" for ward in "ABCD")]
    sums = [ask.value(f"SELECT sum(bmi) FROM patients WHERE {tests[at]}") for at in order]
    assert [each is None for each in sums] == [False] * 4 + [True]


def test_overlapping_groups_of_one_query_are_compared(ask):
    limits = "(SELECT 100 AS top UNION ALL SELECT 200) v"
    rows = ask.rows(f"SELECT top, sum(bmi) FROM patients JOIN {limits} ON age < top GROUP BY top")
    assert None in [total for _, total in rows]


def test_an_engines_error_is_masked(ask):
    failing = "SELECT avg(CAST(name AS INTEGER) + abs(-9223372036854775807 - age / age)) FROM patients"
    with pytest.raises(ToolError) as raised:
        ask(failing.replace("CAST(name AS INTEGER)", "CASE WHEN CAST(name AS INTEGER) > 0 THEN 1 ELSE 0 END"))
    assert "withholds" in str(raised.value)
    assert "Person" not in str(raised.value)


def test_a_mean_is_held_back_beside_one_whose_values_differ_for_one_person(ask, frames):
    ages = frames["patients"].age.tolist()
    assert ask.value("SELECT sum(age) FROM patients") == sum(ages)
    assert ask.value("SELECT sum(12 * (age % 100)) FROM patients") is None
    assert ask.value("SELECT sum(12 * age) FROM patients") == 12 * sum(ages)
    assert ask.value("SELECT sum(age % 70 + 1) FROM patients") == sum(age % 70 + 1 for age in ages)


def test_so_is_a_sum_in_which_one_row_is_swapped_for_another_of_the_same_person(ask):
    fees = "SELECT sum(fee) FROM visits WHERE kind <> 'dialysis' OR fee {}"
    assert ask.value(fees.format("< 70.1")) is not None
    assert ask.value(fees.format("> 79.9")) is None


def test_the_model_cannot_tell_that_the_true_rows_were_too_large(ask, monkeypatch):
    def too_large(*_):
        raise ResultTooLarge("Too large")

    sql = "SELECT ward, avg(bmi) FROM patients GROUP BY ward ORDER BY ward"
    before = dict(ask.rows(sql))
    monkeypatch.setattr("codeagent_jupyter.shield.disclosure.checker.Checker._true", too_large)
    assert dict(ask.rows(sql)) == pytest.approx(before)


def with_amounts(ask_frames, people, amounts):
    ask_frames.variables["df"] = frame = pd.DataFrame({"pid": people, "x": amounts})
    ask_frames.shield.protect("df", frame)


def test_rounding_does_not_decide_whether_two_people_make_up_nine_tenths(ask_frames):
    amounts = np.array([4.2, 4.5, 6.6, 8.4, 0.6, 2.7, *[0.03, 0.57, 0.21, 0.39, 0.3] * 2])
    random = np.random.default_rng(0)
    people = np.array([0, 0, 0, 1, 1, 1, *range(2, 12)])
    for order in (random.permutation(len(people)) for _ in range(6)):
        with_amounts(ask_frames, people[order], amounts[order])
        assert "one or two people" in ask_frames.text("SELECT sum(x) FROM df")


def test_nor_does_it_pass_for_an_edit_in_other_units(ask_frames):
    amounts = np.random.default_rng(0).uniform(1, 9, (40, 3))
    amounts[:3] = (0.1, 0.2, -0.3), (1.1, 2.2, -3.3), (0.7, 0.1, -0.8)
    with_amounts(ask_frames, np.repeat(range(40), 3), amounts.ravel())
    for factor in (1, 12, 7):
        assert ask_frames.value(f"SELECT sum({factor} * x) FROM df") == pytest.approx(factor * amounts.sum())


@pytest.mark.parametrize("label", ["paid < 99", "paid < 15"], ids=["one group", "two"])
def test_a_mean_of_peoples_own_sums_is_given_again_when_one_rounds_to_zero(ask_frames, label):
    amounts = np.random.default_rng(0).uniform(1, 9, (40, 3))
    sql = f"SELECT {label}, avg(paid) FROM (SELECT pid, sum(x) AS paid FROM df GROUP BY pid) GROUP BY 1"
    for own in ((0.1, 0.2, -(0.1 + 0.2)), (0.1, -(0.1 + 0.2), 0.2)):
        amounts[0] = own
        with_amounts(ask_frames, np.repeat(range(40), 3), amounts.ravel())
        assert ask_frames(sql).is_whole


def test_too_much_evidence_is_refused_with_advice(ask_frames, monkeypatch):
    monkeypatch.setattr("codeagent_jupyter.sql.engine.MAX_RESULT_CHARACTERS", 1_000)
    with pytest.raises(ToolError, match="fewer figures"):
        ask_frames("SELECT sex, avg(bmi) FROM patients GROUP BY sex")
