"""Notes and nested cards in real JupyterLab, live and saved."""

import threading

from playwright.sync_api import expect

from tests.support.citing import citing
from tests.support.model_server import calls, says
from tests.support.subagents import delegates, script_each


def test_a_note_opens_its_card_live_and_saved(lab):
    release = threading.Event()

    def cites_and_goes_on(request):
        said = citing("So far, [{0}](https://example.org) and [cite:zzzz].")(request)[:1]
        return [*said, *calls("RunPython", code="wait_seconds = 5400; wait_seconds")]

    final = citing("It is 42 {0} and 1.5 hours {1}, or 99. `[cite:zzzz]`")
    lab.model.script(
        calls("RunPython", code="6 * 7"), cites_and_goes_on, lambda request: [release, *final(request)]
    )
    notebook = lab.open("%%agent\nGo")
    notebook.execute("%config AgentSettings.citations = True\n%agent allow RunPython")
    notebook.run_all()
    live = notebook.live()
    expect(live.locator(".ca-doubt")).to_have_text("unknown source")
    expect(live.locator("a[href]")).to_have_count(0)
    live.locator("sup.ca-note").click()
    expect(live.locator("details[open]")).to_contain_text("6 * 7")
    release.set()
    saved = notebook.finished()
    # The 99, and not the seconds that were turned into hours.
    expect(saved.locator(".ca-doubt")).to_have_text(["unknown source", "not computed"])
    saved = notebook.reopen().finished()
    saved.locator("sup.ca-note", has_text="2").press("Enter")
    expect(saved.locator("details[open]")).to_contain_text("wait_seconds")


def test_subagents_are_nested_cards_that_ask_in_turn(lab):
    each = {
        task: [calls("RunPython", code=f"print('from {task}')"), says(f"**{task}** is fine.")]
        for task in "AB"
    }
    script_each(lab.model, Go=[delegates("A", "B"), says("Both are fine.")], **each)
    notebook = lab.open("%%agent\nGo")
    notebook.run_all()
    question = notebook.live().locator(".ca-nest .ca-question")
    expect(question).to_have_count(1)
    first = question.get_attribute("aria-label")
    notebook.button("Allow").click()
    expect(question).not_to_have_attribute("aria-label", first)
    assert {first, question.get_attribute("aria-label")} == {
        f"Subagent {n}: Allow RunPython?" for n in (1, 2)
    }
    notebook.button("Allow").click()
    cards = notebook.finished().locator(".ca-body > .ca-card")
    expect(cards.locator("> .ca-result strong")).to_have_text(["A", "B"])
    cards.get_by_text("Subagent 2").click()
    expect(cards.locator(".ca-nest .ca-result .ca-output", has_text="from B")).to_be_visible()
