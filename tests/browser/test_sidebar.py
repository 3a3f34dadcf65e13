"""The side panel in real JupyterLab, from the extension as pip installed it. Few tests, each a long story."""

import base64
import io
import json
import sys
import threading

import nbformat
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.model_server import calls, says
from tests.support.sidebar import Sidebar, serious_faults

CELLS = "[...jupyterapp.shell.currentWidget.model.cells]"
# A read waits for the writes before it, which a reload would abort.
FILES_STORED = """async () => {
  const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const database = await done(indexedDB.open("codeagent-jupyter"));
  return (await done(database.transaction("files").objectStore("files").getAll())).map((each) => each.length);
}"""
HAND_OVER = """(box, [how, name, data]) => {
  const files = new DataTransfer();
  files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
  box.dispatchEvent(how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options));
}"""
WITHOUT_THE_PACKAGE = """
import sys
class Absent:
    def find_spec(name, *_):
        if name == "codeagent_jupyter":
            raise ModuleNotFoundError("No module named 'codeagent_jupyter'", name=name)
sys.meta_path.insert(0, Absent)
"""
LONG_CONVERSATION = """
from codeagent_jupyter import current_agent
for n in range(200):
    current_agent().run(f"Question {n}")
"""


@pytest.fixture
def sidebar(lab):
    return Sidebar(lab.page)


def sources(lab):
    return lab.page.evaluate(f"{CELLS}.map((cell) => cell.sharedModel.getSource())")


def cell_id(lab, index):
    return lab.page.evaluate(f"{CELLS}[{index}].id")[:8]


def sent(lab):
    return json.dumps(lab.model.requests[-1]["messages"], ensure_ascii=False)


def assert_accessible(lab):
    for theme in ("Dark", "Light"):
        lab.set_theme(theme)
        assert serious_faults(lab.page) == []


def test_one_conversation_for_the_panel_and_the_cells_of_each_notebook(lab, sidebar):
    first = lab.open("%%agent\nAnd from a cell?", "%%agent\nTry the shell", load=False)
    lab.page.get_by_title("Agent", exact=True).click()
    expect(sidebar.facts).to_contain_text("default mode")
    expect(sidebar.facts).to_contain_text("Shield off")

    # An approval, with no %load_ext. It outlasts a reload, and so do the transcript and the draft.
    lab.model.script(says("Hello."), calls("RunPython", code="answer = 6 * 7"), says("It is set."))
    sidebar.ask("Say hello", "Hello.")
    assert first.execute("%load_ext codeagent_jupyter") == ""
    sidebar.send("Set the answer")
    expect(sidebar.button("Allow")).to_be_visible()
    sidebar.box.fill("half a thought")
    first.save()
    lab.reload()
    lab.open_file(first.name, kernel=False)
    sidebar.open()
    expect(sidebar.prompts).to_have_text(["Say hello", "Set the answer"])
    expect(sidebar.box).to_have_value("half a thought")
    sidebar.button("Allow").click()
    sidebar.wait_for("It is set.")
    assert first.value("answer") == "42"

    # Both hosts have one history.
    lab.model.script(says("The cell knows."), says("So does the panel."))
    first.execute("%config AgentSettings.max_context_tokens = 100_000")
    first.run(0)
    sidebar.wait_for("The cell knows.")
    expect(sidebar.facts).to_contain_text("% context left")
    assert "Set the answer" in sent(lab)
    assert "ReadNotebook" in json.dumps(lab.model.requests[-1]["tools"])
    sidebar.ask("Back here", "So does the panel.")
    assert "The cell knows." in sent(lab)

    # And one gate.
    sidebar.ask("/deny Bash", "Bash")
    sidebar.ask("/mode bypass", "bypass")
    expect(sidebar.facts).to_contain_text("bypass mode")
    lab.model.script(*[calls("Bash", command="touch forbidden"), says("It was refused.")] * 2)
    sidebar.ask("Use the shell", "Denied")
    first.run(1)
    expect(first.finished(1)).to_contain_text("Denied")
    assert not (lab.folder / "forbidden").exists()

    # Another notebook has none of it.
    sidebar.box.fill("for the first")
    lab.open("", load=False)
    expect(sidebar.facts).to_contain_text("default mode")
    expect(sidebar.box).to_have_value("")
    lab.model.script(says("A clean slate."))
    sidebar.ask("Who are you?", "A clean slate.")
    expect(sidebar.prompts).to_have_text(["Who are you?"])
    assert "answer" not in json.dumps(lab.model.requests[-1]["messages"][1:])
    lab.open_file(first.name)
    expect(sidebar.box).to_have_value("for the first")
    expect(sidebar.prompts.first).to_have_text("Say hello")
    expect(sidebar.root).not_to_contain_text("A clean slate.")


def test_a_failing_cell_is_fixed_run_and_undone(lab, sidebar):
    broken, fixed = "total = sum(prises)\nprint(total)", "total = sum(prices)\nprint(total)"
    notebook = lab.open("prices = [3, 4]", broken, "%agent undo", load=False)
    name = cell_id(lab, 1)
    notebook.run(0)
    notebook.run(1)
    edit = {"action": "replace", "cell_id": name}
    lab.model.script(
        calls("EditNotebook", **edit, source=fixed),
        calls("RunCell", cell_id=name),
        says("A typo. Also try:\n\n```python\nmax(prices)\n```"),
    )
    notebook.cell(1).get_by_role("button", name="Fix with agent").click()
    expect(sidebar.last.locator(".ca-added")).to_have_text("+total = sum(prices)")
    assert "NameError: name 'prises' is not defined" in sent(lab)
    assert sources(lab)[1] == broken
    assert_accessible(lab)
    assert serious_faults(lab.page, ".ca-fix") == []
    sidebar.button("Allow").click()
    expect(sidebar.last).to_contain_text("Allow RunCell?")
    sidebar.button("Allow").click()
    sidebar.wait_for("A typo.")
    expect(notebook.output(1)).to_have_text("7")
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[3]:")
    expect(notebook.panel.get_by_role("button", name="Fix with agent")).to_have_count(0)
    assert notebook.save().cells[1].source == fixed
    nbformat.validate(notebook.save())

    notebook.run(2)
    expect(notebook.finished(2)).to_contain_text(name)
    assert sources(lab)[1] == broken
    expect(notebook.output(1)).to_contain_text("NameError")
    assert notebook.value("'total' in dir()") == "False"

    # A cell that was run and deleted comes back with its first output, also after a save and a reload.
    changes = calls("EditNotebook", **edit, source=fixed), calls("RunCell", cell_id=name)
    lab.model.script(*changes, calls("EditNotebook", action="delete", cell_id=name), says("Gone."))
    sidebar.send(f"Delete @cell:{name}")
    sidebar.button("Allow for this turn").click()
    expect(sidebar.last).to_contain_text("Allow RunCell?")
    sidebar.button("Allow").click()
    sidebar.wait_for("Gone.")
    assert len(notebook.save().cells) == 2
    lab.reload()
    notebook = lab.open_file(notebook.name)
    if not sidebar.box.is_visible():
        sidebar.open()
    expect(sidebar.last).to_contain_text("Gone.")
    sidebar.ask("/undo", f"Restored: cell {name}")
    expect(notebook.output(1)).to_contain_text("NameError")

    # A cell that the user changes while the diff waits is left alone.
    lab.model.script(
        calls("ReadNotebook"),
        calls("EditNotebook", **edit, source="mine"),
        calls("ReadNotebook", cell_id=name),
        calls("EditNotebook", **edit, source=fixed),
        calls("EditNotebook", action="insert", cell_id="top", source="# Prices", cell_type="markdown"),
        says("```python\nmax(prices)\n```"),
    )
    sidebar.send("Once more")
    expect(sidebar.last.locator(".ca-added")).to_have_text("+mine")
    editor = notebook.cell(1).locator(".cm-content")
    editor.click()
    editor.press("ControlOrMeta+End")
    editor.press_sequentially(" # unsaved")
    sidebar.button("Allow for this turn").click()
    sidebar.wait_for("max(prices)")
    assert "has changed since you read it" in sent(lab)
    assert "print(total) # unsaved" in sent(lab)
    assert sources(lab) == ["# Prices", "prices = [3, 4]", fixed, "%agent undo"]

    # Lab's own undo takes back the new cell, and then the edit but not the typing before it.
    lab.command("notebook:undo-cell-action")
    editor.click()
    editor.press("ControlOrMeta+z")
    assert sources(lab) == ["prices = [3, 4]", f"{broken} # unsaved", "%agent undo"]

    sidebar.last.get_by_role("button", name="Insert as cell").click()
    assert sources(lab)[2] == "max(prices)"
    lab.model.script(says("It finds the dearest."))
    notebook.cell(2).locator(".jp-InputPrompt").click(button="right")
    lab.page.get_by_role("menuitem", name="Explain this cell").click()
    sidebar.wait_for("It finds the dearest.")
    assert f"id {cell_id(lab, 2)} (code) ---\\nmax(prices)" in sent(lab)


def test_no_saved_row_leaks_after_a_shielded_session_restarts(lab, sidebar):
    typed = "{'name': ['Zebulon Quartermaine', 'Ingrid Okonkwo'], 'mrn': ['MRN-4471902', 'MRN-8830165']}"
    notebook = lab.open(f"import pandas as pd\npatients = pd.DataFrame({typed})", "patients", load=False)
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("Quartermaine")
    sidebar.open().ask("/protect patients", "patients")
    expect(sidebar.facts).to_contain_text("Shield on")
    lab.model.script(*[step for n in range(3) for step in (calls("ReadNotebook"), says(f"Read {n}."))])
    sidebar.ask("Read the notebook", "Read 0.")
    assert "import pandas as pd" in sent(lab)

    # The user still sees what is withheld.
    drawn = "from IPython.display import HTML\nHTML(patients.to_html())"
    lab.model.replies.extendleft([says("Drawn."), calls("RunPython", code=drawn)])
    sidebar.send("Read the notebook's table out")
    sidebar.button("Allow").click()
    sidebar.wait_for("Drawn.")
    expect(sidebar.last.locator(".ca-rich").last).to_contain_text("Quartermaine")

    notebook.save()
    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(sidebar.banner).to_contain_text("Read the notebook")
    expect(sidebar.facts).to_contain_text("Shield on")
    sidebar.send("/protect --off")
    sidebar.button("Turn it off").click()
    expect(sidebar.facts).to_contain_text("Shield off")
    sidebar.send("Read it without resuming")
    sidebar.button("Leave it out").click()
    sidebar.wait_for("Read 1.")

    sidebar.button("Past sessions").click()
    expect(sidebar.root.get_by_role("button", name="Read it without resuming")).to_contain_text("Current")
    assert serious_faults(lab.page) == []
    sidebar.root.get_by_role("button", name="Read the notebook").click()
    expect(sidebar.facts).to_contain_text("Shield on")
    expect(sidebar.prompts.first).to_have_text("Read the notebook")
    sidebar.ask("Read it again", "Read 2.")
    assert f"id {cell_id(lab, 1)}" in lab.model.requests[-1]["messages"][-1]["content"]
    everything = json.dumps(lab.model.requests)
    assert [value for value in ("Quartermaine", "Okonkwo", "4471902", "8830165") if value in everything] == []


def test_the_composer(lab, sidebar):
    (lab.folder / "sample data.csv").write_text("a\n1\n")
    notebook = lab.open("samples = [1]", "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)")
    notebook.run(0)
    box, keyboard = sidebar.open().box, lab.page.keyboard
    expect(sidebar.facts).to_contain_text("mode")

    keyboard.type("/sta")
    expect(sidebar.options).to_contain_text(["/status"])
    keyboard.press("Tab")
    expect(box).to_have_value("/status ")
    box.fill("See @sam")
    expect(sidebar.options).to_have_text(["@samples list", '@"sample data.csv" file'])
    assert serious_faults(lab.page) == []
    for key in ("ArrowDown", "Enter", "Shift+Enter"):
        keyboard.press(key)
    keyboard.type("@cell:samples")
    keyboard.press("Enter")
    expect(box).to_have_value(f'See @"sample data.csv" \n@cell:{cell_id(lab, 0)} ')

    # The Enter that ends a composition sends nothing.
    box.fill("")
    session = lab.page.context.new_cdp_session(lab.page)
    session.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
    session.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    )
    session.send("Input.insertText", {"text": "你好"})
    expect(box).to_have_value("你好")

    # A message waits for a busy kernel, with its files.
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    for how, name, data in [("paste", "image.png", picture.getvalue()), ("drop", "q3.csv", b"k\n8675309\n")]:
        box.evaluate(HAND_OVER, [how, name, base64.b64encode(data).decode()])
    expect(sidebar.button("Remove q3.csv")).to_be_visible()
    assert lab.page.evaluate(FILES_STORED)[-1] == 2
    lab.reload()
    notebook = lab.open_file(notebook.name)
    sidebar.open()  # Lab saves its layout after a delay, so the reload may have closed the panel.
    expect(sidebar.root.locator(".ca-chip")).to_have_text(["image.png", "q3.csv"])
    notebook.run(1)
    expect(sidebar.banner).to_contain_text("The kernel is busy")
    hold = threading.Event()
    lab.model.script(says("Looking", hold, " done."), says("Second."), says("Endless", threading.Event()))
    box.press("Enter")
    expect(sidebar.root.locator(".ca-queued")).to_contain_text("你好")
    (lab.folder / "go").touch()
    expect(sidebar.last).to_contain_text("Looking")
    expect(sidebar.facts).not_to_contain_text("$0")
    assert "8675309" in sent(lab)
    assert "data:image/png;base64" in sent(lab)

    # And for a turn. Stop gives back what was waiting.
    for text in ("Next", "Never mind", "Go on for ever", "After that"):
        sidebar.send(text)
    sidebar.button("Take back").nth(1).click()
    expect(box).to_have_value("Never mind")
    box.fill("")
    hold.set()
    expect(sidebar.last).to_contain_text("Endless")
    sidebar.button("Stop").click()
    sidebar.wait_for("Stopped.")
    expect(sidebar.prompts).to_contain_text(["你好", "Next", "Go on for ever"])
    expect(box).to_have_value("After that")
    assert len(lab.model.requests) == 3

    for key in ("Home", "ArrowUp", "ArrowUp"):
        box.press(key)
    expect(box).to_have_value("Go on for ever")
    box.press("ArrowDown")
    box.press("ArrowDown")
    expect(box).to_have_value("After that")


def test_a_kernel_that_cannot_run_the_agent_is_explained_and_the_message_kept(lab, sidebar):
    def assert_kept(explanation):
        expect(sidebar.banner).to_contain_text(explanation)
        sidebar.send("Keep this")
        expect(sidebar.box).to_have_value("Keep this")
        expect(sidebar.banner).to_contain_text(explanation)

    notebook = lab.open("", load=False)
    notebook.execute(WITHOUT_THE_PACKAGE)
    sidebar.open()
    assert_kept("does not have the agent")
    assert serious_faults(lab.page) == []
    notebook.execute("del sys.meta_path[0]")
    lab.model.script(says("Here now."))
    sidebar.box.press("Enter")
    sidebar.wait_for("Here now.")

    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    assert_kept("has no kernel")

    spec = lab.log.parent / "data/kernels/other/kernel.json"
    spec.parent.mkdir(parents=True, exist_ok=True)
    argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Other", "language": "R"}))
    lab.page.evaluate(
        """async () => {
            await jupyterapp.serviceManager.kernelspecs.refreshSpecs();
            await jupyterapp.shell.currentWidget.sessionContext.changeKernel({ name: "other" });
        }"""
    )
    spec.unlink()
    assert_kept("needs a Python kernel, and this one runs R")


def test_a_long_transcript_stays_put_while_it_is_read(lab, sidebar):
    notebook = lab.open("")
    more, rest = threading.Event(), threading.Event()
    lab.model.script(*(says(f"Answer {n}\n\n```python\nx = {n}\n```") for n in range(200)))
    lab.model.script(
        says("Begun\n\n", more, "A paragraph.\n\n" * 50 + "Middle\n\n", rest, "More.\n\n" * 50, "End")
    )
    notebook.execute(LONG_CONVERSATION)
    sidebar.open()
    expect(sidebar.prompts).to_have_count(200)
    expect(sidebar.last).to_be_in_viewport()
    sidebar.send("Go on")
    more.set()
    expect(sidebar.last.get_by_text("Middle")).to_be_in_viewport()

    reading = sidebar.root.get_by_text("Question 100", exact=True)
    reading.scroll_into_view_if_needed()
    expect(sidebar.button("Jump to latest")).to_be_visible()
    before = reading.bounding_box()
    rest.set()
    sidebar.wait_for("End")
    assert reading.bounding_box() == before
    sidebar.button("Jump to latest").click()
    expect(sidebar.last.get_by_text("End")).to_be_in_viewport()
