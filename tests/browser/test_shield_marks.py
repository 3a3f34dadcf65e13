"""What only the user sees under the Shield: filled values and held-back cells, and releasing a result."""

import json
import re

from playwright.sync_api import expect

from tests.support.model_server import calls, says
from tests.support.sidebar import Sidebar, serious_faults

NAME = "Ottoline <b>*Wrzesniewski*</b>"
SETUP = """import pandas as pd
stays = pd.DataFrame({
    'name': [f"Ottoline <b>*{'wrzesniewski'.title()}*</b>"] + [f'P{n:04}' for n in range(62)],
    'ward': ['icu'.upper()] + ['Cardiology'] * 31 + ['Surgery'] * 25 + ['Maternity'] * 6,
    'age': [103] + [20 + n * 7 % 61 for n in range(62)],
})
%agent protect stays"""
MANY = """clinics = [f'Clinic {n // 10:03}' for n in range(2500)] + ['zenith'.title()] * 2
visits = pd.DataFrame({'clinic': clinics, 'paid': True})
%agent protect visits"""
FIND = "oldest = stays.name[stays.age.idxmax()]\ntop = stays.nlargest(2, 'age')"
REPLY = "The oldest is **{{oldest}}**, of {{top}}. A template has `{{oldest}}`."


def has_the_value(place):
    expect(place.locator("strong .ca-value")).to_have_text(NAME)
    expect(place.locator(".ca-prose code")).to_have_text("{{oldest}}")
    expect(place.locator(".ca-values").get_by_role("cell", name=NAME)).to_be_visible()
    expect(place.locator(".ca-values")).to_contain_text("Not sent to the model")


def test_a_value_is_filled_in_as_text_and_saved_only_when_kept(lab):
    lab.model.script(calls("RunPython", code=FIND), says(REPLY))
    notebook = lab.open(SETUP, "%config AgentSettings.citations = True", "%%agent --mode bypass\nWho?")
    notebook.run_all()
    has_the_value(notebook.finished(2))
    has_the_value(Sidebar(lab.page).open().last)
    notebook.wait_until_idle()
    assert "Wrzesniewski" not in json.dumps([notebook.save(), lab.model.requests])

    lab.reload()
    notebook = lab.open_file(notebook.name)
    has_the_value(notebook.finished(2))
    notebook.finished(2).locator(".ca-values").get_by_role("button", name="Keep in notebook").click()
    expect(notebook.finished(2).locator(".ca-values")).to_contain_text("Saved in the notebook.")
    notebook.save()
    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    has_the_value(notebook.reopen().finished(2))


def test_held_back_cells_are_marked_and_the_result_can_be_released(lab):
    sql = "SELECT ward, count(*) AS n, avg(age) AS mean, max(age) AS oldest FROM stays GROUP BY 1 ORDER BY 1"
    lab.model.script(calls("Query", sql=sql), says("Here."), says("No."), says("Thanks."))
    notebook = lab.open(SETUP, "%%agent\nAges by ward", "%%agent\nWell?", "%%agent\nAnd now?")
    notebook.run(0)
    notebook.run(1)
    card = notebook.finished(1)
    expect(card.locator("tr", has_text="ICU").locator(".ca-held")).to_have_count(4)
    expect(card.locator("tr", has_text="Cardiology").locator(".ca-replaced")).to_have_count(1)
    expect(card.get_by_role("cell", name="ICU Held back from the model")).to_be_visible()
    card.get_by_role("button", name="oldest").click()
    expect(card.locator("tbody tr").last).to_contain_text("ICU")
    for theme in ("Dark", "Light"):
        lab.set_theme(theme)
        assert serious_faults(lab.page, ".ca-unsent") == []

    release = card.get_by_role("button", name="Release to the model")
    release.evaluate("button => button.click()")  # As a script in an output would.
    notebook.run(2)
    expect(notebook.finished(2)).to_contain_text("No.")
    assert "ICU" not in json.dumps(lab.model.requests)

    panel = Sidebar(lab.page).open().root.locator(".ca-exchange").first
    release.click()
    panel.get_by_role("button", name="Take back").click()
    release.click()
    expect(card).to_contain_text("goes to the model with your next prompt")
    notebook.run(3)
    for place in (card, panel):
        expect(place).to_contain_text("You released its text to the model.")
    assert "ICU | 1 | 103" in lab.model.requests[-1]["messages"][-1]["content"]

    # A long result sorts over all of its groups, and a mark goes with its row.
    notebook.execute(MANY)
    sql = "SELECT clinic, count(*) AS n FROM visits GROUP BY 1 ORDER BY 1"
    lab.model.script(calls("Query", sql=sql), says("Counted."))
    notebook.run(3)
    card = notebook.finished(3)
    expect(card.locator(".ca-pager")).to_contain_text("of 251 rows")
    expect(card).not_to_contain_text("Zenith")
    card.get_by_role("button", name=re.compile("^n ")).click()
    expect(card.locator("tbody tr").first.locator(".ca-held")).to_contain_text(["Zenith", "2"])
    expect(card.locator(".ca-caption", has_text="fewer than 5 people")).to_be_visible()
    assert "Zenith" not in json.dumps([notebook.save(), lab.model.requests])
