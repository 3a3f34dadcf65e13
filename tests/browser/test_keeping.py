"""Keeping turns in real JupyterLab."""

import os

from playwright.sync_api import expect

from tests.support.model_server import calls, says
from tests.support.sidebar import Sidebar

START = "import pandas as pd\nprice = 100\n%agent allow RunPython"
TABLE = "from IPython.display import HTML\ndisplay(HTML('<b>Rich</b>'))\npd.DataFrame({'net': [price]})"


def test_turns_of_cells_and_the_panel_are_kept_and_run_all_does_each_thing_once(lab):
    lab.model.script(
        *(calls("RunPython", code="price *= 1.1"), calls("RunPython", code="nope"), says("It is $110.")),
        *(calls("RunPython", code=TABLE), says("One row.")),
        *(calls("RunPython", code="half = price / 2"), says("Halved.")),
        *(calls("RunPython", code="print(round(half))"), says("It is 55.")),
    )
    asking = ("%%agent\nRaise the price", "%%agent\nTabulate it")
    notebook = lab.open(START, *asking, "%agent keep 1", "later = half", load=True)

    def sources():
        return [cell.source for cell in notebook.save().cells]

    for index in range(3):
        notebook.run(index)
    notebook.wait_until_idle()
    expect(notebook.cell(2).get_by_role("button", name="Keep as cells")).to_be_visible()
    notebook.run(3)
    first = [START, "> Raise the price", "price *= 1.1", r"It is \$110."]
    expect(notebook.output(5)).to_contain_text("Kept turn 1 as cells.")
    assert sources() == [*first, asking[1], "# %agent keep 1", "later = half"]

    sidebar = Sidebar(lab.page).open()
    sidebar.ask("Halve it", "Halved.")
    notebook.run(6)
    notebook.wait_until_idle()
    sidebar.ask("Say it", "It is 55.")
    if folder := os.environ.get("SHOTS"):
        lab.page.screenshot(path=f"{folder}/before.png")
    notebook.cell(4).get_by_role("button", name="Keep as cells").click()
    sidebar.wait_for("Kept turn 2 as cells.")
    expect(notebook.output(5)).to_contain_text("Rich")
    expect(notebook.output(5).locator("table")).to_contain_text("110")
    last = sidebar.root.locator(".ca-exchange", has_text="Say it").get_by_role("button", name="Keep as cells")
    last.click()
    sidebar.wait_for("Kept turn 4 as cells. Brought turn 3")
    last.click()
    sidebar.wait_for("already")
    whole = [
        *(*first, "> Tabulate it", TABLE, "One row.", "# %agent keep 1"),
        *("> Halve it", "half = price / 2", "Halved.", "later = half"),
        *("> Say it", "print(round(half))", "It is 55."),
    ]
    assert sources() == whole
    if folder := os.environ.get("SHOTS"):
        lab.page.screenshot(path=f"{folder}/after.png")

    notebook.execute("%reset -f")
    notebook.run_all()
    notebook.wait_until_idle()
    assert (notebook.value("round(price), round(later)"), sources()) == ("(110, 55)", whole)
    assert len(lab.model.requests) == 9
