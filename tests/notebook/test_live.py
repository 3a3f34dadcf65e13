"""The widget's side of a turn, in a real kernel."""

import re
import threading

import pytest

from codeagent_jupyter.render.saved import MIME_TYPE
from tests.support.kernel import WIDGET_VIEW
from tests.support.model_server import call, calls, says


def text_of(cell):
    return "".join(event["text"] for event in cell.events("text"))


def test_the_reply_streams_in_numbered_batches_and_ends_as_static_output(page, model):
    begin, rest = threading.Event(), threading.Event()
    model.script(says(begin, *["a "] * 2000, rest, "end"))
    cell = page.start("%%agent\nTalk")
    cell.wait(lambda: cell.received)
    begin.set()
    cell.wait(lambda: text_of(cell) == "a " * 2000)
    rest.set()
    cell.finish()
    numbers = [message["seq"] for message in cell.received if message["type"] == "events"]
    assert numbers == list(range(1, len(numbers) + 1))
    # Some batches do not wait for the clock: the first, one before the state, and the last.
    assert len(numbers) <= cell.events("end")[0]["seconds"] / 0.05 + 4
    [saved] = cell.displays
    assert (sorted(saved), cell.printed) == ([MIME_TYPE, "text/html", "text/plain"], "")
    assert "a a end" in saved["text/html"]


def test_a_view_gets_the_bundle_and_the_state_when_it_asks(page, model):
    model.script(says("So far", call("RunPython", code="1"), finish="tool_calls"), says("Done."))
    cell = page.start("%%agent\nGo")
    question = cell.question()
    assert max(len(str(message["content"])) for message in cell.messages) < 10_000
    cell.received.clear()
    cell.tell(type="need-bundle")
    cell.tell(type="sync")
    cell.wait(lambda: any(message["type"] == "state" for message in cell.received))
    assert "ca-turn" in next(message["source"] for message in cell.received if message["type"] == "bundle")
    assert (text_of(cell), cell.events("question")) == ("So far", [question])
    cell.click("deny", question=question)
    cell.finish()


def test_a_click_arrives_mid_cell_and_queued_cells_keep_their_order(page, model):
    model.script(calls("RunPython", code="order = ['agent']"), says("Done."))
    cell = page.start("%%agent\nGo")
    before = page.start("order.append(1)")
    question = cell.question()
    during = page.start("order.append(2)")
    cell.click("allow", question=question)
    after = page.start("order.append(3)")
    assert [each.finish().status for each in (cell, before, during, after)] == ["ok"] * 4
    assert page.value("order") == "['agent', 1, 2, 3]"


def test_other_widgets_messages_wait_for_the_cell(page, model):
    page.run("import ipywidgets; slider = ipywidgets.IntSlider()")
    slider = page.value("slider.model_id").strip("'")
    model.script(calls("RunPython", code="seen = slider.value"), says("Done."))
    cell = page.start("%%agent\nGo")
    question = cell.question()
    page.send("comm_msg", {"comm_id": slider, "data": {"method": "update", "state": {"value": 7}}})
    cell.click("allow", question=question)
    cell.finish()
    assert page.value("seen, slider.value") == "(0, 7)"


def test_forged_stale_and_repeated_answers_and_state_changes_do_nothing(page, model):
    model.script(calls("RunPython", code="first = 1"), calls("RunPython", code="second = 1"), says("Done."))
    cell = page.start("%%agent\nGo")
    first = cell.question()
    cell.click("allow", question=first)
    second = cell.question()
    cell.click("allow", question=first)
    cell.click("allow", question=second | {"token": first["token"]})
    cell.click("allow", question=second | {"id": first["id"]})
    cell.click("bypass", question=second)
    for data in (None, [], {"method": "custom"}, {"method": "custom", "content": {"type": ["hello"]}}):
        cell.send_to_widget(data)
    cell.send_to_widget({"method": "update", "state": {"bundle_hash": "x", "_esm": "x", "approved": True}})
    cell.send_to_widget({"method": "request_state"})
    [state] = cell.wait(lambda: [m["data"]["state"] for m in page.comm_messages if "state" in m["data"]])
    assert "x" not in (state["bundle_hash"], state["_esm"])
    cell.click("deny", "Not that", question=second)
    cell.click("allow", question=second)
    assert (cell.finish().status, cell.printed) == ("ok", "")
    assert page.value("'first' in dir(), 'second' in dir()") == "(True, False)"
    assert "Not that" in model.tool_results()[1]
    assert second["token"] not in str(cell.outputs)


@pytest.mark.parametrize("button", ["ours", "jupyter's"])
@pytest.mark.parametrize("doing", ["streaming", "asking", "sleeping", "computing"])
def test_stop_ends_the_turn_and_the_queue(kernel, page, model, button, doing):
    never = threading.Event()
    work = "import time; time.sleep(100)" if doing == "sleeping" else "while True: pass"
    two_calls = call("RunPython", code=f"print('on')\n{work}"), call("RunPython", 1, code="later = 1")
    model.script(says("on", never) if doing == "streaming" else says(*two_calls, finish="tool_calls"))
    cell = page.start(f"%%agent --mode {'default' if doing == 'asking' else 'bypass'}\nGo")
    queued = page.start("queued = 1")
    cell.wait(lambda: cell.events({"streaming": "text", "asking": "question"}.get(doing, "tool_output")))
    cell.tell(type="stop") if button == "ours" else kernel.interrupt()
    assert (cell.finish().errors, queued.finish().status) == ([["Stopped."]], "aborted")
    never.set()
    assert WIDGET_VIEW not in cell.displays[0]
    assert page.value("'later' in dir() or 'queued' in dir()") == "False"
    model.script(says("Back."))
    assert "Back." in page.run("%%agent\nAgain").displays[0]["text/plain"]


def test_displays_are_ordinary_outputs_of_their_own_cell(page, model):
    for word in ("one", "two"):
        code = f"from IPython.display import HTML\ndisplay(HTML('<b>{word}</b>'))"
        model.script(calls("RunPython", code=code), says("Shown."))
        cell = page.run("%%agent --mode bypass\nShow")
        transcript, shown, _ = cell.displays
        assert "ca-saved" in transcript["text/html"]
        assert shown["text/html"] == f"<b>{word}</b>"


def test_finished_widgets_are_closed_and_freed(page, model):
    model.script(says("One."), says("Two."), says("Three."))
    page.run("%%agent\nHi")
    page.run("import gc; from codeagent_jupyter.notebook.live import TurnWidget")
    counts = (
        "gc.collect() * 0, len(get_ipython().kernel.comm_manager.comms), "
        "sum(issubclass(type(each), TurnWidget) for each in gc.get_objects())"
    )
    before = page.value(counts)
    page.run("%%agent\nHi")
    page.run("%%agent\nHi")
    assert page.value(counts) == before


def test_a_reloaded_page_gets_the_open_question_and_keeps_the_turn(kernel, page, model):
    model.script(calls("RunPython", code="x = 1"), says("Done."))
    cell = page.start("%%agent\nGo")
    question = cell.question()
    reloaded = kernel.connect(widgets=True)
    control = {"comm_id": "control", "data": {}}
    reloaded.send("comm_open", control | {"target_name": "jupyter.widget.control"}, {"version": "1.0.0"})
    reloaded.send("comm_msg", control | {"data": {"method": "request_states"}})
    [states] = reloaded.wait(lambda: [m for m in reloaded.comm_messages if m["comm_id"] == "control"])
    assert cell.widget in states["data"]["states"]
    reloaded.send(
        "comm_msg", {"comm_id": cell.widget, "data": {"method": "custom", "content": {"type": "hello"}}}
    )
    reloaded.wait(lambda: question["token"] in str(reloaded.comm_messages))
    cell.click("allow", question=question)
    assert "comm_close" not in [message["msg_type"] for message in cell.finish().messages]


def test_text_that_json_cannot_carry_does_not_break_the_view(page, model):
    model.script(
        says("half \ud800 a pair", call("Nothing", x=float("nan")), finish="tool_calls"), says("Done.")
    )
    hold = threading.Event()
    model.replies[-1].insert(1, hold)
    cell = page.start("%%agent\nGo")
    cell.wait(lambda: cell.events("tool_result"))
    hold.set()
    assert "a pair" in text_of(cell)
    cell.finish()


def test_a_cell_that_is_queued_again_gives_way_at_its_question_and_drops_nothing(page, model):
    model.script(calls("RunPython", code="old = 1"), says("Anew."))
    first = page.start("%%agent\nGo", cell_id="same")
    first.question()
    other, again = page.start("between = 1"), page.start("%%agent\nGo on", cell_id="same")
    assert [each.finish().status for each in (first, other, again)] == ["ok"] * 3
    assert "Anew." in again.displays[0]["text/plain"]
    assert page.value("'old' in dir()") == "False"


def test_the_output_holds_each_finished_call_and_no_token_before_the_next_call_runs(page, model):
    steps = [call("RunPython", n, code=f"print({n} * 111)") for n in (1, 2)]
    model.script(says(*steps, finish="tool_calls"), says("Done."))
    cell = page.start("%%agent\nGo")
    cell.click("allow")
    question = cell.question()
    _, so_far = cell.displays
    assert (
        "111" in so_far["text/plain"].split("Not finished")[0] and "had not finished" in so_far["text/html"]
    )
    assert question["token"] not in str(cell.outputs)
    cell.click("allow", question=question)
    [saved] = cell.finish().displays
    assert "222" in saved["text/plain"] and "finished" not in saved["text/plain"]


def test_a_long_turn_is_saved_at_every_call_and_a_rewrite_does_not_grow(page, model):
    steps = [call("DescribeData", n, name=f"missing{n:02}") for n in range(40)]
    model.script(*[says(*steps[at : at + 2], finish="tool_calls") for at in range(0, 40, 2)])
    model.script(calls("RunPython", code="x = 1"), says("Done."))
    cell = page.start("%%agent\nGo")
    question = cell.question()
    saved = "\n".join(each["text/plain"] for each in cell.displays)
    assert re.findall(r"Failed] missing(\d+)", saved) == [f"{n:02}" for n in range(40)]
    assert saved.count("had not finished") == 1 and saved.endswith("the notebook was saved.")
    written = [each["content"].get("data", {}).get("text/plain", "") for each in cell.messages]
    assert max(text.count("[DescribeData") for text in written) < 10
    cell.click("deny", question=question)
    taken = len(cell.outputs)
    saved = "".join(each["text/plain"] for each in cell.finish().displays)
    assert re.findall(r"Failed] missing(\d+)", saved) == [f"{n:02}" for n in range(40)]
    # It fills the outputs that it took, and leaves none empty.
    assert len(cell.outputs) == taken and all("text/html" in each["data"] for each in cell.outputs)
    assert ["tokens in" in str(each) for each in cell.outputs] == [False] * (taken - 1) + [True]
