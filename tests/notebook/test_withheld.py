"""What the Shield withheld reaches a page in messages, and an output only by the user's choice."""

import json

import pytest

from codeagent_jupyter.render.saved import MIME_TYPE
from tests.support.kernel import WIDGET_VIEW, Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

NAME, PNG, PLOTLY = "Ottoline Wrzesniewski", "iVBORw0KGgo", "application/vnd.plotly.v1+json"
SETUP = """%load_ext codeagent_jupyter
%agent mode bypass
import pandas as pd
from PIL import Image
staff = pd.DataFrame({'name': ['ottoline wrzesniewski'.title()], 'pay': [7]})
%agent protect staff"""
PICTURE = "display(Image.new('RGB', (9, 9)))"
CHART = "import plotly.graph_objects as go; go.Figure(go.Bar(x=staff.name)).show(renderer='plotly_mimetype')"
EVERY_KIND = f"print(staff.name[0]); display(staff, staff.style); {PICTURE}; {CHART}"
SIDEBAR = "codeagent-sidebar"


@pytest.fixture(scope="module")
def shielded(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    (folder / ".codeagent").mkdir()
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        kernel.model, kernel.folder, kernel.home = model, folder, home
        assert kernel.connect().run(SETUP).status == "ok"
        yield kernel


@pytest.fixture
def kernel(shielded):
    yield shielded
    shielded.disconnect_all()
    for folder in (shielded.home, shielded.folder / ".codeagent"):
        (folder / "settings.json").unlink(missing_ok=True)


@pytest.fixture
def lab(kernel):
    """A page with our extension."""
    page = kernel.connect(widgets=True)
    page.send("comm_msg", {"comm_id": SIDEBAR, "data": {"type": "hello", "notebook": "n"}})
    return page


def turn(kernel, page, *codes, **options):
    kernel.model.script(*(calls("RunPython", code=code) for code in codes), says("Done."))
    cell = page.run("%%agent\nGo", **options)
    assert cell.status == "ok", cell.errors
    return cell


def in_file(outputs):
    return [value for value in (NAME, PNG, PLOTLY) if value in json.dumps(outputs)]


def results(output):
    events = json.loads(output["metadata"][MIME_TYPE]["events"])
    return [event for event in events if event["type"] == "tool_result"]


def ask(page, **message):
    """The kernel's reply on the extension's comm, if any."""
    page.run("pass")
    page.comm_messages.clear()
    page.send("comm_msg", {"comm_id": SIDEBAR, "data": message})
    page.run("pass")
    return next((each["data"] for each in page.comm_messages if each["comm_id"] == SIDEBAR), None)


def keep(page, key, unsaved=()):
    token = ask(page, type="withheld", key=key)["result"]["token"]
    return ask(page, type="keep", key=key, token=token, unsaved=list(unsaved))["outputs"]


@pytest.mark.parametrize("front_end", ["widgets", "reloaded", "console", "headless"])
def test_no_front_end_gets_it_in_an_output_or_in_widget_state(kernel, front_end):
    def connect():
        return kernel.connect(widgets=front_end in ("widgets", "reloaded"))

    page, options = connect(), {"allow_stdin": front_end != "headless"}
    cell = turn(kernel, page, EVERY_KIND, **options)
    call = kernel.model.requests[-1]["messages"][-1]["tool_call_id"]
    shown = (connect() if front_end == "reloaded" else page).run(f"%agent show {call}", **options)
    assert shown.status == "ok"
    assert in_file([cell.outputs, shown.outputs]) == []
    assert "Withheld" in json.dumps(shown.outputs)
    state = page.value("__import__('ipywidgets').Widget.get_manager_state()")
    assert in_file(state) == []
    assert in_file(page.run(f"%agent show {call} --keep", **options).outputs) == [NAME, PNG, PLOTLY]


def test_a_page_with_widgets_and_no_extension_can_draw_it_after_the_turn(kernel):
    cell = turn(kernel, kernel.connect(widgets=True), EVERY_KIND)
    widget = cell.displays[-1][WIDGET_VIEW]["model_id"]
    reloaded = kernel.connect()

    def tell(**content):
        reloaded.comm_messages.clear()
        reloaded.send("comm_msg", {"comm_id": widget, "data": {"method": "custom", "content": content}})
        return reloaded.wait(lambda: reloaded.comm_messages)[0]["data"]["content"]

    key = tell(type="hello")["events"][0]["held"]
    assert in_file(tell(type="withheld", key=key)) == [NAME, PNG, PLOTLY]


def test_keeping_takes_the_outputs_own_token_once(kernel, lab):
    cell = turn(kernel, lab, EVERY_KIND)
    output, _footer = cell.outputs
    key, live_key = results(output)[0]["held"], cell.events("tool_result")[0]["held"]
    token = ask(lab, type="withheld", key=key)["result"]["token"]
    assert token not in json.dumps(output)
    for wrong in [(key, ""), (key, "é"), (key, "0" * 32), (live_key, ""), (live_key, token), ("", token)]:
        assert ask(lab, type="keep", key=wrong[0], token=wrong[1], unsaved=[])["type"] == "withheld"
    assert ask(lab, type="keep", key=[key], token=token, unsaved=[]) is None
    kept = ask(lab, type="keep", key=key, token=token, unsaved=[])["outputs"]
    assert in_file(kept) == [NAME, PNG, PLOTLY]
    assert "Saved in the notebook" in kept[0]["data"]["text/html"]
    assert ask(lab, type="keep", key=key, token=token, unsaved=[])["type"] == "withheld"
    assert all(NAME not in path.read_text() for path in kernel.home.rglob("*.jsonl"))


def test_each_card_is_kept_by_itself(kernel, lab):
    output, _footer = turn(kernel, lab, "staff", PICTURE).outputs
    rows, picture = (result["held"] for result in results(output))
    assert in_file(keep(lab, rows, [rows, picture])) == [NAME]
    assert in_file(keep(lab, picture, [picture])) == [NAME, PNG]
    # As from a page that was reloaded before it saved.
    assert in_file(keep(lab, picture, [rows, picture])) == [PNG]


@pytest.mark.parametrize(
    ("setting", "code", "saved", "label"),
    [
        ("pictures", EVERY_KIND, [PNG], "Only its pictures are saved"),
        ("pictures", PICTURE, [PNG], "Saved in the notebook"),
        ("pictures", "staff", [], "Not saved in the notebook"),
        ("all", EVERY_KIND, [NAME, PNG, PLOTLY], "Saved in the notebook"),
    ],
)
def test_the_users_setting_saves_it_and_sends_and_stores_nothing(kernel, lab, setting, code, saved, label):
    (kernel.home / "settings.json").write_text(json.dumps({"shield": {"save_withheld": setting}}))
    cell = turn(kernel, lab, code)
    assert in_file(cell.outputs) == saved
    assert label in cell.displays[0]["text/html"]
    assert in_file([kernel.model.requests[-1]["messages"][-1]]) == []
    assert in_file([path.read_text() for path in kernel.home.rglob("*.jsonl")]) == []


def test_an_untrusted_project_cannot_turn_the_setting_on(kernel, lab):
    settings = {"shield": {"protect": ["staff"], "save_withheld": "all"}}
    (kernel.folder / ".codeagent/settings.json").write_text(json.dumps(settings))
    cell = turn(kernel, lab, EVERY_KIND)
    assert in_file(cell.outputs) == []
    assert "Not saved in the notebook" in cell.displays[0]["text/html"]


def test_a_page_without_the_extension_gets_a_reply_with_its_values_and_can_release_them(kernel):
    page = kernel.connect(widgets=True)
    kernel.model.script(calls("RunPython", code="who = staff.name[0]"), says("It is {{who}}."), says("Yes."))
    cell = page.run("%agent new") and page.run("%%agent\nWho?")
    widget = cell.displays[-1][WIDGET_VIEW]["model_id"]
    reloaded = kernel.connect()

    def tell(**content):
        reloaded.comm_messages.clear()
        reloaded.send("comm_msg", {"comm_id": widget, "data": {"method": "custom", "content": content}})
        return reloaded.wait(lambda: reloaded.comm_messages)[0]["data"]["content"]

    *_, values, reply, _ = tell(type="hello")["events"]
    assert (values["fills"], reply["text"]) == (["who"], "It is {{who}}.")
    whole = tell(type="withheld", key=values["held"])["result"]
    assert in_file(whole) == [NAME] and in_file([cell.outputs, kernel.model.requests[-1]]) == []
    tell(type="release", key=values["held"], token=whole["release"]["token"], send=True)
    assert in_file(page.run("%%agent\nSee?").outputs) == [] and in_file(kernel.model.requests[-1]) == [NAME]
    page.run("%agent new")


def test_the_models_code_cannot_release_a_result_even_when_it_is_allowed_to_try(kernel, lab):
    key = results(turn(kernel, lab, "print(staff.name[0])").outputs[0])[0]["held"]
    code = f"""from codeagent_jupyter.notebook.withheld import reply_to, shown
token = shown({key!r})['result']['release']['token']
tried = reply_to(dict(type='release', key={key!r}, token=token, send=True))['result']['release']"""
    kernel.model.script(calls("RunPython", code=code), says("Done."))
    cell = lab.start("%%agent\nGo")
    cell.click("allow")
    cell.finish()
    assert "withheld" in lab.value("tried['state']") and "tool call" in lab.value("tried['problem']")
    turn(kernel, lab)
    assert in_file(kernel.model.requests[-1]) == []


def test_what_is_saved_in_the_middle_of_a_turn_has_nothing_that_was_withheld(kernel, lab):
    code = f"print(staff.name[0]); display(staff); {PICTURE}"
    cell = turn(kernel, lab, code, "1 + 1")
    written = [each["content"] for each in cell.messages if each["msg_type"].endswith("display_data")]
    assert any(
        "had not finished" in str(each) and "Not saved in the notebook" in str(each) for each in written
    )
    assert in_file(written) == []
