"""Query in real JupyterLab."""

from playwright.sync_api import expect

from tests.support.model_server import calls, says

SETUP = """\
import sqlite3
shop = sqlite3.connect(":memory:")
shop.executescript("create table orders as select 'north' region, 4.5 cost union select 'south', 2")"""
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
    assert notebook.value("shop.execute('pragma query_only').fetchone()[0]") == "0"
