"""What the Shield withholds is on the page while the kernel lives, and in the file only if it is kept."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.support.model_server import calls, says
from tests.support.sidebar import Sidebar, serious_faults

NAME = "Ottoline Wrzesniewski"
SETUP = """import pandas as pd
staff = pd.DataFrame({'name': ['ottoline wrzesniewski'.title()], 'pay': [7]})
%agent protect staff"""
EVERY_KIND = """import ipywidgets, plotly.express as px
from PIL import Image
display(staff, Image.new('RGB', (300, 40), 'teal'), staff.style)
px.bar(staff, x='name', y='pay', height=220).show()
ipywidgets.VBox([ipywidgets.Label('Dear ' + staff.name[0])])"""
PNG = "iVBORw0KGgo"


@pytest.fixture
def saving_widget_state(lab):
    def save(state):
        lab.evaluate(
            "([id, raw]) => jupyterapp.serviceManager.settings.save(id, raw)",
            ["@jupyter-widgets/jupyterlab-manager:plugin", json.dumps({"saveState": state})],
        )

    save(True)
    lab.reload_empty()
    yield
    save(False)
    lab.reload_empty()


def shows_every_kind(place):
    expect(place.get_by_role("cell", name=NAME)).to_have_count(2)
    expect(place.locator(".ca-image img, .jp-RenderedImage img")).to_be_visible()
    expect(place.locator(".js-plotly-plot")).to_contain_text(NAME)
    expect(place.locator(".widget-label")).to_have_text(f"Dear {NAME}")


def leaked(notebook):
    saved = json.dumps(notebook.save())
    return [value for value in (NAME, PNG) if value in saved]


def reloaded(lab, notebook):
    lab.reload()
    return lab.open_file(notebook.name)


def test_every_kind_stays_through_a_reload_and_is_saved_only_when_kept(lab, saving_widget_state):
    rest = threading.Event()
    lab.model.script(calls("RunPython", code=EVERY_KIND), says(rest, "Done."))
    notebook = lab.open(SETUP, "%%agent --mode bypass\nShow them", "import time; time.sleep(600)")
    notebook.run_all()
    shows_every_kind(notebook.live(1))
    assert leaked(notebook) == []

    # The next cell has the kernel by the time that the finished turn is drawn.
    rest.set()
    shows_every_kind(notebook.finished(1))
    expect(notebook.finished(1)).to_contain_text("Not saved in the notebook.")
    notebook.interrupt()
    notebook.wait_until_idle()
    assert leaked(notebook) == []
    assert notebook.save().metadata.widgets

    notebook = reloaded(lab, notebook)
    shows_every_kind(notebook.finished(1))
    assert serious_faults(lab.page, ".ca-withheld") == []
    assert leaked(notebook) == []

    notebook.button("Keep in notebook").click()
    expect(notebook.output(1)).to_contain_text("Saved in the notebook.")
    shows_every_kind(notebook.output(1))
    saved = notebook.save()
    turn, picture, table, chart, _widget, answer = saved.cells[1].outputs
    assert picture.data["image/png"].startswith(PNG) and "Done." in answer.data["text/plain"]
    assert all(NAME in json.dumps(each) for each in (turn, table, chart, saved.metadata.widgets))


def test_show_the_panel_and_a_cell_that_the_agent_ran_follow_the_same_rule(lab):
    notebook = lab.open(SETUP, "print('Dear', staff.name[0]); staff.style", "")
    notebook.run(0)
    notebook.wait_until_idle()
    cell = notebook.save().cells[1].id[:8]
    lab.model.script(calls("ReadNotebook"), calls("RunCell", cell_id=cell), says("Done."))
    sidebar = Sidebar(lab.page).open()
    sidebar.send("Run it")
    sidebar.button("Allow").click()
    sidebar.wait_for("Done.")
    call = sidebar.last.locator(".ca-card").last.get_attribute("data-call")
    expect(notebook.output(1).get_by_role("cell", name=NAME)).to_be_visible()
    notebook._evaluate("panel.model.cells.get(2).sharedModel.setSource(argument)", f"%agent show {call}")
    assert leaked(notebook) == []

    notebook = reloaded(lab, notebook)
    notebook.run(2)
    for place in (notebook.output(1), notebook.output(2), Sidebar(lab.page).open().last):
        expect(place.get_by_role("cell", name=NAME)).to_be_visible()
        expect(place).to_contain_text("not saved", ignore_case=True)
    assert leaked(notebook) == []

    notebook.output(1).get_by_role("button", name="Keep in notebook").click()
    expect(notebook.finished(1)).to_have_count(0)
    _, ran, shown = notebook.save().cells
    assert ran.outputs[0] == {"output_type": "stream", "name": "stdout", "text": f"Dear {NAME}\n"}
    assert NAME in ran.outputs[1].data["text/html"]
    assert NAME not in json.dumps(shown)
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text(f"Saved in {notebook.name}: cells 1, 2 from the top")

    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(notebook.output(2)).to_contain_text("Only the kernel that made it")
    expect(notebook.output(2)).not_to_contain_text(NAME)
    # The outline that was made for the model is folded away, under its name.
    expect(notebook.output(2).locator(".ca-unsent .ca-output:visible")).to_have_count(0)
    notebook.output(2).get_by_text("What the model received").click()
    expect(notebook.output(2).locator(".ca-unsent .ca-output")).to_be_visible()
    expect(notebook.button("Keep in notebook")).to_have_count(0)
