"""An outside agent's calls, as the user sees them in JupyterLab."""

from playwright.sync_api import expect

from tests.support.outside_agent import OutsideAgent, text_of
from tests.support.sidebar import Sidebar


def test_a_call_is_approved_in_the_panel_after_a_reload_and_its_cell_runs(lab):
    notebook = lab.open("x = 20", "%agent serve")
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("claude mcp add")
    notebook.save()
    with OutsideAgent(lab.home, lab.folder, name="Claude Code") as outside:
        assert notebook.name in outside.says("UseNotebook")
        key = outside.start("AddCells", cells=[{"cell_type": "code", "source": "x * 2 + 2"}])
        # The panel has never been opened.
        notice = lab.page.locator(".Toastify__toast", has_text="Claude Code: Allow AddCells?")
        expect(notice).to_be_visible()
        lab.reload()
        notice.get_by_role("button", name="Show").click()
        sidebar = Sidebar(lab.page)
        expect(sidebar.last).to_contain_text("Claude Code: Allow AddCells?")
        sidebar.button("Allow").click()
        assert "42" in text_of(outside.result(key))
        expect(notebook.output(2)).to_contain_text("42")

        key = outside.start("RunPython", code="x = 0")
        expect(sidebar.button("Allow")).to_be_visible()
        outside.cancel(key)
        sidebar.wait_for("Claude Code cancelled this call")
        calls = ["Claude Code connects", "Claude Code calls AddCells", "Claude Code calls RunPython"]
        expect(sidebar.prompts).to_have_text(calls)

        lab.evaluate("() => jupyterapp.shell.currentWidget.context.rename('served-renamed.ipynb')")
        for _ in range(100):  # The page tells the kernel a moment later.
            if "served-renamed.ipynb" in (told := outside.says("UseNotebook")):
                break
            lab.page.wait_for_timeout(100)
        assert "served-renamed.ipynb" in told
    assert notebook.value("x") == "20"
    notebook.execute("%agent serve off")
