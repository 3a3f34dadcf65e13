"""A question that waits can be found, and a turn's output stays true whatever happens to page and kernel."""

import re
import threading

from playwright.sync_api import expect

from tests.support.model_server import call, calls, says
from tests.support.sidebar import Sidebar

CHARTS = """chart = {"data": [{"type": "bar", "y": [1, 2]}], "layout": {"height": 700}}
for _ in range(2):
    display({"application/vnd.plotly.v1+json": chart}, raw=True)"""


def toast(page):
    return page.locator(".Toastify__toast", has_text="The agent is waiting")


def follow_the_notification(page, allow):
    toast(page).get_by_role("button", name="Show").click()
    expect(allow).to_be_in_viewport()
    expect(toast(page)).to_have_count(0)
    allow.click()


def test_a_reload_without_saving_at_an_approval_and_during_run_all(lab):
    for name in ("one", "two", "three"):
        lab.model.script(calls("RunPython", code=f"ran.append('{name}')"), says(f"Did {name}."))
    notebook = lab.open("ran = []", "%%agent\nOne", "%%agent\nAs saved")
    # The second turn's cell is in no file, and the third's says something else there.
    lab.evaluate(
        """() => {
            const { sharedModel } = jupyterapp.shell.currentWidget.model;
            sharedModel.cells[2].setSource("%%agent\\nThree");
            sharedModel.insertCell(2, { cell_type: "code", source: "%%agent\\nTwo" });
        }"""
    )
    notebook.run_all()
    expect(notebook.button("Allow")).to_be_visible()
    lab.reload()
    notebook = lab.open_file(notebook.name)
    notebook.live(1).get_by_role("button", name="Allow", exact=True).click()
    notebook.live(2).get_by_role("button", name="Allow", exact=True).click()
    sidebar = Sidebar(lab.page)
    toast(lab.page).get_by_role("button", name="Show").click()
    expect(sidebar.last).to_contain_text("ran.append('three')")
    expect(sidebar.button("Stop")).to_be_visible()
    sidebar.button("Allow").click()
    sidebar.wait_for("Did three.")
    assert notebook.value("ran") == "['one', 'two', 'three']"
    notebook.wait_until_idle()
    _, one, two, three = notebook.save().cells
    assert (two.source, three.source, three.outputs) == ("%%agent\nTwo", "%%agent\nAs saved", [])
    assert (one.execution_count, two.execution_count) == (2, 3)
    for cell, answer in ((one, "Did one."), (two, "Did two.")):
        [output] = cell.outputs
        assert output.data["text/plain"].endswith(answer)


def test_an_approval_off_screen_in_a_background_notebook_among_plotly_charts_or_cleared_away(lab):
    page, far, behind = lab.page, threading.Event(), threading.Event()
    other = lab.open_file(lab.open("pass", load=False).name)
    notebook = lab.open("%%agent\nGo", *["\n" * 30] * 12)
    allow, marks = notebook.button("Allow"), page.locator(".lm-TabBar-tab.ca-asks")
    lab.model.script([far, *calls("RunPython", code="x = 1")], [behind, *calls("RunPython", code=CHARTS)])
    lab.model.script(calls("RunPython", code="y = 2"), calls("RunPython", code="z = 3"), says("Set."))
    notebook.run(0)
    lab.evaluate("() => jupyterapp.shell.currentWidget.content.scrollToItem(12)")
    far.set()
    expect(toast(page)).to_contain_text(f"{notebook.name}: Allow RunPython?")
    follow_the_notification(page, allow)

    expect(marks).to_have_count(0)
    lab.open_file(other.name)
    behind.set()
    expect(marks).to_have_text([notebook.name])
    expect(page).to_have_title(re.compile("^●"))
    follow_the_notification(page, allow)

    turn = notebook.panel.locator(".ca-turn")
    expect(turn.locator(".js-plotly-plot")).to_have_count(2)
    expect(turn).to_contain_text("y = 2")
    follow_the_notification(page, allow)

    expect(turn).to_contain_text("z = 3")
    lab.command("notebook:clear-all-cell-outputs")
    expect(marks).to_have_count(2)
    follow_the_notification(page, Sidebar(page).button("Allow"))
    assert notebook.value("x, y, z") == "(1, 2, 3)"
    expect(marks).to_have_count(0)
    assert not page.title().startswith("●")


def test_a_question_in_a_closed_notebook_under_a_folded_heading_from_the_cell_that_loads_the_agent(lab):
    page, allow = lab.page, lab.page.get_by_role("button", name="Allow", exact=True)
    lab.model.script(calls("RunPython", code="x = 1"), calls("RunPython", code="y = 2"), says("Set."))
    notebook = lab.open(
        "%load_ext codeagent_jupyter\nget_ipython().run_cell_magic('agent', '', 'Go')", load=False
    )
    lab.evaluate(
        """() => { jupyterapp.shell.currentWidget.model.sharedModel.insertCell(
            0, { cell_type: "markdown", source: "# Heading" }) }"""
    )
    notebook.run(1)
    expect(allow).to_be_visible()
    lab.command("notebook:collapse-all-headings")
    follow_the_notification(page, allow)
    expect(page.locator(".ca-turn")).to_contain_text("y = 2")
    notebook.save()
    lab.evaluate("() => jupyterapp.shell.currentWidget.dispose()")
    follow_the_notification(page, allow)
    expect(page.locator(".ca-saved")).to_contain_text("Set.")
    assert lab.open_file(notebook.name).value("x, y") == "(1, 2)"


def test_a_restart_during_a_turn_and_code_that_kills_the_kernel_leave_a_true_output(lab):
    notebook = lab.open("%load_ext codeagent_jupyter", "%%agent\nGo", "%%agent --mode bypass\nDie")
    lab.model.script(calls("RunPython", code="print(6 * 7)"), calls("RunPython", code="x = 1"))
    notebook.run(1)
    notebook.button("Allow").click()
    expect(notebook.live(1)).to_contain_text("x = 1")
    expect(notebook.button("Allow")).to_be_enabled()
    expect(notebook.cell(1).get_by_role("button", name="Keep as cells")).to_have_count(0)
    notebook.restart()
    expect(notebook.finished(1)).to_contain_text("had not finished")
    expect(notebook.panel.locator(".ca-question, .ca-activity")).to_have_count(0)
    expect(lab.page.locator(".ca-asks")).to_have_count(0)

    notebook.wait_for_kernel()
    notebook.execute("%load_ext codeagent_jupyter")
    dies = call("RunPython", 1, code="import os; os._exit(1)")
    lab.model.script(says(call("RunPython", code="print(7 * 8)"), dies, finish="tool_calls"))
    notebook.run(2)
    lab.page.get_by_role("dialog").get_by_role("button").click()
    expect(notebook.finished(2).locator(".ca-state")).to_contain_text(["Done", "Not finished"])

    saved = [cell.outputs[0].data for cell in notebook.save().cells[1:]]
    reopened = notebook.reopen()
    for index, (data, printed) in enumerate(zip(saved, ("42", "56"), strict=True), 1):
        assert printed in data["text/plain"] and "Not finished" in data["text/html"]
        expect(reopened.finished(index).get_by_text(printed, exact=True)).to_be_visible()
        expect(reopened.finished(index).locator(".ca-state")).to_contain_text(["Done", "Not finished"])


def test_a_long_turn_shows_each_call_once_across_reloads_and_when_it_ends_or_is_cut_short(lab):
    notebook = lab.open("%%agent\nGo")
    cards = notebook.output(0).locator(".ca-card:visible .ca-subject")
    looks = [f"missing{n}" for n in range(8)]

    def start():
        for code in ("x = 1", "y = 2"):
            steps = [call("DescribeData", n, name=name) for n, name in enumerate(looks)]
            lab.model.script(says(*steps, finish="tool_calls"), calls("RunPython", code=code))
        notebook.run(0)
        expect(cards).to_have_text([*looks, "x = 1"])

    def go_on_after_a_reload():
        lab.reload()
        lab.open_file(notebook.name).button("Allow").click()
        expect(cards).to_have_text(everything)
        expect(notebook.button("Allow")).to_be_enabled()

    everything = [*looks, "x = 1", *looks, "y = 2"]
    start()
    go_on_after_a_reload()
    parts = notebook.save().cells[0].outputs
    assert len(parts) > 2 and str([part.data["text/plain"] for part in parts]).count("Failed]") == 16
    lab.model.script(says("Set."))
    notebook.button("Allow").click()
    expect(notebook.finished().last).to_contain_text("tokens in")
    expect(cards).to_have_text(everything)
    assert all("text/html" in each.data for each in notebook.save().cells[0].outputs)

    start()
    notebook.save()
    go_on_after_a_reload()
    notebook.restart()
    expect(notebook.output(0).get_by_text("had not finished")).to_have_count(1)
    expect(cards).to_have_text(everything)


def test_rerunning_a_cell_that_waits_asks_again_and_shift_enter_works_after_an_answer(lab):
    notebook = lab.open("%%agent\nGo", "print('next')")
    lab.model.script(calls("RunPython", code="old = 1"), calls("RunPython", code="new = 1"), says("Set."))
    notebook.run(0)
    expect(notebook.button("Allow")).to_be_visible()
    notebook.cell(0).locator(".cm-content").click()
    lab.page.keyboard.press("Shift+Enter")
    expect(notebook.live()).to_contain_text("new = 1")
    notebook.button("Allow").click()
    expect(notebook.finished()).to_contain_text("Set.")
    lab.page.keyboard.press("Shift+Enter")
    expect(notebook.output(1)).to_have_text("next")
    assert notebook.value("'old' in dir(), new") == "(False, 1)"

    # Answered with the keyboard, from inside the card.
    lab.model.script(calls("RunPython", code="x = 1"), says("Not set."), says("Once more."))
    notebook.run(0)
    notebook.live().get_by_label("Reason for the model (optional)").fill("No")
    lab.page.keyboard.press("Enter")
    expect(notebook.finished()).to_contain_text("Not set.")
    lab.page.keyboard.press("Shift+Enter")
    expect(notebook.finished()).to_contain_text("Once more.")


def test_in_the_panel_a_second_fix_is_no_twin_a_cut_shows_and_interrupt_keeps_the_queued_message(lab):
    never = threading.Event()
    lab.model.script(says("Looking", never))
    notebook, sidebar = lab.open("1 / 0"), Sidebar(lab.page)
    notebook.run(0)
    fix = notebook.panel.get_by_role("button", name="Fix with agent")
    fix.click()
    fix.click()
    expect(sidebar.last).to_contain_text("Looking")
    fix.click()
    sidebar.send("Afterwards")
    expect(sidebar.root.locator(".ca-queued > div")).to_have_text(["Afterwards"])

    with notebook.disconnected():
        expect(sidebar.banner).to_contain_text("connection to the kernel is lost")
        expect(sidebar.last.locator(".ca-doing")).to_be_hidden()
    expect(sidebar.last.locator(".ca-doing")).to_be_visible()

    notebook.interrupt()
    sidebar.wait_for("Stopped.")
    expect(sidebar.box).to_have_value("Afterwards")
    never.set()
    assert len(lab.model.requests) == 1


def test_notebook_7_leads_to_a_question_in_the_closed_panel_after_a_reload(lab):
    name = lab.open("pass", load=False).name
    lab.close_all()
    lab.model.script(calls("RunPython", code="x = 1"), says("Set."))
    with lab.new_page() as page:
        page.context.add_cookies(lab.page.context.cookies())
        page.goto(f"{lab.url}notebooks/{name}")
        page.get_by_role("button", name="Open the agent").click()
        sidebar = Sidebar(page)
        sidebar.send("Set it")
        expect(sidebar.button("Allow")).to_be_visible()
        page.locator("#jp-right-stack .jp-SidePanel-collapse").click()
        page.reload()
        expect(toast(page)).to_be_visible()
        expect(page).to_have_title(re.compile("^●"))
        follow_the_notification(page, sidebar.button("Allow"))
        sidebar.wait_for("Set.")
