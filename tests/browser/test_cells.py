"""The agent's cells in real JupyterLab and Notebook. Few tests, each a long story."""

import json
import re

import nbformat
from playwright.sync_api import expect

from tests.support.model_server import adds, calls, says
from tests.support.sidebar import Sidebar, serious_faults

CELLS = "[...jupyterapp.shell.currentWidget.model.cells]"
SETUP = """import logging, os, sys, time, warnings
import ipywidgets, matplotlib.pyplot as plt, pandas as pd
from IPython.display import HTML, Markdown, clear_output
%matplotlib inline
pd.options.display.float_format = '{:.1f}'.format
df = pd.DataFrame({'k': list('aabb'), 'v': [1.234, 2.345, 3.456, 4.567]})"""
VARIED = [
    "for s, g in df.groupby('k'): display(Markdown(s)); display(g)\ndf.v.sum()",
    "for n in range(3000): print(n)\nfor n in range(60): display(HTML(f'<b>{n}</b>'))",
    "print('out', flush=True)\nprint('err', file=sys.stderr, flush=True)\nprint('10%\\r100%')\n!echo shell",
    "print('gone')\nclear_output(wait=True)\nd = display('first', display_id=True)\nd.update('second')",
    "df.plot(figsize=(3, 2));",
    "import asyncio\nawait asyncio.sleep(0)\nlen?",
    "@ipywidgets.interact(n=(1, 9))\ndef square(n=3): print('square', n * n)",
    "print('before')\ndf.missing",
]
ANALYSIS = [
    *("# Sales", SETUP, "# Groups", *VARIED[:2], "# Streams", *VARIED[2:4]),
    *("# A chart", VARIED[4], "# Waiting", VARIED[5], "# A control", VARIED[6]),
]
WAITS = "import os, time\nprint('begun')\nwhile not os.path.exists({0!r}): time.sleep(0.02)\nprint('ended')"


def sources(lab):
    return lab.page.evaluate(f"{CELLS}.map((cell) => cell.sharedModel.getSource())")


def comparable(cell):
    """Less what differs between any two runs: counts, addresses and widgets' ids."""
    text = json.dumps(cell.outputs)
    return json.loads(re.sub(r'(?<="execution_count": )\d+|(?<=In\[)\d+|\b[0-9a-f]{32}\b', "0", text))


def test_an_analysis_takes_one_approval_and_has_the_outputs_of_shift_enter(lab):
    notebook, sidebar = lab.open("", load=False), Sidebar(lab.page)
    lab.model.script(adds(*ANALYSIS), says("Written."), adds(VARIED[-1]), says("It failed."))
    sidebar.open().send("Analyse it")
    expect(sidebar.last).to_contain_text(f"14 new cells at the top of {notebook.name}")
    expect(sidebar.last.locator(".ca-cell")).to_have_count(14)
    sidebar.button("Edit").click()
    sidebar.root.get_by_role("textbox", name="1. Markdown", exact=True).fill("# Sales by group")
    assert serious_faults(lab.page) == []
    sidebar.button("Allow edited code").click()
    sidebar.wait_for("Written.")
    assert sources(lab) == ["# Sales by group", *ANALYSIS[1:], ""]

    control = notebook.panel.locator(".widget-interact")
    expect(control).to_be_in_viewport()
    expect(control).to_contain_text("square 9")
    control.get_by_role("slider").press("ArrowRight")
    expect(notebook.panel.locator(".jp-OutputArea-output pre", has_text="square")).to_have_text(["square 16"])
    sidebar.send("One more")
    sidebar.button("Allow").click()
    sidebar.wait_for("It failed.")

    agents = notebook.save()
    nbformat.validate(agents)
    ran = [cell for cell in agents.cells if cell.cell_type == "code" and cell.source]
    first = ran[0].execution_count
    assert [cell.execution_count for cell in ran] == list(range(first, first + 9))
    assert all(cell.outputs for cell in ran[1:])
    assert lab.page.evaluate(f"{CELLS}.every((cell) => !cell.executionCount || cell.trusted)")
    notebook.run_all()
    lab.page.wait_for_function(f"{CELLS}[14].executionCount === {first + 17}")
    notebook.wait_until_idle()
    for theirs, mine in zip(agents.cells, notebook.save().cells, strict=True):
        if mine.cell_type == "code":
            assert comparable(theirs) == comparable(mine), mine.source

    # The model sees a picture in the user's own cell.
    notebook._evaluate("panel.content.activeCellIndex = 9; await panel.content.scrollToItem(9)")
    notebook.panel.locator(".jp-RenderedImage img").click(button="right")
    lab.page.get_by_role("menuitem", name="Ask about this output").click()
    expect(sidebar.box).to_be_focused()
    lab.model.script(says("It rises."))
    lab.page.keyboard.type("what is the trend?")
    lab.page.keyboard.press("Enter")
    sidebar.wait_for("It rises.")
    assert "data:image/png;base64" in json.dumps(lab.model.requests[-1]["messages"][-2:])

    # An edit from a prompt.
    notebook.panel.locator(".jp-Cell.jp-mod-active .cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+Shift+E")
    lab.page.keyboard.type("make it bars")
    lab.model.script(adds("df.plot.bar();", replace=agents.cells[9].id[:8]), says("Bars."))
    lab.page.keyboard.press("Enter")
    expect(sidebar.last.locator(".ca-added")).to_have_text("+df.plot.bar();")
    expect(sidebar.last).to_contain_text(f"Replace cell 10 of {notebook.name}")
    assert "make it bars" in json.dumps(lab.model.requests[-1]["messages"][-2:])
    sidebar.button("Allow").click()
    sidebar.wait_for("Bars.")
    assert sources(lab)[9] == "df.plot.bar();"


def test_cells_and_outputs_outlast_typing_reloads_a_cut_a_rename_and_the_kernel(lab):
    notebook, sidebar = lab.open("mine = 1", load=False), Sidebar(lab.page)
    cells = ["# Slow", "print('quick')", *(WAITS.format(name) for name in ("one", "two")), "'last'"]
    lab.model.script(adds(*cells), says("All run."))
    sidebar.open().send("Go")
    sidebar.button("Allow").click()

    # Nothing has been saved, and a run ends while no page is there.
    expect(notebook.output(3)).to_have_text("begun")
    lab.page.goto(f"{lab.url}api")
    (lab.folder / "one").touch()
    lab.page.goto(f"{lab.url}lab")
    lab._wait_for_page()
    notebook = lab.open_file(notebook.name, kernel=False)
    for index, text in enumerate(["quick", "begun\nended", "begun"], 2):
        expect(notebook.output(index)).to_have_text(text)
    expect(notebook.cell(4).locator(".jp-InputPrompt")).to_have_text("[*]:")
    notebook.cell(4).locator(".cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+End")
    lab.page.keyboard.type(" # typed")
    notebook._evaluate("await panel.context.rename('renamed.ipynb')")
    notebook.name = "renamed.ipynb"

    # The connection loses the end of a run, and the request that follows it.
    cut = "({ data }) => { window.lost ||= new TextDecoder().decode(data).includes('clock') }"
    notebook._evaluate(f"panel.sessionContext.session.kernel._ws.onmessage = {cut}")
    (lab.folder / "two").touch()
    lab.page.wait_for_function("window.lost")
    notebook._evaluate("await panel.sessionContext.session.kernel.reconnect()")
    expect(notebook.output(4)).to_have_text("begun\nended")
    sidebar.open().wait_for("All run.")
    assert sources(lab) == ["mine = 1", *cells[:3], f"{cells[3]} # typed", "'last'"]

    # What the user discards by closing the notebook stays away.
    notebook._evaluate("panel.dispose()")
    notebook = lab.open_file(notebook.name)
    notebook.execute("pass")
    assert sources(lab) == ["mine = 1"]

    lab.model.script(adds("print('dying', flush=True)\ntime.sleep(0.3)\nos._exit(1)"))
    sidebar.send("Again")
    expect(sidebar.last).to_contain_text("after cell 1 of renamed.ipynb")
    sidebar.button("Allow").click()
    expect(notebook.output(1)).to_have_text("dying")
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[ ]:")
    lab.page.get_by_role("dialog").get_by_role("button").click()


def test_an_analysis_takes_one_approval_in_notebook_7(lab):
    notebook = lab.open("seven = 7", load=False)
    cells = [each for n in range(8) for each in [f"# Step {n}"] * (n < 6) + [f"print(6 * {n})"]]
    lab.model.script(adds(*cells), says("Added."), calls("EditNotebook", action="insert", source="seven"))
    lab.model.script(says("Inserted."))
    with lab.new_page() as page:
        page.context.add_cookies(lab.page.context.cookies())
        page.goto(f"{lab.url}notebooks/{notebook.name}")
        page.get_by_role("button", name="Open the agent").click()
        sidebar = Sidebar(page)
        expect(sidebar.facts).to_contain_text("default mode")
        sidebar.send("Analyse it")
        expect(sidebar.last).to_contain_text(f"14 new cells after cell 1 of {notebook.name}")
        sidebar.button("Allow").click()
        sidebar.wait_for("Added.")
        expect(page.locator(".jp-OutputArea-output", has_text="42")).to_be_in_viewport()
        sidebar.send("Add a cell")
        sidebar.button("Allow").click()
        sidebar.wait_for("Inserted.")
        expect(page.locator(".jp-Cell").last).to_contain_text("seven")
    # Lab has the same notebook open, on the same kernel.
    assert sources(lab) == ["seven = 7"]
