"""What a call shows, and what the user types, in real JupyterLab. A comment names each input."""

import re
import threading

from nbconvert import HTMLExporter, LatexExporter
from playwright.sync_api import expect
from plotly.offline import get_plotlyjs

from tests.support.answers import ARITHMETIC, EMPHASIS
from tests.support.model_server import calls, says
from tests.support.sidebar import Sidebar, serious_faults

CHARTS = """
import altair as alt, matplotlib.pyplot as plt, pandas as pd, plotly.graph_objects as go
# Its default loads scripts from the web, and this one has Lab draw it.
alt.renderers.register("lab", lambda spec: {"application/vnd.vegalite.v5+json": spec})
alt.renderers.enable("lab")
print("first")
go.Figure(go.Bar(y=[1, 3]), {"title": "By Plotly", "height": 250}).show()
print("second")
plt.figure(figsize=(3, 1.5)); plt.plot([1, 2]); plt.title("Rising"); plt.show()
display(alt.Chart(pd.DataFrame({"a": [1, 2]}), title="By Altair").mark_bar().encode(x="a"))
print("third")
"""
IN_ORDER = ["first", "plotly", "second", "picture", "altair", "third", "The answer."]
ORDER = """(place) => [...place.querySelectorAll(
  ".ca-result .ca-output, .js-plotly-plot, img[src^='data:image/png'], .vega-embed, .ca-prose"
)].map((e) => e.matches(".js-plotly-plot") ? "plotly" : e.matches(".vega-embed") ? "altair"
  : e.matches("img") ? (e.closest(".ca-image, .jp-RenderedImage") && "picture") : e.textContent.trim()
).filter(Boolean)"""
TABLE = """
import pandas as pd
big = pd.DataFrame({"n": range(1250), "label": [f"row {n}" for n in range(1250)]})
"""


def expect_in_order(place, wanted=IN_ORDER):
    expect(place.locator(".js-plotly-plot .gtitle")).to_have_text("By Plotly")
    expect(place.locator(".vega-embed")).to_be_visible()
    expect(place).to_contain_text(wanted[-1])
    assert place.evaluate(ORDER) == wanted
    expect(place).not_to_contain_text("shown to the user")


def restart(notebook):
    notebook.lab.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.execute("pass")


def test_charts_stand_with_their_call_in_a_cell_in_the_panel_and_after_resume(lab):
    notebook = lab.open("%%agent --mode bypass\nDraw")
    notebook.execute(CHARTS.split("print")[0])
    go_on = threading.Event()
    lab.model.script(calls("RunPython", code=CHARTS), lambda _: go_on.wait(60) and says("The answer."))
    notebook.run(0)
    expect_in_order(notebook.live(), IN_ORDER[:-1])
    go_on.set()
    notebook.wait_until_idle()
    expect(notebook.live()).to_have_count(0)
    expect_in_order(notebook.output(0))
    expect(notebook.output(0).locator(".ca-card > details")).to_have_count(1)
    expect(notebook.output(0).get_by_alt_text("Rising")).to_be_visible()

    # Plotly's own output is lost in an export. Its script comes from the installed package here.
    exported = lab.folder / "exported.html"
    exported.write_text(HTMLExporter().from_notebook_node(notebook.save())[0], encoding="utf-8")
    with lab.browser.new_page() as page:
        page.route("https://**", lambda route: route.abort())
        page.route("https://cdn.plot.ly/*", lambda route: route.fulfill(body=get_plotlyjs()))
        page.goto(exported.as_uri())
        expect(page.locator(".js-plotly-plot .gtitle")).to_have_text("By Plotly")

    # LaTeX export dropped plots.
    text, resources = LatexExporter().from_notebook_node(notebook.save())
    assert text.index("second") < text.rindex("\\adjustimage") < text.index("third") and resources["outputs"]

    # They were gone after Resume.
    notebook = notebook.reopen(kernel=True)
    notebook.output(0).locator(".plot-img").dispatch_event("mouseenter")  # Plotly shows a picture until then.
    expect_in_order(notebook.output(0))
    sidebar = Sidebar(lab.page).open()
    sidebar.ask("/resume", "Resumed")
    expect_in_order(sidebar.root.locator(".ca-exchange").first)

    # From the panel, and as a cell.
    lab.model.script(calls("RunPython", code=CHARTS), says("The answer."))
    notebook.execute(CHARTS.split("print")[0])
    sidebar.send("Again")
    sidebar.button("Allow").click()
    sidebar.wait_for("The answer.")
    expect_in_order(sidebar.last)
    sidebar.send("/keep all")
    expect(notebook.panel.locator(".ca-saved")).to_have_count(0)
    expect(notebook.panel.locator(".js-plotly-plot").first).to_be_attached()
    kept = [cell.outputs for cell in notebook.save().cells if cell.get("outputs")]
    assert {tuple(out.get("text", "").strip() for out in outputs) for outputs in kept} == {
        ("first", "", "second", "", "", "third")
    }


def test_a_table_sorts_and_pages_over_all_rows_until_its_kernel_goes(lab):
    notebook = lab.open(TABLE, "%%agent --mode bypass\nShow")
    go_on = threading.Event()
    lab.model.script(
        calls("RunPython", code="big"),
        calls("RunPython", code="for n in range(40): print('line', n)"),
        lambda _: go_on.wait(60) and says("Shown."),
    )
    notebook.run_all()
    place = notebook.output(1)
    first, sorter = place.locator("tbody td").first, place.locator(".ca-sort").first

    def sort_descending():
        for direction in ("ascending", "descending"):
            sorter.click()
            expect(place.locator("thead th").first).to_have_attribute("aria-sort", direction)

    # Output over 15 lines was folded with no hint.
    expect(place.get_by_text("Output: 40 lines")).to_be_visible()
    expect(place.get_by_text("line 0")).to_be_visible()

    # Sorting took only the first 100 rows. This is while the turn still runs.
    sort_descending()
    expect(first).to_have_text("1249")
    go_on.set()
    expect(notebook.finished(1)).to_contain_text("Shown.")
    notebook.execute("big.loc[1249, 'n'] = -1; del big")
    notebook.button("Last page").click()
    expect(place.locator(".ca-pager")).to_contain_text(re.compile("1,201.1,250 of 1,250 rows"))
    expect(place.locator("tbody tr").last).to_have_text("1249row 1249")
    notebook.button("Previous page").click()
    expect(first).to_have_text("1100")
    assert serious_faults(lab.page, ".ca-table") == []
    assert "row 1100" not in str(notebook.save()) + str(lab.model.requests)

    lab.command("codeagent:open")
    sidebar = Sidebar(lab.page)
    sidebar.button("Next page").click()
    expect(sidebar.root.locator("tbody td").first).to_have_text("100")

    restart(notebook)
    sorter.click()
    expect(place).to_contain_text("The kernel no longer holds this table")
    sorter.click()
    expect(first).to_have_text("99")
    expect(place).to_contain_text("Only the first 100 rows are sorted")
    expect(notebook.button("Next page")).to_have_count(0)


def test_what_the_user_types_in_the_edit_box_the_composer_and_a_prompt_cell(lab):
    notebook = lab.open("sales = [1]  # load the data", "%%agent\nPlot it if not in 'this' for 2024")
    notebook.run(0)
    keyboard, sidebar = lab.page.keyboard, Sidebar(lab.page)

    # Lab coloured a prompt as Python.
    coloured = notebook.cell(1).locator(".cm-line span[class*='\u037c']")
    expect(notebook.cell(0).locator(".cm-line span[class*='\u037c']").first).to_be_visible()
    expect(coloured).to_have_count(0)
    notebook.cell(1).locator(".cm-content").fill("if x: print('code again')")
    expect(coloured.first).to_be_visible()

    # A mistyped @name passed with no word.
    answer = "\n\n".join([*ARITHMETIC, *EMPHASIS])
    lab.model.script(calls("RunPython", code="if sales:"), says(answer))
    sidebar.open().send("Plot @slaes")
    expect(sidebar.last.locator(".ca-warning")).to_contain_text("Did you mean @sales?")

    # In the Edit box, an empty edit was "Done", Tab left, and Esc discarded.
    sidebar.button("Edit").click()
    box = sidebar.root.get_by_label("Code")
    box.fill(" ")
    expect(sidebar.button("Allow edited code")).to_be_disabled()
    box.fill("if sales:")
    for key in ("Enter", *"a=1", "Enter", "Shift+Tab", *"b=2", "Home", "Tab", "Escape", "Escape", "Tab"):
        keyboard.press(key)
    expect(box).to_have_value("if sales:\n    a=1\n    b=2")
    expect(sidebar.button("Allow edited code")).to_be_focused()
    keyboard.press("Enter")

    # `2*3*4` was drawn as 234.
    sidebar.wait_for("2*3*4")
    expect(sidebar.last.locator(".ca-prose p")).to_have_text([*ARITHMETIC, *EMPHASIS.values()])
    assert notebook.value("a, b") == "(1, 2)"
    expect(sidebar.last.locator(".ca-subject", has_text="if sales")).to_be_visible()

    # An attachment was added to a slash command's arguments.
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"x"}
    sidebar.root.locator("input[type=file]").set_input_files(file)
    sidebar.ask("/mode plan ", "plan")
    expect(sidebar.facts).to_contain_text("plan mode")
    expect(sidebar.root.locator(".ca-chip")).to_have_text("a.txt")

    # The panel's errors spoke of `%%agent`.
    sidebar.ask("/frobnicate", "There is no command")
    expect(sidebar.last).to_contain_text("/help")
    sidebar.ask("/help ", "/resume")
    expect(sidebar.root.locator(".ca-exchanges")).not_to_contain_text("%agent")

    # `@cell:` completion closed at a space.
    sidebar.box.press_sequentially("See @cell:load data")
    expect(sidebar.options).to_have_text([re.compile("load the data")])
    keyboard.press("Enter")
    sidebar.box.press_sequentially("load")
    expect(sidebar.options).to_have_count(0)
    expect(sidebar.box).to_have_value(re.compile(r"^See @cell:[\w-]+ load$"))
