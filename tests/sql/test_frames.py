"""Query with no source: frames by name, and files by path."""

import datetime
import decimal
import gc
import threading
import weakref

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codeagent_jupyter.sql import files
from codeagent_jupyter.sql.engines import local
from codeagent_jupyter.sql.results import MAX_ROWS

SALES = {"region": ["north", "south", "north"], "cost": [1.5, 2.0, 4.5]}
BY_REGION = "select region, sum(cost) from sales group by 1 order by 1"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_frame_is_a_table_and_needs_no_approval(analyst, make):
    asking = analyst({"sales": make(SALES)})
    told = asking.query(BY_REGION)
    assert told.rows == [["north", 6.0], ["south", 2.0]]
    assert "north | 6.0" in told.text
    assert not asking.questions


def test_frames_of_three_libraries_join_to_each_other_and_to_files(analyst, project):
    (project / "tax.csv").write_text("region,tax\nnorth,2\nsouth,3\n")
    for year in (2020, 2021):
        pd.DataFrame({"region": ["north"], "year": [year]}).to_parquet(project / f"y{year}.parquet")
    variables = {
        "sales": pd.DataFrame(SALES),
        "heads": pl.DataFrame({"region": ["north"], "head": ["N"]}),
        "sizes": pa.table({"region": ["north"], "size": [10]}),
    }
    told = analyst(variables).query(
        "select head, size, year, sum(sales.cost * tax.tax) from sales join heads using (region) "
        "natural join sizes join 'tax.csv' using (region) join read_parquet('y*.parquet') using (region) "
        "group by all order by year"
    )
    assert told.rows == [["N", 10, 2020, 12.0], ["N", 10, 2021, 12.0]]


def test_a_series_is_a_table_with_its_index(analyst):
    counts = pd.DataFrame(SALES).region.value_counts()
    asking = analyst({"counts": counts, "bare": pl.Series([1, 2]), "array": pa.array([3])})
    counted, bare, array = asking.queries(["from counts", "select sum(value) from bare", 'from "array"'])
    assert (counted.names, counted.rows) == (["region", "count"], [["north", 2], ["south", 1]])
    assert (bare.rows, array.rows) == ([[3]], [[3]])


def test_an_index_is_a_column_where_it_means_something(analyst):
    frame = pd.DataFrame(SALES)
    variables = {
        "named": frame.set_index("region"),
        "kept": frame.set_index("region", drop=False),
        "dated": frame.set_axis(pd.date_range("2024-01-01", periods=3)),
        "levels": frame.set_index([[1, 1, 2], "region"]),
        "filtered": frame[frame.region == "north"][["region"]],
    }
    *whole, distinct, numbers = analyst(variables).queries(
        [
            *(f"from {name}" for name in variables),
            "select distinct * from filtered",
            "select index from filtered",
        ]
    )
    assert [told.names for told in whole] == [
        ["region", "cost"],
        ["region", "cost"],
        ["index", "region", "cost"],
        ["level_0", "region", "cost"],
        ["region"],
    ]
    assert (distinct.rows, numbers.rows) == ([["north"]], [[0], [2]])


def test_repeated_numeric_and_nested_column_names(analyst):
    variables = {
        "twice": pd.DataFrame([[1, 2, 3, 4, 5]], columns=["a", "a", "A", "a_1", ""]),
        "years": pd.DataFrame({2020: [1], 2021: [5]}),
        "nested": pd.DataFrame(SALES).groupby("region").agg({"cost": ["min", "max"]}),
        "arrow": pa.table([[1], [2]], names=["x", "x"]),
    }
    twice, own, years, nested, arrow = analyst(variables).queries(
        [
            "from twice",
            "select a_1 from twice",
            'select "2021" - "2020" from years',
            "select region, cost_max from nested order by 1",
            "select x_1 from arrow",
        ]
    )
    assert (twice.names, twice.rows) == (["a", "a_2", "A_3", "a_1", "column4"], [[1, 2, 3, 4, 5]])
    assert '"a_2"' in twice.text.splitlines()[0]
    assert (own.rows, years.rows, arrow.rows) == ([[4]], [[4]], [[2]])
    assert nested.rows == [["north", 4.5], ["south", 2.0]]


def test_every_pandas_type_can_be_read(analyst):
    frame = pd.DataFrame(
        {
            "period": pd.PeriodIndex(["2020-01", None], freq="M"),
            "band": pd.cut([1, np.nan], [0, 2]),
            "sparse": pd.arrays.SparseArray([1, 0]),
            "nullable": pd.array([1, None], "Int64"),
            "nan": [0.5, np.nan],
            "single": np.array([0.1, np.inf], "float32"),
            "money": [decimal.Decimal("1.10"), None],
            "day": [datetime.date(2020, 1, 2), None],
            "instant": pd.to_datetime(["2020-01-01 00:00:00.123456789", None]),
            "mixed": [1, "a"],
            "lists": [[1, 2], None],
            "big": [2**62, 1],
        }
    )
    assert analyst({"frame": frame}).query("from frame").rows == [
        [
            *("2020-01", "(0, 2]", 1, 1, 0.5, 0.1, "1.10", "2020-01-02", "2020-01-01 00:00:00.123456789"),
            *("1", "[1, 2]", str(2**62)),
        ],
        [None, None, 0, None, None, "inf", None, None, None, "a", None, 1],
    ]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00", "+05:30"])
def test_days_are_those_of_the_frames_time_zone(analyst, zone):
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=1, tz=zone)})
    variables = {"local": frame, "arrow": pa.table(frame), "utc": frame.set_index("at").tz_convert("UTC")}
    *own, mixed = analyst(variables).queries(
        f'select year(a."at") from {tables}' for tables in ("local a", "arrow a", "utc a", "local a, utc")
    )
    assert [told.rows for told in own] == [[[2024]], [[2024]], [[2023]]]
    assert mixed.rows == [[2023]] and "UTC" in mixed.text


def test_one_odd_value_far_down_an_object_column_is_not_lost(analyst):
    values = pd.Series([1] * 5_003, dtype=object)
    values[2_502] = 1.5
    assert analyst({"odd": values}).query("select sum(value) from odd").rows == [[5_003.5]]


def test_none_of_the_users_code_runs(analyst):
    ran = []

    class Thing:
        def __str__(self):
            ran.append("str")
            return "thing"

        __repr__ = __str__

    class Own(pd.DataFrame):
        @property
        def iloc(self):
            ran.append("iloc")
            return super().iloc

    frame = Own({"thing": [Thing()], "inside": [[Thing()]], "n": [1]})
    objects = pl.DataFrame({"thing": pl.Series([Thing(), None], dtype=pl.Object)})
    asking = analyst({"frame": frame, "objects": objects})
    ran.clear()
    told, polars = asking.queries(["from frame", "from objects"])
    assert told.rows == [["<Thing>", "['<Thing>']", 1]]
    assert polars.rows == [["<object>"], [None]]
    assert not ran


def test_a_query_that_names_few_columns_gives_what_bare_duckdb_gives(analyst):
    sales = pd.DataFrame({**SALES, "units": [3, 1, 2], "tags": ["a,b", "c", None]})
    texts = [
        "select count(*) from sales",
        "select count(distinct s) from sales s",
        "select count(*) from sales a natural join sales b",
        "select x, y from sales t(x, y) order by all",
        "select max(columns('cost|units')) from sales",
        "select #3 from sales order by 1",
        "select * exclude (tags) replace (units * 2 as units) from sales order by all",
        "pivot (select region, cost from sales) on region using sum(cost)",
        "unpivot (select cost, units from sales limit 1) on cost, units",
        "select column_name, max from (summarize sales) order by 1",
        "select units / 2, units // 2, -units % 2, 2 ** units from sales order by 1",
        "select region from sales qualify row_number() over (order by cost) = 1 order by 1",
        "select quantile_cont(cost, 0.25), median(units), mode(region), arg_max(region, cost) from sales",
        "select count(*) filter (where cost > 1.9), round(corr(cost, units), 6), var_pop(units) from sales",
        "select tags.upper(), string_split(tags, ',')[1], regexp_extract(tags, '(.),', 1) from sales",
        "select strftime(date '2024-01-31' + interval 1 month, '%d/%m'), date_diff('day', date '2024-01-01', "
        "date '2024-03-01'), dayofweek(date '2024-01-07'), log(100), ln(1)",
        "select unnest(string_split(tags, ',')) from sales order by 1",
        "select sum(u) from sales, unnest([units, 1]) t(u)",
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select sum(i) from n",
        "with sales as (select cost * 2 c from sales) select sum(sales.c) from sales",
        "select region, sum(units) from sales group by rollup (region) order by 1 nulls first",
        "select a.units, b.units from sales a asof join sales b on a.cost > b.cost order by all",
        "(select units from sales order by 1 limit 1) union all (select 9) order by 1 desc",
        "select count(*) from range(5) r, sales where r.range < units",
        "select list_sum(list_transform([units], lambda v: v + 1)), {'a': units}.a from sales order by 1",
        "select string_agg(region, '''' order by cost desc) from SALES -- a comment\n;",
    ]
    bare = duckdb.connect().register("sales", sales)
    for sql, told in zip(texts, analyst({"sales": sales}).queries(texts), strict=True):
        assert told.rows == [list(row) for row in bare.sql(sql).fetchall()], sql


def test_a_long_result_is_cut_and_says_so(analyst):
    told, exact = analyst().queries(["from range(100000000)", f"from range({MAX_ROWS})"])
    assert (len(told.rows), told.table["total_rows"]) == (MAX_ROWS, None)
    assert f"More than 10,000 rows, of which these are the first {MAX_ROWS}" in told.text
    assert exact.table["total_rows"] == MAX_ROWS


def test_rows_past_the_first_page_are_counted_unless_they_are_too_large(analyst):
    counted, large = analyst().queries(["from range(900)", "select repeat('x ', 50000) from range(900)"])
    assert (len(counted.rows), counted.table["total_rows"]) == (MAX_ROWS, 900)
    assert f"900 rows, of which these are the first {MAX_ROWS}" in counted.text
    assert f"More than {MAX_ROWS} rows" in large.text


def test_a_wide_result_is_cut_and_says_so(analyst):
    told = analyst({"wide": pd.DataFrame(np.zeros((1, 300)))}).query("from wide")
    assert (len(told.names), told.table["total_columns"]) == (100, 300)
    assert "200 more columns" in told.text


def test_a_frame_is_not_kept_or_seen_after_its_query(analyst):
    variables = {"sales": pd.DataFrame({"cost": (costs := np.arange(3.0))}, copy=False)}
    asking, reference = analyst(variables), weakref.ref(costs)
    assert asking.query("select sum(cost) from sales").rows == [[3.0]]
    del variables["sales"], costs
    gc.collect()
    assert reference() is None
    assert asking.query("from codeagent_table_0").status == "error"


def test_a_glob_that_takes_too_long_is_given_up_once(analyst, monkeypatch):
    searches, over = [], threading.Event()
    monkeypatch.setattr(local, "SEARCH_SECONDS", 0.05)
    monkeypatch.setattr(files, "find_files", lambda *given: searches.append(given) or over.wait(30))
    assert "smaller folder" in analyst().query("from '**/*.csv'").text
    over.set()
    assert len(searches) == 1


def test_an_error_names_the_nearest_table_or_column(analyst):
    asking = analyst(
        {"sales": pd.DataFrame({"unit cost": [1]}), "shop": duckdb.connect(), "other": duckdb.connect()}
    )
    table, column, elsewhere, file, syntax = asking.queries(
        ["from sale", "select unit_cost from sales", "from orders", "from 'gone.csv'", "select from where"]
    )
    assert "nearest is sales" in table.text
    assert 'nearest column is "unit cost"' in column.text
    assert "codeagent" not in column.text
    assert "source='shop'" in elsewhere.text and "source='other'" in elsewhere.text
    assert "no such file" in file.text
    assert "duckdb dialect" in syntax.text
    assert "nearest is shop" in asking.query("select 1", "shops").text
