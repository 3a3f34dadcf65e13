"""An analysis with Scratch in real JupyterLab."""

import pytest
from playwright.sync_api import expect

from codeagent_jupyter.scratch.support import obstacle
from tests.support.model_server import adds, calls, says
from tests.support.sidebar import Sidebar

FILES = {
    "north.csv": b"Month,Sales\n2026-01,10\n2026-02,20\n",
    "south.csv": b"month;sales\n2026-01;1,5\n2026-02;2,5\n",
    "east.csv": "month,sales,note\n2026-01,3,café\n2026-02,n.a.,\n".encode("latin-1"),
    "west.csv": b"Exported on Monday\nmonth,sales\n2026-01,4\n2026-01,4\n2026-02,5\n",
}
NAIVE = "import pandas as pd\nparts = [pd.read_csv(f'{r}.csv') for r in ('north', 'south', 'east', 'west')]"
LOAD = """import pandas as pd
parts = [
    pd.read_csv('north.csv').rename(columns=str.lower),
    pd.read_csv('south.csv', sep=';', decimal=','),
    pd.read_csv('east.csv', encoding='latin-1', na_values='n.a.'),
    pd.read_csv('west.csv', skiprows=1).drop_duplicates(),
]"""
TOTAL = "pd.concat(parts).groupby('month').sales.sum()"


def test_four_messy_files_with_two_failed_tries_take_one_approval(lab):
    if why := obstacle():
        pytest.skip(f"Scratch is not offered here: {why}")
    for name, data in FILES.items():
        (lab.folder / name).write_bytes(data)
    notebook, sidebar = lab.open("", load=False), Sidebar(lab.page)
    tries = (NAIVE, f"{LOAD}\n{TOTAL.replace('month', 'Month')}", TOTAL)
    cells = adds("# Sales by month", LOAD, TOTAL)
    lab.model.script(*(calls("Scratch", code=code) for code in tries), cells, says("February was higher."))
    sidebar.open().send("Total the four regions by month")
    expect(sidebar.last).to_contain_text("3 new cells")

    cards = sidebar.last.locator(".ca-card", has_text="Scratch work")
    assert cards.evaluate_all("all => all.map((card) => card.dataset.state)") == ["error", "error", "ok"]
    expect(cards.last.locator("table")).to_be_hidden()
    cards.last.locator("summary").first.click()
    expect(cards.last.locator("table")).to_contain_text("27.5")
    sidebar.button("Allow").click()
    sidebar.wait_for("February was higher.")

    assert "UnicodeDecodeError" in lab.model.tool_results()[0] and "KeyError" in lab.model.tool_results()[1]
    assert "27.5" in notebook.save().cells[2].outputs[0].data["text/plain"]
