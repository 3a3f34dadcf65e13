"""The paths that every front end must have. The matrix runs them in each."""

from playwright.sync_api import expect

from tests.support.model_server import adds, calls, says
from tests.support.sidebar import Sidebar


def test_a_turn_is_approved_across_a_reload_then_saved_reopened_and_kept(lab, tmp_path):
    notebook = lab.open("import pandas as pd\nprice = 100", "%%agent\nRaise the price")
    table = "pd.DataFrame({'net': [price]})"
    lab.model.script(
        calls("RunPython", code="price += 10"), calls("RunPython", code=table), says("It is up.")
    )
    notebook.run_all()
    notebook.button("Allow").click()
    expect(notebook.live(1)).to_contain_text(table)
    expect(notebook.button("Allow")).to_be_visible()
    lab.reload()
    notebook = lab.open_file(notebook.name)
    expect(notebook.live(1)).to_contain_text(table)
    expect(notebook.button("Allow")).to_be_visible()
    lab.page.screenshot(path=tmp_path / "approval.png")
    notebook.button("Allow").click()
    expect(notebook.finished(1)).to_contain_text("It is up.")
    notebook.wait_until_idle()
    assert notebook.value("price") == "110"

    [output] = notebook.save().cells[1].outputs
    assert output.data["text/plain"].endswith("It is up.")
    lab.reload()
    notebook = lab.open_file(notebook.name)
    notebook.cell(1).get_by_role("button", name="Keep as cells").click()
    Sidebar(lab.page).wait_for("Kept turn 1 as cells.")
    kept = notebook.save().cells[1:]
    assert [cell.source for cell in kept] == ["> Raise the price", "price += 10", table, "It is up."]
    assert "110" in kept[2].outputs[0].data["text/html"]


def test_the_panel_adds_and_runs_cells_and_all_is_there_when_the_file_is_opened_again(lab, tmp_path):
    notebook, sidebar = lab.open("%%agent\nSay hello"), Sidebar(lab.page)
    cells = ["# Totals", "total = 6 * 7\nprint('total', total)", "total + 1"]
    lab.model.script(says("Hello, **you**."), adds(*cells), says("Added."))
    notebook.run(0)
    expect(notebook.finished(0)).to_contain_text("Hello, you.")
    notebook.wait_until_idle()
    notebook.save()
    sidebar.open().send("Add it up")
    expect(sidebar.button("Allow")).to_be_visible()
    lab.reload()
    notebook = lab.open_file(notebook.name)
    # Lab saves its layout some time after it changes.
    if not sidebar.box.is_visible():
        sidebar.open()
    sidebar.button("Allow").click()
    sidebar.wait_for("Added.")
    expect(notebook.output(2)).to_have_text("total 42")
    lab.page.screenshot(path=tmp_path / "panel.png")

    notebook = notebook.reopen()
    expect(notebook.finished(0).locator("strong")).to_have_text("you")
    expect(notebook.output(2)).to_have_text("total 42")
    expect(notebook.output(3)).to_contain_text("43")
    assert [cell.source for cell in notebook.save().cells[1:]] == cells
