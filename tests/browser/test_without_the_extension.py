"""The widget, in a JupyterLab that lacks our extension."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.kernel import WIDGET_VIEW
from tests.support.model_server import calls, says

TEAM = """from codeagent_jupyter import Task, Team
from codeagent_jupyter.teams import progress
progress.SILENT_SECONDS = 3
Team().run(Task('slow', 'Wait'), background=True);"""


@pytest.fixture(scope="module", autouse=True)
def no_extension(running_lab):
    with running_lab.without_extension():
        yield


def test_replies_stream_and_the_bundle_crosses_the_wire_at_most_once(lab):
    notebook = lab.open("%%agent\nTalk", "%%agent\nTalk again")
    messages = notebook.watch_messages()
    for index in range(2):
        rest = threading.Event()
        lab.model.script(says("The first half", rest, " and the second."))
        notebook.run(index)
        expect(notebook.live(index)).to_contain_text("The first half")
        rest.set()
        expect(notebook.finished(index)).to_contain_text("The first half and the second.")
        expect(notebook.live(index)).to_have_count(0)
    assert len(sent_by_widgets(messages(), "bundle")) <= 1


def test_an_approval_that_is_cleared_away_frees_the_kernel(lab):
    notebook = lab.open("%%agent\nGo", "pass")
    notebook.execute("from codeagent_jupyter.notebook import live; live.DESERTED_SECONDS = 0")
    for command in ("clear-cell-output", "delete-cell"):
        lab.model.script(calls("RunPython", code="x = 1"))
        notebook.run(0)
        expect(notebook.button("Allow")).to_be_visible()
        lab.command(f"notebook:{command}")
        assert notebook.value("'x' in dir()") == "False"


def test_a_widget_that_is_never_drawn_gives_way_to_an_input_box(lab):
    drawn = threading.Event()
    lab.model.script(says("Drawn", drawn, "."), calls("RunPython", code="x = 1"), says("Set."))
    notebook = lab.open("%%agent\nHi", "%%agent\nGo")
    notebook.run(0)
    expect(notebook.live()).to_contain_text("Drawn")
    drawn.set()
    notebook.execute("_live.PATIENCE_SECONDS['loading'] = 0.1")
    lab.evaluate(
        "(type) => jupyterapp.shell.currentWidget.content.rendermime.removeMimeType(type)", WIDGET_VIEW
    )
    notebook.run(1)
    notebook.output(1).locator(".jp-Stdin-input").fill("y")
    lab.page.keyboard.press("Enter")
    expect(notebook.output(1)).to_contain_text("Set.")
    assert notebook.value("x") == "1"


def test_a_widget_that_anywidget_gave_up_on_still_asks(lab):
    lab.model.script(*[calls("RunPython", code="x += 1"), says("Done.")] * 2)
    notebook = lab.open("%%agent\nAdd one", "%%agent\nAgain")
    notebook.execute("x = 0")
    lab.page.evaluate(
        """() => {
            window.realTimeout = AbortSignal.timeout;
            const atOnce = { addEventListener: (_, giveUp) => giveUp() };
            AbortSignal.timeout = (ms) => (ms === 2000 ? atOnce : realTimeout.call(AbortSignal, ms));
        }"""
    )
    try:
        # The second finds the bundle loaded, so it says hello whether or not it can hear.
        for index in range(2):
            notebook.run(index)
            notebook.button("Allow").click()
            expect(notebook.finished(index)).to_contain_text(["Done.", "tokens in"])
    finally:
        lab.page.evaluate("() => { AbortSignal.timeout = realTimeout }")
    assert notebook.value("x") == "2"
    assert all("text/html" in output.data for output in notebook.save().cells[0].outputs)
    assert any("Failed to initialize model" in error for error in lab.page_errors)


def test_after_a_restart_a_turn_offers_nothing_a_team_is_not_running_and_both_are_saved_so(lab):
    never = threading.Event()
    notebook = lab.open(TEAM, "%%agent\nGo")
    lab.model.script(says(never), calls("RunPython", code="print(6 * 7)"), calls("RunPython", code="x = 1"))
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("1 running")
    while not lab.model.requests:
        lab.page.wait_for_timeout(50)
    notebook.run(1)
    notebook.button("Allow").click()
    expect(notebook.live(1)).to_contain_text("x = 1")
    expect(notebook.button("Allow")).to_be_enabled()
    expect(notebook.finished(1)).to_be_hidden()
    notebook.restart()
    never.set()
    expect(notebook.button("Allow")).to_have_count(0)
    expect(notebook.finished(1).get_by_text("42", exact=True)).to_be_visible()
    expect(notebook.output(0)).to_contain_text("1 not finished", use_inner_text=True)
    expect(notebook.output(0)).not_to_contain_text("running", use_inner_text=True)
    expect(notebook.reopen().finished(1).locator(".ca-state")).to_contain_text(["Done", "Not finished"])


def test_after_a_crash_the_saved_turn_takes_the_widgets_place_and_a_team_is_not_running(lab):
    never = threading.Event()
    notebook = lab.open("%%agent\nGo", TEAM)
    lab.model.script(says(never), calls("RunPython", code="import os; os._exit(1)"))
    notebook.run(1)
    while not lab.model.requests:
        lab.page.wait_for_timeout(50)
    notebook.run(0)
    expect(notebook.button("Allow")).to_be_visible()
    team = notebook.output(1).locator(".codeagent-team td:nth-child(2):visible")
    expect(team).to_have_text("running")
    notebook.button("Allow").click()
    lab.page.get_by_role("dialog").get_by_role("button").click()
    expect(notebook.finished().get_by_text("Not finished", exact=True)).to_be_visible()
    expect(notebook.live()).to_have_count(0)
    never.set()
    expect(team).to_have_text("not finished")
    expect(notebook.output(1).get_by_role("button")).to_have_count(0)


def sent_by_widgets(messages, kind):
    contents = [message["content"] for message in messages if message["header"]["msg_type"] == "comm_msg"]
    return [content for content in contents if content["data"].get("content", {}).get("type") == kind]
