"""An administrator's policy, as a hub's user meets it."""

import json

from playwright.sync_api import expect

from tests.support.model_server import ModelServer, calls, says
from tests.support.policy import write_policy
from tests.support.sidebar import Sidebar


def test_cells_and_the_panel_work_within_the_policy(hub_lab, tmp_path):
    model = hub_lab.model
    path = write_policy(
        hub_lab.policies,
        allowedEndpoints=[model.url],
        allowedModes=["default", "plan"],
        capabilityPolicy={"exec": "ask"},
    )
    with ModelServer() as other:
        notebook = hub_lab.open(
            "%agent allow RunPython",
            "%%agent\nSet x",
            "%agent status",
            f"%env CODEAGENT_BASE_URL={other.url}",
            "%%agent\nAsk another model",
        )
        model.script(calls("RunPython", code="x = 6 * 7"), says("It is set."))
        notebook.run(0)
        notebook.run(1)
        expect(notebook.live(1)).to_contain_text(str(path))
        expect(notebook.button("Always")).to_have_count(0)
        hub_lab.page.screenshot(path=tmp_path / "approval.png")
        notebook.button("Allow").click()
        expect(notebook.finished(1)).to_contain_text("It is set.")
        assert notebook.value("x") == "42"

        panel = Sidebar(hub_lab.page).open()
        model.script(calls("RunPython", code="x += 1"), says("Now 43."))
        panel.send("Add one")
        panel.button("Allow").click()
        panel.wait_for("Now 43.")
        panel.ask("/mode bypass ", "allowedModes")
        assert notebook.value("x") == "43"

        for index in (2, 3, 4):
            notebook.run(index)
        expect(notebook.output(2)).to_contain_text(f"Bound by the administrator's policy {path}")
        expect(notebook.output(4)).to_contain_text("allowedEndpoints in the administrator's policy")
        panel.ask("And from here?", "allowedEndpoints")
        hub_lab.page.screenshot(path=tmp_path / "refused.png")
        assert not other.requests and not other.look_ups

    path.write_text('{"allowedMode": []}')
    panel.ask("And now?", "Did you mean 'allowedModes'?")
    assert len(model.requests) == 4


def test_a_withheld_result_is_shown_and_cannot_be_released(hub_lab, tmp_path):
    write_policy(hub_lab.policies, shield={"protect": ["*"]})
    notebook = hub_lab.open("%%agent --mode bypass\nShow the first", "%agent protect --off", "%agent release")
    notebook.execute("import pandas; people = pandas.DataFrame({'name': ['Zebulon Quaintance'], 'age': 51})")
    hub_lab.model.script(calls("RunPython", code="print(people.name[0])"), says("Shown."))
    for index in range(3):
        notebook.run(index)
        notebook.wait_until_idle()
    expect(notebook.output(1)).to_contain_text("That stays protected")
    expect(notebook.output(2)).to_contain_text("no result can be released")
    expect(notebook.output(0)).to_contain_text("Zebulon")
    hub_lab.page.screenshot(path=tmp_path / "withheld.png")
    expect(notebook.button("Release to the model")).to_have_count(0)
    assert "Zebulon" not in json.dumps(hub_lab.model.requests)
