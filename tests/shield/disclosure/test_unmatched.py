"""Subtraction between figures whose people cannot be matched, as after a key was dropped."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codeagent_jupyter.shield.disclosure import evidence

ROWS = 6_000
CAP = "made['cost'] = made.cost.clip(upper=1000)"
DROP = "made = made[made.cost < 1000]"
QUESTIONS = {
    "a filter": "SELECT avg(cost) FROM {} WHERE floor = 0",
    "250 groups": "SELECT avg(cost) FROM {} GROUP BY day ORDER BY day LIMIT 1",
}


def stays(rows_each=1):
    """The first person's costs stand out."""
    random, number = np.random.default_rng(0), np.arange(ROWS)
    person = number // rows_each
    cost = np.where(person == 0, 5_000, random.uniform(100, 900, ROWS).round(2))
    columns = {"cost": cost, "bmi": random.normal(26, 4, ROWS), "day": person % 250, "floor": person % 3}
    return pd.DataFrame({"patient_id": person + 50_000, **columns})


def figure(bench, sql, **source):
    told = bench.call("Query", sql=sql, **source).splitlines()
    assert told[0] == "Result:", told
    return None if told[2] == "(held back)" else float(told[2])


@pytest.fixture(params=["short", "long"])
def length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(evidence, "EXACT_ROWS", 100)


@pytest.mark.usefixtures("length")
@pytest.mark.parametrize("sql", QUESTIONS.values(), ids=QUESTIONS)
@pytest.mark.parametrize("edit", [CAP, DROP], ids=["capped", "dropped"])
@pytest.mark.parametrize("has_key", [True, False], ids=["the key is dropped", "no key"])
def test_an_outlier_is_followed_into_a_frame_whose_rows_hash_differently(bench, sql, edit, has_key):
    bench.variables["stays"] = stays() if has_key else stays().drop(columns="patient_id")
    bench.command("protect stays")
    assert figure(bench, "SELECT avg(cost) FROM stays")
    assert figure(bench, sql.format("stays"))
    bench.run(f"made = stays[['cost', 'bmi', 'day', 'floor']].assign(bmi=stays.bmi * 2)\n{edit}")
    assert figure(bench, sql.format("made")) is None


@pytest.fixture
def fetched(bench, project, length):
    """A database with ten rows to a person, its mean by floor, and the frame `made` of its rows."""
    with closing(sqlite3.connect(project / "stays.db", check_same_thread=False)) as connection:
        stays(10).to_sql("stays", connection, index=False)
        bench.variables["db"] = connection
        bench.command("protect db")
        told = bench.call("Query", sql="SELECT count(*), avg(cost) FROM stays GROUP BY floor", source="db")
        assert "held back" not in told.lower()
        bench.run("import pandas as pd\nmade = pd.read_sql('SELECT * FROM stays', db)")
        yield bench


@pytest.mark.parametrize(("edit", "asked"), [(CAP, "avg(cost)"), (DROP, "avg(cost)"), (DROP, "count(*)")])
def test_and_from_a_database_into_a_frame(fetched, edit, asked):
    fetched.run(edit)
    assert figure(fetched, f"SELECT {asked} FROM made WHERE floor = 0") is None


def test_the_same_figure_or_a_far_one_is_given_from_the_frame(fetched):
    true = stays(10).query("floor == 0")
    assert figure(fetched, "SELECT avg(cost) FROM made WHERE floor = 0") == pytest.approx(true.cost.mean())
    fetched.run("made['cost'] = made.cost.clip(upper=400)")
    capped = true.cost.clip(upper=400).mean()
    assert figure(fetched, "SELECT avg(cost) FROM made WHERE floor = 0") == pytest.approx(capped)


RECODINGS = {
    "as text": "made['patient_id'] = made.patient_id.astype(str)",
    "with a prefix": "made['patient_id'] = 'P' + made.patient_id.astype(str)",
    "renumbered": "made['patient_id'] = made.patient_id - 50_000",
    "in part": "made['patient_id'] = made.patient_id.where(made.day < 240, -made.patient_id)",
}


@pytest.mark.usefixtures("length")
@pytest.mark.parametrize("recoding", RECODINGS.values(), ids=RECODINGS)
@pytest.mark.parametrize(("edit", "asked"), [(CAP, "avg(cost)"), (DROP, "count(*)")], ids=["mean", "count"])
@pytest.mark.parametrize("rows_each", [1, 4])
def test_and_after_the_key_is_recoded(bench, recoding, edit, asked, rows_each):
    bench.variables["stays"] = stays(rows_each)
    bench.command("protect stays")
    sql = f"SELECT {asked} FROM {{}} GROUP BY floor ORDER BY floor LIMIT 1"
    given = figure(bench, sql.format("stays"))
    bench.run(f"made = stays.copy()\n{recoding}")
    assert figure(bench, sql.format("made")) == pytest.approx(given)
    bench.run(edit)
    assert figure(bench, sql.format("made")) is None


def test_and_where_the_person_keeps_some_rows(bench):
    bench.variables["stays"] = stays(10)
    bench.command("protect stays")
    assert figure(bench, "SELECT avg(cost) FROM stays")
    bench.run("made = stays[9:].astype({'patient_id': str})")
    assert figure(bench, "SELECT avg(cost) FROM made") is None


@pytest.mark.parametrize(("edit", "asked"), [(CAP, "avg(cost)"), (DROP, "count(*)")], ids=["mean", "count"])
def test_and_after_the_rows_of_a_table_with_no_key_are_rounded(bench, edit, asked):
    bench.variables["stays"] = stays().drop(columns="patient_id")
    bench.command("protect stays")
    sql = f"SELECT {asked} FROM {{}} GROUP BY floor ORDER BY floor LIMIT 1"
    assert figure(bench, f"SELECT {asked} FROM stays")
    assert figure(bench, sql.format("stays"))
    bench.run(f"made = stays.assign(cost=stays.cost.round())\n{edit}")
    assert figure(bench, sql.format("made")) is None


@pytest.mark.usefixtures("length")
@pytest.mark.parametrize(
    "rows", [stays(), stays(4), stays()[["cost", "bmi", "day", "floor"]]], ids=list("14n")
)
def test_and_from_a_file_into_a_frame(bench, project, rows):
    rows.to_csv(project / "stays.csv", index=False)
    bench.command("protect stays.csv")
    assert figure(bench, "SELECT count(*) FROM 'stays.csv' WHERE floor = 0")
    bench.run(f"import pandas as pd\nmade = pd.read_csv('stays.csv').drop(columns='bmi')\n{DROP}")
    assert figure(bench, "SELECT count(*) FROM made WHERE floor = 0") is None


@pytest.mark.parametrize("cleaning", ["pass", "stays['patient_id'] = stays.patient_id.astype(str)"])
def test_two_parts_of_nearly_one_size_are_both_given(bench, cleaning):
    bench.variables["stays"] = stays()
    bench.command("protect stays")
    bench.run(f"{cleaning}\none, other = stays[:2_002], stays[2_002:4_002]")
    assert figure(bench, "SELECT count(*) FROM one") == 2_002
    assert figure(bench, "SELECT count(*) FROM other") == 2_000


def test_a_key_that_was_made_text_is_still_matched(bench):
    bench.variables["stays"] = stays(10)
    bench.command("protect stays")
    assert figure(bench, "SELECT avg(cost) FROM stays")
    bench.run("made = stays.astype({'patient_id': str})[stays.bmi > 16]")
    assert figure(bench, "SELECT avg(cost) FROM made") == pytest.approx(
        stays(10).query("bmi > 16").cost.mean()
    )


def test_two_parts_of_a_lazy_frame_are_both_given(bench):
    bench.variables["stays"] = pl.from_pandas(stays()[1:]).lazy()
    bench.command("protect stays")
    bench.run("import polars as pl\none, other = (stays.filter(pl.col('floor') == at) for at in (0, 1))")
    assert figure(bench, "SELECT count(*) FROM one") == 1_999
    assert figure(bench, "SELECT count(*) FROM other") == 2_000


def test_groups_of_nearly_one_size_are_given_again_from_the_frame(bench):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        stays()[1:].astype({"floor": str}).to_sql("stays", connection, index=False)
        bench.variables["db"] = connection
        bench.command("protect db")
        sql = "SELECT count(*) FROM {} GROUP BY floor ORDER BY floor LIMIT 1"
        assert figure(bench, sql.format("stays"), source="db") == 1_999
        bench.run("import pandas as pd\nmade = pd.read_sql('SELECT * FROM stays', db)")
        assert figure(bench, sql.format("made")) == 1_999
        bench.run("made = made[made.patient_id != 50_003]")
        assert figure(bench, sql.format("made")) is None


@pytest.mark.usefixtures("length")
@pytest.mark.parametrize("order", [1, -1])
def test_a_count_of_distinct_people_is_compared_with_one_from_a_row_to_a_person(bench, order):
    bench.variables |= {"stays": stays(4), "people": stays(4).drop_duplicates("patient_id")}
    bench.command("protect stays people")
    counts = ["count(*) FROM people WHERE", "count(DISTINCT patient_id) FROM stays WHERE cost < 1000 AND"]
    first, second = (f"SELECT {each} floor = 0" for each in counts[::order])
    assert figure(bench, first) in (499, 500)
    assert figure(bench, second) is None
    assert figure(bench, second.replace("floor = 0", "day >= 100")) == 900
