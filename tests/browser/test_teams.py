"""A team's progress in real JupyterLab."""

import json
import threading

from playwright.sync_api import expect

from tests.support.kernel import WIDGET_VIEW
from tests.support.model_server import says

TEAM = "from codeagent_jupyter import Task, Team\nteam = Team({})\n"
TASKS = "[Task('first', 'One'), Task('second', 'Two', after=['first'])]"


def test_progress_is_a_widget_while_the_team_runs_and_a_table_afterwards(lab):
    rest, never = threading.Event(), threading.Event()
    lab.model.script(says(rest, "## It\n- **costs** $5 or `$6`. <b>x</b>"), says("Agreed."), says(never))
    notebook = lab.open(f"{TEAM}run = team.run({TASKS})", f"later = team.run({TASKS}, background=True)")
    states = [notebook.output(index).locator(".codeagent-team td:nth-child(2)") for index in range(2)]
    # Its icon is part of its name.
    stop = notebook.panel.locator(".jp-OutputArea").get_by_role("button", name="Stop")

    notebook.run(0)
    expect(states[0]).to_have_text(["running", "waiting"])
    expect(stop).to_have_count(0)
    rest.set()
    expect(states[0]).to_have_text(["done", "done"])
    expect(notebook.output(0).locator(".jupyter-widgets")).to_have_count(0)
    expect(notebook.output(0)).to_contain_text("It costs $5 or $6. <b>x</b>")

    notebook.run(1)
    expect(states[1]).to_have_text(["running", "waiting"])
    stop.click()
    expect(states[1]).to_have_text(["stopped", "stopped"])
    expect(notebook.output(1).locator(".jupyter-widgets")).to_have_count(0)
    never.set()
    notebook.execute("later.wait()")
    comms = "{comm.target_name for comm in get_ipython().kernel.comm_manager.comms.values()}"
    assert notebook.value(f"'jupyter.widget' in {comms}") == "False"
    assert WIDGET_VIEW not in json.dumps(notebook.save())
    expect(notebook.reopen().output(0)).to_contain_text("Agreed.")


def test_a_team_across_a_busy_kernel_a_reload_an_interrupt_and_a_restart(lab):
    never = threading.Event()
    lab.model.script(*[says(never)] * 3)
    behind = f"later = team.run({TASKS}, background=True)"
    busy = "import time\nprint('busy')\nwhile not later.finished: time.sleep(0.02)"
    notebook = lab.open(TEAM + behind, busy, f"team.run({TASKS})")
    states = [notebook.output(index).locator(".codeagent-team td:nth-child(2)") for index in range(3)]

    # Its output is back after a reload with no save, and its Stop is heard while a cell runs.
    notebook.run(0)
    expect(states[0]).to_have_text(["running", "waiting"])
    lab.reload()
    notebook = lab.open_file(notebook.name)
    expect(states[0]).to_have_text(["running", "waiting"])
    notebook.run(1)
    expect(notebook.output(1)).to_have_text("busy")
    notebook.button("Stop").click()
    expect(states[0]).to_have_text(["stopped", "stopped"])
    notebook.wait_until_idle()

    # Stopping one in the foreground prints no traceback.
    notebook.run(2)
    expect(states[2]).to_have_text(["running", "waiting"])
    notebook.interrupt()
    expect(notebook.output(2).locator("[data-mime-type$='stderr']")).to_have_text("Stopped.")

    # After a restart, nothing is said to be running.
    notebook.run(0)
    expect(states[0]).to_have_text(["running", "waiting"])
    notebook.restart()
    never.set()
    expect(states[0]).to_have_text(["not finished", "not started"])
    expect(notebook.button("Stop")).to_have_count(0)
    assert "running" not in notebook.save().cells[0].outputs[0].data["text/html"]
