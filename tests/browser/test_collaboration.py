"""Two pages on one notebook, which jupyter-collaboration shares. The matrix installs that."""

from importlib.util import find_spec

import pytest
from playwright.sync_api import expect

from tests.support.model_server import adds, call, calls, says
from tests.support.sidebar import Sidebar

pytestmark = pytest.mark.skipif(not find_spec("jupyter_collaboration"), reason="Needs jupyter-collaboration.")


def test_both_pages_see_a_turn_and_either_answers_it(lab, tmp_path):
    first = lab.open("ran = []", "%%agent\nOne")
    lab.model.script(*(calls("RunPython", code=f"ran.append({n})") for n in (1, 2)), says("Did both."))
    with lab.second_page() as other:
        second = other.open_file(first.name)
        first.run_all()
        expect(second.button("Allow")).to_be_visible()
        other.page.screenshot(path=tmp_path / "second.png")
        second.button("Allow").click()
        expect(first.live(1)).to_contain_text("ran.append(2)")
        first.button("Allow").click()
        for notebook in (first, second):
            expect(notebook.finished(1)).to_contain_text("Did both.")
            expect(notebook.button("Allow")).to_have_count(0)
            notebook.wait_until_idle()
        assert second.value("ran") == "[1, 2]"

        second.cell(1).get_by_role("button", name="Keep as cells").click()
        Sidebar(other.page).wait_for("Kept turn 1 as cells.")
        expect(first.cell(4)).to_contain_text("Did both.")
        kept = ["ran = []", "> One", "ran.append(1)", "ran.append(2)", "Did both."]
        assert [cell.source for cell in first.save().cells] == kept


def test_a_turn_ends_in_the_notebook_after_the_page_that_ran_it_is_gone(lab):
    staying = lab.open("%%agent\nOne")
    # Enough calls to be saved in several parts, both before the page goes and after.
    looks = says(*[call("DescribeData", n, name=f"missing{n}") for n in range(8)], finish="tool_calls")
    lab.model.script(looks, calls("RunPython", code="x = 1"), looks, says("Set."))
    with lab.second_page() as other:
        leaving = other.open_file(staying.name)
        leaving.run(0)
        expect(staying.button("Allow")).to_be_visible()
    staying.button("Allow").click()
    expect(staying.output(0)).to_contain_text("Set.")
    expect(staying.finished(0).last).to_contain_text("tokens in")
    staying.wait_until_idle()
    saved = "".join(output.data["text/plain"] for output in staying.save().cells[0].outputs)
    assert (saved.count("Failed]"), saved.count("Set."), saved.count("had not finished")) == (16, 1, 0)


def test_the_panels_cells_are_added_and_run_once(lab):
    first, cells = lab.open("ran = []"), ["# Once", "ran.append(1)\nprint(ran)"]
    lab.model.script(adds(*cells), says("Added."))
    with lab.second_page() as other:
        second = other.open_file(first.name)
        first.run(0)
        asking, watching = Sidebar(lab.page).open(), Sidebar(other.page).open()
        asking.send("Add cells")
        watching.button("Allow").click()
        for notebook, sidebar in ((first, asking), (second, watching)):
            sidebar.wait_for("Added.")
            expect(notebook.output(2)).to_have_text("[1]")
        other.reload()
        expect(other.open_file(first.name).output(2)).to_have_text("[1]")
        assert [cell.source for cell in first.save().cells] == ["ran = []", *cells]
