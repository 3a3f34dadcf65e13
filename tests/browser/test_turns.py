"""`%%agent` in real JupyterLab."""

import itertools
import threading

from playwright.sync_api import expect

from codeagent_jupyter.notebook.comms import COMM_ID
from tests.support.kernel import WIDGET_VIEW
from tests.support.model_server import Fails, Raw, call, calls, says


def test_allow_deny_and_edit_under_run_all(lab):
    for name in ("allowed", "denied", "original"):
        lab.model.script(calls("RunPython", code=f"ran.append('{name}')"), says("Next."))
    notebook = lab.open("ran = []", "%%agent\nOne", "%%agent\nTwo", "%%agent\nThree", "print(ran)")
    notebook.run_all()
    expect(notebook.live(1)).to_contain_text("ran.append('allowed')")
    notebook.button("Allow").click()
    notebook.live(2).get_by_label("Reason for the model (optional)").fill("Use polars")
    notebook.button("Deny").click()
    notebook.live(3).get_by_role("button", name="Edit", exact=True).click()
    notebook.live(3).locator("textarea").fill("ran.append('edited')")
    notebook.button("Allow edited code").click()
    expect(notebook.output(4)).to_have_text("['allowed', 'edited']")
    assert "Use polars" in lab.model.tool_results()[1]


def test_our_stop_and_jupyters_while_streaming_asking_and_running(lab):
    never = threading.Event()
    slow = call("RunPython", code="print('slee' + 'ping')\nimport time\ntime.sleep(100)")
    later = call("RunPython", 1, code="later = 1")
    notebook = lab.open("%%agent\nGo", "queued = 1")
    moments = [
        ("Streaming", says("Streaming", never)),
        ("Allow RunPython?", says(later, finish="tool_calls")),
        ("sleeping", says(slow, later, finish="tool_calls")),
    ]
    for stop, (doing, reply) in itertools.product(
        [notebook.button("Stop").click, notebook.interrupt], moments
    ):
        lab.model.script(reply)
        notebook.run_all()
        if doing == "sleeping":
            notebook.button("Allow for this turn").click()
        expect(notebook.live()).to_contain_text(doing)
        stop()
        expect(notebook.output(0)).to_contain_text("Stopped.")
        notebook.wait_until_idle()
        assert notebook.value("'later' in dir() or 'queued' in dir()") == "False"
    never.set()
    lab.model.script(says("Back again."))
    notebook.run(0)
    expect(notebook.finished()).to_contain_text("Back again.")


def test_a_first_turn_far_out_of_view_asks_in_its_card_and_reads_the_same_with_no_kernel(lab):
    code = "from IPython.display import HTML\ndisplay(HTML('<i>drawn</i>'))\nprint(6 * 7)"
    lab.model.script(calls("RunPython", code=code), says("It is **42**."))
    notebook = lab.open("%%agent\nGo", *["\n" * 30] * 12)
    notebook.run_all()
    notebook.button("Allow").click()
    expect(notebook.finished().last).to_contain_text("It is 42.")
    notebook.wait_until_idle()
    transcript, drawn, _answer = notebook.save().cells[0].outputs
    assert WIDGET_VIEW not in transcript.data
    assert drawn.data["text/html"] == "<i>drawn</i>"
    reopened = notebook.reopen()
    expect(reopened.finished().locator("strong")).to_have_text("42")
    expect(reopened.output(0)).to_contain_text("drawn")


def test_a_reload_brings_a_pending_approval_back_and_a_turn_that_then_fails_is_saved(lab):
    code = "from IPython.display import HTML\nx = 6 * 7\nHTML('<i>drawn</i>')"
    lab.model.script(calls("RunPython", code=code), Fails(401, "Wrong key"))
    notebook = lab.open("%%agent\nGo", "# Another cell")
    notebook.run(0)
    expect(notebook.button("Allow")).to_be_visible()
    notebook.save()
    lab.reload()
    notebook = lab.open_file(notebook.name)
    notebook.button("Allow").click()
    assert notebook.value("x") == "42"
    expect(notebook.finished()).to_have_count(2)
    cell, other = notebook.save().cells
    transcript, drawn, _footer, error = cell.outputs
    assert WIDGET_VIEW not in transcript.data
    assert (drawn.data["text/html"], other.outputs) == ("<i>drawn</i>", [])
    assert "Wrong key" in error.evalue


def test_a_replys_headings_stay_out_of_the_table_of_contents_and_a_printed_status_out_of_the_file(lab):
    lab.model.script(says("# Findings\n\nNone."))
    notebook = lab.open("%%agent\nGo", "display({'text/html': '<h1>Mine</h1>'}, raw=True)")
    notebook.run_all()
    expect(notebook.finished().get_by_role("heading")).to_have_text("Findings")
    expect(notebook.output(1)).to_have_text("Mine")
    headings = lab.evaluate(
        """async () => {
            const cells = jupyterapp.shell.currentWidget.content.widgets;
            return (await Promise.all(cells.map((cell) => cell.getHeadings()))).flat();
        }"""
    )
    assert {each["text"]: each["skip"] for each in headings} == {"Findings": True, "Mine": False}

    rest = threading.Event()
    lab.model.script(Raw(429, headers={"Retry-After": "0.1"}), says(rest, "Done."))
    notebook.execute("from codeagent_jupyter.notebook import cell; cell.delivery_for = lambda kernel: None")
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("Retry 1 of")
    rest.set()
    expect(notebook.output(0)).to_contain_text("tokens in")
    [printed] = notebook.save().cells[0].outputs
    assert printed.text.startswith("Done.\n")


def test_forged_and_repeated_answers_do_nothing(lab):
    lab.model.script(
        calls("RunPython", code="first = 1"), calls("RunPython", code="second = 1"), says("End.")
    )
    notebook = lab.open("%%agent\nGo")
    messages = notebook.watch_messages()
    notebook.run(0)
    notebook.button("Allow").click()
    expect(notebook.live()).to_contain_text("second = 1")
    expect(notebook.button("Allow")).to_be_enabled()
    sent = [each["content"].get("data", {}) for each in messages()]
    ours = [data for data in sent if data.get("type") == "work"]
    [used] = [data for data in ours if data["message"]["type"] == "answer"]
    answer, events = used["message"], [event for data in ours for event in data["message"].get("events", ())]
    question = [event for event in events if event["type"] == "question"][-1]
    real = answer | {"id": question["id"], "token": question["token"]}
    for forged in (answer, real | {"token": answer["token"]}, real | {"token": ""}, real | {"choice": "yes"}):
        notebook.send_to_widget(COMM_ID, used | {"message": forged})
    notebook.send_to_widget(COMM_ID, used | {"key": "another", "message": real})
    # By the same route, which shows that the others arrived too.
    notebook.send_to_widget(COMM_ID, used | {"message": real | {"choice": "deny"}})
    expect(notebook.finished()).to_contain_text("End.")
    assert notebook.value("'first' in dir(), 'second' in dir()") == "(True, False)"
