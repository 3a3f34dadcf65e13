"""The set-up form, in JupyterLab."""

import json

from playwright.sync_api import expect

from tests.support.model_server import Fails, says

KEY, TYPED = "typed-on-the-form", "You typed an answer"
NO_MODEL = """import os
for name in ("MODEL", "BASE_URL", "API_KEY"): del os.environ[f"CODEAGENT_{name}"]"""


def test_wrong_answers_a_restart_and_coming_back(lab):
    def fill(label, text):
        notebook.panel.get_by_label(label, exact=True).fill(text)
        lab.page.keyboard.press("Enter")

    lab.model.script(Fails(401, "No"), says("First"), says("Second"))
    notebook = lab.open("%%agent\nGo", "%agent setup")
    notebook.execute(NO_MODEL)
    messages = notebook.watch_messages()
    notebook.run(0)
    notebook.button("Your own server").click()
    fill("http://localhost:8000/v1", lab.model.url.removeprefix("http://"))
    fill("Name the model", "analyst")
    fill("Enter the key", "mistyped-key")
    expect(notebook.live(0)).to_contain_text("refused that key")
    expect(notebook.live(0).locator(".ca-notice b")).to_have_text(["Your own server", *[TYPED] * 2])
    fill("Enter the key", KEY)
    expect(notebook.finished(0)).to_contain_text("First")
    expect(notebook.finished(0)).to_contain_text("%agent setup")
    # The key goes to the kernel, and never comes back.
    assert [message["channel"] for message in messages() if KEY in json.dumps(message)] == ["shell"]
    assert KEY not in json.dumps(notebook.save())

    notebook = notebook.reopen(kernel=True)
    notebook.execute(f"{NO_MODEL}\n%load_ext codeagent_jupyter")
    notebook.run(0)
    fill("Enter the key", KEY)
    expect(notebook.finished(0)).to_contain_text("Second")
    sent = [headers["Authorization"] for headers in lab.model.headers]
    assert sent == ["Bearer mistyped-key", f"Bearer {KEY}", f"Bearer {KEY}"]

    notebook.run(1)
    notebook.button("Your own server").click()
    expect(notebook.panel.locator(".ca-question input")).to_have_value(lab.model.url)
    lab.page.keyboard.press("Escape")
    notebook.button("Cancel").click()
    expect(notebook.output(1)).to_contain_text("as it was")
