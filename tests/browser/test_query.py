"""Query in real JupyterLab."""

from playwright.sync_api import expect

from tests.support.model_server import call, calls, says

SETUP = """\
import sqlite3
shop = sqlite3.connect(":memory:")
shop.executescript("create table orders as select 'north' region, 4.5 cost union select 'south', 2")"""
LONG = """\
import pandas as pd
long = pd.DataFrame({"n": range(12_000), "half": 0.5})
long.to_csv("long.csv", index=False)
wide = sqlite3.connect(":memory:")
wide.execute(f"create table t ({', '.join(f'c{n:03}' for n in range(400))})")"""
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


def test_a_query_is_drawn_as_sql_and_a_table_and_jupyters_stop_cancels_one(lab):
    sql = "SELECT region, sum(cost) AS total\nFROM orders\nGROUP BY region"
    lab.model.script(calls("Query", sql=ENDLESS, source="shop"))
    lab.model.script(calls("Query", sql=sql, source="shop"), says("North leads."))
    notebook = lab.open(SETUP, "%%agent\nCount for ever", "%%agent\nWhich region leads?")
    notebook.run(0)
    notebook.run(1)
    expect(notebook.live(1).locator("code .ca-keyword").first).to_have_text("with")
    expect(notebook.live(1)).to_contain_text("Running")
    notebook.interrupt()
    notebook.wait_until_idle()
    notebook.run(2)
    expect(notebook.finished(2)).to_contain_text("North leads.")
    expect(notebook.finished(2).locator("table")).to_contain_text("4.5")
    notebook.finished(2).locator("summary").first.click()
    expect(notebook.finished(2).locator(".ca-call")).to_contain_text("GROUP BY region")

    # A long result sorts and pages over all of its rows, with missing values last.
    long = "select range as n, nullif(range * 1.5, 0) as cost from range(950)"
    lab.model.script(calls("Query", sql=long), says("Listed."))
    notebook.run(2)
    place = notebook.finished(2)
    expect(place).to_contain_text("Listed.")
    notebook.button("Last page").click()
    expect(place.locator("tbody td").first).to_have_text("800")
    for first in ("1", "949"):
        place.locator(".ca-sort").nth(1).click()
        expect(place.locator("tbody td").first).to_have_text(first)
    notebook.button("Last page").click()
    expect(place.locator("tbody tr").last).to_contain_text("0null")
    assert "1423.5" not in str(notebook.save()) + str(lab.model.requests)
    assert notebook.value("shop.execute('pragma query_only').fetchone()[0]") == "0"

    # So do DescribeData's tables. One that is too long to hold runs its query again, and says so.
    notebook.execute(LONG)
    looks = [call("DescribeData", at, name=name) for at, name in enumerate(("long", "long.csv", "wide"))]
    cut = call("Query", 3, sql="select n from long")
    lab.model.script(says(*looks, cut, finish="tool_calls"), says("Described."))
    notebook.run(2)
    expect(place).to_contain_text("Described.")
    for at, (column, top, rows, is_cut) in enumerate(
        [
            (0, "11999", "of 12,000 rows", False),
            (0, "11999", "5 of 12,000 rows", True),
            (1, "c399", "of 400 rows", False),
            (0, "11999", "200 of 12,000 rows", True),
        ]
    ):
        table = place.locator(".ca-table").nth(at)
        for direction in ("ascending", "descending"):
            table.locator(".ca-sort").nth(column).click()
            expect(table.locator("thead th").nth(column)).to_have_attribute("aria-sort", direction)
        expect(table.locator("tbody td").nth(column)).to_have_text(top)
        expect(table.locator(".ca-pager")).to_contain_text(rows)
        expect(table.get_by_text("From a new run of the query")).to_have_count(int(is_cut))
        expect(table.locator(".ca-partial")).to_have_count(0)
    table.locator(".ca-sort").click()
    expect(table.locator(".ca-pager")).to_contain_text("of over 10,000 rows")
    table.get_by_title("Last page").click()
    expect(table.locator("tbody td").last).to_have_text("11999")
    table.get_by_title("Previous page").click()
    expect(table.locator(".ca-pager")).to_contain_text("11,800 of 12,000 rows")
