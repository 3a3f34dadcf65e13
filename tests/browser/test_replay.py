"""Record, replay and undo in real JupyterLab."""

from playwright.sync_api import expect

from tests.support.model_server import calls, says


def test_a_recorded_turn_is_replayed_and_undone(lab):
    lab.model.script(calls("RunPython", code="weights[0] /= 2.2\nweights"), says("It is in kg now."))
    notebook = lab.open(
        "weights = [2.2]\n%agent record kg.yaml",
        "weights = [2.2]\n%agent replay kg.yaml",
        "%%agent\nConvert to kg",
        "%agent undo",
    )
    for start in (0, 1):
        notebook.run(start)
        notebook.run(2)
        notebook.button("Allow").click()
        expect(notebook.finished(2)).to_contain_text("It is in kg now.")
    expect(notebook.finished(2)).to_contain_text("Replayed from kg.yaml, which was recorded from scripted")
    assert len(lab.model.requests) == 2

    notebook.run(3)
    expect(notebook.output(3)).to_contain_text("Restored: weights")
    assert notebook.value("weights") == "[2.2]"
