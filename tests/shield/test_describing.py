import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.shield.disclosure import profiles
from tests.shield.disclosure.conftest import hospital
from tests.support.model_server import says


def line(told, column):
    return next(each for each in told.splitlines() if each.startswith(f"- {column} ("))


@pytest.fixture
def ward(bench):
    frames = hospital()
    patients = frames["patients"]
    patients["postcode"] = [f"LS{n % 9} {n % 7}A{'BCD'[n % 3]}" for n in range(399)] + ["none given!"]
    patients["seen"] = patients.admitted.dt.strftime("%d/%m/%Y")
    patients.loc[:1, "bmi"] = np.nan
    patients["ldl"] = np.where(patients.index < 37, np.nan, patients.cost / 100)
    bench.variables.update(frames)
    bench.command("protect patients visits")
    return bench


def test_it_gives_what_cleaning_needs_and_no_value(ward):
    patients = ward.variables["patients"]
    told = ward.call("DescribeData", name="patients")
    assert "400 rows x 12 columns" in told
    assert "'AA9 9AA' (~400) and others" in line(told, "postcode")
    assert "'99/99/9999' (~400)" in line(told, "seen")
    assert line(told, "name").endswith("identifier): none missing; patterns 'Aa999a' (~400)")
    assert line(told, "pid").endswith("person key): none missing")
    assert "missing for fewer than 5 people" in line(told, "bmi")
    assert "about 40 missing" in line(told, "ldl")
    assert "'B' (~100)" in line(told, "ward")
    costs = sorted(patients.cost)
    assert f"range {costs[4]} to {costs[-5]}" in line(told, "cost")
    assert not [each for each in ("ICU", "9876543", "103", "given", "398", "363", "Person0") if each in told]


def test_it_leaves_the_ledger_to_later_questions(ward):
    ward.call("DescribeData", name="patients")
    for sql in (
        "SELECT avg(cost), avg(age) FROM patients WHERE age < 100",
        "SELECT count(*) FROM patients WHERE ldl IS NULL AND age < 100",
    ):
        assert "held back" not in ward.call("Query", sql=sql).lower()


@pytest.mark.parametrize("exact_cells", [0, 10**9], ids=["large", "small"])
def test_it_counts_people_and_not_rows(ward, monkeypatch, exact_cells):
    monkeypatch.setattr(profiles, "EXACT_CELLS", exact_cells)
    visits = ward.variables["visits"]
    heavy = pd.DataFrame({"pid": 50_007, "kind": "dialysis", "fee": 5000.0, "dose": np.nan}, range(600))
    visits = ward.variables["visits"] = pd.concat([visits.assign(dose=visits.fee), heavy], ignore_index=True)
    ward.command("protect visits")
    told = ward.call("DescribeData", name="visits")
    assert "People are counted by pid" in told
    assert "dialysis" not in told and "5000" not in told
    for column in ("fee", "dose"):
        assert f"to {visits.groupby('pid')[column].max().nlargest(5).iloc[-1]}" in line(told, column)
    assert "missing for fewer than 5 people" in line(told, "dose")


def test_a_long_table_gives_its_labels_from_a_sample(bench):
    count = 300_000
    bench.variables["long"] = pd.DataFrame({"site": np.where(np.arange(count) < 4, "rare", "common")})
    bench.variables["long"]["arm"] = np.tile(["a", "b"], count // 2)
    bench.command("protect long")
    told = bench.call("DescribeData", name="long")
    assert "in a sample of one in 3" in told and "'common' (~" in told and "rare" not in told


def test_what_code_made_hides_repeated_values_and_names(ward):
    ward.run(
        "made = patients.assign(top=patients.cost.max(), where=patients.ward[0], decade=patients.age // 10)\n"
        "made['rate'] = made.groupby('ward').hiv.transform('mean')\n"
        "wide = patients.pivot(index='pid', columns='ward', values=['cost', 'age'])\n"
        "one = patients[patients.age > 100]\n"
        "ages = patients.age"
    )
    made, wide, one, ages = (ward.call("DescribeData", name=n) for n in ("made", "wide", "one", "ages"))
    assert "ICU" not in made + wide + one and "98765" not in made + wide + one
    assert "range" in line(made, "cost") and "'B' (~100)" in line(made, "ward")
    assert "0.02" not in line(made, "rate") and "labels" in line(made, "decade")
    assert "named after values" in wide
    assert "fewer than 5 people" in one and line(one, "age") == "- age (bigint, quasi-identifier)"
    assert line(ages, "age") == line(made, "age") and "range 2" in ages


def test_search_and_wide_tables(bench):
    values = np.random.default_rng(0).normal(size=(30, 1_000))
    bench.variables["genes"] = pd.DataFrame(values).add_prefix("gene_")
    bench.command("protect genes")
    assert len(bench.call("DescribeData", name="genes")) < 2_000
    told = bench.call("DescribeData", name="genes", search="gene_77")
    assert told.count("range") == 11 + 1 and "gene_779" in told


def test_a_file_by_tool_and_by_mention(bench, project):
    hospital()["patients"].to_csv(project / "rows.csv", index=False)
    bench.command("protect rows.csv")
    told = bench.call("DescribeData", name="rows.csv")
    assert "FROM 'rows.csv'" in told and "'B' (~100)" in told
    assert "ICU" not in told and "Person0" not in told
    bench.turn(says("Seen."), prompt="Look at @rows.csv")
    assert told in bench.server.requests[-1]["messages"][-1]["content"]
    assert "A | 100" in bench.call("Aggregate", name="rows.csv", by=["ward"]).replace(
        " (with rarer values)", ""
    )


def test_a_small_file_is_described_by_mention_too(bench, project):
    hospital()["patients"][:12].to_csv(project / "few.csv", index=False)
    bench.command("protect few.csv")
    bench.turn(says("Seen."), prompt="Look at @few.csv")
    assert "12 rows x 9 columns, protected" in bench.server.requests[-1]["messages"][-1]["content"]


def test_connections_and_lazy_frames_give_their_schema_alone(bench):
    patients, connection = hospital()["patients"], duckdb.connect()
    connection.from_df(patients.astype({"ward": "category"})).create("patients")
    connection.execute("CREATE TABLE few AS FROM patients LIMIT 3")
    bench.variables.update(db=connection, lazy=pl.from_pandas(patients.astype({"ward": "category"})).lazy())
    assert "ICU" in bench.call("DescribeData", name="db") and "3 rows" in bench.finished.value
    bench.command("protect db lazy")
    told = bench.call("DescribeData", name="db")
    assert "pid bigint, person key" in told and "ICU" not in told and "3 rows" not in told
    told = bench.call("DescribeData", name="lazy", search="name")
    assert "not computed" in told and line(told, "name") == "- name (string, identifier)"


def test_what_is_open_is_described_as_usual(shielded):
    shielded.run(
        "import pandas as pd; planets = pd.DataFrame({'planet': ['Mars', 'Venus'], 'moons': [2, 0]})"
    )
    assert "Venus" in shielded.call("DescribeData", name="planets")


def test_an_unknown_name_lists_no_variable_that_code_named(ward):
    ward.run("globals()[patients.ward[0]] = 1")
    assert "ICU" not in ward.call("DescribeData", name="nothing")


def aggregated(bench, name, **arguments):
    bench.call("Aggregate", name=name, **arguments)
    return next(each for each in bench.finished.artifacts if each["kind"] == "table")["payload"]["rows"]


def test_aggregate_gives_the_figures_of_pandas(shielded):
    expected = (
        shielded.variables["patients"].groupby(["site", "sex"]).bmi.agg(["count", "mean", "std", "median"])
    )
    rows = aggregated(shielded, "patients", column="bmi", by=["site", "sex"])
    assert [tuple(row[:2]) for row in rows] == list(expected.index)
    assert np.allclose([row[2:] for row in rows], expected, rtol=1e-12)


def test_aggregate_puts_every_row_in_a_band_period_or_pool(ward):
    firsts = {"age": "under 30", "cost": "under 200", "admitted": "up to 2023-01", "seen": "any"}
    for column, first in (firsts | {"ward": "A (with rarer values)"}).items():
        rows = aggregated(ward, "patients", by=[column])
        assert rows[0][0] == first
        assert min(count for _, count in rows) >= 5 and sum(count for _, count in rows) == 400
    assert aggregated(ward, "patients", by=["cost"])[-1][0] == "800 and over"


def test_aggregate_holds_back_what_query_would_and_shows_it_to_the_user(ward):
    assert "one or two people" in ward.call("Aggregate", name="patients", column="cost", by=["sex"])
    assert ward.finished.unsent[0]["payload"]["marks"][0][2] == "held"
    for arguments in ({"by": ["name"]}, {"column": "pid"}, {"column": "ward"}, {"column": "cots"}):
        ward.call("Aggregate", name="patients", **arguments)
        assert ward.finished.status == "error"


def test_aggregate_and_stats_in_a_database_file(bench, project):
    patients = hospital()["patients"]
    with sqlite3.connect(project / "h.db") as connection:
        patients.to_sql("patients", connection, index=False)
    connection.close()
    bench.command("protect h.db")
    expected = patients.groupby("sex").bmi.agg(["count", "mean", "std"])
    rows = aggregated(bench, "patients", source="h.db", column="bmi", by=["sex"])
    assert np.allclose([row[1:] for row in rows], expected, rtol=1e-12)
    assert len(aggregated(bench, "patients", source="h.db", by=["admitted"])) == 12
    assert "n = 400" in bench.call(
        "Stats", sql="SELECT bmi, sex FROM patients", method="welch", source="h.db"
    )
    assert "ICU" not in bench.call(
        "Stats", sql="SELECT bmi, ward FROM patients", method="anova", source="h.db"
    )


def test_a_refused_fit_reaches_the_user_alone(ward):
    told = ward.call("Stats", sql="SELECT age, ward FROM patients", method="anova")
    assert "Merge rare labels" in told and "ICU" not in str(ward.server.requests)
    assert "ward = ICU" in str(ward.finished.unsent)
